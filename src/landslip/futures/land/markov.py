"""The quantity of land change: Markov matrices and integer flows.

`flows[i, j]` is the number of cells of class `i` that become class `j`. Row sums are thus the class
sizes before the change, and column sums the sizes after it.
"""

import numpy as np
import scipy  # Imports a submodule on first use.
from scipy import sparse

POWER_TOLERANCE = 0.05
"""The maximum distance of a usable fractional power's entries from the real interval [0, 1]."""
MAX_IPF_ITERATIONS = 2_000
IPF_TOLERANCE_CELLS = 0.1
UNOBSERVED_FLOW_WEIGHT = 1e-4
"""The weight of a flow that was never observed, relative to the observed flows."""
EPSILON = 1e-9


def compute_transition_matrix(counts: np.ndarray) -> np.ndarray:
    """Normalise each row of `counts` to sum to 1. A class without cells maps to itself."""
    counts = counts + np.diag(counts.sum(axis=1) == 0)
    return counts / counts.sum(axis=1, keepdims=True)


def compute_matrix_power(matrix: np.ndarray, exponent: float) -> np.ndarray:
    """Return the transition matrix over `exponent` calibration intervals, which may be fractional.

    A row that has no valid principal power is interpolated between the adjacent integer powers.
    """
    integer_part, fraction = divmod(exponent, 1)
    integer_power = np.linalg.matrix_power(matrix, int(integer_part))
    if fraction == 0:
        return integer_power
    interpolated = (1 - fraction) * integer_power + fraction * integer_power @ matrix
    principal = scipy.linalg.fractional_matrix_power(matrix, exponent)
    # The test is per row, so that one small class without a real power does not alter the others.
    is_real = abs(principal.imag) < POWER_TOLERANCE
    is_in_range = abs(principal.real - 0.5) < 0.5 + POWER_TOLERANCE
    is_valid_row = (is_real & is_in_range).all(axis=1) & (np.diag(matrix) > 0)
    rows = np.where(is_valid_row[:, None], principal.real, interpolated)
    return np.array([_project_onto_simplex(row) for row in rows])


def _project_onto_simplex(row: np.ndarray) -> np.ndarray:
    """Return the non-negative vector with sum 1 that is nearest to `row`."""
    thresholds = (np.cumsum(np.sort(row)[::-1]) - 1) / np.arange(1, len(row) + 1)
    return np.maximum(row - thresholds.max(), 0)


def apportion_total(weights: np.ndarray, total: int) -> np.ndarray:
    """Split `total` into integers proportional to `weights`, by the largest remainder method."""
    exact = weights * (total / (weights.sum() or 1))
    counts = np.floor(exact).astype(np.int64)
    by_descending_remainder = np.argsort(counts - exact, kind="stable")
    counts[by_descending_remainder[: total - counts.sum()]] += 1
    return counts


def round_flows(weights: np.ndarray, row_totals: np.ndarray) -> np.ndarray:
    """Return integer flows proportional to each row of `weights` that sum to `row_totals`."""
    return np.array(
        [apportion_total(row, total) for row, total in zip(weights, row_totals, strict=True)]
    )


def get_off_diagonal(flows: np.ndarray) -> np.ndarray:
    """Return `flows` with a zero diagonal, which leaves the cells that change class."""
    return flows - np.diag(np.diag(flows))


def restrict_flows(flows: np.ndarray, unprotected_counts: np.ndarray) -> np.ndarray:
    """Return `flows` with row sums `unprotected_counts`, preserving as much change as fits."""
    changes = get_off_diagonal(flows)
    outflows = np.minimum(changes.sum(axis=1), unprotected_counts)
    return round_flows(changes, outflows) + np.diag(unprotected_counts - outflows)


def rebalance_flows(flows: np.ndarray, demand: dict[int, int]) -> np.ndarray:
    """Return the flows nearest to `flows` in relative entropy whose column sums meet `demand`.

    `demand` maps class indices to cell counts. Its sum must not exceed that of `flows`, and must
    equal it if every class is listed. A class gains from the classes that already convert to it
    or, if there are none, from those with the largest losses.
    """
    row_totals = flows.sum(axis=1)
    constrained = list(demand)
    demand_counts = np.array(list(demand.values()))

    changes = get_off_diagonal(flows)
    pseudocounts = UNOBSERVED_FLOW_WEIGHT * (row_totals + 1)
    losses = changes.sum(axis=1) + pseudocounts
    gains = changes.sum(axis=0) + pseudocounts
    fitted = flows + UNOBSERVED_FLOW_WEIGHT * np.outer(losses, gains / gains.sum())

    # Iterative proportional fitting (IPF).
    for _ in range(MAX_IPF_ITERATIONS):
        fitted[:, constrained] *= (demand_counts + EPSILON) / fitted[:, constrained].sum(axis=0)
        fitted *= ((row_totals + EPSILON) / fitted.sum(axis=1))[:, None]
        if abs(fitted[:, constrained].sum(axis=0) - demand_counts).max() < IPF_TOLERANCE_CELLS:
            break

    column_totals = np.zeros_like(row_totals)
    column_totals[constrained] = demand_counts
    unconstrained = np.setdiff1d(np.arange(len(row_totals)), constrained)
    column_totals[unconstrained] = apportion_total(
        fitted[:, unconstrained].sum(axis=0), row_totals.sum() - demand_counts.sum()
    )
    return adjust_column_totals(round_flows(fitted, row_totals), column_totals, fitted)


def adjust_column_totals(
    flows: np.ndarray, column_totals: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Move few cells within the rows of `flows`, so that its columns sum to `column_totals`.

    Adding a cell to a flow costs less where that flow has a large fraction of its row of `weights`.
    """
    deficits = column_totals - flows.sum(axis=0)
    if not deficits.any():
        return flows

    class_count = len(flows)
    identity = sparse.eye_array(class_count)
    ones = np.ones((1, class_count))
    row_and_column_sums = sparse.vstack([sparse.kron(identity, ones), sparse.kron(ones, identity)])
    # The variables are the cells added to each flow, then the cells removed from each flow.
    addition_costs = (compute_transition_matrix(weights).ravel() + EPSILON) ** -0.5
    removal_costs = np.ones(flows.size)
    addition_bounds = [(0, None)] * flows.size
    removal_bounds = [(0, count) for count in flows.ravel()]
    # This is a transportation problem, so the vertex that the simplex method returns is integral.
    solution = scipy.optimize.linprog(
        np.concatenate([addition_costs, removal_costs]),
        A_eq=sparse.hstack([row_and_column_sums, -row_and_column_sums]),
        b_eq=np.concatenate([np.zeros(class_count), deficits]),
        bounds=[*addition_bounds, *removal_bounds],
        method="highs-ds",
    )
    added, removed = np.rint(solution.x).astype(np.int64).reshape(2, *flows.shape)
    return flows + added - removed

"""A Bayesian logistic generalised additive model (GAM) with one smooth term per factor.

The equations are in docs/methods/default-model.md.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit, log_expit, ndtri, softmax

from landslip.conditioning.factor import Variable
from landslip.models.curves import CATEGORICAL, CLAMPED, LINEAR, Curves

KNOT_QUANTILES = np.array([0.005, 0.05, 0.2, 0.5, 0.8, 0.95, 0.995])
BEARING_KNOT_SPACING_DEGREES = 30
MAX_CLASS_COUNT = 128

# Prior precisions of the coefficients. One landslide contributes a precision of about 0.4.
LINEAR_PRECISION = 6.0
QUADRATIC_PRECISION = 16.0
CLASS_PRECISION = 2.0
MONOTONIC_PRECISION = 1.0
INTERCEPT_PRECISION = 0.01

PRIOR_LINEAR_COEFFICIENTS = {
    "slope": 0.5,
    "slope_10m": 0.3,
    "slope_40m": 0.1,
    "curvature": -0.1,
    "plan_curvature": -0.2,
    "roughness_10m": 0.2,
    "roughness_40m": 0.1,
}
"""Broad prior means in log-odds per standard deviation: steep, concave, rough terrain fails."""
NARROW_PRIOR_PRECISION_FACTOR = 40
EVIDENCE_SCALE = 2.5
"""Compensates for balanced weights, which understate the information in the many absences."""
MAX_NEWTON_ITERATIONS = 30
NEWTON_DECREMENT_TOLERANCE = 0.1
GRAM_CHUNK_SIZE = 8192
"""Rows weighted at a time, so that the weighted copy stays in the CPU cache."""


@dataclass(frozen=True, eq=False)
class Term:
    """The basis functions of one factor, and the prior precision of each coefficient."""

    kind: int
    knots: np.ndarray
    basis: np.ndarray
    """The value of each basis function at each knot, with shape (knots, coefficients)."""
    precisions: Sequence[float]

    def build_design_matrix(self, values: np.ndarray) -> np.ndarray:
        """Return the basis functions at `values`, with shape (coefficients, rows)."""
        curves = Curves.from_factors([self.kind], [self.knots], [self.basis])
        return curves.compute_sums(values[:, None])


def build_term(
    variable: Variable, values: np.ndarray, sample_weight: np.ndarray, is_landslide: np.ndarray
) -> Term:
    """Return the term for `variable`, centred on the absences; empty for constant `values`."""
    is_finite = np.isfinite(values)
    finite_values = values[is_finite]
    absence_values = values[is_finite & ~is_landslide]
    if not len(absence_values) or np.ptp(finite_values) == 0:
        return Term(CLAMPED, np.zeros(0), np.zeros((0, 0)), [])
    if variable.kind == "categorical":
        term = _build_categorical_term(finite_values, sample_weight[is_finite])
    elif variable.kind == "bearing":
        term = _build_circular_term()
    elif variable.rising:
        term = _build_linear_term(finite_values)
    else:
        term = _build_quadratic_term(absence_values, finite_values)
    absence_means = term.build_design_matrix(absence_values).mean(axis=1, dtype=float)
    return replace(term, basis=term.basis - absence_means)


def _build_categorical_term(values: np.ndarray, sample_weight: np.ndarray) -> Term:
    codes, code_indices = np.unique(values, return_inverse=True)
    class_weights = np.bincount(code_indices, sample_weight)
    codes = codes[np.argsort(-class_weights, kind="stable")[:MAX_CLASS_COUNT]]
    return Term(CATEGORICAL, codes, np.eye(len(codes)), [CLASS_PRECISION] * len(codes))


def _build_circular_term() -> Term:
    knots = np.arange(0, 361, BEARING_KNOT_SPACING_DEGREES)
    basis = np.column_stack([np.sin(np.radians(knots)), np.cos(np.radians(knots))])
    return Term(CLAMPED, knots, basis, [LINEAR_PRECISION, LINEAR_PRECISION])


def _build_linear_term(values: np.ndarray) -> Term:
    knots = np.array([values.min(), values.max()])
    return Term(LINEAR, knots, knots[:, None] / values.std(dtype=float), [MONOTONIC_PRECISION])


def _build_quadratic_term(absence_values: np.ndarray, all_values: np.ndarray) -> Term:
    """Return a quadratic in the normal score, which is robust to skewed factors such as SPI."""
    # NumPy sorts faster than it selects several quantiles from unsorted values.
    quantiles = np.quantile(np.sort(absence_values), KNOT_QUANTILES).astype(np.float32)
    knots, knot_indices = np.unique(quantiles, return_inverse=True)
    normal_scores = np.bincount(knot_indices, ndtri(KNOT_QUANTILES)) / np.bincount(knot_indices)
    if len(knots) == 1:
        knots = np.array([all_values.min(), all_values.max()])
        normal_scores = np.array([-1.0, 1.0])
    basis = np.column_stack([normal_scores, normal_scores**2 / np.sqrt(2)])
    return Term(CLAMPED, knots, basis, [LINEAR_PRECISION, QUADRATIC_PRECISION])


def compute_balanced_weights(y: np.ndarray, base_weight: np.ndarray | float = 1.0) -> np.ndarray:
    """Scale `base_weight` so that both classes of `y` have the total weight of the rarer one."""
    weights = np.ones(len(y)) * base_weight
    class_totals = np.bincount(y, weights, minlength=2)
    return weights * (class_totals.min() / class_totals[y.astype(int)])


class Prior(NamedTuple):
    """An independent normal prior on each coefficient."""

    means: np.ndarray
    precisions: np.ndarray


class AdditiveModel:
    """The terms and priors for a set of samples. The first coefficient is the intercept."""

    def __init__(
        self, variables: Sequence[Variable], X: np.ndarray, is_landslide: np.ndarray
    ) -> None:
        sample_weight = compute_balanced_weights(is_landslide)
        self.terms = [
            build_term(variable, values, sample_weight, is_landslide)
            for variable, values in zip(variables, X.T, strict=True)
        ]
        term_sizes = [len(term.precisions) for term in self.terms]
        self.coefficient_columns = np.repeat(np.arange(-1, len(term_sizes)), [1, *term_sizes])
        """The column of `X` for each coefficient; -1 for the intercept."""
        linear_columns = np.flatnonzero([term.kind == LINEAR for term in self.terms])
        self.monotonic_mask = np.isin(self.coefficient_columns, linear_columns)
        """Whether each coefficient is constrained to be non-negative."""
        self.broad_prior, self.narrow_prior = self._build_priors(variables)

    def _build_priors(self, variables: Sequence[Variable]) -> tuple[Prior, Prior]:
        """Return a prior where any factor may matter, and one where grouped factors do not.

        The second exempts slope.
        """
        count = len(self.coefficient_columns)
        broad = Prior(np.zeros(count), np.full(count, INTERCEPT_PRECISION))
        narrow = Prior(np.zeros(count), np.full(count, INTERCEPT_PRECISION))
        group_sizes = Counter(variable.group_name for variable in variables)
        for column, (variable, term) in enumerate(zip(variables, self.terms, strict=True)):
            indices = np.flatnonzero(self.coefficient_columns == column)
            linear_index = indices[:1]  # empty for an empty term
            # The effects of related factors add up, so each is shrunk more than a single factor.
            group_size = group_sizes[variable.group_name] if term.kind == CLAMPED else 1
            broad.precisions[indices] = np.sqrt(group_size) * np.array(term.precisions)
            broad.means[linear_index] = PRIOR_LINEAR_COEFFICIENTS.get(variable.name, 0)
            narrow.precisions[indices] = broad.precisions[indices]
            if variable.name == "slope":
                narrow.means[linear_index] = 1
            elif group_size > 1:
                narrow.precisions[indices] *= NARROW_PRIOR_PRECISION_FACTOR
        return broad, narrow

    def build_design_matrix(self, X: np.ndarray) -> np.ndarray:
        """Return the float32 design matrix of `X`, with shape (coefficients, rows)."""
        term_designs = [
            term.build_design_matrix(values) for term, values in zip(self.terms, X.T, strict=True)
        ]
        return np.concatenate([np.ones((1, len(X)), np.float32), *term_designs])

    def fit_coefficients(
        self, design: np.ndarray, y: np.ndarray, sample_weight: np.ndarray
    ) -> np.ndarray:
        """Return the MAP coefficients under the two priors, averaged by their evidence."""
        fits = [
            self._fit_with_monotonic_constraint(design, y, sample_weight, prior)
            for prior in (self.broad_prior, self.narrow_prior)
        ]
        coefficients, log_evidence = zip(*fits, strict=True)
        return softmax(log_evidence) @ coefficients

    def _fit_with_monotonic_constraint(
        self, design: np.ndarray, y: np.ndarray, sample_weight: np.ndarray, prior: Prior
    ) -> tuple[np.ndarray, float]:
        """Refit without any constrained term whose coefficient is negative."""
        while True:
            coefficients, log_evidence = fit_map_coefficients(design, y, sample_weight, prior)
            violates_constraint = self.monotonic_mask & (coefficients < 0)
            if not violates_constraint.any():
                return coefficients, log_evidence
            design = design * ~violates_constraint[:, None]

    def build_curves(self, coefficients: np.ndarray) -> Curves:
        """Return curves with one output per row of `coefficients`, omitting the intercept."""
        coefficients = np.atleast_2d(coefficients)
        knot_values = [
            term.basis @ coefficients[:, self.coefficient_columns == column].T
            for column, term in enumerate(self.terms)
        ]
        return Curves.from_factors(
            [term.kind for term in self.terms], [term.knots for term in self.terms], knot_values
        )


def compute_gram_matrix(design: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return `design @ diag(weights) @ design.T`."""
    scales = np.sqrt(weights, dtype=design.dtype)
    gram = np.zeros((len(design), len(design)), design.dtype)
    for start in range(0, len(scales), GRAM_CHUNK_SIZE):
        chunk = slice(start, start + GRAM_CHUNK_SIZE)
        scaled = design[:, chunk] * scales[chunk]
        gram += scaled @ scaled.T
    return gram


def fit_map_coefficients(
    design: np.ndarray, y: np.ndarray, sample_weight: np.ndarray, prior: Prior
) -> tuple[np.ndarray, float]:
    """Return the maximum a posteriori coefficients under `prior` and the Laplace log evidence."""
    coefficients = np.zeros(len(design), design.dtype)
    for _ in range(MAX_NEWTON_ITERATIONS):
        probability = expit(coefficients @ design)
        residuals = (sample_weight * (y - probability)).astype(design.dtype)
        gradient = design @ residuals - prior.precisions * (coefficients - prior.means)
        variances = sample_weight * probability * (1 - probability)
        hessian = compute_gram_matrix(design, variances) + np.diag(prior.precisions)
        newton_step = np.linalg.solve(hessian, gradient)
        coefficients += newton_step
        if newton_step @ gradient < NEWTON_DECREMENT_TOLERANCE:
            break
    log_likelihood = sample_weight @ log_expit((2 * y - 1) * (coefficients @ design))
    prior_penalty = prior.precisions @ (coefficients - prior.means) ** 2 / 2
    complexity_penalty = np.linalg.slogdet(hessian / prior.precisions)[1] / 2
    return coefficients, EVIDENCE_SCALE * (log_likelihood - prior_penalty) - complexity_penalty

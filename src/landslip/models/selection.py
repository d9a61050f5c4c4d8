"""Feature selection on training rows, and the collinearity measures that it uses."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from landslip.conditioning import landform
from landslip.conditioning.factor import Variable
from landslip.models.encoding import to_class_codes
from landslip.study.schema import Method

CORRELATION_RIDGE = 1e-6
"""Limits the variance inflation factor (VIF) to about a million under exact collinearity."""
VIF_TIE_TOLERANCE = 1e-6


class Selection(NamedTuple):
    mask: np.ndarray
    """Whether each factor is selected."""
    scores: np.ndarray
    """Each factor's Relief-F merit, or its last VIF; NaN where there is none."""


def select_factors(
    method: Method, variables: Sequence[Variable], X: np.ndarray, y: np.ndarray, seed: int
) -> Selection:
    """Apply `method.selection` to the training rows `X` and `y`."""
    if method.selection == "relief-f":
        # Relief-F breaks ties between neighbours by row index.
        return _select_by_relief(variables, *shuffle_rows(X, y, seed))
    if method.selection == "vif":
        return _select_by_vif(variables, X, method.max_vif)
    return Selection(np.ones(len(variables), bool), np.full(len(variables), np.nan))


def shuffle_rows(X: np.ndarray, y: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows in a random order that does not depend on their given order.

    Samples arrive sorted by location, so an estimator's unshuffled folds would be regions.
    """
    order = np.random.default_rng(seed).permutation(np.lexsort([*X.T, y]))
    return X[order], y[order]


def compute_correlations(
    variables: Sequence[Variable], X: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of the non-constant continuous columns of `X`, and their correlations."""
    is_continuous = [variable.kind == "continuous" for variable in variables]
    values = pd.DataFrame(X.astype(float)).loc[:, is_continuous]
    values = values.loc[:, values.max() > values.min()]
    deviations = (values - values.mean()).fillna(0).to_numpy(float)
    deviations = deviations / np.linalg.norm(deviations, axis=0)
    return values.columns.to_numpy(int), np.clip(deviations.T @ deviations, -1, 1)


def compute_vif(correlations: np.ndarray) -> np.ndarray:
    return np.diag(np.linalg.inv(_regularise_matrix(correlations)))


def compute_group_vif(correlations: np.ndarray, groups: Sequence[str]) -> np.ndarray:
    """Return GVIF^(1/size) of each factor's group (Fox and Monette 1992).

    It measures collinearity with the other groups only, and is the VIF for a group of one.
    """
    matrix = _regularise_matrix(correlations)
    inverse = np.linalg.inv(matrix)
    group_vif = np.empty(len(groups))
    for group in set(groups):
        mask = np.array(groups) == group
        block = np.ix_(mask, mask)
        log_gvif = np.linalg.slogdet(matrix[block])[1] + np.linalg.slogdet(inverse[block])[1]
        group_vif[mask] = np.exp(log_gvif / mask.sum())
    return group_vif


def _regularise_matrix(correlations: np.ndarray) -> np.ndarray:
    return correlations + CORRELATION_RIDGE * np.eye(len(correlations))


def _select_by_relief(variables: Sequence[Variable], X: np.ndarray, y: np.ndarray) -> Selection:
    from landslip.models.relief import ReliefF  # imports scikit-learn

    is_categorical = [variable.kind != "continuous" for variable in variables]
    columns = [
        to_class_codes(variable, values) for variable, values in zip(variables, X.T, strict=True)
    ]
    relief = ReliefF(categorical=is_categorical).fit(np.column_stack(columns), y)
    return Selection(relief.get_support(), relief.merit_)


def _select_by_vif(variables: Sequence[Variable], X: np.ndarray, max_vif: float) -> Selection:
    """Remove the factor with the highest VIF until none exceeds `max_vif`.

    The single-scale factors, which every model reads, are selected first, so that a multiscale
    factor never displaces one. Of two factors with equal VIF, the later is removed.
    """
    columns, correlations = compute_correlations(variables, X)
    is_multiscale = np.array([variables[column].name in landform.NAMES for column in columns], bool)
    is_selected = np.zeros(len(columns), bool)
    vif = np.full(len(columns), np.nan)
    for is_candidate in (~is_multiscale, is_multiscale):
        is_selected |= is_candidate
        while (removable := is_selected & is_candidate).any():
            vif[is_selected] = compute_vif(correlations[np.ix_(is_selected, is_selected)])
            if vif[is_selected].max() <= max_vif:
                break
            is_highest = vif >= vif[removable].max() * (1 - VIF_TIE_TOLERANCE)
            is_selected[np.flatnonzero(removable & is_highest)[-1]] = False
    selection = Selection(np.ones(len(variables), bool), np.full(len(variables), np.nan))
    selection.mask[columns] = is_selected
    selection.scores[columns] = vif
    return selection

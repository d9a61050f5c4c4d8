"""The compiled predictor for logistic regression."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numba import njit

from landslip.models.compiled.maths import compute_exp
from landslip.models.compiled.predictor import as_feature_matrix, check_finite_array

BLOCK_SIZE = 512


@dataclass(frozen=True, eq=False)
class LogisticPredictor:
    """Computes sigmoid(features @ `weights` + `intercept`), summing in float64."""

    serialized_name: ClassVar[str] = "Logistic"
    weights: np.ndarray
    intercept: float

    def __post_init__(self) -> None:
        check_finite_array(self.weights, "weights", None)
        check_finite_array(np.array(self.intercept), "intercept")

    def __call__(self, features: np.ndarray) -> np.ndarray:
        features = as_feature_matrix(features, len(self.weights))
        return _compute_probabilities(features, self.weights.astype(float), self.intercept)


@njit(cache=True, nogil=True, error_model="numpy")
def _compute_probabilities(
    features: np.ndarray, weights: np.ndarray, intercept: float
) -> np.ndarray:
    """Read `features` in its given memory order: a copy would cost as much as the sums."""
    one = np.float32(1)
    probabilities = np.empty(len(features), np.float32)
    for start in range(0, len(features), BLOCK_SIZE):
        log_odds = np.full(min(BLOCK_SIZE, len(features) - start), intercept)
        for factor, weight in enumerate(weights):
            for cell in range(len(log_odds)):
                # An unsigned index skips the negative-index check, which prevents vectorisation.
                log_odds[cell] += weight * features[np.uint64(start + cell), factor]
        for cell in range(len(log_odds)):
            probabilities[np.uint64(start + cell)] = one / (one + compute_exp(-log_odds[cell]))
    return probabilities

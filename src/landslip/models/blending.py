"""The prediction of an ensemble from those of its members."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike


def blend(probabilities: Sequence[np.ndarray], weights: ArrayLike) -> np.ndarray:
    """Compute the weighted mean of several models' probabilities.

    Args:
        probabilities: One array for each model, all of the same shape.
        weights: One non-negative weight for each model, on any scale.

    Returns:
        An array of that shape. Float32 inputs give a float32 result.

    Raises:
        ValueError: If a weight is negative or NaN, or all are zero.
    """
    weights = np.asarray(weights, np.float64)
    if not (weights.min() >= 0 and weights.sum() > 0):
        raise ValueError(f"weights must be non-negative and not all zero, got {weights}.")
    fractions = (weights / weights.sum()).tolist()  # Python floats do not promote float32
    pairs = zip(probabilities, fractions, strict=True)
    mean = sum(probability * fraction for probability, fraction in pairs)
    return np.minimum(mean, 1)  # rounding can exceed 1

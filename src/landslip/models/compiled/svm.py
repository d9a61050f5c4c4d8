"""The compiled predictor for calibrated support vector machines with a Gaussian (RBF) kernel."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np
from numba import njit

from landslip.models.compiled.batches import allocate_aligned, apply_in_batches
from landslip.models.compiled.maths import compute_sigmoid
from landslip.models.compiled.predictor import CachingPredictor, check_finite_array, check_invariant
from landslip.models.compiled.simd import (
    LANE_COUNT,
    broadcast,
    clip,
    compute_exp2,
    load_vector,
    reduce_sum,
    store_vector,
)

MAX_FLOAT32_ERROR = 3e-4
"""Use float64 if the estimated float32 rounding error of a probability reaches this."""
MAX_COORDINATE = 1e15
"""Large enough that every kernel value is 0, and small enough that its square fits in float32."""
GROUP_SIZE = 3 * LANE_COUNT
"""Support vectors per iteration of the kernel, enough to hide the latency of each instruction."""
FLOAT64_BLOCK_SIZE = 128


@dataclass(frozen=True, eq=False)
class SigmoidCalibration:
    """Platt scaling: the probability is sigmoid(`slope` * score + `intercept`)."""

    serialized_name: ClassVar[str] = "Sigmoid"
    slope: float
    intercept: float

    def __post_init__(self) -> None:
        check_finite_array(np.array([self.slope, self.intercept]), "calibration coefficients", 2)

    @property
    def max_derivative(self) -> float:
        return abs(self.slope) / 4

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        return compute_sigmoid(self.slope * scores + self.intercept)


@dataclass(frozen=True, eq=False)
class IsotonicCalibration:
    """Linear interpolation of `probabilities` at strictly ascending `scores`."""

    serialized_name: ClassVar[str] = "Isotonic"
    scores: np.ndarray
    probabilities: np.ndarray = field(metadata={"key": "chances"})

    def __post_init__(self) -> None:
        check_finite_array(self.scores, "calibration scores", None)
        check_finite_array(self.probabilities, "calibration probabilities", len(self.scores))
        check_invariant((np.diff(self.scores) > 0).all(), "calibration scores must be ascending")

    @property
    def max_derivative(self) -> float:
        return np.abs(np.diff(self.probabilities) / np.diff(self.scores)).max(initial=0)

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        return np.interp(scores, self.scores, self.probabilities).astype(np.float32)


@dataclass(frozen=True, eq=False)
class SupportVectorPredictor(CachingPredictor):
    """Calibrates the score `intercept` + sum(dual coefficient * exp(-`gamma` |v - x|²))."""

    serialized_name: ClassVar[str] = "SupportVectors"
    support_vectors: np.ndarray = field(metadata={"key": "vectors"})
    dual_coefficients: np.ndarray = field(metadata={"key": "weights"})
    intercept: float
    gamma: float
    calibration: SigmoidCalibration | IsotonicCalibration

    def __post_init__(self) -> None:
        check_finite_array(self.support_vectors, "support vectors", None, None)
        check_finite_array(self.dual_coefficients, "dual coefficients", len(self.support_vectors))
        check_finite_array(np.array([self.intercept, self.gamma]), "intercept and gamma", 2)
        check_invariant(self.gamma >= 0, f"gamma must be non-negative, got {self.gamma}")
        check_invariant(
            isinstance(self.calibration, SigmoidCalibration | IsotonicCalibration),
            "the calibration must be sigmoid or isotonic",
        )

    def __call__(self, features: np.ndarray) -> np.ndarray:
        return apply_in_batches(self._predict_batch, features, self.support_vectors.shape[1])

    def _predict_batch(self, columns: np.ndarray) -> np.ndarray:
        centre, scale, weights, coefficients = self._expansion
        scores = np.empty(columns.shape[1])
        if weights.dtype == np.float32:
            _compute_scores(columns, centre, scale, weights, coefficients, scores)
        else:
            for start in range(0, len(scores), FLOAT64_BLOCK_SIZE):
                cells = slice(start, start + FLOAT64_BLOCK_SIZE)
                points = (columns[:, cells].T.astype(float) - centre) * scale
                points = points.clip(-MAX_COORDINATE, MAX_COORDINATE)
                squared_norms = np.square(points).sum(axis=1, keepdims=True)
                exponents = points @ weights[:-1] + weights[-1] - squared_norms
                scores[cells] = np.exp2(exponents) @ coefficients[0]
        return self.calibration(scores + self.intercept)

    @cached_property
    def _expansion(self) -> "_Expansion":
        # Centring avoids catastrophic cancellation. The centre of a one-hot column is left at 0,
        # so that the kernel can skip its zeros.
        is_sparse = np.isin(self.support_vectors, (0, 1)).all(axis=0)
        centre = np.where(is_sparse, 0, self.support_vectors.mean(axis=0)).astype(np.float32)
        scale = float(np.sqrt(self.gamma / np.log(2)))
        vectors = (self.support_vectors.astype(float) - centre) * scale
        squared_norms = np.square(vectors).sum(axis=1)

        term_errors = self.dual_coefficients * (1 + 2 * np.log(2) * squared_norms)
        score_error = np.finfo(np.float32).eps * np.linalg.norm(term_errors)
        probability_error = score_error * self.calibration.max_derivative
        dtype = np.float32 if probability_error < MAX_FLOAT32_ERROR else np.float64

        rows = [*2 * vectors.T, -squared_norms, self.dual_coefficients]
        padded_rows = np.pad(rows, [(0, 0), (0, -len(vectors) % GROUP_SIZE)])
        table = allocate_aligned(padded_rows.shape, dtype)
        table[:] = padded_rows
        return _Expansion(centre, scale, table[:-1], table[-1:])


class _Expansion(NamedTuple):
    """Kernel values as 2^(2 v·x - |v|² - |x|²), where x = (input - `centre`) * `scale`."""

    centre: np.ndarray
    scale: float
    weights: np.ndarray
    """The rows of 2v and then -|v|², with one column for each support vector."""
    coefficients: np.ndarray
    """One row. As `weights`, it is zero-padded to a multiple of `GROUP_SIZE` columns."""


@njit(cache=True, nogil=True, fastmath={"contract"})
def _compute_scores(
    columns: np.ndarray,
    centre: np.ndarray,
    scale: float,
    weights: np.ndarray,
    coefficients: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Fill `scores` with the decision function, without its intercept, skipping zero inputs."""
    factor_count = len(columns)
    points = np.empty((factor_count + 1, LANE_COUNT), np.float32)  # the last row is |x|²
    indices = np.empty(factor_count, np.uint32)
    for start in range(0, len(scores), LANE_COUNT):
        squared_norms = broadcast(0)
        for factor in range(factor_count):
            values = (load_vector(columns, factor, start) - centre[factor]) * scale
            values = clip(values, -MAX_COORDINATE, MAX_COORDINATE)
            squared_norms += values * values
            store_vector(points, factor, 0, values)
        store_vector(points, factor_count, 0, squared_norms)
        for lane in range(LANE_COUNT):
            index_count = 0
            for factor in range(factor_count):
                if points[factor, lane] != 0:
                    indices[index_count] = factor
                    index_count += 1
            squared_norm = points[factor_count, lane]
            totals = broadcast(0)
            for first in range(0, weights.shape[1], GROUP_SIZE):
                second = first + LANE_COUNT
                third = second + LANE_COUNT
                exponents_a = load_vector(weights, factor_count, first) - squared_norm
                exponents_b = load_vector(weights, factor_count, second) - squared_norm
                exponents_c = load_vector(weights, factor_count, third) - squared_norm
                for item in range(index_count):
                    index = indices[item]
                    exponents_a += points[index, lane] * load_vector(weights, index, first)
                    exponents_b += points[index, lane] * load_vector(weights, index, second)
                    exponents_c += points[index, lane] * load_vector(weights, index, third)
                totals += load_vector(coefficients, 0, first) * compute_exp2(exponents_a)
                totals += load_vector(coefficients, 0, second) * compute_exp2(exponents_b)
                totals += load_vector(coefficients, 0, third) * compute_exp2(exponents_c)
            scores[start + lane] = reduce_sum(totals)

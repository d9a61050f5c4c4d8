"""The compiled predictor for multilayer perceptrons."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numba import njit

from landslip.models.compiled.batches import apply_in_batches
from landslip.models.compiled.maths import compute_exp, compute_sigmoid
from landslip.models.compiled.predictor import (
    check_finite_array,
    check_invariant,
)

ACTIVATIONS = ("identity", "relu", "logistic", "tanh")
IDENTITY, RELU, LOGISTIC, TANH = range(len(ACTIVATIONS))
BLOCK_SIZE = 256
"""Cells per forward pass, few enough for the hidden layers to stay in the CPU cache."""


@dataclass(frozen=True, eq=False)
class PerceptronPredictor:
    """A multilayer perceptron with one sigmoid output unit."""

    serialized_name: ClassVar[str] = "Network"
    weights: tuple[np.ndarray, ...]
    """One (outputs, inputs) matrix per layer. Sums use their dtype, as in scikit-learn."""
    biases: tuple[np.ndarray, ...]
    activation: str
    """The hidden layers' activation function, one of `ACTIVATIONS`."""

    def __post_init__(self) -> None:
        check_invariant(self.activation in ACTIVATIONS, f"unknown activation {self.activation!r}")
        unit_count = None
        for weights, biases in zip(self.weights, self.biases, strict=True):
            check_finite_array(weights, "weights", None, unit_count)
            unit_count = len(weights)
            check_finite_array(biases, "biases", unit_count)
        check_invariant(unit_count == 1, f"the output layer must have 1 unit, got {unit_count}")

    def __call__(self, features: np.ndarray) -> np.ndarray:
        dtype = np.result_type(np.float32, *self.weights)
        weights = np.concatenate([layer.ravel() for layer in self.weights], dtype=dtype)
        biases = np.concatenate(self.biases, dtype=dtype)
        layer_sizes = np.array([len(layer) for layer in self.biases])
        activation = ACTIVATIONS.index(self.activation)

        def predict_batch(columns: np.ndarray) -> np.ndarray:
            log_odds = _compute_log_odds(columns, weights, biases, layer_sizes, activation)
            return compute_sigmoid(log_odds)

        return apply_in_batches(predict_batch, features, self.weights[0].shape[1])


@njit(cache=True, nogil=True)
def _compute_log_odds(
    columns: np.ndarray,
    weights: np.ndarray,
    biases: np.ndarray,
    layer_sizes: np.ndarray,
    activation: int,
) -> np.ndarray:
    """Run the forward pass on (factors, cells) `columns`. Layers alternate between two buffers."""
    log_odds = np.empty(columns.shape[1])
    buffers = np.empty((2, max(len(columns), layer_sizes.max()), BLOCK_SIZE), weights.dtype)
    for start in range(0, len(log_odds), BLOCK_SIZE):
        values = buffers[1, : len(columns)]
        for factor in range(len(columns)):
            for cell in range(BLOCK_SIZE):
                values[factor, cell] = columns[factor, np.uint64(start + cell)]
        weight_offset = 0
        bias_offset = 0
        for layer, unit_count in enumerate(layer_sizes):
            weight_end = weight_offset + unit_count * len(values)
            matrix = weights[weight_offset:weight_end].reshape(unit_count, len(values))
            values = np.dot(matrix, values, buffers[layer % 2, :unit_count])
            is_hidden = layer < len(layer_sizes) - 1
            _apply_activation(values, biases[bias_offset:], activation if is_hidden else IDENTITY)
            weight_offset = weight_end
            bias_offset += unit_count
        for cell in range(BLOCK_SIZE):
            log_odds[start + cell] = values[0, cell]
    return log_odds


@njit(cache=True, nogil=True, error_model="numpy")
def _apply_activation(values: np.ndarray, biases: np.ndarray, activation: int) -> None:
    """Add `biases` to (units, cells) `values` and apply `activation`, in place."""
    one = np.float32(1)
    for unit in range(len(values)):
        bias = biases[unit]
        if activation == LOGISTIC:
            for cell in range(BLOCK_SIZE):
                values[unit, cell] = one / (one + compute_exp(-values[unit, cell] - bias))
        elif activation == TANH:
            for cell in range(BLOCK_SIZE):
                total = values[unit, cell] + bias
                exponential = compute_exp(total + total)
                values[unit, cell] = (exponential - one) / (exponential + one)
        else:
            lower_bound = values.dtype.type(0 if activation == RELU else -np.inf)
            for cell in range(BLOCK_SIZE):
                total = values[unit, cell] + bias
                values[unit, cell] = lower_bound if total < lower_bound else total

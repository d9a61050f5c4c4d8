"""The compiled form of a radial basis function (RBF) network.

    y(x) = bias + sum over neurons of weight * exp(-|x - centre|² / (2 width²))

The parameter vector contains the centres in row-major order, the widths, the weights and the bias.
"""

from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
from numba import njit

from landslip.models.compiled.maths import compute_exp
from landslip.models.compiled.predictor import (
    as_feature_matrix,
    check_finite_array,
    check_invariant,
)

BLOCK_SIZE = 192
"""Cells per forward pass, few enough to stay in the CPU cache for all neurons."""
INPUTS_PER_PASS = 4
"""The unroll factor of the loop over inputs."""
MIN_KERNEL_EXPONENT = np.float32(-40)
"""Prevents subnormal products, which are slow."""


@dataclass(frozen=True)
class RBFPredictor:
    """The output of a trained network on (features - `offset`) * `scale`, clipped to [0, 1]."""

    serialized_name: ClassVar[str] = "GaussianNetwork"
    parameters: np.ndarray
    offset: np.ndarray = field(metadata={"key": "low"})
    scale: np.ndarray

    def __post_init__(self) -> None:
        check_finite_array(self.parameters, "parameters", None)
        check_finite_array(self.offset, "offset", None)
        check_finite_array(self.scale, "scale", len(self.offset))
        check_invariant(
            len(self.parameters) % (len(self.offset) + 2) == 1,
            f"{len(self.parameters)} parameters do not match {len(self.offset)} inputs",
        )

    def __call__(self, features: np.ndarray) -> np.ndarray:
        features = np.asfortranarray(as_feature_matrix(features, len(self.offset)))
        outputs = compute_outputs(self.parameters, features.T, self.offset, self.scale)
        return np.clip(outputs, 0, 1, out=outputs)


@njit(cache=True, nogil=True, fastmath={"contract"}, error_model="numpy")
def compute_outputs(
    parameters: np.ndarray, columns: np.ndarray, offset: np.ndarray, scale: np.ndarray
) -> np.ndarray:
    """Return the unclipped outputs for (inputs, cells) `columns`, using zero-padded blocks."""
    input_count = len(offset)
    cell_count = columns.shape[1]
    neuron_count = len(parameters) // (input_count + 2)
    pass_count = (input_count + INPUTS_PER_PASS - 1) // INPUTS_PER_PASS
    centres = np.zeros((neuron_count, pass_count * INPUTS_PER_PASS), np.float32)
    for neuron in range(neuron_count):
        for column in range(input_count):
            centres[neuron, column] = parameters[neuron * input_count + column]
    widths = parameters[neuron_count * input_count :]
    weights = parameters[neuron_count * (input_count + 1) :]

    block = np.zeros(pass_count * INPUTS_PER_PASS * BLOCK_SIZE, np.float32)
    squared_distances = np.zeros(BLOCK_SIZE, np.float32)
    outputs = np.full(cell_count + BLOCK_SIZE, parameters[-1], np.float32)
    for start in range(0, cell_count, BLOCK_SIZE):
        for column in range(input_count):
            raw = columns[column][start : start + BLOCK_SIZE]
            scaled = block[column * BLOCK_SIZE :]
            column_offset = offset[column]
            column_scale = scale[column]
            for cell in range(len(raw)):
                scaled[cell] = (raw[cell] - column_offset) * column_scale
        block_outputs = outputs[start:]
        for neuron in range(neuron_count):
            for pass_index in range(pass_count):
                for cell in range(BLOCK_SIZE):
                    total = squared_distances[cell]
                    for lane in range(INPUTS_PER_PASS):
                        column = pass_index * INPUTS_PER_PASS + lane
                        value = block[np.uint64(column * BLOCK_SIZE + cell)]
                        difference = value - centres[neuron, np.uint64(column)]
                        total += difference * difference
                    squared_distances[cell] = total
            decay = np.float32(-1 / (2 * widths[neuron] ** 2 + 1e-12))
            weight = np.float32(weights[neuron])
            for cell in range(BLOCK_SIZE):
                exponent = np.maximum(squared_distances[cell] * decay, MIN_KERNEL_EXPONENT)
                block_outputs[cell] += weight * compute_exp(exponent)
                squared_distances[cell] = 0
    return outputs[:cell_count]

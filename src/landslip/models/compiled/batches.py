"""Copies feature matrices, in cache-sized batches, to the layout that the kernels read."""

import math
from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import DTypeLike

from landslip.models.compiled.predictor import as_feature_matrix, check_invariant

BLOCK_SIZE = 1024
"""Batches are padded to a multiple of this, so that every cell is computed by the same vector
instructions. A scalar remainder loop could round differently."""
BATCH_SIZE = 15 * BLOCK_SIZE
"""Not a power of 2, which would map the values of one cell to the same cache set."""
CACHE_LINE_BYTES = 64


def allocate_aligned(shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> np.ndarray:
    """Return an uninitialised array that starts on a cache line, which vectors load faster."""
    byte_count = math.prod(shape) * np.dtype(dtype).itemsize
    buffer = np.empty(byte_count + CACHE_LINE_BYTES, np.uint8)
    return np.ndarray(shape, dtype, buffer.data, offset=-buffer.ctypes.data % CACHE_LINE_BYTES)


def iter_slices(row_count: int) -> Iterator[slice]:
    """Yield the rows of each batch."""
    for start in range(0, row_count, BATCH_SIZE):
        yield slice(start, start + BATCH_SIZE)


def apply_in_batches(
    function: Callable[[np.ndarray], np.ndarray], features: np.ndarray, factor_count: int
) -> np.ndarray:
    """Apply `function` to batches of (cells, `factor_count`) `features`, and join the results.

    `function` receives a zero-padded, contiguous float32 (factors, cells) copy, which it may
    modify. The last axis of its result is the cells.
    """
    features = as_feature_matrix(features, factor_count)
    buffer = allocate_aligned((factor_count * _pad_to_blocks(min(len(features), BATCH_SIZE)),))
    results = np.empty(0)
    for rows in iter_slices(max(len(features), 1)):
        batch = features[rows].T
        cell_count = batch.shape[1]
        padded_count = _pad_to_blocks(cell_count)
        columns = buffer[: factor_count * padded_count].reshape(factor_count, padded_count)
        columns[:, :cell_count] = batch
        columns[:, cell_count:] = 0
        result = function(columns)[..., :cell_count]
        if rows.start == 0:
            results = np.empty((*result.shape[:-1], len(features)), result.dtype)
        results[..., rows] = result
    return results


def check_batch(columns: np.ndarray, factor_count: int) -> None:
    """Raise ValueError unless a kernel can read `factor_count` rows of whole blocks."""
    check_invariant(
        len(columns) == factor_count and columns.shape[1] % BLOCK_SIZE == 0,
        f"expected a batch of {factor_count} factors, got the shape {columns.shape}",
    )


def _pad_to_blocks(cell_count: int) -> int:
    return cell_count + -cell_count % BLOCK_SIZE

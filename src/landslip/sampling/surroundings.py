"""The value of a surface factor around a cell, in place of one that may show a landslide's scar."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from landslip.engine.grid import Grid
from landslip.engine.layers import Layer

MIN_RADIUS_M = 60.0
"""Beyond a typical scar around a point record, and any 30 m satellite pixel that it affects."""
MIN_RADIUS_CELLS = 2
RADIUS_MULTIPLES = (1, 2, 4, 8)
DIRECTIONS = np.array([(-1, -1), (-1, 0), (-1, 1), (0, -1), (0, 1), (1, -1), (1, 0), (1, 1)])

CellReader = Callable[[Sequence[Layer], np.ndarray], np.ndarray]
"""Returns a (cells, layers) array for layers and a (2, cells) array of rows and columns."""


def read_surroundings(
    read_cells: CellReader,
    layer: Layer,
    landslide_masks: Sequence[Layer],
    cells: np.ndarray,
    grid: Grid,
) -> np.ndarray:
    """Return a (cells, 8) array: in each direction, the nearest sampled value off any landslide.

    A direction without such a value is NaN.
    """
    radius = [max(math.ceil(MIN_RADIUS_M / size), MIN_RADIUS_CELLS) for size in (grid.dy, grid.dx)]
    values = np.full((cells.shape[1], len(DIRECTIONS)), np.nan, np.float32)
    is_pending = np.ones(values.shape, bool)
    for multiple in RADIUS_MULTIPLES:
        indices, directions = np.nonzero(is_pending)
        if not len(indices):
            break
        ring_cells = cells[:, indices] + (DIRECTIONS[directions] * radius * multiple).T
        ring_values = read_cells([layer, *landslide_masks], ring_cells)
        is_on_landslide = ~np.isnan(ring_values[:, 1:]).all(axis=1)
        values[indices, directions] = np.where(is_on_landslide, np.nan, ring_values[:, 0])
        is_pending[indices, directions] = is_on_landslide
    return values


def select_typical_values(
    surroundings: np.ndarray, is_continuous: bool, rng: np.random.Generator
) -> np.ndarray:
    """Return one value for each row of `surroundings`, or NaN for a row without any.

    A continuous factor takes the median, which ignores a scar that extends in a few directions.
    Any other takes a random value, because the mode would remove narrow classes from the samples.
    """
    if is_continuous:
        return compute_row_medians(surroundings)
    ordered, counts = _sort_rows(surroundings)
    return ordered[np.arange(len(ordered)), rng.integers(counts)]


def compute_row_medians(values: np.ndarray) -> np.ndarray:
    """Return `np.nanmedian(values, axis=1)`, faster and without a warning for an all-NaN row."""
    ordered, counts = _sort_rows(values)
    rows = np.arange(len(ordered))
    return (ordered[rows, (counts - 1) // 2] + ordered[rows, counts // 2]) / 2


def _sort_rows(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted rows, with NaN last, and each row's count of other values (at least 1)."""
    return np.sort(values, axis=1), np.maximum(np.sum(~np.isnan(values), axis=1), 1)

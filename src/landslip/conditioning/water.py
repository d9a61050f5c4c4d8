"""Sea and lakes, detected from the DEM as large level surfaces that the land does not fall below.

The search runs on statistics of square blocks, so its memory is a small fraction of the grid's.
"""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import ndimage
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from landslip.engine.core import FIXED_BLOCK_SHAPE, Engine
from landslip.engine.grid import Grid, Window, split_into_tiles
from landslip.engine.layers import Layer

MIN_BLOCK_SIDE = 8
MAX_BLOCK_COUNT = 2**21
MIN_AREA_M2 = 250_000
MIN_BLOCK_COUNT = 4
MAX_LOWER_SHORE_FRACTION = 0.1
"""A lake has lower terrain only at its outlet. A terrace or a plain has it along one side."""
MIN_SHORE_RISE_M = 3.0
MIN_ROUNDED_SHORE_GRADIENT = 0.1
"""The rise across a shore block over its side, for a level of whole metres. DEMs made from contours
have flat valley floors at such levels, which only their gentler margins distinguish from lakes."""
MIN_LEVEL_FRACTION = 0.4
"""Of the blocks that a lake touches. A narrow valley floor fills few of its blocks."""
MAX_SEA_NOISE_M = 1.0
MAX_SEA_OFFSET_DEVIATIONS = 0.5
SEA_TOLERANCE_DEVIATIONS = 3.0
MAX_SEA_LEVEL_DEVIATION_M = 5.0
"""Blocks with a larger absolute elevation cannot be sea, so their moments are not computed."""


@dataclass(frozen=True, eq=False)
class LandLayer:
    """`elevation`, with nodata where it is within the range of water levels of its block."""

    elevation: Layer
    block_side: int
    min_levels: np.ndarray
    """For each block; NaN far from water."""
    max_levels: np.ndarray

    def read(self, window: Window) -> np.ndarray:
        values = self.elevation.read(window)
        rows = np.arange(window.row, window.row + window.height) // self.block_side
        cols = np.arange(window.col, window.col + window.width) // self.block_side
        height, width = self.min_levels.shape
        blocks = np.ix_(rows.clip(0, height - 1), cols.clip(0, width - 1))
        values[(values >= self.min_levels[blocks]) & (values <= self.max_levels[blocks])] = np.nan
        return values


def mask_water(engine: Engine, dem: Layer, grid: Grid) -> LandLayer | None:
    """Return `dem` without its sea and lakes, or None if it has none."""
    side = MIN_BLOCK_SIDE
    while grid.height * grid.width > MAX_BLOCK_COUNT * side**2:
        side *= 2
    min_levels, max_levels = engine.cache_array("water", _find_water_levels, dem, grid, side)
    if np.isnan(min_levels).all():
        return None
    return LandLayer(dem, side, min_levels, max_levels)


def _find_water_levels(engine: Engine, dem: Layer, grid: Grid, side: int) -> np.ndarray:
    shape = math.ceil(grid.height / side), math.ceil(grid.width / side)
    statistics = np.empty((4, *shape), np.float32)
    windows = split_into_tiles(shape, (FIXED_BLOCK_SHAPE[0] // side, FIXED_BLOCK_SHAPE[1] // side))
    task = partial(_compute_block_statistics, dem, grid.window, side)
    for window, values in zip(windows, engine.map(task, windows, "Finding water"), strict=True):
        statistics[:, *window.slices] = values
    minima, maxima, means, deviations = statistics
    min_count = max(MIN_AREA_M2 / (side**2 * grid.cell_area), MIN_BLOCK_COUNT)

    lake_levels = _find_lake_levels(minima, maxima, min_count, side * math.sqrt(grid.cell_area))
    min_levels = _dilate_levels(lake_levels)
    max_levels = min_levels.copy()
    is_sea = _find_sea(minima, maxima, means, deviations, min_count)
    if is_sea.any():
        tolerance = SEA_TOLERANCE_DEVIATIONS * np.median(deviations[is_sea])
        # Estuaries narrower than a block have a block minimum of exactly zero.
        is_wet = ndimage.binary_propagation(is_sea, mask=is_sea | (minima == 0))
        is_coast = ndimage.binary_dilation(is_wet, np.ones((3, 3)))
        min_levels[is_coast] = -tolerance
        max_levels[is_coast] = tolerance
        min_levels[is_sea] = -np.inf
        max_levels[ndimage.binary_erosion(is_sea, border_value=1)] = np.inf
    return np.stack([min_levels, max_levels])


def _compute_block_statistics(
    dem: Layer, grid_window: Window, side: int, blocks: Window
) -> np.ndarray:
    """Return the minimum, maximum, mean and standard deviation of each of `blocks`.

    The last two are NaN for a block that is far from sea level.
    """
    window = Window(*(side * value for value in blocks))
    values = np.full(window.shape, np.nan, np.float32)
    inside = window.intersect(grid_window)
    values[inside.slices_in(window)] = dem.read(inside)
    cells = values.reshape(blocks.height, side, blocks.width, side)
    statistics = np.full((4, *blocks.shape), np.nan, np.float32)
    statistics[0] = np.fmin.reduce(np.fmin.reduce(cells, axis=1), axis=2)
    statistics[1] = np.fmax.reduce(np.fmax.reduce(cells, axis=1), axis=2)
    is_low = np.abs(statistics[:2]).max(axis=0) <= MAX_SEA_LEVEL_DEVIATION_M
    low_cells = cells.transpose(0, 2, 1, 3)[is_low]
    statistics[2][is_low] = np.nanmean(low_cells, axis=(1, 2))
    statistics[3][is_low] = np.nanstd(low_cells, axis=(1, 2))
    return statistics


def _list_adjacent_blocks(shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Return the flat indices of both blocks of each pair that shares an edge."""
    indices = np.arange(math.prod(shape), dtype=np.int32).reshape(shape)
    first = np.r_[indices[:, :-1].ravel(), indices[:-1].ravel()]
    second = np.r_[indices[:, 1:].ravel(), indices[1:].ravel()]
    return first, second


def _has_higher_shores(labels: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Return for each label whether few adjacent blocks have `levels` below its own."""
    first, second = _list_adjacent_blocks(labels.shape)
    labels = labels.ravel()
    levels = levels.ravel()
    is_shore = (labels[first] != labels[second]) & ~np.isnan(levels[first] + levels[second])
    inner = np.r_[first[is_shore], second[is_shore]]
    outer = np.r_[second[is_shore], first[is_shore]]
    count = labels.max() + 1
    shore_counts = np.bincount(labels[inner], minlength=count)
    lower_counts = np.bincount(labels[inner], levels[outer] < levels[inner], count)
    return (shore_counts > 0) & (lower_counts <= MAX_LOWER_SHORE_FRACTION * shore_counts)


def _find_lake_levels(
    minima: np.ndarray, maxima: np.ndarray, min_count: float, block_size_m: float
) -> np.ndarray:
    """Return the level of the blocks that contain an exactly level lake, and NaN elsewhere."""
    is_level = (minima == maxima).ravel()
    if is_level.sum() < min_count:
        return np.full_like(minima, np.nan)
    # The blocks on a lake's shore have its level as their minimum.
    first, second = _list_adjacent_blocks(minima.shape)
    is_joined = minima.ravel()[first] == minima.ravel()[second]
    edges = np.ones(is_joined.sum(), bool), (first[is_joined], second[is_joined])
    _, labels = connected_components(coo_array(edges, (minima.size, minima.size)), directed=False)
    level_counts = np.bincount(labels, is_level)
    shore_counts = np.bincount(labels, ~is_level)
    total_rises = np.bincount(labels, np.nan_to_num(maxima - minima).ravel())
    is_rounded = np.bincount(labels, (minima == np.round(minima)).ravel()) > 0
    min_rises = np.where(is_rounded, MIN_ROUNDED_SHORE_GRADIENT * block_size_m, 0)
    labels = labels.reshape(minima.shape)
    is_lake = (
        (level_counts >= min_count)
        & (level_counts >= MIN_LEVEL_FRACTION * (level_counts + shore_counts))
        & (total_rises >= np.maximum(min_rises, MIN_SHORE_RISE_M) * shore_counts)
        & _has_higher_shores(labels, minima)
    )
    return np.where(is_lake[labels], minima, np.float32(np.nan))


def _find_sea(
    minima: np.ndarray,
    maxima: np.ndarray,
    means: np.ndarray,
    deviations: np.ndarray,
    min_count: float,
) -> np.ndarray:
    """Mask the wide regions at zero, within their noise, that reach the edge of the DEM."""
    is_low = deviations <= MAX_SEA_NOISE_M
    is_zero = is_low & (np.abs(means) <= MAX_SEA_OFFSET_DEVIATIONS * deviations)
    if is_zero.sum() < min_count:
        return np.zeros_like(is_zero)
    # Spatially correlated noise leaves gaps.
    is_zero |= is_low & ndimage.binary_closing(np.pad(is_zero, 1, "edge"))[1:-1, 1:-1]
    labels, _ = ndimage.label(is_zero)
    # A slope that passes through zero gives a strip only one block wide.
    is_interior = ndimage.binary_erosion(is_zero, border_value=1)
    is_edge = ndimage.binary_dilation(np.isnan(minima), border_value=1)
    is_sea = (
        (np.bincount(labels.ravel()) >= min_count)
        & (np.bincount(labels.ravel(), is_interior.ravel()) > 0)
        & (np.bincount(labels.ravel(), is_edge.ravel()) > 0)
        & _has_higher_shores(labels, np.select([is_zero, is_low], [0, means], maxima))
    )
    is_sea[0] = False
    return is_sea[labels]


def _dilate_levels(levels: np.ndarray) -> np.ndarray:
    """Extend `levels` by one block, to include blocks that also contain lower terrain."""
    nearby = ndimage.maximum_filter(np.nan_to_num(levels, nan=-np.inf), size=3)
    return np.where(np.isnan(levels) & np.isfinite(nearby), nearby, levels)

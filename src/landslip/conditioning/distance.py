"""The exact Euclidean distance transform, computed in strips of full rows.

A strip needs from the other strips only the nearest feature row above and below it in each column.
Features outside the grid add rows to these, and extra columns at any spacing.
"""

import shutil
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import ArrayLike

from landslip.engine.core import Engine
from landslip.engine.grid import Grid, Shape, Window, split_into_tiles
from landslip.engine.layers import Layer
from landslip.engine.store import Store
from landslip.engine.workers import ThreadWorkers

NO_FEATURE_ROW = 2**29
"""The sentinel row index (or its negative) of a column that has no feature."""
NO_CELLS = np.empty((2, 0), np.int64)
MAX_STRIP_CELLS = 2**22
MAX_STRIP_ROWS = 128


class Strip(NamedTuple):
    """A window of full rows, with the nearest feature row above and below it in each column."""

    window: Window
    rows_above: np.ndarray
    rows_below: np.ndarray


def distance(mask: ArrayLike, dx: float, dy: float) -> np.ndarray:
    """Compute the Euclidean distance from each cell to the nearest true cell of `mask`.

    Args:
        mask: A two-dimensional boolean array.
        dx: The cell width.
        dy: The cell height.

    Returns:
        A float32 array of distances between cell centres, in the unit of `dx` and `dy`. It is all
        NaN if `mask` has no true cell.
    """
    is_feature = np.ascontiguousarray(mask, bool)
    out = np.empty(is_feature.shape, np.float32)
    windows = split_into_tiles(is_feature.shape, _choose_strip_shape(is_feature.shape))
    columns = np.arange(is_feature.shape[1])

    def fill_strip(strip: Strip) -> None:
        window, rows_above, rows_below = strip
        rows = window.slices[0]
        _transform_strip(
            is_feature[rows], window.row, rows_above, rows_below, columns, dx / dy, dy, out[rows]
        )

    extents = (_find_row_extents(is_feature[window.slices], window.row) for window in windows)
    list(ThreadWorkers().map(fill_strip, _build_strips(windows, extents, columns, NO_CELLS)))
    return out


def compute_distance_to_cells(
    engine: Engine, name: str, mask: Layer, grid: Grid, extra_cells: np.ndarray = NO_CELLS
) -> Store:
    """Return the metres to the nearest non-NaN cell of `mask`; all NaN if there is none.

    `extra_cells` is a (2, n) array of the rows and columns of more feature cells, which may lie
    outside `grid`. `name` identifies the cached step.
    """
    inputs = mask, grid, extra_cells
    return Store.open(engine.run_cached_step(name, _write_distances, *inputs, transient=True))


def compute_distance_to_features(
    engine: Engine, name: str, geometries: ArrayLike, grid: Grid
) -> Layer:
    """Return the metres to the nearest cell that `geometries` touch, inside or outside `grid`."""
    # Imported here so that terrain factors, which need this module, load no vector libraries.
    from landslip.conditioning.outside_distance import find_outside_cells
    from landslip.io.rasterize import rasterize_geometries

    geometries = np.asarray(geometries)
    mask = rasterize_geometries(geometries, np.ones(len(geometries)), grid, all_touched=True)
    return compute_distance_to_cells(engine, name, mask, grid, find_outside_cells(geometries, grid))


def _choose_strip_shape(shape: Shape) -> Shape:
    width = shape[1]
    return int(np.clip(MAX_STRIP_CELLS // width, 1, MAX_STRIP_ROWS)), width


def _write_distances(
    engine: Engine, directory: Path, mask: Layer, grid: Grid, extra_cells: np.ndarray
) -> None:
    strip_shape = _choose_strip_shape(grid.shape)
    mask_store = Store.create(directory / "mask", grid.shape, strip_shape, bool)
    out = Store.create(directory, grid.shape, (strip_shape[0], engine.tile_size), np.float32)
    columns = np.union1d(np.arange(grid.width), extra_cells[1])
    scan_task = partial(_scan_strip, mask, mask_store, columns)
    extents = engine.map(scan_task, mask_store.tiles, "Finding features")
    strips = _build_strips(mask_store.tiles, extents, columns, extra_cells)
    write_task = partial(_write_strip, mask_store, out, grid, columns, extra_cells)
    engine.run_tasks(write_task, strips, "Measuring distances")
    shutil.rmtree(mask_store.directory)


def _pad_columns(is_feature: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Pad `is_feature` with an empty column for each of `columns` that is outside the grid."""
    west_count = int(np.searchsorted(columns, 0))
    east_count = len(columns) - west_count - is_feature.shape[1]
    return np.pad(is_feature, ((0, 0), (west_count, east_count)))


def _scan_strip(mask: Layer, mask_store: Store, columns: np.ndarray, window: Window) -> np.ndarray:
    """Copy `window` of `mask` to `mask_store`, and return its row extents."""
    is_feature = ~np.isnan(mask.read(window))
    mask_store.write(window, is_feature)
    return _find_row_extents(_pad_columns(is_feature, columns), window.row)


def _write_strip(
    mask_store: Store,
    out: Store,
    grid: Grid,
    columns: np.ndarray,
    extra_cells: np.ndarray,
    strip: Strip,
) -> None:
    window, rows_above, rows_below = strip
    is_feature = _pad_columns(mask_store.read_raw(window), columns)
    in_strip = (extra_cells[0] >= window.row) & (extra_cells[0] < window.row + window.height)
    rows, cols = extra_cells[:, in_strip]
    is_feature[rows - window.row, np.searchsorted(columns, cols)] = True
    distances = np.empty(window.shape, np.float32)
    aspect_ratio = grid.dx / grid.dy
    _transform_strip(
        is_feature, window.row, rows_above, rows_below, columns, aspect_ratio, grid.dy, distances
    )
    for part in split_into_tiles(window.shape, out.tile_shape):
        out.write(part._replace(row=window.row), distances[part.slices])


def _build_strips(
    windows: list[Window],
    extents: Iterable[np.ndarray],
    columns: np.ndarray,
    extra_cells: np.ndarray,
) -> list[Strip]:
    """Return a `Strip` for each of `windows`, from their row `extents` and `extra_cells`."""
    # Index 0 is the region north of the grid, 1 to n are the strips, and n + 1 is south of it.
    first_rows = np.full((len(windows) + 2, len(columns)), NO_FEATURE_ROW, np.int32)
    last_rows = -first_rows
    for index, extent in enumerate(extents, 1):
        first_rows[index], last_rows[index] = extent
    extra_rows, extra_cols = extra_cells
    boundaries = [0, *(window.row + window.height for window in windows)]
    region_indices = np.searchsorted(boundaries, extra_rows, "right")
    column_indices = np.searchsorted(columns, extra_cols)
    np.minimum.at(first_rows, (region_indices, column_indices), extra_rows)
    np.maximum.at(last_rows, (region_indices, column_indices), extra_rows)
    np.maximum.accumulate(last_rows, out=last_rows)
    np.minimum.accumulate(first_rows[::-1], out=first_rows[::-1])
    return [Strip(window, last_rows[i], first_rows[i + 2]) for i, window in enumerate(windows)]


@njit(cache=True, nogil=True)
def _find_row_extents(is_feature: np.ndarray, top: int) -> np.ndarray:
    """Return the first and last feature row in each column of the strip that starts at `top`."""
    extents = np.empty((2, is_feature.shape[1]), np.int32)
    first, last = extents[0], extents[1]
    for col in range(len(first)):
        first[col] = NO_FEATURE_ROW
        last[col] = -NO_FEATURE_ROW
    for row in range(len(is_feature)):
        row_mask = is_feature[row]
        grid_row = np.int32(top + row)
        for col in range(len(row_mask)):
            first[col] = min(first[col], grid_row if row_mask[col] else np.int32(NO_FEATURE_ROW))
            last[col] = max(last[col], grid_row if row_mask[col] else np.int32(-NO_FEATURE_ROW))
    return extents


@njit(cache=True, nogil=True)
def _transform_strip(
    is_feature: np.ndarray,
    top: int,
    rows_above: np.ndarray,
    rows_below: np.ndarray,
    columns: np.ndarray,
    aspect_ratio: float,
    dy: float,
    out: np.ndarray,
) -> None:
    """Write the distances of one strip to `out`: first along each column, then along each row."""
    height, column_count = is_feature.shape
    vertical_distances = np.empty((height, column_count), np.int32)
    above, below = rows_above.copy(), rows_below.copy()
    for row in range(height - 1, -1, -1):
        row_mask = is_feature[row]
        vertical = vertical_distances[row]
        grid_row = np.int32(top + row)
        for col in range(column_count):
            below[col] = min(below[col], grid_row if row_mask[col] else np.int32(NO_FEATURE_ROW))
            vertical[col] = below[col] - grid_row
    scratch = np.empty((4, column_count + out.shape[1] + 1))
    parabola_starts = np.empty(out.shape[1] + 1, np.uint32)
    for row in range(height):
        row_mask = is_feature[row]
        vertical = vertical_distances[row]
        grid_row = np.int32(top + row)
        for col in range(column_count):
            above[col] = max(above[col], grid_row if row_mask[col] else np.int32(-NO_FEATURE_ROW))
            vertical[col] = min(vertical[col], grid_row - above[col])
        _transform_row(vertical, columns, aspect_ratio, dy, scratch, parabola_starts, out[row])


@njit(cache=True, nogil=True, error_model="numpy")
def _transform_row(
    vertical: np.ndarray,
    columns: np.ndarray,
    aspect_ratio: float,
    dy: float,
    scratch: np.ndarray,
    parabola_starts: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write one row's distances, from the lower envelope of the parabolas (x - column)² + offset.

    Each offset is a squared `vertical` distance. The envelope is found as the lower convex hull of
    the points (column, column² + offset), which needs no division.
    """
    hull_x, hull_y, offsets, squared_distances = scratch[0], scratch[1], scratch[2], scratch[3]
    one = np.uintp(1)  # Unsigned indices avoid Numba's check for negative ones.
    hull_size = np.uintp(0)
    vertical_scale = 1 / aspect_ratio**2
    for col in range(len(vertical)):
        if vertical[col] < NO_FEATURE_ROW // 2:
            x = float(columns[col])
            offset = float(vertical[col]) ** 2 * vertical_scale
            y = x * x + offset
            while hull_size > one:
                last = hull_size - one
                previous = last - one
                left_product = (hull_y[last] - hull_y[previous]) * (x - hull_x[last])
                right_product = (y - hull_y[last]) * (hull_x[last] - hull_x[previous])
                if left_product < right_product:
                    break
                hull_size = last
            hull_x[hull_size] = x
            hull_y[hull_size] = y
            offsets[hull_size] = offset
            hull_size += one
    if hull_size == 0:
        hull_x[0] = 0
        offsets[0] = np.nan
    # Marking where each parabola becomes the minimum, then a running maximum, avoids branches.
    for col in range(len(parabola_starts)):
        parabola_starts[col] = 0
    for i in range(np.intp(hull_size) - 1):
        intersection = (hull_y[i + 1] - hull_y[i]) / (2 * (hull_x[i + 1] - hull_x[i]))
        parabola_starts[np.uintp(min(max(intersection + 1, 0.0), len(out)))] = i + 1
    parabola = np.uint32(0)
    for col in range(len(out)):
        parabola = max(parabola, parabola_starts[col])
        squared_distances[col] = (col - hull_x[parabola]) ** 2 + offsets[parabola]
    for col in range(len(out)):
        out[col] = np.sqrt(np.float32(squared_distances[col])) * np.float32(aspect_ratio * dy)

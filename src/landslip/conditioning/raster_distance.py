"""Distance to selected cells of a raster, which may be finer than the grid or extend outside it."""

from dataclasses import dataclass

import numpy as np
import shapely
from rasterio.features import shapes

from landslip.conditioning.distance import compute_distance_to_cells
from landslip.conditioning.outside_distance import BorderSearch
from landslip.engine.core import FIXED_BLOCK_SHAPE, Engine
from landslip.engine.grid import Grid, Window, split_into_tiles
from landslip.engine.layers import Layer
from landslip.io.crs import compute_bounds, make_point_grid, transform_points

SEARCH_TILE_SHAPE = (256, 256)
MAX_RESAMPLED_CELL_RATIO = 1.2
"""With more native cells per grid cell than this, resampling alone can lose thin features."""
EDGE_OVERSHOOT_CELLS = 1e-3


def compute_distance_to_raster(
    engine: Engine,
    name: str,
    native_mask: Layer,
    native_grid: Grid,
    resampled_mask: Layer,
    grid: Grid,
) -> Layer:
    """Return the metres from each cell of `grid` to the nearest non-NaN cell of a raster.

    `native_mask` is the raster on `native_grid`, and `resampled_mask` is the same on `grid`.
    """
    mask = resampled_mask
    native_cell_count = _find_native_window(grid.window, grid, native_grid).size
    if native_cell_count > MAX_RESAMPLED_CELL_RATIO * grid.window.size:
        mask = TouchedCellsLayer(native_mask, native_grid, resampled_mask, grid)
    cached_mask = engine.cache_layer(f"{name}-cells", mask, grid.shape, np.uint8)
    outside_cells = engine.cache_array(
        f"{name}-outside", _find_outside_cells, native_mask, native_grid, grid
    )
    return compute_distance_to_cells(engine, name, cached_mask, grid, outside_cells)


@dataclass(frozen=True)
class TouchedCellsLayer:
    """`resampled_mask`, plus every cell that contains the centre of a cell of `native_mask`."""

    native_mask: Layer
    native_grid: Grid
    resampled_mask: Layer
    grid: Grid

    def read(self, window: Window) -> np.ndarray:
        out = self.resampled_mask.read(window)
        native_window = _find_native_window(window.pad(1), self.grid, self.native_grid)
        native_window = native_window.intersect(self.native_grid.window)
        for tile in split_into_tiles(native_window.shape, FIXED_BLOCK_SHAPE):
            top, left = native_window.row + tile.row, native_window.col + tile.col
            values = self.native_mask.read(Window(top, left, *tile.shape))
            native_rows, native_cols = np.nonzero(~np.isnan(values))
            x, y = self.native_grid.to_cell_centres(native_rows + top, native_cols + left)
            x, y = transform_points(x, y, self.native_grid.crs, self.grid.crs)
            rows, cols = self.grid.crop(window).to_cell_indices(x, y)
            is_inside = (rows >= 0) & (rows < window.height) & (cols >= 0) & (cols < window.width)
            out[rows[is_inside], cols[is_inside]] = 1
        return out


def _find_native_window(window: Window, grid: Grid, native_grid: Grid) -> Window:
    """Return the window of `native_grid` that covers `window` of `grid`."""
    x, y = make_point_grid(grid.crop(window).bounds)
    west, south, east, north = compute_bounds(*transform_points(x, y, grid.crs, native_grid.crs))
    (top, bottom), (left, right) = native_grid.to_cell_indices([west, east], [north, south])
    return Window(int(top), int(left), int(bottom - top) + 1, int(right - left) + 1)


def _find_outside_cells(
    engine: Engine, native_mask: Layer, native_grid: Grid, grid: Grid
) -> np.ndarray:
    """Return the rows and columns of the cells outside `grid` that represent `native_mask`.

    Native tiles are read nearest first, and only while they can contain a nearer feature.
    """
    search = BorderSearch(grid)
    windows = split_into_tiles(native_grid.shape, SEARCH_TILE_SHAPE)
    native_boxes = [shapely.box(*native_grid.crop(window).bounds) for window in windows]
    boxes = _reproject_geometries(native_boxes, native_grid, grid)
    area = shapely.box(*grid.bounds)
    padded_area = area.buffer(grid.transform.a / 2)
    is_candidate = np.isfinite(shapely.bounds(boxes)).all(axis=1)
    is_candidate[is_candidate] = ~shapely.covers(padded_area, boxes[is_candidate])
    distances = shapely.distance(boxes[is_candidate], area)
    for distance, index in sorted(zip(distances, np.flatnonzero(is_candidate), strict=True)):
        if distance > search.distances.max():
            break
        bounds = shapely.bounds(boxes[index])
        offsets = search.xy - search.xy.clip(bounds[:2], bounds[2:])
        border_indices = np.flatnonzero(np.hypot(*offsets.T) < search.distances)
        if not len(border_indices):
            continue
        if polygons := _polygonize_mask(native_mask, native_grid, windows[index]):
            polygons_on_grid = _reproject_geometries(polygons, native_grid, grid)
            search.update_nearest(polygons_on_grid, border_indices)
    # A nearest point lies on the edge between two cells; the overshoot moves it into the polygon.
    return search.get_outside_cells(overshoot=EDGE_OVERSHOOT_CELLS)


def _polygonize_mask(mask: Layer, grid: Grid, window: Window) -> list[shapely.Geometry]:
    is_feature = ~np.isnan(mask.read(window))
    regions = shapes(is_feature.view(np.uint8), is_feature, transform=grid.crop(window).transform)
    return [shapely.geometry.shape(geometry) for geometry, _ in regions]


def _reproject_geometries(
    geometries: list[shapely.Geometry], source_grid: Grid, target_grid: Grid
) -> np.ndarray:
    def transform_coordinates(xy: np.ndarray) -> np.ndarray:
        x, y = xy.T
        return np.column_stack(transform_points(x, y, source_grid.crs, target_grid.crs))

    return shapely.transform(np.array(geometries), transform_coordinates)

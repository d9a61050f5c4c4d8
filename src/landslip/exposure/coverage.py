"""The exact count, length or area of geometries in each grid cell."""

from typing import NamedTuple

import numpy as np
import shapely

from landslip.engine.grid import Grid, Window

POINT, LINE, POLYGON = range(3)
CHUNK_SIZE = 8192
"""The number of geometries that are processed at once, so that temporary arrays stay in cache."""
MIN_SIZE_IN_CELL = 1e-9
"""A smaller fraction of a cell's side or area is rounding error."""
MIN_TRACED_SIZE = 1e-6
"""A line or polygon smaller than this fraction of a cell is assigned to a single cell."""


class CellRuns(NamedTuple):
    """Horizontal runs of cells, sorted by row. Their number grows with perimeter, not area."""

    rows: np.ndarray
    cols: np.ndarray
    lengths: np.ndarray
    geometry_indices: np.ndarray
    sizes: np.ndarray
    """The geometry's count, length or area in each cell of the run, in CRS units."""

    def expand_cells(self, window: Window) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the flat index in `window`, the geometry index and the size of each cell."""
        first, last = np.searchsorted(self.rows, [window.row, window.row + window.height])
        rows, cols, lengths, indices, sizes = (array[first:last] for array in self)
        starts = np.maximum(cols, window.col)
        stops = np.minimum(cols + lengths, window.col + window.width)
        run_indices, offsets = enumerate_repeats(np.maximum(stops - starts, 0))
        first_cells = (rows - window.row) * window.width + starts - window.col
        return first_cells[run_indices] + offsets, indices[run_indices], sizes[run_indices]


def enumerate_repeats(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each index `i` repeated `counts[i]` times, and the ordinal of each repeat from 0."""
    indices = np.repeat(np.arange(len(counts)), counts)
    return indices, np.arange(len(indices)) - (np.cumsum(counts) - counts)[indices]


def explode_geometries(geometries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the non-empty points, lines and polygons of `geometries`, and each one's parent."""
    parts = geometries
    indices = np.arange(len(geometries))
    while (is_multipart := shapely.get_type_id(parts) >= shapely.GeometryType.MULTIPOINT).any():
        children, parents = shapely.get_parts(parts[is_multipart], return_index=True)
        indices = np.concatenate([indices[~is_multipart], indices[is_multipart][parents]])
        parts = np.concatenate([parts[~is_multipart], children])
    order = np.argsort(indices, kind="stable")
    order = order[~shapely.is_empty(parts[order])]
    return parts[order], indices[order]


def measure_geometries(geometries: np.ndarray) -> np.ndarray:
    """Return 1 for each point, the length of each line and the area of each polygon."""
    dimensions = shapely.get_dimensions(geometries)
    sizes = np.ones(len(geometries))
    sizes[dimensions == LINE] = shapely.length(geometries[dimensions == LINE])
    sizes[dimensions == POLYGON] = shapely.area(geometries[dimensions == POLYGON])
    return sizes


def compute_cell_runs(geometries: np.ndarray, grid: Grid) -> CellRuns:
    """Divide the single-part `geometries` among the cells of `grid`, omitting what is outside."""
    chunks = []
    for start in range(0, max(len(geometries), 1), CHUNK_SIZE):
        parts, parents = _clip_to_grid(geometries[start : start + CHUNK_SIZE], grid)
        for rows, cols, lengths, indices, sizes in _trace_geometries(parts, grid):
            integers = np.array([rows, cols, lengths, start + parents[indices]], np.int32)
            chunks.append(CellRuns._make([*integers, sizes]))
    order = np.argsort(np.concatenate([runs.rows for runs in chunks]), kind="stable")
    return CellRuns(*(np.concatenate(arrays)[order] for arrays in zip(*chunks, strict=True)))


def _clip_to_grid(geometries: np.ndarray, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    # The margin keeps the cut edges off the grid, where they would add degenerate parts.
    west, south, east, north = grid.crop(grid.window.pad(1)).bounds
    min_x, min_y, max_x, max_y = shapely.bounds(geometries).T
    is_inside = (min_x >= west) & (min_y >= south) & (max_x <= east) & (max_y <= north)
    clipped = geometries.copy()
    clipped[~is_inside] = shapely.clip_by_rect(geometries[~is_inside], west, south, east, north)
    return explode_geometries(clipped)


def _trace_geometries(geometries: np.ndarray, grid: Grid) -> list[CellRuns]:
    dimensions = shapely.get_dimensions(geometries)
    sizes = measure_geometries(geometries)
    min_x, min_y, max_x, max_y = shapely.bounds(geometries).T
    rows, cols = grid.to_cell_indices(min_x, max_y)
    last_rows, last_cols = grid.to_cell_indices(max_x, min_y)
    is_traced = (rows != last_rows) | (cols != last_cols)
    is_tiny = is_traced & (sizes <= MIN_TRACED_SIZE * grid.transform.a**dimensions)
    centroids = shapely.centroid(geometries[is_tiny])
    rows[is_tiny], cols[is_tiny] = grid.to_cell_indices(*shapely.get_coordinates(centroids).T)
    is_traced &= ~is_tiny

    indices = np.flatnonzero(~is_traced)
    return [
        CellRuns(rows[indices], cols[indices], np.ones_like(indices), indices, sizes[indices]),
        _trace_lines(geometries, np.flatnonzero((dimensions == LINE) & is_traced), grid),
        _trace_polygons(geometries, np.flatnonzero((dimensions == POLYGON) & is_traced), grid),
    ]


def _trace_lines(geometries: np.ndarray, indices: np.ndarray, grid: Grid) -> CellRuns:
    midpoints, steps, line_indices = _split_at_cell_edges(geometries[indices], grid)
    lengths = np.hypot(steps[0] * grid.transform.a, steps[1] * grid.transform.e)
    cols, rows = np.floor(midpoints).astype(np.int64)
    runs = CellRuns(rows, cols, np.ones_like(rows), indices[line_indices], lengths)
    is_significant = lengths > MIN_SIZE_IN_CELL * grid.transform.a
    return CellRuns(*(array[is_significant] for array in runs))


def _list_rings(polygons: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the rings of `polygons`, each one's parent, and whether it is the exterior.

    A polygon without holes stands for its ring, since creating geometries is slow.
    """
    has_holes = shapely.get_num_interior_rings(polygons) > 0
    rings, parents = shapely.get_rings(polygons[has_holes], return_index=True)
    parents = np.concatenate([np.flatnonzero(~has_holes), np.flatnonzero(has_holes)[parents]])
    return np.concatenate([polygons[~has_holes], rings]), parents, np.diff(parents, prepend=-1) != 0


def _trace_polygons(geometries: np.ndarray, indices: np.ndarray, grid: Grid) -> CellRuns:
    """Apply Green's theorem by row: a piece of boundary adds its height to all that is east."""
    rings, ring_polygons, is_exterior = _list_rings(geometries[indices])
    midpoints, steps, ring_indices = _split_at_cell_edges(rings, grid)
    is_counterclockwise = np.bincount(ring_indices, steps[1] * midpoints[0], len(rings)) < 0
    heights = steps[1] * np.where(is_counterclockwise == is_exterior, 1, -1)[ring_indices]
    cols, rows = np.floor(midpoints).astype(np.int64)
    west_areas = heights * (midpoints[0] - cols)

    # Clipped geometries reach at most two rows or columns outside the grid.
    key_shape = (max(len(indices), 1), grid.height + 4, grid.width + 4)
    keys = np.ravel_multi_index((ring_polygons[ring_indices], rows + 2, cols + 2), key_shape)
    keys, inverse = np.unique(keys, return_inverse=True)
    polygon_indices, rows, cols = np.unravel_index(keys, key_shape)
    # The sum returns to 0 at the end of each row of each polygon.
    east_fractions = np.cumsum(np.bincount(inverse, heights))
    boundary_fractions = east_fractions - np.bincount(inverse, west_areas)
    interior_lengths = np.where(east_fractions > 0.5, np.diff(keys, append=0) - 1, 0)

    fractions = np.concatenate([boundary_fractions, np.ones(len(keys))])
    runs = CellRuns(
        rows=np.tile(rows - 2, 2),
        cols=np.concatenate([cols - 2, cols - 1]),
        lengths=np.concatenate([np.ones_like(cols), interior_lengths]),
        geometry_indices=np.tile(indices[polygon_indices], 2),
        sizes=fractions * -grid.transform.determinant,
    )
    is_significant = (fractions > MIN_SIZE_IN_CELL) & (runs.lengths > 0)
    return CellRuns(*(array[is_significant] for array in runs))


def _split_at_cell_edges(
    lines: np.ndarray, grid: Grid
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Cut `lines` into pieces within one cell each.

    Return each piece's midpoint and displacement, as (2, pieces) arrays of columns and rows, and
    its line's index.
    """
    coordinates, line_indices = shapely.get_coordinates(lines, return_index=True)
    x, y = coordinates.T
    transform = grid.transform
    vertices = np.stack([(x - transform.c) / transform.a, (y - transform.f) / transform.e])
    first_vertices = np.flatnonzero(line_indices[1:] == line_indices[:-1])
    starts = vertices.take(first_vertices, axis=1)
    steps = vertices.take(first_vertices + 1, axis=1) - starts
    line_indices = line_indices[first_vertices]
    for axis in (0, 1):
        first, step = starts[axis], steps[axis]
        first_cells = np.floor(np.minimum(first, first + step))
        cell_counts = np.maximum(np.ceil(np.maximum(first, first + step)) - first_cells, 1)
        segments, offsets = enumerate_repeats(cell_counts.astype(np.int64))
        starts, steps = starts.take(segments, axis=1), steps.take(segments, axis=1)
        line_indices = line_indices[segments]

        # The fractions of each cut segment at which it crosses the two edges of each cell.
        cut = np.flatnonzero(cell_counts[segments] > 1)
        distances = first_cells[segments[cut]] + offsets[cut] - starts[axis][cut]
        near, far = np.clip(np.stack([distances, distances + 1]) / steps[axis][cut], 0, 1)
        for axis_starts, axis_steps in zip(starts, steps, strict=True):
            axis_starts[cut] += np.minimum(near, far) * axis_steps[cut]
            axis_steps[cut] *= np.abs(far - near)
    return starts + steps / 2, steps, line_indices

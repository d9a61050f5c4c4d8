"""Exact depression filling, one tile at a time (after Barnes 2016).

A cell's spill level is the minimum, over all paths to the grid's edge or to nodata, of the maximum
elevation on the path. Cells that descend to the same pit form a basin and share that path, so only
the saddles between basins are sorted. Each tile reduces its saddles to a minimum spanning tree of
its edge cells. The trees of all tiles, which overlap by one row and one column, then give the spill
level of every edge cell.
"""

import shutil
from functools import partial
from pathlib import Path

import numpy as np
from numba import njit

from landslip.conditioning.hydrology.flow_graph import propagate_upstream, sort_upstream_first
from landslip.conditioning.hydrology.tile_edges import OUTSIDE_ID, TileEdges, get_border_indices
from landslip.engine.core import Engine
from landslip.engine.grid import Shape, Window
from landslip.engine.layers import Layer
from landslip.engine.store import Store

SADDLE_DTYPE = np.dtype([("first", np.uint32), ("second", np.uint32), ("elevation", np.float32)])
"""An edge of the spill graph: two nodes, and the elevation at which water passes between them."""
_HASH_TABLE_SIZE = 1 << 13
_HASH_MULTIPLIER = 89


def fill_depressions(engine: Engine, dem: Layer, shape: Shape, key: str | None = None) -> Store:
    """Return the elevations of `dem`, with depressions raised to the spill level.

    `key` identifies the cached step in place of `dem`.
    """
    directory = engine.run_cached_step("filled", _write_filled, dem, shape, key=key, transient=True)
    return Store.open(directory)


def _write_filled(engine: Engine, directory: Path, dem: Layer, shape: Shape) -> None:
    edges = TileEdges(shape, engine.tile_size)
    local_fill = Store.create(directory / "local-fill", shape, edges.tile_shape, np.float32)
    outlet_ids = Store.create(directory / "outlet-ids", shape, edges.tile_shape, np.uint32)
    local_task = partial(_fill_tile_locally, dem, edges, local_fill, outlet_ids)
    saddles = np.concatenate(engine.run_tasks(local_task, edges.tiles, "Finding depressions"))
    edge_levels, _, _ = _compute_spill_levels(saddles, edges.id_count, outlet_count=1)

    filled = Store.create(directory, shape, edges.tile_shape, np.float32)
    write_task = partial(_write_filled_tile, local_fill, outlet_ids, edge_levels, filled)
    engine.run_tasks(write_task, edges.tiles, "Filling depressions")
    shutil.rmtree(local_fill.directory)
    shutil.rmtree(outlet_ids.directory)


def _fill_tile_locally(
    dem: Layer, edges: TileEdges, local_fill: Store, outlet_ids: Store, tile: Window
) -> np.ndarray:
    """Fill `tile` as if every edge cell were an outlet, and return the saddles between outlets."""
    # Tiles in the first row or column also include the nodata cells north or west of the grid.
    top_padding = int(tile.row == 0)
    left_padding = int(tile.col == 0)
    window = Window(
        tile.row - top_padding,
        tile.col - left_padding,
        tile.height + top_padding + 1,
        tile.width + left_padding + 1,
    )
    ids = np.insert(edges.get_ids(window), 0, OUTSIDE_ID)
    elevation = dem.read(window)
    tile_elevation = elevation[tile.slices_in(window)]
    z = _pad_with_barrier(elevation)
    if (z[1:-1, 1:-1] == z[1, 1]).all():
        # All flat or all nodata: every edge cell connects to the first one.
        local_fill.write(tile, tile_elevation)
        outlet_ids.write(tile, np.full(tile.shape, ids[1]))
        return _make_saddles(ids[1], ids[2:], z[1, 1])

    basins, node_count = _label_basins(z, first_label=ids.size)
    border = get_border_indices(z.shape, 1)
    outlet_saddles = _make_saddles(np.arange(1, ids.size), basins.flat[border], z.flat[border])
    saddles = np.concatenate([_find_saddles(z, basins), outlet_saddles])
    levels, outlets, tree = _compute_spill_levels(saddles, node_count, outlet_count=ids.size)
    tile_basins = basins[tile.slices_in(window.pad(1))].astype(np.intp)
    local_fill.write(tile, np.maximum(tile_elevation, levels.take(tile_basins)))
    outlet_ids.write(tile, ids[outlets].take(tile_basins))
    return _make_saddles(ids[tree["first"]], ids[tree["second"]], tree["elevation"])


def _make_saddles(first: np.ndarray, second: np.ndarray, elevation: np.ndarray) -> np.ndarray:
    saddles = np.empty(second.size, SADDLE_DTYPE)
    saddles["first"] = first
    saddles["second"] = second
    saddles["elevation"] = elevation
    return saddles


def _write_filled_tile(
    local_fill: Store, outlet_ids: Store, edge_levels: np.ndarray, filled: Store, tile: Window
) -> None:
    filled.write(
        tile, np.maximum(local_fill.read_raw(tile), edge_levels.take(outlet_ids.read_raw(tile)))
    )


def _pad_with_barrier(elevation: np.ndarray) -> np.ndarray:
    """Return `elevation` with NaN replaced by -inf, padded with one cell of +inf."""
    z = np.full(np.add(elevation.shape, 2), np.inf, np.float32)
    np.fmax(elevation, -np.inf, out=z[1:-1, 1:-1])
    return z


def _label_basins(z: np.ndarray, first_label: int) -> tuple[np.ndarray, int]:
    """Return each cell's basin label, counted from `first_label`, and the next unused label.

    Cells that descend to nodata get `OUTSIDE_ID`.
    """
    targets = _find_lowest_neighbours(z)
    pits = np.flatnonzero(targets == np.arange(z.size, dtype=np.uint32))
    pits = pits[np.isfinite(z.flat[pits])]
    basins = np.full(z.size, OUTSIDE_ID, np.uint32)
    basins[pits] = first_label + np.arange(pits.size)
    propagate_upstream(targets, sort_upstream_first(targets), basins)
    return basins.reshape(z.shape), first_label + pits.size


@njit(cache=True, nogil=True)
def _find_lowest_neighbours(z: np.ndarray) -> np.ndarray:
    """Return the flat index of the lowest cell in the 3 x 3 window around each cell of `z`.

    A tie goes to the first cell of the window, so that a flat has few pits.
    """
    height, width = z.shape
    targets = np.empty(z.size, np.uint32)
    for cell in range(z.size):
        targets[cell] = cell
    for row in range(height - 2):
        row_targets = targets[(row + 1) * width + 1 :]
        for col in range(width - 2):
            lowest = z[row, col]
            offset = np.int32(0)
            for i in range(3):
                for j in range(3):
                    is_lower = z[row + i, col + j] < lowest
                    lowest = z[row + i, col + j] if is_lower else lowest
                    offset = np.int32(i * width + j) if is_lower else offset
            row_targets[col] = row * width + col + offset
    return targets


@njit(cache=True, nogil=True)
def _find_saddles(z: np.ndarray, basins: np.ndarray) -> np.ndarray:
    """Return the saddles between adjacent `basins`, including the lowest of each pair.

    A hash table of recent pairs removes most of the higher duplicates.
    """
    saddles = np.empty(4 * z.size, SADDLE_DTYPE)
    count = 0
    recent = np.full(_HASH_TABLE_SIZE, -1, np.int32)
    for row in range(z.shape[0] - 2):
        for col in range(z.shape[1] - 2):
            basin = basins[row + 1, col + 1]
            # Only the four later neighbours are compared: east, south-west, south and south-east.
            differences = (
                (basin ^ basins[row + 1, col + 2])
                | (basin ^ basins[row + 2, col])
                | (basin ^ basins[row + 2, col + 1])
                | (basin ^ basins[row + 2, col + 2])
            )
            if not differences:
                continue
            for window_index in range(5, 9):
                i = row + window_index // 3
                j = col + window_index % 3
                if basins[i, j] == basin:
                    continue
                first = min(basin, basins[i, j])
                second = max(basin, basins[i, j])
                elevation = max(z[row + 1, col + 1], z[i, j])
                slot = (first * _HASH_MULTIPLIER + second) % _HASH_TABLE_SIZE
                cached = saddles[recent[slot]]
                if recent[slot] >= 0 and cached["first"] == first and cached["second"] == second:
                    cached["elevation"] = min(cached["elevation"], elevation)
                else:
                    saddle = saddles[count]
                    saddle["first"] = first
                    saddle["second"] = second
                    saddle["elevation"] = elevation
                    recent[slot] = count
                    count += 1
    return saddles[:count]


def _compute_spill_levels(
    saddles: np.ndarray, node_count: int, outlet_count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Flood a graph of `node_count` nodes, of which the first `outlet_count` are outlets.

    Returns:
        The spill level of each node, the outlet to which it spills, and the saddles of the minimum
        spanning tree of the outlets.
    """
    levels = np.full(node_count, -np.inf, np.float32)
    outlets = np.full(node_count, -1, np.int32)
    outlets[:outlet_count] = np.arange(outlet_count)
    basin_parents = np.arange(node_count, dtype=np.int32)
    outlet_parents = np.arange(outlet_count, dtype=np.int32)
    sorted_saddles = saddles.take(np.argsort(saddles["elevation"]))
    tree_size = _merge_basins(sorted_saddles, basin_parents, outlet_parents, levels, outlets)
    return levels, outlets, sorted_saddles[:tree_size]


@njit(cache=True, nogil=True)
def _merge_basins(
    saddles: np.ndarray,
    basin_parents: np.ndarray,
    outlet_parents: np.ndarray,
    levels: np.ndarray,
    outlets: np.ndarray,
) -> int:
    """Run Kruskal's algorithm on the sorted `saddles`, filling in `levels` and `outlets`.

    The spanning tree of the outlets overwrites the start of `saddles`; its length is returned.
    """
    tree_size = 0
    for saddle in saddles:
        first = _find_root(basin_parents, saddle["first"])
        second = _find_root(basin_parents, saddle["second"])
        if outlets[first] > outlets[second]:
            first, second = second, first
        if outlets[second] < 0:  # Both basins are closed, and merge.
            basin_parents[max(first, second)] = min(first, second)
        elif outlets[first] < 0:  # The closed basin spills into the one that drains.
            levels[first] = saddle["elevation"]
            outlets[first] = outlets[second]
        else:  # Both drain, so the saddle connects their outlets.
            first_root = _find_root(outlet_parents, outlets[first])
            second_root = _find_root(outlet_parents, outlets[second])
            if first_root != second_root:
                outlet_parents[max(first_root, second_root)] = min(first_root, second_root)
                tree_edge = saddles[tree_size]
                tree_edge["first"] = first_root
                tree_edge["second"] = second_root
                tree_edge["elevation"] = saddle["elevation"]
                tree_size += 1
    for node in range(basin_parents.size):
        root = _find_root(basin_parents, node)
        levels[node] = levels[root]
        outlets[node] = outlets[root]
    return tree_size


@njit(inline="always")
def _find_root(parents: np.ndarray, start: int) -> np.int64:
    """Return the root of `start` in the union-find forest `parents`, with path halving."""
    node = np.int64(start)
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = np.int64(parents[node])
    return node

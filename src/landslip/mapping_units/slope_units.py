"""Slope units: small half-basins, merged where they face the same way."""

import math
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from landslip.conditioning.hydrology.drainage import Drainage
from landslip.conditioning.hydrology.hand import StreamLayer
from landslip.engine.core import FIXED_BLOCK_SHAPE, Engine, remove_cache_directory
from landslip.engine.grid import Grid, Window, split_into_tiles
from landslip.engine.layers import Layer
from landslip.engine.store import Store
from landslip.mapping_units.half_basins import HalfBasins, delineate_half_basins
from landslip.mapping_units.merging import RegionGraph, merge_regions

MIN_UNIT_AREA_M2 = 25_000
MIN_UNIT_CELLS = 16
"""On a coarse grid this sets the minimum unit, and the other two sizes grow in proportion."""
STREAM_TO_MIN_UNIT_RATIO = 2
MAX_MERGED_TO_MIN_UNIT_RATIO = 20
OUTSIDE_KEY = -1


@dataclass(frozen=True)
class _MaskedBasins:
    basins: HalfBasins
    area_mask: Layer

    def read_keys(self, window: Window) -> np.ndarray:
        is_outside = np.isnan(self.area_mask.read(window))
        return np.where(is_outside, OUTSIDE_KEY, self.basins.read_keys(window))


def delineate_slope_units(
    engine: Engine, drainage: Drainage, aspect: Layer, area_mask: Layer, grid: Grid
) -> Store:
    """Return the unit, numbered from 1, of every cell at which `area_mask` has a value."""
    min_cell_count = max(math.ceil(MIN_UNIT_AREA_M2 / grid.cell_area), MIN_UNIT_CELLS)
    streams = StreamLayer(drainage.accumulation, STREAM_TO_MIN_UNIT_RATIO * min_cell_count)
    directory = engine.run_cached_step(
        "slope-units", _write_units, drainage.direction, streams, aspect, area_mask, min_cell_count
    )
    return Store.open(directory)


def _write_units(
    engine: Engine,
    directory: Path,
    direction: Store,
    streams: StreamLayer,
    aspect: Layer,
    area_mask: Layer,
    min_cell_count: int,
) -> None:
    scratch_directory = directory / "half-basins"
    half_basins = delineate_half_basins(engine, scratch_directory, direction, streams)
    basins = _MaskedBasins(half_basins, area_mask)
    blocks = split_into_tiles(direction.shape, FIXED_BLOCK_SHAPE)
    keys, graph = _build_graph(engine, basins, aspect, blocks)
    labels = merge_regions(graph, min_cell_count, MAX_MERGED_TO_MIN_UNIT_RATIO * min_cell_count)
    store = Store.create(directory, direction.shape, FIXED_BLOCK_SHAPE, np.uint32)
    engine.fill_stores([store], partial(_label_block, basins, keys, labels + 1), "Slope units")
    remove_cache_directory(scratch_directory)


def _build_graph(
    engine: Engine, basins: _MaskedBasins, aspect: Layer, blocks: list[Window]
) -> tuple[np.ndarray, RegionGraph]:
    """Return the sorted keys of the half-basins, and their graph in the same order."""
    results = engine.run_tasks(partial(_measure_block, basins, aspect), blocks, "Slope aspects")
    sums = pd.concat(sums for sums, _ in results).groupby(level=0).sum()
    borders = pd.concat(borders for _, borders in results)
    keys = sums.index.to_numpy()
    first, second = (np.searchsorted(keys, borders[column]) for column in ("first", "second"))
    lengths = sparse.csr_array((borders["count"], (first, second)), shape=(len(keys), len(keys)))
    aspect_sums = sums["east"].to_numpy() + 1j * sums["north"].to_numpy()
    return keys, RegionGraph(sums["cell_count"].to_numpy(), aspect_sums, lengths + lengths.T)


def _measure_block(
    basins: _MaskedBasins, aspect: Layer, block: Window
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the sums of each half-basin in `block`, and its borders to the east and south."""
    padded_keys = basins.read_keys(block.pad(1))
    keys = padded_keys[1:-1, 1:-1]
    is_inside = keys != OUTSIDE_KEY
    bearings = aspect.read(block)[is_inside]
    has_aspect = bearings >= 0
    indices, unique_keys = pd.factorize(keys[is_inside])
    sums = pd.DataFrame({"cell_count": np.bincount(indices)}, unique_keys)
    angles = np.radians(bearings[has_aspect])
    for name, components in ("east", np.sin(angles)), ("north", np.cos(angles)):
        sums[name] = np.bincount(indices[has_aspect], components, len(sums))

    pairs = []
    for neighbours in padded_keys[1:-1, 2:], padded_keys[2:, 1:-1]:
        is_border = is_inside & (neighbours != OUTSIDE_KEY) & (neighbours != keys)
        pairs.append(pd.DataFrame({"first": keys[is_border], "second": neighbours[is_border]}))
    return sums, pd.concat(pairs).value_counts(sort=False).reset_index()


def _label_block(
    basins: _MaskedBasins, keys: np.ndarray, units: np.ndarray, block: Window
) -> np.ndarray:
    indices, block_keys = pd.factorize(basins.read_keys(block).ravel())
    block_units = units[np.searchsorted(keys, block_keys)]
    return np.where(block_keys == OUTSIDE_KEY, np.nan, block_units)[indices]

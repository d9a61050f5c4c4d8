"""The grid on which runout is computed: the working grid, coarsened if the DEM is very fine."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from landslip.conditioning.hydrology.fill import fill_depressions
from landslip.engine.core import FIXED_BLOCK_SHAPE, Engine
from landslip.engine.grid import Grid, Shape, Window, sum_blocks
from landslip.engine.layers import Layer
from landslip.engine.store import Store

TARGET_CELL_SIZE_M = 12
"""Finer cells resolve ditches and walls that do not steer debris."""


@dataclass(frozen=True)
class RunoutTerrain:
    """Elevations on `grid`, whose cells are `step` cells of the working grid wide."""

    grid: Grid
    step: int
    elevation: Layer
    filled: Layer

    def aggregate_layer(self, engine: Engine, layer: Layer) -> Layer:
        """Return the mean of the valid cells of `layer`, on the working grid, in each cell."""
        return _aggregate_layer(engine, layer, self.grid.shape, self.step)


def choose_step(grid: Grid) -> int:
    """Return the side of a runout cell, in cells of `grid`."""
    return max(round(TARGET_CELL_SIZE_M / max(grid.dx, grid.dy)), 1)


def prepare_terrain(engine: Engine, dem: Layer, grid: Grid) -> RunoutTerrain:
    """Coarsen and fill `dem`, which is a layer on `grid` with nodata outside it."""
    step = choose_step(grid)
    coarse_grid = grid.coarsen(step)
    elevation = _aggregate_layer(engine, dem, coarse_grid.shape, step)
    # Unless the DEM was coarsened, flow routing has already cached this step.
    filled = fill_depressions(engine, elevation, coarse_grid.shape)
    return RunoutTerrain(coarse_grid, step, elevation, filled)


def _aggregate_layer(engine: Engine, layer: Layer, coarse_shape: Shape, step: int) -> Layer:
    if step == 1:
        return layer
    inputs = _BlockMeanLayer(layer, step), coarse_shape
    return Store.open(engine.run_cached_step("coarsened", _write_means, *inputs, transient=True))


@dataclass(frozen=True)
class _BlockMeanLayer:
    layer: Layer
    step: int

    def read(self, window: Window) -> np.ndarray:
        values = self.layer.read(Window(*(value * self.step for value in window)))
        is_valid = ~np.isnan(values)
        values[~is_valid] = 0
        with np.errstate(invalid="ignore"):
            return sum_blocks(values, self.step) / sum_blocks(is_valid, self.step)


def _write_means(engine: Engine, directory: Path, means: _BlockMeanLayer, shape: Shape) -> None:
    tile_size = max(FIXED_BLOCK_SHAPE[0] // means.step, 1)
    store = Store.create(directory, shape, (tile_size, tile_size), np.float32)
    engine.fill_stores([store], means.read, "Coarsening for runout")

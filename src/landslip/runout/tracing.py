"""Backward queries: which sources send debris to given cells. Cells are on the working grid."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from landslip.engine.core import Engine
from landslip.engine.grid import Grid, Window
from landslip.engine.layer_ops import CroppedLayer
from landslip.engine.layers import Layer
from landslip.engine.store import Store
from landslip.engine.upsampling import UpsampledLayer
from landslip.runout.modes import Mode
from landslip.runout.simulation import Simulation, compute_regional_margin, read_amounts
from landslip.runout.terrain import choose_step, prepare_terrain


@dataclass(frozen=True)
class AmountTrace:
    threat: Layer
    """Each source's strength times the amounts that its debris reaches, each weighted by the
    fraction of that debris that arrives there."""
    main_sources: Store
    """On the runout grid: the row and column of the main source of each cell with an amount."""
    step: int

    def find_main_sources(self, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
        """Return the (2, n) source with the strongest path to each of some nearby cells, or -1."""
        rows, cols = rows // self.step, cols // self.step
        window = Window(
            int(rows.min()), int(cols.min()), int(np.ptp(rows)) + 1, int(np.ptp(cols)) + 1
        )
        sources = self.main_sources.read_raw(window)[:, rows - window.row, cols - window.col]
        return np.where(sources < 0, -1, sources * self.step + self.step // 2)


def trace_amounts(engine: Engine, simulation: Simulation, amounts: Layer) -> AmountTrace:
    """Find the sources whose debris reaches `amounts`, routing each block once."""
    coarse_amounts = simulation.terrain.aggregate_layer(engine, _ZeroFilledLayer(amounts))
    directory = engine.run_cached_step(
        "threat", _write_traces, simulation, coarse_amounts, transient=True
    )
    step = simulation.terrain.step
    threat = UpsampledLayer(Store.open(directory), step)
    return AmountTrace(threat, Store.open(directory / "sources"), step)


@dataclass(frozen=True)
class _ZeroFilledLayer:
    layer: Layer

    def read(self, window: Window) -> np.ndarray:
        return read_amounts(self.layer, window)


def _write_traces(engine: Engine, directory: Path, simulation: Simulation, amounts: Layer) -> None:
    threat = simulation.create_store(directory)
    sources = Store.create(directory / "sources", threat.shape, threat.tile_shape, np.int32, (2,))
    task = partial(_trace_block, simulation, amounts, threat, sources)
    engine.run_tasks(task, simulation.blocks, "Tracing runout")


def _trace_block(
    simulation: Simulation, amounts: Layer, threat_store: Store, source_store: Store, block: Window
) -> None:
    window = simulation.add_margin(block)
    inner = block.slices_in(window)
    values = read_amounts(amounts, window)
    threat = np.zeros(block.shape, np.float32)
    main_sources = np.full((2, *block.shape), -1, np.int32)
    if values.any():
        network = simulation.route_window(window)
        sources = read_amounts(simulation.sources, window)
        threat = network.trace_amounts(values)[inner] * sources[inner]
        has_amount = values[inner] > 0
        cells = np.arange(window.size).reshape(window.shape)[inner][has_amount]
        origins = network.find_main_sources(sources, cells)
        rows, cols = np.divmod(origins, window.width)
        main_sources[:, has_amount] = np.where(
            origins < 0, -1, [rows + window.row, cols + window.col]
        )
    threat_store.write(block, threat)
    source_store.write(block, main_sources)


def trace_location(
    dem: Layer,
    odds: Layer,
    grid: Grid,
    modes: Sequence[Mapping[str, Any]],
    row: int,
    col: int,
) -> pd.DataFrame:
    """Return the sources of the debris that reaches one cell, the largest first.

    `odds` is the debris that each cell releases, and `modes` is `runout.modes` of results.json.
    The columns are x, y, elevation, susceptibility and share, which sums to 1.
    """
    step = choose_step(grid)
    parsed_modes = tuple(Mode(**mode) for mode in modes)
    margin = step * math.ceil(compute_regional_margin(parsed_modes) / step / min(grid.dx, grid.dy))
    coarse_cell = Window(row // step * step, col // step * step, step, step)
    crop = coarse_cell.pad(margin).intersect(grid.window)
    with Engine.temporary(workers=1) as engine:
        local_dem = engine.cache_layer("elevation", CroppedLayer(dem, crop), crop.shape)
        terrain = prepare_terrain(engine, local_dem, grid.crop(crop))
        window = terrain.grid.window
        local_odds = terrain.aggregate_layer(engine, CroppedLayer(odds, crop))
        simulation = Simulation(terrain, local_odds, parsed_modes, margin=0)
        target = np.zeros(window.shape, np.float32)
        target[(row - crop.row) // step, (col - crop.col) // step] = 1
        source_odds = read_amounts(local_odds, window)
        contributions = simulation.route_window(window).trace_amounts(target) * source_odds
        elevation = terrain.elevation.read(window)

    rows, cols = np.nonzero(contributions)
    x, y = terrain.grid.to_cell_centres(rows, cols)
    columns = {
        "x": x,
        "y": y,
        "elevation": elevation[rows, cols],
        "susceptibility": source_odds[rows, cols] / (1 + source_odds[rows, cols]),
        "share": contributions[rows, cols] / contributions.sum(),
    }
    return pd.DataFrame(columns).sort_values("share", ascending=False, ignore_index=True)

"""What each source cell threatens: assets on it, and assets in the path of its debris."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import shapely

from landslip.engine.core import FIXED_BLOCK_SHAPE, Engine
from landslip.engine.grid import Grid, Window, split_into_tiles
from landslip.exposure.amounts import Amounts, GriddedAsset
from landslip.exposure.assets import VectorAsset
from landslip.exposure.threats import RUNOUT, Threat

MAX_SITE_AREA_FRACTION = 0.5
"""Polygons that cover more of the mapped area than this are districts, not sites at risk."""

UnitFinder = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
"""From the rows, columns and high-runout flags of cells to their units. Unit 0 is omitted."""


@dataclass(frozen=True, eq=False)
class WeightedAmountsLayer:
    """The sum of `amounts` times `weights` in each cell."""

    amounts: tuple[Amounts, ...]
    weights: tuple[float, ...]

    def read(self, window: Window) -> np.ndarray:
        total = np.zeros(window.size)
        for amounts, weight in zip(self.amounts, self.weights, strict=True):
            cells, values, _ = amounts.read_amounts(window)
            total += weight * np.bincount(cells, values, window.size)
        return total.reshape(window.shape).astype(np.float32)


def select_sites(assets: Mapping[str, GriddedAsset], mapped_area: float) -> dict[str, GriddedAsset]:
    """Return `assets` without districts, unless all are. `mapped_area` is in CRS units."""
    sites = {
        name: gridded
        for name, gridded in assets.items()
        if not isinstance(gridded.asset, VectorAsset)
        or shapely.area(gridded.asset.features.geometry.to_numpy()).sum()
        <= MAX_SITE_AREA_FRACTION * mapped_area
    }
    return sites or dict(assets)


def sum_threatened_amounts(
    engine: Engine,
    amounts: Sequence[Amounts],
    threats: Mapping[str, Threat],
    find_units: UnitFinder,
    grid: Grid,
) -> pd.DataFrame:
    """Total the `amounts` in a high class of any of `threats`, by the unit that threatens them.

    The columns are `layer` (an index into `amounts`), `unit`, `feature` and `amount`. A feature
    has a row for each block that it meets.
    """
    blocks = split_into_tiles(grid.shape, FIXED_BLOCK_SHAPE)
    task = partial(_sum_block, amounts, threats, find_units)
    return pd.concat(engine.run_tasks(task, blocks, "Threatened features"), ignore_index=True)


def _sum_block(
    amounts: Sequence[Amounts], threats: Mapping[str, Threat], find_units: UnitFinder, block: Window
) -> pd.DataFrame:
    masks = {name: threat.read_high_mask(block) for name, threat in threats.items()}
    is_high = np.any(list(masks.values()), axis=0)
    is_runout = masks.get(RUNOUT, np.zeros(block.shape, bool))
    rows, cols = np.nonzero(is_high)
    units = np.zeros(block.size, np.int64)
    units[is_high.ravel()] = find_units(rows + block.row, cols + block.col, is_runout[is_high])
    tables = []
    for layer_index, layer_amounts in enumerate(amounts):
        cell_amounts = layer_amounts.read_amounts(block)
        is_threatened = (units[cell_amounts.cells] > 0) & (cell_amounts.amounts > 0)
        cells, values, features = (array[is_threatened] for array in cell_amounts)
        table = pd.DataFrame({"unit": units[cells], "feature": features, "amount": values})
        table = table.groupby(["unit", "feature"], as_index=False, sort=False).sum()
        tables.append(table.assign(layer=layer_index))
    return pd.concat(tables)

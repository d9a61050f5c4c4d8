"""The ranking of slope units by their susceptibility times the assets in their path."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from landslip.engine.core import Engine
from landslip.engine.grid import Grid
from landslip.engine.layer_ops import ScaledLayer
from landslip.engine.layers import Layer
from landslip.exposure.amounts import Amounts, GriddedAsset
from landslip.exposure.assets import Asset, VectorAsset
from landslip.exposure.coverage import LINE
from landslip.exposure.priority import WeightedAmountsLayer, sum_threatened_amounts
from landslip.exposure.threats import SOURCE, Threat
from landslip.mapping_units.zonal import read_cell_units, sum_by_unit
from landslip.pipeline.priority_lists import MAX_LISTED_ROWS, build_coordinate_columns
from landslip.pipeline.runout import RunoutMaps
from landslip.runout.sources import OddsLayer
from landslip.runout.tracing import AmountTrace, trace_amounts

MAX_NAMED_FEATURES = 5
PRIORITY_DECIMALS = 6
LINE_LAYER_WEIGHT = 0.1
"""The weight of a layer of lines, relative to other layers: roads are occupied only briefly."""


class Target(NamedTuple):
    """One asset in one unit, with its total in the mapped area."""

    name: str
    unit: str
    asset: Asset
    amounts: Amounts
    total: float


def list_targets(
    assets: Mapping[str, GriddedAsset], exposure_summary: Sequence[Mapping[str, Any]]
) -> list[Target]:
    """Return each unit of each of `assets` that has a positive total in `exposure_summary`."""
    totals = {(entry["name"], entry["unit"]): entry["total"] for entry in exposure_summary}
    return [
        Target(name, unit, gridded.asset, amounts, totals[name, unit])
        for name, gridded in assets.items()
        for unit, amounts in gridded.amounts_by_unit.items()
        if totals[name, unit] > 0
    ]


def rank_slope_units(
    engine: Engine,
    units: Layer,
    targets: Sequence[Target],
    threats: Mapping[str, Threat],
    runout: RunoutMaps | None,
    grid: Grid,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return each unit's `priority` and `rank`, and the amounts that the listed units threaten.

    Each target is normalised by its total, since persons and kilometres cannot be added.
    """
    weighted_amounts = WeightedAmountsLayer(
        tuple(target.amounts for target in targets),
        tuple(_get_layer_weight(target) / target.total for target in targets),
    )
    amounts = engine.cache_layer("exposure-weights", weighted_amounts, grid.shape, transient=True)
    layers: dict[str, Layer] = {"on_site": ScaledLayer(OddsLayer(threats[SOURCE].scores), amounts)}
    trace = trace_amounts(engine, runout.simulation, amounts) if runout else None
    if trace:
        layers["downslope"] = trace.threat
    sums = sum_by_unit(engine, units, layers, grid)[list(layers)].sum(axis=1)
    priority = (sums / (sums.sum() or 1)).round(PRIORITY_DECIMALS)
    rank = priority.rank(method="first", ascending=False).where(priority > 0)

    listed_units = rank.index[rank <= MAX_LISTED_ROWS].to_numpy()
    find_units = partial(_find_threatening_units, units, listed_units, trace, grid)
    all_amounts = [target.amounts for target in targets]
    threatened = sum_threatened_amounts(engine, all_amounts, threats, find_units, grid)
    return pd.DataFrame({"priority": priority, "rank": rank.astype("Int32")}), threatened


def build_priority_table(
    unit_table: gpd.GeoDataFrame, threatened: pd.DataFrame, targets: Sequence[Target], grid: Grid
) -> pd.DataFrame:
    """List the first units of `unit_table` by rank, with their location and what they threaten."""
    listed = unit_table.dropna(subset="rank").sort_values("rank").head(MAX_LISTED_ROWS)
    listed = listed.reset_index(drop=True)
    table = listed[["rank", "unit", "priority", "susceptibility", "class", "area_km2"]]
    table = table.join(build_coordinate_columns(listed.representative_point().to_numpy(), grid))

    descriptions: dict[int, list[str]] = {unit: [] for unit in table["unit"]}
    name_counts = Counter(target.name for target in targets)
    amount_columns = {}
    for index, target in enumerate(targets):
        target_rows = threatened[threatened["layer"] == index]
        features, values = (target_rows[column].to_numpy() for column in ("feature", "amount"))
        for unit, rows in target_rows.groupby("unit").indices.items():
            descriptions[unit].append(_describe_threatened(target, features[rows], values[rows]))
        name = target.name if name_counts[target.name] == 1 else f"{target.name}_{target.unit}"
        amounts = target_rows.groupby("unit")["amount"].sum()
        amount_columns[f"threatened_{name}"] = table["unit"].map(amounts).fillna(0)
    table["threatened"] = ["; ".join(parts) for parts in descriptions.values()]
    return table.assign(**amount_columns)


def _get_layer_weight(target: Target) -> float:
    if isinstance(target.asset, VectorAsset):
        geometries = target.asset.parts_by_unit[target.unit].geometries
        if (shapely.get_dimensions(geometries) == LINE).all():
            return LINE_LAYER_WEIGHT
    return 1.0


def _find_threatening_units(
    units: Layer,
    listed_units: np.ndarray,
    trace: AmountTrace | None,
    grid: Grid,
    rows: np.ndarray,
    cols: np.ndarray,
    is_runout: np.ndarray,
) -> np.ndarray:
    """Return the unit of each cell's main debris source, or else its own; 0 if it is not listed."""
    cells = np.stack([rows, cols])
    if trace and is_runout.any():
        sources = trace.find_main_sources(rows, cols)
        cells = np.where(is_runout & (sources >= 0), sources, cells)
    labels = read_cell_units(units, cells[0], cells[1], grid)
    return np.where(np.isin(labels, listed_units), labels, 0)


def _describe_threatened(target: Target, features: np.ndarray, amounts: np.ndarray) -> str:
    """Name the sum of `amounts` and its largest `features`, by `by` name or by row number."""
    amount = amounts.sum()
    text = f"{amount:.0f}" if amount >= 100 else f"{amount:.3g}"
    if target.unit not in ("count", "sum"):
        text += f" {target.unit}"
    asset = target.asset
    if isinstance(asset, VectorAsset):
        is_named = bool(asset.group_names[0])
        indices, keys = pd.factorize(asset.group_indices[features] if is_named else features)
        order = np.argsort(-np.bincount(indices, amounts), kind="stable")
        largest = keys[order[: MAX_NAMED_FEATURES + 1]]
        names = [asset.group_names[key] if is_named else f"#{key + 1}" for key in largest]
        if len(names) > MAX_NAMED_FEATURES:
            names[-1] = "..."
        text += f" ({', '.join(names)})"
    return f"{target.name}: {text}"

"""The tables of each scenario's applicability, attribution and rainfall."""

from functools import partial

import numpy as np
import pandas as pd

from landslip.engine.core import FIXED_BLOCK_SHAPE, Engine
from landslip.engine.grid import M2_PER_KM2, Grid, Window, split_into_tiles
from landslip.engine.layer_ops import MaskedLayer
from landslip.engine.layers import Layer
from landslip.pipeline.outputs import Outputs, label_rows, merge_outputs
from landslip.pipeline.prediction import ScenarioMaps, StudyMaps
from landslip.pipeline.tile_cells import FIXED_POINT_SCALE, CellTotals
from landslip.study.names import RAINFALL


def compute_scenario_statistics(
    engine: Engine, study_maps: StudyMaps, grid: Grid, area_mask: Layer
) -> Outputs:
    cell_km2 = grid.cell_area / M2_PER_KM2
    outputs = []
    for maps in study_maps.scenarios:
        scenario = maps.scenario
        tables = {}
        if "applicability" in maps.auxiliary:
            tables["applicability"] = _build_applicability_table(maps.totals, cell_km2)
        if scenario.is_future:
            tables["attribution"] = _build_attribution_table(maps, cell_km2)
        if scenario.climate_ratios:
            tables["climate_spread"] = _build_climate_spread_table(maps.totals)
        rainfall = scenario.get_factor(RAINFALL)
        if rainfall and rainfall.variable.role == "rainfall":
            tables["rainfall"] = _build_range_table(
                engine, MaskedLayer(rainfall.layer, area_mask), grid
            )
        for name, table in tables.items():
            outputs.append(Outputs(tables={name: label_rows(table, scenario.name, scenario.year)}))
    return merge_outputs(*outputs)


def _build_applicability_table(totals: CellTotals, cell_km2: float) -> pd.DataFrame:
    rows = [("any", "", totals.inapplicable_count)]
    for name in totals.missing_counts:
        if totals.missing_counts[name]:
            rows.append(("missing", name, totals.missing_counts[name]))
        if totals.unsampled_counts[name]:
            rows.append(("unseen", name, totals.unsampled_counts[name]))
    table = pd.DataFrame(rows, columns=["reason", "factor", "cell_count"])
    cell_counts = table.pop("cell_count")
    return table.assign(area_km2=cell_counts * cell_km2, share=cell_counts / totals.cell_count)


def _build_attribution_table(maps: ScenarioMaps, cell_km2: float) -> pd.DataFrame:
    totals = maps.totals
    causes = maps.scenario.causes
    rows = [
        (
            totals.score_changes[cause] / FIXED_POINT_SCALE / totals.cell_count,
            totals.high_count_changes[cause] / FIXED_POINT_SCALE * cell_km2,
        )
        for cause in causes
    ]
    table = pd.DataFrame(rows, index=causes, columns=["mean_index_change", "high_area_change_km2"])
    table.loc["total"] = table.sum()
    return table.astype(float).rename_axis("cause").reset_index()


def _build_climate_spread_table(totals: CellTotals) -> pd.DataFrame:
    high_counts = pd.Series(totals.climate_high_counts).rename_axis("climate_model")
    return (high_counts / totals.climate_sample_count).reset_index(name="high_share")


def _build_range_table(engine: Engine, layer: Layer, grid: Grid) -> pd.DataFrame:
    values = engine.cache_array("rainfall-range", _measure_range, layer, grid)
    return pd.DataFrame([values], columns=["minimum", "mean", "maximum"])


def _measure_range(engine: Engine, layer: Layer, grid: Grid) -> list[float]:
    task = partial(_summarise_window, layer)
    blocks = pd.DataFrame(
        engine.run_tasks(task, split_into_tiles(grid.shape, FIXED_BLOCK_SHAPE), "Rainfall")
    )
    mean = blocks["sum"].sum() / (blocks["count"].sum() or np.nan)
    return [blocks["min"].min(), mean, blocks["max"].max()]


def _summarise_window(layer: Layer, window: Window) -> pd.Series:
    return pd.Series(layer.read(window).ravel(), dtype=float).agg(["min", "max", "sum", "count"])

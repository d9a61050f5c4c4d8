"""The slope-unit stage: the units' map, their held-out score, and the list of priority slopes."""

from collections.abc import Mapping, Sequence
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd

from landslip.assess.classes import classify
from landslip.assess.unit_scores import score_units
from landslip.engine.core import Engine
from landslip.engine.grid import M2_PER_KM2, Grid
from landslip.engine.layers import Band, Layer
from landslip.exposure.amounts import GriddedAsset
from landslip.exposure.priority import select_sites
from landslip.mapping_units.slope_units import delineate_slope_units
from landslip.mapping_units.zonal import polygonize_units, read_cell_units, sum_by_unit
from landslip.pipeline.exposure import get_threats
from landslip.pipeline.factor_set import Terrain
from landslip.pipeline.outputs import Outputs, VectorOutput
from landslip.pipeline.prediction import StudyMaps
from landslip.pipeline.priority_slopes import build_priority_table, list_targets, rank_slope_units
from landslip.pipeline.runout import RunoutMaps
from landslip.pipeline.training import HeldOutScores
from landslip.sampling.inventory import InventoryCells


def map_slope_units(
    engine: Engine,
    terrain: Terrain,
    study_maps: StudyMaps,
    runout: RunoutMaps | None,
    *,
    inventory: InventoryCells | None,
    held_out: HeldOutScores | None,
    assets: Mapping[str, GriddedAsset],
    exposure_summary: Sequence[Mapping[str, Any]],
) -> Outputs:
    """Delineate slope units, describe them at the baseline, and rank them if there are `assets`."""
    derivatives = terrain.derivatives
    grid = derivatives.grid
    aspect = Band(derivatives.terrain, "aspect")
    units = delineate_slope_units(
        engine, derivatives.drainage, aspect, terrain.area_elevation, grid
    )
    table = _describe_units(engine, units, Band(derivatives.terrain, "slope"), study_maps, grid)
    summary = {"count": len(table), "median_area_km2": float(table["area_km2"].median())}
    if inventory:
        landslides = inventory.select_records(inventory.is_landslide)
        labels = read_cell_units(units, landslides.rows, landslides.cols, grid)
        table["landslides"] = pd.Series(labels).value_counts().reindex(table.index, fill_value=0)
    if inventory and held_out:
        labels = read_cell_units(units, *held_out.background_cells, grid)
        summary |= score_units(table, labels, held_out.background)

    mapped_area = table["area_km2"].sum() * M2_PER_KM2 / grid.unit**2
    targets = list_targets(select_sites(assets, mapped_area), exposure_summary)
    polygons = gpd.GeoDataFrame(table, geometry=polygonize_units(units, grid))
    polygons = polygons.reset_index(names="unit")
    tables = {}
    if targets:
        threats = get_threats(study_maps, runout, study_maps.baseline)
        ranks, threatened = rank_slope_units(engine, units, targets, threats, runout, grid)
        polygons = polygons.join(ranks, on="unit")
        tables["priority_slopes"] = build_priority_table(polygons, threatened, targets, grid)
    return Outputs(
        tables=tables,
        summary={"slope_units": summary},
        vectors=[VectorOutput("maps/slope_units", polygons)],
    )


def _describe_units(
    engine: Engine, units: Layer, slope: Layer, study_maps: StudyMaps, grid: Grid
) -> pd.DataFrame:
    classes = study_maps.get_class_layer(study_maps.baseline)
    sums = sum_by_unit(engine, units, {"slope": slope, "scores": classes.scores}, grid)
    susceptibility = sums["scores"] / sums["cell_count"]
    columns = {
        "area_km2": sums["cell_count"] * grid.cell_area / M2_PER_KM2,
        "slope": (sums["slope"] / sums["cell_count"]).round(1),
        "susceptibility": susceptibility.round(5),
        "class": classify(susceptibility.to_numpy(), classes.breaks).astype(np.int32),
    }
    return pd.DataFrame(columns)

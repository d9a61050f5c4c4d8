"""The sampling stage: where to sample, the sample table, and a record of the corrections made."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from landslip.conditioning.series import FactorSeries
from landslip.engine.core import Engine
from landslip.engine.grid import Grid, Window
from landslip.engine.layer_ops import MaskedLayer
from landslip.engine.layers import Band, Layer
from landslip.errors import Diagnostic
from landslip.io.styles import Style
from landslip.models.bias import ACCESS_RANGE_M
from landslip.pipeline.factor_set import FactorSet
from landslip.pipeline.inventories import Inventories
from landslip.pipeline.outputs import Outputs, RasterOutput
from landslip.sampling.inventory import InventoryCells
from landslip.sampling.random_cells import count_valid_cells
from landslip.sampling.samples import Samples, SamplingDomain, build_samples
from landslip.sampling.survey_extent import infer_survey_extent
from landslip.study.names import DISTANCE_TO_SETTLEMENT
from landslip.study.schema import Method

MAX_CELLS_PER_CACHED_RECORD = 10_000
"""Rasterizing one record costs about as much as reading this many cached cells."""
SURVEYED_STYLE = Style(classes={0: ("Not surveyed", "#d9d9d9"), 1: ("Surveyed", "#4d9221")})


@dataclass(frozen=True)
class SurveyedLayer:
    """1 where `surveyed` has a value, 0 elsewhere in `area`, and nodata outside `area`."""

    area: Layer
    surveyed: Layer

    def read(self, window: Window) -> np.ndarray:
        values = np.isfinite(self.surveyed.read(window)).astype(np.float32)
        values[np.isnan(self.area.read(window))] = np.nan
        return values


def build_training_domain(
    engine: Engine,
    factor_set: FactorSet,
    factors: Sequence[FactorSeries],
    inventories: Inventories,
    method: Method,
    seed: int,
) -> tuple[SamplingDomain, Outputs]:
    """Return where to sample for training. The surveyed area is inferred if it is unknown."""
    grid = factor_set.grid
    inventory = _cache_landslide_mask(engine, inventories.training, grid)
    validation = inventories.validation
    area = factor_set.terrain.area_elevation
    surveyed_mask = inventories.surveyed_mask
    source = "inventory" if surveyed_mask is inventory.surveyed_mask else "stated"
    if surveyed_mask is None:
        if method.bias_correction:
            class_layers = [
                factor.latest.layer
                for factor in factors
                if factor.variable.kind == "categorical" and factor.variable.role == "other"
            ]
            surveyed_mask = infer_survey_extent(
                engine, inventory, area, _get_slope(factor_set), class_layers, grid, seed
            )
        source = "inferred"

    surveyed = area
    fraction = 1.0
    if surveyed_mask:
        mask = engine.cache_layer(
            "surveyed-area", surveyed_mask, grid.shape, "uint8", transient=True
        )
        surveyed = MaskedLayer(area, mask)
        surveyed_count = count_valid_cells(engine, surveyed, grid.shape)
        fraction = surveyed_count / count_valid_cells(engine, area, grid.shape)
    if source == "inferred" and fraction == 1:
        source = "whole-area"
    domain = SamplingDomain(
        grid=grid,
        area_elevation=area,
        surveyed_elevation=surveyed,
        slope=_get_slope(factor_set),
        inventory=inventory,
        validation_inventory=validation and _cache_landslide_mask(engine, validation, grid),
        avoid_scars=method.bias_correction,
    )

    diagnostics = list(_describe_corrections(factors, inventory)) if method.bias_correction else []
    if source == "inferred":
        message = (
            f"{inventory.name}: {1 - fraction:.0%} of the area is far from any landslide, so it is "
            "treated as not surveyed: it supplies no absences, and is rated by its resemblance to "
            "the rest. maps/surveyed.tif shows it. If you know the area that was searched, even if "
            "it is the whole study area, set `inventory.surveyed`."
        )
        diagnostics.append(Diagnostic(message, "surveyed-inferred", "note"))
    return domain, Outputs(
        rasters=[RasterOutput("maps/surveyed", SurveyedLayer(area, surveyed), SURVEYED_STYLE)],
        summary={"surveyed": {"source": source, "share": fraction}},
        diagnostics=diagnostics,
    )


def sample_without_training(
    engine: Engine,
    factor_set: FactorSet,
    factors: Sequence[FactorSeries],
    inventories: Inventories | None,
    method: Method,
    seed: int,
) -> Samples:
    """Sample the whole area's background, and the landslides on which to score a given model.

    Those are the validation inventory if there is one, and otherwise the main inventory.
    """
    area = factor_set.terrain.area_elevation
    scored_area = area
    scored_inventory = None
    if inventories and inventories.validation:
        scored_inventory = inventories.validation
    elif inventories:
        scored_inventory = inventories.training.select_records(inventories.training.is_landslide)
        if inventories.surveyed_mask:
            scored_area = MaskedLayer(area, inventories.surveyed_mask)
    if scored_inventory:
        scored_inventory = _cache_landslide_mask(engine, scored_inventory, factor_set.grid)
    domain = SamplingDomain(
        grid=factor_set.grid,
        area_elevation=scored_area,
        surveyed_elevation=area,
        slope=_get_slope(factor_set),
        inventory=None,
        validation_inventory=scored_inventory,
        avoid_scars=method.bias_correction,
    )
    return build_samples(engine, domain, factors, method.absences, seed)


def _cache_landslide_mask(engine: Engine, inventory: InventoryCells, grid: Grid) -> InventoryCells:
    """Rasterize a dense `inventory` once, since sampling reads its mask up to ten times."""
    if len(inventory.rows) * MAX_CELLS_PER_CACHED_RECORD < grid.height * grid.width:
        return inventory
    mask = engine.cache_layer(
        "landslide-cells", inventory.landslide_mask, grid.shape, np.uint8, transient=True
    )
    return replace(inventory, landslide_mask=mask)


def _get_slope(factor_set: FactorSet) -> Layer:
    return Band(factor_set.terrain.derivatives.terrain, "slope")


def _describe_corrections(
    factors: Sequence[FactorSeries], inventory: InventoryCells
) -> Iterator[Diagnostic]:
    dates, counts = np.unique(inventory.dates[inventory.is_landslide], return_counts=True)
    for factor in factors:
        variable = factor.variable
        if variable.role == "access" and variable.name != DISTANCE_TO_SETTLEMENT:
            extent = f" beyond {ACCESS_RANGE_M:g} m" if variable.unit == "m" else ""
            message = (
                f"The factor '{variable.name}' has the role \"access\": it is fitted as an "
                f"explanation of where landslides were recorded, and held constant on the map"
                f'{extent}. If that is wrong, set role = "other".'
            )
            if variable.kind == "continuous" and not variable.has_proximity_unit:
                message += (
                    ' If it is a distance in metres, set unit = "m" to retain its effect within '
                    f"{ACCESS_RANGE_M:g} m."
                )
            yield Diagnostic(message, "access-held-constant", "note")
        if count := sum(counts[[factor.may_show_landslide(date) for date in dates]]):
            hint = "Give dated layers from before the landslides to use their own cells"
            if variable.role == "surface":
                hint += ', or set role = "other" if a scar cannot alter this factor'
            message = (
                f"The factor '{variable.name}' may show the scars of {count} landslides, so it is "
                f"sampled from their surroundings. {hint}."
            )
            yield Diagnostic(message, "scars-avoided", "note")

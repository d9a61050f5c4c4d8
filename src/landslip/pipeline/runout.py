"""The runout stage: from each scenario's susceptibility, or from given sources, to runout maps."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from landslip.assess.class_maps import ClassifiedLayer, count_class_transitions
from landslip.engine.core import Engine
from landslip.engine.grid import M2_PER_KM2, Grid
from landslip.engine.layer_ops import MaskedLayer
from landslip.engine.layers import Band, Layer
from landslip.engine.upsampling import UpsampledLayer
from landslip.errors import Diagnostic
from landslip.io.palettes import RUNOUT_RAMP
from landslip.io.styles import Style
from landslip.pipeline.factor_set import FactorSet, Terrain
from landslip.pipeline.inputs import StudyInputs
from landslip.pipeline.map_styles import RUNOUT_STYLE
from landslip.pipeline.outputs import Outputs, RasterOutput, label_rows, merge_outputs
from landslip.pipeline.prediction import ScenarioMaps, StudyMaps
from landslip.pipeline.runout_modes import ModeChoice, choose_modes
from landslip.runout.event import INITIAL_EVENT_MARGIN_M, simulate_event
from landslip.runout.index import (
    CLASS_NAMES,
    FOOTPRINT_BREAKS,
    MIN_HIGH_CLASS,
    RELATIVE_BREAKS,
    FootprintLayer,
    RelativeIndexLayer,
)
from landslip.runout.modes import Mode
from landslip.runout.simulation import Simulation, compute_regional_margin, simulate_debris
from landslip.runout.sources import OddsLayer, extend_odds
from landslip.runout.terrain import prepare_terrain
from landslip.runout.validation import score_toe_capture

CLASS_STYLE = Style(classes=dict(enumerate(zip(CLASS_NAMES, RUNOUT_RAMP, strict=True), start=1)))


@dataclass(frozen=True)
class RunoutMaps:
    simulation: Simulation
    """The baseline's, for the queries in `runout.tracing`."""
    index_layers: dict[str, Layer]
    """By scenario directory."""
    breaks: tuple[float, ...]
    calibrated_modes: tuple[Mode, ...] = ()
    """To save with the model. Empty without a calibration."""

    def get_index_layer(self, maps: ScenarioMaps) -> Layer:
        return self.index_layers[maps.scenario.directory]

    def get_class_layer(self, maps: ScenarioMaps) -> ClassifiedLayer:
        return ClassifiedLayer(self.get_index_layer(maps), self.breaks)


def map_runout(
    engine: Engine, inputs: StudyInputs, factor_set: FactorSet, study_maps: StudyMaps
) -> tuple[RunoutMaps | None, Outputs]:
    """Map the runout of every scenario of `study_maps`, unless the study disables it."""
    if not inputs.study.runout.enabled:
        return None, Outputs()
    choice = choose_modes(inputs, factor_set.terrain.derivatives.dem, study_maps.model.runout_modes)
    if inputs.runout_sources:
        simulation, index, diagnostics = simulate_sources(
            engine, factor_set.terrain, inputs.runout_sources, choice.modes
        )
        layers = {maps.scenario.directory: index for maps in study_maps.scenarios}
        runout = RunoutMaps(simulation, layers, FOOTPRINT_BREAKS)
    else:
        has_boundary = inputs.area.boundary is not None
        runout = _simulate_scenarios(
            engine, factor_set.terrain, study_maps, choice.modes, has_boundary
        )
        diagnostics = []
    outputs = merge_outputs(
        Outputs(list(_iter_rasters(runout, study_maps)), diagnostics=diagnostics),
        _summarise_runout(engine, factor_set.grid, runout, study_maps, choice),
    )
    return replace(runout, calibrated_modes=choice.calibrated_modes), outputs


def simulate_sources(
    engine: Engine, terrain: Terrain, source_mask: Layer, modes: tuple[Mode, ...]
) -> tuple[Simulation, Layer, list[Diagnostic]]:
    """Return the simulation of `source_mask`, its footprint on the working grid, and warnings."""
    dem, grid = terrain.derivatives.dem, terrain.derivatives.grid
    runout_terrain = prepare_terrain(engine, dem, grid)
    source_mask = engine.cache_layer("runout-sources", source_mask, grid.shape, np.uint8)
    sources = runout_terrain.aggregate_layer(engine, source_mask)
    simulation = Simulation(runout_terrain, sources, modes, INITIAL_EVENT_MARGIN_M)
    coarse_area = runout_terrain.aggregate_layer(engine, terrain.area_elevation)
    event = simulate_event(engine, simulation, coarse_area)
    footprint = FootprintLayer(UpsampledLayer(event.debris, runout_terrain.step), source_mask)

    diagnostics = []
    if not event.reaches_area:
        min_angle = min(mode.reach_angle for mode in modes)
        message = (
            "No debris from runout.sources reaches the area. A source moves only if it has an "
            f"elevation and is steeper than the reach angle ({min_angle:g}°). Check the sources "
            "and runout.reach_angle."
        )
        diagnostics.append(Diagnostic(message, "runout-empty", "warning"))
    if event.is_truncated:
        message = (
            f"Debris from runout.sources travels over {event.simulation.margin / 1000:g} km, the "
            "limit of the simulation, so its footprint ends too early. Add a source near the end "
            "of the footprint, or increase runout.reach_angle."
        )
        diagnostics.append(Diagnostic(message, "runout-truncated", "warning"))
    return event.simulation, MaskedLayer(footprint, terrain.area_elevation), diagnostics


def list_runout_rasters(
    directory: str, index: Layer, breaks: tuple[float, ...]
) -> list[RasterOutput]:
    """Return the rasters of the runout `index` and of its classes, in `directory`."""
    return [
        RasterOutput(f"{directory}/runout", index, RUNOUT_STYLE),
        RasterOutput(f"{directory}/runout_classes", ClassifiedLayer(index, breaks), CLASS_STYLE),
    ]


def _build_source_odds(
    engine: Engine, terrain: Terrain, susceptibility: Layer, has_boundary: bool
) -> Layer:
    """Return the debris that each cell releases, including the cells outside a boundary."""
    odds = OddsLayer(susceptibility)
    if not has_boundary:
        return odds
    derivatives = terrain.derivatives
    return extend_odds(engine, odds, Band(derivatives.terrain, "slope"), derivatives.grid.shape)


def _simulate_scenarios(
    engine: Engine,
    terrain: Terrain,
    study_maps: StudyMaps,
    modes: tuple[Mode, ...],
    has_boundary: bool,
) -> RunoutMaps:
    derivatives = terrain.derivatives
    runout_terrain = prepare_terrain(engine, derivatives.dem, derivatives.grid)
    others = [maps for maps in study_maps.scenarios if maps is not study_maps.baseline]
    scenarios = [study_maps.baseline, *others]
    sources = []
    for maps in scenarios:
        susceptibility = maps.scores[study_maps.model.recommended]
        odds = _build_source_odds(engine, terrain, susceptibility, has_boundary)
        sources.append(runout_terrain.aggregate_layer(engine, odds))

    simulation = Simulation(runout_terrain, sources[0], modes, compute_regional_margin(modes))
    coarse_area = runout_terrain.aggregate_layer(engine, terrain.area_elevation)
    stores, mean_debris = simulate_debris(engine, simulation, sources, coarse_area)
    layers: dict[str, Layer] = {}
    for maps, debris in zip(scenarios, stores, strict=True):
        index = RelativeIndexLayer(UpsampledLayer(debris, runout_terrain.step), mean_debris)
        layers[maps.scenario.directory] = MaskedLayer(index, terrain.area_elevation)
    return RunoutMaps(simulation, layers, RELATIVE_BREAKS)


def _iter_rasters(runout: RunoutMaps, study_maps: StudyMaps) -> Iterator[RasterOutput]:
    for maps in study_maps.scenarios:
        index = runout.get_index_layer(maps)
        if maps is study_maps.baseline:
            yield from list_runout_rasters("maps", index, runout.breaks)
        if maps.scenario.year is not None:
            yield from list_runout_rasters(f"maps/{maps.scenario.directory}", index, runout.breaks)


def _summarise_runout(
    engine: Engine, grid: Grid, runout: RunoutMaps, study_maps: StudyMaps, choice: ModeChoice
) -> Outputs:
    tables = []
    for maps in study_maps.scenarios:
        table = _build_area_table(engine, grid, runout.get_class_layer(maps))
        tables.append(label_rows(table, maps.scenario.name, maps.scenario.year))
        if maps is study_maps.baseline:
            high_classes = table[table["class"] >= MIN_HIGH_CLASS]
    summary: dict[str, Any] = {
        "parameters": choice.origin,
        "modes": [asdict(mode) for mode in choice.modes],
        "breaks": runout.breaks,
        "high_area_km2": float(high_classes["area_km2"].sum()),
        "high_area_share": float(high_classes["area_share"].sum()),
    }
    if choice.held_out is not None:
        baseline = study_maps.baseline
        toes = score_toe_capture(
            engine,
            grid,
            runout.get_index_layer(baseline),
            runout.breaks[MIN_HIGH_CLASS - 2],
            baseline.scores[study_maps.model.recommended],
            choice.held_out["toe_row"].to_numpy(),
            choice.held_out["toe_col"].to_numpy(),
        )
        if toes:
            summary["toes"] = toes
    return Outputs(
        tables={"runout_areas": pd.concat(tables, ignore_index=True)},
        summary={"runout": summary},
        diagnostics=[choice.note],
    )


def _build_area_table(engine: Engine, grid: Grid, classes: ClassifiedLayer) -> pd.DataFrame:
    counts = engine.cache_array("runout-areas", _count_class_cells, classes, grid)
    columns = {
        "class": np.arange(len(counts)) + 1,
        "name": CLASS_NAMES,
        "area_km2": counts * grid.cell_area / M2_PER_KM2,
        "area_share": counts / counts.sum(),
    }
    return pd.DataFrame(columns)


def _count_class_cells(engine: Engine, classes: ClassifiedLayer, grid: Grid) -> np.ndarray:
    task = partial(count_class_transitions, classes.scores, classes.scores, classes.breaks)
    tile_counts = engine.map(task, engine.list_tiles(grid.shape), "Measuring runout classes")
    return np.sum([counts.diagonal() for counts in tile_counts], axis=0)

"""Downsampled copies of a run's maps, for the report."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from landslip.conditioning import landform
from landslip.conditioning.factor import Factor
from landslip.engine.core import Engine
from landslip.engine.grid import Shape, Window
from landslip.engine.layers import Layer, borrow_stack
from landslip.io.styles import Style
from landslip.pipeline.factor_set import FactorSet
from landslip.pipeline.map_outputs import iter_auxiliary_rasters
from landslip.pipeline.map_styles import RUNOUT_STYLE, SUSCEPTIBILITY_STYLE, build_factor_style
from landslip.pipeline.outputs import Outputs
from landslip.pipeline.prediction import StudyMaps
from landslip.pipeline.runout import RunoutMaps
from landslip.report.overlays import Overlay, generalise_overlays
from landslip.report.report_data import Preview, ReportData

MAX_CELLS_PER_PREVIEW = 800_000
MAX_TOTAL_CELLS = 30_000_000


class PreviewSource(NamedTuple):
    kind: str
    name: str
    scenario_name: str
    year: int | None
    layer: Layer
    style: Style


def build_report_data(
    engine: Engine,
    study_maps: StudyMaps,
    runout: RunoutMaps | None,
    factor_set: FactorSet,
    summary: dict[str, Any],
    outputs: Outputs,
    overlays: Sequence[Overlay],
) -> ReportData:
    grid = factor_set.grid
    sources = [*_iter_scenario_sources(study_maps), *_iter_factor_sources(study_maps, factor_set)]
    if runout:
        sources += _iter_runout_sources(study_maps, runout)
    max_cells = min(MAX_CELLS_PER_PREVIEW, MAX_TOTAL_CELLS / len(sources))
    step = math.ceil(math.sqrt(grid.height * grid.width / max_cells))
    layers = [factor_set.terrain.area_elevation, *(source.layer for source in sources)]
    elevation, *arrays = _downsample_layers(engine, layers, grid.shape, step)
    previews = [
        Preview(source.kind, source.name, source.scenario_name, source.year, values, source.style)
        for source, values in zip(sources, arrays, strict=True)
    ]
    preview_grid = grid.coarsen(step)
    overlays = generalise_overlays(overlays, preview_grid)
    return ReportData(summary, dict(outputs.tables), preview_grid, elevation, previews, overlays)


def _iter_scenario_sources(study_maps: StudyMaps) -> Iterator[PreviewSource]:
    recommended = study_maps.model.recommended
    for maps in study_maps.scenarios:
        name = maps.scenario.name
        year = maps.scenario.year
        for model_name, scores in maps.scores.items():
            yield PreviewSource(
                "susceptibility", model_name, name, year, scores, SUSCEPTIBILITY_STYLE
            )
        for raster in iter_auxiliary_rasters(study_maps, maps):
            yield PreviewSource(raster.stem, recommended, name, year, raster.layer, raster.style)
        for factor in maps.scenario.changes.values():
            yield _describe_factor(factor, name, year)


def _iter_runout_sources(study_maps: StudyMaps, runout: RunoutMaps) -> Iterator[PreviewSource]:
    model_name = study_maps.model.recommended
    for maps in study_maps.scenarios:
        scenario = maps.scenario
        index = runout.get_index_layer(maps)
        yield PreviewSource("runout", model_name, scenario.name, scenario.year, index, RUNOUT_STYLE)


def _iter_factor_sources(study_maps: StudyMaps, factor_set: FactorSet) -> Iterator[PreviewSource]:
    baseline = study_maps.baseline.scenario
    for factor in baseline.factors:
        series = factor_set.user_factors.get(factor.name)
        if series and series.years:
            for year in series.years:
                yield _describe_factor(series.get_for_year(year), baseline.name, year)
        elif factor.name not in landform.NAMES:
            yield _describe_factor(factor, baseline.name, baseline.year)


def _describe_factor(factor: Factor, scenario_name: str, year: int | None) -> PreviewSource:
    style = build_factor_style(factor)
    return PreviewSource("factor", factor.name, scenario_name, year, factor.layer, style)


def _downsample_layers(
    engine: Engine, layers: Sequence[Layer], shape: Shape, step: int
) -> np.ndarray:
    """Return the first cell of each `step` x `step` block, NaN where the first layer is NaN."""
    height, width = (math.ceil(side / step) for side in shape)
    stack = np.empty((len(layers), height, width), np.float32)
    windows = engine.list_tiles(shape)
    parts = engine.map(partial(_downsample_tile, layers, step), windows, "Previews")
    for window, part in zip(windows, parts, strict=True):
        row = math.ceil(window.row / step)
        col = math.ceil(window.col / step)
        stack[:, row : row + part.shape[1], col : col + part.shape[2]] = part
    stack[:, np.isnan(stack[0])] = np.nan
    return stack


def _downsample_tile(layers: Sequence[Layer], step: int, window: Window) -> np.ndarray:
    first_row = -window.row % step
    first_col = -window.col % step
    with borrow_stack(layers, window) as stack:
        return stack[:, first_row::step, first_col::step].copy()

"""The explanation of one location, from an output directory and the study's input files.

A run stores no factor rasters, so the factors are computed again: around the location if that is
quicker, and otherwise in the whole area, from the run's cache if that exists.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from landslip.assess.contributions import estimate_shapley_values
from landslip.conditioning.factor import Variable
from landslip.conditioning.terrain import Terrain
from landslip.diagnostics import Diagnostics
from landslip.engine.core import Engine
from landslip.engine.grid import Grid, Window
from landslip.engine.layers import Band, Layer, read_cells, read_stack
from landslip.engine.workers import limit_blas_threads
from landslip.errors import Diagnostic, InputError
from landslip.io.crs import get_crs_name, parse_crs, transform_points
from landslip.io.grids import build_native_grid
from landslip.io.output_maps import read_map_legend, read_map_value
from landslip.io.rasters import open_raster_layer
from landslip.models.model import Model
from landslip.models.serialization import load_model
from landslip.pipeline.area import DEM_REQUIRED
from landslip.pipeline.context import REPORT_JOBS
from landslip.pipeline.factor_set import build_factor_set
from landslip.pipeline.inputs import StudyInputs, load_inputs
from landslip.pipeline.location_explanation import LocationExplanation
from landslip.pipeline.location_factors import (
    MAX_SCORE_DIFFERENCE,
    compute_local_features,
    list_baseline_factors,
)
from landslip.pipeline.output_directory import get_cache_directory, lock_output_directory
from landslip.runout.sources import OddsLayer, extend_odds
from landslip.runout.tracing import trace_location
from landslip.study.load import load_study
from landslip.study.source import Source

FACTOR_TABLES = ("seed", "preset", "area", "method", "factors", "landuse", "rainfall")
SUSCEPTIBILITY_MAP = "maps/susceptibility.tif"
MAX_CACHED_CELL_COUNT = 20_000_000
"""In a larger area, computing the layers that the cache omits is slower than a local window."""
BACKGROUND_CELL_COUNT = 64
OVERVIEW_CELL_COUNT = 40_000


def explain_location(
    output_directory: Path, summary: dict[str, Any], x: float, y: float, crs: str | None
) -> LocationExplanation:
    """Explain the point (`x`, `y`) of `crs` in the results whose results.json is `summary`."""
    x, y = _locate_point(output_directory / SUSCEPTIBILITY_MAP, x, y, crs)
    explanation = _read_maps(output_directory, summary, x, y)
    try:
        with limit_blas_threads():
            return _add_causes(explanation, output_directory, summary)
    except InputError as error:
        message = f"Factor values, contributions and upslope sources are omitted. {error}"
        return replace(explanation, notes=[Diagnostic(message, "factors-unavailable", "warning")])


def _locate_point(map_path: Path, x: float, y: float, crs: str | None) -> tuple[float, float]:
    """Return (`x`, `y`) in the CRS of `map_path`, which must have a value there."""
    grid = build_native_grid(Source(path=map_path))
    if crs and grid.crs is None:
        raise InputError(
            "--crs: the maps have no CRS. Omit --crs, and give x and y in their coordinates.",
            code="crs-missing",
        )
    map_x, map_y = map(float, transform_points(x, y, parse_crs(crs, "--crs") or grid.crs, grid.crs))
    west, south, east, north = grid.bounds
    if not (west <= map_x < east and south < map_y <= north):
        raise InputError(
            f"x = {x:.10g}, y = {y:.10g} is outside the maps, which cover x from {west:.0f} to "
            f"{east:.0f} and y from {south:.0f} to {north:.0f} in {get_crs_name(grid.crs)}. For "
            "degrees, give longitude as x and latitude as y, with --crs EPSG:4326.",
            code="location-outside-map",
        )
    if np.isnan(read_map_value(map_path, map_x, map_y)):
        raise InputError(
            f"x = {x:.10g}, y = {y:.10g} is not mapped: it is outside area.boundary, on water, or "
            "nodata in the DEM. Choose a point in the study area.",
            code="location-not-mapped",
        )
    return map_x, map_y


def _read_maps(
    output_directory: Path, summary: dict[str, Any], x: float, y: float
) -> LocationExplanation:
    def read_value(name: str) -> float:
        path = output_directory / f"maps/{name}.tif"
        return read_map_value(path, x, y) if path.exists() else np.nan

    def read_class(name: str) -> str | None:
        code = read_value(name)
        if np.isnan(code):
            return None
        return read_map_legend(output_directory / f"maps/{name}.tif").get(int(code), f"{code:g}")

    susceptibility = read_value("susceptibility")
    scenario_rows = []
    for name, scenario in summary["settings"]["scenarios"].items():
        for year in sorted(set(scenario["years"])):
            future = read_value(f"{name}/{year}/susceptibility")
            classes = [
                read_class(f"{name}/{year}/{stem}") for stem in ("classes", "runout_classes")
            ]
            scenario_rows.append((name, year, future, future - susceptibility, *classes))
    columns = ["scenario", "year", "susceptibility", "change", "source_class", "runout_class"]
    return LocationExplanation(
        x=x,
        y=y,
        susceptibility=susceptibility,
        uncertainty=read_value("uncertainty"),
        source_class=read_class("classes"),
        runout_class=read_class("runout_classes"),
        applicability=read_class("applicability"),
        scenarios=pd.DataFrame(scenario_rows, columns=columns),
    )


def _add_causes(
    explanation: LocationExplanation, output_directory: Path, summary: dict[str, Any]
) -> LocationExplanation:
    """Add the parts that need the study's input files. Raise InputError if those have changed."""
    settings = {name: summary["settings"].get(name) for name in FACTOR_TABLES}
    inputs = load_inputs(load_study(_remove_nulls(settings)))
    rows, cols = inputs.area.grid.to_cell_indices([explanation.x], [explanation.y])
    cell = Window(int(rows[0]), int(cols[0]), 1, 1)
    explanation = _add_factors(explanation, output_directory, summary["factors"], inputs, cell)
    runout = summary.get("runout")
    if runout and runout["parameters"] != "sources":
        sources = _trace_sources(output_directory, inputs, runout["modes"], cell)
        distances = np.hypot(sources["x"] - explanation.x, sources["y"] - explanation.y)
        upslope = sources.assign(distance_m=distances * inputs.area.grid.unit)
        explanation = replace(explanation, upslope=upslope)
    return explanation


def _add_factors(
    explanation: LocationExplanation,
    output_directory: Path,
    names: list[str],
    inputs: StudyInputs,
    cell: Window,
) -> LocationExplanation:
    """Add the values of the factors `names` at `cell`, and their groups' contributions."""
    grid = inputs.area.grid
    model = load_model(output_directory) if (output_directory / "model").is_dir() else None
    is_cache_quicker = _find_cache(output_directory) and grid.window.size <= MAX_CACHED_CELL_COUNT
    # Shapley values, for a model without leading factors, need cells from the whole area.
    if model and model.leading_factor_names and not is_cache_quicker:
        local_features = compute_local_features(inputs, model, cell, explanation.susceptibility)
        if local_features is not None:
            return replace(
                explanation,
                factors=_build_factor_table(model.variables, local_features),
                contributions=_build_contribution_table(model, local_features, None),
            )

    with _open_engine(output_directory) as engine:
        factor_set = build_factor_set(engine, inputs, model.variables if model else ())
        factors = list_baseline_factors(factor_set, names)
        layers = [factor.layer for factor in factors]
        features = read_stack(layers, cell).ravel()
        variables = [factor.variable for factor in factors]
        explanation = replace(explanation, factors=_build_factor_table(variables, features))
        if model is None:
            message = (
                "The run saved no model, so there are no contributions. Factor values "
                "are those of the input files as they are now."
            )
            return replace(explanation, notes=[Diagnostic(message, "model-not-saved", "note")])
        _check_score(model, features, explanation.susceptibility)
        background = None
        if not model.leading_factor_names:
            cells = _sample_mapped_cells(output_directory / SUSCEPTIBILITY_MAP, grid)
            background = read_cells(layers, *cells, grid.shape)
    contributions = _build_contribution_table(model, features, background)
    return replace(explanation, contributions=contributions)


def _trace_sources(
    output_directory: Path, inputs: StudyInputs, modes: list[dict[str, Any]], cell: Window
) -> pd.DataFrame:
    grid, dem = inputs.area.grid, inputs.area.dem
    if dem is None:
        raise InputError(DEM_REQUIRED)
    map_source = Source(path=output_directory / SUSCEPTIBILITY_MAP)
    susceptibility = open_raster_layer(map_source, grid, Diagnostics())
    trace_odds = partial(trace_location, dem, grid=grid, modes=modes, row=cell.row, col=cell.col)
    # The odds outside a boundary take a pass over the whole map, and most locations need none.
    if inputs.area.boundary is None or trace_odds(_UnmappedLayer(susceptibility)).empty:
        return trace_odds(OddsLayer(susceptibility))
    with Engine.temporary() as engine:
        slope = Band(Terrain(dem, grid.dx, grid.dy), "slope")
        return trace_odds(extend_odds(engine, OddsLayer(susceptibility), slope, grid.shape))


@dataclass(frozen=True)
class _UnmappedLayer:
    """1 where `scores` is nodata, and 0 elsewhere."""

    scores: Layer

    def read(self, window: Window) -> np.ndarray:
        return np.isnan(self.scores.read(window)).astype(np.float32)


def _remove_nulls(value: Any) -> Any:
    """Omit the keys that results.json records as null, which the study did not set."""
    if not isinstance(value, dict):
        return value
    return {key: _remove_nulls(item) for key, item in value.items() if item is not None}


def _find_cache(output_directory: Path) -> Path | None:
    """Return the cache of the run, unless it is absent or read-only."""
    parent = get_cache_directory(output_directory.absolute())
    return next((parent / job for job in REPORT_JOBS if os.access(parent / job, os.W_OK)), None)


@contextmanager
def _open_engine(output_directory: Path) -> Iterator[Engine]:
    """Yield an engine on the run's cache, or else on a temporary one."""
    if cache_directory := _find_cache(output_directory):
        with lock_output_directory(output_directory):
            yield Engine(cache_directory)
    else:
        with Engine.temporary() as engine:
            yield engine


def _check_score(model: Model, features: np.ndarray, mapped_score: float) -> None:
    (score,) = model.predict(features[None])
    if not abs(score - mapped_score) <= MAX_SCORE_DIFFERENCE:
        raise InputError(
            f"The input files now give a susceptibility of {score:.4f}, but the map has "
            f"{mapped_score:.4f}, so they or landslip have changed since the run. "
            "Run the study again.",
            code="file-changed",
        )


def _build_factor_table(variables: Sequence[Variable], features: np.ndarray) -> pd.DataFrame:
    rows = []
    for variable, value in zip(variables, features.tolist(), strict=True):
        class_name = None if np.isnan(value) else variable.classes.get(int(value))
        rows.append((variable.name, variable.group_name, value, variable.unit, class_name))
    return pd.DataFrame(rows, columns=["factor", "group", "value", "unit", "class"])


def _build_contribution_table(
    model: Model, features: np.ndarray, background: np.ndarray | None
) -> pd.DataFrame:
    """Return the model's own contributions, or Shapley values if there is a `background`."""
    if background is None:
        (values,) = model.compute_contributions(features[None])
        log_odds = dict(zip(model.leading_factor_names, values.tolist(), strict=True))
    else:
        groups = [variable.group_name for variable in model.variables]
        log_odds = estimate_shapley_values(model.predict, features, background, groups)
    table = pd.DataFrame({"group": list(log_odds), "log_odds": list(log_odds.values())})
    table["odds_ratio"] = np.exp(table["log_odds"])
    return table.sort_values("log_odds", ascending=False, kind="stable", ignore_index=True)


def _sample_mapped_cells(map_path: Path, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    from landslip.io.dataarray import read_dataarray  # xarray is slow to import.

    overview = read_dataarray(map_path, OVERVIEW_CELL_COUNT)
    mapped_cells = np.argwhere(overview.notnull().to_numpy())
    rows, cols = np.random.default_rng(0).choice(mapped_cells, BACKGROUND_CELL_COUNT).T
    return grid.to_cell_indices(overview["x"].to_numpy()[cols], overview["y"].to_numpy()[rows])

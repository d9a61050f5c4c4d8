"""`landslip landuse`: a land-use forecast, without a landslide model."""

from dataclasses import replace
from pathlib import Path

from landslip.engine.progress import ProgressCallback
from landslip.errors import InputError
from landslip.futures.land.forecast import Plan
from landslip.pipeline.context import open_run_context
from landslip.pipeline.execution import ExecutionOptions
from landslip.pipeline.factor_plans import build_gauge_tables
from landslip.pipeline.factor_set import build_factor_set, build_terrain
from landslip.pipeline.inputs import load_inputs
from landslip.pipeline.land_change import fit_land_model, forecast_landuse
from landslip.pipeline.landuse_grid import move_to_landuse_grid
from landslip.pipeline.map_styles import build_factor_raster
from landslip.pipeline.memory_inputs import open_study
from landslip.pipeline.outputs import Outputs, merge_outputs, write_rasters, write_tables
from landslip.result import OutputSummary
from landslip.study.load import StudyLike


def landuse(
    study: StudyLike,
    year: int,
    out: Path | str,
    *,
    workers: int | None = None,
    tile_size: int | None = None,
    scheduler: str | None = None,
    progress: ProgressCallback | None = None,
) -> OutputSummary:
    """Forecast land use from the trend of `landuse.maps`, on the grid of the latest map.

    Args:
        study: The path of a study file, a dict with its keys, or a `Study`.
        year: The year to forecast, after that of the latest map.
        out: The output directory, which receives `landuse/YEAR.tif` and `tables/`.
        workers: As in `run`, like `tile_size`, `scheduler` and `progress`.

    Returns:
        An `OutputSummary`.
    """
    study = open_study(study, out, "landuse")
    options = ExecutionOptions(workers, tile_size, scheduler, progress)
    _validate_years(study.landuse_years, year)
    inputs = load_inputs(study.model_copy(update={"scenarios": {}, "exposure": {}}))
    landuse_inputs = move_to_landuse_grid(inputs)
    stem = f"landuse/{year}"
    context = open_run_context(inputs, Path(out), f"landuse {year}", [f"{stem}.tif"], options)
    with context as (engine, staging):
        factor_set = build_factor_set(engine, landuse_inputs)
        factor_set = replace(factor_set, optional_terrain=build_terrain(engine, inputs))
        model, model_outputs = fit_land_model(engine, study, factor_set)
        forecast, forecast_outputs = forecast_landuse(
            engine, model, factor_set, "trend", year, Plan()
        )
        outputs = merge_outputs(
            Outputs(
                tables=build_gauge_tables(inputs.factor_plans),
                diagnostics=landuse_inputs.diagnostics,
            ),
            model_outputs,
            forecast_outputs,
        )
        write_rasters(
            engine, [build_factor_raster(stem, forecast, None)], landuse_inputs.area, staging
        )
        write_tables(outputs.tables, staging / "tables")
    files = [f"{stem}.tif", *(f"tables/{name}.csv" for name in outputs.tables)]
    return OutputSummary(Path(out), files, list(outputs.diagnostics))


def _validate_years(map_years: list[int], year: int) -> None:
    if len(map_years) < 2:
        raise InputError(
            f"landuse.maps: a forecast needs maps of at least 2 years, got {len(map_years)}.",
            code="too-few-landuse-maps",
        )
    if year <= map_years[-1]:
        raise InputError(
            f"--year must be after the latest land-use map ({map_years[-1]}), got {year}.",
            code="forecast-year-out-of-range",
        )

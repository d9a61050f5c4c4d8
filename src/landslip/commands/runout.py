"""`landslip runout`: the runout of given sources, from a DEM alone."""

from pathlib import Path

from landslip.engine.progress import ProgressCallback
from landslip.errors import InputError
from landslip.pipeline.context import open_run_context
from landslip.pipeline.execution import ExecutionOptions
from landslip.pipeline.factor_set import build_factor_set
from landslip.pipeline.inputs import load_inputs
from landslip.pipeline.memory_inputs import open_study
from landslip.pipeline.outputs import write_rasters
from landslip.pipeline.runout import list_runout_rasters, simulate_sources
from landslip.pipeline.runout_modes import choose_modes
from landslip.result import OutputSummary
from landslip.runout.index import FOOTPRINT_BREAKS
from landslip.study.load import StudyLike
from landslip.study.schema import Study


def compute_runout(
    study: StudyLike,
    out: Path | str,
    *,
    workers: int | None = None,
    tile_size: int | None = None,
    scheduler: str | None = None,
    progress: ProgressCallback | None = None,
) -> OutputSummary:
    """Simulate the debris of `runout.sources`. Only the study's `area` and `runout` are used.

    Args:
        study: The path of a study file, a dict with its keys, or a `Study`.
        out: The output directory, for `maps/runout.tif` and `maps/runout_classes.tif`.
        workers: As in `run`, like `tile_size`, `scheduler` and `progress`.

    Returns:
        An `OutputSummary`.

    Raises:
        InputError: If the study has no DEM or no `runout.sources`, or they cannot be read.
    """
    options = ExecutionOptions(workers, tile_size, scheduler, progress)
    study = open_study(study, out, "runout")
    inputs = load_inputs(Study(area=study.area, runout=study.runout))
    if inputs.runout_sources is None:
        raise InputError(
            'runout.sources: this key is required. Add [runout] with sources = "scarps.gpkg", or '
            "use `landslip run` for the runout of the susceptibility map.",
            code="missing-key",
        )
    context = open_run_context(inputs, Path(out), "runout", ["maps/runout.tif"], options)
    with context as (engine, staging):
        terrain = build_factor_set(engine, inputs).terrain
        choice = choose_modes(inputs, terrain.derivatives.dem)
        _, index, warnings = simulate_sources(engine, terrain, inputs.runout_sources, choice.modes)
        rasters = list_runout_rasters("maps", index, FOOTPRINT_BREAKS)
        write_rasters(engine, rasters, inputs.area, staging)
    files = [f"{raster.stem}.tif" for raster in rasters]
    return OutputSummary(Path(out), files, [*warnings, *inputs.diagnostics, choice.note])

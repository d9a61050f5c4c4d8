"""`landslip run`: from a study to validated maps and their report."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from landslip.engine.progress import ProgressCallback
from landslip.pipeline.compilation import start_compilation
from landslip.pipeline.execution import ExecutionOptions
from landslip.pipeline.freshness import RUN_JOB_NAME, compute_run_key, is_run_current
from landslip.pipeline.memory_inputs import open_study
from landslip.result import Result
from landslip.study.load import StudyLike


def run(
    study: StudyLike,
    out: Path | str,
    *,
    estimators: Mapping[str, Any] | None = None,
    workers: int | None = None,
    tile_size: int | None = None,
    scheduler: str | None = None,
    progress: ProgressCallback | None = None,
    report: bool = True,
) -> Result:
    """Train and validate the study's models, map every scenario, and write the results.

    Without an inventory of at least 10 landslides, the bundled terrain model makes the maps.
    If the study, its files and the results in `out` are all unchanged, nothing is computed.

    Args:
        study: The path of a study file, a dict with its keys, or a `Study`. In a dict, any
            raster may be a DataArray and any vector a GeoDataFrame.
        out: The output directory.
        estimators: scikit-learn classifiers to add to the study's models, by name.
        workers: The number of threads. Default: one for each core.
        tile_size: The side of a tile in cells, 16 to 4,096. Default: 512.
        scheduler: The address of a Dask scheduler, to use in place of threads.
        progress: Called as `progress(label, completed, total)`. An exception from it cancels
            the run and leaves earlier results unchanged. Default: bars on a terminal.
        report: False skips report.html and figures/.

    Returns:
        The `Result` in `out`.

    Raises:
        InputError: With every problem in the study and its files.
    """
    output_directory = Path(out)
    study = open_study(study, output_directory, RUN_JOB_NAME)
    options = ExecutionOptions(workers, tile_size, scheduler, progress)
    run_key = None if estimators else compute_run_key(study, report)
    if not (run_key and is_run_current(output_directory, run_key)):
        with start_compilation(workers):
            from landslip.pipeline.jobs import Job, run_study  # An unchanged run skips this import.

            job = Job(RUN_JOB_NAME, output_directory, options, report)
            run_study(job, study, dict(estimators or {}), run_key)
    return Result(output_directory)

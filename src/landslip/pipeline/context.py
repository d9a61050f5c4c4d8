"""The resources of a command with an output directory: lock, staging, workers and disk space."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from functools import partial
from pathlib import Path

from landslip.engine.cluster import DaskWorkers
from landslip.engine.core import DEFAULT_TILE_SIZE, Engine
from landslip.engine.progress import show_progress_bars
from landslip.engine.workers import ThreadWorkers, limit_blas_threads
from landslip.errors import InputError
from landslip.io.files import list_dataset_files
from landslip.pipeline.eviction import restore_evicted_stores
from landslip.pipeline.execution import ExecutionOptions
from landslip.pipeline.inputs import StudyInputs
from landslip.pipeline.output_directory import (
    get_cache_directory,
    list_published_jobs,
    lock_output_directory,
    measure_directory_size,
    stage_outputs,
)
from landslip.study.traversal import iter_sources

REPORT_JOBS = ("run", "predict")
CACHED_TERRAIN_LAYER_COUNT = 10
EXTRA_MAPS_PER_FUTURE = 5
BYTES_PER_LAYER_CELL = 4
BYTES_PER_MAP_CELL = 10
"""During a run, each map is stored as raw tiles, and as a GeoTIFF with overviews."""


def estimate_disk_bytes(inputs: StudyInputs) -> int:
    """Return an upper estimate of the size of a run's cache and outputs."""
    study = inputs.study
    dates = [date for plans in inputs.factor_plans.values() for date in plans]
    observed_year_count = max(len({date[:4] for date in dates if date}), 1)
    future_count = sum(len(scenario.years) for scenario in study.scenarios.values())
    map_count = (observed_year_count + future_count) * len(study.method.models)
    if study.runout.enabled:
        map_count += observed_year_count + future_count
    map_count += 1 + EXTRA_MAPS_PER_FUTURE * future_count
    layer_count = CACHED_TERRAIN_LAYER_COUNT + len(dates)
    bytes_per_cell = BYTES_PER_LAYER_CELL * layer_count + BYTES_PER_MAP_CELL * map_count
    return inputs.area.valid_window.size * bytes_per_cell


@contextmanager
def open_run_context(
    inputs: StudyInputs,
    output_directory: Path,
    job_name: str,
    expected_files: Sequence[str],
    options: ExecutionOptions,
) -> Iterator[tuple[Engine, Path]]:
    """Yield an engine and a staging directory, as `open_engine` and `stage_job_outputs` do."""
    with (
        open_engine(inputs, output_directory, job_name, options) as engine,
        stage_job_outputs(inputs, output_directory, job_name, expected_files) as staging,
    ):
        yield engine, staging


@contextmanager
def open_engine(
    inputs: StudyInputs, output_directory: Path, job_name: str, options: ExecutionOptions
) -> Iterator[Engine]:
    """Lock `output_directory` and yield an engine, whose cache is pruned if the block succeeds."""
    _check_no_other_report(output_directory, job_name)
    workers = (
        DaskWorkers(options.scheduler) if options.scheduler else ThreadWorkers(options.workers)
    )
    output_directory = output_directory.absolute()
    cache_directory = get_cache_directory(output_directory)
    with (
        closing(workers),
        lock_output_directory(output_directory),
        limit_blas_threads(),
        nullcontext(options.progress) if options.progress else show_progress_bars() as progress,
    ):
        _check_disk_space(output_directory, estimate_disk_bytes(inputs))
        if isinstance(workers, DaskWorkers):
            workers.validate_workers(_list_input_files(inputs), cache_directory)
        engine = Engine(
            cache_directory / job_name.split()[0],
            workers,
            options.tile_size or DEFAULT_TILE_SIZE,
            progress,
            check_inputs_unchanged=inputs.file_guard,
            restore_step=partial(restore_evicted_stores, output_directory),
        )
        yield engine
        engine.prune_cache()


@contextmanager
def stage_job_outputs(
    inputs: StudyInputs, output_directory: Path, job_name: str, expected_files: Sequence[str]
) -> Iterator[Path]:
    """Yield a staging directory, which is published if the block succeeds.

    `expected_files` are checked before the work starts, so that a conflict with a file of the
    user's is reported early. Every other file is checked before any is replaced.
    """
    input_paths = _list_input_files(inputs)
    with stage_outputs(
        output_directory.absolute(), job_name, expected_files, input_paths
    ) as staging:
        yield staging
        inputs.file_guard()


def _list_input_files(inputs: StudyInputs) -> list[Path]:
    """Return the files that the study names, with their sidecars and VRT members."""
    paths = [path for source in iter_sources(inputs.study) for path in source.paths]
    return [file for path in paths if path.exists() for file in list_dataset_files(path)]


def _check_no_other_report(output_directory: Path, job_name: str) -> None:
    """Reject a job whose files would mix with a report's. Factors have a separate subdirectory."""
    other_jobs = list_published_jobs(output_directory) & (set(REPORT_JOBS) - {job_name})
    if other_jobs and job_name != "factors":
        raise InputError(
            f"{output_directory}: it contains the results of `landslip {other_jobs.pop()}`, which "
            "this command would partly replace. Choose another --out.",
            code="output-of-other-command",
        )


def _check_disk_space(output_directory: Path, required_bytes: int) -> None:
    cache_bytes = measure_directory_size(get_cache_directory(output_directory))
    available_bytes = shutil.disk_usage(output_directory).free + cache_bytes
    if required_bytes > available_bytes:
        raise InputError(
            f"{output_directory}: this command needs about {required_bytes / 1e9:.1f} GB of disk "
            f"space, and {available_bytes / 1e9:.1f} GB is available. Free some space, choose "
            "another --out, or increase area.cell_size.",
            code="insufficient-disk-space",
        )

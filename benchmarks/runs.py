"""Time complete runs of the command, and the baseline script on the same inputs."""

import os
import shutil
import sys
import tempfile
import tomllib
from collections.abc import Iterator
from pathlib import Path
from unittest.mock import patch

import psutil
from harness import (
    LANDSLIP_COMMAND,
    Options,
    ResourceUsage,
    Timing,
    format_cell_count,
    measure_command,
    parse_options,
    print_timings,
    write_study,
)
from public_data import build_study, sample_pakistan_landslides, write_resampled_dem

from landslip.pipeline.output_directory import get_cache_directory, measure_directory_size

BASELINE_SCRIPT = Path(__file__).parent / "peers" / "susceptibility.py"
WARM_UP_CELL_COUNT = 1e5
MAX_FIRST_RUN_CELL_COUNT = 1e7


def measure_run(study_path: Path) -> ResourceUsage:
    """Measure a run with no cache and no pending writes."""
    output_directory = study_path.parent / "output"
    shutil.rmtree(output_directory, ignore_errors=True)
    os.sync()
    return measure_command(*LANDSLIP_COMMAND, "run", study_path, "--out", output_directory)


def measure_single_core_run(study_path: Path) -> ResourceUsage:
    process = psutil.Process()
    cores = process.cpu_affinity()
    process.cpu_affinity(cores[:1])
    try:
        return measure_run(study_path)
    finally:
        process.cpu_affinity(cores)


def measure_first_run(study_path: Path) -> ResourceUsage:
    """Measure a run with no compiled kernels, as after installing."""
    with (
        tempfile.TemporaryDirectory() as directory,
        patch.dict(os.environ, NUMBA_CACHE_DIR=directory),
    ):
        return measure_run(study_path)


def iter_rerun_timings(
    study_path: Path, cell_count: float, fresh_seconds: float
) -> Iterator[Timing]:
    """Time two more runs into the output directory of `measure_run`."""
    output_directory = study_path.parent / "output"
    command = *LANDSLIP_COMMAND, "run", study_path, "--out", output_directory
    size = format_cell_count(cell_count)
    cache_bytes = measure_directory_size(get_cache_directory(output_directory))
    note = f"the cache has {cache_bytes / cell_count:.1f} bytes per cell"
    seconds = measure_command(*command).seconds
    yield Timing(f"Unchanged re-run, {size}", seconds, "a fresh run", fresh_seconds, note)

    study = tomllib.loads(study_path.read_text(encoding="utf-8"))
    write_study(study_path, study | {"output": {"title": "Another title"}})
    seconds = measure_command(*command).seconds
    yield Timing(f"Re-run with another title, {size}", seconds, "a fresh run", fresh_seconds)


def write_pakistan_study(
    options: Options, directory: Path, cell_count: float, preset: str | None = None
) -> Path:
    """Write the Pakistan study with about `cell_count` cells, and return the study file's path."""
    directory.mkdir()
    write_resampled_dem(options, directory / "dem.tif", cell_count)
    sample_pakistan_landslides(options).to_file(directory / "landslides.gpkg")
    study = build_study(options, "Pakistan")
    study["area"]["dem"] = str(directory / "dem.tif")
    study["inventory"] = {"path": str(directory / "landslides.gpkg")}
    if preset:
        study["preset"] = preset
    return write_study(directory / "study.toml", study)


def compare_with_baseline(task: str, study_path: Path) -> Timing:
    usage = measure_run(study_path)
    command = sys.executable, BASELINE_SCRIPT, study_path, study_path.parent / "baseline"
    peer_usage = measure_command(*command)
    note = f"{usage.peak_gib:.2f} GiB, peer {peer_usage.peak_gib:.2f}"
    return Timing(task, usage.seconds, "baseline script", peer_usage.seconds, note)


def iter_small_timings(options: Options, directory: Path) -> Iterator[Timing]:
    study = build_study(options, "Ecuador")
    inventory_path = options.get_data_path("ecuador/landslides.csv")
    study["inventory"] = {"path": str(inventory_path), "label": "lslpts"}
    study_path = write_study(directory / "ecuador.toml", study)
    yield Timing("Ecuador, start to report", measure_run(study_path).seconds)

    demo_usage = measure_command(*LANDSLIP_COMMAND, "demo", "--out", directory / "demo")
    yield Timing("The demo", demo_usage.seconds)
    help_usage = min(measure_command(*LANDSLIP_COMMAND, "--help") for _ in range(3))
    yield Timing("`--help`", help_usage.seconds)


def iter_timings(options: Options) -> Iterator[Timing]:
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        if not options.smoke:
            study_path = write_pakistan_study(
                options, directory / "warm-up", WARM_UP_CELL_COUNT, "rudraprayag"
            )
            compare_with_baseline("Kernel compilation", study_path)
        yield from iter_small_timings(options, directory)

        cell_count = options.select_size(4e6, 2e4)
        study_path = write_pakistan_study(options, directory / "preset", cell_count, "rudraprayag")
        task = f"Fifteen models, {format_cell_count(cell_count)}"
        yield compare_with_baseline(task, study_path)

        for cell_count in options.select_size((0.8e6, 3.7e6, 37e6), (2e4,)):
            size = format_cell_count(cell_count)
            study_path = write_pakistan_study(options, directory / f"{cell_count:.0f}", cell_count)
            timing = compare_with_baseline(f"Default run, {size}", study_path)
            yield timing
            if cell_count < MAX_FIRST_RUN_CELL_COUNT:
                seconds = measure_first_run(study_path).seconds
                yield timing._replace(
                    task=f"First run after installing, {size}", seconds=seconds, note=""
                )

        yield from iter_rerun_timings(study_path, cell_count, timing.seconds)
        serial_seconds = measure_single_core_run(study_path).seconds
        yield Timing(f"All cores, {size}", timing.seconds, "itself on one core", serial_seconds)


if __name__ == "__main__":
    print_timings(iter_timings(parse_options(__doc__)))

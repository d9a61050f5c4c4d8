"""Time runout against SAGA's Gravitational Process Path model, and as a part of a whole run."""

import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import rasterio
import tomlkit
from harness import (
    LANDSLIP_COMMAND,
    Options,
    Timing,
    format_cell_count,
    measure_command,
    parse_options,
    print_timings,
    time_function,
    write_study,
)
from public_data import build_study
from runs import measure_run, write_pakistan_study

import landslip

SAGA_DEFAULT_WALK_COUNT = 1000
SAGA_PCM_FRICTION = 5
MIN_HIGH_CLASS = 4


def write_high_class_sources(options: Options, directory: Path) -> tuple[Path, int]:
    """Write a raster with a distinct ID on each high-class cell of Ecuador, as SAGA requires."""
    study = build_study(options, "Ecuador")
    inventory_path = options.get_data_path("ecuador/landslides.csv")
    study["inventory"] = {"path": inventory_path, "label": "lslpts"}
    result = landslip.run(study, directory / "ecuador", report=False)
    with rasterio.open(result.folder / "maps/classes.tif") as classes:
        is_source = classes.read(1, masked=True).filled(0) >= MIN_HIGH_CLASS
        profile = {key: classes.profile[key] for key in ("width", "height", "crs", "transform")}
    ids = np.where(is_source, is_source.cumsum().reshape(is_source.shape), 0).astype(np.int32)
    path = directory / "sources.tif"
    with rasterio.open(path, "w", "GTiff", count=1, dtype="int32", nodata=0, **profile) as dataset:
        dataset.write(ids, 1)
    return path, int(is_source.sum())


def time_saga(dem_path: Path, sources_path: Path, walk_count: int) -> float:
    arguments = {
        "DEM": dem_path,
        "RELEASE_AREAS": sources_path,
        "PROCESS_AREA": sources_path.with_name("process_area.sdat"),
        "FRICTION_MODEL": SAGA_PCM_FRICTION,
        "GPP_ITERATIONS": walk_count,
        "GPP_SEED": 2,
    }
    command = ["saga_cmd", "-f=s", "sim_geomorphology", "0"]
    command += [f"-{name}={value}" for name, value in arguments.items()]
    return time_function(lambda: subprocess.run(command, check=True), budget_seconds=0.1)


def compare_with_saga(options: Options, directory: Path) -> Timing:
    dem_path = options.get_data_path("ecuador/dem.tif")
    sources_path, source_count = write_high_class_sources(options, directory)
    study = {"area": {"dem": str(dem_path)}, "runout": {"sources": str(sources_path)}}
    study_path = write_study(directory / "sources.toml", study)
    usage = measure_command(*LANDSLIP_COMMAND, "runout", study_path, "--out", directory / "runout")

    # SAGA's time is linear in the number of walks, and its default would take many minutes.
    walk_count = options.select_size(11, 3)
    single_walk_seconds = time_saga(dem_path, sources_path, 1)
    extra_seconds = time_saga(dem_path, sources_path, walk_count) - single_walk_seconds
    seconds_per_walk = extra_seconds / (walk_count - 1)
    saga_seconds = single_walk_seconds + seconds_per_walk * (SAGA_DEFAULT_WALK_COUNT - 1)
    return Timing(
        f"Runout of {source_count:,} source cells, file to file",
        usage.seconds,
        f"SAGA GPP, {SAGA_DEFAULT_WALK_COUNT:,} walks",
        saga_seconds,
        f"SAGA's time is extrapolated from 1 and {walk_count} walks",
    )


def measure_added_time(options: Options, directory: Path) -> Timing:
    """Time a fresh run without runout, and one with it."""
    cell_count = options.select_size(37e6, 2e4)
    enabled_path = write_pakistan_study(options, directory / "pakistan", cell_count)
    study = tomlkit.parse(enabled_path.read_text(encoding="utf-8")).unwrap()
    disabled_path = enabled_path.with_name("without_runout.toml")
    write_study(disabled_path, study | {"runout": {"enabled": False}})

    base_seconds = measure_run(disabled_path).seconds
    added_seconds = measure_run(enabled_path).seconds - base_seconds
    task = f"Runout within a default run, {format_cell_count(cell_count)}"
    note = f"adds {added_seconds / base_seconds:.0%}"
    return Timing(task, added_seconds, "the run without it", base_seconds, note)


def iter_timings(options: Options) -> Iterator[Timing]:
    with tempfile.TemporaryDirectory() as directory:
        yield compare_with_saga(options, Path(directory))
        yield measure_added_time(options, Path(directory))


if __name__ == "__main__":
    print_timings(iter_timings(parse_options(__doc__)))

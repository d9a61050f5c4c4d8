"""Time a run on a local Dask cluster, with and without the loss of a worker, beside threads."""

import os
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from unittest.mock import patch

import numpy as np
import psutil
from distributed import Client, LocalCluster
from harness import Options, Timing, format_cell_count, parse_options, print_timings
from runs import WARM_UP_CELL_COUNT, write_pakistan_study

import landslip

WORKER_COUNT = 2
WORKER_ENVIRONMENT = {"MALLOC_TRIM_THRESHOLD_": "268435456", "MALLOC_MMAP_THRESHOLD_": "33554432"}
"""As docs/clusters.md recommends."""


def time_run(study_path: Path, name: str, **options: object) -> tuple[float, landslip.Result]:
    os.sync()
    start = time.perf_counter()
    result = landslip.run(study_path, study_path.parent / name, **options)
    return time.perf_counter() - start, result


def iter_timings(options: Options) -> Iterator[Timing]:
    cell_count = options.select_size(37e6, 2e4)
    with (
        tempfile.TemporaryDirectory() as directory,
        patch.dict(os.environ, WORKER_ENVIRONMENT),
        LocalCluster(
            n_workers=WORKER_COUNT, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        Client(cluster) as client,
    ):
        warm_up_path = write_pakistan_study(options, Path(directory, "small"), WARM_UP_CELL_COUNT)
        time_run(warm_up_path, "output", scheduler=cluster.scheduler_address)
        study_path = write_pakistan_study(options, Path(directory, "large"), cell_count)
        thread_seconds, expected = time_run(study_path, "threads")
        worker = psutil.Process(next(iter(client.run(os.getpid).values())))

        def kill_worker(label: str, completed: int, total: int) -> None:
            if label.startswith("Mapping") and completed == total // 2:
                worker.kill()

        for task, progress in ("Dask", None), ("Dask, with a worker killed", kill_worker):
            seconds, result = time_run(
                study_path, task, scheduler=cluster.scheduler_address, progress=progress
            )
            equal_count = sum(
                np.array_equal(result.map(name), expected.map(name), equal_nan=True)
                for name in expected.maps
            )
            note = f"{equal_count} of {len(expected.maps)} maps equal"
            task = f"{task}, {format_cell_count(cell_count)}"
            yield Timing(task, seconds, "threads", thread_seconds, note)


if __name__ == "__main__":
    print_timings(iter_timings(parse_options(__doc__)))

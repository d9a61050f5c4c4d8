"""Measure the time, memory, disk use and traffic of one default run on a very large grid.

The DEM is the Pakistan DEM at 4 m, mirrored and repeated. 10^9 cells need 75 GB of free disk.
"""

import pickle
import resource
import shutil
import subprocess
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from math import ceil, sqrt
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
import rasterio
from harness import Options, create_parser
from public_data import PAKISTAN_DEM, read_resampled_dem, sample_pakistan_landslides

import landslip
from landslip.engine.core import DEFAULT_TILE_SIZE, Engine
from landslip.engine.grid import Window
from landslip.engine.store import Store

INVENTORY_FILE = "landslides.gpkg"
DEM_PROFILE = {
    "count": 1,
    "dtype": "float32",
    "tiled": True,
    "compress": "deflate",
    "predictor": 3,
    "zlevel": 1,
    "num_threads": 2,
}


def write_inputs(options: Options, input_directory: Path, cell_count: float) -> None:
    """Write DEM tiles with `cell_count` cells in total, and an inventory, to `input_directory`."""
    elevation = read_resampled_dem(options, options.select_size(37e6, 1e4))
    landslides = sample_pakistan_landslides(options)
    with rasterio.open(options.get_data_path(PAKISTAN_DEM)) as dataset:
        crs = dataset.crs
        west, south, east, north = dataset.bounds
    height, width = elevation.shape
    dx = (east - west) / width
    dy = (north - south) / height
    mirrored = np.pad(elevation, ((0, height), (0, width)), "symmetric")
    side = ceil(sqrt(cell_count))

    input_directory.mkdir(parents=True, exist_ok=True)
    inventories = []
    for row in range(0, side, 2 * height):
        for col in range(0, side, 2 * width):
            values = mirrored[: side - row, : side - col]
            with rasterio.open(
                input_directory / f"{row}_{col}.tif",
                "w",
                height=values.shape[0],
                width=values.shape[1],
                crs=crs,
                transform=rasterio.Affine(dx, 0, west + col * dx, 0, -dy, north - row * dy),
                **DEM_PROFILE,
            ) as dataset:
                dataset.write(values, 1)
            inventories.append(landslides.translate(col * dx, -row * dy))
    pd.concat(inventories).to_file(input_directory / INVENTORY_FILE)


def measure_run(study: dict[str, Any], output_directory: Path) -> dict[str, float]:
    """Run `study`, and return totals of its time and of its store and worker traffic."""
    totals: dict[str, float] = defaultdict(float)
    initial_free_bytes = shutil.disk_usage(output_directory.parent).free
    original_read = Store.read_raw
    original_write = Store.write
    original_map = Engine.map

    def count_read(store: Store, window: Window) -> np.ndarray:
        totals["bytes read"] += window.size * np.dtype(store.dtype).itemsize
        return original_read(store, window)

    def count_write(store: Store, tile: Window, values: np.ndarray) -> None:
        totals["bytes written"] += tile.size * np.dtype(store.dtype).itemsize
        original_write(store, tile, values)

    def time_map(engine: Engine, task: Any, items: Any, label: str) -> Iterator[Any]:
        # A call from another thread is nested in a task, whose time is already counted.
        is_main_thread = threading.current_thread() is threading.main_thread()
        start = time.perf_counter()
        for result in original_map(engine, task, items, label):
            if is_main_thread:
                totals["bytes returned"] += len(pickle.dumps(result))
            used_bytes = initial_free_bytes - shutil.disk_usage(output_directory.parent).free
            totals["peak disk GB"] = max(totals["peak disk GB"], used_bytes / 1e9)
            yield result
        if is_main_thread:
            name = "seconds writing maps" if label.startswith("Writing") else "seconds on tiles"
            totals[name] += time.perf_counter() - start

    with (
        patch.multiple(Store, read_raw=count_read, write=count_write),
        patch.object(Engine, "map", time_map),
    ):
        start = time.perf_counter()
        print(landslip.run(study, output_directory))
        totals["seconds"] = time.perf_counter() - start
    totals["peak memory GiB"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    return totals


def run_benchmark() -> None:
    parser = create_parser(__doc__)
    parser.add_argument(
        "directory", type=Path, help="for the inputs (reused if present) and output"
    )
    parser.add_argument("cell_count", type=float, nargs="?", default=1e9)
    parser.add_argument("--inputs-only", action="store_true", help="write the inputs, then exit")
    arguments = parser.parse_args()
    options = Options(arguments.data, arguments.smoke)
    directory = arguments.directory
    cell_count = options.select_size(arguments.cell_count, 5e4)

    if arguments.inputs_only:
        write_inputs(options, directory, cell_count)
        return
    if not (directory / INVENTORY_FILE).exists():
        # A separate process, so that writing the inputs does not count towards peak memory.
        subprocess.run([sys.executable, *sys.argv, "--inputs-only"], check=True)

    study = {
        "area": {"dem": sorted(directory.glob("*.tif"))},
        "inventory": directory / INVENTORY_FILE,
    }
    tile_count = cell_count / DEFAULT_TILE_SIZE**2
    for name, total in measure_run(study, directory / "output").items():
        line = f"{name}: {total:.4g}"
        if name.startswith("bytes"):
            line += f" ({total / tile_count / 1e6:.3g} MB per tile)"
        print(line)


if __name__ == "__main__":
    run_benchmark()

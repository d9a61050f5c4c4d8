"""Time runs without a report on large inventories of synthetic points and polygons."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import geopandas as gpd
import numpy as np
import rasterio
from harness import (
    LANDSLIP_COMMAND,
    Options,
    Timing,
    format_cell_count,
    measure_command,
    parse_options,
    print_timings,
    write_study,
)
from public_data import build_study, write_resampled_dem

RADIUS_RANGE_M = (5, 25)


def generate_landslides(dem_path: Path, count: int, geometry_type: str) -> gpd.GeoSeries:
    """Return `count` "points" or "polygons", in proportion to the squared gradient."""
    rng = np.random.default_rng(0)
    with rasterio.open(dem_path) as dem:
        elevation = dem.read(1, masked=True).astype(float).filled(np.nan)
        weights = np.nan_to_num(np.hypot(*np.gradient(elevation)) ** 2).ravel()
        cells = rng.choice(len(weights), count, replace=False, p=weights / weights.sum())
        x, y = dem.xy(*np.unravel_index(cells, elevation.shape))
        points = gpd.GeoSeries.from_xy(x, y, crs=dem.crs)
    if geometry_type == "points":
        return points
    return points.buffer(rng.uniform(*RADIUS_RANGE_M, count), 4)


def iter_timings(options: Options) -> Iterator[Timing]:
    cell_count = options.select_size(3.7e6, 1e5)
    count = options.select_size(100_000, 1_000)
    study = build_study(options, "Pakistan")
    cases = [(count // 10, "points"), (count, "polygons")]
    with tempfile.TemporaryDirectory() as directory:
        dem_path = Path(directory, "dem.tif")
        write_resampled_dem(options, dem_path, cell_count)
        study["area"]["dem"] = str(dem_path)
        for landslide_count, geometry_type in cases:
            stem = Path(directory, f"{geometry_type}-{landslide_count}")
            inventory_path = stem.with_suffix(".gpkg")
            generate_landslides(dem_path, landslide_count, geometry_type).to_file(inventory_path)
            study["inventory"] = {"path": str(inventory_path)}
            study_path = write_study(stem.with_suffix(".toml"), study)
            usage = measure_command(
                *LANDSLIP_COMMAND, "run", study_path, "--out", stem, "--no-report"
            )
            task = f"{landslide_count:,} {geometry_type} on {format_cell_count(cell_count)}"
            yield Timing(task, usage.seconds, note=f"{usage.peak_gib:.2f} GiB")


if __name__ == "__main__":
    print_timings(iter_timings(parse_options(__doc__)))

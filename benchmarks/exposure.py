"""Time the exposure of buildings, roads and a population raster, as what each adds to a run."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import geopandas as gpd
import numpy as np
import rasterio
import shapely
from harness import Options, Timing, format_cell_count, parse_options, print_timings, time_function
from public_data import build_study
from rasterio.coords import BoundingBox
from rasterio.transform import from_bounds
from rasterio.warp import Resampling, reproject, transform_bounds

import landslip

CELLS_PER_DEGREE = 1200
COPY_PEER = "GeoPandas, only reading and writing them"


def make_buildings(bounds: BoundingBox, count: int) -> dict[str, np.ndarray]:
    """Return `count` rectangles with sides of 6 to 16 m, at random in `bounds`."""
    rng = np.random.default_rng(0)
    corners = rng.uniform(bounds[:2], bounds[2:], (count, 2))
    opposite_corners = corners + rng.uniform(6, 16, (count, 2))
    footprints = shapely.box(*corners.T, *opposite_corners.T)
    return {"residents": rng.integers(1, 9, count), "geometry": footprints}


def make_roads(bounds: BoundingBox, count: int) -> dict[str, np.ndarray]:
    """Return `count` winding lines of about 400 m, at random in `bounds`."""
    rng = np.random.default_rng(0)
    steps = rng.normal(0, 25, (count, 1, 2)) + rng.normal(0, 15, (count, 12, 2))
    starts = rng.uniform(bounds[:2], bounds[2:], (count, 1, 2))
    return {"geometry": shapely.linestrings(starts + steps.cumsum(axis=1))}


def write_population(dem: rasterio.DatasetReader, path: Path) -> None:
    """Write random counts in cells of 3 arc seconds, over `dem`."""
    west, south, east, north = transform_bounds(dem.crs, "EPSG:4326", *dem.bounds)
    width, height = (int(extent * CELLS_PER_DEGREE) for extent in (east - west, north - south))
    transform = from_bounds(west, south, east, north, width, height)
    profile = {"width": width, "height": height, "crs": "EPSG:4326", "transform": transform}
    with rasterio.open(path, "w", count=1, dtype="float32", **profile) as file:
        file.write(np.random.default_rng(0).exponential(3, (height, width)), 1)


def resample_population(path: Path, dem: rasterio.DatasetReader) -> None:
    with rasterio.open(path) as population:
        reproject(
            rasterio.band(population, 1),
            np.zeros(dem.shape, np.float32),
            dst_transform=dem.transform,
            dst_crs=dem.crs,
            resampling=Resampling.sum,
        )


def time_run(study: dict, budget_seconds: float) -> float:
    def run_study() -> None:
        with tempfile.TemporaryDirectory() as directory:
            landslip.run(study, directory, report=False)

    return time_function(run_study, budget_seconds)


def time_copy(path: Path) -> float:
    return time_function(lambda: gpd.read_file(path).to_file(path.with_stem("copy")), 0.1)


def iter_timings(options: Options) -> Iterator[Timing]:
    study = build_study(options, "Pakistan")
    study["inventory"] = {"path": options.get_data_path("pakistan/landslides.shp")}
    study["method"] = {"models": ["LR"], "terrain": ["slope"]}
    study["output"] = {"slope_units": False}
    time_run(study, 0.1)  # Loads the kernels.
    # A small difference of two times needs the minimum of several runs.
    budget_seconds = options.select_size(6.0, 0.1)
    base_seconds = time_run(study, budget_seconds)

    def time_exposure(**source: object) -> float:
        return time_run(study | {"exposure": {"layer": source}}, budget_seconds) - base_seconds

    dem_path = options.get_data_path("pakistan/AW3D30.tif")
    with tempfile.TemporaryDirectory() as directory, rasterio.open(dem_path) as dem:
        path = Path(directory, "buildings.gpkg")
        count = options.select_size(1_000_000, 1_000)
        gpd.GeoDataFrame(make_buildings(dem.bounds, count), crs=dem.crs).to_file(path)
        task = f"Totals, classes and ranks of {count:,} building footprints, file to file"
        yield Timing(task, time_exposure(path=path, field="residents"), COPY_PEER, time_copy(path))

        path = Path(directory, "roads.gpkg")
        count = options.select_size(20_000, 100)
        gpd.GeoDataFrame(make_roads(dem.bounds, count), crs=dem.crs).to_file(path)
        task = f"The same for {count:,} roads"
        note = "landslip also cuts, ranks and writes their stretches"
        yield Timing(task, time_exposure(path=path), COPY_PEER, time_copy(path), note)

        path = Path(directory, "population.tif")
        write_population(dem, path)
        task = f"Totals of a population raster, on {format_cell_count(dem.width * dem.height)}"
        peer_seconds = time_function(lambda: resample_population(path, dem), budget_seconds)
        yield Timing(task, time_exposure(path=path), "GDAL, only resampling it", peer_seconds)


if __name__ == "__main__":
    print_timings(iter_timings(parse_options(__doc__)))

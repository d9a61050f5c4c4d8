"""Time slope units against GRASS's r.watershed, and polygons against rasterio with GeoPandas."""

import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import geopandas as gpd
import numpy as np
from harness import Options, Timing, format_cell_count, parse_options, print_timings, time_function
from public_data import read_raster, write_resampled_dem
from rasterio.features import shapes

from landslip.conditioning.builtin import DemDerivatives
from landslip.conditioning.terrain import terrain
from landslip.engine.core import Engine
from landslip.engine.grid import Grid
from landslip.engine.layers import ArrayLayer, Band
from landslip.io.geopackage import write_features
from landslip.io.grids import working_grid
from landslip.io.polygonize import iter_block_polygons
from landslip.io.rasters import dem_layer
from landslip.mapping_units.slope_units import (
    MIN_UNIT_AREA_M2,
    STREAM_TO_MIN_UNIT_RATIO,
    delineate_slope_units,
)
from landslip.study.source import Dem

FULL_DEM = "nepal_bhotekoshi/dem.tif"
SMOKE_DEM = "ecuador/dem.tif"
STREAM_AREA_M2 = MIN_UNIT_AREA_M2 * STREAM_TO_MIN_UNIT_RATIO


def delineate_units(dem: Dem, grid: Grid) -> None:
    with Engine.temporary() as engine:
        elevation = engine.cache_layer("elevation", dem_layer(dem, grid, []), grid.shape)
        derivatives = DemDerivatives(engine, elevation, grid, STREAM_AREA_M2)
        aspect = Band(derivatives.terrain, "aspect")
        delineate_slope_units(engine, derivatives.drainage, aspect, elevation, grid)


def time_grass(dem_path: Path, grid: Grid) -> float:
    """Return the seconds of r.watershed with D8 flow, without those of starting GRASS."""
    with tempfile.TemporaryDirectory() as directory:
        location = Path(directory, "location")
        subprocess.run(["grass", "-e", "-c", dem_path, location], check=True, capture_output=True)

        def run_module(*arguments: str) -> None:
            command = ["grass", str(location / "PERMANENT"), "--exec", *arguments]
            subprocess.run(command, check=True, capture_output=True)

        run_module("r.in.gdal", f"input={dem_path}", "output=dem")
        threshold = round(STREAM_AREA_M2 / grid.cell_area)
        arguments = ["-s", "--overwrite", "elevation=dem", f"threshold={threshold}", "half_basin=b"]
        start_seconds = time_function(lambda: run_module("g.region", "raster=dem"))
        return time_function(lambda: run_module("r.watershed", *arguments)) - start_seconds


def write_polygons(classes: np.ndarray, grid: Grid, path: Path) -> None:
    path.unlink(missing_ok=True)
    for polygons in iter_block_polygons(ArrayLayer(classes), grid):
        write_features(polygons, path, append=True)


def write_peer_polygons(classes: np.ndarray, grid: Grid, path: Path) -> None:
    """The usual recipe, which holds every polygon in memory."""
    path.unlink(missing_ok=True)
    regions = shapes(classes.astype(np.uint8), transform=grid.transform)
    features = ({"geometry": shape, "properties": {"code": code}} for shape, code in regions)
    gpd.GeoDataFrame.from_features(features, grid.crs).to_file(path)


def compare_polygons(dem: Dem, grid: Grid, path: Path) -> Timing:
    """Time the polygons of five slope classes of equal area."""
    slope = terrain(read_raster(dem.path), grid.dx, grid.dy)["slope"]
    classes = np.digitize(slope, np.nanquantile(slope, [0.2, 0.4, 0.6, 0.8])).astype(np.float32)
    return Timing(
        f"Class polygons, {format_cell_count(grid.window.size)}",
        time_function(lambda: write_polygons(classes, grid, path), 0.1),
        "rasterio and GeoPandas",
        time_function(lambda: write_peer_polygons(classes, grid, path), 0.1),
    )


def compare_units(dem: Dem, grid: Grid) -> Timing:
    return Timing(
        f"Slope units, {format_cell_count(grid.window.size)}",
        time_function(lambda: delineate_units(dem, grid)),
        "GRASS r.watershed",
        time_grass(dem.path, grid),
        "GRASS does not refine its half-basins by aspect",
    )


def iter_timings(options: Options) -> Iterator[Timing]:
    dem = Dem(path=options.get_data_path(options.select_size(FULL_DEM, SMOKE_DEM)))
    grid = working_grid(dem, [])
    delineate_units(dem, grid)  # Compiles the kernels.
    yield compare_units(dem, grid)
    with tempfile.TemporaryDirectory() as directory:
        dem = Dem(path=Path(directory, "dem.tif"))
        write_resampled_dem(options, dem.path, options.select_size(10e6, 2e4))
        grid = working_grid(dem, [])
        yield compare_units(dem, grid)
        yield compare_polygons(dem, grid, Path(directory, "classes.gpkg"))


if __name__ == "__main__":
    print_timings(iter_timings(parse_options(__doc__)))

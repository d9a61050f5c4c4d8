"""The area to download: its boundary, a UTM grid over it, and the boxes to search."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import geopandas as gpd
import numpy as np
import shapely
from affine import Affine
from rasterio.warp import transform_bounds

from landslip.diagnostics import Diagnostics
from landslip.engine.grid import Grid
from landslip.errors import InputError
from landslip.io.crs import WGS84, wrap_longitude
from landslip.io.vectors import read_native_features
from landslip.study.source import Source

MAX_SIDE_KM = 400
BOX_VERTEX_SPACING_DEGREES = 0.05

Box = tuple[float, float, float, float]
"""West, south, east and north."""


@dataclass(frozen=True, eq=False)
class Extent:
    boundary: gpd.GeoSeries
    """In the UTM zone of its centre."""

    def build_grid(self, cell_size: float, margin: float = 0) -> Grid:
        """Return a grid over the boundary and `margin` metres, snapped to whole cells."""
        west, south, east, north = self.boundary.total_bounds
        left, bottom = (math.floor((value - margin) / cell_size) for value in (west, south))
        right, top = (math.ceil((value + margin) / cell_size) for value in (east, north))
        transform = Affine(cell_size, 0, left * cell_size, 0, -cell_size, top * cell_size)
        return Grid(self.boundary.crs.to_wkt(), transform, top - bottom, right - left)


def read_extent(boundary: Path | str | Sequence[float], diagnostics: Diagnostics) -> Extent:
    """Read a polygon file, or "west,south,east,north" in degrees as text or as four numbers."""
    if isinstance(boundary, Path | str) and (Path(boundary).exists() or "," not in str(boundary)):
        polygons = _read_polygons(Source(path=Path(boundary)), diagnostics)
    else:
        polygons = _build_box(boundary)

    longitudes, latitudes = shapely.get_coordinates(polygons.to_crs(WGS84)).T
    # The circular mean is also correct across the antimeridian.
    longitude = np.angle(np.exp(1j * np.radians(longitudes)).mean(), deg=True)
    zone = int((longitude + 180) // 6) % 60 + 1
    epsg = (32600 if latitudes.mean() >= 0 else 32700) + zone
    projected = polygons.to_crs(epsg)
    west, south, east, north = projected.total_bounds
    side_km = max(east - west, north - south) / 1000
    if not side_km <= MAX_SIDE_KM or np.abs(wrap_longitude(longitudes - longitude)).max() > 45:
        raise InputError(
            f"boundary: the area must be at most {MAX_SIDE_KM} km across. Divide it, or check the "
            "order of a box: west,south,east,north.",
            code="area-too-large",
        )
    return Extent(projected)


def list_search_boxes(grid: Grid) -> list[Box]:
    """Return the extent of `grid` in degrees: one box, or two across the antimeridian."""
    west, south, east, north = transform_bounds(grid.crs, WGS84, *grid.bounds)
    if west <= east:
        return [(west, south, east, north)]
    return [(west, south, 180, north), (-180, south, east, north)]


def _read_polygons(source: Source, diagnostics: Diagnostics) -> gpd.GeoSeries:
    features = read_native_features(source, diagnostics)
    polygons = features.geometry[shapely.get_dimensions(features.geometry.to_numpy()) == 2]
    if polygons.empty:
        raise InputError(f"{source.name}: a boundary needs polygons.", code="polygons-required")
    if polygons.crs is None:
        message = f"{source.name}: it has no CRS. Assign one in a GIS, or give a box in degrees."
        raise InputError(message, code="crs-missing")
    return polygons


def _build_box(box: object) -> gpd.GeoSeries:
    message = (
        f"boundary: expected a polygon file or west,south,east,north in degrees, got '{box}'. "
        "Latitudes must be between -80 and 84."
    )
    try:
        values = np.asarray(box.split(",") if isinstance(box, str) else box, float)
        west, south, east, north = values
    except (TypeError, ValueError):
        raise InputError(message, code="invalid-boundary") from None
    if not (-80 <= south < north <= 84 and max(abs(west), abs(east)) <= 180 and west != east):
        raise InputError(message, code="invalid-boundary")
    polygon = shapely.box(west, south, east if east > west else east + 360, north)
    return gpd.GeoSeries([polygon.segmentize(BOX_VERTEX_SPACING_DEGREES)], crs=WGS84)

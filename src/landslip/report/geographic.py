"""Longitude and latitude over a grid, for the graticule and the interactive map."""

import numpy as np

from landslip.engine.grid import Grid
from landslip.io.crs import WGS84, transform_points, wrap_longitude


def to_geographic(grid: Grid, x: np.ndarray, y: np.ndarray) -> np.ndarray | None:
    """Return longitude (continuous across the antimeridian) and latitude, or None if undefined."""
    if grid.crs is None:
        return None
    longitude, latitude = transform_points(x, y, grid.crs, WGS84)
    if not np.isfinite([longitude, latitude]).all():
        return None
    return np.array([wrap_longitude(longitude, longitude.flat[0]), latitude])

"""A plausibility check of a DEM's slopes, which a wrong elevation unit makes too steep."""

import numpy as np

from landslip.diagnostics import Diagnostics
from landslip.engine.grid import Grid, Window
from landslip.engine.layers import Layer
from landslip.errors import InputError
from landslip.io.rasters import METRES_PER_HEIGHT_UNIT
from landslip.study.source import Dem

MAX_MEAN_SLOPE_DEGREES = 45
"""Whole mountain landscapes rarely average above 40 degrees, since steeper slopes fail."""
SUSPECT_MEAN_SLOPE_DEGREES = 40
MIN_TERRAIN_LAG_RATIO = 1.2
"""Elevation differences over two cells relative to one: near 2 for terrain, and 1 for noise."""
SAMPLE_WINDOW_SIZE = 64
SAMPLE_WINDOWS_PER_SIDE = 3


def validate_mean_slope(dem: Dem, layer: Layer, grid: Grid, diagnostics: Diagnostics) -> None:
    """Reject `layer`, the elevations of `dem` on `grid`, if it is implausibly steep.

    `dem.height_unit` confirms the unit, and so skips the check.
    """
    if dem.height_unit or min(grid.shape) < 3:
        return
    samples = np.array([layer.read(window) for window in _list_sample_windows(grid)])
    south_gradient, east_gradient = np.gradient(samples, grid.dy, grid.dx, axis=(1, 2))
    gradients = np.hypot(south_gradient, east_gradient)
    gradients = gradients[gradients > 0]  # Water would hide steep land.
    if gradients.size == 0:
        return
    mean_slope = np.degrees(np.arctan(gradients)).mean()
    if mean_slope <= SUSPECT_MEAN_SLOPE_DEGREES:
        return
    if _is_noise(samples):
        diagnostics.add_warning(
            "dem-noisy",
            f"{dem.name}: adjacent elevations are unrelated, and the mean slope is "
            f"{mean_slope:.0f}°. Check that area.dem is an elevation model.",
        )
        return
    slope_if_feet = np.degrees(np.arctan(METRES_PER_HEIGHT_UNIT["ft"] * gradients)).mean()
    message = (
        f"{dem.name}: the mean slope is {mean_slope:.0f}°, and natural terrain rarely exceeds "
        f"{SUSPECT_MEAN_SLOPE_DEGREES}°. If the elevations are in feet (mean slope "
        f'{slope_if_feet:.0f}°), set {{ path = "{dem.paths[0].name}", height_unit = "ft" }}. For '
        'another unit set scale. If they are in metres, confirm it with height_unit = "m".'
    )
    if mean_slope > MAX_MEAN_SLOPE_DEGREES:
        raise InputError(message, code="terrain-too-steep")
    diagnostics.add_warning("terrain-too-steep", message)


def _list_sample_windows(grid: Grid) -> list[Window]:
    """Return windows of one shape, spread evenly over `grid`."""
    height = min(SAMPLE_WINDOW_SIZE, grid.height)
    width = min(SAMPLE_WINDOW_SIZE, grid.width)
    fractions = (np.arange(SAMPLE_WINDOWS_PER_SIDE) + 0.5) / SAMPLE_WINDOWS_PER_SIDE
    rows = sorted({int(fraction * (grid.height - height)) for fraction in fractions})
    cols = sorted({int(fraction * (grid.width - width)) for fraction in fractions})
    return [Window(row, col, height, width) for row in rows for col in cols]


def _is_noise(samples: np.ndarray) -> bool:
    one_cell_difference = np.nanmean(np.abs(samples[..., 1:] - samples[..., :-1]))
    two_cell_difference = np.nanmean(np.abs(samples[..., 2:] - samples[..., :-2]))
    return bool(two_cell_difference < MIN_TERRAIN_LAG_RATIO * one_cell_difference)

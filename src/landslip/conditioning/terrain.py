"""Slope and aspect (Horn 1981) and curvature (Zevenbergen and Thorne 1987), on 3 x 3 windows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numba import njit
from numpy import float32
from numpy.lib.stride_tricks import sliding_window_view

from landslip.engine.grid import Window
from landslip.engine.layers import ArrayLayer, Layer

_CURVATURE_BANDS = ("curvature", "plan_curvature", "profile_curvature")
BANDS = ("slope", "aspect", *_CURVATURE_BANDS)

# atan(t)/t as a polynomial in t² on [0, 1], highest power first (Abramowitz and Stegun 4.4.49).
# Unlike the library's atan it vectorises, and it is accurate to float32 precision.
_ATAN_COEFFICIENTS = np.degrees(
    [
        0.0028662257,
        -0.0161657367,
        0.0429096138,
        -0.0752896400,
        0.1065626393,
        -0.1420889944,
        0.1999355085,
        -0.3333314528,
        1.0,
    ]
).astype(float32)

# NumPy's error model omits the check for division by zero, which would prevent vectorisation.
_compile_kernel = njit(cache=True, nogil=True, error_model="numpy")


@dataclass(frozen=True)
class Terrain:
    """The bands in `BANDS` and three others, one window at a time.

    "gradient" is the tangent of the slope, and "east" and "north" are its downslope components.

    Args:
        dem: Elevations in metres.
        dx: The cell width in metres.
        dy: The cell height in metres.
    """

    dem: Layer
    dx: float
    dy: float

    def read_bands(self, window: Window, names: Sequence[str], out: Sequence[np.ndarray]) -> None:
        z = self.dem.read(window.pad(1))
        dx, dy = float32(self.dx), float32(self.dy)
        incomplete_cells = _find_incomplete_windows(z)
        extrapolated = _extrapolate_windows(z, incomplete_cells, self.dx, self.dy)
        requested = dict(zip(names, out, strict=True))

        def get_arrays(*names: str) -> list[np.ndarray]:
            return [requested.get(name, np.empty(window.shape, float32)) for name in names]

        def apply_kernel(kernel: Callable[..., None], *names: str) -> list[np.ndarray]:
            bands = get_arrays(*names)
            kernel(z, dx, dy, *bands)
            if incomplete_cells.size:
                values = np.empty((len(bands), 1, extrapolated.shape[1] - 2), float32)
                kernel(extrapolated, dx, dy, *values)
                for band, band_values in zip(bands, values, strict=True):
                    band.put(incomplete_cells, band_values[0, ::3])
            return bands

        if requested.keys() & _CURVATURE_BANDS:
            apply_kernel(_write_curvatures, *_CURVATURE_BANDS)
        if requested.keys() - _CURVATURE_BANDS:
            east, north = apply_kernel(_write_downslope_vector, "east", "north")
            if "gradient" in requested or "slope" in requested:
                write_slope(east, north, *get_arrays("gradient", "slope"))
            if "aspect" in requested:
                _write_aspect(east, north, requested["aspect"])


def terrain(z: np.ndarray, dx: float, dy: float) -> dict[str, np.ndarray]:
    """Compute slope, aspect and curvature from an array of elevations.

    Args:
        z: A north-up array of elevations in metres, with nodata as NaN or masked.
        dx: The cell width in metres.
        dy: The cell height in metres.

    Returns:
        A float32 array of the shape of `z` for each of "slope" and "aspect" (in degrees), and
        "curvature", "plan_curvature" and "profile_curvature" (in 1/(100 m)).
    """
    z = np.ma.filled(z.astype(float32, copy=False), np.nan)
    bands = [np.empty(z.shape, float32) for _ in BANDS]
    Terrain(ArrayLayer(z), dx, dy).read_bands(Window(0, 0, *z.shape), BANDS, bands)
    return dict(zip(BANDS, bands, strict=True))


def _find_incomplete_windows(z: np.ndarray) -> np.ndarray:
    """Return the flat indices, excluding the halo, of valid cells that have a NaN neighbour."""
    is_nodata = np.isnan(z)
    if not is_nodata.any():
        return np.empty(0, np.intp)
    in_column = is_nodata[:-2] | is_nodata[1:-1] | is_nodata[2:]
    in_window = in_column[:, :-2] | in_column[:, 1:-1] | in_column[:, 2:]
    return np.flatnonzero(in_window & ~is_nodata[1:-1, 1:-1])


def _extrapolate_windows(z: np.ndarray, cells: np.ndarray, dx: float, dy: float) -> np.ndarray:
    """Return the 3 x 3 windows of `cells` side by side, as elevations relative to their centres.

    A NaN is extrapolated from the opposite neighbour, or else from the least-squares plane.
    """
    if not cells.size:
        return np.empty((3, 0), float32)
    rows, cols = np.divmod(cells, z.shape[1] - 2)
    windows = sliding_window_view(z, (3, 3))[rows, cols].reshape(-1, 9)
    windows = windows - windows[:, [4]]
    filled = np.where(np.isnan(windows), -windows[:, ::-1], windows)
    is_sparse = np.isnan(filled).any(axis=1)
    planes = _fit_planes(windows[is_sparse], dx, dy)
    filled[is_sparse] = np.where(np.isnan(filled[is_sparse]), planes, filled[is_sparse])
    return np.ascontiguousarray(filled.reshape(-1, 3, 3).swapaxes(0, 1)).reshape(3, -1)


def _fit_planes(windows: np.ndarray, dx: float, dy: float) -> np.ndarray:
    """Return the least-squares plane through the centre of each flattened 3 x 3 window."""
    y, x = (np.indices((3, 3)).reshape(2, 9) - 1) * np.array([[dy], [dx]])
    is_valid = ~np.isnan(windows)
    # The ridge term makes the gradient 0 in a direction in which the window has no data.
    ridge = 1e-9 * dx * dy
    sum_xx = (is_valid * x * x).sum(axis=1) + ridge
    sum_yy = (is_valid * y * y).sum(axis=1) + ridge
    sum_xy = (is_valid * x * y).sum(axis=1)
    sum_xz = np.nansum(windows * x, axis=1)
    sum_yz = np.nansum(windows * y, axis=1)
    determinant = sum_xx * sum_yy - sum_xy * sum_xy
    east_gradient = (sum_yy * sum_xz - sum_xy * sum_yz) / determinant
    south_gradient = (sum_xx * sum_yz - sum_xy * sum_xz) / determinant
    return np.outer(east_gradient, x) + np.outer(south_gradient, y)


@_compile_kernel
def _write_downslope_vector(
    z: np.ndarray, dx: float32, dy: float32, east: np.ndarray, north: np.ndarray
) -> None:
    x_scale = float32(-0.125) / dx
    y_scale = float32(-0.125) / dy
    for row in range(east.shape[0]):
        for col in range(east.shape[1]):
            # Subtracting before summing avoids float32 rounding errors at high elevations.
            northeast = z[row, col + 2] - z[row + 2, col]
            southeast = z[row + 2, col + 2] - z[row, col]
            x_rise = z[row + 1, col + 2] - z[row + 1, col]
            y_rise = z[row, col + 1] - z[row + 2, col + 1]
            nan_if_nodata = z[row + 1, col + 1] * float32(0)
            east[row, col] = (northeast + southeast + x_rise + x_rise + nan_if_nodata) * x_scale
            north[row, col] = (northeast - southeast + y_rise + y_rise + nan_if_nodata) * y_scale


@njit(error_model="numpy", forceinline=True)
def _compute_angle(opposite: float32, adjacent: float32) -> float32:
    """Return atan2(`opposite`, `adjacent`) in degrees for non-negative sides; NaN if both are 0."""
    is_steep = opposite > adjacent
    ratio = (adjacent if is_steep else opposite) / (opposite if is_steep else adjacent)
    series = float32(0)
    for index in range(len(_ATAN_COEFFICIENTS)):
        series = series * (ratio * ratio) + _ATAN_COEFFICIENTS[index]
    return float32(90) - series * ratio if is_steep else series * ratio


@_compile_kernel
def write_slope(
    east: np.ndarray, north: np.ndarray, gradient: np.ndarray, slope: np.ndarray
) -> None:
    """Write the length of the vector (`east`, `north`), and its arctangent in degrees."""
    for row in range(slope.shape[0]):
        for col in range(slope.shape[1]):
            length = np.sqrt(east[row, col] * east[row, col] + north[row, col] * north[row, col])
            gradient[row, col] = length
            slope[row, col] = _compute_angle(length, float32(1))


@_compile_kernel
def _write_aspect(east: np.ndarray, north: np.ndarray, aspect: np.ndarray) -> None:
    for row in range(aspect.shape[0]):
        for col in range(aspect.shape[1]):
            azimuth = _compute_angle(abs(east[row, col]), abs(north[row, col]))
            azimuth = float32(180) - azimuth if north[row, col] < 0 else azimuth
            azimuth = float32(360) - azimuth if east[row, col] < 0 else azimuth
            aspect[row, col] = float32(0) if azimuth == 360 else azimuth


@_compile_kernel
def _write_curvatures(
    z: np.ndarray,
    dx: float32,
    dy: float32,
    total: np.ndarray,
    plan: np.ndarray,
    profile: np.ndarray,
) -> None:
    """Write the three curvatures, with the signs and the factor 100 of ArcGIS."""
    for row in range(total.shape[0]):
        for col in range(total.shape[1]):
            centre = z[row + 1, col + 1]
            north, south = z[row, col + 1], z[row + 2, col + 1]
            west, east = z[row + 1, col], z[row + 1, col + 2]
            z_xx = ((west - centre) + (east - centre)) * (float32(100) / (dx * dx))
            z_yy = ((north - centre) + (south - centre)) * (float32(100) / (dy * dy))
            twist = (z[row, col + 2] - z[row, col]) + (z[row + 2, col] - z[row + 2, col + 2])
            # p and q are twice the gradient; the factor cancels.
            p = (east - west) * (float32(1) / dx)
            q = (north - south) * (float32(1) / dy)
            cross_term = twist * (float32(50) / (dx * dy)) * p * q
            squared_norm = max(p * p + q * q, float32(1e-30))  # A flat cell gives 0, not 0/0.
            total[row, col] = -z_xx - z_yy
            plan[row, col] = (cross_term - z_xx * q * q - z_yy * p * p) / squared_norm
            profile[row, col] = (cross_term + z_xx * p * p + z_yy * q * q) / squared_norm

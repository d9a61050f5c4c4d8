"""Landform measures from Gaussian-weighted means over the valid cells (normalised convolution).

Gradients are averaged instead of elevations, so slope is unbiased next to nodata and grid edges.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numba import njit

from landslip.conditioning.terrain import Terrain, write_slope
from landslip.engine.grid import Window

SUM_NAMES = ("weight", "east", "north", "squared_curvature", "concavity")
"""The summed quantities: valid cells, the downslope vector, and two functions of curvature."""
RAY_COUNT = 16
RAY_LENGTH_SIGMAS = 2
KERNEL_RADIUS_SIGMAS = 3
MIN_SIGMA_CELLS = 0.5
"""Gives the neighbours some weight even where cells are much wider than the Gaussian."""
MIN_DENOMINATOR = np.float32(1e-20)


@dataclass(frozen=True)
class CellTerms:
    """Each cell's contribution to each of `SUM_NAMES`, which is 0 for nodata."""

    terrain: Terrain

    def read(self, window: Window) -> np.ndarray:
        terms = np.empty((len(SUM_NAMES), *window.shape), np.float32)
        weight, east, north, curvature, plan = terms
        names = "east", "north", "curvature", "plan_curvature"
        self.terrain.read_bands(window, names, (east, north, curvature, plan))
        weight.fill(1)
        np.square(curvature, out=curvature)
        np.clip(np.negative(plan, out=plan), 0, np.inf, out=plan)
        is_nodata = ~np.isfinite(east)
        if is_nodata.any():
            np.copyto(terms, 0, where=is_nodata)
        return terms


@dataclass(frozen=True)
class GaussianKernel:
    """A Gaussian of standard deviation `sigma` on cells of `dx` by `dy`, all in metres."""

    sigma: float
    dx: float
    dy: float

    @cached_property
    def sigma_cells(self) -> np.ndarray:
        """The standard deviation in rows and in columns."""
        return np.maximum(self.sigma / np.array([self.dy, self.dx]), MIN_SIGMA_CELLS)

    @cached_property
    def radius(self) -> int:
        """The distance, in cells, at which the kernel is truncated."""
        return round(KERNEL_RADIUS_SIGMAS * self.sigma_cells.max())

    @cached_property
    def ray_length(self) -> int:
        """The maximum extent, in cells, of the rays along which rise and drop are measured."""
        return round(RAY_LENGTH_SIGMAS * self.sigma_cells.max())

    @property
    def halo(self) -> int:
        return self.radius + self.ray_length

    @cached_property
    def weights(self) -> np.ndarray:
        """The weights by row offset and by column offset, from 0 to `radius`."""
        offsets = np.arange(-self.radius, self.radius + 1)
        weights = np.exp(-0.5 * (offsets / self.sigma_cells[:, None]) ** 2)
        weights /= weights.sum(axis=1, keepdims=True)
        return weights[:, self.radius :].astype(np.float32)

    def apply_filter(self, values: np.ndarray) -> np.ndarray:
        """Return the convolution of `values`, which is smaller by `radius` cells on every side."""
        height, width = values.shape
        out = np.empty((height - 2 * self.radius, width - 2 * self.radius), np.float32)
        scratch = np.empty(width, np.float32)
        _apply_separable_filter(np.ascontiguousarray(values), self.weights, scratch, out)
        return out


@njit(cache=True, nogil=True)
def _apply_separable_filter(
    values: np.ndarray, weights: np.ndarray, vertical_sums: np.ndarray, out: np.ndarray
) -> None:
    """Unlike SciPy's filter, this sums in float32 and only along rows, so it vectorises."""
    width = values.shape[1]
    radius = weights.shape[1] - 1
    flat_values = values.reshape(values.size)
    for row in range(len(out)):
        _convolve_run(flat_values, (row + radius) * width, width, weights[0], vertical_sums)
        _convolve_run(vertical_sums, radius, 1, weights[1], out[row])


@njit(fastmath={"contract"})
def _convolve_run(
    values: np.ndarray, start: int, stride: int, weights: np.ndarray, out: np.ndarray
) -> None:
    """Convolve the cells from `start` with symmetric `weights`, at taps `stride` apart."""
    centre = values[start:]
    weight = weights[0]
    for cell in range(len(out)):
        out[cell] = weight * centre[cell]
    for offset in range(1, len(weights)):
        before = values[start - offset * stride :]
        after = values[start + offset * stride :]
        weight = weights[offset]
        for cell in range(len(out)):
            out[cell] += weight * (before[cell] + after[cell])


class SmoothedTerrain:
    """The landform measures at one scale, as properties. Curvatures are as in `terrain`."""

    def __init__(self, sums: np.ndarray, kernel: GaussianKernel) -> None:
        """`sums` has a band for each of `SUM_NAMES`, a halo of `kernel.halo` cells and no NaN."""
        self.kernel = kernel
        self.shape = tuple(side - 2 * kernel.halo for side in sums.shape[1:])
        weight = sums[0]
        if weight.min() == weight.max():  # Without nodata, one cell's sum is that of every cell.
            weight = weight[: 2 * kernel.radius + 1, : 2 * kernel.radius + 1]
        weight = np.maximum(kernel.apply_filter(weight), MIN_DENOMINATOR)
        self.means = dict(zip(SUM_NAMES[1:], map(kernel.apply_filter, sums[1:]), strict=True))
        for mean in self.means.values():
            mean /= weight

    def _remove_halo(self, values: np.ndarray) -> np.ndarray:
        halo = self.kernel.ray_length
        return values[halo:-halo, halo:-halo]

    @property
    def east_exposure(self) -> np.ndarray:
        """The eastward component of the mean downslope vector, in m/m."""
        return self._remove_halo(self.means["east"])

    @property
    def north_exposure(self) -> np.ndarray:
        """The northward component of the mean downslope vector, in m/m."""
        return self._remove_halo(self.means["north"])

    @property
    def roughness(self) -> np.ndarray:
        """The root mean square of the unsmoothed curvature."""
        return self._remove_halo(np.sqrt(self.means["squared_curvature"]))

    @property
    def hollowness(self) -> np.ndarray:
        """The mean of the concave part of the unsmoothed plan curvature."""
        return self._remove_halo(self.means["concavity"])

    @property
    def slope(self) -> np.ndarray:
        gradient, slope = np.empty((2, *self.means["east"].shape), np.float32)
        write_slope(self.means["east"], self.means["north"], gradient, slope)
        return self._remove_halo(slope)

    @cached_property
    def _curvatures(self) -> np.ndarray:
        curvatures = np.empty((2, *self.shape), np.float32)
        scales = np.float32(50 / self.kernel.dx), np.float32(50 / self.kernel.dy)
        _write_curvatures(self.means["east"], self.means["north"], *scales, *curvatures)
        return curvatures

    @property
    def curvature(self) -> np.ndarray:
        return self._curvatures[0]

    @property
    def plan_curvature(self) -> np.ndarray:
        return self._curvatures[1]

    @property
    def profile_curvature(self) -> np.ndarray:
        return self.plan_curvature - self.curvature

    @cached_property
    def _extreme_drops(self) -> np.ndarray:
        """The least and the greatest elevation lost along the rays, in metres."""
        azimuths = np.arange(RAY_COUNT) * 2 * np.pi / RAY_COUNT
        directions = np.column_stack([-np.cos(azimuths), np.sin(azimuths)])
        rays = RAY_LENGTH_SIGMAS * self.kernel.sigma_cells * directions
        east, north = self.means["east"], self.means["north"]
        midpoints, endpoints = np.rint([rays / 2, rays]).astype(np.int64) @ (east.shape[1], 1)
        simpson_weight = self.kernel.sigma * RAY_LENGTH_SIGMAS / 6
        weights = (simpson_weight * directions * (-1, 1)).astype(np.float32)
        extremes = np.empty((2, *self.shape), np.float32)
        extremes[0] = np.inf
        extremes[1] = -np.inf
        _update_extreme_drops(
            east.ravel(),
            north.ravel(),
            self.kernel.ray_length,
            midpoints,
            endpoints,
            weights,
            *extremes,
        )
        return extremes

    @property
    def rise(self) -> np.ndarray:
        """The maximum elevation gain to a point two standard deviations away, in metres."""
        return -self._extreme_drops[0]

    @property
    def drop(self) -> np.ndarray:
        """The maximum elevation loss to a point two standard deviations away, in metres."""
        return self._extreme_drops[1]


@njit(cache=True, nogil=True, error_model="numpy")
def _write_curvatures(
    east: np.ndarray,
    north: np.ndarray,
    x_scale: np.float32,
    y_scale: np.float32,
    total: np.ndarray,
    plan: np.ndarray,
) -> None:
    """Write the curvatures from central differences of the downslope vector, which has a halo."""
    # Unsigned indices skip Numba's test for negative indices, which prevents vectorisation.
    one = np.uintp(1)
    halo = np.uintp((len(east) - len(total)) // 2)
    for row in range(np.uintp(total.shape[0])):
        for col in range(np.uintp(total.shape[1])):
            i = row + halo
            j = col + halo
            p = east[i, j]
            q = north[i, j]
            p_x = (east[i, j + one] - east[i, j - one]) * x_scale
            q_x = (north[i, j + one] - north[i, j - one]) * x_scale
            p_y = (east[i - one, j] - east[i + one, j]) * y_scale
            q_y = (north[i - one, j] - north[i + one, j]) * y_scale
            numerator = p_x * (q * q) + q_y * (p * p) - (p_y + q_x) * p * q
            total[row, col] = p_x + q_y
            plan[row, col] = numerator / max(p * p + q * q, MIN_DENOMINATOR)


@njit(cache=True, nogil=True)
def _update_extreme_drops(
    east: np.ndarray,
    north: np.ndarray,
    halo: int,
    midpoints: np.ndarray,
    endpoints: np.ndarray,
    weights: np.ndarray,
    minima: np.ndarray,
    maxima: np.ndarray,
) -> None:
    """Integrate the flattened downslope vector along each ray, by Simpson's rule.

    `midpoints` and `endpoints` are flat offsets, and `weights` are (north, east) for each ray.
    """
    four = np.float32(4)
    height, width = minima.shape
    for row in range(height):
        start = (row + halo) * (width + 2 * halo) + halo
        for ray in range(len(weights)):
            first = np.uintp(start)
            middle = np.uintp(start + midpoints[ray])
            last = np.uintp(start + endpoints[ray])
            north_weight = weights[ray, 0]
            east_weight = weights[ray, 1]
            for col in range(np.uintp(width)):
                east_sum = east[first + col] + four * east[middle + col] + east[last + col]
                north_sum = north[first + col] + four * north[middle + col] + north[last + col]
                drop = east_sum * east_weight + north_sum * north_weight
                minima[row, col] = drop if drop < minima[row, col] else minima[row, col]
                maxima[row, col] = drop if drop > maxima[row, col] else maxima[row, col]

"""Bilinear upsampling, for smooth fields that are computed on a coarse grid."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numba import njit

from landslip.engine.grid import Window
from landslip.engine.layers import Layer
from landslip.engine.store import Store


@dataclass(frozen=True)
class UpsampledLayer:
    """The layer `coarse` of `grid.coarsen(step)`, interpolated bilinearly to `grid`.

    Coarse nodata cells have zero weight, so values are extrapolated as constants next to them and
    at the edges of the grid.
    """

    coarse: Layer
    step: int

    def read(self, window: Window) -> np.ndarray:
        if self.step == 1 or not window.size:
            return self.coarse.read(window)
        values = np.empty(window.shape, np.float32)
        _upsample_bands(self.coarse, self.step, window, {0: values})
        return values


@dataclass(frozen=True)
class UpsampledBands:
    """As `UpsampledLayer`, for a store `coarse` with one band for each of `names`."""

    coarse: Store
    step: int
    names: tuple[str, ...]

    def read_bands(self, window: Window, names: Sequence[str], out: Sequence[np.ndarray]) -> None:
        if window.size:
            arrays = dict(zip(map(self.names.index, names), out, strict=True))
            _upsample_bands(self.coarse, self.step, window, arrays)


def _upsample_bands(coarse: Layer, step: int, window: Window, out: dict[int, np.ndarray]) -> None:
    """Fill each array of `out` with `window` of the band of `coarse` that its key indexes."""
    rows, row_fractions = _compute_coarse_positions(window.row, window.height, step)
    cols, col_fractions = _compute_coarse_positions(window.col, window.width, step)
    top = int(rows[0])
    left = int(cols[0])
    rows -= top
    cols -= left
    coarse_window = Window(top, left, int(rows[-1]) + 2, int(cols[-1]) + 2)
    bands = coarse.read(coarse_window).reshape(-1, *coarse_window.shape)
    scratch = np.empty((4, window.width), np.float32)
    for index, values in out.items():
        _interpolate_bilinear(
            bands[index], rows, row_fractions, cols, col_fractions, scratch, values
        )


def _compute_coarse_positions(start: int, count: int, step: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the coarse centre before each of `count` fine centres, and the fraction past it."""
    # Offsets from the first coarse centre, in half cells so that they are integers.
    offsets = 2 * np.arange(start, start + count) + 1 - step
    indices, remainders = np.divmod(offsets, 2 * step)
    return indices, (remainders / (2 * step)).astype(np.float32)


@njit(cache=True, nogil=True, error_model="numpy")
def _interpolate_bilinear(
    coarse: np.ndarray,
    rows: np.ndarray,
    row_fractions: np.ndarray,
    cols: np.ndarray,
    col_fractions: np.ndarray,
    scratch: np.ndarray,
    out: np.ndarray,
) -> None:
    zero = np.float32(0)
    one = np.float32(1)
    # A ring buffer of the two coarse rows in use, interpolated along x, stays in the CPU cache.
    sums = scratch[:2]
    weights = scratch[2:]
    next_coarse_row = 0
    for row in range(len(rows)):
        while next_coarse_row < rows[row] + 2:
            coarse_values = coarse[next_coarse_row]
            row_sums = sums[next_coarse_row % 2]
            row_weights = weights[next_coarse_row % 2]
            for col in range(len(cols)):
                # Unsigned indices skip Numba's test for negative indices.
                west = coarse_values[np.uintp(cols[col])]
                east = coarse_values[np.uintp(cols[col] + 1)]
                west_weight = one - col_fractions[col]
                east_weight = col_fractions[col]
                if np.isnan(west):
                    west = west_weight = zero
                if np.isnan(east):
                    east = east_weight = zero
                row_sums[col] = west * west_weight + east * east_weight
                row_weights[col] = west_weight + east_weight
            next_coarse_row += 1

        north_sums = sums[next_coarse_row % 2]
        south_sums = sums[1 - next_coarse_row % 2]
        north_weights = weights[next_coarse_row % 2]
        south_weights = weights[1 - next_coarse_row % 2]
        south_fraction = row_fractions[row]
        north_fraction = one - south_fraction
        out_row = out[row]
        for col in range(len(cols)):
            total = north_sums[col] * north_fraction + south_sums[col] * south_fraction
            weight = north_weights[col] * north_fraction + south_weights[col] * south_fraction
            out_row[col] = total / weight

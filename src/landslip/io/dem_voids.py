"""DEM voids that no single sentinel value describes: empty margins and resampled holes."""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import rasterio
from scipy import ndimage

from landslip.diagnostics import Diagnostics
from landslip.engine.grid import Window
from landslip.io.formats import MAX_VALID_MAGNITUDE
from landslip.io.raster_band import (
    ELEVATION_NODATA_CANDIDATES,
    MAX_CACHED_SCANS,
    NODATA_CANDIDATES,
    RasterBand,
)

MIN_LAND_ELEVATION_M = -500
"""Below the Dead Sea. A lower value is either bathymetry or part of a void."""
MIN_STEP_GRADIENT = 2
MIN_STEP_HEIGHT_M = 10
"""A step is a difference between adjacent cells above both this and MIN_STEP_GRADIENT."""
MIN_VOID_STEP_HEIGHT_M = 1000
"""A step this high beside a cell below MIN_LAND_ELEVATION_M is not bathymetry."""
MAX_SHORE_STEP_FRACTION = 0.05
"""Cells of 0 are a margin, not the sea, if more of their outline than this is steps."""
MIN_BLENDED_EDGE_FRACTION = 0.3
"""A margin was resampled if more of its outline than this has a second step behind the first."""
MAX_BLEND_WIDTH_CELLS = 12
MAX_VOID_SPREAD = 0.02
"""Of its mean. The inside of a void is level, unlike terrain that is in the wrong unit."""
_BASELINE_ROW_STEP = 8
_LOW_SENTINELS = (*NODATA_CANDIDATES, *ELEVATION_NODATA_CANDIDATES)


@dataclass
class _StepCounts:
    """Counts of adjacent cells, over all blocks of a DEM."""

    zero_edges: int = 0
    zero_steps: int = 0
    double_zero_steps: int = 0
    other_edges: int = 0
    other_steps: int = 0
    void_steps: int = 0
    high_edges: int = 0
    high_steps: int = 0
    expected_high_steps: float = 0
    """The `high_steps` expected from the frequency of steps in the rest of the terrain."""
    has_high_relief: bool = False

    @property
    def has_blended_high_voids(self) -> bool:
        min_count = MIN_BLENDED_EDGE_FRACTION * self.high_edges + self.expected_high_steps
        return self.high_steps > min_count and not self.has_high_relief

    @property
    def has_zero_margin(self) -> bool:
        return self.zero_steps > MAX_SHORE_STEP_FRACTION * self.zero_edges

    @property
    def has_blended_margin(self) -> bool:
        # Steps behind the margin's outline count only in excess of their frequency elsewhere.
        baseline = self.other_steps / max(self.other_edges, 1)
        min_count = (MIN_BLENDED_EDGE_FRACTION + baseline) * self.zero_edges
        return self.has_zero_margin and self.double_zero_steps > min_count


@dataclass(frozen=True)
class BlendedVoidBand(RasterBand):
    """A DEM whose voids were resampled as elevations, with the affected cells as nodata."""

    step_height: float = MIN_STEP_HEIGHT_M

    def read_from(self, dataset: rasterio.DatasetReader, window: Window) -> np.ndarray:
        padded_window = window.pad(MAX_BLEND_WIDTH_CELLS + 2).intersect(Window(0, 0, *self.shape))
        elevation = super().read_from(dataset, padded_window)
        elevation[elevation < MIN_LAND_ELEVATION_M] = np.nan
        is_void = np.isnan(elevation)
        if is_void.any():
            neighbourhood = np.ones((3, 3), bool)
            is_blended = ndimage.binary_dilation(
                is_void,
                neighbourhood,
                iterations=MAX_BLEND_WIDTH_CELLS,
                mask=_find_step_cells(elevation, self.step_height),
            )
            # The outermost blended cells differ from the terrain by less than a step.
            elevation[ndimage.binary_dilation(is_blended, neighbourhood)] = np.nan
        return elevation[window.slices_in(padded_window)]


def mask_dem_voids(band: RasterBand, name: str, diagnostics: Diagnostics) -> RasterBand:
    """Return `band`, elevations in metres from the file `name`, with its evident voids masked."""
    counts = _count_steps(replace(band, nodata_candidates=()))
    if counts.has_zero_margin:
        band = replace(band, nodata=(*band.nodata, -band.offset / band.scale))
        diagnostics.add_note(
            "nodata-inferred",
            f"{name}: elevations of 0 border the terrain with vertical steps, so they are masked "
            "as undeclared nodata.",
        )
    if counts.void_steps or counts.has_blended_margin or counts.has_blended_high_voids:
        diagnostics.add_note(
            "blended-voids-masked",
            f"{name}: nodata was resampled as elevation before the file was saved. The cells that "
            f"it altered, and all below {MIN_LAND_ELEVATION_M} m, are masked.",
        )
        return BlendedVoidBand(**vars(band), step_height=_get_step_height(band))
    return band


def has_blended_high_voids(band: RasterBand) -> bool:
    """Return whether the values above `band.valid_range` come from a resampled sentinel."""
    return _count_steps(replace(band, nodata_candidates=())).has_blended_high_voids


def _get_step_height(band: RasterBand) -> float:
    return max(MIN_STEP_HEIGHT_M, MIN_STEP_GRADIENT * band.resolution_m)


@lru_cache(maxsize=MAX_CACHED_SCANS)
def _count_steps(band: RasterBand) -> _StepCounts:
    """Scan `band` for steps around cells of 0, below MIN_LAND_ELEVATION_M and above its range."""
    counts = _StepCounts()
    step_height = _get_step_height(band)
    lower, upper = band.valid_range
    for block in replace(band, valid_range=(lower, MAX_VALID_MAGNITUDE)).iter_blocks():
        if (is_high := block > upper).any():
            _count_high_steps(block, is_high, max(step_height, MIN_VOID_STEP_HEIGHT_M), counts)
            block[is_high] = np.nan
        min_elevation = np.fmin.reduce(block, axis=None)
        if min_elevation < MIN_LAND_ELEVATION_M:
            counts.void_steps += _count_void_steps(block, step_height)
        if min_elevation <= 0 and (block == 0).any():
            _count_zero_steps(block, step_height, counts)
    return counts


def _count_void_steps(block: np.ndarray, step_height: float) -> int:
    """Count the cells of `block` that blend a negative sentinel with the terrain."""
    is_low = block < MIN_LAND_ELEVATION_M
    # A sentinel that was never resampled has one value, and is masked as a nodata candidate.
    is_sentinel = np.isin(block, np.array(_LOW_SENTINELS, np.float32))
    is_step = _find_step_cells(block, max(step_height, MIN_VOID_STEP_HEIGHT_M))
    return int((is_low & is_step & ~is_sentinel).sum())


def _count_high_steps(
    block: np.ndarray, is_high: np.ndarray, step_height: float, counts: _StepCounts
) -> None:
    """Add the valid cells beside `is_high`, and the steps among them, to `counts`."""
    is_edge = ndimage.binary_dilation(is_high) & np.isfinite(block) & ~is_high
    # The maximum is the sentinel itself. A step up to it is no evidence of resampling.
    is_step = _find_step_cells(np.where(block == np.nanmax(block), np.nan, block), step_height)
    counts.high_edges += int(is_edge.sum())
    counts.high_steps += int((is_edge & is_step).sum())

    is_near = ndimage.binary_dilation(is_high, iterations=MAX_BLEND_WIDTH_CELLS)
    is_terrain = np.isfinite(block) & ~is_near
    # Without terrain to compare with, the steps are no evidence of a void.
    step_frequency = is_step[is_terrain].mean() if is_terrain.any() else 1
    counts.expected_high_steps += float(is_edge.sum() * step_frequency)
    inner_values = block[ndimage.binary_erosion(is_high, iterations=MAX_BLEND_WIDTH_CELLS)]
    if inner_values.size and np.ptp(inner_values) > MAX_VOID_SPREAD * inner_values.mean():
        counts.has_high_relief = True


def _count_zero_steps(block: np.ndarray, step_height: float, counts: _StepCounts) -> None:
    """Add the edges of the cells of 0 in `block`, looking in four directions, to `counts`."""
    is_zero = block == 0
    for values, zeros in ((block, is_zero), (block.T, is_zero.T)):
        rows, cols = np.nonzero(zeros[:, :-1] != zeros[:, 1:])
        is_zero_first = zeros[rows, cols]
        edge_cols = np.where(is_zero_first, cols + 1, cols)
        inner_cols = np.clip(np.where(is_zero_first, cols + 2, cols - 1), 0, values.shape[1] - 1)
        edge = values[rows, edge_cols]
        is_step = edge > step_height
        counts.zero_edges += int((edge > MIN_LAND_ELEVATION_M).sum())
        counts.zero_steps += int(is_step.sum())
        counts.double_zero_steps += int(
            (np.abs(values[rows, inner_cols] - edge) > step_height).sum()
        )
    sampled_rows = np.where(is_zero[::_BASELINE_ROW_STEP], np.nan, block[::_BASELINE_ROW_STEP])
    differences = np.abs(np.diff(sampled_rows))
    counts.other_edges += int(np.isfinite(differences).sum())
    counts.other_steps += int((differences > step_height).sum())


def _find_step_cells(elevation: np.ndarray, step_height: float) -> np.ndarray:
    """Return a mask of the cells that differ from an adjacent one by over `step_height`."""
    is_step = np.zeros(elevation.shape, bool)
    for values, mask in ((elevation, is_step), (elevation.T, is_step.T)):
        is_large = np.abs(np.diff(values)) > step_height
        mask[:, :-1] |= is_large
        mask[:, 1:] |= is_large
    return is_step

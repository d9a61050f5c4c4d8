"""Co-registration and relative radiometric normalisation of two images."""

import math
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import numpy as np

from landslip.engine.core import Engine
from landslip.engine.grid import Shape, Window, split_into_tiles
from landslip.engine.layers import Layer, read_stack
from landslip.errors import InputError
from landslip.imagery.indices import normalised_difference

# The band indices that every stack of an image pair starts with.
RED = 0
NIR = 1

MAX_SHIFT_CELLS = 3
MIN_SHIFT_SIGNIFICANCE = 8
"""A shift must improve the edge correlation by this multiple of sqrt(cell count)."""
SAMPLE_WINDOW_SHAPE = (256, 256)
MAX_SAMPLE_WINDOWS = 48
MAX_SAMPLE_CELLS = 100_000
MIN_OVERLAP_CELLS = 100

NORMALISATION_ITERATIONS = 10
RELATIVE_NOISE_FLOOR = 0.01
"""As a fraction of the near-infrared value of vegetation."""
MAX_INLIER_RESIDUAL = 3
"""As a multiple of the median residual of vegetation."""
DARK_OBJECT_PERCENTILE = 0.5
DARK_OBJECT_REFLECTANCE = 0.02
VEGETATION_NIR_REFLECTANCE = 0.3


def compute_ndvi(stack: np.ndarray) -> np.ndarray:
    return normalised_difference(stack[NIR], stack[RED])


@dataclass(frozen=True, eq=False)
class NormalisedImage:
    """The bands of one date, read at a `shift` in rows and columns, as `gain * value + offset`."""

    layers: tuple[Layer, ...]
    shift: tuple[int, int] = (0, 0)
    gain: np.ndarray | float = 1.0
    offset: np.ndarray | float = 0.0

    def read(self, window: Window) -> np.ndarray:
        row_shift, col_shift = self.shift
        shifted_window = Window(window.row + row_shift, window.col + col_shift, *window.shape)
        stack = read_stack(self.layers, shifted_window)
        stack *= np.reshape(self.gain, (-1, 1, 1)).astype(np.float32)
        stack += np.reshape(self.offset, (-1, 1, 1)).astype(np.float32)
        return stack


def coregister_images(
    engine: Engine,
    before: NormalisedImage,
    after: NormalisedImage,
    band_names: list[str],
    shape: Shape,
    pair_name: str,
) -> tuple[NormalisedImage, NormalisedImage]:
    """Shift `before` onto `after`, and scale both to approximate reflectance."""
    all_windows = split_into_tiles(shape, SAMPLE_WINDOW_SHAPE)
    overlap_counts = np.array(
        engine.run_tasks(partial(_count_overlap_cells, before, after), all_windows, "Overlap")
    )
    if overlap_counts.sum() < MIN_OVERLAP_CELLS:
        raise InputError(
            f"{pair_name}: {overlap_counts.sum()} cells are cloud-free in both images, but at "
            f"least {MIN_OVERLAP_CELLS} are needed. Use images of the same area with less cloud.",
            code="insufficient-image-overlap",
        )
    usable_indices = np.flatnonzero(overlap_counts >= overlap_counts.max() / 4)
    window_stride = math.ceil(len(usable_indices) / MAX_SAMPLE_WINDOWS)
    sampled_indices = usable_indices[::window_stride]
    windows = [all_windows[index] for index in sampled_indices]

    correlations = engine.run_tasks(partial(_correlate_edges, before, after), windows, "Aligning")
    cell_count = overlap_counts[sampled_indices].sum()
    before = replace(before, shift=_select_shift(np.sum(correlations, axis=0), cell_count))

    cell_stride = math.ceil(sum(window.size for window in windows) / MAX_SAMPLE_CELLS)
    task = partial(_sample_cell_pairs, before, after, cell_stride)
    before_cells, after_cells = np.concatenate(engine.run_tasks(task, windows, "Matching"), axis=2)
    gain, offset = _fit_relative_normalisation(before_cells, after_cells, band_names)
    reflectance_gain, reflectance_offset = _fit_dark_object_scaling(before_cells, band_names)
    return (
        replace(before, gain=reflectance_gain, offset=reflectance_offset),
        replace(
            after,
            gain=gain * reflectance_gain,
            offset=offset * reflectance_gain + reflectance_offset,
        ),
    )


def _fit_relative_normalisation(
    before: np.ndarray, after: np.ndarray, band_names: list[str]
) -> tuple[np.ndarray, np.ndarray]:
    """Return each band's gain and offset from `after` to `before`, both of shape (bands, cells).

    The fit starts from cells that are vegetation on both dates, so that cloud cannot dominate it,
    and is repeated on all its inliers.
    """
    is_vegetation = _select_greenest(before) & _select_greenest(after)
    if not is_vegetation.any():
        is_vegetation = _select_greenest(after)
    vegetation_nir = np.median(before[NIR, is_vegetation])
    gain = np.full(len(before), vegetation_nir / np.median(after[NIR, is_vegetation]))
    offset = np.median(before[:, is_vegetation] - gain[:, None] * after[:, is_vegetation], axis=1)
    noise_floor = RELATIVE_NOISE_FLOOR * vegetation_nir

    for _ in range(NORMALISATION_ITERATIONS):
        residuals = np.abs(before - gain[:, None] * after - offset[:, None])
        median_residuals = np.median(residuals[:, is_vegetation], axis=1, keepdims=True)
        scaled_residuals = (residuals / np.maximum(median_residuals, noise_floor / 4)).max(axis=0)
        threshold = MAX_INLIER_RESIDUAL * max(np.median(scaled_residuals[is_vegetation]), 1)
        is_inlier = scaled_residuals <= threshold
        before_inliers = before[:, is_inlier]
        after_inliers = after[:, is_inlier]
        # The noise floor preserves the gain of a nearly constant band, which noise would decide.
        before_spread = np.hypot(before_inliers.std(axis=1), noise_floor)
        after_spread = np.hypot(after_inliers.std(axis=1), noise_floor / gain)
        gain = before_spread / after_spread
        # Uneven haze inflates the variance of blue and green. Their fitted gains would give cloud
        # the spectrum of soil.
        gain[np.isin(band_names, ("blue", "green"))] = gain[RED]
        offset = before_inliers.mean(axis=1) - gain * after_inliers.mean(axis=1)
    return gain, offset


def _fit_dark_object_scaling(cells: np.ndarray, band_names: list[str]) -> tuple[float, np.ndarray]:
    """Return a gain and band offsets that remove haze and any storage offset from `cells`."""
    dark_values = np.percentile(cells, DARK_OBJECT_PERCENTILE, axis=1)
    # Without water nothing is dark in the infrared, where haze is weaker than in the red.
    is_infrared = np.isin(band_names, ("nir", "swir1"))
    dark_values[is_infrared] = np.minimum(dark_values[is_infrared], dark_values[RED])
    nir_range = np.median(cells[NIR, _select_greenest(cells, percentile=75)]) - dark_values[NIR]
    reflectance_range = VEGETATION_NIR_REFLECTANCE - DARK_OBJECT_REFLECTANCE
    gain = reflectance_range / nir_range if nir_range > 0 else 0.0
    return gain, DARK_OBJECT_REFLECTANCE - gain * dark_values


def _select_greenest(cells: np.ndarray, percentile: float = 50) -> np.ndarray:
    """Return the mask of `cells` whose NDVI is at least its `percentile`."""
    ndvi = np.nan_to_num(compute_ndvi(cells), nan=-1)
    return ndvi >= np.percentile(ndvi, percentile)


def _count_overlap_cells(before: NormalisedImage, after: NormalisedImage, window: Window) -> int:
    return int(np.isfinite(before.layers[NIR].read(window) + after.layers[NIR].read(window)).sum())


def _correlate_edges(before: NormalisedImage, after: NormalisedImage, window: Window) -> np.ndarray:
    """Return, for each row and column shift, the gradient signs that agree minus the others."""
    before_signs = _read_gradient_signs(before, window.pad(MAX_SHIFT_CELLS))
    after_signs = _read_gradient_signs(after, window)
    shift_count = 2 * MAX_SHIFT_CELLS + 1
    correlations = np.empty((shift_count, shift_count), np.int64)
    for row, col in product(range(shift_count), repeat=2):
        shifted_signs = before_signs[:, row : row + window.height, col : col + window.width]
        correlations[row, col] = (shifted_signs * after_signs).sum()
    return correlations


def _read_gradient_signs(image: NormalisedImage, window: Window) -> np.ndarray:
    nir = image.layers[NIR].read(window.pad(1))
    row_gradient = nir[2:, 1:-1] - nir[:-2, 1:-1]
    col_gradient = nir[1:-1, 2:] - nir[1:-1, :-2]
    return np.sign(np.nan_to_num([row_gradient, col_gradient])).astype(np.int8)


def _select_shift(correlations: np.ndarray, cell_count: int) -> tuple[int, int]:
    """Return the best row and column shift if it is significantly better than none."""
    improvement = correlations.max() - correlations[MAX_SHIFT_CELLS, MAX_SHIFT_CELLS]
    if improvement < MIN_SHIFT_SIGNIFICANCE * np.sqrt(cell_count):
        return 0, 0
    row, col = np.unravel_index(correlations.argmax(), correlations.shape)
    return int(row) - MAX_SHIFT_CELLS, int(col) - MAX_SHIFT_CELLS


def _sample_cell_pairs(
    before: NormalisedImage, after: NormalisedImage, stride: int, window: Window
) -> np.ndarray:
    """Return every `stride`th cell that is valid on both dates, as (dates, bands, cells)."""
    pairs = np.stack([before.read(window), after.read(window)]).reshape(2, -1, window.size)
    valid_indices = np.flatnonzero(np.isfinite(pairs).all(axis=(0, 1)))
    return pairs[:, :, valid_indices[::stride]].astype(float)

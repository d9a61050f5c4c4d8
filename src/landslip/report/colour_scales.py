"""Colour scales, which quantise raster values to one byte and colour them, and hillshading."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from matplotlib.colors import to_rgba_array

from landslip.conditioning.terrain import terrain
from landslip.engine.grid import Grid
from landslip.io.palettes import SEQUENTIAL_RAMP, SUSCEPTIBILITY_RAMP, assign_class_colours
from landslip.io.styles import Style
from landslip.report.formatting import format_number
from landslip.report.report_data import ReportData

NODATA_CODE = 255
RAMP_STEP_COUNT = 100
RAMP_QUANTILES = (0.01, 0.99)
MAX_QUANTILE_SAMPLES = 20_000
BIN_COUNT = 4096
HILLSHADE_STRENGTH = 0.25
"""The maximum fraction of brightness removed. More makes a class look like the next higher one."""
SUN_AZIMUTH_DEGREES = 315
SATURATING_ILLUMINATION = 1.3
"""The illumination, relative to flat terrain, at which the hillshade reaches full brightness."""


@dataclass(frozen=True, eq=False)
class ColourScale:
    """A mapping from values to byte codes, with the label and colour of each code."""

    edges: np.ndarray
    """The inclusive upper bound of each code but the last."""
    labels: list[str]
    palette: np.ndarray
    """Red, green and blue bytes for each code."""
    swatches: list[tuple[str, str]]
    """The name and colour of each class; empty for a continuous ramp."""
    end_labels: tuple[str, str] = ("", "")
    unit: str = ""

    def encode_values(self, values: np.ndarray) -> np.ndarray:
        """Return the byte code of each of `values`, with NODATA_CODE for NaN."""
        codes = _search_edges(self.edges.astype(np.float32), values.astype(np.float32, copy=False))
        codes[np.isnan(values)] = NODATA_CODE
        return codes

    def render_image(self, values: np.ndarray, hillshade: np.ndarray | None = None) -> np.ndarray:
        """Return an RGB image of `values`, white at NaN, multiplied by `hillshade` if given."""
        palette = np.full((256, 3), 255, np.uint8)
        palette[: len(self.palette)] = self.palette
        image = palette.take(self.encode_values(values), axis=0)
        if hillshade is not None:
            # By channel, since NumPy is slow to broadcast over a short last axis.
            for channel in np.moveaxis(image, -1, 0):
                channel[:] = channel * hillshade
        return image


def build_colour_scale(style: Style, *rasters: np.ndarray) -> ColourScale:
    """Return one scale in `style` for all `rasters`. A ramp's limits default to RAMP_QUANTILES."""
    if style.classes:
        return _build_categorical_scale(style.classes)
    minimum, maximum = style.limits or _estimate_limits(rasters)
    levels = np.linspace(minimum, maximum, RAMP_STEP_COUNT + 1)
    labels = [format_number(level) for level in levels.round(12)]
    minimum_label = labels[0]
    if any((raster < minimum).any() for raster in rasters):
        minimum_label = f"≤ {minimum_label}"
    maximum_label = labels[-1]
    if any((raster > maximum).any() for raster in rasters):
        maximum_label = f"≥ {maximum_label}"
    labels[-1] += " or more"
    if minimum != 0:
        labels[0] += " or less"
    return ColourScale(
        edges=(levels[1:] + levels[:-1]) / 2,
        labels=labels,
        palette=_sample_ramp(style.ramp or SEQUENTIAL_RAMP, np.linspace(0, 1, len(levels))),
        swatches=[],
        end_labels=(minimum_label, maximum_label),
        unit=style.unit,
    )


def build_susceptibility_scales(
    data: ReportData, model_name: str
) -> tuple[ColourScale, ColourScale]:
    """Return the class scale and the continuous scale of `model_name`.

    They share codes, and every class break is a code edge, so quantising never changes a class.
    """
    breaks = np.array(data.summary["breaks"][model_name], float)
    edges = np.union1d((np.arange(RAMP_STEP_COUNT) + 0.5) / RAMP_STEP_COUNT, breaks)
    midpoints = (np.r_[0, edges] + np.r_[edges, 1]) / 2
    swatches = list(assign_class_colours(data.get_class_names(model_name)).values())
    labels = []
    colours = []
    for midpoint, class_index in zip(midpoints, np.searchsorted(breaks, midpoints), strict=True):
        class_name, colour = swatches[class_index]
        labels.append(f"{class_name} (index {midpoint:.2f})")
        colours.append(colour)
    class_scale = ColourScale(edges, labels, _to_rgb_bytes(to_rgba_array(colours)), swatches[::-1])
    continuous_scale = ColourScale(
        edges,
        labels,
        _sample_ramp(SUSCEPTIBILITY_RAMP, midpoints),
        swatches=[],
        end_labels=("0", "1"),
        unit="index",
    )
    return class_scale, continuous_scale


def build_break_scale(breaks: Sequence[float], swatches: list[tuple[str, str]]) -> ColourScale:
    """Return a scale with one code for each of the ascending `swatches`, divided at `breaks`."""
    names, colours = zip(*swatches, strict=True)
    palette = _to_rgb_bytes(to_rgba_array(colours))
    return ColourScale(np.array(breaks), list(names), palette, swatches[::-1])


def compute_hillshade(elevation: np.ndarray, grid: Grid) -> np.ndarray:
    """Return a brightness factor up to 1 for a north-west sun at 45°; 1 where `elevation` is NaN.

    Matplotlib's LightSource stretches the contrast of each DEM, which would exaggerate low relief.
    """
    derivatives = terrain(elevation, grid.dx, grid.dy)
    slope = np.radians(derivatives["slope"])
    relative_aspect = np.radians(np.nan_to_num(derivatives["aspect"]) - SUN_AZIMUTH_DEGREES)
    illumination = np.cos(slope) + np.sin(slope) * np.cos(relative_aspect)
    brightness = (illumination / SATURATING_ILLUMINATION).clip(0, 1)
    return np.nan_to_num(1 - HILLSHADE_STRENGTH + HILLSHADE_STRENGTH * brightness, nan=1)


def _search_edges(edges: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return `np.searchsorted(edges, values)` as bytes, for float32 arrays; undefined at NaN.

    Values are looked up by equal-width bin, which is several times as fast. Binning preserves
    order, so the result is exact if those that share a bin with an edge get a binary search.
    """
    bin_width = np.ptp(edges) / BIN_COUNT if len(edges) > 0 else 0
    if bin_width == 0:
        return np.searchsorted(edges, values).astype(np.uint8)

    def find_bins(numbers: np.ndarray) -> np.ndarray:
        # The first and last bins take the numbers outside the edges. NaN gets an arbitrary bin.
        with np.errstate(invalid="ignore", over="ignore"):
            return ((numbers - edges[0]) / bin_width + 1).clip(0, BIN_COUNT + 2).astype(np.intp)

    edge_bins = find_bins(edges)
    codes_by_bin = np.searchsorted(edge_bins, np.arange(BIN_COUNT + 3)).astype(np.uint8)
    codes_by_bin[edge_bins] = NODATA_CODE
    codes = codes_by_bin.take(find_bins(values), mode="clip")
    needs_search = codes == NODATA_CODE
    codes[needs_search] = np.searchsorted(edges, values[needs_search])
    return codes


def _build_categorical_scale(classes: dict[int, tuple[str, str]]) -> ColourScale:
    codes = sorted(classes)
    swatches = [classes[code] for code in codes]
    if len(codes) > NODATA_CODE:
        # The classes that do not fit in a byte share the last code.
        codes = codes[:NODATA_CODE]
        swatches = [*swatches[: NODATA_CODE - 1], ("other", "#777777")]
    return replace(build_break_scale(codes[:-1], swatches), swatches=swatches)


def _estimate_limits(rasters: Sequence[np.ndarray]) -> tuple[float, float]:
    samples = np.concatenate(
        [raster.ravel()[:: raster.size // MAX_QUANTILE_SAMPLES + 1] for raster in rasters]
    )
    finite_samples = samples[np.isfinite(samples)]
    if len(finite_samples) == 0:
        return 0.0, 1.0
    minimum, maximum = np.quantile(finite_samples, RAMP_QUANTILES)
    return float(minimum), float(maximum)


def _sample_ramp(ramp: tuple[str, ...], positions: np.ndarray) -> np.ndarray:
    """Interpolate the evenly spaced colours of `ramp` at `positions` from 0 to 1."""
    stops = np.linspace(0, 1, len(ramp))
    channels = [np.interp(positions, stops, channel) for channel in to_rgba_array(ramp).T]
    return _to_rgb_bytes(np.column_stack(channels))


def _to_rgb_bytes(rgba: np.ndarray) -> np.ndarray:
    return (rgba[:, :3] * 255).round().astype(np.uint8)

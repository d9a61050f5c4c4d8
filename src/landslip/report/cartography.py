"""Static maps: small multiples, the study area and the map sheet. Positions are in inches."""

import math
import textwrap
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb

from landslip.assess.classes import classify
from landslip.engine.grid import Grid
from landslip.io.styles import Style
from landslip.report.colour_scales import (
    ColourScale,
    build_colour_scale,
    build_susceptibility_scales,
)
from landslip.report.formatting import format_number
from landslip.report.map_elements import draw_graticule, draw_north_arrow, draw_scale_bar
from landslip.report.model_label import format_model_label
from landslip.report.overlay_drawing import draw_overlays
from landslip.report.overlays import LANDSLIDE_COLOURS
from landslip.report.paper import (
    DPI,
    FIGURE_WIDTH,
    LINE_HEIGHT,
    FigureCanvas,
    LegendEntry,
    compute_colour_scale_height,
    compute_legend_height,
    make_swatch,
)
from landslip.report.report_data import ReportData
from landslip.runout.index import MIN_HIGH_CLASS as MIN_HIGH_RUNOUT_CLASS

A4_SHORT_SIDE = 8.27
A4_LONG_SIDE = 11.69
MIN_LANDSCAPE_ASPECT_RATIO = 1.15
LEGEND_WIDTH = 2.6
MAX_MAP_PANELS = 24
SHADE_STEP = 1 / 128
"""Invisible, but leaves the sheet's map under 256 colours, which halves its PDF's size and time."""
ELEVATION_STYLE = Style("elevation, m", ("#7fb08a", "#e8e3b5", "#cfa97e", "#ffffff"))
DEBRIS_PATH_COLOUR = "#8f9fe0"
DEBRIS_PATH_LABEL = "Lower class, but in a debris path"
LANDSLIDE_MARKERS: dict[str, dict[str, Any]] = {
    "landslide": {"marker": "o", "ms": 2.6},
    "later landslide": {"marker": "^", "ms": 3.4},
}
"""Line2D options by sample role."""
MAX_MARKER_COUNT = 5000
MAX_FULL_SIZE_MARKER_COUNT = 1000
"""Above this count markers are drawn smaller, so that they do not hide the map."""
SMALL_MARKER_OPTIONS: dict[str, Any] = {"ms": 1.3, "mew": 0.15}


class MapPanel(NamedTuple):
    title: str
    values: np.ndarray
    scale: ColourScale


def draw_map_panels(
    panels: Sequence[MapPanel], grid: Grid, hillshade: np.ndarray | None = None
) -> FigureCanvas:
    """Draw `panels` in rows, each with its colour scale, or one scale below if all are equal."""
    column_count = 2 if len(panels) in (1, 2, 4) else 3
    column_width = (FIGURE_WIDTH - 0.1) / column_count
    max_map_width = column_width - 0.15
    map_width, map_height = _fit_map_size(grid, max_map_width, 1.3 * column_width)
    distinct_scales = {
        (tuple(panel.scale.swatches), panel.scale.end_labels, panel.scale.unit) for panel in panels
    }
    has_shared_scale = len(distinct_scales) == 1
    shared_scale_width = FIGURE_WIDTH - 0.2

    row_heights = []
    for start in range(0, len(panels), column_count):
        row_height = map_height + 0.3
        if not has_shared_scale:
            row_height += max(
                compute_colour_scale_height(panel.scale, max_map_width)
                for panel in panels[start : start + column_count]
            )
        row_heights.append(row_height)
    row_edges = np.cumsum([0, *row_heights])
    figure_height = row_edges[-1] + 0.4
    if has_shared_scale:
        figure_height += compute_colour_scale_height(panels[0].scale, shared_scale_width)

    canvas = FigureCanvas(figure_height, is_map=True)
    if hillshade is not None:
        hillshade = _subsample_raster(hillshade, map_width, map_height)
    for index, panel in enumerate(panels):
        row, column = divmod(index, column_count)
        x = 0.1 + column * column_width
        y = row_edges[row] + 0.27
        canvas.draw_text(x, y - 0.03, panel.title, max_map_width, va="bottom")
        image = panel.scale.render_image(
            _subsample_raster(panel.values, map_width, map_height), hillshade
        )
        canvas.draw_image(x, y, map_width, map_height, image)
        if not has_shared_scale:
            canvas.draw_colour_scale(x, y + map_height, max_map_width, panel.scale)
    if has_shared_scale:
        canvas.draw_colour_scale(0.1, row_edges[-1] + 0.05, shared_scale_width, panels[0].scale)
    draw_scale_bar(canvas, 0.1, canvas.height - 0.17, map_width, grid)
    return canvas


def summarise_panels(panels: Sequence[MapPanel]) -> pd.DataFrame:
    """Return the range and mean of each continuous panel, and each class's share of the others."""
    rows: list[tuple[str, str, float]] = []
    for title, values, scale in panels:
        valid_values = values[~np.isnan(values)]
        if len(valid_values) == 0:
            continue
        if scale.swatches:
            counts = np.bincount(scale.encode_values(valid_values), minlength=len(scale.labels))
            for label, count in zip(scale.labels, counts, strict=True):
                rows.append((title, f"share of {label}", count / len(valid_values)))
        else:
            for name, function in (("minimum", np.min), ("mean", np.mean), ("maximum", np.max)):
                rows.append((title, name, function(valid_values)))
    return pd.DataFrame(rows, columns=["map", "statistic", "value"])


def draw_study_area(data: ReportData, hillshade: np.ndarray) -> FigureCanvas:
    """Draw elevation over `hillshade`, with the landslide inventory."""
    scale = build_colour_scale(ELEVATION_STYLE, data.elevation)
    width, height = _fit_map_size(data.grid, FIGURE_WIDTH - 0.6, 4.4)
    canvas = FigureCanvas(height + 1.15, is_map=True)
    image = scale.render_image(data.elevation, hillshade)
    axes = _draw_map_frame(canvas, (0.4, 0.1, width, height), data.grid, image)
    marker_entries = _draw_landslides(axes, data)
    canvas.draw_colour_scale(0.4, height + 0.42, 2, scale)
    canvas.draw_legend(2.7, height + 0.42, 1.8, marker_entries)
    draw_scale_bar(canvas, 0.4, height + 0.97, width, data.grid)
    draw_north_arrow(canvas, FIGURE_WIDTH - 0.25, height + 0.5, data.grid)
    return canvas


def draw_map_sheet(data: ReportData, hillshade: np.ndarray, caveats: Sequence[str]) -> FigureCanvas:
    """Draw the baseline classes and `caveats` on A4, in the orientation that suits the area."""
    grid = data.grid
    baseline = data.baseline
    scale, _ = build_susceptibility_scales(data, baseline.name)
    class_entries = _build_class_legend(data, scale)
    image = scale.render_image(baseline.values, np.ceil(hillshade / SHADE_STEP) * SHADE_STEP)
    is_debris_path = _find_debris_paths(data)
    if is_debris_path.any():
        image[is_debris_path] = np.rint(255 * np.array(to_rgb(DEBRIS_PATH_COLOUR)))
        class_entries.append((DEBRIS_PATH_LABEL, make_swatch(DEBRIS_PATH_COLOUR)))
    overlays = [overlay for overlay in data.overlays if overlay.role != "slope_units"]
    legend_labels = [label for label, _ in class_entries] + [overlay.name for overlay in overlays]
    legend_height = (len(LANDSLIDE_MARKERS) + 2) * LINE_HEIGHT
    legend_height += sum(compute_legend_height([label], LEGEND_WIDTH) for label in legend_labels)

    is_landscape = grid.width * grid.dx > MIN_LANDSCAPE_ASPECT_RATIO * grid.height * grid.dy
    if is_landscape:
        # The legend and the caveats are to the right of the map.
        canvas = FigureCanvas(height=A4_SHORT_SIDE, width=A4_LONG_SIDE)
        max_map_width = 7.7
        width, height = _fit_map_size(grid, max_map_width, 6.5)
        legend_x, legend_y = 8.75, 1.15
        caveats_x, caveats_y = legend_x, legend_y + legend_height + 0.35
        caveat_line_length = 44
    else:
        # They are side by side below the map.
        canvas = FigureCanvas(height=A4_LONG_SIDE, width=A4_SHORT_SIDE)
        max_map_width = 7.0
        width, height = _fit_map_size(grid, max_map_width, 9.5 - np.clip(legend_height, 2.6, 5))
        legend_x, legend_y = 0.75, height + 1.65
        caveats_x, caveats_y = 3.6, legend_y
        caveat_line_length = 72

    _draw_sheet_title(canvas, data)
    box = (0.75 + (max_map_width - width) / 2, 1.15, width, height)
    axes = _draw_map_frame(canvas, box, grid, image)
    entries = class_entries + _draw_landslides(axes, data) + draw_overlays(axes, overlays)

    canvas.draw_text(legend_x, legend_y + 0.05, "Class (share of the area)", weight="bold")
    entry_y = legend_y + LINE_HEIGHT
    for label, symbol in entries:
        canvas.draw_legend(legend_x, entry_y, LEGEND_WIDTH, [(label, symbol)])
        entry_y += compute_legend_height([label], LEGEND_WIDTH)
    legend_bottom = legend_y + legend_height
    draw_scale_bar(canvas, legend_x, legend_bottom, width, grid, max_length=1.5)
    draw_north_arrow(canvas, legend_x + 2.35, legend_bottom - 0.4, grid)

    paragraphs = [
        textwrap.fill(text, caveat_line_length) for text in (*caveats, _describe_grid(data))
    ]
    canvas.draw_text(caveats_x, caveats_y, "\n\n".join(paragraphs), va="top", size=8)
    return canvas


def _find_debris_paths(data: ReportData) -> np.ndarray:
    """Return the baseline's mask of a high runout class outside the high susceptibility classes."""
    baseline = data.baseline
    for preview in data.select_previews("runout"):
        if preview.label == baseline.label:
            runout_classes = classify(preview.values, data.summary["runout"]["breaks"])
            classes = classify(baseline.values, data.summary["breaks"][baseline.name])
            is_lower_class = classes < min(data.summary["high"]["classes"])
            is_high_runout = (runout_classes >= MIN_HIGH_RUNOUT_CLASS) & ~np.isnan(preview.values)
            return is_lower_class & is_high_runout
    return np.zeros(data.grid.shape, bool)


def _build_class_legend(data: ReportData, scale: ColourScale) -> list[LegendEntry]:
    area_fractions = data.tables["classes"]["area_share"][::-1]
    return [
        (f"{name} ({fraction:.0%})", make_swatch(colour))
        for (name, colour), fraction in zip(scale.swatches, area_fractions, strict=True)
    ]


def _draw_sheet_title(canvas: FigureCanvas, data: ReportData) -> None:
    canvas.draw_text(0.5, 0.55, data.summary["title"], canvas.width - 1, size=17)
    baseline = data.baseline
    subtitle = f"Where landslides are likely to start, by the {format_model_label(data.summary)}"
    if baseline.year:
        subtitle += f", in {baseline.year}"
    canvas.draw_text(0.5, 0.88, subtitle, size=10)


def _describe_grid(data: ReportData) -> str:
    output_grid = data.summary["grid"]
    cell_size = " × ".join(map(format_number, output_grid["cell_size"]))
    preview_cell_size = format_number(data.grid.dx)
    return f"Grid: {output_grid['crs']}; cells of {cell_size} m, shown at {preview_cell_size} m."


def _fit_map_size(grid: Grid, max_width: float, max_height: float) -> tuple[float, float]:
    """Return the largest (width, height) within the limits that has the aspect ratio of `grid`."""
    width_metres = grid.width * grid.dx
    height_metres = grid.height * grid.dy
    inches_per_metre = min(max_width / width_metres, max_height / height_metres)
    return width_metres * inches_per_metre, height_metres * inches_per_metre


def _subsample_raster(values: np.ndarray, width: float, height: float) -> np.ndarray:
    """Return the cells of `values` that an image of `width` by `height` inches can show."""
    for axis, length in enumerate((height, width)):
        pixel_count = math.ceil(length * DPI)
        cells_per_pixel = values.shape[axis] / pixel_count
        if cells_per_pixel > 1:
            indices = (np.arange(pixel_count) + 0.5) * cells_per_pixel
            values = values.take(indices.astype(int), axis)
    return values


def _draw_map_frame(
    canvas: FigureCanvas, box: tuple[float, float, float, float], grid: Grid, image: np.ndarray
) -> Axes:
    """Draw `image` and a graticule in `box` (x, y, width, height), and return its axes."""
    west, south, east, north = grid.bounds
    axes = canvas.add_axes(*box)
    canvas.draw_image(*box, image)
    axes.set(xlim=(west, east), ylim=(south, north), zorder=1)
    canvas.draw_frame(axes, is_closed=True)
    draw_graticule(canvas, axes, grid)
    return axes


def _draw_landslides(axes: Axes, data: ReportData) -> list[LegendEntry]:
    legend_entries = []
    for role, colour in LANDSLIDE_COLOURS.items():
        coordinates = data.get_sample_coordinates(role, MAX_MARKER_COUNT)
        if len(coordinates) == 0:
            continue
        marker = dict(LANDSLIDE_MARKERS[role], mfc=colour, mec="black", mew=0.3)
        options: dict[str, Any] = marker
        if len(coordinates) > MAX_FULL_SIZE_MARKER_COUNT:
            options = marker | SMALL_MARKER_OPTIONS
        axes.plot(*coordinates.T, ls="", **options)
        legend_entries.append((role.capitalize(), marker))
    return legend_entries

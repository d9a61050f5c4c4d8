"""Bar, line and correlation charts. Positions are in inches."""

import math
from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from landslip.io.palettes import DIVERGING_RAMP
from landslip.io.styles import Style
from landslip.report.colour_scales import build_colour_scale
from landslip.report.fonts import measure_text, wrap_text
from landslip.report.paper import (
    FIGURE_WIDTH,
    LINE_HEIGHT,
    FigureCanvas,
    LegendEntry,
    compute_legend_height,
    make_swatch,
)

MAX_CHART_ROWS = 40
SERIES_COLOURS = ("#0077bb", "#ee7733", "#117733", "#aa4499", "#332288", "#999933")
DASHED = (0, (4, 1.5))
DOTTED = (0, (1, 1))
LINE_STYLES = ("-", DASHED, DOTTED)
SLOPE_BASELINE_LABEL = "slope alone"
LEGEND_WIDTH = FIGURE_WIDTH - 0.3
BAR_GROUP_FRACTION = 0.76
"""The fraction of a row's height that its bars fill."""
BAR_GROUP_MARGIN = (1 - BAR_GROUP_FRACTION) / 2
MAX_ROW_LABEL_WIDTH = 2.0
ROW_LABEL_LINE_HEIGHT = 0.16
TICK_STEPS = [1, 2, 5, 10]
PLAIN_TICK_EXPONENTS = range(-4, 6)
"""The powers of ten at which tick labels need no scientific notation."""
GRID_OPTIONS: dict[str, Any] = {"color": "#e4e4e4", "lw": 0.8, "zorder": 0}


def bars(
    table: pd.DataFrame, label: str, shades: Sequence[str] = SERIES_COLOURS, stacked: bool = False
) -> FigureCanvas:
    """Draw a horizontal bar chart.

    Args:
        table: One group of bars per row (the first 40), and one series per column. NaN is 0.
        label: The label of the value axis.
        shades: The colours of the series, repeated if necessary.
        stacked: Whether to stack the series instead of grouping them.

    Returns:
        The figure. Its `save(path)` method writes PNG and SVG files.
    """
    table = table.head(MAX_CHART_ROWS)
    row_labels = [wrap_text(name, MAX_ROW_LABEL_WIDTH) for name in table.index]
    series_labels = [str(name) for name in table.columns]
    row_count = len(row_labels)
    values = np.nan_to_num(table.to_numpy(float))
    bars_per_row = 1 if stacked else len(series_labels)
    bar_starts = values.cumsum(axis=1) - values if stacked else np.zeros_like(values)
    bar_ends = bar_starts + values

    top = _compute_top_margin(series_labels)
    left = 0.25 + max(measure_text(line) for lines in row_labels for line in lines)
    row_height = max(0.13 + 0.08 * bars_per_row, ROW_LABEL_LINE_HEIGHT * max(map(len, row_labels)))
    canvas = FigureCanvas(top + row_height * row_count + 0.6)
    axes = canvas.add_axes(left, top + 0.05, FIGURE_WIDTH - left - 0.25, row_height * row_count)

    legend_entries = []
    for column, (series_label, colour) in enumerate(zip(series_labels, cycle(shades))):
        offset = BAR_GROUP_FRACTION * (column % bars_per_row) / bars_per_row
        bar_tops = np.arange(row_count) + BAR_GROUP_MARGIN + offset
        bar_bottoms = bar_tops + BAR_GROUP_FRACTION / bars_per_row
        _draw_rectangles(
            axes, bar_starts[:, column], bar_ends[:, column], bar_tops, bar_bottoms, colour
        )
        legend_entries.append((series_label, make_swatch(colour)))
    for row, lines in enumerate(row_labels):
        y = top + 0.05 + (row + 0.5) * row_height
        canvas.draw_text(left - 0.07, y, "\n".join(lines), ha="right")

    axes.set(ylim=(row_count, 0), xlim=_pad_limits(values.min(), bar_ends.max()))
    _annotate_axes(canvas, axes, label, legend_entries, is_integer=not (values % 1).any())
    return canvas


def draw_lines(
    curves: Mapping[str, pd.DataFrame], x_label: str, y_label: str, axis_limit: float | None = None
) -> FigureCanvas:
    """Plot the second column of each of `curves` against its first.

    With `axis_limit`, both axes span 0 to that value and the diagonal is drawn.
    """
    top = _compute_top_margin(list(curves))
    canvas = FigureCanvas(top + 3.3)
    axes = canvas.add_axes(0.75, top + 0.05, FIGURE_WIDTH - 1, 2.7)
    legend_entries = []
    for index, (label, curve) in enumerate(curves.items()):
        style_index, colour_index = divmod(index, len(SERIES_COLOURS))
        line_options: dict[str, Any] = {
            "color": SERIES_COLOURS[colour_index],
            "ls": LINE_STYLES[style_index % len(LINE_STYLES)],
            "lw": 1.4,
        }
        if label.startswith(SLOPE_BASELINE_LABEL):
            line_options |= {"color": "black", "ls": DASHED}
        axes.plot(*curve.to_numpy(float).T, **line_options)
        legend_entries.append((label, line_options))
    if axis_limit is not None:
        axes.plot([0, axis_limit], [0, axis_limit], color="#aaaaaa", lw=0.8, zorder=1)
        axes.set(xlim=(0, axis_limit), ylim=(0, axis_limit * 1.01))
    ticks, tick_labels = _compute_ticks(axes.get_ylim())
    canvas.draw_y_ticks(axes, ticks, tick_labels, va="center_baseline")
    _draw_grid_lines(axes, ticks, is_vertical=False)
    canvas.draw_text(0.13, top + 1.4, y_label, rotation=90, ha="center")
    _annotate_axes(canvas, axes, x_label, legend_entries)
    return canvas


def draw_correlation_matrix(matrix: pd.DataFrame) -> FigureCanvas:
    """Draw the square `matrix` as a heat map, with named rows and numbered columns."""
    matrix = matrix.iloc[:MAX_CHART_ROWS, :MAX_CHART_ROWS]
    labels = [f"{name}  {number}" for number, name in enumerate(matrix.index, 1)]
    factor_count = len(labels)
    label_width = min(max(measure_text(label, 7.5) for label in labels), MAX_ROW_LABEL_WIDTH)
    left = 0.2 + label_width
    width = min(FIGURE_WIDTH - left - 0.1, 0.3 * factor_count)
    row_height = max(width / factor_count, 0.115)
    height = row_height * factor_count

    canvas = FigureCanvas(height + 0.75)
    scale = build_colour_scale(Style("Pearson's r", DIVERGING_RAMP, (-1, 1)))
    canvas.draw_image(left, 0.1, width, height, scale.render_image(matrix.to_numpy(float)))
    tick_interval = 1 if factor_count < 15 else 5
    for index, label in enumerate(labels):
        y = 0.1 + (index + 0.5) * row_height
        canvas.draw_text(left - 0.05, y, label, label_width + 0.05, ha="right", size=7.5)
        if (index + 1) % tick_interval == 0:
            x = left + (index + 0.5) * width / factor_count
            canvas.draw_text(x, height + LINE_HEIGHT, str(index + 1), ha="center", size=7.5)
    canvas.draw_colour_scale(left, canvas.height - 0.4, 2.5, scale)
    return canvas


def _compute_top_margin(series_labels: Sequence[str]) -> float:
    """Return the space above the axes, which contains a legend if there are several series."""
    if len(series_labels) > 1:
        return 0.1 + compute_legend_height(series_labels, LEGEND_WIDTH)
    return 0.1


def _draw_rectangles(
    axes: Axes,
    left: np.ndarray,
    right: np.ndarray,
    top: np.ndarray,
    bottom: np.ndarray,
    colour: str,
) -> None:
    # One collection draws faster than Axes.barh, which creates an artist per bar.
    corner_x = np.column_stack([left, right, right, left])
    corner_y = np.column_stack([top, top, bottom, bottom])
    vertices = np.dstack([corner_x, corner_y])
    axes.add_collection(PolyCollection(list(vertices), fc=colour, ec="#666666", lw=0.3))


def _pad_limits(minimum: float, maximum: float) -> tuple[float, float]:
    """Return axis limits that contain 0, `minimum` and `maximum`, with a margin."""
    minimum = min(minimum, 0)
    if maximum > 0:
        upper_limit = maximum * 1.03
    elif minimum < 0:
        upper_limit = -minimum / 30
    else:
        upper_limit = 1
    return minimum * 1.03, upper_limit


def _compute_ticks(
    limits: tuple[float, float], is_integer: bool = False
) -> tuple[np.ndarray, list[str]]:
    """Return round values within `limits`, and their labels."""
    minimum, maximum = limits
    ticks = np.asarray(MaxNLocator(6, steps=TICK_STEPS, integer=is_integer).tick_values(*limits))
    step = ticks[1] - ticks[0]
    tolerance = 1e-9 * step
    ticks = ticks[(ticks >= minimum - tolerance) & (ticks <= maximum + tolerance)]
    exponent = math.floor(math.log10(np.abs(ticks).max()))
    if exponent in PLAIN_TICK_EXPONENTS:
        decimal_count = max(-math.floor(math.log10(step + tolerance)), 0)
        labels = [f"{tick:z.{decimal_count}f}" for tick in ticks]
    else:
        labels = [f"{tick / 10**exponent:g}e{exponent}" if tick else "0" for tick in ticks]
    return ticks, [label.replace("-", "−") for label in labels]


def _draw_grid_lines(axes: Axes, ticks: np.ndarray, is_vertical: bool) -> None:
    # One line with gaps draws faster than a line for each tick.
    values = np.repeat(ticks, 3)
    fractions = np.tile([0, 1, np.nan], len(ticks))
    if is_vertical:
        line = Line2D(values, fractions, transform=axes.get_xaxis_transform(), **GRID_OPTIONS)
    else:
        line = Line2D(fractions, values, transform=axes.get_yaxis_transform(), **GRID_OPTIONS)
    axes.add_artist(line)


def _annotate_axes(
    canvas: FigureCanvas,
    axes: Axes,
    x_label: str,
    legend_entries: Sequence[LegendEntry],
    is_integer: bool = False,
) -> None:
    ticks, tick_labels = _compute_ticks(axes.get_xlim(), is_integer)
    canvas.draw_x_ticks(axes, ticks, tick_labels)
    _draw_grid_lines(axes, ticks, is_vertical=True)
    canvas.draw_frame(axes)
    axes_centre = axes.get_position().intervalx.mean() * FIGURE_WIDTH
    max_label_width = FIGURE_WIDTH - 0.2
    label_width = min(measure_text(x_label), max_label_width)
    label_centre = min(axes_centre, FIGURE_WIDTH - 0.1 - label_width / 2)
    canvas.draw_text(label_centre, canvas.height - 0.15, x_label, max_label_width, ha="center")
    if len(legend_entries) > 1:
        canvas.draw_legend(0.15, 0.05, LEGEND_WIDTH, legend_entries)

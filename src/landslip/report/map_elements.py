"""The graticule, scale bar and north arrow of a static map. Positions are in inches."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from landslip.engine.grid import Grid
from landslip.io.crs import make_point_grid, wrap_longitude
from landslip.report.geographic import to_geographic
from landslip.report.paper import DPI, FigureCanvas

GRATICULE_MESH_SIZE = 12
GRATICULE_SPACING = 0.8
TICK_LABEL_MARGIN = 0.15
"""Ticks nearer than this to a corner are dropped, since their labels would leave the figure."""
NORTH_ARROW_VERTICES = np.array([-0.15, 0.15, 0.05 + 0.05j, 0.15, 0.05 - 0.05j])
"""An arrow along the real axis, so that a complex multiplication rotates it."""


def draw_graticule(canvas: FigureCanvas, axes: Axes, grid: Grid) -> None:
    """Draw meridians and parallels, or grid lines in metres if `grid` is not georeferenced."""
    x, y = make_point_grid(grid.bounds, GRATICULE_MESH_SIZE)
    geographic = to_geographic(grid, x, y)
    x_values, y_values = (x, y) if geographic is None else geographic
    width, height = axes.bbox.width / DPI, axes.bbox.height / DPI

    def draw_isolines(values: np.ndarray, length: float) -> np.ndarray:
        line_count = max(int(length / GRATICULE_SPACING), 2)
        locator = MaxNLocator(line_count, steps=[1, 2, 5, 10])
        levels = np.asarray(locator.tick_values(values.min(), values.max()))
        axes.contour(x, y, values, levels, colors="#33333366", linewidths=0.4, linestyles="-")
        return levels

    def format_levels(levels: np.ndarray, hemispheres: str) -> list[str]:
        if geographic is None:
            return [f"{level * grid.unit:,.0f} m" for level in levels]
        return [_format_degrees(level, hemispheres) for level in levels]

    levels, ticks = _find_crossings(draw_isolines(x_values, width), x_values[0], x[0], width)
    canvas.draw_x_ticks(axes, ticks, format_levels(levels, "EW"), size=8)
    levels, ticks = _find_crossings(
        draw_isolines(y_values, height), y_values[:, 0], y[:, 0], height
    )
    canvas.draw_y_ticks(axes, ticks, format_levels(levels, "NS"), size=8, rotation=90)


def draw_scale_bar(
    canvas: FigureCanvas, x: float, y: float, map_width: float, grid: Grid, max_length: float = 1.2
) -> None:
    """Draw the longest round distance within `max_length`, for `grid` drawn `map_width` wide."""
    metres_per_inch = grid.width * grid.dx / map_width
    max_metres = metres_per_inch * max_length
    magnitude = 10 ** math.floor(math.log10(max_metres))
    metres = max(step * magnitude for step in (1, 2, 5) if step * magnitude <= max_metres)
    right = x + metres / metres_per_inch
    tick_top = y - 0.05
    canvas.draw_line([x, x, right, right], [tick_top, y, y, tick_top], color="black", lw=1)
    label = f"{metres / 1000:g} km" if metres >= 1000 else f"{metres:g} m"
    canvas.draw_text(right + 0.06, y - 0.02, label)


def draw_north_arrow(canvas: FigureCanvas, x: float, y: float, grid: Grid) -> None:
    """Draw an arrow towards true north at the centre of `grid`; it may differ from grid north."""
    centre_x, centre_y = np.mean(np.reshape(grid.bounds, (2, 2)), axis=0)
    # True north is the gradient of latitude, estimated by unit steps in x and y.
    geographic = to_geographic(grid, centre_x + np.array([0, 1, 0]), centre_y + np.array([0, 0, 1]))
    if geographic is None:
        gradient_x, gradient_y = 0, 1
    else:
        latitude = geographic[1]
        gradient_x, gradient_y = latitude[1:] - latitude[0]
    # The canvas's y axis points down.
    direction = complex(gradient_x, -gradient_y) / math.hypot(gradient_x, gradient_y)
    centre = complex(x, y + 0.25)
    vertices = centre + direction * NORTH_ARROW_VERTICES
    canvas.draw_line(vertices.real, vertices.imag, color="black", lw=1.2)
    label_position = centre + 0.25 * direction
    canvas.draw_text(label_position.real, label_position.imag, "N", ha="center")


def _find_crossings(
    levels: np.ndarray, edge_values: np.ndarray, edge_positions: np.ndarray, length: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the `levels` that cross an edge of the map of `length` inches, and where they do."""
    margin = np.ptp(edge_values) * TICK_LABEL_MARGIN / length
    levels = levels[(levels > edge_values.min() + margin) & (levels < edge_values.max() - margin)]
    order = edge_values.argsort()
    return levels, np.interp(levels, edge_values[order], edge_positions[order])


def _format_degrees(degrees: float, hemispheres: str) -> str:
    """Return a label such as "108.3°E"; `hemispheres` is "EW" or "NS"."""
    degrees = round(float(wrap_longitude(degrees)), 6)
    positive_suffix, negative_suffix = hemispheres[0], hemispheres[1]
    return f"{abs(degrees):.8g}°{negative_suffix if degrees < 0 else positive_suffix}"

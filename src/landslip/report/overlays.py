"""Vector layers for the interactive map and the map sheet."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import cycle
from typing import Literal

import numpy as np
import pandas as pd
import shapely

from landslip.engine.grid import Grid

Role = Literal["zones", "features", "slope_units", "landslides"]
Bounds = tuple[float, float, float, float]
"""West, south, east and north, in the CRS of the grid."""

MAX_FEATURE_COUNT = 20_000
MAX_VERTEX_COUNT = 250_000
FEATURE_COST = 2
"""What a feature adds to the size of the page besides its vertices, in vertices."""
TOLERANCE_CELLS = {"zones": 0.25, "features": 0.25, "slope_units": 1.0}
ROLE_COLOURS = {"zones": "#111111", "slope_units": "#555555"}
FEATURE_COLOURS = ("#6a1b9a", "#00695c", "#e6007e", "#1a237e", "#558b2f")
LANDSLIDE_COLOURS = {"landslide": "#33ddff", "later landslide": "#ffffff"}
"""By sample role."""
WATER_PATTERN = r"river|stream|water|lake"
WATER_COLOUR = "#0077dd"


@dataclass(frozen=True, eq=False)
class Overlay:
    """Labelled geometries in the CRS of the grid, the most important first."""

    name: str
    role: Role
    geometries: np.ndarray
    labels: np.ndarray
    """The name of each feature, or an empty string."""
    is_partial: bool = False
    """Whether features were omitted to bound the size of the page."""

    def find_bounds(self) -> dict[str, Bounds]:
        """Return the bounds of the features that share each label."""
        bounds = pd.DataFrame(shapely.bounds(self.geometries)).groupby(self.labels)
        merged = bounds.agg({0: "min", 1: "min", 2: "max", 3: "max"})
        return dict(zip(merged.index, map(tuple, merged.to_numpy().tolist()), strict=True))


def assign_overlay_colours(overlays: Sequence[Overlay]) -> list[str]:
    """Return a colour for each of `overlays` that stands out from the susceptibility ramp."""
    colours = cycle(FEATURE_COLOURS)
    return [
        WATER_COLOUR
        if re.search(WATER_PATTERN, overlay.name, re.IGNORECASE)
        else ROLE_COLOURS.get(overlay.role) or next(colours)
        for overlay in overlays
    ]


def generalise_overlays(overlays: Sequence[Overlay], grid: Grid) -> list[Overlay]:
    """Clip and simplify `overlays` for display on `grid`, within MAX_VERTEX_COUNT in total."""
    generalised = [_generalise_overlay(overlay, grid) for overlay in overlays]
    costs = [
        shapely.get_num_coordinates(overlay.geometries) + FEATURE_COST for overlay in generalised
    ]
    # The smallest go first, so that what they leave of their budget passes to the larger ones.
    budget = MAX_VERTEX_COUNT
    order = np.argsort([cost.sum() for cost in costs])
    for position, index in enumerate(order):
        is_selected = costs[index].cumsum() <= budget / (len(order) - position)
        budget -= costs[index][is_selected].sum()
        overlay = generalised[index]
        generalised[index] = replace(
            overlay,
            geometries=overlay.geometries[is_selected],
            labels=overlay.labels[is_selected],
            is_partial=overlay.is_partial or not is_selected.all(),
        )
    return [overlay for overlay in generalised if len(overlay.geometries) > 0]


def _generalise_overlay(overlay: Overlay, grid: Grid) -> Overlay:
    west, south, east, north = grid.bounds
    min_x, min_y, max_x, max_y = shapely.bounds(overlay.geometries).T
    is_near = (max_x >= west) & (min_x <= east) & (max_y >= south) & (min_y <= north)
    indices = np.flatnonzero(is_near)[:MAX_FEATURE_COUNT]
    cell_size = grid.transform.a
    geometries = overlay.geometries[indices]
    extents = np.maximum(max_x - min_x, max_y - min_y)[indices]
    is_small = (shapely.get_dimensions(geometries) == 2) & (extents < 2 * cell_size)
    geometries[is_small] = shapely.centroid(geometries[is_small])

    extent = shapely.box(*grid.bounds).buffer(cell_size, join_style="mitre")
    geometries = shapely.clip_by_rect(geometries, *extent.bounds)
    geometries = shapely.simplify(geometries, TOLERANCE_CELLS[overlay.role] * cell_size)
    is_visible = ~shapely.is_empty(geometries)
    return replace(
        overlay,
        geometries=geometries[is_visible],
        labels=overlay.labels[indices][is_visible],
        is_partial=bool(is_near.sum() > MAX_FEATURE_COUNT),
    )

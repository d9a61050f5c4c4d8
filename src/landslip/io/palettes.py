"""Colour-blind-safe palettes shared by the rasters, the figures and the report."""

import colorsys
import re
from collections.abc import Iterator
from itertools import count

import numpy as np

SUSCEPTIBILITY_RAMP = ("#fff7d6", "#fed98e", "#fe9929", "#cc4c02", "#662506")
RUNOUT_RAMP = ("#f2f0f7", "#cbc9e2", "#9e9ac8", "#756bb1", "#3f007d")
DIVERGING_RAMP = ("#2166ac", "#92c5de", "#f7f7f7", "#f4a582", "#b2182b")
VIRIDIS = ("#440154", "#3b528b", "#21918c", "#5ec962", "#fde725")
SEQUENTIAL_RAMP = VIRIDIS[::-1]
APPLICABILITY_CLASSES = {
    0: ("Outside what the model has seen", "#aa4499"),
    1: ("Inside", "#eeeeee"),
}
CATEGORICAL_PALETTE = (
    "#332288",
    "#88ccee",
    "#44aa99",
    "#117733",
    "#999933",
    "#ddcc77",
    "#cc6677",
    "#882255",
    "#aa4499",
    "#777777",
    "#ee7733",
    "#0077bb",
    "#222222",
    "#ffaabb",
    "#bbcc33",
    "#cc3311",
    "#dddddd",
    "#663300",
)
GOLDEN_RATIO = (1 + 5**0.5) / 2
LAND_COVER_COLOURS = {
    r"\b(forest|wood|tree)": "#117733",
    r"water|stream|river|lake": "#0077bb",
    r"^settle|urban|built|village": "#882255",
    r"crop|field|agri|farm": "#ddcc77",
    r"grass|pasture|shrub|scrub": "#999933",
}
"""Conventional colours, keyed by a regular expression for the class name."""


def assign_class_colours(names: list[str]) -> dict[int, tuple[str, str]]:
    """Return (name, colour) by code from 1, for susceptibility class `names` in ascending order."""
    # A Matplotlib colormap would quantise the ramp to 256 levels and shift the colours.
    ramp_rgb = np.array([list(bytes.fromhex(colour[1:])) for colour in SUSCEPTIBILITY_RAMP])
    stops = np.arange(len(SUSCEPTIBILITY_RAMP))
    positions = np.linspace(0, stops[-1], len(names))
    class_rgb = np.transpose([np.interp(positions, stops, channel) for channel in ramp_rgb.T])
    colours = [f"#{bytes(rgb.round().astype(np.uint8)).hex()}" for rgb in class_rgb]
    return dict(enumerate(zip(names, colours, strict=True), start=1))


def assign_categorical_colours(classes: dict[int, str]) -> dict[int, tuple[str, str]]:
    """Return (name, colour) by code, for unordered `classes` given as names by code.

    The first class that matches a pattern of LAND_COVER_COLOURS takes that colour.
    """
    conventional_colours: dict[int, str] = {}
    for pattern, colour in LAND_COVER_COLOURS.items():
        for code, name in classes.items():
            if code not in conventional_colours and re.search(pattern, name, re.IGNORECASE):
                conventional_colours[code] = colour
                break
    unused_colours = (
        colour for colour in _iter_distinct_colours() if colour not in conventional_colours.values()
    )
    return {
        code: (name, conventional_colours.get(code) or next(unused_colours))
        for code, name in classes.items()
    }


def _iter_distinct_colours() -> Iterator[str]:
    """Yield CATEGORICAL_PALETTE, and then colours of evenly spread hue."""
    yield from CATEGORICAL_PALETTE
    for index in count():
        rgb = colorsys.hls_to_rgb(index / GOLDEN_RATIO % 1, 0.35 + 0.17 * (index % 3), 0.65)
        yield f"#{bytes(round(255 * channel) for channel in rgb).hex()}"

"""The raster layers of the interactive map, each with its colour scale."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from landslip.io.palettes import RUNOUT_RAMP
from landslip.io.styles import Style
from landslip.report.colour_scales import (
    ColourScale,
    build_break_scale,
    build_colour_scale,
    build_susceptibility_scales,
)
from landslip.report.labels import format_factor_name
from landslip.report.report_data import Preview, ReportData
from landslip.runout.index import CLASS_NAMES as RUNOUT_CLASS_NAMES
from landslip.study.names import LANDUSE

LAYER_TEXTS = {
    "classes": ("Where landslides start", "The higher the class, the likelier a landslide."),
    "runout": ("Where debris goes", "The higher the class, the likelier debris is to arrive."),
    "newly_high": ("Newly prone ground", "Ground that enters or leaves the high classes."),
    "change": ("Change of index", "Red is rated higher than on the latest map, and blue lower."),
    "change_landuse": ("Change due to land use", "The part of the change that land use causes."),
    "change_rainfall": ("Change due to rainfall", "The part of the change that rainfall causes."),
    "change_plan": ("Change due to replaced layers", "The part that the scenario's files cause."),
    LANDUSE: ("Land use", "Observed, or forecast with any zoning plan applied."),
    "susceptibility": ("Susceptibility index", "From 0 to 1. It is not a probability."),
    "leading_factor": ("Leading factor", "The group of factors that raises the index most."),
    "uncertainty": ("Uncertainty", "How much the index varies between fits to resampled data."),
    "applicability": ("Unfamiliar conditions", "Outside the model's experience, it extrapolates."),
}
"""The title and description of each kind of layer, in menu order."""
NEWLY_HIGH_STYLE = Style(
    classes={
        0: ("Not prone", "#f2f2f2"),
        1: ("No longer prone", "#2166ac"),
        2: ("Newly prone", "#d7191c"),
        3: ("Already prone", "#fdc980"),
    }
)
CHANGE_LIMIT_STEP = 0.05


class MapLayer(NamedTuple):
    preview: Preview
    scale_name: str


def list_map_layers(data: ReportData) -> tuple[list[MapLayer], dict[str, ColourScale]]:
    """Return the layers, and their scales by name. "classes/MODEL" recolours a susceptibility."""
    previews = [
        *(
            preview
            for preview in data.previews
            if preview.kind in LAYER_TEXTS and not np.isnan(preview.values).all()
        ),
        *_iter_newly_high(data),
        *(replace(preview, kind=LANDUSE) for preview in data.list_factor_by_period(LANDUSE)),
    ]
    change_limit = _compute_change_limit(previews)
    layers = []
    scales = {}
    for preview in previews:
        name = f"{preview.kind}/{preview.name}"
        layers.append(MapLayer(preview, name))
        if name in scales:
            continue
        if preview.kind == "susceptibility":
            class_scale, scales[name] = build_susceptibility_scales(data, preview.name)
            scales[f"classes/{preview.name}"] = class_scale
        elif preview.kind == "runout":
            swatches = list(zip(RUNOUT_CLASS_NAMES, RUNOUT_RAMP, strict=True))
            scales[name] = build_break_scale(data.summary["runout"]["breaks"], swatches)
        elif preview.kind.startswith("change"):
            style = replace(preview.style, limits=(-change_limit, change_limit))
            scales[name] = build_colour_scale(style)
        elif preview.kind == "leading_factor":
            classes = {
                code: (format_factor_name(group), colour)
                for code, (group, colour) in (preview.style.classes or {}).items()
            }
            scales[name] = build_colour_scale(replace(preview.style, classes=classes))
        else:
            scales[name] = build_colour_scale(preview.style, preview.values)
    return layers, scales


def _compute_change_limit(previews: list[Preview]) -> float:
    """Return one limit that spans every change layer, so that scenarios can be compared."""
    magnitudes = [
        np.fmax.reduce(np.abs(preview.values), axis=None, initial=0)
        for preview in previews
        if preview.kind.startswith("change")
    ]
    step_count = math.ceil(max(magnitudes, default=0) / CHANGE_LIMIT_STEP)
    return max(step_count, 1) * CHANGE_LIMIT_STEP


def _iter_newly_high(data: ReportData) -> Iterator[Preview]:
    baseline = data.baseline
    breaks = data.summary["breaks"][baseline.name]
    # A map without distinct values has one class, which counts as high.
    threshold = np.float32([-1, *breaks][min(data.summary["high"]["classes"]) - 1])
    was_high = baseline.values > threshold
    for preview in data.select_previews("susceptibility", baseline.name):
        if not preview.is_observed:
            codes = (2 * (preview.values > threshold) + was_high).astype(np.float32)
            codes[np.isnan(preview.values)] = np.nan
            yield replace(preview, kind="newly_high", values=codes, style=NEWLY_HIGH_STYLE)

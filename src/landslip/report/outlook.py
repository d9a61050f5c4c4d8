"""The sections about other years and scenarios: change, land use and rainfall."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from landslip.engine.grid import M2_PER_KM2
from landslip.report import charts
from landslip.report.cartography import MAX_MAP_PANELS, MapPanel, draw_map_panels, summarise_panels
from landslip.report.colour_scales import build_colour_scale, build_susceptibility_scales
from landslip.report.evidence import build_class_area_chart
from landslip.report.labels import CAUSE_LABELS, PERIOD
from landslip.report.report_data import ReportData, label_scenarios
from landslip.report.sections import (
    Chart,
    Listing,
    SectionItem,
    build_listings,
    flatten_pivot,
    pivot_table,
)
from landslip.study.names import LANDUSE, RAINFALL

MAX_MAPPED_MODELS = 5
"""With more models, only the recommended one gets static maps. The interactive map has all."""


def build_change_section(data: ReportData, hillshade: np.ndarray) -> Iterator[SectionItem]:
    """Yield the susceptibility by year and its attribution; nothing if one year was mapped."""
    recommended_model = data.baseline.name
    if len(data.select_previews("susceptibility", recommended_model)) < 2:
        return
    areas = _add_periods(data.tables["class_areas"])
    yield from _build_year_maps(data, areas, hillshade)
    recommended_areas = areas[areas["model"] == recommended_model]
    yield build_class_area_chart(
        data, recommended_areas, PERIOD, "class_areas_by_year", "Class areas by year"
    )
    if "attribution" in data.tables:
        yield from _build_attribution(data.tables["attribution"])
    row_keys = [PERIOD, "model"] if len(data.summary["models"]) > 1 else [PERIOD]
    table = flatten_pivot(pivot_table(areas, row_keys, "name", "area_km2"))
    yield Listing("class_areas_by_year", "Class areas by year", "In km².", table)
    yield _build_class_change_listing(data)
    yield from build_listings(
        data,
        climate=("Rainfall in each climate model", "The maps use the median of the models."),
        climate_spread=("Prone ground under each climate model", "As a share of the area."),
    )


def build_landuse_rainfall_section(data: ReportData) -> Iterator[SectionItem]:
    """Yield the maps of land use and rainfall by year, and the land-change tables."""
    for name, title in ((LANDUSE, "Land use by year"), (RAINFALL, "Rainfall by year")):
        previews = data.select_previews("factor", name)[-MAX_MAP_PANELS:]
        if len(previews) < 2:
            continue
        scale = build_colour_scale(previews[-1].style, *(preview.values for preview in previews))
        panels = [MapPanel(preview.label, preview.values, scale) for preview in previews]
        canvas = draw_map_panels(panels, data.grid)
        caption = "Each layer is shown once, under a year that was mapped with it."
        yield Chart(f"{name}_maps", title, caption, canvas, summarise_panels(panels))
    yield from _build_landuse_change(data)
    if "landuse_areas" in data.tables:
        yield from _build_observed_land_change(data.tables)
    yield from build_listings(
        data,
        landuse_gains_losses=("Gains and losses by period", "Between the observed maps."),
        landuse_drivers=("Drivers of land use", "Against the later class, and against change."),
        landuse_hindcast=("Hindcast", "The last map, forecast from the earlier ones; in cells."),
        landuse_demand=("The trend's forecast", "Before any zoning plan is applied."),
    )


def _add_periods(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(**{PERIOD: label_scenarios(table)})


def _build_year_maps(
    data: ReportData, areas: pd.DataFrame, hillshade: np.ndarray
) -> Iterator[Chart]:
    recommended_model = data.baseline.name
    model_names = data.summary["models"]
    if len(model_names) > MAX_MAPPED_MODELS:
        model_names = [recommended_model]
    for number, model_name in enumerate(model_names, start=1):
        class_scale, _ = build_susceptibility_scales(data, model_name)
        previews = data.select_previews("susceptibility", model_name)[-MAX_MAP_PANELS:]
        panels = [MapPanel(preview.label, preview.values, class_scale) for preview in previews]
        model_areas = areas[areas["model"] == model_name]
        yield Chart(
            "year_maps" if model_name == recommended_model else f"year_maps_{number}",
            f"Classes by year, from the {model_name} model",
            "The breaks are the same every year.",
            draw_map_panels(panels, data.grid, hillshade),
            flatten_pivot(pivot_table(model_areas, [PERIOD], "name", "area_km2")),
        )


def _build_attribution(attribution: pd.DataFrame) -> Iterator[SectionItem]:
    pivot = pivot_table(_add_periods(attribution), [PERIOD], "cause", "high_area_change_km2")
    causes = [cause for cause in CAUSE_LABELS if cause in pivot]
    pivot = pivot[causes].rename(columns=CAUSE_LABELS)
    table = flatten_pivot(pivot.sort_values("Total", ascending=False))
    title = "What causes the change"
    caption = "The change of prone ground from the latest map, in km². The causes sum to the total."
    if "plan" in causes:
        caption += " Replaced layers are those that the scenario's definition names."
    canvas = charts.bars(pivot, "Change of prone ground (km²)")
    yield Chart("attribution", title, caption, canvas, table)
    yield Listing("attribution", title, caption, table)


def _build_class_change_listing(data: ReportData) -> Listing:
    class_names = dict(enumerate(data.get_class_names(data.baseline.name), start=1))
    transitions = _add_periods(data.tables["class_change"])
    transitions = transitions.assign(
        latest_class=transitions["class_today"].map(class_names),
        scenario_class=transitions["class_then"].map(class_names),
    )
    pivot = pivot_table(transitions, [PERIOD, "latest_class"], "scenario_class", "area_km2")
    caption = "The km² in the row's class on the latest map, and the column's class in that year."
    return Listing("class_change", "From class to class", caption, flatten_pivot(pivot))


def _build_landuse_change(data: ReportData) -> Iterator[SectionItem]:
    """Yield each class's net change in every mapped period, zoning included."""
    previews = data.list_factor_by_period(LANDUSE)
    if len(data.select_previews("factor", LANDUSE)) < 2:
        return
    scale = build_colour_scale(previews[-1].style)
    areas = {}
    for preview in previews:
        counts = np.bincount(scale.encode_values(preview.values).ravel(), minlength=256)
        areas[preview.label] = counts[: len(scale.labels)] * data.grid.cell_area / M2_PER_KM2
    table = pd.DataFrame(areas, scale.labels).T.rename_axis(PERIOD)
    caption = "In km², with any zoning plan applied."
    if data.grid.dx > data.summary["grid"]["cell_size"][0]:
        caption += " Estimated from a regular sample of the cells."
    changes = (table - table.loc[data.baseline.label]).drop(data.baseline.label)
    colours = [colour for _, colour in scale.swatches]
    canvas = charts.bars(changes, f"Difference from {data.baseline.label} (km²)", colours)
    yield Chart(
        "landuse_scenarios",
        "Land use against the latest map",
        caption,
        canvas,
        flatten_pivot(changes),
    )
    yield Listing("landuse_by_year", "Land use by year", caption, flatten_pivot(table))


def _build_observed_land_change(tables: dict[str, pd.DataFrame]) -> Iterator[SectionItem]:
    by_class = tables["landuse_gains_losses"].groupby("class", sort=False)
    totals = pd.DataFrame({"Gain": by_class["gain_km2"].sum(), "Loss": -by_class["loss_km2"].sum()})
    canvas = charts.bars(totals, "Change of area (km²)")
    caption = "Over all the observed years."
    yield Chart("landuse_change", "Past gains and losses", caption, canvas, flatten_pivot(totals))

    pivot = pivot_table(tables["landuse_areas"], ["class"], "year", "km2")
    table = flatten_pivot(pivot)
    yield Listing("landuse_areas", "Observed land use", "In km².", table, pivot.sum().to_dict())

    pivot = pivot_table(
        tables["landuse_transitions"], ["from", "start", "end"], "to", "probability"
    )
    caption = "The probability that land of the row's class becomes the column's."
    yield Listing("landuse_transitions", "Transitions", caption, flatten_pivot(pivot))

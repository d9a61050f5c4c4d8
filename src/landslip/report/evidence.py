"""The sections about the baseline map: its inputs, validation and classes."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from landslip.io.palettes import assign_class_colours
from landslip.io.styles import Style
from landslip.models.registry import BASELINE_MODEL_NAME
from landslip.report import charts
from landslip.report.cartography import (
    MAX_MAP_PANELS,
    MAX_MARKER_COUNT,
    MapPanel,
    draw_map_panels,
    draw_study_area,
    summarise_panels,
)
from landslip.report.colour_scales import build_colour_scale, build_susceptibility_scales
from landslip.report.labels import SPLIT_LABELS, format_factor_name
from landslip.report.report_data import ReportData, label_scenarios
from landslip.report.sections import (
    Chart,
    Listing,
    SectionItem,
    build_listing,
    build_listings,
    flatten_pivot,
    pivot_table,
)

ASPECT_STYLE = Style("°", ("#e2d9e2", "#6276ba", "#2f1436", "#b25652", "#e2d9e2"), (0, 360))
"""The ramp is cyclic, since both ends are north."""
CLASS_FRACTION_LABELS = {
    "area_share": "Area",
    "held_out_landslide_share": "Held-out landslides",
    "later_landslide_share": "Later landslides",
}


def build_study_area_section(data: ReportData, hillshade: np.ndarray) -> Iterator[SectionItem]:
    """Yield the maps of elevation and the factors, and the interpolation errors."""
    caption = "Elevation over hillshade, with any known landslides."
    landslides = data.get_sample_coordinates("landslide", MAX_MARKER_COUNT)
    table = pd.DataFrame(landslides, columns=["x", "y"])
    yield Chart("study_area", "Study area", caption, draw_study_area(data, hillshade), table)

    # Previews are sorted by year, so each factor's latest overwrites its earlier ones.
    latest_factors = {
        preview.name: preview for preview in data.select_previews("factor") if preview.is_observed
    }
    panels = []
    for preview in list(latest_factors.values())[:MAX_MAP_PANELS]:
        style = ASPECT_STYLE if preview.name == "aspect" else preview.style
        scale = build_colour_scale(style, preview.values)
        panels.append(MapPanel(format_factor_name(preview.name), preview.values, scale))
    if panels:
        caption = "The latest layers. Ramps span the middle 98% of the values."
        canvas = draw_map_panels(panels, data.grid)
        yield Chart("factors", "Factors", caption, canvas, summarise_panels(panels))
    if "gauges" in data.tables:
        caption = "Each point is estimated from the others; all in the factor's own unit."
        table = _summarise_gauges(data.tables["gauges"])
        yield build_listing("gauges", "Gauges and other interpolated points", caption, table)


def build_validation_section(data: ReportData) -> Iterator[SectionItem]:
    """Yield the rate curves, ROC curves and scores, as far as the run has them."""
    tables = data.tables
    if "rate_curves" in tables:
        yield _build_rate_chart(tables["rate_curves"], data.baseline.name)
    if "metrics" not in tables:
        return
    yield from _build_roc_charts(tables["roc_curves"], tables["metrics"])
    if "convergence" in tables:
        convergence = tables["convergence"]
        histories = {
            name: rows[["iteration", "rmse"]]
            for name, rows in convergence.groupby("model", sort=False)
        }
        canvas = charts.draw_lines(histories, "Iteration (count)", "Training RMSE (index, 0 to 1)")
        yield Chart("convergence", "Convergence", "The best network so far.", canvas, convergence)
    yield from _build_metrics_listings(tables["metrics"])
    yield from build_listings(
        data,
        protocol=(
            "Why papers report a higher AUC",
            "Most papers test on a random split, whose test points lie beside the training "
            "points, against their own stable points. Each step here removes one of those "
            "advantages. The held-out blocks are the score to quote.",
        ),
        model_comparison=(
            "Are the differences between models real?",
            "Paired differences of AUC on held-out blocks, with 95% limits from a block bootstrap. "
            "A large p-value means that these data cannot separate two models, not that they are "
            "equal.",
        ),
        ensemble_weights=("Ensemble weights", "Each member counts in proportion to this AUC."),
        parameters=("Model parameters", "As fitted."),
    )


def build_classes_section(data: ReportData, hillshade: np.ndarray) -> Iterator[SectionItem]:
    """Yield the class statistics, each model's map and the area outside applicability."""
    classes = data.tables["classes"].set_index("name")[::-1]
    fractions = classes.filter(items=list(CLASS_FRACTION_LABELS))
    percents = 100 * fractions.rename(columns=CLASS_FRACTION_LABELS)
    canvas = charts.bars(percents, "Share (%)")
    caption = "A useful map puts many landslides on little ground."
    yield Chart("class_shares", "Share of each class", caption, canvas, flatten_pivot(percents))
    yield from _build_model_comparison(data, hillshade)
    table = classes.reset_index()
    caption = "Held-out shares are rated by models that had not seen them."
    summed = [name for name in table if name.endswith(("_km2", "_share"))]
    yield build_listing("classes", "The classes", caption, table, summed)
    yield from build_listings(
        data,
        class_schemes=("Class schemes compared", "Variance fit is 1 where classes lose nothing."),
    )
    applicability = data.tables["applicability"]
    table = applicability[applicability["area_km2"] > 0].sort_values("share", ascending=False)
    caption = (
        "Outside the area of applicability. “All reasons together” includes the other rows of "
        "that year, and unfamiliar combinations of factors."
    )
    yield build_listing("applicability", "Conditions unlike the model's samples", caption, table)


def build_class_area_chart(
    data: ReportData, class_areas: pd.DataFrame, group_column: str, name: str, title: str
) -> Chart:
    """Return stacked bars of `class_areas`, one bar for each value of `group_column`."""
    class_names = data.get_class_names(data.baseline.name)
    table = pivot_table(class_areas, [group_column], "class", "area_km2")
    table = table.rename(columns=dict(enumerate(class_names, start=1)))
    colours = [colour for _, colour in assign_class_colours(class_names).values()]
    canvas = charts.bars(table, "Area (km²)", colours, stacked=True)
    return Chart(name, title, "The highest class is on the right.", canvas, flatten_pivot(table))


def _build_rate_chart(table: pd.DataFrame, model_name: str) -> Chart:
    table = table[table["model"].isin([model_name, BASELINE_MODEL_NAME])]
    curves = {
        f"{name} ({rows['area'].iloc[0]:.3f})": 100 * rows[["area_share", "landslide_share"]]
        for name, rows in table.groupby("curve", sort=False)
    }
    canvas = charts.draw_lines(
        curves, "Share of the area, highest rated first (%)", "Landslides (%)", axis_limit=100
    )
    caption = (
        "Success is on training landslides, and prediction on held-out ones. In brackets: the area "
        "under the curve."
    )
    title = "Landslides caught by the highest-rated ground"
    return Chart("rate_curves", title, caption, canvas, table)


def _summarise_gauges(gauges: pd.DataFrame) -> pd.DataFrame:
    gauges = gauges.assign(error=gauges["estimate"] - gauges["value"])
    return gauges.groupby(["factor", "date"], dropna=False, as_index=False).agg(
        points=("value", "size"),
        minimum=("value", "min"),
        mean=("value", "mean"),
        maximum=("value", "max"),
        bias=("error", "mean"),
        rmse=("error", lambda error: (error**2).mean() ** 0.5),
    )


def _has_single_model(metrics: pd.DataFrame) -> bool:
    """Return whether `metrics` covers only one model besides the slope baseline."""
    return metrics["model"].nunique() <= 2


def _build_metrics_listings(metrics: pd.DataFrame) -> Iterator[Listing]:
    caption = (
        "“slope” is slope alone. On held-out blocks and a later event, landslides and other points "
        "are weighed equally."
    )
    if _has_single_model(metrics):
        unranked = metrics.filter(regex="^(?!rank_|compound_|priority)")
        yield build_listing("metrics", "Scores", caption, unranked)
        return
    caption += " The compound factor is the mean rank: lower is better."
    for split, rows in metrics.groupby("split", sort=False):
        table = rows.drop(columns="split").sort_values("priority")
        yield build_listing(
            f"metrics_{split}", f"Scores and ranks on {SPLIT_LABELS[split]}", caption, table
        )


def _build_roc_charts(roc_curves: pd.DataFrame, metrics: pd.DataFrame) -> Iterator[Chart]:
    """Yield one chart per split, or one chart of all splits if there is a single model."""
    aucs = metrics.set_index(["model", "split"])["auc"]
    has_single_model = _has_single_model(metrics)
    curves_by_chart: dict[tuple[str, str], dict[str, pd.DataFrame]] = {}
    for (model_name, split), rows in roc_curves.groupby(["model", "split"], sort=False):
        if has_single_model:
            name_and_title = ("roc", "ROC")
            label = split
        else:
            name_and_title = (f"roc_{split}", f"ROC on {SPLIT_LABELS[split]}")
            label = model_name
        if model_name == BASELINE_MODEL_NAME:
            if has_single_model and split != "spatial":
                continue
            label = charts.SLOPE_BASELINE_LABEL
        curves = curves_by_chart.setdefault(name_and_title, {})
        curves[f"{label} ({aucs[model_name, split]:.3f})"] = rows
    for (name, title), curves in curves_by_chart.items():
        points = {label: rows[["false_rate", "true_rate"]] for label, rows in curves.items()}
        canvas = charts.draw_lines(
            points, "False-positive rate (0 to 1)", "True-positive rate (0 to 1)", axis_limit=1
        )
        caption = "In brackets: AUC. The grey diagonal is guessing."
        yield Chart(name, title, caption, canvas, pd.concat(curves.values()))


def _build_model_comparison(data: ReportData, hillshade: np.ndarray) -> Iterator[SectionItem]:
    baseline = data.baseline
    previews = [
        preview
        for preview in data.select_previews("susceptibility")
        if preview.is_observed and preview.year == baseline.year
    ]
    if len(previews) < 2:
        return
    panels = []
    for preview in previews[:MAX_MAP_PANELS]:
        class_scale, _ = build_susceptibility_scales(data, preview.name)
        panels.append(MapPanel(preview.name, preview.values, class_scale))
    areas = data.tables["class_areas"]
    areas = areas[label_scenarios(areas) == baseline.label]
    table = flatten_pivot(pivot_table(areas, ["model"], "name", "area_km2"))
    canvas = draw_map_panels(panels, data.grid, hillshade)
    caption = "Each model has its own class breaks."
    yield Chart("model_maps", "Every model's classes", caption, canvas, table)
    title = "Class areas by model"
    yield build_class_area_chart(data, areas, "model", "class_areas_by_model", title)
    yield Listing("class_areas_by_model", title, "In km².", table)

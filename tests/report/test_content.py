"""What the report says: its verdict, advice, rankings, derived layers and map sheet."""

from dataclasses import replace

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_rgb

from landslip.pipeline.outputs import Outputs, VectorOutput
from landslip.pipeline.overlays import count_threatened_sites
from landslip.report.advice import list_advice
from landslip.report.cartography import DEBRIS_PATH_COLOUR, draw_map_sheet
from landslip.report.headlines import build_verdict, list_key_figures
from landslip.report.map_layers import list_map_layers
from landslip.report.model_label import format_model_label
from landslip.report.outlook import build_landuse_rainfall_section
from landslip.report.paper import FigureCanvas, house_style
from landslip.report.priorities import build_brief, build_exposure_section, build_scenario_listing


def replace_tables(data, **tables):
    return replace(data, tables=data.tables | tables)


def replace_summary(data, **values):
    return replace(data, summary=data.summary | values)


def get_advice_codes(data):
    return [advice.code for advice in list_advice(data)]


def get_table(items, name):
    with house_style():
        return next(item.table for item in items if item.name == name)


@pytest.mark.parametrize(
    ("auc", "slope_auc", "warning_code", "expected"),
    [
        (0.88, 0.8, None, "good"),
        (0.75, 0.7, None, "fair"),
        (0.82, 0.8, None, "fair"),
        (0.88, 0.8, "factor-leakage", "doubtful"),
        (0.88, 0.8, "gauge-outlier", "good"),
        (0.88, 0.875, None, "no-better-than-slope"),
        (0.58, 0.5, None, "poor"),
    ],
)
def test_verdict_follows_scores_and_warnings(demo_data, auc, slope_auc, warning_code, expected):
    scores = demo_data.summary["scores"] | {"spatial_auc": auc, "slope_auc": slope_auc}
    warnings = [{"code": warning_code, "level": "warning", "message": ""}] if warning_code else []
    data = replace_summary(demo_data, scores=scores, diagnostics=warnings)
    assert build_verdict(data).code == expected


@pytest.mark.parametrize(
    ("landslide_count", "expected_code", "is_leading"),
    [(10, "no-better-than-slope", True), (9, "good", False)],
)
def test_verdict_leads_with_later_event_of_ten_landslides(
    demo_data, landslide_count, expected_code, is_leading
):
    scores = demo_data.summary["scores"] | {
        "spatial_auc": 0.88,
        "slope_auc": 0.7,
        "validation_auc": 0.681,
        "validation_slope_auc": 0.683,
        "validation_top_fifth_share": 0.41,
        "validation_slope_top_fifth_share": 0.42,
    }
    samples = {"later_landslides": landslide_count}
    data = replace_summary(demo_data, scores=scores, samples=samples, diagnostics=[])
    verdict = build_verdict(data)
    assert verdict.code == expected_code
    assert ("held 41%" in verdict.sentences[0]) == is_leading
    assert "0.68" in verdict.sentences[1]


def test_bundled_model_scored_on_three_landslides_is_unvalidated(demo_data):
    scores = {
        "validation_auc": 0.95,
        "validation_slope_auc": 0.7,
        "validation_top_fifth_share": 1.0,
        "validation_slope_top_fifth_share": 0.33,
    }
    samples = {"later_landslides": 3}
    data = replace_summary(demo_data, model_source="bundled", scores=scores, samples=samples)
    verdict = build_verdict(data)
    assert verdict.code == "unvalidated"
    assert "3 landslides recorded in this area: 0.95" in verdict.sentences[-1]
    assert format_model_label(data.summary) == "unvalidated bundled terrain model"


@pytest.mark.parametrize(("source", "is_stated"), [("inferred", True), ("whole-area", False)])
def test_inferred_survey_is_stated_in_verdict_and_assumptions(demo_data, source, is_stated):
    data = replace_summary(demo_data, surveyed={"source": source, "share": 0.56})
    assert ("surveyed-inferred" in get_advice_codes(data)) == is_stated
    assert build_verdict(data).sentences[-1].startswith("44%") == is_stated


def test_key_figures_count_both_threats_and_omit_empty_layers(demo_data):
    asset = {"unit": "count", "high_source": 4, "high_runout": 17, "high_either": 19}
    exposure = [asset | {"name": "empty", "total": 0}, asset | {"name": "homes", "total": 66}]
    figures = list_key_figures(replace_summary(demo_data, exposure=exposure))
    assert [figure.value for figure in figures if figure.code == "exposure"] == ["19"]


def test_count_threatened_sites_counts_small_polygons_under_either_threat():
    classes = {"source_class": [5, 4, 1, 1, None], "runout_class": [1, 5, 4, 3, None]}
    features = gpd.GeoDataFrame(pd.DataFrame(classes, dtype="Int32"), geometry=[None] * 5)
    exposure = [
        {"name": "villages", "unit": "km²", "total": 0.2},
        {"name": "districts", "unit": "km²", "total": 100},
    ]
    summary = {"area_km2": 100, "high": {"classes": [4, 5]}, "runout": {}, "exposure": exposure}
    vectors = [VectorOutput(f"exposure/{entry['name']}", features) for entry in exposure]
    counts = {"total": 4, "high_source": 2, "high_runout": 2, "high_either": 3}
    actual = count_threatened_sites(Outputs(summary=summary, vectors=vectors))
    assert actual == [{"name": "villages", "unit": "count", **counts}]


def test_zone_ranking_puts_zone_in_debris_path_first(demo_data):
    runout = demo_data.tables["runout_exposure"].copy()
    is_selected = (runout["exposure"] == "communes") & (runout["name"] == "North-east")
    runout.loc[is_selected & (runout["class"] == 5), "amount"] = 25.0
    table = get_table(
        build_brief(replace_tables(demo_data, runout_exposure=runout)), "zones_1_brief"
    )
    assert table["Name"].iloc[0] == "North-east"


def test_advice_states_assumptions_that_apply(demo_data):
    codes = get_advice_codes(demo_data)
    assert {"rainfall-response", "landuse-forecast", "runout-screening"} <= set(codes)
    assert not {"exposure-evenly-spread", "landuse-unvalidated", "other-warning"} & set(codes)

    tables = {name: table for name, table in demo_data.tables.items() if name != "landuse_hindcast"}
    tables["exposure"] = tables["exposure"].assign(evenly_spread=True)
    codes = get_advice_codes(replace(demo_data, tables=tables))
    assert {"exposure-evenly-spread", "landuse-unvalidated"} <= set(codes)


def test_exposure_by_year_with_two_zone_layers_counts_once(demo_data):
    exposure = demo_data.tables["exposure"]
    duplicated = pd.concat([exposure, exposure.assign(by="districts", name="")], ignore_index=True)
    items = build_exposure_section(replace_tables(demo_data, exposure=duplicated))
    table = get_table(items, "exposure_by_year")
    actual = table.set_index(table.columns[0]).loc["2020", "communes (km²)"]
    assert actual == pytest.approx(demo_data.summary["high"]["area_km2"], rel=1e-3)


def test_landuse_chart_includes_zoning(demo_data):
    table = get_table(build_landuse_rainfall_section(demo_data), "landuse_scenarios")
    forest = table.set_index(table.columns[0])["Forest"]
    assert forest["reforest 2050"] > forest["rcp85 2050"] + 1


def test_map_layers_match_attribution_and_span_all_change(demo_data):
    layers, scales = list_map_layers(demo_data)
    totals = demo_data.tables["attribution"].query("cause == 'total'")
    expected = totals.set_index(["scenario", "year"])["high_area_change_km2"]
    newly_high = [preview for preview, _ in layers if preview.kind == "newly_high"]
    assert len(newly_high) == len(expected)
    for preview in newly_high:
        cell_count = np.sum(preview.values == 2) - np.sum(preview.values == 1)
        actual = cell_count * demo_data.grid.cell_area / 1e6
        assert actual == pytest.approx(expected[preview.scenario, preview.year], abs=0.01)
    max_change = max(np.nanmax(np.abs(p.values)) for p, _ in layers if p.kind == "change")
    assert max_change <= float(scales["change/default"].end_labels[1]) < max_change + 0.2


def test_leading_factor_layer_uses_factor_labels(demo_data):
    _, scales = list_map_layers(demo_data)
    labels = scales["leading_factor/default"].labels
    assert "Land use" in labels
    assert not any("_" in label for label in labels)


def test_scenario_bounds_are_relative_to_baseline(demo_data):
    columns = ["scenario", "year", "baseline", "lower", "central", "upper", "assumed_share"]
    bounds = pd.DataFrame([["rcp85", 2050, 20.0, 23.0, 30.0, 41.0, 0.5]], columns=columns)
    data = replace_tables(demo_data, scenario_bounds=bounds)
    table = get_table(build_scenario_listing(data), "scenarios")
    assert table.iloc[0].tolist() == ["rcp85 2050", 30, 10, 3, 21, 50]


def test_map_sheet_marks_debris_paths_outside_high_classes(demo_data, monkeypatch):
    images = []
    monkeypatch.setattr(FigureCanvas, "draw_image", lambda *arguments: images.append(arguments[-1]))
    draw_map_sheet(demo_data, np.ones(demo_data.grid.shape), [])
    is_marked = np.isclose(images[0] / 255, to_rgb(DEBRIS_PATH_COLOUR)).all(axis=-1)
    communes = next(entry for entry in demo_data.summary["exposure"] if entry["name"] == "communes")
    expected_km2 = communes["high_either"] - communes["high_source"]
    assert is_marked.mean() * communes["total"] == pytest.approx(expected_km2, rel=0.001)


def test_map_sheet_draws_overlays_and_whole_names(demo_data):
    class_name = "Nguy cơ trượt lở đất ở mức độ rất cao"
    title = "Bản đồ " * 13 + "Quảng Ngãi"
    tables = {
        name: table.replace({"Very high": class_name}) for name, table in demo_data.tables.items()
    }
    data = replace_tables(replace_summary(demo_data, title=title), **tables)
    figure = draw_map_sheet(data, np.ones(data.grid.shape), []).figure
    text = " ".join(artist.get_text() for artist in [*figure.texts, *figure.axes[0].texts])
    for name in (class_name, title, "rivers", "buildings", "North-west"):
        assert name in text

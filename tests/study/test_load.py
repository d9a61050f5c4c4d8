import geopandas as gpd
import pytest
import xarray as xr
from assertions import raises_code

from landslip import InputError, Result, load_study
from landslip.conditioning.builtin import NAMES
from landslip.pipeline.ignored_keys import find_ignored_keys
from landslip.study.traversal import iter_sources
from landslip.study.validation import (
    check_class_names,
    check_training_method,
    find_conflicting_keys,
)

MINIMAL_STUDY = '[area]\ndem = "dem.tif"\n[inventory]\npath = "landslides.shp"\n'


def load_study_text(tmp_path, text, encoding="utf-8"):
    (tmp_path / "study.toml").write_text(text, encoding=encoding)
    return load_study(tmp_path / "study.toml")


def test_load_study_windows_file_resolves_relative_paths(tmp_path):
    study = load_study_text(tmp_path, "[area]\r\ndem = 'data\\núi.tif'\r\n", "utf-8-sig")
    assert study.area.dem.path == tmp_path / "data" / "núi.tif"


def test_load_study_in_memory_sources_raise_with_keys():
    study = {
        "area": {"dem": xr.DataArray([[1.0]])},
        "inventory": {"path": gpd.GeoDataFrame(geometry=[])},
        "factors": {"ndvi": {"path": {2020: xr.Dataset()}, "kind": "index"}},
    }
    with pytest.raises(InputError) as raised:
        load_study(study)
    assert {problem.code for problem in raised.value.problems} == {"source-in-memory"}
    keys = [problem.split(": ")[1] for problem in raised.value.problems]
    assert keys == ["area.dem", "inventory.path", "factors.ndvi.path.2020"]


def test_load_study_merges_overrides_into_preset(tmp_path):
    overrides = "[method]\nabsences = { max_slope = 20 }\nparameters.SVM.C = 2\n"
    study = load_study_text(tmp_path, f'preset = "tra-khuc"\n{MINIMAL_STUDY}{overrides}')
    assert study.method.parameters["SVM"] == {"C": 2, "gamma": 0.1}
    assert study.method.absences.max_slope == 20
    assert study.method.absences.max_height_share == 0.5
    assert load_study(study) == study


@pytest.mark.parametrize(
    ("text", "code", "key", "suggestion"),
    [
        (MINIMAL_STUDY + 'lable = "a"', "unknown-key", "inventory.lable", "label"),
        ("[Method]", "unknown-key", "Method", "method"),
        ("[method]\nabsences = { raito = 1 }", "unknown-key", "method.absences.raito", "ratio"),
        (
            '[factors.a]\npath = "a"\nkind = "categorial"',
            "unknown-value",
            "factors.a.kind",
            "categorical",
        ),
        ('[factors.a]\npath = "a"', "missing-key", "factors.a.kind", None),
        (
            '[factors.a]\npath = { 2010 = { path = "a", bnd = 1 } }\nkind = "index"',
            "unknown-key",
            "factors.a.path.2010.bnd",
            "band",
        ),
        (
            '[factors.a]\npath = { 2010-13-01 = "a" }\nkind = "index"',
            "invalid-value",
            "factors.a.path.2010-13-01",
            None,
        ),
        (
            "[scenarios.a]\nyears = [2030]\nrainfall_percnt = 1",
            "unknown-key",
            "scenarios.a.rainfall_percnt",
            "rainfall_percent",
        ),
        ("[method]\ntest_share = 30", "invalid-value", "method.test_share", None),
        ("[method]\nclasses = 'jenk'", "unknown-value", "method.classes", "jenks"),
        ('preset = "tra_khuc"', "unknown-value", "preset", "tra-khuc"),
        ('[area]\ndem = "a"\ncell_size = inf', "invalid-value", "area.cell_size", None),
    ],
)
def test_load_study_invalid_key_reports_key_and_suggestion(tmp_path, text, code, key, suggestion):
    with raises_code(code) as caught:
        load_study_text(tmp_path, text)
    (problem,) = caught.value.problems
    assert f"study.toml: {key}: " in problem
    if suggestion:
        assert f"'{suggestion}'" in problem


def test_load_study_unescaped_backslash_raises_invalid_toml(tmp_path):
    with raises_code("invalid-toml") as caught:
        load_study_text(tmp_path, '[area]\ndem = "C:\\data\\dem.tif"')
    assert "study.toml" in str(caught.value)


@pytest.mark.parametrize(
    ("text", "code", "detail"),
    [
        ('[factors.Slope]\npath = "a"\nkind = "continuous"', "name-conflict", "factors.Slope"),
        ('[factors."../x"]\npath = "a"\nkind = "continuous"', "invalid-name", "../x"),
        ("[scenarios.observed]\nyears = [2030]", "name-conflict", "scenarios.observed"),
        (
            "[scenarios.a]\nyears = [2030]\nrainfall_percent = { 2050 = 1 }",
            "scenario-year-missing",
            "2030",
        ),
        (
            "[scenarios.a]\nyears = [2030]\nprotected = 'p.gpkg'",
            "landuse-forecast-required",
            "scenarios.a",
        ),
        ("[method]\nexclude = ['twl']", "unknown-factor", "'twi'"),
        ("[method]\nclasses = [0.5, 0.2]", "invalid-class-breaks", "method.classes"),
    ],
)
def test_find_conflicting_keys_reports_conflict(tmp_path, text, code, detail):
    study = load_study_text(tmp_path, MINIMAL_STUDY + text)
    errors = {error.code: error for error in find_conflicting_keys(study, NAMES)}
    assert errors[code].level == "error"
    assert detail in errors[code]


@pytest.mark.parametrize(
    ("text", "code", "detail"),
    [
        ("[method.parameters" + ".a" * 3000 + "]", "study-too-deep", "16"),
        ("[method.parameters" + ".a" * 30 + "]", "study-too-deep", "16"),
        ("seed = " + "[" * 3000 + "]" * 3000, "study-too-deep", "16"),
        ("seed = " + "1" * 5000, "invalid-toml", "study.toml"),
        ("seed =\u00a01", "invalid-toml", "U+00A0"),
        ("[area]\ndem = “a.tif”", "invalid-toml", "U+201C"),
        ('[area]\ndem = "data\\new.tif"', "invalid-value", "backslash"),
        ('[area]\ndem = { path = "a", encoding = "ansi-9" }', "invalid-value", "dem.encoding"),
    ],
    ids=range(8),
)
def test_load_study_malformed_file_names_cause(tmp_path, text, code, detail):
    with raises_code(code) as caught:
        load_study_text(tmp_path, text)
    assert detail in str(caught.value)


def test_training_checks_do_not_apply_to_other_commands():
    study = load_study({"method": {"terrain": ["streams"]}, "output": {"class_names": list("abc")}})
    assert find_conflicting_keys(study, NAMES) == []
    codes = [error.code for error in check_training_method(study)]
    assert codes == ["streams-not-a-factor", "class-name-count"]
    assert not list(check_class_names(study, 3))


def test_find_ignored_keys_reports_each_inapplicable_key(tmp_path):
    (tmp_path / "soil.geojson").write_text("{}")
    keys = {
        "kind": "categorical",
        "field": "a",
        "radius": 5,
        "index": "ndvi",
        "band": 9,
        "scale": 2,
    }
    study = load_study({"factors": {"soil": {"path": tmp_path / "soil.geojson", **keys}}})
    warnings = list(find_ignored_keys(study, iter_sources(study)))
    assert [warning.code for warning in warnings] == ["key-ignored"] * 4
    for key, warning in zip(["radius", "index", "scale", "band"], warnings, strict=True):
        assert key in warning


def test_iter_sources_includes_climate_files():
    study = load_study({"scenarios": {"a": {"years": [2050], "climate": {"A": ["a.nc", "b.nc"]}}}})
    assert [source.name for source in iter_sources(study)] == ["a.nc", "b.nc"]


def test_result_without_outputs_raises(tmp_path):
    with raises_code("results-not-found"):
        Result(str(tmp_path / "typo"))

import shutil
from types import SimpleNamespace

import geopandas as gpd
import numpy as np
import pytest
import rasterio
import shapely
from assertions import raises_code
from pandas.testing import assert_frame_equal
from pyproj import Transformer
from scipy.special import expit
from studies import read_raster, select_study_tables
from typer.testing import CliRunner

import landslip
from landslip.assess.contributions import estimate_shapley_values
from landslip.cli import app
from landslip.engine.core import Engine
from landslip.engine.grid import Window
from landslip.pipeline import location_factors
from landslip.pipeline.factor_set import build_factor_set
from landslip.pipeline.inputs import load_inputs


@pytest.fixture(scope="module")
def result(study, tmp_path_factory):
    directory = tmp_path_factory.mktemp("explain")
    config = select_study_tables(study, "factors", "landuse", "rainfall")
    dem_path = shutil.copy(config["area"]["dem"], directory / "dem.tif")
    config["area"] = config["area"] | {"dem": dem_path}
    config["scenarios"] = {
        "wet": {"years": [2030], "rainfall_percent": {2030: 20}, "land_change": False}
    }
    return landslip.run(config, directory / "out", workers=1, report=False)


@pytest.fixture(scope="module")
def cell(result):
    """The row and column of a cell with high runout."""
    runout = read_raster(result.folder / "maps/runout.tif")
    return np.unravel_index(np.nanargmax(runout), runout.shape)


@pytest.fixture(scope="module")
def point(basin, cell):
    return tuple(map(float, basin.grid.to_cell_centres(*cell)))


def test_explain_location_agrees_with_maps(result, basin, cell, point):
    def get_class_name(name):
        values = result.map(name)
        legend = dict(zip(values.attrs["flag_values"], values.attrs["class_names"], strict=True))
        return legend[values.to_numpy()[cell]]

    explanation = result.explain_location(*point)

    assert not explanation.notes
    assert explanation.susceptibility == result.map().to_numpy()[cell]
    assert explanation.source_class == get_class_name("classes")
    assert explanation.runout_class == get_class_name("runout_classes")
    assert explanation.contributions["group"][0] == get_class_name("leading_factor")
    values = explanation.factors.set_index("factor")["value"]
    assert list(values.index) == result.summary["factors"]
    assert values["elevation"] == pytest.approx(basin.elevation[cell])
    assert explanation.upslope["share"].sum() == pytest.approx(1)
    assert (
        np.average(explanation.upslope["elevation"], weights=explanation.upslope["share"])
        > basin.elevation[cell]
    )
    (change,) = explanation.scenarios["change"]
    assert change == pytest.approx(result.map("wet/2030/change").to_numpy()[cell], abs=1e-6)
    assert change > 0


def test_explain_command_after_clean_takes_degrees(result, basin, point, monkeypatch):
    monkeypatch.setattr("gc.freeze", lambda: None)
    expected = str(result.explain_location(*point))
    landslip.clean(result.folder)
    transformer = Transformer.from_crs(basin.grid.crs, "EPSG:4326", always_xy=True)
    longitude, latitude = transformer.transform(*point)
    arguments = ["--x", str(longitude), "--y", str(latitude), "--crs", "EPSG:4326"]

    output = CliRunner().invoke(app, ["explain", str(result.folder), *arguments])

    assert output.exit_code == 0
    assert output.stdout.strip() == expected
    assert not (result.folder / ".landslip/cache").exists()


@pytest.mark.parametrize("is_summit", [True, False])
def test_local_windows_give_factors_of_whole_area(result, basin, point, monkeypatch, is_summit):
    if is_summit:
        summit = np.unravel_index(np.nanargmax(basin.elevation), basin.elevation.shape)
        point = basin.grid.to_cell_centres(*summit)
    with monkeypatch.context() as patch:
        patch.setattr("landslip.pipeline.location.compute_local_features", lambda *_: None)
        expected = result.explain_location(*point)
    monkeypatch.setattr("landslip.pipeline.location.MAX_CACHED_CELL_COUNT", 0)
    monkeypatch.setattr(location_factors, "INITIAL_RADIUS_CELLS", 32)
    monkeypatch.setattr(location_factors, "MAX_WINDOW_FRACTION", 0.99)
    if is_summit:  # It has no catchment, so it must not need the whole area.
        monkeypatch.setattr("landslip.pipeline.location._open_engine", None)

    explanation = result.explain_location(*point)

    assert_frame_equal(explanation.factors, expected.factors, rtol=1e-4, atol=1e-4)
    assert_frame_equal(explanation.contributions, expected.contributions, atol=1e-4)


def test_explain_location_includes_sources_outside_boundary(study, basin, point, tmp_path):
    boundary = shapely.Point(point).buffer(5 * basin.grid.dx)
    config = select_study_tables(study)
    config.pop("inventory")
    boundary_path = tmp_path / "boundary.gpkg"
    gpd.GeoSeries([boundary], crs=basin.grid.crs).to_file(boundary_path)
    config["area"] = config["area"] | {"boundary": boundary_path}
    bounded = landslip.run(config, tmp_path / "out", workers=1, report=False)

    upslope = bounded.explain_location(*point).upslope

    assert not shapely.contains_xy(boundary, upslope["x"], upslope["y"]).all()
    assert upslope["susceptibility"].max() <= bounded.map().max() + 1e-6


@pytest.mark.parametrize("x", [0, np.nan, np.inf])
def test_explain_location_rejects_point_outside_map(result, point, x):
    with raises_code("location-outside-map"):
        result.explain_location(x, point[1])


@pytest.mark.parametrize("is_deleted", [False, True])
def test_explain_location_with_changed_input_omits_factors(result, point, is_deleted):
    dem_path = result.folder.parent / "dem.tif"
    original = dem_path.read_bytes()
    try:
        with rasterio.open(dem_path) as dataset:
            profile = dataset.meta
            elevation = dataset.read(masked=True)
        dem_path.unlink()
        if not is_deleted:
            with rasterio.open(dem_path, "w", **profile) as dataset:
                dataset.write(elevation * 0.5)
        explanation = result.explain_location(*point)
    finally:
        dem_path.write_bytes(original)

    assert [note.code for note in explanation.notes] == ["factors-unavailable"]
    assert explanation.factors is None
    assert explanation.source_class in str(explanation)


def test_explain_location_with_other_model_sums_to_log_odds(study, point, tmp_path):
    config = select_study_tables(study, models=["LR"], terrain=["elevation", "slope"])
    result = landslip.run(
        config | {"runout": {"enabled": False}}, tmp_path, workers=1, report=False
    )

    explanation = result.explain_location(*point)

    scores = result.map().to_numpy().astype(float)
    log_odds = np.log(scores / (1 - scores))
    expected = np.log(explanation.susceptibility / (1 - explanation.susceptibility)) - np.nanmean(
        log_odds
    )
    standard_error = float(np.nanstd(log_odds)) / 8
    assert explanation.contributions["log_odds"].sum() == pytest.approx(
        expected, abs=3 * standard_error
    )
    assert explanation.upslope is None
    assert "slope" in str(explanation)


def test_shapley_values_match_analytic_solution():
    def predict(X):
        return expit(X[:, 0] + X[:, 1] + X[:, 2] * X[:, 3])

    values = estimate_shapley_values(
        predict, np.array([1, -3, 2, 1]), np.zeros((500, 4)), ["a", "a", "b", "c"]
    )

    assert values == pytest.approx({"a": -2, "b": 1, "c": 1}, abs=0.1)
    assert sum(values.values()) == pytest.approx(0, abs=1e-5)


@pytest.mark.parametrize("name", ["distance_to_settlement", "distance_to_river"])
def test_local_windows_grow_until_they_contain_distant_feature(study, basin, monkeypatch, name):
    config = select_study_tables(study, "landuse")
    inputs = load_inputs(landslip.load_study(config))
    with Engine.temporary() as engine:
        (factor,) = location_factors.list_baseline_factors(build_factor_set(engine, inputs), [name])
        distances = factor.layer.read(basin.grid.window)
    row, col = np.unravel_index(np.nanargmax(distances), distances.shape)
    # As for a neutralised factor, the score cannot reveal a wrong value.
    model = SimpleNamespace(variables=[factor.variable], predict=lambda _: [0.5])
    monkeypatch.setattr(location_factors, "INITIAL_RADIUS_CELLS", 4)
    cell = Window(int(row), int(col), 1, 1)

    features = location_factors.compute_local_features(inputs, model, cell, mapped_score=0.5)

    np.testing.assert_allclose(features, [distances[row, col]], atol=basin.grid.dx)

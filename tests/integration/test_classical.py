"""The classical models, the evidence table and the model comparison, in whole runs."""

import numpy as np
import pandas as pd
import pytest
from assertions import get_codes, raises_code
from scipy.special import expit
from sklearn.metrics import roc_auc_score
from studies import read_raster, select_study_tables

import landslip
from landslip.conditioning.terrain import terrain

SLOPE_BREAKS = [10, 20, 30]
MODELS = ["FR", "WoE", "AHP", "FR-WoE"]


@pytest.fixture(scope="module")
def config(study):
    ahp = {
        "factors": ["slope", "landuse"],
        "matrix": [[1, 3], ["1/3", 1]],
        "ratings": {
            "slope": [1, 3, 6, 9],
            "landuse": {"Forest": 1, "Crops": 5, "Grass": 7, "Settlement": 9},
        },
    }
    method = {"terrain": ["slope"], "factor_breaks": {"slope": SLOPE_BREAKS}, "ahp": ahp}
    config = select_study_tables(study, "landuse", models=MODELS, **method)
    return config | {
        "inventory": config["inventory"] | {"surveyed": study["area"]["dem"]},
        "scenarios": {"trend": {"years": [2030]}},
        "runout": {"enabled": False},
    }


@pytest.fixture(scope="module")
def result(config, tmp_path_factory):
    return landslip.run(config, tmp_path_factory.mktemp("classical"), tile_size=53, report=False)


@pytest.fixture(scope="module")
def slope_classes(basin):
    slope = terrain(basin.elevation, basin.grid.dx, basin.grid.dy)["slope"]
    return np.digitize(slope, SLOPE_BREAKS, right=True)


def test_evidence_counts_every_cell_and_landslide(result, basin, slope_classes):
    landslides = result.tables["samples"].query("role == 'landslide'")
    cells = basin.grid.to_cell_indices(landslides["x"].to_numpy(), landslides["y"].to_numpy())
    landslide_counts = np.bincount(slope_classes[cells], minlength=4)
    cell_counts = np.bincount(slope_classes.ravel())

    evidence = result.tables["evidence"]
    slope_rows = evidence.query("factor == 'slope'")
    assert slope_rows["class"].tolist() == ["up to 10", "10 to 20", "20 to 30", "above 30"]
    assert slope_rows["cells"].tolist() == cell_counts.tolist()
    assert slope_rows["landslides"].tolist() == landslide_counts.tolist()
    expected_ratios = landslide_counts / len(landslides) / (cell_counts / slope_classes.size)
    np.testing.assert_allclose(slope_rows["frequency_ratio"], expected_ratios, rtol=1e-5)
    np.testing.assert_allclose(evidence.groupby("factor")["cells"].sum(), slope_classes.size, 1e-5)


def test_weights_of_evidence_map_matches_table(study, slope_classes, tmp_path):
    config = select_study_tables(
        study, models=["WoE"], terrain=["slope"], factor_breaks={"slope": SLOPE_BREAKS[1:]}
    )
    result = landslip.run(config | {"runout": {"enabled": False}}, tmp_path, report=False)
    weights = result.tables["evidence"]["weight_present"].to_numpy()
    expected = expit(weights[np.maximum(slope_classes - 1, 0)])
    np.testing.assert_allclose(read_raster(tmp_path / "maps/susceptibility.tif"), expected, 1e-4)


def test_classical_models_are_saved_and_mapped_in_scenarios(result, config, tmp_path):
    landslip.predict(result.folder / "model", config, tmp_path, report=False)
    for name in MODELS:
        baseline = read_raster(result.folder / f"maps/models/{name}.tif")
        future_path = f"maps/trend/2030/models/{name}.tif"
        future = read_raster(result.folder / future_path)
        assert (future != baseline).any()
        np.testing.assert_allclose(read_raster(tmp_path / future_path), future, atol=1e-6)


def test_comparison_matches_held_out_scores(result):
    samples = result.tables["samples"].query("role in ('landslide', 'ground')")
    is_landslide = samples["role"] == "landslide"
    aucs = pd.Series(
        {
            name: roc_auc_score(is_landslide, samples[f"held_out_{name}"])
            for name in [*MODELS, "slope"]
        }
    )
    table = result.tables["model_comparison"]
    assert table["reference"].value_counts().to_dict() == {
        "slope": 4,
        result.summary["recommended_model"]: 3,
    }
    expected = aucs[table["model"]].to_numpy() - aucs[table["reference"]].to_numpy()
    np.testing.assert_allclose(table["auc_difference"], expected, atol=1e-4)
    assert aucs.min() > 0.6
    assert set(result.tables["rate_curves"].query("curve == 'prediction'")["model"]) == set(MODELS)


def test_methods_text_states_actual_settings(result):
    text = result.summary["methods"]
    assert (result.folder / "methods.txt").read_text(encoding="utf-8").strip() == text
    for expected in ("3-fold", "slope 0.750", "Saaty, T. L. (1980)", "trend (2030)"):
        assert expected in text
    assert f"{result.summary['scores']['spatial_auc']:.3f}" in text
    assert "Breiman" not in text
    assert "quintiles, except slope at 10, 20, 30" in text
    assert "Runout" not in text


def test_ahp_maps_and_reports_without_inventory(result, config, tmp_path):
    config = config | {"inventory": None, "method": config["method"] | {"models": ["AHP"]}}
    expert_result = landslip.run(config, tmp_path)
    assert "expert-model" in get_codes(expert_result)
    assert "Saaty" in expert_result.summary["methods"]
    assert "factors were slope and landuse." in expert_result.summary["methods"]
    np.testing.assert_array_equal(
        read_raster(tmp_path / "maps/susceptibility.tif"),
        read_raster(result.folder / "maps/models/AHP.tif"),
    )
    assert (tmp_path / "maps/trend/2030/change.tif").exists()
    assert landslip.load_model(tmp_path).recommended == "AHP"


def test_check_validates_ahp_without_inventory(config):
    method = config["method"] | {"models": ["AHP"], "factor_breaks": {"slop": SLOPE_BREAKS}}
    with raises_code("unknown-factor"):
        landslip.check(config | {"inventory": None, "method": method})


def test_vif_selection_removes_factor_from_default_model(study, tmp_path):
    factors = ["slope", "curvature", "plan_curvature", "profile_curvature"]
    config = select_study_tables(study, terrain=factors, selection="vif")
    result = landslip.run(config | {"runout": {"enabled": False}}, tmp_path, report=False)
    (removed,) = result.tables["vif_selection"].query("not kept")["factor"]
    responses = result.tables["response_curves"].groupby("factor")["susceptibility"].std()
    assert responses[removed] < 1e-6 < responses.drop(removed).min()
    assert landslip.load_model(tmp_path).unused_factor_names == [removed]

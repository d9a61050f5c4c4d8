"""The compiled default model against NumPy and LightGBM, on synthetic curves and factors."""

from dataclasses import replace

import joblib
import numpy as np
import pytest
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

from landslip.conditioning.factor import Variable
from landslip.models.applicability import fit_applicability
from landslip.models.compiled.batches import BATCH_SIZE
from landslip.models.compiled.build import to_predictor
from landslip.models.curves import CATEGORICAL, CLAMPED, Curves
from landslip.models.default_predictor import DefaultPredictor, ExplainedPredictor, TreeInputs
from landslip.models.model import Model

KINDS = [CLAMPED, CLAMPED, CATEGORICAL, CLAMPED]
KNOTS = [np.linspace(-2, 2, 15), np.array([-1.0, 0, 3]), np.arange(-4.0, 4), np.zeros(0)]
FILL_VALUES = np.float32([0.3, -0.7, 0, 0])


def make_features(row_count):
    rng = np.random.default_rng(0)
    features = rng.normal(0, 2, (row_count, len(KINDS))).astype(np.float32)
    features[:, 2] = features[:, 2].round()
    features[rng.random(features.shape) < 0.1] = np.nan
    return features


def make_curves(output_count, seed):
    """Return random curves, in which each factor has no effect on some of the outputs."""
    rng = np.random.default_rng(seed)
    knot_values = [
        rng.normal(size=(len(knots), output_count)) * (rng.random(output_count) < 0.7)
        for knots in KNOTS
    ]
    return Curves.from_factors(KINDS, KNOTS, knot_values)


def compute_reference_sums(curves, features):
    sums = np.zeros((len(curves.knot_values), len(features)))
    for total, knot_values in zip(sums, curves.knot_values, strict=True):
        values_by_factor = np.split(knot_values, curves.starts[1:-1])
        for column in 0, 1:
            terms = np.interp(features[:, column], KNOTS[column], values_by_factor[column])
            total += np.nan_to_num(terms)
        total += (features[:, [2]] == KNOTS[2]) @ values_by_factor[2]
    return sums


def compute_reference_tree_inputs(features):
    inputs = np.where(np.isnan(features), FILL_VALUES, features)
    inputs[:, 2] = features[:, 2] == 1
    return inputs


FEATURES = make_features(BATCH_SIZE + 77)


@pytest.fixture(scope="module")
def booster():
    inputs = compute_reference_tree_inputs(FEATURES[:2000])
    return LGBMClassifier(n_estimators=20, n_jobs=1, verbose=-1).fit(inputs, inputs.sum(axis=1) > 0)


@pytest.fixture(scope="module")
def explained(booster):
    recoding = Curves.from_factors([CATEGORICAL], [np.ones(1)], [np.ones((1, 1))])
    tree_inputs = TreeInputs(FILL_VALUES, np.array([2]), (recoding,))
    predictor = DefaultPredictor(0.2, make_curves(1, 1), tree_inputs, to_predictor(booster), 0.5)
    return ExplainedPredictor(predictor, -1.0, make_curves(1, 2), make_curves(5, 3), tuple("abcde"))


@pytest.mark.parametrize("output_count", [1, 2, 3, 4, 11])
def test_curves_with_several_outputs_match_numpy(output_count):
    curves = make_curves(output_count, seed=output_count)
    expected = compute_reference_sums(curves, FEATURES)
    assert_allclose(curves.compute_sums(FEATURES), expected, atol=1e-5)


def test_append_outputs_rejects_different_knots():
    curves = make_curves(1, 0)
    with pytest.raises(ValueError, match="different knots"):
        curves.append_outputs(replace(curves, knots=curves.knots + 1))


def test_sum_batch_rejects_unpadded_columns():
    with pytest.raises(ValueError, match=r"\(4, 5\)"):
        make_curves(1, 0).sum_batch(np.zeros((4, 5), np.float32))


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_maps_match_numpy_and_lightgbm(explained, booster):
    margins = booster.predict(compute_reference_tree_inputs(FEATURES), raw_score=True)
    log_odds = 0.2 + compute_reference_sums(explained.predictor.curves, FEATURES)[0] + margins / 2
    deviation = np.exp(compute_reference_sums(explained.deviation_curves, FEATURES)[0] - 1)
    uncertainty = (expit(log_odds + deviation) - expit(log_odds - deviation)) / 2
    contributions = explained.contributions.compute_sums(FEATURES)

    maps = explained.maps(FEATURES)
    assert_allclose(maps["susceptibility"], expit(log_odds), atol=1e-5)
    assert_allclose(maps["uncertainty"], uncertainty, atol=1e-5)
    assert_array_equal(maps["leading_factor"], contributions.argmax(axis=0))


def test_maps_are_independent_of_batch_and_modify_neither_input_nor_model(explained):
    features = np.asfortranarray(FEATURES)
    original_hash = joblib.hash(replace(explained))
    parts = [explained.maps(part) for part in np.split(features, [0, 1, 18, 5003])]
    for name, expected in explained.maps(features).items():
        assert_array_equal(np.concatenate([part[name] for part in parts]), expected)
    assert_array_equal(features, FEATURES)
    assert joblib.hash(explained) == original_hash


def test_model_predicts_on_held_features(explained):
    applicability = fit_applicability(FEATURES[:500], [False] * 4, np.ones(4), np.arange(500) % 5)
    model = Model(
        variables=tuple(map(Variable, "wxyz")),
        encoding=None,
        members={"default": explained},
        weights={},
        model_members={"default": ("default",)},
        recommended="default",
        applicability=applicability,
        held_ranges={"w": [0.0, 0.5]},
        neutral_factors=["x"],
    )
    held = FEATURES.copy()
    held[:, 0] = held[:, 0].clip(0, 0.5)
    held[:, 1] = np.nan
    expected = explained(held)
    assert_array_equal(model.hold_features(FEATURES), held)
    assert_array_equal(model.predict(FEATURES), expected)
    assert_array_equal(model.compute_dissimilarity(FEATURES), applicability(held))
    prediction = model.predict_with_uncertainty(FEATURES)
    assert_array_equal(prediction.member_scores["default"], expected)
    assert_array_equal(prediction.dissimilarity, applicability(held))

"""Compiled trees against LightGBM and scikit-learn, on synthetic data."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import RandomForestClassifier

from landslip.models.compiled.build import compile_model, to_class_predictor, to_predictor
from landslip.models.compiled.predictor import CompilationError

pytestmark = pytest.mark.filterwarnings("ignore:X does not have valid feature names")
CODES = [0, 1, 2, 3, 7, 31, 32, 33, 64, 500, 70_000]
SPECIAL_VALUES = [
    np.nan,
    np.inf,
    -np.inf,
    0,
    -0.0,
    1e-35,
    -1e-35,
    1e-40,
    -1e-40,
    -0.5,
    -1,
    2.5,
    4,
    3e9,
    3e38,
]


def make_samples(count=1500, has_missing=True):
    """Columns: normal, large offset, zero-inflated, categorical, constant, missing not at rng."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(count, 6))
    x[:, 3] = rng.choice(CODES, count)
    x[:, 4] = 1
    x[rng.random(count) < 0.3, 2] = 0
    signal = x[:, 0] * x[:, 1] + x[:, 2] + (x[:, 2] == 0) + 2 * (x[:, 3] % 3 == 0) - 1
    y = signal + rng.normal(size=count) > 0
    x[:, 1] += 4e5
    if has_missing:
        x[rng.random(count) < 0.4 * y, 5] = np.nan
        x[rng.random(count) < 0.1, 3] = np.nan
    return x, y


def make_boundary_cases(x, trees, special_values=SPECIAL_VALUES):
    """Resample `x`, substituting special values, thresholds and the floats adjacent to them."""
    rng = np.random.default_rng(1)
    cells = x[rng.integers(len(x), size=2500)].astype(np.float32)
    threshold_factors = np.repeat(
        trees.split_factors, trees.threshold_counts[trees.threshold_counts > 0]
    )
    for factor, column in enumerate(cells.T):
        thresholds = trees.thresholds[
            (threshold_factors == factor) & (np.abs(trees.thresholds) < 1e38)
        ]
        near = np.concatenate(
            [thresholds, np.nextafter(thresholds, np.inf), np.nextafter(thresholds, -np.inf)]
        )
        for values, fraction in ((np.append(near, 0), 0.4), (special_values, 0.15)):
            chosen = rng.random(len(cells)) < fraction
            column[chosen] = rng.choice(values, chosen.sum())
    return cells


def make_lightgbm(**parameters):
    return lightgbm.LGBMClassifier(**{"n_estimators": 25, "n_jobs": 1, "verbose": -1} | parameters)


@pytest.mark.parametrize("categorical", [[], [3]])
@pytest.mark.parametrize(
    "parameters",
    [
        {"n_estimators": 150},
        {"num_leaves": 2},
        {"num_leaves": 7, "extra_trees": True, "max_cat_to_onehot": 20},
        {"num_leaves": 600, "min_child_samples": 1, "min_data_in_bin": 1, "n_estimators": 4},
        {"min_child_samples": 5000},
        {"zero_as_missing": True},
        {"use_missing": False},
        {"boosting_type": "dart"},
        {"boosting_type": "rf", "subsample": 0.6, "subsample_freq": 1},
        {"sigmoid": 0.37, "class_weight": "balanced"},
        {"objective": "cross_entropy"},
    ],
    ids=str,
)
def test_boosted_trees_match_lightgbm(parameters, categorical):
    x, y = make_samples()
    model = make_lightgbm(**parameters).fit(x, y, categorical_feature=categorical)
    predictor = to_predictor(model)
    cells = make_boundary_cases(x, predictor.trees)
    assert_allclose(predictor(cells), model.predict_proba(cells)[:, 1], atol=1e-6)
    assert_allclose(predictor.margin(cells), model.predict(cells, raw_score=True), atol=1e-5)


def test_boosted_trees_stop_at_best_iteration():
    x, y = make_samples()
    model = make_lightgbm().fit(x, y)
    model.booster_.best_iteration = 3
    cells = x.astype(np.float32)
    assert_allclose(to_predictor(model)(cells), model.predict_proba(cells)[:, 1], atol=1e-6)


def test_compile_model_preserves_fitted_category_codes():
    x, y = make_samples()
    frame = pd.DataFrame({"wet ness": x[:, 2].astype("f4"), "rock": pd.Categorical(x[:, 3])})
    model = make_lightgbm().fit(frame, np.where(y, "unstable", "stable"))
    other = frame.assign(rock=pd.Categorical(np.where(x[:, 3] < 3, 99, x[:, 3])))
    predict = compile_model(model)
    assert_allclose(predict(other), model.predict_proba(other)[:, 1], atol=1e-6)
    with pytest.raises(ValueError, match="dtype category"):
        predict(frame.astype(float))
    with pytest.raises(ValueError, match="columns must be"):
        predict(frame[["rock", "wet ness"]])


@pytest.mark.parametrize("has_missing", [False, True])
@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"min_samples_leaf": 3, "class_weight": "balanced_subsample"},
        {"max_depth": 1},
        {"max_leaf_nodes": 40, "bootstrap": False},
        {"min_samples_split": 5000},
        {"max_samples": 2},
    ],
    ids=str,
)
def test_forest_matches_sklearn(parameters, has_missing):
    x, y = make_samples(has_missing=has_missing)
    model = RandomForestClassifier(12, random_state=0, **parameters).fit(x, y)
    predictor = to_predictor(model)
    cells = make_boundary_cases(
        x, predictor.trees, [value for value in SPECIAL_VALUES if not abs(value) > 1e30]
    )
    assert_allclose(predictor(cells), model.predict_proba(cells)[:, 1], atol=1e-6)


def test_forest_with_multibyte_leaf_codes_matches_sklearn():
    x, y = make_samples(4000)
    weights = np.random.default_rng(0).random(len(y))
    model = RandomForestClassifier(3, min_samples_leaf=3, bootstrap=False, random_state=0)
    model.fit(x, y, weights)
    assert len(np.unique(model.estimators_[0].tree_.value[:, 0, 1])) > 512
    assert_allclose(to_predictor(model)(x), model.predict_proba(x)[:, 1], atol=1e-6)


def test_forest_with_one_byte_and_multibyte_trees_matches_sklearn():
    x, y = make_samples(4000)
    weights = np.random.default_rng(0).random(len(y))
    model = RandomForestClassifier(min_samples_leaf=3, warm_start=True, random_state=0)
    for tree_count, max_depth in (3, 7), (4, None), (10, 5), (12, None):
        model.set_params(n_estimators=tree_count, max_depth=max_depth).fit(x, y, weights)
    assert_allclose(to_predictor(model)(x), model.predict_proba(x)[:, 1], atol=1e-6)


@pytest.mark.parametrize(
    "model",
    [make_lightgbm(), RandomForestClassifier(12, random_state=0)],
    ids=["boosted", "forest"],
)
def test_prediction_is_independent_of_nan_in_other_cells(model):
    x, y = make_samples()
    predictor = to_predictor(model.fit(x, y))
    is_complete = ~np.isnan(x).any(axis=1)
    assert_array_equal(predictor(x[is_complete]), predictor(x)[is_complete])


@given(st.integers(1, 9), st.integers(1, 4), st.integers(2, 400), st.integers(0, 99))
def test_class_predictor_matches_sklearn(class_count, min_leaf_size, count, seed):
    rng = np.random.default_rng(seed)
    x, cells = rng.integers(200, size=(2, count, 2)).astype(np.float32)
    model = RandomForestClassifier(6, min_samples_leaf=min_leaf_size, random_state=seed)
    probabilities = model.fit(x, rng.integers(class_count, size=count)).predict_proba(cells)
    chosen = to_class_predictor(model)(cells)
    assert_allclose(probabilities[np.arange(count), chosen], probabilities.max(axis=1), atol=1e-12)
    assert_allclose(to_class_predictor(model, 0)(cells), probabilities[:, 0], atol=1e-6)


def test_class_predictor_with_tie_returns_first_class():
    x, cells = np.random.default_rng(0).random((2, 300, 3), np.float32)
    model = RandomForestClassifier(4, random_state=0).fit(x, list("abcde") * 60)
    assert_array_equal(model.classes_[to_class_predictor(model)(cells)], model.predict(cells))


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"linear_tree": True}, "linear_tree"),
        ({"objective": "regression"}, "objective"),
        ({"objective": lambda y, score: (score - y, np.ones_like(score))}, "objective"),
        ({"pred_early_stop": True}, "pred_early_stop"),
    ],
)
def test_to_predictor_rejects_unsupported_lightgbm_parameters(parameters, message):
    model = make_lightgbm(**parameters).fit(*make_samples(200))
    with pytest.raises(CompilationError, match=message):
        to_predictor(model)

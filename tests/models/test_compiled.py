"""Non-tree predictors against scikit-learn, and the contract of all predictors. Synthetic data."""

import json
import pickle
import subprocess
import sys
from dataclasses import replace

import joblib
import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from numba import njit
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC

from landslip.models.compiled.build import compile_model, to_predictor
from landslip.models.compiled.maths import compute_exp
from landslip.models.compiled.packing import KINDS, pack, unpack
from landslip.models.compiled.predictor import CompilationError
from landslip.models.compiled.simd import LANE_COUNT, compute_exp2, load_vector, store_vector

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
X, CELLS = np.random.default_rng(0).normal(size=(2, 400, 4)).astype(np.float32)
Y = np.where(X[:, 0] + X[:, 1] * X[:, 2] + CELLS[:, 0] > 0, "unstable", "stable")
SCALES = np.float32([300, 10, 0.01, 50])
OFFSETS = np.float32([2000, 30, 0, 4e6])


def make_calibrated_svm(method="sigmoid", **parameters):
    return CalibratedClassifierCV(SVC(**parameters), method=method, ensemble=False, cv=2)


@pytest.fixture(scope="module")
def models():
    return [
        RandomForestClassifier(5, random_state=0).fit(X, Y),
        LGBMClassifier(n_estimators=5, n_jobs=1, verbose=-1).fit(X, Y),
        make_calibrated_svm().fit(X, Y),
        MLPClassifier(9, max_iter=5, random_state=0).fit(X, Y),
        LogisticRegression().fit(X, Y),
    ]


@pytest.fixture(params=range(5), ids=["forest", "boosted", "svm", "network", "logistic"])
def model(request, models):
    return models[request.param]


def test_compute_exp_matches_numpy():
    values = np.linspace(-87, 88, 5001, dtype=np.float32)
    assert_allclose(
        [compute_exp(value) for value in values], np.exp(values.astype(float)), rtol=3e-7
    )
    assert_allclose([compute_exp(v) for v in np.float32([-np.inf, -90, np.nan])], [0, 0, np.nan])
    assert 1e38 < compute_exp(np.float32(np.inf)) < np.inf


def test_compute_exp2_matches_numpy():
    @njit
    def apply_exp2(values):
        for row in range(len(values)):
            store_vector(values, row, 0, compute_exp2(load_vector(values, row, 0)))

    exponents = np.r_[np.nan, -np.inf, np.linspace(-64, 127, 500 * LANE_COUNT - 2)]
    values = exponents.astype(np.float32).reshape(-1, LANE_COUNT)
    expected = np.exp2(np.maximum(values, -64), dtype=float)
    apply_exp2(values)
    assert_allclose(values, expected, rtol=2e-7)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("layers", [(), (1,), (100,), (20, 3, 30)])
@pytest.mark.parametrize("activation", ["identity", "relu", "logistic", "tanh"])
def test_perceptron_matches_sklearn(activation, layers, dtype):
    model = MLPClassifier(layers, activation, learning_rate_init=0.05, max_iter=15, random_state=0)
    model.fit(X.astype(dtype), Y)
    assert_allclose(to_predictor(model)(CELLS), model.predict_proba(CELLS)[:, 1], atol=1e-5)


@pytest.mark.parametrize(
    "model",
    [
        LogisticRegression(solver="newton-cholesky"),
        LogisticRegression(fit_intercept=False),
        MLPClassifier(20, "tanh", max_iter=20, random_state=0),
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore")
def test_predictor_with_unscaled_inputs_matches_sklearn(model):
    model.fit((X * SCALES + OFFSETS).astype(float), Y)
    cells = CELLS * SCALES + OFFSETS
    assert_allclose(to_predictor(model)(cells), model.predict_proba(cells)[:, 1], atol=1e-5)


@pytest.mark.parametrize("scaled", [True, False])
@pytest.mark.parametrize("parameters", [{}, {"gamma": "auto"}, {"C": 1000, "gamma": 0.01}], ids=str)
@pytest.mark.parametrize("method", ["sigmoid", "isotonic", "temperature"])
def test_svm_matches_sklearn(method, parameters, scaled):
    if method == "temperature" and "temperature" not in CalibratedClassifierCV.__doc__:
        pytest.skip("this scikit-learn has no temperature scaling")
    cells = np.concatenate([X, X + CELLS / 300, CELLS, CELLS[:4] * 1e30])
    cells = cells if scaled else cells * SCALES + OFFSETS
    model = make_calibrated_svm(method, **parameters).fit(cells[: len(X)], Y)
    assert_allclose(to_predictor(model)(cells), model.predict_proba(cells)[:, 1], atol=1e-3)


def test_svm_with_one_hot_columns_matches_sklearn():
    def encode_features(values):
        return np.c_[values[:, :3], np.eye(6)[np.digitize(values[:, 3], [-1, -0.5, 0, 0.5, 1])]]

    model = make_calibrated_svm().fit(encode_features(X), Y)
    cells = encode_features(CELLS).astype(np.float32)
    cells[::5, 3:] = 1 / 6  # an unknown class
    cells[::7] = 0
    assert_allclose(to_predictor(model)(cells), model.predict_proba(cells)[:, 1], atol=1e-5)


def test_non_tree_predictor_propagates_nan(models):
    cells = CELLS[:2].copy()
    cells[0, 1] = np.nan
    for model in models[2:]:
        assert np.isnan(to_predictor(model)(cells)).tolist() == [True, False]


def test_predictions_are_independent_of_memory_layout_and_batch(model):
    predict = compile_model(model)
    expected = predict(CELLS)
    assert expected.dtype == np.float32
    assert_allclose(expected, model.predict_proba(CELLS)[:, 1], atol=1e-5)
    for cells in np.asfortranarray(CELLS), CELLS.tolist(), pd.DataFrame(CELLS, dtype=float):
        assert_array_equal(predict(cells), expected)
    for part in slice(0), slice(7, 8), slice(None, None, -3):
        assert_array_equal(predict(CELLS[part]), expected[part])
    assert_array_equal(predict(np.tile(CELLS, (170, 1))), np.tile(expected, 170))


@pytest.mark.parametrize("cells", [CELLS[0], CELLS[:, :3], CELLS[None]], ids=np.ndim)
def test_predictor_with_wrong_shape_reports_expected_shape(model, cells):
    for predict in compile_model(model), to_predictor(model):
        with pytest.raises(ValueError, match=r"\(cells, 4\)"):
            predict(cells)


def test_compile_model_rejects_unsupported_estimators():
    for model, message in [
        (GaussianNB().fit(X, Y), "GaussianNB"),
        (LogisticRegression().fit(X, np.arange(400) % 3), "2 classes, got 3"),
        (MLPClassifier(max_iter=1).fit(X, X[:, :2] > 0), "n_outputs_"),
        (RandomForestClassifier(1).fit(X, X[:, :2] > 0), "n_outputs_"),
        (make_calibrated_svm(kernel="linear").fit(X, Y), "'rbf'"),
        (CalibratedClassifierCV(SVC(), cv=2).fit(X, Y), "ensemble=False"),
        (CalibratedClassifierCV(GaussianNB(), ensemble=False).fit(X, Y), "SVC"),
    ]:
        with pytest.raises(CompilationError, match=message) as caught:
            compile_model(model)
        assert isinstance(caught.value, TypeError)
        assert isinstance(caught.value, ValueError)


@pytest.mark.parametrize("estimator", [LogisticRegression(), LGBMClassifier()], ids=str)
def test_compile_model_rejects_unfitted_estimator(estimator):
    with pytest.raises(NotFittedError):
        compile_model(estimator)


def test_to_predictor_ignores_non_callable_predictor_attribute():
    estimator = GaussianNB().fit(X, Y)
    estimator.predictor = "cpu"
    with pytest.raises(CompilationError):
        to_predictor(estimator)


def test_predictor_hash_is_unchanged_by_prediction(model):
    predictor = to_predictor(model)
    original_hash = joblib.hash(predictor)
    expected = predictor(CELLS)
    assert joblib.hash(predictor) == original_hash
    assert_array_equal(pickle.loads(pickle.dumps(predictor))(CELLS), expected)


def test_unpack_restores_predictions_and_rejects_corruption(model):
    predictor = to_predictor(model)
    description, arrays = pack(predictor)
    description = json.loads(json.dumps(description, allow_nan=False))
    assert_array_equal(unpack(description, arrays, KINDS)(CELLS), predictor(CELLS))
    with pytest.raises(ValueError, match="unsupported kind"):
        unpack(description, arrays, [])
    with pytest.raises(ValueError, match="corrupt"):
        unpack(description, {}, KINDS)
    for name, array in arrays.items():
        corrupt_arrays = [array[:-1], array.astype(str)]
        if array.dtype != bool:
            corrupt_arrays.append(np.full_like(array, np.nan if array.dtype.kind == "f" else 99))
        for corrupt_array in corrupt_arrays:
            with pytest.raises(ValueError, match="corrupt"):
                unpack(description, arrays | {name: corrupt_array}, KINDS)


def test_tree_ensemble_rejects_invalid_node_order(models):
    trees = to_predictor(models[0]).trees
    with pytest.raises(ValueError, match="fewer than 2 children"):
        replace(trees, threshold_counts=trees.threshold_counts[::-1])


def test_unpack_reads_format_1_forest():
    """One split on the second factor: up to 2.5 gives 0.25; more, or NaN, gives 1."""
    arrays = {
        "sizes": np.int32([0, 0, 1]),
        "edges": np.float32([2.5]),
        "factors": np.int32([1]),
        "missing": np.array([True]),
        "values": np.array([[0.25], [1]]),
    }
    fields = {k: {"array": k, "type": v.dtype.str, "shape": [*v.shape]} for k, v in arrays.items()}
    trees = {"kind": "Trees", "fields": fields | {"factor_count": 2}}
    forest = unpack({"kind": "Forest", "fields": {"trees": trees, "count": 1}}, arrays, KINDS)
    assert forest([[9, 2.5], [0, 3], [0, np.nan]]).tolist() == [0.25, 1, 1]


def test_new_process_uses_cached_kernels_without_model_libraries(models):
    predictors = [to_predictor(model) for model in models]
    for predictor in predictors:
        predictor(CELLS)
    script = """
import pickle, sys
from numba.core import event
import landslip.models.compiled.packing
predictors, cells = pickle.load(sys.stdin.buffer)
with event.install_recorder("numba:compile") as compiled:
    for predictor in predictors:
        predictor(cells)
print(len(compiled.buffer), {"sklearn", "lightgbm"} & set(sys.modules))
"""
    payload = pickle.dumps((predictors, CELLS))
    assert (
        subprocess.check_output([sys.executable, "-c", script], input=payload).strip() == b"0 set()"
    )

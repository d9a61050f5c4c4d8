from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import rasterio
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter, laplace
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, minmax_scale
from sklearn.utils.estimator_checks import check_estimator

from landslip.models.optimisers.minimise import METHODS
from landslip.models.rbf import RBFNetwork
from landslip.models.rbf_predictor import RBFPredictor


def compute_reference_outputs(parameters, x):
    neuron_count = len(parameters) // (x.shape[1] + 2)
    centres, widths, weights, bias = np.split(
        parameters, [-2 * neuron_count - 1, -neuron_count - 1, -1]
    )
    squared_distances = np.sum((x[:, None] - centres.reshape(neuron_count, -1)) ** 2, axis=2)
    return bias + np.exp(-squared_distances / (2 * widths**2 + 1e-12)) @ weights


def make_predictor(parameters, input_count):
    return RBFPredictor(
        np.array(parameters), np.zeros(input_count, "f4"), np.ones(input_count, "f4")
    )


def make_disc_samples(row_count=300):
    x = np.random.default_rng(0).uniform(-1, 1, (row_count, 2))
    return x * [1500, 0.01] + [2000, 0], np.hypot(*x.T) < 0.7


@pytest.fixture(scope="module")
def ecuador(data):
    """25 terrain features at the labelled points, of which one in nine is a landslide."""
    points = pd.read_csv(data / "ecuador" / "landslides.csv")
    with rasterio.open(data / "ecuador" / "dem.tif") as file:
        z = file.read(1, masked=True).filled(2400)
        cells = rasterio.transform.rowcol(file.transform, points.x, points.y)
    layers = []
    for width in (1, 2, 4, 8, 16):
        smooth = gaussian_filter(z, width)
        south, east = np.gradient(smooth)
        layers += [np.hypot(south, east), south, east, laplace(smooth), z - smooth]
    return np.column_stack([layer[cells] for layer in layers])[::2], points.lslpts.to_numpy()[::2]


@pytest.mark.parametrize("width", [0.5, -0.5])
def test_predictor_with_one_neuron_matches_worked_example(width):
    assert make_predictor([0, 0, width, 2, -0.5], 2)([[0.3, 0.4]]) == pytest.approx(
        [0.713061], abs=1e-6
    )


@given(st.integers(1, 25), st.integers(1, 15), st.integers(0, 400))
def test_predictor_matches_formula_at_any_row_offset(input_count, neuron_count, cells):
    rng = np.random.default_rng(cells)
    parameters = rng.uniform(-0.3, 1, neuron_count * (input_count + 2) + 1)
    x = rng.random((cells, input_count), np.float32)
    predictor = make_predictor(parameters, input_count)
    assert predictor(x) == pytest.approx(
        compute_reference_outputs(parameters, x).clip(0, 1), abs=1e-5
    )
    np.testing.assert_array_equal(predictor(x[3:]), predictor(np.asfortranarray(x))[3:])


@pytest.mark.parametrize("optimiser", METHODS)
@pytest.mark.parametrize("input_count", [8, 15, 25])
def test_fit_has_lower_rmse_than_constant_model(ecuador, optimiser, input_count):
    features, y = ecuador
    x = minmax_scale(features[:, :input_count])
    for seed in range(3):
        network = RBFNetwork(optimiser, iterations=30, random_state=seed).fit(x, y)
        assert len(network.parameters_) == 14 * (input_count + 2) + 1
        assert np.abs(network.parameters_).max() <= 2
        rmse = np.sqrt(np.mean((compute_reference_outputs(network.parameters_, x) - y) ** 2))
        assert network.history_[-1] == pytest.approx(rmse, abs=1e-6)
        assert rmse < 0.99 * y.std()


@pytest.mark.parametrize("optimiser", METHODS)
def test_fit_with_unscaled_inputs_improves_on_initial_population(optimiser):
    network = RBFNetwork(optimiser, iterations=100, random_state=0).fit(*make_disc_samples())
    assert network.history_[-1] < network.history_[0] - 0.001
    assert network.score(*make_disc_samples(900)) > 0.9


def test_concurrent_fits_match_sequential_fits():
    def fit_and_predict(seed):
        pipeline = make_pipeline(MinMaxScaler(), RBFNetwork(iterations=20, random_state=seed))
        return pipeline.fit(*make_disc_samples()).predict_proba(make_disc_samples()[0])

    with ThreadPoolExecutor(3) as pool:
        np.testing.assert_array_equal(
            list(pool.map(fit_and_predict, range(3))), list(map(fit_and_predict, range(3)))
        )


def test_rbf_network_passes_estimator_checks():
    check_estimator(RBFNetwork(population=10, iterations=5), on_skip=None)

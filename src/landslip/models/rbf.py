"""A radial basis function (RBF) network, trained by a population-based optimiser."""

from functools import cache, partial
from numbers import Real
from typing import Any, Literal, Self

import numpy as np
from numba import carray, cfunc, njit
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import Ridge
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, check_scalar, validate_data

from landslip.models.optimisers.minimise import Optimiser, minimise
from landslip.models.optimisers.search import OBJECTIVE_SIGNATURE, CompiledObjective
from landslip.models.rbf_predictor import RBFPredictor, compute_outputs
from landslip.models.validation import encode_binary_labels

MIN_INITIAL_WIDTH = 1e-3
MAX_PERTURBATION_AMPLITUDE = 0.5


class RBFNetwork(ClassifierMixin, BaseEstimator):
    """A radial basis function network that minimises the RMSE against binary labels.

    Inputs are min-max scaled first, because `bound` assumes data in [0, 1]. NaN is not accepted.

    Args:
        optimiser: "SARO", "QSA", "LCBO", "DO" or a generator function, as for `minimise`.
        neurons: The number of Gaussian neurons.
        bound: The maximum absolute value of every parameter; at least 1.
        population: The number of candidate networks.
        iterations: The number of optimiser iterations.
        random_state: The seed, as in scikit-learn.
        initialisation: "ridge" starts the population around a network fitted by ridge regression.
            "uniform" samples it uniformly within the bounds, so that only the optimiser learns.

    Attributes:
        history_: The minimum training RMSE after each iteration.
    """

    def __init__(
        self,
        optimiser: str | Optimiser = "QSA",
        neurons: int = 14,
        bound: float = 2,
        population: int = 50,
        iterations: int = 500,
        random_state: Any = None,
        initialisation: Literal["ridge", "uniform"] = "ridge",
    ) -> None:
        self.optimiser = optimiser
        self.neurons = neurons
        self.bound = bound
        self.population = population
        self.iterations = iterations
        self.random_state = random_state
        self.initialisation = initialisation

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Train the network on (rows, inputs) `X` and the binary labels `y`."""
        check_scalar(self.neurons, "neurons", (int, np.integer), min_val=1)
        # The centres must be able to cover the scaled data.
        check_scalar(self.bound, "bound", Real, min_val=1)
        if self.initialisation not in ("ridge", "uniform"):
            raise ValueError(
                f"initialisation must be 'ridge' or 'uniform', got {self.initialisation!r}."
            )
        features, y = validate_data(self, X, y, dtype=np.float32)
        self.classes_, labels = encode_binary_labels(y)
        value_range = np.ptp(features, axis=0)
        self.offset_ = features.min(axis=0)
        self.scale_ = np.divide(
            1, value_range, out=np.zeros_like(value_range), where=value_range > 0
        )
        features = (features - self.offset_) * self.scale_

        rng = check_random_state(self.random_state)
        start = None
        if self.initialisation == "ridge":
            mean, deviations = _fit_initial_network(features, labels, self.neurons, self.bound, rng)
            start = partial(_sample_initial_population, mean, deviations)
        samples = np.ascontiguousarray(np.c_[features, labels].T, np.float32)
        bounds = np.full(self.neurons * (features.shape[1] + 2) + 1, self.bound)
        result = minimise(
            CompiledObjective(_compile_objective().ctypes, samples),
            lower=-bounds,
            upper=bounds,
            method=self.optimiser,
            population=self.population,
            iterations=self.iterations,
            seed=rng.randint(2**31 - 1),
            start=start,
        )
        self.parameters_ = result.x
        self.history_ = result.history
        self.evaluations_ = result.evaluations
        return self

    def predictor(self) -> RBFPredictor:
        """Return the compiled function from (cells, inputs) to the probability of `classes_[1]`."""
        check_is_fitted(self)
        return RBFPredictor(self.parameters_, self.offset_, self.scale_)

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        predictor = self.predictor()
        features = validate_data(self, X, dtype=np.float32, reset=False)
        probabilities = predictor(features).astype(np.float64)
        return np.c_[1 - probabilities, probabilities]

    def predict(self, X: ArrayLike) -> np.ndarray:
        class_indices = self.predict_proba(X).argmax(axis=1)
        return self.classes_[class_indices]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


def _fit_initial_network(
    features: np.ndarray,
    labels: np.ndarray,
    neuron_count: int,
    bound: float,
    rng: np.random.RandomState,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean of the initial population, and the perturbation scale of each parameter.

    Centres sampled uniformly within ±`bound` are so far from the data that all activations vanish.
    These centres are training rows, the widths are the data's total standard deviation, and the
    weights come from ridge regression, so the RMSE is at most that of a constant model.
    """
    centres = features[np.resize(rng.permutation(len(features)), neuron_count)]
    input_deviations = features.std(axis=0)
    width = np.clip(np.sqrt(np.sum(input_deviations**2)), MIN_INITIAL_WIDTH, bound)
    activations = np.exp(-cdist(features, centres, "sqeuclidean") / (2 * width**2))
    # Use the smallest penalty for which the weights are within bounds.
    for penalty in np.geomspace(1e-3, 10, 9):
        ridge = Ridge(penalty * len(features)).fit(activations, labels)
        if np.abs([*ridge.coef_, ridge.intercept_]).max() <= bound:
            break
    parameters = np.r_[centres.ravel(), np.full(neuron_count, width), ridge.coef_, ridge.intercept_]
    deviations = np.r_[
        np.tile(input_deviations, neuron_count),
        np.repeat([width / 4, np.abs(ridge.coef_).mean() / 4], neuron_count),
        0,
    ]
    # The optimiser amplifies rounding differences between BLAS thread counts; float32 removes them.
    return parameters.astype(np.float32), deviations.astype(np.float32)


def _sample_initial_population(
    mean: np.ndarray, deviations: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Return `count` Gaussian perturbations of `mean`, each with a random amplitude."""
    amplitudes = rng.uniform(0, MAX_PERTURBATION_AMPLITUDE, (count, 1))
    return mean + amplitudes * deviations * rng.standard_normal((count, len(mean)))


@cache
def _compile_objective() -> Any:
    """Compile on first use; as a decorator, `cfunc` would compile on import."""
    return cfunc(OBJECTIVE_SIGNATURE, cache=True)(_compute_training_rmse)


def _compute_training_rmse(
    parameters: Any, parameter_count: int, data: Any, column_count: int, sample_count: int
) -> float:
    """The objective. `data` points to the scaled input columns followed by the labels."""
    samples = carray(data, (column_count, sample_count))
    offset = np.zeros(column_count - 1, np.float32)
    scale = np.ones(column_count - 1, np.float32)
    outputs = compute_outputs(carray(parameters, parameter_count), samples, offset, scale)
    return _compute_rmse(outputs, samples[-1])


@njit(cache=True, nogil=True, fastmath={"reassoc"})
def _compute_rmse(outputs: np.ndarray, labels: np.ndarray) -> float:
    total = 0.0
    for index in range(len(outputs)):
        total += (outputs[index] - labels[index]) ** 2
    return np.sqrt(total / len(outputs))

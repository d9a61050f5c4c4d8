"""Tries `method.parameters` on synthetic rows, because libraries validate them only in `fit`."""

import warnings
from collections.abc import Iterable

import numpy as np

from landslip.errors import InputError
from landslip.models.compiled.build import to_predictor
from landslip.models.compiled.predictor import CompilationError
from landslip.models.registry import MODEL_SPECS, create_estimator, get_configured_parameters
from landslip.study.schema import Method

TRIAL_SHAPE = (120, 4)
ITERATION_KEYS = ("n_estimators", "iterations", "max_iter")
MAX_TRIAL_ITERATIONS = 2
SHAPE_DEPENDENT_KEYS = ("max_samples", "monotonic_cst")
"""Their valid values depend on the real number of rows or columns."""


def find_uncompilable_members(method: Method, member_names: Iterable[str]) -> list[str]:
    """Return those of `member_names` whose `method.parameters` prevent compiling and saving them.

    Raises:
        InputError: A member cannot be fitted with its parameters.
    """
    return [
        name
        for name in member_names
        if name in MODEL_SPECS
        and get_configured_parameters(name, method)
        and not _try_parameters(name, method)
    ]


def _try_parameters(name: str, method: Method) -> bool:
    """Fit the member `name` briefly, and return whether it compiles."""
    from lightgbm.basic import LightGBMError

    estimator = create_estimator(name, method, custom_estimators={}, variables=(), seed=0)
    for key, value in estimator.get_params().items():
        if key in ITERATION_KEYS and isinstance(value, int):
            estimator.set_params(**{key: min(value, MAX_TRIAL_ITERATIONS)})
        elif key in SHAPE_DEPENDENT_KEYS and not isinstance(value, float):
            estimator.set_params(**{key: None})
    X = np.random.default_rng(0).random(TRIAL_SHAPE, np.float32)
    try:
        with warnings.catch_warnings(action="ignore"):
            estimator.fit(X, X[:, 0] + X[:, 1] > 1)
    except (ValueError, TypeError, LightGBMError) as error:
        raise InputError(
            f"method.parameters: {name} cannot be fitted with "
            f"{get_configured_parameters(name, method)}. {str(error).strip()}",
            code="invalid-model-parameter",
        ) from error
    try:
        to_predictor(estimator)
    except CompilationError:
        return False
    return True

"""Fitting a study's models on a set of rows: selection, encoding, members and ensemble weights.

scikit-learn is imported on use, so that a run that loads a cached model does not import it.
"""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from joblib import wrap_non_picklable_objects

from landslip.conditioning.factor import Variable
from landslip.errors import InputError
from landslip.models.bias import compute_held_ranges
from landslip.models.class_scores import ClassAreas, ClassModelInputs
from landslip.models.compiled.build import to_predictor
from landslip.models.compiled.predictor import CompilationError, Predictor
from landslip.models.encoding import fit_encoding
from landslip.models.model import Model, UncompiledPredictor
from landslip.models.registry import (
    MODEL_SPECS,
    Estimators,
    create_estimator,
    resolve_model_members,
    uses_factor_classes,
    uses_raw_features,
)
from landslip.models.selection import Selection, select_factors, shuffle_rows
from landslip.study.schema import Method

MAX_ABSENCES_PER_LANDSLIDE = 2
"""The limit for models with encoded input, unless `method.absences.ratio` is set."""
WEIGHT_FOLD_COUNT = 3
MIN_WEIGHT_BLOCK_COUNT = 6
"""With landslides in fewer blocks, the folds for ensemble weights ignore the blocks."""


@dataclass(frozen=True)
class TrainingConfig:
    variables: tuple[Variable, ...]
    method: Method
    custom_estimators: Estimators
    seed: int
    class_areas: tuple[ClassAreas, ...] = ()
    """The area of each factor class in the training region, for the bivariate models."""


@dataclass(frozen=True, eq=False)
class FitResult:
    model: Model
    estimators: dict[str, Any]
    """The fitted estimator of each member."""
    selection: Selection
    explained: dict[str, Predictor] = field(default_factory=dict)
    """In the final fit, the extended predictor of each model that supplies its own uncertainty."""


@contextmanager
def ignore_mlp_convergence_warnings() -> Iterator[None]:
    """Silence the warning about an MLP's iteration limit, which serves as early stopping.

    Warning filters are not thread-safe, so enter this around the parallel tasks, not inside them.
    """
    from sklearn.exceptions import ConvergenceWarning

    with warnings.catch_warnings():
        warnings.filterwarnings(
            "ignore", category=ConvergenceWarning, module=".*_multilayer_perceptron"
        )
        yield


def fit_models(
    config: TrainingConfig, X: np.ndarray, y: np.ndarray, blocks: np.ndarray
) -> FitResult:
    """Fit every step on `X` and `y` alone, so that other rows give an unbiased evaluation."""
    model_members = resolve_model_members(config.method, config.custom_estimators)
    fit = _fit_members(config, model_members, X, y)
    if all(len(names) == 1 for names in model_members.values()):
        return fit
    weights = _fit_ensemble_weights(config, fit.model, X, y, blocks)
    return replace(fit, model=replace(fit.model, weights=weights))


def fit_on_encoded_features(
    config: TrainingConfig, name: str, encoded: np.ndarray, y: np.ndarray
) -> Any:
    """Return the estimator `name`, fitted on the `encoded` features."""
    estimator = _create_member(config, name)
    encoded, y = shuffle_rows(encoded, y, config.seed)
    if config.method.absences.ratio is None:
        # The default absence count would slow these models and bias their scores downwards.
        rows = y | (np.cumsum(~y) <= MAX_ABSENCES_PER_LANDSLIDE * y.sum())
        encoded = encoded[rows]
        y = y[rows]
    if name in MODEL_SPECS and MODEL_SPECS[name].needs_float64:
        encoded = encoded.astype(np.float64)
    try:
        return estimator.fit(encoded, y)
    except ValueError as error:
        if not config.method.parameters:
            raise
        raise InputError(
            f"method.parameters: {name} cannot be fitted. {error}", code="invalid-model-parameter"
        ) from error


def _create_member(config: TrainingConfig, name: str) -> Any:
    return create_estimator(
        name, config.method, config.custom_estimators, config.variables, config.seed
    )


def _fit_members(
    config: TrainingConfig, model_members: dict[str, tuple[str, ...]], X: np.ndarray, y: np.ndarray
) -> FitResult:
    """Fit the feature selection, the encoding and each member, but no ensemble weights."""
    names = list(dict.fromkeys(name for members in model_members.values() for name in members))
    selection = select_factors(config.method, config.variables, X, y, config.seed)
    encoding = None
    if not all(map(uses_raw_features, names)):
        encoding = fit_encoding(config.variables, X, y, selection.mask, config.method)
    encoded = encoding(X) if encoding else X

    estimators = {}
    members = {}
    for name in names:
        if uses_factor_classes(name):
            members[name] = _fit_on_factor_classes(config, name, X[y], selection)
            continue
        if uses_raw_features(name):
            selected_features = np.where(selection.mask, X, np.nan)
            estimators[name] = _create_member(config, name).fit(selected_features, y)
        else:
            estimators[name] = fit_on_encoded_features(config, name, encoded, y)
        members[name] = _compile_or_wrap(estimators[name])

    variables = config.variables
    # A class model scores every class, including one without a training sample.
    if not any(map(uses_factor_classes, names)):
        variables = tuple(map(_drop_absent_classes, variables, X.T))
    model = Model(
        variables=variables,
        encoding=encoding,
        members=members,
        weights={},
        model_members=model_members,
        recommended=next(iter(model_members)),
        held_ranges=compute_held_ranges(variables, X[y]) if config.method.bias_correction else {},
        unselected_factors=[variables[column].name for column in np.flatnonzero(~selection.mask)],
    )
    return FitResult(model, estimators, selection)


def _fit_on_factor_classes(
    config: TrainingConfig, name: str, landslides: np.ndarray, selection: Selection
) -> Predictor:
    areas = tuple(areas for areas in config.class_areas if selection.mask[areas.classes.column])
    inputs = ClassModelInputs(config.variables, config.method, areas, landslides)
    return MODEL_SPECS[name].factory(inputs)


def _compile_or_wrap(estimator: Any) -> Predictor:
    try:
        return to_predictor(estimator)
    except CompilationError:
        # A custom estimator may contain a lambda, which plain pickle rejects.
        return UncompiledPredictor(wrap_non_picklable_objects(estimator))


def _drop_absent_classes(variable: Variable, values: np.ndarray) -> Variable:
    if not variable.classes:
        return variable
    present_codes = set(np.unique(values).tolist())
    classes = {code: name for code, name in variable.classes.items() if code in present_codes}
    return replace(variable, classes=classes)


def _fit_ensemble_weights(
    config: TrainingConfig, model: Model, X: np.ndarray, y: np.ndarray, blocks: np.ndarray
) -> dict[str, float]:
    from sklearn.model_selection import StratifiedGroupKFold

    from landslip.models.ensemble import compute_auc_weights

    names = tuple(model.members)
    splits = ()
    if config.method.ensemble_weights == "out-of-fold":
        groups = blocks if len(set(blocks[y])) >= MIN_WEIGHT_BLOCK_COUNT else np.arange(len(y))
        splits = StratifiedGroupKFold(WEIGHT_FOLD_COUNT).split(X, y, groups)

    def refit_and_predict(train_rows: np.ndarray, test_rows: np.ndarray) -> Iterable[np.ndarray]:
        fit = _fit_members(config, model.model_members, X[train_rows], y[train_rows])
        return fit.model.predict_members(X[test_rows], names).values()

    training_scores = model.predict_members(X, names).values()
    weights = compute_auc_weights(y, training_scores, splits, refit_and_predict)
    return dict(zip(names, weights, strict=True))

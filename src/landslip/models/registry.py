"""The models that a study can name, and what the pipeline needs to know about each.

scikit-learn and LightGBM are slow to import, so they are imported only to create an estimator.
"""

import pkgutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from landslip.conditioning.factor import Variable
from landslip.errors import InputError, format_suggestion
from landslip.models.ahp import build_ahp_predictor
from landslip.models.bivariate import fit_frequency_ratio, fit_weights_of_evidence
from landslip.study.schema import Method

DEFAULT_MODEL_NAME = "default"
BASELINE_MODEL_NAME = "slope"
AHP_MODEL_NAME = "AHP"
RESERVED_NAMES = (BASELINE_MODEL_NAME, "index")
"""Model names that would collide with the baseline, or with `held_out_index` in samples.csv."""
CALIBRATION_FOLD_COUNT = 3

Estimators = Mapping[str, Any]
"""Unfitted scikit-learn classifiers, by name."""


@dataclass(frozen=True)
class ModelSpec:
    """How to create one kind of estimator, and how the pipeline uses it."""

    factory: Callable[..., Any]
    """Returns an unfitted estimator, and is passed the variables if `input` is "raw". If `input`
    is "classes", it is passed `ClassModelInputs` and returns the finished predictor."""
    input: Literal["raw", "encoded", "classes"] = "encoded"
    """Whether the model reads raw factor values, the output of the study's `Encoding`, or raw
    values that it divides into classes."""
    configurable: bool = True
    """Whether `method.parameters` may set its parameters, and parameters.csv lists them."""
    needs_calibration: bool = False
    """Whether it needs Platt scaling to give probabilities."""
    needs_float64: bool = False
    """Whether its solver needs float64 input to converge without a penalty."""
    uses_multiscale_factors: bool = False
    """Whether the multiscale landform factors are among its default factors."""
    has_explanations: bool = False
    """Whether its `explained` method supplies the uncertainty and the leading factor."""


def _bind_factory(class_path: str, **parameters: Any) -> Callable[..., Any]:
    """Return a constructor that imports the class "module:name" when it is called."""
    return lambda *args: pkgutil.resolve_name(class_path)(*args, **parameters)


MODEL_SPECS: dict[str, ModelSpec] = {
    DEFAULT_MODEL_NAME: ModelSpec(
        _bind_factory("landslip.models.default:DefaultModel"),
        input="raw",
        configurable=False,
        uses_multiscale_factors=True,
        has_explanations=True,
    ),
    "ANN": ModelSpec(
        _bind_factory(
            "sklearn.neural_network:MLPClassifier",
            hidden_layer_sizes=(16,),
            solver="lbfgs",
            alpha=1,
            max_iter=150,
        )
    ),
    "SVM": ModelSpec(_bind_factory("sklearn.svm:SVC"), needs_calibration=True),
    "RF": ModelSpec(_bind_factory("sklearn.ensemble:RandomForestClassifier", n_estimators=200)),
    "LR": ModelSpec(
        _bind_factory("sklearn.linear_model:LogisticRegression", max_iter=1000), needs_float64=True
    ),
    "GBM": ModelSpec(
        _bind_factory(
            "lightgbm:LGBMClassifier",
            n_estimators=200,
            num_leaves=8,
            learning_rate=0.03,
            n_jobs=1,
            verbose=-1,
        )
    ),
    **{
        f"RBFNN-{name}": ModelSpec(_bind_factory("landslip.models.rbf:RBFNetwork", optimiser=name))
        for name in ("SARO", "QSA", "LCBO", "DO")
    },
    "FR": ModelSpec(fit_frequency_ratio, input="classes", configurable=False),
    "WoE": ModelSpec(fit_weights_of_evidence, input="classes", configurable=False),
    AHP_MODEL_NAME: ModelSpec(build_ahp_predictor, input="classes", configurable=False),
}


def uses_raw_features(name: str) -> bool:
    """Return whether the member `name` reads raw values. Custom estimators read encoded ones."""
    return name in MODEL_SPECS and MODEL_SPECS[name].input != "encoded"


def uses_factor_classes(name: str) -> bool:
    """Return whether the member `name` sums a score for each factor's class."""
    return name in MODEL_SPECS and MODEL_SPECS[name].input == "classes"


def has_explanations(name: str) -> bool:
    """Return whether the model `name` supplies its own uncertainty. An ensemble does not."""
    return name in MODEL_SPECS and MODEL_SPECS[name].has_explanations


def is_configurable(name: str) -> bool:
    """Return whether the parameters of the member `name` can be chosen by the user."""
    return name not in MODEL_SPECS or MODEL_SPECS[name].configurable


def uses_multiscale_factors(method: Method) -> bool:
    """Return whether a single model in `method.models` defaults to the multiscale factors."""
    return any(
        name in MODEL_SPECS and MODEL_SPECS[name].uses_multiscale_factors for name in method.models
    )


def resolve_model_members(
    method: Method, custom_estimators: Estimators
) -> dict[str, tuple[str, ...]]:
    """Return the members of each model in `method.models`, then of `custom_estimators`.

    Raises:
        InputError: If a model, a parameter or a custom estimator is invalid.
    """
    _validate_custom_estimators(custom_estimators)
    _validate_parameters(method)
    member_names = [*MODEL_SPECS, *custom_estimators]
    return {
        name: _parse_member_names(name, member_names)
        for name in (*method.models, *custom_estimators)
    }


def list_member_names(method: Method, custom_estimators: Estimators) -> list[str]:
    """Return the distinct members of all models, in order of first use."""
    model_members = resolve_model_members(method, custom_estimators)
    return list(dict.fromkeys(name for names in model_members.values() for name in names))


def create_estimator(
    name: str,
    method: Method,
    custom_estimators: Estimators,
    variables: Sequence[Variable],
    seed: int,
) -> Any:
    """Return the unfitted member `name`, with `method.parameters` and `seed` applied."""
    from sklearn.base import clone

    if name in custom_estimators:
        spec = ModelSpec(partial(clone, custom_estimators[name]))
    else:
        spec = MODEL_SPECS[name]
    estimator = spec.factory(variables) if spec.input == "raw" else spec.factory()
    defaults = estimator.get_params()
    configured = get_configured_parameters(name, method)
    if unknown_keys := sorted(configured.keys() - defaults.keys()):
        raise InputError(
            f"method.parameters.{name}: unknown parameter '{unknown_keys[0]}'. "
            f"{format_suggestion(unknown_keys[0], list(defaults))}",
            code="unknown-model-parameter",
        )
    # A seed that a custom estimator already has is preserved.
    seeds = {
        key: seed
        for key, value in defaults.items()
        if key.endswith("random_state") and (value is None or not spec.configurable)
    }
    estimator.set_params(**seeds | configured)
    if spec.needs_calibration:
        from sklearn.calibration import CalibratedClassifierCV

        return CalibratedClassifierCV(estimator, ensemble=False, cv=CALIBRATION_FOLD_COUNT)
    return estimator


def get_configured_parameters(name: str, method: Method) -> dict[str, Any]:
    """Return the `method.parameters` of the member `name`, including those of its family."""
    return method.parameters.get(get_family_name(name), {}) | method.parameters.get(name, {})


def get_family_name(name: str) -> str:
    """Return the key of `method.parameters` that related models share: "RBFNN" for "RBFNN-DO"."""
    return name.split("-")[0]


def _parse_member_names(name: str, member_names: Sequence[str]) -> tuple[str, ...]:
    """Split a name such as "ANN-LR-RF" into items of `member_names`, which may contain hyphens."""
    if name in member_names:
        return (name,)
    for first_name in member_names:
        if name.startswith(f"{first_name}-"):
            remainder = name.removeprefix(f"{first_name}-")
            return (first_name, *_parse_member_names(remainder, member_names))
    raise InputError(
        f"method.models: unknown model '{name}'. {format_suggestion(name, list(member_names))}",
        code="unknown-model",
    )


def _validate_custom_estimators(custom_estimators: Estimators) -> None:
    for name, estimator in custom_estimators.items():
        if not name.isidentifier() or name in (*RESERVED_NAMES, *MODEL_SPECS):
            raise InputError(
                f"estimators: the name '{name}' is reserved or is not a Python identifier. "
                "Rename it.",
                code="invalid-estimator-name",
            )
        if not hasattr(estimator, "predict_proba"):
            raise InputError(
                f"estimators: '{name}' has no predict_proba method. "
                "Wrap it in CalibratedClassifierCV.",
                code="estimator-without-probabilities",
            )


def _validate_parameters(method: Method) -> None:
    names = [name for name, spec in MODEL_SPECS.items() if spec.configurable]
    valid_keys = list(dict.fromkeys([*names, *map(get_family_name, names)]))
    for key in method.parameters:
        if key not in valid_keys:
            raise InputError(
                f"method.parameters: unknown model '{key}'. {format_suggestion(key, valid_keys)}",
                code="unknown-model",
            )
    for name in names:
        if get_configured_parameters(name, method):
            create_estimator(name, method, custom_estimators={}, variables=(), seed=0)

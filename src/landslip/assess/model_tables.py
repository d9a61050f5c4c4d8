"""Tables of the fitted models: ROC and rate curves, parameters, coefficients and convergence."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from landslip.assess.metrics import rate_curve, roc_curve
from landslip.assess.validation import Validation
from landslip.conditioning.factor import Variable
from landslip.models.ahp import compute_priorities
from landslip.models.encoding import Encoding, LookupEncoder, get_class_names
from landslip.models.registry import AHP_MODEL_NAME, BASELINE_MODEL_NAME, is_configurable
from landslip.models.selection import Selection
from landslip.models.training import TrainingConfig, fit_on_encoded_features
from landslip.sampling.samples import (
    BACKGROUND,
    LANDSLIDE,
    VALIDATION_BACKGROUND,
    VALIDATION_LANDSLIDE,
)
from landslip.study.schema import Ahp

MAX_GINI_LANDSLIDE_COUNT = 1000
"""The expected landslide count in the sample for a forest that is not one of the models."""


def build_roc_table(validation: Validation) -> pd.DataFrame:
    """Return the ROC curve of every model on every split."""
    tables = []
    for split_name, split in validation.splits.items():
        labels = validation.samples.y[split.mask]
        for model_name, scores in split.predictions.items():
            curve = roc_curve(labels, scores[split.mask])
            table = {
                "model": model_name,
                "split": split_name,
                "false_rate": curve.x,
                "true_rate": curve.y,
            }
            tables.append(pd.DataFrame(table))
    return pd.concat(tables)


def build_rate_table(validation: Validation) -> pd.DataFrame:
    """Return the success and prediction rate curves of every model, and that of the baseline."""
    samples = validation.samples
    train = validation.splits["train"]
    spatial = validation.splits["spatial"]
    is_landslide = samples.role == LANDSLIDE
    is_background = samples.role == BACKGROUND
    # Each curve has its predictions, its landslide mask and its background mask.
    curve_inputs = {
        "success": (train.predictions, train.mask & samples.y, is_background),
        "prediction": (spatial.predictions, is_landslide, is_background),
        "slope alone": (spatial.predictions, is_landslide, is_background),
    }
    if split := validation.splits.get("validation"):
        curve_inputs["later event"] = (
            split.predictions,
            samples.role == VALIDATION_LANDSLIDE,
            samples.role == VALIDATION_BACKGROUND,
        )
    model_names = list(validation.final_fit.model.model_members)
    tables = []
    for label, (predictions, landslide_mask, background_mask) in curve_inputs.items():
        for name in [BASELINE_MODEL_NAME] if label == "slope alone" else model_names:
            scores = predictions[name]
            curve = rate_curve(scores[landslide_mask], scores[background_mask])
            table = {
                "curve": label,
                "area_share": curve.x,
                "landslide_share": curve.y,
                "area": curve.area,
                "model": name,
            }
            tables.append(pd.DataFrame(table))
    return pd.concat(tables)


def collect_held_out_scores(validation: Validation) -> dict[str, np.ndarray]:
    """Return the `held_out_MODEL` columns of samples.csv: scores from fits without the sample."""
    scores = validation.splits["spatial"].predictions.copy()
    if split := validation.splits.get("validation"):
        scores[split.mask] = split.predictions[split.mask]
    return {f"held_out_{name}": values.to_numpy() for name, values in scores.items()}


def build_estimator_tables(
    validation: Validation, config: TrainingConfig
) -> dict[str, pd.DataFrame]:
    """Return the tables that apply to the estimators of the final fit, by name."""
    fit = validation.final_fit
    encoding = fit.model.encoding
    tables = {"parameters": _build_parameters_table(fit.estimators)}
    if config.method.selection == "relief-f":
        tables["relief_f"] = _build_selection_table(config.variables, fit.selection, "merit")
    if config.method.selection == "vif":
        tables["vif_selection"] = _build_selection_table(config.variables, fit.selection, "vif")
    if config.method.ahp and AHP_MODEL_NAME in fit.model.members:
        tables["ahp_weights"] = build_ahp_table(config.method.ahp)
    if fit.model.weights:
        weights = fit.model.weights.items()
        tables["ensemble_weights"] = pd.DataFrame(weights, columns=["model", "auc"])
    if encoding:
        tables["gini_importance"] = _build_gini_table(validation, config, encoding)
    if encoding and "LR" in fit.estimators:
        tables["lr_coefficients"] = _build_coefficients_table(
            fit.model.variables, encoding, fit.estimators["LR"]
        )
    if histories := list(_iter_convergence_tables(fit.estimators)):
        tables["convergence"] = pd.concat(histories, ignore_index=True)
    return tables


def _build_parameters_table(estimators: Mapping[str, Any]) -> pd.DataFrame:
    rows = []
    for name in filter(is_configurable, estimators):
        for key, value in estimators[name].get_params().items():
            if isinstance(value, int | float | str | tuple):
                rows.append((name, key.removeprefix("estimator__"), str(value)))
    for name, estimator in estimators.items():
        if name.startswith("RBFNN-"):
            rows.append((name, "problem_size", str(len(estimator.predictor().parameters))))
    return pd.DataFrame(rows, columns=["model", "parameter", "value"])


def build_ahp_table(ahp: Ahp) -> pd.DataFrame:
    """Return the weight of each factor of `ahp`, and the consistency ratio of its matrix."""
    weights, consistency_ratio = compute_priorities(np.array(ahp.matrix))
    return pd.DataFrame(
        {"factor": ahp.factors, "weight": weights, "consistency_ratio": consistency_ratio}
    )


def _build_selection_table(
    variables: Sequence[Variable], selection: Selection, score_name: str
) -> pd.DataFrame:
    names = [variable.name for variable in variables]
    table = pd.DataFrame({"factor": names, score_name: selection.scores, "kept": selection.mask})
    return table.sort_values(score_name, ascending=False)


def _build_gini_table(
    validation: Validation, config: TrainingConfig, encoding: Encoding
) -> pd.DataFrame:
    """Return each factor's Gini importance, fitting a random forest if the study has none."""
    forest = validation.final_fit.estimators.get("RF")
    if forest is None:
        # The cost of this forest would otherwise dominate a study with a large inventory.
        mask = validation.final_training_mask
        fraction = MAX_GINI_LANDSLIDE_COUNT / validation.samples.y[mask].sum()
        mask = mask & (np.random.default_rng(config.seed).random(len(mask)) < fraction)
        encoded = encoding(validation.samples.features[mask])
        forest = fit_on_encoded_features(config, "RF", encoded, validation.samples.y[mask])
    names = [variable.name for variable in config.variables]
    importance = np.bincount(encoding.source_columns, forest.feature_importances_, len(names))
    table = pd.DataFrame({"factor": names, "importance": importance})
    return table.sort_values("importance", ascending=False)


def _build_coefficients_table(
    variables: Sequence[Variable], encoding: Encoding, regression: Any
) -> pd.DataFrame:
    rows = [("intercept", "")]
    for encoder in encoding.encoders:
        variable = variables[encoder.column]
        if isinstance(encoder, LookupEncoder) and encoder.output_count == len(encoder.codes):
            class_names = get_class_names(variable)
            rows += [(variable.name, class_names.get(int(code), "")) for code in encoder.codes]
        else:
            rows.append((variable.name, ""))
    table = pd.DataFrame(rows, columns=["factor", "class"])
    table["coefficient"] = np.r_[regression.intercept_, regression.coef_[0]]
    return table


def _iter_convergence_tables(estimators: Mapping[str, Any]) -> Iterator[pd.DataFrame]:
    for name, estimator in estimators.items():
        history = getattr(estimator, "history_", ())
        if len(history):
            iterations = np.arange(len(history)) + 1
            yield pd.DataFrame({"model": name, "iteration": iterations, "rmse": history})

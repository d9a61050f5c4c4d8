"""The uncertainty, area of applicability and factor ranges of a validated model."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from landslip.assess.validation import Validation
from landslip.conditioning.factor import Variable
from landslip.models.applicability import Applicability, fit_applicability
from landslip.models.model import Model
from landslip.models.uncertainty import fit_jackknife_deviation
from landslip.sampling.samples import BACKGROUND


def fit_model_applicability(
    validation: Validation, importance: pd.DataFrame, seed: int
) -> Applicability:
    """Fit the final model's area of applicability.

    `importance`, from `build_importance_table`, weights the factors in the dissimilarity.
    """
    model = validation.final_fit.model
    mask = validation.final_training_mask
    X = model.hold_features(validation.samples.features[mask])
    is_categorical = [variable.kind == "categorical" for variable in model.variables]
    weights = _compute_factor_weights(model.variables, importance)
    return fit_applicability(X, is_categorical, weights, validation.folds.fold[mask], seed)


def compute_factor_ranges(validation: Validation) -> dict[str, list[float]]:
    """Return the minimum and maximum of each continuous factor in the final training samples."""
    X = validation.samples.features[validation.final_training_mask]
    return {
        variable.name: [float(np.nanmin(values)), float(np.nanmax(values))]
        for variable, values in zip(validation.final_fit.model.variables, X.T, strict=True)
        if variable.kind == "continuous" and not np.isnan(values).all()
    }


def add_uncertainty(validation: Validation, seed: int) -> Model:
    """Return the final model of `validation`, with a predictor of its uncertainty."""
    samples = validation.samples
    model = validation.final_fit.model
    name = model.recommended
    if explained := validation.final_fit.explained.get(name):
        return replace(model, members=model.members | {name: explained})
    background = np.asfortranarray(samples.features[samples.role == BACKGROUND][::2])
    fold_scores = [fit.model.predict(background, name) for fit in validation.fold_fits]
    return replace(
        model,
        uncertainty=fit_jackknife_deviation(model.hold_features(background), fold_scores, seed),
    )


def _compute_factor_weights(variables: Sequence[Variable], importance: pd.DataFrame) -> pd.Series:
    """Divide the `importance` of each group equally among its `variables`."""
    groups = pd.Series([variable.group_name for variable in variables])
    weights = groups.map(importance.set_index("factor")["importance"] / groups.value_counts())
    # Euclidean distance is meaningless for a bearing: 359 degrees is adjacent to 0.
    return weights.where([variable.kind != "bearing" for variable in variables], 0)

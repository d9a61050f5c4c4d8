"""The bundled terrain model, which maps an area that has no usable inventory.

It is the mean of additive models fitted on several areas, each in the normal scores of the terrain
factors within its area. benchmarks/fit_bundled_model.py writes bundled_model.json.
"""

import json
from collections.abc import Mapping, Sequence
from importlib.resources import files
from typing import Any

import numpy as np

from landslip.conditioning.factor import Variable
from landslip.models.additive import AdditiveModel
from landslip.models.default_predictor import DefaultPredictor, ExplainedPredictor
from landslip.models.model import Model
from landslip.models.registry import DEFAULT_MODEL_NAME
from landslip.models.uncertainty import approximate_log_deviation, fit_group_contributions

BUNDLE_FILE_NAME = "bundled_model.json"
INTERCEPT_KEY = "intercept"

Coefficients = Mapping[str, Sequence[float]]
"""The linear and quadratic coefficient of each factor by name, and the intercept."""


def load_bundle() -> dict[str, Any]:
    """Return the bundled `areas`, each with its credit and coefficients, and their `skill`."""
    return json.loads(files("landslip.models").joinpath(BUNDLE_FILE_NAME).read_text("utf-8"))


def list_bundled_factors() -> list[str]:
    first_area = next(iter(load_bundle()["areas"].values()))
    return [name for name in first_area["coefficients"] if name != INTERCEPT_KEY]


def build_bundled_model(
    variables: Sequence[Variable],
    background: np.ndarray,
    area_coefficients: Sequence[Coefficients],
) -> Model:
    """Apply the mean of `area_coefficients` to the normal scores among the `background` rows.

    A variable without coefficients has no effect. The uncertainty is the standard deviation among
    the areas' models.
    """
    is_used = [variable.name in area_coefficients[0] for variable in variables]
    background = np.where(is_used, background, np.float32(np.nan))
    additive = AdditiveModel(variables, background, np.zeros(len(background), bool))
    design = additive.build_design_matrix(background)

    fits = np.zeros((len(area_coefficients), len(design)))
    for fit, coefficients in zip(fits, area_coefficients, strict=True):
        fit[0] = coefficients[INTERCEPT_KEY][0]
        for column in np.unique(additive.coefficient_columns[1:]):
            fit[additive.coefficient_columns == column] = coefficients[variables[column].name]
    mean_fit = fits.mean(axis=0)

    groups = tuple(dict.fromkeys(variable.group_name for variable in variables))
    group_indices = np.array([groups.index(variable.group_name) for variable in variables])
    predictor = ExplainedPredictor(
        DefaultPredictor(float(mean_fit[0]), additive.build_curves(mean_fit), None, None, 0.0),
        *approximate_log_deviation(additive, design, fits),
        fit_group_contributions(additive, design, mean_fit @ design, group_indices),
        groups,
    )
    return Model(
        variables=tuple(variables),
        encoding=None,
        members={DEFAULT_MODEL_NAME: predictor},
        weights={},
        model_members={DEFAULT_MODEL_NAME: (DEFAULT_MODEL_NAME,)},
        recommended=DEFAULT_MODEL_NAME,
    )

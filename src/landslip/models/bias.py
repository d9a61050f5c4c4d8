"""Corrections of a fitted model for recording bias, and for use in another area."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import logsumexp

from landslip.conditioning.factor import Variable
from landslip.models.compiled.predictor import Predictor
from landslip.models.default_predictor import DefaultPredictor, ExplainedPredictor
from landslip.models.model import Model
from landslip.study.names import DISTANCE_TO_SETTLEMENT

ACCESS_RANGE_M = 100.0
"""The reach of cut slopes and drains. A longer-range effect is attributed to recording bias."""
SETTLEMENT_RANGE_M = 500.0
LOCAL_TERRAIN_GROUPS = ("elevation", "aspect", "drainage")
"""Their effects reflect one area's altitude zones, storm direction and relief."""


def compute_held_ranges(
    variables: Sequence[Variable], landslide_features: np.ndarray
) -> dict[str, list[float]]:
    """Return the interval to which each access factor is clipped for prediction.

    A distance retains its short-range effect. Any other factor is fixed at its median among the
    landslides, where recording is evidently possible.
    """
    ranges = {}
    for variable, values in zip(variables, landslide_features.T, strict=True):
        if variable.role != "access" or np.isnan(values).all():
            continue
        if variable.name == DISTANCE_TO_SETTLEMENT:
            ranges[variable.name] = [0.0, SETTLEMENT_RANGE_M]
        elif variable.unit == "m":
            ranges[variable.name] = [0.0, ACCESS_RANGE_M]
        else:
            # The lower median is an observed value, so it is also valid as a class code.
            median = float(np.nanquantile(values, 0.5, method="lower"))
            ranges[variable.name] = [median, median]
    return ranges


def remove_local_effects(model: Model, background: np.ndarray) -> Model:
    """Neutralise the factors that do not transfer, and recentre on another area's `background`."""
    model = replace(model, neutral_factors=list_local_factors(model.variables))
    if not len(background):
        return model
    background = model.hold_features(background)
    members = {
        name: _recentre_predictor(member, background) for name, member in model.members.items()
    }
    return replace(model, members=members)


def list_local_factors(variables: Sequence[Variable]) -> list[str]:
    """Return the names of the `variables` whose fitted effects do not transfer to another area."""
    return [
        variable.name
        for variable in variables
        if variable.role == "terrain" and variable.group_name in LOCAL_TERRAIN_GROUPS
    ]


def _recentre_predictor(predictor: Predictor, background: np.ndarray) -> Predictor:
    """Shift a default model so that its mean odds over the `background` rows are 1.

    A score of 0.5 is then the area's average density, as in training. Without the shift, another
    area's scores can crowd near 0 or 1. Other models have no log-odds, and are returned unchanged.
    """
    if isinstance(predictor, ExplainedPredictor):
        return replace(predictor, predictor=_recentre_log_odds(predictor.predictor, background))
    if isinstance(predictor, DefaultPredictor):
        return _recentre_log_odds(predictor, background)
    return predictor


def _recentre_log_odds(predictor: DefaultPredictor, background: np.ndarray) -> DefaultPredictor:
    log_odds = predictor.compute_log_odds(np.asfortranarray(background)).astype(float)
    log_mean_odds = float(logsumexp(log_odds) - np.log(len(log_odds)))
    return replace(predictor, intercept=predictor.intercept - log_mean_odds)

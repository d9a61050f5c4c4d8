"""The default model: a logistic GAM, corrected by gradient-boosted trees.

The equations are in docs/methods/default-model.md.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import lightgbm
import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from landslip.conditioning.factor import Variable
from landslip.models.additive import AdditiveModel, compute_balanced_weights
from landslip.models.compiled.boosted import parse_lightgbm_model
from landslip.models.curves import CLAMPED, LINEAR, Curves
from landslip.models.default_predictor import DefaultPredictor, ExplainedPredictor, TreeInputs
from landslip.models.uncertainty import (
    estimate_linear_effect,
    fit_group_contributions,
    fit_log_deviation,
)
from landslip.models.validation import encode_binary_labels
from landslip.sampling.surroundings import compute_row_medians

ADDITIVE_INIT_FRACTION = 0.5
"""The fraction of the additive log-odds from which boosting starts, so trees can correct it."""
TREE_SHRINKAGE_COUNT = 150
"""The number of landslides at which the additive and boosted models have equal weight."""
TREE_COUNT = 120
TREE_PARAMETERS: dict[str, Any] = {
    "objective": "binary",
    "learning_rate": 0.075,
    "num_leaves": 16,
    "colsample_bytree": 0.5,
    "reg_lambda": 5,
    "min_child_weight": 1,
    "max_bin": 31,
    "extra_trees": True,
    "feature_pre_filter": False,
    "deterministic": True,
    "force_col_wise": True,
    "n_jobs": 1,
    "verbose": -1,
}
MAX_CENTRING_SAMPLE_COUNT = 1000


class DefaultModel(ClassifierMixin, BaseEstimator):
    """A Bayesian logistic GAM with gradient-boosted trees, as a scikit-learn classifier.

    It takes raw factor values, with NaN for missing ones. The two classes have equal total
    weight, so an average location scores about 0.5.

    Args:
        variables: One `Variable` for each column of `X`. By default all columns are continuous.
        random_state: The seed of the trees and of the bootstrap.
    """

    def __init__(self, variables: Sequence[Variable] | None = None, random_state: int = 0) -> None:
        self.variables = variables
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Fit the model.

        Args:
            X: Raw factor values, with shape (rows, factors).
            y: Labels of two classes. The greater label denotes a landslide.
            groups: Ignored, because no hyperparameter is tuned by cross-validation.

        Returns:
            This estimator.
        """
        X = self._validate_features(X, reset=True)
        self.classes_, labels = encode_binary_labels(y)
        is_landslide = labels == 1
        self.groups_ = tuple(dict.fromkeys(variable.group_name for variable in self._variables))
        sample_weight = compute_balanced_weights(labels)

        self.additive_ = AdditiveModel(self._variables, X, is_landslide)
        design = self.additive_.build_design_matrix(X)
        self.coefficients_ = self.additive_.fit_coefficients(design, labels, sample_weight)

        init_fractions = np.where(self.additive_.monotonic_mask, 1, ADDITIVE_INIT_FRACTION)
        init_coefficients = self.coefficients_ * init_fractions
        tree_inputs = self._fit_tree_inputs(X[~is_landslide])
        dataset = lightgbm.Dataset(
            tree_inputs(X), labels, weight=sample_weight, init_score=init_coefficients @ design
        )
        parameters = TREE_PARAMETERS | {"seed": self.random_state}
        booster = lightgbm.train(parameters, dataset, TREE_COUNT, keep_training_booster=True)

        total_weight = sample_weight.sum()
        tree_weight = float(total_weight / (total_weight + 2 * TREE_SHRINKAGE_COUNT))
        coefficients = tree_weight * init_coefficients + (1 - tree_weight) * self.coefficients_
        predictor = DefaultPredictor(
            intercept=float(coefficients[0]),
            curves=self.additive_.build_curves(coefficients),
            tree_inputs=tree_inputs,
            trees=parse_lightgbm_model(booster.model_to_string()),
            tree_weight=tree_weight,
        )
        self.predictor_ = _centre_missing_values(predictor, X[~is_landslide])
        return self

    def predictor(self) -> DefaultPredictor:
        """Return the compiled predictor of the susceptibility."""
        check_is_fitted(self)
        return self.predictor_

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Return a (rows, 2) array whose second column is the susceptibility of `X`."""
        probability = self.predictor()(self._validate_features(X))
        return np.column_stack([1 - probability, probability])

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the more probable label for each row of `X`."""
        class_indices = self.predict_proba(X).argmax(axis=1)
        return self.classes_[class_indices]

    def explained(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike) -> ExplainedPredictor:
        """Extend the fitted predictor with uncertainty and leading-factor outputs.

        Args:
            X: The factor values that were passed to `fit`.
            y: The labels that were passed to `fit`.
            groups: The spatial block of each row.

        Returns:
            A predictor whose `maps` method computes all three outputs.
        """
        X = self._validate_features(X)
        _, labels = encode_binary_labels(y)
        predictor = self.predictor()
        design = self.additive_.build_design_matrix(X)
        deviation_intercept, deviation_curves = fit_log_deviation(
            self.additive_, design, labels, np.asarray(groups), self.random_state
        )
        group_indices = [self.groups_.index(variable.group_name) for variable in self._variables]
        contributions = fit_group_contributions(
            self.additive_, design, predictor.compute_log_odds(X), np.array(group_indices)
        )
        return ExplainedPredictor(
            predictor, deviation_intercept, deviation_curves, contributions, self.groups_
        )

    def effect(
        self, X: ArrayLike, y: ArrayLike, groups: ArrayLike, column: int
    ) -> tuple[float, float, float]:
        """Estimate the linear effect of one factor, with no sign constraint. Needs no `fit`.

        Args:
            X: Raw factor values, with shape (rows, factors).
            y: Labels of two classes.
            groups: The spatial block of each row.
            column: The index of the factor in `variables`.

        Returns:
            The change in log-odds per unit of the factor, and the lower and upper bounds of its
            95% interval. They are (0, -inf, inf) if the factor is constant or fewer than three
            blocks contain landslides.
        """
        _, labels = encode_binary_labels(y)
        X = self._validate_features(X)
        return estimate_linear_effect(self._variables, X, labels, np.asarray(groups), column)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.classifier_tags.multi_class = False
        return tags

    @property
    def _variables(self) -> Sequence[Variable]:
        if self.variables is None:
            return [Variable(f"x{column}") for column in range(self.n_features_in_)]
        return self.variables

    def _validate_features(self, X: ArrayLike, reset: bool = False) -> np.ndarray:
        """Return `X` as float32, with infinite values replaced by NaN."""
        features = validate_data(self, X, reset=reset, dtype=np.float32, ensure_all_finite=False)
        if features.shape[1] != len(self._variables):
            raise ValueError(
                f"X must have one column for each of the {len(self._variables)} variables, "
                f"got {features.shape[1]}."
            )
        return np.asfortranarray(np.where(np.isinf(features), np.nan, features))

    def _fit_tree_inputs(self, absence_features: np.ndarray) -> TreeInputs:
        curves = {}
        for column, variable in enumerate(self._variables):
            term = self.additive_.terms[column]
            if variable.kind == "continuous" and term.kind == CLAMPED and len(term.knots):
                continue
            coefficients = self.coefficients_[self.additive_.coefficient_columns == column]
            if variable.rising:
                # A constant input leaves the whole effect in the linear term, which extrapolates.
                coefficients = np.zeros_like(coefficients)
            knot_values = term.basis @ coefficients[:, None]
            curves[column] = Curves.from_factors([term.kind], [term.knots], [knot_values])
        return TreeInputs(
            fill_values=np.nan_to_num(compute_row_medians(absence_features.T)),
            recoded_columns=np.array(list(curves), np.int64),
            curves=tuple(curves.values()),
        )


def _centre_missing_values(
    predictor: DefaultPredictor, absence_features: np.ndarray
) -> DefaultPredictor:
    """Shift `predictor` so that a missing value scores as the known values do on average.

    The trees treat an imputed value as a real one, which biases it. Shifting a curve, and the
    intercept by the opposite amount, changes only the rows to which the curve contributes nothing.
    """
    stride = math.ceil(len(absence_features) / MAX_CENTRING_SAMPLE_COUNT)
    features = absence_features[::stride]
    curves = predictor.curves
    knot_counts = np.diff(curves.starts)
    mean_log_odds = predictor.compute_log_odds(features).mean()
    offsets = np.zeros(features.shape[1], np.float32)
    for column in np.flatnonzero((knot_counts > 0) & (curves.kinds != LINEAR)):
        masked_features = features.copy()
        masked_features[:, column] = np.nan
        offsets[column] = mean_log_odds - predictor.compute_log_odds(masked_features).mean()
    return replace(
        predictor,
        intercept=predictor.intercept + float(offsets.sum()),
        curves=replace(curves, knot_values=curves.knot_values - np.repeat(offsets, knot_counts)),
    )

"""Uncertainty and attribution of model predictions, by resampling spatial blocks."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import expit, stdtrit

from landslip.conditioning.factor import Variable
from landslip.models.additive import (
    AdditiveModel,
    Prior,
    compute_balanced_weights,
    compute_gram_matrix,
    fit_map_coefficients,
)
from landslip.models.compiled.build import to_predictor
from landslip.models.compiled.predictor import Predictor
from landslip.models.curves import Curves

BOOTSTRAP_COUNT = 16
MIN_BLOCK_COUNT = 3
"""The minimum number of blocks with landslides for block resampling."""
MIN_LOG_ODDS_DEVIATION = 1e-6
MAX_SCORE_DEVIATION = 0.5
JACKKNIFE_ZONE_COUNT = 4
EFFECT_PRIOR_VARIANCE_FACTOR = 10


def fit_log_deviation(
    additive: AdditiveModel, design: np.ndarray, y: np.ndarray, groups: np.ndarray, seed: int
) -> tuple[float, Curves]:
    """Fit the log standard deviation of the log-odds under a Bayesian bootstrap of `groups`.

    The result is an intercept and curves, so mapping it needs no map from each bootstrap fit.
    """
    blocks = np.unique(groups, return_inverse=True)[1]
    if len(np.unique(blocks[y == 1])) < MIN_BLOCK_COUNT:
        blocks = np.arange(len(y))
    rng = np.random.default_rng(seed)
    bootstrap_fits = []
    for block_weights in rng.exponential(size=(BOOTSTRAP_COUNT, blocks.max() + 1)):
        sample_weight = compute_balanced_weights(y, block_weights[blocks] / block_weights.mean())
        bootstrap_fits.append(additive.fit_coefficients(design, y, sample_weight))
    return approximate_log_deviation(additive, design, np.array(bootstrap_fits))


def approximate_log_deviation(
    additive: AdditiveModel, design: np.ndarray, fits: np.ndarray
) -> tuple[float, Curves]:
    """Return an intercept and curves for the log standard deviation among the rows of `fits`."""
    deviation = np.std(fits @ design, axis=0, ddof=1)
    coefficients = _fit_ridge(design, np.log(np.maximum(deviation, MIN_LOG_ODDS_DEVIATION)))
    return float(coefficients[0]), additive.build_curves(coefficients)


def fit_group_contributions(
    additive: AdditiveModel, design: np.ndarray, log_odds: np.ndarray, group_indices: np.ndarray
) -> Curves:
    """Approximate `log_odds` additively, and return one output for each factor group.

    `group_indices` gives the group of each column.
    """
    coefficient_groups = group_indices[additive.coefficient_columns]
    group_masks = coefficient_groups == np.unique(group_indices)[:, None]
    return additive.build_curves(_fit_ridge(design, log_odds) * group_masks)


def _fit_ridge(design: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Solve least squares with a small ridge, which divides an effect among collinear factors."""
    design = design.astype(float)
    return np.linalg.solve(design @ design.T + np.eye(len(design)), design @ targets)


def estimate_linear_effect(
    variables: Sequence[Variable], X: np.ndarray, y: np.ndarray, groups: np.ndarray, column: int
) -> tuple[float, float, float]:
    """Return the log-odds per unit of `column`, and the bounds of its 95% interval.

    The interval is the wider of two jackknives. One omits each block in `groups`. The other omits
    zones of blocks with similar values, because a smooth field such as rainfall can be spuriously
    correlated with an unmapped cause that spans many blocks.
    """
    variables = list(variables)
    variables[column] = replace(variables[column], kind="continuous", rising=True)
    additive = AdditiveModel(variables, X, y == 1)
    coefficient_indices = np.flatnonzero(additive.coefficient_columns == column)
    blocks = np.unique(groups, return_inverse=True)[1]
    if not len(coefficient_indices) or len(np.unique(blocks[y == 1])) < MIN_BLOCK_COUNT:
        return 0.0, -np.inf, np.inf
    index = coefficient_indices[0]

    # Strong shrinkage of the other factors would attribute part of their effect to this one.
    means, precisions = additive.broad_prior
    prior = Prior(means, precisions / EFFECT_PRIOR_VARIANCE_FACTOR)
    design = additive.build_design_matrix(X)
    sample_weight = compute_balanced_weights(y)
    coefficients, _ = fit_map_coefficients(design, y, sample_weight, prior)

    block_means = np.bincount(blocks, design[index]) / np.bincount(blocks)
    block_ranks = block_means.argsort().argsort()
    block_zones = block_ranks * JACKKNIFE_ZONE_COUNT // len(block_means)
    probability = expit(coefficients @ design)
    margin = max(
        _compute_jackknife_margins(design, y, sample_weight, probability, prior, partition)[index]
        for partition in (blocks, block_zones[blocks])
    )
    term = additive.terms[column]
    basis_per_unit = np.ptp(term.basis) / np.ptp(term.knots)
    estimate, lower, upper = basis_per_unit * (coefficients[index] + np.array([0, -margin, margin]))
    return float(estimate), float(lower), float(upper)


def _compute_jackknife_margins(
    design: np.ndarray,
    y: np.ndarray,
    sample_weight: np.ndarray,
    probability: np.ndarray,
    prior: Prior,
    partition: np.ndarray,
) -> np.ndarray:
    """Return the half-width of each coefficient's 95% interval.

    The refit without each part of `partition` is approximated by one Newton step.
    """
    residuals = sample_weight * (y - probability)
    variances = sample_weight * probability * (1 - probability)
    hessian = compute_gram_matrix(design, variances) + np.diag(prior.precisions)
    newton_steps = []
    for part in np.unique(partition):
        omitted = partition == part
        reduced_hessian = hessian - compute_gram_matrix(design[:, omitted], variances[omitted])
        gradient = design[:, omitted] @ residuals[omitted]
        newton_steps.append(np.linalg.solve(reduced_hessian, gradient))
    degrees_of_freedom = len(newton_steps) - 1
    t_quantile = stdtrit(degrees_of_freedom, 0.975)
    return t_quantile * np.std(newton_steps, axis=0) * np.sqrt(degrees_of_freedom)


def fit_jackknife_deviation(
    X: np.ndarray, fold_scores: Sequence[np.ndarray], seed: int
) -> Predictor:
    """Fit a predictor of the jackknife standard deviation of any model's score.

    `fold_scores` has the scores of `X` from fits that each omitted one fold. Small trees
    approximate their deviation, so mapping it needs no map from each fit.
    """
    from lightgbm import LGBMClassifier  # slow to import, and the bundled model needs none

    deviation = np.std(fold_scores, axis=0) * np.sqrt(len(fold_scores) - 1)
    deviation = np.minimum(deviation, MAX_SCORE_DEVIATION)
    trees = LGBMClassifier(
        n_estimators=40, num_leaves=8, learning_rate=0.2, n_jobs=1, verbose=-1, random_state=seed
    )
    # Only classifiers compile, so each row is given twice, weighted to make a soft label.
    labels = np.repeat([1, 0], len(X))
    trees.fit(np.r_[X, X], labels, sample_weight=np.r_[deviation, 1 - deviation])
    return to_predictor(trees)

"""Metrics of a model or a map against known landslides. An undefined metric is NaN."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.sparse import csr_array

LOWER_IS_BETTER = {"precision": False, "accuracy": False, "auc": False, "mae": True, "rmse": True}
MAX_CURVE_POINTS = 200
DECISION_THRESHOLD = 0.5
REPLICATES_PER_BATCH = 50


class Curve(NamedTuple):
    """At most 200 points from (0, 0) to (1, 1), and the area under the complete curve."""

    x: np.ndarray
    y: np.ndarray
    area: float


def auc(labels: ArrayLike, scores: ArrayLike, weights: ArrayLike | None = None) -> float:
    """Compute the area under the ROC curve.

    Args:
        labels: True or 1 for a landslide.
        scores: One score per label, higher for more susceptible.
        weights: Optional sample weights.

    Returns:
        The probability that a landslide scores above a non-landslide, with ties counting half.
        NaN if either class is absent.

    Raises:
        ValueError: If `scores` contains NaN.
    """
    return _compute_area(*_count_by_rank(labels, scores, weights))


def scores(
    labels: ArrayLike, probabilities: ArrayLike, weights: ArrayLike | None = None
) -> dict[str, float]:
    """Compute five metrics of predicted probabilities.

    Args:
        labels: True or 1 for a landslide.
        probabilities: One value in [0, 1] per label. Above 0.5 predicts a landslide.
        weights: Optional sample weights.

    Returns:
        `auc`, `precision`, `accuracy`, `mae` and `rmse`.
    """
    labels = np.asarray(labels, bool)
    probabilities = np.asarray(probabilities, np.float64)
    weights = np.ones(len(labels)) if weights is None else np.asarray(weights)
    predicted = probabilities > DECISION_THRESHOLD
    errors = probabilities - labels
    return {
        "auc": auc(labels, probabilities, weights),
        "precision": _compute_weighted_mean(labels[predicted], weights[predicted]),
        "accuracy": _compute_weighted_mean(predicted == labels, weights),
        "mae": _compute_weighted_mean(np.abs(errors), weights),
        "rmse": _compute_weighted_mean(errors**2, weights) ** 0.5,
    }


def rank_models(frame: pd.DataFrame) -> pd.DataFrame:
    """Rank models on each metric and overall. Ties share a rank, and NaN ranks last.

    Args:
        frame: One row per model, indexed by name, with any of the columns that `scores` returns.

    Returns:
        `frame` in its original order, with `rank_METRIC` for each metric, `rank_total`,
        `compound_factor` (the mean rank) and `priority` (1 is best). Equal compound factors are
        ordered by AUC, then by name.
    """
    ranks = pd.DataFrame(
        {
            f"rank_{metric}": frame[metric].rank(ascending=ascending, na_option="bottom")
            for metric, ascending in LOWER_IS_BETTER.items()
            if metric in frame
        }
    )
    total = ranks.sum(axis=1)
    order = np.lexsort((frame.index.to_numpy(str), ranks.get("rank_auc", total), total))
    return frame.assign(
        **ranks, rank_total=total, compound_factor=ranks.mean(axis=1), priority=order.argsort() + 1
    )


def roc_curve(labels: ArrayLike, scores: ArrayLike) -> Curve:
    """Compute the receiver operating characteristic curve.

    Args:
        labels: True or 1 for a landslide.
        scores: One score per label.

    Returns:
        The false-positive rate `x`, the true-positive rate `y` and the AUC `area`.
    """
    negatives, positives = _count_by_rank(labels, scores)
    area = _compute_area(negatives, positives)
    if np.isnan(area):
        return Curve(np.empty(0), np.empty(0), area)
    x = np.cumsum(np.r_[0, negatives]) / negatives.sum()
    y = np.cumsum(np.r_[0, positives]) / positives.sum()
    if len(x) <= MAX_CURVE_POINTS:
        return Curve(x, y, area)
    # Evenly spaced points along the curve, each with its predecessor to preserve corners.
    indices = np.searchsorted(x + y, np.linspace(0, 2, MAX_CURVE_POINTS // 2))
    indices = np.union1d(indices, np.maximum(indices - 1, 0))
    return Curve(x[indices], y[indices], area)


def rate_curve(landslide_scores: ArrayLike, background_scores: ArrayLike) -> Curve:
    """Compute a success-rate or prediction-rate curve. NaN scores are ignored.

    Args:
        landslide_scores: The scores at landslides: training landslides for the success rate,
            held-out ones for the prediction rate.
        background_scores: The scores of all cells, landslides included, or a uniform sample.

    Returns:
        The cumulative fractions of the area `x` and of the landslides `y`, in descending order
        of score, and the `area` under the curve.
    """
    values = np.r_[np.ravel(landslide_scores), np.ravel(background_scores)]
    labels = np.arange(len(values)) < np.size(landslide_scores)
    is_valid = ~np.isnan(values)
    return roc_curve(labels[is_valid], values[is_valid])


def auc_interval(
    labels: ArrayLike, scores: ArrayLike, blocks: ArrayLike, seed: int = 0, draws: int = 500
) -> tuple[float, float]:
    """Compute a 95% interval of the AUC by a block bootstrap, which allows for autocorrelation.

    Args:
        labels: True or 1 for a landslide.
        scores: One score per label.
        blocks: The spatial block of each label.
        seed: The random seed.
        draws: The number of bootstrap replicates.

    Returns:
        The lower and upper bounds. Both are NaN unless each class occurs in two or more blocks.
    """
    areas = compute_bootstrap_aucs(labels, scores, blocks, seed, draws)
    if np.isnan(areas).all():
        return np.nan, np.nan
    lower, upper = np.nanquantile(areas, [0.025, 0.975])
    return float(lower), float(upper)


def compute_bootstrap_aucs(
    labels: ArrayLike, scores: ArrayLike, blocks: ArrayLike, seed: int, replicate_count: int
) -> np.ndarray:
    """Return the AUC of each resample of `blocks`; all NaN if a class is in only one block.

    The resamples depend only on `blocks` and `seed`, so the results for two `scores` are paired.
    """
    labels = np.asarray(labels, bool)
    block_ids, block_indices = np.unique(np.asarray(blocks), return_inverse=True)
    if len(np.unique(block_indices[labels])) < 2 or len(np.unique(block_indices[~labels])) < 2:
        return np.full(replicate_count, np.nan)
    block_count = len(block_ids)
    probabilities = np.full(block_count, 1 / block_count)
    rng = np.random.default_rng(seed)
    block_weights = rng.multinomial(block_count, probabilities, replicate_count)
    scores = _validate_scores(scores)
    if labels.mean() > 0.5:
        # This preserves the AUC, and the cost depends on the number of positives.
        labels, scores = ~labels, -scores
    return _compute_weighted_aucs(labels, scores, block_indices, block_weights)


def _compute_weighted_aucs(
    labels: np.ndarray, scores: np.ndarray, blocks: np.ndarray, block_weights: np.ndarray
) -> np.ndarray:
    """Return one AUC for each row of the (replicates, blocks) `block_weights`.

    Rows are counted once by block and by bin, the distinct scores of the positives. A replicate
    then weights those counts.
    """
    bin_scores, positive_bins = np.unique(scores[labels], return_inverse=True)
    shape = len(bin_scores) + 1, block_weights.shape[1]

    def count_rows(bins: np.ndarray, mask: np.ndarray) -> csr_array:
        return csr_array((np.ones(len(bins)), (bins, blocks[mask])), shape)

    positive_counts = count_rows(positive_bins, labels)
    # A tied negative counts half in the bin of its score, and half in the next.
    negative_counts = (
        count_rows(np.searchsorted(bin_scores, scores[~labels], "left"), ~labels)
        + count_rows(np.searchsorted(bin_scores, scores[~labels], "right"), ~labels)
    ) / 2
    areas = []
    for start in range(0, len(block_weights), REPLICATES_PER_BATCH):
        weights = block_weights[start : start + REPLICATES_PER_BATCH].T
        positives = positive_counts @ weights
        negatives_below = np.cumsum(negative_counts @ weights, axis=0)
        pair_counts = positives.sum(axis=0) * negatives_below[-1]
        with np.errstate(invalid="ignore"):
            areas.append(np.einsum("br,br->r", positives, negatives_below) / pair_counts)
    return np.concatenate(areas)


def agreement(confusion: ArrayLike) -> dict[str, float]:
    """Compute the agreement between two categorical maps.

    Args:
        confusion: A square confusion matrix of counts.

    Returns:
        The `overall` agreement, Cohen's `kappa`, and the `quantity` and `allocation` disagreement
        (Pontius and Millones 2011), which sum to 1 - `overall`.
    """
    with np.errstate(invalid="ignore"):
        fractions = np.asarray(confusion, np.float64) / np.sum(np.asarray(confusion))
    row_totals = fractions.sum(axis=1)
    column_totals = fractions.sum(axis=0)
    diagonal = np.diag(fractions)
    observed = float(diagonal.sum())
    expected = float(row_totals @ column_totals)
    return {
        "overall": observed,
        "kappa": (observed - expected) / (1 - expected) if expected < 1 else np.nan,
        "quantity": float(np.abs(row_totals - column_totals).sum() / 2),
        "allocation": float(np.sum(np.minimum(row_totals, column_totals) - diagonal)),
    }


def _validate_scores(scores: ArrayLike) -> np.ndarray:
    scores = np.asarray(scores, np.float64)
    if np.isnan(scores).any():
        raise ValueError("scores contains NaN. Remove the rows that have no score.")
    return scores


def _count_by_rank(
    labels: ArrayLike, scores: ArrayLike, weights: ArrayLike | None = None
) -> np.ndarray:
    """Return the (2, ranks) total `weights` of the negatives and positives, by descending score."""
    distinct_scores, ranks = np.unique(-_validate_scores(scores), return_inverse=True)
    codes = 2 * ranks + np.asarray(labels, bool)
    return np.bincount(codes, weights, 2 * len(distinct_scores)).reshape(-1, 2).T


def _compute_area(negatives: np.ndarray, positives: np.ndarray) -> float:
    pair_count = float(negatives.sum()) * float(positives.sum())
    concordant_count = np.sum(negatives * (np.cumsum(positives) - positives / 2))
    return float(concordant_count / pair_count) if pair_count else np.nan


def _compute_weighted_mean(values: np.ndarray, weights: np.ndarray) -> float:
    return float(np.average(values, weights=weights)) if weights.any() else np.nan

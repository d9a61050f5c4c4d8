"""Paired tests of the difference between two models' spatial AUCs, by block bootstrap."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from landslip.assess.metrics import auc, compute_bootstrap_aucs
from landslip.assess.validation import Validation
from landslip.models.registry import BASELINE_MODEL_NAME

REPLICATE_COUNT = 300
REGIONS_PER_SIDE = 3
CONFIDENCE_LEVEL = 0.95


def build_comparison_table(validation: Validation, seed: int) -> pd.DataFrame:
    """Compare every model with the recommended one, and with the slope baseline."""
    split = validation.splits["spatial"]
    names = list(validation.final_fit.model.model_members)
    pairs = [(name, validation.recommended) for name in names if name != validation.recommended]
    pairs += [(name, BASELINE_MODEL_NAME) for name in names]
    samples = validation.samples
    labels = samples.y[split.mask]
    regions = assign_regions(samples.rows[split.mask], samples.cols[split.mask], labels)
    blockings = [validation.folds.block[split.mask], regions]
    return compare_aucs(labels, split.predictions[split.mask], blockings, pairs, seed)


def assign_regions(rows: np.ndarray, cols: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the index of each cell's region: one of 9 rectangles with equal background counts.

    Two models can differ over longer distances than the blocks of the cross-validation. Equal
    landslide counts would split each cluster, and count its parts as independent.
    """
    is_background = ~labels
    probabilities = np.arange(1, REGIONS_PER_SIDE) / REGIONS_PER_SIDE
    strips = np.searchsorted(np.quantile(rows[is_background], probabilities), rows)
    regions = strips * REGIONS_PER_SIDE
    for strip in np.unique(strips[is_background]):
        mask = strips == strip
        col_bounds = np.quantile(cols[mask & is_background], probabilities)
        regions[mask] += np.searchsorted(col_bounds, cols[mask])
    return regions


def compare_aucs(
    labels: np.ndarray,
    scores: pd.DataFrame,
    blockings: Sequence[np.ndarray],
    pairs: Sequence[tuple[str, str]],
    seed: int,
) -> pd.DataFrame:
    """Test the AUC difference of each (model, reference) pair of columns of `scores`.

    Each of `blockings` assigns the rows to blocks, and the most conservative result is returned.
    The interval and two-sided p-value use Student's t with the bootstrap standard error. Bootstrap
    percentiles would be too narrow, since a few blocks often contain most landslides.
    """
    aucs = {name: auc(labels, values) for name, values in scores.items()}
    table = pd.DataFrame(pairs, columns=["model", "reference"])
    table["auc_difference"] = [aucs[model] - aucs[reference] for model, reference in pairs]
    table[["lower", "upper", "p_value"]] = np.nan
    for blocks in blockings:
        replicates = {
            name: compute_bootstrap_aucs(labels, values, blocks, seed, REPLICATE_COUNT)
            for name, values in scores.items()
        }
        block_count = _count_effective_blocks(blocks[labels])
        lower, upper, p_values = np.transpose(
            [
                _test_difference(difference, replicates[model] - replicates[reference], block_count)
                for (model, reference), difference in zip(
                    pairs, table["auc_difference"], strict=True
                )
            ]
        )
        table["lower"] = np.fmin(table["lower"], lower)
        table["upper"] = np.fmax(table["upper"], upper)
        table["p_value"] = np.fmax(table["p_value"], p_values)
    return table


def _count_effective_blocks(landslide_blocks: np.ndarray) -> float:
    """Return Kish's effective number of blocks, with their landslide counts as weights."""
    counts = np.unique(landslide_blocks, return_counts=True)[1]
    return float(counts.sum() ** 2 / np.sum(counts**2))


def _test_difference(
    difference: float, replicates: np.ndarray, block_count: float
) -> tuple[float, float, float]:
    """Return the lower bound, the upper bound and the p-value of `difference`."""
    replicates = replicates[~np.isnan(replicates)]
    if not len(replicates):
        return np.nan, np.nan, np.nan
    degrees_of_freedom = max(block_count - 1, 1)
    # The bootstrap variance of a mean of n blocks is too small by (n - 1) / n.
    standard_error = replicates.std() * np.sqrt((degrees_of_freedom + 1) / degrees_of_freedom)
    if standard_error == 0:
        return difference, difference, float(difference == 0)
    margin = standard_error * stdtrit(degrees_of_freedom, (1 + CONFIDENCE_LEVEL) / 2)
    p_value = 2 * stdtr(degrees_of_freedom, -abs(difference) / standard_error)
    return difference - margin, difference + margin, float(p_value)

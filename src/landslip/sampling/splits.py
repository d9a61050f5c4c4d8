"""Splits of the samples: a random train and test split, and spatial block folds."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.spatial.distance import pdist, squareform

from landslip.engine.grid import Grid
from landslip.errors import InputError
from landslip.sampling.inventory import InventoryCells, encode_cells
from landslip.sampling.samples import ABSENCE, BACKGROUND, LANDSLIDE, Samples
from landslip.study.schema import Method

MIN_LANDSLIDE_COUNT = 10
MIN_BLOCK_SIDE_CELLS = 10
"""Smaller blocks would be equivalent to random folds."""
MIN_BLOCKS_ACROSS = 4
MAX_BLOCKS_ACROSS = 10
MAX_FOLD_ABSENCE_FRACTION = 0.9

MAX_COVARIOGRAM_SAMPLES = 1000
SLOPE_BIN_COUNT = 10
LAG_COUNT = 40
NEGLIGIBLE_CORRELATION = 0.05


@dataclass(frozen=True, eq=False)
class Folds:
    """The block and the fold of each sample."""

    block: np.ndarray
    fold: np.ndarray
    block_size: float
    """The side of a block, in metres."""
    requested_block_size: float
    """Larger than `block_size` if the landslides are too clustered to fill every fold."""


def select_test_rows(samples: Samples, test_fraction: float, seed: int) -> np.ndarray:
    """Return a mask of `test_fraction` of each training role. No cell is on both sides."""
    rng = np.random.default_rng(seed)
    test_mask = np.zeros(len(samples.role), bool)
    for role in (LANDSLIDE, ABSENCE):
        role_mask = samples.role == role
        codes = encode_cells(samples.rows[role_mask], samples.cols[role_mask])
        cells, cell_indices = np.unique(codes, return_inverse=True)
        test_count = np.clip(round(test_fraction * len(cells)), 1, len(cells) - 1)
        test_mask[role_mask] = rng.permutation(len(cells))[cell_indices] < test_count
    return test_mask


def validate_inventory_size(inventory: InventoryCells, grid: Grid, method: Method) -> None:
    """Reject an inventory that is too small or too clustered for `method.folds` spatial folds."""
    min_count = max(MIN_LANDSLIDE_COUNT, method.folds)
    absence_count = len(inventory.rows) - inventory.landslide_count
    site_count = len(inventory.distinct_landslide_cells)
    if site_count < min_count:
        raise InputError(
            f"{inventory.name}: {method.folds} folds need at least {min_count} landslides in "
            f"distinct cells of the area, got {site_count}. Add landslides.",
            code="too-few-landslides",
        )
    if 0 < absence_count < min_count:
        raise InputError(
            f"{inventory.name}: {method.folds} folds need at least {min_count} non-landslide "
            f"points inside the area, got {absence_count}. Add some, or exclude them with "
            "`where` to have absences sampled.",
            code="too-few-absences",
        )
    block_size = method.block_size or _get_min_block_size(grid)
    blocks = _assign_blocks(inventory.rows, inventory.cols, grid, block_size)
    block_count = len(np.unique(blocks[inventory.is_landslide]))
    if block_count < method.folds:
        raise InputError(
            f"{inventory.name}: its landslides fall in only {block_count} blocks of "
            f"{block_size:g} m, too few for {method.folds} spatial folds. Add landslides from "
            "other parts of the area, or reduce `folds` or `block_size` under [method].",
            code="too-few-blocks",
        )


def assign_spatial_folds(samples: Samples, grid: Grid, method: Method, seed: int) -> Folds:
    """Assign square blocks to folds, halving the block size until the folds are balanced."""
    rng = np.random.default_rng(seed)
    min_size = _get_min_block_size(grid)
    requested_size = method.block_size or max(_estimate_block_size(samples, grid, rng), min_size)
    size = requested_size
    while True:
        block = _assign_blocks(samples.rows, samples.cols, grid, size)
        role_counts = [
            np.bincount(block, samples.role == role) for role in (LANDSLIDE, ABSENCE, BACKGROUND)
        ]
        fold = assign_blocks_to_folds(np.column_stack(role_counts), method.folds, rng)
        landslide_fractions, absence_fractions, background_fractions = (
            np.bincount(fold, counts, method.folds) / counts.sum() for counts in role_counts
        )
        # Absences may be clustered by design, so each training set only needs some of them.
        is_valid = (
            landslide_fractions.min() > 0
            and background_fractions.min() > 0
            and absence_fractions.max() < MAX_FOLD_ABSENCE_FRACTION
        )
        is_balanced = landslide_fractions.max() <= 2 / method.folds
        is_final_size = method.block_size or size <= min_size
        if is_valid and (is_balanced or is_final_size):
            return Folds(block, fold[block], size, requested_size)
        if is_final_size:
            raise InputError(
                f"inventory: blocks of {size:g} m cannot give each of {method.folds} folds both "
                "landslides and absences. Reduce `folds` or `block_size` under [method].",
                code="too-few-blocks",
            )
        size = max(size / 2, min_size)


def _get_min_block_size(grid: Grid) -> float:
    return MIN_BLOCK_SIDE_CELLS * max(grid.dx, grid.dy)


def _assign_blocks(rows: np.ndarray, cols: np.ndarray, grid: Grid, size: float) -> np.ndarray:
    block_rows = (rows * grid.dy // size).astype(int)
    block_cols = (cols * grid.dx // size).astype(int)
    return np.unique(encode_cells(block_rows, block_cols), return_inverse=True)[1]


def assign_blocks_to_folds(
    counts: np.ndarray, fold_count: int, rng: np.random.Generator
) -> np.ndarray:
    """Assign blocks greedily, by descending landslide count. `counts` is (blocks, roles)."""
    fractions = counts / counts.sum(axis=0)
    landslide_counts = counts[:, 0]
    order = rng.permutation(len(counts))
    fold = np.zeros(len(counts), np.int64)
    fold_fractions = np.zeros((fold_count, counts.shape[1]))
    for block in order[np.argsort(-landslide_counts[order], kind="stable")]:
        if landslide_counts[block]:
            fold[block] = np.argmin(fold_fractions[:, 0])
        else:
            fold[block] = np.argmin(fold_fractions @ fractions[block])
        fold_fractions[fold[block]] += fractions[block]
    return fold


def _estimate_block_size(samples: Samples, grid: Grid, rng: np.random.Generator) -> float:
    """Return the autocorrelation range of landslide presence, after removing the slope effect."""
    area_side = float(np.sqrt(samples.background_cell_count * grid.cell_area))
    indices = np.concatenate(
        [
            rng.permutation(np.flatnonzero(samples.role == role))[:MAX_COVARIOGRAM_SAMPLES]
            for role in (LANDSLIDE, BACKGROUND)
        ]
    )
    presence = samples.y[indices].astype(float)
    slope_ranks = pd.Series(samples.slope[indices]).rank().to_numpy() - 1
    slope_bins = (SLOPE_BIN_COUNT * slope_ranks // len(indices)).astype(int)
    residuals = presence - _average_by_bin(slope_bins, presence)[slope_bins]

    coordinates = np.column_stack(
        [samples.rows[indices] * grid.dy, samples.cols[indices] * grid.dx]
    )
    products = squareform(np.outer(residuals, residuals), checks=False)
    lag_width = area_side / LAG_COUNT
    lags = np.minimum(pdist(coordinates) / lag_width, LAG_COUNT).astype(int)
    covariances = _average_by_bin(lags, products, LAG_COUNT)[:LAG_COUNT]
    uncorrelated_lags = np.flatnonzero(covariances <= NEGLIGIBLE_CORRELATION * residuals.var())
    distance = lag_width * min(uncorrelated_lags, default=LAG_COUNT)
    size = np.clip(distance, area_side / MAX_BLOCKS_ACROSS, area_side / MIN_BLOCKS_ACROSS)
    return float(f"{size:.2g}")


def _average_by_bin(bins: np.ndarray, values: np.ndarray, min_bin_count: int = 0) -> np.ndarray:
    counts = np.bincount(bins, minlength=min_bin_count)
    return np.bincount(bins, values, min_bin_count) / np.maximum(counts, 1)

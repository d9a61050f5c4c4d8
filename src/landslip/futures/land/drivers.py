"""Drivers of land change: their numeric encoding, and their association with change."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy  # Imports a submodule on first use.

from landslip.conditioning.distance import compute_distance_to_cells
from landslip.conditioning.factor import Factor, Variable
from landslip.engine.core import Engine
from landslip.engine.store import Store
from landslip.errors import InputError
from landslip.futures.land.history import OUTSIDE_FLAG, DecodedLayer, LandHistory

SETTLEMENT_DISTANCE = Variable("distance to settlement", unit="m")
QUANTILE_BIN_COUNT = 10
SECTOR_COUNT = 8
SECTOR_DEGREES = 45
PRIOR_CELL_COUNT = 20
"""The weight, in cells, of the overall rate of change in the smoothed rate of each category."""


def build_drivers(
    engine: Engine, history: LandHistory, state: Store, replacements: Sequence[Factor] = ()
) -> list[Factor]:
    """Return `history.drivers` with `replacements`, then the distance to settlement in `state`."""
    replacements_by_name = {factor.name: factor for factor in replacements}
    drivers = []
    for original in history.drivers:
        driver = replacements_by_name.get(original.name, original)
        if driver.variable.kind != original.variable.kind:
            raise InputError(
                f"factors.{original.name}: the driver is {original.variable.kind}, but its "
                f"replacement is {driver.variable.kind}. Use a replacement of the same kind.",
                code="factor-kind-mismatch",
            )
        drivers.append(driver)

    if history.settlement:
        mask_values = {}
        for code in history.settlement:
            class_index = history.codes.index(code)
            mask_values[class_index] = 1
            mask_values[class_index + OUTSIDE_FLAG] = 1
        mask = DecodedLayer(state, mask_values)
        distance = compute_distance_to_cells(engine, "distance-to-settlement", mask, history.grid)
        drivers.append(Factor(SETTLEMENT_DISTANCE, distance))
    return drivers


@dataclass(frozen=True)
class DriverEncoder:
    """Imputes the median of a continuous driver, or maps each category to its rate of change."""

    variable: Variable
    fill_value: float
    """The output for nodata in a continuous driver, or for a category absent from training."""
    categories: np.ndarray
    change_rates: np.ndarray

    @classmethod
    def fit(cls, variable: Variable, values: np.ndarray, is_changed: np.ndarray) -> "DriverEncoder":
        if variable.kind == "continuous":
            valid_values = values[np.isfinite(values)]
            median = float(np.median(valid_values)) if valid_values.size else 0
            return cls(variable, median, categories=np.empty(0), change_rates=np.empty(0))
        categories, indices = np.unique(_to_categories(variable, values), return_inverse=True)
        overall_rate = float(is_changed.mean())
        changed_counts = np.bincount(indices, is_changed) + PRIOR_CELL_COUNT * overall_rate
        change_rates = changed_counts / (np.bincount(indices) + PRIOR_CELL_COUNT)
        return cls(variable, overall_rate, categories, change_rates)

    def transform(self, values: np.ndarray) -> np.ndarray:
        if self.variable.kind == "continuous":
            return np.where(np.isfinite(values), values, self.fill_value)
        categories = _to_categories(self.variable, values)
        # Omitting the last category keeps every index in range.
        indices = np.searchsorted(self.categories[:-1], categories)
        is_known = self.categories[indices] == categories
        return np.where(is_known, self.change_rates[indices], self.fill_value)


def compute_cramers_v(variable: Variable, values: np.ndarray, labels: np.ndarray) -> float:
    """Return Cramér's V of `values` (deciles, if continuous) and `labels`, or 0 for a constant."""
    if variable.kind == "continuous":
        is_valid = np.isfinite(values)
        labels = labels[is_valid]
        categories = _assign_quantile_bins(values[is_valid])
    else:
        categories = _to_categories(variable, values)
    unique_categories, rows = np.unique(categories, return_inverse=True)
    unique_labels, cols = np.unique(labels, return_inverse=True)
    row_count = len(unique_categories)
    column_count = len(unique_labels)
    if min(row_count, column_count) < 2:
        return 0.0
    counts = np.bincount(rows * column_count + cols, minlength=row_count * column_count)
    return float(scipy.stats.contingency.association(counts.reshape(row_count, column_count)))


def _assign_quantile_bins(values: np.ndarray) -> np.ndarray:
    if not values.size:
        return values
    edges = np.quantile(values, np.arange(1, QUANTILE_BIN_COUNT) / QUANTILE_BIN_COUNT)
    # Searching from both sides gives a separate bin to a value that spans several quantiles.
    return np.searchsorted(edges, values, "left") + np.searchsorted(edges, values, "right")


def _to_categories(variable: Variable, values: np.ndarray) -> np.ndarray:
    """Return class codes, or compass sectors for a circular `variable`, with -inf for nodata."""
    if variable.kind == "bearing":
        values = np.floor(values / SECTOR_DEGREES + 0.5) % SECTOR_COUNT
    return np.where(np.isnan(values), -np.inf, values)

"""The compiled form of a fitted `DefaultModel`, which needs no scikit-learn or LightGBM."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar

import numpy as np

from landslip.models.compiled.batches import apply_in_batches
from landslip.models.compiled.maths import compute_sigmoid
from landslip.models.compiled.predictor import CachingPredictor
from landslip.models.compiled.trees import BoostedTreesPredictor
from landslip.models.curves import Curves

MAX_LOG_DEVIATION = 10


@dataclass(frozen=True, eq=False)
class TreeInputs:
    """The preprocessing for the trees: imputation, and an order for classes and bearings."""

    serialized_name: ClassVar[str] = "TreeInputs"
    fill_values: np.ndarray = field(metadata={"key": "fills"})
    """The replacement for missing values in each column."""
    recoded_columns: np.ndarray = field(metadata={"key": "recoded"})
    """The columns that are replaced by the output of the corresponding item of `curves`."""
    curves: tuple[Curves, ...]

    def __call__(self, X: np.ndarray) -> np.ndarray:
        return apply_in_batches(self.transform_batch, X, len(self.fill_values)).T

    def transform_batch(self, columns: np.ndarray) -> np.ndarray:
        """Overwrite and return `columns`, a batch from `apply_in_batches`."""
        for column, curve in zip(self.recoded_columns, self.curves, strict=True):
            columns[column] = curve.sum_batch(columns[column : column + 1])[0]
        for column in np.flatnonzero(np.isnan(columns.max(axis=1, initial=0))):
            np.nan_to_num(columns[column], copy=False, nan=self.fill_values[column])
        return columns


@dataclass(frozen=True, eq=False)
class DefaultPredictor:
    """The compiled form of a fitted `DefaultModel`."""

    serialized_name: ClassVar[str] = "DefaultPredictor"
    intercept: float
    curves: Curves = field(metadata={"key": "smooth"})
    tree_inputs: TreeInputs | None = field(metadata={"key": "inputs"})
    trees: BoostedTreesPredictor | None
    """None, as is `tree_inputs`, for a purely additive model."""
    tree_weight: float = field(metadata={"key": "tree_share"})

    def compute_log_odds(self, X: np.ndarray) -> np.ndarray:
        def compute_batch(columns: np.ndarray) -> np.ndarray:
            return self.complete_log_odds(self.curves.sum_batch(columns)[0], columns)

        return apply_in_batches(compute_batch, X, len(self.curves.kinds))

    def complete_log_odds(self, curve_sums: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Add the intercept and trees to the `curve_sums` of `columns`. Overwrites `columns`."""
        log_odds = self.intercept + curve_sums
        if self.trees is not None and self.tree_inputs is not None:
            inputs = self.tree_inputs.transform_batch(columns)
            (margins,) = self.trees.trees.sum_batch(inputs, has_missing=False)
            log_odds += self.tree_weight * margins.astype(np.float32)
        return log_odds

    def __call__(self, X: np.ndarray) -> np.ndarray:
        return compute_sigmoid(self.compute_log_odds(X))


@dataclass(frozen=True, eq=False)
class ExplainedPredictor(CachingPredictor):
    """A `DefaultPredictor` that also computes its uncertainty and the leading factor."""

    serialized_name: ClassVar[str] = "Explained"
    predictor: DefaultPredictor = field(metadata={"key": "index"})
    deviation_intercept: float
    deviation_curves: Curves = field(metadata={"key": "deviation"})
    """Added to `deviation_intercept`, the log standard deviation of the log-odds."""
    contributions: Curves
    """One output for each name in `groups`."""
    groups: tuple[str, ...]

    def __call__(self, X: np.ndarray) -> np.ndarray:
        return self.predictor(X)

    def compute_monotonic_term(self, column: int, values: np.ndarray) -> np.ndarray:
        """Return the log-odds that `values` of the monotonic factor at `column` contribute.

        The trees do not use that factor, so the result is independent of the other columns.
        """
        return self.predictor.curves.select_factor(column)(values[:, None])

    def maps(self, X: np.ndarray) -> dict[str, np.ndarray]:
        """Compute the susceptibility, its uncertainty and the leading factor in one pass.

        Args:
            X: Raw factor values, with shape (rows, factors).

        Returns:
            Float32 arrays with one value per row: `susceptibility`; `uncertainty`, its standard
            deviation; and `leading_factor`, the index in `groups` of the largest contribution.
        """
        maps = apply_in_batches(self.map_batch, X, len(self.contributions.kinds))
        return dict(zip(("susceptibility", "uncertainty", "leading_factor"), maps, strict=True))

    def map_batch(self, columns: np.ndarray) -> np.ndarray:
        """Return the results of `maps` as (3, cells) for a batch of `columns`, overwriting it."""
        sums = self._all_curves.sum_batch(columns)
        log_odds = self.predictor.complete_log_odds(sums[0], columns)
        deviation = np.exp(np.minimum(self.deviation_intercept + sums[1], MAX_LOG_DEVIATION))
        upper = compute_sigmoid(log_odds + deviation)
        lower = compute_sigmoid(log_odds - deviation)
        maps = [compute_sigmoid(log_odds), (upper - lower) / 2, _compute_argmax(sums[2:])]
        return np.array(maps, np.float32)

    @cached_property
    def _all_curves(self) -> Curves:
        return self.predictor.curves.append_outputs(self.deviation_curves, self.contributions)


def _compute_argmax(values: np.ndarray) -> np.ndarray:
    """Return `values.argmax(axis=0)`, without the slow transposed copy that NumPy makes."""
    priorities = np.arange(len(values), dtype=np.min_scalar_type(len(values)))[::-1, None]
    is_maximum = values == values.max(axis=0)
    return len(values) - 1 - (is_maximum * priorities).max(axis=0)

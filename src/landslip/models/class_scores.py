"""Factors divided into classes, and the predictor that sums one score for each factor's class."""

from dataclasses import dataclass
from itertools import pairwise
from typing import ClassVar, Literal

import numpy as np

from landslip.conditioning.factor import Variable
from landslip.models.compiled.maths import compute_sigmoid
from landslip.models.compiled.predictor import (
    check_array_layout,
    check_finite_array,
    check_invariant,
)
from landslip.models.encoding import SECTOR_NAMES, get_class_names, to_sector_indices
from landslip.study.schema import Method

QUANTILE_CLASS_COUNT = 5
BREAK_SIGNIFICANT_DIGITS = 4


@dataclass(frozen=True, eq=False)
class FactorClasses:
    """The division of one feature column into classes."""

    serialized_name: ClassVar[str] = "FactorClasses"
    column: int
    kind: Literal["continuous", "categorical", "bearing"]
    values: np.ndarray
    """Ascending: the inclusive upper breaks of a continuous factor, otherwise the class codes."""

    def __post_init__(self) -> None:
        check_array_layout(self.values, "class breaks or codes", "f", None)

    @property
    def class_count(self) -> int:
        return len(self.values) + 1 if self.kind == "continuous" else len(self.values)

    def assign_classes(self, values: np.ndarray) -> np.ndarray:
        """Return the class index of each of `values`; `class_count` if missing or unknown."""
        if self.kind == "bearing":
            return to_sector_indices(values).astype(np.intp)
        if self.kind == "categorical":
            indices = np.searchsorted(self.values, values)
            is_known = np.append(self.values, np.nan)[indices] == values
            return np.where(is_known, indices, self.class_count)
        # For a few breaks, vectorised comparisons are faster than a binary search.
        indices = np.zeros(len(values), np.uint8)
        for upper_break in self.values.astype(np.float32):
            indices += values > upper_break
        indices[np.isnan(values)] = self.class_count
        return indices

    def count_values(self, values: np.ndarray) -> np.ndarray:
        """Return the number of `values` in each class, and then the number without a class."""
        # For a few classes, a comparison for each is much faster than `np.bincount`.
        if self.kind == "continuous":
            breaks = [*self.values.astype(np.float32), np.inf]
            counts = np.diff([np.count_nonzero(values <= upper) for upper in breaks], prepend=0)
        elif self.kind == "categorical":
            counts = np.array([np.count_nonzero(values == code) for code in self.values.tolist()])
        else:
            sectors = to_sector_indices(values)
            counts = np.array([np.count_nonzero(sectors == i) for i in range(self.class_count)])
        return np.append(counts, len(values) - counts.sum()).astype(np.int64)

    def list_labels(self, variable: Variable) -> list[str]:
        if self.kind != "continuous":
            names = get_class_names(variable)
            return [names[int(code)] for code in self.values]
        bounds = [f"{value:.10g}" for value in self.values]
        if not bounds:
            return ["all"]
        # A CSV cell that starts with a minus sign is escaped, since spreadsheets evaluate it.
        prefix = "from " if self.values[0] < 0 else ""
        inner_labels = [f"{prefix}{lower} to {upper}" for lower, upper in pairwise(bounds)]
        return [f"up to {bounds[0]}", *inner_labels, f"above {bounds[-1]}"]


@dataclass(frozen=True, eq=False)
class ClassAreas:
    classes: FactorClasses
    cell_counts: np.ndarray
    """The surveyed cells in each class, and then those without a class."""


@dataclass(frozen=True, eq=False)
class ClassModelInputs:
    """What the models that score classes are built from."""

    variables: tuple[Variable, ...]
    method: Method
    class_areas: tuple[ClassAreas, ...]
    """Of the selected factors."""
    landslides: np.ndarray
    """The feature rows of the training landslides."""


@dataclass(frozen=True, eq=False)
class ClassScorePredictor:
    """Sums the score of each factor's class, and maps the sum to [0, 1] by `link`."""

    serialized_name: ClassVar[str] = "ClassScores"
    factors: tuple[FactorClasses, ...]
    scores: tuple[np.ndarray, ...]
    """For each factor: the score of each class, and then that of a missing or unknown value."""
    link: Literal["linear", "logistic"]
    """"linear" maps the lowest possible sum to 0 and the highest to 1."""

    def __post_init__(self) -> None:
        check_invariant(self.link in ("linear", "logistic"), f"unknown link {self.link!r}")
        for factor, scores in zip(self.factors, self.scores, strict=True):
            check_finite_array(scores, "class scores", factor.class_count + 1)

    def __call__(self, features: np.ndarray) -> np.ndarray:
        features = np.asarray(features, np.float32)
        totals = np.zeros(len(features))
        for factor, scores in zip(self.factors, self.scores, strict=True):
            totals += scores.take(factor.assign_classes(features[:, factor.column]))
        if self.link == "logistic":
            return compute_sigmoid(totals)
        minimum = sum(scores.min() for scores in self.scores)
        maximum = sum(scores.max() for scores in self.scores)
        if maximum == minimum:
            return np.full(len(features), 0.5, np.float32)
        return ((totals - minimum) / (maximum - minimum)).astype(np.float32)


def build_factor_classes(
    column: int, variable: Variable, breaks: list[float] | None = None
) -> FactorClasses:
    """Return the classes of `variable`: its categories, its compass sectors, or `breaks`."""
    if variable.kind == "bearing":
        return FactorClasses(column, "bearing", np.arange(len(SECTOR_NAMES), dtype=float))
    if variable.kind == "categorical":
        return FactorClasses(column, "categorical", np.array(sorted(variable.classes), float))
    return FactorClasses(column, "continuous", np.array(breaks or [], float))


def compute_quantile_breaks(values: np.ndarray) -> list[float]:
    """Return the distinct quintiles of `values`, rounded so that a table can state them exactly."""
    values = values[~np.isnan(values)]
    if not len(values):
        return []
    quantiles = np.quantile(values, np.linspace(0, 1, QUANTILE_CLASS_COUNT + 1)[1:-1])
    # A large offset, such as that of an elevation, must not use up the digits.
    magnitude = np.abs(quantiles).max()
    spread = np.ptp(quantiles)
    extra_digits = max(int(np.log10(magnitude / spread)), 0) if spread else 0
    digits = BREAK_SIGNIFICANT_DIGITS + extra_digits
    rounded = {float(f"{quantile:.{digits}g}") for quantile in quantiles}
    return sorted(value for value in rounded if np.float32(value) < values.max())

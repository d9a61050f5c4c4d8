"""Sums of one piecewise-linear curve per factor: the compiled form of the additive model."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import ClassVar, NamedTuple, Self

import numpy as np
from numba import njit

from landslip.models.compiled.batches import allocate_aligned, apply_in_batches, check_batch
from landslip.models.compiled.predictor import CachingPredictor, check_array_layout, check_invariant
from landslip.models.compiled.simd import (
    LANE_COUNT,
    broadcast,
    clip,
    load_vector,
    select_equal,
    store_vector,
)

# The kinds of curve. Saved models store these integers.
CLAMPED = 0
"""Piecewise linear, and constant outside the knots."""
LINEAR = 1
"""One line, extrapolated outside its two knots."""
CATEGORICAL = 2
"""The knots are class codes, each with a value."""

TERMS_PER_PASS = 6
UNBOUNDED = np.float32(1e30)


@dataclass(frozen=True, eq=False)
class Curves(CachingPredictor):
    """Several outputs, each a sum of one curve per factor. The outputs share their knots.

    A missing value or an unknown class code contributes zero.
    """

    serialized_name: ClassVar[str] = "Curves"
    kinds: np.ndarray
    starts: np.ndarray
    """The offset of each factor in `knots`, followed by `len(knots)`."""
    knots: np.ndarray
    knot_values: np.ndarray = field(metadata={"key": "heights"})
    """Shape (outputs, knots)."""

    def __post_init__(self) -> None:
        check_array_layout(self.kinds, "curve kinds", "i", None)
        check_array_layout(self.starts, "curve offsets", "i", len(self.kinds) + 1)
        check_invariant(
            self.starts[0] == 0 and (np.diff(self.starts) >= 0).all(),
            "the curve offsets do not ascend from 0",
        )
        check_array_layout(self.knots, "knots", "f", self.starts[-1])
        check_array_layout(self.knot_values, "knot values", "f", None, len(self.knots))
        check_invariant(np.isfinite(self.knot_values).all(), "a knot value is not finite")

    @classmethod
    def from_factors(
        cls, kinds: Sequence[int], knots: Sequence[np.ndarray], knot_values: Sequence[np.ndarray]
    ) -> Self:
        """Join each factor's kind, ascending `knots` and (knots, outputs) `knot_values`."""
        return cls(
            np.array(kinds, np.int64),
            np.cumsum([0, *map(len, knots)], dtype=np.int64),
            np.concatenate(knots, dtype=np.float32),
            np.ascontiguousarray(np.concatenate(knot_values).T, np.float32),
        )

    def select_factor(self, column: int) -> Self:
        """Return the curves of the factor at `column` alone."""
        knot_slice = slice(self.starts[column], self.starts[column + 1])
        return self.from_factors(
            [self.kinds[column]], [self.knots[knot_slice]], [self.knot_values[:, knot_slice].T]
        )

    def append_outputs(self, *others: Self) -> Self:
        """Return curves with the outputs of these and then of `others`, which share their knots."""
        for other in others:
            check_invariant(
                np.array_equal(other.kinds, self.kinds)
                and np.array_equal(other.starts, self.starts)
                and np.array_equal(other.knots, self.knots),
                "the curves have different knots",
            )
        knot_values = [curves.knot_values for curves in (self, *others)]
        return replace(self, knot_values=np.concatenate(knot_values))

    def compute_sums(self, X: np.ndarray) -> np.ndarray:
        """Return the (outputs, rows) sums for `X` of shape (rows, factors)."""
        return apply_in_batches(self.sum_batch, X, len(self.kinds))

    def sum_batch(self, columns: np.ndarray) -> np.ndarray:
        """Return the (outputs, cells) sums for `columns`, a batch from `apply_in_batches`."""
        check_batch(columns, len(self.kinds))
        sums = allocate_aligned((len(self.knot_values) + 1, columns.shape[1]))
        sums.fill(0)
        _add_curves(columns, *self._plan, sums)
        return sums[:-1]

    def __call__(self, X: np.ndarray) -> np.ndarray:
        """Return the first output for each row of `X`."""
        return self.compute_sums(X)[0]

    @cached_property
    def _plan(self) -> "_Plan":
        return _build_plan(self)


class _Plan(NamedTuple):
    """Curves as weighted sums of one term per knot: a clipped ramp, or a class indicator.

    That needs no search, so it vectorises. A pass over the cells shares its terms among three
    outputs: on a map, the log-odds, their deviation and the contribution of the factor's group.
    An extra output, which is discarded, pads a pass that has fewer.
    """

    passes: np.ndarray
    """Shape (passes, 5): column, kind and three output indices."""
    intercepts: np.ndarray
    """Shape (passes, 3)."""
    terms: np.ndarray
    """Shape (passes, `TERMS_PER_PASS`, 6): knot, minimum and maximum offset, and three weights."""


def _build_plan(curves: Curves) -> _Plan:
    passes = []
    intercepts = []
    pass_terms = []
    output_count = len(curves.knot_values)
    for column, (start, stop) in enumerate(pairwise(curves.starts.tolist())):
        kind = curves.kinds[column]
        values = curves.knot_values[:, start:stop]
        outputs = [*np.flatnonzero(values.any(axis=1)).tolist(), output_count, output_count]
        for index in range(0, len(outputs) - 2, 3):
            pass_outputs = outputs[index : index + 3]
            pass_values = values.take(pass_outputs, axis=0, mode="clip").T
            terms = _list_terms(kind, curves.knots[start:stop], pass_values)
            for first_term in range(0, len(terms), TERMS_PER_PASS):
                has_intercept = first_term == 0 and kind != CATEGORICAL
                passes.append([column, kind, *pass_outputs])
                intercepts.append(pass_values[0] if has_intercept else [0, 0, 0])
                pass_terms.append(terms[first_term : first_term + TERMS_PER_PASS])
    return _Plan(
        np.array(passes, np.uint32).reshape(-1, 5),
        np.array(intercepts, np.float32).reshape(-1, 3),
        np.array(pass_terms, np.float32).reshape(-1, TERMS_PER_PASS, 6),
    )


def _list_terms(kind: int, knots: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return `_Plan.terms` for one factor's (knots, 3) `values`, zero-padded to whole passes."""
    term_count = len(knots) if kind == CATEGORICAL else len(knots) - 1
    padded_terms = np.zeros((term_count + -term_count % TERMS_PER_PASS, 6), np.float32)
    terms = padded_terms[:term_count]
    terms[:, 0] = knots[:term_count]
    if kind == CATEGORICAL:
        terms[:, 3:] = values
    else:
        widths = knots[1:] - knots[:-1]
        terms[:, 1] = 0 if kind == CLAMPED else -UNBOUNDED
        terms[:, 2] = widths if kind == CLAMPED else UNBOUNDED
        terms[:, 3:] = (values[1:] - values[:-1]) / widths[:, None]
    return padded_terms


@njit(cache=True, nogil=True)
def _add_curves(
    columns: np.ndarray,
    passes: np.ndarray,
    intercepts: np.ndarray,
    terms: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Run the `passes` of a `_Plan` on `columns`, and add their results to `sums`."""
    for index in range(len(passes)):
        column, kind, output_a, output_b, output_c = passes[index]
        intercept = intercepts[index]
        pass_terms = terms[index]
        for cell in range(0, columns.shape[1], LANE_COUNT):
            values = load_vector(columns, column, cell)
            total_a = broadcast(intercept[0])
            total_b = broadcast(intercept[1])
            total_c = broadcast(intercept[2])
            for term in range(TERMS_PER_PASS):
                knot = pass_terms[term, 0]
                if kind == CATEGORICAL:
                    basis = select_equal(values, knot, 1, 0)
                else:
                    basis = clip(values - knot, pass_terms[term, 1], pass_terms[term, 2])
                total_a += pass_terms[term, 3] * basis
                total_b += pass_terms[term, 4] * basis
                total_c += pass_terms[term, 5] * basis
            # NaN is not equal to itself, and contributes zero.
            total_a = load_vector(sums, output_a, cell) + select_equal(values, values, total_a, 0)
            total_b = load_vector(sums, output_b, cell) + select_equal(values, values, total_b, 0)
            total_c = load_vector(sums, output_c, cell) + select_equal(values, values, total_c, 0)
            store_vector(sums, output_a, cell, total_a)
            store_vector(sums, output_b, cell, total_b)
            store_vector(sums, output_c, cell, total_c)

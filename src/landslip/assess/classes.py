"""Class breaks for a susceptibility in [0, 1], from a histogram that is summed over tiles.

A break is the inclusive upper bound of its class. Values and breaks are compared as float32, the
precision of the maps, so a cell with the value 0.2 is in the class that ends at 0.2.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import ArrayLike

BIN_COUNT = 4096
STEPS_PER_BIN = 4096
"""The fixed-point resolution. With it, int64 can store the sum of squares of 5e11 cells."""
RANGE_TOLERANCE = 1e-5
NO_CLASS = 255
GEOMETRIC_RATIOS = np.geomspace(0.1, 10, 101)


class _OccupiedBins(NamedTuple):
    counts: np.ndarray
    means: np.ndarray
    minima: np.ndarray
    maxima: np.ndarray


@dataclass(frozen=True, eq=False)
class Histogram:
    """Equal-width bins over [0, 1]. Merge two with `+`; integer sums make the order irrelevant."""

    counts: np.ndarray
    sums: np.ndarray
    """The sum of the values' offsets from the lower edge of each bin, in fixed-point steps."""
    squares: np.ndarray
    """The sum of the squares of those offsets."""
    minima: np.ndarray
    maxima: np.ndarray

    @classmethod
    def of(cls, values: ArrayLike) -> "Histogram":
        """Build a histogram.

        Args:
            values: An array of any shape. NaN is ignored.

        Returns:
            The histogram of `values`.

        Raises:
            ValueError: If a value is outside [0, 1].
        """
        totals = np.zeros((3, BIN_COUNT), np.int64)
        minima = np.full(BIN_COUNT, np.inf, np.float32)
        maxima = np.full(BIN_COUNT, -np.inf, np.float32)
        _accumulate_bins(np.asarray(values, np.float32).ravel(), totals, minima, maxima)
        if minima[0] < -RANGE_TOLERANCE or maxima[-1] > 1 + RANGE_TOLERANCE:
            raise ValueError(f"values must be in [0, 1], got [{minima.min():g}, {maxima.max():g}].")
        return cls(totals[0], totals[1], totals[2], minima, maxima)

    def __add__(self, other: "Histogram") -> "Histogram":
        return Histogram(
            self.counts + other.counts,
            self.sums + other.sums,
            self.squares + other.squares,
            np.minimum(self.minima, other.minima),
            np.maximum(self.maxima, other.maxima),
        )

    def shares(self, breaks: ArrayLike) -> np.ndarray:
        """Compute the fraction of the values in each class.

        Args:
            breaks: The ascending inner breaks. A bin that contains one is divided proportionally.

        Returns:
            `len(breaks) + 1` fractions that sum to 1.
        """
        counts, _, minima, maxima = self._select_occupied_bins()
        breaks = np.asarray(breaks, np.float32)
        bins = np.minimum(np.searchsorted(maxima, breaks), len(maxima) - 1)
        with np.errstate(divide="ignore", invalid="ignore"):
            fraction_above = np.clip((maxima[bins] - breaks) / (maxima[bins] - minima[bins]), 0, 1)
        count_below = np.cumsum(counts)[bins] - counts[bins] * np.nan_to_num(fraction_above)
        return np.diff(count_below / counts.sum(), prepend=0, append=1)

    def variance_fit(self, breaks: ArrayLike) -> float:
        """Compute the goodness of variance fit.

        Args:
            breaks: The ascending inner breaks.

        Returns:
            The fraction of the variance that is between classes. NaN if all values are equal.
        """
        counts, means, minima, maxima = self._select_occupied_bins()
        if minima[0] == maxima[-1]:
            return np.nan
        deviations = means - np.average(means, weights=counts)
        within_bins = self.squares - self.sums.astype(float) ** 2 / np.maximum(self.counts, 1)
        total = counts @ deviations**2 + within_bins.sum() / (BIN_COUNT * STEPS_PER_BIN) ** 2
        classes = classify(np.clip(means, minima, maxima), breaks)
        class_sizes = np.maximum(np.bincount(classes, counts), 1)
        between_classes = np.sum(np.bincount(classes, counts * deviations) ** 2 / class_sizes)
        return float(between_classes / total)

    def _select_occupied_bins(self) -> _OccupiedBins:
        bins = np.flatnonzero(self.counts)
        if not len(bins):
            raise ValueError("The histogram is empty.")
        means = (bins + self.sums[bins] / self.counts[bins] / STEPS_PER_BIN) / BIN_COUNT
        return _OccupiedBins(self.counts[bins], means, self.minima[bins], self.maxima[bins])


def breaks(histogram: Histogram, scheme: str, count: int = 5) -> np.ndarray:
    """Compute class breaks.

    Args:
        histogram: The distribution of the values.
        scheme: "jenks", "geometric", "equal" or "quantile".
        count: The number of classes.

    Returns:
        The `count - 1` ascending inner breaks, or fewer if there are too few distinct values.
    """
    if scheme not in SCHEMES:
        raise ValueError(f"scheme must be one of {', '.join(SCHEMES)}, got {scheme!r}.")
    maxima = histogram.maxima[histogram.counts > 0]
    if len(maxima) <= count:
        return maxima[:-1].astype(np.float64)
    return SCHEMES[scheme](histogram, count).astype(np.float64)


def jenks(values: ArrayLike, count: int = 5) -> np.ndarray:
    """Compute exact Fisher-Jenks natural breaks.

    Args:
        values: Numbers on any scale. NaN and infinite values are ignored.
        count: The number of classes.

    Returns:
        The `count - 1` ascending inner breaks, or fewer if there are too few distinct values.
    """
    values = np.asarray(values, np.float64)
    distinct, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    if len(distinct) <= count:
        return distinct[:-1]
    return distinct[_find_class_ends(distinct, counts, count)]


def classify(values: ArrayLike, breaks: ArrayLike) -> np.ndarray:
    """Assign values to classes.

    Args:
        values: An array of any shape.
        breaks: The inclusive upper bound of every class but the last.

    Returns:
        A uint8 array of that shape, with classes from 1 to `len(breaks) + 1` and 255 for NaN.
    """
    values = np.asarray(values, np.float32)
    classes = np.ones(values.shape, np.uint8)
    # Arithmetic on the masks is faster than `searchsorted` and masked assignment.
    for bound in np.asarray(breaks, np.float32):
        classes += (values > bound).view(np.uint8)
    classes |= np.isnan(values).view(np.uint8) * np.uint8(NO_CLASS)
    return classes


def compute_geometric_breaks(
    minimum: float, maximum: float, class_count: int, pivot: int, ratio: float
) -> np.ndarray:
    """Return the inner breaks of classes that widen by `ratio` on each side of class `pivot`."""
    widths = ratio ** np.abs(np.arange(class_count) - pivot)
    return minimum + (maximum - minimum) * np.cumsum(widths)[:-1] / widths.sum()


def _compute_jenks_breaks(histogram: Histogram, class_count: int) -> np.ndarray:
    bins = histogram._select_occupied_bins()
    return bins.maxima[_find_class_ends(bins.means, bins.counts, class_count)]


def _select_geometric_breaks(histogram: Histogram, class_count: int) -> np.ndarray:
    """Return the geometric series whose class areas are the most uniform."""
    minimum = histogram.minima.min()
    maximum = histogram.maxima.max()
    candidates = (
        compute_geometric_breaks(minimum, maximum, class_count, pivot, ratio)
        for pivot in range(class_count)
        for ratio in GEOMETRIC_RATIOS
    )
    return min(candidates, key=lambda candidate: np.sum(histogram.shares(candidate) ** 2))


def _compute_equal_breaks(histogram: Histogram, class_count: int) -> np.ndarray:
    minimum = float(histogram.minima.min())
    maximum = float(histogram.maxima.max())
    return np.linspace(minimum, maximum, class_count + 1)[1:-1]


def _compute_quantile_breaks(histogram: Histogram, class_count: int) -> np.ndarray:
    counts, _, _, maxima = histogram._select_occupied_bins()
    targets = counts.sum() * np.arange(1, class_count)
    end_bins = np.searchsorted(np.cumsum(counts) * class_count, targets)
    # If the last bin fills a whole class, the break is the maximum of the bin before it.
    return maxima[np.unique(np.minimum(end_bins, len(maxima) - 2))]


SCHEMES: dict[str, Callable[[Histogram, int], np.ndarray]] = {
    "jenks": _compute_jenks_breaks,
    "geometric": _select_geometric_breaks,
    "equal": _compute_equal_breaks,
    "quantile": _compute_quantile_breaks,
}


def _find_class_ends(values: np.ndarray, counts: np.ndarray, class_count: int) -> np.ndarray:
    """Return the index in `values` that ends each class but the last, by dynamic programming.

    The total variance is fixed, so minimising it within classes equals maximising it between
    classes, which needs no sums of squares.
    """
    cumulative_counts = np.cumsum(np.r_[0.0, counts])
    deviations = values - np.average(values, weights=counts)
    cumulative_sums = np.cumsum(np.r_[0.0, counts * deviations])
    gains = np.r_[-np.inf, cumulative_sums[1:] ** 2 / cumulative_counts[1:]]
    class_starts = np.zeros((class_count - 1, len(cumulative_counts)), np.int64)
    for starts in class_starts:
        previous_gains = gains
        gains = np.full_like(gains, -np.inf)
        _add_class(cumulative_counts, cumulative_sums, previous_gains, gains, starts)
    ends = [len(values)]
    for starts in class_starts[::-1]:
        ends.append(starts[ends[-1]])
    return np.array(ends[1:][::-1], np.intp) - 1


@njit(cache=True, nogil=True, error_model="numpy")
def _add_class(
    cumulative_counts: np.ndarray,
    cumulative_sums: np.ndarray,
    previous_gains: np.ndarray,
    gains: np.ndarray,
    starts: np.ndarray,
) -> None:
    """Fill `starts` and `gains` with the optimal start of one more class for every prefix.

    That start is non-decreasing in the prefix length, so each stride bounds the search of the next.
    """
    item_count = len(cumulative_counts) - 1
    stride = 1
    while 2 * stride <= item_count:
        stride *= 2
    while stride:
        for end in range(stride, item_count + 1, 2 * stride):
            max_start = end - 1
            if end + stride <= item_count and starts[end + stride] < max_start:
                max_start = starts[end + stride]
            for start in range(starts[end - stride], max_start + 1):
                class_sum = cumulative_sums[end] - cumulative_sums[start]
                class_size = cumulative_counts[end] - cumulative_counts[start]
                gain = previous_gains[start] + class_sum * class_sum / class_size
                if gain > gains[end]:
                    gains[end] = gain
                    starts[end] = start
        stride //= 2


@njit(cache=True, nogil=True)
def _accumulate_bins(
    values: np.ndarray, totals: np.ndarray, minima: np.ndarray, maxima: np.ndarray
) -> None:
    """Add `values` to the rows of `totals` (counts, sums, squares) and to the bins' extremes."""
    for value in values:
        if not np.isnan(value):
            fixed_point = int(min(max(value, 0.0), 1.0) * (BIN_COUNT * STEPS_PER_BIN) + 0.5)
            index = min(fixed_point // STEPS_PER_BIN, BIN_COUNT - 1)
            offset = fixed_point - index * STEPS_PER_BIN
            totals[0, index] += 1
            totals[1, index] += offset
            totals[2, index] += offset * offset
            minima[index] = min(minima[index], value)
            maxima[index] = max(maxima[index], value)

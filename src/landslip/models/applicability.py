"""The area of applicability (Meyer and Pebesma 2021): the cells that resemble the training data.

A cell's dissimilarity index is its distance to the nearest training row, over standardised factors
weighted by importance. It is returned as a multiple of its threshold, so the mean distance between
training rows, which would divide both, is not computed.

A categorical factor uses one coordinate: the magnitude of the class's standardised one-hot column.
The squared distance between classes of magnitudes a and b is a² + b², as with one-hot columns.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
from numba import njit
from numpy.typing import ArrayLike

from landslip.models.compiled.batches import allocate_aligned, apply_in_batches, check_batch
from landslip.models.compiled.predictor import check_array_layout, check_invariant
from landslip.models.compiled.simd import (
    LANE_COUNT,
    broadcast,
    clip,
    load_vector,
    minimum,
    reduce_minimum,
    select_equal,
    store_vector,
)

MAX_EXACT_ROW_COUNT = 128
"""With up to this many training rows, the search covers every row and factor."""
INDEXED_FACTOR_COUNT = 12
"""The number of factors in the k-d tree of the approximate search."""
LEAF_SIZE = 16
MAX_TREE_DEPTH = 10
MAX_DISSIMILARITY = 100.0
"""The upper limit of the result, and the result for a class absent from the training data."""
MIN_THRESHOLD = 1e-6
UNKNOWN_CLASS = -1
"""The coordinate of a class that is absent from the training data."""
WHISKER_IQR_MULTIPLE = 1.5


@dataclass(frozen=True)
class FeatureSpace:
    """Converts raw factors to coordinates, sorted by descending weighted variance."""

    serialized_name: ClassVar[str] = "Space"
    columns: np.ndarray
    """The input column index of each factor."""
    scaling: np.ndarray
    """Shape (factors, 4): mean, weight / standard deviation, minimum and maximum coordinate."""
    class_offsets: np.ndarray = field(metadata={"key": "class_starts"})
    """The index in `classes` of each factor's first class, and then the total."""
    classes: np.ndarray
    """Shape (classes, 2): code and one-hot magnitude."""
    indexed_count: int = field(metadata={"key": "searched"})
    """The number of leading factors that the neighbour search uses."""

    def __post_init__(self) -> None:
        check_array_layout(self.columns, "columns", "i", None)
        factor_count = len(self.columns)
        check_invariant(
            sorted(self.columns) == list(range(factor_count)), "columns must be a permutation"
        )
        check_array_layout(self.scaling, "scaling", "f", factor_count, 4)
        check_array_layout(self.class_offsets, "class offsets", "i", factor_count + 1)
        check_array_layout(self.classes, "classes", "f", None, 2)
        check_invariant(
            ((self.class_offsets >= 0) & (self.class_offsets <= len(self.classes))).all(),
            "a class offset is out of range",
        )

    def project_batch(self, batch: np.ndarray) -> np.ndarray:
        """Return the (indexed factors + 1, cells) points of a `batch` from `apply_in_batches`.

        The last row is the residual: the squared distance that the factors outside the index add.
        The rows are padded, because a stride of a power of 2 would map them to the same cache set.
        """
        check_batch(batch, len(self.columns))
        points = allocate_aligned((self.indexed_count + 1, batch.shape[1] + LANE_COUNT))
        points.fill(0)
        _project_factors(
            batch, self.columns, self.scaling, self.class_offsets, self.classes, points
        )
        return points

    @property
    def categorical_flags(self) -> np.ndarray:
        """1 for each indexed coordinate that is categorical, else 0."""
        flags = np.r_[np.diff(self.class_offsets) > 0, np.zeros(INDEXED_FACTOR_COUNT)]
        return flags[: self.indexed_count].astype(np.float32)


@dataclass(frozen=True)
class NeighbourIndex:
    """A complete k-d tree of training rows. A query searches one leaf, without backtracking."""

    serialized_name: ClassVar[str] = "Prototypes"
    split_axes: np.ndarray = field(metadata={"key": "axes"})
    """The root is node 1, and node n has the children 2n and 2n + 1."""
    split_values: np.ndarray = field(metadata={"key": "cuts"})
    leaves: np.ndarray
    """Shape (leaves, coordinates, rows)."""
    categorical_flags: np.ndarray = field(metadata={"key": "categorical"})

    def __post_init__(self) -> None:
        leaf_count = len(self.split_values)
        axis_count = len(self.categorical_flags)
        leaf_size = LEAF_SIZE if leaf_count > 1 else None
        check_array_layout(self.split_axes, "split axes", "u", leaf_count)
        check_array_layout(self.leaves, "leaves", "f", leaf_count, axis_count, leaf_size)
        check_invariant(leaf_count.bit_count() == 1, "the leaf count must be a power of 2")
        check_invariant(self.split_axes.max() < axis_count, "a split axis is out of range")
        check_invariant(
            leaf_count == 1 or axis_count == INDEXED_FACTOR_COUNT,
            f"the k-d tree must have {INDEXED_FACTOR_COUNT} axes, got {axis_count}",
        )

    def compute_distances(self, points: np.ndarray) -> np.ndarray:
        """Return the nearest-neighbour distance of each of `points`, as from `project_batch`."""
        leaves = self.leaves
        if padding := -leaves.shape[2] % LANE_COUNT:
            leaves = np.pad(leaves, [(0, 0), (0, 0), (0, padding)], "edge")
        squared_distances = np.empty(points.shape[1], np.float32)
        _search_leaves(
            np.ascontiguousarray(points),
            self.split_axes,
            self.split_values,
            leaves.reshape(-1, leaves.shape[2]),
            self.categorical_flags,
            np.ones(points.shape[1], np.uint32),
            squared_distances,
        )
        return np.sqrt(squared_distances + points[-1])


@dataclass(frozen=True)
class Applicability:
    """Predicts dissimilarity / `threshold`. Above 1 is outside the area of applicability."""

    serialized_name: ClassVar[str] = "Applicability"
    space: FeatureSpace
    neighbours: NeighbourIndex = field(metadata={"key": "prototypes"})
    threshold: float

    def __post_init__(self) -> None:
        check_invariant(
            self.space.indexed_count == len(self.neighbours.categorical_flags),
            "the feature space and the neighbour index have different dimensions",
        )

    def __call__(self, features: np.ndarray) -> np.ndarray:
        return apply_in_batches(self.predict_batch, features, len(self.space.columns))

    def predict_batch(self, batch: np.ndarray) -> np.ndarray:
        """Return the dissimilarity of each cell of a `batch` from `apply_in_batches`."""
        points = self.space.project_batch(batch)
        distances = self.neighbours.compute_distances(points)[: batch.shape[1]]
        return np.minimum(distances / self.threshold, MAX_DISSIMILARITY)


def fit_applicability(
    x: ArrayLike,
    categorical: Sequence[bool],
    importance: ArrayLike,
    folds: ArrayLike,
    seed: int = 0,
) -> Applicability:
    """Fit the area of applicability to a training set.

    The threshold is the upper box-plot whisker of each row's distance to the other folds.

    Args:
        x: Raw factor values, of shape (rows, factors). NaN is a missing value.
        categorical: Whether each factor contains class codes.
        importance: The weight of each factor. Negative values count as 0.
        folds: The cross-validation fold of each row.
        seed: The seed for the subsample of rows that the approximate search stores.

    Returns:
        A function from raw factor rows to dissimilarity / threshold. Above 1 is outside.

    Raises:
        ValueError: `folds` has fewer than 2 distinct values.
    """
    order = np.random.default_rng(seed).permutation(np.shape(x)[0])
    features = np.asfortranarray(np.asarray(x)[order], np.float32)
    folds = np.asarray(folds)[order]
    fold_ids = np.unique(folds)
    if len(fold_ids) < 2:
        raise ValueError(f"folds must have at least 2 distinct values, got {len(fold_ids)}.")
    is_exact = len(features) <= MAX_EXACT_ROW_COUNT
    space = _fit_feature_space(
        features, np.asarray(categorical, bool), np.asarray(importance, float), is_exact
    )
    points = apply_in_batches(space.project_batch, features, features.shape[1])
    leaf_size = len(features) if is_exact else LEAF_SIZE

    distances = np.empty(len(features))
    for fold in fold_ids:
        held_out = folds == fold
        other_folds = _build_kd_tree(
            points[:-1].compress(~held_out, axis=1), space.categorical_flags, leaf_size
        )
        distances[held_out] = other_folds.compute_distances(points[:, held_out])
    lower_quartile, upper_quartile = np.quantile(distances, [0.25, 0.75])
    upper_fence = upper_quartile + WHISKER_IQR_MULTIPLE * (upper_quartile - lower_quartile)
    threshold = max(min(upper_fence, distances.max()), MIN_THRESHOLD)
    neighbours = _build_kd_tree(points[:-1], space.categorical_flags, leaf_size)
    return Applicability(space, neighbours, float(threshold))


def _fit_feature_space(
    features: np.ndarray, is_categorical: np.ndarray, importance: np.ndarray, is_exact: bool
) -> FeatureSpace:
    weights = np.fmax(importance, 0)
    weights = weights / weights.max() if weights.any() else np.ones(len(weights))
    scaling = np.zeros((features.shape[1], 4), np.float32)
    class_tables = []
    for factor, column in enumerate(features.T):
        values = column[np.isfinite(column)].astype(np.float64)
        if is_categorical[factor]:
            class_tables.append(_compute_class_magnitudes(values, len(features), weights[factor]))
            continue
        class_tables.append(np.empty((0, 2), np.float32))
        if len(values) and np.ptp(values):
            mean = values.mean()
            scale = weights[factor] / values.std()
            minimum = (values.min() - mean) * scale
            maximum = (values.max() - mean) * scale
            scaling[factor] = mean, scale, minimum, maximum

    # Each one-hot column, and each non-constant continuous factor, has variance weight².
    column_counts = np.maximum([len(table) for table in class_tables], scaling[:, 1] > 0)
    columns = np.argsort(-(weights**2 * column_counts), kind="stable")
    sorted_tables = [class_tables[factor] for factor in columns]
    return FeatureSpace(
        columns=columns,
        scaling=scaling[columns],
        class_offsets=np.cumsum([0, *map(len, sorted_tables)]),
        classes=np.vstack(sorted_tables),
        indexed_count=len(columns) if is_exact else INDEXED_FACTOR_COUNT,
    )


def _compute_class_magnitudes(values: np.ndarray, row_count: int, weight: float) -> np.ndarray:
    """Return each class's code and the magnitude of its standardised, weighted one-hot column."""
    codes, counts = np.unique(values, return_counts=True)
    fractions = counts / row_count
    variances = np.where(fractions < 1, fractions * (1 - fractions), np.inf)
    magnitudes = np.float32(weight) / np.sqrt(variances)
    table = np.c_[codes, magnitudes][np.argsort(magnitudes)].astype(np.float32)
    # The magnitude identifies the class, so magnitudes must be distinct.
    for index in range(1, len(table)):
        table[index, 1] = max(table[index, 1], table[index - 1, 1] * (1 + 1e-6))
    return table


def _build_kd_tree(
    points: np.ndarray, categorical_flags: np.ndarray, leaf_size: int
) -> NeighbourIndex:
    """Index shuffled (coordinates, rows) `points`, truncating or repeating to `leaf_size` rows."""
    node_sizes = np.array([points.shape[1]])
    split_axes = [np.zeros(1, np.uint32)]  # node 0 is unused
    split_values = [np.full(1, np.inf, np.float32)]
    # Each iteration splits one level of the tree, and keeps `points` grouped by node.
    while len(node_sizes) < 2**MAX_TREE_DEPTH and node_sizes.max() > leaf_size:
        axes, values = _choose_splits(points, node_sizes, categorical_flags, leaf_size)
        nodes = np.repeat(np.arange(len(node_sizes), dtype=np.uint16), node_sizes)
        children = 2 * nodes + (points[axes[nodes], np.arange(len(nodes))] > values[nodes])
        points = points.take(np.argsort(children, kind="stable"), axis=1)
        node_sizes = np.bincount(children, minlength=2 * len(node_sizes))
        split_axes.append(axes)
        split_values.append(values)
    is_occupied = node_sizes > 0
    sizes = node_sizes[is_occupied, None]
    rows = np.cumsum(sizes, axis=0) - sizes + np.arange(leaf_size) % sizes
    leaves = np.zeros((len(node_sizes), len(points), leaf_size), np.float32)
    leaves[is_occupied] = points[:, rows].swapaxes(0, 1)
    return NeighbourIndex(
        np.concatenate(split_axes), np.concatenate(split_values), leaves, categorical_flags
    )


def _choose_splits(
    points: np.ndarray, node_sizes: np.ndarray, categorical_flags: np.ndarray, leaf_size: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return each node's axis of greatest spread, and a split value near its mean on that axis.

    The value is infinite for a node that fits in a leaf, or whose points are identical.
    """
    occupied_nodes = np.flatnonzero(node_sizes)
    sizes = node_sizes[occupied_nodes]
    starts = np.cumsum(sizes) - sizes
    # The points are shuffled, so consecutive ones in a node are random pairs.
    previous = np.roll(points, 1, axis=1)
    previous[:, starts] = points[:, starts]
    distances = (points - previous) ** 2
    for axis in np.flatnonzero(categorical_flags):
        distances[axis] += 2 * points[axis] * previous[axis] * (points[axis] != previous[axis])
    spreads = np.add.reduceat(distances, starts, axis=1)
    best_axes = spreads.argmax(axis=0)

    values = points[np.repeat(best_axes, sizes), np.arange(points.shape[1])]
    means = np.clip(
        np.add.reduceat(values, starts, dtype=float) / sizes,
        np.minimum.reduceat(values, starts),
        np.nextafter(np.maximum.reduceat(values, starts), -np.inf),
    )
    is_split = (sizes > leaf_size) & spreads.any(axis=0)
    split_axes = np.zeros(len(node_sizes), np.uint32)
    split_values = np.full(len(node_sizes), np.inf, np.float32)
    split_axes[occupied_nodes[is_split]] = best_axes[is_split]
    split_values[occupied_nodes[is_split]] = means[is_split]
    return split_axes, split_values


@njit(cache=True, nogil=True)
def _project_factors(
    batch: np.ndarray,
    columns: np.ndarray,
    scaling: np.ndarray,
    class_offsets: np.ndarray,
    classes: np.ndarray,
    points: np.ndarray,
) -> None:
    """Fill the zeroed `points`. A missing value counts as the mean, or as no class.

    A continuous factor outside the index adds its squared excess over the training range to the
    residual. A code that is not in `classes` makes the residual infinite.
    """
    indexed_count = len(points) - 1
    for factor in range(len(columns)):
        column = columns[factor]
        mean = scaling[factor, 0]
        scale = scaling[factor, 1]
        lower = scaling[factor, 2]
        upper = scaling[factor, 3]
        first_class = class_offsets[factor]
        end_class = class_offsets[factor + 1]
        for cell in range(0, batch.shape[1], LANE_COUNT):
            raw = load_vector(batch, column, cell)
            residuals = load_vector(points, indexed_count, cell)
            if first_class < end_class:
                values = select_equal(raw, raw, UNKNOWN_CLASS, 0)
                for index in range(first_class, end_class):
                    values = select_equal(raw, classes[index, 0], classes[index, 1], values)
                residuals = select_equal(values, UNKNOWN_CLASS, np.inf, residuals)
            else:
                values = (raw - mean) * scale
                values = select_equal(values - values, 0, values, 0)  # 0 unless finite
                if factor >= indexed_count:
                    excess = values - clip(values, lower, upper)
                    residuals += excess * excess
            store_vector(points, indexed_count, cell, residuals)
            if factor < indexed_count:
                store_vector(points, factor, cell, values)


@njit(cache=True, nogil=True, fastmath={"contract"})
def _search_leaves(
    points: np.ndarray,
    split_axes: np.ndarray,
    split_values: np.ndarray,
    leaves: np.ndarray,
    categorical_flags: np.ndarray,
    nodes: np.ndarray,
    squared_distances: np.ndarray,
) -> None:
    """Fill `squared_distances` with the minimum from each cell to the rows of its leaf.

    `leaves` has the shape (leaves * coordinates, rows). `nodes` starts at the root for each cell.
    """
    leaf_count = len(split_values)
    axis_count = len(categorical_flags)
    # All cells descend level by level, which hides the latency of the dependent loads.
    node_count = 1
    while node_count < leaf_count:
        for cell in range(len(nodes)):
            node = nodes[cell]
            nodes[cell] = 2 * node + (points[split_axes[node], cell] > split_values[node])
        node_count *= 2
    for cell in range(len(nodes)):
        first_axis = (nodes[cell] - leaf_count) * axis_count
        minima = broadcast(np.inf)
        for row in range(0, leaves.shape[1], LANE_COUNT):
            totals = broadcast(0)
            for axis in range(axis_count):
                query = points[axis, cell]
                references = load_vector(leaves, first_axis + axis, row)
                differences = query - references
                totals += differences * differences
                if categorical_flags[axis]:
                    # Two different classes are query² + reference² apart.
                    totals += (query + query) * select_equal(query, references, 0, references)
            minima = minimum(minima, totals)
        squared_distances[cell] = reduce_minimum(minima)

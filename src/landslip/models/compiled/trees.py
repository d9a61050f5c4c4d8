"""A library-independent form of decision trees, and the predictors built on it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from landslip.models.compiled.batches import apply_in_batches, check_batch
from landslip.models.compiled.circuit_builder import build_circuit
from landslip.models.compiled.circuit_kernels import Circuit, run_circuit
from landslip.models.compiled.maths import compute_sigmoid
from landslip.models.compiled.predictor import (
    CachingPredictor,
    check_array_layout,
    check_finite_array,
    check_invariant,
)

MAX_FACTOR_COUNT = 100_000


@dataclass(frozen=True, eq=False)
class TreeEnsemble(CachingPredictor):
    """Decision trees as concatenated arrays, each in post-order: left subtree, right, split.

    A value goes right if it exceeds an odd number of the split's thresholds. A numeric split has
    one threshold; several delimit a set of categories.
    """

    serialized_name: ClassVar[str] = "Trees"
    factor_count: int
    threshold_counts: np.ndarray = field(metadata={"key": "sizes"})
    """The number of thresholds of each node; 0 for a leaf."""
    thresholds: np.ndarray = field(metadata={"key": "edges"})
    """float32, ascending within each split."""
    split_factors: np.ndarray = field(metadata={"key": "factors"})
    """The column index that each split tests."""
    missing_goes_right: np.ndarray = field(metadata={"key": "missing"})
    """Whether NaN goes right at each split."""
    leaf_values: np.ndarray = field(metadata={"key": "values"})
    """Shape (leaves, outputs)."""

    def __post_init__(self) -> None:
        check_invariant(
            isinstance(self.factor_count, int) and 0 < self.factor_count <= MAX_FACTOR_COUNT,
            f"factor_count must be from 1 to {MAX_FACTOR_COUNT}, got {self.factor_count}",
        )
        counts = self.threshold_counts
        check_array_layout(counts, "threshold counts", "i", None)
        check_array_layout(self.thresholds, "thresholds", "f", counts.sum())
        check_invariant(
            ((counts >= 0) & (counts <= len(self.thresholds))).all(),
            "a threshold count is out of range",
        )
        check_invariant(not np.isnan(self.thresholds).any(), "a threshold is NaN")
        split_count = int(np.count_nonzero(counts))
        check_array_layout(self.split_factors, "split factors", "i", split_count)
        check_invariant(
            ((self.split_factors >= 0) & (self.split_factors < self.factor_count)).all(),
            "a split's factor index is out of range",
        )
        check_array_layout(self.missing_goes_right, "missing-value directions", "b", split_count)
        check_finite_array(self.leaf_values, "leaf values", len(counts) - split_count, None)
        check_invariant(self.count_open_subtrees().min() > 0, "a split has fewer than 2 children")

    def count_open_subtrees(self) -> np.ndarray:
        """Return, after each node, the number of subtrees that have no parent yet."""
        return np.cumsum(np.where(self.threshold_counts == 0, 1, -1))

    def find_roots(self) -> np.ndarray:
        """Return a mask of the nodes that are not a child of any later split."""
        open_counts = self.count_open_subtrees()
        suffix_minima = np.minimum.accumulate(open_counts[::-1])[::-1]
        return np.append(open_counts[:-1] < suffix_minima[1:], True)

    @cached_property
    def _circuit(self) -> Circuit:
        return build_circuit(self, has_missing=False)

    @cached_property
    def _circuit_with_missing(self) -> Circuit:
        return build_circuit(self, has_missing=True)

    def sum_batch(self, columns: np.ndarray, has_missing: bool) -> np.ndarray:
        """Return the float64 (outputs, cells) sums of leaf values for a batch of `columns`."""
        check_batch(columns, self.factor_count)
        return run_circuit(self._circuit_with_missing if has_missing else self._circuit, columns)

    def predict(
        self, features: np.ndarray, postprocess: Callable[[np.ndarray], np.ndarray]
    ) -> np.ndarray:
        """Apply `postprocess` to the result of `sum_batch` for each batch of `features`."""

        def predict_batch(columns: np.ndarray) -> np.ndarray:
            has_missing = np.isnan(columns.max(initial=0))
            return postprocess(self.sum_batch(columns, has_missing))

        return apply_in_batches(predict_batch, features, self.factor_count)


@dataclass(frozen=True, eq=False)
class BoostedTreesPredictor:
    """The positive-class probability of gradient-boosted trees."""

    serialized_name: ClassVar[str] = "Boosted"
    trees: TreeEnsemble
    sigmoid_scale: float = field(metadata={"key": "slope"})
    """Log-odds per unit of margin."""

    def __post_init__(self) -> None:
        _check_tree_ensemble(self.trees)
        check_finite_array(np.array(self.sigmoid_scale), "sigmoid scale")

    def margin(self, x: np.ndarray) -> np.ndarray:
        """Return LightGBM's raw score, in float32, for each row of (cells, factors) `x`."""
        return self.trees.predict(x, lambda sums: sums[0].astype(np.float32))

    def __call__(self, features: np.ndarray) -> np.ndarray:
        return self.trees.predict(
            features, lambda sums: compute_sigmoid(self.sigmoid_scale * sums[0])
        )


@dataclass(frozen=True, eq=False)
class ForestPredictor:
    """A random forest's probability of one class."""

    serialized_name: ClassVar[str] = "Forest"
    trees: TreeEnsemble
    tree_count: int = field(metadata={"key": "count"})

    def __post_init__(self) -> None:
        _check_tree_ensemble(self.trees)
        root_count = self.trees.find_roots().sum()
        check_invariant(
            self.tree_count == root_count,
            f"the tree count is {self.tree_count}, but there are {root_count} roots",
        )

    def __call__(self, features: np.ndarray) -> np.ndarray:
        return self.trees.predict(
            features, lambda sums: (sums[0] / self.tree_count).astype(np.float32)
        )


@dataclass(frozen=True, eq=False)
class ForestClassPredictor:
    """The index of a random forest's most probable class. A tie gives the lowest index."""

    serialized_name: ClassVar[str] = "Classifier"
    trees: TreeEnsemble

    def __post_init__(self) -> None:
        _check_tree_ensemble(self.trees)

    def __call__(self, features: np.ndarray) -> np.ndarray:
        return self.trees.predict(features, lambda sums: sums.argmax(axis=0))


def _check_tree_ensemble(trees: Any) -> None:
    check_invariant(isinstance(trees, TreeEnsemble), f"expected trees, got {type(trees).__name__}")


def list_nodes_post_order(children: np.ndarray, roots: np.ndarray) -> np.ndarray:
    """Return the node indices of the trees at `roots`, each tree in post-order.

    `children` has the shape (2, nodes): the left and right child indices, negative for a leaf.
    """
    splits_by_depth = []
    nodes = roots
    while len(splits := nodes[children[0, nodes] >= 0]):
        splits_by_depth.append(splits)
        nodes = children[:, splits].ravel()
    subtree_sizes = np.ones(children.shape[1], np.intp)
    for splits in reversed(splits_by_depth):
        subtree_sizes[splits] += subtree_sizes[children[:, splits]].sum(axis=0)
    positions = np.empty_like(subtree_sizes)
    positions[roots] = np.cumsum(subtree_sizes[roots]) - 1
    for splits in splits_by_depth:
        left, right = children[:, splits]
        positions[right] = positions[splits] - 1
        positions[left] = positions[right] - subtree_sizes[right]
    return np.argsort(positions)


def round_down_to_float32(thresholds: np.ndarray) -> np.ndarray:
    """Round `thresholds` towards -inf, which preserves `value > threshold` for float32 values."""
    with np.errstate(over="ignore"):
        nearest = thresholds.astype(np.float32)
        return np.where(nearest > thresholds, np.nextafter(nearest, np.float32(-np.inf)), nearest)

"""Converts a scikit-learn random forest to a `TreeEnsemble`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from landslip.models.compiled.trees import (
    TreeEnsemble,
    list_nodes_post_order,
    round_down_to_float32,
)


def read_forest(forest: Any, class_indices: Sequence[int]) -> TreeEnsemble:
    """Return the trees of `forest`, with the probabilities of `class_indices` as leaf values."""
    trees = [estimator.tree_ for estimator in forest.estimators_]

    def join_attribute(name: str) -> np.ndarray:
        return np.concatenate([getattr(tree, name) for tree in trees])

    node_counts = [tree.node_count for tree in trees]
    roots = np.cumsum(node_counts) - node_counts
    children = np.stack([join_attribute("children_left"), join_attribute("children_right")])
    children = np.where(children < 0, -1, children + np.repeat(roots, node_counts))
    nodes = list_nodes_post_order(children, roots)
    is_split = children[0, nodes] >= 0
    splits = nodes[is_split]
    return TreeEnsemble(
        factor_count=forest.n_features_in_,
        threshold_counts=is_split.astype(np.int32),
        thresholds=round_down_to_float32(join_attribute("threshold")[splits]),
        split_factors=join_attribute("feature")[splits],
        missing_goes_right=join_attribute("missing_go_to_left")[splits] == 0,
        leaf_values=join_attribute("value")[nodes[~is_split], 0].take(class_indices, axis=1),
    )

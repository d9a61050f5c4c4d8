"""Parses LightGBM's text model format, which unlike its JSON preserves infinite thresholds."""

from typing import NamedTuple

import numpy as np

from landslip.models.compiled.predictor import CompilationError
from landslip.models.compiled.trees import (
    BoostedTreesPredictor,
    TreeEnsemble,
    list_nodes_post_order,
    round_down_to_float32,
)

# The bit flags of a split's decision_type.
CATEGORICAL = 1
DEFAULT_LEFT = 2
ZERO_IS_MISSING = 4
NAN_IS_MISSING = 8

# LightGBM treats a value in (ZERO_LOWER_BOUND, ZERO_UPPER_BOUND] as zero.
ZERO_UPPER_BOUND = float(np.float32(1e-35))
ZERO_LOWER_BOUND = float(np.nextafter(-ZERO_UPPER_BOUND, -1))

Section = dict[str, list[str]]
"""The `key=value value ...` lines of the header or of one tree."""


class Split(NamedTuple):
    factor: int
    thresholds: list[float]
    missing_goes_right: bool
    left_child: int
    right_child: int


def parse_lightgbm_model(text: str) -> BoostedTreesPredictor:
    """Build a predictor from `text`, the result of `Booster.model_to_string`."""
    model_text = text.partition("\nend of trees")[0]
    header, *tree_sections = map(_parse_section, model_text.split("\nTree="))
    objective, *objective_settings = header.get("objective", ["custom"])
    if objective not in ("binary", "cross_entropy"):
        raise CompilationError(
            f"LightGBM's objective must be binary or cross_entropy to compile, got {objective}."
        )
    if any(section.get("is_linear") == ["1"] for section in tree_sections):
        raise CompilationError("LightGBM's linear trees cannot be compiled. Set linear_tree=False.")

    nodes = _parse_nodes(tree_sections)
    splits = [node for node in nodes if isinstance(node, Split)]
    threshold_counts = [len(node.thresholds) if isinstance(node, Split) else 0 for node in nodes]
    thresholds = [threshold for split in splits for threshold in split.thresholds]
    trees = TreeEnsemble(
        factor_count=int(header["max_feature_idx"][0]) + 1,
        threshold_counts=np.array(threshold_counts, np.int32),
        thresholds=round_down_to_float32(np.array(thresholds)),
        split_factors=np.array([split.factor for split in splits], np.int32),
        missing_goes_right=np.array([split.missing_goes_right for split in splits], bool),
        leaf_values=np.array([[node] for node in nodes if not isinstance(node, Split)]),
    )

    sigmoid_scale = 1.0
    if objective_settings:
        sigmoid_scale = float(objective_settings[0].removeprefix("sigmoid:"))
    if "average_output" in header:
        sigmoid_scale /= len(tree_sections)
    return BoostedTreesPredictor(trees, sigmoid_scale)


def _parse_section(text: str) -> Section:
    lines = (line.partition("=") for line in text.splitlines())
    return {key: value.split() for key, _, value in lines}


def _parse_nodes(trees: list[Section]) -> list[Split | float]:
    """Return the splits and leaf values of each of `trees` in post-order."""
    nodes: list[Split | float] = []
    roots = []
    left_children: list[int] = []
    right_children: list[int] = []
    for tree in trees:
        root = len(nodes)
        roots.append(root)
        leaf_count = int(tree["num_leaves"][0])
        splits = [_parse_split(tree, index) for index in range(leaf_count - 1)]
        # LightGBM refers to leaf i as child -1 - i, which indexes the reversed leaves from the end.
        nodes += [*splits, *map(float, reversed(tree["leaf_value"]))]
        indices = range(root, len(nodes))
        left_children += [indices[split.left_child] for split in splits] + [-1] * leaf_count
        right_children += [indices[split.right_child] for split in splits] + [-1] * leaf_count
    order = list_nodes_post_order(np.array([left_children, right_children]), np.array(roots))
    return [nodes[index] for index in order.tolist()]


def _parse_split(tree: Section, index: int) -> Split:
    factor = int(tree["split_feature"][index])
    flags = int(tree["decision_type"][index])
    left_child = int(tree["left_child"][index])
    right_child = int(tree["right_child"][index])
    threshold = float(tree["threshold"][index])
    if flags & CATEGORICAL:
        # LightGBM sends the listed categories left; `TreeEnsemble` sends them right.
        thresholds = _parse_category_thresholds(tree, int(threshold))
        return Split(factor, thresholds, False, left_child=right_child, right_child=left_child)

    if abs(threshold) <= ZERO_UPPER_BOUND:
        threshold = ZERO_LOWER_BOUND if threshold < 0 else ZERO_UPPER_BOUND
    zero_goes_right = threshold < 0
    if flags & (ZERO_IS_MISSING | NAN_IS_MISSING):
        missing_goes_right = not flags & DEFAULT_LEFT
    else:
        missing_goes_right = zero_goes_right
    thresholds = [threshold]
    if flags & ZERO_IS_MISSING and missing_goes_right != zero_goes_right:
        # Two more thresholds reverse the direction for zero alone.
        thresholds += [ZERO_LOWER_BOUND, ZERO_UPPER_BOUND]
    return Split(factor, sorted(thresholds), missing_goes_right, left_child, right_child)


def _parse_category_thresholds(tree: Section, bitset_index: int) -> list[float]:
    """Return the bounds of each run of category codes in the bitset at `bitset_index`."""
    start, stop = map(int, tree["cat_boundaries"][bitset_index : bitset_index + 2])
    words = np.array(tree["cat_threshold"][start:stop], "<u4")
    is_listed = np.unpackbits(words.view(np.uint8), bitorder="little").view(bool)
    run_bounds = np.flatnonzero(np.diff(is_listed, prepend=False, append=False))
    # LightGBM truncates values towards zero, so code 0 covers (-1, 1).
    thresholds = np.where(run_bounds == 0, -1, np.nextafter(run_bounds, 0)).tolist()
    return thresholds or [np.inf]

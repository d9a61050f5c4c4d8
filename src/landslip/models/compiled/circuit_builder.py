"""Compiles a `TreeEnsemble` to the circuit that `circuit_kernels` evaluates."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby, islice
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from landslip.models.compiled.circuit_kernels import (
    CODE_BYTES,
    FIRST_INPUT,
    ONES,
    ZEROS,
    Circuit,
    choose_radix,
)

if TYPE_CHECKING:
    from landslip.models.compiled.trees import TreeEnsemble

MAX_DIRECT_THRESHOLDS = 128
"""A factor with up to this many thresholds has one input register for each; others are ranked."""
BYTE_CODE_COUNT = 256


class Inputs(NamedTuple):
    """The first four fields are described in `Circuit`."""

    ranked_factors: dict[int, np.ndarray]
    missing_factors: list[int]
    columns: np.ndarray
    thresholds: np.ndarray
    comparisons: np.ndarray
    """For each threshold, the (selector, if_true, if_false) that gives `value > threshold`."""
    missing_registers: np.ndarray
    """For each split, the register that marks the cells that go right because they are NaN."""

    @property
    def first_temporary(self) -> int:
        return FIRST_INPUT + len(self.columns)


@dataclass
class Group:
    """Consecutive trees whose leaf codes are concatenated into one code."""

    code_shifts: list[int]
    """The offset in bits of each tree's code."""
    table: np.ndarray
    """The (codes, outputs) sums of leaf values."""

    @property
    def is_wide(self) -> bool:
        return len(self.table) > BYTE_CODE_COUNT


def build_circuit(trees: "TreeEnsemble", has_missing: bool) -> Circuit:
    """Compile `trees`. Unless `has_missing`, the circuit is smaller, and invalid for NaN."""
    leaf_codes, groups = _encode_leaves(trees)
    first_outputs: list[int] = []
    stages = []
    tables = []
    table_offset = 0
    for stage_groups in _iter_stages(groups):
        first_tree = len(first_outputs)
        for byte, group in enumerate(stage_groups):
            first_outputs += [8 * byte + shift for shift in group.code_shifts]
            # Repeating the table makes the unused bits of the byte irrelevant.
            tables.append(np.tile(group.table, (max(BYTE_CODE_COUNT // len(group.table), 1), 1)))
        code_mask = len(tables[-1]) - 1 if stage_groups[0].is_wide else 0
        stages.append((first_tree, len(first_outputs), table_offset, code_mask))
        table_offset += sum(map(len, tables[-len(stage_groups) :]))

    inputs = _allocate_inputs(trees, has_missing)
    gates, tree_offsets = _emit_gates(trees, inputs, leaf_codes, np.array(first_outputs))
    stage_array = np.array(stages, np.uint32)
    stage_array[:, :2] = tree_offsets[stage_array[:, :2]]
    return Circuit(
        ranked_factors=inputs.ranked_factors,
        missing_factors=inputs.missing_factors,
        input_columns=inputs.columns,
        input_thresholds=inputs.thresholds,
        register_count=int(gates.max(initial=inputs.first_temporary)) + 1,
        gates=gates,
        stages=stage_array,
        lookup_tables=np.ascontiguousarray(np.concatenate(tables).T),
    )


def _allocate_inputs(trees: "TreeEnsemble", has_missing: bool) -> Inputs:
    """Assign an input register to each comparison of a factor, a digit or a NaN flag."""
    input_columns: list[int] = []
    input_thresholds: list[float] = []

    def add_inputs(column: int, thresholds: np.ndarray) -> np.ndarray:
        first_register = FIRST_INPUT + len(input_columns)
        input_columns.extend([column] * len(thresholds))
        input_thresholds.extend(thresholds.tolist())
        return np.arange(first_register, first_register + len(thresholds))

    split_sizes = trees.threshold_counts[trees.threshold_counts > 0]
    threshold_factors = np.repeat(trees.split_factors, split_sizes)
    comparisons = np.tile([ZEROS, ONES, ZEROS], (len(threshold_factors), 1))
    ranked_factors = {}
    derived_column = trees.factor_count
    for factor in np.unique(threshold_factors).tolist():
        factor_mask = threshold_factors == factor
        thresholds, indices = np.unique(
            trees.thresholds[factor_mask].astype(np.float32), return_inverse=True
        )
        if len(thresholds) <= MAX_DIRECT_THRESHOLDS:
            comparisons[factor_mask, 0] = add_inputs(factor, thresholds)[indices]
            continue
        ranked_factors[factor] = thresholds
        radix = choose_radix(len(thresholds))
        # Item d of each is the register of `digit >= d`.
        high_registers = add_inputs(derived_column, np.arange(-1, len(thresholds) + radix, radix))
        low_registers = add_inputs(derived_column + 1, np.arange(-1, radix - 1))
        derived_column += 2
        # rank >= (high, low) is: high digit >= (high if low digit >= low else high + 1).
        high, low = np.divmod(indices + 1, radix)
        comparisons[factor_mask] = np.column_stack(
            [low_registers[low], high_registers[high], high_registers[high + 1]]
        )

    tests_missing = trees.missing_goes_right & has_missing
    missing_factors = np.unique(trees.split_factors[tests_missing]).tolist()
    missing_registers = np.full(len(tests_missing), ZEROS)
    for column, factor in enumerate(missing_factors, derived_column):
        split_mask = tests_missing & (trees.split_factors == factor)
        missing_registers[split_mask] = add_inputs(column, np.zeros(1))
    return Inputs(
        ranked_factors,
        missing_factors,
        np.array(input_columns, np.uint32),
        np.array(input_thresholds, np.float32),
        comparisons,
        missing_registers,
    )


def _encode_leaves(trees: "TreeEnsemble") -> tuple[list[int], list[Group]]:
    """Number the distinct leaf values of each tree, and group trees up to a code of one byte."""
    leaf_codes = []
    groups: list[Group] = []
    leaf_values = zip(*trees.leaf_values.T.tolist(), strict=True)
    for node_count in np.diff(np.flatnonzero(trees.find_roots()), prepend=-1):
        codes_by_value: dict[tuple[float, ...], int] = {}
        for value in islice(leaf_values, node_count // 2 + 1):
            leaf_codes.append(codes_by_value.setdefault(value, len(codes_by_value)))
        code_width = (len(codes_by_value) - 1).bit_length()
        table = np.zeros((1 << code_width, trees.leaf_values.shape[1]))
        table[: len(codes_by_value)] = list(codes_by_value)
        if groups and len(groups[-1].table) * len(table) <= BYTE_CODE_COUNT:
            group = groups[-1]
            group.code_shifts.append(len(group.table).bit_length() - 1)
            group.table = (table[:, None] + group.table).reshape(-1, table.shape[1])
        else:
            groups.append(Group([0], table))
    return leaf_codes, groups


def _iter_stages(groups: list[Group]) -> Iterator[list[Group]]:
    """Yield each wide group alone, and the others `CODE_BYTES` at a time, padded as necessary."""
    empty_group = Group([], np.zeros_like(groups[0].table[:1]))
    for is_wide, consecutive_groups in groupby(groups, lambda group: group.is_wide):
        stage_size = 1 if is_wide else CODE_BYTES
        while stage := list(islice(consecutive_groups, stage_size)):
            yield stage + [empty_group] * (stage_size - len(stage))


def _emit_gates(
    trees: "TreeEnsemble", inputs: Inputs, leaf_codes: list[int], first_outputs: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the gates in node order, and each tree's first gate index followed by the gate count.

    A split selects each bit of its code from those of its children. The code of a root goes to its
    tree's item of `first_outputs`, and any other to the temporaries of its index on the stack.
    """
    is_leaf = trees.threshold_counts == 0
    is_root = trees.find_roots()
    splits = np.flatnonzero(~is_leaf)
    stack_indices = trees.count_open_subtrees() - 1 - (np.cumsum(is_root) - is_root)
    left_children, first_leaves = _find_left_descendants(is_leaf, stack_indices)
    leaf_counts = (np.arange(len(is_leaf)) - first_leaves) // 2 + 1

    code_width = max(leaf_codes).bit_length()
    codes = np.zeros(len(is_leaf), np.int64)
    codes[is_leaf] = leaf_codes
    # The split tests use the first two temporaries.
    first_registers = inputs.first_temporary + 2 + stack_indices * code_width
    first_registers[is_root] = first_outputs

    test_gates, test_splits, goes_right = _emit_split_tests(trees, inputs)
    gates = [test_gates]
    gate_nodes = [splits[test_splits]]
    for bit in range(code_width):
        # A bit that is the same in all leaves of a subtree needs no gate.
        cumulative_counts = np.r_[0, np.cumsum((codes >> bit) & 1)]
        one_counts = cumulative_counts[1:] - cumulative_counts[first_leaves]
        needs_gate = ((one_counts > 0) & (one_counts < leaf_counts))[splits]
        registers = np.where(one_counts == 0, ZEROS, ONES)
        # Nor does a bit that equals an input register.
        is_input = (one_counts[left_children[splits]] == 0) & (goes_right < inputs.first_temporary)
        is_input &= (one_counts == leaf_counts)[splits - 1] & ~is_root[splits]
        registers[splits[is_input]] = goes_right[is_input]
        needs_gate &= ~is_input
        nodes = splits[needs_gate]
        registers[nodes] = first_registers[nodes] + bit
        operands = goes_right[needs_gate], registers[nodes - 1], registers[left_children[nodes]]
        gates.append(np.column_stack([registers[nodes], *operands]).astype(np.uint32))
        gate_nodes.append(nodes)

    nodes = np.concatenate(gate_nodes)
    order = np.argsort(nodes, kind="stable")
    tree_offsets = np.searchsorted(nodes[order], np.append(0, np.flatnonzero(is_root) + 1))
    return np.concatenate(gates).take(order, axis=0), tree_offsets


def _find_left_descendants(
    is_leaf: np.ndarray, stack_indices: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the left child and the leftmost leaf of each node.

    They are the previous node and the latest leaf that have the same item of `stack_indices`.
    """
    order = np.argsort(stack_indices, kind="stable")
    left_children = np.zeros_like(order)
    left_children[order[1:]] = order[:-1]
    first_leaves = np.zeros_like(order)
    first_leaves[order] = order[np.maximum.accumulate(np.arange(len(order)) * is_leaf[order])]
    return left_children, first_leaves


def _emit_split_tests(
    trees: "TreeEnsemble", inputs: Inputs
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the gates, the split of each, and each split's register of the cells that go right."""
    counts = trees.threshold_counts[trees.threshold_counts > 0]
    first_thresholds = np.cumsum(counts) - counts
    splits = np.repeat(np.arange(len(counts)), counts)
    indices = np.arange(len(splits)) - first_thresholds[splits]
    result = inputs.first_temporary

    # A threshold of a ranked factor needs one gate to compare the digits.
    is_ranked = inputs.comparisons[:, 1] != ONES
    exceeds = np.where(is_ranked, result + 1, inputs.comparisons[:, 0])
    # Several thresholds, or a NaN test, need one more: each exceeded one reverses the direction.
    is_compound = (counts > 1) | (inputs.missing_registers != ZEROS)
    directions = np.where(indices % 2, ZEROS, ONES)
    previous = np.where(indices == 0, inputs.missing_registers[splits], result)

    gates = np.column_stack(
        [exceeds, inputs.comparisons, np.full(len(splits), result), exceeds, directions, previous]
    )
    is_needed = np.column_stack([is_ranked, is_compound[splits]]).ravel()
    return (
        gates.reshape(-1, 4).compress(is_needed, axis=0).astype(np.uint32),
        splits.repeat(2)[is_needed],
        np.where(is_compound, result, exceeds[first_thresholds]),
    )

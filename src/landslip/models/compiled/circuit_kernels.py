"""Evaluates decision trees without branching, as a bit-parallel circuit of multiplexers.

A register is a bitset with one bit for each cell of a block. Input registers mark the cells that
exceed each threshold. Every gate computes `output = if_true if selector else if_false`. The output
registers contain the bits of each cell's leaf code, which indexes a lookup table of leaf values.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import njit, types

from landslip.models.compiled.batches import BLOCK_SIZE, allocate_aligned
from landslip.models.compiled.simd import emit_broadcast, emit_pointer, intrinsic

REGISTER_BYTES = BLOCK_SIZE // 8
"""Cell c is bit c // REGISTER_BYTES of byte c % REGISTER_BYTES, so that bit packing vectorises."""
CODE_BYTES = 4

# Register indices: the bits of the leaf codes, two constants, the inputs, then temporaries.
ZEROS = 8 * CODE_BYTES
ONES = ZEROS + 1
FIRST_INPUT = ONES + 1

WORD_TYPE = ir.IntType(64)
REGISTER_TYPE = ir.VectorType(WORD_TYPE, REGISTER_BYTES // 8)


class Circuit(NamedTuple):
    """Trees compiled to gates, in stages that each compute `CODE_BYTES` bytes for every cell.

    In a narrow stage, each byte is the code of a group of trees, with a lookup table of 256 sums.
    In a wide stage, the bytes form the code of one tree that has more than 256 leaf values.
    """

    ranked_factors: dict[int, np.ndarray]
    """The ascending thresholds of each factor that is compared by the two digits of its rank."""
    missing_factors: list[int]
    """The factors that are tested for NaN."""
    input_columns: np.ndarray
    """For each input register, an index into the factors, the ranks and then the NaN flags."""
    input_thresholds: np.ndarray
    register_count: int
    gates: np.ndarray
    """Shape (gates, 4): the registers output, selector, if_true and if_false."""
    stages: np.ndarray
    """Shape (stages, 4): first gate, end gate, table offset, and a wide code's bit mask or 0."""
    lookup_tables: np.ndarray
    """Shape (outputs, codes), with the stages concatenated."""


def choose_radix(threshold_count: int) -> int:
    """Return the base in which a rank has two digits: a power of 2 near the square root."""
    return 1 << (threshold_count.bit_length() // 2)


def run_circuit(circuit: Circuit, columns: np.ndarray) -> np.ndarray:
    """Return the (outputs, cells) sums of leaf values for a batch of (factors, cells) `columns`."""
    if circuit.ranked_factors or circuit.missing_factors:
        columns = _append_derived_columns(circuit, columns)
    registers = allocate_aligned((circuit.register_count, REGISTER_BYTES), np.uint8)
    registers[ZEROS] = 0
    registers[ONES] = 255
    sums = np.zeros((len(circuit.lookup_tables), columns.shape[1]))
    _run_stages(
        columns,
        circuit.input_columns,
        circuit.input_thresholds,
        circuit.gates,
        circuit.stages,
        circuit.lookup_tables,
        registers.view(np.uint64),
        registers[:ZEROS].reshape(CODE_BYTES, BLOCK_SIZE),
        sums,
    )
    return sums


def _append_derived_columns(circuit: Circuit, columns: np.ndarray) -> np.ndarray:
    """Append the rank and its low digit for each ranked factor, and then the NaN flags."""
    rows = [*columns]
    for factor, thresholds in circuit.ranked_factors.items():
        ranks = np.zeros(columns.shape[1], np.int32)
        _compute_ranks(columns[factor], thresholds, ranks.view(np.uint32))
        rows += [ranks, ranks & (choose_radix(len(thresholds)) - 1)]
    rows += [np.isnan(columns[factor]) for factor in circuit.missing_factors]
    return np.stack(rows, out=allocate_aligned((len(rows), columns.shape[1])))


@njit(cache=True, nogil=True)
def _compute_ranks(values: np.ndarray, thresholds: np.ndarray, ranks: np.ndarray) -> None:
    """Count the `thresholds` below each value, by a branchless binary search of all cells."""
    candidate_count = len(thresholds) + 1
    while candidate_count > 1:
        half = candidate_count // 2
        pivots = thresholds[half - 1 :]
        for cell in range(len(values)):
            ranks[cell] += half * (values[cell] > pivots[ranks[cell]])
        candidate_count -= half


@njit(cache=True, nogil=True)
def _run_stages(
    columns: np.ndarray,
    input_columns: np.ndarray,
    input_thresholds: np.ndarray,
    gates: np.ndarray,
    stages: np.ndarray,
    lookup_tables: np.ndarray,
    registers: np.ndarray,
    codes: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add the leaf values to `sums`. `codes` is a (bytes, cells) view of the output registers."""
    for start in range(0, columns.shape[1], BLOCK_SIZE):
        for index in range(len(input_columns)):
            column = input_columns[index]
            threshold = input_thresholds[index]
            register = registers[FIRST_INPUT + index]
            for word in range(REGISTER_BYTES // 8):
                register[word] = _compare_cells(columns, column, start + 8 * word, threshold)
        for stage in range(len(stages)):
            first_gate, end_gate, table_offset, code_mask = stages[stage]
            for gate in range(first_gate, end_gate):
                _apply_gate(
                    registers, gates[gate, 0], gates[gate, 1], gates[gate, 2], gates[gate, 3]
                )
            for byte in range(CODE_BYTES):
                _transpose_bits(registers, 8 * byte)
            for output in range(len(sums)):
                table = lookup_tables[output, table_offset:]
                block_sums = sums[output, start:]
                if code_mask:
                    for cell in range(BLOCK_SIZE):
                        code = 0
                        for byte in range(CODE_BYTES):
                            code |= codes[byte, cell] << (8 * byte)
                        block_sums[cell] += table[code & code_mask]
                else:
                    for cell in range(BLOCK_SIZE):
                        total = block_sums[cell]
                        for byte in range(CODE_BYTES):
                            total += table[256 * byte + codes[byte, cell]]
                        block_sums[cell] = total


def _emit_register_pointers(context: Any, builder: Any, array_type: Any, arguments: Any) -> Any:
    """Return vector pointers for `arguments` = (registers, *indices). LLVM adapts their width."""
    data = context.make_array(array_type)(context, builder, arguments[0]).data
    base = builder.bitcast(data, REGISTER_TYPE.as_pointer())
    return [builder.gep(base, [index]) for index in arguments[1:]]


@intrinsic
def _apply_gate(
    _: Any, registers: Any, output: Any, selector: Any, if_true: Any, if_false: Any
) -> Any:
    """Run one multiplexer. A loop would not vectorise, because the registers may alias."""

    def generate_code(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        target, *sources = _emit_register_pointers(context, builder, registers, arguments)
        mask, true_bits, false_bits = (builder.load(source, align=1) for source in sources)
        changed_bits = builder.and_(mask, builder.xor(true_bits, false_bits))
        builder.store(builder.xor(false_bits, changed_bits), target, align=1)

    return types.void(registers, *[types.intp] * 4), generate_code


@intrinsic
def _compare_cells(_: Any, columns: Any, column: Any, start: Any, threshold: Any) -> Any:
    """Return 8 bytes of an input register, as one word.

    Bit b of byte i is `columns[column, start + i + b * REGISTER_BYTES] > threshold`.
    """

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        thresholds = emit_broadcast(builder, arguments[3], 8)
        base = emit_pointer(context, builder, signature, arguments)
        base = builder.bitcast(base, thresholds.type.as_pointer())
        mask_type = ir.VectorType(ir.IntType(32), 8)
        half_type = ir.VectorType(ir.IntType(16), 16)
        sum_type = ir.VectorType(ir.IntType(32), 16)
        ones = sum_type([1] * 16)
        bits = half_type(None)
        for bit in range(8):
            cells = builder.load(builder.gep(base, [WORD_TYPE(bit * REGISTER_BYTES // 8)]), align=4)
            exceeds = builder.sext(builder.fcmp_ordered(">", cells, thresholds), mask_type)
            # The rounded mean with 0 or 0xFFFF is one instruction, and shifts in the highest bit.
            exceeds = builder.zext(builder.bitcast(exceeds, half_type), sum_type)
            total = builder.add(builder.add(builder.zext(bits, sum_type), exceeds), ones)
            bits = builder.trunc(builder.lshr(total, ones), half_type)
        bits = builder.lshr(builder.bitcast(bits, mask_type), mask_type([24] * 8))
        return builder.bitcast(builder.trunc(bits, ir.VectorType(ir.IntType(8), 8)), WORD_TYPE)

    return types.uint64(columns, types.intp, types.intp, types.float32), generate_code


@intrinsic
def _transpose_bits(_: Any, registers: Any, start: Any) -> Any:
    """Convert 8 registers from `start` to one byte per cell, by in-place 8 x 8 bit transposes."""

    def generate_code(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        (base,) = _emit_register_pointers(context, builder, registers, arguments)
        pointers = [builder.gep(base, [WORD_TYPE(row)]) for row in range(8)]
        rows = [builder.load(pointer, align=1) for pointer in pointers]
        for stride, byte_mask in (4, 0x0F), (2, 0x33), (1, 0x55):
            shift = REGISTER_TYPE([stride] * REGISTER_TYPE.count)
            mask = REGISTER_TYPE([byte_mask * 0x0101010101010101] * REGISTER_TYPE.count)
            for low in range(8):
                if low & stride:
                    continue
                high = low + stride
                delta = builder.and_(builder.xor(builder.lshr(rows[low], shift), rows[high]), mask)
                rows[low] = builder.xor(rows[low], builder.shl(delta, shift))
                rows[high] = builder.xor(rows[high], delta)
        for row, pointer in zip(rows, pointers, strict=True):
            builder.store(row, pointer, align=1)

    return types.void(registers, types.intp), generate_code

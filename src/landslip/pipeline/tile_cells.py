"""The mapped cells of one tile, and the totals over them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, fields

import numpy as np

from landslip.assess.classes import Histogram
from landslip.engine.grid import Window
from landslip.engine.layers import Layer, borrow_stack, read_stack
from landslip.engine.store import Store

FIXED_POINT_SCALE = 2**24
"""Fractional totals are summed as integers, so that they do not depend on the tiling."""

Maps = dict[str, np.ndarray]


@dataclass
class CellTotals:
    """Sums over the mapped cells of a tile or a grid."""

    histograms: dict[str, Histogram] = field(default_factory=dict)
    """Of each model's baseline scores."""
    cell_count: int = 0
    inapplicable_count: int = 0
    missing_counts: Counter[str] = field(default_factory=Counter)
    """By factor name, as is `unsampled_counts`."""
    unsampled_counts: Counter[str] = field(default_factory=Counter)
    score_changes: Counter[str] = field(default_factory=Counter)
    """By cause and in fixed point, as is `high_count_changes`."""
    high_count_changes: Counter[str] = field(default_factory=Counter)
    high_count: int = 0
    """The cells of a future that are in the high classes."""
    bound_high_counts: list[int] = field(default_factory=list)
    """The same for each combination of the response's bounds and the climate models."""
    default_response_high_count: int = 0
    """The same for a preset, with the default response to rainfall in place of its own."""
    climate_sample_count: int = 0
    climate_high_counts: Counter[str] = field(default_factory=Counter)
    """By climate model: how many of the sampled cells are in the high classes."""
    climate_median_high_count: int = 0
    """The same under the median of the climate models."""

    def add_totals(self, other: "CellTotals") -> None:
        for name, histogram in other.histograms.items():
            previous = self.histograms.get(name)
            self.histograms[name] = previous + histogram if previous else histogram
        if other.bound_high_counts:
            sums = np.add(self.bound_high_counts or 0, other.bound_high_counts)
            self.bound_high_counts = sums.tolist()
        for item in fields(self):
            value = getattr(self, item.name)
            if isinstance(value, Counter):
                value.update(getattr(other, item.name))
            elif isinstance(value, int):
                setattr(self, item.name, value + getattr(other, item.name))


@dataclass(frozen=True, eq=False)
class TileCells:
    """The mapped cells of a window."""

    window: Window
    indices: slice | np.ndarray
    """Into the flattened window. A slice selects every cell without a copy."""

    def read_layers(self, layers: Sequence[Layer]) -> np.ndarray:
        """Return a (layers, cells) array."""
        return self._select_cells(read_stack(layers, self.window))

    @contextmanager
    def borrow_layers(self, layers: Sequence[Layer]) -> Iterator[np.ndarray]:
        """Yield the result of `read_layers` in a buffer that the thread reuses after the block."""
        with borrow_stack(layers, self.window) as stack:
            yield self._select_cells(stack)

    def read_named_layers(self, layers: dict) -> dict:
        """Return the values of each of `layers` under the same key."""
        return dict(zip(layers, self.read_layers(list(layers.values())), strict=True))

    def write_maps(self, maps: Maps, stores: dict[str, Store]) -> None:
        for name, store in stores.items():
            if isinstance(self.indices, slice):
                values = maps[name]
            else:
                values = np.full(self.window.size, np.nan, np.float32)
                if len(self.indices):
                    values[self.indices] = maps[name]
            store.write(self.window, values.reshape(self.window.shape))

    def select_lattice(self, step: int) -> np.ndarray:
        """Return a mask of the cells whose grid row and column are multiples of `step`."""
        window = self.window
        rows, cols = np.divmod(np.arange(window.size)[self.indices], window.width)
        return ((rows + window.row) % step == 0) & ((cols + window.col) % step == 0)

    def _select_cells(self, stack: np.ndarray) -> np.ndarray:
        """Move the mapped cells to the start of each layer of `stack`, and return their view."""
        stack = stack.reshape(len(stack), self.window.size)
        if isinstance(self.indices, slice):
            return stack
        for values in stack:
            values[: len(self.indices)] = values.take(self.indices)
        return stack[:, : len(self.indices)]


def sum_fixed_point(values: np.ndarray) -> int:
    return int(np.rint(values * FIXED_POINT_SCALE).sum(dtype=np.float64))

"""Layers: lazy rasters that are read one window at a time.

A layer is a frozen dataclass of picklable values, so that it can be sent to a worker and hashed
into a cache key. The value of a cell never depends on the requested window.
"""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np

from landslip.engine.grid import Shape, Window

_THREAD_STATE = threading.local()


class Layer(Protocol):
    def read(self, window: Window) -> np.ndarray:
        """Return a new float32 array with the shape of `window`, and NaN for nodata."""
        ...


class Bands(Protocol):
    """Several layers that share one computation, such as slope and curvature."""

    def read_bands(self, window: Window, names: Sequence[str], out: Sequence[np.ndarray]) -> None:
        """Fill each C-ordered float32 array of `out` with its band of the distinct `names`."""
        ...


@dataclass(frozen=True)
class Band:
    """The band `name` of `bands`, as a layer."""

    bands: Bands
    name: str

    def read(self, window: Window) -> np.ndarray:
        return read_stack([self], window)[0]


@dataclass(frozen=True, eq=False)
class ArrayLayer:
    """A layer held in memory.

    Attributes:
        values: A 2-D array that covers the full grid, with NaN for nodata.
    """

    values: np.ndarray

    def read(self, window: Window) -> np.ndarray:
        """Read a rectangle of cells.

        Args:
            window: The cells to read, such as `grid.window`. It may extend outside the grid.

        Returns:
            A new float32 array, with NaN for nodata and outside the grid.
        """
        result = np.full(window.shape, np.nan, np.float32)
        intersection = window.intersect(Window(0, 0, *self.values.shape))
        result[intersection.slices_in(window)] = self.values[intersection.slices]
        return result


def read_stack(layers: Sequence[Layer], window: Window) -> np.ndarray:
    """Return `window` of all `layers` as a (layers, rows, columns) array."""
    stack = np.empty((len(layers), *window.shape), np.float32)
    read_into(layers, window, list(stack))
    return stack


@contextmanager
def borrow_stack(layers: Sequence[Layer], window: Window) -> Iterator[np.ndarray]:
    """Yield the result of `read_stack` in a buffer that the thread reuses after the block.

    The operating system clears every new large array, which costs as much as several layers.
    """
    size = len(layers) * window.size
    buffer = vars(_THREAD_STATE).pop("buffer", np.empty(0, np.float32))
    if buffer.size < size:
        buffer = np.empty(size, np.float32)
    stack = buffer[:size].reshape(len(layers), *window.shape)
    read_into(layers, window, list(stack))
    yield stack
    _THREAD_STATE.buffer = buffer


def read_into(layers: Sequence[Layer], window: Window, arrays: Sequence[np.ndarray]) -> None:
    """Read `window` of `layers` into `arrays`. Bands of one `Bands` are computed together."""
    requests: dict[int, tuple[Bands, dict[str, np.ndarray]]] = {}
    copies = []
    for layer, array in zip(layers, arrays, strict=True):
        if isinstance(layer, Band):
            _, band_arrays = requests.setdefault(id(layer.bands), (layer.bands, {}))
            if (first_array := band_arrays.setdefault(layer.name, array)) is not array:
                copies.append((array, first_array))
        else:
            array[:] = layer.read(window)
    for bands, band_arrays in requests.values():
        bands.read_bands(window, list(band_arrays), list(band_arrays.values()))
    for array, first_array in copies:
        array[:] = first_array


def group_cells_by_tile(
    rows: np.ndarray, cols: np.ndarray, shape: Shape, tile_size: int
) -> list[np.ndarray]:
    """Return indices into `rows` and `cols` for each non-empty tile of a grid of `shape`."""
    height, width = shape
    valid_indices = np.flatnonzero((rows >= 0) & (rows < height) & (cols >= 0) & (cols < width))
    tile_ids = rows[valid_indices] // tile_size * width + cols[valid_indices] // tile_size
    order = np.argsort(tile_ids, kind="stable")
    group_starts = np.flatnonzero(np.diff(tile_ids[order])) + 1
    return [group for group in np.split(valid_indices[order], group_starts) if len(group)]


def read_cell_group(layers: Sequence[Layer], cells: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    """Return a (cells, layers) array for `cells`: rows and columns that span at most a tile."""
    rows, cols = cells
    top = int(rows.min())
    left = int(cols.min())
    window = Window(top, left, int(rows.max()) - top + 1, int(cols.max()) - left + 1)
    with borrow_stack(layers, window) as stack:
        return stack[:, rows - top, cols - left].T


def read_cells(
    layers: Sequence[Layer],
    rows: np.ndarray,
    cols: np.ndarray,
    shape: Shape,
    mapper: Callable[..., Iterable[np.ndarray]] = map,
    tile_size: int = 512,
) -> np.ndarray:
    """Return a (cells, layers) array, with NaN outside `shape`. `mapper` runs a task per tile."""
    values = np.full((len(rows), len(layers)), np.nan, np.float32)
    groups = group_cells_by_tile(rows, cols, shape, tile_size)
    group_cells = [(rows[group], cols[group]) for group in groups]
    results = mapper(partial(read_cell_group, layers), group_cells)
    for group, group_values in zip(groups, results, strict=True):
        values[group] = group_values
    return values

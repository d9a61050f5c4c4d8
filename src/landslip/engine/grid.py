"""The raster grid, and rectangular windows of its cells."""

from dataclasses import dataclass, replace
from math import ceil
from typing import NamedTuple

import numpy as np
from affine import Affine
from numpy.typing import ArrayLike

M2_PER_KM2 = 1e6

Shape = tuple[int, int]
"""A row count and a column count."""


class Window(NamedTuple):
    """A rectangle of cells, which may extend outside the grid.

    The row comes first, unlike in rasterio's `Window`.
    """

    row: int
    col: int
    height: int
    width: int

    @property
    def shape(self) -> Shape:
        return self.height, self.width

    @property
    def size(self) -> int:
        return self.height * self.width

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.row, self.row + self.height), slice(self.col, self.col + self.width)

    def pad(self, halo: int) -> "Window":
        """Return this window extended by `halo` cells on every side."""
        return Window(
            self.row - halo, self.col - halo, self.height + 2 * halo, self.width + 2 * halo
        )

    def intersect(self, other: "Window") -> "Window":
        """Return the cells that are also in `other`. The size is 0 if there are none."""
        top = max(self.row, other.row)
        left = max(self.col, other.col)
        bottom = min(self.row + self.height, other.row + other.height)
        right = min(self.col + self.width, other.col + other.width)
        return Window(top, left, max(bottom - top, 0), max(right - left, 0))

    def relative_to(self, outer: "Window") -> "Window":
        """Return this window with its origin measured from the origin of `outer`."""
        return Window(self.row - outer.row, self.col - outer.col, *self.shape)

    def slices_in(self, outer: "Window") -> tuple[slice, slice]:
        """Return the slices that select this window from an array that covers `outer`."""
        return self.relative_to(outer).slices


def split_into_tiles(shape: Shape, tile_shape: Shape) -> list[Window]:
    """Return windows of `tile_shape` that cover `shape` row by row, truncated at its edges."""
    height, width = shape
    tile_height, tile_width = tile_shape
    return [
        Window(row, col, min(tile_height, height - row), min(tile_width, width - col))
        for row in range(0, height, tile_height)
        for col in range(0, width, tile_width)
    ]


def sum_blocks(values: np.ndarray, side: int) -> np.ndarray:
    """Return the float32 totals of `side` x `side` blocks of the last two axes of `values`."""
    *band_shape, height, width = values.shape
    row_sums = values.reshape(*band_shape, height // side, side, width).sum(-2, np.float32)
    totals = row_sums[..., ::side].copy()
    for start in range(1, side):
        totals += row_sums[..., start::side]
    return totals


@dataclass(frozen=True)
class Grid:
    """A north-up raster grid. It is assumed true to scale, so `dx` and `dy` are constant.

    Attributes:
        crs: The coordinate reference system as WKT, or None for a local system.
        transform: The affine transform from (column, row) to (x, y), without rotation.
        height: The number of rows.
        width: The number of columns.
        unit: The length of one CRS unit, in metres.
    """

    crs: str | None
    transform: Affine
    height: int
    width: int
    unit: float = 1.0

    @property
    def shape(self) -> Shape:
        """The number of rows and of columns."""
        return self.height, self.width

    @property
    def window(self) -> Window:
        """The window that covers the full grid."""
        return Window(0, 0, self.height, self.width)

    @property
    def dx(self) -> float:
        """The width of a cell, in metres."""
        return self.transform.a * self.unit

    @property
    def dy(self) -> float:
        """The north-south size of a cell, in metres."""
        return -self.transform.e * self.unit

    @property
    def cell_area(self) -> float:
        """The area of a cell, in square metres."""
        return self.dx * self.dy

    @property
    def bounds(self) -> tuple[float, float, float, float]:
        """West, south, east and north, in CRS units."""
        west = self.transform.c
        north = self.transform.f
        south = north + self.transform.e * self.height
        east = west + self.transform.a * self.width
        return west, south, east, north

    def to_cell_indices(self, x: ArrayLike, y: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Return the row and column of each point (`x`, `y`), even if it is outside the grid."""
        rows = (np.asarray(y) - self.transform.f) / self.transform.e
        cols = (np.asarray(x) - self.transform.c) / self.transform.a
        return np.floor(rows).astype(np.int64), np.floor(cols).astype(np.int64)

    def to_cell_centres(self, rows: ArrayLike, cols: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Return the x coordinate of each of `cols` and the y coordinate of each of `rows`."""
        x = self.transform.c + self.transform.a * (np.asarray(cols) + 0.5)
        y = self.transform.f + self.transform.e * (np.asarray(rows) + 0.5)
        return x, y

    def crop(self, window: Window) -> "Grid":
        """Return the grid of the cells in `window`."""
        west = self.transform.c + self.transform.a * window.col
        north = self.transform.f + self.transform.e * window.row
        transform = Affine(self.transform.a, 0, west, 0, self.transform.e, north)
        return replace(self, transform=transform, height=window.height, width=window.width)

    def coarsen(self, step: int) -> "Grid":
        """Return a grid that covers this one from its origin, with cells `step` times as wide."""
        fine = self.transform
        return replace(
            self,
            transform=Affine(fine.a * step, 0, fine.c, 0, fine.e * step, fine.f),
            height=ceil(self.height / step),
            width=ceil(self.width / step),
        )

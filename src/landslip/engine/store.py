"""A layer on disk, with one file per tile so that workers never write to the same file."""

import json
import mmap
import uuid
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from landslip.engine.grid import Shape, Window, split_into_tiles

METADATA_FILE = "store.json"


@dataclass(frozen=True)
class Store:
    directory: Path
    shape: Shape
    tile_shape: Shape
    dtype: str
    band_shape: tuple[int, ...] = ()
    """The leading axes of the values, for bands that are always read together."""

    @classmethod
    def create(
        cls,
        directory: Path,
        shape: Shape,
        tile_shape: Shape,
        dtype: DTypeLike,
        band_shape: tuple[int, ...] = (),
    ) -> "Store":
        """Create an empty store in `directory`. A tile must be written before it is read."""
        directory.mkdir(parents=True, exist_ok=True)
        metadata = [shape, tile_shape, np.dtype(dtype).name, band_shape]
        (directory / METADATA_FILE).write_text(json.dumps(metadata))
        return cls.open(directory)

    @classmethod
    def open(cls, directory: Path) -> "Store":
        shape, tile_shape, dtype, band_shape = json.loads((directory / METADATA_FILE).read_text())
        return cls(directory, tuple(shape), tuple(tile_shape), dtype, tuple(band_shape))

    @property
    def tiles(self) -> list[Window]:
        return split_into_tiles(self.shape, self.tile_shape)

    @property
    def nodata(self) -> float:
        """NaN for a float store, and the maximum of the type for an integer store."""
        return np.iinfo(self.dtype).max if np.issubdtype(self.dtype, np.integer) else np.nan

    def write(self, tile: Window, values: np.ndarray) -> None:
        """Write `tile`, one of `tiles`, atomically. NaN in `values` is stored as `nodata`."""
        if values.dtype.kind == "f" and not np.isnan(self.nodata):
            values = np.where(np.isnan(values), self.nodata, values)
        temporary_path = self.directory / f"{uuid.uuid4().hex}.partial"
        temporary_path.write_bytes(np.ascontiguousarray(values, self.dtype).data)
        temporary_path.replace(self._get_tile_path(tile))

    def read_raw(self, window: Window) -> np.ndarray:
        """Return `window` in the store's `dtype`, with `nodata` outside the grid."""
        valid_window = window.intersect(Window(0, 0, *self.shape))
        values = np.empty(self.band_shape + window.shape, self.dtype)
        if valid_window != window:
            values.fill(self.nodata)
        for tile in self._list_intersecting_tiles(valid_window):
            part = tile.intersect(valid_window)
            target = values[..., *part.slices_in(window)]
            with self._get_tile_path(tile).open("rb") as file:
                if part == tile and target.flags.c_contiguous:
                    if file.readinto(target.data) != target.nbytes:
                        raise OSError(f"{file.name}: the cached tile is truncated.")
                else:
                    buffer = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
                    tile_values = np.frombuffer(buffer, self.dtype)
                    tile_values = tile_values.reshape(self.band_shape + tile.shape)
                    target[:] = tile_values[..., *part.slices_in(tile)]
        return values

    def read(self, window: Window) -> np.ndarray:
        raw_values = self.read_raw(window)
        values = raw_values.astype(np.float32, copy=False)
        if raw_values.dtype.kind != "f":
            np.copyto(values, np.nan, where=raw_values == self.nodata)
        return values

    def delete_tiles(self) -> None:
        for tile in self.tiles:
            self._get_tile_path(tile).unlink()

    def _list_intersecting_tiles(self, window: Window) -> list[Window]:
        if not window.size:
            return []
        tile_height, tile_width = self.tile_shape
        first_row = window.row // tile_height * tile_height
        first_col = window.col // tile_width * tile_width
        full_window = Window(0, 0, *self.shape)
        return [
            Window(row, col, tile_height, tile_width).intersect(full_window)
            for row in range(first_row, window.row + window.height, tile_height)
            for col in range(first_col, window.col + window.width, tile_width)
        ]

    def _get_tile_path(self, tile: Window) -> Path:
        return self.directory / f"{tile.row}_{tile.col}"

"""Encoding a layer as a Cloud Optimised GeoTIFF, with its blocks compressed in the tile tasks.

GDAL can create a COG only by copying a finished raster, on one machine. Here it writes the header
of an empty COG, to which the blocks are appended in the order and framing that the header declares.
"""

import math
import struct
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache, partial
from pathlib import Path
from typing import IO, NamedTuple
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np
import rasterio
import rasterio.shutil
import tifffile
from isal import isal_zlib
from rasterio.dtypes import dtype_rev, typename_fwd
from rasterio.io import MemoryFile

from landslip.engine.core import Engine
from landslip.engine.grid import Grid, Shape, Window, split_into_tiles
from landslip.engine.layers import Layer

BLOCK_SIZE = 512
BLOCK_SHAPE = BLOCK_SIZE, BLOCK_SIZE
TASK_LEVEL_COUNT = 3
"""A task encodes the full resolution and two overviews, and returns the next overview raw."""
TASK_SIZE = BLOCK_SIZE * 2 ** (TASK_LEVEL_COUNT - 1)
MAX_CLASSIC_TIFF_BYTES = 2 * 10**9

BlockKey = tuple[int, int, int]
"""The level, which is 0 at full resolution, and the row and column of the block."""


@dataclass(frozen=True)
class BandFormat:
    dtype: str
    nodata: float
    unit: str = ""
    palette: Mapping[int, bytes] = field(default_factory=dict)
    """The red, green and blue of each code."""
    description: str = ""


class EncodedWindow(NamedTuple):
    blocks: dict[BlockKey, bytes]
    coarse_values: np.ndarray
    """At level TASK_LEVEL_COUNT."""
    minimum: float
    maximum: float


def write_cog(
    engine: Engine, layer: Layer, grid: Grid, band: BandFormat, path: Path, label: str
) -> tuple[float, float]:
    """Write `layer` to `path`, and return the range of its values, which is NaN if it is empty."""
    level_count = 1 + max(math.ceil(math.log2(max(grid.shape) / BLOCK_SIZE)), 0)
    windows = split_into_tiles(grid.shape, (TASK_SIZE, TASK_SIZE))
    results = engine.map(partial(_encode_window, layer, band, level_count), windows, label)
    step = 2**TASK_LEVEL_COUNT
    coarse_values = np.empty(_reduce_shape(grid.shape, step), band.dtype)
    extremes = []
    # The overviews precede the full resolution in the file, so the blocks wait in a spool file.
    with tempfile.TemporaryFile(dir=path.parent) as spool:
        spans: dict[BlockKey, tuple[int, int]] = {}

        def spool_blocks(blocks: Mapping[BlockKey, bytes]) -> None:
            for key, block in blocks.items():
                spans[key] = spool.tell(), spool.write(block)

        for window, result in zip(windows, results, strict=True):
            spool_blocks(result.blocks)
            coarse_window = Window(
                window.row // step, window.col // step, *result.coarse_values.shape
            )
            coarse_values[coarse_window.slices] = result.coarse_values
            extremes += [result.minimum, result.maximum]
        for level in range(TASK_LEVEL_COUNT, level_count):
            values = _downsample_array(coarse_values, 2 ** (level - TASK_LEVEL_COUNT))
            spool_blocks(dict(_iter_compressed_blocks(values, level, 0, 0, band.nodata)))

        is_big = spool.tell() > MAX_CLASSIC_TIFF_BYTES
        path.write_bytes(_build_header(grid, band, level_count, is_big))
        _append_blocks(path, spool, spans)
    return float(np.fmin.reduce(extremes)), float(np.fmax.reduce(extremes))


def _encode_window(
    layer: Layer, band: BandFormat, level_count: int, window: Window
) -> EncodedWindow:
    values = np.empty(window.shape, band.dtype)
    extremes = []
    for block in split_into_tiles(window.shape, BLOCK_SHAPE):
        part = layer.read(Window(window.row + block.row, window.col + block.col, *block.shape))
        extremes += [np.fmin.reduce(part, axis=None), np.fmax.reduce(part, axis=None)]
        if band.dtype != "float32":
            part = np.where(np.isnan(part), band.nodata, part)
        values[block.slices] = part

    blocks: dict[BlockKey, bytes] = {}
    for level in range(min(level_count, TASK_LEVEL_COUNT)):
        step = 2**level
        reduced = _downsample_array(values, step)
        blocks.update(
            _iter_compressed_blocks(
                reduced, level, window.row // step, window.col // step, band.nodata
            )
        )
    coarse_values = _downsample_array(values, 2**TASK_LEVEL_COUNT)
    return EncodedWindow(blocks, coarse_values, np.fmin.reduce(extremes), np.fmax.reduce(extremes))


def _reduce_shape(shape: Shape, step: int) -> Shape:
    return math.ceil(shape[0] / step), math.ceil(shape[1] / step)


def _downsample_array(values: np.ndarray, step: int) -> np.ndarray:
    """Return the cell nearest to the centre of each `step` x `step` square."""
    if step == 1:
        return values
    rows, cols = (np.arange(0, side, step) + step // 2 for side in values.shape)
    return values.take(rows, axis=0, mode="clip").take(cols, axis=1, mode="clip")


def _iter_compressed_blocks(
    values: np.ndarray, level: int, first_row: int, first_col: int, nodata: float
) -> Iterator[tuple[BlockKey, bytes]]:
    for window in split_into_tiles(values.shape, BLOCK_SHAPE):
        block = np.full(BLOCK_SHAPE, nodata, values.dtype)
        block[: window.height, : window.width] = values[window.slices]
        key = level, (first_row + window.row) // BLOCK_SIZE, (first_col + window.col) // BLOCK_SIZE
        yield key, isal_zlib.compress(block.data, level=1)


def _build_header(grid: Grid, band: BandFormat, level_count: int, is_big: bool) -> bytes:
    """Return a COG without blocks, copied from a VRT without sources."""
    root = Element("VRTDataset", rasterXSize=str(grid.width), rasterYSize=str(grid.height))
    if grid.crs:
        SubElement(root, "SRS").text = grid.crs
    SubElement(root, "GeoTransform").text = ",".join(map(str, grid.transform.to_gdal()))
    element = SubElement(root, "VRTRasterBand", dataType=typename_fwd[dtype_rev[band.dtype]])
    SubElement(element, "Description").text = band.description
    SubElement(element, "NoDataValue").text = str(band.nodata)
    SubElement(element, "UnitType").text = band.unit
    if band.palette:
        SubElement(element, "ColorInterp").text = "Palette"
        table = SubElement(element, "ColorTable")
        for code in range(max(band.palette) + 1):
            red, green, blue = map(str, band.palette.get(code, bytes(3)))
            SubElement(table, "Entry", c1=red, c2=green, c3=blue, c4="255")
    factors = [str(2**level) for level in range(1, level_count)]
    SubElement(root, "OverviewList", resampling="nearest").text = " ".join(factors)
    return _copy_to_cog(tostring(root), is_big)


@lru_cache(maxsize=32)  # Every year of every scenario repeats a few headers.
def _copy_to_cog(vrt: bytes, is_big: bool) -> bytes:
    with MemoryFile(vrt, ext=".vrt") as source, MemoryFile() as header:
        rasterio.shutil.copy(
            source.name,
            header.name,
            driver="COG",
            compress="deflate",
            blocksize=BLOCK_SIZE,
            overviews="force_use_existing",
            sparse_ok=True,
            bigtiff="yes" if is_big else "no",
        )
        return header.read()


def _append_blocks(path: Path, spool: IO[bytes], spans: Mapping[BlockKey, tuple[int, int]]) -> None:
    """Copy the blocks, coarsest level first, and record their positions in the header."""
    offsets = {}
    with path.open("ab") as file:
        for key in sorted(spans, key=lambda key: (-key[0], *key[1:])):
            start, size = spans[key]
            spool.seek(start)
            block = spool.read(size)
            # GDAL's COG layout puts a block's size before it, and its last 4 bytes again after it.
            file.write(struct.pack("<I", size))
            offsets[key] = file.tell()
            file.write(block)
            file.write(block[-4:])
    with tifffile.TiffFile(path, mode="r+") as tiff:
        for level, page in enumerate(tiff.pages):
            keys = sorted(key for key in spans if key[0] == level)
            tags = page.aspage().tags
            tags["TileOffsets"].overwrite([offsets[key] for key in keys])
            tags["TileByteCounts"].overwrite([spans[key][1] for key in keys])

"""Layers as polygons: the classes of a map, and the landslides of a binary raster."""

from array import array
from collections.abc import Iterator
from functools import partial
from itertools import chain

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from affine import Affine
from rasterio.features import shapes
from scipy import sparse

from landslip.diagnostics import Diagnostics
from landslip.engine.core import FIXED_BLOCK_SHAPE
from landslip.engine.grid import Grid, Window, split_into_tiles
from landslip.engine.layers import Layer
from landslip.errors import InputError
from landslip.io.crs import apply_affine, infer_crs
from landslip.io.grids import build_native_grid
from landslip.io.rasterize import NonZeroMaskLayer
from landslip.io.rasters import open_raster_layer, read_class_codes
from landslip.study.source import Source

_MAX_LISTED_CODES = 6


def polygonize_layer(layer: Layer, grid: Grid) -> gpd.GeoDataFrame:
    """Return a polygon for each connected region of `layer`, with its integer value as `code`."""
    blocks = split_into_tiles(grid.shape, FIXED_BLOCK_SHAPE)
    traced = [_trace_block(layer, block) for block in blocks]
    codes, polygons = map(np.concatenate, zip(*traced, strict=True))
    bounds = shapely.bounds(polygons)
    is_fragment = ((bounds != 0) & (bounds % FIXED_BLOCK_SHAPE[0] == 0)).any(axis=1)
    unions = pd.Series(polygons[is_fragment]).groupby(codes[is_fragment]).agg(shapely.union_all)
    parts, union_indices = shapely.get_parts(unions.to_numpy(object, copy=True), return_index=True)
    codes = np.concatenate([codes[~is_fragment], unions.index[union_indices]])
    return _to_geodataframe(codes, np.concatenate([polygons[~is_fragment], parts]), grid)


def iter_block_polygons(layer: Layer, grid: Grid) -> Iterator[gpd.GeoDataFrame]:
    """Yield the polygons of `layer` block by block, split at block edges, to bound memory."""
    for block in split_into_tiles(grid.shape, FIXED_BLOCK_SHAPE):
        codes, polygons = _trace_block(layer, block)
        if codes.size:
            yield _to_geodataframe(codes, polygons, grid)


def _trace_block(layer: Layer, block: Window) -> tuple[np.ndarray, np.ndarray]:
    """Return the codes and polygons of `block`, in cell coordinates, so that fragments join."""
    values = layer.read(block)
    block_transform = Affine.translation(block.col, block.row)
    regions = shapes(np.nan_to_num(values).astype(np.int32), ~np.isnan(values), 4, block_transform)
    codes, coordinates, ring_ends, polygon_ends = [], array("d"), [0], [0]
    for geometry, code in regions:
        codes.append(code)
        for ring in geometry["coordinates"]:
            coordinates.extend(chain.from_iterable(ring))
            ring_ends.append(len(coordinates) // 2)
        polygon_ends.append(len(ring_ends) - 1)
    vertices = np.reshape(coordinates, (-1, 2))
    offsets = np.array(ring_ends), np.array(polygon_ends)
    polygons = shapely.from_ragged_array(shapely.GeometryType.POLYGON, vertices, offsets)
    return np.array(codes, np.int64), polygons


def _to_geodataframe(codes: np.ndarray, polygons: np.ndarray, grid: Grid) -> gpd.GeoDataFrame:
    polygons = shapely.transform(polygons, partial(apply_affine, grid.transform), interleaved=False)
    return gpd.GeoDataFrame({"code": codes}, geometry=polygons, crs=grid.crs)


def label_touching_geometries(geometries: np.ndarray) -> np.ndarray:
    """Return the connected component of each of `geometries`. Touching at a corner connects."""
    count = len(geometries)
    first, second = shapely.STRtree(geometries).query(geometries, "intersects")
    adjacency = sparse.coo_array((np.ones(len(first)), (first, second)), shape=(count, count))
    _, labels = sparse.csgraph.connected_components(adjacency, directed=False)
    return labels


def read_inventory_raster(
    source: Source, grid: Grid, diagnostics: Diagnostics
) -> tuple[gpd.GeoDataFrame, Layer | None]:
    """Return a polygon for each connected landslide in `source`, and the surveyed area.

    The surveyed area is the raster's valid cells on `grid`, or None if the raster has no zeros.
    """
    codes = set(read_class_codes(source))
    if codes - {0} not in ({1}, {255}):
        raise InputError(
            f"{source.name}: an inventory raster must be 1 on landslides and 0 elsewhere, got the "
            f"values {sorted(codes)[:_MAX_LISTED_CODES]}. Reclassify it, or set its nodata.",
            code="inventory-not-binary",
        )
    aligned_layer = open_raster_layer(source, grid, diagnostics, categorical=True)

    # Trace on the native grid, since a coarser one would lose small landslides. This second read
    # of the file would only repeat the notes above.
    native_grid = build_native_grid(source)
    native_layer = open_raster_layer(source, native_grid, Diagnostics(), categorical=True)
    landslides = polygonize_layer(NonZeroMaskLayer(native_layer), native_grid)
    landslides = landslides.dissolve(label_touching_geometries(landslides.geometry.to_numpy()))
    native_bounds = np.array([native_grid.bounds])
    if crs := infer_crs(native_grid.crs, native_bounds, grid, source.name, Diagnostics()):
        landslides = landslides.set_crs(crs, allow_override=True).to_crs(grid.crs)
    surveyed_layer = aligned_layer if 0 in codes else None
    return landslides, surveyed_layer

"""Geometries as layers, and class or mask layers from either polygons or rasters."""

import re
import textwrap
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import geopandas as gpd
import numpy as np
import pandas as pd
import rasterio
import shapely
from affine import Affine
from numpy.typing import ArrayLike
from rasterio.features import rasterize

from landslip.diagnostics import Diagnostics
from landslip.engine.grid import Grid, Window
from landslip.engine.layers import Layer
from landslip.errors import InputError
from landslip.io.class_names import find_spelling_variants, is_nodata_name
from landslip.io.files import detect_format
from landslip.io.packed_geometries import PackedGeometriesMixin
from landslip.io.raster_band import open_source_bands
from landslip.io.rasters import (
    CLASS_CODE_LIMIT,
    MAX_CLASS_COUNT,
    align_bands,
    open_raster_layer,
    read_raster_classes,
)
from landslip.io.resampling import NEAREST
from landslip.io.tabular.reader import get_column, normalise_column_name
from landslip.io.tabular.values import normalise_text, parse_numbers
from landslip.io.vectors import read_features
from landslip.study.source import Source

METADATA_COLUMN_PATTERN = (
    r"geometry|[fog]?id\d*|objectid\d*|ogcfid|(shape)?(area|leng|length|le\d*)|perimeter"
    r"|tessellate|extrude|visibility|draworder|icon|altitudemode"
)
"""Normalised names of the columns that GIS software adds, which never contain classes."""
MAX_FRACTIONAL_CLASS_COUNT = 20
"""A float column with fractions and more distinct values than this is continuous."""
MAX_UNCLIPPED_VERTEX_COUNT = 500
"""Larger polygons are clipped to each window, since passing them to GDAL costs more."""


@dataclass(frozen=True, eq=False)
class RasterizedLayer(PackedGeometriesMixin):
    """Single-part `geometries`, each with a row of `bounds` and one of `values`, on `grid`."""

    geometries: np.ndarray
    bounds: np.ndarray
    values: np.ndarray
    grid: Grid
    all_touched: bool

    def read(self, window: Window) -> np.ndarray:
        clip_bounds = self.grid.crop(window.pad(2)).bounds
        axes_overlap = (self.bounds[:, :2] <= clip_bounds[2:]) & (
            self.bounds[:, 2:] >= clip_bounds[:2]
        )
        is_selected = axes_overlap.all(axis=1)
        geometries = self.geometries[is_selected]
        values = self.values[is_selected]

        is_polygon = shapely.get_dimensions(geometries) == 2
        is_large = shapely.get_num_coordinates(geometries) > MAX_UNCLIPPED_VERTEX_COUNT
        to_clip = is_polygon & is_large
        geometries[to_clip] = shapely.intersection(geometries[to_clip], shapely.box(*clip_bounds))

        out = np.full(window.shape, np.nan, np.float32)
        is_nonempty = ~shapely.is_empty(geometries)
        if is_nonempty.any():
            shapes = zip(_iter_shapes(geometries[is_nonempty]), values[is_nonempty], strict=True)
            _burn_shapes(shapes, self.grid.crop(window), self.all_touched, out)
        return out


def _iter_shapes(geometries: np.ndarray) -> Iterator[object]:
    """Yield `geometries`, with polygons without holes as GeoJSON, which Shapely builds slowly."""
    is_simple_polygon = shapely.get_num_interior_rings(geometries) == 0
    is_simple_polygon &= shapely.get_type_id(geometries) == shapely.GeometryType.POLYGON
    coordinates = shapely.get_coordinates(geometries)
    offsets = np.r_[0, np.cumsum(shapely.get_num_coordinates(geometries))].tolist()
    for index, geometry in enumerate(geometries):
        if is_simple_polygon[index]:
            x, y = coordinates[offsets[index] : offsets[index + 1]].T.tolist()
            # The garbage collector untracks tuples of floats, but would rescan lists.
            ring = tuple(zip(x, y, strict=True))
            yield {"type": "Polygon", "coordinates": [ring]}
        else:
            yield geometry


def _burn_shapes(
    shapes: Iterable[tuple[object, float]], grid: Grid, all_touched: bool, out: np.ndarray
) -> None:
    """Write the value of each of `shapes` into its cells of `out`, which covers `grid`."""
    if grid.transform == Affine.scale(1, -1):  # rasterio.open would warn about this transform.
        rasterize(shapes, out=out, transform=grid.transform, all_touched=all_touched)
        return
    # Given an array, rasterio creates a dataset itself and suppresses a spurious warning by
    # replacing the process's warning filters, which is not thread-safe.
    with rasterio.open(
        "",
        "w+",
        driver="MEM",
        width=grid.width,
        height=grid.height,
        count=1,
        dtype=out.dtype,
        transform=grid.transform,
    ) as dataset:
        dataset.write(out, 1)
        rasterize(shapes, dst_path=dataset, transform=grid.transform, all_touched=all_touched)
        dataset.read(1, out=out)


@dataclass(frozen=True)
class NonZeroMaskLayer:
    """1 where `layer` is valid and non-zero, and NaN elsewhere."""

    layer: Layer

    def read(self, window: Window) -> np.ndarray:
        return np.where(np.abs(self.layer.read(window)) > 0, np.float32(1), np.float32(np.nan))


def rasterize_geometries(
    geometries: ArrayLike, values: ArrayLike, grid: Grid, *, all_touched: bool = False
) -> Layer:
    """Return a layer on `grid` with `values` on the cells of `geometries`, and NaN elsewhere.

    Later geometries overwrite earlier ones. A polygon covers the cells whose centres it contains,
    or with `all_touched` every cell that it intersects.
    """
    geometry_array = np.array(geometries, object)
    parts, geometry_indices = shapely.get_parts(geometry_array, return_index=True)
    geometry_values = np.broadcast_to(np.asarray(values, float), geometry_array.shape)
    part_values = geometry_values[geometry_indices]
    return RasterizedLayer(parts, shapely.bounds(parts), part_values, grid, all_touched)


def open_class_layer(
    source: Source, grid: Grid, diagnostics: Diagnostics, legend: dict[int, str] | None = None
) -> tuple[Layer, dict[int, str]]:
    """Return the class codes of `source` (a raster or polygons) on `grid`, and their names.

    A class with a name such as "NoData" is nodata. `legend` overrides a raster's names first.
    """
    if detect_format(source) == "raster":
        return _open_class_raster(source, grid, diagnostics, legend)
    frame = _read_polygons(source, grid, diagnostics)
    field = source.field or _infer_class_column(frame, source, diagnostics)
    column = _clean_class_names(get_column(frame, field, source), source, diagnostics)
    codes, names = _encode_classes(column, source)
    has_class = ~np.isnan(codes)
    if not has_class.all():
        diagnostics.add_note(
            "unclassified-polygons-skipped",
            f"{source.name}: {(~has_class).sum():,} polygons have no '{field}' and were skipped.",
        )
    return rasterize_geometries(frame.geometry[has_class], codes[has_class], grid), names


def _open_class_raster(
    source: Source, grid: Grid, diagnostics: Diagnostics, legend: dict[int, str] | None
) -> tuple[Layer, dict[int, str]]:
    layer = open_raster_layer(source, grid, diagnostics, categorical=True)
    names = read_raster_classes(source, legend)
    nodata_codes = [code for code, name in names.items() if is_nodata_name(name)]
    if not nodata_codes:
        return layer, names
    listing = ", ".join(f"{code} '{names.pop(code)}'" for code in nodata_codes)
    diagnostics.add_note(
        "nodata-class-masked",
        f"{source.name}: the class {listing} is read as nodata. To keep it, rename it in `legend`.",
    )
    # Masked before resampling, so that the class cannot be the mode of a coarser cell.
    bands = [
        replace(band, nodata=(*band.nodata, *nodata_codes)) for band in open_source_bands(source)
    ]
    return align_bands(bands, grid, NEAREST, source.name, diagnostics), names


def _clean_class_names(column: pd.Series, source: Source, diagnostics: Diagnostics) -> pd.Series:
    """Return `column` with one spelling for each class, and names such as "NoData" blank."""
    if pd.api.types.is_numeric_dtype(column):
        return column
    labels = column.astype(str).str.strip().where(column.notna(), "")
    labels = labels.mask(
        labels.isin([name for name in labels.unique() if is_nodata_name(name)]), ""
    )
    variants = find_spelling_variants(labels)
    if variants:
        listing = ", ".join(f"'{variant}' as '{name}'" for variant, name in variants.items())
        diagnostics.add_note(
            "class-spellings-merged",
            f"{source.name}: variant spellings are merged: {textwrap.shorten(listing, 300)}.",
        )
    return labels.replace(variants)


def open_mask_layer(source: Source, grid: Grid, diagnostics: Diagnostics) -> Layer:
    """Return a layer on `grid`: 1 on the polygons or non-zero cells of `source`, otherwise NaN."""
    if detect_format(source) == "raster":
        return NonZeroMaskLayer(open_raster_layer(source, grid, diagnostics, categorical=True))
    return rasterize_geometries(_read_polygons(source, grid, diagnostics).geometry, 1, grid)


def find_class_columns(frame: pd.DataFrame) -> list[str]:
    """Return the columns of `frame` that could contain classes."""
    class_columns = []
    for name in frame:
        if re.fullmatch(METADATA_COLUMN_PATTERN, normalise_column_name(name)):
            continue
        column = frame[name]
        distinct_count = normalise_text(column).replace("", None).nunique()
        has_fractions = column.dtype.kind == "f" and (column % 1 > 0).any()
        if 0 < distinct_count <= MAX_CLASS_COUNT and not has_fractions:
            class_columns.append(name)
    return class_columns


def _read_polygons(source: Source, grid: Grid, diagnostics: Diagnostics) -> gpd.GeoDataFrame:
    frame = read_features(source, grid, diagnostics)
    is_polygon = shapely.get_dimensions(frame.geometry.to_numpy()) == 2
    if not is_polygon.any():
        raise InputError(
            f"{source.name}: expected polygons, got only points or lines. Convert them or, for a "
            'factor, set kind to "distance", "density" or "interpolated".',
            code="polygons-required",
        )
    if not is_polygon.all():
        diagnostics.add_note(
            "non-polygons-skipped",
            f"{source.name}: {(~is_polygon).sum():,} points or lines were skipped.",
        )
    polygons = frame[is_polygon]
    if not polygons.intersects(shapely.box(*grid.bounds)).any():
        raise InputError(
            f"{source.name}: no polygon overlaps the study area. Check the file and its crs.",
            code="no-overlap",
        )
    return polygons


def _infer_class_column(frame: gpd.GeoDataFrame, source: Source, diagnostics: Diagnostics) -> str:
    candidates = find_class_columns(frame)
    if len(candidates) != 1:
        column_names = ", ".join(frame.columns.drop("geometry")) or "none"
        raise InputError(
            f"{source.name}: the class column cannot be inferred (columns: {column_names}). "
            'Set field = "...".',
            code="field-required",
        )
    diagnostics.add_note(
        "field-inferred", f"{source.name}: classes are read from the column '{candidates[0]}'."
    )
    return candidates[0]


def _encode_classes(column: pd.Series, source: Source) -> tuple[np.ndarray, dict[int, str]]:
    """Return a code for each row of `column` (NaN if blank), and the name of each code.

    Integers are used as the codes. Other values are numbered from 1 in sorted order.
    """
    labels = column.astype(str).str.strip().where(column.notna(), "")
    names = dict(enumerate(sorted(set(labels) - {""}), 1))
    codes = labels.map({name: code for code, name in names.items()}).to_numpy(float)
    max_class_count = MAX_CLASS_COUNT
    with suppress(InputError):  # The column is not numeric.
        values = parse_numbers(column, source)
        if (values % 1 > 0).any():
            if column.dtype.kind == "f":
                max_class_count = MAX_FRACTIONAL_CLASS_COUNT
        elif not (np.abs(values) >= CLASS_CODE_LIMIT).any():
            codes = values
            names = {int(code): str(int(code)) for code in np.unique(values[~np.isnan(values)])}
    if not names:
        raise InputError(
            f"{source.name}: the column '{column.name}' is empty. Set field to another column.",
            code="empty-column",
        )
    if len(names) > max_class_count:
        raise InputError(
            f"{source.name}: the column '{column.name}' has {len(names):,} distinct values, and "
            f"the limit for classes is {max_class_count}. Set field to another column, or set "
            'kind = "continuous".',
            code="not-categorical",
        )
    return codes, names

"""Reading features from vector files and tables, and reprojecting them to the working grid."""

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from landslip.diagnostics import Diagnostics
from landslip.engine.grid import Grid
from landslip.errors import InputError
from landslip.io.crs import (
    WGS84,
    compute_distances_to_grid,
    get_crs_name,
    infer_crs,
    is_geographic,
    parse_crs,
    transform_points,
)
from landslip.io.datums import validate_datum_shift
from landslip.io.files import detect_format
from landslip.io.tabular.coordinates import read_table_features
from landslip.io.vector_layers import read_vector_file
from landslip.study.source import Source

SWAPPED_BOUNDS_ORDER = [1, 0, 3, 2]
"""Exchanges x and y in (west, south, east, north)."""
OUTLIER_DISTANCE_DEGREES = 10
OUTLIER_DISTANCE_PROJECTED = 1e6
"""A feature this far from the grid has swapped axes if swapping brings it within a tenth of it."""


def read_features(source: Source, grid: Grid, diagnostics: Diagnostics) -> gpd.GeoDataFrame:
    """Return the features of `source` that match `source.where`, in the CRS of `grid`.

    Geometries are 2D and valid. Features outside `grid` are included.
    """
    frames = []
    for path in source.paths:
        file_source = source.model_copy(update={"path": path})
        frame = read_native_features(file_source, diagnostics)
        frames.append(reproject_features(frame, file_source, grid, diagnostics))
    return frames[0] if len(frames) == 1 else pd.concat(frames, ignore_index=True)


def read_native_features(
    source: Source, diagnostics: Diagnostics | None = None
) -> gpd.GeoDataFrame:
    """Return the features of the single file `source`, in the file's coordinates."""
    data_format = detect_format(source)
    if data_format == "raster":
        raise InputError(
            f"{source.name}: expected features, got a raster. Set path to a vector file or table.",
            code="features-required",
        )
    if data_format == "table":
        return read_table_features(source)
    return read_vector_file(source, diagnostics or Diagnostics())


def reproject_features(
    frame: gpd.GeoDataFrame, source: Source, grid: Grid, diagnostics: Diagnostics
) -> gpd.GeoDataFrame:
    """Return the located rows of `frame`, read from `source`, as valid 2D features on `grid`."""
    if encoding := frame.attrs.get("guessed_encoding"):
        diagnostics.add_note(
            "encoding-detected",
            f"{source.name} declares no encoding, and was read as {encoding}. If its text is "
            'garbled, set encoding = "...".',
        )
    if frame.empty:
        raise InputError(f"{source.name}: it has no features. Export it again.", code="no-features")
    bounds = shapely.bounds(frame.geometry.to_numpy())
    is_located = np.isfinite(bounds).all(axis=1)
    frame = _select_located_rows(
        frame, is_located, source, "coordinates-missing", "have no coordinates", diagnostics
    )
    bounds = bounds[is_located]
    geometries = frame.geometry.to_numpy(copy=True)
    is_3d = shapely.get_coordinate_dimension(geometries) > 2
    geometries[is_3d] = shapely.force_2d(geometries[is_3d])
    crs = _resolve_crs(frame, bounds, source, grid, diagnostics)
    validate_datum_shift(crs, grid, source.name, diagnostics)

    is_swapped = _detect_swapped_axes(bounds, grid, crs, source.name, diagnostics)
    geometries[is_swapped] = shapely.transform(geometries[is_swapped], lambda xy: xy[:, ::-1])
    crs_name = get_crs_name(crs)
    if crs_name != get_crs_name(grid.crs):
        diagnostics.add_note("reprojected", f"{source.name} was reprojected from {crs_name}.")
    geometries = _reproject_geometries(geometries, crs, grid.crs)

    is_invalid = ~shapely.is_valid(geometries) & ~shapely.is_missing(geometries)
    if is_invalid.any():
        geometries[is_invalid] = shapely.make_valid(geometries[is_invalid], method="structure")
        diagnostics.add_note(
            "geometries-repaired",
            f"{source.name}: {is_invalid.sum():,} invalid geometries were repaired.",
        )
    frame = frame.set_geometry(gpd.GeoSeries(geometries, frame.index, grid.crs, name="geometry"))
    is_located = shapely.get_num_coordinates(geometries) > 0
    reason = f"have invalid coordinates in {crs_name}"
    return _select_located_rows(
        frame, is_located, source, "coordinates-invalid", reason, diagnostics
    )


def _reproject_geometries(
    geometries: np.ndarray, source_crs: str | None, target_crs: str | None
) -> np.ndarray:
    """Transform `geometries`. One with any vertex that cannot be transformed becomes None."""
    vertices, geometry_indices = shapely.get_coordinates(geometries, return_index=True)
    x, y = vertices.T
    transformed = np.column_stack(transform_points(x, y, source_crs, target_crs))
    if not np.array_equal(transformed, vertices):  # Rebuilding geometries is slow.
        geometries = shapely.set_coordinates(geometries, np.nan_to_num(transformed))
        geometries[geometry_indices[np.isnan(transformed).any(axis=1)]] = None
    return geometries


def _select_located_rows(
    frame: gpd.GeoDataFrame,
    is_located: np.ndarray,
    source: Source,
    code: str,
    reason: str,
    diagnostics: Diagnostics,
) -> gpd.GeoDataFrame:
    """Return `frame[is_located]`, and report the other rows with `code` and `reason`."""
    if not is_located.any():
        raise InputError(
            f"{source.name}: all rows {reason}. Check the coordinates and the crs.", code=code
        )
    if is_located.all():
        return frame
    diagnostics.add_note(
        code,
        f"{source.name}: {(~is_located).sum():,} of {len(frame):,} rows {reason} and were skipped.",
    )
    return frame[is_located]


def _resolve_crs(
    frame: gpd.GeoDataFrame,
    bounds: np.ndarray,
    source: Source,
    grid: Grid,
    diagnostics: Diagnostics,
) -> str | None:
    """Return the CRS from `source.crs`, from `frame`, or inferred from the features' `bounds`."""
    file_crs = frame.crs.to_wkt() if frame.crs else None
    crs = parse_crs(source.crs or file_crs, source.name)
    if not source.crs and is_geographic(crs) and np.median(np.abs(bounds)) > 360:
        crs = None  # GeoJSON and KML declare degrees even if the coordinates are projected.
    if crs is None and grid.crs and frame.attrs.get("degrees"):
        diagnostics.add_note(
            "crs-assumed", f"{source.name} has no CRS; its degrees are read as WGS 84."
        )
        crs = WGS84
    both_axis_orders = np.vstack([bounds, bounds[:, SWAPPED_BOUNDS_ORDER]])
    return infer_crs(crs, both_axis_orders, grid, source.name, diagnostics)


def _detect_swapped_axes(
    bounds: np.ndarray, grid: Grid, crs: str | None, name: str, diagnostics: Diagnostics
) -> np.ndarray:
    """Return a mask of the rows of `bounds` whose x and y are swapped.

    Where x and y are similar, swapping can move a correct feature from near `grid` onto it. Such
    rows are therefore selected only if swapping moves most of the file onto `grid`.
    """
    distances = compute_distances_to_grid(bounds, grid, crs)
    swapped_distances = compute_distances_to_grid(bounds[:, SWAPPED_BOUNDS_ORDER], grid, crs)
    if is_geographic(crs):
        axis_names = "latitude and longitude"
        outlier_distance: float = OUTLIER_DISTANCE_DEGREES
    else:
        axis_names = "x and y"
        outlier_distance = OUTLIER_DISTANCE_PROJECTED

    is_inside_only_if_swapped = (distances > 0) & (swapped_distances == 0)
    if is_inside_only_if_swapped.mean() > 0.5:
        is_swapped = swapped_distances < distances
    else:
        is_swapped = (distances > outlier_distance) & (swapped_distances < outlier_distance / 10)
    if is_swapped.any():
        diagnostics.add_note(
            "axes-swapped",
            f"{name}: {axis_names} were swapped in {is_swapped.sum():,} rows, and were corrected.",
        )
    if uncertain_count := (is_inside_only_if_swapped & ~is_swapped).sum():
        diagnostics.add_note(
            "axes-possibly-swapped",
            f"{name}: {uncertain_count:,} rows are outside the study area; {axis_names} may be "
            "swapped.",
        )
    return is_swapped

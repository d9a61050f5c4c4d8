"""Locating the raster that a source names: in a file, an archive, or a file of several."""

import re
import warnings
from pathlib import Path

import rasterio
from affine import Affine
from rasterio.errors import NotGeoreferencedWarning, RasterioError

from landslip.errors import InputError, format_suggestion
from landslip.io.archives import DataFile, resolve_data_file
from landslip.io.crs import WGS84
from landslip.io.raster_dataset import open_raster_dataset

_TRANSPOSE = Affine(0, 1, 0, 1, 0, 0)
_AUXILIARY_VARIABLE_PATTERN = r".*(bnds|bounds)|(nav_)?(lat|lon)(g?itude)?"
_LATITUDE_PATTERN = r"degrees?_?n(orth)?|lat(itude)?"
_Y_AXIS_PATTERN = rf"{_LATITUDE_PATTERN}|y|northing|projection_y_coordinate"
_TIME_AXIS_PATTERN = r"time|month|year|.* since .*"


def locate_raster(path: Path, layer: str | None) -> tuple[DataFile, str]:
    """Return the file of the raster `layer` at `path`, and the name that GDAL opens it by."""
    file, subdataset_name = resolve_data_file(path, layer)
    with (
        warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning),
        open_raster_dataset(path, file.gdal_path) as dataset,
    ):
        if dataset.count:
            variable = dataset.tags(1).get("NETCDF_VARNAME")
            subdatasets = {variable: file.gdal_path} if variable else {}
        else:
            subdatasets = _list_subdatasets(dataset)
    if not subdatasets:
        return file, file.gdal_path
    return file, _select_subdataset(subdatasets, subdataset_name, path)


def _list_subdatasets(dataset: rasterio.DatasetReader) -> dict[str, str]:
    """Map the short name of each subdataset, such as a NetCDF variable, to GDAL's name."""
    tags = dataset.tags(ns="SUBDATASETS")
    gdal_paths = [value for key, value in tags.items() if key.endswith("_NAME")]
    return {re.split("[:/]", gdal_path)[-1].strip('"'): gdal_path for gdal_path in gdal_paths}


def _select_subdataset(subdatasets: dict[str, str], layer: str | None, path: Path) -> str:
    names = [name for name in subdatasets if not re.fullmatch(_AUXILIARY_VARIABLE_PATTERN, name)]
    if layer is not None:
        for name, gdal_path in subdatasets.items():
            if name.lower() == layer.lower().split("/")[-1]:
                return gdal_path
        hint = format_suggestion(layer, names)
        raise InputError(f"{path.name}: no layer '{layer}'. {hint}", code="unknown-layer")
    names = names or list(subdatasets)
    if len(names) > 1:
        raise InputError(
            f"{path.name}: the file contains several rasters ({', '.join(names)}). Select one, as "
            f'in layer = "{names[0]}".',
            code="ambiguous-layer",
        )
    return subdatasets[names[0]]


def read_georeference(dataset: rasterio.DatasetReader, file: DataFile) -> tuple[Affine, str | None]:
    """Return the transform and CRS of `dataset`, opened from `file`, with what GDAL omits."""
    transform = dataset.transform
    crs = dataset.crs.to_wkt() if dataset.crs else None
    if dataset.driver == "netCDF" and file.member is None:
        try:
            variable_name = dataset.tags(1).get("NETCDF_VARNAME", "")
            row_labels, col_labels = _read_axis_labels(file.path, variable_name)
        except (OSError, UnicodeDecodeError) as error:
            raise RasterioError(f"its NetCDF header is unreadable: {error}") from None
        if _has_label(row_labels + col_labels, _TIME_AXIS_PATTERN):
            raise InputError(
                f"{file.name}: the last two dimensions of '{variable_name}' ({row_labels[0]}, "
                f"{col_labels[0]}) must be spatial. Transpose it so that time is first.",
                code="dimension-order-unsupported",
            )
        # GDAL takes the last dimension for x, even in a variable stored as (longitude, latitude).
        if _has_label(col_labels, _Y_AXIS_PATTERN):
            transform = _TRANSPOSE @ transform
        if crs is None and _has_label(row_labels + col_labels, _LATITUDE_PATTERN):
            crs = WGS84
    if crs is None and (sidecar := file.find_sidecar(".prj")):
        crs = sidecar.read_bytes().decode(errors="replace").strip("\ufeff\0 \r\n") or None
    return transform, crs


def _read_axis_labels(path: Path, variable_name: str) -> tuple[list[str], list[str]]:
    """Return the name, units and standard name of the last two dimensions of a NetCDF variable."""
    import netCDF4  # Slow to import, and most studies have no NetCDF raster.

    with netCDF4.Dataset(path) as dataset:
        groups = [dataset, *dataset.groups.values()]
        group = next((group for group in groups if variable_name in group.variables), None)
        if group is None:
            return [], []
        labels = []
        for dimension in group.variables[variable_name].dimensions[-2:]:
            coordinate = group.variables.get(dimension)
            attributes = [getattr(coordinate, key, "") for key in ("units", "standard_name")]
            labels.append([dimension, *map(str, attributes)])
    return labels[0], labels[-1]


def _has_label(labels: list[str], pattern: str) -> bool:
    return any(re.fullmatch(pattern, label, re.IGNORECASE) for label in labels)

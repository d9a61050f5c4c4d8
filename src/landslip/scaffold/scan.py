"""Describe each raster, vector layer and table in a directory."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from landslip.engine.grid import Window
from landslip.errors import InputError
from landslip.io.archives import get_archive_type
from landslip.io.crs import transform_points
from landslip.io.files import detect_format, list_dataset_files
from landslip.io.formats import RASTER_SUFFIXES, TABLE_SUFFIXES, VECTOR_SUFFIXES
from landslip.io.grids import build_native_grid
from landslip.io.raster_band import open_source_bands
from landslip.io.rasters import read_class_codes
from landslip.io.tabular.coordinates import build_features
from landslip.io.tabular.reader import parse_raw_table, read_raw_table
from landslip.io.vector_layers import list_layer_names
from landslip.io.vectors import read_native_features
from landslip.rainfall.gauge_layout import find_gauge_columns
from landslip.study.source import Source

MAX_FILE_COUNT = 2000
MAX_INFERRED_CLASS_COUNT = 50
SAMPLE_RADIUS_CELLS = 512
RESULT_DIRECTORY_NAMES = ("maps", "tables", "factors", "landuse", "exposure", "model")

OutputLister = Callable[[Path], set[Path]]
"""Returns the files that landslip wrote to a directory."""

DatasetKind = Literal[
    "points", "lines", "polygons", "categorical", "continuous", "gauges", "unreadable"
]
"""A "gauges" dataset is a table with one column for each gauge."""
RASTER_KINDS: tuple[DatasetKind, ...] = ("categorical", "continuous")
_KIND_BY_DIMENSION: tuple[DatasetKind, ...] = ("points", "lines", "polygons")


@dataclass(frozen=True, eq=False)
class DatasetInfo:
    """A summary of one raster, vector layer or table."""

    source: Source
    kind: DatasetKind
    attributes: pd.DataFrame = field(default_factory=pd.DataFrame)
    """The features' attribute table, without coordinate columns."""
    class_codes: tuple[int, ...] = ()
    """For a categorical raster."""
    value_range: float = 0
    """For a continuous raster: the maximum minus the minimum of a sample."""
    footprint: shapely.Polygon = field(default_factory=shapely.Polygon)
    """For a raster its bounds, and for a single polygon its convex hull, in `crs`."""
    crs: str | None = None
    error_message: str = ""
    """For an unreadable dataset."""

    @property
    def path(self) -> Path:
        return self.source.paths[0]


def scan_directory(directory: Path, list_outputs: OutputLister) -> list[DatasetInfo]:
    """Describe every dataset in and below `directory`, except outputs and VRT tiles."""
    paths = sorted(_iter_data_files(directory, list_outputs))
    if len(paths) > MAX_FILE_COUNT:
        raise InputError(
            f"{directory}: contains {len(paths):,} data files; the limit is {MAX_FILE_COUNT:,}. "
            "Pass the directory of a single study.",
            code="too-many-files",
        )
    datasets = [dataset for path in paths for dataset in _describe_file(Source(path=path))]
    vrt_tiles: set[Path] = set()
    for dataset in datasets:
        if dataset.path.suffix == ".vrt" and dataset.kind != "unreadable":
            vrt_tiles.update(path.resolve() for path in list_dataset_files(dataset.path)[1:])
    return [dataset for dataset in datasets if dataset.path.resolve() not in vrt_tiles]


def _iter_data_files(directory: Path, list_outputs: OutputLister) -> Iterator[Path]:
    """Yield supported datasets, skipping hidden files, Office lock files and landslip's outputs."""
    suffixes = RASTER_SUFFIXES | VECTOR_SUFFIXES | TABLE_SUFFIXES
    outputs: set[Path] = set()
    for parent_name, subdirectories, file_names in os.walk(directory):
        parent = Path(parent_name)
        is_esri_grid = "hdr.adf" in map(str.lower, file_names)
        if is_esri_grid or parent.suffix.lower() == ".gdb":
            subdirectories.clear()
            yield parent
            continue
        recorded_outputs = list_outputs(parent)
        outputs |= recorded_outputs
        if "results.json" in file_names:
            outputs.add(parent / "results.json")
            if not recorded_outputs:  # The results were copied without their manifest.
                subdirectories[:] = set(subdirectories) - set(RESULT_DIRECTORY_NAMES)
        subdirectories[:] = [name for name in subdirectories if not name.startswith((".", "__"))]
        for name in file_names:
            path = parent / name
            is_supported = path.suffix.lower() in suffixes or get_archive_type(path)
            if is_supported and not name.startswith((".", "~$")) and path not in outputs:
                yield path


def _describe_file(source: Source) -> list[DatasetInfo]:
    """Describe each layer of `source`."""
    try:
        file_format = detect_format(source)
        if file_format == "raster":
            return [_describe_raster(source)]
        if file_format == "table":
            return [_describe_table(source)]
        layers = [source.model_copy(update={"layer": name}) for name in list_layer_names(source)]
        return [
            _describe_features(layer, read_native_features(layer)) for layer in layers or [source]
        ]
    except InputError as error:
        message_without_file_name = str(error).split(": ", 1)[-1]
        return [DatasetInfo(source, "unreadable", error_message=message_without_file_name)]


def _describe_table(source: Source) -> DatasetInfo:
    path = source.paths[0]
    raw_table = read_raw_table(path, source)
    if find_gauge_columns(raw_table, source):
        return DatasetInfo(source, "gauges")
    return _describe_features(source, build_features(parse_raw_table(raw_table, path), source))


def _describe_raster(source: Source) -> DatasetInfo:
    (band,) = open_source_bands(source)
    height, width = band.shape
    centre = Window(height // 2, width // 2, 0, 0)
    sample_window = centre.pad(SAMPLE_RADIUS_CELLS).intersect(Window(0, 0, height, width))
    values = np.unique(band.read(sample_window))
    values = values[~np.isnan(values)]
    grid = build_native_grid(source)
    raster = DatasetInfo(source, "continuous", footprint=shapely.box(*grid.bounds), crs=grid.crs)
    has_fractions = (values % 1).any()
    if len(values) > MAX_INFERRED_CLASS_COUNT or has_fractions:
        return replace(raster, value_range=float(np.ptp(values)))
    try:
        class_codes = tuple(read_class_codes(source))
    except InputError:
        # Only the sampled window has few values, as in a DEM centred on a lake.
        return raster
    return replace(raster, kind="categorical", class_codes=class_codes)


def _describe_features(source: Source, frame: gpd.GeoDataFrame) -> DatasetInfo:
    dimension = shapely.get_dimensions(frame.geometry.to_numpy()).max(initial=-1)
    if dimension < 0:
        return DatasetInfo(source, "unreadable", error_message="it has no features.")
    attributes = frame.drop(columns=["geometry", *frame.attrs.get("coordinates", ())])
    dataset = DatasetInfo(source, _KIND_BY_DIMENSION[dimension], attributes)
    if dataset.kind != "polygons" or len(frame) > 1:
        return dataset
    crs = frame.crs.to_wkt() if frame.crs else None
    return replace(dataset, footprint=frame.geometry.iloc[0].convex_hull, crs=crs)


def compute_covered_fraction(raster: DatasetInfo, other: DatasetInfo) -> float:
    """Return the fraction of the footprint of `raster` that is within that of `other`."""
    footprint = raster.footprint
    return footprint.intersection(project_footprint(other, raster.crs)).area / footprint.area


def project_footprint(dataset: DatasetInfo, crs: str | None) -> shapely.Geometry:
    """Return the footprint of `dataset` in `crs`. It is empty if it cannot be transformed."""
    if not (dataset.crs and crs):
        return dataset.footprint
    vertices = shapely.get_coordinates(dataset.footprint)
    try:
        x, y = transform_points(vertices[:, 0], vertices[:, 1], dataset.crs, crs)
    except InputError:
        return shapely.Polygon()
    if np.isnan(x).any():
        return shapely.Polygon()
    return shapely.multipoints(np.column_stack([x, y])).convex_hull

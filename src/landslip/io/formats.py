"""The data type that a file's name and first bytes imply, and the range of values in any format."""

import re
from typing import Literal

DataFormat = Literal["raster", "vector", "table"]

HEADER_BYTES = 1024
MAX_VALID_MAGNITUDE = 1e19
"""Larger than any measurement, and smaller than the sentinels 1e20 and the float limits."""
TABLE_SUFFIXES = {".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".xls", ".ods"}
VECTOR_SUFFIXES = {
    ".shp", ".gpkg", ".geojson", ".json", ".kml", ".kmz", ".zip",
    ".gml", ".gpx", ".fgb", ".gdb", ".tab", ".mif", ".dxf", ".sqlite",
}  # fmt: skip
RASTER_SUFFIXES = {
    ".tif", ".tiff", ".asc", ".sdat", ".img", ".hgt", ".vrt", ".ers",
    ".bil", ".flt", ".grd", ".rst", ".dem", ".dt1", ".dt2", ".jp2",
}  # fmt: skip


def is_ascii_grid(header: bytes) -> bool:
    """Return whether `header` starts an ESRI ASCII grid, which is often named .txt."""
    return bool(re.match(rb"\s*ncols\s", header, re.IGNORECASE))

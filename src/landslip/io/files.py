"""Input files: format detection, sidecar files, content digests and change detection."""

import hashlib
import re
import sqlite3
from collections.abc import Iterable
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from landslip.errors import InputError, format_suggestion
from landslip.io.archives import DataFile, find_files, get_archive_type, select_members
from landslip.io.formats import (
    HEADER_BYTES,
    TABLE_SUFFIXES,
    VECTOR_SUFFIXES,
    DataFormat,
    is_ascii_grid,
)
from landslip.io.raster_dataset import list_gdal_files
from landslip.study.source import Source

_RASTER_SIDECAR_SUFFIXES = {
    ".prj", ".tfw", ".tifw", ".wld", ".hdr", ".sgrd", ".rdc", ".ige", ".aux", ".j2w",
    ".sdat", ".sdat.aux.xml", ".tab", ".tiffw",
}  # fmt: skip
_VECTOR_SIDECAR_SUFFIXES = {
    ".shp": {".shx", ".dbf", ".prj", ".cpg"},
    ".dbf": {".shp", ".shx", ".prj", ".cpg"},
    ".gml": {".xsd"},
    ".tab": {".dat", ".map", ".id"},
    ".mif": {".mid"},
}
_APPENDED_SIDECAR_SUFFIXES = {".aux.xml", ".msk", ".ovr", ".vat.dbf", ".vat.cpg", ".hdr", "-wal"}
"""These follow the full file name, as in dem.tif.ovr. The others replace its suffix."""

_SELF_CONTAINED_SUFFIXES = {".tif", ".tiff", ".asc", ".hgt", ".jp2", ".vrt", ".dbf", ".nc"}
"""Beyond the sidecars above and VRT members, GDAL reads no other file for these."""
_UNSUPPORTED_ARCHIVE_SUFFIXES = (".rar", ".7z")
_MAX_SUGGESTED_FILES = 20
_MAX_CACHED_DIGESTS = 2**14


def detect_format(source: Source) -> DataFormat:
    """Return the data type of `source`. Raise InputError if any of its files is unreadable."""
    headers = [_read_header(path) for path in source.paths]
    path = source.paths[0]
    suffix = path.suffix.lower()
    if suffix in _UNSUPPORTED_ARCHIVE_SUFFIXES:
        raise InputError(
            f"{path}: {suffix} archives are not read. Extract it, and set path to the data file.",
            code="unsupported-format",
        )
    if get_archive_type(path):
        return select_members(path, source.layer).data_format
    if is_ascii_grid(headers[0]):
        return "raster"
    if suffix in TABLE_SUFFIXES:
        return "table"
    if suffix == ".dbf":
        return "vector" if DataFile(path).find_sidecar(".shp") else "table"
    if suffix == ".gpkg" and _is_raster_geopackage(path):
        return "raster"
    return "vector" if suffix in VECTOR_SUFFIXES else "raster"


def _is_raster_geopackage(path: Path) -> bool:
    uri = f"{path.absolute().as_uri()}?immutable=1"
    try:
        with closing(sqlite3.connect(uri, uri=True)) as connection:
            rows = connection.execute("SELECT data_type FROM gpkg_contents").fetchall()
    except sqlite3.Error:
        return False  # The vector reader reports a corrupt file.
    data_types = {data_type for (data_type,) in rows}
    return bool(data_types) and data_types <= {"tiles", "2d-gridded-coverage"}


class FileStamp(NamedTuple):
    """File metadata that changes when the content does."""

    size: int
    mtime_ns: int


def _read_stamp(path: Path) -> FileStamp:
    status = path.stat()
    return FileStamp(status.st_size, status.st_mtime_ns)


def compute_digest(source: Source) -> str:
    """Return the SHA-256 digest of the files of `source`, with their sidecars and VRT members."""
    digest = hashlib.sha256()
    for path in source.paths:
        for file in list_dataset_files(path):
            digest.update(_hash_file(file, _read_stamp(file), file.stat().st_ctime_ns))
    return digest.hexdigest()


@lru_cache(maxsize=_MAX_CACHED_DIGESTS)
def _hash_file(path: Path, stamp: FileStamp, ctime_ns: int) -> bytes:
    """Hash the content of `path`. `stamp` and `ctime_ns` only invalidate the cache."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


@dataclass(frozen=True)
class FileChangeGuard:
    """Detects changes to input rasters, which are read long after their digests are computed."""

    stamps: dict[Path, FileStamp] = field(default_factory=dict)

    @classmethod
    def from_sources(cls, sources: Iterable[Source]) -> "FileChangeGuard":
        """Record the current state of the rasters and archives among `sources`."""
        files = []
        for source in sources:
            with suppress(InputError):  # The source's reader reports the error.
                if get_archive_type(source.paths[0]) or detect_format(source) == "raster":
                    files += [file for path in source.paths for file in list_dataset_files(path)]
        # A GIS rewrites the .aux.xml file when it merely displays the raster.
        files = [file for file in files if not file.name.endswith(".aux.xml")]
        return cls({file: _read_stamp(file) for file in files})

    def __call__(self) -> None:
        """Raise InputError if a recorded file was modified or deleted."""
        for file, stamp in self.stamps.items():
            if not file.exists() or _read_stamp(file) != stamp:
                raise InputError(
                    f"{file}: the file changed during the run. Run again to use the new version.",
                    code="file-changed",
                )


def list_dataset_files(path: Path, parent_vrts: tuple[Path, ...] = ()) -> list[Path]:
    """Return every file that GDAL reads for `path`. Raise InputError unless all are local.

    `parent_vrts` are the VRT files that led to `path`, which must not refer to themselves.
    """
    header = _read_header(path)
    if path.is_dir():
        return sorted(file for file in path.rglob("*") if file.is_file())
    if re.search(rb"<(GDAL_WM|WCS_GDAL|OGRWFS)", header) or path.resolve() in parent_vrts:
        raise InputError(
            f"{path}: the file refers to a web service or to itself, and contains no data. "
            "Export it as a GeoTIFF.",
            code="file-not-local",
        )
    files = [path, *_list_sidecars(path, header)]
    if b"<VRTDataset" in header:
        for member in _list_vrt_members(path):
            files += list_dataset_files(member, (*parent_vrts, path.resolve()))
    elif _has_unknown_parts(path):
        files += [file for file in list_gdal_files(path) if file not in files]
    return files


def _has_unknown_parts(path: Path) -> bool:
    """Return whether only GDAL can tell which files `path` refers to, as for an .ers header."""
    known_suffixes = _SELF_CONTAINED_SUFFIXES | TABLE_SUFFIXES | VECTOR_SUFFIXES
    return path.suffix.lower() not in known_suffixes and not get_archive_type(path)


def _list_sidecars(path: Path, header: bytes) -> list[Path]:
    suffix = path.suffix.lower()
    if suffix in TABLE_SUFFIXES | VECTOR_SUFFIXES | {".dbf"} and not is_ascii_grid(header):
        sidecar_suffixes = _VECTOR_SIDECAR_SUFFIXES.get(suffix, set())
    else:
        sidecar_suffixes = _RASTER_SIDECAR_SUFFIXES
    names = {path.stem.lower() + ending for ending in sidecar_suffixes}
    names |= {path.name.lower() + ending for ending in _APPENDED_SIDECAR_SUFFIXES}
    return find_files(path.parent, names)


def _list_vrt_members(path: Path) -> list[Path]:
    try:
        elements = list(ElementTree.parse(path).iter())
    except ElementTree.ParseError as error:
        raise InputError(
            f"{path}: the VRT is not valid XML ({error}). Rebuild it.", code="file-corrupt"
        ) from None
    members = []
    for element in elements:
        if element.tag.lower() in ("sourcefilename", "sourcedataset"):
            member = path.parent / (element.text or "")
            if not member.exists():
                raise InputError(
                    f"{path}: the VRT member {element.text} is not a local file. "
                    "Put the members in the VRT's directory, or export it as a GeoTIFF.",
                    code="file-not-local",
                )
            members.append(member)
    return list(dict.fromkeys(members))


def _read_header(path: Path) -> bytes:
    """Return the first bytes of `path`. Raise InputError if it is missing, unreadable or empty."""
    if path.is_dir():
        return b""
    try:
        with path.open("rb") as file:
            header = file.read(HEADER_BYTES)
    except FileNotFoundError:
        sibling_names = [file.name for file in path.parent.glob(f"*{path.suffix}")]
        if sibling_names:
            hint = format_suggestion(path.name, sibling_names[:_MAX_SUGGESTED_FILES])
        else:
            hint = "Paths are relative to the study file."
        raise InputError(f"{path}: no such file. {hint}", code="file-not-found") from None
    except OSError as error:
        raise InputError(
            f"{path}: {error.strerror}. Check the path and the file's permissions.",
            code="file-unreadable",
        ) from None
    if not header:
        raise InputError(f"{path}: the file is empty. Copy or export it again.", code="file-empty")
    return header

"""Data files inside zip, tar and gzip archives, which are read without being extracted."""

import gzip
import os
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import Literal, NamedTuple

from landslip.errors import InputError, format_suggestion
from landslip.io.formats import (
    HEADER_BYTES,
    RASTER_SUFFIXES,
    TABLE_SUFFIXES,
    VECTOR_SUFFIXES,
    DataFormat,
    is_ascii_grid,
)

MAX_UNPACKED_TABLE_BYTES = 2**30
MAX_MEMBER_COUNT = 20_000
_MAX_LISTED_MEMBERS = 20
_DOCUMENT_NAME_PATTERN = r"read.?me|licen[cs]e|metadata|citation|disclaimer|terms"
_FEATURE_JSON_PATTERN = rb'"(Feature|FeatureCollection|features|geometryType|Topology)"'

ArchiveType = Literal["zip", "tar", "gzip"]

# Otherwise GDAL writes a .properties file beside a .gz input. It does so on closing the archive,
# which can happen outside any scoped rasterio environment.
os.environ.setdefault("CPL_VSIL_GZIP_WRITE_PROPERTIES", "NO")


def get_archive_type(path: Path) -> ArchiveType | None:
    """Return the type of archive that the name of `path` implies, if any."""
    name = path.name.lower()
    if name.endswith((".zip", ".kmz")):
        return "zip"
    if name.endswith((".tar", ".tar.gz", ".tgz")):
        return "tar"
    return "gzip" if name.endswith(".gz") else None


@dataclass(frozen=True)
class DataFile:
    """The file `path`, or the `member` of that archive."""

    path: Path
    member: str | None = None

    @property
    def name(self) -> str:
        return self.member or self.path.name

    @property
    def full_path(self) -> PurePosixPath:
        """The path that the file would have if the archive were a directory."""
        return PurePosixPath(self.path.as_posix(), self.member or "")

    @property
    def base_name(self) -> str:
        return self.full_path.name

    @property
    def suffix(self) -> str:
        return self.full_path.suffix.lower()

    @property
    def gdal_path(self) -> str:
        if self.member is None:
            return os.fspath(self.path)
        archive_type = get_archive_type(self.path)
        if archive_type == "gzip":
            return f"/vsigzip/{self.path}"
        return f"/vsi{archive_type}/{self.path}/{self.member}"

    def read_bytes(self, max_size: int = -1) -> bytes:
        """Read up to `max_size` bytes, or all of them."""
        if self.member is not None:
            return _read_member(self.path, self.member, max_size)
        with self.path.open("rb") as file:
            return file.read(max_size)

    def find_sibling(self, name: str) -> "DataFile | None":
        """Return the file `name`, in any letter case, in the same directory as this one."""
        if self.member is None:
            siblings = [DataFile(path) for path in find_files(self.path.parent, {name.lower()})]
        else:
            target = str(PurePosixPath(self.member).with_name(name)).lower()
            members = _list_member_names(self.path)
            siblings = [DataFile(self.path, other) for other in members if other.lower() == target]
        return siblings[0] if siblings else None

    def find_sidecar(self, suffix: str) -> "DataFile | None":
        """Return the file with the same stem as this one and `suffix`."""
        return self.find_sibling(self.full_path.stem + suffix)


class ArchiveSelection(NamedTuple):
    """The members of an archive that a source refers to."""

    data_format: DataFormat
    files: list[DataFile]
    layer: str | None
    """The source's `layer`, or None if that named the member."""

    def get_only_file(self) -> DataFile:
        if len(self.files) > 1:
            raise _make_ambiguity_error(self.files)
        return self.files[0]


class TableFile(NamedTuple):
    suffix: str
    content: bytes
    layer: str | None
    """The worksheet, if one was named."""


def find_files(directory: Path, lower_case_names: set[str]) -> list[Path]:
    """Return the entries of `directory` that have one of `lower_case_names`, in any letter case."""
    # A Path for every entry would be slow, since each tile of a mosaic lists the directory.
    names = os.listdir(directory)  # noqa: PTH208
    return sorted(directory / name for name in names if name.lower() in lower_case_names)


def list_files(path: Path) -> list[DataFile]:
    """Return the files in the directory or archive at `path`, recursively, except hidden ones."""
    if path.is_dir():
        files = [DataFile(file) for file in path.rglob("*") if file.is_file()]
    else:
        files = [DataFile(path, name) for name in _list_member_names(path)]
    visible_files = [file for file in files if not file.base_name.startswith(".")]
    return sorted(visible_files, key=lambda file: file.full_path)


def select_members(path: Path, layer: str | None) -> ArchiveSelection:
    """Return the dataset that `layer` names in the archive `path`, or else its main datasets.

    Documents and metadata are ignored, and so are tables beside a raster or vector file.
    """
    formats = _classify_members(path, _get_version(path))
    named_files = [file for file in formats if layer and _is_named(file, layer)]
    spatial_files = [file for file in formats if formats[file] != "table"]
    delimited_files = [file for file in formats if file.suffix != ".txt"]
    files = named_files or spatial_files or delimited_files or list(formats)
    if not files:
        raise InputError(
            f"{path}: the archive contains no raster, vector file or table that can be read in "
            "place. Extract it, and set path to the data file.",
            code="no-datasets",
        )
    data_formats = {formats[file] for file in files}
    if len(data_formats) > 1:
        raise _make_ambiguity_error(files)
    (data_format,) = data_formats
    if layer and not named_files and data_format != "vector" and len(files) > 1:
        hint = format_suggestion(layer, [file.name for file in files])
        raise InputError(f"{path}: no member '{layer}'. {hint}", code="unknown-layer")
    # A geodatabase is often named after one of its layers.
    is_container = any(file.suffix in (".gdb", ".gpkg") for file in files)
    is_file_name = any(file.name.lower().endswith(str(layer).lower()) for file in named_files)
    is_layer_used = bool(named_files) and (is_file_name or not is_container)
    return ArchiveSelection(data_format, files, None if is_layer_used else layer)


def resolve_data_file(path: Path, layer: str | None) -> tuple[DataFile, str | None]:
    """Return the one data file at `path`, and `layer` unless it named an archive's member."""
    if get_archive_type(path) is None:
        return DataFile(path), layer
    selection = select_members(path, layer)
    return selection.get_only_file(), selection.layer


def read_table_bytes(path: Path, layer: str | None) -> TableFile:
    """Read the table at `path`, which may be compressed or the member `layer` of an archive."""
    file, worksheet = resolve_data_file(path, layer)
    if file.member is None:
        return TableFile(file.suffix, file.read_bytes(), worksheet)
    content = file.read_bytes(MAX_UNPACKED_TABLE_BYTES + 1)
    if len(content) > MAX_UNPACKED_TABLE_BYTES:
        raise InputError(
            f"{path}: {file.name} exceeds the limit of {MAX_UNPACKED_TABLE_BYTES // 2**20:,} MiB "
            "for a compressed table. Extract it, and keep only the rows and columns that you need.",
            code="table-too-large",
        )
    return TableFile(file.suffix, content, worksheet)


def _make_ambiguity_error(files: list[DataFile]) -> InputError:
    names = ", ".join(file.name for file in files[:_MAX_LISTED_MEMBERS])
    return InputError(
        f"{files[0].path}: the archive contains several datasets ({names}). Select one, as in "
        f'layer = "{files[0].name}".',
        code="ambiguous-layer",
    )


def _is_named(file: DataFile, layer: str) -> bool:
    member = PurePosixPath(file.name.lower())
    return layer.lower() in (str(member), member.name, member.stem)


@lru_cache(maxsize=64)
def _classify_members(path: Path, version: tuple[int, int]) -> dict[DataFile, DataFormat]:
    """Return the format of each dataset in the archive `path`. `version` invalidates the cache."""
    formats: dict[DataFile, DataFormat] = {}
    for name in _list_member_names(path):
        member = PurePosixPath(name)
        if any(part.startswith((".", "__MACOSX")) for part in member.parts):
            continue
        if member.parent.suffix.lower() == ".gdb":
            formats[DataFile(path, str(member.parent))] = "vector"
        elif member.name.lower() == "hdr.adf" and member.parent.name:  # An ESRI grid.
            formats[DataFile(path, str(member.parent))] = "raster"
        elif data_format := _detect_member_format(DataFile(path, name)):
            formats[DataFile(path, name)] = data_format
    return formats


def _detect_member_format(file: DataFile) -> DataFormat | None:
    # A VRT could refer to files outside the archive, which its digest would not cover.
    if file.suffix in (".vrt", ".zip", ".kmz"):
        return None
    if file.suffix in RASTER_SUFFIXES:
        return "raster"
    if file.suffix == ".txt" and is_ascii_grid(file.read_bytes(HEADER_BYTES)):
        return "raster"
    if file.suffix == ".json":
        has_features = re.search(_FEATURE_JSON_PATTERN, file.read_bytes(HEADER_BYTES))
        return "vector" if has_features else None
    if file.suffix in VECTOR_SUFFIXES:
        return "vector"
    if re.search(_DOCUMENT_NAME_PATTERN, file.base_name, re.IGNORECASE):
        return None
    is_sidecar = file.name.lower().endswith(".vat.dbf") or (
        file.suffix == ".dbf" and file.find_sidecar(".shp")
    )
    return "table" if file.suffix in TABLE_SUFFIXES | {".dbf"} and not is_sidecar else None


def _get_version(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def _list_member_names(path: Path) -> list[str]:
    return list(_index_members(path, _get_version(path)))


@lru_cache(maxsize=64)
def _index_members(path: Path, version: tuple[int, int]) -> dict[str, str]:
    """Map GDAL's name of each file in `path` to the stored one. `version` is a cache key."""
    archive_type = get_archive_type(path)
    with _report_corruption(path):
        if archive_type == "zip":
            with zipfile.ZipFile(path) as zip_file:
                names = [entry.filename for entry in zip_file.infolist() if not entry.is_dir()]
        elif archive_type == "tar":
            with tarfile.open(path) as tar_file:
                names = [entry.name for entry in tar_file if entry.isfile()]
        else:
            names = [path.stem]
    if len(names) > MAX_MEMBER_COUNT:
        raise InputError(
            f"{path}: the archive has {len(names):,} files, and the limit is "
            f"{MAX_MEMBER_COUNT:,}. Extract the file that you need.",
            code="too-many-files",
        )
    return {name.replace("\\", "/").removeprefix("./"): name for name in names}


def _read_member(path: Path, member: str, max_size: int) -> bytes:
    stored_name = _index_members(path, _get_version(path))[member]
    archive_type = get_archive_type(path)
    with _report_corruption(path):
        if archive_type == "zip":
            with zipfile.ZipFile(path) as zip_file, zip_file.open(stored_name) as file:
                return file.read(max_size)
        if archive_type == "tar":
            with tarfile.open(path) as tar_file:
                # Stop at the match: a lookup by name would decompress the entire archive.
                entry = next(entry for entry in tar_file if entry.name == stored_name)
                member_file = tar_file.extractfile(entry)
                return member_file.read(max_size) if member_file else b""
        with gzip.open(path) as gzip_file:
            return gzip_file.read(max_size)


@contextmanager
def _report_corruption(path: Path) -> Iterator[None]:
    # zipfile raises RuntimeError for a password or an unsupported compression method.
    try:
        yield
    except (
        zipfile.BadZipFile,
        tarfile.TarError,
        gzip.BadGzipFile,
        zlib.error,
        EOFError,
        RuntimeError,
    ) as error:
        raise InputError(
            f"{path}: the archive is truncated, corrupt or encrypted ({error}). Copy it again, or "
            "extract it.",
            code="file-corrupt",
        ) from None

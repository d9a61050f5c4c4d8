"""Opening raster files with GDAL: offline, with a bounded cache, and with coded errors."""

import threading
import warnings
import weakref
from collections.abc import Hashable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from functools import partial
from pathlib import Path

import rasterio
import rasterio._env
from rasterio.errors import NotGeoreferencedWarning, RasterioError

from landslip.errors import InputError
from landslip.io.archives import DataFile, resolve_data_file
from landslip.io.offline import GDAL_OFFLINE_OPTIONS, disable_gdal_network

GDAL_CACHE_BYTES = 2**28
MAX_REOPENED_STRIP_WIDTH = 2048
"""A file stored in strips of more columns than this stays open between reads."""


@contextmanager
def open_raster_dataset(
    path: Path, gdal_path: str | None = None
) -> Iterator[rasterio.DatasetReader]:
    """Open `path` for the calling thread only, and close it after the `with` block.

    `gdal_path` selects one of several rasters in `path`.
    """
    if gdal_path is None:
        file, _ = resolve_data_file(path, None)
        gdal_path = file.gdal_path
    with _configure_gdal(path), closing(_open_unshared(gdal_path)) as dataset:
        yield dataset


def open_raster_file(file: DataFile) -> AbstractContextManager[rasterio.DatasetReader]:
    """Like `open_raster_dataset`, for a `file` that may be a member of an archive."""
    return open_raster_dataset(file.path, file.gdal_path if file.member else None)


def list_gdal_files(path: Path) -> list[Path]:
    """Return the local files that GDAL reads for the raster `path`; none if it is not one."""
    with (
        suppress(InputError),  # The file's reader reports the error.
        warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning),
        open_raster_dataset(path) as dataset,
    ):
        return [Path(name) for name in dataset.files if Path(name).is_file()]
    return []


@contextmanager
def open_cached_dataset(
    path: Path, gdal_path: str, digest: str, owner: Hashable
) -> Iterator[rasterio.DatasetReader]:
    """Open `gdal_path` in `path`, or reuse the calling thread's dataset if `digest` matches too.

    A file in wide strips stays open. Otherwise each window would decompress the same strips again,
    and in an ASCII grid parse every preceding row. It is closed when `owner` is garbage-collected,
    the thread ends, or the thread opens another such file.
    """
    key = (gdal_path, digest)
    with _configure_gdal(path):
        handle = _thread_cache.get_handle(key)
        if handle is None:
            dataset = _open_unshared(gdal_path)
            if not _has_wide_strips(dataset):
                with closing(dataset):
                    yield dataset
                return
            handle = _DatasetHandle(key, dataset)
        _thread_cache.store_handle(handle, owner)
        yield handle.dataset


class _DatasetHandle:
    """An open dataset that is closed when the last reference to the handle is released."""

    def __init__(self, key: Hashable, dataset: rasterio.DatasetReader) -> None:
        self.key = key
        self.dataset = dataset
        weakref.finalize(self, dataset.close)


class _ThreadHandleCache(threading.local):
    """At most one handle for each thread, referenced only while its owner is alive."""

    def __init__(self) -> None:
        self.handles: weakref.WeakKeyDictionary[Hashable, _DatasetHandle] = (
            weakref.WeakKeyDictionary()
        )

    def get_handle(self, key: Hashable) -> _DatasetHandle | None:
        for handle in self.handles.values():
            if handle.key == key:
                return handle
        return None

    def store_handle(self, handle: _DatasetHandle, owner: Hashable) -> None:
        self.handles = weakref.WeakKeyDictionary({owner: handle})


_thread_cache = _ThreadHandleCache()


@contextmanager
def _configure_gdal(path: Path) -> Iterator[None]:
    """Disable the network, limit the block cache, and report read errors against `path`."""
    fallback = partial(rasterio.Env, **GDAL_OFFLINE_OPTIONS)
    try:
        with (
            rasterio.Env(
                GDAL_CACHEMAX=GDAL_CACHE_BYTES,
                # Accept NetCDF coordinates without CF attributes, as xarray writes by default.
                GDAL_NETCDF_IGNORE_XY_AXIS_NAME_CHECKS="YES",
            ),
            disable_gdal_network(rasterio._env, fallback),
        ):
            yield
    except RasterioError as error:
        raise InputError(
            f"{path}: the file is truncated, corrupt or not a raster "
            f"({error.__cause__ or error}). Copy or export it again.",
            code="file-corrupt",
        ) from None


def _open_unshared(gdal_path: str) -> rasterio.DatasetReader:
    # rasterio would parse "!" in a string as the separator of an archive URL, but not in a Path.
    is_plain_file = Path(gdal_path).exists()
    return rasterio.open(Path(gdal_path) if is_plain_file else gdal_path, sharing=False)


def _has_wide_strips(dataset: rasterio.DatasetReader) -> bool:
    _, block_width = dataset.block_shapes[0]
    return block_width == dataset.width and dataset.width > MAX_REOPENED_STRIP_WIDTH

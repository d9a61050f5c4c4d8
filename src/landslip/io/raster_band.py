"""One band of a raster file on its native grid, with declared and undeclared nodata as NaN."""

import math
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import numpy as np
import rasterio
from affine import Affine
from rasterio.enums import MaskFlags
from rasterio.errors import NotGeoreferencedWarning, RasterioError

from landslip.engine.grid import Shape, Window, split_into_tiles
from landslip.errors import InputError, format_suggestion
from landslip.io.archives import DataFile
from landslip.io.crs import METRES_PER_DEGREE, get_metres_per_unit, is_geographic, parse_crs
from landslip.io.files import compute_digest, detect_format
from landslip.io.formats import MAX_VALID_MAGNITUDE
from landslip.io.raster_dataset import open_cached_dataset, open_raster_dataset
from landslip.io.raster_files import locate_raster, read_georeference
from landslip.study.source import Source

NODATA_CANDIDATES = (
    -(2**31), 1 - 2**31, -9999999, -999999, -99999, -32768, -32767, -9999.9, -9999, -999.9,
    -8888, -999, -99, 9999, 32767, 65535, 99999, 999999, 2**31 - 1, 2**32 - 1,
)  # fmt: skip
"""Common sentinels. Each is nodata unless the file has other values within SENTINEL_TOLERANCE."""
BYTE_NODATA_CANDIDATES = {"uint8": (255,), "int8": (-128, 127)}
SENTINEL_TOLERANCE = 0.1
"""A fraction of the sentinel value."""
ELEVATION_NODATA_CANDIDATES = (0, -1, -100, -500, -1000, -9000, -10000)
ELEVATION_TOLERANCE_M = 50
"""An elevation candidate is nodata unless another elevation is within this distance of it, or one
cell size if that is larger. So 0 is sea level on a coast, and elsewhere an empty margin."""
MAX_CACHED_SCANS = 4096
"""Results of full-file scans, each of a few bytes. A mosaic needs at least one for each tile."""

_SAMPLE_WINDOW_SIZE = 256
_SCAN_BLOCK_CELLS = 2**22
_MIN_SCAN_BLOCK_HEIGHT = 512
_MAX_SCAN_BLOCK_WIDTH = 2**16
_MAX_LISTED_BANDS = 20


@dataclass(frozen=True)
class RasterBand:
    """A band whose rows are read from north to south, whatever their order in the file."""

    file: DataFile
    gdal_path: str
    digest: str
    band: int
    """The band number, from 1."""
    crs: str | None
    transform: Affine
    shape: Shape
    is_south_up: bool
    """Whether the file's rows must be reversed. `transform` describes the reversed rows."""
    nodata: tuple[float, ...]
    """Stored values that the file or the study declares as nodata."""
    nodata_candidates: tuple[float, ...]
    """Stored values that are nodata if they are isolated from the file's other values."""
    scale: float
    offset: float
    valid_range: tuple[float, float] = (-MAX_VALID_MAGNITUDE, MAX_VALID_MAGNITUDE)
    """Values outside this range, after `scale` and `offset`, are nodata."""

    @property
    def path(self) -> Path:
        return self.file.path

    @property
    def resolution_m(self) -> float:
        """The longer side of a cell in metres; for degrees, as at the equator."""
        a, b, _, d, e, _ = self.transform[:6]
        unit = METRES_PER_DEGREE if is_geographic(self.crs) else get_metres_per_unit(self.crs)
        return unit * max(math.hypot(a, d), math.hypot(b, e))

    def open_dataset(self) -> AbstractContextManager[rasterio.DatasetReader]:
        return open_raster_dataset(self.path, self.gdal_path)

    def read(self, window: Window) -> np.ndarray:
        """Read `window`, which must be inside the raster."""
        with open_cached_dataset(self.path, self.gdal_path, self.digest, owner=self) as dataset:
            return self.read_from(dataset, window)

    def read_from(self, dataset: rasterio.DatasetReader, window: Window) -> np.ndarray:
        """Read `window` from `dataset`, an open handle of this band's file."""
        return self._mask_and_scale(self._read_raw(dataset, window))

    def iter_blocks(self) -> Iterator[np.ndarray]:
        """Yield the full band in blocks of bounded size."""
        return map(self._mask_and_scale, self._iter_raw_blocks())

    def sample_masked_values(self) -> list[float]:
        """Return the undeclared nodata values in the corners and centre of the raster.

        Reading the corners also detects a truncated file.
        """
        height = min(self.shape[0], _SAMPLE_WINDOW_SIZE)
        width = min(self.shape[1], _SAMPLE_WINDOW_SIZE)
        last_row = self.shape[0] - height
        last_col = self.shape[1] - width
        origins = {(row, col) for row in (0, last_row) for col in (0, last_col)}
        origins.add((last_row // 2, last_col // 2))
        windows = [Window(row, col, height, width) for row, col in sorted(origins)]
        with self.open_dataset() as dataset:
            raw_values = np.array([self._read_raw(dataset, window) for window in windows])
        is_undeclared = np.isnan(self._mask_and_scale(raw_values.copy())) & ~np.isnan(raw_values)
        return np.unique(raw_values[is_undeclared]).tolist()

    def _iter_raw_blocks(self) -> Iterator[np.ndarray]:
        block_height = max(_SCAN_BLOCK_CELLS // self.shape[1], _MIN_SCAN_BLOCK_HEIGHT)
        for window in split_into_tiles(self.shape, (block_height, _MAX_SCAN_BLOCK_WIDTH)):
            # Closing the dataset after each block frees GDAL's cache.
            with self.open_dataset() as dataset:
                values = self._read_raw(dataset, window)
            yield values

    def _to_file_window(self, window: Window) -> tuple[tuple[int, int], tuple[int, int]]:
        """Return the ranges of rows and columns in the file that `window` covers."""
        row = self.shape[0] - window.row - window.height if self.is_south_up else window.row
        return (row, row + window.height), (window.col, window.col + window.width)

    def _read_raw(self, dataset: rasterio.DatasetReader, window: Window) -> np.ndarray:
        """Read the unscaled values of `window`, with declared nodata as NaN."""
        file_window = self._to_file_window(window)
        values = dataset.read(self.band, window=file_window, out_dtype=np.float32)
        if MaskFlags.per_dataset in dataset.mask_flag_enums[self.band - 1]:
            values[dataset.read_masks(self.band, window=file_window) == 0] = np.nan
        for nodata in self.nodata:
            # A value near the float limits may not survive conversion to float32.
            if nodata < -MAX_VALID_MAGNITUDE:
                is_nodata = values < -MAX_VALID_MAGNITUDE
            elif nodata > MAX_VALID_MAGNITUDE:
                is_nodata = values > MAX_VALID_MAGNITUDE
            else:
                is_nodata = values == nodata
            if is_nodata.any():
                np.copyto(values, np.nan, where=is_nodata)
        return values[::-1] if self.is_south_up else values

    def _mask_and_scale(self, values: np.ndarray) -> np.ndarray:
        """Set undeclared nodata in `values` to NaN in place, and return the scaled values."""
        lower, upper = sorted((limit - self.offset) / self.scale for limit in self.valid_range)
        min_value = np.fmin.reduce(values, axis=None)
        max_value = np.fmax.reduce(values, axis=None)
        if min_value < lower or max_value > upper:
            values[(values < lower) | (values > upper)] = np.nan
        for candidate in np.array(self.nodata_candidates, np.float32):
            if not min_value <= candidate <= max_value:
                continue
            is_candidate = values == candidate
            # The cache key is a copy, since caching `self` would keep its dataset open.
            if is_candidate.any() and not _is_valid_value(replace(self), float(candidate)):
                values[is_candidate] = np.nan
        if self.scale != 1 or self.offset != 0:
            values = values * np.float32(self.scale) + np.float32(self.offset)
        return values


@lru_cache(maxsize=MAX_CACHED_SCANS)
def _is_valid_value(band: RasterBand, candidate: float) -> bool:
    """Scan `band` to decide whether `candidate` is a measurement rather than a nodata sentinel."""
    lower, upper = _get_neighbouring_range(band, candidate)
    sentinels = np.array(band.nodata_candidates, np.float32)
    has_other_nonzero_values = False
    for values in band._iter_raw_blocks():
        is_other = values != candidate
        neighbours = values[(values >= lower) & (values <= upper) & is_other]
        if not np.isin(neighbours, sentinels).all():
            return True
        if not has_other_nonzero_values:
            has_other_nonzero_values = bool(((np.abs(values) > 0) & is_other).any())
    # A DEM that is all sea, or a mask of 0 and 255.
    return candidate in (0, 255) and not has_other_nonzero_values


def _get_neighbouring_range(band: RasterBand, candidate: float) -> tuple[float, float]:
    """Return the range of stored values whose presence shows that `candidate` is valid."""
    if candidate in ELEVATION_NODATA_CANDIDATES:
        tolerance = max(ELEVATION_TOLERANCE_M, band.transform.a) / band.scale
        limits = (candidate - tolerance, candidate + tolerance)
    elif candidate < 0:
        # Earlier resampling blends a negative sentinel towards zero, so only lower values count.
        limits = ((1 + SENTINEL_TOLERANCE) * candidate, candidate)
    else:
        limits = ((1 - SENTINEL_TOLERANCE) * candidate, (1 + SENTINEL_TOLERANCE) * candidate)
    return min(limits), max(limits)


def open_source_bands(source: Source) -> list[RasterBand]:
    """Return the selected band of each file of `source`."""
    data_format = detect_format(source)
    if data_format != "raster":
        raise InputError(
            f"{source.name}: expected a raster, got a {data_format} file. Set path to a raster or, "
            'for a factor, set kind to "categorical", "distance", "density" or "interpolated".',
            code="raster-required",
        )
    bands = []
    for path in source.paths:
        # SAGA users name the header file, whose text GDAL would read as the values.
        data_path = path.with_suffix(".sdat") if path.suffix.lower() == ".sgrd" else path
        digest = compute_digest(Source(path=data_path))
        bands.append(open_raster_band(*locate_raster(data_path, source.layer), source, digest))
    return bands


def open_raster_band(file: DataFile, gdal_path: str, source: Source, digest: str) -> RasterBand:
    """Describe a band of `file`, whose content has `digest`, with the read options of `source`."""
    path = file.path
    with (
        warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning),
        open_raster_dataset(path, gdal_path) as dataset,
    ):
        band_number = _select_band_number(dataset, source)
        _validate_dataset(dataset, path)
        band_index = band_number - 1
        transform, file_crs = read_georeference(dataset, file)
        is_south_up = transform.e > 0
        if is_south_up:
            transform = transform @ Affine(1, 0, 0, 0, -1, dataset.height)
        declared_nodata = (dataset.nodatavals[band_index], source.nodata)
        dtype = dataset.dtypes[band_index]
        return RasterBand(
            file=file,
            gdal_path=gdal_path,
            digest=digest,
            band=band_number,
            crs=parse_crs(source.crs or file_crs, path.name),
            transform=transform,
            shape=dataset.shape,
            is_south_up=is_south_up,
            nodata=tuple(
                value for value in declared_nodata if value is not None and not np.isnan(value)
            ),
            nodata_candidates=BYTE_NODATA_CANDIDATES.get(dtype, NODATA_CANDIDATES),
            scale=source.scale or dataset.scales[band_index] or 1.0,
            offset=dataset.offsets[band_index] if source.offset is None else source.offset,
        )


def _validate_dataset(dataset: rasterio.DatasetReader, path: Path) -> None:
    if dataset.transform.is_identity or dataset.transform.is_degenerate:
        raise InputError(
            f"{path}: the raster is not georeferenced. Export it as a GeoTIFF with coordinates.",
            code="not-georeferenced",
        )
    if dataset.driver == "ENVI" and dataset.name == str(path):
        # GDAL reads the missing cells of a truncated file as 0.
        bytes_per_cell = sum(np.dtype(dtype).itemsize for dtype in dataset.dtypes)
        if path.stat().st_size < bytes_per_cell * dataset.width * dataset.height:
            raise RasterioError("it is shorter than its header declares")


def _select_band_number(dataset: rasterio.DatasetReader, source: Source) -> int:
    """Return the number of the band that `source.band` names, or of the only data band."""
    names = [name or str(number) for number, name in enumerate(dataset.descriptions, 1)]
    if not names:
        raise InputError(
            f"{source.name}: the file contains no raster band. Export it as a GeoTIFF.",
            code="raster-required",
        )
    if source.band is None:
        data_band_count = sum(colour.name != "alpha" for colour in dataset.colorinterp)
        if data_band_count > 1:
            raise InputError(
                f"{source.name}: the raster has {len(names)} bands "
                f"({', '.join(names[:_MAX_LISTED_BANDS])}). Select one, as in band = 1.",
                code="ambiguous-band",
            )
        return 1
    requested_band = str(source.band)
    for number, name in enumerate(names, 1):
        if requested_band.lower() in (str(number), name.lower()):
            return number
    raise InputError(
        f"{source.name}: no band {requested_band}. {format_suggestion(requested_band, names)}",
        code="unknown-band",
    )

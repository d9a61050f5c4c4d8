"""Rasters whose bands are time steps: their dates and units, and weighted sums of them."""

import re
from dataclasses import dataclass
from typing import NamedTuple

import cftime
import numpy as np
import rasterio

from landslip.engine.grid import Window
from landslip.errors import InputError
from landslip.io.raster_band import RasterBand
from landslip.io.rasters import UNSPECIFIED_UNITS

MIN_POSITIVE_SENTINEL = 9999
_MAX_CELLS_PER_READ = 2**24


class BandMetadata(NamedTuple):
    """The description of all bands of one raster."""

    unit: str
    descriptions: list[str]
    years: np.ndarray | None
    """The year of each band, if the file has a time axis."""
    step_days: float | None
    """The interval between bands, if the time axis has at least two steps."""


@dataclass(frozen=True)
class WeightedSumBand(RasterBand):
    """The sum of several bands of non-negative amounts, and nodata where any of them is."""

    band_numbers: tuple[int, ...] = ()
    weights: tuple[float, ...] = ()

    def read_from(self, dataset: rasterio.DatasetReader, window: Window) -> np.ndarray:
        file_window = self._to_file_window(window)
        sentinels = [value for value in self.nodata_candidates if value >= MIN_POSITIVE_SENTINEL]
        nodata_values = np.array([*self.nodata, *sentinels]).astype(np.float32)
        total = np.zeros(window.shape)
        bands_per_read = max(_MAX_CELLS_PER_READ // max(window.size, 1), 1)
        for start in range(0, len(self.band_numbers), bands_per_read):
            batch = slice(start, start + bands_per_read)
            stored = dataset.read(self.band_numbers[batch], window=file_window, out_dtype="float32")
            values = stored * np.float32(self.scale) + np.float32(self.offset)
            # Packing into integers can leave a dry step slightly below zero.
            is_valid = (values > -abs(self.scale) / 2) & (values <= self.valid_range[1])
            values[~is_valid | np.isin(stored, nodata_values)] = np.nan
            total += np.tensordot(self.weights[batch], np.maximum(values, 0), axes=1)
        return (total[::-1] if self.is_south_up else total).astype(np.float32)


def read_band_metadata(band: RasterBand) -> BandMetadata:
    """Describe the bands of the raster that `band` belongs to."""
    with band.open_dataset() as dataset:
        file_tags = dataset.tags()
        tags = {key.lower(): value for key, value in (file_tags | dataset.tags(band.band)).items()}
        unit = dataset.units[band.band - 1] or tags.get("units") or tags.get("unit") or ""
        descriptions = [
            description or ""
            for description, colour in zip(dataset.descriptions, dataset.colorinterp, strict=True)
            if colour.name != "alpha"
        ]
    if unit.strip().lower() in UNSPECIFIED_UNITS:
        unit = ""
    dates = _decode_time_axis(file_tags, band.path.name)
    if dates is None or len(dates) != len(descriptions):
        return BandMetadata(unit, descriptions, None, None)
    step_days = None
    if len(dates) > 1:
        step_days = float(np.median([step.total_seconds() for step in np.diff(dates)])) / 86_400
    return BandMetadata(unit, descriptions, np.array([date.year for date in dates]), step_days)


def _decode_time_axis(tags: dict[str, str], name: str) -> np.ndarray | None:
    """Return the dates of the CF time dimension in GDAL's NetCDF `tags`, if there is one."""
    for dimension in re.findall(r"[^{},]+", tags.get("NETCDF_DIM_EXTRA", "")):
        units = tags.get(f"{dimension}#units", "")
        if " since " not in units:
            continue
        values = np.array(tags[f"NETCDF_DIM_{dimension}_VALUES"].strip("{}").split(","), float)
        calendar = tags.get(f"{dimension}#calendar", "standard").lower()
        units = re.sub(r"(since \d+-\d+)$", r"\1-01", units)  # cftime requires a day.
        if units.startswith("year"):
            values = 12 * values
            units = re.sub(r"^years?", "months", units)
        if units.startswith("month"):
            calendar = "360_day"  # The only calendar in which a month has a fixed length.
        try:
            return cftime.num2date(values, units, calendar)
        except (ValueError, OverflowError) as error:
            raise InputError(
                f"{name}: the time axis ('{units}') cannot be decoded ({error}). Correct its "
                "units, or export the annual total as a GeoTIFF.",
                code="time-axis-invalid",
            ) from None
    return None

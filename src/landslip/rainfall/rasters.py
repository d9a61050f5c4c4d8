"""Rainfall rasters as totals in mm: one map, twelve months, or a time series."""

import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from landslip.diagnostics import Diagnostics
from landslip.engine.grid import Grid, Window
from landslip.engine.layer_ops import WeightedSumLayer
from landslip.engine.layers import Layer
from landslip.errors import InputError
from landslip.io.formats import MAX_VALID_MAGNITUDE
from landslip.io.rainfall_units import DAYS_PER_YEAR, RainfallUnit, parse_rainfall_unit
from landslip.io.raster_band import RasterBand, open_source_bands
from landslip.io.raster_series import WeightedSumBand, read_band_metadata
from landslip.io.rasters import align_bands, group_by_footprint
from landslip.io.resampling import LINEAR
from landslip.io.tabular.dates import YEAR_IN_NAME_PATTERN
from landslip.rainfall.plausibility import check_annual_totals
from landslip.study.source import Source

MONTH_COUNT = 12
MONTH_DAYS = (31, 28.25, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31)
MIN_COMPLETE_YEAR_DAYS = 358
MAX_YEAR_DAYS = 372
"""Twelve steps of 31 days, the median length of a month."""
SAMPLE_WINDOW_SIZE = 16


class TimeStep(NamedTuple):
    """One band of one file."""

    file_index: int
    band_number: int
    label: str
    unit: RainfallUnit | None
    year: int | None
    days: float | None


def open_rainfall_layer(
    source: Source, year: int | None, grid: Grid, diagnostics: Diagnostics
) -> Layer:
    """Return the rainfall of the raster `source` on `grid`, in mm.

    Twelve bands or files are summed as months. A time series gives the total of `year`, or else
    the mean of its complete years. Negative values are nodata.
    """
    bands = open_source_bands(source.model_copy(update={"band": source.band or 1}))
    bands = [replace(band, valid_range=(0, MAX_VALID_MAGNITUDE)) for band in bands]
    tiles = [_sum_steps(files, source, year, diagnostics) for files in group_by_footprint(bands)]
    if all(len(terms) == 1 for terms in tiles):
        layer = align_bands([terms[0] for terms in tiles], grid, LINEAR, source.name, diagnostics)
    elif len({len(terms) for terms in tiles}) == 1:
        layers = tuple(
            align_bands(list(term_tiles), grid, LINEAR, source.name, diagnostics)
            for term_tiles in zip(*tiles, strict=True)
        )
        layer = WeightedSumLayer(layers, (1.0,) * len(layers))
    else:
        raise InputError(
            f"{source.name}: the files differ in extent or resolution, but some coincide. List "
            "either tiles of one map, or twelve months on the same grid.",
            code="rainfall-steps-ambiguous",
        )
    check_annual_totals(_sample_values(layer, grid), source, diagnostics)
    return layer


def _sum_steps(
    files: list[RasterBand], source: Source, year: int | None, diagnostics: Diagnostics
) -> list[RasterBand]:
    """Return a band for each of the coincident `files` that is used, which sum to the total."""
    steps = [step for index, band in enumerate(files) for step in _list_steps(index, band, source)]
    if len(steps) == 1:
        weights = [_convert_to_mm(steps[0], steps[0].days or DAYS_PER_YEAR)]
    elif all(step.year is not None for step in steps) and _has_known_intervals(steps):
        weights = _weight_series(steps, year, source.name, diagnostics)
    else:
        weights = _weight_months(steps, source.name, diagnostics)
    if _convert_to_mm(steps[0], DAYS_PER_YEAR / MONTH_COUNT) != 1 and weights[0] != 1:
        diagnostics.add_note(
            "rainfall-unit-converted",
            f"{source.name}: values in '{read_band_metadata(files[0]).unit}' were converted to "
            "totals in mm.",
        )

    terms: list[RasterBand] = []
    for index, band in enumerate(files):
        weight_by_band = {
            step.band_number: weight
            for step, weight in zip(steps, weights, strict=True)
            if step.file_index == index and weight
        }
        if len(weight_by_band) == 1:
            ((number, weight),) = weight_by_band.items()
            scale, offset = band.scale * weight, band.offset * weight
            terms.append(replace(band, band=number, scale=scale, offset=offset))
        elif weight_by_band:
            terms.append(
                WeightedSumBand(
                    **vars(band),
                    band_numbers=tuple(weight_by_band),
                    weights=tuple(weight_by_band.values()),
                )
            )
    return terms


def _list_steps(file_index: int, band: RasterBand, source: Source) -> list[TimeStep]:
    """Return the steps in the file of `band`: all of its bands, unless `source.band` is set."""
    metadata = read_band_metadata(band)
    unit = parse_rainfall_unit(metadata.unit) if metadata.unit else None
    if metadata.unit and unit is None and source.scale is None:
        raise InputError(
            f"{band.path.name}: the rainfall unit '{metadata.unit}' is not recognised. Set scale "
            "to the factor that converts each value to mm; scale = 1 if they are in mm.",
            code="rainfall-unit-unknown",
        )
    if source.scale is not None:  # The user's factor replaces the file's unit.
        unit = None
    band_numbers = [band.band] if source.band else range(1, len(metadata.descriptions) + 1)
    return [
        TimeStep(
            file_index,
            number,
            metadata.descriptions[number - 1] or band.path.stem,
            unit,
            None if metadata.years is None else int(metadata.years[number - 1]),
            metadata.step_days,
        )
        for number in band_numbers
    ]


def _has_known_intervals(steps: list[TimeStep]) -> bool:
    return all(step.days and step.days > 0 for step in steps)


def _convert_to_mm(step: TimeStep, days: float) -> float:
    """Return the factor from a value of `step` to its total in mm over `days`."""
    return float(step.unit.to_mm(days)) if step.unit else 1.0


def _weight_months(steps: list[TimeStep], name: str, diagnostics: Diagnostics) -> list[float]:
    """Return the weights that sum `steps`, which have no time axis, as twelve months."""
    years = {step.year or tuple(re.findall(YEAR_IN_NAME_PATTERN, step.label)) for step in steps}
    # Twelve months span at most two years, whereas twelve annual maps name twelve.
    if len(steps) != MONTH_COUNT or len(years) > 2:
        raise InputError(
            f"{name}: it has {len(steps)} bands or files of the same extent, which are not the "
            "twelve months of a year. Select one with band = 1, or give each year's file under "
            'its date, as in path = { 2010 = "...", 2020 = "..." }.',
            code="rainfall-steps-ambiguous",
        )
    diagnostics.add_note(
        "rainfall-months-summed", f"{name}: twelve monthly rasters were summed to an annual total."
    )
    return [_convert_to_mm(step, days) for step, days in zip(steps, MONTH_DAYS, strict=True)]


def _weight_series(
    steps: list[TimeStep], year: int | None, name: str, diagnostics: Diagnostics
) -> list[float]:
    """Return the weights of `steps` for the total of `year`, or the mean of complete years."""
    years = np.array([step.year for step in steps])
    days = np.array([step.days for step in steps])
    if MIN_COMPLETE_YEAR_DAYS <= days.sum() <= MAX_YEAR_DAYS:
        years[:] = year or years[-1]  # One year or a climatology, which may start in any month.
    days_by_year = {int(value): days[years == value].sum() for value in np.unique(years)}
    if max(days_by_year.values()) > MAX_YEAR_DAYS:
        raise InputError(
            f"{name}: the time steps overlap, or are longer than a year. List each period once, "
            "or select one band.",
            code="rainfall-steps-ambiguous",
        )
    complete_years = [key for key, total in days_by_year.items() if total >= MIN_COMPLETE_YEAR_DAYS]
    used_years = [key for key in complete_years if year in (None, key)]
    if not used_years:
        raise InputError(
            f"{name}: the series, from {years.min()} to {years.max()}, does not cover "
            f"{f'all of {year}' if year else 'a complete year'}. Add the missing steps, or select "
            "one with band = 1.",
            code="rainfall-year-incomplete",
        )
    diagnostics.add_note(
        "rainfall-series-summed",
        f"{name}: the time steps were summed to the mean annual total of {len(used_years)} "
        f"complete years ({used_years[0]} to {used_years[-1]}).",
    )
    weights = []
    for step, step_year, step_days in zip(steps, years, days, strict=True):
        # Rescaled, since the median interval of months is 31 days, or 30 in some calendars.
        duration = step_days * DAYS_PER_YEAR / days_by_year[step_year]
        is_used = step_year in used_years
        weights.append(_convert_to_mm(step, duration) / len(used_years) if is_used else 0.0)
    return weights


def _sample_values(layer: Layer, grid: Grid) -> np.ndarray:
    """Return the valid values in small windows at the corners and centre of `grid`."""
    positions = [(0, 0), (0, 1), (0.5, 0.5), (1, 0), (1, 1)]
    centres = [Window(int(y * grid.height), int(x * grid.width), 0, 0) for y, x in positions]
    windows = [centre.pad(SAMPLE_WINDOW_SIZE).intersect(grid.window) for centre in centres]
    values = np.concatenate([layer.read(window).ravel() for window in windows])
    return values[~np.isnan(values)]

"""Convert raw gauge readings to totals in mm: the time step, missing-value codes and units."""

import re
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from landslip.diagnostics import Diagnostics
from landslip.errors import InputError
from landslip.io.rainfall_units import DAYS_PER_YEAR, RainfallUnit
from landslip.study.source import Source

TimeStep = Literal["day", "month", "year"]

GAUGE_COLUMNS = ["x", "y"]
READING_KEY_COLUMNS = [*GAUGE_COLUMNS, "year", "month", "day"]
DAYS_PER_MONTH = pd.Series([31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31], index=range(1, 13))
NODATA_VALUES = (999.9, 999.99, 9999, 9999.9, 99999)
MAX_TOTAL_MM = {"day": 2000, "month": 10_000}
"""Above the world records."""
MIN_REPEATED_DATE_FRACTION = 0.25
MAX_MEAN_VALUES_PER_DATE = 1.5
MAX_DRY_MONTH_MM = 10
CODE_NEIGHBOURHOOD = 0.1
MIN_CODE_FREQUENCY_RATIO = 3


@dataclass(frozen=True, eq=False)
class GaugeSeries:
    """Rainfall totals in mm, one for each gauge and date."""

    readings: pd.DataFrame
    """Columns: x, y, value, year, month and day. An unknown date component is 0."""
    time_step: TimeStep | None
    """None if each gauge has a single total."""


def build_gauge_series(
    readings: pd.DataFrame, unit: RainfallUnit, source: Source, diagnostics: Diagnostics
) -> GaugeSeries:
    """Clean `readings`, which are in `unit` and have a column `is_dash` beside the usual ones."""
    readings = readings.reset_index(drop=True)
    dates = readings.drop_duplicates(READING_KEY_COLUMNS)
    time_step = _infer_time_step(dates) if dates.duplicated(GAUGE_COLUMNS).any() else None
    is_code = _mark_nodata_codes(readings["value"], time_step)
    _report_missing(readings["value"][is_code], "missing-value codes", source, diagnostics)
    readings = readings.assign(value=readings["value"].mask(is_code)).drop_duplicates()
    _validate_unique_dates(readings.dropna(), source)
    if time_step:
        readings = _select_dated_readings(readings, time_step, source, diagnostics)

    values = _convert_to_mm(readings, time_step, unit, source, diagnostics)
    is_impossible = values >= MAX_TOTAL_MM.get(time_step or "", np.inf)
    _report_missing(readings["value"][is_impossible], "above world records", source, diagnostics)
    readings = readings.assign(value=values.mask(is_impossible))
    if source.dash == "zero":
        readings.loc[readings["is_dash"], "value"] = 0
    elif source.dash is None and time_step in ("day", "month"):
        _reject_ambiguous_dashes(readings, time_step, source)

    if time_step:
        readings = readings.groupby(READING_KEY_COLUMNS, as_index=False)["value"].mean()
    return GaugeSeries(readings[[*READING_KEY_COLUMNS, "value"]], time_step)


def count_month_days(readings: pd.DataFrame) -> pd.Series:
    """Return the length of the month of each of `readings`. An unknown year is not a leap year."""
    years = readings["year"]
    is_leap_year = (years > 0) & (years % 4 == 0) & ((years % 100 != 0) | (years % 400 == 0))
    return readings["month"].map(DAYS_PER_MONTH) + (is_leap_year & (readings["month"] == 2))


def _infer_time_step(dates: pd.DataFrame) -> TimeStep:
    """Infer the step from the spacing, since monthly and annual totals may carry a full date."""
    if dates.duplicated([*GAUGE_COLUMNS, "year", "month"]).mean() > MIN_REPEATED_DATE_FRACTION:
        return "day"
    if dates.duplicated([*GAUGE_COLUMNS, "year"]).mean() > MIN_REPEATED_DATE_FRACTION:
        return "month"
    return "year"


def _mark_nodata_codes(values: pd.Series, time_step: TimeStep | None) -> pd.Series:
    """Mark negative values, NODATA_VALUES, and runs of 7s, 8s or 9s that stand out."""
    is_code = (values < 0) | values.isin(NODATA_VALUES)
    counts = values[~is_code].value_counts()
    for value, count in counts[counts.index >= 88].items():
        digits = f"{value:.10g}".replace(".", "")
        if not re.fullmatch("7{3,}|8{3,}|9{3,}", digits):
            continue
        others = counts.drop(value)
        if time_step in ("day", "month"):
            # A measurement is about as frequent as the values beside it.
            neighbours = others[abs(others.index - value) <= CODE_NEIGHBOURHOOD * value]
            is_frequent = count > MIN_CODE_FREQUENCY_RATIO * neighbours.to_numpy().max(initial=0)
            stands_out = is_frequent and (len(digits) > 3 or count >= MIN_CODE_FREQUENCY_RATIO)
        else:
            stands_out = value > 2 * others.index.max() or value < others.index.min() / 4
        if stands_out:
            is_code |= values == value
    return is_code


def _report_missing(
    values: pd.Series, description: str, source: Source, diagnostics: Diagnostics
) -> None:
    if len(values):
        examples = ", ".join(f"{value:g}" for value in values.value_counts().index[:5])
        diagnostics.add_note(
            "gauge-nodata",
            f"{source.name}: {len(values):,} readings are {description} ({examples}), and are "
            "treated as missing.",
        )


def _validate_unique_dates(readings: pd.DataFrame, source: Source) -> None:
    """Reject sub-daily or undated series. Occasional duplicates are averaged later."""
    dates = readings.groupby(READING_KEY_COLUMNS)["value"].agg(["size", "max"])
    # The readings of a dry day are all equal, so only wet days show several steps.
    value_counts = dates["size"][dates["max"] > 0]
    if len(value_counts) > 2 and value_counts.mean() > MAX_MEAN_VALUES_PER_DATE:
        raise InputError(
            f"{source.name}: the gauges have several values per date, or no dates. Provide one "
            "total per day, month or year, with a column named date, or year, month and day; or "
            "select one variable with `where`.",
            code="gauge-duplicate-dates",
        )


def _select_dated_readings(
    readings: pd.DataFrame, time_step: TimeStep, source: Source, diagnostics: Diagnostics
) -> pd.DataFrame:
    """Drop undated readings, and a yearbook's cells for dates such as 30 February."""
    is_dated = readings[time_step] > 0
    if time_step != "year":
        is_dated &= readings["day"] <= count_month_days(readings)
    if undated_count := (~is_dated & (readings["value"] > 0)).sum():
        diagnostics.add_note(
            "gauge-readings-undated",
            f"{source.name}: {undated_count:,} readings have no valid date, and are ignored.",
        )
    return readings[is_dated]


def _convert_to_mm(
    readings: pd.DataFrame,
    time_step: TimeStep | None,
    unit: RainfallUnit,
    source: Source,
    diagnostics: Diagnostics,
) -> pd.Series:
    """Return the total over each time step. `source.scale` overrides `unit`."""
    values = readings["value"] + 0.0
    if source.scale is not None or source.offset is not None:
        return values * (source.scale or 1) + (source.offset or 0)
    if unit.period == (time_step or "year"):
        unit = RainfallUnit(unit.depth_mm)
    if unit == RainfallUnit():
        return values
    if unit.period in ("month", "year") and time_step in ("day", "month"):
        raise InputError(
            f"{source.name}: the unit {unit} is ambiguous for one reading per {time_step}. Set "
            f"`scale` to the mm per {time_step} that a value of 1 stands for.",
            code="rainfall-unit-ambiguous",
        )
    diagnostics.add_note(
        "rainfall-unit-converted", f"{source.name}: values were converted from {unit} to mm."
    )
    if time_step == "month":
        return values * unit.to_mm(count_month_days(readings))
    return values * unit.to_mm(1 if time_step == "day" else DAYS_PER_YEAR)


def _reject_ambiguous_dashes(readings: pd.DataFrame, time_step: TimeStep, source: Source) -> None:
    """Reject dashes that may mean "no rain": those that outnumber a gauge's zeros."""
    if not readings["is_dash"].any():
        return
    gauges = [readings[name] for name in GAUGE_COLUMNS]
    # A month of dashes in a daily series, or a year of them in a monthly one, is a gap.
    spans = [readings["year"], readings["month"]] if time_step == "day" else [readings["year"]]
    has_readings = readings["value"].groupby([*gauges, *spans]).transform("count") > 0
    dash_counts = (readings["is_dash"] & has_readings).groupby(gauges).sum()
    is_ambiguous = dash_counts > (readings["value"] == 0).groupby(gauges).sum()
    if time_step == "month":
        is_ambiguous &= readings["value"].groupby(gauges).min() < MAX_DRY_MONTH_MM
    if is_ambiguous.any():
        raise InputError(
            f"{source.name}: {dash_counts[is_ambiguous].sum():,} readings are a dash, which may "
            'mean no rain or no observation. Set dash = "zero" or dash = "missing".',
            code="gauge-dash-ambiguous",
        )

"""Convert a gauge series to annual totals that are not biased by gaps."""

import calendar

import numpy as np
import pandas as pd

from landslip.diagnostics import Diagnostics
from landslip.errors import InputError
from landslip.io.rainfall_units import MIN_MONTH_COVERAGE
from landslip.rainfall.series import (
    DAYS_PER_MONTH,
    GAUGE_COLUMNS,
    GaugeSeries,
    TimeStep,
    count_month_days,
)

MIN_DAILY_READING_COUNT = 15
"""For one calendar month at one gauge, over all years."""
MIN_MONTH_COUNT = 9
MIN_OBSERVED_FRACTION = 0.6
"""The fraction of the annual rainfall that must fall in the months that a gauge observed."""
MIN_COMPLETE_MONTH_DAYS = 27
MAX_MULTI_DAY_STEPS_PER_MONTH = 7
"""Covers five-day, weekly and ten-day totals."""
MAX_LISTED_GAUGE_COUNT = 5
PROPORTIONAL_FITTING_ITERATIONS = 200


def compute_annual_totals(
    series: GaugeSeries, year: int | None, source_name: str, diagnostics: Diagnostics
) -> pd.DataFrame:
    """Return x, y and the mean annual total (`value`) of each gauge, for one `year` if given."""
    readings = series.readings
    if series.time_step is None:
        return readings[[*GAUGE_COLUMNS, "value"]]
    if year and readings["year"].any():
        readings = _select_year(readings, year, source_name)
    if series.time_step == "year":
        totals = readings.groupby(GAUGE_COLUMNS)["value"].mean()
    else:
        if series.time_step == "month":
            monthly_totals = _average_monthly_readings(readings)
        else:
            _validate_dry_days(readings, source_name)
            _validate_daily_step(readings, source_name)
            monthly_totals = _aggregate_daily_readings(readings)
        totals = _sum_monthly_totals(monthly_totals, source_name, diagnostics)
    diagnostics.add_note(
        "gauge-annual-totals",
        f"{source_name}: {_describe_series(series.time_step, readings['year'])} were converted to "
        "mean annual totals.",
    )
    return totals.rename("value").reset_index()


def compute_yearly_means(series: GaugeSeries) -> dict[int, float]:
    """Return the gauges' mean total in mm for each year that is complete at one gauge or more.

    Totals are fitted as a gauge effect times a year effect, so a wet gauge that misses a year does
    not make that year look dry. The result is empty for fewer than two complete years.
    """
    totals = _compute_complete_year_totals(series)
    if totals.shape[1] < 2:
        return {}
    is_observed = totals.notna().to_numpy()
    year_effects = np.ones(totals.shape[1])
    gauge_sums = totals.sum(axis=1).to_numpy()
    year_sums = totals.sum(axis=0).to_numpy()
    for _ in range(PROPORTIONAL_FITTING_ITERATIONS):
        gauge_effects = gauge_sums / np.maximum(is_observed @ year_effects, 1e-9)
        year_effects = year_sums / np.maximum(gauge_effects @ is_observed, 1e-9)
    means = gauge_effects.mean() * year_effects
    return {int(year): float(mean) for year, mean in zip(totals.columns, means, strict=True)}


def _compute_complete_year_totals(series: GaugeSeries) -> pd.DataFrame:
    """Return totals with a row per gauge and a column per year; NaN for an incomplete year."""
    readings = series.readings[series.readings["year"] > 0]
    if series.time_step is None or readings.empty:
        return pd.DataFrame()
    year_keys = [*GAUGE_COLUMNS, "year"]
    if series.time_step == "year":
        return readings.groupby(year_keys)["value"].mean().dropna().unstack().sort_index(axis=1)
    by_month = readings.groupby([*year_keys, "month"], as_index=False)["value"]
    months = by_month.agg(["mean", "count"])
    if series.time_step == "day":
        days = count_month_days(months)
        months["mean"] = (months["mean"] * days).where(months["count"] >= MIN_MONTH_COVERAGE * days)
    totals = months.groupby(year_keys)["mean"].sum(min_count=12)
    return totals.dropna().unstack().sort_index(axis=1)


def _describe_series(time_step: TimeStep, years: pd.Series) -> str:
    frequency = {"day": "daily", "month": "monthly", "year": "annual"}[time_step]
    years = years[years > 0]
    if years.empty:
        return f"{frequency} readings"
    if years.nunique() == 1:
        return f"{frequency} readings of {years.min()}"
    return f"{frequency} readings of {years.min()}-{years.max()}"


def _select_year(readings: pd.DataFrame, year: int, source_name: str) -> pd.DataFrame:
    years = readings["year"]
    if not (years == year).any():
        raise InputError(
            f"{source_name}: no readings in {year}; the series covers {years.min()} to "
            f"{years.max()}. Change the year, or set `path` without a year.",
            code="gauge-year-missing",
        )
    return readings[years == year]


def _average_monthly_readings(readings: pd.DataFrame) -> pd.DataFrame:
    """Return mean totals with one row per gauge and one column per calendar month."""
    means = readings.groupby([*GAUGE_COLUMNS, "month"])["value"].mean()
    return means.unstack().reindex(columns=DAYS_PER_MONTH.index)


def _validate_dry_days(readings: pd.DataFrame, source_name: str) -> None:
    """Reject a gauge that has a year or so of incomplete months and never a zero."""
    readings = readings.dropna()
    day_counts = readings.groupby([*GAUGE_COLUMNS, "year", "month"]).size().groupby(GAUGE_COLUMNS)
    has_no_zeros = readings.groupby(GAUGE_COLUMNS)["value"].min() > 0
    is_sparse = (day_counts.mean() < MIN_COMPLETE_MONTH_DAYS) & (
        day_counts.size() >= MIN_MONTH_COUNT
    )
    if gauge_count := (has_no_zeros & is_sparse).sum():
        raise InputError(
            f"{source_name}: the daily series of {gauge_count} gauges have no zeros, so dry days "
            "cannot be distinguished from gaps. Write 0 for dry days.",
            code="gauge-dry-days-missing",
        )


def _validate_daily_step(readings: pd.DataFrame, source_name: str) -> None:
    """Reject totals of several days, which would be taken for single days between gaps."""
    day_counts = readings.dropna().groupby([*GAUGE_COLUMNS, "year", "month"]).size()
    gauges = day_counts.groupby(GAUGE_COLUMNS).agg(["max", "size"])
    is_multi_day = (gauges["max"] <= MAX_MULTI_DAY_STEPS_PER_MONTH) & (
        gauges["size"] >= MIN_MONTH_COUNT
    )
    if gauge_count := is_multi_day.sum():
        raise InputError(
            f"{source_name}: {gauge_count} gauges never have more than "
            f"{MAX_MULTI_DAY_STEPS_PER_MONTH} readings in a month, so these are not daily totals. "
            "Provide one total per day, month or year, or exclude those gauges with `where`.",
            code="gauge-time-step-unsupported",
        )


def _aggregate_daily_readings(readings: pd.DataFrame) -> pd.DataFrame:
    """Return mean totals by gauge and calendar month; NaN below MIN_DAILY_READING_COUNT."""
    by_month = readings.groupby([*GAUGE_COLUMNS, "month"])["value"]
    daily_means = by_month.mean().where(by_month.count() >= MIN_DAILY_READING_COUNT).unstack()
    mean_month_days = DAYS_PER_MONTH.astype(float)
    mean_month_days[2] += np.mean([calendar.isleap(year) for year in readings["year"].unique()])
    return daily_means.reindex(columns=DAYS_PER_MONTH.index) * mean_month_days


def _sum_monthly_totals(
    monthly_totals: pd.DataFrame, source_name: str, diagnostics: Diagnostics
) -> pd.Series:
    """Return annual totals, imputing missing months from the other gauges' seasonal cycle."""
    complete_gauges = monthly_totals.dropna()
    seasonal_cycle = (complete_gauges if len(complete_gauges) else monthly_totals).mean()
    if seasonal_cycle.isna().any():
        raise InputError(
            f"{source_name}: no gauge has enough readings in month "
            f"{seasonal_cycle.isna().idxmax()}, so annual totals cannot be computed. Provide "
            "complete years of daily or monthly readings, or one value per gauge. If a dash "
            'means no rain, set dash = "zero".',
            code="gauge-month-missing",
        )
    unobserved_rainfall = (monthly_totals.isna() * seasonal_cycle).sum(axis=1)
    observed_fraction = 1 - unobserved_rainfall / max(seasonal_cycle.sum(), 1e-9)
    has_enough_months = monthly_totals.count(axis=1) >= MIN_MONTH_COUNT
    is_usable = has_enough_months & (observed_fraction >= MIN_OBSERVED_FRACTION)
    if imputed_count := is_usable.sum() - len(complete_gauges):
        diagnostics.add_note(
            "gauge-months-imputed",
            f"{source_name}: missing months at {imputed_count} gauges were imputed from the "
            "seasonal cycle of the other gauges.",
        )
    if not is_usable.all():
        excluded = monthly_totals.index[~is_usable]
        coordinates = "; ".join(f"{x:.0f}, {y:.0f}" for x, y in excluded[:MAX_LISTED_GAUGE_COUNT])
        diagnostics.add_note(
            "gauges-incomplete",
            f"{source_name}: {len(excluded)} gauges with too many missing months were excluded "
            f"({coordinates}).",
        )
    return (monthly_totals.sum(axis=1) / observed_fraction)[is_usable]

import numpy as np
import pandas as pd
import pytest
from affine import Affine
from assertions import raises_code
from pyproj import CRS

from landslip.conditioning.sources import plan_rain
from landslip.diagnostics import Diagnostics
from landslip.engine.grid import Grid
from landslip.io.rainfall_units import RainfallUnit, find_rainfall_units, parse_rainfall_unit
from landslip.rainfall.gauges import read_gauge_series
from landslip.rainfall.plausibility import check_annual_totals, check_gauge_outliers
from landslip.rainfall.totals import compute_annual_totals, compute_yearly_means
from landslip.study.schema import Rainfall
from landslip.study.source import Source

GRID = Grid(CRS(32649).to_wkt(), Affine(100, 0, 200_000, 0, -100, 1_700_000), 100, 100)
GAUGES = pd.DataFrame(
    {"station": list("ABC"), "x": [201_000, 203_000, 205_000], "y": [1_695_000] * 3}
)
MONTH_NAMES = {
    "french": "janv. févr. mars avr. mai juin juil. août sept. oct. nov. déc.",
    "indonesian": "Jan Feb Mar Apr Mei Jun Jul Agu Sep Okt Nov Des",
    "old indonesian": "Jan Peb Mar Apr Mei Jun Jul Ags Sep Okt Nop Des",
    "chinese": " ".join(f"{month}月" for month in range(1, 13)),
    "roman": "I II III IV V VI VII VIII IX X XI XII",
}


def make_readings(frequency, seed=0):
    """Return two years of random readings in the long layout, with dry days."""
    dates = pd.date_range("2019-01-01", "2020-12-31", freq=frequency)
    calendar = pd.DataFrame({"year": dates.year, "month": dates.month, "day": dates.day})
    readings = GAUGES.merge(calendar, "cross")
    mean = 2 if frequency == "D" else 150
    values = np.random.default_rng(seed).normal(mean, 8, len(readings))
    return readings.assign(mm=values.clip(0).round(1))


def sum_by_gauge(readings):
    return readings.groupby("x")["mm"].sum().to_numpy() / 2


def read_series(tmp_path, text, diagnostics=None, **read_options):
    path = tmp_path / "gauges.csv"
    path.write_text(text if isinstance(text, str) else text.to_csv(index=False), encoding="utf-8")
    return read_gauge_series(Source(path=path, **read_options), GRID, diagnostics or Diagnostics())


def read_totals(tmp_path, text, diagnostics=None, **read_options):
    series = read_series(tmp_path, text, diagnostics, **read_options)
    totals = compute_annual_totals(series, None, "gauges.csv", Diagnostics())
    return totals.sort_values("x")["value"].to_numpy()


def to_yearbook(readings):
    keys = ["station", "x", "y", "year", "month"]
    return readings.pivot(index=keys, columns="day", values="mm").reset_index()


def to_merged_yearbook(readings):
    table = to_yearbook(readings).astype(object)
    table["year"] = table["year"].mask(table["month"] > 1)
    table.loc[table["station"].duplicated(), ["station", "x", "y"]] = None
    return table


def to_gauge_columns(readings):
    values = readings.pivot(index=["year", "month", "day"], columns="station", values="mm")
    header = [f"{axis},,,{','.join(map(str, GAUGES[axis]))}" for axis in "xy"]
    return "\n".join(["Daily rainfall", *header, "Elevation (m),,,5,6,7", values.to_csv()])


def to_day_of_year(readings):
    dates = pd.to_datetime(readings[["year", "month", "day"]])
    return readings.drop(columns=["month", "day"]).assign(DOY=dates.dt.day_of_year)


LAYOUTS = {
    "title block": lambda readings: (
        "Service, region, a, b, c, d, e\n" + readings.to_csv(index=False)
    ),
    "spanish": lambda readings: readings.rename(
        columns={"year": "Año", "month": "Mes", "day": "Día"}
    ),
    "yearbook": to_yearbook,
    "merged cells": to_merged_yearbook,
    "gauge columns": to_gauge_columns,
    "day of year": to_day_of_year,
}


@pytest.mark.parametrize(("seed", "layout"), list(enumerate(LAYOUTS)))
def test_gauge_series_any_layout_gives_summed_totals(tmp_path, seed, layout):
    readings = make_readings("D", seed)
    actual = read_totals(tmp_path, LAYOUTS[layout](readings))
    np.testing.assert_allclose(actual, sum_by_gauge(readings))


@pytest.mark.parametrize("language", MONTH_NAMES)
def test_gauge_series_reads_local_month_names(tmp_path, language):
    readings = make_readings("MS").drop(columns="day")
    names = dict(enumerate(MONTH_NAMES[language].split(), 1))
    wide = readings.pivot(index=["x", "y", "year"], columns="month", values="mm")
    wide = wide.rename(columns=names).assign(Total=1).rename_axis(["Este", "Norte", "year"])
    for table in (wide.reset_index(), readings.assign(month=readings["month"].map(names))):
        np.testing.assert_allclose(read_totals(tmp_path, table), sum_by_gauge(readings))


@pytest.mark.parametrize(
    ("title", "heading", "read_options", "convert"),
    [
        ("", "Rainfall (inches)", {}, lambda mm, days: mm / 25.4),
        ("", "precip_cm", {}, lambda mm, days: mm / 10),
        ("", "rain [mm/hr]", {}, lambda mm, days: mm / days / 24),
        ("", "rain (mm/month)", {}, lambda mm, days: mm),
        ("Precipitation in mm per day\n", "value", {}, lambda mm, days: mm / days),
        ("", "PRCP (0.1 mm)", {"scale": 0.1}, lambda mm, days: mm * 10),
    ],
)
def test_gauge_series_converts_units(tmp_path, title, heading, read_options, convert):
    readings = make_readings("MS")
    days = pd.to_datetime(readings[["year", "month", "day"]]).dt.days_in_month
    table = readings.drop(columns="mm").assign(**{heading: convert(readings["mm"], days)})
    actual = read_totals(tmp_path, title + table.to_csv(index=False), **read_options)
    np.testing.assert_allclose(actual, sum_by_gauge(readings))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("kg m-2 s-1", RainfallUnit(1, "second")),
        ("kg m**-2 s**-1", RainfallUnit(1, "second")),
        ("kg/m²/s", RainfallUnit(1, "second")),
        ("mm d-1", RainfallUnit(1, "day")),
        ("m", RainfallUnit(1000)),
        ("tenths of mm", RainfallUnit(0.1)),
        ("K", None),
    ],
)
def test_parse_rainfall_unit_reads_attribute(text, expected):
    assert parse_rainfall_unit(text) == expected


@pytest.mark.parametrize(
    ("heading", "expected_depth_mm", "expected_period"),
    [
        ("RainInches", 25.4, None),
        ('Rain (")', 25.4, None),
        ("Chuva (polegadas)", 25.4, None),
        ("Rain (hundredths of an inch)", 0.254, None),
        ("Rain (0.01 in)", 0.254, None),
        ("rain (mm*10)", 0.1, None),
        ("rain (mm/24h)", 1, "day"),
        ("rain (mm/hrs)", 1, "hour"),
        ("rain (mm/3hr)", 1 / 3, "hour"),
        ("rain (mm per 30 min)", 2, "hour"),
        ("降水量（毫米/天）", 1, "day"),
        ("降雨量(厘米)", 10, None),
    ],
)
def test_find_rainfall_units_reads_heading(heading, expected_depth_mm, expected_period):
    (unit,) = find_rainfall_units(heading)
    assert (unit.depth_mm, unit.period) == (pytest.approx(expected_depth_mm), expected_period)


@pytest.mark.parametrize("text", ["Rain in 2020", "date (dd/mm/yyyy)", "summer", "gauge at 12 m"])
def test_find_rainfall_units_ignores_other_words(text):
    assert find_rainfall_units(text) == set()


@pytest.mark.parametrize("code", [99.99, 99.9, 777, 888.8, 8888, 32766])
def test_gauge_series_masks_missing_value_codes(tmp_path, code):
    readings = make_readings("D")
    is_missing = readings.index % 40 == 0
    expected = read_totals(tmp_path, readings[~is_missing])
    diagnostics = Diagnostics()
    coded = readings.assign(mm=readings["mm"].mask(is_missing, code))
    np.testing.assert_allclose(read_totals(tmp_path, coded, diagnostics), expected)
    assert "gauge-nodata" in diagnostics.codes


def test_gauge_series_keeps_measurement_that_resembles_code(tmp_path):
    readings = make_readings("D")
    readings.loc[5, "mm"] = 99.9
    np.testing.assert_allclose(read_totals(tmp_path, readings), sum_by_gauge(readings))
    totals = GAUGES.assign(mm=[999, 1200, 888.8])
    np.testing.assert_allclose(read_totals(tmp_path, totals), totals["mm"])


def test_gauge_series_dash_for_dry_days_requires_key(tmp_path):
    readings = make_readings("D")
    table = to_yearbook(readings).astype(object).replace(0.0, "-").fillna("-")
    with raises_code("gauge-dash-ambiguous"):
        read_totals(tmp_path, table)
    np.testing.assert_allclose(read_totals(tmp_path, table, dash="zero"), sum_by_gauge(readings))


def test_gauge_series_one_gauge_without_zeros_raises(tmp_path):
    readings = make_readings("D")
    with raises_code("gauge-dry-days-missing"):
        read_totals(tmp_path, readings.query("station != 'B' or mm > 0"))


def test_check_annual_totals_flags_implausible_values():
    source = Source(path="gauges.csv")
    with raises_code("rainfall-implausible"):
        check_annual_totals(np.array([15_000.0, 19_000]), source, Diagnostics())
    diagnostics = Diagnostics()
    check_annual_totals(np.array([55.0, 70]), Source(path="a.csv", scale=1), diagnostics)
    assert diagnostics.codes == []
    check_annual_totals(np.array([55.0, 70]), source, diagnostics)
    check_gauge_outliers(np.array([55.0, 1500, 1700]), source, diagnostics)
    assert diagnostics.codes == ["rainfall-low", "gauge-outlier"]


def test_yearly_means_missing_wet_gauge_does_not_bias_year(tmp_path):
    year_effects = {2018: 0.8, 2019: 1.0, 2020: 1.3, 2021: 1.0}
    months = pd.DataFrame(
        [(y, m) for y in year_effects for m in range(1, 13)], columns=["year", "month"]
    )
    table = GAUGES.assign(mm=[50, 100, 300]).merge(months, "cross")
    table["mm"] *= table["year"].map(year_effects)
    table = table.query("(station != 'C' or year != 2020) and (year < 2021 or month < 12)")
    means = compute_yearly_means(read_series(tmp_path, table))
    assert means == pytest.approx({2018: 1440, 2019: 1800, 2020: 2340})
    assert compute_yearly_means(read_series(tmp_path, GAUGES.assign(mm=900))) == {}


def test_gauge_series_vietnam_workbook_matches_direct_sum(data):
    path = data / "rain_vietnam/precip_time_series.xlsx"
    readings = read_gauge_series(Source(path=path), GRID, Diagnostics()).readings
    sheet = pd.read_excel(path, header=5, engine="calamine").dropna(subset="date")
    assert len(readings.groupby(["x", "y"])) == 17
    expected = sheet.iloc[:, 4:].apply(pd.to_numeric, errors="coerce").clip(lower=0).sum().sum()
    assert readings["value"].sum() == pytest.approx(expected)


def test_gauge_series_hong_kong_file_needs_only_location(data):
    source = Source(path=data / "rain_hongkong/daily_HKO_RF_ALL.csv", location=(114.174, 22.302))
    means = compute_yearly_means(read_gauge_series(source, GRID, Diagnostics()))
    assert means[1997] == pytest.approx(3343.0, abs=0.1)  # The Observatory's wettest year.
    assert 1943 not in means


MONTHS = "Jan,Feb,Mar,Apr,May,Jun,Jul,Aug,Sep,Oct,Nov,Dec"
SHEETS = {
    "two header rows": f"name,x,y,Rainfall (cm)\n,,,{MONTHS}\nA,201000,1695000{',10' * 12}\n",
    "unit with full stop": "x,y,Rain (in.)\n201000,1695000,47.244\n",
    "unit in gauge name": "name,A (cm)\nx,201000\ny,1695000\n2019,110\n2020,130\n,999\n",
    "summary": f"name,x,y,year,{MONTHS}\nA,201000,1695000,2019{',100' * 12}\n,,,Max{',300' * 12}",
    "unlocated gauge": (
        f"name,x,y,year,{MONTHS}\nA,201000,1695000,2019{',100' * 12}\nB,,,2020{',300' * 12}\n"
    ),
    "excel months": "x,y,date,mm\n"
    + "".join(f"201000,1695000,{month}-19,100\n" for month in MONTHS.split(",")),
}


@pytest.mark.parametrize("name", SHEETS)
def test_gauge_series_irregular_sheet_gives_correct_total(tmp_path, name):
    np.testing.assert_allclose(read_totals(tmp_path, SHEETS[name]), [1200], rtol=1e-4)


def test_plan_rain_single_gauge_gives_uniform_rainfall(tmp_path):
    (tmp_path / "gauge.csv").write_text("year,mm\n2019,1000\n2020,1400\n")
    spec = Rainfall(path=tmp_path / "gauge.csv", location=(201_000, 1_695_000))
    diagnostics = Diagnostics()
    plan = plan_rain(spec, spec.get_sources_by_date()[None], None, GRID, diagnostics)
    np.testing.assert_array_equal(plan.layer.read(GRID.window), 1200)
    assert plan.yearly_means == pytest.approx({2019: 1000, 2020: 1400})
    assert "rainfall-few-gauges" in diagnostics.codes


def test_plan_rain_two_gauges_give_their_mean(tmp_path):
    (tmp_path / "gauges.csv").write_text("x,y,mm\n201000,1695000,1000\n205000,1695000,1500\n")
    spec = Rainfall(path=tmp_path / "gauges.csv")
    diagnostics = Diagnostics()
    plan = plan_rain(spec, spec.get_sources_by_date()[None], None, GRID, diagnostics)
    np.testing.assert_array_equal(plan.layer.read(GRID.window), 1250)
    assert "rainfall-few-gauges" in diagnostics.codes


def test_gauge_series_twice_daily_readings_raise(tmp_path):
    readings = make_readings("D")
    mornings = readings.assign(hour=8, mm=readings["mm"] / 4)
    evenings = readings.assign(hour=20, mm=readings["mm"] * 3 / 4)
    with raises_code("gauge-duplicate-dates"):
        read_totals(tmp_path, pd.concat([mornings, evenings]))


def test_gauge_series_repeated_rows_and_occasional_conflicts_keep_total(tmp_path):
    readings = make_readings("D")
    conflicts = readings[::100].assign(mm=readings["mm"][::100] + 0.1)
    totals = read_totals(tmp_path, pd.concat([readings, readings, conflicts]))
    np.testing.assert_allclose(totals, sum_by_gauge(readings), rtol=1e-3)


@pytest.mark.parametrize("step_days", [5, 7, 10])
def test_annual_totals_multi_day_steps_raise(tmp_path, step_days):
    dates = pd.date_range("2010-01-01", "2019-12-31", freq=f"{step_days}D")
    readings = GAUGES.merge(pd.DataFrame({"date": dates}), "cross")
    values = np.random.default_rng(0).normal(2 * step_days, 2 * step_days, len(readings))
    with raises_code("gauge-time-step-unsupported"):
        read_totals(tmp_path, readings.assign(mm=values.clip(0).round(1)))

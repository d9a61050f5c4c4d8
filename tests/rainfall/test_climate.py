import numpy as np
import pytest
import xarray as xr
from affine import Affine
from assertions import raises_code
from pyproj import CRS

from landslip.diagnostics import Diagnostics
from landslip.engine.grid import Grid
from landslip.rainfall.climate import compute_change_factors

LON = np.arange(0, 360, 10.0)
LAT = np.arange(20, 61, 10.0)


def make_grid(lon, lat):
    crs = CRS(f"+proj=tmerc +lon_0={lon} +lat_0={lat} +datum=WGS84").to_wkt()
    return Grid(crs, Affine(100, 0, -15_050, 0, -100, 15_050), 301, 301)


def write_run(
    path, years, rate, calendar="noleap", freq="MS", units="mm/day", modify=None, **attributes
):
    """Write a synthetic climate run whose precipitation `rate` is constant in time."""
    first_year, last_year = years
    time = xr.date_range(
        f"{first_year}-01-01", f"{last_year}-12-30", freq=freq, calendar=calendar, use_cftime=True
    )
    values = np.ones((len(time), len(LAT), len(LON))) * rate
    array = xr.DataArray(values, {"time": time, "lat": LAT, "lon": LON}, attrs={"units": units})
    if modify:
        array = modify(array)
    defaults = {"source_id": "A", "experiment_id": "ssp585" if first_year > 2014 else "historical"}
    array.to_dataset(name="pr").assign_attrs(defaults | attributes).to_netcdf(path)
    return path


@pytest.fixture
def historical_path(tmp_path):
    return write_run(tmp_path / "historical.nc", (1990, 2014), 2.0)


def compute_year_change(files, year, *arguments):
    return compute_change_factors(files, [year], *arguments)[year]


def read_centre_value(layer):
    return layer.read(make_grid(0, 0).window)[150, 150]


@pytest.mark.parametrize(
    ("unit_scale", "options"),
    [
        (1 / 86400, {"units": "kg m-2 s-1", "calendar": "standard", "freq": "D"}),
        (30, {"units": "mm/month", "calendar": "360_day"}),
        (0.03, {"units": "m", "calendar": "360_day"}),
        (1, {"modify": lambda pr: pr[:, ::-1].transpose("lon", "time", "lat")}),
        (1, {"modify": lambda pr: pr.assign_coords(lon=(LON + 180) % 360 - 180).sortby("lon")}),
    ],
)
def test_change_factors_any_convention_interpolates_across_meridian(
    tmp_path, historical_path, unit_scale, options
):
    ratio = np.where(LON == 350, 1.5, 1.1) + (LAT[:, None] - 40) / 100
    future_path = write_run(tmp_path / "future.nc", (2041, 2060), 2 * ratio * unit_scale, **options)
    files = [future_path, historical_path]
    change = compute_year_change(files, 2050, None, make_grid(-2.5, 43), Diagnostics())
    assert read_centre_value(change.median) == pytest.approx(1.23, abs=1e-4)
    assert change.table.iloc[0, :5].tolist() == ["A", 2050, 1, "1995-2014", "2041-2060"]


def test_change_factors_weights_models_equally_and_drops_partial_years(tmp_path):
    ratio_by_member = {("A", "r1"): 1.0, ("A", "r2"): 1.2, ("B", "r1"): 0.9, ("C", ""): 2}
    files = []
    for (model, member), ratio in ratio_by_member.items():
        options = {"source_id": model, "variant_label": member, "modify": lambda pr: pr[:-3]}
        name = f"{model}{member}"
        files.append(write_run(tmp_path / f"{name}0.nc", (2000, 2014), 3, **options))
        files.append(write_run(tmp_path / f"{name}1.nc", (2041, 2060), 3 * ratio, **options))
    change = compute_year_change(files, 2050, (2000, 2010), make_grid(100, 30), Diagnostics())
    assert read_centre_value(change.median) == pytest.approx(1.1)
    assert change.table["change_percent"].tolist() == pytest.approx([10, -10, 100])
    assert set(change.table["future_years"]) == {"2041-2059"}


def test_change_factors_arid_baseline_gives_one(tmp_path):
    files = [
        write_run(tmp_path / "historical.nc", (1995, 2014), 0.01),
        write_run(tmp_path / "future.nc", (2041, 2060), 1),
    ]
    diagnostics = Diagnostics()
    change = compute_year_change(files, 2050, None, make_grid(10, 25), diagnostics)
    assert read_centre_value(change.median) == pytest.approx(1)
    assert diagnostics.codes == ["climate-arid-cells"]


@pytest.mark.parametrize(
    ("options", "year", "lat", "code", "pattern"),
    [
        ({}, 2080, 40, "climate-period-not-covered", "year 2080"),
        ({}, 2020, 40, "climate-period-not-covered", "year 2020"),
        ({}, 2050, -10, "climate-area-not-covered", "latitude"),
        ({"experiment_id": "ssp126"}, 2050, 40, "climate-scenarios-mixed", "585.*other.nc.*126"),
        ({"units": "K"}, 2050, 40, "climate-units-unknown", "'K'"),
        ({"variant_label": "r2"}, 2050, 40, "climate-period-not-covered", r"r2\): the baseline"),
    ],
)
def test_change_factors_invalid_files_raise(
    tmp_path, historical_path, options, year, lat, code, pattern
):
    files = [
        historical_path,
        write_run(tmp_path / "future.nc", (2041, 2060), 2),
        write_run(tmp_path / "other.nc", (2061, 2062), 2, **options),
    ]
    with raises_code(code) as caught:
        compute_year_change(files, year, None, make_grid(0, lat), Diagnostics())
    caught.match(pattern)


def test_change_factors_iberian_winter_files_give_seasonal_ratio(data):
    files = sorted((data / "climate").glob("*DJF.nc"))
    baseline, future = (xr.load_dataset(path)["pr"][:, 4, 4].mean("time") for path in files)
    grid = make_grid(float(baseline.lon), float(baseline.lat))
    diagnostics = Diagnostics()
    change = compute_year_change(files, 2090, None, grid, diagnostics)
    assert read_centre_value(change.median) == pytest.approx(float(future / baseline), rel=2e-3)
    assert change.table.iloc[0, 3:5].tolist() == ["1983-2002", "2081-2100"]
    assert diagnostics.codes[0] == "climate-seasonal"


def test_change_factors_canadian_point_file_uses_nearest_location(data):
    files = [data / "climate" / "CanESM2_1950-2100.nc"]
    series = xr.load_dataset(files[0])["pr"].sel(location="Kugluktuk")
    future_mean = series.sel(time=slice("2076", "2095")).mean()
    expected = float(future_mean / series.sel(time=slice("1981", "2010")).mean())
    grid = make_grid(-115.1, 67.8)
    change = compute_year_change(files, 2085, (1981, 2010), grid, Diagnostics())
    assert read_centre_value(change.median) == pytest.approx(expected, rel=1e-4)
    with raises_code("climate-location-too-far"):
        compute_year_change(files, 2085, None, make_grid(108, 15), Diagnostics())


def test_change_factors_cordex_members_are_paired_by_driving_label(tmp_path):
    files = []
    for member, rate in (("r1i1p1f1", 2), ("r2i1p1f1", 3)):
        options = {"driving_variant_label": member}
        files.append(write_run(tmp_path / f"{member}0.nc", (1995, 2014), rate, **options))
        files.append(write_run(tmp_path / f"{member}1.nc", (2041, 2060), rate * 1.1, **options))
    change = compute_year_change(files, 2050, None, make_grid(100, 30), Diagnostics())
    assert read_centre_value(change.median) == pytest.approx(1.1)


def test_change_factors_reads_highresmip_file_in_months_since(tmp_path):
    time = ("time", np.arange(240) + 0.5, {"units": "months since 1995-01-01"})
    coordinates = {"lon": LON, "lat": LAT, "time": time}
    array = xr.DataArray(np.full((36, 5, 240), 2.0), coordinates, ("lon", "lat", "time"))
    dataset = array.assign_attrs(units="mm/day").to_dataset(name="pr")
    dataset.assign_attrs(source_id="A", experiment_id="hist-1950").to_netcdf(tmp_path / "a.nc")
    future_path = write_run(tmp_path / "b.nc", (2041, 2060), 3, experiment_id="highres-future")
    files = [tmp_path / "a.nc", future_path]
    change = compute_year_change(files, 2050, None, make_grid(100, 30), Diagnostics())
    assert read_centre_value(change.median) == pytest.approx(1.5)
    assert change.table["baseline_years"].tolist() == ["1995-2014"]


def test_change_factors_several_years_use_own_periods(tmp_path, historical_path):
    early_path = write_run(tmp_path / "early.nc", (2021, 2040), 2.2)
    late_path = write_run(tmp_path / "late.nc", (2041, 2060), 3.0)
    files = [historical_path, early_path, late_path]
    changes = compute_change_factors(files, [2030, 2050], None, make_grid(100, 30), Diagnostics())
    ratios = {year: read_centre_value(change.median) for year, change in changes.items()}
    assert ratios == pytest.approx({2030: 1.1, 2050: 1.5})

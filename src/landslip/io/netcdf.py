"""Read monthly precipitation around the study area from a climate model's NetCDF file."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from pyproj import Geod

from landslip.diagnostics import Diagnostics
from landslip.errors import InputError
from landslip.io.crs import wrap_longitude
from landslip.io.rainfall_units import MIN_MONTH_COVERAGE, parse_rainfall_unit

PRECIPITATION_NAMES = ("pr", "pradjust", "precip", "precipitation", "prcp", "prec", "tp", "rr")
HISTORICAL_EXPERIMENT_PATTERN = r"historical|esm-hist|hist-1950|highressst-present|^hist$"
MICROSECONDS_PER_DAY = 86400e6
MAX_LOCATION_DISTANCE_M = 100_000
MAX_CENTRE_DISTANCE_CELLS = 0.6
"""Slightly over half a cell, because the spacing of a Gaussian grid is not uniform."""
INTERPOLATION_MARGIN_CELLS = 1.5


@dataclass(frozen=True)
class ClimateRun:
    """The precipitation of one file, and the simulation that it belongs to."""

    file_name: str
    model: str
    member: str
    scenario: str
    """Empty for a historical run."""
    precipitation: xr.DataArray
    """In mm/day, with dimensions (month, lat, lon).

    `month` is 12 * year + (0 to 11). The coordinate `days` is the length of each month.
    """


def read_climate_run(
    path: Path, lon: np.ndarray, lat: np.ndarray, diagnostics: Diagnostics
) -> ClimateRun:
    """Read the grid cells of `path` that surround the points `lon`, `lat`.

    If the file has no rectilinear grid, read the location nearest to the centre of the points.
    """
    try:
        dataset = _open_dataset(path)
    except (OSError, ValueError) as error:
        raise InputError(
            f"{path}: not a readable NetCDF file ({error}). Check the path, or download it again.",
            code="unreadable-netcdf",
        ) from None
    with dataset:
        precipitation = _find_precipitation(dataset, path.name)
        precipitation = _select_area(dataset, precipitation, lon, lat, path.name, diagnostics)
        monthly_means = _compute_monthly_means(dataset, precipitation, path.name)
    return ClimateRun(
        file_name=path.name,
        model=_get_model_name(dataset.attrs),
        member=_get_member_name(dataset.attrs),
        scenario=_get_scenario_name(dataset.attrs),
        precipitation=monthly_means,
    )


def _open_dataset(path: Path) -> xr.Dataset:
    dataset = xr.open_dataset(path, engine="netcdf4", decode_cf=False)
    for variable in dataset.variables.values():
        # cftime decodes "months since" only in the calendar whose months are equally long.
        if str(variable.attrs.get("units", "")).lower().startswith("months since"):
            variable.attrs["calendar"] = "360_day"
    time_coder = xr.coders.CFDatetimeCoder(use_cftime=True)
    return xr.decode_cf(dataset, decode_times=time_coder, decode_timedelta=False)


def _get_first_attribute(attributes: dict[str, Any], *keys: str) -> str:
    return next((str(attributes[key]).strip() for key in keys if key in attributes), "")


def _get_model_name(attributes: dict[str, Any]) -> str:
    driving_model = _get_first_attribute(
        attributes, "driving_source_id", "driving_model_id", "cmip6_source_id"
    )
    model = _get_first_attribute(attributes, "source_id", "model_id", "model")
    return f"{driving_model} {model}".strip() or "unnamed model"


def _get_member_name(attributes: dict[str, Any]) -> str:
    member = _get_first_attribute(
        attributes,
        "driving_variant_label",
        "variant_label",
        "ensemble_member",
        "driving_model_ensemble_member",
        "member_id",
    )
    realization = _get_first_attribute(attributes, "realization")
    if member or not realization:
        return member
    initialization = _get_first_attribute(attributes, "initialization_method") or 1
    physics = _get_first_attribute(attributes, "physics_version") or 1
    return f"r{realization}i{initialization}p{physics}"


def _get_scenario_name(attributes: dict[str, Any]) -> str:
    experiment = _get_first_attribute(
        attributes, "experiment_id", "driving_experiment_id", "scenario", "experiment"
    )
    scenario = re.sub(HISTORICAL_EXPERIMENT_PATTERN, "", experiment.lower())
    return re.sub(r"[\W_]", "", scenario)


def _find_precipitation(dataset: xr.Dataset, file_name: str) -> xr.DataArray:
    for name, variable in dataset.data_vars.items():
        standard_name = variable.attrs.get("standard_name", "")
        if str(name).lower() in PRECIPITATION_NAMES or "precipitation" in standard_name:
            return dataset.get("pr", variable)
    raise InputError(
        f"{file_name}: no precipitation variable among {', '.join(map(str, dataset.data_vars))}. "
        "Use the model's `pr` file.",
        code="climate-variable-missing",
    )


def _find_coordinate(dataset: xr.Dataset, axis: str, file_name: str) -> xr.DataArray:
    """Return the variable for `axis`, which is "longitude" or "latitude"."""
    for name, variable in dataset.variables.items():
        if str(name).lower() in (axis[:3], axis) or variable.attrs.get("standard_name") == axis:
            return dataset[name]
    raise InputError(
        f"{file_name}: no {axis} coordinate. Use a file with `lat` and `lon` coordinates.",
        code="climate-coordinate-missing",
    )


def _select_area(
    dataset: xr.Dataset,
    precipitation: xr.DataArray,
    lon: np.ndarray,
    lat: np.ndarray,
    file_name: str,
    diagnostics: Diagnostics,
) -> xr.DataArray:
    """Return `precipitation` around `lon`, `lat`, with ascending dimensions `lat` and `lon`."""
    file_lon = _find_coordinate(dataset, "longitude", file_name)
    file_lat = _find_coordinate(dataset, "latitude", file_name)
    precipitation = precipitation.drop_vars(list(precipitation.coords))
    is_rectilinear = (
        file_lon.ndim == file_lat.ndim == 1
        and file_lon.dims != file_lat.dims
        and min(file_lon.size, file_lat.size) > 1
    )
    if is_rectilinear:
        return _select_surrounding_cells(precipitation, file_lon, file_lat, lon, lat, file_name)

    file_lon, file_lat = xr.broadcast(file_lon, file_lat)
    centre_lon = np.full(file_lon.size, lon.mean())
    centre_lat = np.full(file_lon.size, lat.mean())
    _, _, distances_m = Geod(ellps="WGS84").inv(
        centre_lon, centre_lat, np.ravel(file_lon), np.ravel(file_lat)
    )
    min_distance_m = np.nanmin(distances_m)
    if min_distance_m > MAX_LOCATION_DISTANCE_M:
        raise InputError(
            f"{file_name}: the nearest location is {min_distance_m / 1000:,.0f} km from the study "
            f"area; the limit is {MAX_LOCATION_DISTANCE_M // 1000} km. Use a file that covers it.",
            code="climate-location-too-far",
        )
    diagnostics.add_note(
        "climate-single-location",
        f"{file_name}: one location, {min_distance_m / 1000:.0f} km from the centre, is used for "
        "the entire study area.",
    )
    nearest_index = np.unravel_index(np.nanargmin(distances_m), file_lon.shape)
    nearest = precipitation.isel(dict(zip(file_lon.dims, nearest_index, strict=True)))
    return nearest.expand_dims(lat=[lat.mean()], lon=[lon.mean()])


def _select_surrounding_cells(
    precipitation: xr.DataArray,
    file_lon: xr.DataArray,
    file_lat: xr.DataArray,
    lon: np.ndarray,
    lat: np.ndarray,
    file_name: str,
) -> xr.DataArray:
    lon_dimension = file_lon.dims[0]
    lat_dimension = file_lat.dims[0]
    centre_lons = wrap_longitude(file_lon.to_numpy().astype(float), lon.mean())
    centre_lats = file_lat.to_numpy().astype(float)
    cols = _find_surrounding_indices(centre_lons, lon, "longitude", file_name)
    rows = _find_surrounding_indices(centre_lats, lat, "latitude", file_name)

    # Read contiguous slices, because NetCDF reads an index array one value at a time.
    strip = precipitation.isel({lat_dimension: slice(rows.min(), rows.max() + 1)})
    col_ranges = np.split(cols, np.flatnonzero(np.diff(cols) != 1) + 1)
    blocks = [
        strip.isel({lon_dimension: slice(col_range[0], col_range[-1] + 1)})
        for col_range in col_ranges
    ]
    cells = xr.concat(blocks, lon_dimension).isel({lat_dimension: rows - rows.min()})
    cells = cells.rename({lat_dimension: "lat", lon_dimension: "lon"})
    return cells.assign_coords(lat=centre_lats[rows], lon=centre_lons[cols])


def _find_surrounding_indices(
    centres: np.ndarray, targets: np.ndarray, axis: str, file_name: str
) -> np.ndarray:
    """Return the indices of the `centres` that bracket `targets`, by ascending coordinate."""
    sorted_centres, indices = np.unique(centres, return_index=True)
    spacing = np.quantile(np.diff(sorted_centres), 0.5, method="lower")
    samples = np.linspace(targets.min(), targets.max())
    max_distance = np.abs(samples[:, None] - sorted_centres).min(axis=1).max()
    if max_distance > MAX_CENTRE_DISTANCE_CELLS * spacing:
        raise InputError(
            f"{file_name}: the grid does not cover the study area's {axis}s, {samples[0]:.2f}° to "
            f"{samples[-1]:.2f}°. Download a region that includes them.",
            code="climate-area-not-covered",
        )
    margin = INTERPOLATION_MARGIN_CELLS * spacing
    return indices[(sorted_centres > samples[0] - margin) & (sorted_centres < samples[-1] + margin)]


def _find_time_axis(
    dataset: xr.Dataset, precipitation: xr.DataArray, file_name: str
) -> tuple[str, xr.CFTimeIndex]:
    """Return the name of the time dimension, and its timestamps."""
    for dimension in precipitation.dims:
        times = dataset.indexes.get(dimension)
        if isinstance(times, xr.CFTimeIndex) and len(times) > 1:
            # Some models timestamp a month at its end, which is in the next month.
            bounds = dataset.get(dataset[dimension].attrs.get("bounds", ""))
            if bounds is not None and bounds.dtype == object:
                start, end = bounds.transpose(dimension, ...).to_numpy().T
                times = xr.CFTimeIndex(start + (end - start) / 2)
            return str(dimension), times
    raise InputError(
        f"{file_name}: no time dimension with two or more steps. "
        "Use the model's daily or monthly file.",
        code="climate-time-missing",
    )


def _compute_monthly_means(
    dataset: xr.Dataset, precipitation: xr.DataArray, file_name: str
) -> xr.DataArray:
    """Return `precipitation` in the form of `ClimateRun.precipitation`."""
    time_dimension, times = _find_time_axis(dataset, precipitation, file_name)
    extra_dimensions = [
        str(name) for name in precipitation.dims if name not in (time_dimension, "lat", "lon")
    ]
    if any(precipitation.sizes[name] > 1 for name in extra_dimensions):
        raise InputError(
            f"{file_name}: precipitation has the extra dimensions {', '.join(extra_dimensions)}. "
            "Save each model and member in a separate file.",
            code="climate-extra-dimension",
        )
    median_step_days = np.median(np.diff(np.sort(times.asi8))) / MICROSECONDS_PER_DAY
    if not 0 < median_step_days < 32:
        raise InputError(
            f"{file_name}: the time step is {median_step_days:g} days. "
            "Use daily or monthly values.",
            code="climate-time-step-invalid",
        )
    month_days = np.asarray(times.days_in_month, float)
    is_monthly = median_step_days > 27
    step_days = month_days if is_monthly else np.full(len(times), median_step_days)

    series = precipitation.squeeze(extra_dimensions).transpose(time_dimension, "lat", "lon")
    values = series.to_numpy().reshape(len(times), -1)
    # Models produce tiny negative rates; -99 and 1e20 are undeclared nodata values.
    values = np.where((values > -1) & (values < 1e9), values.clip(0), np.nan)
    units = str(precipitation.attrs.get("units", ""))
    rates = values * _compute_mm_per_day_scale(units, step_days, file_name)[:, None]

    months = times.year * 12 + times.month - 1
    rates_by_month = pd.DataFrame(rates).groupby(months)
    month_lengths = pd.DataFrame({"days": month_days, "steps": month_days / step_days})
    month_lengths = month_lengths.groupby(months).first()
    is_covered = rates_by_month.count().ge(MIN_MONTH_COVERAGE * month_lengths["steps"], axis=0)
    means = rates_by_month.mean().where(is_covered)
    return xr.DataArray(
        means.to_numpy().reshape(-1, series.sizes["lat"], series.sizes["lon"]),
        {"month": means.index.to_numpy(), "lat": precipitation["lat"], "lon": precipitation["lon"]},
    ).assign_coords(days=("month", month_lengths["days"].to_numpy()))


def _compute_mm_per_day_scale(units: str, step_days: np.ndarray, file_name: str) -> np.ndarray:
    """Return, for each time step, the multiplier that converts `units` to mm/day."""
    unit = parse_rainfall_unit(units)
    if unit is None:
        raise InputError(
            f"{file_name}: the precipitation units '{units}' are not recognised. "
            "Set the `units` attribute to 'kg m-2 s-1' or 'mm day-1', whichever is correct.",
            code="climate-units-unknown",
        )
    return unit.to_mm(step_days) / step_days

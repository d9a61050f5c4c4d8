"""Change factors: the ratio of a climate model's future precipitation to its baseline."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy.ndimage import distance_transform_edt, map_coordinates

from landslip.diagnostics import Diagnostics
from landslip.engine.grid import Grid
from landslip.engine.layers import ArrayLayer, Layer
from landslip.engine.upsampling import UpsampledLayer
from landslip.errors import InputError
from landslip.io.crs import WGS84, transform_points, wrap_longitude
from landslip.io.netcdf import ClimateRun, read_climate_run

PERIOD_YEAR_COUNT = 20
MIN_YEAR_COUNT = 10
CMIP5_LAST_HISTORICAL_YEAR = 2005
CMIP6_LAST_HISTORICAL_YEAR = 2014
MIN_BASELINE_MM_PER_DAY = 0.1
"""Below this baseline precipitation the ratio is unstable, and is set to 1."""
MAX_COARSE_GRID_SIZE = 256
"""Change factors are interpolated to a grid with at most this many cells a side, then upsampled."""

ClimateFiles = list[Path] | dict[str, list[Path]]
RunsByMember = dict[tuple[str, str], list[ClimateRun]]
"""The key is (model, member), from the files' attributes."""


@dataclass(frozen=True, eq=False)
class ClimateChange:
    """Change factors for one future year."""

    median: Layer
    """The median over the climate models."""
    by_model: dict[str, Layer]
    table: pd.DataFrame
    """Columns: model, year, members, baseline_years, future_years and change_percent."""


class _MemberChange(NamedTuple):
    ratio: xr.DataArray
    """On the climate model's native grid."""
    baseline_years: str
    future_years: str


def compute_change_factors(
    files: ClimateFiles,
    years: Sequence[int],
    baseline_years: tuple[int, int] | None,
    grid: Grid,
    diagnostics: Diagnostics,
) -> dict[int, ClimateChange]:
    """Return the change from `baseline_years` to the 20 years around each of `years`, on `grid`.

    Members are averaged within each model, so every model has the same weight in the median.
    """
    coarsening_factor = math.ceil(max(grid.shape) / MAX_COARSE_GRID_SIZE)
    lon, lat = _compute_geographic_centres(grid.coarsen(coarsening_factor))
    runs_by_model = _read_runs_by_model(files, lon, lat, diagnostics)
    changes = {}
    for year in years:
        ratios, table = _compute_model_ratios(
            runs_by_model, year, baseline_years, lon, lat, diagnostics
        )
        median_ratio = np.median(list(ratios.values()), axis=0)
        changes[year] = ClimateChange(
            median=UpsampledLayer(ArrayLayer(median_ratio), coarsening_factor),
            by_model={
                model: UpsampledLayer(ArrayLayer(ratio), coarsening_factor)
                for model, ratio in ratios.items()
            },
            table=table,
        )
    return changes


def _compute_model_ratios(
    runs_by_model: dict[str, RunsByMember],
    year: int,
    baseline_years: tuple[int, int] | None,
    lon: np.ndarray,
    lat: np.ndarray,
    diagnostics: Diagnostics,
) -> tuple[dict[str, np.ndarray], pd.DataFrame]:
    """Return each model's change factors at `lon`, `lat`, and `ClimateChange.table`."""
    ratio_by_model = {}
    rows = []
    for model, runs_by_member in runs_by_model.items():
        changes = [
            _compute_member_change(runs, year, baseline_years, diagnostics)
            for runs in runs_by_member.values()
        ]
        member_ratios = [_interpolate_bilinear(change.ratio, lon, lat) for change in changes]
        ratio_by_model[model] = np.mean(member_ratios, axis=0)
        rows.append(
            {
                "model": model,
                "year": year,
                "members": len(changes),
                "baseline_years": ", ".join(sorted({change.baseline_years for change in changes})),
                "future_years": ", ".join(sorted({change.future_years for change in changes})),
                "change_percent": 100 * (ratio_by_model[model].mean() - 1),
            }
        )
    return ratio_by_model, pd.DataFrame(rows)


def _compute_geographic_centres(grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """Return the longitude and latitude of each cell centre of `grid`."""
    if grid.crs is None:
        raise InputError(
            "climate: the study area has no CRS, so it cannot be located in a climate model. "
            "Set `area.dem.crs`, or use `rainfall_percent`.",
            code="crs-missing",
        )
    x, y = grid.to_cell_centres(*np.indices(grid.shape))
    lon, lat = transform_points(x, y, grid.crs, WGS84)
    return wrap_longitude(lon, lon[0, 0]), lat


def _read_runs_by_model(
    files: ClimateFiles, lon: np.ndarray, lat: np.ndarray, diagnostics: Diagnostics
) -> dict[str, RunsByMember]:
    """Read `files`, grouped by the user's label or else by the model in their attributes."""
    paths_by_label = files if isinstance(files, dict) else {"": files}
    runs_by_model: dict[str, RunsByMember] = defaultdict(lambda: defaultdict(list))
    file_by_scenario = {}
    for label, paths in paths_by_label.items():
        for path in dict.fromkeys(paths):
            run = read_climate_run(Path(path), lon, lat, diagnostics)
            runs_by_model[label or run.model][run.model, run.member].append(run)
            if run.scenario:
                file_by_scenario[run.scenario] = run.file_name
    if not runs_by_model:
        raise InputError(
            "climate: no files are listed. List a historical and a future NetCDF file.",
            code="climate-files-missing",
        )
    if len(file_by_scenario) > 1:
        examples = ", ".join(f"{name} is {scenario}" for scenario, name in file_by_scenario.items())
        raise InputError(
            f"climate: the files mix emission scenarios ({examples}). "
            "Put each in a separate [scenarios.NAME] table.",
            code="climate-scenarios-mixed",
        )
    return runs_by_model


def _compute_member_change(
    runs: list[ClimateRun],
    year: int,
    baseline_years: tuple[int, int] | None,
    diagnostics: Diagnostics,
) -> _MemberChange:
    """Return the change factor of `runs`, which are the files of one ensemble member."""
    member_name = f"{runs[0].model} {runs[0].member}".strip()
    label = f"{runs[0].file_name} ({member_name})"
    precipitation = _select_complete_years(_concatenate_runs(runs), label, diagnostics)
    available_years = np.unique(precipitation["year"])
    first_year, last_year = sorted(baseline_years or _get_default_baseline(available_years, runs))
    if available_years[0] <= year <= available_years[-1] + 1:
        future_period = (year - PERIOD_YEAR_COUNT // 2 + 1, year + PERIOD_YEAR_COUNT // 2)
    else:
        # Do not let one end of the period represent a year outside the series.
        future_period = (year, year)

    baseline_mean, baseline_range = _compute_period_mean(
        precipitation, (first_year, last_year), "the baseline", label, diagnostics
    )
    future_mean, future_range = _compute_period_mean(
        precipitation, future_period, f"the year {year}", label, diagnostics
    )
    is_arid = baseline_mean < MIN_BASELINE_MM_PER_DAY
    if is_arid.any():
        diagnostics.add_note(
            "climate-arid-cells",
            f"{label}: the change factor is 1 where baseline precipitation is below "
            f"{MIN_BASELINE_MM_PER_DAY} mm/day.",
        )
    ratio = (future_mean / baseline_mean.clip(MIN_BASELINE_MM_PER_DAY)).where(~is_arid, 1)
    if ratio.isnull().all():
        raise InputError(
            f"{label}: no cell near the study area has values in both periods. Check the files.",
            code="climate-values-missing",
        )
    # Downscaled products have nodata over the sea; fill it from the nearest land cell.
    nearest = distance_transform_edt(ratio.isnull(), return_distances=False, return_indices=True)
    filled_ratio = ratio.copy(data=ratio.to_numpy()[tuple(nearest)])
    return _MemberChange(filled_ratio, baseline_range, future_range)


def _get_default_baseline(available_years: np.ndarray, runs: list[ClimateRun]) -> tuple[int, int]:
    """Return the first and last of the final 20 years of the historical period."""
    is_cmip5 = any(run.scenario.startswith("rcp") for run in runs)
    end_year = CMIP5_LAST_HISTORICAL_YEAR if is_cmip5 else CMIP6_LAST_HISTORICAL_YEAR
    last_year = int(max(available_years[available_years <= end_year], default=end_year))
    return last_year - PERIOD_YEAR_COUNT + 1, last_year


def _concatenate_runs(runs: list[ClimateRun]) -> xr.DataArray:
    """Return one series. Where they overlap, a scenario run overrides a historical run."""
    runs = sorted(runs, key=lambda run: not run.scenario)
    reference_grid = runs[0].precipitation.isel(month=0, drop=True)
    segments = []
    for index, run in enumerate(runs):
        for other in runs[:index]:
            shared_months = np.intersect1d(run.precipitation["month"], other.precipitation["month"])
            if run.scenario == other.scenario and len(shared_months) > 1:
                raise InputError(
                    f"{other.file_name} and {run.file_name}: both contain the year "
                    f"{shared_months[0] // 12}, with the same model and member attributes. Remove "
                    'one, or label the models: climate = { A = ["a.nc"], B = ["b.nc"] }.',
                    code="climate-files-overlap",
                )
        segment = run.precipitation.reindex_like(reference_grid, method="nearest", tolerance=1e-3)
        if segment.isnull().all():
            raise InputError(
                f"{run.file_name}: no values near the study area on the grid of "
                f"{runs[0].file_name}. Use files that share one grid and cover the area.",
                code="climate-values-missing",
            )
        segments.append(segment)
    return xr.concat(segments, "month").dropna("month", how="all").drop_duplicates("month")


def _select_complete_years(
    precipitation: xr.DataArray, label: str, diagnostics: Diagnostics
) -> xr.DataArray:
    """Return the months of complete years (or seasons), with the added coordinate `year`."""
    years, months = np.divmod(precipitation["month"].to_numpy(), 12)
    month_counts = np.bincount(months, minlength=12)
    is_in_season = month_counts >= month_counts.max() / 4
    if not is_in_season.all():
        month_numbers = ", ".join(map(str, np.flatnonzero(is_in_season) + 1))
        diagnostics.add_note(
            "climate-seasonal",
            f"{label}: the files contain only the months {month_numbers}, so a seasonal change "
            "factor is applied to annual rainfall.",
        )
        if is_in_season[0] and is_in_season[-1]:
            # A season that spans January belongs to the year in which it ends.
            last_off_season_month = np.flatnonzero(~is_in_season)[-1]
            years = np.where(months > last_off_season_month, years + 1, years)
    month_count_by_year = np.bincount(years, weights=is_in_season[months])
    is_complete = month_count_by_year[years] == is_in_season.sum()
    if not is_complete.any():
        raise InputError(
            f"{label}: no year is complete. Add the files for the missing months.",
            code="climate-years-incomplete",
        )
    precipitation = precipitation.assign_coords(year=("month", years))
    return precipitation.isel(month=is_complete & is_in_season[months])


def _compute_period_mean(
    precipitation: xr.DataArray,
    period: tuple[int, int],
    period_name: str,
    label: str,
    diagnostics: Diagnostics,
) -> tuple[xr.DataArray, str]:
    """Return the day-weighted mean over the inclusive `period`, and the years used, as text."""
    first_year, last_year = period
    all_years = precipitation["year"]
    selected = precipitation.isel(month=(all_years >= first_year) & (all_years <= last_year))
    years = np.unique(selected["year"])
    requested_count = last_year - first_year + 1
    if len(years) < min(MIN_YEAR_COUNT, requested_count):
        raise InputError(
            f"{label}: {period_name} is not covered; the complete years are "
            f"{_format_year_ranges(all_years)}, and a period needs {MIN_YEAR_COUNT}. Add the "
            "historical and scenario files of this model and member, or change `years` or "
            "`baseline_years`.",
            code="climate-period-not-covered",
        )
    year_ranges = _format_year_ranges(years)
    if len(years) < requested_count:
        diagnostics.add_note(
            "climate-period-partial",
            f"{label}: for {period_name}, only {year_ranges} of {first_year}-{last_year} is "
            "complete.",
        )
    return selected.weighted(selected["days"]).mean("month"), year_ranges


def _format_year_ranges(years: np.ndarray | xr.DataArray) -> str:
    """Return text such as "1990-1994, 1996"."""
    sorted_years = np.unique(years)
    ranges = np.split(sorted_years, np.flatnonzero(np.diff(sorted_years) > 1) + 1)
    return ", ".join(f"{span[0]}-{span[-1]}" if len(span) > 1 else f"{span[0]}" for span in ranges)


def _interpolate_bilinear(ratio: xr.DataArray, lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
    """Return `ratio` at `lon`, `lat`, extended as a constant outside its cell centres."""
    # RegularGridInterpolator returns NaN for a single cell before SciPy 1.17.
    rows = np.interp(lat, ratio["lat"], np.arange(ratio.sizes["lat"]))
    cols = np.interp(lon, ratio["lon"], np.arange(ratio.sizes["lon"]))
    return map_coordinates(ratio.to_numpy().astype(float), [rows, cols], order=1, mode="nearest")

"""Infer the role of each dataset in a study from its name and contents."""

import re
from pathlib import Path

import numpy as np
import shapely

from landslip.conditioning.builtin import SINGLE_SCALE_NAMES
from landslip.conditioning.factor import Variable
from landslip.futures.response.forest import find_forest_classes
from landslip.io.tabular.dates import YEAR_IN_NAME_PATTERN
from landslip.scaffold.columns import (
    find_class_column,
    find_date_column,
    find_label_column,
    find_measurement_column,
    infer_legend,
)
from landslip.scaffold.draft import InferredValue, StudyDraft
from landslip.scaffold.scan import (
    RASTER_KINDS,
    DatasetInfo,
    compute_covered_fraction,
    project_footprint,
)
from landslip.study.names import RESERVED_FACTOR_NAMES

# These patterns are searched for in the result of `StudyDraft.normalise_name`.
DEM_PATTERN = (
    r"\b(dem|dtm|dsm|mnt|mde|dgm|tin|cop|[ns] \d\d [ew] \d{3})\b|elev|srtm|aw 3 d|gdem|nasadem"
)
INVENTORY_PATTERN = r"slide|inventor|\bscars?\b|\blsl\b|\bslips?\b|deslizam|glissement|\bfrane\b"
HAZARD_OR_ABSENCE_PATTERN = r"suscept|hazard|\bnon? ?(land)?slide|absen|stable"
BOUNDARY_PATTERN = r"boundar|basin|study ?area|\baoi\b|watershed|catchment|\bmask\b|outline"
LANDUSE_PATTERN = r"land ?(use|cover)|lulc|\blu\b|\blc\b|corine"
RAINFALL_PATTERN = r"rain\b|rainfall|precip|gauge|chirps"
TERRAIN_PATTERN = (
    r"^(slope|aspect|(plan |profile )?curv\w*|twi|spi|hand)\b|hillshade|flow ?(acc|dir)"
)
QUANTITY_PATTERN = r"depth|dist|dens|ndvi|ndbi|ndwi|rain\b|rainfall|precip"
DISTANCE_FEATURE_PATTERN = r"road|river|stream|fault|lineament|settle|village|building|lake"
SEISMIC_PATTERN = r"quake|seism"

WINDOWS_DEVICE_PATTERN = r"con|prn|aux|nul|(com|lpt)_?\d"
"""Names that Windows does not allow for files."""
MIN_BOUNDARY_FRACTION = 0.2
MAX_FACTOR_NAME_LENGTH = 40
MAX_LISTED_COLUMN_COUNT = 12
NAME_MATCH_REASON = "matched by name"
ROLE_REASONS = {
    "access": "landslides are recorded more often near roads",
    "surface": "a landslide scar can alter it",
}
LEAKAGE_REASON = (
    "it appears to record landslides, stable points or hazard, so as a factor it would leak the "
    "labels."
)

DatasetsByYear = dict[str, DatasetInfo]
"""The key of an undated dataset is ""."""
Legends = dict[DatasetInfo, dict[int, str]]


def draft_study(directory: Path, datasets: list[DatasetInfo]) -> StudyDraft:
    """Assign roles to `datasets`, the most reliable first. The remainder become factors."""
    draft = StudyDraft(directory, datasets)
    for dataset in draft.find_unassigned("unreadable"):
        draft.exclude_datasets([dataset], dataset.error_message)
    terrain_rasters = draft.find_unassigned(*RASTER_KINDS, pattern=TERRAIN_PATTERN)
    draft.exclude_datasets(terrain_rasters, "landslip derives this from the DEM.")
    dem = _assign_dem(draft)
    _assign_boundary(draft, dem)
    _assign_inventory(draft)
    legends = _exclude_duplicates(draft)
    for series in _group_by_year(draft):
        _assign_factor(draft, series, legends)
    return draft


def _assign_dem(draft: StudyDraft) -> DatasetInfo | None:
    """Add the DEM and its tiles to `draft`, and return the main tile."""
    rasters = [
        dataset
        for dataset in draft.find_unassigned(*RASTER_KINDS)
        if not draft.is_name_match(dataset, QUANTITY_PATTERN)
    ]
    name_matches = [dataset for dataset in rasters if draft.is_name_match(dataset, DEM_PATTERN)]
    candidates = name_matches or [dataset for dataset in rasters if dataset.kind == "continuous"]
    if not candidates:
        return None
    dem = max(candidates, key=lambda dataset: (dataset.kind == "continuous", dataset.value_range))
    tiles = _select_tiles(dem, candidates)
    paths = sorted(map(draft.get_relative_path, tiles))
    reason = NAME_MATCH_REASON if name_matches else "the raster with the widest range of values"
    draft.tables["area"] = {"dem": InferredValue(paths if len(paths) > 1 else paths[0], reason)}
    draft.mark_assigned(tiles)
    other_dems = [dataset for dataset in name_matches if dataset not in tiles]
    draft.exclude_datasets(other_dems, "it appears to be another DEM.")
    return dem


def _select_tiles(dem: DatasetInfo, candidates: list[DatasetInfo]) -> list[DatasetInfo]:
    """Return `dem`, and the `candidates` that are named like it and mostly cover other areas."""
    tiles = [dem]
    footprints = np.array([dem.footprint])
    for other in candidates:
        if re.sub(r"\d", "", other.path.name) != re.sub(r"\d", "", dem.path.name):
            continue
        footprint = project_footprint(other, dem.crs)
        neighbours = footprints[shapely.intersects(footprint, footprints)]
        if (shapely.area(shapely.intersection(footprint, neighbours)) <= footprint.area / 2).all():
            tiles.append(other)
            footprints = np.append(footprints, footprint)
    return tiles


def _assign_boundary(draft: StudyDraft, dem: DatasetInfo | None) -> None:
    """Select the polygons named like a boundary, or else one polygon over much of `dem`."""
    name_matches = draft.find_unassigned("polygons", pattern=BOUNDARY_PATTERN)
    large_polygons = [
        dataset
        for dataset in draft.find_unassigned("polygons")
        if dem
        and compute_covered_fraction(dem, dataset) >= MIN_BOUNDARY_FRACTION
        and not draft.is_name_match(
            dataset, f"{INVENTORY_PATTERN}|{HAZARD_OR_ABSENCE_PATTERN}|lake"
        )
    ]
    if dem and (candidates := name_matches or large_polygons):
        boundary = min(candidates, key=lambda dataset: len(dataset.attributes))
        reason = NAME_MATCH_REASON if name_matches else "one polygon that covers much of the DEM"
        draft.tables["area"]["boundary"] = InferredValue(draft.get_source_keys(boundary), reason)
        draft.mark_assigned([boundary])
    other_boundaries = [
        dataset
        for dataset in draft.find_unassigned("polygons", "lines")
        if dataset in large_polygons or draft.is_name_match(dataset, BOUNDARY_PATTERN)
    ]
    draft.exclude_datasets(other_boundaries, "it appears to be a boundary.")


def _is_rainfall(dataset: DatasetInfo, name: str) -> bool:
    """Return whether `name`, or a column name of a point dataset, refers to rainfall."""
    if dataset.kind == "gauges":
        return True
    names = [name]
    if dataset.kind == "points":
        names += map(str, dataset.attributes.columns)
    return any(re.search(RAINFALL_PATTERN, text, re.IGNORECASE) for text in names)


def _assign_inventory(draft: StudyDraft) -> None:
    """Select the inventory, and exclude every other dataset that records landslides."""
    draft.exclude_datasets(draft.find_unassigned(pattern=HAZARD_OR_ABSENCE_PATTERN), LEAKAGE_REASON)
    name_matches = draft.find_unassigned(pattern=INVENTORY_PATTERN)
    usable_name_matches = [
        dataset
        for dataset in name_matches
        if dataset.kind != "continuous" and len(dataset.class_codes) <= 2
    ]
    points = draft.find_unassigned("points")
    labelled_points = [dataset for dataset in points if find_label_column(dataset)]
    unrecognised_points = [
        dataset
        for dataset in points
        if not draft.is_name_match(dataset, f"{DISTANCE_FEATURE_PATTERN}|{SEISMIC_PATTERN}")
        and not _is_rainfall(dataset, draft.normalise_name(dataset))
    ]
    if candidates := usable_name_matches or labelled_points or unrecognised_points:
        inventory = max(candidates, key=lambda dataset: len(dataset.attributes))
        reason = NAME_MATCH_REASON if usable_name_matches else "the largest point dataset"
        table = {
            key: InferredValue(value, reason if key == "path" else "")
            for key, value in draft.get_source_keys(inventory).items()
        }
        if label_column := find_label_column(inventory):
            table["label"] = InferredValue(label_column, "the column is boolean")
        if date_column := find_date_column(inventory):
            table["date"] = InferredValue(date_column, "the column contains dates")
        draft.tables["inventory"] = table
        draft.mark_assigned([inventory])
    other_inventories = [
        dataset for dataset in draft.unassigned if dataset in name_matches + labelled_points
    ]
    draft.exclude_datasets(other_inventories, LEAKAGE_REASON)


def _exclude_duplicates(draft: StudyDraft) -> Legends:
    """Keep one dataset per name, preferring a raster. Return legends from the excluded polygons."""
    selected_by_key: dict[tuple[str, bool], DatasetInfo] = {}
    legends = {}
    rasters_first = sorted(draft.unassigned, key=lambda dataset: dataset.kind not in RASTER_KINDS)
    for dataset in rasters_first:
        key = (draft.normalise_name(dataset), dataset.kind == "points")
        selected = selected_by_key.setdefault(key, dataset)
        if selected is not dataset:
            reason = f"it appears to duplicate {draft.get_relative_path(selected)}."
            draft.exclude_datasets([dataset], reason)
            if selected.class_codes and dataset.kind == "polygons":
                legends[selected] = infer_legend(selected, dataset)
    return legends


def _group_by_year(draft: StudyDraft) -> list[DatasetsByYear]:
    """Group the unassigned datasets whose names differ only by a year."""
    groups: dict[tuple[str, str], DatasetsByYear] = {}
    for dataset in draft.unassigned:
        name = draft.normalise_name(dataset)
        year_match = re.search(YEAR_IN_NAME_PATTERN, name)
        year = year_match[0] if year_match else ""
        key = (re.sub(YEAR_IN_NAME_PATTERN, "#", name, count=1), dataset.kind)
        groups.setdefault(key, {})[year] = dataset
    return list(groups.values())


def _assign_factor(draft: StudyDraft, series: DatasetsByYear, legends: Legends) -> None:
    """Add `series` to `draft` as rainfall, land use or a factor, or exclude it."""
    latest = series[max(series)]
    name = draft.normalise_name(latest)
    kind, column = _infer_factor_kind(latest, name)
    if not kind:
        reason = "no column clearly contains its classes or values."
        draft.exclude_datasets(list(series.values()), reason)
        return

    is_dated = len(series) > 1
    if is_dated:
        name = re.sub(YEAR_IN_NAME_PATTERN, "", name, count=1)
        paths = {year: draft.get_source_keys(dataset) for year, dataset in sorted(series.items())}
        table = {"path": InferredValue(paths, "years from the names")}
    else:
        table = {key: InferredValue(value) for key, value in draft.get_source_keys(latest).items()}

    is_rainfall = _is_rainfall(latest, name) and kind in ("continuous", "interpolated")
    is_landuse = re.search(LANDUSE_PATTERN, name) and kind == "categorical" and is_dated
    if is_rainfall and "rainfall" not in draft.tables:
        table_name = "rainfall"
    elif latest.kind == "gauges":
        draft.exclude_datasets(list(series.values()), "another file is already the rainfall.")
        return
    elif is_landuse and "landuse" not in draft.tables:
        table_name = "landuse"
        table = {"maps": table["path"]}
    else:
        table_name = _make_factor_table_name(draft, name)
        contents = f"{latest.kind} values" if latest.kind in RASTER_KINDS else latest.kind
        table["kind"] = InferredValue(kind, f"it contains {contents}")
        role = Variable(
            table_name.removeprefix("factors."), unit="m" if kind == "distance" else ""
        ).role
        if role in ROLE_REASONS:
            table["role"] = InferredValue(role, ROLE_REASONS[role])

    if kind == "interpolated" and re.search(SEISMIC_PATTERN, name):
        table["method"] = InferredValue("idw", "conventional for seismic zones")
    if column:
        column_names = ", ".join(latest.attributes.columns[:MAX_LISTED_COLUMN_COUNT])
        table["field"] = InferredValue(column, f"one of {column_names}")
    if legends.get(latest):
        table["legend"] = InferredValue(legends[latest], "from the polygons of the same name")
        if table_name == "landuse" and (forest_codes := find_forest_classes(legends[latest])):
            table["forest"] = InferredValue(forest_codes, "the classes named like forest")
    draft.tables[table_name] = table


def _infer_factor_kind(dataset: DatasetInfo, name: str) -> tuple[str | None, str | None]:
    """Return the factor's `kind` (None if `dataset` is unusable) and its `field`."""
    is_quantity = re.search(QUANTITY_PATTERN, name)
    is_distance_feature = re.search(DISTANCE_FEATURE_PATTERN, name)
    if dataset.kind in RASTER_KINDS:
        if dataset.kind == "continuous" or is_quantity:
            return "continuous", None
        is_feature_mask = is_distance_feature and len(dataset.class_codes) <= 2
        return ("distance" if is_feature_mask else "categorical"), None
    if dataset.kind == "gauges":
        return "interpolated", None
    if dataset.kind == "points":
        is_rainfall = _is_rainfall(dataset, name)
        if is_rainfall or re.search(f"{SEISMIC_PATTERN}|depth", name):
            column = find_measurement_column(dataset)
            return ("interpolated" if column or is_rainfall else "distance"), column
    if dataset.kind != "polygons" or is_distance_feature:
        return (None if "contour" in name else "distance"), None
    if is_quantity and (column := find_measurement_column(dataset)):
        return "continuous", column
    if column := find_class_column(dataset):
        return "categorical", column
    return None, None


def _make_factor_table_name(draft: StudyDraft, dataset_name: str) -> str:
    """Return an unused "factors.NAME", where NAME is valid as a TOML key and as a file name."""
    name = "_".join(re.findall(r"[a-z]+|\d+", dataset_name))[:MAX_FACTOR_NAME_LENGTH].strip("_")
    if not name[:1].isalpha():
        name = f"layer_{name}".strip("_")
    is_reserved = name in SINGLE_SCALE_NAMES or name in RESERVED_FACTOR_NAMES
    if is_reserved or re.fullmatch(WINDOWS_DEVICE_PATTERN, name):
        name += "_map"
    table_name = f"factors.{name}"
    suffix = 2
    while table_name in draft.tables:
        table_name = f"factors.{name}_{suffix}"
        suffix += 1
    return table_name

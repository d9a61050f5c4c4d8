"""An inventory file as grid cells: one for each landslide or non-landslide record."""

import re
from dataclasses import dataclass, replace

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from landslip.diagnostics import Diagnostics
from landslip.engine.grid import Grid
from landslip.engine.layers import Layer, read_cells
from landslip.errors import InputError
from landslip.io.files import detect_format
from landslip.io.packed_geometries import PackedGeometriesMixin
from landslip.io.polygonize import read_inventory_raster
from landslip.io.rasterize import rasterize_geometries
from landslip.io.tabular.reader import get_column, normalise_column_name
from landslip.io.tabular.values import find_boolean_columns, parse_booleans, parse_dates
from landslip.io.vectors import read_features
from landslip.study.source import Source

LABEL_COLUMN_PATTERN = r"slide|^lsl|^ls$|label|presen|occur|^class$|target|^y$"
"""Names of columns that distinguish landslides from non-landslide records."""


@dataclass(frozen=True, eq=False)
class InventoryCells(PackedGeometriesMixin):
    """The records of an inventory that lie on valid cells."""

    name: str
    rows: np.ndarray
    cols: np.ndarray
    is_landslide: np.ndarray
    dates: np.ndarray
    """An ISO year, month or day, or "" for an undated record."""
    geometries: np.ndarray
    landslide_mask: Layer
    """Has a value on every cell that a landslide touches."""
    surveyed_mask: Layer | None
    """The surveyed area, if the file itself shows it."""

    @property
    def has_absences(self) -> bool:
        return not self.is_landslide.all()

    @property
    def landslide_count(self) -> int:
        return int(self.is_landslide.sum())

    @property
    def distinct_landslide_cells(self) -> np.ndarray:
        """The (cells, 2) rows and columns that contain a landslide."""
        codes = encode_cells(self.rows, self.cols)[self.is_landslide]
        first_indices = np.unique(codes, return_index=True)[1]
        return np.column_stack([self.rows, self.cols])[self.is_landslide][first_indices]

    def select_records(self, selection: np.ndarray) -> "InventoryCells":
        """Return the records at `selection`, a boolean mask or an index array."""
        return replace(
            self,
            rows=self.rows[selection],
            cols=self.cols[selection],
            is_landslide=self.is_landslide[selection],
            dates=self.dates[selection],
            geometries=self.geometries[selection],
        )


def encode_cells(rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
    """Return one integer for each (row, column) pair, in row-major order."""
    return rows << 32 | cols


def read_inventory(
    source: Source,
    grid: Grid,
    valid_mask: Layer,
    diagnostics: Diagnostics,
    label: str | None = None,
    date: str | None = None,
) -> InventoryCells:
    """Read each record as one cell inside it. `label` and `date` are column names."""
    surveyed_mask = None
    if detect_format(source) == "raster":
        features, surveyed_mask = read_inventory_raster(source, grid, diagnostics)
    else:
        features = read_features(source, grid, diagnostics)
    columns = {
        "is_landslide": _read_labels(features, source, label),
        "date": _read_dates(features, source, date, diagnostics),
    }
    records = gpd.GeoDataFrame(columns, geometry=features.geometry.to_numpy())
    records = _split_multipart_records(records, source, diagnostics)
    records = _deduplicate_records(records, source, diagnostics)
    geometries = records.geometry.to_numpy()
    is_landslide = records["is_landslide"].to_numpy()
    dates = records["date"].to_numpy(str)

    rows, cols = grid.to_cell_indices(*_find_interior_points(geometries, grid).T)
    is_valid = ~np.isnan(read_cells([valid_mask], rows, cols, grid.shape)[:, 0])
    _check_valid_records(source, is_landslide, is_valid, diagnostics)
    if (is_valid & ~is_landslide).any():
        surveyed_mask = _rasterize_convex_hull(rows[is_valid], cols[is_valid], grid)
    elif not is_landslide.all():
        diagnostics.add_note(
            "absences-outside-area",
            f"{source.name}: no non-landslide point is inside the area, so absences are sampled.",
        )

    outlines = geometries[is_landslide]
    landslide_mask = rasterize_geometries(outlines, np.ones(len(outlines)), grid, all_touched=True)
    cells = InventoryCells(
        source.name, rows, cols, is_landslide, dates, geometries, landslide_mask, surveyed_mask
    )
    # Sorted, so that the order of the file cannot affect the splits.
    order = np.lexsort((dates, cols, rows, ~is_landslide))
    return cells.select_records(order[is_valid[order]])


def remove_training_landslides(
    validation: InventoryCells, training: InventoryCells, diagnostics: Diagnostics
) -> InventoryCells:
    """Return the landslides of `validation` that share no cell with a landslide of `training`."""
    training_cells = encode_cells(training.rows, training.cols)[training.is_landslide]
    is_repeated = np.isin(encode_cells(validation.rows, validation.cols), training_cells)
    independent = validation.select_records(validation.is_landslide & ~is_repeated)
    if not independent.landslide_count:
        raise InputError(
            f"{validation.name}: all its landslides are also in {training.name}, so it cannot "
            "validate the model. Give `validation` a later event, or separate them with `where`.",
            code="validation-equals-training",
        )
    if repeated_count := validation.landslide_count - independent.landslide_count:
        diagnostics.add_note(
            "validation-overlaps-training",
            f"{validation.name}: {repeated_count} landslides are also in the training inventory, "
            "and are not scored.",
        )
    return independent


def _read_labels(features: gpd.GeoDataFrame, source: Source, label: str | None) -> np.ndarray:
    if label:
        return parse_booleans(get_column(features, label, source), source)
    # Non-landslide points read as landslides would give a plausible but wrong map.
    has_only_points = (shapely.get_dimensions(features.geometry.to_numpy()) == 0).all()
    candidates = [
        name
        for name in find_boolean_columns(features)
        if has_only_points or re.search(LABEL_COLUMN_PATTERN, normalise_column_name(name))
    ]
    if candidates and label is None:
        raise InputError(
            f"{source.name}: the column '{candidates[0]}' may distinguish landslides from "
            f'non-landslide points. Under [inventory], add label = "{candidates[0]}" if it does, '
            'or label = "" if every row is a landslide.',
            code="label-ambiguous",
        )
    return np.ones(len(features), bool)


def _read_dates(
    features: gpd.GeoDataFrame, source: Source, column_name: str | None, diagnostics: Diagnostics
) -> list[str]:
    if not column_name:
        return [""] * len(features)
    periods = parse_dates(get_column(features, column_name, source), source, diagnostics)
    return ["" if period is None else str(period) for period in periods]


def _split_multipart_records(
    records: gpd.GeoDataFrame, source: Source, diagnostics: Diagnostics
) -> gpd.GeoDataFrame:
    """Give each separate part of a record its own row. Parts that touch remain one landslide."""
    geometries = records.geometry.to_numpy()
    is_multipart = shapely.get_num_geometries(geometries) > 1
    if not is_multipart.any():
        return records
    parts, record_indices = shapely.get_parts(geometries[is_multipart], return_index=True)
    first, second = shapely.STRtree(parts).query(parts, predicate="intersects")
    is_joined = record_indices[first] == record_indices[second]
    edges = np.ones(is_joined.sum(), bool), (first[is_joined], second[is_joined])
    _, labels = connected_components(coo_array(edges, (len(parts), len(parts))), directed=False)

    part_records = records[is_multipart].iloc[record_indices].assign(geometry=parts)
    groups = part_records.groupby(labels)
    separate_records = groups[["is_landslide", "date"]].first()
    separate_records["geometry"] = groups["geometry"].agg(shapely.union_all)
    if len(separate_records) > is_multipart.sum():
        diagnostics.add_note(
            "multipart-records-split",
            f"{source.name}: {is_multipart.sum()} multipart records have {len(separate_records)} "
            "separate parts, each of which counts as one record.",
        )
    return pd.concat(
        [records[~is_multipart], gpd.GeoDataFrame(separate_records)], ignore_index=True
    )


def _deduplicate_records(
    records: gpd.GeoDataFrame, source: Source, diagnostics: Diagnostics
) -> gpd.GeoDataFrame:
    wkb = shapely.to_wkb(shapely.normalize(records.geometry.to_numpy()))
    is_duplicate = records[["is_landslide", "date"]].assign(wkb=wkb).duplicated()
    if is_duplicate.any():
        diagnostics.add_note(
            "duplicate-records",
            f"{source.name}: {is_duplicate.sum()} duplicate records are ignored.",
        )
    return records[~is_duplicate]


def _find_interior_points(geometries: np.ndarray, grid: Grid) -> np.ndarray:
    """Return a point in each geometry; on the grid, if the geometry crosses its edge."""
    extent = shapely.box(*grid.bounds)
    crosses_edge = shapely.overlaps(geometries, extent) | shapely.crosses(geometries, extent)
    clipped = geometries.copy()
    clipped[crosses_edge] = shapely.intersection(geometries[crosses_edge], extent)
    return shapely.get_coordinates(shapely.point_on_surface(clipped))


def _rasterize_convex_hull(rows: np.ndarray, cols: np.ndarray, grid: Grid) -> Layer:
    hull = shapely.multipoints(np.column_stack(grid.to_cell_centres(rows, cols))).convex_hull
    return rasterize_geometries([hull.buffer(grid.transform.a)], [1], grid, all_touched=True)


def _check_valid_records(
    source: Source, is_landslide: np.ndarray, is_valid: np.ndarray, diagnostics: Diagnostics
) -> None:
    if not is_landslide.any():
        raise InputError(
            f"{source.name}: no row is a landslide. Check `label` and `where`.",
            code="no-landslides",
        )
    if not (is_landslide & is_valid).any():
        raise InputError(
            f"{source.name}: none of its {is_landslide.sum()} landslides lies inside the area. "
            "Check its `crs`, the order of its coordinates, and `boundary` and `surveyed`.",
            code="landslides-outside-area",
        )
    for kind, mask in (("landslides", is_landslide), ("non-landslide points", ~is_landslide)):
        if outside_count := int((mask & ~is_valid).sum()):
            diagnostics.add_note(
                "records-outside-area",
                f"{source.name}: {outside_count} of {mask.sum()} {kind} lie outside the DEM, the "
                "boundary or the surveyed area, and are excluded.",
            )

"""What a stage contributes to the output directory, and how rasters and tables are written."""

import shutil
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import geopandas as gpd
import joblib
import pandas as pd

from landslip.engine.core import Engine
from landslip.engine.grid import Grid
from landslip.engine.layer_ops import PaddedLayer
from landslip.engine.layers import Layer
from landslip.errors import Diagnostic
from landslip.io.geopackage import write_features
from landslip.io.maps import write_map
from landslip.io.styles import Style
from landslip.io.tabular.writer import write_table
from landslip.pipeline.area import StudyArea

CACHED_STEM = "map"
MIN_SPLIT_RASTER_CELLS = 10**8
"""A smaller raster is one task, and several are written at once."""


@dataclass(frozen=True)
class RasterOutput:
    stem: str
    """The path in the output directory, without ".tif"."""
    layer: Layer
    style: Style


@dataclass(frozen=True)
class VectorOutput:
    stem: str
    """The path in the output directory, without ".gpkg"."""
    features: gpd.GeoDataFrame


@dataclass(frozen=True)
class Outputs:
    rasters: Sequence[RasterOutput] = ()
    tables: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    summary: Mapping[str, Any] = field(default_factory=dict)
    """Entries of results.json."""
    diagnostics: Sequence[Diagnostic] = ()
    vectors: Sequence[VectorOutput] = ()


def merge_outputs(*parts: Outputs) -> Outputs:
    """Combine `parts` in order. Tables of the same name are concatenated."""
    tables = defaultdict(list)
    for part in parts:
        for name, table in part.tables.items():
            tables[name].append(table)
    return Outputs(
        rasters=[raster for part in parts for raster in part.rasters],
        tables={name: pd.concat(frames, ignore_index=True) for name, frames in tables.items()},
        summary={key: value for part in parts for key, value in part.summary.items()},
        diagnostics=list(dict.fromkeys(item for part in parts for item in part.diagnostics)),
        vectors=[vector for part in parts for vector in part.vectors],
    )


def label_rows(table: pd.DataFrame, scenario_name: str, year: int | None) -> pd.DataFrame:
    """Return `table` with `scenario` and `year` as its first columns."""
    labelled = table.drop(columns="year", errors="ignore")
    labelled.insert(0, "scenario", scenario_name)
    labelled.insert(1, "year", year)
    return labelled


def write_tables(tables: Mapping[str, pd.DataFrame], directory: Path) -> None:
    for name, table in tables.items():
        write_table(table, directory / f"{name}.csv")


def write_vectors(vectors: Iterable[VectorOutput], output_directory: Path) -> None:
    for vector in vectors:
        write_features(vector.features, output_directory / f"{vector.stem}.gpkg")


def write_rasters(
    engine: Engine, rasters: Iterable[RasterOutput], area: StudyArea, output_directory: Path
) -> None:
    """Encode each distinct raster once, and move or copy it to each of its paths."""
    contents = {}
    stems = defaultdict(set)
    # Float rasters take longest, so they start first.
    for raster in sorted(rasters, key=lambda raster: bool(raster.style.classes)):
        content = PaddedLayer(raster.layer, area.valid_window), area.output_grid, raster.style
        digest = joblib.hash(content)
        contents[digest] = content
        stems[digest].add(raster.stem)

    if area.output_grid.window.size < MIN_SPLIT_RASTER_CELLS:
        step_directories = engine.run_transient_steps(
            "file", _write_raster, list(contents.values()), "Writing maps"
        )
    else:
        step_directories = [
            engine.run_cached_step("file", _write_raster, *content, transient=True)
            for content in contents.values()
        ]
    for digest, step_directory in zip(contents, step_directories, strict=True):
        for index, stem in enumerate(stems[digest], start=1):
            (output_directory / stem).parent.mkdir(parents=True, exist_ok=True)
            transfer = shutil.move if index == len(stems[digest]) else shutil.copyfile
            for path in list(step_directory.glob(f"{CACHED_STEM}.*")):
                suffix = path.name.removeprefix(CACHED_STEM)
                transfer(path, output_directory / f"{stem}{suffix}")


def _write_raster(
    engine: Engine, step_directory: Path, layer: Layer, grid: Grid, style: Style
) -> None:
    write_map(engine, layer, grid, step_directory / f"{CACHED_STEM}.tif", style)

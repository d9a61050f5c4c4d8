"""What the commands return."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

from landslip.errors import Diagnostic, InputError, format_suggestion
from landslip.report.model_label import format_model_label

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

    from landslip.pipeline.location_explanation import LocationExplanation

MAX_PLOTTED_CELLS = 4_000_000


@dataclass(frozen=True)
class Result:
    """The outputs of `run` or `predict`, read from their directory.

    Args:
        folder: The output directory, of this run or an earlier one.
    """

    folder: Path

    def __post_init__(self) -> None:
        directory = Path(self.folder)
        object.__setattr__(self, "folder", directory)
        if not any((directory / name).exists() for name in ("results.json", "maps", "tables")):
            raise InputError(
                f"{directory}: contains no landslip results. Pass the output directory of a run.",
                code="results-not-found",
            )

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The content of `results.json`."""
        return json.loads((self.folder / "results.json").read_text(encoding="utf-8"))

    @cached_property
    def tables(self) -> "dict[str, pd.DataFrame]":
        """Every table as a DataFrame, by file stem."""
        from landslip.io.tabular.writer import read_output_table

        paths = sorted(self.folder.glob("tables/*.csv"))
        return {path.stem: read_output_table(path) for path in paths}

    @property
    def maps(self) -> list[str]:
        """The names that `map` and `plot` take, such as "classes" or "rcp85/2050/change"."""
        directory = self.folder / "maps"
        paths = (path.relative_to(directory) for path in directory.rglob("*.tif"))
        return sorted(path.as_posix().removesuffix(".tif") for path in paths)

    def map(self, name: str = "susceptibility", most_cells: int | None = None) -> "xr.DataArray":
        """Read a map.

        Args:
            name: One of `maps`.
            most_cells: The maximum number of cells; a larger map is downsampled.

        Returns:
            A DataArray with x and y coordinates, and NaN for nodata. A class map's legend is in
            `attrs`: the codes in `flag_values`, and their names in `class_names`.
        """
        from landslip.io.dataarray import read_dataarray

        if name not in self.maps:
            raise KeyError(f"There is no map '{name}'. {format_suggestion(name, self.maps)}")
        return read_dataarray(self.folder / "maps" / f"{name}.tif", most_cells).rename(name)

    def plot(self, name: str = "susceptibility", **options: Any) -> Any:
        """Plot a map with Matplotlib, in the colours of its style file.

        Args:
            name: One of `maps`.
            options: Passed to xarray's `plot.imshow`.

        Returns:
            The Matplotlib image.
        """
        from landslip.io.styles import read_style
        from landslip.report.notebook import plot_map

        values = self.map(name, MAX_PLOTTED_CELLS)
        return plot_map(values, read_style(self.folder / "maps" / f"{name}.qml"), options)

    def explain_location(self, x: float, y: float, crs: str | None = None) -> "LocationExplanation":
        """Explain the class of one location.

        Factors are computed again from the study's input files, around the location.
        If those files have moved or changed, only the values in the maps are given, with a warning.

        Args:
            x: The easting or longitude.
            y: The northing or latitude.
            crs: The CRS of `x` and `y`, such as "EPSG:4326". Default: that of the maps.

        Returns:
            A `LocationExplanation`.

        Raises:
            InputError: The location is not mapped.
        """
        from landslip.pipeline.location import explain_location

        if not (self.folder / "results.json").exists():
            raise InputError(
                f"{self.folder}: contains no results.json. Pass the output of `run` or `predict`.",
                code="results-not-found",
            )
        return explain_location(self.folder, self.summary, x, y, crs)

    def __str__(self) -> str:
        summary = self.summary
        high = summary["high"]
        lines = [
            f"{summary['title']}: {high['area_km2']:.4g} of {summary['area_km2']:.4g} km² "
            f"({high['area_share']:.0%}) is in the high classes, by the "
            f"{format_model_label(summary)}."
        ]
        scores = summary.get("scores", {})
        if "validation_slope_auc" in scores:
            lines.append(
                f"Independent validation on {summary['samples']['later_landslides']} landslides: "
                f"AUC {scores['validation_auc']:.3f} (slope alone "
                f"{scores['validation_slope_auc']:.3f})."
            )
        if "spatial_auc" in scores:
            lines.append(
                f"Spatial cross-validation: AUC {scores['spatial_auc']:.3f} (slope alone "
                f"{scores['slope_auc']:.3f}); the high classes contain "
                f"{high['held_out_landslide_share']:.0%} of {summary['samples']['landslides']} "
                "held-out landslides."
            )
        lines += map(_format_scenario, summary.get("scenarios", []))
        for key in "exposure_sites", "exposure":
            lines += map(_describe_exposure, summary.get(key, []))
        lines += [f"Note: {note}" for note in summary["notes"]]
        lines += [f"Warning: {warning}" for warning in summary["warnings"]]
        report_path = self.folder / "report.html"
        lines.append(
            f"Report: {report_path}" if report_path.exists() else f"Results: {self.folder}"
        )
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        paragraphs = "".join(f"<p>{escape(line)}</p>" for line in str(self).splitlines())
        table = self.tables["classes"].to_html(index=False, float_format="{:.3f}".format)
        return paragraphs + table


@dataclass(frozen=True)
class OutputSummary:
    """The result of a command that writes no report.

    Attributes:
        folder: The output directory.
        files: The paths written, relative to it.
        notes: The notes and warnings, each a string with a `code` and a `level`.
    """

    folder: Path
    files: list[str]
    notes: list[Diagnostic]

    def __str__(self) -> str:
        lines = format_diagnostics(self.notes)
        return "\n".join([*lines, f"Wrote to {self.folder}: {', '.join(self.files)}."])


def _format_scenario(row: dict[str, Any]) -> str:
    line = f"{row['scenario']} {row['year']}: {row['central']:.4g} km² in the high classes"
    if row["lower"] < row["upper"]:
        line += f" ({row['lower']:.4g} to {row['upper']:.4g})"
    if "default_response" in row:
        return f"{line}; {row['default_response']:.4g} km² with the default response to rainfall."
    return f"{line}; {row['assumed_share']:.0%} of the change rests on prior assumptions."


def _describe_exposure(entry: dict[str, Any]) -> str:
    """Return the console line for an `entry` of `exposure` in results.json."""

    def format_amount(key: str) -> str:
        return f"{entry[key]:,.0f}" if entry[key] >= 100 else f"{entry[key]:.3g}"

    unit = "" if entry["unit"] in ("count", "sum") else f" {entry['unit']}"
    line = (
        f"Exposure, {entry['name']}: {format_amount('high_either')} of {format_amount('total')}"
        f"{unit} in the high classes"
    )
    if entry["high_runout"] is None:
        return f"{line} of susceptibility. Runout is not counted."
    return (
        f"{line} of susceptibility ({format_amount('high_source')}) or runout "
        f"({format_amount('high_runout')})."
    )


def format_diagnostics(diagnostics: Iterable[Diagnostic]) -> list[str]:
    """Return a console line for each of `diagnostics`."""
    return [f"{diagnostic.level.capitalize()}: {diagnostic}" for diagnostic in diagnostics]

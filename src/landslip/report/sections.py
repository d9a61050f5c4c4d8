"""The captioned figures and tables that make up a section of the page."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from landslip.report.formatting import format_number
from landslip.report.labels import format_heading, label_table
from landslip.report.overlays import Bounds
from landslip.report.paper import FigureCanvas
from landslip.report.report_data import ReportData

MAX_TABLE_ROWS = 120
MAX_TABLE_COLUMNS = 24
MAX_EXPANDED_ROWS = 12


@dataclass(frozen=True, eq=False)
class Chart:
    """A figure with its title and caption."""

    name: str
    """The stem of its files in `figures/`."""
    title: str
    caption: str
    canvas: FigureCanvas
    table: pd.DataFrame
    """The numbers that it shows, offered as a download."""


class Cell(NamedTuple):
    text: str
    sort_value: float | None = None


@dataclass(frozen=True, eq=False)
class Listing:
    """A table with its title and caption. Its first column names the rows."""

    name: str
    """The stem of its download."""
    title: str
    caption: str
    table: pd.DataFrame
    """With the headings to show, and in the order to show."""
    totals: Mapping[str, float] | None = None
    """The footer's value by heading."""
    row_bounds: Sequence[Bounds | None] | None = None
    """Where on the map each row is."""
    max_rows: int = MAX_TABLE_ROWS

    def format_table(self) -> dict[str, Any]:
        """Return the template variables of the table: its cells as text, truncated to fit."""
        visible = self.table.iloc[: self.max_rows, :MAX_TABLE_COLUMNS]
        columns = [[_format_cell(value) for value in values] for _, values in visible.items()]
        footer = None
        if self.totals and len(self.table) > 1:
            footer = [_format_cell(self.totals.get(name)).text for name in visible.columns[1:]]
        return {
            "headings": list(visible.columns),
            "is_numeric": [dtype.kind in "iuf" for dtype in visible.dtypes],
            "rows": list(zip(*columns, strict=True)),
            "row_bounds": self.row_bounds or [None] * len(visible),
            "footer": footer,
            "row_count": len(self.table),
            "is_truncated": visible.shape != self.table.shape,
            "is_expanded": len(visible) <= MAX_EXPANDED_ROWS,
        }


SectionItem = Chart | Listing


def build_listing(
    name: str, title: str, caption: str, table: pd.DataFrame, summed: Sequence[str] = ()
) -> Listing:
    """Return a listing of the output `table`, with a total of each of the `summed` columns."""
    totals = None
    if summed:
        totals = label_table(table.filter(items=summed).sum().to_frame().T).iloc[0].to_dict()
    return Listing(name, title, caption, label_table(table), totals)


def build_listings(data: ReportData, **titles_and_captions: tuple[str, str]) -> Iterator[Listing]:
    """Yield a listing for each table named by a keyword, if `data` has it."""
    for name, (title, caption) in titles_and_captions.items():
        if name in data.tables:
            yield build_listing(name, title, caption, data.tables[name])


def pivot_table(table: pd.DataFrame, rows: list[str], columns: str, values: str) -> pd.DataFrame:
    """Sum `values` by `rows` and `columns`, both in order of first occurrence in `table`."""
    sums = table.groupby([*rows, columns], sort=False)[values].sum().unstack(columns)
    row_order = table[rows].drop_duplicates().set_index(rows).index
    return sums.reindex(index=row_order, columns=table[columns].unique())


def flatten_pivot(pivot: pd.DataFrame) -> pd.DataFrame:
    """Return `pivot` with its index as the first columns, under readable headings."""
    pivot = pivot.rename_axis(index=[format_heading(name) for name in pivot.index.names])
    # A user's class may have the same name as an index level.
    return pivot.reset_index(allow_duplicates=True)


def _format_cell(value: Any) -> Cell:
    if pd.isna(value):
        return Cell("")
    if isinstance(value, bool | np.bool_):
        return Cell("yes" if value else "no")
    if isinstance(value, int | np.integer):
        return Cell(str(value), int(value))
    if not isinstance(value, float):
        return Cell(str(value))
    if 0 < abs(value) < 0.01:
        return Cell(f"{value:.4f}" if abs(value) >= 0.00005 else "≈ 0", value)
    if 0 < abs(value) < 1:
        return Cell(f"{value:.3f}", value)
    return Cell(format_number(value), value)

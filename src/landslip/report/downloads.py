"""Files embedded in the page, so that its downloads work when it is sent on its own."""

from dataclasses import dataclass, field
from typing import NamedTuple

import pandas as pd
from isal import isal_zlib

from landslip.io.tabular.writer import format_csv
from landslip.report.data_uris import encode_base64

MAX_TABLE_CELLS = 60_000
"""A larger table is truncated, to bound the size of the page."""


class Download(NamedTuple):
    file_name: str
    is_truncated: bool = False


@dataclass
class Downloads:
    contents: dict[str, str] = field(default_factory=dict)
    """Deflated and in Base64, by file name."""

    def add_file(self, file_name: str, content: bytes) -> Download:
        self.contents[file_name] = encode_base64(isal_zlib.compress(content))
        return Download(file_name)

    def add_table(self, stem: str, table: pd.DataFrame) -> Download:
        max_rows = MAX_TABLE_CELLS // table.shape[1]
        download = self.add_file(f"{stem}.csv", format_csv(table.head(max_rows)))
        return download._replace(is_truncated=len(table) > max_rows)

"""Decode delimited text and split it into rows."""

import csv
import io
import re
import threading
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from landslip.errors import InputError
from landslip.io.tabular.layout import RowsByNumber

DELIMITER_SAMPLE_LENGTH = 200_000
DELIMITERS = "\t;|,"
"""In order of preference. The comma is last, because it also occurs inside values."""
MIN_RELATIVE_DELIMITER_FREQUENCY = 0.7
WHITESPACE = " \t\r\n\0"

# A quote opens a field only at its start: in 30°18'04" it marks seconds.
_QUOTED_FIELD = re.compile(rf'(?<![^\s{DELIMITERS}])"(?:[^"]|"")*"')
_FIELD_SIZE_LOCK = threading.Lock()


def decode_text(content: bytes, encoding: str | None, path: Path) -> tuple[str, str]:
    """Return `content` as text, and its encoding, which is detected unless `encoding` is given."""
    if encoding is None:
        import chardet  # Slow to import, and many studies have no table.

        # Not charset-normalizer, which takes some valid UTF-8 for a legacy code page. The era
        # excludes EBCDIC, in which a table of digits can pass for text.
        era = chardet.EncodingEra.MODERN_WEB
        encoding = chardet.detect(content, encoding_era=era, max_bytes=len(content))["encoding"]
    encoding = encoding or "utf-8"
    try:
        return content.decode(encoding).removeprefix("\ufeff"), encoding.lower()
    except UnicodeError:
        raise InputError(
            f"{path}: not valid {encoding} text. Set `encoding`, or save it as UTF-8 CSV.",
            code="invalid-encoding",
        ) from None


def normalise_unicode(text: str) -> str:
    """Normalise `text`, so that strings that look identical compare equal."""
    return unicodedata.normalize("NFC", text).replace("\u00a0", " ")


def split_rows(text: str, path: Path) -> tuple[RowsByNumber, str]:
    """Return the non-empty rows of `text`, and its delimiter."""
    text = normalise_unicode(text)
    delimiter = _detect_delimiter(text)
    lines = io.StringIO(text, newline=None)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows = {}
    try:
        with _raise_field_size_limit(len(text)):
            for number, fields in enumerate(reader, 1):
                row = [field.strip(WHITESPACE) for field in fields]
                if any(row):
                    rows[number] = row
    except csv.Error as error:
        raise InputError(
            f"{path}: cannot be parsed as CSV ({error}). Save it again as CSV or xlsx.",
            code="unreadable-table",
        ) from None
    return rows, delimiter


@contextmanager
def _raise_field_size_limit(min_limit: int) -> Iterator[None]:
    """Raise the csv module's process-wide field size limit to `min_limit`, then restore it.

    A WKT polygon is a single field, and can exceed the default limit.
    """
    with _FIELD_SIZE_LOCK:
        previous_limit = csv.field_size_limit()
        # The limit is a C long, which has 32 bits on Windows.
        csv.field_size_limit(max(previous_limit, min(min_limit, 2**30)))
        try:
            yield
        finally:
            csv.field_size_limit(previous_limit)


def _detect_delimiter(text: str) -> str:
    """Return the first of DELIMITERS that is frequent in the lines of `text`, or else a space."""
    unquoted_text = _QUOTED_FIELD.sub("x", text[:DELIMITER_SAMPLE_LENGTH])
    lines = [line for line in unquoted_text.splitlines() if line.strip()]
    line_counts = {delimiter: sum(delimiter in line for line in lines) for delimiter in DELIMITERS}
    max_count = max(line_counts.values())
    if max_count <= len(lines) / 10:
        return " "
    min_count = MIN_RELATIVE_DELIMITER_FREQUENCY * max_count
    return next(delimiter for delimiter, count in line_counts.items() if count >= min_count)

"""Parse numbers, booleans and dates from text in any common notation. Ambiguity is an error."""

import math
import re
import unicodedata
from collections.abc import Iterable

import numpy as np
import pandas as pd

from landslip.diagnostics import Diagnostics
from landslip.errors import InputError
from landslip.io.formats import MAX_VALID_MAGNITUDE
from landslip.io.tabular.dates import (
    MISSING_DATE_STRINGS,
    YEAR_LAST_DATE,
    is_uncertain_date,
    parse_date,
    translate_dates,
)
from landslip.study.source import Source

MISSING_VALUE_STRINGS = {
    *("", "-", "--", "–", "—", "?", "na", "n/a", "#n/a", "n.a.", "nan", "nat"),
    *("null", "<null>", "none", "nd", "nodata", "no data", "missing", "unknown"),
    *("---", "*", "**", "***", "****", "///", "#div/0!", "#value!", "#ref!"),
}
NODATA_VALUES = (-99999, -32768, -9999.9, -9999, -999.9, -999)
MAX_BOOLEAN_SPELLING_COUNT = 100
TRUE_STRINGS = {"1", "true", "t", "yes", "y", "landslide", "slide", "presence", "present"}
FALSE_STRINGS = {
    *("0", "false", "f", "no", "n"),
    *("nonlandslide", "nolandslide", "stable", "absence", "absent"),
}

_PLAIN_NUMBER = re.compile(r"-?[0-9]+(?:\.(?![0-9]{3}$)[0-9]+)?")
_DECIMAL_POINT_NUMBER = re.compile(
    r"[-+]?(?=\.?\d)(?:\d*|[1-9]\d{0,2}(?:,\d{2,3})*,\d{3})(?:\.\d*)?(?:e[-+]?\d+)?"
)
_DECIMAL_COMMA_NUMBER = re.compile(
    r"[-+]?(?=,?\d)(?:\d*|[1-9]\d{0,2}(?:\.\d{3})+)(?:,\d*)?(?:e[-+]?\d+)?"
)


def normalise_text(series: pd.Series) -> pd.Series:
    """Return `series` as stripped lower-case text, with "" for missing values."""
    text = series.astype(object).where(series.notna(), "").astype(str).str.strip().str.lower()
    return text.mask(text.isin(MISSING_VALUE_STRINGS), "")


def format_encoding_hint(attrs: dict) -> str:
    """Return a sentence for an error message, if a table's encoding was guessed."""
    if encoding := attrs.get("guessed_encoding"):
        return f" The file was decoded as {encoding}; if that is wrong, set `encoding`."
    return ""


def reject_values(
    series: pd.Series, is_invalid: pd.Series | np.ndarray, source: Source, problem: str, code: str
) -> None:
    """Raise an InputError that cites the first value of `series` where `is_invalid` is true."""
    if is_invalid.any():
        index = int(np.argmax(is_invalid))
        raise InputError(
            f"{source.name}: '{series.iloc[index]}' in column '{series.name}', "
            f"row {series.index[index]}, {problem}.{format_encoding_hint(series.attrs)}",
            code=code,
        )


def _read_both_notations(text: str) -> tuple[float, float]:
    """Return `text` read with a decimal point and with a decimal comma.

    A reading that is invalid is infinite, and both readings of a missing value are NaN.
    """
    if _PLAIN_NUMBER.fullmatch(text):
        value = float(text)
        return value, math.inf if "." in text else value
    text = unicodedata.normalize("NFKC", text).strip().lower()
    if text in MISSING_VALUE_STRINGS:
        return math.nan, math.nan
    text = re.sub("^'|°$", "", text.replace("−", "-"))
    text = re.sub("[ '’](\\d{3})", r"\1", text)
    with_point = with_comma = math.inf
    if _DECIMAL_POINT_NUMBER.fullmatch(text):
        with_point = float(text.replace(",", ""))
    if _DECIMAL_COMMA_NUMBER.fullmatch(text):
        with_comma = float(text.replace(".", "").replace(",", "."))
    return with_point, with_comma


def _read_texts(texts: Iterable[object]) -> tuple[np.ndarray, np.ndarray]:
    readings = np.array([_read_both_notations(str(text)) for text in texts]).reshape(-1, 2)
    return readings[:, 0], readings[:, 1]


def _select_separator(with_point: np.ndarray, with_comma: np.ndarray) -> str | None:
    has_decimal_point = (np.isfinite(with_point) & np.isinf(with_comma)).any()
    has_decimal_comma = (np.isfinite(with_comma) & np.isinf(with_point)).any()
    if has_decimal_point == has_decimal_comma:
        return None
    return "." if has_decimal_point else ","


def infer_decimal_separator(texts: Iterable[str]) -> str | None:
    """Return the decimal separator of the unambiguous numbers in `texts`, if they agree."""
    return _select_separator(*_read_texts(set(texts)))


def mark_numbers(series: pd.Series) -> np.ndarray:
    """Return a mask of the values of `series` that are numbers or missing."""
    codes, unique_values = pd.factorize(series, use_na_sentinel=False)
    with_point, with_comma = _read_texts(unique_values.tolist())
    return ~(np.isinf(with_point) & np.isinf(with_comma))[codes]


def parse_numbers(series: pd.Series, source: Source) -> np.ndarray:
    """Return `series` as float64, with NaN for blanks, NODATA_VALUES and `source.nodata`."""
    if pd.api.types.is_numeric_dtype(series):
        values = series.to_numpy(float, na_value=np.nan, copy=True)
    else:
        values = _parse_number_text(series, source)
    is_nodata = np.isin(values, NODATA_VALUES) | (np.abs(values) > MAX_VALID_MAGNITUDE)
    if source.nodata is not None:
        is_nodata |= values == source.nodata
    values[is_nodata] = np.nan
    return values


def parse_measurements(series: pd.Series, source: Source) -> np.ndarray:
    """Return `parse_numbers(series, source)`, with `source.scale` and `source.offset` applied."""
    return parse_numbers(series, source) * (source.scale or 1) + (source.offset or 0)


def _parse_number_text(series: pd.Series, source: Source) -> np.ndarray:
    codes, unique_values = pd.factorize(series, use_na_sentinel=False)
    with_point, with_comma = _read_texts(unique_values.tolist())
    is_invalid = np.isinf(with_point) & np.isinf(with_comma)
    problem = "is not a number. Correct it or leave it empty"
    reject_values(series, is_invalid[codes], source, problem, "invalid-number")

    # In a workbook, numeric cells say nothing about the notation of the text cells.
    is_workbook = series.attrs.get("is_workbook", False)
    column_separator = None if is_workbook else _select_separator(with_point, with_comma)
    separator = source.decimal or column_separator or series.attrs.get("decimal")
    is_ambiguous = np.isfinite(with_point) & np.isfinite(with_comma) & (with_point != with_comma)
    if separator is None:
        # Without other evidence, 1.234 has a decimal point unless the delimiter is ";".
        has_comma = np.abs(with_comma) < np.abs(with_point)
        point_may_group = series.attrs.get("point_may_group_thousands", False)
        reject_values(
            series,
            (is_ambiguous & (has_comma | point_may_group))[codes],
            source,
            'has an ambiguous decimal separator. Set decimal = "." or decimal = ","',
            "ambiguous-decimal",
        )
    uses_comma = np.isinf(with_point) | (is_ambiguous & (separator == ","))
    return np.where(uses_comma, with_comma, with_point)[codes]


def _normalise_boolean_text(series: pd.Series) -> pd.Series:
    """Convert "1.0" to "1", and "non-landslide" or "no landslide" to "nonlandslide"."""
    text = normalise_text(series).str.replace(r"[.,]0*$", "", regex=True)
    return text.str.replace(r"^non?[-_ ]", "non", regex=True)


def find_boolean_columns(frame: pd.DataFrame) -> list[str]:
    """Return the columns of `frame` that contain both true and false, and no other value."""
    # -1 is false in some programs and true in others. It counts as a boolean here, so that
    # `parse_booleans` rejects it and the column is not silently ignored.
    boolean_strings = TRUE_STRINGS | FALSE_STRINGS | {"-1"}
    names = []
    for name in frame.columns.drop("geometry", errors="ignore"):
        unique_values = frame[name].drop_duplicates()
        if len(unique_values) > MAX_BOOLEAN_SPELLING_COUNT:
            continue
        values = set(_normalise_boolean_text(unique_values)) - {""}
        if values & TRUE_STRINGS and values - TRUE_STRINGS and values <= boolean_strings:
            names.append(name)
    return names


def parse_booleans(series: pd.Series, source: Source) -> np.ndarray:
    """Return `series` as booleans. Each value must be in TRUE_STRINGS or FALSE_STRINGS."""
    codes, unique_values = pd.factorize(series, use_na_sentinel=False)
    text = _normalise_boolean_text(pd.Series(unique_values))
    reject_values(
        series,
        ~text.isin(TRUE_STRINGS | FALSE_STRINGS).to_numpy()[codes],
        source,
        "is not a boolean. Write 1 or 0, or select rows with `where`",
        "invalid-boolean",
    )
    return text.isin(TRUE_STRINGS).to_numpy(bool)[codes]


def parse_dates(
    series: pd.Series, source: Source, diagnostics: Diagnostics | None = None
) -> list[pd.Period | None]:
    """Return each value of `series` as a year, month or day, or None where it is missing.

    With `diagnostics`, ranges and estimates become None and are counted. Without, they are errors.
    """
    codes, unique_values = pd.factorize(series, use_na_sentinel=False)
    text = normalise_text(pd.Series(unique_values)).str.replace(
        r"^(-?\d+)[.,]0$", r"\1", regex=True
    )
    text = text.mask(text.isin([*MISSING_DATE_STRINGS, *map(str, NODATA_VALUES)]), "")
    is_uncertain = np.array([is_uncertain_date(value) for value in text], bool)
    texts = translate_dates(text.mask(is_uncertain, "").tolist())
    day_first = _infer_day_first(series, texts, codes, source)
    periods = [parse_date(value, day_first) if value else None for value in texts]

    is_invalid = np.array([period is None for period in periods], bool) & (text != "").to_numpy()
    if diagnostics is not None and is_uncertain.any():
        is_invalid &= ~is_uncertain
        diagnostics.add_note(
            "dates-uncertain",
            f"{source.name}: {is_uncertain[codes].sum():,} values of '{series.name}' are ranges or "
            f"estimates, such as '{text[is_uncertain].iloc[0]}', and are treated as undated.",
        )
    problem = "is not a date. Write a year, or a date such as 2020-06-14"
    reject_values(series, is_invalid[codes], source, problem, "invalid-date")
    return [periods[code] for code in codes]


def _infer_day_first(
    series: pd.Series, texts: list[str], codes: np.ndarray, source: Source
) -> bool:
    """Return whether the day precedes the month in `series`, whose values are `texts[codes]`."""
    if source.day_first is not None:
        return source.day_first
    components = pd.Series(texts, dtype=str).str.extract(f"^{YEAR_LAST_DATE.pattern}").astype(float)
    first, second = components[0], components[1]
    if (first > 12).any():
        return True
    if (second > 12).any():
        return False
    reject_values(
        series,
        (first.notna() & (first != second)).to_numpy()[codes],
        source,
        "has an ambiguous order of day and month. Set day_first = true or day_first = false",
        "ambiguous-date",
    )
    return True

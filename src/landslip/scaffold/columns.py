"""Infer which columns of a dataset contain labels, dates, classes and measurements."""

import re
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from landslip.errors import InputError
from landslip.io.rasterize import METADATA_COLUMN_PATTERN, find_class_columns
from landslip.io.tabular.names import normalise_column_name
from landslip.io.tabular.values import find_boolean_columns, parse_dates, parse_numbers
from landslip.sampling.inventory import LABEL_COLUMN_PATTERN
from landslip.scaffold.scan import DatasetInfo
from landslip.study.source import Source

DATE_COLUMN_PATTERN = r"^(?!.*(update|edit|creat)).*(date|year|^yr|fecha|datum)"
CLASS_COLUMN_PATTERN = r"class|form|lith|type|unit|geol|soil|cover|use|name|code"
MEASUREMENT_COLUMN_PATTERNS = (r"rain|precip|prcp|mm$|mag|pga", r"depth|value", r"")
"""In order of preference: an earthquake catalogue has both magnitude and depth."""


def find_label_column(dataset: DatasetInfo) -> str | None:
    """Return the first boolean column of `dataset` whose name suggests a landslide label."""
    for name in find_boolean_columns(dataset.attributes):
        if _is_name_match(name, LABEL_COLUMN_PATTERN):
            return name
    return None


def find_date_column(dataset: DatasetInfo) -> str | None:
    """Return the first column of `dataset` that is named like an event date and contains one."""
    for name, dates in _iter_parsed_columns(dataset, parse_dates, DATE_COLUMN_PATTERN):
        if any(dates):
            return name
    return None


def find_measurement_column(dataset: DatasetInfo) -> str | None:
    """Return the numeric column of `dataset` with the measurements, unless it is ambiguous."""
    numeric_names = [
        name
        for name, values in _iter_parsed_columns(dataset, parse_numbers)
        if np.isfinite(values).any()
    ]
    for pattern in MEASUREMENT_COLUMN_PATTERNS:
        matches = [name for name in numeric_names if _is_name_match(name, pattern)]
        if len(matches) == 1:
            return matches[0]
    return None


def find_class_column(dataset: DatasetInfo) -> str | None:
    """Return the class column of `dataset`, preferring a typical name and then text values."""
    frame = dataset.attributes
    return max(
        (name for name in find_class_columns(frame) if frame[name].nunique() > 1),
        key=lambda name: (_is_name_match(name, CLASS_COLUMN_PATTERN), _is_text(frame[name])),
        default=None,
    )


def infer_legend(raster: DatasetInfo, polygons: DatasetInfo) -> dict[int, str]:
    """Return names for the class codes of `raster`, from the `polygons` it was rasterized from."""
    frame = polygons.attributes
    text_columns = [name for name in find_class_columns(frame) if _is_text(frame[name])]
    for _, codes in _iter_parsed_columns(polygons, parse_numbers):
        if set(codes) != set(raster.class_codes):
            continue
        for name in text_columns:
            pairs = pd.DataFrame({"code": codes, "name": frame[name]}).drop_duplicates()
            is_one_to_one = pairs["code"].is_unique and pairs["name"].nunique() == len(pairs)
            if is_one_to_one:
                return {int(code): text for code, text in sorted(pairs.to_numpy().tolist())}
    return {}


def _is_name_match(column_name: str, pattern: str) -> bool:
    return bool(re.search(pattern, normalise_column_name(column_name)))


def _is_text(series: pd.Series) -> bool:
    return series.dtype.kind == "O"


def _iter_parsed_columns(
    dataset: DatasetInfo, parse: Callable[[pd.Series, Source], Any], name_pattern: str = ""
) -> Iterator[tuple[str, Any]]:
    """Yield the name and values of each column that matches `name_pattern` and can be parsed."""
    for name in dataset.attributes:
        is_metadata = re.fullmatch(METADATA_COLUMN_PATTERN, normalise_column_name(name))
        if is_metadata or not _is_name_match(name, name_pattern):
            continue
        try:
            values = parse(dataset.attributes[name], dataset.source)
        except InputError:
            continue
        yield name, values

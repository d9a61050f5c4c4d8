"""Encoding of raw factor values to [0, 1], for the models that need scaled inputs."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from landslip.conditioning.factor import Variable
from landslip.study.schema import Method

COMPASS_NAMES = (
    "north",
    "north-east",
    "east",
    "south-east",
    "south",
    "south-west",
    "west",
    "north-west",
)
SECTOR_NAMES = (*COMPASS_NAMES, "flat")
SECTOR_WIDTH_DEGREES = 360 / len(COMPASS_NAMES)
RATE_PSEUDOCOUNT = 2
"""Samples at the overall landslide rate that are added to each class to smooth its rate."""


def to_sector_indices(bearings: np.ndarray) -> np.ndarray:
    """Return the index in SECTOR_NAMES of each of `bearings`, as a float. NaN is "flat"."""
    width = np.float32(SECTOR_WIDTH_DEGREES)
    indices = np.floor((bearings + width / np.float32(2)) / width)
    indices[indices == len(COMPASS_NAMES)] = 0
    return np.nan_to_num(indices, nan=SECTOR_NAMES.index("flat"), copy=False)


def to_class_codes(variable: Variable, values: np.ndarray) -> np.ndarray:
    """Return `values`, converted to sector indices if `variable` is a bearing."""
    return to_sector_indices(values) if variable.kind == "bearing" else values


def get_class_names(variable: Variable) -> dict[int, str]:
    """Return the name of each code that `to_class_codes` gives for `variable`."""
    return dict(enumerate(SECTOR_NAMES)) if variable.kind == "bearing" else variable.classes


@dataclass(frozen=True, eq=False)
class MinMaxEncoder:
    """Scale `column` as (value - minimum) / value_range, clipped to [0, 1] if `clip` is true."""

    serialized_name: ClassVar[str] = "MinMax"
    column: int
    minimum: float = field(metadata={"key": "low"})
    value_range: float = field(metadata={"key": "span"})
    fill_value: float = field(metadata={"key": "fill"})
    """The output for a missing value."""
    clip: bool = field(metadata={"key": "held"})

    @property
    def output_count(self) -> int:
        return 1

    def encode_values(self, values: np.ndarray, outputs: np.ndarray) -> None:
        """Fill the (1, rows) `outputs` from the `values` of `column`."""
        np.divide(values - np.float32(self.minimum), np.float32(self.value_range), out=outputs[0])
        np.copyto(outputs, self.fill_value, where=np.isnan(outputs))
        if self.clip:
            outputs.clip(0, 1, out=outputs)


@dataclass(frozen=True, eq=False)
class LookupEncoder:
    """Look up the outputs for each class code in `column`."""

    serialized_name: ClassVar[str] = "Lookup"
    column: int
    is_bearing: bool = field(metadata={"key": "bearing"})
    codes: np.ndarray
    table: np.ndarray = field(metadata={"key": "inputs"})
    """Shape (outputs, codes + 1). The last column, the training mean, is for any other code."""

    @property
    def output_count(self) -> int:
        return len(self.table)

    def encode_values(self, values: np.ndarray, outputs: np.ndarray) -> None:
        """Fill the (outputs, rows) `outputs` from the `values` of `column`."""
        if self.is_bearing:
            values = to_sector_indices(values)
        indices = np.searchsorted(self.codes[:-1], values)
        indices[self.codes[indices] != values] = len(self.codes)
        # With the default mode, NumPy would write to a temporary copy of `outputs`.
        self.table.take(indices, axis=1, out=outputs, mode="clip")


@dataclass(frozen=True, eq=False)
class Encoding:
    """One encoder for each selected factor. Calling it returns a (rows, outputs) matrix."""

    serialized_name: ClassVar[str] = "Encoding"
    encoders: tuple[MinMaxEncoder | LookupEncoder, ...] = field(metadata={"key": "parts"})

    @property
    def source_columns(self) -> np.ndarray:
        """The raw column from which each output is computed."""
        return np.repeat(
            [encoder.column for encoder in self.encoders],
            [encoder.output_count for encoder in self.encoders],
        )

    def __call__(self, X: np.ndarray) -> np.ndarray:
        outputs = np.empty(
            (sum(encoder.output_count for encoder in self.encoders), len(X)), np.float32
        )
        start = 0
        for encoder in self.encoders:
            encoder.encode_values(
                X[:, encoder.column], outputs[start : start + encoder.output_count]
            )
            start += encoder.output_count
        return outputs.T


def fit_encoding(
    variables: Sequence[Variable],
    X: np.ndarray,
    y: np.ndarray,
    selected_mask: np.ndarray,
    method: Method,
) -> Encoding:
    """Fit an encoder on the training rows `X` for each column in `selected_mask`."""
    one_hot = method.encoding == "one-hot"
    encoders: list[MinMaxEncoder | LookupEncoder] = []
    for column in np.flatnonzero(selected_mask).tolist():
        variable = variables[column]
        is_degrees = variable.kind == "bearing" and method.aspect_encoding == "degrees"
        if variable.kind == "continuous" or is_degrees:
            encoders.append(_fit_min_max_encoder(column, X[:, column], variable))
        else:
            encoders.append(_fit_lookup_encoder(column, X[:, column], y, variable, one_hot))
    return Encoding(tuple(encoders))


def _fit_min_max_encoder(column: int, values: np.ndarray, variable: Variable) -> MinMaxEncoder:
    valid_values = values[~np.isnan(values)]
    minimum = median = maximum = 0
    if len(valid_values):
        minimum, median, maximum = np.quantile(valid_values, [0, 0.5, 1]).tolist()
    value_range = (maximum - minimum) or 1.0
    # Clipping rainfall would hide the effect of a scenario outside the training range.
    clip = variable.role != "rainfall" or maximum == minimum
    return MinMaxEncoder(column, minimum, value_range, (median - minimum) / value_range, clip)


def _fit_lookup_encoder(
    column: int, values: np.ndarray, y: np.ndarray, variable: Variable, one_hot: bool
) -> LookupEncoder:
    values = to_class_codes(variable, values)
    is_valid = ~np.isnan(values)
    codes, indices, counts = np.unique(values[is_valid], return_inverse=True, return_counts=True)
    if not len(codes):
        return LookupEncoder(column, False, np.zeros(1, np.float32), np.zeros((1, 2), np.float32))
    if one_hot:
        table = np.eye(len(codes))
    else:
        # Codes are unordered, so a single output orders the classes by their landslide rate.
        landslide_counts = np.bincount(indices, y[is_valid])
        rates = (landslide_counts + RATE_PSEUDOCOUNT * y.mean()) / (counts + RATE_PSEUDOCOUNT)
        table = ((rates - rates.min()) / (np.ptp(rates) or 1))[None]
    mean_outputs = table @ counts / counts.sum()
    table = np.column_stack([table, mean_outputs]).astype(np.float32)
    return LookupEncoder(column, variable.kind == "bearing", codes, table)

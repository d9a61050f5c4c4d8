"""Dated land-use maps, their one-byte encoding and their cross-tabulation.

A *state* is a land-use map in a uint8 `Store`. Each cell contains its class index, which is the
position of its code in `LandHistory.codes`. Cells outside the study area also have `OUTSIDE_FLAG`
set: they are never counted or changed, but they are neighbours of other cells.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from landslip.conditioning.factor import Factor
from landslip.engine.core import FIXED_BLOCK_SHAPE, Engine
from landslip.engine.grid import M2_PER_KM2, Grid, Window, split_into_tiles
from landslip.engine.layers import Layer
from landslip.engine.store import Store
from landslip.errors import InputError

MAX_CLASS_COUNT = 100
OUTSIDE_FLAG = 128
NODATA = 255


@dataclass(frozen=True)
class LandHistory:
    """Observed land-use maps, and the drivers of change.

    Attributes:
        grid: The grid of every layer.
        maps: A layer of class codes for each year. At least two are required.
        classes: The name of each class code, for at most 100 classes.
        drivers: Explanatory variables, such as slope or distance to roads.
        settlement: The codes of built-up classes. The distance to them is an additional driver,
            which is recomputed at each forecast step.
        area_mask: A layer that is NaN outside the study area, or None for the full grid.
        cell_areas: The area of each cell in m², if it is not `grid.cell_area` everywhere.

    Raises:
        InputError: There are too few maps or too many classes, or a settlement code is unknown.
    """

    grid: Grid
    maps: dict[int, Layer]
    classes: dict[int, str]
    drivers: list[Factor] = field(default_factory=list)
    settlement: tuple[int, ...] = ()
    area_mask: Layer | None = None
    cell_areas: Layer | None = None

    def __post_init__(self) -> None:
        if len(self.maps) < 2:
            raise InputError(
                f"landuse.maps: a forecast requires maps of at least 2 years, got "
                f"{len(self.maps)}. Add a map of another year.",
                code="too-few-landuse-maps",
            )
        if len(self.classes) > MAX_CLASS_COUNT:
            raise InputError(
                f"landuse.maps: a forecast supports at most {MAX_CLASS_COUNT} classes, got "
                f"{len(self.classes)}. Merge similar classes.",
                code="too-many-classes",
            )
        for code in self.settlement:
            self.get_class_index(code, "landuse.settlement")

    @property
    def years(self) -> list[int]:
        return sorted(self.maps)

    @property
    def codes(self) -> tuple[int, ...]:
        return tuple(sorted(self.classes))

    @property
    def class_names(self) -> list[str]:
        return [self.classes[code] for code in self.codes]

    @property
    def cell_area_km2(self) -> float:
        return self.grid.cell_area / M2_PER_KM2

    def get_class_index(self, code: int, study_key: str) -> int:
        """Return the index of `code` in `codes`, or raise an error that names `study_key`."""
        if code not in self.classes:
            raise InputError(
                f"{study_key}: no land-use class has the code {code}. Use one of {self.codes}.",
                code="unknown-class",
            )
        return self.codes.index(code)

    def tabulate_areas(self, engine: Engine, states: Sequence[Store]) -> np.ndarray:
        """Return the km² of each combination of classes, with one axis for each of `states`."""
        if self.cell_areas is None:
            return cross_tabulate(engine, states, len(self.codes)) * self.cell_area_km2
        return cross_tabulate(engine, states, len(self.codes), self.cell_areas) / M2_PER_KM2

    def cache_state(self, engine: Engine, year: int) -> Store:
        """Return the map of `year` as a state."""
        encoded = _EncodedLayer(self.maps[year], self.codes, self.area_mask)
        return engine.cache_layer("land-use", encoded, self.grid.shape, np.uint8)


@dataclass(frozen=True)
class _EncodedLayer:
    """A `layer` of class codes as the values of a state."""

    layer: Layer
    codes: tuple[int, ...]
    area_mask: Layer | None

    def read(self, window: Window) -> np.ndarray:
        values = self.layer.read(window)
        encoded = np.full(window.shape, NODATA, np.uint8)
        for class_index, code in enumerate(self.codes):
            # Branch-free arithmetic is faster than `encoded[values == code] = class_index`.
            encoded -= (values == code) * np.uint8(NODATA - class_index)
        unknown_codes = values[(encoded == NODATA) & ~np.isnan(values)]
        if unknown_codes.size:
            raise InputError(
                f"landuse.maps: a map contains the code {unknown_codes[0]:g}, which is not one of "
                f"the classes {self.codes}. Add a class name for it.",
                code="unknown-class",
            )
        if self.area_mask is not None:
            encoded |= np.isnan(self.area_mask.read(window)) * np.uint8(OUTSIDE_FLAG)
        return encoded.astype(np.float32)


@dataclass(frozen=True)
class DecodedLayer:
    """`state` with each byte mapped through `values`. An unlisted byte becomes nodata.

    This is `RecodedLayer` for uint8 input, where a lookup table replaces the binary search.
    """

    state: Store
    values: dict[int, int]

    def read(self, window: Window) -> np.ndarray:
        lookup_table = np.full(NODATA + 1, np.nan, np.float32)
        lookup_table[list(self.values)] = list(self.values.values())
        return lookup_table.take(self.state.read_raw(window))


def cross_tabulate(
    engine: Engine, states: Sequence[Store], class_count: int, weights: Layer | None = None
) -> np.ndarray:
    """Count the cells valid in all `states`, or sum their `weights`, with one axis per state."""
    return engine.cache_array("land-counts", _count_states, tuple(states), class_count, weights)


def compute_joint_indices(states: Sequence[np.ndarray], class_count: int) -> np.ndarray:
    """Return each cell's flat index in a table with an axis for each of `states`.

    Each axis has length `class_count + 1`. Its last entry is for nodata and outside cells.
    """
    joint_indices = np.zeros(states[0].size, np.int32)
    for state in states:
        joint_indices *= class_count + 1
        joint_indices += state.ravel().clip(0, class_count)
    return joint_indices


def create_block_rng(block: Window, seed: int) -> np.random.Generator:
    """Return the generator of a fixed `block`, which is independent of tile size and workers."""
    return np.random.default_rng([seed, block.row, block.col])


def _count_states(
    engine: Engine, states: Sequence[Store], class_count: int, weights: Layer | None
) -> np.ndarray:
    blocks = split_into_tiles(states[0].shape, FIXED_BLOCK_SHAPE)
    block_counts = engine.map(
        partial(_count_block, states, class_count, weights), blocks, "Land change"
    )
    counts = np.asarray(sum(block_counts)).reshape((class_count + 1,) * len(states))
    valid_classes = (slice(class_count),) * len(states)
    return counts[valid_classes]


def _count_block(
    states: Sequence[Store], class_count: int, weights: Layer | None, block: Window
) -> np.ndarray:
    joint_indices = compute_joint_indices([state.read_raw(block) for state in states], class_count)
    cell_weights = None if weights is None else weights.read(block).ravel()
    return np.bincount(joint_indices, cell_weights, minlength=(class_count + 1) ** len(states))

"""Multiscale landform factors, at smoothing scales that are fixed in metres.

Each scale is computed on the coarsest level of a pyramid that resolves it, so the cost per cell
does not grow with the scale.
"""

import shutil
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from landslip.conditioning.factor import Factor, Variable
from landslip.conditioning.smoothing import SUM_NAMES, CellTerms, GaussianKernel, SmoothedTerrain
from landslip.conditioning.terrain import Terrain
from landslip.engine.core import Engine
from landslip.engine.grid import Grid, Window, sum_blocks
from landslip.engine.layers import Band, Layer, read_into, read_stack
from landslip.engine.store import Store
from landslip.engine.upsampling import UpsampledBands


class Measure(NamedTuple):
    unit: str
    group: str
    sigmas: tuple[int, ...]
    """The standard deviations of the Gaussian kernels, in metres."""


MEASURES = {
    "slope": Measure("°", "slope", (10, 40, 160, 640)),
    "curvature": Measure("1/100 m", "curvature", (10, 40, 160, 640)),
    "plan_curvature": Measure("1/100 m", "curvature", (10, 40)),
    "profile_curvature": Measure("1/100 m", "curvature", (40, 160)),
    "hollowness": Measure("1/100 m", "curvature", (10, 40)),
    "east_exposure": Measure("m/m", "aspect", (10, 40, 160, 640)),
    "north_exposure": Measure("m/m", "aspect", (10, 40, 160, 640)),
    "roughness": Measure("1/100 m", "roughness", (10, 40, 160, 640)),
    "rise": Measure("m", "position", (40, 160, 640)),
    "drop": Measure("m", "position", (40, 160, 640)),
}
"""The keys are also the names of properties of `SmoothedTerrain`."""


class _Definition(NamedTuple):
    measure_name: str
    sigma: int


_DEFINITIONS = {
    f"{measure_name}_{sigma}m": _Definition(measure_name, sigma)
    for measure_name, measure in MEASURES.items()
    for sigma in measure.sigmas
}
NAMES = tuple(_DEFINITIONS)

BLOCK_SIZE = 512
"""The side of the window that one task reads, in cells of its input level."""
MIN_COARSE_SIGMA_CELLS = 1.5
"""The minimum standard deviation on a coarse level, in its cells, to avoid visible artefacts."""


def landform_factors(
    engine: Engine, dem: Layer, grid: Grid, names: Collection[str] | None = None
) -> list[Factor]:
    """Compute multiscale landform factors, such as "slope_160m".

    Args:
        engine: Runs the tiles and caches the pyramid.
        dem: Elevations in metres, on `grid`.
        grid: The working grid.
        names: The factors to compute, from `NAMES`. The default is all of them.

    Returns:
        The factors, in the order of `NAMES`. Each is NaN where `dem` is.
    """
    requested = [name for name in NAMES if names is None or name in names]
    levels: dict[int, list[str]] = {}
    for name in sorted(requested, key=lambda name: _DEFINITIONS[name].sigma):
        levels.setdefault(_choose_step(_DEFINITIONS[name].sigma, grid), []).append(name)

    terms = CellTerms(Terrain(dem, grid.dx, grid.dy))
    finest_level = _PyramidLevel(terms, grid.dx, grid.dy)
    layers: dict[str, Layer] = {name: Band(finest_level, name) for name in levels.pop(1, [])}
    if levels:
        directory = engine.run_cached_step(
            "landform", _write_levels, terms, grid, levels, transient=True
        )
        for step, level_names in levels.items():
            bands = UpsampledBands(Store.open(directory / str(step)), step, tuple(level_names))
            layers |= {name: Band(bands, name) for name in level_names}
    masked = _DemMaskedBands(dem, layers)
    return [Factor(_make_variable(name), Band(masked, name)) for name in requested]


def _choose_step(sigma: float, grid: Grid) -> int:
    """Return the side, in cells of `grid`, of the coarsest level that resolves `sigma` metres."""
    step = 1
    while sigma >= MIN_COARSE_SIGMA_CELLS * max(grid.dx, grid.dy) * 2 * step:
        step *= 2
    return step


def _make_variable(name: str) -> Variable:
    measure = MEASURES[_DEFINITIONS[name].measure_name]
    return Variable(name, unit=measure.unit, group=measure.group)


@dataclass(frozen=True)
class _StoredSums:
    """The bands in `SUM_NAMES` from `store`, with 0 outside its grid."""

    store: Store

    def read(self, window: Window) -> np.ndarray:
        sums = self.store.read(window)
        np.copyto(sums, 0, where=np.isnan(sums[0]))
        return sums


@dataclass(frozen=True)
class _PyramidLevel:
    """The bands in `NAMES`, computed from `sums` on cells of `dx` by `dy` metres."""

    sums: CellTerms | _StoredSums
    dx: float
    dy: float

    def read_bands(self, window: Window, names: Sequence[str], out: Sequence[np.ndarray]) -> None:
        kernels = {GaussianKernel(_DEFINITIONS[name].sigma, self.dx, self.dy) for name in names}
        padded = window.pad(max(kernel.halo for kernel in kernels))
        sums = self.sums.read(padded)
        for kernel in kernels:
            rows, cols = window.pad(kernel.halo).slices_in(padded)
            smoothed = SmoothedTerrain(sums[:, rows, cols], kernel)
            for name, band in zip(names, out, strict=True):
                measure_name, sigma = _DEFINITIONS[name]
                if sigma == kernel.sigma:
                    band[:] = getattr(smoothed, measure_name)


@dataclass(frozen=True)
class _DemMaskedBands:
    """`layers` as bands that are NaN where `dem` is."""

    dem: Layer
    layers: dict[str, Layer]

    def read_bands(self, window: Window, names: Sequence[str], out: Sequence[np.ndarray]) -> None:
        read_into([self.layers[name] for name in names], window, out)
        is_nodata = np.isnan(self.dem.read(window))
        if is_nodata.any():
            for band in out:
                band[is_nodata] = np.nan


def _write_levels(
    engine: Engine, directory: Path, terms: CellTerms, grid: Grid, levels: dict[int, list[str]]
) -> None:
    """Store the bands of each of `levels`, which are keyed by their ascending steps."""
    sums: CellTerms | _StoredSums = terms
    for previous_step, step in pairwise([1, *levels]):
        shape = grid.coarsen(step).shape
        factor = step // previous_step
        block_side = max(BLOCK_SIZE // factor, 1)
        sum_store = Store.create(
            directory / "sums" / str(step),
            shape,
            (block_side, block_side),
            np.float32,
            (len(SUM_NAMES),),
        )
        engine.fill_stores([sum_store], partial(_sum_blocks, sums, factor), "Coarsening terrain")
        sums = _StoredSums(sum_store)

        level = _PyramidLevel(sums, grid.dx * step, grid.dy * step)
        layers = [Band(level, name) for name in levels[step]]
        store = Store.create(
            directory / str(step), shape, (BLOCK_SIZE, BLOCK_SIZE), np.float32, (len(layers),)
        )
        engine.fill_stores([store], partial(read_stack, layers), "Landform")
    shutil.rmtree(directory / "sums")


def _sum_blocks(sums: CellTerms | _StoredSums, factor: int, window: Window) -> np.ndarray:
    """Return `window` of the totals of `sums` over blocks of `factor` x `factor` cells."""
    return sum_blocks(sums.read(Window(*(factor * value for value in window))), factor)

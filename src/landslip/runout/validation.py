"""Compare runout with two simpler maps of equal area, by the landslide toes that each captures."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from landslip.conditioning.distance import compute_distance_to_cells
from landslip.engine.core import Engine, remove_cache_directory
from landslip.engine.grid import Grid, Window
from landslip.engine.layers import Layer, read_cells

MAX_BACKGROUND_CELLS = 100_000
BUFFER_CORE_FRACTION = 0.5
"""The buffer surrounds the most susceptible cells, which make up this fraction of its area."""
TIE_BREAK_M = 1e-2


@dataclass(frozen=True)
class _ThresholdMaskLayer:
    layer: Layer
    threshold: float

    def read(self, window: Window) -> np.ndarray:
        is_selected = self.layer.read(window) >= self.threshold
        return np.where(is_selected, np.float32(1), np.float32(np.nan))


def score_toe_capture(
    engine: Engine,
    grid: Grid,
    runout: Layer,
    high_threshold: float,
    susceptibility: Layer,
    toe_rows: np.ndarray,
    toe_cols: np.ndarray,
) -> dict[str, float] | None:
    """Return the fraction of toes where `runout` exceeds `high_threshold`, and in two equal areas.

    These are the most susceptible cells, and a buffer around the most susceptible of those. The
    result is None if no toe or no high runout lies in the mapped area.
    """
    step = math.ceil(math.sqrt(grid.window.size / MAX_BACKGROUND_CELLS))
    lattice_rows, lattice_cols = np.mgrid[: grid.height : step, : grid.width : step].reshape(2, -1)
    rows = np.concatenate([toe_rows, lattice_rows])
    cols = np.concatenate([toe_cols, lattice_cols])
    mapper = partial(engine.map, label="Scoring runout")
    index, scores = read_cells([runout, susceptibility], rows, cols, grid.shape, mapper).T
    is_mapped = ~np.isnan(index + scores)
    is_toe = is_mapped & (np.arange(len(rows)) < len(toe_rows))
    is_background = is_mapped & ~is_toe
    is_high = index > high_threshold
    if not (is_toe.any() and is_high[is_background].any()):
        return None
    area_fraction = float(is_high[is_background].mean())

    def compute_capture(values: np.ndarray) -> float:
        threshold = np.quantile(values[is_background], 1 - area_fraction)
        return float((values[is_toe] > threshold).mean())

    core_threshold = np.quantile(scores[is_background], 1 - BUFFER_CORE_FRACTION * area_fraction)
    core = _ThresholdMaskLayer(susceptibility, float(core_threshold))
    distance = compute_distance_to_cells(engine, "runout-buffer", core, grid)
    distances = read_cells([distance], rows, cols, grid.shape, mapper)[:, 0].astype(np.float64)
    remove_cache_directory(distance.directory)
    return {
        "count": int(is_toe.sum()),
        "area_share": area_fraction,
        "runout": float(is_high[is_toe].mean()),
        "susceptibility": compute_capture(scores),
        # Many cells share a distance; the more susceptible go first, so that the areas are equal.
        "buffer": compute_capture(TIE_BREAK_M * scores - distances),
    }

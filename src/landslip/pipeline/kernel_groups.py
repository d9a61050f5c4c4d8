"""Tiny computations that compile the kernels of a default run, with the types that it uses.

Each function imports its own modules, so that a helper process loads only what it compiles.
"""

from collections.abc import Callable

import numpy as np
from affine import Affine

from landslip.engine.core import Engine
from landslip.engine.grid import Grid
from landslip.engine.layers import ArrayLayer, Band, read_stack

GRID = Grid(None, Affine.scale(10, -10), height=32, width=32)


def _make_elevations() -> np.ndarray:
    """Return noise that has depressions, flats and slopes."""
    return np.random.default_rng(0).integers(20, size=GRID.shape).astype(np.float32)


def _compile_hydrology() -> None:
    from landslip.conditioning.hydrology.drainage import drain

    with Engine.temporary(workers=1) as engine:
        drain(engine, ArrayLayer(_make_elevations()), GRID, stream_area_m2=1000)


def _compile_terrain() -> None:
    from landslip.conditioning.landform import landform_factors
    from landslip.conditioning.terrain import Terrain

    dem = ArrayLayer(_make_elevations())
    Band(Terrain(dem, GRID.dx, GRID.dy), "aspect").read(GRID.window)
    with Engine.temporary(workers=1) as engine:
        factors = landform_factors(engine, dem, GRID)
        read_stack([factor.layer for factor in factors], GRID.window)


def _compile_models() -> None:
    from landslip.assess.classes import Histogram, jenks
    from landslip.models.applicability import fit_applicability
    from landslip.models.compiled.trees import TreeEnsemble
    from landslip.models.curves import CLAMPED, Curves

    features = np.random.default_rng(0).random((200, 1), np.float32)
    jenks(features)
    Histogram.of(features)
    fit_applicability(features, [False], [1], np.arange(len(features)) % 2)(features)
    Curves.from_factors([CLAMPED], [np.arange(2)], [np.ones((2, 1))])(features)
    stump = TreeEnsemble(
        factor_count=1,
        threshold_counts=np.array([0, 0, 1], np.int32),
        thresholds=np.array([0.5], np.float32),
        split_factors=np.zeros(1, np.int32),
        missing_goes_right=np.zeros(1, bool),
        leaf_values=np.array([[0.0], [1.0]]),
    )
    stump.predict(features, np.ravel)


def _compile_runout() -> None:
    from landslip.runout.modes import DEFAULT_MODES
    from landslip.runout.routing import build_network

    values = _make_elevations()
    build_network(values, values, values, GRID.dx, GRID.dy, DEFAULT_MODES).propagate_debris(values)


def _compile_distance() -> None:
    from landslip.conditioning.distance import compute_distance_to_cells

    with Engine.temporary(workers=1) as engine:
        compute_distance_to_cells(engine, "distance", ArrayLayer(_make_elevations()), GRID)


KERNEL_GROUPS: dict[str, Callable[[], None]] = {
    "hydrology": _compile_hydrology,
    "terrain": _compile_terrain,
    "models": _compile_models,
    "runout": _compile_runout,
    "distance": _compile_distance,
}
"""The slowest first, so that the processes finish together."""

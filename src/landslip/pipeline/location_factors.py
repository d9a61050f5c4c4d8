"""The factor values of one cell, computed in a window around it instead of the whole area.

Flow paths and distances have no fixed extent, so the window grows until two successive windows
give a factor the same value, and the values of all factors reproduce the cell's mapped score.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from landslip.conditioning.factor import Factor
from landslip.conditioning.sources import Plan
from landslip.diagnostics import Diagnostics
from landslip.engine.core import Engine
from landslip.engine.grid import Grid, Window
from landslip.engine.layer_ops import CroppedLayer
from landslip.engine.layers import read_stack
from landslip.futures.scenario import build_observed_scenarios
from landslip.models.model import Model
from landslip.pipeline.area import StudyArea
from landslip.pipeline.factor_plans import plan_study_factors
from landslip.pipeline.factor_set import FactorSet, build_factor_set
from landslip.pipeline.inputs import StudyInputs
from landslip.study.names import DISTANCE_TO_SETTLEMENT, RAINFALL

INITIAL_RADIUS_CELLS = 128
RADIUS_GROWTH = 1.5
MAX_WINDOW_FRACTION = 0.4
"""Of the grid's cells. Beyond it, the windows together would cost as much as the whole grid."""
TOLERANCE = 1e-5
MAX_SCORE_DIFFERENCE = 1e-4
"""It allows for distances to features outside a window, which can differ by part of a cell."""
WINDOW_DISTANCE_NAMES = (DISTANCE_TO_SETTLEMENT, "distance_to_river")
"""The distances to cells inside the window. They are NaN until it contains such a cell."""


def list_baseline_factors(factor_set: FactorSet, names: Sequence[str]) -> list[Factor]:
    """Return the latest observed version of each factor of `names`."""
    series = {factor.variable.name: factor for factor in factor_set.list_factors(names)}
    return list(build_observed_scenarios([series[name] for name in names])[-1].factors)


def compute_local_features(
    inputs: StudyInputs, model: Model, cell: Window, mapped_score: float
) -> np.ndarray | None:
    """Return the factors of `model` at `cell`, or None if no window reproduces `mapped_score`."""
    names = np.array([variable.name for variable in model.variables])
    features = np.full(len(names), np.inf, np.float32)
    is_pending = np.ones(len(names), bool)
    for window in _iter_windows(cell, inputs.area.grid):
        pending_names = names[is_pending].tolist()
        local_inputs = _crop_inputs(inputs, window, pending_names)
        if local_inputs is None:
            continue
        with Engine.temporary() as engine:
            factor_set = build_factor_set(engine, local_inputs, model.variables)
            layers = [factor.layer for factor in list_baseline_factors(factor_set, pending_names)]
            values = read_stack(layers, cell.relative_to(window)).ravel()
        previous_features = features.copy()
        features[is_pending] = values
        is_pending = ~np.isclose(features, previous_features, TOLERANCE, TOLERANCE, equal_nan=True)
        is_pending |= np.isin(names, WINDOW_DISTANCE_NAMES) & np.isnan(features)
        if not is_pending.any() or window == inputs.area.grid.window:
            if abs(model.predict(features[None])[0] - mapped_score) <= MAX_SCORE_DIFFERENCE:
                return features
            is_pending[:] = True
    return None


def _iter_windows(cell: Window, grid: Grid) -> Iterator[Window]:
    """Yield growing windows around `cell`, the last of which is all of `grid`."""
    radius = INITIAL_RADIUS_CELLS
    while True:
        # A power of two, so that the cells of the landform pyramid are those of the whole grid.
        alignment = 2 ** (radius // 4).bit_length()
        block = Window(cell.row // alignment, cell.col // alignment, 1, 1).pad(radius // alignment)
        window = Window(*(value * alignment for value in block)).intersect(grid.window)
        if window.size > MAX_WINDOW_FRACTION * grid.window.size:
            break
        yield window
        radius = int(radius * RADIUS_GROWTH)
    yield grid.window


def _crop_inputs(inputs: StudyInputs, window: Window, names: Sequence[str]) -> StudyInputs | None:
    """Return the inputs of the factors `names` in `window`, or None if one has no data there."""
    grid = inputs.area.grid.crop(window)
    # A plan with a layer is cropped. The others, such as distances, are made again on `grid`.
    plans = {
        name: {date: _crop_plan(plan, window) for date, plan in versions.items()}
        for name, versions in inputs.factor_plans.items()
        if all(plan.layer for plan in versions.values())
    }
    study = inputs.study
    other_names = set(names) - set(plans)
    other_tables = {
        "factors": {name: spec for name, spec in study.factors.items() if name in other_names},
        "rainfall": study.rainfall if RAINFALL in other_names else None,
        "landuse": None,
    }
    diagnostics = Diagnostics()
    plans |= plan_study_factors(study.model_copy(update=other_tables), grid, diagnostics)
    if diagnostics.errors or inputs.area.dem is None:
        return None
    area = StudyArea(grid, grid.window, CroppedLayer(inputs.area.dem, window), mask_water=False)
    return replace(inputs, area=area, factor_plans=plans)


def _crop_plan(plan: Plan, window: Window) -> Plan:
    assert plan.layer is not None
    layer = CroppedLayer(plan.layer, window)
    return replace(plan, build_layer=lambda _: layer)

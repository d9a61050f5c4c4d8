"""One tile of a scenario relative to the baseline, by the explicit or the fitted response."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from landslip.engine.layers import Layer
from landslip.futures.attribution import Coalition, iter_subsets, predict_coalitions
from landslip.futures.response.shifts import (
    Response,
    compute_factor_shifts,
    compute_log_odds,
    is_held_constant,
    shift_log_odds,
)
from landslip.futures.scenario import Scenario
from landslip.models.model import Model
from landslip.pipeline.tile_cells import CellTotals, Maps, TileCells
from landslip.study.names import LANDUSE, RAINFALL

CLIMATE_SAMPLE_STEP = 8
"""A preset's model is run for each climate model on every eighth row and column."""
MAX_RAINFALL_RATIO = 100


@dataclass(frozen=True)
class Baseline:
    scenario: Scenario
    scores: dict[str, Layer]
    """By model name."""


@dataclass(frozen=True, eq=False)
class TileResponse:
    scores: Maps
    """By model name under the explicit response, and by member name under the fitted one."""
    outcomes: dict[Coalition, np.ndarray]
    """For a future: the recommended model's scores under each coalition of causes."""
    totals: CellTotals


def apply_explicit_response(
    model: Model,
    response: Response,
    baseline: Baseline,
    scenario: Scenario,
    cells: TileCells,
    features: np.ndarray,
) -> TileResponse:
    """Shift the baseline log-odds of every model by the effect of each cause.

    `features` has the factors of `baseline`, and is updated in place to those of `scenario`.
    """
    baseline_scores = cells.read_named_layers(baseline.scores)
    new_layers = {
        column: layer
        for column, layer in _find_replaced_layers(baseline.scenario, scenario).items()
        if not is_held_constant(model, column)
    }
    new_columns = cells.read_named_layers(new_layers)
    shifts = compute_factor_shifts(
        model, features, baseline_scores, new_columns, response.forest_codes, scenario.is_future
    )
    log_ratio = _read_log_ratio(scenario.rainfall_ratio, cells)
    explicit_shifts = {
        RAINFALL: response.rainfall_elasticity.central * log_ratio,
        LANDUSE: response.forest_loss_effect.central * shifts.forest_loss,
    }

    def shift_scores(model_name: str, causes: Coalition) -> np.ndarray:
        shift = sum(explicit_shifts.get(cause, 0.0) for cause in sorted(causes))
        return shift_log_odds(
            baseline_scores[model_name], shift + shifts.sum_fitted(model_name, causes)
        )

    all_causes = frozenset({*explicit_shifts, *shifts.fitted})
    scores = {name: shift_scores(name, all_causes) for name in baseline_scores}
    for column, values in new_columns.items():
        features[:, column] = values
    if not scenario.is_future:
        return TileResponse(scores, {}, CellTotals())

    recommended = model.recommended
    outcomes: dict[Coalition, np.ndarray] = {frozenset(): baseline_scores[recommended]}
    outcomes[frozenset(scenario.causes)] = scores[recommended]
    for coalition in iter_subsets(scenario.causes):
        if coalition not in outcomes:
            outcomes[coalition] = shift_scores(recommended, coalition)
    log_odds = compute_log_odds(baseline_scores[recommended])
    log_odds += shifts.sum_fitted(recommended, all_causes)
    climate_log_ratios = {
        name: _read_log_ratio(ratio, cells) for name, ratio in scenario.climate_ratios.items()
    }
    totals = _count_bounds(
        model, response, log_odds, shifts.forest_loss, log_ratio, climate_log_ratios
    )
    return TileResponse(scores, outcomes, totals)


def apply_fitted_response(
    model: Model,
    response: Response,
    baseline: Baseline,
    scenario: Scenario,
    cells: TileCells,
    features: np.ndarray,
) -> TileResponse:
    """Run the models on the `features` of `scenario`, as the papers do."""
    member_scores = model.predict_members(features, tuple(model.members))
    if not scenario.is_future:
        return TileResponse(member_scores, {}, CellTotals())

    (baseline_scores,) = cells.read_layers([baseline.scores[model.recommended]])
    baseline_layers = _find_replaced_layers(scenario, baseline.scenario)
    baseline_columns = cells.read_named_layers(baseline_layers)
    future_scores = model.combine_members(model.recommended, member_scores)
    outcomes = predict_coalitions(model, features, baseline_columns, baseline_scores, future_scores)

    shift = response.rainfall_elasticity.central * _read_log_ratio(scenario.rainfall_ratio, cells)
    default_scores = shift_log_odds(outcomes[frozenset(scenario.causes) - {RAINFALL}], shift)
    totals = CellTotals(default_response_high_count=count_high_cells(model, default_scores))
    if scenario.climate_ratios:
        column = [factor.name for factor in scenario.factors].index(RAINFALL)
        sample_mask = cells.select_lattice(CLIMATE_SAMPLE_STEP)
        sample = features[sample_mask]
        totals.climate_sample_count = len(sample)
        totals.climate_median_high_count = count_high_cells(model, future_scores[sample_mask])
        for name, ratio in cells.read_named_layers(scenario.climate_ratios).items():
            sample[:, column] = (baseline_columns[column] * ratio)[sample_mask]
            totals.climate_high_counts[name] = count_high_cells(model, model.predict(sample))
    return TileResponse(member_scores, outcomes, totals)


def is_high(model: Model, scores: np.ndarray) -> np.ndarray:
    return scores > np.float32(model.high_threshold)


def count_high_cells(model: Model, scores: np.ndarray) -> int:
    return int(np.count_nonzero(is_high(model, scores)))


def _find_replaced_layers(original: Scenario, other: Scenario) -> dict[int, Layer]:
    """Return the layers of `other` that differ from those of `original`, by column."""
    pairs = enumerate(zip(original.layers, other.layers, strict=True))
    return {column: layer for column, (before, layer) in pairs if layer is not before}


def _read_log_ratio(ratio: Layer | None, cells: TileCells) -> np.ndarray | float:
    """Return the log of `ratio`, and 0 where it is unknown."""
    if ratio is None:
        return 0.0
    (values,) = cells.read_layers([ratio])
    return np.nan_to_num(np.log(np.clip(values, 1 / MAX_RAINFALL_RATIO, MAX_RAINFALL_RATIO)))


def _count_bounds(
    model: Model,
    response: Response,
    log_odds: np.ndarray,
    forest_loss: np.ndarray,
    log_ratio: np.ndarray | float,
    climate_log_ratios: dict[str, np.ndarray | float],
) -> CellTotals:
    """Count the high cells when the explicit effects are added to `log_odds` at their bounds."""
    elasticity = response.rainfall_elasticity
    forest_effect = response.forest_loss_effect
    margins = (compute_log_odds(np.array(model.high_threshold)) - log_odds).astype(np.float32)

    def count_cells(beta: float, forest_log_odds: float, ratio: np.ndarray | float) -> int:
        return int(np.count_nonzero(beta * ratio + forest_log_odds * forest_loss > margins))

    corners = product(
        (elasticity.lower, elasticity.upper),
        (forest_effect.lower, forest_effect.upper),
        list(climate_log_ratios.values()) or [log_ratio],
    )
    totals = CellTotals(bound_high_counts=[count_cells(*corner) for corner in corners])
    if climate_log_ratios:
        central = elasticity.central, forest_effect.central
        totals.climate_sample_count = len(log_odds)
        totals.climate_median_high_count = count_cells(*central, log_ratio)
        for name, ratio in climate_log_ratios.items():
            totals.climate_high_counts[name] = count_cells(*central, ratio)
    return totals

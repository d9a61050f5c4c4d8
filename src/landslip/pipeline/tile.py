"""The tile function: from the factors in one window to its maps and totals."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from landslip.assess.classes import Histogram
from landslip.assess.coverage import find_unsampled_values
from landslip.conditioning import builtin
from landslip.engine.grid import Window
from landslip.engine.layers import Layer
from landslip.engine.store import Store
from landslip.futures.attribution import Coalition, compute_shapley_values
from landslip.futures.response.shifts import Response
from landslip.futures.scenario import Scenario
from landslip.models.model import Model
from landslip.pipeline.tile_cells import CellTotals, Maps, TileCells, sum_fixed_point
from landslip.pipeline.tile_response import (
    Baseline,
    apply_explicit_response,
    apply_fitted_response,
    count_high_cells,
    is_high,
)


@dataclass(frozen=True)
class MappingJob:
    model: Model
    scenario: Scenario
    area_mask: Layer
    baseline: Baseline | None = None
    """None for the baseline itself, as is `response`."""
    response: Response | None = None

    @property
    def feature_layers(self) -> Sequence[Layer]:
        """The factors to read. The explicit response starts from those of the baseline."""
        if self.baseline and self.response and self.response.is_explicit:
            return self.baseline.scenario.layers
        return self.scenario.layers

    @property
    def score_names(self) -> list[str]:
        """The scores that this job writes. An ensemble without its own is blended when read."""
        if self.response and self.response.is_explicit:
            return list(self.model.model_members)
        return list(self.model.members)

    @property
    def auxiliary_dtypes(self) -> dict[str, type[np.generic]]:
        """The maps that this job writes beside the scores."""
        dtypes: dict[str, type[np.generic]] = {}
        if self.baseline is None:
            dtypes["applicability"] = np.uint8
            dtypes["uncertainty"] = np.float32
            if self.model.leading_factor_names:
                dtypes["leading_factor"] = np.uint8
        elif self.scenario.is_future:
            dtypes["applicability"] = np.uint8
            dtypes |= {f"change_{cause}": np.float32 for cause in self.scenario.causes}
        return dtypes


@dataclass(frozen=True)
class MapStores:
    scores: dict[str, Store]
    auxiliary: dict[str, Store]


def map_tile(job: MappingJob, stores: MapStores, window: Window) -> CellTotals:
    """Write `window` of every map of `job`, and return its totals."""
    is_mapped = ~np.isnan(job.area_mask.read(window)).ravel()
    cells = TileCells(window, slice(None) if is_mapped.all() else np.flatnonzero(is_mapped))
    scores: Maps = {}
    auxiliary_maps: Maps = {}
    totals = CellTotals()
    if is_mapped.any():
        with cells.borrow_layers(job.feature_layers) as columns:
            scores, auxiliary_maps, totals = _map_cells(job, cells, columns.T)
    cells.write_maps(scores, stores.scores)
    cells.write_maps(auxiliary_maps, stores.auxiliary)
    return totals


def _map_cells(
    job: MappingJob, cells: TileCells, features: np.ndarray
) -> tuple[Maps, Maps, CellTotals]:
    model = job.model
    auxiliary_maps: Maps = {}
    totals = CellTotals()
    if job.baseline is None or job.response is None:
        scores, uncertainty, leading_factor, dissimilarity = model.predict_with_uncertainty(
            features
        )
        auxiliary_maps["uncertainty"] = uncertainty
        if leading_factor is not None:
            auxiliary_maps["leading_factor"] = leading_factor
        totals.histograms = {
            name: Histogram.of(model.combine_members(name, scores)) for name in model.model_members
        }
    else:
        apply_response = (
            apply_explicit_response if job.response.is_explicit else apply_fitted_response
        )
        result = apply_response(model, job.response, job.baseline, job.scenario, cells, features)
        scores, totals = result.scores, result.totals
        if job.scenario.is_future:
            auxiliary_maps, change_totals = _attribute_change(model, result.outcomes)
            totals.add_totals(change_totals)
            dissimilarity = model.compute_dissimilarity(features)

    if "applicability" in job.auxiliary_dtypes:
        auxiliary_maps["applicability"], coverage_totals = _map_applicability(
            model, features, dissimilarity
        )
        totals.add_totals(coverage_totals)
    totals.cell_count = len(features)
    return scores, auxiliary_maps, totals


def _map_applicability(
    model: Model, features: np.ndarray, dissimilarity: np.ndarray
) -> tuple[np.ndarray, CellTotals]:
    """Mask the cells that resemble the samples and have no missing or unsampled factor value."""
    totals = CellTotals()
    is_applicable = dissimilarity <= 1
    for column, variable in enumerate(model.variables):
        if variable.name in builtin.NAMES:
            continue
        missing_mask = np.isnan(features[:, column])
        unsampled_mask = find_unsampled_values(model, column, features[:, column])
        is_applicable &= ~(missing_mask | unsampled_mask)
        totals.missing_counts[variable.name] = int(np.count_nonzero(missing_mask))
        totals.unsampled_counts[variable.name] = int(np.count_nonzero(unsampled_mask))
    totals.inapplicable_count = int(np.count_nonzero(~is_applicable))
    return is_applicable, totals


def _attribute_change(
    model: Model, outcomes: dict[Coalition, np.ndarray]
) -> tuple[Maps, CellTotals]:
    change_maps = {}
    totals = CellTotals(high_count=count_high_cells(model, outcomes[max(outcomes, key=len)]))
    for cause, effect in compute_shapley_values(outcomes).items():
        change_maps[f"change_{cause}"] = effect
        totals.score_changes[cause] = sum_fixed_point(effect)
    high_outcomes = {
        coalition: is_high(model, scores).astype(float) for coalition, scores in outcomes.items()
    }
    for cause, effect in compute_shapley_values(high_outcomes).items():
        totals.high_count_changes[cause] = sum_fixed_point(effect)
    return change_maps, totals

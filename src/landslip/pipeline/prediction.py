"""The maps of every scenario from a frozen model, with one cached step for each scenario."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import joblib
import numpy as np

from landslip.assess.class_maps import ClassifiedLayer
from landslip.assess.classes import Histogram, breaks
from landslip.engine.core import Engine
from landslip.engine.grid import Grid, Window
from landslip.engine.layers import Layer
from landslip.engine.store import Store
from landslip.futures.response.shifts import Response
from landslip.futures.scenario import Scenario
from landslip.models.blending import blend
from landslip.models.model import Model
from landslip.pipeline.factor_set import FactorSet
from landslip.pipeline.tile import MappingJob, MapStores, map_tile
from landslip.pipeline.tile_cells import CellTotals
from landslip.pipeline.tile_response import Baseline

BREAK_MARGIN = 1e-6
"""A computed break is often one cell's score. BLAS rounding, which varies with the tile shape,
would otherwise change that cell's class."""


@dataclass(frozen=True)
class EnsembleLayer:
    """The weighted mean of the maps of an ensemble's members."""

    members: tuple[Layer, ...]
    weights: tuple[float, ...]

    def read(self, window: Window) -> np.ndarray:
        return blend([member.read(window) for member in self.members], self.weights)


@dataclass(frozen=True)
class ScenarioMaps:
    scenario: Scenario
    scores: dict[str, Layer]
    """The susceptibility, by model name."""
    auxiliary: dict[str, Layer]
    """Applicability, uncertainty and the like, by file stem."""
    totals: CellTotals


@dataclass(frozen=True)
class StudyMaps:
    model: Model
    """With its class breaks."""
    baseline: ScenarioMaps
    scenarios: list[ScenarioMaps]
    """The observed years, of which `baseline` is the last, and then the futures."""

    def get_class_layer(self, maps: ScenarioMaps, model_name: str | None = None) -> ClassifiedLayer:
        """Return the classes of `maps` under `model_name`, by default the recommended model."""
        model_name = model_name or self.model.recommended
        return ClassifiedLayer(maps.scores[model_name], self.model.breaks[model_name])


def map_scenarios(
    engine: Engine,
    model: Model,
    response: Response,
    scenarios: Sequence[Scenario],
    factor_set: FactorSet,
    class_scheme: str | list[float],
) -> StudyMaps:
    """Map `scenarios`. Unless `model` has class breaks, they come from the baseline maps."""
    area_mask = factor_set.terrain.area_elevation
    grid = factor_set.grid
    # Hashing a forest is slow, so the cache keys of all scenarios share one digest.
    model_digest = joblib.hash(model)

    baseline = [scenario for scenario in scenarios if not scenario.is_future][-1]
    baseline_maps = _map_scenario(
        engine, MappingJob(model, baseline, area_mask), grid, model_digest
    )
    if not model.breaks:
        model = replace(model, breaks=_compute_breaks(baseline_maps, class_scheme))

    reference = Baseline(baseline, baseline_maps.scores)
    scenario_maps = []
    for scenario in scenarios:
        if scenario is baseline:
            scenario_maps.append(baseline_maps)
        else:
            job = MappingJob(model, scenario, area_mask, reference, response)
            scenario_maps.append(_map_scenario(engine, job, grid, (model_digest, model.breaks)))
    return StudyMaps(model, baseline_maps, scenario_maps)


def _compute_breaks(maps: ScenarioMaps, scheme: str | list[float]) -> dict[str, list[float]]:
    if not isinstance(scheme, str):
        return dict.fromkeys(maps.scores, scheme)
    return {
        name: (breaks(maps.totals.histograms[name], scheme) + BREAK_MARGIN).tolist()
        for name in maps.scores
    }


def _map_scenario(engine: Engine, job: MappingJob, grid: Grid, model_key: object) -> ScenarioMaps:
    model = job.model
    key = model_key, job.scenario, job.area_mask, job.baseline, job.response, grid
    directory = engine.run_cached_step("map", _write_maps, job, grid, key=key)

    stores = {name: Store.open(directory / "scores" / name) for name in job.score_names}
    scores: dict[str, Layer] = {}
    for name, member_names in model.model_members.items():
        if name in stores:
            scores[name] = stores[name]
        else:
            scores[name] = EnsembleLayer(
                tuple(stores[member] for member in member_names),
                tuple(model.weights[member] for member in member_names),
            )
    auxiliary: dict[str, Layer] = {
        name: Store.open(directory / "auxiliary" / name) for name in job.auxiliary_dtypes
    }
    return ScenarioMaps(job.scenario, scores, auxiliary, _load_totals(directory))


def _write_maps(engine: Engine, directory: Path, job: MappingJob, grid: Grid) -> None:
    stores = MapStores(
        scores={
            name: Store.create(
                directory / "scores" / name, grid.shape, engine.tile_shape, np.float32
            )
            for name in job.score_names
        },
        auxiliary={
            name: Store.create(directory / "auxiliary" / name, grid.shape, engine.tile_shape, dtype)
            for name, dtype in job.auxiliary_dtypes.items()
        },
    )
    totals = CellTotals()
    task = partial(map_tile, job, stores)
    for tile_totals in engine.map(
        task, engine.list_tiles(grid.shape), f"Mapping {job.scenario.label}"
    ):
        totals.add_totals(tile_totals)
    _save_totals(totals, directory)


def _save_totals(totals: CellTotals, directory: Path) -> None:
    counts = vars(totals).copy()
    for name, histogram in counts.pop("histograms").items():
        np.savez(directory / f"{name}.npz", **vars(histogram))
    (directory / "totals.json").write_text(json.dumps(counts))


def _load_totals(directory: Path) -> CellTotals:
    histograms = {}
    for path in directory.glob("*.npz"):
        with np.load(path) as arrays:
            histograms[path.stem] = Histogram(**arrays)
    counts = json.loads((directory / "totals.json").read_text(), object_hook=Counter)
    return CellTotals(histograms, **counts)

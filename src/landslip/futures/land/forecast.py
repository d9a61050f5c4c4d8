"""Land-use forecasts: a Markov chain sets the quantity of change, and potentials its location."""

from dataclasses import dataclass, field, replace
from itertools import pairwise
from math import ceil
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from landslip.conditioning.factor import Factor
from landslip.engine.core import Engine
from landslip.engine.grid import Window
from landslip.engine.layers import Layer
from landslip.engine.store import Store
from landslip.errors import Diagnostic, InputError
from landslip.futures.land import markov
from landslip.futures.land.allocation import ForecastStep, allocate_flows
from landslip.futures.land.demand import Demand, convert_demand_to_cells
from landslip.futures.land.drivers import build_drivers
from landslip.futures.land.forecast_notes import list_forecast_notes
from landslip.futures.land.history import DecodedLayer, LandHistory, cross_tabulate
from landslip.futures.land.potential import DEFAULT_TERM_WEIGHTS, TransitionPotentials
from landslip.futures.land.tables import build_class_table, build_observed_tables
from landslip.futures.land.term_weights import fit_term_weights
from landslip.futures.land.training import Method, TransitionModels, fit_transition_models
from landslip.futures.land.validation import build_hindcast_table

MIN_STEP_YEARS = 5
"""A step is a multiple of the calibration interval. This limits the step count for yearly maps."""
MAX_HORIZON_YEARS = 500


@dataclass(frozen=True)
class Plan:
    """Constraints on a land-use forecast.

    Attributes:
        protected: A layer that has a value where land use may not change, and NaN elsewhere.
        demand: Target areas in km², by year and class code. They replace the Markov projection.
        drivers: Replacements for the drivers of the same name.
    """

    protected: Layer | None = None
    demand: dict[int, dict[int, float]] = field(default_factory=dict)
    drivers: list[Factor] = field(default_factory=list)


DEFAULT_PLAN = Plan()


@dataclass(frozen=True)
class Forecast:
    """The land use of one future year.

    Attributes:
        layer: Class codes, wherever the latest map has a class inside the study area.
        table: The demand, allocated area and shortfall of each class, in cells and km².
        notes: Messages on the limitations of the forecast, each with a `code`.
    """

    layer: Layer
    table: pd.DataFrame
    notes: list[Diagnostic]


class _Simulation(NamedTuple):
    state: Store
    demand: Demand
    changed_counts: np.ndarray
    """The off-diagonal flows, summed over the steps."""


@dataclass
class LandModel:
    """A land-change model calibrated on the last two maps of `history`. Create it with `fit`."""

    history: LandHistory
    method: Method
    seed: int
    calibration_states: tuple[Store, Store]
    transition_counts: np.ndarray
    _transition_models: TransitionModels | None = None
    _earlier_model: "LandModel | None" = None

    @classmethod
    def fit(
        cls, engine: Engine, history: LandHistory, method: Method = "boosted", seed: int = 0
    ) -> "LandModel":
        """Count the transitions between the last two maps.

        The transition potentials are fitted later, when a forecast is not in the cache.

        Args:
            engine: Runs the tasks and caches their results.
            history: The observed maps and the drivers.
            method: "boosted", "mlp-markov" or "ca-markov".
            seed: The seed for sampling, fitting and tie-breaking.

        Returns:
            The model, which is valid while the cache of `engine` exists.

        Raises:
            InputError: The last two maps have no valid cell in common.
        """
        start_year, end_year = history.years[-2:]
        states = history.cache_state(engine, start_year), history.cache_state(engine, end_year)
        transition_counts = cross_tabulate(engine, states, len(history.codes))
        if not transition_counts.any():
            raise InputError(
                f"landuse.maps: the maps of {start_year} and {end_year} have no valid cell in "
                "common in the study area. Check their extents, CRS and nodata values.",
                code="no-overlap",
            )
        return cls(history, method, seed, states, transition_counts)

    def forecast(self, engine: Engine, year: int, plan: Plan = DEFAULT_PLAN) -> Forecast:
        """Forecast the land use of a future year.

        Args:
            engine: Runs the tasks and caches their results.
            year: From 1 to 500 years after the latest map.
            plan: Protected cells, target areas and replacement drivers.

        Returns:
            The map as `layer`, the area of each class as `table`, and `notes`.

        Raises:
            InputError: `year` is out of range, or `plan` does not fit the maps.
        """
        history = self.history
        simulation = self._simulate_until(engine, year, plan)
        demand_counts = simulation.demand.compute_requested_flows(year).sum(axis=0)
        allocated_counts = cross_tabulate(engine, [simulation.state], len(history.codes))
        shortfall_counts = demand_counts - allocated_counts
        shortfalls_km2 = shortfall_counts * history.cell_area_km2
        allocated_km2 = history.tabulate_areas(engine, [simulation.state])
        table = build_class_table(
            history,
            {"year": year},
            demand_cells=demand_counts,
            allocated_cells=allocated_counts,
            shortfall_cells=shortfall_counts,
            demand_km2=allocated_km2 + shortfalls_km2,
            allocated_km2=allocated_km2,
            shortfall_km2=shortfalls_km2,
        )
        notes = list_forecast_notes(
            history, year, self.transition_counts, simulation.changed_counts, shortfalls_km2
        )
        layer = DecodedLayer(simulation.state, dict(enumerate(history.codes)))
        return Forecast(layer, table, notes)

    def tables(self, engine: Engine) -> dict[str, pd.DataFrame]:
        """Summarise the observed change.

        Args:
            engine: Runs the tasks and caches their results.

        Returns:
            The tables `areas`, `gains_losses`, `transitions` and `drivers`, by name. With three or
            more maps, `hindcast` scores a forecast of the last from the earlier ones, and
            for `boosted`, `weights` gives the fitted weight of each term of the potential.
        """
        tables = build_observed_tables(engine, self.history, self.seed)
        if len(self.history.maps) > 2:
            tables["hindcast"] = self._run_hindcast(engine)
        if self._fits_term_weights:
            tables["weights"] = pd.DataFrame(
                {
                    "term": list(DEFAULT_TERM_WEIGHTS),
                    "prior": list(DEFAULT_TERM_WEIGHTS.values()),
                    "weight": self._get_term_weights(engine),
                }
            )
        return tables

    @property
    def _fits_term_weights(self) -> bool:
        return self.method == "boosted" and len(self.history.maps) > 2

    def _get_earlier_model(self, engine: Engine) -> "LandModel":
        """Return the model of the history without its last map."""
        if self._earlier_model is None:
            maps = {year: self.history.maps[year] for year in self.history.years[:-1]}
            history = replace(self.history, maps=maps)
            self._earlier_model = LandModel.fit(engine, history, self.method, self.seed)
        return self._earlier_model

    def _get_term_weights(self, engine: Engine) -> tuple[float, ...]:
        if not self._fits_term_weights:
            return tuple(DEFAULT_TERM_WEIGHTS.values())
        cache_key = self.history, self.seed
        weights = engine.cache_array("land-weights", self._fit_term_weights, key=cache_key)
        return tuple(weights.tolist())

    def _fit_term_weights(self, engine: Engine) -> ArrayLike:
        start_state, end_state = self.calibration_states
        potentials = self._get_earlier_model(engine)._build_potentials(engine, start_state, [])
        return fit_term_weights(engine, potentials, end_state, self.transition_counts, self.seed)

    def _run_hindcast(self, engine: Engine) -> pd.DataFrame:
        last_year = self.history.years[-1]
        model = self._get_earlier_model(engine)
        simulated_state = model._simulate_until(engine, last_year, DEFAULT_PLAN).state
        states = [*self.calibration_states, simulated_state]
        table = build_hindcast_table(cross_tabulate(engine, states, len(self.history.codes)))
        table.insert(0, "year", last_year)
        return table

    def _simulate_until(self, engine: Engine, year: int, plan: Plan) -> _Simulation:
        base_year = self.history.years[-1]
        if not base_year < year <= base_year + MAX_HORIZON_YEARS:
            raise InputError(
                f"The forecast year must be from {base_year + 1} to "
                f"{base_year + MAX_HORIZON_YEARS}, got {year}. The latest land-use map is of "
                f"{base_year}.",
                code="forecast-year-out-of-range",
            )
        demand = self._build_demand(engine, plan)
        driver_names = {driver.name for driver in self.history.drivers}
        replacements = [driver for driver in plan.drivers if driver.name in driver_names]

        state = self.calibration_states[1]
        changed_counts = np.zeros_like(self.transition_counts)
        for start_year, end_year in pairwise(_list_step_years(demand, year)):
            unprotected_state = _mask_protected_cells(engine, state, plan)
            flows = demand.compute_step_flows(start_year, end_year)
            step = ForecastStep(state, unprotected_state, flows, self.seed)
            cache_key = step, replacements, self.history, self.method
            step_directory = engine.run_cached_step(
                "land-forecast", self._write_step, step, replacements, key=cache_key
            )
            state = Store.open(step_directory)
            changed_counts += markov.get_off_diagonal(flows)
        return _Simulation(state, demand, changed_counts)

    def _build_demand(self, engine: Engine, plan: Plan) -> Demand:
        start_year, base_year = self.history.years[-2:]
        class_count = len(self.history.codes)
        base_state = self.calibration_states[1]
        unprotected_state = _mask_protected_cells(engine, base_state, plan)
        cell_counts = cross_tabulate(engine, [base_state], class_count)
        return Demand(
            matrix=markov.compute_transition_matrix(self.transition_counts),
            interval_years=base_year - start_year,
            base_year=base_year,
            cell_counts=cell_counts,
            unprotected_counts=cross_tabulate(engine, [unprotected_state], class_count),
            targets=convert_demand_to_cells(self.history, plan.demand, int(cell_counts.sum())),
        )

    def _write_step(
        self, engine: Engine, directory: Path, step: ForecastStep, replacements: list[Factor]
    ) -> None:
        potentials = self._build_potentials(engine, step.start_state, replacements)
        potentials = replace(potentials, term_weights=self._get_term_weights(engine))
        allocate_flows(engine, directory, step, potentials)

    def _build_potentials(
        self, engine: Engine, state: Store, replacements: list[Factor]
    ) -> TransitionPotentials:
        models = self._get_transition_models(engine)
        if replacements:
            # A replaced driver, such as a new road, can attract change far from the target class.
            models = replace(models, screening_widths={})
        drivers = build_drivers(engine, self.history, state, replacements)
        return TransitionPotentials(
            models,
            *self.calibration_states,
            transition_counts=self.transition_counts,
            current_state=state,
            drivers=[driver.layer for driver in drivers],
        )

    def _get_transition_models(self, engine: Engine) -> TransitionModels:
        """Fit the models on first use, so that a run with cached forecasts fits nothing."""
        if self._transition_models is None:
            states = self.calibration_states
            drivers = build_drivers(engine, self.history, states[0])
            self._transition_models = fit_transition_models(
                engine, self.method, states, self.transition_counts, drivers, self.seed
            )
        return self._transition_models


def _list_step_years(demand: Demand, year: int) -> list[int]:
    """Return the step boundaries up to `year`. All forecasts share them, and so are consistent."""
    step_length = demand.interval_years * ceil(MIN_STEP_YEARS / demand.interval_years)
    regular_years = range(demand.base_year, year, step_length)
    target_years = [target_year for target_year in demand.targets if target_year < year]
    return sorted({*regular_years, *target_years, year})


def _mask_protected_cells(engine: Engine, state: Store, plan: Plan) -> Store:
    if plan.protected is None:
        return state
    unprotected = _UnprotectedLayer(state, plan.protected)
    return engine.cache_layer("unprotected-land", unprotected, state.shape, np.uint8)


@dataclass(frozen=True)
class _UnprotectedLayer:
    state: Store
    protected: Layer

    def read(self, window: Window) -> np.ndarray:
        return np.where(np.isnan(self.protected.read(window)), self.state.read(window), np.nan)

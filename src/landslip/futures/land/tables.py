"""Tables of the observed maps: areas, gains and losses, transitions and driver association."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import pandas as pd

from landslip.conditioning.factor import Factor
from landslip.engine.core import Engine
from landslip.engine.store import Store
from landslip.futures.land import markov
from landslip.futures.land.drivers import build_drivers, compute_cramers_v
from landslip.futures.land.history import LandHistory, cross_tabulate
from landslip.futures.land.samples import TransitionSampler

DRIVER_SAMPLE_COUNT = 200_000


def build_observed_tables(
    engine: Engine, history: LandHistory, seed: int
) -> dict[str, pd.DataFrame]:
    """Return the tables `areas`, `gains_losses`, `transitions` and `drivers` of `history`."""
    states = {year: history.cache_state(engine, year) for year in history.years}
    class_count = len(history.codes)
    area_tables = [
        _build_area_table(history, year, history.tabulate_areas(engine, [state]))
        for year, state in states.items()
    ]

    change_tables = []
    transition_rows: list[dict[str, object]] = []
    for start_year, end_year in pairwise(states):
        pair = states[start_year], states[end_year]
        counts = cross_tabulate(engine, pair, class_count)
        areas = history.tabulate_areas(engine, pair)
        period = {"start": start_year, "end": end_year}
        change_tables.append(_build_change_table(history, period, areas))
        transition_rows.extend(_iter_transition_rows(history, period, counts, areas))

    start_state, end_state = list(states.values())[-2:]
    return {
        "areas": pd.concat(area_tables, ignore_index=True),
        "gains_losses": pd.concat(change_tables, ignore_index=True),
        "transitions": pd.DataFrame(transition_rows),
        "drivers": _build_driver_table(engine, history, (start_state, end_state), seed),
    }


def build_class_table(
    history: LandHistory, year_columns: dict[str, int], **columns: np.ndarray
) -> pd.DataFrame:
    """Return a row for each class, with `year_columns`, its code and name, and `columns`."""
    return pd.DataFrame(
        {**year_columns, "code": history.codes, "class": history.class_names, **columns}
    )


def _build_area_table(history: LandHistory, year: int, km2: np.ndarray) -> pd.DataFrame:
    percent = 100 * km2 / (km2.sum() or 1)
    return build_class_table(history, {"year": year}, km2=km2, percent=percent)


def _build_change_table(
    history: LandHistory, period: dict[str, int], areas: np.ndarray
) -> pd.DataFrame:
    changes = markov.get_off_diagonal(areas)
    gain = changes.sum(axis=0)
    loss = changes.sum(axis=1)
    return build_class_table(history, period, gain_km2=gain, loss_km2=loss, net_km2=gain - loss)


def _iter_transition_rows(
    history: LandHistory, period: dict[str, int], counts: np.ndarray, areas: np.ndarray
) -> Iterator[dict[str, object]]:
    codes = history.codes
    class_names = history.class_names
    matrix = markov.compute_transition_matrix(counts)
    for origin, target in np.ndindex(counts.shape):
        yield {
            **period,
            "from_code": codes[origin],
            "from": class_names[origin],
            "to_code": codes[target],
            "to": class_names[target],
            "km2": areas[origin, target],
            "probability": matrix[origin, target],
        }


def _build_driver_table(
    engine: Engine, history: LandHistory, states: tuple[Store, Store], seed: int
) -> pd.DataFrame:
    counts = cross_tabulate(engine, states, len(history.codes))
    drivers = build_drivers(engine, history, states[0])
    associations = engine.cache_array(
        "land-drivers", _measure_associations, states, counts, drivers, seed
    )
    class_association, change_association = associations.reshape(-1, 2).T
    return pd.DataFrame(
        {
            "driver": [driver.name for driver in drivers],
            "cramers_v": class_association,
            "cramers_v_change": change_association,
        }
    )


def _measure_associations(
    engine: Engine,
    states: tuple[Store, Store],
    counts: np.ndarray,
    drivers: list[Factor],
    seed: int,
) -> list[tuple[float, float]]:
    """Return each driver's Cramér's V with the end class, and with whether the class changed."""
    sampler = TransitionSampler(
        *states,
        drivers=[driver.layer for driver in drivers],
        inclusion_probabilities=np.full(counts.shape, DRIVER_SAMPLE_COUNT / counts.sum()),
        neighbourhood_widths=(),
        seed=seed,
    )
    samples = sampler.sample_cells(engine)
    is_changed = samples.end_class != samples.start_class
    return [
        (
            compute_cramers_v(driver.variable, values, samples.end_class),
            compute_cramers_v(driver.variable, values, is_changed),
        )
        for driver, values in zip(drivers, samples.driver_values, strict=True)
    ]

"""Time a seven-class land-use forecast against MLP-Markov in scikit-learn, SciPy and NumPy."""

import time
from collections.abc import Iterator
from functools import partial

import numpy as np
from affine import Affine
from harness import Options, Timing, format_cell_count, parse_options, print_timings, time_function
from peers.markov_models import forecast_land_use
from scipy.ndimage import gaussian_filter, uniform_filter

from landslip.conditioning.factor import Factor, Variable
from landslip.engine.core import Engine
from landslip.engine.grid import Grid
from landslip.engine.layers import ArrayLayer
from landslip.futures.land.forecast import LandModel
from landslip.futures.land.history import LandHistory

CLASS_COUNT = 7
SETTLEMENT_CODE = 0
PATTERN_SIDE = 760
"""The landscape repeats after this many cells."""


def make_landscape(side: int) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Return two maps and two drivers. Each class loses 2% of its cells to each of three others."""
    rng = np.random.default_rng(0)

    def make_random_field(sigma: float) -> np.ndarray:
        values = gaussian_filter(rng.normal(size=(PATTERN_SIDE, PATTERN_SIDE)), sigma, mode="wrap")
        return (values / values.std()).astype(np.float32)

    def repeat_pattern(pattern: np.ndarray) -> np.ndarray:
        repeated = np.pad(pattern, (0, max(side - PATTERN_SIDE, 0)), mode="wrap")
        return repeated[:side, :side].astype(np.float32)

    elevation = make_random_field(30)
    slope = make_random_field(6)
    class_scores = [
        make_random_field(5) + 0.2 * (code - 3) * elevation for code in range(CLASS_COUNT)
    ]
    start_map = np.argmax(class_scores, axis=0)
    end_map = start_map.copy()
    for target in range(CLASS_COUNT):
        target_fraction = uniform_filter((start_map == target).astype(float), 5)
        potential = 3 * target_fraction + make_random_field(1.5) - 0.3 * slope
        for origin in (target + np.array([1, 2, 4])) % CLASS_COUNT:
            is_origin = end_map == origin
            end_map[is_origin & (potential > np.quantile(potential[is_origin], 0.98))] = target
    maps = [repeat_pattern(start_map), repeat_pattern(end_map)]
    return maps, [repeat_pattern(elevation), repeat_pattern(slope)]


def time_forecast(maps: list[np.ndarray], drivers: list[np.ndarray]) -> float:
    """Return the seconds from aligned layers, with nothing else cached, to the finished map."""
    grid = Grid(None, Affine(30, 0, 0, 0, -30, 0), *maps[0].shape)
    with Engine.temporary() as engine:
        layers = [ArrayLayer(values) for values in (*maps, *drivers)]
        start_map, end_map, *driver_layers = (
            engine.cache_layer("input", layer, grid.shape) for layer in layers
        )
        history = LandHistory(
            grid,
            maps={2010: start_map, 2020: end_map},
            classes={code: str(code) for code in range(CLASS_COUNT)},
            drivers=[
                Factor(Variable(str(index)), layer) for index, layer in enumerate(driver_layers)
            ],
            settlement=(SETTLEMENT_CODE,),
        )
        start = time.perf_counter()
        LandModel.fit(engine, history).forecast(engine, 2030)
        return time.perf_counter() - start


def iter_timings(options: Options) -> Iterator[Timing]:
    time_forecast(*make_landscape(200))  # Compile the kernels.
    for side in options.select_size((1000, 6080), (80,)):
        maps, drivers = make_landscape(side)
        run_peer = partial(forecast_land_use, *maps, drivers, SETTLEMENT_CODE, "mlp-markov")
        task = f"Land-use forecast, {CLASS_COUNT} synthetic classes, {format_cell_count(side**2)}"
        yield Timing(task, time_forecast(maps, drivers), "MLP-Markov", time_function(run_peer))


if __name__ == "__main__":
    print_timings(iter_timings(parse_options(__doc__)))

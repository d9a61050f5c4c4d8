"""Runout over blocks, its backward queries, and calibration."""

from dataclasses import asdict, replace

import numpy as np
import pytest
import shapely
from affine import Affine
from scipy.ndimage import gaussian_filter

from landslip.engine.grid import Grid
from landslip.engine.layers import ArrayLayer
from landslip.runout.calibration import calibrate_modes, measure_outlines
from landslip.runout.event import simulate_event
from landslip.runout.modes import DEBRIS_FLOW, DEFAULT_MODES, Mode, make_modes
from landslip.runout.simulation import Simulation, compute_regional_margin, simulate_debris
from landslip.runout.sources import OddsLayer, extend_odds
from landslip.runout.terrain import prepare_terrain
from landslip.runout.tracing import trace_amounts, trace_location
from landslip.runout.validation import score_toe_capture


def make_grid(shape, cell_size):
    return Grid(None, Affine(cell_size, 0, 0, 0, -cell_size, shape[0] * cell_size), *shape)


def make_simulation(engine, z, odds, cell_size):
    terrain = prepare_terrain(engine, ArrayLayer(z), make_grid(z.shape, cell_size))
    sources = terrain.aggregate_layer(engine, ArrayLayer(odds))
    return Simulation(terrain, sources, DEFAULT_MODES, compute_regional_margin(DEFAULT_MODES))


def read_debris(engine, simulation):
    terrain = simulation.terrain
    (debris,), mean = simulate_debris(engine, simulation, [simulation.sources], terrain.elevation)
    return debris.read(terrain.grid.window), mean


def make_slope_above_flat(cell_size):
    """Return 600 x 600 m whose western half slopes at 35°, and odds with one unstable patch."""
    y, x = (np.indices((600 // cell_size,) * 2) + 0.5) * cell_size
    is_unstable = (abs(x - 204) < 12) & (abs(y - 300) < 12)
    return 0.7 * np.maximum(300 - x, 0), np.where(is_unstable, 10, 1e-3)


def test_blocks_match_single_sweep(engine):
    noise = gaussian_filter(np.random.default_rng(0).normal(size=(60, 260)), 6)
    z = 150 * noise / noise.std()
    simulation = make_simulation(engine, z, np.ones(z.shape), cell_size=30)

    expected, expected_mean = read_debris(engine, simulation)
    actual, actual_mean = read_debris(engine, replace(simulation, block_size=50))

    np.testing.assert_allclose(actual, expected, rtol=0.01, atol=1e-3)
    assert actual_mean == pytest.approx(expected_mean, rel=1e-3)
    assert expected_mean == pytest.approx(expected.mean(), rel=1e-5)


def test_regional_margin_covers_long_slides():
    assert compute_regional_margin(DEFAULT_MODES) == 2000
    assert compute_regional_margin(make_modes((25, 20), 1200)) == 4800


@pytest.mark.parametrize(("length_km", "margin_km"), [(4, 5), (9, 10), (18, 20), (30, 20)])
def test_event_margin_grows_to_path_length(engine, length_km, margin_km):
    # A channel that descends at 14° for `length_km`, above a flat one.
    rows, cols = np.indices((9, 450))
    foot_col = 1 + 10 * length_km
    z = 25.0 * np.maximum(foot_col - cols, 0) + 60 * abs(rows - 4)
    sources = np.where((rows == 4) & (cols == 1), 1.0, np.nan)
    simulation = make_simulation(engine, z, sources, cell_size=100)
    mode = Mode(reach_angle=11, weight=1, max_speed=15)
    simulation = replace(simulation, modes=(mode,), margin=5000, block_size=10)

    event = simulate_event(engine, simulation, simulation.terrain.elevation)

    assert event.simulation.margin == 1000 * margin_km
    assert event.is_truncated == (length_km > margin_km)
    channel = event.debris.read(simulation.terrain.grid.window)[4]
    assert channel[foot_col] == pytest.approx(0 if event.is_truncated else 1, abs=1e-4)


def test_fine_dem_matches_coarse_dem(engine):
    coarse, fine = (
        read_debris(engine, make_simulation(engine, *make_slope_above_flat(size), size))[0]
        for size in (12, 2)
    )
    np.testing.assert_allclose(fine, coarse, atol=1e-3)


@pytest.mark.parametrize("cell_size", [12, 4])
def test_queries_find_unstable_patch(engine, cell_size):
    z, odds = make_slope_above_flat(cell_size)
    grid = make_grid(z.shape, cell_size)
    simulation = replace(make_simulation(engine, z, odds, cell_size), block_size=20)
    rows, cols = grid.to_cell_indices([330, 590], [294, 294])
    amounts = np.full(z.shape, np.nan)
    amounts[rows[0], cols[0]] = 5

    trace = trace_amounts(engine, simulation, ArrayLayer(amounts))
    source_rows, source_cols = trace.find_main_sources(rows, cols)
    threat = trace.threat.read(grid.window)
    modes = [asdict(mode) for mode in DEFAULT_MODES]
    layers = ArrayLayer(z), ArrayLayer(odds)
    sources = trace_location(*layers, grid, modes, rows[0], cols[0])

    assert odds[source_rows[0], source_cols[0]] == 10
    assert (source_rows[1], source_cols[1]) == (-1, -1)
    step = simulation.terrain.step
    debris, _ = read_debris(engine, simulation)
    assert threat.sum() == pytest.approx(5 * debris[rows[0] // step, cols[0] // step], rel=1e-3)
    assert odds.flat[threat.argmax()] == 10
    assert sources["share"].sum() == pytest.approx(1)
    assert sources["share"][sources["susceptibility"] > 0.9].sum() > 0.95
    assert sources["x"][0] == pytest.approx(204, abs=12)
    assert trace_location(*layers, grid, modes, rows[1], cols[1]).empty


def test_extend_odds_uses_mapped_cells_of_same_slope(engine):
    slope = np.tile([10.5, 34.5], (4, 3))
    susceptibility = np.where(slope > 20, 0.8, 0.2)
    susceptibility[2:] = np.nan
    grid = make_grid(slope.shape, 10)
    odds = extend_odds(engine, OddsLayer(ArrayLayer(susceptibility)), ArrayLayer(slope), grid.shape)
    np.testing.assert_allclose(odds.read(grid.window), np.where(slope > 20, 4, 0.25), rtol=1e-5)


def test_calibration_recovers_planted_angle_and_length():
    grid = make_grid((60, 60), 10)
    z = np.tile(-np.tan(np.radians(28)) * 10 * np.arange(60), (60, 1))
    z[:5] = np.nan
    polygons = [shapely.box(105, y + 3, 225, y + 7) for y in range(0, 500, 20)]
    too_short, on_nodata = shapely.box(305, 5, 315, 15), shapely.box(105, 500, 225, 590)
    off_grid, point = shapely.box(500, 5, 700, 15), shapely.Point(50, 50)
    collection = shapely.MultiPolygon([too_short, polygons[0]])
    geometries = np.array([*polygons, too_short, on_nodata, off_grid, point, collection])

    outlines = measure_outlines(geometries, ArrayLayer(z), grid)
    *slides, debris_flow = calibrate_modes(outlines)

    assert outlines["toe_col"].tolist() == [22] * len(polygons)
    assert {(mode.reach_angle, mode.mean_length) for mode in slides} == {(28, 120)}
    assert debris_flow == DEBRIS_FLOW


def test_toe_capture_compares_equal_areas(engine):
    grid = make_grid((10, 100), 10)
    cols = np.indices(grid.shape)[1]
    runout = ArrayLayer(np.where((cols >= 40) & (cols < 60), 0.9, 0.1))
    # The most susceptible fifth is columns 0-9 and 90-99; its top half, buffered, is 0-19.
    susceptibility = ArrayLayer(np.select([cols < 10, cols >= 90], [0.9, 0.8], 0.1))
    toe_cols = np.array([5, 15, 18, 41, 45, 50, 55, 59, 75, 85])

    toes = score_toe_capture(engine, grid, runout, 0.5, susceptibility, 0 * toe_cols, toe_cols)

    expected = {"count": 10, "area_share": 0.2, "runout": 0.5, "susceptibility": 0.1, "buffer": 0.3}
    assert toes == pytest.approx(expected)

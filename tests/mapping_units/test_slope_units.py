import numpy as np
import pandas as pd
import pytest
import shapely
from affine import Affine
from scipy import ndimage, sparse

from landslip.assess.unit_scores import score_units
from landslip.conditioning.hydrology.drainage import drain
from landslip.conditioning.terrain import Terrain
from landslip.engine.core import Engine
from landslip.engine.grid import Grid
from landslip.engine.layers import ArrayLayer, Band
from landslip.mapping_units.merging import RegionGraph, merge_regions
from landslip.mapping_units.slope_units import delineate_slope_units
from landslip.mapping_units.zonal import polygonize_units, sum_by_unit


def make_grid(shape):
    return Grid("EPSG:32633", Affine(30, 0, 500_000, 0, -30, 4_000_000), *shape)


def delineate_units(engine, elevation, area_mask=None):
    grid = make_grid(elevation.shape)
    dem = ArrayLayer(elevation.astype(np.float32))
    aspect = Band(Terrain(dem, 30, 30), "aspect")
    mask = dem if area_mask is None else ArrayLayer(area_mask)
    return delineate_slope_units(engine, drain(engine, dem, grid, 1e5), aspect, mask, grid)


@pytest.mark.parametrize("quarter_turns", range(4))
def test_slope_units_of_straight_valley_are_its_two_sides(engine, quarter_turns):
    rows, cols = np.indices((40, 13))
    elevation = np.rot90(1000 + 15.0 * np.abs(cols - 6) - 1.0 * rows, quarter_turns)
    store = delineate_units(engine, elevation)
    units = np.rot90(store.read(make_grid(elevation.shape).window), -quarter_turns)
    west = np.unique(units[8:, :6])
    east = np.unique(units[8:, 7:])
    assert len(west) == len(east) == 1
    assert west != east


def test_slope_units_partition_masked_area_whatever_tile_size(tmp_path):
    rng = np.random.default_rng(0)
    elevation = 4000 * ndimage.gaussian_filter(rng.normal(size=(110, 130)), 6)
    elevation[40:50, 60:70] = np.nan
    area_mask = elevation.copy()
    area_mask[:, :15] = np.nan
    grid = make_grid(elevation.shape)
    engine = Engine(tmp_path / "small", tile_size=37)

    store = delineate_units(engine, elevation, area_mask)

    units = store.read(grid.window)
    untiled = delineate_units(Engine(tmp_path / "large"), elevation, area_mask).read(grid.window)
    np.testing.assert_array_equal(units, untiled)
    np.testing.assert_array_equal(np.isnan(units), np.isnan(area_mask))
    aspect = np.radians(Band(Terrain(ArrayLayer(elevation), 30, 30), "aspect").read(grid.window))
    layers = {"east": ArrayLayer(np.sin(aspect)), "north": ArrayLayer(np.cos(aspect))}
    sums = sum_by_unit(engine, store, layers, grid)
    assert sums["cell_count"].min() * grid.cell_area >= 25_000
    circular_variance = 1 - np.hypot(sums["east"], sums["north"]).sum() / sums["cell_count"].sum()
    assert circular_variance < 0.25
    polygons = polygonize_units(store, grid)
    assert shapely.is_valid(polygons.to_numpy()).all()
    np.testing.assert_allclose(polygons.area, sums["cell_count"] * grid.cell_area)
    assert polygons.union_all().area == pytest.approx(polygons.area.sum())


def test_merge_regions_joins_small_and_similar_neighbours_up_to_limit():
    cell_counts = np.array([50, 50, 50, 2, 50, 50])
    aspects = np.exp(1j * np.radians([0, 5, 20, 170, 180, 90]))
    chain = sparse.diags_array([1, 1], offsets=[-1, 1], shape=(6, 6), dtype=int).tocsr()
    labels = merge_regions(RegionGraph(cell_counts, cell_counts * aspects, chain), 10, 120)
    assert list(labels) == [0, 0, 1, 2, 2, 3]


def test_score_units_scores_only_sampled_units_by_their_mean():
    units = pd.DataFrame({"landslides": [0] * 5 + [2] * 5 + [1], "area_km2": 1.0})
    sample_units = np.repeat(np.arange(10), 2)
    sample_scores = np.array([0.7, 0.0] * 5 + [0.4, 0.4] * 5)
    expected = {"auc": 1, "area_auc": 0.5, "area_weighted_auc": 1, "scored_count": 10}
    assert score_units(units, sample_units, sample_scores) == expected
    assert score_units(units, sample_units[:12], sample_scores[:12]) == {}

import pickle

import numpy as np
import pytest
import shapely
from assertions import raises_code
from hypothesis import given
from hypothesis import strategies as st
from synthetic_files import GRID, GRID_TRANSFORM, write_raster, write_vector

from landslip.conditioning.categories import match_classes
from landslip.conditioning.factor import Factor, Variable
from landslip.conditioning.series import FactorSeries
from landslip.diagnostics import Diagnostics
from landslip.engine.grid import Grid
from landslip.engine.layers import ArrayLayer
from landslip.sampling.inventory import InventoryCells, read_inventory
from landslip.sampling.random_cells import EligibleCells, sample_cells
from landslip.sampling.samples import (
    ABSENCE,
    BACKGROUND,
    LANDSLIDE,
    Samples,
    SamplingDomain,
    build_samples,
)
from landslip.sampling.splits import assign_spatial_folds, select_test_rows, validate_inventory_size
from landslip.study.schema import Absences, Method
from landslip.study.source import Source

ONES = ArrayLayer(np.ones(GRID.shape))
EMPTY_LAYER = ArrayLayer(np.empty((0, 0)))
LARGE_GRID = Grid(None, GRID_TRANSFORM, 1000, 1000)


def make_box(row, col, height, width):
    west, north = GRID_TRANSFORM @ (col, row)
    east, south = GRID_TRANSFORM @ (col + width, row + height)
    return shapely.box(west, south, east, north)


def load_inventory(path, diagnostics=None, **keys):
    return read_inventory(Source(path=path), GRID, ONES, diagnostics or Diagnostics(), **keys)


def make_diagonal_inventory(dates):
    indices = np.arange(len(dates))
    is_landslide = np.ones(len(dates), bool)
    return InventoryCells(
        "a",
        indices,
        indices,
        is_landslide,
        np.array(dates),
        shapely.points(indices, indices),
        EMPTY_LAYER,
        None,
    )


def make_series(variable, dates):
    """Return a series whose value is the year of its date."""
    return FactorSeries(
        {date: Factor(variable, ArrayLayer(ONES.values * int(date[:4]))) for date in dates}
    )


def make_clustered_samples(seed, cluster_side):
    rng = np.random.default_rng(seed)
    landslide_cells = np.tile(rng.integers(cluster_side, size=(2, 40)), 2)
    rows, cols = np.hstack([landslide_cells, rng.integers(1000, size=(2, 1500))])
    role = np.repeat([LANDSLIDE, ABSENCE, BACKGROUND], [80, 500, 1000])
    return Samples(
        features=np.empty((len(role), 0)),
        role=role,
        rows=rows,
        cols=cols,
        slope=rng.random(len(role)),
        dates=np.full(len(role), ""),
        background_cell_count=np.array(10**6),
    )


def test_read_inventory_counts_each_separate_polygon_once(tmp_path):
    corners = ((20, 20), (24, 24), (24, 20), (20, 24))
    polygons = [
        make_box(2.1, 2.1, 0.2, 0.2),
        shapely.force_3d(make_box(5, 5, 3, 3), 9),
        make_box(5, 5, 3, 3).reverse(),
        shapely.MultiPolygon([make_box(10, 10, 3, 3), make_box(10, 15, 1, 1)]),
        shapely.Polygon([GRID_TRANSFORM @ corner for corner in corners]),
        make_box(30, -9, 3, 10),
        make_box(100, 100, 1, 1),
    ]
    diagnostics = Diagnostics()

    inventory = load_inventory(write_vector(tmp_path / "a.gpkg", polygons), diagnostics)

    cells = set(zip(inventory.rows.tolist(), inventory.cols.tolist(), strict=True))
    assert len(cells) == inventory.landslide_count == 6
    assert cells >= {(2, 2), (6, 6), (11, 11), (10, 15), (31, 0)}
    messages = {note.code: note for note in diagnostics}
    assert ": 1 " in messages["duplicate-records"]
    assert "1 of 7" in messages["records-outside-area"]


def test_read_inventory_counts_each_raster_patch_once(tmp_path):
    values = np.zeros(GRID.shape, "uint8")
    values[3:6, 3:6] = values[6, 6] = values[20, 20] = 1
    values[:, 50:] = 255
    inventory = load_inventory(write_raster(tmp_path / "a.tif", values, nodata=255))
    assert inventory.landslide_count == 2
    is_unsurveyed = np.isnan(inventory.surveyed_mask.read(GRID.window))
    np.testing.assert_array_equal(is_unsurveyed, values == 255)


def test_read_inventory_with_boolean_column_requires_label(tmp_path):
    points = shapely.points(*GRID.to_cell_centres([1, 2, 30], [1, 9, 4]))
    path = write_vector(tmp_path / "a.gpkg", points, failed=["Yes", "no", "no"])
    with raises_code("label-ambiguous") as caught:
        load_inventory(path)
    assert 'label = "failed"' in str(caught.value)
    assert load_inventory(path, label="failed").landslide_count == 1
    assert load_inventory(path, label="").landslide_count == 3


def test_read_inventory_outside_area_raises(tmp_path):
    with raises_code("landslides-outside-area"):
        load_inventory(write_vector(tmp_path / "a.gpkg", [make_box(500, 500, 1, 1)]))


def test_sample_cells_is_uniform_distinct_and_eligible(engine):
    area_mask = np.ones((1100, 1300))
    area_mask[:, :300] = np.nan
    eligible = EligibleCells(ArrayLayer(area_mask), ArrayLayer(np.ones((100, 1300))))
    rng = np.random.default_rng(0)

    (rows, cols), eligible_count = sample_cells(engine, eligible, area_mask.shape, 20_000, rng)

    assert eligible_count == 1000 * 1000
    assert len(set(zip(rows, cols, strict=True))) == 20_000
    counts, *_ = np.histogram2d(rows, cols, 2, [(100, 1100), (300, 1300)])
    assert counts.sum() == 20_000
    assert np.abs(counts - 5000).max() < 250


def test_build_samples_pairs_earlier_landuse_and_same_year_rainfall(engine):
    landuse = make_series(Variable("landuse"), ["2000", "2010", "2020-06-14"])
    rainfall = make_series(Variable("rainfall", rising=True), ["2010", "2020"])
    dates = ["1995", "2010", "2011-03-01", "2020", "2020-06-13", "2020-10-01", ""]
    domain = SamplingDomain(GRID, ONES, ONES, ONES, make_diagonal_inventory(dates), None)

    samples = build_samples(engine, domain, [landuse, rainfall], Absences(), 0)

    landuse_years, rainfall_years = samples.features[samples.role == LANDSLIDE].T
    assert landuse_years.tolist() == [2000, 2000, 2010, 2010, 2010, 2020, 2020]
    assert rainfall_years.tolist() == [2010, 2010, 2010, 2020, 2020, 2020, 2020]
    absence_years = samples.features[samples.role == ABSENCE, 0]
    assert absence_years.mean() == pytest.approx(landuse_years.mean(), abs=0.7)


def test_match_classes_prefers_name_then_code():
    known = {1: "Forest", 2: "Rock", 5: "5"}
    assert match_classes(known, {1: "Alluvium", 2: "forest ", 5: "Water"}) == {1: 6, 2: 1, 5: 5}
    assert match_classes(known, {1: "1", 9: "9"}) == {1: 1, 9: 9}


@given(st.integers(0, 1000), st.integers(80, 1000))
def test_splits_contain_complete_blocks_and_both_classes(seed, cluster_side):
    samples = make_clustered_samples(seed, cluster_side)

    folds = assign_spatial_folds(samples, LARGE_GRID, Method(), seed)
    test_mask = select_test_rows(samples, 0.3, seed)

    blocks = np.column_stack([samples.rows, samples.cols]) * 10 // folds.block_size
    block_fold_pairs = np.column_stack([blocks, folds.fold])
    assert len(np.unique(block_fold_pairs, axis=0)) == len(np.unique(blocks, axis=0))
    for role in (LANDSLIDE, BACKGROUND):
        assert set(folds.fold[samples.role == role]) == set(range(5))
    np.testing.assert_array_equal(test_mask[:40], test_mask[40:80])
    assert test_mask[samples.training_mask].mean() == pytest.approx(0.3, abs=0.02)


@pytest.mark.parametrize(("count", "code"), [(4, "too-few-landslides"), (12, "too-few-blocks")])
def test_validate_inventory_size_rejects_small_inventory(count, code):
    with raises_code(code):
        validate_inventory_size(make_diagonal_inventory([""] * count), LARGE_GRID, Method())


def test_pickled_inventory_preserves_geometries_and_mask(tmp_path):
    geometries = [make_box(1, 1, 2, 3), make_box(6, 5, 1, 1).centroid]
    inventory = load_inventory(write_vector(tmp_path / "landslides.gpkg", geometries))
    restored = pickle.loads(pickle.dumps(inventory))
    assert list(restored.geometries) == geometries
    np.testing.assert_array_equal(
        restored.landslide_mask.read(GRID.window), inventory.landslide_mask.read(GRID.window)
    )

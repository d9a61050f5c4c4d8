import shutil
import subprocess

import numpy as np
import pytest
import rasterio
from hypothesis import given
from hypothesis import strategies as st

from landslip.conditioning.terrain import BANDS, Terrain, terrain
from landslip.engine.grid import Window
from landslip.engine.layers import ArrayLayer, Band, read_stack


def make_coordinates(shape, dx, dy):
    rows, cols = np.indices(shape)
    return (cols - shape[1] // 2) * dx, (shape[0] // 2 - rows) * dy


def compute_angle_difference(first, second):
    return np.abs((first - second + 180) % 360 - 180)


def test_terrain_matches_reference_values():
    actual = terrain(np.array([[12, 15, 19], [10, 14, 16], [7, 10, 13]]), 10, 10)
    expected = [22.2014, 229.9697, 5, 2.836066, -2.163934]
    assert [actual[name][1, 1] for name in BANDS] == pytest.approx(expected, rel=1e-5)


@given(st.floats(1, 85), st.floats(0, 360), st.sampled_from([10, 31]))
def test_terrain_plane_is_exact_near_edges_and_nodata(slope, aspect, dy):
    x, y = make_coordinates((12, 21), 10, dy)
    azimuth = np.radians(aspect)
    z = -np.tan(np.radians(slope)) * (x * np.sin(azimuth) + y * np.cos(azimuth))
    z[3:6, 4] = z[3:5, 6] = z[1, 15] = z[8:, 12:14] = z[-1, -1] = np.nan
    actual = terrain(z, 10, dy)
    is_valid = ~np.isnan(z)
    for band in actual.values():
        np.testing.assert_array_equal(np.isnan(band), ~is_valid)
    assert np.abs(actual["slope"][is_valid] - slope).max() < 1e-3
    assert compute_angle_difference(actual["aspect"][is_valid], aspect).max() < 1e-3
    assert (actual["aspect"][is_valid] >= 0).all() and (actual["aspect"][is_valid] < 360).all()
    for name in BANDS[2:]:
        assert np.abs(actual[name][is_valid]).max() < 2e-3


def test_terrain_quadric_is_exact_on_rectangular_cells():
    x, y = make_coordinates((9, 40), 4, 7)
    xx, yy, xy = 0.02, -0.01, 0.005
    z = xx * x**2 / 2 + yy * y**2 / 2 + xy * x * y + 0.33 * x
    p, q = xx * x + xy * y + 0.33, yy * y + xy * x
    expected = {
        "slope": np.degrees(np.arctan(np.hypot(p, q))),
        "aspect": np.degrees(np.arctan2(-p, -q)) % 360,
        "curvature": np.full(z.shape, -100 * (xx + yy)),
        "plan_curvature": -100 * (xx * q**2 + yy * p**2 - 2 * xy * p * q) / (p**2 + q**2),
        "profile_curvature": 100 * (xx * p**2 + yy * q**2 + 2 * xy * p * q) / (p**2 + q**2),
    }
    for name, band in terrain(z, 4, 7).items():
        np.testing.assert_allclose(band[1:-1, 1:-1], expected[name][1:-1, 1:-1], atol=1e-3)


@pytest.mark.parametrize("shape", [(1, 1), (1, 5), (4, 30)])
def test_terrain_flat_dem_has_nan_aspect(shape):
    actual = terrain(np.full(shape, 4321.1), 10, 10)
    assert np.isnan(actual.pop("aspect")).all()
    assert not np.any(list(actual.values()))


def test_terrain_single_row_preserves_slope():
    assert terrain(np.array([[0, 10, 20]]), 10, 30)["slope"] == pytest.approx(45)


def test_terrain_is_independent_of_tiling(engine):
    rng = np.random.default_rng(0)
    z = np.where(rng.random((75, 80)) < 0.1, np.nan, 50 * rng.random((75, 80)))
    bands = Terrain(ArrayLayer(z), 10, 12)
    full_grid = terrain(z, 10, 12)
    for tile in engine.list_tiles(z.shape):
        actual = read_stack([Band(bands, name) for name in BANDS], tile)
        np.testing.assert_array_equal(actual, [full_grid[name][tile.slices] for name in BANDS])


@pytest.mark.skipif(not shutil.which("gdaldem"), reason="gdaldem is not installed")
@pytest.mark.parametrize("name", ["slope", "aspect"])
def test_terrain_matches_gdaldem(data, tmp_path, name):
    dem = data / "ecuador" / "dem.tif"
    subprocess.run(["gdaldem", name, "-q", dem, tmp_path / "peer.tif"], check=True)
    with rasterio.open(dem) as source, rasterio.open(tmp_path / "peer.tif") as peer:
        z = source.read(1, masked=True)
        expected = peer.read(1, masked=True)
    actual = terrain(z, 10, 10)
    assert np.isnan(actual[name][z.mask]).all()
    differences = compute_angle_difference(actual[name], expected)
    if name == "aspect":
        # Weight by slope, because the aspect of a nearly flat cell is sensitive to rounding.
        differences *= np.sin(np.radians(actual["slope"]))
    assert differences.count() > 150_000
    assert differences.max() < 0.005


def test_read_stack_fills_repeated_band():
    z = np.random.default_rng(0).random((6, 7)) * 10
    slope = Band(Terrain(ArrayLayer(z), 10, 10), "slope")
    stack = read_stack([slope, slope], Window(0, 0, *z.shape))
    np.testing.assert_array_equal(stack, [terrain(z, 10, 10)["slope"]] * 2)

import gzip
import json
import shutil
import tarfile
import zipfile

import geopandas as gpd
import numpy as np
import pytest
import rasterio.shutil
import shapely
from assertions import raises_code
from synthetic_files import GRID, make_random_dem, write_raster, write_vector

from landslip.diagnostics import Diagnostics
from landslip.io import archives
from landslip.io.files import compute_digest, detect_format
from landslip.io.rasters import open_raster_layer
from landslip.io.vectors import read_features
from landslip.study.source import Source

POINTS = shapely.points([(500_105, 1_699_905), (500_305, 1_699_705)])
ELEVATION = make_random_dem()


@pytest.fixture
def content_directory(tmp_path):
    """The files to archive, starting with the documents that accompany a download."""
    directory = tmp_path / "content"
    directory.mkdir()
    (directory / "README.txt").write_text("Terms of use, version 2")
    (directory / "info.json").write_text(json.dumps({"licence": "CC0"}))
    return directory


def pack_directory(directory, suffix=".zip"):
    path = directory.with_suffix(suffix)
    if suffix == ".zip":
        shutil.make_archive(str(directory), "zip", directory.parent, directory.name)
    else:
        with tarfile.open(path, "w:gz") as archive:
            archive.add(directory, ".")
    return path


def read_values(path, **options):
    return open_raster_layer(Source(path=path, **options), GRID, Diagnostics()).read(GRID.window)


def read_geometries(path, **options):
    return read_features(Source(path=path, **options), GRID, Diagnostics()).geometry.tolist()


@pytest.mark.parametrize("suffix", [".zip", ".tar.gz"])
@pytest.mark.parametrize(
    ("driver", "name"), [("GTiff", "a.tif"), ("AAIGrid", "a.asc"), ("AAIGrid", "a.txt")]
)
def test_archive_raster_beside_documents_is_read(tmp_path, content_directory, suffix, driver, name):
    original = write_raster(tmp_path / "original.tif", ELEVATION)
    rasterio.shutil.copy(original, content_directory / name, driver=driver)
    (content_directory / "legend.csv").write_text("code,name\n1,a")
    np.testing.assert_array_equal(read_values(pack_directory(content_directory, suffix)), ELEVATION)


@pytest.mark.parametrize("suffix", [".zip", ".tar.gz"])
@pytest.mark.parametrize("name", ["a.shp", "a.gdb", "a.gpkg", "a.geojson"])
def test_archive_vector_beside_documents_is_read(content_directory, suffix, name):
    write_vector(content_directory / name, POINTS)
    assert read_geometries(pack_directory(content_directory, suffix)) == list(POINTS)


def test_archive_geodatabase_layer_named_like_file_is_selected(content_directory):
    database_path = write_vector(content_directory / "slides.gdb", POINTS, layer="slides")
    gpd.GeoSeries(POINTS[:1], crs=GRID.crs).to_file(database_path, layer="roads", mode="a")
    path = pack_directory(content_directory)
    assert len(read_geometries(path, layer="slides")) == 2
    assert len(read_geometries(path, layer="roads")) == 1


def test_archive_several_rasters_requires_layer(content_directory):
    write_raster(content_directory / "tile_dem.tif", ELEVATION)
    write_raster(content_directory / "tile_num.tif", ELEVATION + 1)
    path = pack_directory(content_directory)

    np.testing.assert_array_equal(read_values(path, layer="tile_dem.tif"), ELEVATION)
    np.testing.assert_array_equal(read_values(path, layer="TILE_NUM"), ELEVATION + 1)
    with raises_code("ambiguous-layer"):
        read_values(path)
    with raises_code("unknown-layer"):
        read_values(path, layer="tile_dme")


def test_gzip_raster_is_read_without_writing_beside_it(tmp_path):
    path = tmp_path / "input" / "a.tif.gz"
    path.parent.mkdir()
    path.write_bytes(gzip.compress(write_raster(tmp_path / "a.tif", ELEVATION).read_bytes()))
    np.testing.assert_array_equal(read_values(path), ELEVATION)
    assert list(path.parent.iterdir()) == [path]


def test_archive_table_is_read_up_to_limit(content_directory, monkeypatch):
    (content_directory / "slides.csv").write_bytes(b"x,y\n1,2\n")
    path = pack_directory(content_directory)

    assert detect_format(Source(path=path)) == "table"
    assert archives.read_table_bytes(path, None) == (".csv", b"x,y\n1,2\n", None)
    monkeypatch.setattr(archives, "MAX_UNPACKED_TABLE_BYTES", 4)
    with raises_code("table-too-large"):
        archives.read_table_bytes(path, None)


def test_archive_unreadable_or_empty_raises(tmp_path, content_directory):
    path = pack_directory(content_directory)
    with raises_code("no-datasets"):
        detect_format(Source(path=path))
    path.write_bytes(path.read_bytes()[:50])
    assert not zipfile.is_zipfile(path)
    with raises_code("file-corrupt"):
        detect_format(Source(path=path))
    (tmp_path / "a.rar").write_bytes(b"Rar!")
    with raises_code("unsupported-format"):
        detect_format(Source(path=tmp_path / "a.rar"))


def test_compute_digest_covers_detached_data_file(tmp_path):
    path = write_raster(tmp_path / "a.ers", ELEVATION, driver="ERS")
    original_digest = compute_digest(Source(path=path))
    (tmp_path / "a").write_bytes((ELEVATION + 1).tobytes())
    assert compute_digest(Source(path=path)) != original_digest


@pytest.mark.parametrize(
    ("written_name", "source_name", "sidecar_name"),
    [
        ("a.txt", "a.txt", "a.prj"),
        ("a.shp", "a.dbf", "a.shp"),
        ("a.shp", "a.dbf", "a.prj"),
        ("a.gml", "a.gml", "a.xsd"),
    ],
)
def test_compute_digest_covers_sidecar(tmp_path, written_name, source_name, sidecar_name):
    if written_name == "a.txt":
        write_raster(tmp_path / written_name, ELEVATION, driver="AAIGrid")
    else:
        gpd.GeoSeries(POINTS, crs=GRID.crs).to_file(tmp_path / written_name)
    source = Source(path=tmp_path / source_name)
    original_digest = compute_digest(source)
    sidecar_path = tmp_path / sidecar_name
    sidecar_path.write_bytes(sidecar_path.read_bytes() + b" ")
    assert compute_digest(source) != original_digest

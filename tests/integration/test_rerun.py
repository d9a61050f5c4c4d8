"""A run into a directory that has results: when it is skipped, and what it reuses."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import rasterio
from assertions import raises_code
from studies import SINGLE_SCALE_FACTORS, assert_same_maps, select_study_tables

import landslip
from landslip.pipeline import jobs
from landslip.pipeline.eviction import EVICTION_RECORD
from landslip.pipeline.freshness import compute_run_key

WET_SCENARIO = {"years": [2030], "rainfall_percent": {2030: 10}}


@pytest.fixture
def config(study, tmp_path):
    """A small study with its own copy of the DEM, which has been run into `tmp_path / "out"`."""
    config = select_study_tables(study, terrain=["slope"], models=["LR"])
    config["area"] = {"dem": Path(shutil.copy(study["area"]["dem"], tmp_path))}
    landslip.run(config, tmp_path / "out", report=False)
    return config


def list_progress_labels(config, output_directory, report=False):
    labels = []
    landslip.run(
        config, output_directory, report=report, progress=lambda label, *_: labels.append(label)
    )
    return set(labels)


def test_unchanged_run_computes_nothing(config, tmp_path):
    config["area"]["dem"].touch()
    assert not list_progress_labels(config, tmp_path / "out")


def test_run_after_input_edit_matches_fresh_run(config, tmp_path):
    with rasterio.open(config["area"]["dem"]) as dataset:
        values, profile = dataset.read(), dataset.profile
    with rasterio.open(config["area"]["dem"], "w", **profile) as dataset:
        dataset.write(values[:, ::-1])

    landslip.run(config, tmp_path / "out", report=False)

    landslip.run(config, tmp_path / "fresh", report=False)
    assert_same_maps(tmp_path / "out", tmp_path / "fresh")


def test_run_applies_changed_setting_and_report_option(config, tmp_path):
    config["output"] = {"title": "Second"}
    assert landslip.run(config, tmp_path / "out", report=False).summary["title"] == "Second"
    landslip.run(config, tmp_path / "out")
    assert (tmp_path / "out/report.html").exists()


@pytest.mark.parametrize("name", ["maps/susceptibility.tif", "tables/metrics.csv"])
def test_run_replaces_deleted_output(config, tmp_path, name):
    path = tmp_path / "out" / name
    expected = path.read_bytes()
    path.unlink()
    landslip.run(config, tmp_path / "out", report=False)
    assert path.read_bytes() == expected


def test_run_reports_edited_output(config, tmp_path):
    (tmp_path / "out/tables/classes.csv").write_text("edited")
    with raises_code("output-file-conflict"):
        landslip.run(config, tmp_path / "out", report=False)


def test_run_is_not_skipped_over_unrecorded_results(config, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(jobs, "record_run", lambda *arguments: None)  # as if killed after publishing
        landslip.run(config | {"output": {"title": "Second"}}, tmp_path / "out", report=False)
    assert landslip.run(config, tmp_path / "out", report=False).summary["title"] != "Second"


def test_changed_run_restores_evicted_maps_exactly(study, tmp_path):
    # A nodata margin offsets the cached tiles from the published maps.
    with rasterio.open(study["area"]["dem"]) as dataset:
        values, profile = dataset.read(), dataset.profile
    values[:, :7] = values[:, :, :11] = np.nan
    with rasterio.open(tmp_path / "dem.tif", "w", **profile | {"nodata": np.nan}) as dataset:
        dataset.write(values)
    config = select_study_tables(study, "rainfall", terrain=SINGLE_SCALE_FACTORS)
    config |= {"area": {"dem": tmp_path / "dem.tif"}, "scenarios": {"wet": WET_SCENARIO}}
    landslip.run(config, tmp_path / "out", report=False, tile_size=50)
    shutil.copytree(tmp_path / "out/maps", tmp_path / "first/maps")
    assert not list(tmp_path.glob("out/.landslip/cache/run/map-*/*/*/0_0"))

    labels = list_progress_labels(config | {"output": {"title": "Second"}}, tmp_path / "out")

    assert not [label for label in labels if label.startswith("Mapping")]
    assert_same_maps(tmp_path / "first", tmp_path / "out")


def test_evicted_map_is_not_restored_from_other_file(config, tmp_path):
    shutil.copytree(tmp_path / "out/maps", tmp_path / "first/maps")
    path = tmp_path / "out/maps/susceptibility.tif"
    shutil.copyfile(tmp_path / "out/maps/uncertainty.tif", path)

    def move_file_away(label, completed, total):
        if label.startswith("Writing"):
            path.unlink(missing_ok=True)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(jobs, "EXPECTED_FILES", ())  # as for a scenario's map, which is checked last
        landslip.run(config, tmp_path / "out", report=False, progress=move_file_away)

    assert_same_maps(tmp_path / "first", tmp_path / "out")


def test_evicted_map_is_restored_without_nodata_from_gis(config, tmp_path):
    shutil.copytree(tmp_path / "out/maps", tmp_path / "first/maps")
    sidecar_path = tmp_path / "out/maps/applicability.tif.aux.xml"
    sidecar_path.write_text(
        '<PAMDataset><PAMRasterBand band="1"><NoDataValue>1</NoDataValue></PAMRasterBand>'
        "</PAMDataset>"
    )
    with raises_code("output-file-conflict"):
        landslip.run(config, tmp_path / "out", report=False)
    sidecar_path.unlink()

    landslip.run(config, tmp_path / "out", report=False)

    assert_same_maps(tmp_path / "first", tmp_path / "out")


def test_map_with_corrupt_eviction_record_is_recomputed(config, tmp_path):
    shutil.copytree(tmp_path / "out/maps", tmp_path / "first/maps")
    for path in (tmp_path / "out").rglob(EVICTION_RECORD):
        path.write_bytes(bytes(101))

    labels = list_progress_labels(config | {"output": {"title": "Second"}}, tmp_path / "out")

    assert [label for label in labels if label.startswith("Mapping")]
    assert_same_maps(tmp_path / "first", tmp_path / "out")


def test_run_key_depends_on_file_names_in_directory(tmp_path):
    path = tmp_path / "roads.prj"
    path.write_text("unchanged")
    study = landslip.load_study({"factors": {"roads": {"path": tmp_path, "kind": "distance"}}})
    original_key = compute_run_key(study, report=False)
    path.rename(tmp_path / "roads.prj.old")
    assert compute_run_key(study, report=False) != original_key

"""Evicting a published map's raw tiles from the cache, and restoring them from its GeoTIFF."""

import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from landslip.engine.core import Engine
from landslip.engine.grid import Window
from landslip.engine.layer_ops import CroppedLayer
from landslip.engine.store import Store
from landslip.io.output_maps import OutputMapLayer
from landslip.pipeline.manifest import compute_file_digest
from landslip.pipeline.output_directory import read_published_files
from landslip.pipeline.outputs import RasterOutput

EVICTION_RECORD = "evicted.json"


def evict_published_stores(
    output_directory: Path, job_name: str, rasters: Iterable[RasterOutput], valid_window: Window
) -> None:
    """Delete the tiles of each store that `job_name` has just published as one of `rasters`."""
    digests = read_published_files(output_directory, job_name)
    stems = {raster.layer: raster.stem for raster in rasters if isinstance(raster.layer, Store)}
    for store, stem in stems.items():
        name = f"{stem}.tif"
        record = [name, digests[name][0], valid_window]
        (store.directory / EVICTION_RECORD).write_text(json.dumps(record))
        store.delete_tiles()


def restore_evicted_stores(output_directory: Path, engine: Engine, step_directory: Path) -> None:
    """Refill the evicted stores of `step_directory` from those GeoTIFFs that are unchanged."""
    for record_path in list(step_directory.rglob(EVICTION_RECORD)):
        # The step is rebuilt if a file is missing, or if a crash has corrupted the record.
        with suppress(FileNotFoundError, json.JSONDecodeError, UnicodeDecodeError):
            name, digest, valid_window = json.loads(record_path.read_bytes())
            if compute_file_digest(output_directory / name) != digest:
                return
            layer = CroppedLayer(OutputMapLayer(output_directory / name), Window(*valid_window))
            engine.fill_stores([Store.open(record_path.parent)], layer.read, "Reading maps")
            record_path.unlink()

"""Loading a study dict whose sources may be DataArrays and GeoDataFrames."""

import re
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from landslip.pipeline.output_directory import STATE_DIRECTORY_NAME, lock_output_directory
from landslip.study.load import (
    MAX_NESTING_DEPTH,
    StudyLike,
    is_in_memory,
    iter_in_memory_keys,
    load_study,
)
from landslip.study.schema import Study
from landslip.study.traversal import iter_sources


def open_study(study: StudyLike, output_directory: Path | str, job_name: str) -> Study:
    """Load `study`, storing its in-memory sources as files under `output_directory`.

    The files are named by their content, so an unchanged source reuses the cache. Those of the
    job's previous run are removed.
    """
    if not any(iter_in_memory_keys(study)):
        return load_study(study)
    directory = Path(output_directory).absolute() / STATE_DIRECTORY_NAME / "inputs" / job_name
    with lock_output_directory(Path(output_directory)):
        directory.mkdir(parents=True, exist_ok=True)
        loaded = load_study(_store_sources(study, (), directory))
        used = {path.parent for source in iter_sources(loaded) for path in source.paths}
        for unused in set(directory.iterdir()) - used:
            shutil.rmtree(unused)
    return loaded


def _store_sources(value: Any, keys: tuple[Any, ...], directory: Path) -> Any:
    """Return `value` with a path in place of each in-memory source."""
    if len(keys) > MAX_NESTING_DEPTH:
        return value
    if isinstance(value, Mapping) and not is_in_memory(value):
        return {key: _store_sources(item, (*keys, key), directory) for key, item in value.items()}
    if isinstance(value, list):
        return [_store_sources(item, (*keys, index), directory) for index, item in enumerate(value)]
    if not is_in_memory(value):
        return value

    import geopandas as gpd

    from landslip.io.memory import stack_bands, store_dataarray, store_geodataframe

    # Messages cite the file, so it is named after its key.
    name = re.sub(r"[^\w-]+", "_", "_".join(str(key) for key in keys if key != "path"))
    if isinstance(value, gpd.GeoSeries):
        value = value.to_frame("geometry")
    if isinstance(value, gpd.GeoDataFrame):
        return store_geodataframe(value, name, directory)
    if hasattr(value, "data_vars"):
        value = stack_bands(value)
    return store_dataarray(value, name, directory)

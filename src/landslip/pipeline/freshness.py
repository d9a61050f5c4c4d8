"""Recognising a run whose results are already in the output directory, before any heavy import."""

from contextlib import suppress
from pathlib import Path

import joblib

from landslip.engine.core import compute_code_digest
from landslip.errors import InputError
from landslip.io.files import compute_digest, list_dataset_files
from landslip.pipeline.manifest import is_managed_file
from landslip.pipeline.output_directory import (
    get_cache_directory,
    lock_output_directory,
    read_published_files,
)
from landslip.study.schema import Study
from landslip.study.traversal import iter_sources

RUN_JOB_NAME = "run"
RECORD_FILE = "last_run"


def compute_run_key(study: Study, report: bool) -> str | None:
    """Hash all that determines the results of `study`, or return None if that is not known."""
    # A scene's band and metadata files are found beside the files that the study names.
    if any(spec.kind == "index" for spec in study.factors.values()):
        return None
    with suppress(InputError, OSError):  # `load_inputs` reports every such error.
        sources = list(iter_sources(study))
        digests = [compute_digest(source) for source in sources]
        # A digest omits the file names, by which a directory's layers and sidecars are found.
        paths = [path for source in sources for path in source.paths if path.is_dir()]
        names = [str(file) for path in paths for file in list_dataset_files(path)]
        settings = repr(study.model_dump(exclude_unset=True))
        return joblib.hash((compute_code_digest(), settings, digests, names, report))
    return None


def is_run_current(output_directory: Path, run_key: str) -> bool:
    """Return whether `output_directory` has every file of the run `run_key`, unedited."""
    record_path = get_cache_directory(output_directory) / RECORD_FILE
    if not record_path.is_file():
        return False
    with lock_output_directory(output_directory), suppress(OSError):
        files = read_published_files(output_directory, RUN_JOB_NAME)
        return record_path.read_bytes() == _build_record(run_key, files) and all(
            is_managed_file(output_directory, name, {RUN_JOB_NAME: files}) for name in files
        )
    return False


def record_run(output_directory: Path, run_key: str) -> None:
    """Record that the published files are those of `run_key`. The caller holds the lock."""
    files = read_published_files(output_directory, RUN_JOB_NAME)
    (get_cache_directory(output_directory) / RECORD_FILE).write_bytes(_build_record(run_key, files))


def _build_record(run_key: str, files: dict[str, list[str]]) -> bytes:
    return joblib.hash((run_key, sorted(files.items()))).encode()

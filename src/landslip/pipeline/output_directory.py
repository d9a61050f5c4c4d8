"""The output directory: its lock, and staged publishing that never replaces a user's file."""

import hashlib
import json
import shutil
import tempfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from landslip.engine.core import Engine
from landslip.engine.progress import ProgressCallback
from landslip.engine.workers import ThreadWorkers
from landslip.errors import InputError
from landslip.io.sidecars import OVERVIEW_SUFFIX
from landslip.pipeline.manifest import (
    Manifest,
    compute_file_digest,
    is_managed_file,
    read_manifest,
    write_manifest,
)

STATE_DIRECTORY_NAME = ".landslip"
COMPLETION_MARKER_FILES = ("report.html", "results.json")
"""Removed first and published last, so that they exist only beside a complete result."""


def get_cache_directory(output_directory: Path) -> Path:
    return output_directory / STATE_DIRECTORY_NAME / "cache"


def measure_directory_size(directory: Path) -> int:
    return sum(path.stat().st_size for path in directory.rglob("*") if path.is_file())


@contextmanager
def lock_output_directory(output_directory: Path) -> Iterator[None]:
    lock = FileLock(_create_state_directory(output_directory) / "run.lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError(
            f"{output_directory}: another landslip process is using this directory. Wait for it, "
            "or choose another --out.",
            code="output-locked",
        ) from None
    try:
        yield
    finally:
        lock.release()


@contextmanager
def stage_outputs(
    output_directory: Path,
    job_name: str,
    expected_files: Collection[str] = (),
    input_paths: Iterable[Path] = (),
) -> Iterator[Path]:
    """Yield a directory whose files replace the job's earlier ones if the block succeeds.

    Either all files are replaced or none. No file in `input_paths` is replaced or deleted.
    """
    resolved_inputs = {path.resolve() for path in input_paths}
    manifest = read_manifest(output_directory / STATE_DIRECTORY_NAME)
    _check_no_input_files(output_directory, expected_files, resolved_inputs)
    _check_no_unmanaged_files(output_directory, expected_files, manifest)
    state_directory = _create_state_directory(output_directory)
    job_digest = hashlib.sha256(job_name.encode()).hexdigest()[:12]
    staging_directory = state_directory / f"staging-{job_digest}"
    shutil.rmtree(staging_directory, ignore_errors=True)
    staging_directory.mkdir()
    try:
        yield staging_directory
        with FileLock(state_directory / "publish.lock"):
            _publish_files(staging_directory, output_directory, job_name, resolved_inputs)
    finally:
        shutil.rmtree(staging_directory, ignore_errors=True)


@contextmanager
def stage_file_outputs(
    output_path: Path,
    progress: ProgressCallback | None = None,
    workers: int | None = None,
    input_paths: Iterable[Path] = (),
) -> Iterator[tuple[Path, Engine]]:
    """Stage `output_path` and its sidecars, with an engine whose cache is temporary."""
    name = output_path.name
    with (
        stage_outputs(output_path.parent, name, [name], input_paths) as staging,
        tempfile.TemporaryDirectory(dir=staging) as cache_directory,
    ):
        yield staging, Engine(Path(cache_directory), ThreadWorkers(workers), progress=progress)


def list_published_jobs(output_directory: Path) -> set[str]:
    return set(read_manifest(output_directory / STATE_DIRECTORY_NAME))


def read_published_files(output_directory: Path, job_name: str) -> dict[str, list[str]]:
    """Return the digests of each file that `job_name` published, by relative path."""
    return read_manifest(output_directory / STATE_DIRECTORY_NAME).get(job_name, {})


def write_json(value: Any, path: Path) -> None:
    path.write_text(json.dumps(value, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")


def _create_state_directory(output_directory: Path) -> Path:
    state_directory = output_directory / STATE_DIRECTORY_NAME
    try:
        state_directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"{output_directory}: cannot be used as the output directory ({error.strerror}). "
            "Choose another --out.",
            code="output-unusable",
        ) from None
    return state_directory


def _publish_files(
    staging_directory: Path, output_directory: Path, job_name: str, input_paths: set[Path]
) -> None:
    state_directory = output_directory / STATE_DIRECTORY_NAME
    manifest = read_manifest(state_directory)
    old_files = manifest.get(job_name, {})
    paths = [path for path in sorted(staging_directory.rglob("*")) if path.is_file()]
    new_files = {
        path.relative_to(staging_directory).as_posix(): [digest]
        for path, digest in zip(paths, ThreadWorkers().map(compute_file_digest, paths), strict=True)
    }
    _check_no_input_files(output_directory, new_files, input_paths)
    try:
        _check_no_unmanaged_files(output_directory, new_files, manifest)
        obsolete_names = [
            name
            for name in old_files
            if name not in new_files
            and (output_directory / name).resolve() not in input_paths
            and is_managed_file(output_directory, name, manifest)
        ]
    except PermissionError as error:
        raise _create_locked_file_error(error.filename, error) from None

    # Both versions are listed during the swap, so that the next run can recover from a kill.
    both_versions = {
        name: old_files.get(name, []) + new_files.get(name, []) for name in old_files | new_files
    }
    write_manifest(state_directory, manifest | {job_name: both_versions})
    backup_directory = state_directory / "replaced"
    shutil.rmtree(backup_directory, ignore_errors=True)
    with ExitStack() as rollback:
        rollback.callback(write_manifest, state_directory, manifest)
        # All old files are moved out first, so that a kill cannot leave a mix of two results.
        for name in _list_outgoing_files(output_directory, [*new_files, *obsolete_names]):
            _move_file(output_directory / name, backup_directory / name, rollback)
        for name in sorted(new_files, key=lambda name: name in COMPLETION_MARKER_FILES):
            _move_file(staging_directory / name, output_directory / name, rollback)
        write_manifest(state_directory, manifest | {job_name: new_files})
        rollback.pop_all()
    shutil.rmtree(backup_directory, ignore_errors=True)
    for name in obsolete_names:
        _remove_empty_parents(output_directory, name)


def _list_outgoing_files(output_directory: Path, names: list[str]) -> list[str]:
    """Return the existing files among `names` and their overviews, completion markers first."""
    # A GIS would draw the old map from its external overviews when zoomed out.
    overview_names = [name + OVERVIEW_SUFFIX for name in names if name.endswith(".tif")]
    existing = [name for name in names + overview_names if (output_directory / name).is_file()]
    return sorted(existing, key=lambda name: name not in COMPLETION_MARKER_FILES)


def _move_file(source: Path, target: Path, rollback: ExitStack) -> None:
    """Rename `source` to `target`, and add the inverse operation to `rollback`."""
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        source.replace(target)
    except PermissionError as error:
        published_path = target if STATE_DIRECTORY_NAME in source.parts else source
        raise _create_locked_file_error(published_path, error) from None
    rollback.callback(target.replace, source)


def _create_locked_file_error(path: Path | str, error: OSError) -> InputError:
    return InputError(
        f"{path}: cannot be replaced ({error.strerror or error}), so no output was changed. Close "
        "the program that has it open, or check its permissions, and run again.",
        code="output-file-locked",
    )


def _remove_empty_parents(output_directory: Path, name: str) -> None:
    with suppress(OSError):  # The first directory that is not empty, or is a link, ends the loop.
        for parent in Path(name).parents[:-1]:
            (output_directory / parent).rmdir()


def _check_no_input_files(
    output_directory: Path, names: Iterable[str], input_paths: set[Path]
) -> None:
    paths = [output_directory / name for name in names]
    messages = [
        f"{path}: this file is an input, and an output would replace it. Use a copy from outside "
        "the output directory, or choose another --out."
        for path in paths
        if path.resolve() in input_paths
    ]
    if messages:
        raise InputError(*messages, code="output-is-input")


def _check_no_unmanaged_files(
    output_directory: Path, names: Iterable[str], manifest: Manifest
) -> None:
    conflicts = set()
    for name in names:
        path = output_directory / name
        parents = [output_directory / parent for parent in Path(name).parents[:-1]]
        conflicts |= {parent for parent in parents if parent.is_file()}
        exists = path.exists() or path.is_symlink()
        if exists and not is_managed_file(output_directory, name, manifest):
            conflicts.add(path)
    if conflicts:
        messages = [
            f"{path}: landslip has no record of writing this file, or it has been edited since, so "
            "it will not be replaced. Move or delete it, or choose another --out."
            for path in sorted(conflicts)
        ]
        raise InputError(*messages, code="output-file-conflict")

"""Compiling the kernels of a run in parallel, on the first run after installing.

Numba compiles in one thread of a process, so helper processes share the work through its disk
cache. A kernel that none of them has compiled is still compiled on first use.
"""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from landslip.engine.core import compute_code_digest
from landslip.engine.progress import ProgressCallback
from landslip.engine.workers import ThreadWorkers
from landslip.kernel_cache import find_kernel_cache
from landslip.pipeline.kernel_groups import KERNEL_GROUPS

PROGRESS_LABEL = "Compiling (first run only)"
LOCK_TIMEOUT_SECONDS = 120
HELPER_PROGRAM = f"""
import gc, sys
gc.disable()
sys.path[:] = sys.argv[1:]
from {__name__} import compile_unclaimed_groups
compile_unclaimed_groups()
"""


@contextmanager
def start_compilation(worker_count: int | None) -> Iterator[None]:
    """Compile in a helper process for each of `worker_count` threads but one, during the block."""
    helper_count = min(ThreadWorkers(worker_count).count, len(_list_pending_groups()) + 1) - 1
    # In a program that embeds Python, such as QGIS, sys.executable would start that program.
    if not Path(sys.executable or "").name.lower().startswith("python"):
        helper_count = 0
    with ExitStack() as helpers:
        for _ in range(helper_count):
            command = [sys.executable, "-P", "-c", HELPER_PROGRAM, *sys.path]
            with suppress(OSError):
                helper = subprocess.Popen(
                    command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
                )
                helpers.enter_context(helper)
                helpers.callback(helper.kill)
        yield


def finish_compilation(progress: ProgressCallback | None) -> None:
    """Compile the groups that no helper has claimed, and wait for the others."""
    names = _list_pending_groups()
    if not names:
        return

    def report_progress() -> None:
        if progress:
            progress(PROGRESS_LABEL, len(names) - len(_list_pending_groups()), len(names))

    report_progress()
    for timeout in (0, LOCK_TIMEOUT_SECONDS):
        for name in _list_pending_groups():
            _compile_group(name, timeout)
            report_progress()


def compile_unclaimed_groups() -> None:
    for name in _list_pending_groups():
        _compile_group(name, timeout=0)


def _compile_group(name: str, timeout: float) -> None:
    marker_path = _get_marker_path(name)
    with suppress(Timeout, OSError), FileLock(marker_path.with_suffix(".lock"), timeout):
        if name in _list_pending_groups():
            KERNEL_GROUPS[name]()
            marker_path.write_text(_get_installation_key(), encoding="utf-8")


def _list_pending_groups() -> list[str]:
    key = _get_installation_key().encode()
    paths = {name: _get_marker_path(name) for name in KERNEL_GROUPS}
    return [name for name, path in paths.items() if not path.exists() or path.read_bytes() != key]


def _get_marker_path(name: str) -> Path:
    directory = find_kernel_cache()
    assert directory, "importing landslip creates one"
    return directory / f"landslip-{name}.compiled"


def _get_installation_key() -> str:
    return f"{sys.implementation.cache_tag} {compute_code_digest()} {__file__!a}"

"""A cache directory for Numba on a read-only installation without a home directory."""

import atexit
import os
import shutil
import sys
import tempfile
from pathlib import Path


def find_kernel_cache() -> Path | None:
    """Return the directory in or under which Numba caches kernels, or None if none is writable."""
    if (directory := os.environ.get("NUMBA_CACHE_DIR")) and _is_writable(Path(directory)):
        return Path(directory)
    if _is_writable(installation_cache := Path(__file__).with_name("__pycache__")):
        return installation_cache
    # Unlike Path.expanduser, this does not raise if the user has no home directory.
    home_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    if Path(home_cache).is_absolute() and _is_writable(Path(home_cache, "numba")):
        return Path(home_cache, "numba")
    return None


def ensure_kernel_cache() -> None:
    """Give Numba a temporary cache if it has no writable one, in which case imports would fail."""
    if find_kernel_cache():
        return
    # The cache contains executable code, so a predictable shared path would be unsafe.
    cache_directory = tempfile.mkdtemp(prefix="landslip-kernels-")
    atexit.register(shutil.rmtree, cache_directory, ignore_errors=True)
    os.environ["NUMBA_CACHE_DIR"] = cache_directory
    if "numba" in sys.modules:
        sys.modules["numba"].core.config.reload_config()


def _is_writable(directory: Path) -> bool:
    try:
        directory.mkdir(parents=True, exist_ok=True)
    except OSError:
        return False
    return os.access(directory, os.W_OK)

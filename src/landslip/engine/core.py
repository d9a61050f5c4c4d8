"""The engine: runs a function on every tile, and caches completed steps for the next run."""

import json
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import joblib
import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from landslip.engine.grid import Shape, Window, split_into_tiles
from landslip.engine.layers import Layer
from landslip.engine.progress import ProgressCallback
from landslip.engine.store import Store
from landslip.engine.workers import Item, Result, ThreadWorkers, Workers

DEFAULT_TILE_SIZE = 512
FIXED_BLOCK_SHAPE: Shape = (1024, 1024)
"""The tiling of work whose rounding or random draws depend on the window, such as warping."""
COMPLETION_MARKER = "done"
"""The file that marks a step directory as complete, and lists the sizes of its files."""
ARRAY_FILE = "array.npy"
NUMERICAL_LIBRARIES = (
    "geopandas",
    "lightgbm",
    "numba",
    "numpy",
    "pandas",
    "pyogrio",
    "pyproj",
    "rasterio",
    "scikit-learn",
    "scipy",
    "shapely",
)
"""The distributions whose versions can affect cached results."""

WindowReader = Callable[[Window], ArrayLike]


@dataclass
class Engine:
    """Runs tasks in parallel and caches their results on disk.

    Attributes:
        cache_directory: The parent of the step directories.
        workers: Where tasks run.
        tile_size: The side of a tile, in cells. It does not affect results.
        progress: Called as tasks finish. An exception that it raises cancels the work.
        used_step_directories: The steps that `prune_cache` preserves.
        check_inputs_unchanged: Called before a step is marked complete. It raises if an input file
            has changed, so that the step is not cached.
        restore_step: Called with the directory of an existing step, to replace its evicted files.
    """

    cache_directory: Path
    workers: Workers = field(default_factory=ThreadWorkers)
    tile_size: int = DEFAULT_TILE_SIZE
    progress: ProgressCallback | None = None
    used_step_directories: set[Path] = field(default_factory=set)
    check_inputs_unchanged: Callable[[], None] | None = None
    restore_step: Callable[["Engine", Path], None] | None = None

    @classmethod
    @contextmanager
    def temporary(
        cls, workers: int | None = None, tile_size: int = DEFAULT_TILE_SIZE
    ) -> Iterator["Engine"]:
        """Create an engine whose cache is deleted when the `with` block exits.

        Args:
            workers: The number of threads. The default is one per core.
            tile_size: The side of a tile, in cells.

        Yields:
            The engine. Layers that it computes can be read only inside the `with` block.
        """
        with tempfile.TemporaryDirectory(prefix="landslip-") as cache_directory:
            yield cls(Path(cache_directory), ThreadWorkers(workers), tile_size)

    @property
    def tile_shape(self) -> Shape:
        return self.tile_size, self.tile_size

    def list_tiles(self, shape: Shape) -> list[Window]:
        """Return the tiles that cover a grid of `shape`, in row-major order."""
        return split_into_tiles(shape, self.tile_shape)

    def map(
        self, task: Callable[[Item], Result], items: Sequence[Item], label: str
    ) -> Iterator[Result]:
        """Yield `task(item)` lazily and in order. `task` must be picklable and idempotent."""
        self._report_progress(label, 0, len(items))
        with closing(self.workers.map(task, items)) as results:
            for completed_count, result in enumerate(results, start=1):
                self._report_progress(label, completed_count, len(items))
                yield result

    def run_tasks(
        self, task: Callable[[Item], Result], items: Sequence[Item], label: str
    ) -> list[Result]:
        """Return all results of `map`. Use it when `task` writes its tile and returns little."""
        return list(self.map(task, items, label))

    @contextmanager
    def run_in_background(self, function: Callable[[], object]) -> Iterator[None]:
        """Call `function` in a thread during the `with` block, or after it with one worker."""
        if self.workers.count == 1:
            yield
            function()
            return
        with ThreadPoolExecutor(1) as pool:
            future = pool.submit(function)
            yield
            future.result()

    def run_cached_step(
        self,
        name: str,
        build: Callable[..., object],
        *inputs: Any,
        key: object = None,
        transient: bool = False,
    ) -> Path:
        """Return the directory that `build(engine, directory, *inputs)` fills, cached if possible.

        The cache key is `name`, `compute_code_digest()` and `inputs`, or `key` in place of `inputs`
        if it is not None. The output of `build` must depend on nothing else. A step with a
        missing or truncated file is built again. A `transient` step, which is large and quick to
        build, lets an interrupted run resume but does not survive `prune_cache`.
        """
        digest = joblib.hash((compute_code_digest(), inputs if key is None else key))
        step_directory = self.cache_directory / f"{name}-{digest}"
        if not transient:
            self.used_step_directories.add(step_directory)
        if self.restore_step and step_directory.exists():
            self.restore_step(self, step_directory)
        if not _is_step_intact(step_directory):
            shutil.rmtree(step_directory, ignore_errors=True)
            step_directory.mkdir(parents=True)
            build(self, step_directory, *inputs)
            if self.check_inputs_unchanged:
                self.check_inputs_unchanged()
            _write_completion_marker(step_directory)
        return step_directory

    def run_transient_steps(
        self, name: str, build: Callable[..., object], inputs: Sequence[tuple], label: str
    ) -> list[Path]:
        """Run a transient step for each tuple of `inputs`. The steps divide a machine's threads."""
        thread_count = min(self.workers.count, ThreadWorkers().count)
        threads_per_step = max(thread_count // max(len(inputs), 1), 1)
        step_engine = Engine(
            self.cache_directory,
            ThreadWorkers(threads_per_step),
            self.tile_size,
            check_inputs_unchanged=self.check_inputs_unchanged,
        )
        return self.run_tasks(partial(_run_cached_step, step_engine, name, build), inputs, label)

    def cache_layer(
        self,
        name: str,
        layer: Layer,
        shape: Shape,
        dtype: DTypeLike = np.float32,
        transient: bool = False,
    ) -> Store:
        """Compute `layer` once on a grid of `shape`, in fixed blocks, and return its store."""
        build = partial(_write_layer, label=_format_label(name))
        inputs = layer, shape, np.dtype(dtype).name
        return Store.open(self.run_cached_step(name, build, *inputs, transient=transient))

    def cache_array(
        self, name: str, compute: Callable[..., ArrayLike], *inputs: Any, key: object = None
    ) -> np.ndarray:
        """Return `compute(engine, *inputs)`, cached as by `run_cached_step`."""
        step_directory = self.run_cached_step(name, partial(_save_array, compute), *inputs, key=key)
        return np.load(step_directory / ARRAY_FILE)

    def fill_stores(self, stores: Sequence[Store], read: WindowReader, label: str) -> None:
        """Write every tile of `stores` from `read(tile)`, which returns one band for each store."""
        self.run_tasks(partial(_write_tile, read, stores), stores[0].tiles, label)

    def prune_cache(self) -> None:
        """Delete the transient steps, and those that this engine did not use."""
        for step_directory in set(self.cache_directory.glob("*-*")) - self.used_step_directories:
            remove_cache_directory(step_directory)

    def _report_progress(self, label: str, completed: int, total: int) -> None:
        if self.progress is not None:
            self.progress(label, completed, total)


def remove_cache_directory(directory: Path) -> None:
    """Delete `directory`, which is a step or a cache of steps."""
    # Markers go first, so that an interrupted deletion leaves no partial step marked complete.
    for marker_path in list(directory.rglob(COMPLETION_MARKER)):
        marker_path.unlink()
    shutil.rmtree(directory)


@cache
def compute_code_digest() -> str:
    """Hash landslip's source, which may differ within one version, and its libraries' versions."""
    package_directory = Path(__file__).parent.parent
    paths = [path for path in package_directory.rglob("*.*") if "__pycache__" not in path.parts]
    sources = [path.read_bytes() for path in sorted(paths)]
    return joblib.hash((sources, " ".join(version(name) for name in NUMERICAL_LIBRARIES)))


def _write_completion_marker(step_directory: Path) -> None:
    file_sizes = {
        path.relative_to(step_directory).as_posix(): path.stat().st_size
        for path in step_directory.rglob("*")
        if path.is_file()
    }
    (step_directory / COMPLETION_MARKER).write_text(json.dumps(file_sizes))


def _is_step_intact(step_directory: Path) -> bool:
    """Return whether the step is complete and every file has its size, which a crash can alter."""
    try:
        file_sizes = json.loads((step_directory / COMPLETION_MARKER).read_bytes())
        return all(
            (step_directory / name).stat().st_size == size for name, size in file_sizes.items()
        )
    except (FileNotFoundError, ValueError):
        return False


def _format_label(step_name: str) -> str:
    return step_name.replace("-", " ").capitalize()


def _run_cached_step(
    engine: Engine, name: str, build: Callable[..., object], inputs: tuple
) -> Path:
    return engine.run_cached_step(name, build, *inputs)


def _write_layer(
    engine: Engine, directory: Path, layer: Layer, shape: Shape, dtype: str, label: str
) -> None:
    store = Store.create(directory, shape, FIXED_BLOCK_SHAPE, dtype)
    engine.fill_stores([store], layer.read, label)


def _save_array(
    compute: Callable[..., ArrayLike], engine: Engine, directory: Path, *inputs: Any
) -> None:
    np.save(directory / ARRAY_FILE, compute(engine, *inputs))


def _write_tile(read: WindowReader, stores: Sequence[Store], tile: Window) -> None:
    bands = np.reshape(read(tile), (len(stores), -1, *tile.shape))
    for store, values in zip(stores, bands, strict=True):
        store.write(tile, values)

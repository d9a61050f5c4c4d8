import os
import socket
import sys
import tempfile
import threading
from pathlib import Path

import numpy as np
import pytest
from assertions import raises_code
from hypothesis import given
from hypothesis import strategies as st
from threadpoolctl import threadpool_info, threadpool_limits

from landslip import kernel_cache
from landslip.engine import core
from landslip.engine.cluster import DaskWorkers
from landslip.engine.core import Engine
from landslip.engine.grid import Window
from landslip.engine.layers import ArrayLayer, borrow_stack, read_cells
from landslip.engine.store import Store
from landslip.engine.workers import ThreadWorkers, limit_blas_threads

VALUES = np.arange(13 * 17, dtype="float32").reshape(13, 17)
VALUES[3, 4] = np.nan
FULL_WINDOW = Window(0, 0, *VALUES.shape)
PADDING = 60
PADDED_VALUES = np.pad(VALUES, PADDING, constant_values=np.nan)
OFFSETS = st.integers(-25, 25)
SIZES = st.integers(1, 30)


class CancellationError(Exception):
    pass


def get_blas_thread_counts():
    return {entry["num_threads"] for entry in threadpool_info() if entry["user_api"] == "blas"}


@given(
    window=st.builds(Window, OFFSETS, OFFSETS, SIZES, SIZES),
    tile_shape=st.tuples(SIZES, SIZES),
    dtype=st.sampled_from(["float32", "uint8"]),
)
def test_store_read_matches_array_for_any_window(window, tile_shape, dtype):
    expected = PADDED_VALUES[window.slices_in(FULL_WINDOW.pad(PADDING))]
    with tempfile.TemporaryDirectory() as directory:
        store = Store.create(Path(directory), VALUES.shape, tile_shape, dtype)
        for tile in store.tiles:
            store.write(tile, VALUES[tile.slices])
        np.testing.assert_array_equal(store.read(window), expected)
    np.testing.assert_array_equal(ArrayLayer(VALUES).read(window), expected)


def test_read_cells_preserves_order():
    rows, cols = np.random.default_rng(0).integers(-3, 20, (2, 200))
    actual = read_cells([ArrayLayer(VALUES)], rows, cols, VALUES.shape, tile_size=5)
    np.testing.assert_array_equal(actual[:, 0], PADDED_VALUES[rows + PADDING, cols + PADDING])


def test_cached_step_reruns_only_after_failure_or_new_input(engine):
    calls = []

    def build_step(engine, directory, value):
        calls.append(value)
        assert not any(directory.iterdir())
        (directory / "partial-output").touch()
        if len(calls) == 1:
            raise OSError("disk full")

    with pytest.raises(OSError, match="disk full"):
        engine.run_cached_step("step", build_step, 1)
    directory = engine.run_cached_step("step", build_step, 1)

    assert engine.run_cached_step("step", build_step, 1) == directory
    assert engine.run_cached_step("step", build_step, 2) != directory
    assert calls == [1, 1, 2]


def test_prune_cache_deletes_transient_steps(engine):
    persistent, transient = (
        engine.run_cached_step("step", lambda *arguments: None, flag, transient=flag)
        for flag in (False, True)
    )
    assert transient.exists()
    engine.prune_cache()
    assert list(engine.cache_directory.iterdir()) == [persistent]


def test_borrow_stack_keeps_nested_stacks_apart():
    for _ in range(2):
        with (
            borrow_stack([ArrayLayer(VALUES)], FULL_WINDOW) as outer,
            borrow_stack([ArrayLayer(-VALUES)], FULL_WINDOW) as inner,
        ):
            np.testing.assert_array_equal([outer[0], inner[0]], [VALUES, -VALUES])


def test_cached_step_key_replaces_inputs(engine):
    calls = []
    for value, key in [(1, "first"), (2, "first"), (3, "second")]:
        engine.run_cached_step(
            "step", lambda *arguments: calls.append(arguments[2]), value, key=key
        )
    assert calls == [1, 3]


def test_cached_steps_inherit_tile_size(engine):
    tile_sizes = []

    def record_tile_size(step_engine, directory):
        tile_sizes.append(step_engine.tile_size)

    engine.run_transient_steps("step", record_tile_size, [()], "Steps")
    assert tile_sizes == [engine.tile_size]


def test_cache_array_computes_each_input_once(engine):
    calls = []

    def scale_values(step_engine, factor):
        calls.append(factor)
        return factor * VALUES

    for factor in (2, 3, 2):
        values = engine.cache_array("scaled", scale_values, factor)
        np.testing.assert_array_equal(values, factor * VALUES)
    assert calls == [2, 3]


def test_progress_reports_each_task_in_calling_thread(engine):
    events = []
    engine.progress = lambda *event: events.append((*event, threading.get_ident()))
    assert engine.run_tasks(abs, [-1, -2], "Tasks") == [1, 2]
    assert events == [("Tasks", count, 2, threading.get_ident()) for count in range(3)]


def test_progress_exception_cancels_pending_tasks(tmp_path):
    processed_items = []

    def cancel_after_first_task(label, completed, total):
        if completed:
            raise CancellationError

    def build_step(engine, directory):
        engine.run_tasks(processed_items.append, range(100), "Tasks")

    engine = Engine(tmp_path, ThreadWorkers(2), progress=cancel_after_first_task)
    threads_before = set(threading.enumerate())
    with pytest.raises(CancellationError) as caught:
        engine.run_cached_step("step", build_step)

    # The pool has stopped, although the traceback still references its generator.
    assert caught.tb is not None
    assert set(threading.enumerate()) <= threads_before
    assert len(processed_items) <= 5

    engine.progress = None
    processed_items.clear()
    engine.run_cached_step("step", build_step)
    assert len(processed_items) == 100


@pytest.mark.parametrize("worker_count", [1, 2])
def test_run_in_background_preserves_switch_interval(tmp_path, worker_count):
    expected = sys.getswitchinterval()
    intervals = []
    engine = Engine(tmp_path, ThreadWorkers(worker_count))
    with engine.run_in_background(lambda: intervals.append(sys.getswitchinterval())):
        intervals.append(sys.getswitchinterval())
    assert intervals == [expected, expected]


def test_blas_limit_lasts_until_last_exit():
    with limit_blas_threads():  # This loads every BLAS library.
        pass
    first_limit = limit_blas_threads()
    second_limit = limit_blas_threads()
    with threadpool_limits(2, user_api="blas"):
        # Concurrent tasks can exit in the order of entry.
        first_limit.__enter__()
        second_limit.__enter__()
        first_limit.__exit__(None, None, None)
        counts_after_first_exit = get_blas_thread_counts()
        second_limit.__exit__(None, None, None)
        assert counts_after_first_exit <= {1}
        assert get_blas_thread_counts() <= {2}


@pytest.mark.parametrize("name", ["0_0", "store.json", "done"])
@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_bytes(b"")])
def test_damaged_step_is_rebuilt(engine, name, damage):
    store = engine.cache_layer("layer", ArrayLayer(VALUES), VALUES.shape)
    damage(store.directory / name)
    store = engine.cache_layer("layer", ArrayLayer(VALUES), VALUES.shape)
    np.testing.assert_array_equal(store.read(FULL_WINDOW), VALUES)


def test_code_digest_depends_on_library_versions(monkeypatch):
    compute_uncached_digest = core.compute_code_digest.__wrapped__
    digest = compute_uncached_digest()
    original_version = core.version
    monkeypatch.setattr(
        core, "version", lambda name: "99" if name == "lightgbm" else original_version(name)
    )
    assert compute_uncached_digest() != digest


def test_tls_scheduler_without_certificates_is_rejected():
    with socket.socket() as unused, raises_code("scheduler-tls-unconfigured"):
        unused.bind(("127.0.0.1", 0))
        DaskWorkers(f"tls://127.0.0.1:{unused.getsockname()[1]}")


@pytest.mark.parametrize("has_home", [False, True])
def test_read_only_installation_has_kernel_cache(tmp_path, monkeypatch, has_home):
    environment = {"XDG_CACHE_HOME": str(tmp_path)}
    monkeypatch.setattr(os, "environ", environment)
    monkeypatch.delitem(sys.modules, "numba", raising=False)
    monkeypatch.setattr(os, "access", lambda path, mode: has_home and tmp_path in path.parents)
    kernel_cache.ensure_kernel_cache()
    if has_home:
        assert "NUMBA_CACHE_DIR" not in environment
    else:
        assert Path(environment["NUMBA_CACHE_DIR"]).is_dir()

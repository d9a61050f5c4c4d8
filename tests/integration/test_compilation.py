"""The first run compiles its kernels in groups, which helper processes share."""

import json
import os
import subprocess
import sys
from unittest.mock import patch

import pytest
from studies import select_study_tables

from landslip.kernel_cache import find_kernel_cache
from landslip.pipeline.compilation import PROGRESS_LABEL, start_compilation
from landslip.pipeline.kernel_groups import KERNEL_GROUPS

PROGRAM = """
import json, sys
from numba.core import event
import landslip

events = []

class Recorder(event.Listener):
    def on_start(self, item):
        events.append(item.data["dispatcher"].py_func.__module__)

    def on_end(self, item):
        pass

event.register("numba:compile", Recorder())
study, out = json.loads(sys.argv[1]), sys.argv[2]
landslip.run(study, out, workers=2, report=False, progress=lambda *item: events.append(item))
print(json.dumps(events))
"""


def list_events(study, output_directory, kernel_directory):
    """Run `study` in a new process. Return its progress and the module of each compiled kernel."""
    command = [sys.executable, "-c", PROGRAM, json.dumps(study, default=str), output_directory]
    environment = os.environ | {"NUMBA_CACHE_DIR": str(kernel_directory)}
    return json.loads(subprocess.check_output(command, env=environment))


def test_first_run_compiles_every_kernel_in_its_groups(study, tmp_path):
    config = select_study_tables(study)

    events = list_events(config, tmp_path / "first", tmp_path / "kernels")

    group_count = len(KERNEL_GROUPS)
    end_index = events.index([PROGRESS_LABEL, group_count, group_count])
    assert [event for event in events[end_index:] if isinstance(event, str)] == []

    events = list_events(config, tmp_path / "second", tmp_path / "kernels")
    assert [event for event in events if isinstance(event, str) or PROGRESS_LABEL in event] == []


def test_unwritable_numba_cache_directory_is_ignored(tmp_path, monkeypatch):
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    expected = find_kernel_cache()
    (tmp_path / "file").touch()
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "file/kernels"))
    assert find_kernel_cache() == expected


@pytest.mark.parametrize(
    ("executable", "expected_count"), [("python3.12", 2), ("qgis-bin.exe", 0), (None, 0)]
)
def test_helpers_start_only_from_interpreter(tmp_path, monkeypatch, executable, expected_count):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(sys, "executable", executable)
    with patch("subprocess.Popen") as popen, start_compilation(worker_count=3):
        assert popen.call_count == expected_count

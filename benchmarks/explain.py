"""Time `landslip explain`, from the start of the command, with and without the run's cache."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from harness import (
    LANDSLIP_COMMAND,
    Options,
    Timing,
    format_cell_count,
    measure_command,
    parse_options,
    print_timings,
)
from runs import write_pakistan_study

import landslip


def time_explanation(result: landslip.Result, repeat_count: int) -> float:
    """Return the seconds of the fastest command, for the centre of the maps."""
    west, south, east, north = result.summary["grid"]["bounds"]
    location = "--x", (west + east) / 2, "--y", (south + north) / 2
    command = *LANDSLIP_COMMAND, "explain", result.folder, *location
    return min(measure_command(*command).seconds for _ in range(repeat_count))


def iter_timings(options: Options) -> Iterator[Timing]:
    repeat_count = options.select_size(2, 1)
    for cell_count in options.select_size((1e6, 10e6), (2e4,)):
        with tempfile.TemporaryDirectory() as directory:
            study_path = write_pakistan_study(options, Path(directory, "study"), cell_count)
            result = landslip.run(study_path, Path(directory, "output"), report=False)
            task = f"`explain`, {format_cell_count(cell_count)}"
            yield Timing(task, time_explanation(result, repeat_count))
            landslip.clean(result.folder)
            yield Timing(f"{task}, after `clean`", time_explanation(result, repeat_count))


if __name__ == "__main__":
    print_timings(iter_timings(parse_options(__doc__)))

"""Time runs with few and with many scenario-years, on a large version of the synthetic demo."""

import tempfile
import tomllib
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from harness import (
    Options,
    Timing,
    format_cell_count,
    parse_options,
    print_timings,
    time_function,
    write_study,
)
from runs import measure_run

import landslip
from landslip.engine.core import Engine
from landslip.synthetic.basin import make_basin
from landslip.synthetic.files import write_basin

SCENARIO_COUNT = 3


def write_scenario_study(directory: Path, scenario_count: int, year_count: int) -> Path:
    """Write the study in `directory` with scenarios of land change and rising rainfall."""
    study = tomllib.loads((directory / "study.toml").read_text(encoding="utf-8"))
    years = [2030 + 5 * index for index in range(year_count)]
    study["scenarios"] = {
        f"wet{rate}": {
            "years": years,
            "rainfall_percent": {str(year): rate * (year - 2025) / 10 for year in years},
        }
        for rate in range(1, scenario_count + 1)
    }
    return write_study(directory / "timed.toml", study)


def iter_timings(options: Options) -> Iterator[Timing]:
    side = options.select_size(1000, 200)
    with tempfile.TemporaryDirectory() as temporary_directory, Engine.temporary() as engine:
        directory = Path(temporary_directory)
        write_basin(make_basin((side, side)), directory, engine)
        for year_count in options.select_size((1, 10), (1,)):
            study_path = write_scenario_study(directory, SCENARIO_COUNT, year_count)
            task = f"{SCENARIO_COUNT * year_count} scenario-years, {format_cell_count(side**2)}"
            usage = measure_run(study_path)
            yield Timing(f"{task}, command", usage.seconds, note=f"{usage.peak_gib:.2f} GiB")
            run = partial(landslip.run, study_path, directory / f"library-{year_count}")
            yield Timing(f"{task}, library", time_function(run, budget_seconds=0.01))


if __name__ == "__main__":
    print_timings(iter_timings(parse_options(__doc__)))

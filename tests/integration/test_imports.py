"""The libraries that are slow to import are loaded only by the commands that need them."""

import subprocess
import sys

from studies import make_basin_study, select_study_tables

FITTING_MODULES = {"sklearn", "lightgbm", "scipy.stats"}


def list_loaded_modules(program):
    script = f"import sys, landslip\n{program}\nprint(*sys.modules)"
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return set(process.stdout.split())


def test_importing_commands_loads_no_fitting_library():
    names = ["check", "compute_runout", "factors", "load_model", "predict", "run"]
    assert not list_loaded_modules(f"from landslip import {', '.join(names)}") & FITTING_MODULES


def test_default_run_loads_fitting_libraries_only_to_train(tmp_path):
    _, study = make_basin_study(tmp_path)
    study = select_study_tables(study)
    output_directory = (tmp_path / "out").as_posix()
    run = f"landslip.run({study}, '{output_directory}', report=False)"

    added_modules = list_loaded_modules(run) - list_loaded_modules("import lightgbm")
    assert not {name for name in added_modules if name.startswith(("sklearn", "scipy.stats"))}

    check = f"landslip.check({study})"
    predict = f"landslip.predict('{output_directory}', {study}, '{output_directory}-predicted')"
    assert not list_loaded_modules("\n".join([check, run, predict])) & FITTING_MODULES

"""The stages that `run` and `predict` share: from a model to the files in a directory."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path

from landslip.conditioning.series import FactorSeries
from landslip.engine.core import Engine
from landslip.errors import Diagnostic
from landslip.exposure.assets import VectorAsset
from landslip.models.model import Model
from landslip.models.serialization import save_model, select_serializable_models
from landslip.pipeline.class_statistics import compute_class_statistics
from landslip.pipeline.factor_plans import build_gauge_tables
from landslip.pipeline.factor_set import FactorSet
from landslip.pipeline.impacts import assess_impacts
from landslip.pipeline.inputs import StudyInputs
from landslip.pipeline.map_outputs import list_map_rasters, write_class_polygons
from landslip.pipeline.method_notes import iter_method_notes
from landslip.pipeline.output_directory import write_json
from landslip.pipeline.outputs import (
    Outputs,
    RasterOutput,
    merge_outputs,
    write_rasters,
    write_tables,
    write_vectors,
)
from landslip.pipeline.overlays import build_output_overlays
from landslip.pipeline.prediction import StudyMaps, map_scenarios
from landslip.pipeline.previews import build_report_data
from landslip.pipeline.response import build_response
from landslip.pipeline.run_warnings import iter_run_warnings
from landslip.pipeline.runout import RunoutMaps, map_runout
from landslip.pipeline.scenario_bounds import compute_scenario_bounds
from landslip.pipeline.scenario_statistics import compute_scenario_statistics
from landslip.pipeline.scenarios import build_scenarios
from landslip.pipeline.summary import build_summary
from landslip.pipeline.training import HeldOutScores
from landslip.report.glyphs import find_missing_glyphs
from landslip.report.model_label import is_validated
from landslip.report.report_data import ReportData

FONT_MISSING = "font-missing"
EXPECTED_FILES = (
    "report.html",
    "results.json",
    "model/model.json",
    "tables/metrics.csv",
    "maps/susceptibility.tif",
    "maps/classes.tif",
    "maps/uncertainty.tif",
)


@dataclass(frozen=True)
class StudyResults:
    inputs: StudyInputs
    factor_set: FactorSet
    maps: StudyMaps
    runout: RunoutMaps | None
    outputs: Outputs


def apply_model(
    engine: Engine,
    inputs: StudyInputs,
    factor_set: FactorSet,
    factors: Sequence[FactorSeries],
    model: Model,
    model_outputs: Outputs,
    held_out: HeldOutScores | None = None,
) -> StudyResults:
    """Map every scenario with `model`, whose columns are `factors`, and derive all outputs."""
    study = inputs.study
    grid = factor_set.grid
    area_mask = factor_set.terrain.area_elevation
    class_names = study.output.class_names

    scenarios, scenario_outputs = build_scenarios(engine, inputs, factor_set, factors)
    response, response_outputs = build_response(inputs, factor_set, model)
    maps = map_scenarios(engine, model, response, scenarios, factor_set, study.method.classes)
    runout, runout_outputs = map_runout(engine, inputs, factor_set, maps)
    outputs = merge_outputs(
        response_outputs,
        model_outputs,
        Outputs(tables=build_gauge_tables(inputs.factor_plans), diagnostics=inputs.diagnostics),
        scenario_outputs,
        list_map_rasters(maps, area_mask, class_names),
        compute_class_statistics(engine, maps, grid, class_names, held_out),
        compute_scenario_bounds(maps, response, grid),
        compute_scenario_statistics(engine, maps, grid, area_mask),
        runout_outputs,
        assess_impacts(engine, inputs, factor_set, maps, runout, held_out),
    )
    diagnostics = [
        *_check_model_serializable(model),
        *iter_method_notes(inputs, factor_set.user_factors, model),
        *_check_fonts(inputs, model),
        *iter_run_warnings(study, model, outputs),
    ]
    outputs = merge_outputs(outputs, Outputs(diagnostics=diagnostics))
    return StudyResults(inputs, factor_set, maps, runout, outputs)


def write_results(engine: Engine, results: StudyResults, directory: Path, report: bool) -> None:
    """Write `results` into `directory`, with the HTML report and figures if `report` is true."""
    inputs = results.inputs
    outputs = results.outputs
    model = results.maps.model
    if results.runout:
        runout_modes = [asdict(mode) for mode in results.runout.calibrated_modes]
        model = replace(model, runout_modes=runout_modes)
    settings = inputs.study.output

    write_tables(outputs.tables, directory / "tables")
    write_vectors(outputs.vectors, directory)
    if settings.polygons:
        path = directory / "maps/classes.gpkg"
        write_class_polygons(results.maps, inputs.area.grid, settings.class_names, path)
    if serializable_model := select_serializable_models(model):
        save_model(serializable_model, directory / "model")
    summary = build_summary(inputs, model, outputs)
    write_json(summary, directory / "results.json")
    (directory / "methods.txt").write_text(summary["methods"] + "\n", encoding="utf-8")

    rasters = outputs.rasters if is_validated(summary) else _label_unvalidated(outputs.rasters)
    background_work: AbstractContextManager = nullcontext()
    if report:
        overlays = build_output_overlays(inputs.study.exposure, inputs.assets, outputs)
        overlays += inputs.overlays
        data = build_report_data(
            engine,
            results.maps,
            results.runout,
            results.factor_set,
            summary,
            outputs,
            overlays,
        )
        background_work = engine.run_in_background(partial(_write_report, data, directory))
    with background_work:
        write_rasters(engine, rasters, inputs.area, directory)


def _write_report(data: ReportData, directory: Path) -> None:
    # Matplotlib and Jinja are slow to import, and nothing else in a run needs them.
    from landslip.report.page import write_report

    write_report(data, directory)


def _label_unvalidated(rasters: Sequence[RasterOutput]) -> list[RasterOutput]:
    """Name the band of each map, so that the label stays with a file that is shared alone."""
    return [
        replace(raster, style=replace(raster.style, description="Unvalidated"))
        if raster.stem.startswith("maps/")
        else raster
        for raster in rasters
    ]


def _check_model_serializable(model: Model) -> Iterator[Diagnostic]:
    saved_model = select_serializable_models(model)
    if saved_model is None:
        message = f"No model was saved, because '{model.recommended}' cannot be stored as arrays."
        yield Diagnostic(message, "model-not-saved", "note")
    elif names := [name for name in model.model_members if name not in saved_model.model_members]:
        message = f"The saved model omits {', '.join(names)}, which cannot be stored as arrays."
        yield Diagnostic(message, "model-partly-saved", "note")


def _check_fonts(inputs: StudyInputs, model: Model) -> Iterator[Diagnostic]:
    settings = inputs.study.output
    class_names = [name for variable in model.variables for name in variable.classes.values()]
    labels = [label for overlay in inputs.overlays for label in overlay.labels]
    for asset in inputs.assets.values():
        if isinstance(asset, VectorAsset):
            labels += asset.group_names
    text = "".join([settings.title, *(settings.class_names or []), *class_names, *labels])
    if characters := find_missing_glyphs(text):
        message = (
            f"No installed font has the characters {characters[:5]}, so the PNG figures and the "
            "map sheet show boxes for them. Install Noto Sans for that script, delete Matplotlib's "
            "font cache (fontlist-*.json), and run again."
        )
        yield Diagnostic(message, FONT_MISSING, "note")

"""`landslip predict`: a saved model on another area or date."""

from collections.abc import Iterator
from pathlib import Path

from landslip.conditioning import builtin
from landslip.engine.core import Engine
from landslip.engine.progress import ProgressCallback
from landslip.errors import Diagnostic, InputError
from landslip.models.model import Model
from landslip.models.serialization import load_model
from landslip.pipeline.compilation import start_compilation
from landslip.pipeline.execution import ExecutionOptions
from landslip.pipeline.factor_set import FactorSet
from landslip.pipeline.inputs import StudyInputs, load_inputs
from landslip.pipeline.jobs import Job, map_study
from landslip.pipeline.memory_inputs import open_study
from landslip.pipeline.outputs import Outputs, merge_outputs
from landslip.pipeline.study_model import StudyModel, prepare_saved_model
from landslip.result import Result
from landslip.study.load import StudyLike
from landslip.study.names import DISTANCE_TO_SETTLEMENT, RAINFALL
from landslip.study.validation import check_class_names

MAX_CELL_SIZE_RATIO = 1.25


def predict(
    model: Path | str,
    study: StudyLike,
    out: Path | str,
    *,
    workers: int | None = None,
    tile_size: int | None = None,
    scheduler: str | None = None,
    progress: ProgressCallback | None = None,
    report: bool = True,
) -> Result:
    """Map a study with a saved model. The study needs no inventory.

    In the model's own area, its class breaks apply. In a new area, effects that do not transfer are
    neutralised, the classes come from the new map, and an inventory is used to score it.

    Args:
        model: The output directory of a run, or its `model` subdirectory.
        study: The path of a study file, a dict with its keys, or a `Study`.
        out: The output directory.
        workers: As in `run`, like `tile_size`, `scheduler`, `progress` and `report`.

    Returns:
        The `Result` in `out`.

    Raises:
        InputError: If the model cannot be loaded, or the study lacks one of its factors.
    """
    saved_model = load_model(model)
    study = open_study(study, out, "predict")
    options = ExecutionOptions(workers, tile_size, scheduler, progress)
    method = study.method.model_copy(update={"stream_area": saved_model.stream_area})
    inputs = load_inputs(study.model_copy(update={"method": method}))
    class_count = len(saved_model.breaks[saved_model.recommended]) + 1
    errors = [*_check_required_factors(saved_model, inputs), *check_class_names(study, class_count)]
    if errors:
        raise InputError(*errors)

    def prepare_model(engine: Engine, factor_set: FactorSet) -> StudyModel:
        prepared = prepare_saved_model(engine, inputs, factor_set, saved_model)
        warnings = Outputs(diagnostics=list(_iter_transfer_warnings(saved_model, inputs)))
        return prepared._replace(outputs=merge_outputs(prepared.outputs, warnings))

    job = Job("predict", Path(out), options, report)
    with start_compilation(workers):
        map_study(job, inputs, prepare_model, saved_model.variables)
    return Result(Path(out))


def _check_required_factors(model: Model, inputs: StudyInputs) -> Iterator[Diagnostic]:
    for variable in model.variables:
        name = variable.name
        if name in builtin.NAMES or (name == DISTANCE_TO_SETTLEMENT and inputs.settlement_codes):
            continue
        plans = inputs.factor_plans.get(name)
        if not plans:
            message = f"factors.{name}: the model needs this factor. Add it to the study."
            yield Diagnostic(message, "model-factor-missing", "error")
        elif any(plan.variable.kind != variable.kind for plan in plans.values()):
            message = f"factors.{name}: the model was trained on it as {variable.kind}. Set `kind`."
            yield Diagnostic(message, "model-factor-kind", "error")


def _iter_transfer_warnings(model: Model, inputs: StudyInputs) -> Iterator[Diagnostic]:
    model_names = {variable.name for variable in model.variables}
    if not inputs.study.preset:
        model_names.add(RAINFALL)
    for name in inputs.factor_plans:
        if name not in model_names:
            message = f"The model was trained without '{name}', so it has no effect on the maps."
            yield Diagnostic(message, "factor-not-in-model", "warning")
    cell_size = inputs.area.grid.dx
    if not 1 / MAX_CELL_SIZE_RATIO <= cell_size / model.cell_size <= MAX_CELL_SIZE_RATIO:
        message = (
            f"The model was trained on cells of {model.cell_size:.3g} m, and these are "
            f"{cell_size:.3g} m, so slope and curvature are not comparable. Set "
            f"cell_size = {model.cell_size:.3g} under [area] if the DEM is fine enough."
        )
        yield Diagnostic(message, "cell-size-mismatch", "warning")

"""The jobs that map a study: every stage in order, from its inputs to the published files."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from landslip.conditioning.factor import Variable
from landslip.engine.core import Engine
from landslip.models.registry import AHP_MODEL_NAME, Estimators
from landslip.pipeline.compilation import finish_compilation
from landslip.pipeline.context import open_engine, stage_job_outputs
from landslip.pipeline.eviction import evict_published_stores
from landslip.pipeline.execution import ExecutionOptions
from landslip.pipeline.factor_set import FactorSet, build_factor_set
from landslip.pipeline.freshness import compute_run_key, record_run
from landslip.pipeline.inputs import StudyInputs, load_inputs
from landslip.pipeline.publishing import EXPECTED_FILES, FONT_MISSING, apply_model, write_results
from landslip.pipeline.study_model import (
    StudyModel,
    prepare_ahp_model,
    prepare_bundled_model,
    train_study_model,
)
from landslip.study.schema import Study


@dataclass(frozen=True)
class Job:
    name: str
    output_directory: Path
    options: ExecutionOptions
    report: bool


def run_study(job: Job, study: Study, estimators: Estimators, run_key: str | None) -> None:
    """Train or choose the model of `study`, and map with it."""
    inputs = load_inputs(study, for_training=True, estimators=estimators)

    def prepare_model(engine: Engine, factor_set: FactorSet) -> StudyModel:
        inventories = inputs.inventories
        if inventories and inventories.is_trainable:
            return train_study_model(engine, inputs, inventories, factor_set, estimators)
        if study.method.models == [AHP_MODEL_NAME]:
            return prepare_ahp_model(engine, inputs, factor_set)
        return prepare_bundled_model(engine, inputs, factor_set)

    map_study(job, inputs, prepare_model, run_key=run_key)


def map_study(
    job: Job,
    inputs: StudyInputs,
    prepare_model: Callable[[Engine, FactorSet], StudyModel],
    model_variables: Sequence[Variable] = (),
    run_key: str | None = None,
) -> None:
    """Compute the factors, map them with the model from `prepare_model`, and publish the results.

    `model_variables` are those of a saved model. `run_key` is recorded for `is_run_current`.
    """
    directory = job.output_directory
    with open_engine(inputs, directory, job.name, job.options) as engine:
        with stage_job_outputs(inputs, directory, job.name, EXPECTED_FILES) as staging:
            finish_compilation(engine.progress)
            factor_set = build_factor_set(engine, inputs, model_variables)
            results = apply_model(engine, inputs, factor_set, *prepare_model(engine, factor_set))
            write_results(engine, results, staging, job.report)
        outputs = results.outputs
        evict_published_stores(directory, job.name, outputs.rasters, inputs.area.valid_window)

        # Installing a font, or editing a file during the run, changes the next results.
        lacks_font = any(diagnostic.code == FONT_MISSING for diagnostic in outputs.diagnostics)
        if run_key and not lacks_font and run_key == compute_run_key(inputs.study, job.report):
            record_run(directory, run_key)

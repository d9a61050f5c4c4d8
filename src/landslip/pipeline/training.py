"""The training stage: from samples to a validated model and the tables that describe it."""

import json
import operator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from landslip.assess import explain, model_tables, reliability
from landslip.assess.comparison import build_comparison_table
from landslip.assess.event_scores import check_event_scores
from landslip.assess.evidence import build_evidence_table
from landslip.assess.model_warnings import find_model_warnings
from landslip.assess.summary import TrainingSummary, summarise_training
from landslip.assess.validation import (
    Validation,
    build_metrics_table,
    build_protocol_table,
    cross_validate_models,
)
from landslip.engine.core import Engine
from landslip.engine.grid import Grid
from landslip.errors import Diagnostic
from landslip.models.model import Model
from landslip.models.parameter_trial import find_uncompilable_members
from landslip.models.registry import list_member_names
from landslip.models.serialization import load_model, save_model
from landslip.models.training import TrainingConfig
from landslip.sampling.samples import BACKGROUND, LANDSLIDE, VALIDATION_LANDSLIDE, Samples
from landslip.sampling.splits import assign_spatial_folds

ROLE_LABELS = ("landslide", "absence", "ground", "later landslide", "later ground")
"""The `role` column of samples.csv, indexed by sample role."""
RESULT_FILE_NAME = "training.json"


@dataclass(frozen=True, eq=False)
class HeldOutScores:
    """The recommended model's scores for samples that it was not trained on."""

    landslides: np.ndarray
    background: np.ndarray
    validation_landslides: np.ndarray
    """Empty without a validation inventory."""
    background_cells: tuple[np.ndarray, np.ndarray]
    """The row and column of each of `background`."""


@dataclass(frozen=True)
class TrainingResult:
    model: Model
    summary: TrainingSummary
    held_out: HeldOutScores
    tables: dict[str, pd.DataFrame]
    warnings: list[Diagnostic]


def train_models(
    engine: Engine,
    samples: Samples,
    grid: Grid,
    config: TrainingConfig,
    has_inventory_absences: bool,
) -> TrainingResult:
    """Fit, validate and describe the models of `config`, or load the cached result."""
    member_names = list_member_names(config.method, config.custom_estimators)
    if config.custom_estimators or find_uncompilable_members(config.method, member_names):
        # The cache stores the saved format, which only compiled predictors support.
        return _train_uncached(engine, samples, grid, config, has_inventory_absences)
    step_directory = engine.run_cached_step(
        "model", _train_and_save, samples, grid, config, has_inventory_absences
    )
    return _load_result(step_directory, samples)


def _train_uncached(
    engine: Engine,
    samples: Samples,
    grid: Grid,
    config: TrainingConfig,
    has_inventory_absences: bool,
) -> TrainingResult:
    folds = assign_spatial_folds(samples, grid, config.method, config.seed)
    validation = cross_validate_models(engine, samples, folds, config)
    importance = explain.build_importance_table(engine, validation, config.seed)
    # This may import LightGBM, which must not overlap a task's import of scikit-learn modules.
    model = reliability.add_uncertainty(validation, config.seed)
    tasks: list[Any] = [
        partial(_build_tables, validation, grid, config),
        partial(model_tables.build_estimator_tables, validation, config),
        partial(reliability.fit_model_applicability, validation, importance, config.seed),
    ]
    results = engine.run_tasks(operator.call, tasks, "Assessing the model")
    tables, estimator_tables, applicability = results
    ranges = reliability.compute_factor_ranges(validation)
    summary = summarise_training(validation, config, has_inventory_absences)
    warnings = find_model_warnings(
        validation, config.variables, has_inventory_absences, config.method.bias_correction
    )
    return TrainingResult(
        model=replace(model, applicability=applicability, ranges=ranges),
        summary=summary,
        held_out=_split_held_out_scores(samples, tables["samples"]),
        tables={"importance": importance, **tables, **estimator_tables},
        warnings=[*check_event_scores(summary["scores"]), *warnings],
    )


def _train_and_save(
    engine: Engine,
    step_directory: Path,
    samples: Samples,
    grid: Grid,
    config: TrainingConfig,
    has_inventory_absences: bool,
) -> None:
    result = _train_uncached(engine, samples, grid, config, has_inventory_absences)
    save_model(result.model, step_directory)
    for name, table in result.tables.items():
        np.save(step_directory / f"{name}.npy", _convert_to_records(table), allow_pickle=False)
    content = {
        "summary": result.summary,
        "columns": {name: list(table) for name, table in result.tables.items()},
        "warnings": [warning.to_dict() for warning in result.warnings],
    }
    (step_directory / RESULT_FILE_NAME).write_text(json.dumps(content))


def _convert_to_records(table: pd.DataFrame) -> np.ndarray:
    """Return the rows of `table`, with its text columns as fixed-width strings."""
    return np.rec.fromarrays(
        [
            values.to_numpy() if is_numeric_dtype(values) else values.tolist()
            for _, values in table.items()
        ]
    )


def _load_result(step_directory: Path, samples: Samples) -> TrainingResult:
    content = json.loads((step_directory / RESULT_FILE_NAME).read_text())
    tables = {
        name: pd.DataFrame(np.load(step_directory / f"{name}.npy")).set_axis(columns, axis=1)
        for name, columns in content["columns"].items()
    }
    return TrainingResult(
        model=load_model(step_directory),
        summary=content["summary"],
        held_out=_split_held_out_scores(samples, tables["samples"]),
        tables=tables,
        warnings=[Diagnostic(**warning) for warning in content["warnings"]],
    )


def _build_tables(
    validation: Validation, grid: Grid, config: TrainingConfig
) -> dict[str, pd.DataFrame]:
    samples = validation.samples
    landslides = samples.features[samples.role == LANDSLIDE]
    background = samples.features[samples.role == BACKGROUND]
    model = validation.final_fit.model
    return {
        "metrics": build_metrics_table(validation, config.seed),
        "protocol": build_protocol_table(validation),
        "response_curves": explain.build_response_table(model, background, config.seed),
        "evidence": build_evidence_table(config.variables, config.class_areas, landslides),
        "model_comparison": build_comparison_table(validation, config.seed),
        "samples": _build_samples_table(validation, grid),
        **explain.build_collinearity_tables(config.variables, background),
        "roc_curves": model_tables.build_roc_table(validation),
        "rate_curves": model_tables.build_rate_table(validation),
    }


def _build_samples_table(validation: Validation, grid: Grid) -> pd.DataFrame:
    samples = validation.samples
    splits = validation.splits
    x, y = grid.to_cell_centres(samples.rows, samples.cols)
    held_out_scores = model_tables.collect_held_out_scores(validation)
    return pd.DataFrame(
        {
            "x": x,
            "y": y,
            "role": np.array(ROLE_LABELS)[samples.role],
            # The dates of the other samples are random draws, which only select factor versions.
            "date": np.where(samples.y, samples.dates, ""),
            "split": np.select([splits["train"].mask, splits["test"].mask], ["train", "test"], ""),
            "fold": validation.folds.fold + 1,
            "held_out_index": held_out_scores[f"held_out_{validation.recommended}"],
            **held_out_scores,
        }
    )


def _split_held_out_scores(samples: Samples, samples_table: pd.DataFrame) -> HeldOutScores:
    scores = samples_table["held_out_index"].to_numpy(float)
    return HeldOutScores(
        landslides=scores[samples.role == LANDSLIDE],
        background=scores[samples.role == BACKGROUND],
        validation_landslides=scores[samples.role == VALIDATION_LANDSLIDE],
        background_cells=(
            samples.rows[samples.role == BACKGROUND],
            samples.cols[samples.role == BACKGROUND],
        ),
    )

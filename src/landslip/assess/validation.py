"""Cross-validation of a study's models, and selection of the recommended one."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from landslip.assess.metrics import auc, auc_interval, rank_models, scores
from landslip.engine.core import Engine
from landslip.models.bivariate import restrict_class_areas
from landslip.models.registry import BASELINE_MODEL_NAME, has_explanations
from landslip.models.training import (
    FitResult,
    TrainingConfig,
    fit_models,
    ignore_mlp_convergence_warnings,
)
from landslip.sampling.samples import BACKGROUND, LANDSLIDE, Samples
from landslip.sampling.splits import Folds, select_test_rows

BACKGROUND_SPLITS = ("spatial", "validation")
"""The splits that compare landslides with background samples instead of absences."""
METRICS_BOOTSTRAP_COUNT = 200
MAX_SLOPE_DEGREES = 90
LEADING_METRICS_COLUMNS = (
    "model",
    "split",
    "auc",
    "precision",
    "accuracy",
    "mae",
    "rmse",
    "compound_factor",
)


@dataclass(frozen=True, eq=False)
class Split:
    mask: np.ndarray
    """The samples that this split evaluates."""
    predictions: pd.DataFrame
    """The score of every sample, with a column for each model and one for the baseline."""

    def compute_auc(self, y: np.ndarray, model_name: str) -> float:
        """Return the AUC of `model_name` on this split, given the labels `y` of all samples."""
        return auc(y[self.mask], self.predictions[model_name][self.mask])


@dataclass(frozen=True, eq=False)
class Validation:
    samples: Samples
    folds: Folds
    splits: dict[str, Split]
    fold_fits: list[FitResult]
    """The fit without each spatial fold."""
    final_fit: FitResult
    """The fit that is mapped."""
    final_training_mask: np.ndarray
    nested_cv_scores: np.ndarray
    """Each sample's score from a model that was neither fitted nor selected with its fold."""

    @property
    def recommended(self) -> str:
        return self.final_fit.model.recommended


class _FitRequest(NamedTuple):
    available_mask: np.ndarray
    """The samples that the fit may use. A spatial fold also withholds its background."""
    is_final: bool


def cross_validate_models(
    engine: Engine, samples: Samples, folds: Folds, config: TrainingConfig
) -> Validation:
    """Fit the models of `config` on a random split and without each of `folds`, and select one."""
    method = config.method
    test_mask = select_test_rows(samples, method.test_share, config.seed)
    train_mask = samples.training_mask & ~test_mask
    fold_masks = [folds.fold == fold for fold in range(method.folds)]
    available_masks = [~test_mask, *(~mask for mask in fold_masks)]
    if method.refit:
        available_masks.insert(0, np.ones_like(test_mask))
    # The final fit comes first, because its uncertainty makes it the longest task.
    requests = [
        _FitRequest(mask, is_final=index == 0) for index, mask in enumerate(available_masks)
    ]
    task = partial(_fit_and_predict, config, samples, folds.block)
    with ignore_mlp_convergence_warnings():
        fits, predictions = zip(*engine.run_tasks(task, requests, "Fitting"), strict=True)
    fold_slice = slice(-method.folds, None)
    test_predictions = predictions[1 if method.refit else 0]

    out_of_fold = test_predictions.copy()
    for mask, fold_predictions in zip(fold_masks, predictions[fold_slice], strict=True):
        out_of_fold[mask] = fold_predictions[mask]
    splits = {
        "train": Split(train_mask, test_predictions),
        "test": Split(test_mask, test_predictions),
        "spatial": Split(samples.evaluation_mask, out_of_fold),
    }
    if samples.validation_event_mask.any():
        splits["validation"] = Split(samples.validation_event_mask, predictions[0])

    # Without a refit the selection follows the papers: the compound factor on the test split.
    selection_split = splits["spatial" if method.refit else "test"]
    nested_cv_scores = np.empty(len(out_of_fold))
    for mask in fold_masks:
        other_folds = replace(selection_split, mask=selection_split.mask & ~mask)
        name = _select_best_model(samples.y, other_folds, auc_only=method.refit)
        nested_cv_scores[mask] = out_of_fold[name][mask]
    recommended = _select_best_model(samples.y, selection_split, auc_only=method.refit)
    final_fit = fits[0]
    return Validation(
        samples=samples,
        folds=folds,
        splits=splits,
        fold_fits=list(fits[fold_slice]),
        final_fit=replace(final_fit, model=replace(final_fit.model, recommended=recommended)),
        final_training_mask=samples.training_mask & available_masks[0],
        nested_cv_scores=nested_cv_scores,
    )


def build_metrics_table(validation: Validation, seed: int) -> pd.DataFrame:
    """Return every model's metrics on every split, ranked within it. The baseline is unranked."""
    y = validation.samples.y
    tables = []
    for name, split in validation.splits.items():
        table = _score_models(y, split, balanced=name in BACKGROUND_SPLITS)
        if name in BACKGROUND_SPLITS:
            blocks = validation.folds.block[split.mask]
            table[["auc_low", "auc_high"]] = [
                auc_interval(
                    y[split.mask], values[split.mask], blocks, seed, METRICS_BOOTSTRAP_COUNT
                )
                for _, values in split.predictions.items()
            ]
        ranked = rank_models(table.drop(BASELINE_MODEL_NAME))
        table = pd.concat([ranked, table.loc[[BASELINE_MODEL_NAME]]])
        tables.append(table.assign(split=name).rename_axis("model").reset_index())
    table = pd.concat(tables, ignore_index=True)
    other_columns = [column for column in table if column not in LEADING_METRICS_COLUMNS]
    return table[[*LEADING_METRICS_COLUMNS, *other_columns]]


def build_protocol_table(validation: Validation) -> pd.DataFrame:
    """Decompose the gap between the papers' AUC and the spatial AUC.

    The first step replaces absences by background samples, and the second the random split by
    spatial folds.
    """
    samples = validation.samples
    test = validation.splits["test"]
    test_landslides = test.mask & (samples.role == LANDSLIDE)
    whole_area = Split(test_landslides | (samples.role == BACKGROUND), test.predictions)
    rows = []
    for name in test.predictions:
        paper_auc = test.compute_auc(samples.y, name)
        whole_area_auc = whole_area.compute_auc(samples.y, name)
        spatial_auc = validation.splits["spatial"].compute_auc(samples.y, name)
        rows.append(
            {
                "model": name,
                "paper_style": paper_auc,
                "whole_area": whole_area_auc,
                "spatial": spatial_auc,
                "from_absences": paper_auc - whole_area_auc,
                "from_split": whole_area_auc - spatial_auc,
            }
        )
    return pd.DataFrame(rows)


def _fit_and_predict(
    config: TrainingConfig, samples: Samples, blocks: np.ndarray, request: _FitRequest
) -> tuple[FitResult, pd.DataFrame]:
    """Fit on the training samples that `request` allows, and predict all samples."""
    available_mask = request.available_mask
    training_mask = samples.training_mask & available_mask
    is_background = samples.role == BACKGROUND
    class_areas = restrict_class_areas(
        config.class_areas, samples.features[is_background], available_mask[is_background]
    )
    config = replace(config, class_areas=class_areas)
    rows = samples.features[training_mask], samples.y[training_mask], blocks[training_mask]
    fit = fit_models(config, *rows)
    if request.is_final:
        names = filter(has_explanations, fit.model.model_members)
        fit = replace(
            fit, explained={name: fit.estimators[name].explained(*rows) for name in names}
        )
    predictions = fit.model.predict_all(np.asfortranarray(samples.features))
    # The baseline is slope, mapped monotonically to [0, 1].
    slopes = np.unique(np.r_[0, samples.slope[training_mask], MAX_SLOPE_DEGREES])
    slope_scores = np.linspace(0, 1, len(slopes))
    predictions[BASELINE_MODEL_NAME] = np.interp(samples.slope, slopes, slope_scores)
    return fit, pd.DataFrame(predictions)


def _score_models(y: np.ndarray, split: Split, balanced: bool) -> pd.DataFrame:
    """Return one row of metrics per model. `balanced` gives both classes equal total weight."""
    labels = y[split.mask]
    weights = np.where(labels, (~labels).sum(), labels.sum()) if balanced else None
    metrics = {
        name: scores(labels, values[split.mask], weights)
        for name, values in split.predictions.items()
    }
    return pd.DataFrame.from_dict(metrics, orient="index")


def _select_best_model(y: np.ndarray, split: Split, auc_only: bool) -> str:
    """Return the best model on `split`: by AUC if `auc_only`, otherwise by compound factor."""
    candidates = split.predictions.drop(columns=BASELINE_MODEL_NAME)
    if candidates.shape[1] == 1:
        return candidates.columns[0]
    table = _score_models(y, Split(split.mask, candidates), balanced=False)
    return rank_models(table[["auc"]] if auc_only else table)["priority"].idxmin()

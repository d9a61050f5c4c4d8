"""Warnings about weak scores, sampling bias and label leakage."""

from collections.abc import Iterator, Sequence

import numpy as np
import shapely

from landslip.assess.event_scores import MIN_AUC_GAIN_OVER_SLOPE
from landslip.assess.metrics import auc
from landslip.assess.validation import Validation
from landslip.conditioning.factor import Variable
from landslip.errors import Diagnostic
from landslip.models.registry import BASELINE_MODEL_NAME
from landslip.sampling.inventory import encode_cells
from landslip.sampling.samples import ABSENCE, BACKGROUND, LANDSLIDE, Samples

FEW_LANDSLIDE_COUNT = 50
MIN_AUC = 0.6
MAX_ABSENCE_SLOPE_AUC = 0.7
MAX_OUTSIDE_HULL_FRACTION = 0.4
STEEP_SLOPE_QUANTILE = 0.25
"""Terrain counts as steep above this quantile of the slope at landslides."""
MAX_FLAT_FRACTION = 0.1
MAX_SINGLE_FACTOR_AUC = 0.88
MAX_CONCENTRATED_FRACTION = 0.3
"""More landslides than this in one class, or near roads, is compared with the background."""
MAX_CLASS_FREQUENCY_RATIO = 10
MAX_ROAD_FREQUENCY_RATIO = 2.5
NEAR_ROAD_DISTANCE_M = 100.0
NEAR_ROAD_DENSITY_QUANTILE = 0.9


def find_model_warnings(
    validation: Validation,
    variables: Sequence[Variable],
    has_inventory_absences: bool,
    bias_correction: bool,
) -> list[Diagnostic]:
    """Return the reasons why the map or the scores of `validation` could mislead."""
    samples = validation.samples
    warnings = list(_check_scores(validation))
    landslides = samples.features[samples.role == LANDSLIDE]
    background = samples.features[samples.role == BACKGROUND]
    for column, variable in enumerate(variables):
        is_corrected = bias_correction and variable.role == "access"
        if variable.role != "terrain" and not is_corrected:
            warnings += _check_factor(variable, landslides[:, column], background[:, column])
    if has_inventory_absences:
        warnings += _check_absence_bias(samples)
    elif not bias_correction:
        warnings += _check_inventory_extent(samples)
    warnings += _check_flat_area(samples)
    return warnings


def _create_warning(code: str, message: str) -> Diagnostic:
    return Diagnostic(message, code, "warning")


def _check_scores(validation: Validation) -> Iterator[Diagnostic]:
    samples = validation.samples
    mask = samples.evaluation_mask
    model_auc = auc(samples.y[mask], validation.nested_cv_scores[mask])
    slope_auc = validation.splits["spatial"].compute_auc(samples.y, BASELINE_MODEL_NAME)
    if model_auc < max(slope_auc, 0.5) + MIN_AUC_GAIN_OVER_SLOPE:
        yield _create_warning(
            "no-better-than-slope",
            "The model does not outperform slope alone in spatial cross-validation (AUC "
            f"{model_auc:.2f} against {slope_auc:.2f}). Rely on this map no more than on a slope "
            "map.",
        )
    if model_auc < MIN_AUC:
        yield _create_warning(
            "low-auc",
            "The model is little better than a random ranking in spatial cross-validation (AUC "
            f"{model_auc:.2f}; random is 0.5).",
        )
    landslide_cells = encode_cells(samples.rows, samples.cols)[samples.role == LANDSLIDE]
    landslide_count = len(np.unique(landslide_cells))
    if landslide_count < FEW_LANDSLIDE_COUNT:
        yield _create_warning(
            "few-landslides",
            f"Only {landslide_count} cells have a landslide (fewer than {FEW_LANDSLIDE_COUNT}), "
            "so the map and its scores are imprecise.",
        )
    folds = validation.folds
    if folds.block_size < folds.requested_block_size / 2:
        yield _create_warning(
            "clustered-landslides",
            "The landslides are spatially clustered, so cross-validation used blocks of "
            f"{folds.block_size:.0f} m instead of {folds.requested_block_size:.0f} m and its score "
            "is optimistic. If only part of the area was surveyed, set `inventory.surveyed`.",
        )


def _check_absence_bias(samples: Samples) -> Iterator[Diagnostic]:
    background_slope = samples.slope[samples.role == BACKGROUND]
    absence_slope = samples.slope[samples.role == ABSENCE]
    if _compute_two_sided_auc(background_slope, absence_slope) > MAX_ABSENCE_SLOPE_AUC:
        yield _create_warning(
            "biased-absences",
            "The slope at the inventory's stable points is not representative of the surveyed "
            "area, so the model partly fits how they were chosen. Exclude them with "
            "`inventory.where` to sample absences uniformly.",
        )


def _check_inventory_extent(samples: Samples) -> Iterator[Diagnostic]:
    is_landslide = samples.role == LANDSLIDE
    if is_landslide.sum() < FEW_LANDSLIDE_COUNT:
        return  # the convex hull of a few points is small even for a complete survey
    hull = shapely.MultiPoint(np.c_[samples.rows, samples.cols][is_landslide]).convex_hull
    min_slope = np.quantile(samples.slope[is_landslide], STEEP_SLOPE_QUANTILE)
    is_steep = (samples.role == BACKGROUND) & (samples.slope >= min_slope)
    is_outside = ~shapely.intersects_xy(hull, samples.rows[is_steep], samples.cols[is_steep])
    outside_fraction = is_outside.sum() / max(is_steep.sum(), 1)
    if outside_fraction > MAX_OUTSIDE_HULL_FRACTION:
        yield _create_warning(
            "partial-inventory",
            f"{outside_fraction:.0%} of the steep terrain in the surveyed area is outside the "
            "convex hull of the landslides, and the model treats it as stable. If it was not "
            "surveyed, or the storm missed it, its susceptibility is too low and the score is "
            "optimistic. Set `inventory.surveyed` to the part that was surveyed.",
        )


def _check_flat_area(samples: Samples) -> Iterator[Diagnostic]:
    flat_fraction = np.mean(samples.slope[samples.role == BACKGROUND] == 0)
    if flat_fraction > MAX_FLAT_FRACTION:
        yield _create_warning(
            "flat-area",
            f"{flat_fraction:.0%} of the surveyed area has zero slope, like sea or a lake. That "
            "inflates every score and the lowest class. Exclude it with `area.boundary`.",
        )


def _check_factor(
    variable: Variable, landslide_values: np.ndarray, background_values: np.ndarray
) -> Iterator[Diagnostic]:
    if np.isnan(background_values).all():
        yield _create_warning(
            "empty-factor",
            f"The factor '{variable.name}' has no data in the surveyed area, so it has no effect.",
        )
    elif variable.role == "access" and variable.has_proximity_unit:
        yield from _check_road_bias(variable, landslide_values, background_values)
    elif _is_leakage_likely(variable, landslide_values, background_values):
        yield _create_warning(
            "factor-leakage",
            f"The factor '{variable.name}' separates the landslides so well that it may show the "
            "landslides themselves. Use a layer from before they occurred, set "
            'role = "surface", or remove it.',
        )


def _check_road_bias(
    variable: Variable, landslide_values: np.ndarray, background_values: np.ndarray
) -> Iterator[Diagnostic]:
    if variable.unit == "m":
        landslide_fraction = np.mean(landslide_values <= NEAR_ROAD_DISTANCE_M)
        area_fraction = np.mean(background_values <= NEAR_ROAD_DISTANCE_M)
    else:
        min_density = np.nanquantile(background_values, NEAR_ROAD_DENSITY_QUANTILE)
        landslide_fraction = np.mean(landslide_values > min_density)
        area_fraction = np.mean(background_values > min_density)
    # The second limit applies where roads are so dense that the ratio cannot be reached.
    limit = min(MAX_ROAD_FREQUENCY_RATIO * area_fraction, (1 + area_fraction) / 2)
    if landslide_fraction > max(MAX_CONCENTRATED_FRACTION, limit):
        yield _create_warning(
            "road-bias",
            f"The inventory is concentrated near roads: {landslide_fraction:.0%} of landslides, "
            f"but {area_fraction:.0%} of the area, are close to '{variable.name}'. Either roads "
            "cause landslides or only roadsides were surveyed; in that case, set "
            "`inventory.surveyed` to the surveyed strip.",
        )


def _is_leakage_likely(
    variable: Variable, landslide_values: np.ndarray, background_values: np.ndarray
) -> bool:
    if variable.role == "rainfall":
        return False
    if variable.kind == "continuous":
        return _compute_two_sided_auc(landslide_values, background_values) > MAX_SINGLE_FACTOR_AUC
    for code in variable.classes:
        limit = MAX_CLASS_FREQUENCY_RATIO * np.mean(background_values == code)
        if np.mean(landslide_values == code) > max(MAX_CONCENTRATED_FRACTION, limit):
            return True
    return False


def _compute_two_sided_auc(first: np.ndarray, second: np.ndarray) -> float:
    """Return the AUC that separates `first` from `second` in either direction, ignoring NaN."""
    values = np.r_[first, second]
    labels = np.arange(len(values)) < len(first)
    is_valid = ~np.isnan(values)
    return 0.5 + abs(auc(labels[is_valid], values[is_valid]) - 0.5)

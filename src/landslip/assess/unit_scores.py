"""The held-out AUC with slope units, in place of cells, as the cases."""

import numpy as np
import pandas as pd

from landslip.assess.metrics import auc

MIN_UNITS_PER_OUTCOME = 5


def score_units(
    unit_table: pd.DataFrame, sample_units: np.ndarray, sample_scores: np.ndarray
) -> dict[str, float]:
    """Return the AUCs for whether a unit contains a landslide, or nothing with too few units.

    `unit_table` has `landslides` and `area_km2`, indexed by unit. The samples are random cells
    with held-out scores. A unit is scored by the mean of its samples, so it needs at least one.
    """
    scores = pd.Series(sample_scores).groupby(sample_units).mean()
    units = unit_table.join(scores.rename("score"), how="inner").dropna(subset="score")
    has_landslide = units["landslides"] > 0
    if min(has_landslide.sum(), (~has_landslide).sum()) < MIN_UNITS_PER_OUTCOME:
        return {}
    predictors = {
        "auc": units["score"],
        "area_auc": units["area_km2"],
        "area_weighted_auc": units["score"] * units["area_km2"],
    }
    aucs = {name: auc(has_landslide, x) for name, x in predictors.items()}
    return aucs | {"scored_count": len(units)}

"""The rainfall elasticity from yearly counts of dated landslides."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import scipy  # Imports a submodule on first use.

from landslip.futures.response.posterior import Z_95, Evidence

MIN_YEAR_COUNT = 5
MIN_TREND_YEAR_COUNT = 10
MIN_LOG_RAINFALL_SD = 0.01
MIN_EVENT_DATES = 3
"""With fewer distinct dates in a year, they may be those of images and not of failures."""
LOG_SHAPE_BOUNDS = (-3.0, 10.0)


def estimate_elasticity_from_counts(
    dates: np.ndarray, rainfall_by_year: Mapping[int, float]
) -> Evidence | None:
    """Regress yearly landslide counts on log rainfall, or return None for too few usable years.

    `dates` has the ISO year, month or day of each landslide, or "". The counts are zero-truncated
    negative binomial, because a year without records may not have been surveyed.
    """
    counts = _count_usable_years(dates)
    counts = counts[[rainfall_by_year.get(year, 0) > 0 for year in counts.index]]
    if len(counts) < MIN_YEAR_COUNT:
        return None
    log_rainfall = np.log([rainfall_by_year[year] for year in counts.index])
    if log_rainfall.std() < MIN_LOG_RAINFALL_SD:
        return None
    columns = [np.ones(len(counts)), log_rainfall - log_rainfall.mean()]
    if len(counts) >= MIN_TREND_YEAR_COUNT:
        # Recording usually improves with time, and a rainfall trend must not absorb that.
        years = counts.index.to_numpy(float)
        columns.append((years - years.mean()) / np.ptp(years))
    return _fit_truncated_counts(np.column_stack(columns), counts.to_numpy())


def _count_usable_years(dates: np.ndarray) -> pd.Series:
    """Count landslides by year, without the years that may include earlier years' landslides."""
    dated = pd.Series(dates[dates != ""])
    by_year = dated.groupby(dated.str[:4].astype(int))
    counts = by_year.size()
    follows_survey = (counts.index - 1).isin(counts.index)
    return counts[follows_survey | (by_year.nunique() >= MIN_EVENT_DATES)]


def _fit_truncated_counts(design: np.ndarray, counts: np.ndarray) -> Evidence | None:
    nbinom = scipy.stats.nbinom

    def compute_deviance(parameters: np.ndarray) -> float:
        shape = np.exp(parameters[-1])
        success_probability = shape / (shape + np.exp(design @ parameters[:-1]))
        log_likelihood = nbinom.logpmf(counts, shape, success_probability)
        return -np.sum(log_likelihood - nbinom.logsf(0, shape, success_probability))

    year_count, coefficient_count = design.shape
    start = np.linalg.lstsq(design, np.log(counts))[0]
    bounds = [(None, None)] * coefficient_count + [LOG_SHAPE_BOUNDS]
    parameters = scipy.optimize.minimize(compute_deviance, [*start, 1.0], bounds=bounds).x

    means = np.exp(design @ parameters[:-1])
    weights = means / (1 + means / np.exp(parameters[-1]))
    variance = np.linalg.pinv(design.T @ (design * weights[:, None]))[1, 1]
    # The dispersion is estimated from the same few years, as in a t interval.
    degrees_of_freedom = year_count - coefficient_count
    t_95 = scipy.special.stdtrit(degrees_of_freedom, 0.975)
    inflation = np.sqrt(year_count / degrees_of_freedom) * t_95 / Z_95
    standard_error = float(np.sqrt(variance) * inflation)
    return Evidence(float(parameters[1]), standard_error) if standard_error > 0 else None

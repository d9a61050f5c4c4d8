"""Warnings about what a run's maps and scenarios can be used for."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from landslip.errors import Diagnostic, Level
from landslip.futures.scenario import OBSERVED
from landslip.models.model import Model
from landslip.pipeline.outputs import Outputs
from landslip.study.names import DISTANCE_TO_SETTLEMENT, LANDUSE, NEW_SETTLEMENT, RAINFALL
from landslip.study.schema import Study

MAX_INAPPLICABLE_FRACTION = 0.15
MIN_GAP_FRACTION = 0.001
"""A gap in a factor that covers less of the area gives a note, not a warning."""
MIN_RAINFALL_RATIO = 1.01
MIN_RAINFALL_RESPONSE = 0.01
"""The smallest visible rise of mean susceptibility for each unit of relative rainfall change."""
RAINFALL_NAME_PATTERN = re.compile(r"(?<![a-z])(rain(?!forest)|precip)", re.IGNORECASE)


def iter_run_warnings(study: Study, model: Model, outputs: Outputs) -> Iterator[Diagnostic]:
    """Yield the warnings that follow from the tables in `outputs`."""
    tables = outputs.tables
    yield from _check_applicability(tables["applicability"])
    yield from _check_factor_gaps(tables["applicability"], model)
    yield from _check_scenario_factors(study, model)
    if not study.preset:
        yield from _check_replaced_rainfall_factors(study)
    if study.preset and "attribution" in tables:
        if "exposure" in tables:
            yield from _check_settlement_effect(tables["attribution"], tables["exposure"])
        if "rainfall" in tables:
            yield from _check_rainfall_response(tables)


def _check_applicability(table: pd.DataFrame) -> Iterator[Diagnostic]:
    baseline_rows = table[(table["reason"] == "any") & (table["scenario"] == OBSERVED)]
    fraction = baseline_rows["share"].sum()
    if fraction > MAX_INAPPLICABLE_FRACTION:
        message = (
            f"{fraction:.0%} of the study area is outside the area of applicability: its factor "
            "values are unlike those of any training sample, so the map extrapolates there. "
            "maps/applicability.tif marks these cells."
        )
        yield Diagnostic(message, "outside-applicability", "warning")


def _check_factor_gaps(table: pd.DataFrame, model: Model) -> Iterator[Diagnostic]:
    kinds = {variable.name: variable.kind for variable in model.variables}
    for (reason, name), rows in table[table["reason"] != "any"].groupby(["reason", "factor"]):
        # A future is listed only if its gap is larger than the baseline's.
        is_baseline = rows["scenario"] == OBSERVED
        rows = rows[is_baseline | (rows["share"] > rows.loc[is_baseline, "share"].sum())]
        extent = ", ".join(_format_extent(row) for row in rows.itertuples())
        if reason == "missing":
            code = "factor-missing-values"
            problem = f"is nodata on {extent}, where it is given its average effect"
        elif kinds[name] == "categorical":
            code = "factor-unsampled-classes"
            problem = (
                f"has classes absent from the training samples on {extent}, where it is given "
                "its average effect"
            )
        else:
            code = "factor-outside-training-range"
            problem = (
                f"is outside the range of the training samples on {extent}, where the model "
                "extrapolates (decision-tree models predict no further change)"
            )
        level: Level = "warning" if rows["share"].max() >= MIN_GAP_FRACTION else "note"
        hint = "The applicability.tif of that scenario and year marks the cells."
        yield Diagnostic(f"The factor '{name}' {problem}. {hint}", code, level)


def _format_extent(row: Any) -> str:
    extent = f"{row.area_km2:.3g} km² ({row.share:.1%})"
    return extent if row.scenario == OBSERVED else f"{extent} in {row.scenario} {row.year}"


def _check_scenario_factors(study: Study, model: Model) -> Iterator[Diagnostic]:
    """Report why a future may equal the baseline although its scenario changes a factor."""
    changed_names: set[str] = set()
    landuse_year_count = len(study.landuse_years)
    for name, spec in study.scenarios.items():
        if spec.land_change and landuse_year_count == 1:
            message = (
                f"Scenario '{name}' has no land-use forecast, which needs landuse.maps of two "
                "years. Land use stays as in the baseline, except where it is zoned."
            )
            yield Diagnostic(message, "no-landuse-trend", "warning")
        changed_names |= set(spec.factors)
        if spec.landuse or (spec.land_change and landuse_year_count > 1):
            changed_names |= {LANDUSE, DISTANCE_TO_SETTLEMENT}
        if study.preset and spec.changes_rainfall:
            changed_names.add(RAINFALL)
    for name in model.unused_factor_names:
        if name in changed_names:
            message = (
                f"Factor selection dropped '{name}', so its change has no effect on the "
                "scenario maps. This is a limit of the model, not evidence that the change is "
                'harmless. To keep the factor, set selection = "none" under [method].'
            )
            yield Diagnostic(message, "scenario-factor-dropped", "warning")


def _check_replaced_rainfall_factors(study: Study) -> Iterator[Diagnostic]:
    """Report scenarios that change rainfall through `factors`, and so by the fitted response."""
    for scenario_name, spec in study.scenarios.items():
        for name in filter(RAINFALL_NAME_PATTERN.search, spec.factors):
            message = (
                f"scenarios.{scenario_name}.factors.{name}: the model's spatial fit to this factor "
                "is extrapolated in time, so the change can have any size or sign, and its bounds "
                "omit that. If it is rainfall, move it from [factors] to [rainfall] and use the "
                "scenario's `rainfall` key."
            )
            yield Diagnostic(message, "scenario-rainfall-as-factor", "warning")


def _check_settlement_effect(
    attribution: pd.DataFrame, exposure: pd.DataFrame
) -> Iterator[Diagnostic]:
    growth = exposure[(exposure["exposure"] == NEW_SETTLEMENT) & (exposure["amount"] > 0)]
    decrease = attribution.query("cause == 'landuse' and high_area_change_km2 < 0")
    if len(decrease.merge(growth)):
        message = (
            "Land-use change reduces the high-susceptibility area in a scenario where settlement "
            "grows. People build on stable land, so a model can rate settlement low, but building "
            "does not stabilise a slope. Assess a site with the baseline map too."
        )
        yield Diagnostic(message, "settlement-lowers-susceptibility", "warning")


def _check_rainfall_response(tables: Mapping[str, pd.DataFrame]) -> Iterator[Diagnostic]:
    """Report each future in which more rainfall does not raise a preset's map."""
    rainfall = tables["rainfall"]
    baseline_mean = rainfall.loc[rainfall["scenario"] == OBSERVED, "mean"].iloc[-1]
    effects = tables["attribution"].query("cause == 'rainfall'")
    effects = effects.merge(rainfall).merge(tables["scenario_bounds"])
    for row in effects[effects["mean"] > MIN_RAINFALL_RATIO * baseline_mean].itertuples():
        min_change = MIN_RAINFALL_RESPONSE * (row.mean / baseline_mean - 1)
        if row.high_area_change_km2 < 0:
            code = "rainfall-lowers-susceptibility"
            effect = f"reduces the high-susceptibility area by {-row.high_area_change_km2:.3g} km²"
        elif row.mean_index_change < min_change:
            code = "no-rainfall-response"
            effect = "has almost no effect"
        else:
            continue
        message = (
            f"In {row.scenario} {row.year}, more rainfall {effect}, because the preset "
            "extrapolates a spatial fit. Heavier rainfall is known to cause more landslides: the "
            f"default response gives {row.default_response:.3g} km² in the high classes, against "
            f"{row.central:.3g} km² on this map. For planning, run without `preset`."
        )
        yield Diagnostic(message, code, "warning")

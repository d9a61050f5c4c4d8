"""The files and keys of each scenario, read and validated."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from landslip.conditioning.categories import get_class_code, recode_to_variable
from landslip.conditioning.factor import Factor, Variable
from landslip.conditioning.sources import Plan, plan_factor, plan_rain
from landslip.diagnostics import Diagnostics
from landslip.engine.grid import Grid
from landslip.engine.layers import Layer
from landslip.errors import InputError
from landslip.io.rasterize import open_class_layer, open_mask_layer
from landslip.study.names import LANDUSE
from landslip.study.schema import ScenarioSpec, Study
from landslip.study.source import Source

if TYPE_CHECKING:
    from landslip.rainfall.climate import ClimateChange


@dataclass(frozen=True)
class ScenarioInputs:
    name: str
    spec: ScenarioSpec
    factor_plans: dict[str, Plan]
    protected_mask: Layer | None
    demand_km2: dict[int, dict[int, float]]
    """By year, then by land-use code."""
    zoning: dict[int, Factor]
    baseline_rainfall: Plan | None
    rainfall: dict[int, Plan]
    climate: dict[int, "ClimateChange"]


def read_scenario_inputs(
    study: Study, name: str, grid: Grid, landuse_classes: dict[int, str], diagnostics: Diagnostics
) -> ScenarioInputs:
    """Read the scenario `name` of `study`."""
    spec = study.scenarios[name]
    factor_plans = {}
    for factor_name, source in spec.factors.items():
        if factor_spec := study.factors.get(factor_name):
            source = _inherit_field(source, factor_spec.field)
            factor_plans[factor_name] = plan_factor(
                factor_name, factor_spec, source, grid, diagnostics
            )
    protected_mask = open_mask_layer(spec.protected, grid, diagnostics) if spec.protected else None

    demand_km2 = {}
    zoning = {}
    if landuse_classes:
        for year, areas in spec.demand.items():
            demand_km2[year] = {
                get_class_code(class_name, landuse_classes, f"scenarios.{name}.demand"): area
                for class_name, area in areas.items()
            }
        for year, source in sorted(spec.landuse.items()):
            zoning[year] = _read_zoning(source, grid, landuse_classes, diagnostics)

    baseline_rainfall = None
    rainfall = {}
    if study.rainfall:
        if spec.baseline:
            source = _inherit_field(spec.baseline, study.rainfall.field)
            baseline_rainfall = plan_rain(study.rainfall, source, None, grid, diagnostics)
        for year, source in (spec.rainfall or {}).items():
            source = _inherit_field(source, study.rainfall.field)
            rainfall[year] = plan_rain(study.rainfall, source, None, grid, diagnostics)

    return ScenarioInputs(
        name=name,
        spec=spec,
        factor_plans=factor_plans,
        protected_mask=protected_mask,
        demand_km2=demand_km2,
        zoning=zoning,
        baseline_rainfall=baseline_rainfall,
        rainfall=rainfall,
        climate=_read_climate(spec, grid, diagnostics),
    )


def _inherit_field(source: Source, default_field: str | None) -> Source:
    return source.model_copy(update={"field": source.field or default_field})


def _read_zoning(
    source: Source, grid: Grid, landuse_classes: dict[int, str], diagnostics: Diagnostics
) -> Factor:
    layer, zone_classes = open_class_layer(source, grid, diagnostics)
    landuse = Variable(LANDUSE, "categorical", classes=landuse_classes)
    zoning = recode_to_variable(Factor(replace(landuse, classes=zone_classes), layer), landuse)
    for code, class_name in zoning.variable.classes.items():
        if code not in landuse_classes:
            raise InputError(
                f"{source.name}: no land-use map has the class '{class_name}', so its effect is "
                f"unknown. Use these names or their codes: {', '.join(landuse_classes.values())}.",
                code="unknown-class",
            )
    return zoning


def _read_climate(
    spec: ScenarioSpec, grid: Grid, diagnostics: Diagnostics
) -> dict[int, "ClimateChange"]:
    if not spec.climate:
        return {}
    from landslip.rainfall.climate import compute_change_factors  # xarray is slow to import

    return compute_change_factors(spec.climate, spec.years, spec.baseline_years, grid, diagnostics)

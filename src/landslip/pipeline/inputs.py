"""From a study to its validated inputs. Every error is reported at once, before any heavy work."""

from collections.abc import Iterator
from dataclasses import dataclass

from landslip.conditioning import builtin
from landslip.diagnostics import Diagnostics
from landslip.engine.layers import Layer
from landslip.errors import Diagnostic, InputError
from landslip.exposure.assets import Asset, read_asset
from landslip.io.crs_conflicts import explain_crs_conflicts
from landslip.io.files import FileChangeGuard, detect_format
from landslip.models.registry import (
    AHP_MODEL_NAME,
    DEFAULT_MODEL_NAME,
    Estimators,
    resolve_model_members,
    uses_multiscale_factors,
)
from landslip.pipeline.area import DEM_REQUIRED, StudyArea, read_area
from landslip.pipeline.factor_plans import (
    FactorPlans,
    check_layer_values,
    get_landuse_classes,
    plan_study_factors,
    resolve_landuse_codes,
)
from landslip.pipeline.ignored_keys import find_ignored_keys
from landslip.pipeline.inventories import Inventories, read_inventories
from landslip.pipeline.method_checks import check_method
from landslip.pipeline.overlays import read_overlays
from landslip.pipeline.runout_inputs import read_runout_sources
from landslip.pipeline.scenario_inputs import ScenarioInputs, read_scenario_inputs
from landslip.pipeline.zoning_checks import check_protected_zoning
from landslip.report.overlays import Overlay
from landslip.sampling.splits import validate_inventory_size
from landslip.study.schema import Method, Study
from landslip.study.traversal import iter_sources
from landslip.study.validation import check_training_method, find_conflicting_keys


@dataclass(frozen=True)
class StudyInputs:
    study: Study
    area: StudyArea
    inventories: Inventories | None
    factor_plans: FactorPlans
    settlement_codes: tuple[int, ...]
    forest_codes: tuple[int, ...]
    scenarios: tuple[ScenarioInputs, ...]
    assets: dict[str, Asset]
    runout_sources: Layer | None
    overlays: tuple[Overlay, ...]
    file_guard: FileChangeGuard
    diagnostics: tuple[Diagnostic, ...]
    """The notes and warnings from reading the files."""


def load_inputs(
    study: Study, *, for_training: bool = False, estimators: Estimators | None = None
) -> StudyInputs:
    """Read the files of `study`, with its inventory if `for_training`.

    Raises:
        InputError: With every problem in the study and its files.
    """
    diagnostics = Diagnostics()
    if for_training:
        diagnostics.extend(_check_training_keys(study, estimators))
        diagnostics.extend(check_training_method(study))
        with diagnostics.collect_errors():
            resolve_model_members(study.method, estimators or {})
    diagnostics.extend(find_conflicting_keys(study, builtin.NAMES))
    diagnostics.extend(find_ignored_keys(study, iter_sources(study)))
    file_guard = FileChangeGuard.from_sources(iter_sources(study))
    area = _read_area_or_raise(study, diagnostics)
    grid = area.grid

    inventories = None
    if for_training and study.inventory and area.dem:
        with diagnostics.collect_errors():
            area_mask = area.clip_layer(area.dem)
            inventories = read_inventories(
                study.inventory, study.method, grid, area_mask, diagnostics
            )
            if inventories.is_trainable or _requires_training(study, estimators):
                validate_inventory_size(inventories.training, grid, study.method)
    factor_plans = plan_study_factors(study, grid, diagnostics)
    if for_training:
        terrain_names = list_terrain_factors(study.method)
        diagnostics.extend(check_method(study, terrain_names, factor_plans, estimators or {}))

    assets = {}
    for name, source in study.exposure.items():
        with diagnostics.collect_errors():
            assets[name] = read_asset(source, grid, diagnostics)

    runout_sources = None
    if study.runout.sources:
        with diagnostics.collect_errors():
            runout_sources = read_runout_sources(study.runout.sources, grid, diagnostics)

    overlays = read_overlays(study.output.overlays, grid, diagnostics)

    landuse_classes = get_landuse_classes(factor_plans)
    landuse_codes = {}
    for key in ("settlement", "forest"):
        with diagnostics.collect_errors():
            landuse_codes[key] = resolve_landuse_codes(study, key, landuse_classes)
    scenarios = []
    for name in study.scenarios:
        with diagnostics.collect_errors():
            scenarios.append(read_scenario_inputs(study, name, grid, landuse_classes, diagnostics))

    for scenario in scenarios:
        diagnostics.extend(check_protected_zoning(scenario, area, factor_plans))
    diagnostics.extend(check_layer_values(area, factor_plans))
    if diagnostics.errors and study.area:
        sources = iter_sources(study)
        diagnostics.errors = explain_crs_conflicts(diagnostics.errors, sources, study.area.dem)
    diagnostics.raise_errors()
    return StudyInputs(
        study=study,
        area=area,
        inventories=inventories,
        factor_plans=factor_plans,
        settlement_codes=landuse_codes["settlement"],
        forest_codes=landuse_codes["forest"],
        scenarios=tuple(scenarios),
        assets=assets,
        runout_sources=runout_sources,
        overlays=tuple(overlays),
        file_guard=file_guard,
        diagnostics=tuple(diagnostics),
    )


def list_terrain_factors(method: Method) -> list[str]:
    """Return the names of the DEM-derived factors that the models of `method` use."""
    return builtin.select_factor_names(method, uses_multiscale_factors(method))


def _requires_training(study: Study, estimators: Estimators | None) -> bool:
    """Return whether `study` asks for more than the bundled model or AHP alone."""
    return bool(estimators) or study.method.models not in ([DEFAULT_MODEL_NAME], [AHP_MODEL_NAME])


def _check_training_keys(study: Study, estimators: Estimators | None) -> Iterator[Diagnostic]:
    if study.inventory is None and _requires_training(study, estimators):
        message = (
            "inventory.path: this key is required to train the selected models. Add [inventory] "
            'with path = "...", or select only the default model or only AHP.'
        )
        yield Diagnostic(message, "missing-key", "error")
    if study.area is None:
        yield DEM_REQUIRED
    if not (list_terrain_factors(study.method) or study.factors or study.landuse or study.rainfall):
        message = "method.exclude: it excludes every factor. Shorten it, or add [factors]."
        yield Diagnostic(message, "no-factors", "error")


def _read_area_or_raise(study: Study, diagnostics: Diagnostics) -> StudyArea:
    with diagnostics.collect_errors():
        return read_area(study, diagnostics)
    # No file can be read without a grid, but missing files can still be reported.
    for source in iter_sources(study):
        with diagnostics.collect_errors():
            detect_format(source)
    raise InputError(*diagnostics.errors)

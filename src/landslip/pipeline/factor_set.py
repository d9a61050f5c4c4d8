"""From validated inputs to factors on the grid, and their values at the sample cells."""

from collections.abc import Sequence
from dataclasses import dataclass

from landslip.conditioning.builtin import DemDerivatives
from landslip.conditioning.categories import match_classes
from landslip.conditioning.distance import compute_distance_to_cells
from landslip.conditioning.factor import Factor, Variable
from landslip.conditioning.series import FactorSeries
from landslip.conditioning.water import mask_water
from landslip.engine.core import Engine
from landslip.engine.grid import M2_PER_KM2, Grid
from landslip.engine.layer_ops import RecodedLayer
from landslip.engine.layers import Layer
from landslip.errors import Diagnostic, InputError
from landslip.pipeline.area import DEM_REQUIRED
from landslip.pipeline.factor_plans import get_landuse_classes
from landslip.pipeline.inputs import StudyInputs
from landslip.pipeline.outputs import Outputs
from landslip.sampling.random_cells import count_valid_cells
from landslip.study.names import DISTANCE_TO_SETTLEMENT, LANDUSE


@dataclass(frozen=True)
class Terrain:
    derivatives: DemDerivatives
    area_elevation: Layer
    """The elevation of every mapped cell, and nodata elsewhere."""
    bounded_elevation: Layer
    """The elevation within the boundary, including sea and lakes."""


@dataclass(frozen=True)
class FactorSet:
    grid: Grid
    optional_terrain: Terrain | None
    """None in a study of land use alone."""
    user_factors: dict[str, FactorSeries]
    landuse_codes: dict[int, int]
    """The code in `user_factors` of each land-use code of the study. Under a saved model, the
    factors take that model's codes."""
    settlement_codes: tuple[int, ...]

    @property
    def terrain(self) -> Terrain:
        if self.optional_terrain is None:
            raise InputError(DEM_REQUIRED)
        return self.optional_terrain

    def list_factors(self, terrain_names: Sequence[str]) -> list[FactorSeries]:
        """Return the DEM-derived factors among `terrain_names`, then the user's factors."""
        terrain_factors = self.terrain.derivatives.build_factors(terrain_names)
        return [
            *(FactorSeries({None: factor}) for factor in terrain_factors),
            *self.user_factors.values(),
        ]


def build_factor_set(
    engine: Engine, inputs: StudyInputs, model_variables: Sequence[Variable] = ()
) -> FactorSet:
    """Compute the user's factors, with the class codes of `model_variables` where given."""
    grid = inputs.area.grid
    terrain = build_terrain(engine, inputs)
    variables = {variable.name: variable for variable in model_variables}
    user_factors = {}
    for name, plans in inputs.factor_plans.items():
        versions = {date: plan.build(engine) for date, plan in plans.items()}
        user_factors[name] = FactorSeries.from_versions(versions, variables.get(name))

    landuse_codes = {}
    if inputs.study.landuse:
        study_classes = get_landuse_classes(inputs.factor_plans)
        landuse_codes = match_classes(user_factors[LANDUSE].variable.classes, study_classes)
    settlement_codes = tuple(landuse_codes[code] for code in inputs.settlement_codes)
    if settlement_codes:
        distances = {
            date: compute_settlement_distance(engine, landuse, settlement_codes, grid)
            for date, landuse in user_factors[LANDUSE].versions.items()
        }
        user_factors[DISTANCE_TO_SETTLEMENT] = FactorSeries(distances)
    return FactorSet(grid, terrain, user_factors, landuse_codes, settlement_codes)


def compute_settlement_distance(
    engine: Engine, landuse: Factor, settlement_codes: Sequence[int], grid: Grid
) -> Factor:
    settlement_mask = RecodedLayer(landuse.layer, dict.fromkeys(settlement_codes, 1))
    distance = compute_distance_to_cells(engine, "distance-to-settlement", settlement_mask, grid)
    return Factor(Variable(DISTANCE_TO_SETTLEMENT, unit="m"), distance)


def describe_water(engine: Engine, factor_set: FactorSet) -> Outputs:
    """Report the area of the sea and lakes that the maps omit."""
    terrain = factor_set.terrain
    grid = factor_set.grid
    water_km2 = 0.0
    if terrain.area_elevation is not terrain.bounded_elevation:
        total_count = count_valid_cells(engine, terrain.bounded_elevation, grid.shape)
        land_count = count_valid_cells(engine, terrain.area_elevation, grid.shape)
        water_km2 = (total_count - land_count) * grid.cell_area / M2_PER_KM2
    diagnostics = []
    if water_km2:
        message = (
            f"{water_km2:.3g} km² of the DEM is a level surface like sea or a lake, so it is not "
            "sampled, mapped or counted. If it is land, set `area.mask_water = false`."
        )
        diagnostics.append(Diagnostic(message, "water-excluded", "note"))
    return Outputs(summary={"water_km2": water_km2}, diagnostics=diagnostics)


def build_terrain(engine: Engine, inputs: StudyInputs) -> Terrain | None:
    area = inputs.area
    if area.dem is None:
        return None
    dem = engine.cache_layer("elevation", area.dem, area.grid.shape)

    def cache_clipped(name: str, layer: Layer) -> Layer:
        return engine.cache_layer(name, area.clip_layer(layer), area.grid.shape, transient=True)

    bounded_elevation = cache_clipped("study-area", dem) if area.boundary else dem
    area_elevation = bounded_elevation
    if area.mask_water and (land := mask_water(engine, dem, area.grid)):
        area_elevation = cache_clipped("land", land)
    stream_area_m2 = inputs.study.method.stream_area * M2_PER_KM2
    derivatives = DemDerivatives(engine, dem, area.grid, stream_area_m2)
    return Terrain(derivatives, area_elevation, bounded_elevation)

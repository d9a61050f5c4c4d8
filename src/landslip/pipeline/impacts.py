"""The stages that follow the maps: exposure totals, rated features and slope units."""

from landslip.engine.core import Engine
from landslip.engine.grid import Grid
from landslip.exposure.amounts import build_gridded_asset
from landslip.exposure.assets import Asset, RasterAsset
from landslip.pipeline.exposure import compute_exposure
from landslip.pipeline.exposure_features import rate_exposure_features
from landslip.pipeline.factor_set import FactorSet
from landslip.pipeline.inputs import StudyInputs
from landslip.pipeline.outputs import Outputs, merge_outputs
from landslip.pipeline.prediction import StudyMaps
from landslip.pipeline.runout import RunoutMaps
from landslip.pipeline.slope_units import map_slope_units
from landslip.pipeline.training import HeldOutScores


def assess_impacts(
    engine: Engine,
    inputs: StudyInputs,
    factor_set: FactorSet,
    study_maps: StudyMaps,
    runout: RunoutMaps | None,
    held_out: HeldOutScores | None,
) -> Outputs:
    """Return what `study_maps` and `runout` mean for the study's assets, and its slope units."""
    grid = factor_set.grid
    assets = {
        name: build_gridded_asset(_cache_raster(engine, asset, grid), grid)
        for name, asset in inputs.assets.items()
    }
    totals = compute_exposure(engine, study_maps, runout, assets, factor_set)
    outputs = [totals, rate_exposure_features(engine, study_maps, runout, assets, grid)]

    has_slope_units = inputs.study.output.slope_units
    if has_slope_units is None:
        has_slope_units = bool(assets)
    if has_slope_units:
        slope_units = map_slope_units(
            engine,
            factor_set.terrain,
            study_maps,
            runout,
            inventory=inputs.inventories.training if inputs.inventories else None,
            held_out=held_out,
            assets=assets,
            exposure_summary=totals.summary.get("exposure", []),
        )
        outputs.append(slope_units)
    return merge_outputs(*outputs)


def _cache_raster(engine: Engine, asset: Asset, grid: Grid) -> Asset:
    """Resample a raster once, since every scenario and ranking reads it."""
    if not isinstance(asset, RasterAsset):
        return asset
    amounts = engine.cache_layer("exposure", asset.amounts, grid.shape, transient=True)
    return RasterAsset(asset.unit, amounts)

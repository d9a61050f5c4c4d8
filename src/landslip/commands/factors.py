"""`landslip factors`: the aligned factor rasters, without a model."""

from collections.abc import Iterator
from pathlib import Path

from landslip.conditioning import builtin
from landslip.conditioning.factor import Factor, Variable
from landslip.conditioning.series import FactorSeries
from landslip.engine.layer_ops import OverlaidLayer, ScaledLayer
from landslip.engine.progress import ProgressCallback
from landslip.futures.scenario import OBSERVED, Scenario
from landslip.pipeline.context import open_run_context
from landslip.pipeline.execution import ExecutionOptions
from landslip.pipeline.factor_plans import build_gauge_tables
from landslip.pipeline.factor_set import Terrain, build_factor_set
from landslip.pipeline.inputs import list_terrain_factors, load_inputs
from landslip.pipeline.map_styles import build_factor_raster
from landslip.pipeline.memory_inputs import open_study
from landslip.pipeline.outputs import write_rasters, write_tables
from landslip.pipeline.scenarios import build_scenarios
from landslip.result import OutputSummary
from landslip.study.load import StudyLike
from landslip.study.names import STREAMS
from landslip.study.schema import Method

STREAM_MASK = Variable(STREAMS, "categorical", classes={0: "Land", 1: "Stream"})


def factors(
    study: StudyLike,
    out: Path | str,
    *,
    workers: int | None = None,
    tile_size: int | None = None,
    scheduler: str | None = None,
    progress: ProgressCallback | None = None,
) -> OutputSummary:
    """Write every factor of every date and scenario. The study needs no inventory.

    Args:
        study: The path of a study file, a dict with its keys, or a `Study`.
        out: The output directory. The rasters go to its `factors` subdirectory.
        workers: As in `run`, like `tile_size`, `scheduler` and `progress`.

    Returns:
        An `OutputSummary`.
    """
    options = ExecutionOptions(workers, tile_size, scheduler, progress)
    inputs = load_inputs(open_study(study, out, "factors"))
    method = inputs.study.method
    context = open_run_context(inputs, Path(out), "factors", ["factors/slope.tif"], options)
    with context as (engine, staging):
        factor_set = build_factor_set(engine, inputs)
        series = factor_set.list_factors(_list_exported_terrain_factors(method))
        scenarios, scenario_outputs = build_scenarios(engine, inputs, factor_set, series)
        rasters = [
            build_factor_raster(f"factors/{stem}", factor, factor_set.terrain.bounded_elevation)
            for stem, factor in _iter_factors(series, scenarios, factor_set.terrain, method)
        ]
        write_rasters(engine, rasters, inputs.area, staging)
        write_tables(build_gauge_tables(inputs.factor_plans), staging / "factors")
    files = [f"{raster.stem}.tif" for raster in rasters]
    return OutputSummary(Path(out), files, [*inputs.diagnostics, *scenario_outputs.diagnostics])


def _list_exported_terrain_factors(method: Method) -> list[str]:
    names = list_terrain_factors(method)
    if method.terrain is None:
        names += [
            name for name in builtin.SINGLE_SCALE_NAMES if name not in (*names, *method.exclude)
        ]
    return names


def _iter_factors(
    series: list[FactorSeries], scenarios: list[Scenario], terrain: Terrain, method: Method
) -> Iterator[tuple[str, Factor]]:
    """Yield each factor with its file stem."""
    for factor in series:
        name = factor.variable.name
        yield name, factor.latest
        for year in factor.years:
            yield f"{OBSERVED}/{year}/{name}", factor.get_for_year(year)
    is_requested = method.terrain is None or STREAMS in method.terrain
    if is_requested and STREAMS not in method.exclude:
        zeros = ScaledLayer(terrain.bounded_elevation, 0.0)
        yield (
            STREAMS,
            Factor(STREAM_MASK, OverlaidLayer(zeros, terrain.derivatives.drainage.streams)),
        )
    for scenario in scenarios:
        for name, changed_factor in scenario.changes.items():
            yield f"{scenario.directory}/{name}", changed_factor

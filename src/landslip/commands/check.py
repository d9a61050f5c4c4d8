"""`landslip check`: every problem in a study's inputs, and the resources that a run needs."""

import tempfile
from dataclasses import dataclass

from landslip.engine.core import DEFAULT_TILE_SIZE
from landslip.engine.grid import Grid
from landslip.engine.workers import ThreadWorkers
from landslip.errors import Diagnostic
from landslip.io.crs import get_crs_name
from landslip.models.registry import AHP_MODEL_NAME
from landslip.pipeline.context import BYTES_PER_LAYER_CELL, estimate_disk_bytes
from landslip.pipeline.inputs import list_terrain_factors, load_inputs
from landslip.pipeline.memory_inputs import open_study
from landslip.result import format_diagnostics
from landslip.study.load import StudyLike

BASE_MEMORY_BYTES = 0.6e9
TILE_COPIES_PER_THREAD = 6


@dataclass(frozen=True)
class CheckReport:
    """The result of `check` on a valid study.

    Attributes:
        grid: The grid of the output maps.
        landslides: The number of usable landslides, or None without an inventory.
        factors: The names of the factors.
        notes: The notes and warnings, each a string with a `code` and a `level`.
        memory_bytes: The estimated peak memory of a run.
        disk_bytes: The estimated size of its cache and outputs.
    """

    grid: Grid
    landslides: int | None
    factors: list[str]
    notes: list[Diagnostic]
    memory_bytes: float
    disk_bytes: float

    def __str__(self) -> str:
        grid = self.grid
        lines = [
            "No problems found.",
            f"Grid: {grid.height:,} x {grid.width:,} cells of {grid.dx:.4g} x {grid.dy:.4g} m, "
            f"in {get_crs_name(grid.crs)}.",
            f"Landslides: {self.landslides or 'none, so the map will be unvalidated'}.",
            f"Factors: {', '.join(self.factors)}.",
            f"A run needs about {self.memory_bytes / 1e9:.1f} GB of memory and "
            f"{self.disk_bytes / 1e9:.2g} GB of disk.",
        ]
        return "\n".join(lines + format_diagnostics(self.notes))


def check(study: StudyLike) -> CheckReport:
    """Validate a study and its files, and estimate the resources of a run. Writes nothing.

    Args:
        study: The path of a study file, a dict with its keys, or a `Study`.

    Returns:
        A `CheckReport`.

    Raises:
        InputError: With every problem in the study and its files.
    """
    with tempfile.TemporaryDirectory() as directory:
        study = open_study(study, directory, "check")
        # Any other study without an inventory may be meant for `predict`, `factors` or `landuse`.
        for_training = study.inventory is not None or study.method.models == [AHP_MODEL_NAME]
        inputs = load_inputs(study, for_training=for_training)
    factor_names = list_terrain_factors(study.method) if study.area else []
    factor_names += inputs.factor_plans
    tile_bytes = BYTES_PER_LAYER_CELL * len(factor_names) * DEFAULT_TILE_SIZE**2
    thread_bytes = ThreadWorkers().count * TILE_COPIES_PER_THREAD * tile_bytes
    return CheckReport(
        grid=inputs.area.output_grid,
        landslides=inputs.inventories.training.landslide_count if inputs.inventories else None,
        factors=factor_names,
        notes=list(inputs.diagnostics),
        memory_bytes=BASE_MEMORY_BYTES + thread_bytes + inputs.area.valid_window.size,
        disk_bytes=estimate_disk_bytes(inputs),
    )

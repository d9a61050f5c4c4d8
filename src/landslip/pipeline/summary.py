"""The content of results.json: the headline figures, and all that is needed to repeat a run."""

import json
import platform
from importlib.metadata import version
from typing import Any

from pydantic_core import to_json

from landslip.io.crs import get_crs_name
from landslip.io.files import compute_digest
from landslip.models.model import Model
from landslip.pipeline.inputs import StudyInputs
from landslip.pipeline.methods_text import build_methods_text
from landslip.pipeline.outputs import Outputs
from landslip.pipeline.overlays import count_threatened_sites
from landslip.study.schema import Study
from landslip.study.traversal import iter_sources

FORMAT = 1
LIBRARIES = ("landslip", "numpy", "scipy", "numba", "scikit-learn", "lightgbm", "rasterio")


def build_summary(inputs: StudyInputs, model: Model, outputs: Outputs) -> dict[str, Any]:
    """Return results.json as plain values, with None for undefined scores."""
    study = inputs.study
    grid = inputs.area.output_grid
    warnings = [item for item in outputs.diagnostics if item.level == "warning"]
    notes = [item for item in outputs.diagnostics if item.level == "note"]
    library_versions = {name: version(name) for name in LIBRARIES}
    summary = {
        "format": FORMAT,
        "title": study.output.title,
        "recommended_model": model.recommended,
        "models": list(model.model_members),
        **outputs.summary,
        "exposure_sites": count_threatened_sites(outputs),
        "breaks": model.breaks,
        "factors": [variable.name for variable in model.variables],
        "warnings": warnings,
        "notes": notes,
        "diagnostics": [diagnostic.to_dict() for diagnostic in warnings + notes],
        "grid": {
            "crs": get_crs_name(grid.crs),
            "rows": grid.height,
            "columns": grid.width,
            "cell_size": [grid.dx, grid.dy],
            "bounds": grid.bounds,
        },
        "settings": study.model_dump(mode="json"),
        "inputs": _compute_input_digests(study),
        "versions": {"python": platform.python_version(), **library_versions},
    }
    summary = json.loads(to_json(summary, inf_nan_mode="null"))
    return summary | {"methods": build_methods_text(study, model, summary, outputs.tables)}


def _compute_input_digests(study: Study) -> dict[str, str]:
    return {
        ", ".join(map(str, source.paths)): compute_digest(source)
        for source in iter_sources(study)
        if all(path.exists() for path in source.paths)
    }

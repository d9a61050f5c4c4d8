"""Models that are not trained on the study: the bundled terrain model, and a saved model."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from landslip.assess.event_scores import check_event_scores, score_event
from landslip.conditioning.factor import Variable
from landslip.engine.grid import Grid
from landslip.engine.layers import read_cells
from landslip.errors import Diagnostic
from landslip.io.crs import make_point_grid
from landslip.models.bias import remove_local_effects
from landslip.models.bundled import build_bundled_model, load_bundle
from landslip.models.model import Extent, Model
from landslip.models.training_area import is_training_area
from landslip.pipeline.area import StudyArea
from landslip.pipeline.outputs import Outputs
from landslip.sampling.inventory import encode_cells
from landslip.sampling.samples import BACKGROUND, Samples

BOOTSTRAP_BLOCKS_ACROSS = 8


def apply_bundled_model(variables: Sequence[Variable], samples: Samples) -> tuple[Model, Outputs]:
    """Scale the bundled model to the background rows of `samples`, and label it unvalidated."""
    bundle = load_bundle()
    coefficients = [area["coefficients"] for area in bundle["areas"].values()]
    background = samples.features[samples.role == BACKGROUND]
    model = build_bundled_model(variables, background, coefficients)
    skill = bundle["skill"]
    message = (
        "This map is unvalidated: it comes from landslip's bundled terrain model, which was not "
        f"trained on this area. On each of {skill['area_count']} areas left out of its fit in "
        f"turn, its AUC averaged {skill['auc']:.2f}, against {skill['slope_auc']:.2f} for slope "
        "alone. Its classes are relative to this area. Add an [inventory] of at least 10 "
        "landslides to train a local model."
    )
    diagnostics = [Diagnostic(message, "bundled-model", "warning")]
    if names := [variable.name for variable in variables if variable.role != "terrain"]:
        message = (
            f"The bundled model uses only terrain. The baseline map ignores {', '.join(names)}."
        )
        diagnostics.append(Diagnostic(message, "factor-not-in-model", "warning"))
    summary = {"model_source": "bundled", "bundled_skill": skill}
    return model, Outputs(summary=summary, diagnostics=diagnostics)


def score_pretrained_model(model: Model, samples: Samples, grid: Grid, seed: int) -> Outputs:
    """Score `model` on the validation rows of `samples`, if there are any."""
    mask = samples.validation_event_mask
    if not mask.any():
        return Outputs()
    y = samples.y[mask]
    block_side = math.ceil(max(grid.shape) / BOOTSTRAP_BLOCKS_ACROSS)
    blocks = encode_cells(samples.rows[mask] // block_side, samples.cols[mask] // block_side)
    susceptibility = model.predict(np.asfortranarray(samples.features[mask]))
    scores = score_event(y, susceptibility, np.nan_to_num(samples.slope[mask]), blocks, seed)
    return Outputs(
        summary={"scores": scores, "samples": {"later_landslides": int(y.sum())}},
        diagnostics=list(check_event_scores(scores)),
    )


def get_extent(grid: Grid) -> Extent:
    return Extent(crs=grid.crs, bounds=list(grid.bounds))


def is_new_area(model: Model, area: StudyArea) -> bool:
    """Return whether most of `area` lies outside the one on which `model` was trained."""
    grid = area.grid
    x, y = make_point_grid(grid.bounds)
    rows, cols = grid.to_cell_indices(x.ravel(), y.ravel())
    elevations = np.empty(0)
    if model.extent is None and area.dem:
        elevations = read_cells([area.clip_layer(area.dem)], rows, cols, grid.shape)
    return not is_training_area(model, x, y, grid.crs, elevations)


def transfer_model(model: Model, samples: Samples, grid: Grid) -> tuple[Model, Outputs]:
    """Adapt `model` to the new area `grid`: neutralise local effects, recentre, drop the breaks."""
    model = remove_local_effects(model, samples.features[samples.role == BACKGROUND])
    names = model.neutral_factors
    neutralised = f", and {len(names)} elevation, aspect and drainage factors have no effect"
    message = (
        "This area is outside the one on which the model was trained, so the classes are relative "
        f"to this area{neutralised if names else ''}. A transferred model is often no better than "
        "slope alone; compare it with a run without an [inventory], which uses the bundled model."
    )
    return replace(model, breaks={}, extent=get_extent(grid), runout_modes=[]), Outputs(
        summary={"model_source": "transferred"},
        diagnostics=[Diagnostic(message, "model-transferred", "warning")],
    )

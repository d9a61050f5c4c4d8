"""Exact cell counts of each factor's classes, for the evidence table and the bivariate models."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from landslip.conditioning import landform
from landslip.conditioning.series import FactorSeries
from landslip.engine.core import Engine
from landslip.engine.grid import Shape, Window
from landslip.engine.layers import Layer, borrow_stack
from landslip.models.class_scores import (
    ClassAreas,
    FactorClasses,
    build_factor_classes,
    compute_quantile_breaks,
)
from landslip.sampling.samples import BACKGROUND, LANDSLIDE, Samples, SamplingDomain
from landslip.study.schema import Method

ClassifiedLayers = Sequence[tuple[Layer, FactorClasses]]


def count_class_areas(
    engine: Engine,
    domain: SamplingDomain,
    factors: Sequence[FactorSeries],
    samples: Samples,
    method: Method,
) -> tuple[ClassAreas, ...]:
    """Count the surveyed cells in each class of `factors`, the columns of `samples`.

    The counts of a dated factor are the mean over the versions that the landslides are paired with.
    """
    background = samples.features[samples.role == BACKGROUND]
    landslide_dates = samples.dates[samples.role == LANDSLIDE]
    factor_classes = []
    classified_layers = []
    version_weights = []
    for column in _select_columns(factors, method):
        factor = factors[column]
        variable = factor.variable
        breaks = method.factor_breaks.get(variable.name)
        if breaks is None and variable.kind == "continuous":
            breaks = compute_quantile_breaks(background[:, column])
        classes = build_factor_classes(column, variable, breaks)
        factor_classes.append(classes)
        versions = list(factor.versions.values())
        for index, count in _count_pairings(factor, landslide_dates).items():
            classified_layers.append((versions[index].layer, classes))
            version_weights.append(count / len(landslide_dates))

    directory = engine.run_cached_step(
        "class-areas", _save_counts, classified_layers, domain.surveyed_elevation, domain.grid.shape
    )
    cell_counts = {classes.column: np.zeros(classes.class_count + 1) for classes in factor_classes}
    with np.load(directory / "counts.npz") as arrays:
        for index, (_, classes) in enumerate(classified_layers):
            cell_counts[classes.column] += version_weights[index] * arrays[f"arr_{index}"]
    return tuple(ClassAreas(classes, cell_counts[classes.column]) for classes in factor_classes)


def _select_columns(factors: Sequence[FactorSeries], method: Method) -> list[int]:
    """Omit the multiscale factors unless the study names them: they repeat the same evidence."""
    requested_names = {*(method.terrain or ()), *method.factor_breaks}
    omitted_names = set(landform.NAMES) - requested_names
    columns = [
        column for column, factor in enumerate(factors) if factor.variable.name not in omitted_names
    ]
    return columns or list(range(len(factors)))


def _count_pairings(factor: FactorSeries, landslide_dates: np.ndarray) -> Counter[int]:
    """Return the number of landslides that take each version of `factor`, by version index."""
    counts: Counter[int] = Counter()
    for date, count in zip(*np.unique(landslide_dates, return_counts=True), strict=True):
        counts[factor.find_version_index(date)] += count
    return counts


def _save_counts(
    engine: Engine, directory: Path, layers: ClassifiedLayers, area_mask: Layer, shape: Shape
) -> None:
    totals = [np.zeros(classes.class_count + 1, np.int64) for _, classes in layers]
    task = partial(_count_tile, layers, area_mask)
    for tile_counts in engine.map(task, engine.list_tiles(shape), "Counting factor classes"):
        for total, counts in zip(totals, tile_counts, strict=False):
            total += counts
    np.savez(directory / "counts.npz", *totals)


def _count_tile(layers: ClassifiedLayers, area_mask: Layer, window: Window) -> list[np.ndarray]:
    """Return the class counts of each of `layers`, or nothing for a tile outside `area_mask`."""
    is_inside = ~np.isnan(area_mask.read(window))
    if not is_inside.any():
        return []
    cells = slice(None) if is_inside.all() else is_inside
    with borrow_stack([layer for layer, _ in layers], window) as stack:
        return [
            classes.count_values(values[cells].ravel())
            for values, (_, classes) in zip(stack, layers, strict=True)
        ]

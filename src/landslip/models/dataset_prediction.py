"""A model's susceptibility for an xarray Dataset of factors."""

import math
from functools import partial
from typing import TypeVar

import numpy as np
import rioxarray  # noqa: F401  (registers the `rio` accessor)
import xarray as xr

from landslip.conditioning.categories import match_classes
from landslip.conditioning.factor import Variable
from landslip.errors import InputError
from landslip.models.bias import remove_local_effects
from landslip.models.model import Model
from landslip.models.training_area import is_training_area

SAMPLE_POINTS_ACROSS = 32
BACKGROUND_POINTS_ACROSS = 150

XarrayData = TypeVar("XarrayData", xr.DataArray, xr.Dataset)


def predict_dataset(model: Model, dataset: xr.Dataset, model_name: str | None) -> xr.DataArray:
    """See `Model.predict_map`."""
    if missing_names := [item.name for item in model.variables if item.name not in dataset]:
        raise InputError(
            f"dataset: the model needs the variables {', '.join(missing_names)}. Compute them "
            "with compute_factors, using its `terrain` and `factors` arguments.",
            code="model-factor-missing",
        )
    arrays = [_recode_classes(dataset[variable.name], variable) for variable in model.variables]
    if not _is_training_dataset(model, dataset):
        model = _transfer_model(model, arrays)
    scores = xr.apply_ufunc(
        partial(_predict_block, model, model_name),
        *arrays,
        dask="parallelized",
        output_dtypes=[np.float32],
        keep_attrs=False,
    ).rename("susceptibility")
    return scores.rio.write_crs(dataset.rio.crs) if dataset.rio.crs else scores


def _transfer_model(model: Model, arrays: list[xr.DataArray]) -> Model:
    """Neutralise local effects, and recentre on a regular sample of the cells of `arrays`."""
    samples = xr.broadcast(*(_thin_grid(array, BACKGROUND_POINTS_ACROSS) for array in arrays))
    columns = np.array([sample.to_numpy().ravel() for sample in samples], np.float32)
    return remove_local_effects(model, columns[:, _find_mapped_cells(model, columns)].T)


def _thin_grid(data: XarrayData, points_across: int) -> XarrayData:
    axes = [axis for axis in ("x", "y") if axis in data.dims]
    return data.thin({axis: math.ceil(data.sizes[axis] / points_across) for axis in axes})


def _find_mapped_cells(model: Model, columns: np.ndarray) -> np.ndarray:
    is_terrain = [variable.role == "terrain" for variable in model.variables]
    return ~np.isnan(columns[is_terrain] if any(is_terrain) else columns).all(axis=0)


def _is_training_dataset(model: Model, dataset: xr.Dataset) -> bool:
    if not {"x", "y"} <= set(dataset.indexes):
        raise InputError("dataset: it needs x and y coordinates.", code="not-georeferenced")
    sample = _thin_grid(dataset, SAMPLE_POINTS_ACROSS)
    x, y = np.meshgrid(sample["x"], sample["y"])
    elevations = sample["elevation"].to_numpy() if "elevation" in sample else np.empty(0)
    crs = dataset.rio.crs
    return is_training_area(model, x, y, crs.to_wkt() if crs else None, elevations)


def _recode_classes(array: xr.DataArray, variable: Variable) -> xr.DataArray:
    """Return `array` with the model's codes, if its attributes name its classes."""
    if not variable.classes or "class_names" not in array.attrs:
        return array
    classes = dict(zip(array.attrs["flag_values"], array.attrs["class_names"], strict=True))
    recoded = array
    for code, model_code in match_classes(variable.classes, classes).items():
        if code != model_code:
            recoded = recoded.where(array != code, model_code)
    return recoded


def _predict_block(model: Model, model_name: str | None, *blocks: np.ndarray) -> np.ndarray:
    stack = np.array(np.broadcast_arrays(*blocks), np.float32)
    columns = stack.reshape(len(blocks), -1)
    is_mapped = _find_mapped_cells(model, columns)
    scores = np.full(columns.shape[1], np.nan, np.float32)
    if is_mapped.any():
        scores[is_mapped] = model.predict(columns.compress(is_mapped, axis=1).T, model_name)
    return scores.reshape(stack.shape[1:])

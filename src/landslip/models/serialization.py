"""Saves and loads a `Model` as a directory of JSON and NumPy arrays. Loading executes no code.

A saved model is `model.json` and one `.npz` file for each component. The constants here, and the
`serialized_name` and field keys of `SERIALIZABLE_KINDS`, are its schema: add to it, but never
rename or remove. A key that an older file lacks takes the default of its dataclass field.
Format 2 adds a checksum and optional keys to format 1.
"""

import json
import zipfile
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from landslip.conditioning.factor import Variable
from landslip.errors import InputError
from landslip.models.applicability import Applicability, FeatureSpace, NeighbourIndex
from landslip.models.class_scores import ClassScorePredictor, FactorClasses
from landslip.models.compiled.packing import KINDS, pack, unpack
from landslip.models.compiled.predictor import Predictor
from landslip.models.curves import Curves
from landslip.models.default_predictor import DefaultPredictor, ExplainedPredictor, TreeInputs
from landslip.models.encoding import Encoding, LookupEncoder, MinMaxEncoder
from landslip.models.manifest import (
    Manifest,
    check_model_consistency,
    check_variable_order,
    compute_checksum,
)
from landslip.models.model import Model
from landslip.models.rbf_predictor import RBFPredictor

FORMAT_VERSION = 2
READ_ERRORS = (
    OSError,
    EOFError,
    ValueError,
    LookupError,
    TypeError,
    RecursionError,
    zipfile.BadZipFile,
    zlib.error,
)
MODEL_KINDS = (
    Applicability,
    ClassScorePredictor,
    Curves,
    DefaultPredictor,
    Encoding,
    ExplainedPredictor,
    FactorClasses,
    FeatureSpace,
    LookupEncoder,
    MinMaxEncoder,
    NeighbourIndex,
    RBFPredictor,
    TreeInputs,
)
SERIALIZABLE_KINDS = (*KINDS, *MODEL_KINDS)
VARIABLE_KEYS = ("name", "kind", "unit", "classes", "group", "rising", "role")
"""The stored attributes of a `Variable`."""
METADATA_KEYS = (
    "weights",
    "recommended",
    "ranges",
    "breaks",
    "stream_area",
    "cell_size",
    "response_evidence",
    "unselected_factors",
    "held_ranges",
    "neutral_factors",
    "extent",
    "runout_modes",
)
"""The attributes of a `Model` that are stored as JSON values without conversion."""
COMPONENT_NAMES = (
    "encoding",
    "uncertainty",
    "applicability",
)
"""The attributes of a `Model` that are None or an instance of `SERIALIZABLE_KINDS`."""


def select_serializable_models(model: Model) -> Model | None:
    """Return `model` without the members that cannot be saved and the models that use them.

    Returns None if the recommended model is one of those.
    """
    members = {name: member for name, member in model.members.items() if _can_serialize(member)}
    model_members = {
        name: member_names
        for name, member_names in model.model_members.items()
        if set(member_names) <= set(members)
    }
    if model.recommended not in model_members:
        return None
    return replace(
        model,
        members=members,
        model_members=model_members,
        weights={name: weight for name, weight in model.weights.items() if name in members},
        breaks={name: breaks for name, breaks in model.breaks.items() if name in model_members},
    )


def save_model(model: Model, directory: Path) -> None:
    """Write `model` into `directory`, which is created if necessary."""
    components = {name: getattr(model, name) for name in COMPONENT_NAMES}
    for index, member in enumerate(model.members.values()):
        components[f"member-{index}"] = member

    directory.mkdir(parents=True, exist_ok=True)
    descriptions = {}
    arrays = {}
    for name, component in components.items():
        if component is not None:
            descriptions[name], arrays[name] = pack(component)
            np.savez(directory / f"{name}.npz", allow_pickle=False, **arrays[name])
    manifest = {
        "format": FORMAT_VERSION,
        "variables": [_serialize_variable(variable) for variable in model.variables],
        "members": list(model.members),
        "line_up": model.model_members,
        **{key: getattr(model, key) for key in METADATA_KEYS},
        "parts": descriptions,
    }
    manifest["checksum"] = compute_checksum(manifest, arrays)
    (directory / "model.json").write_text(json.dumps(manifest, indent=1), encoding="utf-8")


def load_model(path: Path | str) -> Model:
    """Load the model that a run saved. Loading executes no code from the files.

    Args:
        path: The run's output directory, or its `model` subdirectory.

    Returns:
        The model. `model.predict(x)` gives the susceptibility for each row of a float32 array
        whose columns are the raw factor values of `model.variables`, in that order.

    Raises:
        InputError: The files are missing, corrupt or edited, or are in a newer format.
    """
    directory = Path(path)
    if (directory / "model" / "model.json").is_file():
        directory /= "model"
    try:
        manifest = json.loads((directory / "model.json").read_text(encoding="utf-8"))
        if manifest["format"] > FORMAT_VERSION:
            raise InputError(
                f"{directory}: the model has format {manifest['format']}, and this release reads "
                f"formats up to {FORMAT_VERSION}. Upgrade landslip.",
                code="model-format-too-new",
            )
        return _deserialize_model(manifest, directory)
    except InputError:
        raise
    except ValidationError as error:
        first_error = error.errors()[0]
        problem = f"{'.'.join(map(str, first_error['loc']))}: {first_error['msg']}"
    except READ_ERRORS as error:
        problem = str(error)
    raise InputError(
        f"{directory}: cannot load a landslip model ({problem}). Pass the unmodified `model` "
        "directory of a completed run, or run the study again.",
        code="model-unreadable",
    )


def _can_serialize(predictor: Predictor) -> bool:
    """Return whether `predictor`, which a custom estimator may supply, could be loaded again."""
    try:
        unpack(*pack(predictor), SERIALIZABLE_KINDS)
    except (TypeError, ValueError):
        return False
    return True


def _deserialize_model(manifest: dict[str, Any], directory: Path) -> Model:
    Manifest.model_validate_json(json.dumps(manifest), strict=True)
    arrays = {}
    for name in manifest["parts"]:
        with np.load(directory / f"{name}.npz", allow_pickle=False) as archive:
            arrays[name] = dict(archive)
    has_checksum = manifest["format"] > 1 or "checksum" in manifest
    if has_checksum and manifest.get("checksum") != compute_checksum(manifest, arrays):
        raise InputError(
            f"{directory}: model.json or an .npz file was modified after the model was saved "
            "(checksum mismatch). Restore the files, or change the study and run it again.",
            code="model-modified",
        )

    components = {
        name: unpack(description, arrays[name], SERIALIZABLE_KINDS)
        for name, description in manifest["parts"].items()
    }
    attributes: dict[str, Any] = {"encoding": None}
    attributes |= {name: components[name] for name in COMPONENT_NAMES if name in components}
    attributes |= {key: manifest[key] for key in METADATA_KEYS if key in manifest}
    model = Model(
        variables=tuple(_deserialize_variable(entry) for entry in manifest["variables"]),
        members={
            name: components[f"member-{index}"] for index, name in enumerate(manifest["members"])
        },
        model_members={name: tuple(members) for name, members in manifest["line_up"].items()},
        **attributes,
    )
    if not has_checksum:
        check_variable_order(model)
        check_model_consistency(model)
    return model


def _serialize_variable(variable: Variable) -> dict[str, Any]:
    return {key: getattr(variable, key) for key in VARIABLE_KEYS}


def _deserialize_variable(entry: dict[str, Any]) -> Variable:
    attributes = {key: entry[key] for key in VARIABLE_KEYS if key in entry}
    attributes["classes"] = {int(code): name for code, name in entry["classes"].items()}
    return Variable(**attributes)

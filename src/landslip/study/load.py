"""Load a study from TOML or a mapping, and report every invalid key."""

import re
import tomllib
import unicodedata
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, get_args, get_origin

from pydantic import BaseModel, ValidationError

from landslip.errors import Diagnostic, InputError, format_suggestion
from landslip.study.presets import PRESETS
from landslip.study.schema import Study

StudyLike = Study | Mapping[str, Any] | Path | str
KeyPath = tuple[str, ...]
MAX_FILE_BYTES = 2**20
MAX_NESTING_DEPTH = 16
# tomllib takes quadratic time and memory on a dotted key, so a long one is rejected beforehand.
_LONG_DOTTED_KEY = re.compile(r"""(?:\.[ \t]*(?:[\w-]+|"[^"\n]*"|'[^'\n]*')[ \t]*){100}""")
_CONFUSABLE_CHARACTER = re.compile(r"[^\S \t\r\n]|[\u200b\ufeff“”‘’„«»＝，]")


def load_study(study: StudyLike) -> Study:
    """Read a study, apply its preset and validate each key. No input file is opened.

    Args:
        study: The path of a TOML file or of a directory that contains `study.toml`, a dict with
            the same keys, or a `Study`. Relative paths are resolved against the file's directory,
            or for a dict against the working directory. A `Study` holds only paths: pass a dict
            with DataArrays or GeoDataFrames directly to `run`, `check` or another command.

    Returns:
        The `Study`, with absolute paths.

    Raises:
        InputError: The file is unreadable, or keys are unknown, missing or invalid. The error
            lists every such key.
    """
    if isinstance(study, Study):
        study = study.model_dump(exclude_unset=True)
    if isinstance(study, Mapping):
        return _validate_study(dict(study), Path(), "study")
    path = Path(study)
    if path.is_dir():
        path /= "study.toml"
    return _validate_study(_read_toml(path), path.parent, str(path))


def is_in_memory(value: Any) -> bool:
    """Return whether `value` is an xarray or GeoPandas object, without importing those."""
    return hasattr(type(value), "dims") or hasattr(type(value), "total_bounds")


def iter_in_memory_keys(value: Any, key_path: KeyPath = ()) -> Iterator[KeyPath]:
    """Yield the key of each in-memory source in `value`, a study dict or a part of one."""
    if is_in_memory(value):  # A Dataset is also a Mapping.
        yield key_path
    elif isinstance(value, Mapping | list) and len(key_path) <= MAX_NESTING_DEPTH:
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from iter_in_memory_keys(item, (*key_path, str(key)))


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(
                f"{path}: the file exceeds the 1 MiB limit for a study. Pass the .toml file.",
                code="study-too-large",
            )
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(
            f"{path}: {error.strerror}. Check the path, or create a study with `landslip init`.",
            code="study-unreadable",
        ) from None
    except UnicodeDecodeError:
        raise InputError(
            f"{path}: the encoding is not UTF-8. Save the study file as UTF-8.",
            code="invalid-encoding",
        ) from None
    if _LONG_DOTTED_KEY.search(text):
        raise _make_nesting_error(str(path))
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise _make_nesting_error(str(path)) from None
    except ValueError as error:  # A syntax error, or an integer too long to convert.
        raise InputError(
            f"{path}: invalid TOML: {error}. {_suggest_syntax_fix(text, str(error))}",
            code="invalid-toml",
        ) from None


def _suggest_syntax_fix(text: str, error_message: str) -> str:
    """Return the remedy for the line of `text` that `error_message` cites."""
    line_number = re.search(r"at line (\d+)", error_message)
    line = text.split("\n")[int(line_number[1]) - 1 if line_number else -1]
    if match := _CONFUSABLE_CHARACTER.search(line):
        character = f"U+{ord(match[0]):04X} ({unicodedata.name(match[0], 'control').lower()})"
        return f"The line contains {character}. Type it again in a plain-text editor."
    if "\\" in line:
        return "A backslash in double quotes starts an escape. Write paths with /."
    return 'Put text in straight quotes ("dem.tif"), and write each key and table once.'


def _make_nesting_error(study_name: str) -> InputError:
    return InputError(
        f"{study_name}: tables or lists are nested more than {MAX_NESTING_DEPTH} deep, which no "
        "key accepts. Check that this is the study file.",
        code="study-too-deep",
    )


def _is_nested_deeper(value: Any, max_depth: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    children = value.values() if isinstance(value, dict) else value
    return max_depth == 0 or any(_is_nested_deeper(child, max_depth - 1) for child in children)


def _validate_study(values: dict[str, Any], base_directory: Path, study_name: str) -> Study:
    if _is_nested_deeper(values, MAX_NESTING_DEPTH):
        raise _make_nesting_error(study_name)
    in_memory_problems = [
        f"{study_name}: {'.'.join(key_path)}: a `Study` holds only paths, not in-memory data. Pass "
        "the dict itself to `run`, `check` or another command."
        for key_path in iter_in_memory_keys(values)
    ]
    if in_memory_problems:
        raise InputError(*in_memory_problems, code="source-in-memory")
    preset = PRESETS.get(str(values.get("preset")))
    if preset:
        values["method"] = _merge_recursively(preset, values.get("method", {}))
    try:
        return Study.model_validate(values, context={"base_directory": base_directory})
    except ValidationError as error:
        raise InputError(*_convert_validation_error(error, values, study_name)) from None


def _merge_recursively(defaults: Any, overrides: Any) -> Any:
    if not (isinstance(defaults, dict) and isinstance(overrides, dict)):
        return overrides
    return defaults | {
        key: _merge_recursively(defaults.get(key), value) for key, value in overrides.items()
    }


def _convert_validation_error(
    error: ValidationError, values: dict[str, Any], study_name: str
) -> Iterator[Diagnostic]:
    """Yield one error per key. Pydantic reports one per member of a union type."""
    problems: dict[KeyPath, tuple[str, str]] = {}
    for details in error.errors():
        key_path = _get_key_path(details["loc"], values)
        value = details["input"]
        if details["type"] == "extra_forbidden":
            suggestion = format_suggestion(key_path[-1], _list_valid_keys(key_path[:-1]))
            problems[key_path] = ("unknown-key", f"unknown key. {suggestion}")
        elif details["type"] == "missing":
            missing_key_path = (*key_path, str(details["loc"][-1]))
            problems[missing_key_path] = ("missing-key", "this key is required. Add it.")
        elif details["type"] == "literal_error" and isinstance(value, str):
            choices = re.findall("'(.*?)'", details["ctx"]["expected"])
            suggestion = format_suggestion(value, choices)
            problems[key_path] = ("unknown-value", f"unknown value '{value}'. {suggestion}")
        else:
            message = re.sub("^Value error, | for <class.*| or instance of .*", "", details["msg"])
            problem = ("invalid-value", f"{message} (got {value!r:.60}).")
            # A validator's own message is more specific than a type error of another union member.
            if details["type"] == "value_error" or key_path not in problems:
                problems[key_path] = problem

    for key_path, (code, message) in problems.items():
        has_nested_problem = any(
            other != key_path and other[: len(key_path)] == key_path for other in problems
        )
        if not has_nested_problem:
            yield Diagnostic(f"{study_name}: {'.'.join(key_path)}: {message}", code, "error")


def _get_key_path(location: tuple[int | str, ...], values: Any) -> KeyPath:
    """Return the parts of `location` that are keys in `values`, omitting union member names."""
    keys = []
    for part in location:
        if isinstance(values, dict) and part in values:
            keys.append(str(part))
            values = values[part]
    return tuple(keys)


def _list_valid_keys(key_path: KeyPath) -> list[str]:
    """Return the keys that the table at `key_path` accepts."""
    model: type[BaseModel] = Study
    remaining_keys = iter(key_path)
    for key in remaining_keys:
        types = list(_iter_nested_types(model.model_fields[key].annotation))
        if any(get_origin(nested) is dict for nested in types):
            next(remaining_keys, None)  # Skip the user-defined name or year.
        model = next(nested for nested in types if _is_model_class(nested))
    return list(model.model_fields)


def _iter_nested_types(annotation: Any) -> Iterator[Any]:
    yield annotation
    for argument in get_args(annotation):
        yield from _iter_nested_types(argument)


def _is_model_class(annotation: Any) -> bool:
    return isinstance(annotation, type) and issubclass(annotation, BaseModel)

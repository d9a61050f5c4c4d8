"""A study under construction, and its TOML text."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from landslip.io.tabular.names import split_words
from landslip.scaffold.scan import DatasetInfo, DatasetKind

HEADER_COMMENT = """\
# A landslip study, drafted from the files in this directory. Paths are relative to it.
# Review each line marked "guess", then run:
#   landslip check study.toml
#   landslip run study.toml --out results"""
MISSING_TABLE_COMMENTS = {
    "area": ("No DEM was recognised. A run needs one:", 'dem = "dem.tif"'),
    "inventory": (
        "No inventory was recognised. Without one, the map is unvalidated:",
        'path = "landslides.shp"',
    ),
}
"""For a table that the draft lacks: an explanation, and an example line."""
OPTIONAL_KEY_COMMENTS = {
    "area": {"cell_size": "30  # metres; default: the DEM's cell size"},
    "inventory": {"surveyed": '"mapped.gpkg"  # the area that was searched for landslides'},
    "landuse": {
        "settlement": "[6]  # the built-up classes",
        "forest": "[1]  # the classes whose loss raises susceptibility",
    },
}


class InferredValue(NamedTuple):
    value: Any
    reason: str = ""
    """Written as a comment after the value."""


@dataclass
class StudyDraft:
    """The tables inferred so far, and the datasets that have no role."""

    directory: Path
    unassigned: list[DatasetInfo]
    tables: dict[str, dict[str, InferredValue]] = field(default_factory=dict)
    excluded: list[tuple[DatasetInfo, str]] = field(default_factory=list)
    """Each excluded dataset, with the reason."""

    def normalise_name(self, dataset: DatasetInfo) -> str:
        """Return the name of `dataset` as lower-case words without accents: "land use 2020".

        A name without letters is prefixed with that of its subdirectory.
        """
        name = dataset.source.layer or dataset.path.stem
        if not re.search(r"[^\W\d_]", name) and dataset.path.parent != self.directory:
            name = f"{dataset.path.parent.name} {name}"
        return " ".join(split_words(name))

    def is_name_match(self, dataset: DatasetInfo, pattern: str) -> bool:
        return bool(re.search(pattern, self.normalise_name(dataset)))

    def find_unassigned(self, *kinds: DatasetKind, pattern: str = "") -> list[DatasetInfo]:
        """Return the unassigned datasets of `kinds` (default: any) whose name matches `pattern`."""
        return [
            dataset
            for dataset in self.unassigned
            if (not kinds or dataset.kind in kinds) and self.is_name_match(dataset, pattern)
        ]

    def mark_assigned(self, datasets: list[DatasetInfo]) -> None:
        self.unassigned = [dataset for dataset in self.unassigned if dataset not in datasets]

    def exclude_datasets(self, datasets: list[DatasetInfo], reason: str) -> None:
        self.mark_assigned(datasets)
        self.excluded += [(dataset, reason) for dataset in datasets]

    def get_relative_path(self, dataset: DatasetInfo) -> str:
        return dataset.path.relative_to(self.directory).as_posix()

    def get_source_keys(self, dataset: DatasetInfo) -> dict[str, str]:
        """Return the `path` of `dataset`, and its `layer` if it has one."""
        keys = {"path": self.get_relative_path(dataset)}
        if dataset.source.layer:
            keys["layer"] = dataset.source.layer
        return keys


def format_study(draft: StudyDraft) -> str:
    """Return `draft` as commented TOML."""
    return "\n".join(_iter_lines(draft)) + "\n"


def _iter_lines(draft: StudyDraft) -> Iterator[str]:
    yield HEADER_COMMENT
    for table, (explanation, example) in MISSING_TABLE_COMMENTS.items():
        if table not in draft.tables:
            yield f"\n# {explanation}\n# [{table}]\n# {example}"
    for table, keys in draft.tables.items():
        yield f"\n[{table}]"
        for key, (value, reason) in keys.items():
            line = f"{key} = {_format_value(value)}"
            if reason:
                line += "  " + _format_comment(f"guess: {reason}")
            yield line
        for key, example in OPTIONAL_KEY_COMMENTS.get(table, {}).items():
            if key not in keys:
                yield f"# {key} = {example}"
    if draft.excluded:
        yield "\n# Excluded datasets. To use one, add a [factors.NAME] table with path and kind."
    for dataset, reason in draft.excluded:
        yield _format_comment(f"{', '.join(draft.get_source_keys(dataset).values())}: {reason}")


def _format_value(value: object) -> str:
    if not isinstance(value, dict):
        # JSON strings and lists are valid TOML, except that TOML also requires DEL to be escaped.
        return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
    if list(value) == ["path"]:
        return _format_value(value["path"])
    return "{ " + ", ".join(f"{key} = {_format_value(item)}" for key, item in value.items()) + " }"


def _format_comment(text: str) -> str:
    return "# " + re.sub(r"[\x00-\x1f\x7f]", " ", text)

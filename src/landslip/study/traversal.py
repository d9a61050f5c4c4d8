"""The input files that a study names."""

from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel

from landslip.study.schema import ScenarioSpec
from landslip.study.source import Source


def iter_sources(value: Any) -> Iterator[Source]:
    """Yield every file source in `value`, a study or a part of one."""
    if isinstance(value, Source):
        yield value
    elif hasattr(value, "get_sources_by_date"):
        value = value.get_sources_by_date()
    elif isinstance(value, ScenarioSpec):
        yield from (Source(path=path) for path in value.list_climate_paths())
    if isinstance(value, BaseModel):
        value = dict(value)
    if isinstance(value, dict):
        for part in value.values():
            yield from iter_sources(part)

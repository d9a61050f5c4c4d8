"""References to input files, and the base class of every table of the study file.

Attribute docstrings are published in docs/study-file.md.
"""

import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    PositiveFloat,
    ValidationInfo,
    model_validator,
)


class StrictModel(BaseModel):
    """An immutable table of the study file that rejects unknown keys."""

    # Not `use_attribute_docstrings`, which inspects every loaded module at import.
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


def _resolve_path(path: Path, info: ValidationInfo) -> Path:
    if re.search(r"[\x00-\x1f]", str(path)):
        raise ValueError(
            "the path contains a control character, because a backslash in double quotes starts "
            "an escape such as \\t. Write paths with /"
        )
    base_directory = (info.context or {}).get("base_directory", Path())
    return (base_directory / Path(str(path).replace("\\", "/")).expanduser()).absolute()


def _validate_encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise ValueError('unknown encoding. Use a name such as "cp1252" or "gbk"') from None
    return name


InputPath = Annotated[Path, AfterValidator(_resolve_path)]
InputPaths = InputPath | Annotated[list[InputPath], Field(min_length=1)]
CoercedString = Annotated[str, Field(coerce_numbers_to_str=True)]
"""Accepts an unquoted number, such as an EPSG code or a column named after a year."""


class ReadOptions(StrictModel):
    """The options that control how any input file is read."""

    crs: CoercedString | None = None
    """The file's coordinate reference system, such as `"EPSG:4326"`, if it has none or a wrong
    one."""
    nodata: Annotated[float, Field(allow_inf_nan=True)] | None = None
    """A nodata value, in addition to any that the file declares."""
    scale: PositiveFloat | None = None
    """The multiplier of a raster's stored values, or of a `field`. For gauges it gives mm per
    reading, and overrides any unit in the headings."""
    offset: float | None = None
    """The value added after `scale` is applied."""
    layer: CoercedString | None = None
    """The layer of a GeoPackage or archive, or the worksheet of a workbook."""
    band: int | str | None = None
    """The band of a raster, by number (from 1) or by name."""
    where: str | None = None
    """An SQL condition that selects features or rows, such as `"type = 'shallow'"`."""
    field: CoercedString | None = None
    """The column that contains the values."""
    x: str | None = None
    """A table's easting or longitude column, or the column with both coordinates, if its name is
    not recognised."""
    y: str | None = None
    """A table's northing or latitude column, if its name is not recognised."""
    decimal: Literal[".", ","] | None = None
    """A table's decimal separator, if numbers such as `1,234` are ambiguous."""
    day_first: bool | None = None
    """`true` reads an ambiguous date such as 01/02/2024 as 1 February, and `false` as 2 January."""
    encoding: Annotated[str, AfterValidator(_validate_encoding)] | None = None
    """The text encoding of a CSV, dBASE file or Shapefile, such as `"cp1252"` or `"gbk"`.
    Default: declared by the file, or detected."""
    dash: Literal["zero", "missing"] | None = None
    """What a dash means in a gauge table: no rain, or no observation."""
    location: tuple[float, float] | None = None
    """The `[x, y]` or `[longitude, latitude]` of a table of one gauge that has no coordinates."""
    bands: dict[str, int | str] | list[str] | None = None
    """An image's bands, if the file does not name them: `{ red = 3, nir = 4 }`, or a list of names
    in band order. The names are `blue`, `green`, `red`, `nir`, `swir1` and `swir2`."""


class Source(ReadOptions):
    """An input file and its read options. A path alone is short for `{ path = ... }`."""

    path: InputPaths
    """The file, or a list of tiles."""

    @model_validator(mode="before")
    @classmethod
    def _expand_path_shorthand(cls, value: Any) -> Any:
        return {"path": value} if isinstance(value, str | Path | list) else value

    @property
    def paths(self) -> list[Path]:
        return self.path if isinstance(self.path, list) else [self.path]

    @property
    def name(self) -> str:
        """The file name for messages."""
        first_path, *other_paths = self.paths
        return f"{first_path.name} and {len(other_paths)} more" if other_paths else first_path.name


class Dem(Source):
    """A digital elevation model, with its read options.

    Args:
        path: The raster file, or a list of tiles.
        height_unit: "m", "ft" or "us-ft", if the file does not declare its elevation unit.
        **options: Any field of `ReadOptions`, such as `crs` or `nodata`.
    """

    height_unit: Literal["m", "ft", "us-ft"] | None = None
    """The elevation unit, if the file does not declare it."""

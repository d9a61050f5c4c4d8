"""Scene metadata: the file, calibration and cloud masks of each band."""

import datetime
from dataclasses import dataclass
from typing import Literal, NamedTuple

from landslip.io.archives import DataFile

MAX_METADATA_BYTES = 64 * 2**20
COMMON_BAND_NAMES = ("blue", "green", "red", "nir", "swir1", "swir2")
"""The bands that every supported sensor has, by ascending wavelength."""

SENSOR_BANDS = {
    "TM": dict(zip(("B1", "B2", "B3", "B4", "B5", "B7"), COMMON_BAND_NAMES, strict=True)),
    "OLI": dict(zip(("B2", "B3", "B4", "B5", "B6", "B7"), COMMON_BAND_NAMES, strict=True)),
    "MSI": dict(zip(("B2", "B3", "B4", "B8", "B11", "B12"), COMMON_BAND_NAMES, strict=True)),
}
"""For each sensor, the common name of each band identifier."""

CloudMaskFormat = Literal["QA_PIXEL", "BQA", "PRE_COLLECTION_BQA", "SCL", "QA60", "CLASSI", "GML"]


class Channel(NamedTuple):
    """One band of one file. Reflectance is `scale * value + offset`."""

    file: DataFile
    band: int = 1
    scale: float | None = None
    """If None, the file's scale and offset apply."""
    offset: float = 0.0
    fill_value: float | None = None


class CloudMask(NamedTuple):
    format: CloudMaskFormat
    channel: Channel


@dataclass(frozen=True)
class Scene:
    name: str
    channels: dict[str, Channel]
    """Keyed by common band name if that is known, otherwise by the name in the file."""
    cloud_masks: tuple[CloudMask, ...] = ()
    date: datetime.date | None = None
    is_calibrated: bool = True
    """Whether the conversion of stored values to reflectance is known."""

"""Read Landsat 4 to 9 products from their MTL file: any collection, Level 1 or 2."""

import datetime
import math
import re
from xml.etree import ElementTree

from landslip.errors import InputError
from landslip.io.archives import DataFile
from landslip.io.scenes.scene import (
    MAX_METADATA_BYTES,
    SENSOR_BANDS,
    Channel,
    CloudMask,
    CloudMaskFormat,
    Scene,
)

METADATA_PATTERN = re.compile(r".*MTL\.(txt|xml)", re.IGNORECASE)

SOLAR_IRRADIANCE = {
    4: (1983, 1795, 1539, 1028, 219.8, 83.49),
    5: (1983, 1796, 1536, 1031, 220.0, 83.44),
    7: (1997, 1812, 1533, 1039, 230.8, 84.90),
}
"""By satellite number and common band, in W/m²/µm (Chander, Markham and Helder 2009)."""

ORBIT_ECCENTRICITY = 0.01672
ORBIT_DEGREES_PER_DAY = 0.9856
PERIHELION_DAY_OF_YEAR = 4

_PRE_2012_KEY_REPLACEMENTS = {
    r"\bLMAX_BAND": "RADIANCE_MAXIMUM_BAND_",
    r"\bLMIN_BAND": "RADIANCE_MINIMUM_BAND_",
    r"\bQCAL(MAX|MIN)_BAND": r"QUANTIZE_CAL_\1_BAND_",
    r"\bBAND(\d+)_FILE_NAME": r"FILE_NAME_BAND_\1",
    r"\bACQUISITION_DATE": "DATE_ACQUIRED",
}


def read_product(metadata_file: DataFile, files: list[DataFile]) -> Scene:
    """Return the scene that `metadata_file` describes, with the bands that are among `files`."""
    try:
        return _build_scene(metadata_file, {file.base_name.lower(): file for file in files})
    except InputError:
        raise
    except (KeyError, ValueError, ZeroDivisionError, ElementTree.ParseError) as error:
        raise InputError(
            f"{metadata_file.name}: a value is missing or invalid ({error}). Download it again.",
            code="invalid-scene-metadata",
        ) from None


def _build_scene(metadata_file: DataFile, files_by_name: dict[str, DataFile]) -> Scene:
    content = metadata_file.read_bytes(MAX_METADATA_BYTES)
    if metadata_file.suffix == ".xml":
        metadata = _parse_mtl_xml(content)
    else:
        metadata = _parse_mtl(content.decode("latin-1"))

    def find_file(key: str) -> DataFile | None:
        return files_by_name.get(metadata.get(key, "").lower())

    sensor = "OLI" if "OLI" in metadata["SENSOR_ID"] else "TM"
    if sensor not in metadata["SENSOR_ID"]:
        raise InputError(
            f"{metadata_file.name}: the sensor {metadata['SENSOR_ID']} is not supported. Use a "
            "TM, ETM+ or OLI scene.",
            code="unsupported-sensor",
        )
    date = datetime.date.fromisoformat(metadata["DATE_ACQUIRED"])

    channels = {}
    for band_index, (band_id, band_name) in enumerate(SENSOR_BANDS[sensor].items()):
        band_number = band_id.removeprefix("B")
        if file := find_file(f"FILE_NAME_BAND_{band_number}"):
            scale, offset = _compute_calibration(metadata, band_number, band_index, date)
            channels[band_name] = Channel(file, scale=scale, offset=offset, fill_value=0)

    mask_formats: dict[str, CloudMaskFormat] = {
        "FILE_NAME_QUALITY_L1_PIXEL": "QA_PIXEL",
        "FILE_NAME_BAND_QUALITY": (
            "BQA" if "COLLECTION_NUMBER" in metadata else "PRE_COLLECTION_BQA"
        ),
    }
    cloud_masks = tuple(
        CloudMask(mask_format, Channel(file))
        for key, mask_format in mask_formats.items()
        if (file := find_file(key))
    )
    name = metadata_file.base_name[: -len("_MTL.txt")] or metadata_file.base_name
    return Scene(name, channels, cloud_masks, date)


def _parse_mtl(text: str) -> dict[str, str]:
    if "GROUP = LEVEL2_" in text:
        # A Level-2 file repeats its keys for the Level-1 product that it was derived from.
        text = re.sub(r"(?s)\bGROUP = (LEVEL1_\w+).*?END_GROUP = \1", "", text)
    for pattern, replacement in _PRE_2012_KEY_REPLACEMENTS.items():
        text = re.sub(pattern, replacement, text)
    return dict(re.findall(r'^[ \t]*(\w+) *= *"?([^"\r\n]*?)"? *\r?$', text, re.MULTILINE))


def _parse_mtl_xml(content: bytes) -> dict[str, str]:
    groups = list(ElementTree.fromstring(content))
    if any(group.tag.startswith("LEVEL2_") for group in groups):
        groups = [group for group in groups if not group.tag.startswith("LEVEL1_")]
    return {node.tag: (node.text or "").strip() for group in groups for node in group}


def _compute_calibration(
    metadata: dict[str, str], band_number: str, band_index: int, date: datetime.date
) -> tuple[float, float]:
    """Return the scale and offset to surface (Level 2) or top-of-atmosphere reflectance."""

    def get_value(key: str) -> float:
        return float(metadata[f"{key}_BAND_{band_number}"])

    if metadata.get("PROCESSING_LEVEL", "").startswith("L2"):
        return get_value("REFLECTANCE_MULT"), get_value("REFLECTANCE_ADD")
    cos_zenith = math.sin(math.radians(float(metadata["SUN_ELEVATION"])))
    if f"REFLECTANCE_MULT_BAND_{band_number}" in metadata:
        return get_value("REFLECTANCE_MULT") / cos_zenith, get_value("REFLECTANCE_ADD") / cos_zenith

    # Derive the gain from the ranges: these files round RADIANCE_MULT to as few as two digits.
    min_radiance = get_value("RADIANCE_MINIMUM")
    min_dn = get_value("QUANTIZE_CAL_MIN")
    gain = (get_value("RADIANCE_MAXIMUM") - min_radiance) / (get_value("QUANTIZE_CAL_MAX") - min_dn)
    orbit_angle = ORBIT_DEGREES_PER_DAY * (date.timetuple().tm_yday - PERIHELION_DAY_OF_YEAR)
    sun_distance_au = 1 - ORBIT_ECCENTRICITY * math.cos(math.radians(orbit_angle))
    satellite_number = int(metadata["SPACECRAFT_ID"][-1:])
    irradiance = SOLAR_IRRADIANCE[satellite_number][band_index]
    reflectance_per_radiance = math.pi * sun_distance_au**2 / (irradiance * cos_zenith)
    bias = min_radiance - gain * min_dn
    return gain * reflectance_per_radiance, bias * reflectance_per_radiance

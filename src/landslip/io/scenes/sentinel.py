"""Read Sentinel-2 products in the SAFE format, Levels 1C and 2A."""

import datetime
import re
from xml.etree import ElementTree

import numpy as np
import shapely

from landslip.errors import InputError
from landslip.io.archives import DataFile
from landslip.io.scenes.scene import MAX_METADATA_BYTES, SENSOR_BANDS, Channel, CloudMask, Scene

METADATA_PATTERN = re.compile(r"MTD_MSIL(1C|2A)\.xml", re.IGNORECASE)

BAND_IDS = ("B1", "B2", "B3", "B4", "B5", "B6", "B7", "B8", "B8A", "B9", "B10", "B11", "B12")
ATMOSPHERIC_BAND_IDS = ("B1", "B9", "B10")
"""The 60 m bands for atmospheric correction, which are not read."""


def read_product(metadata_file: DataFile, files: list[DataFile]) -> Scene:
    """Return the scene that `metadata_file` describes, with the bands that are among `files`."""
    root = _parse_xml(metadata_file)
    try:
        # Early Level-2A files prefix the tags with L2A_.
        metadata = {node.tag.removeprefix("L2A_"): node.text or "" for node in root.iter()}
        quantification = float(
            metadata.get("BOA_QUANTIFICATION_VALUE") or metadata["QUANTIFICATION_VALUE"]
        )
        date = datetime.date.fromisoformat(metadata["PRODUCT_START_TIME"].strip()[:10])
        offsets = {
            BAND_IDS[int(node.attrib["band_id"])]: float(node.text or "") / quantification
            for node in [*root.iter("BOA_ADD_OFFSET"), *root.iter("RADIO_ADD_OFFSET")]
        }
    except (LookupError, ValueError, ZeroDivisionError) as error:
        raise InputError(
            f"{metadata_file.full_path}: a value is missing or invalid ({error}). "
            "Download it again.",
            code="invalid-scene-metadata",
        ) from None

    image_files = [file for file in files if "QI_DATA" not in file.full_path.parts]
    channels = {}
    for band_id in BAND_IDS:
        if band_id in ATMOSPHERIC_BAND_IDS:
            continue
        if file := _find_finest_file(image_files, f"B0?{band_id.removeprefix('B')}"):
            channels[SENSOR_BANDS["MSI"].get(band_id, band_id)] = Channel(
                file, scale=1 / quantification, offset=offsets.get(band_id, 0), fill_value=0
            )
    if "nir" not in channels and "B8A" in channels:
        channels["nir"] = channels.pop("B8A")
    return Scene(metadata_file.full_path.parent.name, channels, _find_cloud_masks(files), date)


def read_cloud_polygons(file: DataFile) -> list[shapely.Polygon]:
    """Return the polygons of a GML cloud mask (Level 1C before 2022), in the CRS of the bands."""
    polygons = []
    for ring in _parse_xml(file).iterfind(".//{*}exterior//{*}posList"):
        coordinates = np.array((ring.text or "").split(), float)
        dimension_count = int(ring.get("srsDimension", 2))
        polygons.append(shapely.Polygon(coordinates.reshape(-1, dimension_count)))
    return polygons


def _find_cloud_masks(files: list[DataFile]) -> tuple[CloudMask, ...]:
    if file := _find_finest_file(files, "SCL"):
        return (CloudMask("SCL", Channel(file)),)
    if file := _find_finest_file(files, "CLASSI_B00"):
        opaque = CloudMask("CLASSI", Channel(file, band=1))
        cirrus = CloudMask("CLASSI", Channel(file, band=2))
        return opaque, cirrus
    return tuple(
        CloudMask("GML", Channel(file)) for file in files if file.base_name == "MSK_CLOUDS_B00.gml"
    )


def _find_finest_file(files: list[DataFile], label_pattern: str) -> DataFile | None:
    """Return the match for `label_pattern` with the finest resolution: _10m sorts before _20m."""
    pattern = re.compile(rf"(.*_)?{label_pattern}(_\d0m)?\.(jp2|tiff?)", re.IGNORECASE)
    matches = [file for file in files if pattern.fullmatch(file.base_name)]
    return min(matches, key=lambda file: file.base_name, default=None)


def _parse_xml(file: DataFile) -> ElementTree.Element:
    try:
        return ElementTree.fromstring(file.read_bytes(MAX_METADATA_BYTES))
    except ElementTree.ParseError as error:
        raise InputError(
            f"{file.full_path}: invalid XML ({error}). Download it again.",
            code="invalid-scene-metadata",
        ) from None

"""Read scenes without product metadata: a multi-band raster, or one file for each band."""

import re
import warnings
from typing import NamedTuple

import numpy as np
from rasterio.errors import NotGeoreferencedWarning
from rasterio.windows import Window

from landslip.diagnostics import Diagnostics
from landslip.errors import InputError, format_suggestion
from landslip.io.archives import DataFile
from landslip.io.files import list_dataset_files
from landslip.io.raster_dataset import open_raster_file
from landslip.io.scenes.band_names import (
    MASK_FORMATS,
    infer_sensor,
    parse_acquisition_date,
    parse_band_label,
)
from landslip.io.scenes.scene import COMMON_BAND_NAMES, SENSOR_BANDS, Channel, CloudMask, Scene
from landslip.study.source import Source

FIXED_CALIBRATIONS = {
    r"SR_B\d": ("Landsat Collection 2 surface reflectance", 0.0000275, -0.2),
    r"L[CO]0[89]_L1.*_B\d\b": ("Landsat 8 or 9 Level 1", 0.00002, -0.1),
}
"""Product name, scale and offset by band-name pattern, for products in which they never vary."""

MIN_LANDSAT_DN = 5000
"""Zero reflectance is stored as this digital number or more. Rescaled copies are below it."""


class BandInfo(NamedTuple):
    channel: Channel
    name: str
    """The band description, or the file stem of a single-band file."""
    label: str | None
    """The result of `parse_band_label`, or the user's name for the band."""
    has_scale: bool
    """Whether the file declares a scale or an offset, which is applied on reading."""


def list_bands(file: DataFile) -> list[BandInfo]:
    """Describe each band of `file` from its header."""
    if file.member is None:
        # Called for its checks: it rejects a missing file and one that refers to a remote source.
        list_dataset_files(file.path)
    with (
        warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning),
        open_raster_file(file) as dataset,
    ):
        has_scale = set(dataset.scales) != {1} or any(dataset.offsets)
        descriptions = dataset.descriptions
    bands = [
        BandInfo(
            channel=Channel(file, number),
            name=description or f"band {number}",
            label=parse_band_label(description or ""),
            has_scale=has_scale,
        )
        for number, description in enumerate(descriptions, 1)
    ]
    if not bands:
        raise InputError(
            f"{file.full_path}: contains subdatasets instead of bands. Export it as a GeoTIFF.",
            code="ambiguous-raster",
        )
    if len(bands) > 1:
        return bands
    stem = file.full_path.stem
    label = parse_band_label(stem, is_file_name=True) or bands[0].label
    return [bands[0]._replace(name=stem, label=label)]


def build_generic_scene(bands: list[BandInfo], source: Source, diagnostics: Diagnostics) -> Scene:
    """Combine `bands` into a scene, named and calibrated by `source` or by their file names."""
    file_name = bands[0].channel.file.base_name
    scene_name = file_name if _is_single_file(bands) else f"{file_name} and others"
    listed_names = source.bands if isinstance(source.bands, list) else []
    sensor = infer_sensor([file_name, *(band.name for band in bands), *listed_names])
    if isinstance(source.bands, list) and source.bands:
        bands = _label_bands_in_order(bands, source.bands, scene_name)
    elif isinstance(source.bands, dict) and source.bands:
        bands = _select_bands(bands, source.bands, scene_name)
    bands_by_name = _assign_band_names(bands, sensor, scene_name)

    cloud_masks = []
    for name, mask_format in MASK_FORMATS.items():
        if name not in bands_by_name:
            continue
        channel = bands_by_name.pop(name).channel
        if mask_format == "QA60" and _is_empty(channel):
            diagnostics.add_warning(
                "cloud-mask-empty",
                f"{scene_name}: its QA60 band is empty, as it is in many Sentinel-2 exports even "
                "under cloud. Unless the image is cloud-free, export it with the SCL band.",
            )
        else:
            cloud_masks.append(CloudMask(mask_format, channel))
    if not bands_by_name:
        raise InputError(
            f"{scene_name}: contains only a cloud mask. Add the spectral bands of the image.",
            code="missing-band",
        )

    # USGS and ESA write 0 outside the swath, and seldom declare it as nodata.
    fill_value = 0 if sensor else None
    channels = {
        name: band.channel._replace(fill_value=fill_value) for name, band in bands_by_name.items()
    }
    is_calibrated = has_configured_scale(source) or all(
        band.has_scale for band in bands_by_name.values()
    )
    if not is_calibrated:
        calibrated_channels = _apply_fixed_calibration(bands_by_name, scene_name, diagnostics)
        channels |= calibrated_channels
        is_calibrated = bool(calibrated_channels)
    if not is_calibrated:
        diagnostics.add_note(
            "scene-uncalibrated",
            f"{scene_name}: no metadata gives a scale or offset, so values are used as stored.",
        )
    date = parse_acquisition_date(file_name)
    return Scene(scene_name, channels, tuple(cloud_masks), date, is_calibrated)


def has_configured_scale(source: Source) -> bool:
    """Return whether `source` sets `scale` or `offset`, which are applied on reading."""
    return source.scale is not None or source.offset is not None


def _is_single_file(bands: list[BandInfo]) -> bool:
    return bands[0].channel.file == bands[-1].channel.file


def _is_empty(channel: Channel) -> bool:
    """Return whether every cell of `channel` is 0 or nodata."""
    with open_raster_file(channel.file) as dataset:
        return not any(
            (dataset.read(channel.band, window=window, masked=True).filled(0) > 0).any()
            for _, window in dataset.block_windows(channel.band)
        )


def _apply_fixed_calibration(
    bands_by_name: dict[str, BandInfo], scene_name: str, diagnostics: Diagnostics
) -> dict[str, Channel]:
    """Return the channels that match the first applicable entry of FIXED_CALIBRATIONS."""
    for pattern, (product_name, scale, offset) in FIXED_CALIBRATIONS.items():
        channels = {
            name: band.channel._replace(scale=scale, offset=offset, fill_value=0)
            for name, band in bands_by_name.items()
            if re.search(pattern, band.name)
        }
        if channels and _has_digital_numbers(next(iter(channels.values()))):
            diagnostics.add_note("scene-scale-inferred", f"{scene_name}: scaled as {product_name}.")
            return channels
    return {}


def _has_digital_numbers(channel: Channel) -> bool:
    """Return whether the middle row of `channel` has Landsat's unscaled values."""
    with open_raster_file(channel.file) as dataset:
        row = dataset.read(channel.band, window=Window(0, dataset.height // 2, dataset.width, 1))
        valid_values = row[(row > 0) & (row != dataset.nodata)]
    if not valid_values.size:
        return row.dtype == np.uint16
    return bool(np.median(valid_values) > MIN_LANDSAT_DN)


def _assign_band_names(
    bands: list[BandInfo], sensor: str | None, scene_name: str
) -> dict[str, BandInfo]:
    common_names = SENSOR_BANDS.get(sensor or "", {})
    if sensor == "MSI" and not any(band.label in ("B8", "nir") for band in bands):
        common_names = common_names | {"B8A": "nir"}
    names = [common_names.get(band.label or "", band.label or band.name) for band in bands]
    if duplicates := [name for name in names if names.count(name) > 1]:
        raise InputError(
            f"{scene_name}: several bands are named '{duplicates[0]}'. Put each scene in a "
            "separate file or directory, or select bands, as in bands = { red = 3, nir = 4 }.",
            code="duplicate-band-name",
        )
    return dict(zip(names, bands, strict=True))


def _label_bands_in_order(
    bands: list[BandInfo], names: list[str], scene_name: str
) -> list[BandInfo]:
    if len(names) != len(bands):
        raise InputError(
            f"{scene_name}: has {len(bands)} bands, but `bands` lists {len(names)}. List every "
            "band in order or, in a study, give positions, as in bands = { red = 3, nir = 4 }.",
            code="band-count-mismatch",
        )
    return [
        band._replace(label=parse_band_label(name, is_file_name=True) or name)
        for band, name in zip(bands, names, strict=True)
    ]


def _select_bands(
    bands: list[BandInfo], selectors: dict[str, int | str], scene_name: str
) -> list[BandInfo]:
    """Return the bands that `selectors` names, under those names, and any cloud masks."""
    labels = {}
    for name, selector in selectors.items():
        label = parse_band_label(name, is_file_name=True)
        if not label:
            hint = format_suggestion(name, [*COMMON_BAND_NAMES, *MASK_FORMATS])
            raise InputError(
                f"{scene_name}: '{name}' in `bands` is not a band name. {hint}",
                code="unknown-band-name",
            )
        labels[_find_band(bands, selector, scene_name)] = label
    if len(labels) < len(selectors):
        raise InputError(
            f"{scene_name}: `bands` assigns two names to one band, in {selectors}. Select a "
            "different band for each name.",
            code="band-selected-twice",
        )
    masks = [band for band in bands if band.label in MASK_FORMATS and band not in labels]
    return [band._replace(label=label) for band, label in labels.items()] + masks


def _find_band(bands: list[BandInfo], selector: int | str, scene_name: str) -> BandInfo:
    """Return the band whose name, label or position (from 1) is `selector`."""
    if isinstance(selector, str) and not selector.isdigit():
        matches = [band for band in bands if selector in (band.name, band.channel.file.base_name)]
        if not matches:
            label = parse_band_label(selector, is_file_name=True) or selector
            matches = [band for band in bands if band.label == label][:1]
    else:
        position = int(selector)
        matches = [bands[position - 1]] if 1 <= position <= len(bands) else []
        if not _is_single_file(bands):
            # Among band files, 4 can also mean the file labelled B4.
            matches += [
                band for band in bands if band.label == f"B{selector}" and band not in matches
            ]
    if len(matches) != 1:
        raise InputError(
            f"{scene_name}: {selector!r} in `bands` matches {len(matches)} bands, expected 1. "
            f"Use one of these names: {', '.join(band.name for band in bands)}.",
            code="ambiguous-band" if matches else "unknown-band",
        )
    return matches[0]

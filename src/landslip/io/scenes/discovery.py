"""Find the scenes in files, directories and archives."""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from landslip.diagnostics import Diagnostics
from landslip.errors import InputError
from landslip.io.archives import DataFile, get_archive_type, list_files
from landslip.io.scenes import landsat, sentinel
from landslip.io.scenes.band_names import parse_band_label, remove_band_label
from landslip.io.scenes.generic import (
    BandInfo,
    build_generic_scene,
    has_configured_scale,
    list_bands,
)
from landslip.io.scenes.scene import Scene
from landslip.study.source import Source

PRODUCT_READERS = (
    (landsat.METADATA_PATTERN, landsat.read_product),
    (sentinel.METADATA_PATTERN, sentinel.read_product),
)
RASTER_SUFFIXES = (".tif", ".tiff", ".jp2", ".img")
MAX_SCENE_COUNT = 50
LANDSAT_SCENE_ID_LENGTH = 21
MAX_SAFE_DEPTH = 4
"""The directory levels between a Sentinel-2 metadata file and its band files."""


def find_scenes(source: Source, diagnostics: Diagnostics) -> list[Scene]:
    """Return the scenes at the paths of `source`, from their metadata and headers."""
    scenes: list[Scene] = []
    raster_files: list[DataFile] = []
    for path in dict.fromkeys(source.paths):
        if not path.exists():
            raise InputError(
                f"{path}: no such file or directory. Check the path.", code="file-not-found"
            )
        if path.is_dir() or get_archive_type(path) in ("zip", "tar"):
            scenes += _find_scenes_under(path, source, diagnostics)
        elif _is_metadata_file(path):
            scenes += _read_products([DataFile(path)], list_files(path.parent))
        else:
            raster_files.append(DataFile(path))
    scenes += _build_scenes_from_rasters(raster_files, source, diagnostics)

    if len(scenes) > MAX_SCENE_COUNT:
        raise InputError(
            f"{source.name}: contains {len(scenes)} scenes. Use at most {MAX_SCENE_COUNT}.",
            code="too-many-scenes",
        )
    for scene in scenes:
        _check_scene(scene, source, diagnostics)
    return scenes


def _check_scene(scene: Scene, source: Source, diagnostics: Diagnostics) -> None:
    if not scene.channels:
        raise InputError(
            f"{scene.name}: none of its band files exists. Put them beside the metadata file "
            "under their original names, or list the band files instead.",
            code="missing-band",
        )
    if has_configured_scale(source) and any(channel.scale for channel in scene.channels.values()):
        diagnostics.add_note(
            "scene-scale-ignored",
            f"{scene.name}: calibrated from its metadata; `scale` and `offset` are ignored.",
        )
    if not scene.cloud_masks:
        diagnostics.add_note(
            "no-cloud-mask", f"{scene.name}: has no cloud mask, so clouds are not removed."
        )


def _find_scenes_under(path: Path, source: Source, diagnostics: Diagnostics) -> list[Scene]:
    files = list_files(path)
    if products := _read_products(files, files):
        return products
    raster_files = [file for file in files if file.suffix in RASTER_SUFFIXES]
    band_files = [
        file for file in raster_files if parse_band_label(file.full_path.stem, is_file_name=True)
    ]
    if not band_files and len(raster_files) != 1:
        raise InputError(
            f"{path.name}: contains no MTL or MTD_MSI*.xml file, and no rasters named like B4 "
            "or red. Give the path of a product as downloaded, or list the image files.",
            code="no-scene-found",
        )
    return _build_scenes_from_rasters(band_files or raster_files, source, diagnostics)


def _is_metadata_file(path: Path) -> bool:
    return any(pattern.fullmatch(path.name) for pattern, _ in PRODUCT_READERS)


def _read_products(candidates: list[DataFile], files: list[DataFile]) -> list[Scene]:
    """Return a scene for each metadata file among `candidates`, with its bands from `files`."""
    scenes = []
    # A Landsat product has the same metadata as MTL.txt and as MTL.xml.
    read_stems = set()
    for candidate in candidates:
        stem = candidate.full_path.with_suffix("")
        for pattern, read_product in PRODUCT_READERS:
            if pattern.fullmatch(candidate.base_name) and stem not in read_stems:
                read_stems.add(stem)
                directory = candidate.full_path.parent
                product_files = [file for file in files if file.full_path.is_relative_to(directory)]
                scenes.append(read_product(candidate, product_files))
    return scenes


def _build_scenes_from_rasters(
    files: list[DataFile], source: Source, diagnostics: Diagnostics
) -> list[Scene]:
    """Return a scene for each multi-band file and for each group of single-band files."""
    scenes = []
    single_bands = []
    for bands in [list_bands(file) for file in files]:
        if len(bands) > 1:
            scenes.append(build_generic_scene(bands, source, diagnostics))
        else:
            single_bands.append(bands[0])
    for bands in _group_bands_by_scene(single_bands):
        scenes.append(
            _read_enclosing_product(bands) or build_generic_scene(bands, source, diagnostics)
        )
    return scenes


def _group_bands_by_scene(bands: list[BandInfo]) -> list[list[BandInfo]]:
    """Return one group or, if a label repeats, one for each directory and base name."""
    if not bands:
        return []
    labels = [band.label for band in bands if band.label]
    if len(set(labels)) == len(labels):
        return [bands]
    groups = defaultdict(list)
    for band in bands:
        groups[band.channel.file.full_path.parent, remove_band_label(band.name)].append(band)
    return list(groups.values())


def _read_enclosing_product(bands: list[BandInfo]) -> Scene | None:
    """Return `bands` with the calibration and cloud masks of the product they are in, if any."""
    metadata_candidates, product_files = _find_product_files(bands[0].channel.file)
    bands_by_file = {band.channel.file: band for band in bands}
    mask_files = [file for file in product_files if re.search("QA|SCL|MSK_", file.base_name)]
    for scene in _read_products(metadata_candidates, [*bands_by_file, *mask_files]):
        if not scene.channels:
            continue
        used_files = {channel.file for channel in scene.channels.values()}
        used_files.update(mask.channel.file for mask in scene.cloud_masks)
        used_files.update(mask_files)
        # Other listed bands, such as the thermal band, stay uncalibrated for a classifier to use.
        extra_channels = {
            band.name: band.channel
            for file, band in bands_by_file.items()
            if file not in used_files
        }
        return replace(scene, channels=scene.channels | extra_channels)
    return None


def _find_product_files(band_file: DataFile) -> tuple[list[DataFile], list[DataFile]]:
    """Return the metadata candidates and all files of the product that `band_file` may be in."""
    directory = band_file.path.parent
    for ancestor in (directory, *directory.parents[:MAX_SAFE_DEPTH]):
        if metadata_path := next(ancestor.glob("MTD_MSIL*.xml"), None):
            return [DataFile(metadata_path)], list_files(ancestor)
    siblings = [DataFile(path) for path in sorted(directory.iterdir())]
    scene_id = band_file.base_name[:LANDSAT_SCENE_ID_LENGTH]
    candidates = [file for file in siblings if file.base_name[:LANDSAT_SCENE_ID_LENGTH] == scene_id]
    return candidates, siblings

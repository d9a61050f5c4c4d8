"""Read scenes on a grid: calibration, cloud masking and the median composite."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import shapely

from landslip.diagnostics import Diagnostics
from landslip.engine.core import FIXED_BLOCK_SHAPE
from landslip.engine.grid import Grid, Shape, Window
from landslip.engine.layers import Layer, read_stack
from landslip.errors import InputError
from landslip.io.crs import transform_points
from landslip.io.files import compute_digest
from landslip.io.grids import build_native_grid
from landslip.io.raster_band import RasterBand, open_raster_band, open_source_bands
from landslip.io.raster_dataset import open_raster_file
from landslip.io.rasterize import rasterize_geometries
from landslip.io.rasters import align_bands
from landslip.io.resampling import LINEAR, NEAREST
from landslip.io.scenes.scene import COMMON_BAND_NAMES, Channel, CloudMask, CloudMaskFormat, Scene
from landslip.io.scenes.sentinel import read_cloud_polygons
from landslip.study.source import Source

SATURATED_DN = 65535
SAMPLE_ROW_COUNT = 16


def _has_both_bits(flags: np.ndarray, low_bit: int) -> np.ndarray:
    """Return where the two-bit confidence field that starts at `low_bit` is "high"."""
    return ((flags >> low_bit) & 0b11) == 0b11


CLOUD_MASK_DECODERS: dict[CloudMaskFormat, Callable[[np.ndarray], np.ndarray]] = {
    # Fill, dilated cloud, cirrus, cloud or shadow.
    "QA_PIXEL": lambda flags: (flags & 0b11111) > 0,
    # Fill or cloud, or high confidence of shadow or cirrus.
    "BQA": lambda flags: (
        ((flags & 0b10001) > 0) | _has_both_bits(flags, 7) | _has_both_bits(flags, 11)
    ),
    # Fill, or high confidence of cirrus or cloud.
    "PRE_COLLECTION_BQA": lambda flags: (
        ((flags & 1) > 0) | _has_both_bits(flags, 12) | ((flags >> 14) == 0b11)
    ),
    # Dark areas (2) and snow (11) are not masked: in mountains both are land.
    "SCL": lambda classes: np.isin(classes, (0, 1, 3, 8, 9, 10)),
    # Opaque cloud or cirrus.
    "QA60": lambda flags: ((flags >> 10) & 0b11) > 0,
    "CLASSI": lambda flags: flags > 0,
    "GML": lambda flags: flags > 0,
}


@dataclass(frozen=True)
class AlignedScene:
    """One scene, resampled to a grid."""

    bands: tuple[Layer, ...]
    cloud_masks: tuple[tuple[CloudMaskFormat, Layer], ...]
    native_bands: tuple[RasterBand, ...]
    """The same bands if they are all in one file that needs no resampling; otherwise empty."""
    border_values: tuple[float, ...]
    """The calibrated value of a stored 0 in each band; empty if no border is to be detected."""

    def read_invalid_mask(self, window: Window) -> np.ndarray:
        """Return where `window` is cloud or undeclared border."""
        if self.border_values:
            return np.isnan(self.read(window)).all(axis=0)
        return self.read_cloud_mask(window)

    def read_cloud_mask(self, window: Window) -> np.ndarray:
        is_cloud = np.zeros(window.shape, bool)
        for mask_format, layer in self.cloud_masks:
            flags = np.nan_to_num(layer.read(window)).astype(np.int32)
            is_cloud |= CLOUD_MASK_DECODERS[mask_format](flags)
        return is_cloud

    def read(self, window: Window) -> np.ndarray:
        """Return reflectance of shape (bands, rows, columns), with NaN in masked cells."""
        stack = self._read_unmasked(window)
        is_invalid = self.read_cloud_mask(window)
        if self.border_values:
            # Clipping and warping leave an undeclared border. No real surface is 0 in every band.
            border_values = np.array(self.border_values, np.float32)[:, None, None]
            is_invalid |= (stack == border_values).all(axis=0)
        np.copyto(stack, np.nan, where=is_invalid)
        return stack

    def _read_unmasked(self, window: Window) -> np.ndarray:
        if self.native_bands:
            first_band = self.native_bands[0]
            if window.intersect(Window(0, 0, *first_band.shape)) == window:
                # One dataset handle decompresses pixel-interleaved blocks once for all bands.
                with first_band.open_dataset() as dataset:
                    return np.array([band.read_from(dataset, window) for band in self.native_bands])
        return read_stack(self.bands, window)


@dataclass(frozen=True)
class MedianComposite:
    scenes: tuple[AlignedScene, ...]

    def read(self, window: Window) -> np.ndarray:
        """Return each band's median over the unmasked scenes, of shape (bands, rows, columns)."""
        if len(self.scenes) == 1:
            return self.scenes[0].read(window)
        is_invalid = np.array([scene.read_invalid_mask(window) for scene in self.scenes])
        medians = [
            _compute_median(read_stack(layers, window), is_invalid)
            for layers in zip(*(scene.bands for scene in self.scenes), strict=True)
        ]
        return np.array(medians)


def _compute_median(stack: np.ndarray, is_invalid: np.ndarray) -> np.ndarray:
    # np.nanmedian uses slow masked arrays here, and warns about all-NaN cells.
    stack[is_invalid] = np.nan
    valid_count = np.isfinite(stack).sum(axis=0)
    stack.sort(axis=0)
    middle_indices = np.array([(valid_count - 1) // 2, valid_count // 2])
    return np.take_along_axis(stack, middle_indices, axis=0).mean(axis=0)


def list_shared_bands(scenes: list[Scene]) -> list[str]:
    """Return the band names that all `scenes` have. There must be at least one."""
    names = [name for name in scenes[0].channels if all(name in scene.channels for scene in scenes)]
    if not names:
        raise InputError(
            f"{scenes[0].name}: has no band in common with the other images. Use images with the "
            "same band names, or stack them into one file.",
            code="no-shared-bands",
        )
    return names


def build_scene_grid(scene: Scene, source: Source) -> Grid:
    """Return the native grid of the red band of `scene`, which has the finest resolution."""
    channel = _get_reference_channel(scene)
    if channel.file.member is None:
        return build_native_grid(Source(path=channel.file.path, band=channel.band, crs=source.crs))
    band = _open_band(channel, source)
    return Grid(band.crs, band.transform, *band.shape)


def choose_block_shape(scene: Scene) -> Shape:
    """Return the block shape that reads `scene` fastest: strips, if it is stored in wide strips."""
    with open_raster_file(_get_reference_channel(scene).file) as dataset:
        stored_height, stored_width = dataset.block_shapes[0]
    default_height, default_width = FIXED_BLOCK_SHAPE
    if stored_width > max(stored_height, default_width):
        return max(default_height * default_width // stored_width, 1), stored_width
    return FIXED_BLOCK_SHAPE


def open_composite(
    scenes: list[Scene],
    band_names: Sequence[str],
    source: Source,
    grid: Grid,
    diagnostics: Diagnostics,
) -> MedianComposite:
    """Return the bands `band_names` of `scenes` on `grid`. It contains its files' digests."""
    aligned_scenes = align_scenes(scenes, band_names, source, grid, diagnostics)
    if len(scenes) > 1:
        diagnostics.add_note(
            "median-composite", f"{source.name}: using the median of {len(scenes)} scenes."
        )
    return MedianComposite(aligned_scenes)


def align_scenes(
    scenes: list[Scene],
    band_names: Sequence[str],
    source: Source,
    grid: Grid,
    diagnostics: Diagnostics,
) -> tuple[AlignedScene, ...]:
    """Return the bands `band_names` of each of `scenes` on `grid`, in comparable units."""
    for scene in scenes:
        _require_bands(scene, band_names)
        if not scene.is_calibrated and any(other.is_calibrated for other in scenes):
            raise InputError(
                f"{scene.name}: has an unknown scale, so it cannot be composited with calibrated "
                "scenes. Use the product as downloaded, set `scale` and `offset` in a study, or "
                "remove the scene.",
                code="mixed-scene-calibration",
            )
    return tuple(_align_scene(scene, band_names, source, grid, diagnostics) for scene in scenes)


def sample_band_values(scene: Scene, band_name: str, source: Source) -> np.ndarray:
    """Return the finite, non-zero values of `band_name` in evenly spaced rows of `scene`."""
    band = _open_calibrated_band(scene.channels[band_name], source)
    height, width = band.shape
    rows = range(0, height, math.ceil(height / SAMPLE_ROW_COUNT))
    with band.open_dataset() as dataset:
        values = np.hstack([band.read_from(dataset, Window(row, 0, 1, width)) for row in rows])
    return values[np.isfinite(values) & (values != 0)]


def _require_bands(scene: Scene, band_names: Sequence[str]) -> None:
    missing_names = [name for name in band_names if name not in scene.channels]
    if not missing_names:
        return
    available = ", ".join(scene.channels)
    if any(name in COMMON_BAND_NAMES for name in scene.channels):
        raise InputError(
            f"{scene.name}: has no {missing_names[0]} band, only {available}. Add that band.",
            code="missing-band",
        )
    example = ", ".join(
        f"{name} = {position}"
        for position, name in enumerate(COMMON_BAND_NAMES, 1)
        if name in missing_names
    )
    raise InputError(
        f"{scene.name}: cannot identify {' and '.join(missing_names)} among its bands "
        f"({available}). Give their positions, as in bands = {{ {example} }} in a study, or list "
        "every band in order, as in --bands blue,green,red,nir.",
        code="unidentified-bands",
    )


def _align_scene(
    scene: Scene, band_names: Sequence[str], source: Source, grid: Grid, diagnostics: Diagnostics
) -> AlignedScene:
    bands = tuple(_open_calibrated_band(scene.channels[name], source) for name in band_names)
    layers = tuple(align_bands([band], grid, LINEAR, scene.name, diagnostics) for band in bands)
    cloud_masks = tuple(
        (mask.format, _align_cloud_mask(mask, scene.name, bands[0].crs, source, grid))
        for mask in scene.cloud_masks
    )
    layouts = {(band.file, band.crs, band.transform, band.shape) for band in bands}
    is_native = layouts == {(bands[0].file, grid.crs, grid.transform, grid.shape)}
    may_have_border = len(bands) > 1 and scene.channels[band_names[0]].fill_value is None
    return AlignedScene(
        bands=layers,
        cloud_masks=cloud_masks,
        native_bands=bands if is_native else (),
        border_values=tuple(band.offset for band in bands) if may_have_border else (),
    )


def _align_cloud_mask(
    mask: CloudMask, scene_name: str, scene_crs: str | None, source: Source, grid: Grid
) -> Layer:
    if mask.format == "GML":
        polygons = shapely.transform(
            read_cloud_polygons(mask.channel.file),
            lambda xy: np.column_stack(transform_points(xy[:, 0], xy[:, 1], scene_crs, grid.crs)),
        )
        return rasterize_geometries(polygons, 1, grid)
    band = _open_band(mask.channel, source)
    raw_band = replace(band, nodata=(), nodata_candidates=(), scale=1, offset=0)
    # The spectral bands have already reported how this scene is resampled.
    return align_bands([raw_band], grid, NEAREST, scene_name, Diagnostics())


def _get_reference_channel(scene: Scene) -> Channel:
    return scene.channels.get("red") or next(iter(scene.channels.values()))


def _open_calibrated_band(channel: Channel, source: Source) -> RasterBand:
    band = _open_band(channel, source)
    if channel.scale is not None:
        band = replace(band, scale=channel.scale, offset=channel.offset)
    if channel.fill_value is None:
        return band
    # In a USGS or ESA product 9999 is a valid value, so the file need not be scanned to decide.
    return replace(
        band,
        nodata=(*band.nodata, channel.fill_value, SATURATED_DN),
        nodata_candidates=tuple(value for value in band.nodata_candidates if value < 0),
    )


def _open_band(channel: Channel, source: Source) -> RasterBand:
    file = channel.file
    if file.member is None:
        band_source = source.model_copy(update={"path": file.path, "band": channel.band})
        return open_source_bands(band_source)[0]
    band_source = source.model_copy(update={"band": channel.band})
    archive_digest = compute_digest(Source(path=file.path))
    band = open_raster_band(file, file.gdal_path, band_source, archive_digest)
    return replace(band, nodata_candidates=())

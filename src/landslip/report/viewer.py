"""The JSON payload of the interactive map, subsampled to fit a size budget.

The page's map coordinates are metres east and north of the grid's south-west corner.
"""

import math
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import shapely
from PIL import Image

from landslip.engine.grid import Grid
from landslip.io.crs import make_point_grid
from landslip.report.colour_scales import ColourScale
from landslip.report.data_uris import encode_base64, encode_jpeg_uri
from landslip.report.geographic import to_geographic
from landslip.report.map_layers import LAYER_TEXTS, MapLayer, list_map_layers
from landslip.report.overlays import LANDSLIDE_COLOURS, Overlay, assign_overlay_colours
from landslip.report.report_data import ReportData
from landslip.report.scenario_text import define_scenarios

# Both budgets apply before Base64 encoding.
MAX_PRIMARY_MAP_BYTES = 2_600_000
"""For the recommended model's susceptibility and runout in every year."""
MAX_SECONDARY_MAP_BYTES = 1_800_000
MAX_COMPRESSION_RATIO = 6
"""Real maps do not compress more than this, so smaller strides are not tried."""
MAX_LANDSLIDE_COUNT = 20_000
MESH_SIZE = 25
"""Nodes along each side of the mesh from which the page interpolates latitude and longitude."""
STREAM_HALF_WIDTH_CELLS = 0.6


def build_viewer_payload(data: ReportData, hillshade: np.ndarray) -> dict[str, Any]:
    """Return the compressed maps, colour scales and overlays of `data`."""
    grid = data.grid
    baseline = data.baseline
    layers, scales = list_map_layers(data)
    primary_layers: list[MapLayer] = []
    secondary_layers: list[MapLayer] = []
    for layer in layers:
        is_primary = layer.preview.kind == "runout" or layer.scale_name == (
            f"susceptibility/{baseline.name}"
        )
        (primary_layers if is_primary else secondary_layers).append(layer)
    kinds = {"classes", *(layer.preview.kind for layer in layers)}
    periods = data.select_previews("susceptibility", baseline.name)
    definitions = define_scenarios(data)
    return {
        "width": grid.width,
        "height": grid.height,
        "cellSize": [grid.dx, grid.dy],
        "nativeCellSize": data.summary["grid"]["cell_size"][0],
        "origin": grid.bounds[:2],
        "metresPerUnit": grid.unit,
        "mesh": _build_geographic_mesh(grid),
        "baseline": {"period": baseline.label, "model": baseline.name},
        "periods": [preview.label for preview in periods],
        "definitions": {
            preview.label: f"{preview.scenario}: {definitions[preview.scenario]}"
            for preview in periods
            if preview.scenario in definitions
        },
        "models": data.summary["models"],
        "hillshade": encode_jpeg_uri(Image.fromarray((hillshade * 255).astype(np.uint8))),
        "layers": [[kind, *texts] for kind, texts in LAYER_TEXTS.items() if kind in kinds],
        "scales": {name: _serialize_scale(scale) for name, scale in scales.items()},
        "maps": [
            *_encode_maps(primary_layers, scales, MAX_PRIMARY_MAP_BYTES),
            *_encode_maps(secondary_layers, scales, MAX_SECONDARY_MAP_BYTES),
        ],
        "streams": _encode_streams(data),
        "overlays": _serialize_overlays(data),
    }


def _encode_maps(
    layers: Sequence[MapLayer], scales: dict[str, ColourScale], max_bytes: int
) -> list[dict[str, Any]]:
    """Compress `layers`, increasing their stride until together they fit in `max_bytes`."""
    cell_count = sum(layer.preview.values.size for layer in layers)
    stride = max(math.ceil(math.sqrt(cell_count / MAX_COMPRESSION_RATIO / max_bytes)), 1)
    while True:
        compressed_maps = [
            _compress_codes(scales[scale_name].encode_values(preview.values[::stride, ::stride]))
            for preview, scale_name in layers
        ]
        byte_count = sum(map(len, compressed_maps))
        if byte_count <= max_bytes:
            break
        stride = math.ceil(stride * math.sqrt(byte_count / max_bytes))
    return [
        {
            "kind": preview.kind,
            "name": preview.name,
            "period": preview.label,
            "stride": stride,
            "data": encode_base64(compressed),
        }
        for (preview, _), compressed in zip(layers, compressed_maps, strict=True)
    ]


def _encode_streams(data: ReportData) -> str | None:
    """Return a mask of the streams that were derived from the DEM, if the model uses them."""
    for preview in data.select_previews("factor", "distance_to_river"):
        is_stream = preview.values <= STREAM_HALF_WIDTH_CELLS * data.grid.dx
        return encode_base64(_compress_codes(is_stream.astype(np.uint8)))
    return None


def _compress_codes(codes: np.ndarray) -> bytes:
    """Delta-encode `codes` modulo 256, and deflate the result."""
    deltas = np.diff(codes.ravel(), prepend=np.uint8(0))
    compressor = zlib.compressobj(1, strategy=zlib.Z_RLE)
    return compressor.compress(deltas.tobytes()) + compressor.flush()


def _serialize_scale(scale: ColourScale) -> dict[str, Any]:
    return {
        "labels": scale.labels,
        "swatches": scale.swatches,
        "endLabels": scale.end_labels,
        "unit": scale.unit,
        "palette": scale.palette.tolist(),
    }


def _build_geographic_mesh(grid: Grid) -> list | None:
    """Return longitudes and latitudes, each by row from the south and column from the west."""
    degrees = to_geographic(grid, *make_point_grid(grid.bounds, MESH_SIZE))
    return None if degrees is None else degrees.round(7).tolist()


def _serialize_overlays(data: ReportData) -> list[dict[str, Any]]:
    overlays = list(zip(data.overlays, assign_overlay_colours(data.overlays), strict=True))
    for role, colour in LANDSLIDE_COLOURS.items():
        points = shapely.points(data.get_sample_coordinates(role, MAX_LANDSLIDE_COUNT))
        if len(points) > 0:
            name = f"{role.capitalize()}s"
            overlays.append((Overlay(name, "landslides", points, np.full(len(points), "")), colour))
    return [
        {
            "name": overlay.name,
            "role": overlay.role,
            "colour": colour,
            "isPartial": overlay.is_partial,
            "labels": overlay.labels.tolist(),
            "geometries": _encode_geometries(overlay.geometries, data.grid),
        }
        for overlay, colour in overlays
    ]


def _encode_geometries(geometries: np.ndarray, grid: Grid) -> str:
    """Return `geometries` as a deflated JSON array of GeoJSON, in whole metres."""
    origin = grid.bounds[:2]
    local = shapely.transform(geometries, lambda xy: np.rint((xy - origin) * grid.unit))
    text = f"[{','.join(shapely.to_geojson(local))}]"
    return encode_base64(zlib.compress(text.encode(), 1))

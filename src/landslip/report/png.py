"""Encode PNG images. Pillow's encoder takes seven times as long, for files of the same size."""

import struct

import numpy as np
from isal import isal_zlib
from PIL import Image

SIGNATURE = b"\x89PNG\r\n\x1a\n"
BIT_DEPTH = 8
RGB_COLOUR_TYPE = 2
METRE_UNIT = 1
METRES_PER_INCH = 0.0254


def encode_png(image: Image.Image, dpi: int) -> bytes:
    """Return `image`, whose mode is RGB or RGBX, as an RGB PNG file of `dpi` pixels per inch."""
    width, height = image.size
    rgb = np.frombuffer(image.tobytes("raw", "RGB"), np.uint8).reshape(height, 3 * width)
    # Each scanline starts with its filter type. Type 0, no filter, suits images of few colours.
    scanlines = np.hstack([np.zeros((height, 1), np.uint8), rgb])
    pixels_per_metre = round(dpi / METRES_PER_INCH)
    chunks = {
        b"IHDR": struct.pack(">IIBB3x", width, height, BIT_DEPTH, RGB_COLOUR_TYPE),
        b"pHYs": struct.pack(">IIB", pixels_per_metre, pixels_per_metre, METRE_UNIT),
        b"IDAT": isal_zlib.compress(scanlines.data, level=2),
        b"IEND": b"",
    }
    parts = [SIGNATURE]
    for chunk_type, content in chunks.items():
        checksum = isal_zlib.crc32(content, isal_zlib.crc32(chunk_type))
        parts += [struct.pack(">I", len(content)), chunk_type, content, struct.pack(">I", checksum)]
    return b"".join(parts)

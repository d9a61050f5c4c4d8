"""Encode images and binary data for embedding in the page."""

import base64
import io

from PIL import Image

MAX_JPEG_BYTES = 200_000


def encode_base64(content: bytes) -> str:
    return base64.b64encode(content).decode()


def encode_data_uri(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{encode_base64(content)}"


def encode_jpeg_uri(image: Image.Image) -> str:
    """Return `image` as a JPEG data URI, downscaled until it fits in MAX_JPEG_BYTES."""
    while True:
        buffer = io.BytesIO()
        image.save(buffer, "JPEG", quality=80, subsampling=0)
        if buffer.tell() <= MAX_JPEG_BYTES:
            return encode_data_uri("image/jpeg", buffer.getvalue())
        scale = 0.95 * (MAX_JPEG_BYTES / buffer.tell()) ** 0.5
        width, height = (max(int(side * scale), 1) for side in image.size)
        image = image.resize((width, height))

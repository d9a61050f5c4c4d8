"""Reading dBASE tables, alone or as the attributes of a Shapefile or raster, in any code page."""

import codecs
import re
import unicodedata
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import pyogrio

from landslip.errors import InputError
from landslip.io.archives import DataFile, resolve_data_file
from landslip.io.vector_dataset import configure_vector_reading

BYTE_ENCODING = "ISO-8859-1"
"""Maps each byte to one character, so text read in it can be decoded again without loss."""
_MAX_DETECTION_SAMPLE_COUNT = 2000


class DetectedEncoding(NamedTuple):
    encoding: str
    confidence: float


def read_dbf_table(path: Path, encoding: str | None, layer: str | None = None) -> pd.DataFrame:
    """Read the .dbf file at `path`, which may be the member `layer` of an archive."""
    file, _ = resolve_data_file(path, layer)
    with configure_vector_reading(path.name):
        return read_dbf_dataset(file, encoding, read_geometry=False)


def read_dbf_dataset(file: DataFile, encoding: str | None, **options: Any) -> pd.DataFrame:
    """Read `file`, a .shp or .dbf file, passing `options` to pyogrio.

    The text is in `encoding`, else the declared code page, else UTF-8, else a detected encoding.
    In the last case `attrs["detected_encoding"]` is a `DetectedEncoding`.
    """
    declared_encoding = encoding or _read_code_page(file)
    if declared_encoding is None and pyogrio.read_info(file.gdal_path)["encoding"] == "UTF-8":
        # GDAL converts from the code page in the file's header.
        return pyogrio.read_dataframe(file.gdal_path, **options)

    # GDAL's own conversion fails on a character that the field width cut, and drops the last
    # letter of each value in code pages 1255 and 1258.
    frame = pyogrio.read_dataframe(file.gdal_path, encoding=BYTE_ENCODING, **options)
    text_columns = [name for name in frame if pd.api.types.infer_dtype(frame[name]) == "string"]
    texts = set(frame.columns).union(*(frame[name].dropna() for name in text_columns))
    non_ascii_texts = sorted(text for text in texts if not text.isascii())
    decoded_texts, match = decode_texts(non_ascii_texts, declared_encoding, file.path.name)
    decoded_by_text = dict(zip(non_ascii_texts, decoded_texts, strict=True))
    if decoded_by_text:
        for name in text_columns:
            frame[name] = frame[name].map(decoded_by_text).fillna(frame[name])
    frame = frame.rename(columns=decoded_by_text)
    frame.attrs["detected_encoding"] = match
    return frame


def decode_texts(
    texts: list[str], encoding: str | None, name: str
) -> tuple[list[str], DetectedEncoding | None]:
    """Decode `texts` of the file `name`, read in BYTE_ENCODING, from their real `encoding`.

    Without `encoding`, texts that are not UTF-8 have theirs detected, and the match is returned.
    """
    encoded_texts = [text.encode(BYTE_ENCODING) for text in texts]
    try:
        return [_decode_field(data, encoding or "utf-8") for data in encoded_texts], None
    except (UnicodeDecodeError, LookupError):
        import chardet  # Slow to import, and most files are UTF-8 or declare their encoding.

        sample = b"\n".join(encoded_texts[:_MAX_DETECTION_SAMPLE_COUNT])
        detection = chardet.detect(sample)
    if encoding or detection["encoding"] is None:
        raise InputError(
            f"{name}: the text is not valid {encoding or 'UTF-8'}. Set the file's encoding, as in "
            'encoding = "cp1252" (Western Europe), "cp1251" (Cyrillic) or "gbk" (Chinese).',
            code="invalid-encoding",
        )
    match = DetectedEncoding(detection["encoding"], detection["confidence"])
    return [_decode_field(data, match.encoding, "replace") for data in encoded_texts], match


def _decode_field(data: bytes, encoding: str, errors: str = "strict") -> str:
    """Decode `data`, dropping a last character that the width of its field cut short."""
    text = codecs.getincrementaldecoder(encoding)(errors).decode(data, final=False)
    return unicodedata.normalize("NFC", text)


def _read_code_page(file: DataFile) -> str | None:
    """Return the Python codec that the .cpg file beside `file` names, if any."""
    sidecar = file.find_sidecar(".cpg")
    if sidecar is None:
        return None
    name = sidecar.read_bytes(64).decode("ascii", "ignore").strip("\0 \r\n").lower()
    name = re.sub(r"^(?:iso)?[ -]?8859-?(\d+)$", r"iso8859-\1", name)
    name = re.sub(r"^(?:ansi|oem)?\s*(\d+)$", r"cp\1", name)
    try:
        return codecs.lookup(name).name
    except LookupError:  # QGIS writes "System".
        return None

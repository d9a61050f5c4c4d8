"""Class names stored in or beside a raster file."""

import math
from xml.etree import ElementTree

import rasterio.shutil
from rasterio.io import MemoryFile

from landslip.errors import InputError
from landslip.io.dbf import BYTE_ENCODING, DetectedEncoding, decode_texts, read_dbf_dataset
from landslip.io.raster_band import RasterBand
from landslip.io.vector_dataset import configure_vector_reading

MIN_ENCODING_CONFIDENCE = 0.05
"""chardet scores a few correctly detected names at about 0.1, and wrong guesses lower."""

# GDAL's codes for raster attribute table columns.
_NAME_USAGE = "2"  # GFU_Name
_VALUE_USAGES = ("3", "5")  # GFU_Min, GFU_MinMax
_STRING_TYPE = "2"  # GFT_String


def read_class_names(band: RasterBand, encoding: str | None) -> dict[int, str]:
    """Return names by code from the .vat.dbf file, categories or attribute table of `band`."""
    return _read_arcgis_table(band, encoding) or _read_gdal_names(band, encoding)


def _read_gdal_names(band: RasterBand, encoding: str | None) -> dict[int, str]:
    # rasterio exposes neither categories nor attribute tables, but GDAL copies both into a VRT.
    with band.open_dataset() as dataset, MemoryFile(ext=".vrt") as vrt_file:
        rasterio.shutil.copy(dataset, vrt_file.name, driver="VRT")
        vrt_text = vrt_file.read().decode(BYTE_ENCODING)
    band_element = ElementTree.fromstring(vrt_text).findall("VRTRasterBand")[band.band - 1]
    category_names = {
        code: category.text
        for code, category in enumerate(band_element.iter("Category"))
        if category.text
    }
    names = category_names or _parse_attribute_table(band_element)
    decoded_names, match = decode_texts(list(names.values()), encoding, band.path.name)
    _validate_detected_encoding(match, band)
    return dict(zip(names, decoded_names, strict=True))


def _parse_attribute_table(band_element: ElementTree.Element) -> dict[int, str]:
    table = band_element.find("GDALRasterAttributeTable")
    if table is None:
        return {}
    code_column = None
    name_column = None
    for index, field in enumerate(table.iter("FieldDefn")):
        usage = field.findtext("Usage")
        is_first_string_column = name_column is None and field.findtext("Type") == _STRING_TYPE
        if usage in _VALUE_USAGES or field.findtext("Name", "").lower() == "value":
            code_column = index
        elif usage == _NAME_USAGE or is_first_string_column:
            name_column = index
    if name_column is None:
        return {}
    # Without a column of codes, the rows are consecutive bins of values.
    first_code = float(table.get("Row0Min", 0))
    bin_size = float(table.get("BinSize", 1))
    names = {}
    for row_index, row in enumerate(table.iter("Row")):
        if code_column is None:
            code = math.ceil(first_code + row_index * bin_size)
        else:
            code = int(float(row[code_column].text or 0))
        names[code] = row[name_column].text or ""
    return names


def _read_arcgis_table(band: RasterBand, encoding: str | None) -> dict[int, str]:
    file = band.file.find_sibling(f"{band.file.base_name}.vat.dbf")
    if file is None:
        return {}
    with configure_vector_reading(file.name):
        table = read_dbf_dataset(file, encoding)
    _validate_detected_encoding(table.attrs.get("detected_encoding"), band)
    table = table.rename(columns=str.lower)
    text_columns = table.select_dtypes(exclude="number").fillna("")
    if "value" not in table or text_columns.columns.empty:
        return {}
    return dict(zip(table["value"].astype(int), text_columns.iloc[:, 0], strict=True))


def _validate_detected_encoding(match: DetectedEncoding | None, band: RasterBand) -> None:
    """Reject a `match` that is little better than a guess, as for one or two short names."""
    if match is not None and match.confidence < MIN_ENCODING_CONFIDENCE:
        raise InputError(
            f"{band.path.name}: its class names are not UTF-8, and are too short to identify their "
            'encoding. Set it, as in encoding = "cp1252" (Western Europe), "cp1251" (Cyrillic) or '
            '"gbk" (Chinese).',
            code="invalid-encoding",
        )

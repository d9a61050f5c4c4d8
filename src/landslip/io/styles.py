"""Map styles, and their sidecar files for QGIS (.qml) and GDAL (.aux.xml)."""

from dataclasses import dataclass
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, parse, tostring

import numpy as np

from landslip.io.palettes import VIRIDIS

QGIS_VERSION = "3.28.0"
MAX_CATEGORY_COUNT = 2**16


@dataclass(frozen=True)
class Style:
    """The unit and colours of a map. Colours are "#rrggbb" strings.

    Attributes:
        unit: The unit of the values, such as "m".
        ramp: Colours from low to high values. The default is viridis.
        limits: The values at the ends of `ramp`. The default is the range of the map.
        classes: The name and colour of each class code. If set, `ramp` and `limits` are unused.
        description: The band's name in the GeoTIFF, which a GIS shows in the layer's legend.
    """

    unit: str = ""
    ramp: tuple[str, ...] = ()
    limits: tuple[float, float] | None = None
    classes: dict[int, tuple[str, str]] | None = None
    description: str = ""


def build_raster_qml(style: Style, limits: tuple[float, float]) -> bytes:
    """Return the .qml content for a raster with `style`. A colour ramp spans `limits`."""
    root = Element("qgis", version=QGIS_VERSION, styleCategories="Symbology")
    renderer = SubElement(SubElement(root, "pipe"), "rasterrenderer", band="1", opacity="1")
    if style.classes:
        renderer.set("type", "paletted")
        palette = SubElement(renderer, "colorPalette")
        for code, (name, colour) in sorted(style.classes.items()):
            _add_colour_entry(palette, "paletteEntry", code, name, colour)
    else:
        minimum, maximum = limits
        renderer.set("type", "singlebandpseudocolor")
        renderer.attrib.update(classificationMin=str(minimum), classificationMax=str(maximum))
        shader = SubElement(renderer, "rastershader")
        ramp = SubElement(shader, "colorrampshader", colorRampType="INTERPOLATED", clip="0")
        ramp.attrib.update(minimumValue=str(minimum), maximumValue=str(maximum))
        colours = style.ramp or VIRIDIS
        for value, colour in zip(np.linspace(minimum, maximum, len(colours)), colours, strict=True):
            _add_colour_entry(ramp, "item", value, f"{value:.4g} {style.unit}".strip(), colour)
    return tostring(root, "utf-8")


def _add_colour_entry(parent: Element, tag: str, value: float, label: str, colour: str) -> None:
    SubElement(parent, tag, value=str(value), label=label, color=colour, alpha="255")


def read_style(path: Path) -> Style:
    """Read the classes or the colour ramp from `path`, a .qml file from `build_raster_qml`."""
    root = parse(path)
    palette = [entry.attrib for entry in root.iter("paletteEntry")]
    if palette:
        return Style(
            classes={int(entry["value"]): (entry["label"], entry["color"]) for entry in palette}
        )
    ramp_items = [item.attrib for item in root.iter("item")]
    limits = (float(ramp_items[0]["value"]), float(ramp_items[-1]["value"]))
    return Style(ramp=tuple(item["color"] for item in ramp_items), limits=limits)


def build_polygon_qml(field: str, classes: dict[int, tuple[str, str]]) -> str:
    """Return a QGIS style that labels and colours polygons by `classes` of the column `field`."""
    root = Element("qgis", version=QGIS_VERSION, styleCategories="Symbology")
    renderer = SubElement(root, "renderer-v2", type="categorizedSymbol", attr=field)
    categories = SubElement(renderer, "categories")
    symbols = SubElement(renderer, "symbols")
    for code, (name, colour) in classes.items():
        key = str(code)
        SubElement(categories, "category", value=key, symbol=key, label=name, render="true")
        symbol = SubElement(symbols, "symbol", type="fill", name=key)
        fill = SubElement(symbol, "layer", {"class": "SimpleFill"})
        options = SubElement(fill, "Option", type="Map")
        SubElement(options, "Option", type="QString", name="color", value=colour)
        SubElement(options, "Option", type="QString", name="outline_style", value="no")
    return tostring(root, "unicode")


def build_category_xml(classes: dict[int, tuple[str, str]]) -> bytes:
    """Return the .aux.xml content with the names of `classes`, which a GeoTIFF cannot store."""
    root = Element("PAMDataset")
    if classes:
        names = SubElement(SubElement(root, "PAMRasterBand", band="1"), "CategoryNames")
        # GDAL indexes names by position, so unused codes need empty entries.
        for code in range(min(max(classes) + 1, MAX_CATEGORY_COUNT)):
            SubElement(names, "Category").text = classes[code][0] if code in classes else ""
    return tostring(root, "utf-8")

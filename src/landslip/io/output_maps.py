"""Reading values and legends from the maps that landslip wrote."""

from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import rasterio

from landslip.engine.grid import Window
from landslip.io.sidecars import AUX_XML_SUFFIX


@dataclass(frozen=True)
class OutputMapLayer:
    """The map `path` on its own grid, for windows inside that grid."""

    path: Path

    def read(self, window: Window) -> np.ndarray:
        ranges = tuple((part.start, part.stop) for part in window.slices)
        # A GIS can save another nodata value in the .aux.xml file, which GDAL would prefer.
        with rasterio.Env(GDAL_PAM_ENABLED="NO"), rasterio.open(self.path) as dataset:
            values = dataset.read(1, window=ranges, out_dtype="float32")
            values[values == dataset.nodata] = np.nan
        return values


def read_map_value(path: Path, x: float, y: float) -> float:
    """Return the value of `path` at (`x`, `y`) in its CRS; NaN for nodata or outside the map."""
    with rasterio.open(path) as dataset:
        (value,) = next(dataset.sample([(x, y)], masked=True))
    return np.nan if value is np.ma.masked else float(value)


def read_map_legend(path: Path) -> dict[int, str]:
    """Return the name of each class code of the map `path`. It is empty for a continuous map."""
    sidecar_path = path.with_name(path.name + AUX_XML_SUFFIX)
    if not sidecar_path.exists():
        return {}
    categories = ElementTree.parse(sidecar_path).iter("Category")
    return {code: category.text for code, category in enumerate(categories) if category.text}

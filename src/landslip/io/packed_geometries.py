"""Fast pickling, and therefore hashing, of objects that hold many geometries."""

from itertools import pairwise
from typing import Any

import numpy as np
import shapely


class PackedGeometriesMixin:
    """Pickles the array `geometries` as one WKB buffer, instead of one object at a time."""

    geometries: np.ndarray

    def __getstate__(self) -> dict[str, Any]:
        records = shapely.to_wkb(self.geometries)
        offsets = np.cumsum([0, *map(len, records)])
        return vars(self) | {"geometries": (b"".join(records), offsets)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        buffer, offsets = state["geometries"]
        records = [buffer[start:stop] for start, stop in pairwise(offsets)]
        vars(self).update(state, geometries=shapely.from_wkb(np.array(records, object)))

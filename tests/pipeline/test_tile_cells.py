"""Reading and writing the mapped cells of a tile."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from landslip.engine.grid import Window
from landslip.engine.store import Store
from landslip.pipeline.tile_cells import TileCells

WINDOW = Window(0, 0, 3, 4)
VALUES = np.arange(24, dtype=np.float32).reshape(2, 12)


@pytest.mark.parametrize("indices", [slice(None), np.array([1, 2, 7, 11])], ids=["all", "some"])
def test_tile_cells_read_and_write_only_mapped_cells(tmp_path, indices):
    *layers, output = (
        Store.create(tmp_path / name, WINDOW.shape, WINDOW.shape, np.float32) for name in "abc"
    )
    for layer, values in zip(layers, VALUES, strict=True):
        layer.write(WINDOW, values.reshape(WINDOW.shape))
    cells = TileCells(WINDOW, indices)

    with cells.borrow_layers(layers) as columns:
        assert_array_equal(columns, VALUES[:, indices])
        cells.write_maps({"sum": columns.sum(axis=0)}, {"sum": output})
    expected = np.full(WINDOW.size, np.nan)
    expected[indices] = VALUES.sum(axis=0)[indices]
    assert_array_equal(output.read(WINDOW).ravel(), expected)

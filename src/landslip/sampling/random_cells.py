"""A uniform random sample of the eligible cells of a grid."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from landslip.engine.core import FIXED_BLOCK_SHAPE, Engine
from landslip.engine.grid import Shape, Window, split_into_tiles
from landslip.engine.layers import Layer
from landslip.engine.store import Store


@dataclass(frozen=True)
class EligibleCells:
    """The cells of `area_mask` that are outside `landslide_mask` and within every limit."""

    area_mask: Layer
    landslide_mask: Layer | None
    upper_limits: tuple[tuple[Layer, float], ...] = ()

    def read_mask(self, window: Window) -> np.ndarray:
        mask = ~np.isnan(self.area_mask.read(window))
        if mask.any():
            if self.landslide_mask is not None:
                mask &= np.isnan(self.landslide_mask.read(window))
            for layer, limit in self.upper_limits:
                mask &= layer.read(window) <= limit
        return mask


def sample_cells(
    engine: Engine, eligible: EligibleCells, shape: Shape, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, int]:
    """Return up to `count` distinct cells as (rows, columns), and the number of eligible cells.

    Cells are numbered by fixed blocks, so the sample does not depend on the tile size.
    """
    directory = engine.run_cached_step("eligible", _write_mask, eligible, shape, transient=True)
    mask = Store.open(directory)
    offsets = np.cumsum([0, *np.load(directory / "counts.npy")])
    eligible_count = int(offsets[-1])
    ranks = np.sort(rng.choice(eligible_count, min(count, eligible_count), replace=False))
    ranks_by_block = np.split(ranks, np.searchsorted(ranks, offsets[1:-1]))
    selections = [
        (block, block_ranks - offset)
        for block, block_ranks, offset in zip(mask.tiles, ranks_by_block, offsets[:-1], strict=True)
        if len(block_ranks)
    ]
    parts = engine.map(partial(_select_cells, mask), selections, "Selecting cells")
    return np.concatenate([np.empty((2, 0), np.int64), *parts], axis=1), eligible_count


def count_valid_cells(engine: Engine, layer: Layer, shape: Shape) -> int:
    blocks = split_into_tiles(shape, FIXED_BLOCK_SHAPE)
    return sum(engine.map(partial(_count_valid_cells, layer), blocks, "Counting cells"))


def _count_valid_cells(layer: Layer, block: Window) -> int:
    return int(np.count_nonzero(~np.isnan(layer.read(block))))


def _write_mask(engine: Engine, directory: Path, eligible: EligibleCells, shape: Shape) -> None:
    mask = Store.create(directory, shape, FIXED_BLOCK_SHAPE, bool)
    counts = engine.run_tasks(partial(_write_block, eligible, mask), mask.tiles, "Counting cells")
    np.save(directory / "counts.npy", counts)


def _write_block(eligible: EligibleCells, mask: Store, block: Window) -> int:
    is_eligible = eligible.read_mask(block)
    mask.write(block, is_eligible)
    return int(np.count_nonzero(is_eligible))


def _select_cells(mask: Store, selection: tuple[Window, np.ndarray]) -> np.ndarray:
    block, ranks = selection
    rows, cols = np.divmod(np.flatnonzero(mask.read_raw(block))[ranks], block.width)
    return np.stack([rows + block.row, cols + block.col])

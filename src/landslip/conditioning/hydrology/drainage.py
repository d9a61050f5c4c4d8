"""The entry points of flow routing: filling, directions, accumulation, streams and HAND."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from landslip.conditioning.hydrology.accumulation import accumulate_flow
from landslip.conditioning.hydrology.directions import NODATA_CODE
from landslip.conditioning.hydrology.fill import fill_depressions
from landslip.conditioning.hydrology.flats import compute_flow_directions
from landslip.conditioning.hydrology.hand import StreamLayer, compute_hand
from landslip.engine.core import DEFAULT_TILE_SIZE, Engine
from landslip.engine.grid import Grid, Window
from landslip.engine.layers import ArrayLayer, Layer
from landslip.engine.store import Store


@dataclass(frozen=True)
class Drainage:
    """The layers that `drain` computes."""

    direction: Store
    """1 for east, doubling clockwise to 128 for north-east; 0 where water leaves the DEM."""
    accumulation: Store
    """The number of cells that drain through each cell, itself included."""
    streams: StreamLayer
    hand: Store
    """The height above the nearest drainage, in metres."""


class Routing(NamedTuple):
    """The arrays that `route` computes, with the same codes and units as in `Drainage`."""

    filled: np.ndarray
    direction: np.ndarray
    accumulation: np.ndarray


def drain(engine: Engine, dem: Layer, grid: Grid, stream_area_m2: float) -> Drainage:
    """Compute the drainage of a DEM that may be larger than memory.

    Args:
        engine: Runs the tiles and caches the results.
        dem: Elevations in metres, on `grid`.
        grid: The working grid.
        stream_area_m2: The contributing area, in square metres, at which a stream starts.

    Returns:
        Layers of flow direction, flow accumulation, streams and HAND.
    """
    # The steps take `dem`, so that the filled DEM is not needed once they are cached.
    direction = Store.open(engine.run_cached_step("direction", _write_directions, dem, grid))
    accumulation = _accumulate_flow(engine, direction)
    streams = StreamLayer(accumulation, math.ceil(stream_area_m2 / grid.cell_area))
    hand = Store.open(engine.run_cached_step("hand", _write_hand, dem, direction, streams))
    return Drainage(direction, accumulation, streams, hand)


def route(z: np.ndarray, dx: float, dy: float, tile_size: int = DEFAULT_TILE_SIZE) -> Routing:
    """Route flow over an array of elevations, using every core and a temporary directory.

    Args:
        z: A north-up array of elevations in metres, with nodata as NaN or masked.
        dx: The cell width in metres.
        dy: The cell height in metres.
        tile_size: The side of a tile in cells. It does not affect the result.

    Returns:
        The filled elevations, the D8 direction codes and the flow accumulation in cells. At nodata
        cells these are NaN, 255 and 0.
    """
    z = np.ma.filled(z.astype(np.float32, copy=False), np.nan)
    with Engine.temporary(tile_size=tile_size) as engine:
        # This cache is used once, so a constant key saves hashing the whole array.
        filled = fill_depressions(engine, ArrayLayer(z), z.shape, key="array")
        direction = Store.open(
            engine.run_cached_step("direction", compute_flow_directions, filled, dx, dy)
        )
        stores = filled, direction, _accumulate_flow(engine, direction)
        routing = Routing(*(store.read_raw(Window(0, 0, *z.shape)) for store in stores))
    routing.accumulation[routing.direction == NODATA_CODE] = 0
    return routing


def _write_directions(engine: Engine, directory: Path, dem: Layer, grid: Grid) -> None:
    filled = fill_depressions(engine, dem, grid.shape)
    compute_flow_directions(engine, directory, filled, grid.dx, grid.dy)


def _accumulate_flow(engine: Engine, direction: Store) -> Store:
    return Store.open(engine.run_cached_step("accumulation", accumulate_flow, direction))


def _write_hand(
    engine: Engine, directory: Path, dem: Layer, direction: Store, streams: StreamLayer
) -> None:
    filled = fill_depressions(engine, dem, direction.shape)
    compute_hand(engine, directory, filled, direction, streams)

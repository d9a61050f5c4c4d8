"""Half-basins: the left bank, right bank and head of each stream link, one tile at a time."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from landslip.conditioning.hydrology.directions import NODATA_CODE, build_flow_targets
from landslip.conditioning.hydrology.flow_graph import propagate_upstream, sort_upstream_first
from landslip.conditioning.hydrology.hand import StreamLayer
from landslip.conditioning.hydrology.tile_edges import TileEdges, get_border_indices
from landslip.engine.core import Engine
from landslip.engine.grid import Window
from landslip.engine.store import Store

LEFT, RIGHT, HEAD = range(3)
SIDE_COUNT = 3
NO_BEARING = 8
"""Bearings are eighths of a turn, clockwise from east. An outlet or nodata cell has none."""


@dataclass(frozen=True, eq=False)
class _PathLabels:
    """For each cell, the label of the first seed or the outlet on its flow path."""

    store: Store
    """A label, or minus the ID of the edge cell at which the path leaves its tile."""
    edge_labels: np.ndarray

    def read_labels(self, window: Window) -> np.ndarray:
        labels = self.store.read_raw(window).astype(np.int64)
        is_reference = labels < 0
        labels[is_reference] = self.edge_labels[-labels[is_reference]]
        return labels


@dataclass(frozen=True)
class HalfBasins:
    links: _PathLabels
    """The flat index of the last cell of each cell's stream link, or else of its outlet."""
    sides: _PathLabels

    def read_keys(self, window: Window) -> np.ndarray:
        """Return an integer that identifies the half-basin of each valid cell."""
        return self.links.read_labels(window) * SIDE_COUNT + self.sides.read_labels(window)


def delineate_half_basins(
    engine: Engine, directory: Path, direction: Store, streams: StreamLayer
) -> HalfBasins:
    """Label the half-basins of `streams`, in stores under `directory`."""
    edges = TileEdges(direction.shape, engine.tile_size)
    height, width = direction.shape
    dtype = np.int32 if height * width < np.iinfo(np.int32).max else np.int64
    links = Store.create(directory / "links", edges.shape, edges.tile_shape, dtype)
    sides = Store.create(directory / "sides", edges.shape, edges.tile_shape, dtype)
    edge_labels = np.zeros((2, edges.id_count), dtype)
    task = partial(_label_tile, edges, direction, streams, (links, sides))
    results = engine.map(task, edges.tiles, "Tracing half-basins")
    for tile, tile_edge_labels in zip(edges.tiles, results, strict=True):
        edge_labels[:, edges.get_ids(tile)] = tile_edge_labels
    return HalfBasins(
        _PathLabels(links, _resolve_references(edge_labels[0])),
        _PathLabels(sides, _resolve_references(edge_labels[1])),
    )


def _resolve_references(edge_labels: np.ndarray) -> np.ndarray:
    """Replace each negative element of `edge_labels` by the label at the end of its chain."""
    while (indices := np.flatnonzero(edge_labels < 0)).size:
        edge_labels[indices] = edge_labels[-edge_labels[indices]]
    return edge_labels


class _StreamNetwork:
    """The flow graph around a tile, as flat arrays. It is exact up to one cell outside the tile."""

    HALO = 3

    def __init__(self, direction: Store, streams: StreamLayer, tile: Window) -> None:
        # The flow graph adds the outermost ring of cells, as sinks.
        window = tile.pad(self.HALO - 1)
        self.shape = tile.pad(self.HALO).shape
        codes = direction.read_raw(window)
        self.targets = build_flow_targets(codes)
        bearing_by_code = np.full(NODATA_CODE + 1, NO_BEARING, np.int8)
        bearing_by_code[2 ** np.arange(8)] = np.arange(8)
        self.bearings = np.pad(bearing_by_code[codes], 1, constant_values=NO_BEARING).ravel()
        self.is_stream = np.pad(streams.read_mask(window), 1).ravel()
        self.sources = np.flatnonzero(self.is_stream & (self.bearings != NO_BEARING))
        accumulation = streams.accumulation.read_raw(tile.pad(self.HALO))
        self.source_accumulation = accumulation.ravel()[self.sources]

    def crop_halo(self, values: np.ndarray) -> np.ndarray:
        return values.reshape(self.shape)[self.HALO : -self.HALO, self.HALO : -self.HALO]

    def find_upstream_bearings(self) -> np.ndarray:
        """Return the bearing from each cell to its largest stream inflow, or NO_BEARING."""
        sources = self.sources[np.argsort(self.source_accumulation, kind="stable")][::-1]
        targets, first_indices = np.unique(self.targets[sources], return_index=True)
        bearings = np.full(self.targets.size, NO_BEARING, np.int8)
        bearings[targets] = _reverse_bearings(self.bearings[sources[first_indices]])
        return bearings


def _reverse_bearings(bearings: np.ndarray) -> np.ndarray:
    return (bearings + 4) % 8


def _find_link_ends(network: _StreamNetwork) -> np.ndarray:
    """Return the mask of the stream cells that drain into a junction."""
    is_link_end = np.zeros(network.targets.size, bool)
    targets = network.targets[network.sources]
    is_link_end[network.sources] = np.bincount(targets)[targets] > 1
    return network.crop_halo(is_link_end)


def _find_banks(network: _StreamNetwork) -> tuple[np.ndarray, np.ndarray]:
    """Return the stream cells and the cells that drain directly into one, and their sides."""
    targets = network.crop_halo(network.targets)
    is_seed = network.is_stream[targets]
    stream_cells = targets[is_seed]
    all_upstream = network.find_upstream_bearings()
    upstream = all_upstream[stream_cells]
    downstream = network.bearings[stream_cells]
    downstream = np.where(downstream == NO_BEARING, _reverse_bearings(upstream), downstream)
    towards_bank = _reverse_bearings(network.crop_halo(network.bearings)[is_seed])
    # Turning clockwise from downstream, the right bank comes before the upstream direction.
    is_right = (towards_bank - downstream) % 8 < (upstream - downstream) % 8

    sides = np.full(targets.shape, HEAD, np.int64)
    sides[is_seed] = np.select([upstream == NO_BEARING, is_right], [HEAD, RIGHT], LEFT)
    # The channel itself goes with the left bank, and its first cell with the head.
    is_stream = network.crop_halo(network.is_stream)
    is_first = network.crop_halo(all_upstream)[is_stream] == NO_BEARING
    sides[is_stream] = np.where(is_first, HEAD, LEFT)
    return is_seed, sides


def _label_tile(
    edges: TileEdges,
    direction: Store,
    streams: StreamLayer,
    stores: tuple[Store, Store],
    tile: Window,
) -> list[np.ndarray]:
    """Write the link and side labels of `tile` to `stores`, and return those of its edge cells."""
    network = _StreamNetwork(direction, streams, tile)
    rows, cols = np.indices(tile.shape, sparse=True)
    cell_indices = (rows + tile.row) * direction.shape[1] + cols + tile.col
    all_seeds = (_find_link_ends(network), cell_indices), _find_banks(network)

    targets = build_flow_targets(direction.read_raw(tile))
    order = sort_upstream_first(targets)
    edge_labels = []
    for store, (is_seed, seed_labels) in zip(stores, all_seeds, strict=True):
        labels = np.pad(seed_labels, 1)
        labels.put(get_border_indices(labels.shape), -edges.get_halo_ids(tile).astype(np.int64))
        # The seeds are left out of the order, so they keep their labels.
        propagate_upstream(targets, order[~np.pad(is_seed, 1).take(order)], labels.ravel())
        store.write(tile, labels[1:-1, 1:-1])
        edge_labels.append(labels.take(get_border_indices(labels.shape, 1)))
    return edge_labels

"""Build the flow network in one sweep: multiple flow directions, and an energy line for each mode.

The debris of many sources mixes in a cell. Its energy heights are summarised by their mean m and
maximum M, and are taken to follow the survival function (1 - h / M) ** (M / m - 1). This is exact
for a single source and for uniform sources on a plane. M preserves the extent of each source.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numba import njit

from landslip.conditioning.hydrology.directions import COL_OFFSETS, ROW_OFFSETS
from landslip.models.compiled.simd import (
    load_short_vector,
    maximum,
    minimum,
    reduce_sum,
    select_greater,
    store_vector,
)
from landslip.runout.modes import Mode
from landslip.runout.network import MAX_MODE_COUNT, FlowNetwork
from landslip.runout.surface import build_routing_surface, interpolate_voids

GRAVITY = 9.81
INITIAL_ENERGY_HEIGHT_M = 1.0
SPREADING_EXPONENT = 2
MIN_RELATIVE_GRADIENT = 0.16
"""A neighbour with less than this fraction of the steepest gradient would get under 3%."""
MIN_FLUX = 1e-12
_VISITED = 255
# The vectors of a cell's state, and of the table of modes. A lane is a mode.
_FLUX, _ENERGY_SUM, _MAX_ENERGY = range(0, 3 * MAX_MODE_COUNT, MAX_MODE_COUNT)
_TANGENT, _MAX_HEIGHT, _DEPOSITION_RATE, _FIRST_RETENTION = range(4)


def build_network(
    elevation: np.ndarray,
    filled: np.ndarray,
    sources: np.ndarray,
    dx: float,
    dy: float,
    modes: Sequence[Mode],
) -> FlowNetwork:
    """Route the debris that each cell releases, in the amounts `sources`, over `elevation`.

    `filled` is `elevation` with its depressions filled. All three are float32 arrays of one shape.
    """
    elevation = interpolate_voids(elevation)
    surface = build_routing_surface(elevation, interpolate_voids(filled), dx, dy).ravel()
    offsets = ROW_OFFSETS * elevation.shape[1] + COL_OFFSETS
    steps = np.column_stack([COL_OFFSETS * dx, ROW_OFFSETS * dy]).astype(np.float64)
    distances = np.hypot(*steps.T)
    receivers, in_degree = np.zeros((2, surface.size), np.uint8)
    _find_receivers(surface, offsets, 1 / distances, receivers, in_degree)

    padding = [replace(modes[0], weight=0)] * (MAX_MODE_COUNT - len(modes))
    modes = [*modes, *padding]
    mode_table = _build_mode_table(modes, distances)
    max_edge_count = int(in_degree.sum(dtype=np.int64))
    edges = np.empty((max_edge_count, 2), np.uint32)
    transmission = np.empty((max_edge_count, MAX_MODE_COUNT), np.float32)
    release_tangents = np.zeros(elevation.size, np.float32)
    state = np.zeros((elevation.size, 3 * MAX_MODE_COUNT), np.float32)
    edge_count = _route_cells(
        (elevation.ravel(), surface, sources.ravel(), receivers, in_degree),
        (offsets, steps, distances),
        mode_table,
        (state, np.empty(elevation.size, np.uint32), np.empty(8, np.uint32), np.empty((2, 8))),
        (edges, transmission, release_tangents),
    )
    is_released = release_tangents[:, None] > mode_table[_TANGENT]
    mode_weights = np.array([mode.weight for mode in modes], np.float32)
    return FlowNetwork(edges[:edge_count], transmission[:edge_count], is_released, mode_weights)


def _build_mode_table(modes: Sequence[Mode], distances: np.ndarray) -> np.ndarray:
    """Return a column for each mode. The last rows are its retention over each of `distances`."""
    if len(modes) != MAX_MODE_COUNT:
        raise ValueError(f"modes must have at most {MAX_MODE_COUNT} items, got {len(modes)}.")
    deposition_rates = 1 / np.array([mode.mean_length or np.inf for mode in modes])
    rows = [
        np.tan(np.radians([mode.reach_angle for mode in modes])),
        [(mode.max_speed or np.inf) ** 2 / (2 * GRAVITY) for mode in modes],
        deposition_rates,
        *np.exp(-np.outer(distances, deposition_rates)),
    ]
    return np.array(rows, np.float32)


@njit(cache=True, nogil=True, error_model="numpy")
def _find_receivers(
    surface: np.ndarray,
    offsets: np.ndarray,
    inverse_distances: np.ndarray,
    receivers: np.ndarray,
    in_degree: np.ndarray,
) -> None:
    """Write a bit mask of the neighbours to which each cell flows, and each cell's in-degree.

    A cell on the border or next to nodata has no receivers: its debris leaves the DEM.
    """
    width = offsets[1]
    for row_start in range(width, surface.size - width, width):
        for cell in range(row_start + 1, row_start + width - 1):
            max_gradient = drop_sum = 0.0
            for k in range(8):
                drop = surface[cell] - surface[np.uint32(cell + offsets[k])]
                max_gradient = max(max_gradient, drop * inverse_distances[k])
                drop_sum += drop
            if np.isnan(drop_sum) or max_gradient == 0:
                continue
            mask = 0
            for k in range(8):
                neighbour = np.uint32(cell + offsets[k])
                gradient = (surface[cell] - surface[neighbour]) * inverse_distances[k]
                is_receiver = gradient > MIN_RELATIVE_GRADIENT * max_gradient
                mask |= is_receiver << k
                in_degree[neighbour] += is_receiver
            receivers[cell] = mask


@njit(cache=True, nogil=True, error_model="numpy")
def _route_cells(
    cells: tuple, neighbourhood: tuple, modes: np.ndarray, scratch: tuple, network: tuple
) -> int:
    """Visit the cells in topological order, fill `network`, and return its number of edges."""
    elevation, surface, sources, receivers, in_degree = cells
    offsets, steps, distances = neighbourhood
    # A stack, unlike a queue, follows each path downhill and so stays in the processor's cache.
    state, stack, directions, links = scratch
    shares, lengths = links[0], links[1]
    edges, transmission, release_tangents = network
    tangents = load_short_vector(modes, _TANGENT, 0)
    max_heights = load_short_vector(modes, _MAX_HEIGHT, 0)
    deposition_rates = load_short_vector(modes, _DEPOSITION_RATE, 0)
    stack_size = edge_count = 0
    for start in range(surface.size):
        if in_degree[start] == 0:
            stack[0] = start
            stack_size = 1
        while stack_size:
            stack_size -= 1
            cell = stack[stack_size]
            in_degree[cell] = _VISITED
            count = 0
            for k in range(8):
                directions[count] = k
                count += (receivers[cell] >> k) & 1
            if count == 0:
                continue

            # Steps are measured along the fall line, so zigzags do not shorten the runout.
            east = (surface[cell - 1] - surface[cell + 1]) / distances[0]
            south = (surface[cell - offsets[1]] - surface[cell + offsets[1]]) / distances[1]
            inverse_norm = 1 / (np.sqrt(east * east + south * south) + 1e-300)
            share_sum = max_tangent = 0.0
            for j in range(count):
                k = directions[j]
                target = np.uint32(cell + offsets[k])
                shares[j] = ((surface[cell] - surface[target]) / distances[k]) ** SPREADING_EXPONENT
                share_sum += shares[j]
                projection = (steps[k, 0] * east + steps[k, 1] * south) * inverse_norm
                lengths[j] = max(projection, distances[k] * np.sqrt(0.5))
                drop = elevation[cell] - elevation[target]
                max_tangent = max(max_tangent, (drop + INITIAL_ENERGY_HEIGHT_M) / lengths[j])
                in_degree[target] -= 1
                stack[stack_size] = target
                stack_size += in_degree[target] == 0

            release_tangents[cell] = max_tangent if sources[cell] > 0 else 0
            is_released = select_greater(release_tangents[cell], tangents, 1, 0)
            flux, mean_energy, max_energy = _add_release(state, cell, sources[cell], is_released)
            is_moving = select_greater(flux, MIN_FLUX, 1, 0)
            if reduce_sum(is_moving) == 0:
                continue
            for j in range(count):
                k = directions[j]
                target = np.uint32(cell + offsets[k])
                gain = elevation[cell] - elevation[target] - lengths[j] * tangents
                survival, new_mean = _update_energy(mean_energy, max_energy, gain)
                # exp(-rate * length), to first order about the full length of the step.
                correction = 1 + deposition_rates * (distances[k] - lengths[j])
                retention = load_short_vector(modes, _FIRST_RETENTION + k, 0) * correction
                fraction = survival * is_moving * retention * (shares[j] / share_sum)
                edges[edge_count, 0] = cell
                edges[edge_count, 1] = target
                store_vector(transmission, edge_count, 0, fraction)
                edge_count += 1
                new_max = minimum(max_energy + gain, max_heights) * is_moving
                _add_inflow(state, target, fraction * flux, minimum(new_mean, max_heights), new_max)
    return edge_count


@njit(inline="always")
def _add_release(state: np.ndarray, cell: int, amount: float, is_released: Any) -> tuple:
    """Return the flux through `cell`, with its own `amount`, and the mean and maximum energy."""
    released = is_released * amount
    flux = load_short_vector(state, cell, _FLUX) + released
    energy_sum = load_short_vector(state, cell, _ENERGY_SUM) + released * INITIAL_ENERGY_HEIGHT_M
    max_energy = load_short_vector(state, cell, _MAX_ENERGY)
    max_energy = maximum(max_energy, is_released * INITIAL_ENERGY_HEIGHT_M)
    return flux, minimum(energy_sum / flux, max_energy), max_energy


@njit(inline="always")
def _update_energy(mean: Any, max_energy: Any, gain: Any) -> tuple:
    """Return the fraction of debris that survives an energy `gain`, and its new mean energy."""
    new_max_energy = max_energy + gain
    # A rational approximation of the survival function, exact for the exponents 0 and 1.
    survival = new_max_energy * mean / (new_max_energy * mean - (max_energy - mean) * gain)
    survival = select_greater(new_max_energy, 0, survival, 0)
    reduced_mean = select_greater(new_max_energy, 0, mean * new_max_energy / max_energy, 0)
    return select_greater(0, gain, survival, 1), select_greater(0, gain, reduced_mean, mean + gain)


@njit(inline="always")
def _add_inflow(state: np.ndarray, cell: Any, flux: Any, mean_energy: Any, max_energy: Any) -> None:
    store_vector(state, cell, _FLUX, load_short_vector(state, cell, _FLUX) + flux)
    energy_sum = load_short_vector(state, cell, _ENERGY_SUM) + flux * mean_energy
    store_vector(state, cell, _ENERGY_SUM, energy_sum)
    max_energy = maximum(load_short_vector(state, cell, _MAX_ENERGY), max_energy)
    store_vector(state, cell, _MAX_ENERGY, max_energy)

"""A routed flow network: a linear map from the debris that cells release to where it arrives."""

from dataclasses import dataclass

import numpy as np
from numba import njit

from landslip.models.compiled.simd import SHORT_LANE_COUNT, load_short_vector, store_vector

MAX_MODE_COUNT = SHORT_LANE_COUNT
"""A network has this many modes, some perhaps of weight 0, which are computed as one vector."""


@dataclass(frozen=True, eq=False)
class FlowNetwork:
    """A directed acyclic graph of cells, which are flat indices into a window."""

    edges: np.ndarray
    """Rows of (donor, receiver), in topological order."""
    transmission: np.ndarray
    """For each edge and mode: the fraction of the donor's debris that reaches the receiver."""
    is_released: np.ndarray
    """For each cell and mode: whether the cell is a source, and steep enough to start moving."""
    mode_weights: np.ndarray

    def propagate_debris(self, sources: np.ndarray) -> np.ndarray:
        """Return the debris that arrives in each cell when the cells release `sources`."""
        released = self.is_released * sources.reshape(-1, 1)
        arriving = _accumulate_along_edges(self.edges, self.transmission, released)
        return (arriving @ self.mode_weights).reshape(sources.shape)

    def trace_amounts(self, amounts: np.ndarray) -> np.ndarray:
        """Return, for each source, the sum of `amounts` weighted by its debris that arrives there.

        This is the transpose of `propagate_debris`.
        """
        weighted = amounts.reshape(-1, 1) * self.mode_weights
        downslope = _accumulate_along_edges(
            np.ascontiguousarray(self.edges[::-1, ::-1]),
            np.ascontiguousarray(self.transmission[::-1]),
            weighted,
        )
        return (downslope * self.is_released).sum(axis=1).reshape(amounts.shape)

    def find_main_sources(self, sources: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """Return the source of the strongest single path to each of `cells`, or -1."""
        released = self.is_released * sources.reshape(-1, 1) * self.mode_weights
        strengths, origins = _find_strongest_paths(self.edges, self.transmission, released)
        return origins[cells, strengths[cells].argmax(axis=1)]


def _accumulate_along_edges(
    edges: np.ndarray, transmission: np.ndarray, supply: np.ndarray
) -> np.ndarray:
    inflow = np.zeros(supply.shape, np.float32)
    _add_inflows(edges, transmission, np.ascontiguousarray(supply, np.float32), inflow)
    return inflow


@njit(cache=True, nogil=True)
def _add_inflows(
    edges: np.ndarray, transmission: np.ndarray, supply: np.ndarray, inflow: np.ndarray
) -> None:
    for edge in range(len(edges)):
        donor, receiver = edges[edge, 0], edges[edge, 1]
        outflow = load_short_vector(inflow, donor, 0) + load_short_vector(supply, donor, 0)
        outflow = outflow * load_short_vector(transmission, edge, 0)
        store_vector(inflow, receiver, 0, load_short_vector(inflow, receiver, 0) + outflow)


@njit(cache=True, nogil=True)
def _find_strongest_paths(
    edges: np.ndarray, transmission: np.ndarray, supply: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    strengths = np.zeros_like(supply)
    origins = np.full(supply.shape, -1, np.int32)
    for edge in range(len(edges)):
        donor, receiver = edges[edge, 0], edges[edge, 1]
        for mode in range(supply.shape[1]):
            starts_here = supply[donor, mode] > strengths[donor, mode]
            strength = transmission[edge, mode] * max(supply[donor, mode], strengths[donor, mode])
            if strength > strengths[receiver, mode]:
                strengths[receiver, mode] = strength
                origins[receiver, mode] = np.int32(donor) if starts_here else origins[donor, mode]
    return strengths, origins

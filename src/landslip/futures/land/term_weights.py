"""Fits the weights of the terms of `boosted` by hindcast.

The terms are computed from two maps and the labels from a third, so no term contains its label.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
import scipy  # Imports a submodule on first use.
from scipy.special import expit, log_expit

from landslip.engine.core import Engine
from landslip.engine.grid import Window
from landslip.engine.store import Store
from landslip.engine.workers import limit_blas_threads
from landslip.futures.land import markov
from landslip.futures.land.neighbourhood import to_padded_indices
from landslip.futures.land.potential import DEFAULT_TERM_WEIGHTS, BlockScorer, TransitionPotentials
from landslip.futures.land.samples import TransitionSampler
from landslip.futures.land.training import (
    MIN_SAMPLE_COUNT,
    Transition,
    compute_inclusion_probabilities,
)

PRIOR_MEANS = np.array(list(DEFAULT_TERM_WEIGHTS.values()))
PRIOR_DEVIATIONS = np.array([0.5, 0.25, 1, 1, 0.25])
MAX_TRANSITION_COUNT = 12
CLUSTER_SIZE = 32
"""The side of the squares, in cells, within which residuals may be correlated."""
WEIGHT_DECIMALS = 3


class _TermSamples(NamedTuple):
    """The last axis of each array is the sample: a cell, for one transition."""

    terms: np.ndarray
    transition_indices: np.ndarray
    labels: np.ndarray
    sample_weights: np.ndarray
    cluster_ids: np.ndarray


def fit_term_weights(
    engine: Engine,
    potentials: TransitionPotentials,
    observed_state: Store,
    observed_counts: np.ndarray,
    seed: int,
) -> np.ndarray:
    """Return the weights with which the terms of `potentials` best predict `observed_state`.

    `observed_counts` cross-tabulates `potentials.current_state` and `observed_state`.
    """
    transitions = _select_transitions(observed_counts)
    if not transitions:
        return PRIOR_MEANS
    probabilities = compute_inclusion_probabilities(observed_counts).clip(max=1)
    sampler = TransitionSampler(
        potentials.current_state, observed_state, [], probabilities, (), seed
    )
    task = partial(_sample_terms, sampler, potentials, transitions)
    block_samples = engine.run_tasks(task, observed_state.tiles, "Calibrating land change")
    samples = _TermSamples(
        *(np.concatenate(arrays, axis=-1) for arrays in zip(*block_samples, strict=True))
    )
    with limit_blas_threads():
        _, residuals = _fit_logistic_weights(samples, len(transitions), design_effect=1)
        design_effect = _estimate_design_effect(samples, residuals)
        weights, _ = _fit_logistic_weights(samples, len(transitions), design_effect)
        # Allocation uses only the ranking, and quantises a fixed range of log odds. The prior's
        # spread of scores fits that range.
        spread = np.std(weights @ samples.terms)
        if spread == 0:
            return PRIOR_MEANS
        return np.round(weights * np.std(PRIOR_MEANS @ samples.terms) / spread, WEIGHT_DECIMALS)


def _select_transitions(counts: np.ndarray) -> list[Transition]:
    """Return the largest transitions among those with enough positive and negative cells."""
    changes = markov.get_off_diagonal(counts)
    other_outcomes = counts.sum(axis=1, keepdims=True) - changes
    candidates = np.argwhere(np.minimum(changes, other_outcomes) >= MIN_SAMPLE_COUNT)
    transitions = [(int(origin), int(target)) for origin, target in candidates]
    return sorted(transitions, key=lambda pair: -changes[pair])[:MAX_TRANSITION_COUNT]


def _sample_terms(
    sampler: TransitionSampler,
    potentials: TransitionPotentials,
    transitions: list[Transition],
    block: Window,
) -> _TermSamples:
    cells, start_class, end_class = sampler.select_block_cells(block)
    scorer = BlockScorer(potentials, block)
    parts = []
    for index, (origin, target) in enumerate(transitions):
        origin_cells = cells[start_class == origin]
        outcomes = end_class[start_class == origin]
        padded_cells = to_padded_indices(origin_cells, block)
        rows, cols = np.divmod(origin_cells, block.width)
        cluster_rows = (block.row + rows) // CLUSTER_SIZE
        cluster_cols = (block.col + cols) // CLUSTER_SIZE
        clusters = cluster_rows * sampler.start_state.shape[1] + cluster_cols
        parts.append(
            _TermSamples(
                terms=np.array(
                    scorer.compute_terms(origin, target, origin_cells, padded_cells), float
                ),
                transition_indices=np.full(len(outcomes), index),
                labels=outcomes == target,
                sample_weights=1 / sampler.inclusion_probabilities[origin, outcomes],
                cluster_ids=clusters * len(transitions) + index,
            )
        )
    return _TermSamples(*(np.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True)))


def _estimate_design_effect(samples: _TermSamples, residuals: np.ndarray) -> float:
    """Return the number of cells per independent observation, since change occurs in patches."""
    _, clusters = np.unique(samples.cluster_ids, return_inverse=True)
    cluster_sums = np.bincount(clusters, residuals)
    return max(cluster_sums @ cluster_sums / (residuals @ residuals), 1.0)


def _fit_logistic_weights(
    samples: _TermSamples, transition_count: int, design_effect: float
) -> tuple[np.ndarray, np.ndarray]:
    """Fit a logistic model with an intercept per transition. Return MAP weights and residuals."""
    terms, transition_indices, labels, sample_weights, _ = samples
    observation_count = labels.sum() / design_effect
    sample_weights = sample_weights * (observation_count / sample_weights[labels].sum())
    # Parameters are in units of the prior's deviations, which conditions the optimisation.
    scaled_terms = terms * PRIOR_DEVIATIONS[:, None]
    prior_log_odds = PRIOR_MEANS @ terms
    signs = np.where(labels, 1, -1)

    def compute_log_odds(parameters: np.ndarray) -> np.ndarray:
        offsets, intercepts = np.split(parameters, [len(terms)])
        return prior_log_odds + offsets @ scaled_terms + intercepts[transition_indices]

    def compute_loss_and_gradient(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        offsets = parameters[: len(terms)]
        log_odds = compute_log_odds(parameters)
        residuals = sample_weights * (expit(log_odds) - labels)
        loss = offsets @ offsets / 2 - sample_weights @ log_expit(signs * log_odds)
        intercept_gradient = np.bincount(transition_indices, residuals, transition_count)
        return loss, np.concatenate([offsets + scaled_terms @ residuals, intercept_gradient])

    start = np.zeros(len(terms) + transition_count)
    solution = scipy.optimize.minimize(
        compute_loss_and_gradient, start, jac=True, method="BFGS", tol=0.01
    )
    residuals = sample_weights * (expit(compute_log_odds(solution.x)) - labels)
    return PRIOR_MEANS + PRIOR_DEVIATIONS * solution.x[: len(terms)], residuals

"""Mutation of Boolean networks: flip truth-table entries and resample arcs (Braccini et al., 2022, section 2.3)."""

import numpy as np

from brinkbot._jit.decorators import jit_allocating, jit_inline
from brinkbot.controllers.batch import Controllers
from brinkbot.controllers.boolean_network.networks import flip_truth_table_entry, sample_arc_source
from brinkbot.controllers.variation.base import Variation
from brinkbot.core.rng import RngState, sample_without_replacement
from brinkbot.core.validation import Fraction


class NetworkMutation(Variation):
    """Mutation of fixed fractions of a network's truth-table entries and arcs."""

    table_rate: Fraction = 0.01
    """Fraction of the truth-table entries that a mutation flips."""
    arc_rate: Fraction = 0.01
    """Fraction of the arcs that a mutation rewires."""

    def vary(self, controllers: Controllers, rng_states: np.ndarray) -> None:
        networks = controllers.arrays
        _mutate_networks(networks.wiring, networks.tables, self.table_rate, self.arc_rate, rng_states)


@jit_inline
def compute_mutation_count(total: int, rate: float) -> int:
    """Return `total` × `rate`, rounded to the nearest integer, and at least 1 unless `rate` is 0."""
    return max(int(total * rate + 0.5), int(rate > 0))


@jit_allocating
def _mutate_networks(
    wiring: np.ndarray, tables: np.ndarray, table_rate: float, arc_rate: float, rng_states: np.ndarray
) -> None:
    """Flip the fraction `table_rate` of each network's `tables`, and resample the fraction `arc_rate` of `wiring`."""
    _, node_count, k = wiring.shape
    for member, rng_state in enumerate(rng_states):
        for entry in _sample_mutation_indices(node_count << k, table_rate, rng_state):
            flip_truth_table_entry(tables[member, entry >> k], entry & ((1 << k) - 1))
        for arc in _sample_mutation_indices(node_count * k, arc_rate, rng_state):
            sample_arc_source(wiring[member], arc // k, arc % k, rng_state)


@jit_allocating
def _sample_mutation_indices(total: int, rate: float, rng_state: RngState) -> np.ndarray:
    indices = np.empty(compute_mutation_count(total, rate), np.uint32)
    sample_without_replacement(rng_state, np.zeros(total, np.bool_), indices)
    return indices

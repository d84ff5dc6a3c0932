"""The spread of perturbations in one update: the Derrida coefficient and curve (Braccini et al., 2022, section 3)."""

import numpy as np

from brinkbot._jit.decorators import jit_allocating
from brinkbot.controllers.boolean_network.networks import get_truth_table_entry

_NOT_COMPUTED = 255  # Sensitivities are computed lazily, since an epoch visits few of the rows of a large table.
_MAX_CHUNK_ENTRIES = 1 << 18  # The truth-table entries that are unpacked at a time


@jit_allocating
def compute_derrida_coefficient(wiring: np.ndarray, tables: np.ndarray, states: np.ndarray) -> float:
    """Return the mean, over `states` [step, node] and nodes, of the number of inputs whose flip changes a node."""
    node_count, k = wiring.shape
    histories = np.ascontiguousarray(states.T)
    rows = np.empty(len(states), np.uint16)
    sensitivities = np.empty(1 << k, np.uint8)
    total = 0
    for node in range(node_count):
        sensitivities[:] = _NOT_COMPUTED
        rows[:] = 0
        for slot in range(k):
            history = histories[wiring[node, slot]]
            for step in range(len(rows)):
                rows[step] |= history[step] << slot
        varying_inputs = np.uint16(0)
        for step in range(len(rows)):
            varying_inputs |= rows[step] ^ rows[0]
        for step in range(len(rows) if varying_inputs else 1):  # Most nodes have constant inputs.
            row = rows[step]
            if sensitivities[row] == _NOT_COMPUTED:
                sensitivities[row] = 0
                for slot in range(k):
                    sensitivities[row] += get_truth_table_entry(tables[node], row) ^ get_truth_table_entry(
                        tables[node], row ^ (1 << slot)
                    )
            total += sensitivities[row] * (1 if varying_inputs else len(rows))
    return total / (node_count * len(states))


def compute_expected_distances(wiring: np.ndarray, tables: np.ndarray, states: np.ndarray | None) -> np.ndarray:
    """Return the Derrida curve: for d from 0 to the node count, the mean Hamming distance one update after d flips.

    The mean is exact, over all sets of d nodes and over `states` [state, node], or over all states for None.
    """
    node_count, k = wiring.shape
    chunks = np.array_split(np.arange(node_count), -(-node_count * (1 << k) // _MAX_CHUNK_ENTRIES))
    spectrum = sum(_compute_correlation_spectrum(wiring[nodes], tables[nodes], states) for nodes in chunks)
    # [mask]: the mean number of nodes that change if each node's input slots in the mask are flipped
    change_counts = (node_count - _apply_walsh_transform(np.asarray(spectrum)) / (1 << k)) / 2
    distances = np.arange(node_count + 1)
    curve = np.zeros(node_count + 1)
    for flip_count, change_count in enumerate(np.bincount(np.bitwise_count(np.arange(1 << k)), change_counts)):
        probability = np.ones(node_count + 1)  # That exactly the slots of one mask are flipped: hypergeometric
        for slot in range(k):
            favourable_counts = distances - slot if slot < flip_count else node_count - distances - slot + flip_count
            probability *= favourable_counts.clip(min=0) / (node_count - slot)
        curve += change_count * probability * (flip_count > 0)  # Without flips, `change_count` is a rounding error.
    return curve


def _compute_correlation_spectrum(wiring: np.ndarray, tables: np.ndarray, states: np.ndarray | None) -> np.ndarray:
    """Return the Walsh transform, over the mask m, of the sum over the nodes of the mean of f(row) f(row XOR m).

    f is a node's truth table with the values ±1. The mean is over the rows that `states` select, or over all rows.
    """
    node_count, k = wiring.shape
    row_count = 1 << k
    # A slot that repeats the source of an earlier slot reads that slot's bit, so that the slots are independent.
    first_slots = (wiring[:, :, None] == wiring[:, None, :]).argmax(axis=2)
    rows = sum((np.arange(row_count) >> first_slots[:, slot, None] & 1) << slot for slot in range(k))
    signs = 1.0 - 2.0 * np.take_along_axis(np.unpackbits(tables, axis=1, bitorder="little"), np.asarray(rows), axis=1)
    spectra = _apply_walsh_transform(signs)
    if states is None:
        return (spectra * spectra).sum(axis=0) / row_count
    row_frequencies = np.zeros((node_count, row_count))
    for state in states:
        row_frequencies[np.arange(node_count), (state[wiring] << np.arange(k)).sum(axis=1)] += 1
    return (spectra * _apply_walsh_transform(signs * row_frequencies)).sum(axis=0) / len(states)


def _apply_walsh_transform(values: np.ndarray) -> np.ndarray:
    """Return the unnormalized fast Walsh–Hadamard transform along the last axis of `values`."""
    for _ in range(values.shape[-1].bit_length() - 1):
        even, odd = values[..., ::2], values[..., 1::2]
        values = np.concatenate([even + odd, even - odd], axis=-1)
    return values

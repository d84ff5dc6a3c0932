"""Memoisation of the state transitions of a brain that runs a single episode.

Without probabilistic gates, a transition is a function of the nodes that gates read. With binary inputs, the values of
these nodes mostly repeat.
"""

from typing import NamedTuple

import numpy as np

from brinkbot._jit.decorators import jit_inline
from brinkbot._simd.vectors import (
    Vector,
    allocate_aligned,
    create_zero_vector,
    load_lanes_like,
    movemask,
    reinterpret,
    store_vector,
)
from brinkbot.controllers.markov_brain.update import MIN_NODE_ROWS, BrainState

MAX_CACHED_NODES = MIN_NODE_ROWS
_SLOT_BITS = 10
_FIBONACCI_HASH_MULTIPLIER = 0x9E3779B97F4A7C15
_INITIAL_MISS_BUDGET = 64  # The cache is disabled once its misses exceed its hits by this number.
_KEY_OFFSET = 0
_VALUE_OFFSET = MAX_CACHED_NODES
_STATUS_DTYPE = np.dtype([("miss_budget", np.int64), ("pending_slot", np.int64)])


class TransitionCache(NamedTuple):
    """A direct-mapped cache, indexed by a hash of the signs of the nodes that gates read."""

    entries: np.ndarray  # [slot]: the key (read nodes before a step), then the value (all nodes after it)
    is_valid: np.ndarray  # [slot]
    masks: np.ndarray  # Laid out like an entry: all ones for each node that is read, then for each that is written
    status: np.ndarray  # [1] of `_STATUS_DTYPE`


def allocate_transition_cache() -> TransitionCache:
    slot_count = 1 << _SLOT_BITS
    return TransitionCache(
        entries=allocate_aligned((slot_count, 2 * MAX_CACHED_NODES), np.uint32),
        is_valid=np.zeros(slot_count, np.bool_),
        masks=allocate_aligned((2 * MAX_CACHED_NODES,), np.uint32),
        status=np.zeros(1, _STATUS_DTYPE),
    )


@jit_inline
def reset_transition_cache(brain: BrainState, cache: TransitionCache | None) -> None:
    """Invalidate `cache` and set its masks for `brain`. Disable `cache` if `brain` is stochastic."""
    if cache is None:
        return
    cache.status[0].miss_budget = 0 if brain.status[0].is_stochastic else _INITIAL_MISS_BUDGET
    for slot in range(len(cache.is_valid)):
        cache.is_valid[slot] = False
    for node, usage in enumerate(brain.node_usage):
        cache.masks[_KEY_OFFSET + node] = -(usage.reader_end > 0)
        cache.masks[_VALUE_OFFSET + node] = -(usage.writer_count > 0)


@jit_inline
def try_apply_transition(brain: BrainState, cache: TransitionCache | None) -> bool:
    """Apply the cached transition for the state of `brain`, and return True on a hit.

    After a miss, the caller must update `brain` and then call `store_transition`.
    """
    if cache is None:
        return False
    status = cache.status[0]
    if not status.miss_budget:
        return False
    nodes = reinterpret(_load_node_vector(brain.nodes, 0))
    key = nodes & _load_node_vector(cache.masks, _KEY_OFFSET)
    signs = np.uint64(movemask(reinterpret(key) > 0.0))
    slot = signs * np.uint64(_FIBONACCI_HASH_MULTIPLIER) >> np.uint64(64 - _SLOT_BITS)
    entry = cache.entries[slot]
    if cache.is_valid[slot] and not movemask(_load_node_vector(entry, _KEY_OFFSET) ^ key > 0):
        changed_bits = (nodes ^ _load_node_vector(entry, _VALUE_OFFSET)) & _load_node_vector(cache.masks, _VALUE_OFFSET)
        store_vector(brain.nodes, 0, reinterpret(nodes ^ changed_bits))
        status.miss_budget += 1
        return True
    store_vector(entry, _KEY_OFFSET, key)
    cache.is_valid[slot] = True
    status.pending_slot = slot
    return False


@jit_inline
def store_transition(brain: BrainState, cache: TransitionCache | None) -> None:
    """Store the nodes of `brain` as the value of the `cache` entry that last missed."""
    if cache is not None and cache.status[0].miss_budget:
        entry = cache.entries[cache.status[0].pending_slot]
        store_vector(entry, _VALUE_OFFSET, reinterpret(_load_node_vector(brain.nodes, 0)))
        cache.status[0].miss_budget -= 1


@jit_inline
def _load_node_vector(values: np.ndarray, offset: int) -> Vector:
    return load_lanes_like(values, offset, create_zero_vector(MAX_CACHED_NODES))

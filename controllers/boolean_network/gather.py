"""SIMD gathers of single bits (signals) from an array of 32-bit words of any length.

A vector shuffle can address only a window of 256 bytes. A larger layout is therefore updated in groups of blocks, whose
inputs are first gathered into a buffer of one window. Each chunk of that buffer is filled from one source window.
"""

from typing import NamedTuple

import numpy as np

from brinkbot._jit.decorators import jit_inline
from brinkbot._simd.lookups import BYTE_LANES, lookup_bytes
from brinkbot._simd.vectors import Vector, allocate_aligned, load_lanes, store_bits

WINDOW_WORDS = 64
VECTOR_WORDS = BYTE_LANES // 32  # The words that one vector produces. Excess words are overwritten or ignored.


class BitAddresses(NamedTuple):
    """The addresses of signals, relative to the start of a window."""

    byte_offsets: np.ndarray
    bit_masks: np.ndarray


class GatherPlan(NamedTuple):
    """The signals to gather for each group of each layout, and the buffer that receives them."""

    chunk_words: int
    group_size: int  # In blocks
    word_counts: np.ndarray  # [layout, group]: the buffer words in use
    window_offsets: np.ndarray  # [layout, group, word]: the first word of the chunk's source window
    addresses: BitAddresses  # [layout, group, bit]
    buffer: np.ndarray  # [instance, word]: the inputs of the current group. Sequential updates share row 0.
    next_free_bits: np.ndarray  # [source window]: while a group is planned, the next buffer bit for that window


def allocate_bit_addresses(*shape: int) -> BitAddresses:
    return BitAddresses(allocate_aligned(shape, np.uint8), allocate_aligned(shape, np.uint8))


def allocate_gather_plan(layout_count: int, instance_count: int, word_count: int, k: int) -> GatherPlan:
    """Return an empty plan for `layout_count` layouts with up to `word_count` words and in-degree `k`.

    A group fits the buffer even if the last chunk of every source window holds a single signal.
    """
    window_count = -(-word_count // WINDOW_WORDS)
    chunk_words = VECTOR_WORDS if VECTOR_WORDS * window_count + VECTOR_WORDS * k <= WINDOW_WORDS else 1
    group_size = (WINDOW_WORDS - chunk_words * window_count + 1) // k // chunk_words * chunk_words
    group_count = word_count // group_size + 1 if word_count > WINDOW_WORDS else 0
    return GatherPlan(
        chunk_words=chunk_words,
        group_size=group_size,
        word_counts=np.zeros((layout_count, group_count), np.int64),
        window_offsets=np.zeros((layout_count, group_count, WINDOW_WORDS), np.uint16),
        addresses=allocate_bit_addresses(layout_count, group_count, 32 * (WINDOW_WORDS + VECTOR_WORDS)),
        buffer=allocate_aligned((instance_count if group_count else 1, WINDOW_WORDS + VECTOR_WORDS), np.uint32),
        next_free_bits=np.zeros(window_count, np.int64),
    )


@jit_inline
def set_bit_address(addresses: BitAddresses, index: int, signal: int) -> None:
    """Store the address of `signal` within its window at the flat `index` of `addresses`."""
    addresses.byte_offsets.flat[index], addresses.bit_masks.flat[index] = signal >> 3 & 255, 1 << (signal & 7)


@jit_inline
def read_bits(addresses: BitAddresses, index: int, signals: np.ndarray, window_offset: int, word_count: int) -> Vector:
    """Return a Boolean vector of the signals at `addresses`, starting from the flat `index`.

    The window is `word_count` words of `signals`, from the flat index `window_offset`.
    """
    values = lookup_bytes(signals, window_offset, 4 * word_count, load_lanes(addresses.byte_offsets, index, BYTE_LANES))
    return values & load_lanes(addresses.bit_masks, index, BYTE_LANES) > 0


@jit_inline
def reset_gather_group(plan: GatherPlan, layout: int, group: int) -> None:
    """Clear `group` of `layout` in `plan`, before calls to `add_gathered_signal`."""
    plan.word_counts[layout, group] = 0
    for window in range(len(plan.next_free_bits)):
        plan.next_free_bits[window] = 0


@jit_inline
def add_gathered_signal(plan: GatherPlan, layout: int, group: int, signal: int) -> int:
    """Add `signal` to the inputs of `group` of `layout` in `plan`. Return the signal's bit index in `plan.buffer`."""
    window = signal // (32 * WINDOW_WORDS)
    if plan.next_free_bits[window] & (32 * plan.chunk_words - 1) == 0:  # The window needs a new chunk.
        word = plan.word_counts[layout, group]
        plan.word_counts[layout, group] += plan.chunk_words
        plan.window_offsets[layout, group, word] = window * WINDOW_WORDS
        plan.next_free_bits[window] = 32 * word
    bit_index = plan.next_free_bits[window]
    plan.next_free_bits[window] += 1
    set_bit_address(plan.addresses, _compute_group_offset(plan, layout, group) + bit_index, signal)
    return bit_index


@jit_inline
def gather_inputs(
    plan: GatherPlan,
    layout: int,
    group: int,
    signals: np.ndarray,
    instance_offset: int,
    buffer_offset: int,
    uses_shuffles: bool,
) -> None:
    """Copy the inputs of `group` of `layout` from `signals` to `plan.buffer`. The offsets are flat indices."""
    word_bound = WINDOW_WORDS if uses_shuffles else 2 * WINDOW_WORDS  # A larger bound selects scalar loads.
    window_offsets = plan.window_offsets[layout, group]
    group_offset = _compute_group_offset(plan, layout, group)
    word = 0
    while word < plan.word_counts[layout, group]:
        window_offset = instance_offset + window_offsets[word]
        bits = read_bits(plan.addresses, group_offset + 32 * word, signals, window_offset, word_bound)
        store_bits(plan.buffer, buffer_offset + word, bits)
        word += plan.chunk_words


@jit_inline
def _compute_group_offset(plan: GatherPlan, layout: int, group: int) -> int:
    """Return the flat index in `plan.addresses` at which `group` of `layout` starts."""
    _, group_count, bits_per_group = plan.addresses.bit_masks.shape
    return (layout * group_count + group) * bits_per_group

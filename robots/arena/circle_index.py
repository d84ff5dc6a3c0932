"""A spatial hash of circles, which are records with the fields `x`, `y` and `radius`, for overlap queries."""

import math
from typing import NamedTuple

import numpy as np

from brinkbot._jit.decorators import jit_inline, to_int
from brinkbot.core.rng import hash_combine, splitmix64
from brinkbot.robots.objects import is_overlapping


class CircleIndex(NamedTuple):
    """Each bucket is a linked list of entries. A circle has an entry for each cell that its bounding box touches."""

    cell_size: float
    first_entries: np.ndarray  # [bucket], or -1. The length is a power of two.
    next_entries: np.ndarray  # [entry], or -1
    circle_indices: np.ndarray  # [entry]
    entry_count: np.ndarray  # [1]


def create_circle_index(radii: np.ndarray, min_cell_size: float = 0.0) -> CircleIndex:
    """Allocate an index for circles with `radii`. Its cells are as wide as their root-mean-square diameter."""
    cell_size = max(min_cell_size, 2 * math.sqrt(np.square(radii).sum() / max(len(radii), 1)))
    capacity = int(np.square(np.ceil(2 * radii / cell_size) + 2).sum())
    arrays = (np.zeros(length, np.int32) for length in (1 << capacity.bit_length(), capacity, capacity, 1))
    return CircleIndex(cell_size, *arrays)


@jit_inline
def clear_index(index: CircleIndex) -> None:
    index.first_entries[:] = -1
    index.entry_count[0] = 0


@jit_inline
def index_circles(index: CircleIndex, circles: np.ndarray) -> None:
    """Replace the contents of `index` with all `circles`."""
    clear_index(index)
    for circle_index in range(len(circles)):
        insert_circle(index, circles, circle_index)


@jit_inline
def insert_circle(index: CircleIndex, circles: np.ndarray, circle_index: int) -> None:
    """Add `circles[circle_index]` to `index`."""
    circle = circles[circle_index]
    for row in _get_cell_range(index, circle.y, circle.radius):
        for column in _get_cell_range(index, circle.x, circle.radius):
            bucket, entry = _get_bucket(index, row, column), index.entry_count[0]
            index.circle_indices[entry], index.next_entries[entry] = circle_index, index.first_entries[bucket]
            index.first_entries[bucket] = entry
            index.entry_count[0] += 1


@jit_inline
def find_overlap(index: CircleIndex, circles: np.ndarray, x: float, y: float, radius: float) -> int:
    """Return the index of an inserted one of `circles` that overlaps the circle of `radius` at (`x`, `y`), or -1."""
    if index.entry_count[0] == 0:
        return -1
    for row in _get_cell_range(index, y, radius):
        for column in _get_cell_range(index, x, radius):
            entry = index.first_entries[_get_bucket(index, row, column)]
            while entry >= 0:
                if is_overlapping(circles[index.circle_indices[entry]], x, y, radius):
                    return index.circle_indices[entry]
                entry = index.next_entries[entry]
    return -1


@jit_inline
def _get_cell_range(index: CircleIndex, center: float, radius: float) -> range:
    return range(math.floor((center - radius) / index.cell_size), math.floor((center + radius) / index.cell_size) + 1)


@jit_inline
def _get_bucket(index: CircleIndex, row: int, column: int) -> int:
    return to_int(hash_combine(splitmix64(row), column)) & (len(index.first_entries) - 1)

"""The mutable state of a task: its writeable arrays, copied into one buffer that can be reset or duplicated."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

_WORD_BYTES = 8


def map_arrays(
    value: Any, function: Callable[[str, np.ndarray], Any], skip: tuple[type, ...] = (), path: str = "task"
) -> Any:
    """Replace each array in the nested tuple `value` by `function(path, array)`, except in tuples of a `skip` class."""
    if isinstance(value, np.ndarray):
        return function(path, value)
    if not isinstance(value, tuple) or isinstance(value, skip):
        return value
    labels = getattr(value, "_fields", range(len(value)))
    fields = [map_arrays(field, function, skip, f"{path}.{label}") for label, field in zip(labels, value, strict=True)]
    return tuple.__new__(type(value), fields)


class TaskState:
    """The layout of the writeable arrays of `task` in a buffer of words. Aliasing between the arrays is preserved.

    `initial` holds the original values, and `buffer` a copy. Arrays in tuples of `scratch_classes` aren't persistent.
    The caller's array `shared`, which `task` may refer to, is at the start of the buffer, and isn't persistent either.
    """

    def __init__(self, task: Any, scratch_classes: tuple[type, ...] = (), shared: np.ndarray | None = None) -> None:
        arrays = _find_writeable_arrays(task)
        if shared is not None and shared.size:
            arrays = {"shared": shared} | arrays
        offsets, word_count = _compute_buffer_layout(arrays)
        self._task = task
        self._persistent_paths = [
            path for path, array in _find_writeable_arrays(task, scratch_classes).items() if array is not shared
        ]
        self._layout = {
            path: (array.shape, array.dtype, offsets[path], array.strides) for path, array in arrays.items()
        }
        self.buffer = np.zeros(max(word_count, 1), np.uint64)
        for path, view in self._get_array_views(self.buffer).items():
            view[...] = arrays[path]
        self.initial = self.buffer.copy()

    def _get_array_views(self, buffer: np.ndarray) -> dict[str, np.ndarray]:
        return {
            path: np.ndarray(shape, dtype, buffer, offset, strides)
            for path, (shape, dtype, offset, strides) in self._layout.items()
        }

    def get_persistent_views(self, buffer: np.ndarray) -> dict[str, np.ndarray]:
        """Return the task's persistent arrays by path, as views of `buffer`."""
        views = self._get_array_views(buffer)
        return {path: views[path] for path in self._persistent_paths}

    def bind_task(self, buffer: np.ndarray | None = None) -> Any:
        """Return the task with its writeable arrays replaced by views of `buffer`, by default of `self.buffer`."""
        views = self._get_array_views(self.buffer if buffer is None else buffer)

        def bind_array(path: str, array: np.ndarray) -> np.ndarray:
            if path in views:
                return views[path]
            # A deep copy makes a read-only array writeable, and compiled code would then relocate it like a view.
            view = array.view()
            view.flags.writeable &= not array.size
            return view

        return map_arrays(self._task, bind_array)

    def inherit_values(self, buffer: np.ndarray, previous: TaskState, previous_buffer: np.ndarray) -> None:
        """Copy to `buffer` each array in `previous_buffer` whose path and initial values in `previous` are the same."""
        current_arrays, initial_arrays = self.get_persistent_views(buffer), self.get_persistent_views(self.initial)
        previous_arrays = previous.get_persistent_views(previous_buffer)
        for path, previous_initial in previous.get_persistent_views(previous.initial).items():
            is_float = previous_initial.dtype.kind == "f"
            if path in initial_arrays and np.array_equal(initial_arrays[path], previous_initial, equal_nan=is_float):
                current_arrays[path][...] = previous_arrays[path]


def _find_writeable_arrays(task: Any, skip: tuple[type, ...] = ()) -> dict[str, np.ndarray]:
    arrays: dict[str, np.ndarray] = {}
    map_arrays(task, arrays.setdefault, skip)
    return {path: array for path, array in arrays.items() if array.flags.writeable and array.size}


def _compute_buffer_layout(arrays: dict[str, np.ndarray]) -> tuple[dict[str, int], int]:
    """Return the byte offsets of `arrays` in a packed buffer, and its word count, regardless of memory order."""
    # Merge overlapping arrays into blocks, each identified by its start address.
    block_start_by_path: dict[str, int] = {}
    block_end_by_start: dict[int, int] = {}
    start = end = 0
    for (low, high), path in sorted((byte_bounds(array), path) for path, array in arrays.items()):
        if low >= end:
            start = low
        end = max(end, high)
        block_start_by_path[path] = start
        block_end_by_start[start] = end

    # Pack the blocks at word boundaries, in the order of `arrays`.
    shift_by_start: dict[int, int] = {}
    word_count = 0
    for start in dict.fromkeys(block_start_by_path[path] for path in arrays):
        shift_by_start[start] = word_count * _WORD_BYTES - start
        word_count += (block_end_by_start[start] - start + _WORD_BYTES - 1) // _WORD_BYTES
    offsets = {path: array.ctypes.data + shift_by_start[block_start_by_path[path]] for path, array in arrays.items()}
    return offsets, word_count

"""Batches of controllers, and the protocol through which compiled code runs them."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol, Self

import numpy as np

from brinkbot._jit.decorators import jit_protocol

Arrays = Any  # A named tuple of arrays that holds the per-controller data of a controller type
ControllerType = Any  # A `ControllerKind`, in the modules that its definition imports


class BatchedPolicy(Protocol):
    """A named tuple that runs controllers in compiled code, which calls its methods through function pointers.

    Each column is one episode of the loaded controller or, in a swarm policy, one robot with its own controller.
    """

    @property
    def inputs(self) -> np.ndarray:
        """The float32 inputs, with shape [channel, column]. Trailing columns may be padding."""

    @property
    def outputs(self) -> np.ndarray:
        """The float32 outputs, with the same columns as `inputs`."""

    @property
    def traits(self) -> np.ndarray:
        """The counts that `load_controller` computed, in the order of `ControllerKind.traits`."""

    @property
    def supports_bitmasks(self) -> bool:
        """Whether `forward_bits(input_bits)`, which returns the outputs as a bitmask, can replace `forward`."""

    def load_controller(self, member: int) -> int:
        """Load the controller at index `member`, or a whole swarm. Return a hash that is equal only for duplicates."""

    def reset_state(self, seed: int) -> None:
        """Reset every column for a new episode. Column `i` gets `seed` plus `i` or, in a swarm, plus its own seed."""

    def forward(self, update_count: int) -> None:
        """Compute `outputs` from `inputs` with `update_count` controller updates."""


@jit_protocol
class ColumnPolicy(Protocol):
    """The method of a swarm policy through which each robot's controller runs in a separate thread."""

    def forward_column(self, column: int, step_index: int, update_count: int) -> None:
        """Compute `outputs[:, column]` as `forward` does in step `step_index`, and write no other column's data."""


class Controllers:
    """An indexable batch of controllers of one type, such as a swarm or a population.

    Attributes:
        kind: the controller type, a `ControllerKind`.
        arrays: a named tuple of arrays, with one row per controller.
        notes: metadata arrays by name, with one row per controller. Indexing and assignment copy them too.

    Example:
        search.parents[better] = candidates[better]
        both = search.parents + candidates.copy()
        print(len(both), both.to_json(0))
    """

    def __init__(self, kind: ControllerType, arrays: Arrays, notes: dict[str, np.ndarray] | None = None) -> None:
        self.kind = kind
        self.arrays = arrays
        self.notes = notes or {}
        # The type's cache of scratch buffers. Copies of a batch share the cache, so they must not run concurrently.
        self.memory: dict[Any, Any] = {}

    def __len__(self) -> int:
        return len(self.arrays[0])

    def __getitem__(self, rows: Any) -> Self:
        """Return copies of the controllers at `rows`: an index, a slice, a list of indices or a mask."""
        rows = np.atleast_1d(np.arange(len(self))[rows])
        notes = {name: note[rows] for name, note in self.notes.items()}
        selection = self.with_arrays(select_rows(self.arrays, rows), notes)
        self.kind.sync_state(selection)
        return selection

    def __setitem__(self, rows: Any, other: Controllers) -> None:
        self.arrays = type(self.arrays)(
            *(_assign_rows(target, rows, source) for target, source in zip(self.arrays, other.arrays, strict=True))
        )
        for name in self.notes.keys() - other.notes.keys():
            self.notes[name][rows] = 0
        for name, source in other.notes.items():
            target = self.notes[name] if name in self.notes else _create_zero_rows(source, len(self))
            self.notes[name] = _assign_rows(target, rows, source)

    def __add__(self, other: Controllers) -> Self:
        return self.concatenate([other])

    def concatenate(self, others: Sequence[Controllers]) -> Self:
        """Return copies of these controllers, followed by those of each of `others`."""
        row_count = len(self) + sum(map(len, others))
        combined = self.with_arrays(type(self.arrays)(*(_create_zero_rows(array, row_count) for array in self.arrays)))
        start = 0
        batches: list[Controllers] = [self, *others]
        for batch in batches:
            combined[start : start + len(batch)] = batch
            start += len(batch)
        return combined

    def copy(self) -> Self:
        """Return copies of all the controllers as new candidates, without their `notes`."""
        self.kind.sync_state(self)
        return self.with_arrays(type(self.arrays)(*map(np.ndarray.copy, self.arrays)))

    def with_arrays(self, arrays: Arrays, notes: dict[str, np.ndarray] | None = None) -> Self:
        """Return a batch of `arrays` and `notes` that has the same type and shares the scratch buffers."""
        batch = type(self)(self.kind, arrays, notes)
        batch.memory = self.memory
        return batch

    def to_json(self, member: int) -> str:
        """Return the JSON of the controller at index `member`, in the format that `brinkbot.load_controller` reads.

        Args:
            member: the controller's index.
        """
        return str(self.kind.to_json(select_rows(self.arrays, member)))

    def get_state_dict(self) -> dict[str, np.ndarray]:
        """Return the arrays and the notes by checkpoint key."""
        return self.arrays._asdict() | {f"notes.{name}": note for name, note in self.notes.items()}

    def with_state_dict(self, state_dict: Mapping[str, np.ndarray]) -> Self:
        """Return the batch stored in `state_dict`. Raise `ValueError` if its arrays are unsafe for compiled code."""
        arrays = type(self.arrays)(*(state_dict[name] for name in self.arrays._fields))
        notes = {name.removeprefix("notes."): note for name, note in state_dict.items() if name.startswith("notes.")}
        row_counts = {len(array) for array in (*arrays, *notes.values())}
        if len(row_counts) > 1:
            raise ValueError(f"controller arrays have the row counts {sorted(row_counts)}, expected all to be equal")
        self.kind.validate_batch(arrays, self.arrays)
        return self.with_arrays(arrays, notes)


def select_rows(arrays: Arrays, rows: Any) -> Arrays:
    """Index each of `arrays` with `rows`: an index, a slice, a list of indices, or `None` to add the batch axis."""
    return type(arrays)(*(array[rows] for array in arrays))


def stack_rows(members: list[Arrays]) -> Arrays:
    """Stack the arrays of the single controllers in `members` along a new batch axis."""
    return type(members[0])(*map(_stack_padded_rows, zip(*members, strict=True)))


def pad_columns(array: np.ndarray, width: int) -> np.ndarray:
    """Return `array` itself if it has at least `width` columns, and otherwise a zero-padded copy."""
    return array if array.shape[1] >= width else np.pad(array, ((0, 0), (0, width - array.shape[1])))


def _stack_padded_rows(rows: tuple[np.ndarray, ...]) -> np.ndarray:
    """Stack `rows`, zero-padded to the length of the longest row, since genomes differ in length."""
    stacked = np.zeros((len(rows), max(map(len, rows)), *rows[0].shape[1:]), rows[0].dtype)
    for index, row in enumerate(rows):
        stacked[index, : len(row)] = row
    return stacked


def _create_zero_rows(template: np.ndarray, row_count: int) -> np.ndarray:
    return np.zeros((row_count, *template.shape[1:]), template.dtype)


def _assign_rows(target: np.ndarray, rows: Any, source: np.ndarray) -> np.ndarray:
    """Assign `source` to `target[rows]` and return `target`, or a padded copy if `source` has more columns."""
    if target.ndim == 2 and target.shape[1] != source.shape[1]:
        target = pad_columns(target, source.shape[1])
        source = pad_columns(source, target.shape[1])
    target[rows] = source
    return target

"""The ancestry of a population. Extinct lineages are pruned, so the table grows by about one row per generation.

No genome is stored. A row holds the operator and the RNG state that derived a controller from its parent, from which
`experiments/ancestors.py` recreates the controller.
"""

import copy
from collections.abc import Mapping

import numpy as np

from brinkbot._jit.decorators import jit
from brinkbot.core.state_dict import StateDict

ID_STRIDE = 1_000_000  # A controller's id is its generation × `ID_STRIDE` + its index among the candidates.
MISSING = -1  # A row, id or operator that doesn't exist, or that a checkpoint of brinkbot 0.2 lacks
# The operators, whose values are stored: a copy, `Search.vary` on a copy, or on the result of `create_offspring`.
COPY, VARY_COPY, VARY_OFFSPRING = range(3)
_BIRTH_COLUMN_COUNT = 4


class LineageTable:
    """An ancestry forest, stored as a table with one row per controller, in order of generation.

    A method calls `record_births` in `ask`, and `add_generation` in `tell`. Its members are the controllers that can
    still become parents or champions.

    Attributes:
        parent_rows: the row of each controller's parent, or `MISSING`.
        births: each controller's id, mate's id, operator and RNG state [row, 4].
        records: the recorded values [row, column], starting with the score.
        row_count: the number of rows in use.
        member_rows: the row of each member, or `MISSING`.
        pending_births: each candidate's parent and mate as member indices, operator and RNG state [candidate, 4].
    """

    def __init__(self, column_count: int, member_count: int = 0) -> None:
        self.parent_rows: np.ndarray = np.empty(0, np.int64)
        self.births: np.ndarray = np.empty((0, _BIRTH_COLUMN_COUNT), np.int64)
        self.records: np.ndarray = np.empty((0, column_count))
        self.row_count = 0
        self.member_rows = np.full(member_count, MISSING)
        self.pending_births = self.births

    def record_births(
        self, parents: np.ndarray, mates: np.ndarray, rng_states: np.ndarray, operator: int, copy_count: int = 0
    ) -> None:
        """Record the origin of the next candidates. Call this method before `operator` advances `rng_states`.

        `parents` and `mates` are member indices. The first `copy_count` candidates are unchanged copies.
        """
        self.pending_births = births = np.empty((len(parents), _BIRTH_COLUMN_COUNT), np.int64)
        births[:, 0], births[:, 1], births[:, 2], births[:, 3:] = parents, mates, operator, rng_states
        births[:copy_count, 2] = COPY

    def add_generation(self, generation: int, records: np.ndarray, selected: np.ndarray | None = None) -> None:
        """Append the `records` of the candidates of `generation`, which have no parents without `record_births`.

        The new members are the candidates, or `selected`: indices into the candidates followed by the current members.
        """
        if self.row_count + len(records) > len(self.records):
            self._prune_and_resize(len(records))
        start, stop = self.row_count, self.row_count + len(records)
        self.records[start:stop] = records
        _write_births(
            self.pending_births, self.member_rows, generation * ID_STRIDE, start, stop, self.parent_rows, self.births
        )
        rows = np.arange(start, stop)
        self.member_rows = rows if selected is None else np.concatenate([rows, self.member_rows])[selected]
        self.row_count = stop
        self.pending_births = self.pending_births[:0]

    def find_ancestor_rows(self, member: int) -> list[int]:
        """Return the rows of the member at index `member` and of its ancestors, oldest first."""
        parent_rows = self.parent_rows[: self.row_count].tolist()
        rows = [int(self.member_rows[member])]
        while rows[-1] != MISSING:
            rows.append(parent_rows[rows[-1]])
        return rows[-2::-1]

    def to_columns(self, member: int) -> dict[str, np.ndarray]:
        """Return the result tables `ancestry` and `births` of the line of descent of `member`."""
        rows = self.find_ancestor_rows(member)
        ids, mate_ids, operators, rng_states = self.births[rows].T
        is_missing = ids == MISSING  # Only the genetic method has such rows, and it has one row per generation.
        return {
            "ancestry.generation": np.where(is_missing, np.arange(len(rows)), ids // ID_STRIDE),
            "ancestry.candidate": np.where(is_missing, MISSING, ids % ID_STRIDE),
            "ancestry.id": ids,
            "ancestry.parent_id": np.append(MISSING, ids)[:-1],
            "ancestry.mate_id": mate_ids,
            "ancestry.score": self.records[rows, 0],
            "births.operator_code": operators.astype(np.int8),
            "births.rng_state": rng_states,
        }

    def get_state_dict(self) -> StateDict:
        return {
            "parents": self.parent_rows[: self.row_count],
            "facts": self.records[: self.row_count],
            "newest": np.array(self.row_count - len(self.member_rows)),  # The first member's row, in brinkbot 0.2
            "births": self.births[: self.row_count],
            "member_rows": self.member_rows,
            "pending_births": self.pending_births,
        }

    def with_state_dict(self, state: Mapping[str, np.ndarray]) -> LineageTable:
        """Return the table in `state`. In brinkbot 0.2, `state` has no births, and is empty for MAP-Elites."""
        lineage = copy.copy(self)
        if not state:
            return lineage
        lineage.parent_rows = state["parents"].astype(np.int64)
        lineage.row_count = row_count = len(lineage.parent_rows)
        lineage.records = state["facts"].astype(float).reshape(row_count, self.records.shape[1])
        births = state.get("births", np.full((row_count, _BIRTH_COLUMN_COUNT), MISSING))
        lineage.births = births.astype(np.int64).reshape(row_count, _BIRTH_COLUMN_COUNT)
        lineage.member_rows = state.get("member_rows", np.arange(int(state["newest"]), row_count)).astype(np.int64)
        pending_births = state.get("pending_births", lineage.births[:0])
        lineage.pending_births = pending_births.astype(np.int64).reshape(-1, _BIRTH_COLUMN_COUNT)
        _validate_indices("parents", lineage.parent_rows, MISSING, np.arange(row_count))
        _validate_indices("member_rows", lineage.member_rows, MISSING, row_count)
        _validate_indices("pending_births", lineage.pending_births[:, :2], 0, len(lineage.member_rows))
        return lineage

    def _prune_and_resize(self, generation_size: int) -> None:
        """Remove the rows that aren't members or their ancestors, and reserve 10 × `generation_size` rows."""
        self.row_count = count = _prune_rows(
            self.parent_rows, self.births, self.records, self.member_rows, np.zeros(self.row_count, np.int64)
        )
        if (capacity := 2 * count + 10 * generation_size) > len(self.records):
            self.parent_rows, self.births, self.records = (
                np.resize(array, (capacity, *array.shape[1:]))
                for array in (self.parent_rows, self.births, self.records)
            )


def _validate_indices(name: str, indices: np.ndarray, start: int, stop: np.ndarray | int) -> None:
    """Raise `ValueError` unless the checkpoint's array `name` has only `indices` in [`start`, `stop`)."""
    if (invalid_indices := indices[(indices < start) | (indices >= stop)]).size:
        raise ValueError(f"{name} contains the index {invalid_indices[0]}, which is out of range")


@jit
def _write_births(
    pending_births: np.ndarray,
    member_rows: np.ndarray,
    first_id: int,
    start: int,
    stop: int,
    parent_rows: np.ndarray,
    births: np.ndarray,
) -> None:
    """Fill the rows [`start`, `stop`) of `parent_rows` and `births` from `pending_births`, with consecutive ids."""
    for candidate in range(stop - start):
        row = start + candidate
        births[row, 0] = first_id + candidate
        parent_rows[row] = births[row, 1] = births[row, 2] = births[row, 3] = MISSING
        if candidate < len(pending_births):
            parent, mate = pending_births[candidate, 0], pending_births[candidate, 1]
            parent_rows[row] = member_rows[parent]
            if mate != parent and member_rows[mate] != MISSING:
                births[row, 1] = births[member_rows[mate], 0]
            births[row, 2], births[row, 3] = pending_births[candidate, 2], pending_births[candidate, 3]


@jit
def _prune_rows(
    parent_rows: np.ndarray, births: np.ndarray, records: np.ndarray, member_rows: np.ndarray, new_rows: np.ndarray
) -> int:
    """Mark the rows of members and their ancestors, move them to the start of the table, and return their count.

    `new_rows` is a zeroed scratch array with an element per row in use.
    """
    for row in member_rows:
        while row != MISSING and not new_rows[row]:
            new_rows[row] = 1
            row = parent_rows[row]
    count = 0
    for row in range(len(new_rows)):
        if new_rows[row]:
            new_rows[row] = count
            parent_rows[count] = MISSING if parent_rows[row] == MISSING else new_rows[parent_rows[row]]
            for column in range(births.shape[1]):
                births[count, column] = births[row, column]
            for column in range(records.shape[1]):
                records[count, column] = records[row, column]
            count += 1
    for member, row in enumerate(member_rows):
        if row != MISSING:
            member_rows[member] = new_rows[row]
    return count

"""Checkpoints: the serialized final and intermediate states of replicates. A lost checkpoint is recomputed."""

import collections
import contextlib
import functools
import json
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.lib.format import descr_to_dtype, dtype_to_descr

from brinkbot.storage import parquet

_SCHEMA = pa.schema(
    {
        "replicate": pa.int32(),
        "reached": pa.int64(),
        "work_done": pa.int64(),
        "layout": pa.string(),
        "arrays": pa.list_(pa.large_binary()),
    }
)


class Checkpoint(NamedTuple):
    """The immutable, serialized state of a replicate. Its fields are in the order of the columns of `_SCHEMA`."""

    replicate: int
    completed_steps: int  # Epochs or generations
    completed_work: int  # In robot-steps
    array_metadata: str  # JSON: each array's name, dtype and shape
    buffers: list[bytes]

    @classmethod
    def from_state_dict(
        cls, replicate: int, completed_steps: int, completed_work: int, state_dict: Mapping[str, np.ndarray]
    ) -> Checkpoint:
        """Return a checkpoint with a copy of the arrays in `state_dict`."""
        metadata = [(name, dtype_to_descr(array.dtype), array.shape) for name, array in state_dict.items()]
        buffers = [array.tobytes() for array in state_dict.values()]
        return cls(replicate, completed_steps, completed_work, json.dumps(metadata), buffers)

    def get_state_dict(self) -> dict[str, np.ndarray]:
        """Return writable copies of the stored arrays, by name."""
        return {
            name: np.frombuffer(bytearray(buffer), descr_to_dtype(dtype)).reshape(shape)
            for (name, dtype, shape), buffer in zip(json.loads(self.array_metadata), self.buffers, strict=True)
        }


def encode_checkpoints(checkpoints: list[Checkpoint]) -> bytes:
    """Return a Parquet file with one row for each of `checkpoints`."""
    return parquet.encode_table(pa.table(list(map(list, zip(*checkpoints, strict=True))), schema=_SCHEMA))


class CheckpointIndex:
    """An index of the checkpoints in the results `directory` at the start of a run.

    Attributes:
        intermediate_paths: the checkpoint files of unfinished replicates, by cell key, length and replicate.
    """

    def __init__(self, directory: Path) -> None:
        self._paths_by_key: dict[str, list[Path]] = collections.defaultdict(list)
        self.intermediate_paths: dict[tuple[str, int, int], set[Path]] = collections.defaultdict(set)
        for key, _, path in parquet.list_files(directory / parquet.STATES):
            self._paths_by_key[key].append(path)
        for key, length, path in parquet.list_files(directory / parquet.CHECKPOINTS):
            self._paths_by_key[key].append(path)
            for replicate, _, _ in _read_checkpoint_progress(path):
                self.intermediate_paths[key, length, replicate].add(path)

    def find_locations(self, key: str, length: int) -> dict[int, list[tuple[Path, int]]]:
        """Return, by replicate, the (path, row) of each checkpoint of cell `key` within `length`, latest first."""
        candidates = [
            (completed_steps, completed_work, replicate, path, row)
            for path in self._paths_by_key[key]
            for row, (replicate, completed_steps, completed_work) in enumerate(_read_checkpoint_progress(path))
            if completed_steps <= length
        ]
        locations = collections.defaultdict(list)
        for _, _, replicate, path, row in sorted(candidates, reverse=True):
            locations[replicate].append((path, row))
        return locations


def load_first_valid_checkpoint(locations: list[tuple[Path, int]]) -> Checkpoint | None:
    """Return the checkpoint at the first (path, row) in `locations` with a valid checksum and schema, if any."""
    for path, row in locations:
        if (table := _read_table(path)) and table.schema.equals(_SCHEMA) and len(table.slice(row, 1).drop_null()):
            return Checkpoint(*table.slice(row, 1).to_pylist()[0].values())
    return None


def _read_checkpoint_progress(path: Path) -> list[tuple[int, int, int]]:
    """Return the replicate, completed steps and completed work of each row of `path`.

    The checksum is skipped for speed. `load_first_valid_checkpoint` verifies the checkpoints that are used.
    """
    with contextlib.suppress(OSError, ValueError, LookupError, pa.ArrowException), pq.ParquetFile(path) as file:
        table = file.read(_SCHEMA.names[:3], use_threads=False).drop_null()
        return list(zip(*(table[name].to_pylist() for name in _SCHEMA.names[:3]), strict=True))
    return []


@functools.lru_cache(maxsize=1)
def _read_table(path: Path) -> pa.Table | None:
    file = parquet.read_verified_file(path)
    return file and file.read(use_threads=False)

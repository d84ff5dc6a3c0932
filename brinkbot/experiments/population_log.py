"""The diversity of each generation, and snapshots of the population."""

import functools
import math
from collections.abc import Mapping
from compression import zstd
from typing import Any

import numpy as np

from brinkbot._jit.decorators import jit
from brinkbot.algorithms.base import Method
from brinkbot.algorithms.controller_factory import LazyInitialPopulation
from brinkbot.algorithms.search import Search
from brinkbot.controllers.batch import Controllers
from brinkbot.core.errors import InputError
from brinkbot.core.state_dict import StateDict
from brinkbot.experiments.base import CellComponents

_MAX_PAIR_COUNT = 16  # Per generation. Comparing all genomes would take longer than evaluating them on a simple task.
_MAX_SNAPSHOT_BYTES = 1_000_000_000  # Per replicate, before compression
_STORED_FOUNDER_COUNT = 10  # The seed determines all founders. These verify that a later release recreates them.


class PopulationLog:
    """A replicate's diversity in `generation_count` generations, and a snapshot of every `snapshot_interval`-th."""

    def __init__(self, method: Method, generation_count: int, snapshot_interval: int) -> None:
        self._method = method
        self._snapshot_interval = snapshot_interval
        self._diversity = np.full((generation_count, 2), np.nan, np.float32)  # Genotypic, behavioural
        self._snapshots: list[bytes] = []  # Compressed JSON lines
        self._snapshot_sizes: list[int] = []

    def record_diversity(
        self, search: Search, candidates: Controllers | LazyInitialPopulation, results: np.ndarray
    ) -> None:
        """Record the diversity of the current generation's `candidates`, which have the result table `results`."""
        pairs = _select_pairs(len(candidates))
        if isinstance(candidates, LazyInitialPopulation):
            candidates, pairs = search.create(pairs.ravel().tolist()), np.arange(pairs.size).reshape(pairs.shape)
        difference_count, gene_count = search.kind.count_gene_differences(candidates.arrays, pairs)
        measure_count = len(search.task.measures)
        spread = _compute_spread(results, min(1, measure_count), 1 + measure_count)  # The score, without measures
        self._diversity[search.step] = difference_count / max(gene_count, 1), spread

    def record_snapshot(self, search: Search, candidates: Controllers | LazyInitialPopulation) -> None:
        """Store the population of the current generation if a snapshot is due. Call this method after `tell`."""
        if not self._snapshot_interval or search.step % self._snapshot_interval:
            return
        if isinstance(candidates, LazyInitialPopulation):
            stored = search.create(range(min(len(candidates), _STORED_FOUNDER_COUNT)))
        else:
            stored = candidates = self._method.select_snapshot(search, candidates)
        self._snapshots.append(zstd.compress("\n".join(map(stored.to_json, range(len(stored)))).encode()))
        self._snapshot_sizes.append(len(candidates))

    def to_columns(self) -> dict[str, Any]:
        """Return the result tables `diversity` and, if there are snapshots, `snapshots`."""
        columns: dict[str, Any] = {
            "diversity.generation": np.arange(len(self._diversity), dtype=np.int32),
            "diversity.genotypic_diversity": self._diversity[:, 0],
            "diversity.behavioral_diversity": self._diversity[:, 1],
        }
        if self._snapshots:
            columns["snapshots.controller_count"] = self._snapshot_sizes
            columns["snapshots.controllers"] = self._snapshots
        return columns

    def get_state_dict(self, generation_count: int) -> StateDict:
        """Return the checkpoint arrays after `generation_count` generations."""
        state = {"diversity": self._diversity[:generation_count]}
        if self._snapshots:
            state["snapshots"] = np.frombuffer(b"".join(self._snapshots), np.uint8)
            state["snapshot_ends"] = np.cumsum(list(map(len, self._snapshots)))
            state["snapshot_sizes"] = np.array(self._snapshot_sizes)
        return state

    def load_state_dict(self, state: Mapping[str, np.ndarray]) -> None:
        """Resume from `state`. A checkpoint of brinkbot 0.2 has no diversity, which then remains NaN."""
        if "diversity" in state:
            self._diversity[: len(state["diversity"])] = state["diversity"]
        if self._snapshot_interval and state["step"]:
            self._snapshots = [part.tobytes() for part in np.split(state["snapshots"], state["snapshot_ends"][:-1])]
            self._snapshot_sizes = state["snapshot_sizes"].tolist()


def validate_snapshot_size(components: CellComponents, generation_count: int, interval: int) -> None:
    """Raise `InputError` if a snapshot every `interval` of `generation_count` generations needs too much memory."""
    if not interval:
        return
    factory = components.controller_factory
    controller_bytes = factory.controller_type.get_max_bytes(factory.create(0, 0, [0]))
    snapshot_bytes = components.method.stored_controller_count * controller_bytes
    if (snapshot_count := generation_count // interval) > (max_count := _MAX_SNAPSHOT_BYTES // snapshot_bytes):
        raise InputError(
            f"snapshot_every = {interval}: {snapshot_count:,} snapshots take up to "
            f"{snapshot_count * snapshot_bytes / 1e6:,.0f} MB per replicate, expected at most "
            f"{_MAX_SNAPSHOT_BYTES / 1e6:,.0f} MB; should be 0 or at least {generation_count // (max_count + 1) + 1:,}"
        )


def decode_snapshot(snapshot: bytes) -> list[str]:
    """Return the JSON of each controller in `snapshot`, which has only the first few founders of generation 0."""
    return zstd.decompress(snapshot).decode().split("\n")


@functools.lru_cache(maxsize=16)
def _select_pairs(candidate_count: int) -> np.ndarray:
    """Return the indices [2, pair] of evenly spaced, disjoint pairs of candidates. One candidate pairs with itself."""
    offset = candidate_count // 2
    pair_count = min(max(offset, 1), _MAX_PAIR_COUNT)
    return np.arange(pair_count) * offset // pair_count + np.array([[0], [offset]])


@jit
def _compute_spread(table: np.ndarray, start: int, stop: int) -> float:
    """Return the root-mean-square distance of the rows of `table[:, start:stop]` from their centroid."""
    sum_of_squares = 0.0
    for column in range(start, stop):
        total = 0.0
        for row in range(len(table)):
            total += table[row, column]
        for row in range(len(table)):
            deviation = table[row, column] - total / len(table)
            sum_of_squares += deviation * deviation
    return math.sqrt(sum_of_squares / len(table))

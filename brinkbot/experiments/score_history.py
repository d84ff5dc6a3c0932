"""The maximum score and the mean results of each generation."""

import functools

import numpy as np

from brinkbot._jit.decorators import jit
from brinkbot.experiments.base import CellComponents


class ScoreHistory:
    """The statistics of `generation_count` generations of a replicate with `components`.

    Attributes:
        rows: for each generation, the maximum score, then the means of the score, the measures and the traits. Only
            the measures that the tasks of all phases have are included.
    """

    def __init__(self, components: CellComponents, generation_count: int) -> None:
        self._trait_names = components.controller_factory.controller_type.traits
        self._measure_names = [
            name for name in components.task.measures if all(name in phase.task.measures for phase in components.phases)
        ]
        self._averaged_names = ("score", *self._measure_names, *self._trait_names)
        self.rows = np.zeros((generation_count, 1 + len(self._averaged_names)))

    def record_generation(self, generation: int, results: np.ndarray, column_names: tuple[str, ...]) -> None:
        """Record the statistics of `generation`, whose result table `results` has `column_names`."""
        _summarize_generation(results, _find_column_indices(column_names, self._averaged_names), self.rows[generation])

    def to_columns(self, generation_count: int) -> dict[str, np.ndarray]:
        """Return the `scores.*` and `gates.*` columns of the first `generation_count` generations."""
        max_scores, mean_scores, *mean_columns = self.rows[:generation_count].T
        names = [f"scores.{name}" for name in self._measure_names] + [f"gates.{name}" for name in self._trait_names]
        return {
            "scores.mean_score": mean_scores,
            "scores.max_score": max_scores,
            **{name: column.astype(np.float32) for name, column in zip(names, mean_columns, strict=True)},
        }


@functools.lru_cache(maxsize=16)
def _find_column_indices(column_names: tuple[str, ...], selected_names: tuple[str, ...]) -> np.ndarray:
    index_by_name = {name: index for index, name in enumerate(column_names)}
    return np.array([index_by_name[name] for name in selected_names])


@jit
def _summarize_generation(table: np.ndarray, column_indices: np.ndarray, summary: np.ndarray) -> None:
    """Write the maximum score in `table` to `summary[0]`, and the means of its `column_indices` to `summary[1:]`."""
    summary[0] = table[0, 0]
    for row in range(len(table)):
        summary[0] = max(summary[0], table[row, 0])
    for index in range(len(column_indices)):
        total = 0.0
        for row in range(len(table)):
            total += table[row, column_indices[index]]
        summary[1 + index] = total / len(table)

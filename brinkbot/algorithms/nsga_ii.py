"""NSGA-II (Deb et al., 2002), and novelty search (Lehman and Stanley, 2011) as NSGA-II with the objective novelty."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, ClassVar

import numpy as np

from brinkbot.algorithms.base import Method
from brinkbot.algorithms.controller_factory import LazyInitialPopulation
from brinkbot.algorithms.lineage import VARY_OFFSPRING, LineageTable
from brinkbot.algorithms.novelty import compute_novelty
from brinkbot.algorithms.objectives import (
    NOVELTY,
    Descriptors,
    Objectives,
    find_pareto_front,
    parse_objectives,
    sort_by_crowded_comparison,
    validate_names,
)
from brinkbot.algorithms.search import Search
from brinkbot.controllers.base import ControllerKind
from brinkbot.controllers.batch import Controllers
from brinkbot.core.config import ActiveIf
from brinkbot.core.errors import InputError
from brinkbot.core.validation import require_integer
from brinkbot.evaluation.evaluator import Evaluation

_TOP_SCORER_COUNT = 10  # Retained for validation, since the objectives may exclude the score
_ARCHIVE_ADDITION_COUNT = 6  # Per generation, chosen at random (Gomes, Mariano and Christensen, 2015)

_IF_NOVELTY = ActiveIf(lambda method: NOVELTY in parse_objectives(method.objectives))


class Nsga2(Method):
    """NSGA-II with the study's variation operators.

    `search.members` holds the `search.survivor_count` survivors, best first. They are followed by the other top
    scorers, which don't reproduce. `search.results` holds each member's latest score and measures.
    """

    founders: Annotated[int, require_integer(1, 100_000)] = 10_000
    """Population size of generation 0."""
    population: Annotated[int, require_integer(1, 10_000)] = 100
    """Number of survivors, and of offspring, in each later generation."""
    objectives: Objectives = "score+novelty"
    """[Objectives](../how-to/objectives.md) joined by `+`: `score`, `novelty` or measures. The prefix `-` minimises."""
    reevaluate: bool = True
    """Whether survivors are evaluated again with their offspring. Disable it for a deterministic task."""
    crossover: bool = False
    """Whether offspring are created from two parents by one-point crossover."""
    descriptors: Annotated[Descriptors | None, _IF_NOVELTY] = None
    """The [measures](results.md#measures) that define novelty, joined by `+`; by default all, or else the score."""
    neighbor_count: Annotated[int, require_integer(1, 100), _IF_NOVELTY] = 15
    """Number of nearest neighbours whose mean distance is the novelty."""
    archive_size: Annotated[int, require_integer(0, 100_000), _IF_NOVELTY] = 1000
    """Maximum number of past behaviours that count as neighbours."""

    warmup_settings: ClassVar[dict[str, Any]] = {"founders": 2, "population": 2}

    @property
    def stored_controller_count(self) -> int:
        return 2 * self.population + _TOP_SCORER_COUNT

    def count_evaluations(self, generation_count: int) -> int:
        generation_size = self.population * (2 if self.reevaluate else 1)
        return self.founders + generation_size * (generation_count - 1) if generation_count else 0

    def validate_compatibility(self, controller_type: ControllerKind, task: Any) -> None:
        names = list(parse_objectives(self.objectives))
        validate_names("objectives", self.objectives, names, ["score", *task.measures, NOVELTY])
        if NOVELTY in names and NOVELTY in task.measures:
            raise InputError(
                f"objectives = {self.objectives!r}: the task's measure {NOVELTY!r} is ambiguous; rename it"
            )
        descriptor_names = self._list_descriptor_names(task.measures)
        validate_names("descriptors", self.descriptors, descriptor_names, ["score", *task.measures])

    def begin(self, search: Search) -> None:
        search.members = search.create([0])  # A placeholder, since generation 0 is never held in memory
        search.results = np.zeros((0, 0))
        search.survivor_count = 0
        search.lineage = LineageTable(1)
        self._reset_archive(search)

    def ask(self, search: Search) -> Controllers | LazyInitialPopulation:
        """Return the offspring, followed by the members if they are to be evaluated again."""
        if search.step == 0:
            return LazyInitialPopulation(self.founders)
        # The survivors are sorted, so the lower index wins a binary tournament.
        parents, mates = search.rng.integers(search.survivor_count, size=(2, 2, self.population)).min(axis=0)
        if not self.crossover:
            mates = parents
        rng_states = search.sample_rng_states(self.population)
        search.lineage.record_births(parents, mates, rng_states, VARY_OFFSPRING)
        offspring = search.create_offspring(search.members, parents, mates, rng_states)
        search.vary(offspring, rng_states)
        return offspring + search.members if self.reevaluate or search.previous_task else offspring

    def tell(self, search: Search, candidates: Any, evaluation: Evaluation) -> None:
        if search.previous_task:
            self._reset_archive(search)
        offspring_count = self.population if search.step else self.founders
        # The offspring precede the members, so that they win ties and neutral mutations can accumulate.
        results = np.column_stack([evaluation.scores, *evaluation.measures.values()])
        if search.step and len(candidates) == offspring_count:
            candidates, results = candidates + search.members, np.concatenate([results, search.results])
        columns = _to_columns(search, results[: offspring_count + search.survivor_count])
        self._add_novelty_column(search, columns)
        survivors = sort_by_crowded_comparison(self._compute_objective_vectors(columns))[: self.population]
        selected = np.concatenate([survivors, self._find_other_top_scorers(results[:, 0], survivors)])

        search.members = candidates[selected] if search.step else search.create(selected.tolist())
        search.results = results[selected]
        search.survivor_count = len(survivors)
        search.lineage.add_generation(search.step, results[:offspring_count, :1], selected)
        if self._uses_novelty:
            rows = search.rng.choice(offspring_count, min(offspring_count, _ARCHIVE_ADDITION_COUNT), replace=False)
            additions = _stack_columns(columns, self._list_descriptor_names(search.task.measures))[rows]
            search.archive = np.concatenate([additions, search.archive])[: self.archive_size]

    def best(self, search: Search) -> Controllers:
        return search.members

    def select_snapshot(self, search: Search, candidates: Controllers) -> Controllers:
        return search.members[: search.survivor_count]

    def tables(self, search: Search, champion: int) -> dict[str, Any]:
        """Return the champion's ancestry and, with several objectives, the Pareto front of the validation results."""
        tables: dict[str, Any] = search.lineage.to_columns(champion)
        if len(parse_objectives(self.objectives)) > 1:
            columns = _to_columns(search, np.column_stack([search.final_scores, search.final_measures]))
            self._add_novelty_column(search, columns)
            front = find_pareto_front(self._compute_objective_vectors(columns))
            tables |= {f"pareto_front.{name}": column[front] for name, column in columns.items()}
            tables["pareto_controllers.json"] = [search.members.to_json(member) for member in front]
        return tables

    @property
    def _uses_novelty(self) -> bool:
        return bool(_IF_NOVELTY.predicate(self))

    def _list_descriptor_names(self, measure_names: Sequence[str]) -> Sequence[str]:
        return self.descriptors.split("+") if self.descriptors else measure_names or ["score"]

    def _reset_archive(self, search: Search) -> None:
        search.archive = np.zeros((0, len(self._list_descriptor_names(search.task.measures))))

    def _add_novelty_column(self, search: Search, columns: dict[str, np.ndarray]) -> None:
        """Add the novelty of each row to `columns`, if it is an objective."""
        if self._uses_novelty:
            descriptors = _stack_columns(columns, self._list_descriptor_names(search.task.measures))
            columns[NOVELTY] = compute_novelty(descriptors, search.archive, self.neighbor_count)

    def _compute_objective_vectors(self, columns: Mapping[str, np.ndarray]) -> np.ndarray:
        """Return the objectives in `columns` as an array [row, objective], with the minimized ones negated."""
        signs = parse_objectives(self.objectives)
        return _stack_columns(columns, list(signs)) * list(signs.values())

    def _find_other_top_scorers(self, scores: np.ndarray, survivors: np.ndarray) -> np.ndarray:
        """Return the indices of the top `scores` that aren't in `survivors`, or none if the score is maximized."""
        count = 0 if parse_objectives(self.objectives).get("score") == 1 else _TOP_SCORER_COUNT
        return np.setdiff1d(np.argsort(-scores, kind="stable")[:count], survivors, assume_unique=True)


class NoveltySearch(Nsga2):
    """Novelty search. With novelty as the only objective, the most novel of the parents and offspring survive."""

    objectives: Objectives = NOVELTY
    """[Objectives](../how-to/objectives.md), as for `nsga-ii`."""


def _to_columns(search: Search, results: np.ndarray) -> dict[str, np.ndarray]:
    """Return the columns of `results`, which are the score and the measures of the task of `search`, by name."""
    return dict(zip(("score", *search.task.measures), results.T, strict=True))


def _stack_columns(columns: Mapping[str, np.ndarray], names: Sequence[str]) -> np.ndarray:
    """Return the `columns` with `names` as an array [row, name]. Raise `InputError` for a non-finite value."""
    for name in names:
        if not np.isfinite(columns[name]).all():
            raise InputError(f"the task's measure {name!r} was NaN or infinite, expected a finite number")
    return np.column_stack([columns[name] for name in names])

"""The generational genetic algorithm of the buffet paper (Hintze et al., 2019, section 2.2.7)."""

import math
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import model_validator

from brinkbot.algorithms.base import Method
from brinkbot.algorithms.controller_factory import LazyInitialPopulation
from brinkbot.algorithms.lineage import MISSING, VARY_OFFSPRING, LineageTable
from brinkbot.algorithms.search import Search
from brinkbot.algorithms.selection import select_lexicase, select_roulette, select_tournament
from brinkbot.controllers.base import ControllerKind
from brinkbot.controllers.batch import Controllers
from brinkbot.core.config import ActiveIf
from brinkbot.core.errors import InputError
from brinkbot.core.rng import split_rng
from brinkbot.core.validation import require_choice, require_integer, require_range
from brinkbot.envs.base import TaskRuntime, compute_standardized_log_weights
from brinkbot.evaluation.evaluator import Evaluation
from brinkbot.plugins.compilation import get_source_location

_MAX_SEED_GROUPS = 8  # Per generation
_MAX_CASE_SCORES = 20_000_000  # Per generation


class GeneticAlgorithm(Method):
    """A genetic algorithm that records the scores and traits along the champion's line of descent."""

    founders: Annotated[int, require_integer(1, 1_000_000)] = 10_000
    """Population size of generation 0."""
    population: Annotated[int, require_integer(1, 25_000)] = 100
    """Population size of later generations."""
    selection: Annotated[str, require_choice(("roulette", "tournament", "truncation", "lexicase"))] = "roulette"
    """[Parent selection](methods.md#genetic) scheme."""
    pressure: Annotated[float, require_range(0, 1000), ActiveIf(lambda method: method.selection == "roulette")] = 1.0
    """Exponent of the roulette weights."""
    tournament_size: Annotated[
        int, require_integer(1, 1000), ActiveIf(lambda method: method.selection == "tournament")
    ] = 5
    """Number of controllers per tournament."""
    parent_count: Annotated[
        int, require_integer(1, 25_000), ActiveIf(lambda method: method.selection == "truncation")
    ] = 20
    """Number of top-scoring controllers among which truncation selection draws the parents, uniformly."""
    elite: Annotated[int, require_integer(0, 25_000)] = 0
    """Number of top-scoring controllers copied to the next generation unchanged."""
    crossover: bool = False
    """Whether offspring are created from two parents by one-point crossover."""

    warmup_settings: ClassVar[dict[str, Any]] = {"founders": 2, "population": 2, "elite": 0}
    checkpoint_keys: ClassVar[dict[str, str]] = {"rng_state": "chance"}

    @model_validator(mode="after")
    def _validate_elite(self) -> Self:
        if self.elite > min(self.founders, self.population):
            raise ValueError(
                f"elite = {self.elite}: should be no more than founders = {self.founders} or "
                f"population = {self.population}"
            )
        return self

    @property
    def uses_cases(self) -> bool:  # type: ignore[override]
        return self.selection == "lexicase"

    @property
    def stored_controller_count(self) -> int:
        return self.population

    def count_evaluations(self, generation_count: int) -> int:
        return self.founders + self.population * (generation_count - 1) if generation_count else 0

    def count_seed_groups(self, task: TaskRuntime) -> int:
        """Return `task.subsampling_factor`, rounded up and capped at `_MAX_SEED_GROUPS`, or 1 for lexicase selection.

        A small sample of episodes may contain only one task variant. Evaluating a whole generation on that sample would
        eliminate the lineages that solve the other variants.
        """
        return 1 if self.uses_cases else min(math.ceil(task.subsampling_factor), _MAX_SEED_GROUPS)

    def validate_compatibility(self, controller_type: ControllerKind, task: Any) -> None:
        score_count = max(self.founders, self.population) * task.episode_count
        if self.uses_cases and score_count > _MAX_CASE_SCORES:
            raise InputError(
                f"selection = 'lexicase': needs {score_count:,} scores of single episodes per generation, expected at "
                f"most {_MAX_CASE_SCORES:,}; reduce founders or trials"
            )

    def begin(self, search: Search) -> None:
        search.members = search.create([0])  # A placeholder, since generation 0 is never held in memory
        search.scores = np.zeros(0)
        search.parents = np.zeros(0, np.int64)
        search.cases = np.zeros((0, 0))
        search.rng_state = search.create_rng_states("evolution", [0])[0]
        search.lineage = LineageTable(1 + len(search.kind.traits))

    def ask(self, search: Search) -> Controllers | LazyInitialPopulation:
        if search.step == 0:
            return LazyInitialPopulation(self.founders)
        members, elite_count = search.members, self.elite
        search.parents = parents = self._select_parents(search)
        mates = self._select_parents(search) if self.crossover else parents
        if elite_count:
            parents[:elite_count] = mates[:elite_count] = np.argsort(-search.scores, kind="stable")[:elite_count]
        rng_states = split_rng(search.rng_state, len(parents))
        search.lineage.record_births(parents, mates, rng_states, VARY_OFFSPRING, elite_count)
        if search.step == 1:  # Recreate only the selected members of generation 0.
            selected = np.union1d(parents, mates)
            members = search.create(selected.tolist())
            parents, mates = selected.searchsorted([parents, mates])

        offspring = search.create_offspring(members, parents, mates, rng_states)
        if not elite_count:
            search.vary(offspring, rng_states)
        elif elite_count < len(parents):
            non_elites = offspring[elite_count:]  # Indexing copies.
            search.vary(non_elites, rng_states[elite_count:])
            offspring[elite_count:] = non_elites
        return offspring

    def tell(self, search: Search, candidates: Any, evaluation: Evaluation) -> None:
        if search.step:
            search.members = candidates
            if not len(search.lineage.pending_births):  # A checkpoint of brinkbot 0.2 has only the parents.
                search.lineage.record_births(search.parents, search.parents, np.array(MISSING), MISSING)
        search.scores = evaluation.scores.copy()
        search.cases = evaluation.cases
        search.lineage.add_generation(search.step, np.array([evaluation.scores, *evaluation.traits.values()]).T)

    def best(self, search: Search) -> Controllers:
        return search.members

    def tables(self, search: Search, champion: int) -> dict[str, Any]:
        scores, *trait_columns = search.lineage.records[search.lineage.find_ancestor_rows(champion)].T
        traits = zip(search.kind.traits, trait_columns, strict=True)
        trait_counts = {f"lineage.{name}": counts.astype(np.int32) for name, counts in traits}
        return {"lineage.score": scores, **trait_counts, **search.lineage.to_columns(champion)}

    def _select_parents(self, search: Search) -> np.ndarray:
        """Return `population` parent indices into the last evaluated generation of `search`."""
        if self.selection == "lexicase":
            return select_lexicase(search.cases, self.population, search.rng_state)
        if self.selection == "tournament":
            return select_tournament(search.scores, self.tournament_size, self.population, search.rng_state)
        if self.selection == "truncation":
            best_indices = np.argsort(-search.scores, kind="stable")[: self.parent_count]
            return best_indices[select_roulette(np.zeros(len(best_indices)), self.population, search.rng_state)]
        return select_roulette(self._compute_log_weights(search), self.population, search.rng_state)

    def _compute_log_weights(self, search: Search) -> np.ndarray:
        """Return the log roulette weight of each of `search.scores`, scaled by `pressure`."""
        task = search.previous_task or search.task  # The task that produced the scores
        log_weights = np.asarray(task.log_weights(search.scores.copy()), float)
        if log_weights.shape != search.scores.shape or not math.isfinite(log_weights.max()):
            raise InputError(
                f"{get_source_location(task.log_weights)}: log_weights should give a number, not NaN, for each score, "
                f"including scores from {search.scores.min():g} to {search.scores.max():g}"
            )
        # Unstandardized weights are tuned to the task's default episode count. Fewer episodes give noisier scores.
        is_standardized = task.log_weights is compute_standardized_log_weights
        exponent = self.pressure / (1 if is_standardized else self.count_seed_groups(task))
        return exponent * log_weights if exponent else 0 * search.scores

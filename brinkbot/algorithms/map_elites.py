"""MAP-Elites (Mouret and Clune, 2015): store the elite of each niche of a descriptor grid, and vary the elites."""

from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import model_validator

from brinkbot.algorithms.archive import SLOTS_PER_NICHE, MapElitesArchive
from brinkbot.algorithms.base import Method
from brinkbot.algorithms.controller_factory import LazyInitialPopulation
from brinkbot.algorithms.lineage import VARY_COPY, LineageTable
from brinkbot.algorithms.objectives import Descriptors, validate_names
from brinkbot.algorithms.search import Search
from brinkbot.controllers.base import ControllerKind
from brinkbot.controllers.batch import Controllers
from brinkbot.core.validation import require_integer, require_range
from brinkbot.evaluation.evaluator import Evaluation

_DEFAULT_DESCRIPTOR_COUNT = 2


class MapElites(Method):
    """MAP-Elites in which part of each generation re-evaluates archive members, to average out score noise.

    The first generation after a change of the task re-evaluates all members, and builds a new archive from its results.
    """

    founders: Annotated[int, require_integer(1, 1_000_000)] = 10_000
    """Population size of generation 0."""
    population: Annotated[int, require_integer(1, 25_000)] = 100
    """Number of evaluations in each later generation."""
    descriptors: Descriptors | None = None
    """The [measures](results.md#measures) that span the grid, joined by `+`; by default the task's first two."""
    niches: Annotated[int, require_integer(2, 10_000)] = 256
    """Maximum number of niches: 256 gives 16 × 16 for two descriptors, and 6 × 6 × 6 for three."""
    retest_share: Annotated[float, require_range(0, 0.9)] = 0.25
    """Fraction of each generation that re-evaluates archive members."""

    warmup_settings: ClassVar[dict[str, Any]] = {"founders": 2, "population": 2}
    checkpoint_keys: ClassVar[dict[str, str]] = {"reevaluated_slots": "retested"}

    @model_validator(mode="after")
    def _validate_niches(self) -> Self:
        descriptor_count = len(self.descriptors.split("+")) if self.descriptors else _DEFAULT_DESCRIPTOR_COUNT
        if self.niches < (min_niches := 2**descriptor_count):
            raise ValueError(f"niches = {self.niches}: should be at least {min_niches}, for two bins per descriptor")
        return self

    @property
    def stored_controller_count(self) -> int:
        return SLOTS_PER_NICHE * self.niches + self.population

    def count_evaluations(self, generation_count: int) -> int:
        return self.founders + self.population * (generation_count - 1) if generation_count else 0

    def validate_compatibility(self, controller_type: ControllerKind, task: Any) -> None:
        self._find_descriptor_indices(task.measures)

    def begin(self, search: Search) -> None:
        self._reset_archive(search)
        search.members = search.create([0])[np.zeros(SLOTS_PER_NICHE * self.niches, np.int64)]  # Indexed by slot
        search.lineage = LineageTable(1, len(search.members))

    def ask(self, search: Search) -> Controllers | LazyInitialPopulation:
        if search.step == 0:
            return LazyInitialPopulation(self.founders)
        reevaluation_count = int(self.retest_share * self.population)
        search.reevaluated_slots = search.archive.select_reevaluation_slots(reevaluation_count, search.rng)
        occupied_slots = search.archive.occupied_slots
        parent_slots = search.rng.choice(occupied_slots, self.population - len(search.reevaluated_slots))
        unchanged_slots = occupied_slots if search.previous_task else search.reevaluated_slots
        slots, copy_count = np.concatenate([unchanged_slots, parent_slots]), len(unchanged_slots)
        rng_states = np.zeros((len(slots), 1), np.uint64)
        rng_states[copy_count:] = search.sample_rng_states(len(parent_slots))
        search.lineage.record_births(slots, slots, rng_states, VARY_COPY, copy_count)
        candidates = search.members[slots]
        offspring = candidates[copy_count:]  # Indexing copies.
        search.vary(offspring, rng_states[copy_count:])
        candidates[copy_count:] = offspring
        return candidates

    def tell(self, search: Search, candidates: Any, evaluation: Evaluation) -> None:
        if search.previous_task:
            self._reset_archive(search)
        results = np.column_stack([evaluation.scores, *evaluation.measures.values()])
        reevaluation_count = len(search.reevaluated_slots)
        search.archive.record_reevaluations(search.reevaluated_slots, results[:reevaluation_count])
        accepted_rows, slots = search.archive.add_candidates(results[reevaluation_count:])
        selected = len(results) + np.arange(len(search.members))
        selected[slots] = reevaluation_count + accepted_rows
        search.lineage.add_generation(search.step, results[:, :1], selected)
        if not len(slots):
            return
        if search.step:
            search.members[slots] = candidates[reevaluation_count + accepted_rows]
        else:
            search.members[slots] = search.create(accepted_rows.tolist())

    def best(self, search: Search) -> Controllers:
        return search.members[search.archive.find_elite_slots()]

    def select_snapshot(self, search: Search, candidates: Controllers) -> Controllers:
        return self.best(search)

    def tables(self, search: Search, champion: int) -> dict[str, Any]:
        """Return the columns of `search.archive`. The scores are validation scores, which have no selection bias."""
        columns = search.archive.to_columns() | {"score": search.final_scores}
        slots = search.archive.find_elite_slots()
        return {
            **{f"archive.{name}": column for name, column in columns.items()},
            "elites.controller": [search.members.to_json(slot) for slot in slots],
            **search.lineage.to_columns(slots[champion]),
        }

    def _reset_archive(self, search: Search) -> None:
        measure_names = search.task.measures
        search.archive = MapElitesArchive(self.niches, measure_names, self._find_descriptor_indices(measure_names))
        search.reevaluated_slots = np.zeros(0, np.int64)

    def _find_descriptor_indices(self, measure_names: tuple[str, ...]) -> list[int]:
        """Return the index of each descriptor in `measure_names`. Raise `InputError` for a missing descriptor."""
        names = self.descriptors.split("+") if self.descriptors else measure_names[:_DEFAULT_DESCRIPTOR_COUNT]
        validate_names("descriptors", self.descriptors, names, measure_names)
        return [measure_names.index(name) for name in names]

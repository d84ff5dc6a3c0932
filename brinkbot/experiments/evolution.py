"""Offline evolution: each generation is evaluated on new seeds, which its candidates usually share."""

import functools
import time
from collections.abc import Callable, Mapping
from typing import Annotated, Any, ClassVar

import numpy as np

from brinkbot._cuda.device import Device
from brinkbot.algorithms.base import Method
from brinkbot.algorithms.cma_es import CmaEs
from brinkbot.algorithms.controller_factory import LazyInitialPopulation
from brinkbot.algorithms.genetic import GeneticAlgorithm
from brinkbot.algorithms.map_elites import MapElites
from brinkbot.algorithms.nsga_ii import NoveltySearch, Nsga2
from brinkbot.controllers.batch import Controllers
from brinkbot.controllers.registry import ControllerTypeName
from brinkbot.core.errors import InputError
from brinkbot.core.state_dict import StateDict, flatten_state, select_entries_by_prefix
from brinkbot.core.validation import require_integer
from brinkbot.envs.registry import TaskName
from brinkbot.evaluation.baselines import BaselineEvaluator
from brinkbot.evaluation.cuda import create_evaluator
from brinkbot.evaluation.evaluator import Evaluator, derive_evaluation_seed
from brinkbot.experiments.base import CellComponents, ExperimentConfig, ReplicateCount, ReplicateRunner
from brinkbot.experiments.population_log import PopulationLog, validate_snapshot_size
from brinkbot.experiments.score_history import ScoreHistory
from brinkbot.plugins.compilation import get_source_location
from brinkbot.plugins.registry import require_choice_or_plugin

VALIDATION_COUNT = 10  # The evaluations of each final candidate, whose mean selects the champion
METHODS: dict[str, type[Method]] = {
    "genetic": GeneticAlgorithm,
    "cma-es": CmaEs,
    "map-elites": MapElites,
    "nsga-ii": Nsga2,
    "novelty-search": NoveltySearch,
}
_MAX_CHUNK_SIZE = 1000  # Candidates per call of `advance`
_TARGET_CHUNK_SECONDS = 0.2
_DEVICE_CHUNK_SIZE = 10_000  # A GPU takes about as long for thousands of candidates as for one.
_NO_CANDIDATES = LazyInitialPopulation(0)

_Candidates = Controllers | LazyInitialPopulation


class EvolutionConfig(ExperimentConfig):
    """The settings of offline evolution."""

    task: TaskName = "xor"
    """An [episodic task](episodic-tasks.md), a [foot-bot task](footbots.md#tasks), `gym:ID`, or a user-defined task."""
    controller: ControllerTypeName = "markov-brain"
    """Controller type."""
    method: Annotated[str, require_choice_or_plugin(METHODS)] = "genetic"
    """[Search algorithm](methods.md#evolution)."""
    generations: Annotated[int, require_integer(1, 1_000_000)] = 5000
    """Number of generations after generation 0."""
    fresh_exams: Annotated[int, require_integer(1, 10_000)] | None = None
    """Number of test evaluations that `fresh_score` averages: by default 100, or 20 for foot-bots and `gym:`."""
    transfer: dict[str, Any] | None = None
    """A [table of task settings](../how-to/robustness.md#transfer) under which champions are also tested."""
    snapshot_every: Annotated[int, require_integer(0, 1_000_000)] = 0
    """Number of generations between [stored populations](../how-to/ancestry.md#snapshots), or 0 to store none."""
    replicates: ReplicateCount = 100
    """Number of independent runs per cell."""

    methods: ClassVar[dict[str, type[Method]]] = METHODS
    default_mechanism = "mutation"
    step_name = "generation"
    seed_independent_settings = ("fresh_exams", "snapshot_every", "transfer")
    warmup_settings: ClassVar[dict[str, Any]] = {"generations": 1, "fresh_exams": 1}

    def count_stored_controllers(self, components: CellComponents) -> int:
        return components.method.stored_controller_count

    def estimate_cost(self, components: CellComponents) -> int:
        search_count = components.method.count_evaluations(self.generations + 1)
        validation_count = VALIDATION_COUNT * components.method.stored_controller_count
        test_count = 100  # An estimate, since the default depends on the task's runtime
        return components.sampler.estimated_cost * (search_count + validation_count + test_count)

    def validate_components(self, components: CellComponents) -> None:
        super().validate_components(components)
        validate_snapshot_size(components, self.generations, self.snapshot_every)

    def create_replicate(
        self, components: CellComponents, seed: int, replicate_index: int, device: Device | None
    ) -> ReplicateRunner:
        return _EvolutionRunner(self, components, seed, replicate_index, device)


class _EvolutionRunner(ReplicateRunner):
    """A run of generations, followed by validation and testing.

    Validation selects the champion among the controllers that the method's `best` returns. Testing evaluates the
    champion and the task's baselines on held-out seeds.
    """

    def __init__(
        self,
        experiment: EvolutionConfig,
        components: CellComponents,
        seed: int,
        replicate_index: int,
        device: Device | None,
    ) -> None:
        super().__init__(components, seed, replicate_index, device, range(0))
        self.experiment = experiment
        self._generation_count = experiment.generations + 1
        self._history = ScoreHistory(components, self._generation_count)
        self._population_log = PopulationLog(components.method, self._generation_count, experiment.snapshot_every)
        self._set_candidates(_NO_CANDIDATES, self._get_current_evaluator())
        self._validation_scores: list[float] = []  # Flattened [evaluation, candidate]
        self._validation_measures: list[float] = []  # Flattened [evaluation, candidate, measure]
        self._test_results: list[np.ndarray] = []  # The champion's score and measures, then the baseline scores
        self._transfer_scores: list[float] = []  # For each test evaluation
        self._chunk_size = 1

    @property
    def finished(self) -> bool:  # type: ignore[override]
        return len(self._test_results) == (self.experiment.fresh_exams or self.search.task.fresh_exams)

    @property
    def min_length(self) -> int:  # type: ignore[override]
        return min(self.search.step, self.experiment.generations)

    @property
    def work_done(self) -> int:  # type: ignore[override]
        total_cost = self.experiment.estimate_cost(self.components)
        if self.finished:
            return total_cost
        search_count = self.components.method.count_evaluations(self.search.step) + self._evaluated_count
        evaluation_count = search_count + len(self._validation_scores)
        return min(total_cost, self.components.sampler.estimated_cost * evaluation_count)

    def advance(self) -> None:
        if self.search.step < self._generation_count:
            self._advance_generation()
        elif len(self._validation_scores) < VALIDATION_COUNT * len(self._final_candidates):
            self._advance_validation()
        else:
            self._run_test_evaluation()

    def run_generation(self) -> tuple[_Candidates, np.ndarray]:
        """Complete the current generation, and return its candidates and their scores."""
        generation = self.search.step
        while self.search.step == generation:
            candidates, results = self._advance_generation()
        return candidates, results[:, 0]

    def get_curve_columns(self) -> dict[str, np.ndarray]:
        return self._history.to_columns(self.search.step)

    def get_outcome(self) -> dict[str, Any]:
        measure_names = self.components.task.measures
        champion_means, baseline_means = np.split(np.mean(self._test_results, axis=0), [1 + len(measure_names)])
        test_score, *test_measures = champion_means
        reference_score, floor_score = baseline_means[0], max(baseline_means[1:])
        score_range = reference_score - floor_score
        curve_columns = self.get_curve_columns()
        champion_index = self._find_champion_index()
        row = {
            "best_score": curve_columns["scores.max_score"].max(),
            "fresh_score": test_score,
            "normalized": (test_score - floor_score) / score_range if reference_score > floor_score else np.nan,
            "floor_score": floor_score,
            "reference_score": reference_score,
            **({"transfer_score": np.mean(self._transfer_scores)} if self._transfer_scores else {}),
            **dict(zip(measure_names, test_measures, strict=True)),
            **curve_columns,
            **{name: values for name, (values,) in self._get_condition_columns().items()},
            "champion": self._final_candidates.to_json(champion_index),
        }
        self.search.final_scores = np.reshape(self._validation_scores, (VALIDATION_COUNT, -1)).mean(axis=0)
        measures = np.reshape(self._validation_measures, (VALIDATION_COUNT, len(self._final_candidates), -1))
        self.search.final_measures = measures.mean(axis=0)
        extra_columns = self._call_method(self.components.method.tables, champion_index)
        for name in extra_columns:
            if name in row or name.startswith("recording."):
                location = get_source_location(self.components.method.tables)
                raise InputError(f"{location}: tables returned {name!r}, a built-in column; rename it")
        extra_tables = tuple(f"{name.partition('.')[0]}." for name in extra_columns if "." in name)
        log_columns = self._population_log.to_columns()  # A user-defined method's table replaces one of the same name.
        row |= {name: column for name, column in log_columns.items() if not name.startswith(extra_tables)}
        return {name: [value] for name, value in (row | extra_columns).items()}

    def get_state_dict(self) -> StateDict:
        values: dict[str, Any] = {"candidates": self._candidates} if isinstance(self._candidates, Controllers) else {}
        values |= {
            "asked": len(self._candidates),
            "table": self._results[: self._evaluated_count].ravel(),
            "finals": np.array(self._validation_scores),
            "final_measures": np.array(self._validation_measures),
            "fresh": np.array(self._test_results),
            "history": self._history.rows[: self.search.step],
        }
        values |= {"transfer": np.array(self._transfer_scores)} if self._transfer_scores else {}
        return super().get_state_dict() | flatten_state(values) | self._population_log.get_state_dict(self.search.step)

    def load_state_dict(self, state: Mapping[str, np.ndarray]) -> None:
        # The method's arrays are shaped for the task of the last completed generation.
        if self._enter_phase(max(0, int(state["step"]) - 1)):
            self._reset_search()
        super().load_state_dict(state)
        self._history.rows[: self.search.step] = state["history"]
        self._population_log.load_state_dict(state)

        candidates: _Candidates
        if candidate_state := select_entries_by_prefix(state, "candidates"):
            candidates = self.search.create([0]).with_state_dict(candidate_state)
        else:
            candidates = LazyInitialPopulation(int(state["asked"]))
        self._set_candidates(candidates, self._get_current_evaluator())
        self._append_results(state["table"].reshape(-1, self._results.shape[1]))
        if self.search.step == self._generation_count:
            self._validation_scores = state["finals"].tolist()
            missing_measures = np.full(len(state["finals"]) * len(self.components.task.measures), np.nan)
            self._validation_measures = state.get("final_measures", missing_measures).tolist()  # New in 0.3
            self._test_results = list(state["fresh"])
            self._transfer_scores = list(state.get("transfer", ()))

    @functools.cached_property
    def _final_candidates(self) -> Controllers:
        return self._request_candidates(self.components.method.best, (Controllers,))

    @functools.cached_property
    def _baselines(self) -> BaselineEvaluator:
        evaluator = self._get_current_evaluator()
        return BaselineEvaluator(evaluator.runtime, derive_evaluation_seed(self.seed, "constants", 0))

    @functools.cached_property
    def _transfer_evaluator(self) -> Evaluator | None:
        sampler = self.components.transfer_sampler
        return create_evaluator(None, self._open_runtime(sampler)) if sampler else None

    def _get_current_evaluator(self) -> Evaluator:
        """Enter the phase of the current generation, or the final phase after the search, and return its evaluator."""
        self._enter_phase(self.min_length)
        return self._get_evaluator(self.search.kind.traits, self.device)

    def _find_champion_index(self) -> int:
        return int(np.reshape(self._validation_scores, (VALIDATION_COUNT, -1)).sum(axis=0).argmax())

    def _advance_generation(self) -> tuple[_Candidates, np.ndarray]:
        """Evaluate one chunk of the current generation, and return all of its candidates and its result table.

        `ask` precedes the first chunk, and `tell` follows the last.
        """
        method, generation, evaluator = self.components.method, self.search.step, self._get_current_evaluator()
        if not len(self._results):
            self._set_candidates(self._request_candidates(method.ask, (Controllers, LazyInitialPopulation)), evaluator)
        candidates, results = self._candidates, self._results
        group_size = -(-len(results) // method.count_seed_groups(self.search.task))  # Ceiling division
        seed = derive_evaluation_seed(self.seed, "generation", generation)
        self._append_results(self._evaluate_chunk(evaluator, candidates, self._evaluated_count, seed, group_size))
        if self._evaluated_count == len(results):
            self._history.record_generation(generation, results, evaluator.column_names)
            self._population_log.record_diversity(self.search, candidates, results)
            self._call_method(method.tell, candidates, evaluator.to_evaluation(results))
            self._population_log.record_snapshot(self.search, candidates)
            self._set_candidates(_NO_CANDIDATES, evaluator)
            self.search.step += 1
        return candidates, results

    def _advance_validation(self) -> None:
        candidates = self._final_candidates
        index, first_candidate = divmod(len(self._validation_scores), len(candidates))
        seed = derive_evaluation_seed(self.seed, "final", index)
        rows = self._evaluate_chunk(self._get_current_evaluator(), candidates, first_candidate, seed, len(candidates))
        self._validation_scores += rows[:, 0].tolist()
        self._validation_measures += rows[:, 1 : 1 + len(self.components.task.measures)].ravel().tolist()

    def _run_test_evaluation(self) -> None:
        seed = derive_evaluation_seed(self.seed, "fresh", len(self._test_results))
        index = self._find_champion_index()
        evaluator = self._get_current_evaluator()
        (row,) = evaluator.evaluate_population(self._final_candidates, seed, range(index, index + 1))
        self._test_under_conditions(evaluator, self._final_candidates[index], seed, len(self._test_results))
        if transfer_evaluator := self._transfer_evaluator:
            self._transfer_scores.append(
                transfer_evaluator.evaluate_population(self._final_candidates[index], seed)[0, 0]
            )
        self._test_results.append(
            np.hstack([row[: 1 + len(self.components.task.measures)], self._baselines.evaluate(seed)])
        )

    def _set_candidates(self, candidates: _Candidates, evaluator: Evaluator) -> None:
        """Set the current generation to `candidates`, and allocate an empty result table for `evaluator`."""
        self._candidates = candidates
        self._results = np.empty((len(candidates), evaluator.column_count))
        self._evaluated_count = 0

    def _append_results(self, rows: np.ndarray) -> None:
        self._results[self._evaluated_count : self._evaluated_count + len(rows)] = rows
        self._evaluated_count += len(rows)

    def _request_candidates(self, function: Callable[..., Any], valid_types: tuple[type, ...]) -> Any:
        """Call `function`, the method's `ask` or `best`. The result must be a non-empty instance of `valid_types`."""
        candidates = self._call_method(function)
        if not (isinstance(candidates, valid_types) and len(candidates)):  # type: ignore[arg-type]
            location = get_source_location(function)
            raise InputError(f"{location}: {function.__name__} should return at least one controller")
        return candidates

    def _evaluate_chunk(
        self, evaluator: Evaluator, candidates: _Candidates, first_index: int, seed: int, group_size: int
    ) -> np.ndarray:
        """Return the result rows of a chunk of `candidates` that starts at `first_index`.

        The chunk size adapts to take about `_TARGET_CHUNK_SECONDS`, and has no effect on the results. For `seed` and
        `group_size`, see `Evaluator.evaluate_in_groups`.
        """
        start_time = time.monotonic()
        chunk_size = _DEVICE_CHUNK_SIZE if self.device else self._chunk_size
        indices = range(first_index, min(first_index + chunk_size, len(candidates)))
        index_offset = 0
        if isinstance(candidates, LazyInitialPopulation):
            candidates = self.search.create(indices[: max(100, self.components.method.stored_controller_count)])
            indices, index_offset = range(len(candidates)), first_index
        rows = evaluator.evaluate_in_groups(candidates, seed, indices, group_size, index_offset)
        candidates_per_second = len(indices) / max(time.monotonic() - start_time, 1e-6)
        target_size = candidates_per_second * _TARGET_CHUNK_SECONDS
        self._chunk_size = int(max(1, min(target_size, 10 * self._chunk_size, _MAX_CHUNK_SIZE)))
        return rows

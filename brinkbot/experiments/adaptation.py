"""Online adaptation: each robot has its own controller, which the search algorithm may replace after every epoch."""

import copy
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import model_validator

from brinkbot._cuda.device import Device
from brinkbot.algorithms.base import MAX_CONTROLLER_BYTES, Method
from brinkbot.algorithms.hill_climbing import HillClimbing
from brinkbot.algorithms.racing import Racing
from brinkbot.algorithms.social import SocialRacing
from brinkbot.controllers.batch import Controllers
from brinkbot.controllers.registry import ControllerTypeName
from brinkbot.core.config import ActiveIf
from brinkbot.core.errors import InputError
from brinkbot.core.rng import derive_seed
from brinkbot.core.state_dict import StateDict, select_entries_by_prefix
from brinkbot.core.validation import require_integer
from brinkbot.envs.base import TaskConfig
from brinkbot.envs.registry import TaskName
from brinkbot.evaluation import information
from brinkbot.evaluation.cuda import create_evaluator
from brinkbot.evaluation.evaluator import Evaluation, Evaluator
from brinkbot.evaluation.modes import EvaluationMode, JointEvaluationMode
from brinkbot.experiments.base import CellComponents, ExperimentConfig, ReplicateCount, ReplicateRunner
from brinkbot.experiments.lockstep import run_epochs_in_lockstep
from brinkbot.plugins.compilation import get_source_location
from brinkbot.plugins.registry import require_choice_or_plugin

MAX_SCORES = 20_000_000  # Per replicate
_DEVICE_LOCKSTEP_ROBOTS = 2000
METHODS: dict[str, type[Method]] = {
    "hill-climbing": HillClimbing,
    "racing": Racing,
    "social": SocialRacing,
}


class AdaptationConfig(ExperimentConfig):
    """The settings of online adaptation."""

    task: TaskName = "obstacle-avoidance"
    """A [foot-bot task](footbots.md#tasks), an [episodic task](episodic-tasks.md), `gym:ID`, or a user-defined task."""
    controller: ControllerTypeName = "boolean-network"
    """Controller type."""
    method: Annotated[str, require_choice_or_plugin(METHODS)] = "hill-climbing"
    """Each robot's [search algorithm](methods.md#adaptation)."""
    robots: Annotated[int, require_integer(1, 10_000)] = 10
    """Number of robots per replicate. Without an arena, they adapt independently."""
    epochs: Annotated[int, require_integer(1, MAX_SCORES)] = 500
    """Number of candidates that each robot evaluates. Without an arena, an epoch is one evaluation."""
    fresh_epochs: Annotated[int, require_integer(1, 10_000)] = 10
    """Number of test epochs, on held-out seeds, that `fresh_score` averages."""
    restart: Annotated[bool, ActiveIf(lambda experiment: experiment.has_changes)] = False
    """Whether the search restarts with new controllers at each [scheduled change](../how-to/changes.md)."""
    replicates: ReplicateCount = 50
    """Number of independent runs per cell."""

    methods: ClassVar[dict[str, type[Method]]] = METHODS
    default_mechanism = "in-out"
    step_name = "epoch"
    fixed_settings = ("robots", "robot_model")
    seed_independent_settings = ("fresh_epochs", "restart")
    warmup_settings: ClassVar[dict[str, Any]] = {"robots": 2, "epochs": 3, "fresh_epochs": 1}

    @model_validator(mode="after")
    def _validate_score_count(self) -> Self:
        if self.robots * self.epochs > MAX_SCORES:
            raise ValueError(
                f"robots = {self.robots}, epochs = {self.epochs}: their product should be at most {MAX_SCORES:,}"
            )
        return self

    def validate_components(self, components: CellComponents) -> None:
        super().validate_components(components)
        for phase in components.phases:
            if phase.task.in_arena and not phase.sampler.is_single_episode:
                episode_count = phase.sampler.config.episodes
                raise InputError(
                    f"{'randomize' if episode_count == 1 else f'episodes = {episode_count}'}: in an arena, needs "
                    "kind = 'evolution', since each epoch of an adaptation continues the previous one with the same "
                    "robots; use [[changes]] to vary their conditions"
                )
        start = components.controller_factory.start
        if start and start.controller_count not in (1, self.robots):
            raise InputError(
                f"start = {start.name!r}: has {start.controller_count} controllers, for robots = {self.robots}; "
                "expected one, or one per robot"
            )

    def get_evaluation_mode(self, task: TaskConfig) -> EvaluationMode:
        return JointEvaluationMode() if task.in_arena else EvaluationMode()

    def count_stored_controllers(self, components: CellComponents) -> int:
        return self.robots * components.method.controllers_per_robot

    def estimate_cost(self, components: CellComponents) -> int:
        mode = self.get_evaluation_mode(components.task)
        evaluations_per_epoch = self.robots // mode.count_concurrent_controllers(self.robots)
        return (self.epochs + self.fresh_epochs) * components.sampler.estimated_cost * evaluations_per_epoch

    def count_lockstep_replicates(self, components: CellComponents, device: Device | None) -> int:
        if components.method.uses_cases:
            return 1
        factory = components.controller_factory
        controller_bytes = factory.controller_type.get_max_bytes(factory.create(0, 0, [0]))
        replicate_bytes = self.count_stored_controllers(components) * controller_bytes
        max_count = min(MAX_SCORES // (self.robots * self.epochs), MAX_CONTROLLER_BYTES // max(replicate_bytes, 1))
        if device:
            return min(max_count, max(1, _DEVICE_LOCKSTEP_ROBOTS // self.robots))
        return min(max_count, *(phase.task.batch_size for phase in components.phases))

    def advance_replicates(self, runners: Sequence[AdaptationRunner], should_pause: Callable[[], bool]) -> None:
        first = min(runners, key=lambda runner: runner.epoch)
        peers = [runner for runner in runners if runner.epoch == first.epoch]
        if (len(peers) > 1 or first.device) and first.epoch < first.lockstep_stop_epoch:
            run_epochs_in_lockstep(peers, should_pause)
        else:
            first.advance()

    def create_replicate(
        self, components: CellComponents, seed: int, replicate_index: int, device: Device | None
    ) -> ReplicateRunner:
        return AdaptationRunner(self, components, seed, replicate_index, device)


def compute_running_max_scores(scores: np.ndarray, least_score: float) -> np.ndarray:
    """Return the running maxima of `scores` [robot, epoch]. Their sum per robot is the `area` column.

    If `least_score` is finite, as in the criticality paper's tasks, negative scores count as 0.
    """
    return np.maximum.accumulate(scores.clip(min=0) if np.isfinite(least_score) else scores, axis=1)


class AdaptationRunner(ReplicateRunner):
    """A run of adaptation epochs, followed by test epochs of the champions."""

    def __init__(
        self,
        experiment: AdaptationConfig,
        components: CellComponents,
        seed: int,
        replicate_index: int,
        device: Device | None,
    ) -> None:
        super().__init__(components, seed, replicate_index, device, range(experiment.robots))
        self.experiment = experiment
        self.epoch = 0  # The number of completed adaptation epochs
        self._series: dict[str, np.ndarray] = {}  # Arrays [epoch, robot]: the scores, and those that `tell` returns
        # [test epoch, robot, column]: the score and the measures
        self._test_results = np.zeros((0, experiment.robots, 1 + len(components.task.measures)))
        self._information_metrics = np.full((len(information.METRIC_NAMES), experiment.robots), np.nan)

    @property
    def finished(self) -> bool:  # type: ignore[override]
        return len(self._test_results) == self.experiment.fresh_epochs

    @property
    def has_started(self) -> bool:  # type: ignore[override]
        return self.epoch > 0

    @property
    def min_length(self) -> int:  # type: ignore[override]
        return self.epoch

    @property
    def work_done(self) -> int:  # type: ignore[override]
        total_epochs = self.experiment.epochs + self.experiment.fresh_epochs
        return self.experiment.estimate_cost(self.components) * (self.epoch + len(self._test_results)) // total_epochs

    def advance(self) -> None:
        """Run one epoch."""
        if self.epoch < self.experiment.epochs:
            self._run_adaptation_epoch()
        else:
            self._run_test_epoch()

    def get_curve_columns(self) -> dict[str, np.ndarray]:
        return {f"scores.{name}": values[: self.epoch].T for name, values in self._series.items()}

    def get_outcome(self) -> dict[str, Any]:
        champions, scores = self._champions, self._series["score"]
        test_scores, *task_measures = self._test_results.mean(axis=0).T
        best_so_far = np.ascontiguousarray(compute_running_max_scores(scores.T, self.components.least_score).T)
        controller_measures = champions.kind.compute_measures(champions, self.seed)
        columns = {
            "robot": np.array(self.search.robots, np.int32),
            "best_score": scores.max(axis=0),
            "best_epoch": champions.notes.get("epoch", np.zeros(len(champions), np.int64)),
            "fresh_score": test_scores,
            "derrida": controller_measures.get("derrida", np.full(len(champions), np.nan)),
            **dict(zip(information.METRIC_NAMES, self._information_metrics, strict=True)),
            "area": best_so_far.sum(axis=0),
            **dict(zip(self.components.task.measures, task_measures, strict=True)),
            **{name: list(values) for name, values in self.get_curve_columns().items()},
            **self._get_condition_columns(),
            "champion": [champions.to_json(robot) for robot in self.search.robots],
        }
        for name in sorted(controller_measures.keys() - {"derrida"}):
            if name in columns or "." in name:
                location = get_source_location(champions.kind.compute_measures)
                raise InputError(f"{location}: the measure {name!r} should be an unused name without a dot")
        return columns | controller_measures

    def get_state_dict(self) -> StateDict:
        world_state = self.search.task.persistent_state.get_state_dict()
        return super().get_state_dict() | {
            **{f"series.{name}": values[: self.epoch] for name, values in self._series.items()},
            **{f"world.{name}": array for name, array in world_state.items()},
            "fresh": self._test_results,
            "information": self._information_metrics,
        }

    def load_state_dict(self, state: Mapping[str, np.ndarray]) -> None:
        self.epoch = len(state["series.score"])
        self._apply_changes(self.epoch)
        super().load_state_dict(state)
        for name in dict.fromkeys(["score", *select_entries_by_prefix(state, "series")]):
            self._get_or_create_series(name)[: self.epoch] = state[f"series.{name}"]
        self.search.task.persistent_state.load_state_dict(select_entries_by_prefix(state, "world"))
        if self.epoch == self.experiment.epochs:
            test_results = state["fresh"].reshape(-1, *self._test_results.shape[1:])
            self._test_results = test_results[: self.experiment.fresh_epochs]
            self._information_metrics[:] = state["information"]

    @property
    def lockstep_stop_epoch(self) -> int:
        """The epoch count up to which the next epochs can run in lockstep. A phase's first epoch runs alone."""
        first_epochs = [max(phase.first_step, 1) for phase in self.components.phases]
        return min([self.experiment.epochs, *(epoch - 1 for epoch in first_epochs if epoch > self.epoch)])

    def _run_adaptation_epoch(self) -> None:
        candidates = self.begin_epoch()
        evaluator, mode = self._get_evaluator(), self.experiment.get_evaluation_mode(self.phase.task)
        table = mode.evaluate_epoch(evaluator, candidates, self.seed, self.epoch)
        self.end_epoch(candidates, evaluator.to_evaluation(table))

    def begin_epoch(self) -> Controllers:
        """Enter the next epoch's phase, and return the method's candidates."""
        self._apply_changes(self.epoch + 1)
        candidates = self._request_controllers(self.components.method.ask)
        candidates.notes["epoch"] = np.full(len(candidates), self.epoch + 1)
        return candidates

    def end_epoch(self, candidates: Controllers, evaluation: Evaluation) -> None:
        """Pass the `evaluation` of `candidates` to the method, and record it."""
        method = self.components.method
        self._get_or_create_series("score")[self.epoch] = evaluation.scores
        for name, values in (self._call_method(method.tell, candidates, evaluation) or {}).items():
            if name == "score":
                raise InputError(
                    f"{get_source_location(method.tell)}: tell returned 'score', a built-in column; rename it"
                )
            self._get_or_create_series(name)[self.epoch] = values
        self.epoch += 1
        self.search.step += 1

    def merge_replicates(self, others: Sequence[Self]) -> Self:
        """Return a runner of the robots of this replicate and of `others`, for a method with independent robots."""
        merged = copy.copy(self)
        merged.search = self.search.concatenate([other.search for other in others])
        merged._series = {}
        return merged

    def split_replicates(self, runners: Sequence[Self]) -> None:
        """Copy the progress of this result of `merge_replicates` to the `runners` that it was merged from."""
        self.search.split_into([runner.search for runner in runners])
        epochs = slice(runners[0].epoch, self.epoch)
        for name, values in self._series.items():
            for runner, columns in zip(runners, np.hsplit(values[epochs], len(runners)), strict=True):
                runner._get_or_create_series(name)[epochs] = columns
        for runner in runners:
            runner.epoch = self.epoch

    def _apply_changes(self, epoch_number: int) -> None:
        """Enter the phase of `epoch_number`, counted from 1. With `restart`, a new phase also resets the search."""
        previous_runtime = self._enter_phase(epoch_number)
        if previous_runtime is None:
            return
        seed = derive_seed(self.seed, "change", self.phase.first_step)
        self.search.task.persistent_state.inherit_state(previous_runtime.persistent_state, seed)
        if self.experiment.restart:
            self.search.seed = seed
            self.search.least_score = self.phase.task.least_score
            self._reset_search()

    def _run_test_epoch(self) -> None:
        evaluator, index = self._test_evaluator, len(self._test_results)
        runtime, mode = evaluator.runtime, self.experiment.get_evaluation_mode(self.components.task)
        # The information metrics come from the first test epoch in an arena.
        step_count = runtime.steps if index == 0 else 0
        table, trajectory = mode.evaluate_test(evaluator, self._champions, self.seed, index, step_count)
        self._test_under_conditions(evaluator, self._champions, mode.derive_test_seed(self.seed, index), index)
        if len(trajectory):
            self._information_metrics[:] = information.compute_trajectory_metrics(trajectory, runtime.channels)
        self._test_results = np.concatenate([self._test_results, table[None]])

    @functools.cached_property
    def _test_evaluator(self) -> Evaluator:
        """The evaluator of test epochs, which preserves the task's persistent state so that a longer run can resume."""
        has_state = bool(self.search.task.persistent_state.get_state_dict())
        return create_evaluator(None, self._open_runtime(self.components.sampler) if has_state else self.search.task)

    @functools.cached_property
    def _champions(self) -> Controllers:
        return self._request_controllers(self.components.method.best)[:]

    def _request_controllers(self, function: Callable[..., Any]) -> Controllers:
        """Call `function`, the method's `ask` or `best`, and validate that it returns one controller per robot."""
        controllers = self._call_method(function)
        if not isinstance(controllers, Controllers) or len(controllers) != len(self.search.robots):
            location = get_source_location(function)
            raise InputError(f"{location}: in adaptation, {function.__name__} should return one controller per robot")
        # Evaluation modifies the controllers, and user code may have returned its own state.
        return controllers[:] if self.components.has_user_code else controllers

    def _get_or_create_series(self, name: str) -> np.ndarray:
        if name not in self._series:
            self._series[name] = np.full((self.experiment.epochs, len(self.search.robots)), np.nan)
        return self._series[name]

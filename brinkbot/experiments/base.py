"""The base classes of adaptation and evolution: an experiment's configuration, and the state of one replicate."""

import bisect
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, ClassVar, cast

import numpy as np

from brinkbot._cuda.device import Device
from brinkbot.algorithms.base import Method
from brinkbot.algorithms.controller_factory import ControllerFactory
from brinkbot.algorithms.search import Search
from brinkbot.controllers.batch import Controllers
from brinkbot.core.config import Config, create_context_field
from brinkbot.core.errors import InputError
from brinkbot.core.state_dict import StateDict, flatten_state, restore_state
from brinkbot.core.validation import Seed, require_integer
from brinkbot.envs.base import TaskConfig, TaskRuntime
from brinkbot.envs.episode_sampler import EpisodeSampler
from brinkbot.evaluation.cuda import create_evaluator
from brinkbot.evaluation.episodes import MultiEpisodeEvaluator
from brinkbot.evaluation.evaluator import Evaluator
from brinkbot.evaluation.modes import EvaluationMode
from brinkbot.experiments.phases import TaskPhase
from brinkbot.plugins.compilation import get_source_location

MAX_REPLICATES = 1_000_000
_MAX_EPISODE_CASES = 20_000_000  # Per generation
ReplicateCount = Annotated[int, require_integer(1, MAX_REPLICATES)]


@dataclasses.dataclass(frozen=True)
class CellComponents:
    """The task, controller factory and search algorithm of a cell."""

    sampler: EpisodeSampler  # That of the last phase that the run reaches
    phases: list[TaskPhase]
    controller_factory: ControllerFactory
    method: Method
    has_user_code: bool = False  # True if any component is user-defined
    transfer_sampler: EpisodeSampler | None = None  # `sampler` with the settings of `transfer`

    @property
    def task(self) -> TaskConfig:
        """The task of the last phase that the run reaches, with the first value of each randomized setting."""
        return self.sampler.task

    @property
    def least_score(self) -> float:
        """The minimum score for accepting a candidate in the initial phase."""
        return self.phases[0].task.least_score

    def get_phase(self, step: int) -> TaskPhase:
        """Return the phase that contains the epoch or generation `step`."""
        return self.phases[bisect.bisect_right(self.phases, step, key=lambda phase: phase.first_step) - 1]

    def has_same_task(self, step: int, other_step: int) -> bool:
        """Return whether `step` and `other_step` have the same task with the same settings."""
        phase, other = self.get_phase(step), self.get_phase(other_step)
        return phase is other or phase.get_settings() == other.get_settings()

    def compute_task_fingerprint(self) -> str:
        """Return the concatenated fingerprints of all phases' tasks."""
        tasks = (task for phase in self.phases for task in phase.sampler.create_validation_tasks())
        return "".join(task.compute_fingerprint() for task in tasks)


class ExperimentConfig(Config):
    """The base class of experiment settings. Subclasses declare `task`, `controller`, `method` and the run length."""

    start: str | None = None
    """[Initial controllers](../how-to/networks.md): saved controllers, a finished study or a `.bnet` file."""
    seed: Seed = 0
    """Root seed of all random numbers."""
    has_changes: bool = create_context_field(default=False)

    methods: ClassVar[dict[str, type[Method]]]
    default_mechanism: ClassVar[str]  # For controller types with sensor and actuator couplings
    step_name: ClassVar[str]  # "epoch" or "generation"
    fixed_settings: ClassVar[tuple[str, ...]] = ()  # Task settings that a scheduled change may not set
    seed_independent_settings: ClassVar[tuple[str, ...]]  # Settings that are left out of seed derivation

    @property
    def length(self) -> int:
        """The number of epochs or generations."""
        return int(getattr(self, f"{self.step_name}s"))

    def get_evaluation_mode(self, task: TaskConfig) -> EvaluationMode:
        """Return the mode in which this experiment evaluates controllers on `task`."""
        return EvaluationMode()

    def count_stored_controllers(self, components: CellComponents) -> int:
        """Return the approximate number of controllers that a replicate with `components` keeps in memory."""
        raise NotImplementedError

    def estimate_cost(self, components: CellComponents) -> int:
        """Return the approximate cost of a replicate with `components`, in robot-steps of the planar physics."""
        raise NotImplementedError

    def create_replicate(
        self, components: CellComponents, seed: int, replicate_index: int, device: Device | None
    ) -> ReplicateRunner:
        raise NotImplementedError

    def count_lockstep_replicates(self, components: CellComponents, device: Device | None) -> int:
        """Return the number of replicates with `components` that `advance_replicates` should get on `device`."""
        return 1

    def advance_replicates(self, runners: Sequence[Any], should_pause: Callable[[], bool]) -> None:
        """Advance some of the unfinished `runners` of one cell, by one unit of work or until `should_pause()`."""
        runners[0].advance()

    def validate_components(self, components: CellComponents) -> None:
        """Raise `InputError` if `components` are incompatible with each other or with this experiment."""
        method, episode_count = components.method, components.sampler.config.episodes
        case_count = episode_count * max(method.count_evaluations(1), method.stored_controller_count)
        if method.uses_cases and case_count > _MAX_EPISODE_CASES:
            raise InputError(
                f"episodes = {episode_count}: the method needs {case_count:,} scores of single episodes at a time, "
                f"expected at most {_MAX_EPISODE_CASES:,}"
            )
        for phase in components.phases:
            try:
                components.method.validate_compatibility(components.controller_factory.controller_type, phase.task)
            except InputError as error:
                prefix = f"in the change at {self.step_name} {phase.first_step}: " if phase.first_step else ""
                raise InputError(f"{prefix}{error}") from None


class ReplicateRunner:
    """The state of one replicate. Call `advance` until `finished` is true, then `get_outcome` and `close`."""

    finished: bool
    has_started = True  # False while the state can't be checkpointed
    min_length: int  # The fewest epochs or generations that a run can have and still resume from this state
    work_done: int  # The completed part of `ExperimentConfig.estimate_cost`

    def __init__(
        self, components: CellComponents, seed: int, replicate_index: int, device: Device | None, robots: range
    ) -> None:
        self.device = device  # The GPU that evaluates the candidates
        self.components = components
        self.seed = seed
        self.phase = components.phases[0]
        self._open_runtimes: list[TaskRuntime] = []
        self._cached_evaluator: Evaluator | None = None
        self._condition_scores: list[np.ndarray] = []  # For each test evaluation: [champion, test condition]
        runtime = self._open_runtime(self.phase.sampler)
        self.search = Search(
            components.controller_factory, seed, replicate_index, robots, components.least_score, runtime
        )
        self._reset_search()

    def advance(self) -> None:
        """Run one short unit of work, after which the state can be checkpointed."""
        raise NotImplementedError

    def get_curve_columns(self) -> dict[str, np.ndarray]:
        """Return the series of the completed steps, by "table.column", as arrays [step] or [robot, step]."""
        raise NotImplementedError

    def get_outcome(self) -> dict[str, Any]:
        """Return the result columns, with one entry per champion. Entries of a "table.column" are sequences."""
        raise NotImplementedError

    def close(self) -> None:
        while self._open_runtimes:
            self._open_runtimes.pop().close()

    def get_state_dict(self) -> StateDict:
        """Return the arrays of a checkpoint."""
        state = flatten_state({self._get_checkpoint_key(name): value for name, value in vars(self.search).items()})
        if self._condition_scores:
            state["conditions"] = np.array(self._condition_scores)
        return state | {"seed": np.array(self.seed), "step": np.array(self.search.step)}

    def load_state_dict(self, state: Mapping[str, np.ndarray]) -> None:
        """Resume from `state`, a checkpoint of the same replicate in a run of the same or a shorter length.

        Raise `KeyError` or `ValueError` if `state` doesn't match this replicate.
        """
        if state["seed"] != self.seed:
            raise ValueError(f"checkpoint has seed = {state['seed']}, expected {self.seed}")
        attributes = vars(self.search)
        keys = {name: self._get_checkpoint_key(name) for name in attributes}
        values = restore_state({key: attributes[name] for name, key in keys.items()}, state)
        attributes.update({name: values[key] for name, key in keys.items()})
        self.search.step = int(state["step"])
        self._condition_scores = list(state.get("conditions", ()))

    def _test_under_conditions(self, evaluator: Evaluator, champions: Controllers, seed: int, test_index: int) -> None:
        """Score `champions` under each test condition, on the `seed` of test evaluation `test_index`."""
        if self.components.sampler.conditions.values:
            scores = cast(MultiEpisodeEvaluator, evaluator).evaluate_test_conditions(champions, seed)
            self._condition_scores[test_index:] = [scores]  # Discards the tests of a shorter run.

    def _get_condition_columns(self) -> dict[str, list[Any]]:
        """Return the columns of the table "conditions", with one entry per champion, if settings are randomized."""
        space = self.components.sampler.conditions
        if not space.values:
            return {}
        conditions = space.list_test_conditions()
        rows = [{"condition": space.format_condition(item), **space.get_labels(item)} for item in conditions]
        scores = list(np.cumsum(self._condition_scores, axis=0)[-1] / len(self._condition_scores))
        labels = {f"conditions.{name}": [[row[name] for row in rows]] * len(scores) for name in rows[0]}
        return labels | {"conditions.fresh_score": scores}

    def _get_checkpoint_key(self, attribute: str) -> str:
        return f"search.{self.components.method.checkpoint_keys.get(attribute, attribute)}"

    def _reset_search(self) -> None:
        vars(self.search).clear()
        self.search.step = 0
        with self.search.seed_rngs("begin", include_global=self.components.has_user_code):
            self.components.method.begin(self.search)
        self._state_attributes = set(vars(self.search))

    def _enter_phase(self, step: int) -> TaskRuntime | None:
        """Switch to the phase that contains `step`. Return the previous runtime, or None if the phase is the same."""
        phase = self.components.get_phase(step)
        if phase.first_step != step:
            self.search.previous_task = None
        if phase is self.phase:
            return None
        self.close()
        previous_runtime = self.search.task
        self.phase = phase
        self.search.task = self._open_runtime(phase.sampler)
        self.search.previous_task = None if self.components.has_same_task(step - 1, step) else previous_runtime
        return previous_runtime

    def _get_evaluator(self, trait_names: tuple[str, ...] = (), device: Device | None = None) -> Evaluator:
        """Return the evaluator of the current phase on `device`, which counts `trait_names`."""
        evaluator = self._cached_evaluator
        if evaluator is None or evaluator.runtime is not self.search.task:
            evaluator = create_evaluator(device, self.search.task, trait_names, self.components.method.uses_cases)
            self._cached_evaluator = evaluator
        return evaluator

    def _open_runtime(self, sampler: EpisodeSampler) -> TaskRuntime:
        """Return a new runtime of `sampler`, which `close` will release."""
        self._open_runtimes.append(sampler.create_runtime())
        return self._open_runtimes[-1]

    def _call_method(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call `function`, such as `Method.ask`, with the search and `arguments`. The seed label is its `__name__`."""
        with self.search.seed_rngs(function.__name__, include_global=self.components.has_user_code):
            result = function(self.search, *arguments)
        if new_attributes := vars(self.search).keys() - self._state_attributes:
            name = min(new_attributes)
            location = get_source_location(function, name)
            raise InputError(f"{location}: search.{name} should first be set in `begin`, so that it is checkpointed")
        return result

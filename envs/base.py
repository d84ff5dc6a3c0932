"""The interfaces between tasks and evaluation: task configurations, their runtimes, and episode batches."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Protocol

import numpy as np
from pydantic import field_validator

from brinkbot._jit.decorators import jit, jit_protocol
from brinkbot.core.channels import Channels
from brinkbot.core.config import Config, create_context_field
from brinkbot.core.errors import InputError, format_suggestion
from brinkbot.core.portable_math import LN2
from brinkbot.envs.parameters import ParameterizedTask, resolve_parameters
from brinkbot.envs.state_recorder import StateRecorder
from brinkbot.plugins.registry import PluginRegistry, is_plugin_reference

REFERENCE_MEMORY_SIZE = 128  # Number of floats in a reference policy's `memory`


@jit_protocol
class EpisodeBatch(Protocol):
    """The episodes of one evaluation, stepped in lockstep. `inputs` and `outputs` have shape [channel, episode]."""

    def reset(self, inputs: np.ndarray) -> None:
        """Reset all episodes to their initial state, and write their first observations to `inputs`."""

    def step(self, outputs: np.ndarray, inputs: np.ndarray) -> bool:
        """Apply `outputs` to each active episode and write the next `inputs`. Return whether any is still active."""

    def write_results(self, scores: np.ndarray, measures: np.ndarray) -> None:
        """Write the final results to `scores[episode]` and `measures[episode, measure]`."""


@jit_protocol
class ReferencePolicy(Protocol):
    """A hand-written, near-optimal policy that has the same observations as a controller."""

    def reference(self, memory: np.ndarray, inputs: np.ndarray, outputs: np.ndarray) -> None:
        """Write the action for `inputs` to `outputs`. `memory` is zeroed at the start of each episode."""


def get_reference_policy(task: Any) -> ReferencePolicy | None:
    """Return `task` if `task` implements `ReferencePolicy`, and otherwise `None`."""
    return task if hasattr(task, "reference") else None


def resolve_task(task: Any, built_in_tasks: Mapping[str, Any], task_class: type, settings: dict[str, Any]) -> dict:
    """Return the context fields of a `TaskConfig` for an environment's `task` argument.

    `task` is a key of `built_in_tasks`, a reference to a user's file, an instance of `task_class`, or a
    `ParameterizedTask`, whose parameters are removed from `settings`.
    """
    plugins = PluginRegistry()
    name = plugins.load_plugins(task)
    definition = plugins[name.strip()] if is_plugin_reference(name) else built_in_tasks.get(str(name).strip().lower())
    fields = resolve_parameters(definition, settings)
    if not isinstance(fields["definition"], task_class):
        raise InputError(f"task = {name!r}: not a {task_class.__name__}; {format_suggestion(name, built_in_tasks)}")
    for parameter_name in fields["parameters"].get_setting_names() if "parameters" in fields else ():
        settings.pop(parameter_name, None)
    return {"name": name, **fields}


def validate_actions(actions: np.ndarray, expected_shape: tuple[int, ...], is_binary: bool, low: int) -> None:
    """Raise `InputError` unless `actions` have `expected_shape`, and are 0 or 1 if `is_binary`, or else in [low, 1]."""
    if actions.shape != expected_shape or not _is_in_action_range(actions.ravel(), is_binary, low):
        expected_values = "0 or 1" if is_binary else f"from {low} to 1"
        raise InputError(
            f"actions should have the shape {expected_shape}, and each be {expected_values}; "
            f"got {np.array2string(actions, threshold=30)}"
        )


@jit
def _is_in_action_range(actions: np.ndarray, is_binary: bool, low: int) -> bool:
    is_valid = True
    for value in actions:
        is_valid &= (value == 0) | (value == 1) | ((not is_binary) & (value >= low) & (value < 1))
    return is_valid


def compute_standardized_log_weights(scores: np.ndarray) -> np.ndarray:
    """Return scale-invariant log roulette weights. A weight quadruples per standard deviation of `scores`."""
    return 2 * LN2 * (scores - scores.mean()) / (scores.std() or 1)


def get_default_measure_names(output_count: int) -> tuple[str, ...]:
    """Return the default measure names: the means of at most 2 of `output_count` outputs, and the episode length."""
    return (*("mean_output_0", "mean_output_1")[:output_count], "duration")


class PersistentTaskState:
    """The task state that persists between adaptation epochs. This base class has no state."""

    def inherit_state(self, previous: PersistentTaskState, seed: int) -> None:
        """Continue from `previous`, the state before a scheduled change. `seed` resamples invalid values."""

    def get_state_dict(self) -> dict[str, np.ndarray]:
        """Return the arrays that persist between epochs, by checkpoint key."""
        return {}

    def load_state_dict(self, state: Mapping[str, np.ndarray]) -> None:
        """Load the checkpoint arrays in `state`. Raise `ValueError` or `KeyError` if `state` is incompatible."""


class SharedWorld(Protocol):
    """The arena that the robots of a swarm share."""

    def create_next_epoch(self, initial_seed: int) -> EpisodeBatch:
        """Return an epoch that starts from the robots' current poses. The first epoch derives from `initial_seed`."""

    def create_test_epoch(self, seed: int, fault_seed: int) -> EpisodeBatch:
        """Return the epoch for `seed`, with the robot faults of the epoch for `fault_seed`."""

    def hearing(self) -> np.ndarray:
        """Return the boolean connectivity matrix [receiver, sender] at the robots' current poses."""


@dataclasses.dataclass(frozen=True)
class TaskRuntime:
    """A task instantiated for evaluation, with mutable buffers. Each replicate needs a separate instance."""

    channels: Channels
    trials: int  # Episodes per evaluation
    steps: int  # Maximum episode length
    create_episode_batch: Callable[[int], EpisodeBatch]  # Takes a seed. Each call invalidates the previous batch
    compiled: bool = True  # Whether the batches are named tuples that compiled code accepts
    score_scale: int = 1  # Factor from the mean episode score to the controller's score
    subsampling_factor: float = 1.0  # The task's default episode count divided by `trials`, and at least 1
    measures: tuple[str, ...] = ()
    log_weights: Callable[[np.ndarray], np.ndarray] = compute_standardized_log_weights
    get_policy: Callable[[], ReferencePolicy | None] = lambda: None  # Returns the latest batch's reference policy
    target_score: float = np.nan  # The reference score of a task without a reference policy
    # The constant outputs that define the floor score. `None` selects random outputs and a range of constants.
    baseline_outputs: tuple[float, ...] | None = None
    fresh_exams: int = 20  # Default number of test evaluations
    world: SharedWorld | None = None  # Set if the episodes are robots in one arena
    persistent_state: PersistentTaskState = dataclasses.field(default_factory=PersistentTaskState)
    close: Callable[[], None] = lambda: None
    is_seekable: bool = False  # Whether the batches implement `SeekableEpisodeBatch`
    supports_bitmasks: bool = False  # Whether the batches implement `BitmaskEpisodeBatch`
    # If set, takes a bitmask of inputs, and stops computing the others until the next call. −1 selects all.
    select_inputs: Callable[[int], None] | None = None
    sampler: Any = None  # An `EpisodeSampler`, if an evaluation has several episodes or randomized settings


class TaskConfig(Config):
    """The task component of a cell. Each task family has a subclass that declares its settings."""

    name: str = create_context_field()
    definition: Any = create_context_field()  # The task object that `name` resolves to
    parameters: ParameterizedTask | None = create_context_field(default=None)  # The source of `definition`, if any
    preset_names: tuple[str, ...] = create_context_field(default=())  # The settings whose defaults the task overrides
    plugins: Mapping[str, Any] = create_context_field(default={})  # The user code that settings reference
    needs_connectivity: bool = create_context_field(default=False)  # Whether the method calls `SharedWorld.hearing`

    in_arena: ClassVar[bool] = False  # Whether the episodes of a batch are robots in one `arena`
    episode_name: ClassVar[str] = "trial"  # The column that indexes episodes. Its plural is the setting for their count
    seed_independent_settings: ClassVar[tuple[str, ...]] = ()  # Settings that are excluded from seed derivation

    @field_validator("parameters")
    @classmethod
    def _validate_parameter_names(cls, parameters: ParameterizedTask) -> ParameterizedTask:
        if shared_names := cls.model_fields.keys() & parameters.get_setting_names():
            raise ValueError(f"{min(shared_names)!r} is the name of a built-in task setting; rename your parameter")
        return parameters

    def get_settings(self) -> dict[str, Any]:
        return super().get_settings() | (self.parameters.get_settings() if self.parameters else {})

    def get_non_default_settings(self) -> dict[str, Any]:
        names = {*super().get_non_default_settings(), *self.preset_names}
        names.update(self.parameters.get_non_default_settings() if self.parameters else ())
        return {name: value for name, value in self.get_settings().items() if name in names}

    def get_explicit_settings(self) -> dict[str, Any]:
        """Return the settings that recreate this task. The others are defaults, which can depend on an override."""
        return self.get_non_default_settings()

    @property
    def episode_count(self) -> int:
        """The number of episodes per evaluation."""
        return int(getattr(self, f"{self.episode_name}s"))

    @property
    def channels(self) -> Channels:
        """The controller's inputs and outputs."""
        raise NotImplementedError

    @property
    def estimated_cost(self) -> int:
        """The approximate cost of one evaluation, in planar robot-steps."""
        raise NotImplementedError

    @property
    def batch_size(self) -> int:
        """The number of arenas that `create_batched_runtime` runs fastest, or 1 if it is unsupported."""
        return 1

    @property
    def measures(self) -> tuple[str, ...]:
        """The names of the per-episode metrics other than the score."""
        return ()

    @property
    def least_score(self) -> float:
        """The minimum score at which a candidate is accepted. A finite minimum also clamps best scores at 0."""
        return -math.inf

    def create_runtime(self) -> TaskRuntime:
        """Return a new runtime for these settings."""
        raise NotImplementedError

    def create_batched_runtime(self, arena_count: int, *, is_concurrent: bool) -> tuple[TaskRuntime, list[TaskRuntime]]:
        """Return a runtime whose episodes are the robots of `arena_count` arenas, and a view of each arena in it.

        `is_concurrent` allocates the scratch memory that a GPU needs to run all robots at the same time.
        """
        raise NotImplementedError

    def create_state_recorder(self, runtime: TaskRuntime, episode_batch: EpisodeBatch) -> StateRecorder:
        """Return a recorder for `episode_batch`, which `runtime` created."""
        raise NotImplementedError

    def get_transfer_conditions(self) -> list[dict[str, Any]]:
        """Return the setting overrides that test a controller's robustness to the reality gap."""
        return []

    def make_env(self, **changes: Any) -> Any:
        """Return an environment with these settings, overridden by `changes`, whose spaces match `Controller.act`."""
        raise NotImplementedError

    def compute_fingerprint(self) -> str:
        """Return a hash of the task's dependencies other than its settings and source code, such as data files."""
        return ""

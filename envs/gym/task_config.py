"""Loading and probing of a Gymnasium environment as a task, and its study settings."""

import contextlib
import dataclasses
import importlib
import types
from typing import Annotated, Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec, load_env_creator
from pydantic import Field

from brinkbot.core.channels import Channels
from brinkbot.core.errors import InputError
from brinkbot.core.global_rng import seed_global_rngs
from brinkbot.core.validation import require_integer
from brinkbot.envs.base import TaskConfig, TaskRuntime, get_default_measure_names
from brinkbot.envs.gym.episode_batch import GymEpisodeBatch, GymStateRecorder
from brinkbot.envs.gym.view import ControllerView, create_controller_view
from brinkbot.envs.state_recorder import StateRecorder
from brinkbot.plugins.fingerprints import compute_fingerprint, is_user_defined, track_opened_files
from brinkbot.plugins.registry import Plugin

GYM_PREFIX = "gym:"
MAX_STEPS = 1_000_000
_DEFAULT_MAX_EPISODE_STEPS = 1000  # The step limit of a non-terminating environment.
# An environment is non-terminating if an episode under a constant action exceeds this number of steps.
_TERMINATION_PROBE_STEPS = 20_000
_TERMINATION_PROBE_ACTIONS = 4
_MAX_PROBE_EPISODES = 20
_MAX_PROBE_STEPS = 2000


@dataclasses.dataclass(frozen=True)
class GymTask:
    """An environment's registration, and its properties as measured under a random policy."""

    spec: EnvSpec
    channels: Channels
    mean_episode_steps: int
    max_episode_steps: int
    trajectory_hash: str  # Covers the probe's observations and rewards
    file_hashes: tuple[str, ...]  # One per user file that the environment read during the probe


@seed_global_rngs(0)  # Importing and closing an environment also run user code.
def load_gym_task(name: str) -> Plugin:
    """Return the `GymTask` for `name`, which has the form "gym:[module:]id", as a fingerprinted plugin."""
    try:
        module_name, _, env_id = name.removeprefix(GYM_PREFIX).rpartition(":")
        if module_name:
            importlib.import_module(module_name)
        spec = _resolve_spec(env_id)
        max_steps = spec.max_episode_steps or (MAX_STEPS if _is_terminating_env(spec) else _DEFAULT_MAX_EPISODE_STEPS)
        task = _probe_env(spec, max_steps)
        repeated_task = _probe_env(spec, max_steps)
    except (gym.error.Error, ImportError, InputError) as error:
        raise InputError(f"task = {name!r}: {error}") from None
    if task.trajectory_hash != repeated_task.trajectory_hash:
        raise InputError(
            f"task = {name!r}: the same seed and actions gave two different episodes, so results would not be "
            "reproducible; draw random numbers from `self.np_random`, after `super().reset(seed=seed)`"
        )
    registration = (
        spec.entry_point,
        spec.kwargs,
        spec.max_episode_steps,
        spec.reward_threshold,
        spec.additional_wrappers,
    )
    behavior_hash = compute_fingerprint((task.trajectory_hash, task.file_hashes))
    fingerprint = compute_fingerprint((registration, behavior_hash), include_containers=False)
    is_user_code = isinstance(spec.entry_point, type | types.FunctionType) and is_user_defined(spec.entry_point)
    unstored_inputs = (f"the code of {spec.id}",) if is_user_code else ()
    return Plugin(task, fingerprint, unstored_inputs=unstored_inputs)


def _resolve_spec(env_id: str) -> EnvSpec:
    """Return the registration of `env_id`, or of the latest version if `env_id` has no version suffix.

    The entry point is loaded here, so that worker processes do not need to resolve the entry point.
    """
    versions = [spec for spec in gym.registry.values() if spec.id.rpartition("-v")[0] == env_id]
    if env_id in gym.registry or not versions:
        spec = gym.spec(env_id)
    else:
        spec = max(versions, key=lambda candidate: candidate.version or 0)
    creator: Any = load_env_creator(spec.entry_point) if isinstance(spec.entry_point, str) else spec.entry_point
    return dataclasses.replace(spec, entry_point=creator, vector_entry_point=None, order_enforce=False)


def _is_terminating_env(spec: EnvSpec) -> bool:
    """Return True if the environment `spec` ends its episode under each of several random constant actions."""
    with contextlib.closing(create_controller_view(spec)) as view, seed_global_rngs(0):
        env = view.env
        env.action_space.seed(0)
        for seed in range(_TERMINATION_PROBE_ACTIONS):
            action = env.action_space.sample()
            env.reset(seed=seed)
            for _ in range(_TERMINATION_PROBE_STEPS):
                terminated, truncated = env.step(action)[2:4]
                if terminated or truncated:
                    break
            else:
                return False
    return True


def _probe_env(spec: EnvSpec, max_episode_steps: int) -> GymTask:
    """Run a seeded random policy in the environment `spec`, and return a `GymTask` with `max_episode_steps`."""
    observations = []
    rewards: list[float] = []
    episode_count = 0
    with track_opened_files() as file_hashes, contextlib.closing(create_controller_view(spec)) as view:
        view.action_space.seed(0)
        while episode_count < _MAX_PROBE_EPISODES and len(rewards) < _MAX_PROBE_STEPS:
            with seed_global_rngs(episode_count):
                observations.append(view.reset(seed=episode_count)[0])
                done = False
                while not done and len(rewards) < _MAX_PROBE_STEPS:
                    observation, reward, terminated, truncated, _ = view.step(view.action_space.sample())
                    observations.append(observation)
                    rewards.append(float(reward))
                    done = terminated or truncated
            episode_count += 1
        if not np.isfinite(observations).all():
            raise InputError("the environment returned an observation that is NaN or infinite")
        channels = view.infer_channels(np.array(observations))
    return GymTask(
        spec,
        channels,
        mean_episode_steps=min(max_episode_steps, len(rewards) // episode_count),
        max_episode_steps=max_episode_steps,
        trajectory_hash=compute_fingerprint((np.array(observations, np.float32), np.array(rewards, np.float32))),
        file_hashes=tuple(file_hashes),
    )


class GymTaskConfig(TaskConfig):
    """The settings of the `GymTask` in `definition`."""

    trials: Annotated[int, require_integer(1, 10_000)] = 3
    """Number of episodes per evaluation."""
    steps: Annotated[int, require_integer(1, 10**9)] = Field(
        default_factory=lambda validated_fields: validated_fields["definition"].max_episode_steps
    )
    """Maximum number of steps per episode."""

    @property
    def channels(self) -> Channels:
        return self.definition.channels

    @property
    def estimated_cost(self) -> int:
        return 10 + 200 * self.trials * self.definition.mean_episode_steps

    @property
    def measures(self) -> tuple[str, ...]:
        return get_default_measure_names(self.channels.outputs)

    def create_runtime(self) -> TaskRuntime:
        spec = self._time_limited_spec
        batch = GymEpisodeBatch(spec, self.trials, len(self.measures))
        return TaskRuntime(
            self.channels,
            self.trials,
            self.steps,
            batch.set_seed,
            compiled=False,
            measures=self.measures,
            target_score=np.nan if spec.reward_threshold is None else spec.reward_threshold,
            close=batch.close,
        )

    def create_state_recorder(self, runtime: TaskRuntime, episode_batch: Any) -> StateRecorder:
        return GymStateRecorder(episode_batch, self.trials)

    def make_env(self, **overrides: Any) -> ControllerView:
        return create_controller_view(self._time_limited_spec, **overrides)

    @property
    def _time_limited_spec(self) -> EnvSpec:
        return dataclasses.replace(self.definition.spec, max_episode_steps=self.steps)

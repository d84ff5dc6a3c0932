"""The Gymnasium environments, in which one foot-bot or a swarm is a single agent, and their vectorized form."""

import functools
import sys
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import SyncVectorEnv, VectorEnv
from numpy.typing import ArrayLike

from brinkbot._cuda.device import Device, resolve_device
from brinkbot.core.errors import InputError
from brinkbot.envs.swarm.cuda import SELF_CHECK_ARENAS, SELF_CHECK_STEPS
from brinkbot.envs.swarm.env_backend import METADATA, SwarmEnvBackend, select_observations
from brinkbot.envs.vector import BatchedVectorEnv


class FootbotEnv(gym.Env):
    """A foot-bot task. An episode is one epoch: it is truncated after `steps` steps of 0.1 s, and never terminates.

    Robot: `robot_model` is "foot-bot" (the default), "e-puck", a TOML file or a `brinkbot.RobotModel`.
    Observations: the bits of the `sensors`, followed by the task's bits. With `observation="raw"`, a dict of those
    `bits` and of readings from 0 to 1, in the order of the `robot_model`'s sensors: `proximity` and `light` if the
    model has them, and `ground` and `neighbors` if they are in `sensors`. The foot-bot has 24, 24, 4 and 8 of these.
    Actions: left wheel, right wheel and, in foraging, the hook. They are bits by default, range from 0 to 1 with
    `action="continuous"`, and from -1 to 1 with "reversible". A wheel's action is a fraction of `speed`, and the hook
    closes above the midpoint of the range.
    With `flat=True` the spaces are those of a study's controller: one input vector, and real outputs from -1 to 1.
    Reward: the task's score for the step.
    Info: the reward components `movement` and `bonus`, the cumulative `score`, the `pose` as (x, y, heading) and,
    after the last step, the task's measures.
    With several `robots`, observations, actions and info have one row per robot, and the reward is the mean.
    The other settings are those of a study's task, except that `physics` defaults to "pybullet", and `robots` to 1
    unless the task has its own default.
    Reset options: `poses` sets the robots' poses, and `keep_poses` preserves their poses and the task's state.
    """

    metadata = METADATA

    def __init__(self, task: Any, render_mode: str | None = None, robots: int | None = None, **settings: Any) -> None:
        self._backend = backend = SwarmEnvBackend(
            settings | {"task": task, "render_mode": render_mode, "robots": robots}, robots=1
        )
        self.render_mode = render_mode
        self.world = backend.world
        self._robot_shape = _get_robot_shape(backend)
        self._result_index = 0 if self._robot_shape else (0, 0)  # Drops the env axis, and a single robot's axis
        self.observation_space = backend.create_observation_space(*self._robot_shape)
        self.action_space = backend.create_action_space(*self._robot_shape)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        observations, info_rows = self._backend.reset(None if seed is None else [seed], options)
        info = self._backend.create_info(info_rows[self._result_index])
        return select_observations(observations, self._result_index), info

    def step(self, action: ArrayLike) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observations, info_rows = self._backend.step(action, self._robot_shape, "action")
        info = self._backend.create_info(info_rows[self._result_index])
        reward = info["movement"] + info["bonus"]
        if self._robot_shape:
            reward = float(reward.mean())
        return select_observations(observations, self._result_index), reward, False, self._backend.is_truncated, info

    def render(self) -> Any:
        return self._backend.render()

    def close(self) -> None:
        self._backend.close()


class FootbotVectorEnv(BatchedVectorEnv):
    """A vectorised planar `FootbotEnv`. After `reset(seed=s)`, env i equals a single env seeded s + i."""

    def __init__(
        self,
        num_envs: int,
        max_episode_steps: int | None = None,
        robots: int | None = None,
        device: Device | None = None,
        **settings: Any,
    ) -> None:
        super().__init__(num_envs, settings.get("render_mode"))
        self._device = device
        self._backend = backend = SwarmEnvBackend(
            settings | {"physics": "planar", "robots": robots}, num_envs, device, robots=1
        )
        self._step_limit = _resolve_step_limit(max_episode_steps)
        self._robot_shape = _get_robot_shape(backend)
        self._result_index = slice(None) if self._robot_shape else (slice(None), 0)  # Drops a single robot's axis
        self.has_random_task = backend.settings.has_random_task
        self._set_spaces(
            backend.create_observation_space(*self._robot_shape), backend.create_action_space(*self._robot_shape)
        )

    def _reset_envs(self, seeds: list[int] | None, options: dict[str, Any] | None) -> tuple[Any, dict[str, Any]]:
        observations, info_rows = self._backend.reset(seeds, options)
        return self._select_observations(observations), self._create_info(info_rows)

    def step(self, actions: ArrayLike) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        if self._is_truncated:
            observations, info_rows = self._backend.reset(None, None)
        else:
            leading_shape = (self.num_envs, *self._robot_shape)
            observations, info_rows = self._backend.step(actions, leading_shape)
        info = self._create_info(info_rows)
        rewards = info["movement"] + info["bonus"]
        if self._robot_shape:
            rewards = _sum_columns_pairwise(rewards) / rewards.shape[1] if self._device else rewards.mean(axis=1)
        terminated = self._arrays.zeros(self.num_envs, np.bool_)
        truncated = self._arrays.full(self.num_envs, self._is_truncated)
        return self._select_observations(observations), rewards, terminated, truncated, info

    def render(self) -> Any:
        if not self.render_mode:
            return None
        return tuple(self._backend.render(env_index) for env_index in range(self.num_envs))

    def close_extras(self, **_: Any) -> None:
        self._backend.close()

    @property
    def _is_truncated(self) -> bool:
        return self._backend.is_truncated or self._backend.step_count == self._step_limit

    @property
    def _arrays(self) -> Any:
        """The array module. A module isn't stored in an attribute, since it can't be copied or pickled."""
        return self._device.arrays if self._device else np

    def _select_observations(self, observations: Any) -> Any:
        return self._compact_device_arrays(select_observations(observations, self._result_index))

    def _compact_device_arrays(self, value: Any) -> Any:
        """Return the array or dict `value`. On a GPU its arrays are made contiguous, as JAX requires."""
        if not self._device:
            return value
        if isinstance(value, dict):
            return {key: self._arrays.ascontiguousarray(array) for key, array in value.items()}
        return self._arrays.ascontiguousarray(value)

    def _create_info(self, info_rows: np.ndarray) -> dict[str, Any]:
        """Return the vector `info` for `info_rows`, with Gymnasium's `_key` mask for each key."""
        info = self._compact_device_arrays(self._backend.create_info(info_rows[self._result_index]))
        mask = self._arrays.ones(self.num_envs, np.bool_)
        return info | {f"_{key}": mask for key in info}


def make_vector_env(
    num_envs: int, physics: str = "planar", max_episode_steps: int | None = None, device: str = "cpu", **settings: Any
) -> VectorEnv:
    """Return a `FootbotVectorEnv` of `num_envs` envs, or a `SyncVectorEnv` if `physics` or `settings` requires one."""
    if gpu := resolve_device(device):
        if physics != "planar" or settings.get("render_mode") == "human":
            raise InputError("device = 'cuda': needs physics = 'planar', and a render_mode other than 'human'")
        _run_self_check(gpu, settings)
        return FootbotVectorEnv(num_envs, max_episode_steps, device=gpu, **settings)
    if physics == "planar" and settings.get("render_mode") != "human":
        vector_env = FootbotVectorEnv(num_envs, max_episode_steps, **settings)
        if not vector_env.has_random_task:  # All envs of `vector_env` share one result of `make`.
            return vector_env
    make_single_env = functools.partial(FootbotEnv, physics=physics, **settings)
    step_limit = _resolve_step_limit(max_episode_steps)
    return SyncVectorEnv([lambda: gym.wrappers.TimeLimit(make_single_env(), step_limit)] * num_envs)


def _run_self_check(device: Device, settings: dict[str, Any]) -> None:
    """Raise `InputError` unless short episodes with `settings` give equal results on `device` and on the CPU."""
    envs = [FootbotVectorEnv(SELF_CHECK_ARENAS, device=env_device, **settings) for env_device in (device, None)]
    for env in envs:
        env.reset(seed=0)
    envs[1].action_space.seed(0)
    for step in range(1, SELF_CHECK_STEPS + 1):
        actions = envs[1].action_space.sample()
        actual, expected = (_get_named_results(*env.step(actions)) for env in envs)
        for name, values in expected.items():
            if not np.array_equal(device.download_array(actual[name]), values, equal_nan=True):
                raise InputError(f"device = 'cuda': the GPU's {name!r} differs from the CPU's in step {step}")


def _get_named_results(observations: Any, rewards: Any, _: Any, __: Any, info: dict[str, Any]) -> dict[str, Any]:
    """Return the `observations`, `rewards` and `info` of a step as one dict of arrays."""
    if isinstance(observations, dict):
        named_observations = {f"observation.{key}": values for key, values in observations.items()}
    else:
        named_observations = {"observation": observations}
    return info | named_observations | {"reward": rewards}


def _sum_columns_pairwise(values: Any) -> Any:
    """Return `values.sum(axis=1)` with NumPy's order of additions. A reduction on a GPU would round differently."""
    column_count = values.shape[1]
    if column_count > 128:
        middle = column_count // 16 * 8
        return _sum_columns_pairwise(values[:, :middle]) + _sum_columns_pairwise(values[:, middle:])
    total, unrolled_count = 0.0, column_count // 8 * 8
    if unrolled_count:
        sums: Any = sum(values[:, start : start + 8] for start in range(0, unrolled_count, 8))
        for _ in range(3):
            sums = sums[:, ::2] + sums[:, 1::2]
        total = sums[:, 0]
    return sum((values[:, column] for column in range(unrolled_count, column_count)), total)


def _resolve_step_limit(max_episode_steps: int | None) -> int:
    """Return `max_episode_steps` as a positive integer. In Gymnasium, `None` and -1 impose no additional limit."""
    if max_episode_steps is None or max_episode_steps == -1:
        return sys.maxsize
    if max_episode_steps < 1:
        raise InputError(f"max_episode_steps = {max_episode_steps}: should be at least 1, or -1 for no limit")
    return max_episode_steps


def _get_robot_shape(backend: SwarmEnvBackend) -> tuple[int, ...]:
    """Return the shape of the robot axis in the spaces of `backend`, which is empty for a single robot."""
    robot_count = backend.settings.robots
    return (robot_count,) if robot_count > 1 else ()

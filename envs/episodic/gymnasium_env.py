"""The Gymnasium `Env` and `VectorEnv` of episodic tasks."""

import functools
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike

from brinkbot._jit.decorators import jit
from brinkbot.core.errors import InputError, format_suggestion
from brinkbot.core.rng import splitmix64
from brinkbot.core.validation import to_float_array
from brinkbot.envs.base import resolve_task, validate_actions
from brinkbot.envs.episodic.rendering import render_frame
from brinkbot.envs.episodic.tasks import EPISODIC_TASKS
from brinkbot.envs.episodic.tasks.base import EpisodicTaskProtocol, TrialTask, initialize_episode, step_episode
from brinkbot.envs.episodic.user_rules import get_episode_dtype, wrap_user_rules
from brinkbot.envs.rendering.window import Window
from brinkbot.envs.swarm.env_backend import METADATA
from brinkbot.envs.vector import BatchedVectorEnv
from brinkbot.robots.physics.bullet.client import has_display


class _EpisodicEnvBackend:
    """The state of `env_count` environments, shared by both env classes. Arrays have one row per environment."""

    def __init__(self, task: TrialTask, env_count: int, max_steps: int | None) -> None:
        self.task = task
        dtype = get_episode_dtype(task, self.rules)
        self.episodes = np.zeros(env_count, dtype)
        self._max_steps = max_steps if max_steps and 0 < max_steps < task.steps else task.steps
        self._next_seeds: np.ndarray | None = None
        self._zero_episode = np.zeros(1, dtype)
        self._inputs = np.zeros((env_count, task.rules.inputs), np.float32)
        self._outputs = np.zeros((env_count, task.rules.outputs), np.float32)

    @functools.cached_property
    def rules(self) -> EpisodicTaskProtocol:
        return wrap_user_rules(self.task)

    def __getstate__(self) -> dict[str, Any]:
        """Return the state without `rules`, whose arrays pickling would detach from their shared buffer."""
        return {name: value for name, value in vars(self).items() if name != "rules"}

    def create_observation_space(self) -> gym.Space:
        if not self.task.input_bounds:
            return gym.spaces.MultiBinary(self.task.rules.inputs)
        bounds = np.array(self.task.input_bounds, np.float32)
        return gym.spaces.Box(-bounds, bounds)

    def create_action_space(self) -> gym.Space:
        output_count = self.task.rules.outputs
        if not self.task.output_bound:
            return gym.spaces.MultiBinary(output_count)
        return gym.spaces.Box(-1, 1, (output_count,))

    def reset(self, seeds: list[int] | None) -> np.ndarray:
        """Start an episode per environment, and return the observations. `seeds=None` continues the seed sequences."""
        if seeds is not None:
            self._next_seeds = np.array([seed % 2**63 for seed in seeds])
        elif self._next_seeds is None:
            self._next_seeds = np.random.default_rng().integers(2**62, size=len(self.episodes))
        self._outputs[:] = 0
        _reset_episodes(self.rules, self.episodes, self._zero_episode, self._next_seeds, self._inputs)
        return self._get_observations()

    def step(
        self, actions: np.ndarray, leading_shape: tuple[int, ...]
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Apply `actions` [*leading_shape, output], and return observations, rewards, terminated and truncated."""
        if self._next_seeds is None:
            raise gym.error.ResetNeeded("call reset() before step()")
        bound = self.task.channels.bound
        env_count, output_count = self._outputs.shape
        validate_actions(actions, (*leading_shape, output_count), not bound, -1)
        rewards = np.empty(env_count)
        terminated = np.empty(env_count, np.bool_)
        truncated = np.empty(env_count, np.bool_)
        _step_episodes(
            self.rules,
            self._max_steps,
            self.episodes,
            self._zero_episode,
            self._next_seeds,
            actions.ravel(),
            bound or 1.0,
            self._outputs,
            self._inputs,
            rewards,
            terminated,
            truncated,
        )
        return self._get_observations(), rewards, terminated, truncated

    def render_env(self, index: int) -> np.ndarray:
        """Return an RGB frame of environment `index`."""
        if self._next_seeds is None:
            raise gym.error.ResetNeeded("call reset() before render()")
        return render_frame(self.task, self.episodes[index], self._inputs[index], self._outputs[index])

    def _get_observations(self) -> np.ndarray:
        return self._inputs.astype(np.float32 if self.task.input_bounds else np.int8)


def _resolve_task_variant(task: Any, action: str | None, parameters: dict[str, Any]) -> TrialTask:
    """Return `task` with `parameters`, in the variant with the action type `action`, or the default one for `None`."""
    fields = resolve_task(task, EPISODIC_TASKS, TrialTask, parameters)
    if parameters:
        names = fields["parameters"].get_setting_names() if "parameters" in fields else []
        suggestion = format_suggestion(min(parameters), ["action", "render_mode", *names])
        raise InputError(f"{min(parameters)!r} is not a setting; {suggestion}")
    variant = fields["definition"].select_variant(action)
    action_type = "continuous" if variant.output_bound else "binary"
    if action not in (None, action_type):
        raise InputError(f"action = {action!r}: this task's actions are {action_type}")
    return variant


class TrialEnv(gym.Env):
    """A Gymnasium environment for an episodic task. The task module's docstring specifies inputs, outputs and reward.

    Observations and actions are binary unless the task declares bounds. A continuous action lies in [−1, 1], and is
    multiplied by the task's `output_bound`. `info["score"]` is the episode's cumulative reward.

    Args:
        task: the name of one of the nine built-in tasks, or a user-defined `TrialTask` or `ParameterizedTask`.
        render_mode: "rgb_array", or "human" to open a window.
        action: "binary" selects the task's variant with binary actions, which the inverted pendulum has.
        parameters: the parameters of a `ParameterizedTask`.

    Example:
        env = brinkbot.TrialEnv("maze")
        observation, info = env.reset(seed=0)
    """

    metadata = METADATA

    def __init__(self, task: Any, render_mode: str | None = None, action: str | None = None, **parameters: Any) -> None:
        self._backend = _EpisodicEnvBackend(_resolve_task_variant(task, action, parameters), 1, None)
        self.render_mode = render_mode
        self.observation_space = self._backend.create_observation_space()
        self.action_space = self._backend.create_action_space()
        self._score = 0.0
        self._done = False
        self._window: Window | None = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._score = 0.0
        self._done = False
        return self._backend.reset(None if seed is None else [seed])[0], {"score": 0.0}

    def step(self, action: ArrayLike) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if self._done:
            raise gym.error.ResetNeeded("the episode has ended; call reset() before step()")
        observations, rewards, terminations, truncations = self._backend.step(to_float_array(action, "action"), ())
        reward, terminated, truncated = rewards.item(), terminations.item(), truncations.item()
        self._score += reward
        self._done = terminated or truncated
        if self.render_mode == "human":
            self._update_window()
        return observations[0], reward, terminated, truncated, {"score": self._score}

    def render(self) -> Any:
        if self.render_mode == "human" and has_display():
            self._update_window()
        return self._backend.render_env(0) if self.render_mode == "rgb_array" else None

    def close(self) -> None:
        if self._window:
            self._window.close()
        self._window = None

    def _update_window(self) -> None:
        self._window = self._window or Window()
        self._window.show(self._backend.render_env(0))


class TrialVectorEnv(BatchedVectorEnv):
    """A vectorised `TrialEnv` with a compiled step. After `reset(seed=s)`, env i equals a single env seeded s + i."""

    def __init__(
        self,
        num_envs: int,
        task: Any,
        max_episode_steps: int | None = None,
        render_mode: str | None = None,
        action: str | None = None,
        **parameters: Any,
    ) -> None:
        super().__init__(num_envs, render_mode)
        self._backend = _EpisodicEnvBackend(
            _resolve_task_variant(task, action, parameters), num_envs, max_episode_steps
        )
        self._set_spaces(self._backend.create_observation_space(), self._backend.create_action_space())

    def _reset_envs(self, seeds: list[int] | None, options: dict[str, Any] | None) -> tuple[Any, dict[str, Any]]:
        return self._backend.reset(seeds), self._get_info()

    def step(self, actions: ArrayLike) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        return *self._backend.step(to_float_array(actions, "actions"), (self.num_envs,)), self._get_info()

    def render(self) -> Any:
        return tuple(map(self._backend.render_env, range(self.num_envs))) if self.render_mode else None

    def _get_info(self) -> dict[str, Any]:
        return {"score": self._backend.episodes["score"].copy(), "_score": np.ones(self.num_envs, np.bool_)}


@jit
def _reset_episodes(
    rules: EpisodicTaskProtocol, episodes: np.ndarray, zero_episode: np.ndarray, seeds: np.ndarray, inputs: np.ndarray
) -> None:
    """Initialise `episodes` from `seeds`, write their first `inputs`, and replace each seed by its successor."""
    for index in range(len(episodes)):
        episodes[index] = zero_episode[0]
        initialize_episode(rules, episodes[index], seeds[index])
        rules.sense(episodes[index], inputs[index])
        seeds[index] = splitmix64(seeds[index] + 1) >> np.uint64(2)


@jit
def _step_episodes(
    rules: EpisodicTaskProtocol,
    max_steps: int,
    episodes: np.ndarray,
    zero_episode: np.ndarray,
    seeds: np.ndarray,
    actions: np.ndarray,
    bound: float,
    outputs: np.ndarray,
    inputs: np.ndarray,
    rewards: np.ndarray,
    terminated: np.ndarray,
    truncated: np.ndarray,
) -> None:
    """Step each of `episodes` with `actions` times `bound`, and reset the episodes that have ended.

    The results are written to `outputs`, `inputs`, `rewards`, `terminated` and `truncated`.
    """
    for index, episode in enumerate(episodes):
        for channel in range(outputs.shape[1]):
            outputs[index, channel] = actions[index * outputs.shape[1] + channel] * bound
        if episode.done or episode.tick == max_steps:
            _reset_episodes(rules, episodes[index : index + 1], zero_episode, seeds[index:], inputs[index:])
            rewards[index] = 0
        else:
            rewards[index] = step_episode(rules, episode, outputs[index])
            rules.sense(episode, inputs[index])
        terminated[index] = episode.done
        truncated[index] = (episode.tick == max_steps) & (max_steps > 1 or not episode.done)

"""The `EpisodeBatch` of a Gymnasium task, which runs as Python code with one environment per episode."""

import contextlib
import random
from typing import Self

import numpy as np
from gymnasium.envs.registration import EnvSpec

from brinkbot.core.global_rng import seed_global_rngs
from brinkbot.envs.gym.spaces import ActionDecoder
from brinkbot.envs.gym.view import ControllerView, create_controller_view
from brinkbot.envs.state_recorder import StateRecorder

_SEED_MODULUS = 2**32  # Many environments pass their seed to NumPy's `RandomState`, which rejects larger seeds.


class GymEpisodeBatch:
    """An `EpisodeBatch` of `episode_count` instances of the environment `spec`, which are created on first use."""

    def __init__(self, spec: EnvSpec, episode_count: int, measure_count: int) -> None:
        self.episode_count = episode_count
        self.active_episodes: list[int] = []
        self.returns = [0.0] * episode_count
        self._spec = spec
        self._first_seed = 0
        self._views: list[ControllerView] = []
        self._measures = [[0.0] * measure_count] * episode_count
        self._exit_stack = contextlib.ExitStack()

    def set_seed(self, seed: int) -> Self:
        """Set the seed of episode i to `seed + i`, with effect from the next `reset`. Return `self`."""
        if not self._views:
            self._exit_stack.enter_context(seed_global_rngs(0))  # Blocks user code in other threads until `close`.
            self._views = [
                self._exit_stack.enter_context(create_controller_view(self._spec)) for _ in range(self.episode_count)
            ]
            self._action_decoder = ActionDecoder(self._views[0].env.action_space, self.episode_count)
        self._first_seed = seed
        return self

    def close(self) -> None:
        self._exit_stack.close()
        self._views = []

    def reset(self, inputs: np.ndarray) -> None:
        self.active_episodes = list(range(self.episode_count))
        self.returns = [0.0] * self.episode_count
        self._step_count = 0
        self._action_decoder.output_sums.fill(0)
        random.seed(self._first_seed)
        np.random.seed(self._first_seed % _SEED_MODULUS)  # noqa: NPY002
        for episode, view in enumerate(self._views):
            observation = view.env.reset(seed=(self._first_seed + episode) % _SEED_MODULUS)[0]
            inputs[:, episode] = view.encode_observation(observation)

    def step(self, outputs: np.ndarray, inputs: np.ndarray) -> bool:
        actions = self._action_decoder.decode_actions(outputs)
        self._step_count += 1
        for episode in self.active_episodes.copy():
            view = self._views[episode]
            observation, reward, terminated, truncated, _ = view.env.step(actions[episode])
            inputs[:, episode] = view.encode_observation(observation)
            self.returns[episode] += float(reward)
            if terminated or truncated:
                self.active_episodes.remove(episode)
                output_sums = self._action_decoder.output_sums[:2, episode].tolist()
                self._measures[episode] = [*(total / self._step_count for total in output_sums), self._step_count]
        return bool(self.active_episodes)

    def write_results(self, scores: np.ndarray, measures: np.ndarray) -> None:
        scores[:] = self.returns
        measures[:] = self._measures


class GymStateRecorder(StateRecorder):
    """A `StateRecorder` for a `GymEpisodeBatch`, which exposes only returns and termination."""

    def get_scores(self) -> np.ndarray:
        return np.array(self.episode_batch.returns)

    def get_active_mask(self) -> np.ndarray:
        return np.isin(np.arange(self.episode_batch.episode_count), self.episode_batch.active_episodes)

"""The PettingZoo environment, in which each foot-bot of a swarm is an agent."""

from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from pettingzoo import ParallelEnv

from brinkbot.core.errors import InputError
from brinkbot.envs.swarm.env_backend import METADATA, SwarmEnvBackend, select_observations


class SwarmEnv(ParallelEnv):
    """A swarm of agents `robot_0`, `robot_1`, ..., each with the spaces of `FootbotEnv` and an individual reward.

    Args:
        task: The name of a built-in task, or a user-defined task.
        settings: The settings of `FootbotEnv`. `robots` defaults to 10.

    Example:
        env = brinkbot.parallel_env("aggregation", robots=20, physics="planar")
        observations, infos = env.reset(seed=0)
    """

    metadata = METADATA | {"name": "brinkbot_swarm_v0"}

    def __init__(self, task: Any = None, **settings: Any) -> None:
        self._backend = backend = SwarmEnvBackend(settings | {"task": task})
        self.world = backend.world
        self.render_mode = backend.settings.render_mode
        self.possible_agents = [f"robot_{robot_index}" for robot_index in range(len(self.world.robots))]
        self.agents: list[str] = []
        self.observation_spaces = {agent: backend.create_observation_space() for agent in self.possible_agents}
        self.action_spaces = {agent: backend.create_action_space() for agent in self.possible_agents}
        self.state_space = gym.spaces.Box(-np.inf, np.inf, self._compute_state().shape)

    def observation_space(self, agent: str) -> gym.Space:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> gym.Space:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[dict, dict]:
        result = self._split_by_agent(*self._backend.reset(None if seed is None else [seed], options))
        self.agents = list(self.possible_agents)
        return result

    def step(self, actions: Mapping[str, Any]) -> tuple[dict, dict, dict, dict, dict]:
        agents = self.agents
        if not agents:
            raise gym.error.ResetNeeded("call reset() before step()")
        if not isinstance(actions, Mapping) or actions.keys() != self.action_spaces.keys():
            actual = f"the keys {list(actions)}" if isinstance(actions, Mapping) else type(actions).__name__
            raise InputError(
                f"actions should be a dict with an action for each of {agents[0]} to {agents[-1]}; got {actual}"
            )
        action_rows = [actions[agent] for agent in agents]
        observations, infos = self._split_by_agent(*self._backend.step(action_rows, (len(agents),)))
        rewards = {agent: info["movement"] + info["bonus"] for agent, info in infos.items()}
        is_truncated = self._backend.is_truncated
        if is_truncated:
            self.agents = []
        return observations, rewards, dict.fromkeys(agents, False), dict.fromkeys(agents, is_truncated), infos

    def state(self) -> np.ndarray:
        """Return the global state vector.

        Per robot, the vector holds x, y, the cosine and sine of the heading, the observation, and the robot's element
        of each task array of shape [robot]. Then follow x, y and `is_present` of each object. The last element is the
        elapsed fraction of the epoch.
        """
        if self._backend.step_count is None:
            raise gym.error.ResetNeeded("call reset() before state()")
        return self._compute_state()

    def _compute_state(self) -> np.ndarray:
        robots = self.world.robots
        pose_rows = [robots[field] for field in ("x", "y", "cos", "sin")]
        task_rows = [
            field
            for field in self.world.task
            if getattr(field, "shape", None) == robots.shape and not field.dtype.names
        ]
        elapsed_fraction = (self._backend.step_count or 0) / self.world.settings.steps
        rows = np.vstack([*pose_rows, self.world.observations.T, *task_rows])
        object_rows = np.column_stack([self.world.objects[field] for field in ("x", "y", "is_present")])
        return np.concatenate([rows.T, object_rows, elapsed_fraction], axis=None).astype(np.float32)

    def render(self) -> Any:
        return self._backend.render()

    def close(self) -> None:
        self._backend.close()

    def _split_by_agent(self, observations: Any, info_rows: np.ndarray) -> tuple[dict, dict]:
        """Convert the backend's `observations` and `info_rows` to dicts keyed by agent."""
        agents = self.possible_agents
        return (
            {agent: select_observations(observations, (0, robot_index)) for robot_index, agent in enumerate(agents)},
            dict(zip(agents, map(self._backend.create_info, info_rows[0]), strict=True)),
        )

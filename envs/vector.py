"""The base class of the vector environments that step all their environments in one compiled call."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from brinkbot.core.errors import InputError
from brinkbot.envs.swarm.env_backend import METADATA

MAX_ENVS = 1_000_000


class BatchedVectorEnv(VectorEnv):
    """A `VectorEnv` whose environments reset together. Subclasses call `_set_spaces` and implement `_reset_envs`."""

    metadata = METADATA | {"render_modes": ["rgb_array"], "autoreset_mode": AutoresetMode.NEXT_STEP}

    def __init__(self, num_envs: int, render_mode: str | None) -> None:
        if not 1 <= num_envs <= MAX_ENVS:
            raise InputError(f"num_envs = {num_envs}: should be from 1 to {MAX_ENVS:,}")
        self.num_envs = num_envs
        self.render_mode = render_mode

    def reset(
        self, *, seed: int | list[int] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        reset_mask = (options or {}).get("reset_mask", True)
        if not np.all(reset_mask):
            raise InputError(
                f"reset_mask = {reset_mask}: should be all true, since these envs reset together; "
                "use vectorization_mode='sync' to reset a subset"
            )
        seeds = _expand_seeds(seed, self.num_envs)
        super().reset(seed=None if seeds is None else seeds[0] % 2**64)  # Gymnasium requires a non-negative seed.
        return self._reset_envs(seeds, options)

    def _reset_envs(self, seeds: list[int] | None, options: dict[str, Any] | None) -> tuple[Any, dict[str, Any]]:
        """Reset each environment with its entry of `seeds`, and return the observations and the info."""
        raise NotImplementedError

    def _set_spaces(self, single_observation_space: gym.Space, single_action_space: gym.Space) -> None:
        self.single_observation_space = single_observation_space
        self.single_action_space = single_action_space
        self.observation_space = batch_space(single_observation_space, self.num_envs)
        self.action_space = batch_space(single_action_space, self.num_envs)


def _expand_seeds(seed: int | list[int] | None, num_envs: int) -> list[int] | None:
    """Expand `seed` to a list of `num_envs` seeds. As in Gymnasium, an integer expands to consecutive seeds."""
    if seed is None:
        return None
    seeds = list(seed) if isinstance(seed, list | tuple | np.ndarray) else list(range(seed, seed + num_envs))
    if len(seeds) != num_envs or None in seeds:
        raise InputError(f"seed = {seed}: should be an integer, or a list of {num_envs} integers")
    return [int(env_seed) for env_seed in seeds]

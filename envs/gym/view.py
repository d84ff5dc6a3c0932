"""A Gymnasium wrapper that gives any environment the flat inputs and outputs of a controller."""

import contextlib
import functools
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec

from brinkbot.core.channels import Channels, Interval
from brinkbot.core.errors import InputError
from brinkbot.core.global_rng import seed_global_rngs
from brinkbot.envs.gym.spaces import (
    DEFAULT_BOUND,
    INFINITY_THRESHOLD,
    ActionDecoder,
    create_observation_encoder,
    get_channel_names,
    get_input_bounds,
    iter_leaf_spaces,
)

_MAX_ONE_HOT_INPUTS = 62  # Every controller type supports this many inputs.
_SUPPORTED_SPACES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


class ControllerView(gym.Wrapper):
    """A wrapper whose observations and actions are flat arrays, as controllers require.

    A discrete observation is one-hot encoded or, if that would give more than 62 inputs, binary encoded. A discrete
    action is a binary number, least significant bit first, modulo the number of actions. A continuous action maps
    [−1, 1] linearly to the bounds of its space. Continuous observations are unchanged, since controllers scale them.

    Args:
        env: an environment whose spaces are composed of Box, Discrete, MultiDiscrete and MultiBinary.
        one_hot: `True` forces one-hot encoding of discrete observations, and `False` forces binary encoding.

    Example:
        env = brinkbot.ControllerView(gym.make("CartPole-v1"))
        observation, info = env.reset(seed=0)
        env.step(controller.act(observation))
    """

    def __init__(self, env: gym.Env, one_hot: bool | None = None) -> None:
        super().__init__(env)
        observation_space, action_space = env.observation_space, env.action_space
        leaf_spaces = [leaf for _, leaf in iter_leaf_spaces(observation_space)]
        if not all(isinstance(space, _SUPPORTED_SPACES) for space in (action_space, *leaf_spaces)):
            raise InputError(
                f"observation_space = {observation_space} and action_space = {action_space}: "
                "expected Box, Discrete, MultiDiscrete or MultiBinary spaces"
            )
        self._one_hot = spaces.flatdim(observation_space) <= _MAX_ONE_HOT_INPUTS if one_hot is None else one_hot
        self._input_bounds = [bounds for leaf in leaf_spaces for bounds in get_input_bounds(leaf, self._one_hot)]
        low, high = np.transpose([bounds or (0, 1) for bounds in self._input_bounds])
        self.observation_space = spaces.Box(low, high, dtype=np.float64)
        self.encode_observation = create_observation_encoder(observation_space, self._one_hot)
        self._action_decoder = ActionDecoder(action_space, 1)
        output_count = self._action_decoder.output_count
        if isinstance(action_space, spaces.Box):
            self.action_space = spaces.Box(-1, 1, (output_count,))
        else:
            self.action_space = spaces.MultiBinary(output_count)

    @functools.cached_property
    def channels(self) -> Channels:
        """The controller's inputs and outputs, with the declared observation bounds. Infinite bounds become ±3."""
        return self.infer_channels(np.tile([[-DEFAULT_BOUND], [DEFAULT_BOUND]], len(self._input_bounds)))

    def infer_channels(self, observations: np.ndarray) -> Channels:
        """Return the channels, with infinite bounds estimated from `observations` of shape (samples, inputs)."""
        spans = [
            bounds and _infer_input_range(bounds, values)
            for bounds, values in zip(self._input_bounds, observations.T, strict=True)
        ]
        input_names = tuple(
            name
            for path, leaf in iter_leaf_spaces(self.env.observation_space)
            for name in get_channel_names(path, leaf, self._one_hot)
        )
        return Channels(
            inputs=len(spans),
            outputs=spaces.flatdim(self.action_space),
            spans=tuple(spans) if any(spans) else None,
            scaled=any(spans),
            bound=1.0 if isinstance(self.action_space, spaces.Box) else None,
            input_names=input_names,
            output_names=tuple(get_channel_names("action", self.env.action_space, one_hot=False)),
        )

    def reset(self, **arguments: Any) -> tuple[np.ndarray, dict[str, Any]]:
        observation, info = self.env.reset(**arguments)
        return self.flatten(observation), info

    def step(self, action: np.ndarray) -> Any:
        outputs = np.asarray(action)
        if outputs.size != self._action_decoder.output_count:
            raise InputError(f"action = {action!r:.60}: should be {self._action_decoder.output_count} numbers")
        outputs = outputs.astype(np.float32 if outputs.dtype == np.float32 else float).reshape(-1, 1)
        observation, *step_results = self.env.step(self._action_decoder.decode_actions(outputs)[0])
        return self.flatten(observation), *step_results

    def flatten(self, observation: Any) -> np.ndarray:
        """Return the wrapped environment's `observation` as a new float64 array of inputs."""
        return np.array(self.encode_observation(observation), np.float64)


def create_controller_view(spec: EnvSpec, **arguments: Any) -> ControllerView:
    """Return a `ControllerView` of the environment `spec`, created with `arguments`. Close the env on failure."""
    with seed_global_rngs(0):
        env = gym.make(spec, disable_env_checker=True, **arguments)
    with contextlib.ExitStack() as stack:
        stack.callback(env.close)
        view = ControllerView(env)
        stack.pop_all()
    return view


def _infer_input_range(bounds: Interval, values: np.ndarray) -> Interval:
    """Return `bounds` with infinite ends replaced by the extremes of `values`, as a non-empty interval.

    If `values` has both signs, the range is made symmetric, so that scaling preserves 0.
    """
    minimum, maximum = values.min(), values.max()
    if minimum < 0 < maximum:
        maximum = max(maximum, -minimum)
        minimum = -maximum
    low = bounds[0] if bounds[0] > -INFINITY_THRESHOLD else minimum
    high = bounds[1] if bounds[1] < INFINITY_THRESHOLD else maximum
    low, high = np.clip([low, high], -INFINITY_THRESHOLD / 4, INFINITY_THRESHOLD / 4).tolist()
    if low < high:
        return low, high
    margin = abs(low) or 1
    return low - margin, low + margin

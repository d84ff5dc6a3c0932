"""Conversion between Gymnasium spaces and a controller's flat inputs and outputs."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

from brinkbot._jit.decorators import jit
from brinkbot.core.channels import Interval

DEFAULT_BOUND = 3.0  # The magnitude that replaces an infinite bound.
INFINITY_THRESHOLD = 1e30  # A bound of greater magnitude counts as infinite.

ObservationEncoder = Callable[[Any], np.ndarray]


class ActionDecoder:
    """A decoder from the outputs of `episode_count` episodes to actions of `space`. `output_sums` sums the outputs."""

    def __init__(self, space: Any, episode_count: int) -> None:
        self._dtype = space.dtype
        self._is_scalar_box = isinstance(space, spaces.Box) and space.shape == ()
        self._decode_kernel: Callable[..., None]
        if isinstance(space, spaces.Box):
            self._decode_kernel = _decode_continuous_actions
            self._table = np.column_stack(_get_finite_bounds(space))
            self.output_count = len(self._table)
        else:
            cardinalities = _get_cardinalities(space)
            bit_widths = _get_bit_widths(cardinalities)
            self._decode_kernel = _decode_discrete_actions
            self._table = np.column_stack([bit_widths, cardinalities, _get_start_values(space)]).astype(np.int64)
            self.output_count = sum(bit_widths)
        self._needs_rounding = self._table.dtype.kind == "f" and space.dtype.kind != "f"
        self._actions = np.empty((episode_count, *space.shape), self._table.dtype)
        self.output_sums = np.zeros((self.output_count, episode_count))

    def decode_actions(self, outputs: np.ndarray) -> Any:
        """Return one action per column of `outputs`, newly allocated since an environment may keep a reference."""
        self._decode_kernel(self._table, outputs, self._actions, self.output_sums)
        actions = (self._actions.round() if self._needs_rounding else self._actions).astype(self._dtype)
        return [np.array(action) for action in actions] if self._is_scalar_box else actions


@jit
def _decode_continuous_actions(
    bounds: np.ndarray, outputs: np.ndarray, actions: np.ndarray, output_sums: np.ndarray
) -> None:
    """Map `outputs` from [−1, 1] to `actions`, linearly. `bounds` has a row (low, high) per channel."""
    one = np.float32(1)
    for episode in range(len(actions)):
        for channel in range(len(bounds)):
            low, high = bounds[channel, 0], bounds[channel, 1]
            output = min(max(outputs[channel, episode], -one), one)
            actions.flat[episode * len(bounds) + channel] = min(max(low + (high - low) * (output + one) / 2, low), high)
            output_sums[channel, episode] += outputs[channel, episode]


@jit
def _decode_discrete_actions(
    layout: np.ndarray, outputs: np.ndarray, actions: np.ndarray, output_sums: np.ndarray
) -> None:
    """Decode `outputs` as binary numbers into `actions`. Rows of `layout` are (bit width, cardinality, start)."""
    for episode in range(len(actions)):
        first_channel = 0
        for component in range(len(layout)):
            value = 0
            for bit in range(layout[component, 0]):
                value |= (outputs[first_channel + bit, episode] > 0) << bit
                output_sums[first_channel + bit, episode] += outputs[first_channel + bit, episode]
            actions.flat[episode * len(layout) + component] = layout[component, 2] + value % layout[component, 1]
            first_channel += layout[component, 0]


def create_observation_encoder(space: Any, one_hot: bool, is_nested: bool = False) -> ObservationEncoder:
    """Return a picklable function that maps an observation of `space` to a flat array, which may be shared.

    `one_hot` selects one-hot instead of binary encoding of discrete values. If `is_nested`, `space` is part of a
    Tuple or Dict, and values are cast to `space.dtype`.
    """
    if isinstance(space, spaces.Tuple | spaces.Dict):
        encoders = {key: create_observation_encoder(space[key], one_hot, True) for key in _get_subspace_keys(space)}
        return functools.partial(_encode_composite, encoders)
    if isinstance(space, spaces.Box | spaces.MultiBinary):
        return functools.partial(_encode_array, space.dtype if is_nested else None)
    component_encoders = [
        functools.partial(_encode_discrete, start, cardinality, one_hot)
        for start, cardinality in zip(
            _get_start_values(space).tolist(), _get_cardinalities(space).tolist(), strict=True
        )
    ]
    if space.shape == ():
        return component_encoders[0]
    return functools.partial(_encode_multi_discrete, dict(enumerate(component_encoders)))


def _encode_array(dtype: np.dtype | None, observation: Any) -> np.ndarray:
    return np.asarray(observation, dtype).ravel()


def _encode_composite(encoders: dict[Any, ObservationEncoder], observation: Any) -> np.ndarray:
    return np.concatenate([encode(observation[key]) for key, encode in encoders.items()])


def _encode_multi_discrete(encoders: dict[Any, ObservationEncoder], observation: Any) -> np.ndarray:
    return _encode_composite(encoders, np.ravel(observation).tolist())


def _encode_discrete(start: int, cardinality: int, one_hot: bool, observation: Any) -> np.ndarray:
    value = observation if type(observation) is int else int(np.asarray(observation).item())
    return _encode_index(value - start, cardinality, one_hot)


@functools.lru_cache(1024)
def _encode_index(index: int, cardinality: int, one_hot: bool) -> np.ndarray:
    """Encode `index` < `cardinality` as a one-hot vector if `one_hot`, otherwise as bits, least significant first."""
    if one_hot:
        return np.asarray(spaces.flatten(spaces.Discrete(cardinality), index), np.float32)
    return (index >> np.arange(_get_bit_width(cardinality)) & 1).astype(np.float32)


def iter_leaf_spaces(space: Any, path: str = "observation") -> Iterator[tuple[str, Any]]:
    """Yield each non-composite space within `space`, with a unique name that extends `path`."""
    if not isinstance(space, spaces.Tuple | spaces.Dict):
        yield path, space
        return
    for key in _get_subspace_keys(space):
        subspace_path = f"{path}_{key}" if str(key).isalnum() else f"{path}[{key!r}]"  # Brackets avoid collisions.
        yield from iter_leaf_spaces(space[key], subspace_path)


def get_input_bounds(space: Any, one_hot: bool) -> list[Interval | None]:
    """Return the bounds of each input for the leaf `space`, or `None` if binary. `one_hot` selects the encoding."""
    if isinstance(space, spaces.Box):
        lows, highs = space.low.ravel().astype(float), space.high.ravel().astype(float)
        return list(zip(lows.tolist(), highs.tolist(), strict=True))
    return [None] * (spaces.flatdim(space) if one_hot else sum(_get_bit_widths(_get_cardinalities(space))))


def get_channel_names(path: str, space: Any, one_hot: bool) -> list[str]:
    """Return the channel names of the leaf `space`, prefixed with `path`. `one_hot` selects the encoding.

    Examples are "observation_2", "observation_is_5" and "action_bit_0".
    """
    component_count = int(np.prod(space.shape))
    names = [f"{path}_{index}" for index in range(component_count)] if component_count > 1 else [path]
    if isinstance(space, spaces.Box | spaces.MultiBinary):
        return names
    cardinalities = _get_cardinalities(space)
    if one_hot:
        components = zip(names, _get_start_values(space).tolist(), cardinalities.tolist(), strict=True)
        return [f"{name}_is_{start + index}" for name, start, cardinality in components for index in range(cardinality)]
    bit_widths = _get_bit_widths(cardinalities)
    return [f"{name}_bit_{bit}" for name, width in zip(names, bit_widths, strict=True) for bit in range(width)]


def _get_subspace_keys(space: Any) -> Any:
    return space.keys() if isinstance(space, spaces.Dict) else range(len(space))


def _get_cardinalities(space: Any) -> np.ndarray:
    """Return the number of values of each component of the discrete `space`."""
    if isinstance(space, spaces.Discrete):
        return np.ravel(space.n)
    return np.ravel(space.nvec if isinstance(space, spaces.MultiDiscrete) else np.full(space.shape, 2))


def _get_start_values(space: Any) -> np.ndarray:
    """Return the minimum value of each component of the discrete `space`."""
    return np.broadcast_to(getattr(space, "start", 0), space.shape).ravel()


def _get_bit_width(cardinality: int) -> int:
    return max(1, (cardinality - 1).bit_length())


def _get_bit_widths(cardinalities: np.ndarray) -> list[int]:
    return [_get_bit_width(cardinality) for cardinality in cardinalities.tolist()]


def _get_finite_bounds(box: spaces.Box) -> tuple[np.ndarray, np.ndarray]:
    """Return the flattened bounds of `box`. An infinite bound is set `DEFAULT_BOUND` beyond 0 and the other bound."""
    low, high = box.low.ravel().astype(float), box.high.ravel().astype(float)
    low = np.where(low < -INFINITY_THRESHOLD, np.minimum(0, high) - DEFAULT_BOUND, low)
    high = np.where(np.isinf(high) | (high > INFINITY_THRESHOLD), np.maximum(0, low) + DEFAULT_BOUND, high)
    return low, high

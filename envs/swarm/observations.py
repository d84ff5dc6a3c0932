"""Encoding of a robot's sensor readings and its task's inputs as observations."""

from typing import NamedTuple

import numpy as np

from brinkbot._jit.decorators import jit_inline
from brinkbot._simd.vectors import load_lanes, load_vector, movemask, store_vector, where
from brinkbot.envs.swarm.state import SwarmState
from brinkbot.robots.phases import Chunk, Phase, get_flat_bounds, select_chunk
from brinkbot.robots.state import get_word_offset

VECTOR_WIDTH = 8  # `SwarmState.observations` has this many padding channels.
_ONE = np.float32(1)
# How an `InputSource` is encoded
_RAW_READINGS, _THRESHOLDED_READINGS, _TASK_BITS = range(3)
_SOURCE = np.dtype(
    [(name, np.int64) for name in ("encoding", "first_word", "reading_count", "first_channel", "stop_channel")],
    align=True,
)


class InputSource(NamedTuple):
    """The origin of a contiguous range of input channels."""

    name: str  # A field of the robot, or `TASK_BITS.name`
    is_raw: bool  # Whether the channels hold readings instead of thresholded bits


class InputGroup(NamedTuple):
    """The channels of one `InputSource`."""

    channels: range
    readings_per_channel: int = 1  # A bit is set if any of this many consecutive readings exceeds the threshold.
    min_value: float = 0.0
    max_value: float = 1.0


TASK_BITS = InputSource("own", is_raw=False)  # The name is the stored prefix of unnamed task inputs.
InputLayout = dict[InputSource, InputGroup]  # In channel order


def count_channels(layout: InputLayout) -> int:
    return sum(len(group.channels) for group in layout.values())


class _Encoder(NamedTuple):
    robots: np.ndarray  # [arena, robot]
    robot_words: np.ndarray  # [arena, word]: the same memory as float32, for access to any sensor's readings
    observations: np.ndarray
    threshold: float
    sources: np.ndarray  # `_SOURCE` records, in channel order
    reading_masks: np.ndarray  # [channel]: one bit for each reading that sets the channel


def create_encoding_phase(layout: InputLayout, threshold: float, state: SwarmState) -> Phase:
    """Return the phase that writes `state.observations` in `layout`, with bits for readings above `threshold`."""
    robots = state.sensed_robots
    sources: list[tuple[int, ...]] = []
    masks = []
    for source, (channels, size, *_) in layout.items():
        if source == TASK_BITS:
            encoding, first_word = _TASK_BITS, 0
        else:
            encoding = _RAW_READINGS if source.is_raw else _THRESHOLDED_READINGS
            first_word = get_word_offset(robots, source.name)
        start = channels.start
        if encoding == _RAW_READINGS and sources and sources[-1][0] == encoding and sum(sources[-1][1:3]) == first_word:
            _, first_word, _, start, _ = sources.pop()  # Adjacent fields are copied together.
        if channels:
            sources.append((encoding, first_word, size * (channels.stop - start), start, channels.stop))
        masks += [(1 << size) - 1 << size * index for index in range(len(channels))]
    reading_masks = np.array(masks + [0] * VECTOR_WIDTH, np.uint64)
    words = robots.view(np.float32)
    encoder = _Encoder(robots, words, state.observations, threshold, np.array(sources, _SOURCE), reading_masks)
    return Phase(_encode_observations, encoder)


@jit_inline
def _encode_observations(encoder: _Encoder, chunk: Chunk) -> None:
    """Write the observations. A source's last vector overflows into later channels. This is a per-robot phase."""
    robots, words, observations = select_chunk(encoder.robots, chunk), encoder.robot_words, encoder.observations
    first_index = get_flat_bounds(chunk, encoder.robots.shape[1])[0]
    for source in encoder.sources:
        encoding, reading_count = source.encoding, source.reading_count
        first_channel, stop_channel = source.first_channel, source.stop_channel
        word = first_index * (robots.itemsize // 4) + source.first_word
        row = first_index * observations.shape[2]
        for robot in robots:
            if encoding == _RAW_READINGS:
                for offset in range(0, reading_count, VECTOR_WIDTH):
                    store_vector(observations, row + first_channel + offset, load_vector(words, word + offset))
            else:
                bits = robot.task_bits
                if encoding == _THRESHOLDED_READINGS:
                    bits = _threshold_readings(words, word, reading_count, encoder.threshold)
                for channel in range(first_channel, stop_channel, VECTOR_WIDTH):
                    is_set = load_lanes(encoder.reading_masks, channel, VECTOR_WIDTH) & bits > 0
                    store_vector(observations, row + channel, where(is_set, _ONE, 0))
            word += robots.itemsize // 4
            row += observations.shape[2]


@jit_inline
def _threshold_readings(words: np.ndarray, start: int, count: int, threshold: float) -> int:
    """Return one bit for each of at least `count` of `words` from `start`, set if the word exceeds `threshold`."""
    bits = 0
    for offset in range(0, count, VECTOR_WIDTH):
        bits |= movemask(load_vector(words, start + offset) > threshold) << offset
    return bits

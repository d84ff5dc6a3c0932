"""Conversion between real channels and the sensor and actuator bits of a Boolean network.

The span of a real input is quantized into equal levels, with one bit per threshold, which is 1 above that threshold. A
real output is linear in the number of its bits that are 1, from −`bound` for none to `bound` for all.
"""

from typing import NamedTuple

import numpy as np

from brinkbot._jit.decorators import jit, jit_inline
from brinkbot._simd.vectors import Vector, create_zero_vector, load_lanes_like, reinterpret, store_vector, where
from brinkbot.core.channels import Channels

EPISODE_LANES = 16  # The SIMD width of `encode_inputs` and `decode_outputs`. Their columns are padded to a multiple.


class ThermometerCode(NamedTuple):
    """The mapping of input channels to sensor bits, and of actuator bits to output values."""

    input_channels: np.ndarray  # [sensor]: the input that it reads
    thresholds: np.ndarray  # [sensor]
    output_values: np.ndarray  # [popcount]: the value of an output by the number of its bits that are 1


def create_thermometer_code(channels: Channels, level_count: int) -> ThermometerCode:
    """Return the code with `level_count` levels per real channel of `channels`, and one bit per binary channel."""
    channel_thresholds = [
        np.linspace(*span, level_count + 1)[1:-1] if span else [0.0] for span in channels.scaled_spans
    ]
    exact = np.concatenate([[], *channel_thresholds])
    # Round down to float32, so that a float32 input exceeds the rounded threshold only if it exceeds the exact one.
    rounded = exact.astype(np.float32)
    thresholds = np.where(rounded > exact, np.nextafter(rounded, -np.inf), exact)
    bits_per_output = level_count if channels.bound else 1
    low, high = (-channels.bound, channels.bound) if channels.bound else (0, 1)
    output_values = low + (high - low) * np.arange(bits_per_output + 1) / bits_per_output
    input_channels = np.arange(channels.inputs).repeat(list(map(len, channel_thresholds)))
    return ThermometerCode(input_channels, thresholds.astype(np.float32), output_values.astype(np.float32))


def infer_level_count(channels: Channels, sensor_count: int, actuator_count: int) -> int | None:
    """Return the `levels` that give `sensor_count` and `actuator_count`, or `None` if all `channels` are binary."""
    if channels.bound:
        return actuator_count // channels.outputs
    real_input_count = sum(span is not None for span in channels.scaled_spans)
    return (sensor_count - channels.inputs) // real_input_count + 2 if real_input_count else None


@jit
def encode_inputs(code: ThermometerCode, inputs: np.ndarray, io_words: np.ndarray) -> None:
    """Encode `inputs` [channel, column] as sensor bits: the low 32 in `io_words[0]`, and the high in `io_words[1]`."""
    for first_column in range(0, inputs.shape[1], EPISODE_LANES):
        encode_columns(code, inputs, io_words, first_column, create_zero_vector(EPISODE_LANES))


@jit_inline
def encode_columns(
    code: ThermometerCode, inputs: np.ndarray, io_words: np.ndarray, first_column: int, zeros: Vector
) -> None:
    """Apply `encode_inputs` to one column for each lane of `zeros`, from `first_column`."""
    column_count = inputs.shape[1]
    for word in range(2):
        bits = zeros
        for sensor in range(32 * word, min(len(code.input_channels), 32 * word + 32)):
            values = load_lanes_like(inputs, code.input_channels[sensor] * column_count + first_column, zeros)
            bits = where(values > code.thresholds[sensor], bits | 1 << (sensor & 31), bits)
        store_vector(io_words, word * column_count + first_column, bits)


@jit_inline
def get_sensor_bitmask(io_words: np.ndarray, column: int) -> int:
    """Return the sensor bits in `column` of `io_words` as one integer."""
    return np.int64(io_words[0, column]) | np.int64(io_words[1, column]) << 32  # type: ignore[return-value]


@jit
def decode_outputs(code: ThermometerCode, io_words: np.ndarray, outputs: np.ndarray) -> None:
    """Decode the actuator bits in `io_words[2]` into `outputs` [channel, column]."""
    for first_column in range(0, outputs.shape[1], EPISODE_LANES):
        decode_columns(code, io_words, outputs, first_column, create_zero_vector(EPISODE_LANES))


@jit_inline
def decode_columns(
    code: ThermometerCode, io_words: np.ndarray, outputs: np.ndarray, first_column: int, zeros: Vector
) -> None:
    """Apply `decode_outputs` to one column for each lane of `zeros`, from `first_column`."""
    column_count = outputs.shape[1]
    bits_per_output = len(code.output_values) - 1
    actuator_bits = load_lanes_like(io_words, 2 * column_count + first_column, zeros)
    for channel in range(len(outputs)):
        popcounts, values = zeros, reinterpret(zeros) + code.output_values[0]
        for _ in range(bits_per_output):
            popcounts = popcounts + (actuator_bits & 1)
            actuator_bits = actuator_bits >> 1
        for count in range(1, bits_per_output + 1):
            values = where(popcounts == count, code.output_values[count], values)
        store_vector(outputs, channel * column_count + first_column, values)

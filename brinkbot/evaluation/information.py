"""Information-theoretic metrics, in bits, of robots' sensor and motor symbols. Each series is an array [robot, step].

These are plug-in estimates. With an epoch's 800 steps, they are biased upwards for robots with many distinct symbols.
"""

import numpy as np

from brinkbot._jit.decorators import jit
from brinkbot.core.channels import Channels
from brinkbot.core.portable_math import log2_array
from brinkbot.core.rng import splitmix64

METRIC_NAMES = ("sensor_entropy", "predictive_information", "transfer_entropy")
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def compute_entropy(*series: np.ndarray) -> np.ndarray:
    """Return the joint Shannon entropy of `series`, per row."""
    hashes: np.ndarray = np.zeros(series[0].shape, np.uint64)  # The hash of each step's tuple of symbols
    for symbols in series:
        hashes = (hashes ^ hashes >> np.uint64(32)) * _HASH_MULTIPLIER
        hashes = (hashes ^ hashes >> np.uint64(32)) * _HASH_MULTIPLIER + symbols.astype(np.uint64)
    hashes.sort()
    row_count, step_count = hashes.shape
    is_run_start = np.ones(hashes.shape, np.bool_)
    is_run_start[:, 1:] = hashes[:, 1:] != hashes[:, :-1]
    run_starts = np.flatnonzero(is_run_start)
    probabilities = np.diff(run_starts, append=hashes.size) / step_count
    return np.bincount(run_starts // step_count, -probabilities * log2_array(probabilities), row_count)


def compute_predictive_information(sensors: np.ndarray) -> np.ndarray:
    """Return the mutual information between consecutive steps of `sensors`, per row."""
    current, following = sensors[:, :-1], sensors[:, 1:]
    return compute_entropy(current) + compute_entropy(following) - compute_entropy(current, following)


def compute_transfer_entropy(sensors: np.ndarray, motors: np.ndarray) -> np.ndarray:
    """Return the mutual information of `sensors` and `motors` in the same step, given the previous `motors`."""
    reading, previous_action, action = sensors[:, 1:], motors[:, :-1], motors[:, 1:]
    return (
        compute_entropy(action, previous_action)
        - compute_entropy(previous_action)
        - compute_entropy(action, previous_action, reading)
        + compute_entropy(previous_action, reading)
    )


def compute_information_metrics(sensors: np.ndarray, motors: np.ndarray) -> np.ndarray:
    """Return the metrics [metric, robot] of `sensors` and `motors`, in the order of `METRIC_NAMES`."""
    metrics = [
        compute_entropy(sensors),
        compute_predictive_information(sensors),
        compute_transfer_entropy(sensors, motors),
    ]
    return np.array(metrics).clip(min=0)


def compute_trajectory_metrics(trajectory: np.ndarray, channels: Channels) -> np.ndarray:
    """Return the metrics [metric, robot] of `trajectory` [step, channel, robot].

    A real value is binarized at the midpoint of its interval in `channels`.
    """
    thresholds = [sum(span) / 2 if span else 0 for span in channels.scaled_spans] + [0] * channels.outputs
    symbols = np.zeros((2, trajectory.shape[2], len(trajectory)), np.uint64)
    _encode_symbols(trajectory, np.array(thresholds, np.float32), channels.inputs, symbols)
    return compute_information_metrics(*symbols)


@jit
def _encode_symbols(trajectory: np.ndarray, thresholds: np.ndarray, input_count: int, symbols: np.ndarray) -> None:
    """Pack the binarized inputs into `symbols[0]` and the outputs into `symbols[1]`. Bits beyond 64 are hashed."""
    for step, channel, robot in np.ndindex(trajectory.shape):
        series, bit = (0, channel) if channel < input_count else (1, channel - input_count)
        if trajectory[step, channel, robot] > thresholds[channel]:
            symbols[series, robot, step] ^= np.uint64(1 << bit) if bit < 64 else splitmix64(bit)

"""A counter-based random number generator with explicit state: each output is a hash of a counter.

The hash is SplitMix64's (Steele, Lea and Flood, 2014). An `RngState` is a one-element uint64 array with the counter.
"""

import hashlib
import math
from collections.abc import Iterable

import numpy as np

from brinkbot._jit.decorators import jit_allocating, jit_inline
from brinkbot._simd.vectors import Vector, to_floats
from brinkbot.core.portable_math import log, log1p, sincos_bounded

RngState = np.ndarray

_GOLDEN_GAMMA = np.uint64(0x9E3779B97F4A7C15)  # SplitMix64's counter increment: 2**64 over the golden ratio
COUNTER_INCREMENT = 0x9E3779B9  # The 32-bit equivalent of `_GOLDEN_GAMMA`, for `hash_counters`


def derive_seed(*labels: object) -> int:
    """Return a seed in [0, 2**63) that is a hash of the string forms of `labels`."""
    digest = hashlib.blake2b("\0".join(map(str, labels)).encode(), digest_size=8).digest()
    return int.from_bytes(digest) >> 1


def create_rng_states(seed: int, label: str, indices: Iterable[int]) -> np.ndarray:
    """Return one `RngState` per item of `indices`, with shape [index, 1].

    Each state depends only on `seed`, `label` and its index, so a robot's random numbers are independent of the other
    robots and of the states with other labels.
    """
    return np.array([derive_seed(seed, label, index) for index in indices], np.uint64).reshape(-1, 1)


def create_numpy_generator(rng_state: RngState) -> np.random.Generator:
    """Return a NumPy generator for Python code, seeded with the next output of `rng_state`."""
    return np.random.default_rng(split_rng(rng_state, 1)[0])


@jit_inline
def next_uint64(rng_state: RngState) -> np.uint64:
    """Advance `rng_state`, and return 64 random bits."""
    rng_state[0] += _GOLDEN_GAMMA
    return splitmix64(rng_state[0])


@jit_allocating
def split_rng(rng_state: RngState, count: int) -> np.ndarray:
    """Return `count` new states seeded from `rng_state`, with shape [count, 1]."""
    child_states = np.empty((count, 1), np.uint64)
    for child_state in child_states:
        child_state[0] = next_uint64(rng_state)
    return child_states


@jit_inline
def splitmix64(value: int | np.uint64) -> np.uint64:
    """Return the 64-bit hash of `value` under SplitMix64's finalizer."""
    bits = np.uint64(value)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@jit_inline
def hash_combine(digest: np.uint64, value: int | np.uint64) -> np.uint64:
    """Return the running hash `digest` updated with `value`."""
    bits = (digest ^ np.uint64(value)) * _GOLDEN_GAMMA
    return bits ^ (bits >> np.uint64(29))


@jit_inline
def uniform(stream: RngState) -> float:
    """Return a uniform random number in [0, 1) from `stream`, in user-defined compiled methods.

    Args:
        stream: the random number generator state that the method received. The call advances it.

    Example:
        trial.offset = 2 * brinkbot.uniform(trial.stream) - 1
    """
    return _to_unit_interval(next_uint64(stream))


@jit_inline
def hash_to_uniform(key: np.uint64, counter: int) -> float:
    """Return the uniform random number in [0, 1) at position `counter` in the sequence of `key`."""
    return _to_unit_interval(splitmix64(key + np.uint64(counter) * _GOLDEN_GAMMA))


@jit_inline
def _to_unit_interval(bits: np.uint64) -> float:
    """Convert the highest 53 of `bits` to a float in [0, 1)."""
    return float(np.int64(bits >> np.uint64(11))) * 2.0**-53


@jit_inline
def below(stream: RngState, bound: int) -> int:
    """Return a uniform random integer in [0, `bound`) from `stream`, in user-defined compiled methods.

    Args:
        stream: the random number generator state that the method received. The call advances it.
        bound: the exclusive upper bound.

    Example:
        trial.bit = brinkbot.below(trial.stream, 2)
    """
    return int(uniform(stream) * bound)


@jit_inline
def sample_normal(rng_state: RngState) -> float:
    """Return a standard normal sample from `rng_state`."""
    return transform_to_normal(uniform(rng_state), uniform(rng_state))


@jit_inline
def transform_to_normal(first_uniform: float, second_uniform: float) -> float:
    """Return the Box-Muller transform of `first_uniform` and `second_uniform`, which are in [0, 1)."""
    return math.sqrt(-2 * log(1 - first_uniform)) * sincos_bounded(2 * math.pi * second_uniform)[1]


@jit_inline
def sample_geometric(rng_state: RngState, success_probability: float) -> int:
    """Return the number of failures before the first success in Bernoulli trials with `success_probability`.

    Advances `rng_state`. Mutation operators skip this many sites, instead of sampling each site.
    """
    return sample_geometric_from_log(rng_state, log1p(-success_probability))


@jit_inline
def sample_geometric_from_log(rng_state: RngState, log_failure_probability: float) -> int:
    """Return a geometric sample from `rng_state` for a precomputed `log_failure_probability`, capped at 10**15."""
    return (
        int(min(log(1 - uniform(rng_state)) / log_failure_probability, 1e15)) if log_failure_probability < 0 else 10**15
    )


@jit_inline
def sample_without_replacement(rng_state: RngState, is_excluded: np.ndarray, samples: np.ndarray) -> None:
    """Draw distinct indices where `is_excluded` is false from `rng_state` into `samples`, and mark them excluded."""
    for position in range(len(samples)):
        index = below(rng_state, len(is_excluded))
        while is_excluded[index]:
            index = below(rng_state, len(is_excluded))
        is_excluded[index] = True
        samples[position] = index


def create_lane_counters(start: int, stop: int) -> np.ndarray:
    """Return the uint32 counters of the sequence positions [`start`, `stop`), for `sample_uniform_vector`."""
    return np.arange(start, stop, dtype=np.uint32) * np.uint32(COUNTER_INCREMENT)


@jit_inline
def sample_uniform_vector(key: np.uint64, counters: Vector) -> Vector:
    """Return the uniform random numbers in [0, 1) of `key` at `counters`, which come from `create_lane_counters`."""
    return to_floats(hash_counters(counters + np.uint32(key)) >> 8) * 2.0**-24


@jit_inline
def hash_counters(counters: Vector) -> Vector:
    """Return a 32-bit hash of each lane of `counters`. The high bits have the best statistical quality.

    `counters` should be random, or spaced by `COUNTER_INCREMENT`. The hash is Wellons's "lowbias32" up to its last
    multiplication, since SIMD multiplication is fast only for 32-bit lanes.
    """
    bits = (counters ^ (counters >> 16)) * 0x7FEB352D
    return (bits ^ (bits >> 15)) * 0x846CA68B

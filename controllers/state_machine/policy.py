"""The compiled step of a machine, on the inputs of the reference model RM1.2.

A state's transitions are one distribution over the next state for each floor colour and neighbour count, so a step
needs one random number. `codegen` traces the functions that `act` calls, so exports have the same rounding.
"""

from math import sqrt
from typing import Any, NamedTuple

import numpy as np

from brinkbot._jit.decorators import jit_inline, to_index, to_int
from brinkbot.controllers.state_machine.machine import MAX_STATES
from brinkbot.core.channels import Channels
from brinkbot.core.portable_math import LN2
from brinkbot.core.rng import COUNTER_INCREMENT, RngState

# Each vector has four inputs: the positive parts of its projections on 45°, 135°, 225° and 315°.
PROXIMITY, LIGHT, FLOOR, DENSITY, NEIGHBORS = 0, 4, 8, 9, 10  # The index of each reading's first input
VECTOR_INPUT_COUNT = 4
_INPUT_NAMES = (
    *(f"{name}_vector_{index}" for name in ("proximity", "light") for index in range(VECTOR_INPUT_COUNT)),
    "floor_0",
    "neighbor_density",
    *(f"neighbor_vector_{index}" for index in range(VECTOR_INPUT_COUNT)),
    "bias",
)
CHANNELS = Channels(
    inputs=len(_INPUT_NAMES),
    outputs=2,
    spans=((0, 1),) * len(_INPUT_NAMES),
    bound=1,
    input_names=_INPUT_NAMES,
    output_names=("left", "right"),
)

FLOOR_COLOR_COUNT = 3  # Black, grey and white, as in `Condition`
NEIGHBOR_COUNTS = 18  # In float32, the density tanh(n / 2) doesn't resolve greater n.
RANDOM_BITS = 24
MIN_SQUARED_LENGTH = np.float32(2 * 0.1 * 0.1)  # A length of 0.1, at the scale of `_read_vector`
SPEED = 3  # The last column of `gains`

# Indices into `memory`
STATE = 0  # The state whose behaviour computed the current outputs
NEXT_STATE = 1
WAS_ACTIVE = 2  # 1 if `NEXT_STATE` has run since the machine entered it
SPIN_STEPS = 3  # The remaining steps of the exploration's spin
SPIN_DIRECTION = 4  # The left wheel's command during that spin
MEMORY_SIZE = 5

_ZERO, _ONE = np.float32(0), np.float32(1)
_ONE_BITS = int(_ONE.view(np.int32))
_MIN_COMPLEMENT = np.float32(2.0**-24)  # 1 minus the greatest float32 below 1
_LOG_FACTOR, _LOG_OFFSET = round(LN2 * 2**9), round(0.94 * 2**16)  # Fixed-point numbers for `_count_neighbors`


class MachineArrays(NamedTuple):
    """The arrays of a machine. `encoding` derives the others from `genes`."""

    genes: np.ndarray  # [state, gene]
    gains: np.ndarray  # [state, 4]: the factors of the proximity, light and neighbour vectors, and the speed
    spin_limits: np.ndarray  # [state]: `rwm` for exploration, and otherwise 0
    # [(state, floor colour, neighbour count), k]: the probability that the next state is at most k, in `RANDOM_BITS`
    thresholds: np.ndarray

    def act(self, memory: np.ndarray, inputs: np.ndarray, outputs: np.ndarray, stream: RngState) -> None:
        # As in exports, the generator's counter is the high half of `stream`, and each step consumes two values.
        stream[0] += np.uint64(2 * COUNTER_INCREMENT) << np.uint64(32)
        counter = to_int(stream[0] >> np.uint64(32))
        state = to_index(to_int(memory[NEXT_STATE]) & MAX_STATES - 1)  # `memory` may come from a user's JSON.
        if memory[SPIN_STEPS] > 0:
            outputs[0], outputs[1] = memory[SPIN_DIRECTION], -memory[SPIN_DIRECTION]
            memory[SPIN_STEPS] -= _ONE
        else:
            outputs[0] = outputs[1] = self.gains[state, SPEED]
            if self.spin_limits[state]:
                if compute_obstacle_strength(inputs) >= MIN_SQUARED_LENGTH:
                    memory[SPIN_STEPS] = sample_spin_steps(self.spin_limits[state], counter)
                    memory[SPIN_DIRECTION] = get_spin_direction(inputs)
            elif self.gains[state, SPEED]:
                inner_wheel, command = compute_steering(self.gains, state, inputs)
                outputs[to_index(inner_wheel)] = command
        memory[STATE] = state
        if memory[WAS_ACTIVE] == 0:
            memory[WAS_ACTIVE] = 1
            return
        next_state = sample_next_state(self.thresholds, to_int(state), inputs, counter)
        if next_state != state:
            memory[NEXT_STATE] = next_state
            memory[WAS_ACTIVE] = memory[SPIN_STEPS] = 0


@jit_inline
def compute_steering(gains: Any, state: Any, inputs: Any) -> tuple[Any, Any]:
    """Return the index of the inner wheel and its command, to follow the sum of the vectors weighted by `gains`."""
    proximity_x, proximity_y = _read_vector(inputs, PROXIMITY)
    light_x, light_y = _read_vector(inputs, LIGHT)
    neighbor_x, neighbor_y = _read_vector(inputs, NEIGHBORS)
    x = gains[state, 0] * proximity_x + gains[state, 1] * light_x + gains[state, 2] * neighbor_x
    y = gains[state, 0] * proximity_y + gains[state, 1] * light_y + gains[state, 2] * neighbor_y
    squared_length = x * x + y * y
    cosine = x / sqrt(max(squared_length, MIN_SQUARED_LENGTH))
    return select(y > _ZERO, 0, 1), select(squared_length < MIN_SQUARED_LENGTH, _ONE, cosine)


@jit_inline
def compute_obstacle_strength(inputs: Any) -> Any:
    """Return the squared length of the proximity vector if it points ahead, within ±90°, and otherwise 0."""
    x, y = _read_vector(inputs, PROXIMITY)
    return select(x < _ZERO, _ZERO, x * x + y * y)


@jit_inline
def get_spin_direction(inputs: Any) -> Any:
    """Return the left wheel's command for a spin away from the proximity vector."""
    _, y = _read_vector(inputs, PROXIMITY)
    return select(y < _ZERO, -_ONE, _ONE)


@jit_inline
def sample_spin_steps(spin_limit: Any, counter: Any) -> Any:
    """Return max(1, ⌊U(0, `spin_limit`)⌋)."""
    step_count = (hash_counter(counter + COUNTER_INCREMENT) >> 32 - RANDOM_BITS) * spin_limit >> RANDOM_BITS
    return select(step_count > 0, step_count, 1)


@jit_inline
def sample_next_state(thresholds: Any, state: Any, inputs: Any, counter: Any) -> Any:
    """Return the state after `state`, by inverse transform sampling from its row of `thresholds`."""
    floor_color = select(inputs[FLOOR] > _ZERO, 1, 0) + select(inputs[FLOOR] < _ONE, 0, 1)
    row = to_index((state * FLOOR_COLOR_COUNT + floor_color) * NEIGHBOR_COUNTS + _count_neighbors(inputs[DENSITY]))
    sample = hash_counter(counter) >> 32 - RANDOM_BITS
    next_state = 0
    for index in range(MAX_STATES - 1):
        next_state += select(sample < thresholds[row, index], 0, 1)
    return next_state


@jit_inline
def _count_neighbors(density: Any) -> Any:
    """Return the integer n below `NEIGHBOR_COUNTS` for which `density` is tanh(n / 2).

    It is ⌊0.94 − log(1 − `density`)⌋, as log(2 / (1 − `density`)) = log(1 + eⁿ). A float's bit pattern approximates its
    logarithm closely enough, in units of 2⁻²³ log(2).
    """
    complement = min(max(_ONE - density, _MIN_COMPLEMENT), _ONE)
    return (_ONE_BITS - get_float_bits(complement) >> 16) * _LOG_FACTOR + _LOG_OFFSET >> 16


@jit_inline
def _read_vector(inputs: Any, offset: int) -> tuple[Any, Any]:
    """Return √2 times the vector whose four inputs start at `offset`, with x forward and y to the left."""
    along_45, along_135 = inputs[offset] - inputs[offset + 2], inputs[offset + 1] - inputs[offset + 3]
    return along_45 - along_135, along_45 + along_135


@jit_inline
def get_float_bits(value: Any) -> int:
    """Return the bit pattern of the float32 `value`."""
    return to_int(np.float32(value).view(np.int32))


@jit_inline
def hash_counter(counter: int) -> int:
    """Return `hash_counters` of the low 32 bits of the scalar `counter`."""
    bits = counter & 0xFFFFFFFF
    bits = (bits ^ bits >> 16) * 0x7FEB352D & 0xFFFFFFFF
    return (bits ^ bits >> 15) * 0x846CA68B & 0xFFFFFFFF


@jit_inline
def select(condition: Any, if_true: Any, if_false: Any) -> Any:
    """Return `if_true if condition else if_false`, as a call that `codegen` can replace."""
    return if_true if condition else if_false

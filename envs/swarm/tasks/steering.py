"""Steering from sensor bits, for reference policies."""

import numpy as np

from brinkbot._jit.decorators import jit_inline
from brinkbot.core.portable_math import sincos
from brinkbot.robots.sensors.base import SECTOR_COUNT

STRAIGHT, LEFT, RIGHT, STOP = range(4)  # Directions
_SECTOR_ANGLES = np.radians((np.arange(SECTOR_COUNT) + 0.5) * 360 / SECTOR_COUNT)
_SECTOR_SINES, _SECTOR_COSINES = np.array([sincos(angle) for angle in _SECTOR_ANGLES]).T.copy()


@jit_inline
def write_wheel_commands(outputs: np.ndarray, direction: float) -> None:
    """Write the binary wheel commands for `direction` to `outputs`."""
    outputs[0] = (direction == STRAIGHT) | (direction == RIGHT)
    outputs[1] = (direction == STRAIGHT) | (direction == LEFT)


@jit_inline
def avoid_obstacles(memory: np.ndarray, inputs: np.ndarray, outputs: np.ndarray, direction: int) -> None:
    """Write to `outputs` a turn away from an obstacle in the front sectors, or otherwise a move in `direction`.

    `inputs` must start with the 8 proximity bits. `memory[0]` holds the direction of the current turn, or 0.
    """
    is_blocked = inputs[0] + inputs[7] > 0
    memory[0] = is_blocked * (memory[0] or (RIGHT if inputs[0] + inputs[1] > inputs[7] + inputs[6] else LEFT))
    write_wheel_commands(outputs, memory[0] or direction)


@jit_inline
def compute_steering_direction(sector_bits: np.ndarray) -> int:
    """Return the direction of the vector sum of the set sectors in `sector_bits[:8]`, or `STOP` for a sum near 0."""
    return compute_vector_direction(*sum_sector_directions(sector_bits))


@jit_inline
def sum_sector_directions(sector_bits: np.ndarray) -> tuple[float, float]:
    """Return the forward and leftward components of the vector sum of the set sectors in `sector_bits[:8]`."""
    forward = leftward = 0.0
    for sector in range(SECTOR_COUNT):
        forward += sector_bits[sector] * _SECTOR_COSINES[sector]
        leftward += sector_bits[sector] * _SECTOR_SINES[sector]
    return forward, leftward


@jit_inline
def compute_vector_direction(forward: float, leftward: float) -> int:
    """Return the direction of the vector (`forward`, `leftward`), or `STOP` for a vector near 0."""
    if abs(forward) + abs(leftward) < 0.1:
        return STOP
    if abs(leftward) < 0.3 * forward:
        return STRAIGHT
    return LEFT if leftward > 0 else RIGHT

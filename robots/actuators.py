"""The motor model, which converts commands to wheel speeds. A robot's `fault_seed` selects its faulty wheel."""

from typing import NamedTuple

import numpy as np

from brinkbot._jit.decorators import Record, jit_inline
from brinkbot.core.rng import hash_to_uniform, next_uint64, transform_to_normal, uniform
from brinkbot.robots.phases import Chunk, get_flat_bounds, select_chunk

_SLOW_WHEEL_GAIN = 0.5


class Motors(NamedTuple):
    """The parameters of the motor model, and the robots that it drives."""

    robots: np.ndarray  # [arena, robot]
    speed: float  # In m/s, for a command of 1
    max_speed: float
    noise: float  # The standard deviation of the multiplicative noise on each wheel's speed
    samples: np.ndarray  # [2, flat robot index × wheel]: scratch memory for the noise


def create_motors(robots: np.ndarray, speed: float, max_speed: float, noise: float) -> Motors:
    return Motors(robots, speed, max_speed, noise, np.zeros((2, 2 * robots.size if noise else 0)))


@jit_inline
def get_wheel_gains(dead_wheels: int, slow_wheels: int, robot: Record) -> tuple[float, float]:
    """Return the (left, right) speed factors of `robot`, if `dead_wheels` are dead and `slow_wheels` others slow."""
    first_gain = 0.0 if dead_wheels > 0 else _SLOW_WHEEL_GAIN if slow_wheels > 0 else 1.0
    second_gain = 0.0 if dead_wheels > 1 else _SLOW_WHEEL_GAIN if dead_wheels + slow_wheels > 1 else 1.0
    return (first_gain, second_gain) if hash_to_uniform(robot.fault_seed, 0) < 0.5 else (second_gain, first_gain)


@jit_inline
def drive_wheels(motors: Motors, chunk: Chunk) -> None:
    """Set the wheel speeds from the commands, and draw the step's key for sensor noise. This is a per-robot phase."""
    robots, first_wheel = select_chunk(motors.robots, chunk), 2 * get_flat_bounds(chunk, motors.robots.shape[1])[0]
    if motors.noise:
        _sample_noise(robots, motors.samples[0, first_wheel:], motors.samples[1, first_wheel:])
    for index, robot in enumerate(robots):
        left, right = motors.speed * robot.left * robot.left_gain, motors.speed * robot.right * robot.right_gain
        if motors.noise:
            left *= 1 + motors.noise * motors.samples[0, first_wheel + 2 * index]
            right *= 1 + motors.noise * motors.samples[0, first_wheel + 2 * index + 1]
            left = min(max(left, -motors.max_speed), motors.max_speed)
            right = min(max(right, -motors.max_speed), motors.max_speed)
        robot.left_speed, robot.right_speed = left, right
        robot.step_noise_key = next_uint64(robot.rng_state)


@jit_inline
def _sample_noise(robots: np.ndarray, samples: np.ndarray, scratch: np.ndarray) -> None:
    """Write a normal sample per wheel of `robots` to `samples`. The transform has its own loop, which is vectorised."""
    for index, robot in enumerate(robots):
        for wheel in (2 * index, 2 * index + 1):
            samples[wheel], scratch[wheel] = uniform(robot.rng_state), uniform(robot.rng_state)
    for wheel in range(2 * len(robots)):
        samples[wheel] = transform_to_normal(samples[wheel], scratch[wheel])

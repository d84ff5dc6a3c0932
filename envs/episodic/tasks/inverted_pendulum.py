"""Inverted pendulum: balance a pole on a cart, with the dynamics of Gymnasium's CartPole.

Inputs: the cart's position and velocity, and the pole's angle and angular velocity.
Output: the force to the right, as a fraction of 10 N. The binary variant has two outputs, which push left and right.
Reward: 1 per step.
"""

import dataclasses
import math
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from brinkbot._jit.decorators import Record
from brinkbot.core.rng import uniform
from brinkbot.envs.episodic.tasks.base import LEFT, RIGHT, TrialTask, create_exponential_weighting, encode_action
from brinkbot.robots.collision.geometry import sincos_taylor

_GRAVITY = 9.8  # m/s²
_CART_MASS = 1.0  # kg
_POLE_MASS = 0.1  # kg
_POLE_HALF_LENGTH = 0.5  # m
_MAX_FORCE = 10.0  # N
_TIMESTEP = 0.02  # s
_MAX_POSITION = 2.4  # m
_MAX_ANGLE = math.radians(12)


class InvertedPendulum(NamedTuple):
    inputs: int = 4
    outputs: int = 1

    def set_up(self, trial: Record, seed: int) -> None:
        for index in range(4):
            trial.state[index] = 0.1 * uniform(trial.stream) - 0.05

    def sense(self, trial: Record, inputs: np.ndarray) -> None:
        for index in range(4):
            inputs[index] = trial.state[index]

    def respond(self, trial: Record, outputs: np.ndarray) -> float:
        """Integrate `trial.state` over one explicit Euler step under the force in `outputs`, and return the reward."""
        control = 1.0 * (outputs[1] > 0) - (outputs[0] > 0) if self.outputs == 2 else min(max(outputs[0], -1.0), 1.0)
        position, velocity, angle, angular_velocity = trial.state
        cos, sin = sincos_taylor(angle)
        total_mass = _CART_MASS + _POLE_MASS
        centrifugal_force = _POLE_MASS * _POLE_HALF_LENGTH * angular_velocity * angular_velocity * sin
        force_per_mass = (_MAX_FORCE * control + centrifugal_force) / total_mass
        effective_length = _POLE_HALF_LENGTH * (4 / 3 - _POLE_MASS / total_mass * cos * cos)
        angular_acceleration = (_GRAVITY * sin - cos * force_per_mass) / effective_length
        acceleration = force_per_mass - _POLE_MASS * _POLE_HALF_LENGTH / total_mass * angular_acceleration * cos
        trial.state[0] = position + _TIMESTEP * velocity
        trial.state[1] = velocity + _TIMESTEP * acceleration
        trial.state[2] = angle + _TIMESTEP * angular_velocity
        trial.state[3] = angular_velocity + _TIMESTEP * angular_acceleration
        trial.done = (abs(trial.state[0]) > _MAX_POSITION) | (abs(trial.state[2]) > _MAX_ANGLE)
        return 1.0

    def measure(self, trial: Record, values: np.ndarray) -> None:
        """Write the absolute final cart position (m) and pole angle (rad) of `trial` to `values`."""
        values[0] = abs(trial.state[0])
        values[1] = abs(trial.state[2])

    def reference(self, memory: np.ndarray, inputs: np.ndarray, outputs: np.ndarray) -> None:
        """Write linear state feedback on `inputs` to `outputs`. The binary variant uses only the feedback's sign."""
        control = 0.1 * inputs[0] + 0.3 * inputs[1] + 5 * inputs[2] + inputs[3]
        if self.outputs == 2:
            encode_action(outputs, RIGHT if control > 0 else LEFT)
        else:
            outputs[0] = control


def _render_state(trial: np.void) -> Image.Image:
    position, _, angle, _ = trial["state"]
    image = Image.new("RGB", (480, 240), "white")
    canvas = ImageDraw.Draw(image)
    cart_x = 240 + 100 * position  # 100 pixels per metre
    canvas.line([(0, 200), (480, 200)], "gray")
    canvas.rectangle([cart_x - 25, 180, cart_x + 25, 200], "black")
    cos, sin = sincos_taylor(angle)
    canvas.line([(cart_x, 180), (cart_x + 100 * sin, 180 - 100 * cos)], "peru", 7)
    return image


_CONTINUOUS_TASK = TrialTask(
    InvertedPendulum(),
    [("state", np.float64, (4,))],
    steps=100,
    updates=8,
    trials=10,
    summed=10,
    input_bounds=(4.8, 50, 2 * _MAX_ANGLE, 50),
    input_spans=(_MAX_POSITION, 2, _MAX_ANGLE, 2),
    output_bound=1.0,
    measures=("final_offset", "final_lean"),
    log_weights=create_exponential_weighting(30),
    picture=_render_state,
    input_names=("position", "speed", "angle", "angular_speed"),
    output_names=("force",),
)
_BINARY_TASK = dataclasses.replace(
    _CONTINUOUS_TASK, rules=InvertedPendulum(outputs=2), output_bound=None, output_names=("left", "right")
)
TASK = dataclasses.replace(_CONTINUOUS_TASK, binary=_BINARY_TASK)

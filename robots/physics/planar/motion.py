"""Time integration for the planar engine: the unconstrained motion of differential-drive discs."""

import math

import numpy as np

from brinkbot._jit.decorators import Record, jit_inline
from brinkbot._simd.records import RECORD_VECTOR_WIDTH, gather_records
from brinkbot._simd.vectors import Vector
from brinkbot.robots.collision.geometry import from_local_frame, sincos_taylor
from brinkbot.robots.model import ACTUATION_DELAY, CONTROL_TIMESTEP
from brinkbot.robots.phases import Chunk, select_chunk
from brinkbot.robots.physics.planar.state import HALF_TIMESTEP, BodyParams, PlanarState

MAX_PUSHED_SPEED_RATIO = 1.3  # The speed of a robot that is pushed out between others, relative to the fastest driver


@jit_inline
def integrate_free_motion(state: PlanarState, chunk: Chunk) -> None:
    """Update the headings and velocities, and set the unconstrained displacements. This is a per-robot phase."""
    robots, bodies = select_chunk(state.robots, chunk), select_chunk(state.bodies, chunk)
    for robot in robots:
        if not robot.has_velocity:
            _, robot.vx, robot.vy, robot.angular_velocity = _compute_commanded_velocity(state.params, robot)
            robot.has_velocity = True
    for start in range(0, len(robots), RECORD_VECTOR_WIDTH):
        _integrate_velocities(state.params, gather_records(robots, start), gather_records(bodies, start))


@jit_inline
def apply_displacements(state: PlanarState, chunk: Chunk) -> None:
    """Move the robots by their bodies' displacements. This is a per-robot phase."""
    bodies = select_chunk(state.bodies, chunk)
    for index, robot in enumerate(select_chunk(state.robots, chunk)):
        body = bodies[index]
        robot.x, robot.y = robot.x + body.dx, robot.y + body.dy
        dx, dy = robot.x - body.start_x, robot.y - body.start_y
        robot.step_distance = math.sqrt(dx * dx + dy * dy)


@jit_inline
def _compute_commanded_velocity(params: BodyParams, robot: Record) -> tuple[Vector, Vector, Vector, Vector]:
    """Return the forward speed, vx, vy and the angular velocity that result from the wheel speeds of `robot`."""
    speed = (robot.left_speed + robot.right_speed) / 2
    angular_velocity = (robot.right_speed - robot.left_speed) * (1 / params.wheel_track)
    return speed, speed * robot.cos, speed * robot.sin, angular_velocity


@jit_inline
def _integrate_velocities(params: BodyParams, robot: Record, body: Record) -> None:
    """Update the heading and the velocities of `robot`, and write its unconstrained displacement to `body`."""
    speed, vx, vy, angular_velocity = _compute_commanded_velocity(params, robot)
    previous_vx, previous_vy = robot.vx, robot.vy
    error_x, error_y = previous_vx - vx, previous_vy - vy
    delay, remaining_fraction = _compute_error_decay(params, math.sqrt(error_x * error_x + error_y * error_y))
    rotation = ACTUATION_DELAY * robot.angular_velocity + (CONTROL_TIMESTEP - ACTUATION_DELAY) * angular_velocity
    cos, sin = sincos_taylor(rotation * (1 / (1 << params.angle_halving_count)))
    for _ in range(params.angle_halving_count):
        cos, sin = from_local_frame(cos, sin, cos, sin)
    robot.cos, robot.sin = from_local_frame(cos, sin, robot.cos, robot.sin)
    robot.vx, robot.vy = vx + remaining_fraction * error_x, vy + remaining_fraction * error_y
    robot.angular_velocity = angular_velocity
    body.dx = CONTROL_TIMESTEP * vx + delay * error_x
    body.dy = CONTROL_TIMESTEP * vy + delay * error_y
    body.rim_displacement = (HALF_TIMESTEP * params.radius) * angular_velocity
    max_speed = math.sqrt(max(previous_vx * previous_vx + previous_vy * previous_vy, speed * speed))
    body.max_displacement = (MAX_PUSHED_SPEED_RATIO * CONTROL_TIMESTEP) * max_speed


@jit_inline
def _compute_error_decay(params: BodyParams, speed_error: Vector) -> tuple[Vector, Vector]:
    """Return the integral over a step of a decaying velocity error, and its final value, relative to `speed_error`.

    After each `ACTUATION_DELAY`, the drive reduces the error by up to `max_acceleration * ACTUATION_DELAY`.
    """
    max_reduction = params.max_acceleration * ACTUATION_DELAY
    reduction_fraction = max_reduction / max(speed_error, 1e-9)
    reduction_count = min(np.floor(speed_error * (1 / max_reduction)), params.max_reduction_count - 1)
    delay = ACTUATION_DELAY * (reduction_count + 1) * (1 - reduction_fraction * reduction_count / 2)
    return delay, max(1 - reduction_fraction * params.max_reduction_count, 0.0)

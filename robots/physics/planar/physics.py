"""The planar implementation of `PhysicsEngine`."""

import math

import numpy as np

from brinkbot.robots.collision.grid import build_obstacle_grid, count_max_obstacles, create_candidate_pairs
from brinkbot.robots.collision.sweep_and_prune import create_sensing_sweep
from brinkbot.robots.model import ACTUATION_DELAY, CONTROL_TIMESTEP, RobotModel
from brinkbot.robots.phases import Phase, count_chunk_arenas, repeat_arrays
from brinkbot.robots.physics.base import PhysicsSetup
from brinkbot.robots.physics.planar import motion, pushing, rays, solver
from brinkbot.robots.physics.planar.contacts import BODY, CONTACT
from brinkbot.robots.physics.planar.state import BodyParams, PlanarState, SolverScratch
from brinkbot.robots.physics.rays import create_proximity_rays

_MAX_TOLERANCE = 0.001  # Metres
_MAX_TOLERANCE_IN_RADII = 0.012
_MAX_TAYLOR_ANGLE = 0.75  # Radians. The error of `sincos_taylor` is 2e-13 here.


class PlanarPhysics:
    """A compiled `PhysicsEngine` that simulates robots as discs on a plane, with inelastic, frictional collisions."""

    def __init__(self, setup: PhysicsSetup) -> None:
        model, (arena_count, robot_count) = setup.model, setup.robots.shape
        grid = build_obstacle_grid(setup.arena, model.interaction_range)
        sweep = create_sensing_sweep(robot_count, model)
        # Concurrent chunks have one robot in per-robot phases, and one arena in per-arena phases.
        chunk_arena_count = 1 if setup.is_concurrent else min(arena_count, count_chunk_arenas(robot_count))
        chunk_robot_count = chunk_arena_count * robot_count
        max_obstacle_count = count_max_obstacles(grid.nearby)
        contact_capacity = chunk_arena_count * len(sweep.pair_buffer) + chunk_robot_count * max_obstacle_count + 1
        scratch_count = arena_count if setup.is_concurrent else 1
        candidate_shape = (setup.robots.size, 1) if setup.is_concurrent else (1, chunk_robot_count)
        self._setup = setup
        self.state = PlanarState(
            _create_body_params(model),
            grid,
            create_proximity_rays(setup),
            setup.lamps,
            setup.robots,
            bodies=np.zeros(setup.robots.shape, BODY),
            sweeps=repeat_arrays(sweep, arena_count),
            ranks=np.zeros(setup.robots.shape, np.uint32),
            candidates=create_candidate_pairs(grid, *candidate_shape),
            scratch=SolverScratch(
                contacts=np.zeros((scratch_count, contact_capacity), CONTACT),
                parents=np.zeros((scratch_count, chunk_robot_count), np.uint32),
                robot_indices=np.zeros((scratch_count, 2, chunk_robot_count), np.uint32),
                contact_indices=np.zeros((scratch_count, 2, contact_capacity), np.uint32),
            ),
        )

    def list_reset_phases(self) -> list[Phase]:
        return [Phase(solver.reset_broad_phase, self.state, is_per_arena=True)]

    def list_motion_phases(self, cylinders: np.ndarray) -> list[Phase]:
        integrate, move = Phase(motion.integrate_free_motion, self.state), Phase(motion.apply_displacements, self.state)
        if not cylinders.size:
            return [integrate, Phase(solver.resolve_contacts, self.state, is_per_arena=True), move]
        state = pushing.create_pushing_state(self._setup, self.state, cylinders)
        resolve_contacts = Phase(pushing.resolve_contacts, state, is_per_arena=True)
        return [Phase(pushing.save_robot_velocities, state), integrate, resolve_contacts, move]

    def list_ray_phases(self) -> list[Phase]:
        phases = [Phase(rays.cast_proximity_rays, self.state)]
        if self.state.robots.shape[1] > 1:
            phases.insert(0, Phase(solver.run_broad_phase, self.state, is_per_arena=True))
        if len(self.state.lamps):
            phases.append(Phase(rays.cast_lamp_rays, self.state, sensor="light"))
        return phases


def _create_body_params(model: RobotModel) -> BodyParams:
    max_rotation = 2 * model.max_speed * CONTROL_TIMESTEP / model.wheel_track
    max_acceleration = model.max_force / model.mass
    # A drive that reverses in about one step, as the foot-bot's does, corrects its whole error in that step.
    is_drive_fast = 2 * model.max_speed / max_acceleration < CONTROL_TIMESTEP + ACTUATION_DELAY
    return BodyParams(
        model.radius,
        model.height,
        model.wheel_track,
        max_acceleration,
        max_reduction_count=math.inf if is_drive_fast else CONTROL_TIMESTEP / ACTUATION_DELAY,
        max_clearance=model.interaction_range - model.radius,
        tolerance=min(_MAX_TOLERANCE, _MAX_TOLERANCE_IN_RADII * model.radius),
        angle_halving_count=(math.ceil(max_rotation / _MAX_TAYLOR_ANGLE) - 1).bit_length(),
    )

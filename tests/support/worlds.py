"""Helpers that create foot-bot worlds and step them directly, without an environment."""

import numpy as np
import pandas as pd
from hypothesis import strategies as st

from brinkbot.envs.swarm.env_backend import SwarmEnvBackend
from brinkbot.envs.swarm.step import run_phases
from brinkbot.robots.arena.model import Arena
from brinkbot.robots.state import get_poses, set_poses

from support.helpers import DATA

ZONES = {name: {"x": [8, 9], "y": [8, 9]} for name in ("green", "blue")}  # Foraging requires both zones.
EMPTY_ARENA = Arena(start={"x": [-1, 1], "y": [-1, 1]}, zones=ZONES)


def create_world(task="foraging", **settings):
    """Return a world for `task` with `settings`, by default with planar physics and reversible wheels."""
    return SwarmEnvBackend({"task": task, "physics": "planar", "action": "reversible", "flat": True} | settings).world


def create_world_at(poses, arena=EMPTY_ARENA, noise=False, **settings):
    """Return a world with one robot at each of `poses`, at the start of an epoch."""
    world = create_world(arena=arena, robots=len(poses), noise=noise, **settings)
    set_robot_poses(world, poses)
    return world


def set_robot_poses(world, poses):
    """Move the robots of `world` to `poses` and start an epoch. Return the inputs, with shape [robot, channel]."""
    set_poses(world.robots, np.array(poses, float))
    return begin_epoch(world)


def teleport_robots(world, poses):
    """Move the robots of `world` to `poses` and update their readings, but keep their velocities."""
    velocity_fields = ["vx", "vy", "angular_velocity", "has_velocity"]
    velocities = world.robots[velocity_fields].copy()
    set_robot_poses(world, poses)
    world.robots[velocity_fields] = velocities


def begin_epoch(world):
    """Start an epoch in `world`. Return the inputs, with shape [robot, channel]."""
    run_phases(world.simulation.calls.reset, 1, len(world.robots))
    return world.observations.copy()


def step_world(world, outputs):
    """Apply `outputs[robot, channel]` to `world`. Return the next inputs, with shape [robot, channel]."""
    outputs = np.array(outputs, np.float32)
    world.simulation.state.actions[0, :, : outputs.shape[1]] = outputs
    run_phases(world.simulation.calls.step, 1, len(world.robots))
    return world.observations.copy()


def drive_robots(world, wheel_commands, step_count=1):
    """Apply `wheel_commands[robot, wheel]` to `world` for `step_count` steps. Return the final poses."""
    for _ in range(step_count):
        step_world(world, wheel_commands)
    return get_poses(world.robots)


def load_argos_recording(name, *patterns):
    """Load the ARGoS recording `name`. Yield the columns that match each of `patterns`, as [step, robot, column]."""
    table = pd.read_csv(DATA / f"{name}.csv.gz", keep_default_na=False)
    shape = table["tick"].nunique(), table["robot"].nunique(), -1
    return (table.filter(regex=pattern).to_numpy().reshape(shape) for pattern in patterns)


@st.composite
def arenas(draw):
    """Return an arena with random boxes, cylinders, lamps and floor patches, using Hypothesis's `draw`."""
    rng = np.random.default_rng(draw(st.integers(0, 999)))

    def sample_center():
        return {"center": rng.uniform(-1.5, 1.5, 2).tolist()}

    def sample_box():
        return sample_center() | {"size": rng.uniform(0.01, 1, 2).tolist(), "rotation": rng.uniform(0, 360)}

    def sample_disc():
        return sample_center() | {"radius": rng.uniform(0.01, 0.3)}

    return Arena(
        start={"x": [-2, 2], "y": [-2, 2]},
        boxes=[sample_box() | {"height": rng.uniform(0.1, 1)} for _ in range(draw(st.integers(0, 6)))],
        cylinders=[sample_disc() | {"height": rng.uniform(0.1, 1)} for _ in range(draw(st.integers(0, 6)))],
        lamps=[{"position": [*rng.uniform(-4, 4, 2), rng.uniform(0.1, 2)]} for _ in range(draw(st.integers(0, 3)))],
        patches=[
            sample_shape() | {"grey": rng.random()}
            for sample_shape in [sample_box, sample_disc] * draw(st.integers(0, 9))
        ],
        floor=rng.random(),
        zones=ZONES,
    )

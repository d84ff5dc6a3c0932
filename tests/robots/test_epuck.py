"""Tests of the e-puck model against a recording from ARGoS 3, in the AutoMoDe arena `shelter`."""

import numpy as np
import pytest

from brinkbot.robots.arena.model import Arena

from support.helpers import PHYSICS
from support.worlds import create_world_at, drive_robots, load_argos_recording, set_robot_poses, teleport_robots

RECORDING_NAME = "argos-epuck-trace-shelter"
POSE_COLUMNS = "^(x|y|heading)$"
MAX_WHEEL_COMMAND = 12  # cm/s
# The outer walls form a dodecagon, with coordinates rounded to 1 mm.
WALL_X = [1.231, 1.066, 0.615, 0, -0.615, -1.066, -1.231, -1.066, -0.615, 0, 0.615, 1.066]
OUTER_WALLS = [
    {"center": (WALL_X[index], WALL_X[index - 3]), "size": (0.01, 0.66), "rotation": 30 * index, "height": 0.08}
    for index in range(12)
]
INNER_WALLS = [
    {"center": (0, 0.1725), "size": (0.545, 0.045), "height": 0.07},
    *({"center": (x, 0.0225), "size": (0.045, 0.345), "height": 0.07} for x in (-0.2625, 0.2625)),
]
SHELTER_ARENA = Arena(
    start={"x": (-0.8, 0.8), "y": (-0.8, 0.8)},
    boxes=OUTER_WALLS + INNER_WALLS,
    lamps=[{"position": (0, -1.25, 0.75), "intensity": 5}],
    floor=127 / 255,
    patches=[
        {"center": (0, 0), "size": (0.5, 0.3), "grey": 1},
        *({"center": (x, 0), "radius": 0.3, "grey": 0} for x in (-0.8, 0.8)),
    ],
)


def create_shelter_world(poses, physics):
    settings = {"task": "homing", "robot_model": "e-puck", "wheel_noise": 0, "packet_loss": 0}
    return create_world_at(poses, SHELTER_ARENA, physics=physics, **settings)


@pytest.mark.parametrize("physics", PHYSICS)
def test_readings_and_neighbor_sets_match_argos(physics):
    readings = {"proximity": [], "light": [], "ground": []}
    poses, packets, *expected_readings = load_argos_recording(RECORDING_NAME, POSE_COLUMNS, "neighbours", *readings)
    world = create_shelter_world(poses[0], physics)
    neighbor_matches = []
    for step_poses, step_packets in zip(poses, packets, strict=True):
        set_robot_poses(world, step_poses)
        for name, values in readings.items():
            values.append(world.robots[name].copy())
        for sender_mask, (robot_packets,) in zip(world.hearing(), step_packets, strict=True):
            expected_senders = {int(packet.split(":")[0]) for packet in robot_packets.split()}
            neighbor_matches.append(set(np.flatnonzero(sender_mask)) == expected_senders)
    assert np.mean(neighbor_matches) >= 0.99
    for (name, values), expected in zip(readings.items(), expected_readings, strict=True):
        is_close = abs(np.array(values) - expected) <= 0.02
        assert is_close.mean() >= 0.99, name
        assert is_close[expected > 0].mean() >= 0.99, name


def test_planar_motion_matches_argos():
    poses, wheel_commands = load_argos_recording(RECORDING_NAME, POSE_COLUMNS, "wheel")
    world = create_shelter_world(poses[0], "planar")
    world.robots["has_velocity"] = True  # The robots start at rest.
    next_poses = []
    for step_poses, step_commands in zip(poses[:-1], wheel_commands[:-1], strict=True):
        teleport_robots(world, step_poses)
        next_poses.append(drive_robots(world, step_commands / MAX_WHEEL_COMMAND))
    errors = np.array(next_poses) - poses[1:]
    assert (np.hypot(errors[..., 0], errors[..., 1]) <= 0.001).mean() >= 0.9
    assert abs(np.sin(errors[..., 2] / 2)).max() < 1e-4

"""Tests of motion, contacts, sensors and placement against ARGoS, reference implementations and closed forms."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from brinkbot.robots.arena.loading import load_arena
from brinkbot.robots.arena.model import Arena
from brinkbot.robots.arena.placement import compute_robot_capacity
from brinkbot.robots.state import get_poses

from support import reference_simulation as reference
from support.helpers import FOOT_BOT, PHYSICS
from support.worlds import (
    EMPTY_ARENA,
    ZONES,
    arenas,
    begin_epoch,
    create_world,
    create_world_at,
    drive_robots,
    load_argos_recording,
    set_robot_poses,
    teleport_robots,
)


def test_sensors_and_motion_match_argos():
    patterns = "^(x|y|heading)$", "left|right", "prox", "light"
    poses, wheels, proximity, light = load_argos_recording("argos-trace-barriers", *patterns)
    world = create_world_at(poses[0], load_arena("barriers"))
    actual_proximity, actual_light, actual_poses = [], [], []
    for step_index in range(300):
        teleport_robots(world, poses[step_index])
        actual_proximity.append(world.robots["proximity"].copy())
        actual_light.append(world.robots["light"].copy())
        actual_poses.append(drive_robots(world, wheels[step_index]))
    assert abs(np.array(actual_light) - light).max() < 0.001
    assert (abs(np.array(actual_proximity) - proximity) < 0.01).mean() >= 0.98
    pose_errors = np.array(actual_poses)[:-1] - poses[1:]
    assert (np.hypot(pose_errors[..., 0], pose_errors[..., 1]) < 0.002).mean() >= 0.9
    assert abs(np.sin(pose_errors[1:, :, 2] / 2)).max() < 1e-4


@pytest.mark.parametrize("physics", PHYSICS)
def test_packets_and_reversible_wheels_match_argos(physics):
    poses, wheels, recorded_packets = load_argos_recording(
        "argos-neighbors-barriers", "^(x|y|heading)$", "left|right", "heard"
    )
    world = create_world_at(poses[0], load_arena("barriers"), physics=physics)
    pose_errors = []
    for step_index in range(0, 199, 3):
        set_robot_poses(world, poses[step_index])
        expected_senders = [
            {int(packet.split(":")[0]) for packet in packets.split()} for (packets,) in recorded_packets[step_index]
        ]
        assert [set(np.flatnonzero(senders)) for senders in world.hearing()] == expected_senders
        pose_errors.append(drive_robots(world, wheels[step_index]) - poses[step_index + 1])
    assert (np.hypot(*np.transpose(pose_errors)[:2]) < 0.002).mean() >= 0.9


@given(
    arenas() | st.sampled_from(["barriers", "pillars"]).map(load_arena),
    st.integers(1, 60),
    st.integers(0, 99),
)
def test_readings_match_reference_implementation(arena, robot_count, seed):
    world = create_world(arena=arena, robots=robot_count, noise=False)
    world.reset_episode(seed)
    assert min(reference.compute_min_clearances(arena, get_poses(world.robots))) > 0
    begin_epoch(world)
    poses = drive_robots(world, np.random.default_rng(seed).uniform(0.8, 1, (robot_count, 2)), seed)
    for robot in range(0, robot_count, 4):
        proximity, light = reference.compute_readings(arena, poses, robot)
        assert world.robots["proximity"][robot] == pytest.approx(proximity, abs=2e-4)
        assert world.robots["light"][robot] == pytest.approx(light, abs=1e-5)


def test_sector_bits_and_theta_are_computed_from_noisy_readings():
    world = create_world(robots=60)
    world.reset_episode(0)
    begin_epoch(world)
    for name in ("proximity", "light"):
        bits = world.robots[name].reshape(-1, 8, 3).max(axis=2) > np.float32(0.1)
        assert bits.any()
        assert (bits @ 2 ** np.arange(8) == world.robots[f"{name}_bits"]).all()
    assert (world.robots["proximity"].max(axis=1) == world.robots["theta"]).all()


def test_sensor_noise_is_uniform_and_independent():
    world = create_world_at([(0, 0, 0)], noise=True)
    samples = []
    for _ in range(5000):
        drive_robots(world, [(0, 0)])
        samples.append(np.append(world.robots["proximity"] / 0.03, world.robots["light"] / 0.01))
    samples = np.array(samples)
    assert np.quantile(samples, [0.49, 0.6, 0.75, 0.9, 1]) == pytest.approx([0, 0.2, 0.5, 0.8, 1], abs=0.01)
    assert abs(np.corrcoef(np.hstack([samples[1:], samples[:-1]]).T) - np.eye(96)).max() < 0.065
    assert samples[:, :24].max(axis=1).mean() == pytest.approx(23 / 25, abs=0.004)


@given(st.floats(-1, 1, width=32), st.floats(-1, 1, width=32))
def test_free_motion_matches_differential_drive_kinematics(left, right):
    headings = 1 + 0.025 * (right - left) / 0.14 * np.arange(201)
    x, y, heading = drive_robots(create_world_at([(0, 0, 1)]), [(left, right)], 200)[0]
    # The actuation delay shifts a tenth of each displacement to the next step.
    displacements = 0.025 * (left + right) / 2 * np.exp(1j * headings[:-1])
    assert complex(x, y) == pytest.approx(displacements.sum() + (displacements[0] - displacements[-1]) / 10, abs=1e-11)
    assert np.exp(1j * heading) == pytest.approx(np.exp(1j * headings[-1]), abs=1e-12)


@pytest.mark.parametrize("angle", [0, 0.05, 0.3, 1.2])
def test_wall_slide_matches_coulomb_friction(angle):
    arena = Arena(start=EMPTY_ARENA.start, zones=ZONES, boxes=[{"center": [1.5, 0], "size": [1, 9]}])
    x, y, _ = drive_robots(create_world_at([(1 - reference.RADIUS, 0, angle)], arena), [(1, 1)], 10)[0]
    assert (x, y) == pytest.approx((1 - reference.RADIUS, 0.25 * max(0, np.sin(angle) - 0.07 * np.cos(angle))))


def test_robot_pushes_stationary_robot_at_half_speed():
    poses = drive_robots(create_world_at([(0, 0, 0), (2 * reference.RADIUS, 0, 0)]), [(1, 1), (0, 0)], 10)
    assert poses[:, 0] == pytest.approx([0.125, 0.125 + 2 * reference.RADIUS])


@pytest.mark.parametrize("name", ["square", "barriers", "pillars"])
def test_penetration_is_bounded_at_arena_capacity(name):
    arena = load_arena(name)
    rng = np.random.default_rng(0)
    world = create_world(
        arena=arena.model_copy(update={"zones": EMPTY_ARENA.zones}), robots=compute_robot_capacity(FOOT_BOT, arena)
    )
    world.reset_episode(0)
    begin_epoch(world)
    for _ in range(150):
        poses = drive_robots(world, rng.random((len(world.robots), 2)) < 0.9, 5)
        assert min(reference.compute_min_clearances(arena, poses)) > -0.002


@pytest.mark.parametrize("physics", PHYSICS)
def test_slow_robot_with_short_rays_has_no_contacts_in_free_space(physics):
    proximity = FOOT_BOT.proximity.model_copy(update={"range": 0.001})
    model = FOOT_BOT.model_copy(update={"speed": 0.005, "max_speed": 0.005, "proximity": proximity})
    world = create_world_at([(0, 0, 0)], robot_model=model, physics=physics)
    drive_robots(world, [(1, 1)], 3)
    assert world.robots["contacts"].tolist() == [0]


def test_foot_bot_completes_reversal_from_max_speed_in_one_step():
    world = create_world_at([(0, 0, 0)], speed=FOOT_BOT.max_speed)
    drive_robots(world, [(1, 1)])
    drive_robots(world, [(-1, -1)])
    assert world.robots["vx"].tolist() == [-FOOT_BOT.max_speed]


def test_reversal_is_limited_by_max_acceleration():
    world = create_world_at([(0, 0, 0)])
    speed = 0.25
    x = 0.025
    for _ in range(10):
        x += 0.01 * speed
        speed = max(-0.25, speed - 0.01 * 15 / 1.6)
    drive_robots(world, [(1, 1)])
    assert drive_robots(world, [(-1, -1)])[0, 0] == pytest.approx(x)


@pytest.mark.parametrize("physics", PHYSICS)
@pytest.mark.parametrize(("degrees", "robot_count"), [(90, 25), (10, 10)])
def test_penetration_is_bounded_when_robots_jam_in_corner(degrees, robot_count, physics):
    arena = reference.create_wedge_arena(degrees, robot_count)
    world = create_world(arena=Arena(**arena, zones=ZONES), robots=robot_count, physics=physics)
    world.reset_episode(0)
    poses = get_poses(world.robots)
    set_robot_poses(world, np.column_stack([poses[:, :2], np.arctan2(-poses[:, 1], -poses[:, 0])]))
    clearances = [
        reference.compute_min_clearances(world.settings.arena, drive_robots(world, [(1, 1)] * robot_count))
        for _ in range(130)
    ]
    assert np.min(clearances) > -0.005
    assert (world.robots["clearance"] < 0.002).mean() > 0.8


def test_cached_contact_solution_equals_recomputed_solution():
    cached, uncached = worlds = [create_world("obstacle-avoidance", robots=30) for _ in range(2)]
    rng = np.random.default_rng(0)
    wheels = np.ones((30, 2))
    for world in worlds:
        world.reset_episode(0)
        begin_epoch(world)
    cache_hit_count = 0
    for step_index in range(1500):
        wheels[rng.integers(30)] = rng.random(2) < 0.9 if step_index % 10 == 0 else 1
        uncached.simulation.physics.state.bodies["input_hash"] = 0
        assert np.array_equal(*(drive_robots(world, wheels) for world in worlds))
        bodies = cached.simulation.physics.state.bodies
        is_cache_hit = bodies["input_hash"] == bodies["previous_input_hash"]
        cache_hit_count += (is_cache_hit & (bodies["contact_count"] > 1) & (bodies["is_colliding"] > 0)).sum()
    assert cache_hit_count > 100


def test_start_area_accepts_single_pose():
    world = create_world("obstacle-avoidance", arena="corridor", robots=1)
    world.reset_episode(5)
    assert get_poses(world.robots)[0] == pytest.approx([-1.25, 0, -np.pi / 2])
    assert compute_robot_capacity(FOOT_BOT, world.settings.arena) == 1


def test_initial_poses_are_uniform():
    world = create_world(arena=EMPTY_ARENA, robots=1)
    poses = []
    for seed in range(2000):
        world.reset_episode(seed)
        poses.append(get_poses(world.robots)[0] / [1, 1, np.pi])
    assert abs(np.sort(poses, axis=0) - np.linspace(-1, 1, 2000)[:, None]).max() < 0.08

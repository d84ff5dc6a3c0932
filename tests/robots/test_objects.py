"""Movable cylinders on both physics engines, and the sensors that detect objects."""

import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import brinkbot
from brinkbot.robots.state import get_poses

from support.helpers import DATA, FOOT_BOT, PHYSICS
from support.worlds import begin_epoch, create_world, create_world_at, drive_robots, step_world

RADIUS = FOOT_BOT.radius
GOAL = {"green": {"x": [8, 9], "y": [8, 9]}}


def create_arena(*movable_cylinders, **fields):
    return brinkbot.Arena(start={"x": [-1, 1], "y": [-1, 1]}, zones=GOAL, movable_cylinders=movable_cylinders, **fields)


def create_pushing_world(poses, arena, **settings):
    return create_world_at(poses, arena, task="transport", **settings)


def create_walls(half_side, thickness=0.02):
    offset, length = half_side + thickness / 2, 2 * (half_side + thickness)
    centers = (0, offset), (offset, 0), (0, -offset), (-offset, 0)
    return [{"center": center, "size": (length, thickness), "rotation": 90 * bool(center[0])} for center in centers]


@pytest.mark.parametrize("physics", PHYSICS)
@pytest.mark.parametrize(
    "case", list(pd.read_csv(DATA / "argos-pushing.csv").itertuples(index=False)), ids=lambda case: str(case[:5])
)
def test_displacement_matches_argos(case, physics):
    offsets = {1: [0], 2: [-0.09, 0.09], 3: [-0.175, 0, 0.175]}[case.robots]
    poses = [(-math.sqrt((case.radius + RADIUS + 0.05) ** 2 - y**2), y, 0) for y in offsets]
    arena = create_arena({"center": (0, 0), "radius": case.radius, "mass": case.mass, "friction": case.friction})
    world = create_pushing_world(poses, arena, physics=physics, speed=case.speed)
    drive_robots(world, [(1, 1)] * case.robots, 50)
    assert world.objects["x"][0] == pytest.approx(case.displacement, rel=0.05, abs=0.005)


@pytest.mark.parametrize("physics", PHYSICS)
@pytest.mark.parametrize("mass", [0.002, 50])
def test_cylinder_coasts_by_coulomb_friction(mass, physics):
    arena = create_arena({"center": (0, 0), "radius": 0.1, "mass": mass, "friction": 0.005})
    world = create_pushing_world([(-1, 0, 0)], arena, physics=physics)
    world.objects["vx"], world.objects["vy"] = 0.12, 0.16
    drive_robots(world, [(0, 0)], 45)
    distance = 0.2**2 / (2 * 0.005 * 9.81)
    assert world.objects[["x", "y"]].item() == pytest.approx((0.6 * distance, 0.8 * distance), rel=0.03)


@pytest.mark.parametrize("physics", PHYSICS)
def test_engine_follows_changes_to_cylinder(physics):
    world = create_pushing_world([(-0.3, 0, 0)], create_arena({"center": (0, 0), "radius": 0.1}), physics=physics)
    drive_robots(world, [(1, 1)])
    world.objects["is_present"] = False
    assert drive_robots(world, [(1, 1)], 19)[0, 0] == pytest.approx(0.2, abs=0.005)
    world.objects[["x", "mass", "is_present"]] = 0.5, 100, True
    assert drive_robots(world, [(1, 1)], 20)[0, 0] == pytest.approx(0.4 - RADIUS, abs=0.005)
    assert world.robots["contacts"][0] > 10


def compute_max_overlap_in_jam(seed, physics, step_count):
    """Drive robots into a corner, through random cylinders. Return the deepest overlap of any two bodies."""
    rng = np.random.default_rng(seed)
    area, speed = {"x": [-0.7, 0.7], "y": [-0.7, 0.7]}, rng.uniform(0.1, 0.5)
    groups = [
        {"radius": radius, "mass": 10 ** rng.uniform(-3, 1), "friction": rng.random(), "count": 4, "area": area}
        for radius in rng.uniform(0.01, 0.13, 3)
    ]
    arena = brinkbot.Arena(start=area, zones=GOAL, boxes=create_walls(0.7), movable_cylinders=groups)
    world = create_world("transport", arena=arena, robots=8, physics=physics, speed=speed)
    world.reset_episode(seed)
    begin_epoch(world)
    radii, max_overlap = np.append([RADIUS] * 8, world.objects["radius"]), 0
    for _ in range(step_count):
        x, y, heading = get_poses(world.robots).T
        turns = np.clip(np.angle((1 - x + (1 - y) * 1j) * np.exp(-1j * heading)) + rng.normal(0, 0.3, 8), -1, 1)
        step_world(world, np.column_stack([1 - turns, 1 + turns]))
        x, y = (np.append(world.robots[axis], world.objects[axis]) for axis in "xy")
        overlaps = np.triu(radii + radii[:, None] - np.hypot(x - x[:, None], y - y[:, None]), 1)
        max_overlap = max(max_overlap, overlaps.max(), (np.maximum(abs(x), abs(y)) + radii - 0.7).max())
    assert (world.robots["contacts"] > 0).all()
    return max_overlap


@settings(max_examples=15)
@given(st.integers(0, 999))
def test_planar_jam_overlaps_by_less_than_5_mm(seed):
    assert compute_max_overlap_in_jam(seed, "planar", 200) < 0.005


@pytest.mark.parametrize("physics", PHYSICS[1:])
def test_pybullet_jam_overlaps_by_less_than_5_mm(physics):
    assert compute_max_overlap_in_jam(0, physics, 80) < 0.005


@settings(max_examples=10)
@given(st.integers(0, 999))
def test_movable_cylinders_are_sensed_like_fixed_ones(seed):
    rng = np.random.default_rng(seed)
    cylinders = [
        {"center": (x, y), "radius": rng.uniform(0.02, 0.2), "height": rng.uniform(0.1, 1)}
        for x in (-0.6, 0, 0.6)
        for y in (-0.5, 0.5)
    ]
    lamps = [{"position": (*rng.uniform(-3, 3, 2), rng.uniform(0.1, 2))} for _ in range(2)]
    options = {"robots": 20, "observation": "raw", "sensors": "proximity+light+neighbors+objects"}
    distant = {"center": (5, 5), "radius": 0.1}  # The task requires one movable cylinder.
    movable = create_world("transport", arena=create_arena(distant, *cylinders, lamps=lamps), **options)
    fixed = create_world("transport", arena=create_arena(distant, cylinders=cylinders, lamps=lamps), **options)
    for world in (movable, fixed):
        world.reset_episode(seed)
    assert begin_epoch(movable)[:, :-8] == pytest.approx(begin_epoch(fixed)[:, :-8], abs=1e-3)
    assert movable.robots["clearance"] == pytest.approx(fixed.robots["clearance"])


@pytest.mark.parametrize(
    ("height", "is_sensed", "is_heard"), [(0.05, False, True), (0.08, True, True), (0.2, True, False)]
)
def test_rays_and_packets_pass_over_low_cylinder(height, is_sensed, is_heard):
    arena = create_arena({"center": (0.2, 0), "radius": 0.1, "height": height})
    world = create_pushing_world([(0, 0, 0), (1, 0, 0)], arena)
    assert (world.robots["theta"][0] > 0, world.hearing()[0, 1]) == (is_sensed, is_heard)


def trace_ray(world, robot_index, angle, max_distance):
    """Return the type of the first body along a ray from a robot, by sampling points 0.2 mm apart."""
    robot, objects = world.robots[robot_index], world.objects[world.objects["is_present"]]
    points = robot["x"] + 1j * robot["y"] + np.exp(1j * angle) * np.arange(0, max_distance, 2e-4)[:, None]
    others = np.delete(world.robots, robot_index)
    objects = objects[abs(objects["x"] + 1j * objects["y"] - points[0]) > objects["radius"]]
    is_inside = {
        "robot": abs(points - others["x"] - 1j * others["y"]) < world.settings.robot_model.radius,
        "object": abs(points - objects["x"] - 1j * objects["y"]) < objects["radius"],
        "wall": (abs(points.real) < 0.05) & (abs(points.imag) < 0.5),
    }
    hits = [(mask.any(axis=1).argmax(), name) for name, mask in is_inside.items() if mask.any()]
    return min(hits)[1] if hits else None


def create_cluttered_world(task, seed, **settings):
    area = {"x": [-1, 1], "y": [-1, 1]}
    arena = create_arena(
        {"radius": 0.1, "count": 3, "area": area},
        items=[{"count": 10, "area": area}],
        boxes=[{"center": (0, 0), "size": (0.1, 1)}],
    )
    world = create_world(task, arena=arena, observation="raw", **settings)
    world.reset_episode(seed)
    world.objects["is_present"][::4] = False
    begin_epoch(world)
    return world


@settings(max_examples=6)
@given(st.integers(0, 999), st.sampled_from([None, 0.4]))
def test_line_of_sight_matches_sampled_ray(seed, sight_range):
    options = {"robot_model": "e-puck", "robots": 15, "sensors": "line-of-sight", "sight_range": sight_range}
    world = create_cluttered_world("aggregation", seed, **options)
    for index, heading in enumerate(get_poses(world.robots)[:, 2]):
        hit = trace_ray(world, index, heading, world.settings.robot_model.radius + (sight_range or 3))
        assert world.observations[index].tolist() == [hit == name for name in ("robot", "object", "wall")]


@settings(max_examples=8)
@given(st.integers(0, 999))
def test_object_sensor_matches_naive_reference(seed):
    world = create_cluttered_world("transport", seed, object_range=0.7)
    for index, (x, y, heading) in enumerate(get_poses(world.robots)):
        expected = np.zeros(8)
        for body in world.objects[world.objects["is_present"]]:
            points = np.linspace(x + 1j * y, body["x"] + 1j * body["y"], 5000)
            if not ((abs(points.real) < 0.05) & (abs(points.imag) < 0.5)).any():
                offset = points[-1] - points[0]
                sector = int((np.angle(offset) - heading) % math.tau // (math.tau / 8))
                expected[sector] = min(max(expected[sector], 1 - (abs(offset) - RADIUS - body["radius"]) / 0.7), 1)
        assert world.observations[index, -8:] == pytest.approx(expected, abs=1e-6)

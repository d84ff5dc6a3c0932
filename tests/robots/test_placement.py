"""Tests of the placement of objects, and of robots in several start areas, against brute-force distance checks."""

import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import pdist
from scipy.stats import kstest

import brinkbot
from brinkbot import Arena, InputError
from brinkbot._jit.decorators import jit
from brinkbot.core.rng import create_rng_states
from brinkbot.robots.arena.object_placement import place_objects
from brinkbot.robots.arena.placement import find_invalid_poses, resample_poses, sample_layouts, validate_capacity
from brinkbot.robots.objects import create_objects, respawn_item

from support.helpers import FOOT_BOT

SQUARE = {"x": (-2, 2), "y": (-2, 2)}
PILLAR = {"center": (1, 1), "radius": 0.3}
WALLS = [{"center": (x, 0), "size": (0.1, 2)} for x in (-1, 1)] + [
    {"center": (0, y), "size": (2, 0.1)} for y in (-1, 1)
]


def sample_episodes(arena, seeds, robot_count):
    """Return the objects [episode, object] and the poses [episode, robot, 3] of `arena` for `seeds`."""
    objects = create_objects(arena, len(seeds))
    rng_states = np.array([create_rng_states(seed, "pose", range(robot_count)) for seed in seeds])
    return objects, sample_layouts(FOOT_BOT, arena, seeds, objects, rng_states)


def compute_min_gap(circles):
    """Return the smallest distance between the rims of `circles`, whose rows are (x, y, radius)."""
    circles = np.array(circles)
    first, second = np.triu_indices(len(circles), 1)
    return (pdist(circles[:, :2]) - circles[first, 2] - circles[second, 2]).min()


@settings(max_examples=15)
@given(st.floats(0.02, 0.4), st.floats(0.002, 0.06), st.integers(1, 200), st.integers(0, 99))
def test_nothing_solid_overlaps_and_objects_stay_in_their_areas(cylinder_radius, item_radius, item_count, seed):
    arena = Arena(
        start=SQUARE,
        cylinders=[PILLAR],
        movable_cylinders=[{"area": SQUARE, "count": 6, "radius": cylinder_radius}, {"center": (-1, 0), "radius": 0.5}],
        items=[{"area": {"x": (-2, 2), "y": (0, 2)}, "count": item_count, "radius": item_radius}],
    )
    (objects,), (poses,) = sample_episodes(arena, [seed], 20)
    circles = [(*PILLAR["center"], PILLAR["radius"]), *objects[["x", "y", "radius"]].tolist()]
    assert compute_min_gap(circles) > -2e-6
    assert compute_min_gap(circles[:8] + [(x, y, FOOT_BOT.radius) for x, y, _ in poses]) > -2e-6
    assert objects["group"].tolist() == [0] * 6 + [1] + [0] * item_count
    assert objects["is_item"].tolist() == [False] * 7 + [True] * item_count
    assert (objects["x"][6], objects["y"][6]) == (-1, 0)
    assert objects["y"][7:].min() >= 0
    assert max(abs(objects["x"]).max(), abs(objects["y"]).max()) <= 2


def test_layout_depends_only_on_its_seed_and_is_uniform():
    arena = Arena(start={"x": 0, "y": 5}, movable_cylinders=[{"area": SQUARE, "radius": 0.1}])
    objects, _ = sample_episodes(arena, range(300), 1)
    assert sample_episodes(arena, [7], 1)[0].tobytes() == objects[7].tobytes()
    for axis in "xy":
        assert kstest(objects[axis][:, 0], "uniform", (-2, 4)).pvalue > 0.01


def test_scattered_cylinder_never_covers_a_fixed_start():
    arena = Arena(start={"x": 0, "y": 0}, movable_cylinders=[{"area": SQUARE, "radius": 1.5}])
    objects, poses = sample_episodes(arena, range(30), 1)
    assert not poses[..., :2].any()
    assert np.hypot(objects["x"], objects["y"]).min() > 1.5 + FOOT_BOT.radius


def test_layout_is_retried_if_a_fixed_cylinder_leaves_little_space():
    # The free interval has 0.25 m, so a first robot near its middle excludes a second one.
    cylinder = {"center": (0, 0), "radius": 0.75 - FOOT_BOT.radius}
    _, poses = sample_episodes(Arena(start={"x": (0, 1), "y": 0}, movable_cylinders=[cylinder]), range(20), 2)
    assert poses[..., 0].min() >= 0.75
    assert np.ptp(poses[..., 0], axis=1).min() > 2 * FOOT_BOT.radius


def test_touching_objects_are_accepted():
    Arena(start=SQUARE, items=[{"center": (0.1 * index, 0)} for index in range(10)])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "items = [{center = [0, 0]}]\nmovable_cylinders = [{center = [0, 0.1], radius = 0.2}]",
            "items[1].center = (0.0, 0.0): with radius = 0.05, it overlaps movable_cylinders[1]",
        ),
        ("items = [{center = [0, 0]}]\ncylinders = [{center = [0, 0.2], radius = 0.2}]", "it overlaps an obstacle"),
        ("items = [{area = {x = [0, 1], y = [0, 1]}, count = 9000}]", "items[1].count = 9000: only about"),
        ("items = [{area = {x = [0, 1], y = 0}, count = 1e9}]", "should be an integer from 1 to 10,000"),
        ("items = [{area = {x = 0, y = 0}, count = 6000}, {area = {x = 0, y = 0}, count = 6000}]", "12,000 objects"),
        ("items = [{center = [0, 0], count = 2}]", "items[1]: count = 2 needs an area"),
        ("movable_cylinders = [{radius = 0.1}]", "movable_cylinders[1]: should have either a center or an area"),
    ],
)
def test_invalid_objects_are_refused_by_name(text, message):
    Path("arena.toml").write_text(f"start = {{x = 3, y = 3}}\n{text}")
    with pytest.raises(InputError, match=f"^in arena.toml: .*{re.escape(message)}"):
        brinkbot.load_arena("arena.toml")


def test_cylinder_that_covers_the_start_area_is_refused():
    arena = Arena(start=SQUARE, movable_cylinders=[{"area": {"x": (0, 0.1), "y": 0}, "radius": 3}])
    with pytest.raises(InputError, match=r"robots = 1: .* movable_cylinders"):
        validate_capacity(FOOT_BOT, arena, 1)


def test_respawned_item_is_present_and_clear_of_solid_bodies():
    cylinder = {"center": (-1, 0), "radius": 0.9}
    items = [{"area": SQUARE}, {"center": (0, 3)}]
    arena = Arena(start=SQUARE, cylinders=[PILLAR], movable_cylinders=[cylinder], items=items)
    objects, respawn = create_objects(arena, 1), jit(respawn_item)
    place_objects(arena, [0], objects)
    objects = objects[0]
    arguments = objects, arena.to_obstacle_array(), create_rng_states(0, "task", [0])[0]
    circles = set()
    for _ in range(200):
        objects["is_present"][1], objects["carrier"][1] = False, 3
        assert respawn(objects[1], *arguments)
        assert (objects["is_present"][1], objects["carrier"][1]) == (True, -1)
        circles.add(circle := objects[["x", "y", "radius"]][1].item())
        assert compute_min_gap([circle, (-1, 0, 0.9), (1, 1, 0.3)]) >= 0
    assert len(circles) == 200

    objects["x"][0], objects["y"][0], objects["is_present"][2] = 0, 3, False
    assert not respawn(objects[2], *arguments)
    assert not objects["is_present"][2]


def test_item_that_touches_an_obstacle_respawns():
    arena = Arena(start=SQUARE, boxes=[{"center": (2.05, 0), "size": (0.1, 4)}], items=[{"center": (1.95, 0)}])
    (objects,) = create_objects(arena, 1)
    assert jit(respawn_item)(objects[0], objects, arena.to_obstacle_array(), create_rng_states(0, "task", [0])[0])


@given(st.lists(st.integers(1, 9), min_size=2, max_size=4), st.integers(1, 3))
@settings(max_examples=10)
def test_robots_are_divided_in_proportion_to_weights(weights, multiple):
    arena = Arena(
        start=[
            {"x": (3 * index, 3 * index + 2), "y": (0, 2), "heading": 10 * index, "weight": weight}
            for index, weight in enumerate(weights)
        ]
    )
    x, _, headings = sample_episodes(arena, [0], multiple * sum(weights))[1][0].T
    assert np.bincount((x // 3).astype(int)).tolist() == [multiple * weight for weight in weights]
    np.testing.assert_allclose(np.degrees(headings), 10 * (x // 3))


def test_fixed_start_inside_a_larger_area_gets_exactly_one_robot():
    arena = Arena(start=[{"x": (-0.6, 0.6), "y": (-0.6, 0.6)}, {"x": 0, "y": 0}])
    _, poses = sample_episodes(arena, range(20), 15)
    assert not poses[:, 1, :2].any()
    assert min(pdist(swarm[:, :2]).min() for swarm in poses) > 2 * FOOT_BOT.radius


def test_every_start_area_counts_for_capacity_and_reachability():
    inside, outside = {"x": 0, "y": 0}, {"x": 2, "y": 0}
    poses = np.array([(0.5, 0.5, 0), (3, 3, 0)])
    assert find_invalid_poses(FOOT_BOT, Arena(start=[inside], boxes=WALLS), poses).tolist() == [False, True]
    arena = Arena(start=[inside, outside], boxes=WALLS)
    assert not find_invalid_poses(FOOT_BOT, arena, poses).any()
    with pytest.raises(InputError, match="robots = 3: at most 2 fit"):
        validate_capacity(FOOT_BOT, arena, 3)
    with pytest.raises(InputError, match=r"start\[2\] has no position"):
        validate_capacity(FOOT_BOT, Arena(start=[inside, {"x": 1, "y": 0}], boxes=WALLS), 1)


@pytest.mark.parametrize(
    ("start", "message"),
    [
        ("[]", "start = []: should list from 1 to 1,000 areas"),
        ("[{x = 0, y = 0}, {x = 1}]", "start[2].y is missing"),
        ("[{x = 0, y = 0, weight = 0}]", "start[1].weight = 0: should be a number"),
        ("{x = [3, 4], y = [-5, -4], max_distance = 1}", "from the origin, and should be at least 5"),
        ("{x = [1, 0], y = 0}", "start.x = [1, 0]: should be [minimum, maximum]"),
    ],
)
def test_invalid_start_is_refused_by_name(start, message):
    Path("arena.toml").write_text(f"start = {start}")
    with pytest.raises(InputError, match=re.escape(message)):
        brinkbot.load_arena("arena.toml")


def test_max_distance_limits_start_poses_and_reachable_regions():
    arena = Arena(start=SQUARE | {"max_distance": 0.8}, boxes=WALLS)
    _, poses = sample_episodes(arena, range(20), 10)
    assert 0.75 < np.hypot(poses[..., 0], poses[..., 1]).max() <= 0.8
    assert find_invalid_poses(FOOT_BOT, arena, np.array([(0.8, 0.8, 0), (1.8, 1.8, 0)])).tolist() == [False, True]


@pytest.mark.parametrize("seed", range(10))
def test_displaced_robot_with_an_occupied_start_is_placed_nearby_in_the_same_region(seed):
    starts = [{"x": 0.85, "y": 0}, {"x": 0.67, "y": 0}, {"x": 0, "y": 0}]
    arena = Arena(start=starts, boxes=WALLS, movable_cylinders=[{"center": (-0.5, 0), "radius": 0.1}])
    (objects,) = create_objects(arena, 1)
    objects["x"], objects["is_present"] = 0.67, False  # An absent cylinder obstructs nothing.
    poses = np.array([(1, 0.5, 0), (1, -0.5, 0), (0.85, 0, 0)])
    poses = resample_poses(FOOT_BOT, arena, seed, poses, np.array([True, True, False]), objects)
    assert poses[1:, :2].tolist() == [[0.67, 0], [0.85, 0]]
    assert abs(poses[0, :2] - (0.85, 0)).max() <= 4 * FOOT_BOT.radius
    assert poses[0, 0] < 0.95 - FOOT_BOT.radius
    assert pdist(poses[:, :2]).min() > 2 * FOOT_BOT.radius


def test_study_refuses_overlapping_objects_of_an_arena_object():
    arena = Arena(start=SQUARE, items=[{"center": (0, 0)}] * 2)
    with pytest.raises(InputError, match=r"items\[2\].center .* overlaps items\[1\]"):
        brinkbot.read_study({"arena": arena})

"""The tasks transport and collection, and the state of objects across episodes, epochs and copies."""

import copy
import math
import runpy
from typing import NamedTuple

import gymnasium as gym
import numpy as np
import pytest

import brinkbot
from brinkbot.evaluation.baselines import BaselineEvaluator

from support.helpers import EXAMPLES, PHYSICS, read_first_cell
from support.worlds import begin_epoch, create_world, drive_robots, set_robot_poses, step_world

FORWARD = [(1, 1)] * 10


def create_started_world(task, seed=0, **settings):
    world = create_world(task, **settings)
    world.create_next_epoch(seed)
    begin_epoch(world)
    return world


def get_object_positions(world):
    return world.objects[["x", "y"]].tolist()


def test_transport_rewards_covered_distance_and_closeness():
    world = create_started_world("transport", robots=1, steps=100)
    for object_y, robot_y, expected in ((-0.8, 1, 0), (0.2, 1.5, 0.5), (0.2, -0.6, 0.55), (1.3, -1, 1)):
        world.objects[["x", "y"]] = 0, object_y
        set_robot_poses(world, [(0, robot_y, 0)])
        step_world(world, [(0, 0)])
        assert world.robots["bonus"][0] == pytest.approx(expected)


def test_item_is_carried_across_epochs_and_respawns_at_nest():
    world = create_started_world("collection", robots=1)
    world.objects[["x", "y"]] = -1.5, -1.5
    world.objects[["x", "y"]][3] = 0, 0.7
    assert set_robot_poses(world, [(0, 0.4, np.pi / 2)])[0, -9:].tolist() in ([1, *[0] * 8], [*[0] * 7, 1, 0])
    x, y, _ = drive_robots(world, [(1, 1)], 15)[0]
    assert (world.objects[["x", "y", "carrier"]][3].tolist(), world.robots["score"][0]) == ((x, y, 0), 10)
    assert begin_epoch(world)[0, -9:].tolist() == [*[0] * 8, 1]
    drive_robots(world, [(1, 1)], 20)
    assert (world.task.counts.tolist(), world.robots["score"][0]) == ([[0, 1]], 10)
    assert world.objects["carrier"][3] == -1
    assert world.objects["y"][3] <= 0.5


def test_absent_item_is_not_picked_up():
    world = create_started_world("collection", robots=1)
    world.objects[["x", "y", "is_present"]] = 0, 0, False
    set_robot_poses(world, [(0, 0, 0)])
    step_world(world, [(0, 0)])
    assert world.robots["score"][0] == 0


def test_invalid_carrier_is_an_error():
    world = create_started_world("collection", robots=1)
    world.objects["carrier"][0] = 1
    with pytest.raises(brinkbot.InputError, match="`carrier` to neither"):
        step_world(world, [(0, 0)])


@pytest.mark.parametrize(
    ("task", "arena", "message"),
    [("transport", "room", "the zone 'green'"), ("transport", "nest", "movable_cyl"), ("collection", "depot", "items")],
)
def test_unsuitable_arena_is_refused(task, arena, message):
    with pytest.raises(brinkbot.InputError, match=message):
        create_world(task, arena=arena)


@pytest.mark.parametrize("task", ["transport", "collection"])
def test_reference_policy_beats_policies_without_inputs(task):
    evaluator = BaselineEvaluator(read_first_cell(task=task).components.task.create_runtime(), 0)
    reference_score, *other_scores = np.mean([evaluator.evaluate(100 * seed) for seed in range(4)], axis=0)
    assert reference_score > 30 > 10 > max(other_scores)


@pytest.mark.parametrize("physics", PHYSICS)
def test_copy_continues_with_separate_objects(physics):
    world = create_started_world("transport", robots=2, physics=physics)
    world.objects[["x", "y"]] = 0, 0
    set_robot_poses(world, [(-0.4, -0.09, 0), (-0.4, 0.09, 0)])
    drive_robots(world, FORWARD[:2], 5)
    duplicate = copy.deepcopy(world)
    for target in (world, duplicate):
        drive_robots(target, FORWARD[:2], 5)
    assert world.objects["x"][0] > 0.15
    assert duplicate.objects["x"] == pytest.approx(world.objects["x"], abs=0 if physics == "planar" else 0.002)


def test_objects_persist_in_epochs_checkpoints_and_unrelated_changes():
    world = create_started_world("collection")
    initial_positions = get_object_positions(world)
    drive_robots(world, FORWARD, 60)
    world.create_next_epoch(0)
    restored, changed = create_world("collection"), create_world("collection", speed=0.1)
    restored.load_state_dict(world.get_state_dict())
    changed.inherit_state(world, 1)
    assert get_object_positions(world) != initial_positions
    for other in (restored, changed):
        np.testing.assert_equal(other.get_state_dict(), world.get_state_dict())
    world.reset_episode(0)
    assert get_object_positions(world) == initial_positions


@pytest.mark.parametrize("seed", range(3))
def test_cylinder_that_a_change_adds_is_clear_of_robots(seed):
    world = create_world("transport", robots=60)
    world.inherit_state(create_started_world("collection", seed, robots=60), seed)
    begin_epoch(world)
    assert world.objects["y"][0] == -0.8
    assert world.robots["clearance"].min() > -0.005


class ItemCarrier(NamedTuple):
    carried_items: np.ndarray
    objects: object = None

    def reward(self, robot):
        return 0.0, 0.0


@pytest.mark.parametrize(("change", "expected"), [({"floor": 1}, 5), ({"items": [{"center": (0, 0)}]}, -1)])
def test_task_arrays_persist_only_while_the_objects_do(change, expected):
    task = brinkbot.FootbotTask(lambda arena, robots, settings: ItemCarrier(np.full(robots, -1)), sensors="objects")
    fields = brinkbot.load_arena("nest").model_dump()
    previous, world = (create_world(task, arena=brinkbot.Arena(**fields | keys), robots=1) for keys in ({}, change))
    previous.create_next_epoch(0)
    previous.task.carried_items[0], previous.objects["carrier"][5] = 5, 0
    world.inherit_state(previous, 0)
    assert world.task.carried_items.tolist() == [expected]


def test_displaced_robots_return_to_their_own_start_areas():
    starts = [{"x": x, "y": 1, "heading": 0} for x in (-1, 0, 1)]
    previous = create_started_world("collection", robots=3)
    poses = [(0, -1, 0), (-1, 1, 0), (0.3, -1, 0)]  # Robot 1 occupies the start of robot 0.
    set_robot_poses(previous, poses)
    arena = brinkbot.Arena(start=starts, cylinders=[{"center": (0, -1), "radius": 0.5}])
    world = create_world("obstacle-avoidance", arena=arena, robots=3)
    world.inherit_state(previous, 0)
    first, *others = world.robots[["x", "y"]].tolist()
    assert others == [(-1, 1), (1, 1)]
    assert 0.17 < math.dist(first, (-1, 1)) < 0.5


def test_scattered_cylinder_avoids_given_poses():
    env = gym.make("brinkbot/Transport-v0", robots=1, physics="planar").unwrapped
    for seed in range(10):
        env.reset(seed=seed, options={"poses": [(0, -0.8, 0)]})
        assert abs(env.world.objects["x"][0]) > 0.38
    env = brinkbot.parallel_env("transport", robots=2, physics="planar")
    with pytest.raises(brinkbot.InputError, match="overlaps a movable cylinder"):
        env.reset(seed=0, options={"poses": [(-0.3, -0.8, 0), (0.3, -0.8, 0)]})


@pytest.mark.parametrize("task", ["Transport", "Collection"])
def test_vector_env_equals_single_envs_across_autoresets(task):
    settings = {"robots": 25, "steps": 30, "physics": "planar"}
    envs = [gym.make_vec(f"brinkbot/{task}-v0", 3, mode, **settings) for mode in ("vector_entry_point", "sync")]
    np.testing.assert_equal(*(env.reset(seed=0)[0] for env in envs))
    for actions in np.random.default_rng(0).random((70, 3, 25, 2)) < 0.9:
        np.testing.assert_equal(*(env.step(actions)[:4] for env in envs))


@pytest.mark.slow
def test_memoryless_controller_of_gauci_forms_one_cluster(capsys):
    runpy.run_path(str(EXAMPLES / "gauci.py"))
    assert capsys.readouterr().out.split().count("20") >= 9


def test_transport_gives_no_credit_for_a_scattered_cylinders_initial_position():
    area = {"x": 0, "y": [-1.5, 0.5]}
    fields = brinkbot.load_arena("depot").model_dump() | {"start": {"x": [-1.9, -1.5], "y": [1.5, 1.9]}}
    arena = brinkbot.Arena(**fields | {"movable_cylinders": [{"radius": 0.3, "mass": 4, "area": area}]})
    for seed in range(4):
        world = create_world("transport", arena=arena, robots=1)
        world.reset_episode(seed)
        begin_epoch(world)
        step_world(world, [(0, 0)])
        assert world.robots["bonus"][0] == 0

"""The rewards, inputs and measures of the built-in foot-bot tasks."""

import numpy as np
import pytest

import brinkbot

from support.worlds import begin_epoch, create_world, drive_robots, set_robot_poses, step_world

MAX_STEP_REWARD = 100 / 800


def create_single_robot_world(x, y, task="obstacle-avoidance", **settings):
    world = create_world(task, robots=1, noise=False, **settings)
    set_robot_poses(world, [(x, y, 0)])
    return world


def step_and_get_reward(world, *action):
    """Apply `action` to the single robot of `world`, and return the reward."""
    step_world(world, [action])
    return world.robots["movement_reward"][0] + world.robots["bonus"][0]


@pytest.mark.parametrize(
    ("left", "right", "expected"), [(1, 1, MAX_STEP_REWARD), (1, 0, 0), (0, 1, 0), (0, 0, 0), (-1, -1, 0), (-1, 0.3, 0)]
)
def test_movement_reward_requires_driving_straight(left, right, expected):
    assert step_and_get_reward(create_single_robot_world(0, 1), left, right) == expected


@pytest.mark.parametrize(
    ("task", "wall", "weight"),
    [("obstacle-avoidance", 1.45, 1), ("two-regions", 1.45, 1), ("foraging", 1.95, 2)],
)
def test_proximity_reduces_reward(task, wall, weight):
    theta = 0.0100527 / (0.12 / np.cos(np.radians(7.5)) - 0.085036758 + 0.000163144)
    assert step_and_get_reward(create_single_robot_world(0, wall - 0.12, task=task), 1, 1) == pytest.approx(
        MAX_STEP_REWARD * (1 - weight * theta), rel=1e-5
    )


@pytest.mark.parametrize(("region", "sign"), [("epoch", 1), ("start", -1)])
def test_reward_is_negative_outside_assigned_region(region, sign):
    world = create_single_robot_world(0, 1, task="two-regions", region=region)
    assert begin_epoch(world)[0, 8] == 1
    assert [step_and_get_reward(world, 1, 1) for _ in range(2)] == [MAX_STEP_REWARD, -MAX_STEP_REWARD]
    assert step_world(world, [(0, 0)])[0, 8] == 0
    begin_epoch(world)
    assert step_and_get_reward(world, 1, 1) == sign * MAX_STEP_REWARD


@pytest.mark.parametrize(("y", "expected"), [(1.2, 50), (0.8, -100), (-1.2, -100)])
def test_foraging_rewards_one_pick_up_and_delivery_only_in_green_zone(y, expected):
    world = create_single_robot_world(0, -1.2, task="foraging")
    assert [step_and_get_reward(world, 0, 0, hook) for hook in (0, 1, 1)] == [0, 50, 0]
    world.robots["y"] = y
    assert [step_and_get_reward(world, 0, 0, hook) for hook in (1, 0, 0)] == [0, expected, 0]
    assert world.task.counts.tolist() == [[1, expected > 0, expected < 0]]


def test_foraging_has_no_pick_up_outside_blue_zone():
    assert step_and_get_reward(create_single_robot_world(0, -0.9, task="foraging"), 0, 0, 1) == 0


@pytest.mark.parametrize("carrying_input", [False, True])
def test_foraging_inputs_encode_zones_and_epoch_start_clears_load(carrying_input):
    world = create_single_robot_world(0, -1.2, task="foraging", carrying_input=carrying_input)
    assert step_world(world, [(0, 0, 1)])[0, 16:].tolist() == [0, 1] + [1] * carrying_input
    world.robots["y"] = 1.2
    assert begin_epoch(world)[0, 16:].tolist() == [1, 0] + [0] * carrying_input
    assert step_and_get_reward(world, 0, 0, 0) == 0


def test_region_boundary_is_arena_center():
    world = create_single_robot_world(
        1.49, 0, task="two-regions", arena=brinkbot.Arena(start={"x": [0, 3], "y": [-1, 1]})
    )
    assert [step_and_get_reward(world, 1, 1) for _ in range(2)] == [MAX_STEP_REWARD, -MAX_STEP_REWARD]


def run_constant_epoch(task, poses, wheel_commands, **settings):
    """Run an epoch of `task` from `poses` with constant `wheel_commands`. Return the final info as per-robot lists."""
    env = brinkbot.parallel_env(task, physics="planar", robots=len(poses), noise=False, **settings)
    env.reset(options={"poses": poses})
    while env.agents:
        infos = env.step(dict.fromkeys(env.agents, wheel_commands))[-1]
    return {name: [info[name] for info in infos.values()] for name in infos["robot_0"]}


@pytest.mark.parametrize(("steps", "speed"), [(800, 0.25), (45, 0.02)])
def test_phototaxis_rewards_distance_decrease(steps, speed):
    info = run_constant_epoch(
        "phototaxis", [(0, 0, 0), (0, 1, np.pi / 3), (0, -1, np.pi)], (1, 1), steps=steps, speed=speed
    )
    distance = steps * speed / 10
    assert info["score"] == pytest.approx([100, 50, -100], abs=0.02)
    assert info["final_distance"] == pytest.approx(100_000 - distance * np.array([1, 0.5, -1]), abs=0.01)
    assert info["distance_covered"] == pytest.approx([distance] * 3)
    assert info["final_x"] == pytest.approx([distance, distance / 2, -distance])
    assert info["contacts"] == [0, 0, 0]


def test_aggregation_reward_is_largest_cluster_fraction():
    x_positions = np.array([0, 0.78, 0.39, 1.19, 1.5])
    info = run_constant_epoch("aggregation", [(x, 1, 0) for x in x_positions], (0, 0), steps=7)
    assert info["score"] == pytest.approx([60] * 5)
    assert info["centroid_distance"] == pytest.approx(abs(x_positions - x_positions.mean()))


def test_homing_reward_is_fraction_of_robots_on_patch():
    info = run_constant_epoch(
        "homing", [(0.8, 0.8, 0), (0.8, 1.39, 0), (1.41, 0.8, 0), (-1.9149, 0, 0)], (0, 0), steps=7
    )
    assert info["score"] == pytest.approx([50] * 4)
    assert info["robots_home"] == [2] * 4
    assert info["contacts"] == [0, 0, 0, 7]


def test_inherited_state_keeps_valid_poses_and_resamples_invalid_ones():
    previous_world = create_world("two-regions", arena="room", robots=4, region="start", slow_wheels=1)
    previous_world.create_next_epoch(0)
    set_robot_poses(previous_world, [(-0.01, 1, 0), (0, 0, 0), (1.8, 0, 0), (1, -1, 0)])
    poses = drive_robots(previous_world, [(1, 1)] * 4, step_count=3)
    world = create_world("two-regions", arena="square", robots=4, region="start", steps=5)
    world.inherit_state(previous_world, seed=0)
    # Robot 1 is inside the box, and robot 2 outside the walls.
    assert (world.robots["x"] == poses[:, 0]).tolist() == [True, False, False, True]
    assert all((world.robots[name] == previous_world.robots[name]).all() for name in ("rng_state", "fault_seed"))
    assert begin_epoch(world)[:, 8].tolist() == [0, 1, 1, 1]
    assert (world.robots["clearance"] > 0).all()
    assert (abs(world.robots["x"]) < 1.45).all()

"""Signals, tasks' real inputs and outputs, the compass, dead wheels, and site selection."""

from typing import NamedTuple

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import brinkbot
from brinkbot.envs.rendering.scene import get_led_colors
from brinkbot.robots.state import get_poses

from support import reference_simulation as reference
from support.helpers import FOOT_BOT, PHYSICS, read_first_cell
from support.worlds import ZONES, arenas, begin_epoch, create_world, create_world_at, drive_robots, step_world

SIGNALLING = {"task": "site-selection", "observation": "raw", "sensors": "none"}


class Battery(NamedTuple):
    """A task in which the output `drain` lowers the input `charge`, and the input `front` repeats a reading."""

    initial_charge: float = 1.0

    def begin(self, robot, placed):
        robot.charge = self.initial_charge

    def update_inputs(self, robot):
        robot.charge -= robot.drain / 2
        robot.front = robot.proximity[0]

    def reward(self, robot):
        return robot.drain, 0.0


def define_battery(rules=None, **options):
    options = {"real_inputs": ("charge", "front"), "real_outputs": ("drain",)} | options
    return brinkbot.FootbotTask(lambda arena, robots, settings: rules or Battery(), "room", **options)


@given(arenas(), st.integers(1, 45), st.floats(0.3, 5), st.sampled_from([1, 4]), st.integers(0, 99))
def test_received_signals_match_reference_implementation(arena, robots, reach, sector_count, seed):
    world = create_world(**SIGNALLING, arena=arena, robots=robots, reach=reach, signal_sectors=sector_count)
    world.reset_episode(seed)
    assert not begin_epoch(world).any()
    outputs = np.random.default_rng(seed).uniform(-1.5, 1.5, (robots, 5))
    inputs, signals = step_world(world, outputs), (outputs[:, 3:].clip(-1, 1) + 1) / 2
    poses = get_poses(world.robots)
    for robot in range(0, robots, 16):
        senders_by_sector = [[] for _ in range(sector_count)]
        for sender, (_, bearing) in reference.compute_packets(arena, poses, robot, reach).items():
            senders_by_sector[int(np.degrees(bearing) % 360 * sector_count // 360)].append(sender)
        expected = [signals[senders].sum(axis=0) / max(len(senders), 1) for senders in senders_by_sector]
        assert inputs[robot, :-2] == pytest.approx(np.transpose(expected).ravel(), abs=1e-5)


@pytest.mark.parametrize("physics", PHYSICS)
@pytest.mark.parametrize(("packet_loss", "expected"), [(0, [[1, 0], [0, 1]]), (1, [[0, 0], [0, 0]])])
def test_binary_signals_reach_neighbors_unless_lost(physics, packet_loss, expected):
    settings = {"task": "site-selection", "physics": physics, "packet_loss": packet_loss, "action": "binary"}
    world = create_world_at([(0, 0, 0), (1, 0, 0)], **settings)
    assert step_world(world, [[0, 0, 0, 0, 1], [0, 0, 0, 1, 0]])[:, 8:10].tolist() == expected


def test_signals_follow_the_hook_and_precede_the_task_bits():
    channels = read_first_cell(task="foraging", signal_outputs=2, sensors="compass").components.task.channels
    assert channels.output_names == ("left", "right", "hook", "signal_0", "signal_1")
    assert channels.input_names[3:] == ("compass_3", "received_signals_0", "received_signals_1", "in_green", "in_blue")


@pytest.mark.parametrize("blind_sensors", [0, 24])
def test_task_reads_its_outputs_and_writes_its_inputs(blind_sensors):
    env = brinkbot.parallel_env(
        define_battery(), robots=1, physics="planar", action="continuous", noise=False, blind_sensors=blind_sensors
    )
    observations, _ = env.reset(seed=0, options={"poses": [(1.9, 0, 0)]})
    assert observations["robot_0"][0] == 1
    assert (observations["robot_0"][1] > 0.5) == (not blind_sensors)
    for drain, charge in ((0.5, 0.75), (1, 0.25), (1, -0.25), (1, -0.75)):
        observations, rewards, *_ = env.step({"robot_0": [0, 0, drain]})
        assert (observations["robot_0"][0], rewards["robot_0"]) == (charge, drain)
        assert observations["robot_0"] in env.observation_space("robot_0")
    with pytest.raises(brinkbot.InputError, match="`real_inputs` to NaN or outside its range, from -1 to 1"):
        env.step({"robot_0": [0, 0, 1]})


def test_nan_task_input_is_rejected():
    with pytest.raises(brinkbot.InputError, match="`real_inputs` to NaN"):
        begin_epoch(create_world(define_battery(Battery(np.nan))))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"task": define_battery(real_outputs=("x",))}, "'x' can't name a sensor, or a real input or output"),
        ({"task": define_battery(real_outputs=("charge",))}, "'charge' can't name"),
        ({"task": define_battery(real_inputs=("a b",))}, "'a b' can't name"),
        ({"task": define_battery(real_inputs="charge")}, "`real_inputs` should be a tuple of names"),
        ({"task": define_battery(real_inputs=())}, "has a method 'update_inputs', but no `real_inputs`"),
        ({"signal_outputs": 9}, "signal_outputs = 9: should be an integer from 0 to 8"),
        ({"signal_outputs": 1, "signal_sectors": 3}, "signal_sectors = 3: should be 1, 2, 4 or 8"),
        (
            {"signal_outputs": 1, "robot_model": FOOT_BOT.model_copy(update={"range_and_bearing": None})},
            r"signal_outputs = 1: the robot model has no \[range_and_bearing\]",
        ),
        ({"dead_wheels": 2, "slow_wheels": 1}, "a robot has 2 wheels"),
        ({"task": "site-selection", "arena": "room"}, "needs an arena with the zones 'green' and 'blue'"),
    ],
)
def test_invalid_settings_are_rejected(settings, message):
    with pytest.raises(brinkbot.InputError, match=message):
        brinkbot.read_study(settings)


def test_compass_reads_projections_of_heading():
    headings = np.linspace(0, 2 * np.pi, 13)
    world = create_world_at(
        [(index, 0, angle) for index, angle in enumerate(headings)], sensors="compass", observation="raw"
    )
    expected = np.cos(headings[:, None] - np.arange(4) * np.pi / 2).clip(0)
    assert world.observations[:, :4] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("dead_wheels", "slow_wheels", "expected"), [(1, 0, [0, 0.25]), (1, 1, [0, 0.125]), (2, 0, [0, 0])]
)
def test_dead_wheel_stands_still_on_a_random_side(dead_wheels, slow_wheels, expected):
    world = create_world(robots=20, dead_wheels=dead_wheels, slow_wheels=slow_wheels)
    world.reset_episode(0)
    begin_epoch(world)
    drive_robots(world, np.ones((20, 2)))
    speeds = np.column_stack([world.robots["left_speed"], world.robots["right_speed"]])
    assert np.sort(speeds).tolist() == [expected] * 20
    assert len(np.unique(speeds, axis=0)) == 3 - dead_wheels


def test_better_site_is_drawn_per_episode_and_rewards_matching_opinions():
    arena = brinkbot.Arena(start={"x": [-1, 1], "y": [-1, 1]}, zones=ZONES | {"green": {"x": [-2, 2], "y": [-2, 2]}})
    env = gym.make_vec("brinkbot/SiteSelection-v0", 200, arena=arena, robots=4, steps=1)
    observations, _ = env.reset(seed=0)
    is_green_better = observations[:, 0, -2] > 0
    assert 70 < is_green_better.sum() < 130
    assert not observations[..., -1].any()
    actions = np.zeros((200, 4, 5), np.int8)
    actions[:, 0, 2] = 1  # One robot of four chooses blue.
    assert env.step(actions)[1].tolist() == np.where(is_green_better, 75, 25).tolist()


def test_leds_show_signals():
    world = create_world_at([(0, 0, 0), (1, 0, 0), (2, 0, 0)], task="site-selection")
    step_world(world, [[0, 0, 0, -1, -1], [0, 0, 0, 1, -1], [0, 0, 0, 0, 1]])
    assert get_led_colors(world) == ["#ffffff", "#00ffff", "#7f00ff"]

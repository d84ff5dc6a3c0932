"""Neighbour and ground sensors, input selection, faults, and user-defined swarm tasks."""

from typing import NamedTuple

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import brinkbot
from brinkbot.robots.state import get_poses

from support import reference_simulation as reference
from support.helpers import FOOT_BOT, read_first_cell
from support.worlds import (
    EMPTY_ARENA,
    arenas,
    begin_epoch,
    create_world,
    create_world_at,
    drive_robots,
    load_argos_recording,
    set_robot_poses,
    step_world,
)

BLIND_ROBOT = FOOT_BOT.model_copy(update={"proximity": None})


class RelayTask(NamedTuple):
    """A task that records packets and floods a bit from robot 0. The bit is a robot's input and its epoch reward."""

    packets: np.ndarray  # [receiver, sender, 2]: range and bearing
    sensors: int = 1

    def begin(self, robot, placed):
        self.packets[robot.number] = np.nan
        robot.message[9] = robot.number == 0

    def hear(self, robot, packet):
        self.packets[robot.number, packet.sender, 0] = packet.range
        self.packets[robot.number, packet.sender, 1] = packet.bearing
        robot.message[9] |= packet.message[9]

    def observe(self, robot):
        return robot.message[9] * (1 + (robot.x > 100))  # Overflows the declared bit beyond x = 100

    def reward_epoch(self, robots, rewards):
        for robot in robots:
            rewards[robot.number] = robot.message[9]


RELAY = brinkbot.FootbotTask(lambda arena, robots, settings: RelayTask(np.zeros((robots, robots, 2))), "room")


def test_packet_ranges_and_bearings_match_argos():
    poses, recorded_packets = load_argos_recording("argos-neighbors-barriers", "^(x|y|heading)$", "heard")
    world = create_world(RELAY, arena="barriers", robots=12)
    for step_poses, rows in zip(poses, recorded_packets, strict=True):
        set_robot_poses(world, step_poses)
        expected = np.full((12, 12, 2), np.nan)
        for robot, (packets,) in enumerate(rows):
            for sender, *values in (packet.split(":") for packet in packets.split()):
                expected[robot, int(sender)] = values
        np.testing.assert_allclose(world.task.packets, expected, atol=0.001)


@given(arenas(), st.integers(1, 70), st.floats(0.3, 5), st.integers(0, 99))
def test_neighbor_and_ground_sensors_match_reference_implementation(arena, robots, reach, seed):
    world = create_world(RELAY, arena=arena, robots=robots, reach=reach, sensors="neighbors+ground", observation="raw")
    world.reset_episode(seed)
    inputs = begin_epoch(world)
    poses = get_poses(world.robots)
    connectivity = world.hearing()
    for robot in range(0, robots, 24):
        packets = reference.compute_packets(arena, poses, robot, reach)
        sectors = np.zeros(8)
        for distance, bearing in sorted(packets.values(), reverse=True):
            sectors[int(np.degrees(bearing) % 360 // 45)] = 1 - distance / reach
        assert np.flatnonzero(connectivity[robot]).tolist() == list(packets)
        assert inputs[robot, :12] == pytest.approx(
            [*reference.compute_ground_readings(arena, poses[robot]), *sectors], abs=1e-5
        )


@pytest.mark.parametrize("robots", [20, 32, 33, 150])
def test_neighbor_sector_reads_nearest_received_sender(robots):
    world = create_world(RELAY, arena="room", robots=robots, sensors="neighbors", observation="raw", packet_loss=0.2)
    for seed in range(5):
        world.reset_episode(seed)
        inputs = begin_epoch(world)
        x, y, heading = get_poses(world.robots).T
        expected = np.zeros((robots, 8))
        receivers, senders = world.hearing().nonzero()
        displacements = (x[senders] - x[receivers] + 1j * (y[senders] - y[receivers])) / np.exp(1j * heading[receivers])
        np.maximum.at(
            expected, (receivers, (np.angle(displacements, deg=True) // 45).astype(int)), 1 - abs(displacements) / 3
        )
        assert inputs[:, :8] == pytest.approx(expected, abs=1e-5)


def test_packet_losses_are_independent():
    poses = [(0, 0, 0), (1, 0.2, 0), (1.5, 1, 0)]
    world = create_world_at(poses, task=RELAY, sensors="neighbors", observation="raw", packet_loss=0.3)
    deliveries = []
    world.reset_episode(0)
    set_robot_poses(world, poses)
    for _ in range(2000):
        reading = step_world(world, [(0, 0)] * 3)[0, 0]
        connectivity = world.hearing()
        assert reading == pytest.approx(max(connectivity[0] * (1 - np.hypot(*np.transpose(poses)[:2]) / 3)))
        deliveries.append(connectivity[~np.eye(3, dtype=bool)])
    assert np.mean(deliveries, axis=0) == pytest.approx([0.7] * 6, abs=0.03)
    assert abs(np.corrcoef(np.transpose(deliveries)) - np.eye(6)).max() < 0.08


def test_message_propagates_one_hop_per_step_and_epoch_reward_is_added_once():
    world = create_world_at([(0.5 * index, 0, 0) for index in range(6)], task=RELAY, steps=3)
    assert begin_epoch(world)[:, 0].tolist() == [1, 1, 0, 0, 0, 0]
    for reached_count in (3, 4, 5):
        assert not world.robots["score"].any()
        assert step_world(world, [(0, 0)] * 6).sum() == reached_count
    assert world.robots["score"].tolist() == [1, 1, 1, 1, 1, 0]


def test_observe_with_undeclared_bits_raises():
    with pytest.raises(
        brinkbot.InputError, match=r"test_swarms.py, line \d+: observe returned more bits.*set `sensors`"
    ):
        create_world_at([(200, 0, 0)], task=RELAY)


def test_vector_envs_have_independent_task_state():
    settings = {"task": RELAY, "robots": 9, "reach": 1.2, "steps": 4}
    vector_env = gym.make_vec("brinkbot/Homing-v0", 3, **settings)
    vector_env.reset(seed=0)
    for _ in range(4):
        info = vector_env.step(np.ones((3, 9, 2)))[-1]
    assert len({row.sum() for row in info["score"]}) > 1
    for seed in range(3):
        world = create_world(**settings)
        world.reset_episode(seed)
        begin_epoch(world)
        assert (drive_robots(world, [(1, 1)] * 9, step_count=4)[:, :2] == info["pose"][seed, :, :2]).all()
        assert (world.robots["score"] == info["score"][seed]).all()


@pytest.mark.parametrize("sectors", [1, 3, 8, 24])
def test_observation_bits_match_thresholded_readings(sectors):
    settings = {"task": "homing", "robots": 61, "sectors": sectors, "threshold": 0.2, "observation": "raw"}
    for observation in brinkbot.parallel_env(physics="planar", **settings).reset(seed=0)[0].values():
        rings = [observation[name].reshape(sectors, -1).max(axis=1) for name in ("proximity", "light")]
        assert (
            observation["bits"]
            == (np.concatenate([*rings, observation["ground"], observation["neighbors"]]) > np.float32(0.2))
        ).all()


def test_sensor_faults_are_contiguous_persistent_and_do_not_affect_score():
    faults = {"blind_sensors": 3, "stuck_sensors": 5, "random_sensors": 7}
    runs = []
    for settings in ({}, faults):
        world = create_world(robots=40, observation="raw", **settings)
        world.reset_episode(0)
        inputs = [[begin_epoch(world)] + [step_world(world, [(1, 1, 0)] * 40) for _ in range(20)] for _ in range(2)]
        runs.append((np.concatenate(inputs)[..., :48].reshape(42, 80, 24).transpose(1, 2, 0), world.robots["score"]))
    (nominal, nominal_scores), (faulty, faulty_scores) = runs
    assert (nominal_scores == faulty_scores).all()
    first_faulty_indices = []
    for ring, nominal_ring in zip(faulty, nominal, strict=True):
        is_faulty = (ring != nominal_ring).any(axis=1)
        first_faulty_indices.append(np.flatnonzero(is_faulty & ~np.roll(is_faulty, 1)).item())
        blind, stuck, random, _ = np.split(np.roll(ring, -first_faulty_indices[-1], axis=0), [3, 8, 15])
        assert is_faulty.sum() == 15
        assert not blind.any()
        assert np.ptp(stuck, axis=1).max() == 0 < np.ptp(stuck)
        assert random.std(axis=1) == pytest.approx([12**-0.5] * 7, abs=0.1)
    assert len(set(first_faulty_indices)) > 18


@pytest.mark.parametrize(("slow_wheels", "expected_speeds"), [(1, {(0.1, 0.2), (0.2, 0.1)}), (2, {(0.1, 0.1)})])
def test_slow_wheels_turn_at_half_speed(slow_wheels, expected_speeds):
    world = create_world(robots=12, speed=0.2, slow_wheels=slow_wheels)
    world.reset_episode(0)
    begin_epoch(world)
    drive_robots(world, [(1, 1)] * 12)
    assert set(world.robots[["left_speed", "right_speed"]].tolist()) == expected_speeds


def test_wheel_and_proximity_noise_match_configured_distributions():
    world = create_world_at([(0, 0, 0)], noise=True, wheel_noise=0.1, proximity_noise=0.01)
    factors = []
    readings = []
    for _ in range(3000):
        drive_robots(world, [(1, -1)])
        factors.append(np.divide(world.robots[["left_speed", "right_speed"]].item(), (0.25, -0.25)))
        readings.append(world.robots["theta"][0])
    assert np.quantile(factors, [0.023, 0.159, 0.5, 0.841]) == pytest.approx([0.8, 0.9, 1, 1.1], abs=0.01)
    assert abs(np.corrcoef(np.transpose(factors))[0, 1]) < 0.06
    assert max(readings) == pytest.approx(0.01, rel=0.001)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"blind_sensors": 25}, "blind_sensors = 25: a ring has only 24 sensors"),
        ({"blind_sensors": 20, "stuck_sensors": 5}, "blind_sensors = 20, stuck_sensors = 5: a ring has only 24"),
        ({"slow_wheels": 3}, "slow_wheels = 3"),
        ({"sensors": "proximity+neighbours"}, "did you mean 'neighbors'"),
        ({"sensors": "none"}, "has no task inputs"),
        ({"sectors": 5}, "sectors = 5: should divide"),
        (
            {"arena": {"start": {"x": 0, "y": 0}, "cylinders": [{"center": [1, 1], "radius": 0.1, "height": 0.05}]}},
            "height = 0.05",
        ),
        ({"robot_model": BLIND_ROBOT}, "has no proximity sensors, which task = 'obstacle-avoidance' reads"),
        ({"speed": 2}, "speed = 2"),
        ({"task": "homing", "arena": "room"}, "needs an arena with a patch"),
        ({"task": "phototaxis", "arena": EMPTY_ARENA}, "needs an arena with a lamp"),
        ({"arena": {"start": {"x": 0, "y": 0}, "patches": [{"center": [0, 0], "radius": 1, "grey": 2}]}}, "grey = 2"),
        ({"arena": {"start": {"x": 0, "y": 0}, "patches": [{"center": [0, 0], "grey": 0}]}}, "a radius or a size"),
    ],
)
def test_invalid_settings_raise(settings, message):
    with pytest.raises(brinkbot.InputError, match=message):
        brinkbot.parallel_env(**{"task": "obstacle-avoidance", "physics": "planar"} | settings)


def test_replicate_keeps_fault_seeds_in_test_epochs():
    cell = read_first_cell(robots=3, nodes=30, epochs=2, fresh_epochs=1, steps=5, blind_sensors=3)
    replicate = cell.create_replicate(0)
    fault_seeds = []
    for _ in range(3):
        replicate.advance()
        fault_seeds.append(replicate.search.task.world.robots["fault_seed"].tolist())
    assert fault_seeds == [replicate._test_evaluator.runtime.world.robots["fault_seed"].tolist()] * 3
    assert len(set(fault_seeds[0])) == 3


@pytest.mark.parametrize("task", ["phototaxis", "aggregation", "homing"])
def test_reference_policy_exceeds_floor_score_for_all_observation_and_action_modes(task):
    grid = {"observation": ["binary", "raw"], "action": ["binary", "continuous", "reversible"], "sectors": 24}
    small_search = {"founders": 2, "population": 2, "generations": 1, "fresh_exams": 3, "replicates": 1}
    study = {"kind": "evolution", "task": task, "controller": "neural-network"} | grid | small_search
    champions = brinkbot.run(study, workers=1, progress=False).champions
    assert champions.reference_score.between(80, 100).all()
    assert (champions.floor_score < 70).all()

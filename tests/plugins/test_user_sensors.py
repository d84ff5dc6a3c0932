"""Users' own sensors."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import brinkbot
from brinkbot.robots.state import get_poses

from support import reference_simulation as reference
from support.helpers import EXAMPLES, PHYSICS, read_first_cell
from support.worlds import arenas, begin_epoch, create_world, create_world_at

RANGE_FINDER = f"{EXAMPLES}/range_finder.py:RangeFinder"


class Constant(NamedTuple):
    values: np.ndarray
    readings: int = 1

    def read(self, robot, world, readings):
        readings[0] = self.values[0]


class Counter(Constant):
    def read(self, robot, world, readings):
        self.values[0] += 1


class Light(Constant):
    pass


@given(arenas(), st.integers(1, 30), st.integers(0, 99))
def test_rays_match_reference_implementation(arena, robots, seed):
    world = create_world(arena=arena, robots=robots, sensors=RANGE_FINDER, observation="raw")
    world.reset_episode(seed)
    inputs, poses = begin_epoch(world), get_poses(world.robots)
    positions, expected = poses[:, 0] + 1j * poses[:, 1], []
    for angle in poses[0, 2] + np.arange(-2, 3) / 2:
        hits = reference.iter_ray_hits(arena, positions[1:], positions[0], np.exp(1j * angle))
        expected.append(1 - min([1, *(distance for distance, _ in hits)]))
    assert inputs[0, :5] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("physics", PHYSICS)
def test_sensor_has_a_key_in_dict_observations(physics):
    env = brinkbot.parallel_env("phototaxis", robots=2, sensors=RANGE_FINDER, observation="raw", physics=physics)
    observations, _ = env.reset(seed=0, options={"poses": [(0, 0, 0), (0.585, 0, 0)]})
    assert observations["robot_0"]["range_finder"] == pytest.approx([0, 0, 0.5, 0, 0], abs=1e-3)
    assert observations["robot_0"] in env.observation_space("robot_0")


def test_study_stores_sensor_and_recreates_it():
    study = {"sensors": ["proximity", f"{RANGE_FINDER}+Compass"], "robots": 2, "steps": 10, "epochs": 2, "nodes": 30}
    brinkbot.run(study | {"fresh_epochs": 1, "replicates": 1}, out="out", workers=2)
    results = brinkbot.load("out")
    cell = results.cell(2, trust=True)
    assert cell.components.task.channels.input_names[3:5] == ("compass_3", "range_finder_0")
    champions = [results.controller(index) for index in (2, 3)]
    assert brinkbot.Problem(cell).fresh(champions)["score"].tolist() == results.champions["fresh_score"][2:].tolist()
    assert cell.make_env().observation_space("robot_0").n == 9


@pytest.mark.parametrize(
    ("sensor", "message"),
    [
        (Constant(np.array([np.nan])), "wrote a reading that is NaN or outside its range, from -1 to 1"),
        (Constant(np.array([1.5])), "wrote a reading that is NaN or outside its range"),
        (Constant(np.zeros(1), readings=65), "should have a field `readings`, from 1 to 64; got 65"),
        (Counter(np.zeros(1)), r"test_user_sensors.py, line \d+ can't be compiled.*read-?only"),
        (Light(np.zeros(1)), "'light' can't name a sensor"),
        ("sonar", "'sonar' is not a sensor or FILE.py:Name"),
    ],
)
def test_invalid_sensor_is_rejected(sensor, message):
    with pytest.raises(brinkbot.InputError, match=message):
        create_world_at([(0, 0, 0)], sensors=sensor)


def test_sensors_of_the_same_name_stay_distinct_in_randomize_and_transfer():
    for directory, max_range in (("near", 0.1), ("far", 3.0), ("copy", 3.0)):
        Path(directory).mkdir()
        source = (EXAMPLES / "range_finder.py").read_text().replace("float = 1.0", f"float = {max_range}")
        Path(directory, "sensor.py").write_text(source)
    near, far, copy = (f"{directory}/sensor.py:RangeFinder" for directory in ("near", "far", "copy"))
    study = {"task": "obstacle-avoidance", "controller": "neural-network", "robots": 3, "steps": 20}
    study |= {"observation": "raw", "action": "reversible"}

    def get_ranges(*tasks):
        return [task.plugins[task.sensors]().max_range for task in tasks]

    cell, renamed = (
        read_first_cell("evolution", **study, randomize={"sensors": [near, other]}) for other in (far, copy)
    )
    assert get_ranges(*cell.components.sampler.create_validation_tasks()) == [0.1, 3]
    assert cell.seed(0) == renamed.seed(0)
    cell = read_first_cell("evolution", **study, sensors=near, transfer={"sensors": far})
    assert get_ranges(cell.components.task, cell.components.transfer_sampler.task) == [0.1, 3]
    assert far in cell.sources.plugins

    problem = brinkbot.Problem(study | {"sensors": near}, workers=1)
    weights = np.random.default_rng(0).normal(size=problem.size)
    assert problem.transfer(weights, [{"sensors": far}], exams=1)["change"][1] != 0
    assert list(problem.cell.sources.plugins) == [near]

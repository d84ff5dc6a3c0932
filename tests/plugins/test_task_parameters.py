"""Tasks that declare settings of their own."""

import copy
from typing import NamedTuple

import gymnasium as gym
import numpy as np
import pytest
from pydantic import Field

import brinkbot

from support.helpers import EXAMPLES, assert_results_equal, read_first_cell

RECALL = f"{EXAMPLES}/delayed_recall.py:DelayedRecall"
STUDY = {"robots": 2, "steps": 5, "epochs": 4, "fresh_epochs": 1, "replicates": 1, "nodes": 30}


class Wage(NamedTuple):
    amount: float

    def reward(self, robot):
        return self.amount, 0.0


class ConstantReward(brinkbot.ParameterizedTask):
    amount: float = Field(1.0, ge=0)

    def make(self, arena, robot_count, settings):
        return Wage(self.amount)

    def create_task(self):
        return brinkbot.FootbotTask(self.make, sensors="proximity")


class ShadowingTask(ConstantReward):
    steps: int = 3


class EmptyTask(brinkbot.ParameterizedTask):
    def create_task(self):
        return None


@pytest.mark.usefixtures("in_process")
def test_parameter_is_axis_and_changes_in_mid_run():
    study = STUDY | {"task": ConstantReward, "amount": [2, 3], "changes": [{"epoch": 3, "amount": 7}]}
    results = brinkbot.run(study, out="out")
    scores = results.scores.query("robot == 0")
    assert scores["score"].tolist() == [10, 10, 35, 35, 15, 15, 35, 35]
    assert scores["amount"].tolist() == [2] * 4 + [3] * 4
    assert brinkbot.load("out").cell(2).settings["amount"] == 3


def test_episodic_parameter_reaches_workers_and_stored_results():
    study = {"kind": "evolution", "task": RECALL, "delay": [2, 9], "founders": 6, "population": 4, "generations": 2}
    study |= {"fresh_exams": 1, "replicates": 1}
    results = brinkbot.run(study, out="out", workers=2)
    assert results.champions["duration"].tolist() == [3, 10]
    assert_results_equal(brinkbot.run(study, out="out"), results)
    problem = brinkbot.Problem(brinkbot.load("out").cell(1, trust=True))
    assert problem.fresh([results.controller(1)])["duration"].tolist() == [10]


def test_default_value_changes_no_seed_or_key():
    default, explicit, other = (read_first_cell(task=ConstantReward, amount=amount) for amount in (None, 1, 2))
    assert (default.key, default.seed(0)) == (explicit.key, explicit.seed(0))
    assert default.key != other.key


@pytest.mark.parametrize(("overrides", "expected"), [({}, 4), ({"amount": 1}, 1), ({"amount": 6}, 6)])
def test_instance_supplies_defaults_in_every_interface(overrides, expected):
    settings = {"task": ConstantReward(amount=4), "steps": 1, "robots": 1, "controller": "neural-network"} | overrides
    problem = brinkbot.Problem(settings)
    scores = problem.transfer(np.zeros(problem.size), [{"robots": 2}, {"amount": 9}], exams=1)["score"]
    assert scores.tolist() == [expected, expected, 9]
    for env in (problem.cell.make_env(), brinkbot.parallel_env(settings["task"], physics="planar", **overrides)):
        env.reset(seed=0)
        assert copy.deepcopy(env).step(dict.fromkeys(env.agents, (0, 0)))[1]["robot_0"] == expected


def test_episodic_environments_take_parameters():
    cell = read_first_cell("evolution", task=RECALL, delay=7)
    for env, expected in ((brinkbot.TrialEnv(RECALL, delay=2), 3), (cell.make_env(), 8), (cell.make_env(delay=1), 2)):
        env.reset(seed=0)
        assert [env.step([0])[2] for _ in range(expected)] == [False] * (expected - 1) + [True]
    vector_env = gym.make_vec("brinkbot/Maze-v0", 2, task=RECALL, delay=1)
    vector_env.reset(seed=0)
    assert [vector_env.step([[0], [0]])[2].all() for _ in range(2)] == [False, True]
    with pytest.raises(brinkbot.InputError, match=r"'dely' is not a setting.*delay"):
        brinkbot.TrialEnv(RECALL, dely=2)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"task": ConstantReward, "amount": -1}, "amount = -1: should be greater than or equal to 0"),
        ({"task": ConstantReward, "amuont": 1}, "'amuont' is not a setting; did you mean 'amount'"),
        ({"task": ConstantReward, "changes": [{"epoch": 2, "amount": "x"}]}, "change at epoch 2: amount = 'x'"),
        ({"task": ShadowingTask}, "'steps' is the name of a built-in task setting"),
        ({"task": EmptyTask}, "its create_task should return a brinkbot.FootbotTask .* got NoneType"),
    ],
)
def test_invalid_parameters_are_rejected(settings, message):
    with pytest.raises(brinkbot.InputError, match=message):
        brinkbot.read_study(settings)


class SizedTask(ConstantReward):
    size: int = 3
    layout: str = "room"

    def create_task(self):
        defaults = {"robots": self.size, "steps": 2 * self.size}
        return brinkbot.FootbotTask(self.make, self.layout, sensors="proximity", defaults=defaults)


@pytest.mark.parametrize(("settings", "expected_steps"), [({}, 10), ({"steps": 7}, 7)])
def test_defaults_follow_an_overridden_parameter(settings, expected_steps):
    cell = read_first_cell("evolution", task=SizedTask, transfer={"size": 5}, **settings)
    for task in (cell.components.transfer_sampler.task, cell.make_env(size=5).world.settings):
        assert (task.robots, task.steps) == (5, expected_steps)


@pytest.mark.parametrize(("settings", "expected"), [({}, 3), ({"robots": 4}, 4)])
def test_adaptation_keeps_the_default_robot_count_of_its_initial_task(settings, expected):
    cell = read_first_cell(task=SizedTask, changes=[{"epoch": 2, "size": 5}], **settings)
    assert cell.settings["robots"] == cell.experiment.robots == expected
    assert [(phase.task.robots, phase.task.steps) for phase in cell.components.phases] == [
        (expected, 6),
        (expected, 10),
    ]


def test_randomized_parameter_must_not_change_the_default_arena():
    study = {"kind": "evolution", "task": SizedTask, "randomize": {"layout": ["room", "pillars"]}}
    with pytest.raises(brinkbot.InputError, match="the task's default arena differs between the conditions"):
        brinkbot.read_study(study)


@pytest.mark.parametrize(
    ("defaults", "message"), [(["robots"], "`defaults` should be a dict"), ({"robot": 2}, "'robot' in `defaults`")]
)
def test_invalid_defaults_are_rejected_in_studies_and_environments(defaults, message):
    task = brinkbot.FootbotTask(ConstantReward().make, sensors="proximity", defaults=defaults)
    for create in (lambda: read_first_cell(task=task), lambda: brinkbot.parallel_env(task)):
        with pytest.raises(brinkbot.InputError, match=message):
            create()

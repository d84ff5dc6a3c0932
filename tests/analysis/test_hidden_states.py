"""Tests of the hidden states in `Problem.replay`, against controllers that are stepped one action at a time."""

import numpy as np
import pytest
from pandas.testing import assert_frame_equal

from brinkbot import Problem

from support.helpers import EXAMPLES, extract_controller

BOOLEAN_NETWORK = {"controller": "boolean-network", "nodes": 70, "bias": 0.21}
NEURAL_NETWORK = {"controller": "neural-network", "hidden": 3, "recurrent": True}
MARKOV_BRAIN = {"controller": "markov-brain", "hidden": 4, "gates": "deterministic+ann+gp"}
STATE_MACHINE = {"controller": f"{EXAMPLES / 'state_machine.py'}:Machines"}


def create_controllers(problem, count):
    batch = problem.cell.components.controller_factory.create(0, 0, range(count))
    return [extract_controller(batch, index) for index in range(count)]


def get_hidden_state(controller):
    """Return the hidden part of `controller.state`, by column name."""
    input_count, output_count = controller.channels.inputs, controller.channels.outputs
    match controller.kind.name:
        case "boolean-network":
            return dict(zip(controller.names, controller.state, strict=True))
        case "markov-brain":
            prefix, values = "hidden", controller.state[input_count + output_count :]
        case "neural-network":
            prefix, values = "hidden", controller.state[input_count:][: controller.kind.hidden]
        case _:
            prefix, values = "memory", controller.state
    return {f"{prefix}_{index}": value for index, value in enumerate(values)}


def assert_states_match(rows, controller, seed):
    """Assert that `controller` has the hidden states in `rows` if given their inputs. Return whether they vary."""
    input_names, _ = controller.channels.names
    controller.reset(seed)
    expected = []
    for observation in rows[list(input_names)].to_numpy():
        controller.act(observation)
        expected.append(get_hidden_state(controller))
    actual = rows.loc[:, "reward":].drop(columns="reward")
    assert list(actual) == list(expected[0])
    np.testing.assert_allclose(actual, [list(state.values()) for state in expected], atol=1e-6)
    return (actual.nunique() > 1).any()


@pytest.mark.parametrize(
    ("settings", "trials"),
    [
        (BOOLEAN_NETWORK, 3),
        (NEURAL_NETWORK, 3),
        (NEURAL_NETWORK, 16),
        (MARKOV_BRAIN, 3),
        (MARKOV_BRAIN, 1),
        (MARKOV_BRAIN | {"gates": "cmb"}, 3),
        (STATE_MACHINE, 3),
    ],
)
def test_replay_has_the_state_after_each_step(settings, trials):
    problem = Problem({"task": "berry-world", "trials": trials, **settings}, workers=1)
    has_varying_state = False
    for controller in create_controllers(problem, 4):
        steps = problem.replay(controller, seed=4)
        assert_frame_equal(steps.loc[:, :"reward"], problem.replay(controller, seed=4, hidden_states=False))
        has_varying_state |= assert_states_match(steps[steps["trial"] == trials - 1], controller, 4 + trials - 1)
    assert has_varying_state


@pytest.mark.parametrize("settings", [BOOLEAN_NETWORK, MARKOV_BRAIN])
def test_swarm_replay_has_the_state_of_each_robot(settings):
    problem = Problem({"task": "obstacle-avoidance", "robots": 3, "steps": 30, **settings}, workers=1)
    swarm = create_controllers(problem, 3)
    robots = problem.replay(swarm, seed=3).groupby("robot")
    assert sum(assert_states_match(rows, swarm[robot], 3 + robot) for robot, rows in robots)

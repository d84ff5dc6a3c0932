"""Paths, markers and helpers that several test modules share."""

import contextlib
import importlib.util
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
from pandas.testing import assert_frame_equal

import brinkbot
from brinkbot._jit.function_pointers import CompiledObject
from brinkbot.controllers.registry import parse_controller
from brinkbot.evaluation.evaluator import Evaluator

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples"
STORED = ROOT / "tests/stored"
DATA = ROOT / "tests/data"
FOOT_BOT = brinkbot.load_robot_model("foot-bot")

needs_pybullet = pytest.mark.skipif(
    sys.platform != "linux" and not importlib.util.find_spec("pybullet"), reason="PyBullet is an extra on this platform"
)

PHYSICS = ["planar", pytest.param("pybullet", marks=needs_pybullet)]


def read_first_cell(kind="adaptation", **settings):
    """Return the first cell of the study with the experiment type `kind` and `settings`."""
    return brinkbot.read_study({"kind": kind, **settings}).cells[0]


def evaluate_controllers(cell, controllers, seed):
    """Return the `Evaluation` of each of `controllers`, run independently on the task of `cell` with `seed`."""
    with contextlib.closing(cell.components.task.create_runtime()) as runtime:
        evaluator = Evaluator(runtime, controllers.kind.traits)
        return evaluator.to_evaluation(evaluator.evaluate_population(controllers, seed))


def extract_controller(controllers, index):
    """Return the controller at `index` in the batch `controllers` as a standalone `Controller`."""
    return parse_controller(controllers.to_json(index), "", controllers.kind.sources)


def compute_swarm_actions(controllers, observations, seed=0):
    """Run `controllers` as a swarm on the input bitmasks `observations`. Return the last robot's output bitmasks."""
    channels = controllers.kind.channels
    policy = controllers.kind.create_swarm_policy(controllers, len(observations), seed + np.arange(len(controllers)))
    compiled_policy = CompiledObject(policy, "load_controller", "reset_state", "forward")
    load_controller, reset_state, forward = compiled_policy.calls
    load_controller(0)
    reset_state(0)
    actions = []
    for observation in observations:
        policy.inputs[:] = observation >> np.arange(channels.inputs)[:, None] & 1
        forward(1)
        actions.append(int(policy.outputs[:, len(controllers) - 1] @ 2.0 ** np.arange(channels.outputs)))
    return actions


def restore_sigint_handler():
    """Restore the default SIGINT action in a child process. A shell's background jobs inherit `SIG_IGN`."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def assert_results_equal(actual, expected):
    """Assert that the results `actual` and `expected` have identical scores, champion tables and champion 1."""
    options = {"check_exact": True, "check_categorical": False, "check_dtype": False}
    assert_frame_equal(actual.scores, expected.scores, **options)
    assert_frame_equal(actual.champions, expected.champions, **options)
    assert actual.controller(1).to_json() == expected.controller(1).to_json()

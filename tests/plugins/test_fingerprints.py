"""Fingerprints are part of stored cell keys, so those of unchanged user code must stay equal between releases."""

import sys
import types
from pathlib import Path

import pytest

import brinkbot
from brinkbot.plugins.fingerprints import compute_fingerprint

# Fingerprints hash bytecode and docstrings, so any edit to this source invalidates the expected values.
SOURCE = """
import math
from typing import NamedTuple

import numpy as np

import brinkbot
from brinkbot.controllers.export import maths, terms
from brinkbot.controllers.export.description import OUTPUTS, Block, Description, input_term, output_term

class Annealing(brinkbot.Method):
    temperature: float = 5.0
    def ask(self, search):
        return search.varied(search.current)
    def tell(self, search, candidates, evaluation):
        return {"incumbent": np.maximum(evaluation.scores, -self.temperature)}

class Weights(NamedTuple):
    values: np.ndarray
    def act(self, memory, inputs, outputs, stream):
        outputs[0] = self.values[0] * inputs[0]

class Linear(brinkbot.ControllerKind):
    scale: float = 1.0
    def random(self, rng):
        return Weights(rng.normal(0, self.scale, self.channels.inputs))
    class Mutation(brinkbot.Variation):
        rate: float = 0.1
        def change(self, controller, rng):
            controller.values[:] += self.rate

class Exportable(Linear):
    def describe(self, arrays):
        value = output_term(self.channels, maths.clamp(terms.as_term(1.0) * input_term(self.channels, 0), 1.0))
        return Description("Linear", self.channels, [], [], [Block("output", [(OUTPUTS[0], value)])])

class Rewire(NamedTuple):
    arcs: int = 30
    def vary(self, network, stream):
        network.wiring[0, 0] = brinkbot.below(stream, self.arcs)
    def accepts(self, score, incumbent, stream):
        return brinkbot.uniform(stream) < math.exp(score - incumbent)

class Recall(NamedTuple):
    inputs: int = 1
    outputs: int = 1
    def respond(self, trial, outputs):
        return outputs[0]

class Phototaxis(NamedTuple):
    lamp: tuple[float, float]
    def reward(self, robot):
        return math.hypot(robot.x - self.lamp[0], robot.y - self.lamp[1]), 0.0

def create_task(arena, robots, settings):
    return Phototaxis(arena.lamps[0].position[:2])

from brinkbot import Adapter, Arena, BooleanNetwork, Controller, Controllers, ControllerView, Evaluation, InputError
from brinkbot import MarkovBrain, Search, TrialEnv, below, load_arena, load_controller, uniform

def get_imported_names():
    return (
        Adapter, Arena, BooleanNetwork, Controller, Controllers, ControllerView, Evaluation, InputError,
        MarkovBrain, Search, TrialEnv, below, load_arena, load_controller, uniform,
    )

ANNEALING = Annealing(temperature=2)
LINEAR = Linear(scale=2)
EPISODIC_TASK = brinkbot.TrialTask(Recall(), state=[("bit", "int8")], steps=6, trials=32)
SWARM_TASK = brinkbot.FootbotTask(create_task, arena="pillars", measures=("distance",))
ARENA = load_arena("pillars")
"""
# As computed by the release that introduced results format 2
EXPECTED_FINGERPRINTS = {
    "Annealing": "d5790bb75442922b",
    "ANNEALING": "64197a8b932c2799",
    "Linear": "a5affc3261ce8379",
    "LINEAR": "edcbeb97ae3c673a",
    "Exportable": "d71a33e38bc22c82",
    "Rewire": "9bac1b62015ee0cd",
    "EPISODIC_TASK": "9c49ec9cf1f4e780",
    "SWARM_TASK": "25d7ff08abf8a6cf",
    "ARENA": "cce9d380abfae088",
    "get_imported_names": "c902e8cbb9cbfdfc",
}


@pytest.fixture
def definitions():
    module = types.ModuleType("user_definitions")
    exec(compile(SOURCE, Path("definitions.py").absolute(), "exec"), vars(module))
    return vars(module)


@pytest.mark.skipif(sys.version_info[:2] != (3, 14), reason="The expected values hash the bytecode of Python 3.14")
@pytest.mark.parametrize("name", EXPECTED_FINGERPRINTS)
def test_fingerprint_matches_released_value(definitions, name):
    assert compute_fingerprint(definitions[name]) == EXPECTED_FINGERPRINTS[name]


def test_added_field_changes_fingerprint_when_non_empty():
    arena = brinkbot.load_arena("pillars")
    start = arena.start.model_copy(update={"reachable_from": ((1.0, 1.0),)})
    assert compute_fingerprint(arena.model_copy(update={"start": start})) != compute_fingerprint(arena)

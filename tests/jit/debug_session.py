"""A script that evaluates user-defined components, and prints their scores and which methods were interpreted."""

import json
import sys
from typing import NamedTuple

import gymnasium as gym
import numba
import numpy as np

import brinkbot

EVOLUTION = {"kind": "evolution", "founders": 4, "population": 4, "generations": 1, "fresh_exams": 1, "replicates": 1}


class RecallRules(NamedTuple):
    weights: np.ndarray
    inputs: int = 2
    outputs: int = 1

    def set_up(self, trial, seed):
        trial.size = 100 + brinkbot.below(trial.stream, 100)  # NumPy's records reserve this attribute name.
        trial.history[1] = brinkbot.uniform(trial.stream)

    def sense(self, trial, inputs):
        inputs[0] = trial.tick == 0
        inputs[1] = trial.size > 150

    def respond(self, trial, outputs):
        trial.size += 100  # Wraps around.
        trial.done = trial.tick == 3
        return (trial.size << 4) * self.weights[trial.tick] + trial.history[1] + (outputs[0] > 0)


class OdometerTask(NamedTuple):
    step_counts: np.ndarray
    sensors: int = 16

    def observe(self, robot):
        return robot.proximity_bits | robot.light_bits << 8

    def reward(self, robot):
        self.step_counts[robot.number] += 1
        return robot.x * self.step_counts[robot.number], brinkbot.uniform(robot.stream)

    def reward_swarm(self, robots, rewards):
        for robot in robots:
            rewards[robot.number] += robots[0].y


class ActionTable(NamedTuple):
    actions: np.ndarray

    def act(self, memory, inputs, outputs, stream):
        memory[0] += inputs[0] + brinkbot.uniform(stream)
        outputs[0] = self.actions[int(memory[0]) % 2]


class ActionTableControllerKind(brinkbot.ControllerKind):
    def random(self, rng):
        return ActionTable(rng.normal(size=2))

    class Mutation(brinkbot.Variation):
        def change(self, table, rng):
            table.actions[:] += rng.normal(size=2)


class ThresholdGate(NamedTuple):
    threshold: float = 0.25

    def fire(self, inputs, weights):
        return 1.0 if inputs[0] * weights[0] + inputs[1] * weights[1] > self.threshold else 0.0


def create_odometer(arena, robots, settings):
    return OdometerTask(np.zeros(robots, np.int16))


RECALL = brinkbot.TrialTask(
    RecallRules(np.arange(4.0)), state=[("size", "u1"), ("history", "f8", 2)], steps=6, trials=2
)
ODOMETER = brinkbot.FootbotTask(create_odometer, arena="pillars")


def step_swarm_env():
    env = gym.make("brinkbot/Foraging-v0", task=ODOMETER, physics="planar").unwrapped
    env.reset(seed=0)
    return [float(env.step(np.ones(env.action_space.shape, env.action_space.dtype))[1]) for _ in range(3)]


def run_study(**settings):
    return brinkbot.run(EVOLUTION | settings, workers=1, progress=False).scores.mean_score.tolist()


def evolve_tables():
    return run_study(task=RECALL, controller=ActionTableControllerKind)


def evolve_gates():
    return run_study(task="xor", gates=f"{__file__}:ThresholdGate", trials=1)


def evaluate_problem():
    problem = brinkbot.Problem({"task": RECALL, "controller": "neural-network"}, workers=1)
    return problem.evaluate(np.ones((1, problem.size)))["score"].tolist()


def trace_function(function):
    """Return the scores from `function`, and the names of this file's methods that were interpreted during the call."""
    method_names = set()

    def record_call(frame, event, argument):
        if frame.f_code.co_filename == __file__ and "self" in frame.f_locals:
            method_names.add(frame.f_code.co_name)

    sys.settrace(record_call)
    try:
        return {"scores": function(), "methods": sorted(method_names)}
    finally:
        sys.settrace(None)


if __name__ == "__main__":
    functions = step_swarm_env, evolve_tables, evolve_gates, evaluate_problem
    traces = {function.__name__: trace_function(function) for function in functions}
    print(json.dumps({"traces": traces, "jit_disabled": bool(numba.config.DISABLE_JIT)}))

"""Studies, problems and vector envs on a GPU: on its emulation always, and on hardware if there is any."""

import itertools
import math
import re
import sys

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

import brinkbot
from brinkbot._cuda import device as device_module
from brinkbot.envs.swarm.tasks import SWARM_TASKS
from brinkbot.envs.swarm.tasks.automode import MISSIONS
from brinkbot.execution import jobs

from support.emulated_gpu import compile_last_kernel, evaluate_random_controllers
from support.helpers import EXAMPLES, assert_results_equal, needs_pybullet

CONTROLLERS = ["boolean-network", "markov-brain", "neural-network"]
CONTROLLER_BY_TASK = dict(zip(SWARM_TASKS, itertools.cycle(CONTROLLERS))) | dict.fromkeys(MISSIONS, "state-machine")
ADAPTATION = {"robots": 3, "epochs": 4, "steps": 12, "fresh_epochs": 1, "replicates": 3}
EVOLUTION = {"kind": "evolution", "robots": 3, "steps": 12, "founders": 6, "population": 4, "generations": 2}
EVOLUTION |= {"fresh_exams": 2, "replicates": 2}


@pytest.mark.parametrize(("task", "controller"), list(CONTROLLER_BY_TASK.items()))
def test_kernel_compiles_to_correctly_rounded_ptx(task, controller, emulated_gpu):
    evaluate_random_controllers({"task": task, "controller": controller}, "cuda", count=1)
    ptx = compile_last_kernel(emulated_gpu)
    # The driver may fuse an instruction only if it has no explicit rounding mode.
    assert "mul.rn.f32" in ptx
    assert not re.findall(r"\b(?:add|sub|mul)\.f\d+|\.approx|\.ftz|div\.full|fma\.rn\.f32", ptx)


@pytest.mark.parametrize(
    "settings",
    [
        {"task": "homing", "controller": "neural-network", "observation": "raw", "action": "reversible", "robots": 9},
        {"task": "foraging", "controller": "markov-brain", "stuck_sensors": 4, "slow_wheels": 1, "wheel_noise": 0.1},
        {"task": "two-regions", "controller": "boolean-network", "nodes": 80, "flip_rate": 0.01, "robots": 1},
        {"task": "obstacle-avoidance", "controller": "boolean-network", "nodes": 2500, "bias": 0.5},
        {"task": "aggregation", "controller": "neural-network", "robot_model": "e-puck", "robots": 40, "steps": 5},
        {"task": "transport", "controller": "neural-network", "robots": 30},
        {"task": "collection", "controller": "neural-network", "robots": 30},
        {"task": f"{EXAMPLES}/dispersion.py:DISPERSION", "controller": f"{EXAMPLES}/braitenberg.py:Vehicles"},
    ],
    ids=lambda settings: settings["task"].rpartition("/")[2],
)
def test_problem_scores_equal_cpu_scores(settings, gpu):
    actual, expected = (evaluate_random_controllers(settings, device) for device in ("cuda", "cpu"))
    pd.testing.assert_frame_equal(actual, expected, check_exact=True)
    assert expected["distance_covered"].nunique() > 1


@pytest.mark.parametrize(
    "study",
    [
        ADAPTATION | {"task": "foraging", "mechanism": "hybrid", "nodes": 60, "bias": [0.21, 0.5]},
        ADAPTATION | {"task": "aggregation", "method": "social", "controller": "neural-network", "replicates": 1},
        EVOLUTION | {"task": "foraging", "controller": "markov-brain", "selection": "lexicase"},
    ],
    ids=["hill-climbing", "social", "evolution"],
)
def test_study_results_equal_cpu_results_after_pauses_and_extension(study, gpu, monkeypatch):
    expected = brinkbot.run(study, out="cpu", workers=1, progress=False)
    monkeypatch.setattr(jobs, "_SLICE_SECONDS", 0)
    monkeypatch.setattr(jobs, "_BYTES_PER_SECOND", math.inf)
    shorter = {"generations": 1} if "generations" in study else {"epochs": 2}
    brinkbot.run(study | shorter, out="cuda", device="cuda", progress=False)
    monkeypatch.setattr("brinkbot.execution.runner.precompile_cells", lambda *_: None)
    launches, launch_kernel = [], gpu.launch_kernel
    monkeypatch.setattr(gpu, "launch_kernel", lambda *arguments: launches.append(launch_kernel(*arguments)))
    assert_results_equal(brinkbot.run(study, out="cuda", device="cuda", progress=False), expected)
    assert len(launches) >= 2


def test_vector_env_equals_cpu_env(gpu):
    settings = {"robots": 4, "steps": 6, "observation": "raw", "action": "reversible"}
    env, cpu_env = (gym.make_vec("brinkbot/Foraging-v0", 5, device=name, **settings) for name in ("cuda", "cpu"))

    def download_values(value):
        if isinstance(value, dict | tuple):
            items = value.items() if isinstance(value, dict) else enumerate(value)
            return {key: download_values(item) for key, item in items}
        return value if isinstance(value, np.ndarray) else gpu.download_array(value)

    def assert_equal(call):
        np.testing.assert_equal(download_values(call(env, gpu.arrays)), download_values(call(cpu_env, np)))

    assert_equal(lambda env, _: env.reset(seed=3))
    for actions in np.random.default_rng(0).uniform(-1, 1, (10, 5, 4, 3)):
        assert_equal(lambda env, arrays, actions=actions: env.step(arrays.asarray(actions)))
    assert_equal(lambda env, _: env.reset(options={"keep_poses": True}))
    with pytest.raises(brinkbot.InputError, match="each be from -1 to 1"):
        env.step(gpu.arrays.full((5, 4, 3), 2.0))


@pytest.mark.parametrize(
    ("assignments", "message"),
    [
        pytest.param(["physics=pybullet"], "needs physics = 'planar'", marks=needs_pybullet),
        (["task=gym:CartPole-v1"], "runs only robots in an arena"),
        (["task=xor"], "runs only robots in an arena"),
        (["robots=257", "arena=room"], "expected at most 256"),
    ],
)
def test_unsupported_study_exits_with_status_2(assignments, message, emulated_gpu, cli):
    options = [word for assignment in assignments for word in ("--set", assignment)]
    status, _, error = cli("run", "demo", "--device", "cuda", *options)
    assert (status, message in error) == (2, True), error


def test_missing_extra_and_unknown_device_exit_with_status_2(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    monkeypatch.setattr(device_module, "open_gpu", device_module.open_gpu.__wrapped__)
    for name, message in (("cuda", "needs the extra `cuda`"), ("gpu", "device = 'gpu': unknown value")):
        status, _, error = cli("run", "demo", "--device", name)
        assert (status, message in error) == (2, True), error


def test_library_function_in_user_code_is_refused_by_name(emulated_gpu):
    settings = {"task": f"{EXAMPLES}/phototaxis.py:PHOTOTAXIS", "controller": "neural-network"}
    evaluate_random_controllers(settings, "cuda", count=1)
    with pytest.raises(brinkbot.InputError, match="user code calls hypot, which only the CPU has"):
        compile_last_kernel(emulated_gpu)

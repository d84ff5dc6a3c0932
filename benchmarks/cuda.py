"""Check that a GPU gives the CPU's results, and measure its throughput beside one core, all cores and VMAS."""

import importlib.util
import itertools
import os
import sys
import tempfile

import gymnasium as gym
import numpy as np
import pandas as pd
from measure import measure_seconds

import brinkbot

ROBOT_COUNT = 20
SWARM_SETTINGS = {
    "arena": "room",
    "robots": ROBOT_COUNT,
    "sensors": "proximity+neighbors",
    "observation": "raw",
    "action": "reversible",
}
EPISODE_ROBOT_STEPS = ROBOT_COUNT * 800
VECTOR_STEP_COUNT = 100
VMAS_STEP_COUNT = 10


def validate_agreement(actual: pd.DataFrame, expected: pd.DataFrame) -> None:
    pd.testing.assert_frame_equal(actual, expected, check_exact=True)


def benchmark_problem(task: str) -> None:
    """Print the throughput of `Problem.evaluate` for random neural networks on `task`."""
    settings = SWARM_SETTINGS | {"task": task, "controller": "neural-network"}
    cases = {
        "one core": ({"workers": 1}, 100),
        f"{os.process_cpu_count()} cores": ({}, 10_000),
    }
    cases |= {
        f"GPU, {episode_count:,} episodes": ({"device": "cuda"}, episode_count) for episode_count in (100, 1000, 10_000)
    }
    parameters = np.random.default_rng(0).normal(0, 0.5, (10_000, brinkbot.Problem(settings).size))
    expected = brinkbot.Problem(settings).evaluate(parameters)
    for title, (options, episode_count) in cases.items():
        problem = brinkbot.Problem(settings, **options)
        validate_agreement(problem.evaluate(parameters[:episode_count]), expected[:episode_count])
        seconds = measure_seconds(
            lambda problem=problem, episode_count=episode_count: problem.evaluate(parameters[:episode_count]), repeats=2
        )
        rate = episode_count * EPISODE_ROBOT_STEPS / seconds / 1e6
        print(f"{task}, {title}: {rate:,.1f} million robot-steps/s", flush=True)


def benchmark_vector_env(device: str, env_count: int) -> None:
    """Print the throughput of `env_count` aggregation envs on `device`, with actions in its memory."""
    env = gym.make_vec("brinkbot/Aggregation-v0", env_count, device=device, flat=True, **SWARM_SETTINGS)
    observations, _ = env.reset(seed=0)
    actions = observations[..., :2] * 0 + 0.5

    def step_env() -> None:
        for _ in range(VECTOR_STEP_COUNT):
            env.step(actions)

    rate = VECTOR_STEP_COUNT * env_count * ROBOT_COUNT / measure_seconds(step_env, repeats=2) / 1e6
    print(f"Vector env of {env_count:,}, {device}: {rate:,.1f} million robot-steps/s", flush=True)


def benchmark_vmas(device: str, env_count: int) -> None:
    """Print the throughput of `env_count` VMAS envs on `device`, each with 20 colliding agents that have 24 rays.

    Its agents are holonomic, and it runs neither walls nor controllers here, so it does less per step than brinkbot.
    """
    import vmas

    env = vmas.make_env(
        "navigation", env_count, device, n_agents=ROBOT_COUNT, n_lidar_rays=24, agent_radius=0.05, seed=0
    )
    actions = env.get_random_actions()

    def step_env() -> None:
        for _ in range(VMAS_STEP_COUNT):
            rewards = env.step(actions)[1]
        rewards[0].cpu()  # Waits for the device.

    rate = VMAS_STEP_COUNT * env_count * ROBOT_COUNT / measure_seconds(step_env, repeats=2) / 1e6
    print(f"VMAS, {env_count:,} envs, {device}: {rate:,.3f} million robot-steps/s", flush=True)


def benchmark_study(name: str, overrides: dict) -> None:
    """Print the time of the built-in study `name` with `overrides`, on all cores and on the GPU."""
    study, tables = brinkbot.read_study(name, overrides), []
    for device in ("cpu", "cuda"):
        with tempfile.TemporaryDirectory() as directory:
            seconds = measure_seconds(
                lambda device=device: brinkbot.run(study, out=directory, progress=False, device=device)
            )
            tables.append(brinkbot.load(directory).champions)
        print(f"{name} {overrides}, {device}: {seconds:.1f} s, including compilation", flush=True)
    validate_agreement(tables[1], tables[0])


if __name__ == "__main__":
    del sys.path[0]  # This file would hide NVIDIA's package `cuda`, which CuPy imports.
    for task in ("obstacle-avoidance", "aggregation"):
        benchmark_problem(task)
    for device, env_count in itertools.product(("cpu", "cuda"), (256, 10_000)):
        benchmark_vector_env(device, env_count)
    if importlib.util.find_spec("vmas"):
        benchmark_vmas("cuda", 10_000)
    else:
        print("VMAS: skipped; install it with `pip install vmas`")
    benchmark_study("forager", {"generations": 100})
    benchmark_study("criticality", {"epochs": 20, "fresh_epochs": 1})

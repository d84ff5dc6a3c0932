"""Benchmark neighbour sensing, large swarms, vector environments, and penetration depth at high robot density."""

import math
import tempfile
import time
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from measure import measure_reference_update, measure_seconds

import brinkbot
from brinkbot._jit.decorators import jit, jit_inline
from brinkbot.envs.swarm.step import SwarmEpisodeBatch
from brinkbot.robots.state import get_poses

STEPS = 400
# In reference updates per robot-step, running the exported C controller
ARGOS_COSTS = {"aggregation": 22, "obstacle-avoidance": 17}

SeededFunction = Callable[[int], object]

# Compiled code outside the brinkbot package can't call a named tuple's methods as attributes.
_reset_batch = jit_inline(SwarmEpisodeBatch.reset)
_step_batch = jit_inline(SwarmEpisodeBatch.step)


@jit
def _run_reflex_epoch(batch: SwarmEpisodeBatch, inputs: np.ndarray, outputs: np.ndarray) -> None:
    """Run one epoch of `batch` with a minimal obstacle-avoidance controller, using buffers `inputs` and `outputs`."""
    _reset_batch(batch, inputs)
    while _step_batch(batch, outputs, inputs):
        for robot in range(outputs.shape[1]):
            outputs[0, robot] = 1 - max(inputs[0, robot], inputs[7, robot])
            outputs[1, robot] = 1


def measure_cpu_seconds(*functions: SeededFunction, repeats: int) -> np.ndarray:
    """Return the median CPU time of each of `functions` over `repeats` seeds. Calls alternate, to equalize the load."""
    durations = np.zeros((repeats, len(functions)))
    for seed, index in np.ndindex(durations.shape):
        start = time.process_time()
        functions[index](seed)
        durations[seed, index] = time.process_time() - start
    return np.median(durations, axis=0)


def create_square_arena(robot_count: int) -> brinkbot.Arena:
    """Return a walled square in which `robot_count` robots have the density of 20 robots in the arena `room`."""
    half_width = 2 * math.sqrt(robot_count / 20)
    offset = half_width + 0.05
    walls = [
        {"center": [offset * x, offset * y], "size": [2 * half_width + 0.2, 0.1], "rotation": 90 * x}
        for x, y in ((1, 0), (-1, 0), (0, 1), (0, -1))
    ]
    return brinkbot.Arena(start={"x": [-half_width, half_width], "y": [-half_width, half_width]}, boxes=walls)


def create_swarm_settings(robot_count: int, sensors: str) -> dict[str, Any]:
    return {"arena": create_square_arena(robot_count), "robots": robot_count, "sensors": sensors, "steps": STEPS}


def create_simulation_runner(robot_count: int, sensors: str, repeats: int) -> SeededFunction:
    """Return a function that simulates one epoch of `robot_count` robots with `sensors`, for a seed below `repeats`."""
    world = brinkbot.parallel_env(
        "obstacle-avoidance", physics="planar", **create_swarm_settings(robot_count, sensors)
    ).world
    inputs = np.ascontiguousarray(world.observations.T)
    outputs = np.ones((2, robot_count), np.float32)
    batch = world.create_episode_batch(0)
    initial_robots = [world.create_episode_batch(seed).initial_robots.copy() for seed in range(repeats)]

    def run_epoch(seed: int, world: Any = world) -> None:  # `world` owns the function pointers in `batch`.
        _run_reflex_epoch(batch._replace(initial_robots=initial_robots[seed]), inputs, outputs)

    run_epoch(0)
    return run_epoch


def create_adaptation_runner(robot_count: int, sensors: str, repeats: int) -> SeededFunction:
    """Return a function that runs the next of `repeats` adaptation epochs for `robot_count` robots with `sensors`."""
    study = create_swarm_settings(robot_count, sensors) | {"epochs": repeats + 1}
    replicate = brinkbot.read_study(study).cells[0].create_replicate(0)
    replicate.advance()
    return lambda seed: replicate.advance()


def benchmark_neighbor_sensing(title: str, create_runner: Callable[[int, str, int], SeededFunction]) -> None:
    """Print `title` and the time per robot-step of the epochs from `create_runner`, by sensors and swarm size."""
    print(f"{title}, per robot-step")
    sensor_sets = "proximity", "proximity+neighbors"
    runners = [create_runner(20, sensors, 200) for sensors in sensor_sets]
    baseline, with_neighbors = measure_cpu_seconds(*runners, repeats=200) / STEPS / 20
    print(f"20 robots: {baseline * 1e9:.0f} ns, and {with_neighbors / baseline:.2f} times that with neighbours")
    for sensors in sensor_sets:
        runners = [create_runner(robot_count, sensors, 7) for robot_count in (200, 2000)]
        small, large = measure_cpu_seconds(*runners, repeats=7) / STEPS
        print(
            f"{sensors}, 200 robots: {small / 200 * 1e9:.0f} ns; "
            f"a step of 2,000 takes {large / small:.1f} times as long"
        )


def compare_speed_with_argos(task: str) -> None:
    """Print the time per robot-step and the speedup of three neural networks evolved for `task`, on 20 robots."""
    study = {"task": task, "arena": "room", "robots": 20, "sensors": "proximity+neighbors", "observation": "raw"}
    study |= {"action": "reversible", "controller": "neural-network"}
    search = {"kind": "evolution", "founders": 20, "population": 20, "generations": 20, "replicates": 3}
    with tempfile.TemporaryDirectory() as directory:
        results = brinkbot.run(study | search, out=directory, progress=False)
        champions = [results.controller(row) for row in range(3)]
    problem = brinkbot.Problem(study, workers=1)
    problem.evaluate(champions)
    elapsed = measure_seconds(lambda: [problem.evaluate(champions, seed=seed) for seed in range(40)], repeats=2)
    step_seconds = elapsed / (3 * 40 * 20 * 800)  # Champions, seeds, robots and steps
    speedup = ARGOS_COSTS[task] * measure_reference_update() / step_seconds
    print(f"{task}, a neural network: {step_seconds * 1e9:.0f} ns, {speedup:.0f}x ARGoS")


def benchmark_vector_env(task: str, env_count: int, robot_count: int, **settings: Any) -> None:
    """Print the throughput of a vector environment for `task`, with `env_count` swarms of `robot_count` robots."""
    vector_env = gym.make_vec(f"brinkbot/{task}-v0", env_count, robots=robot_count, **settings)
    vector_env.reset(seed=0)
    actions = (np.random.default_rng(0).random((20, *vector_env.action_space.shape)) < 0.8).astype(np.float32)
    (step_seconds,) = measure_cpu_seconds(lambda step: vector_env.step(actions[step % 20]), repeats=STEPS)
    throughput = env_count * robot_count / step_seconds
    print(f"{task} {settings or ''}, {env_count} swarms of {robot_count}: {throughput / 1e6:.1f} million robot-steps/s")


def measure_corner_penetration(physics: str, degrees: float, robot_count: int) -> None:
    """Print the maximum penetration in `physics` while `robot_count` robots drive into a corner of `degrees`."""
    half_angle = math.radians(degrees / 2)
    wall_centers = {sign: np.exp(1j * sign * half_angle) * complex(4, sign * 0.05) for sign in (1, -1)}
    walls = [
        {"center": [center.real, center.imag], "size": [8.2, 0.1], "rotation": sign * degrees / 2}
        for sign, center in wall_centers.items()
    ]
    half_width = 2.5 * math.tan(half_angle)
    arena = brinkbot.Arena(start={"x": [2.5, 4.5], "y": [-half_width, half_width]}, boxes=walls)
    env = brinkbot.parallel_env(
        "obstacle-avoidance", arena=arena, robots=robot_count, physics=physics, action="reversible"
    )
    env.reset(seed=0)
    max_penetration = 0.0
    for _ in range(300):
        x, y, heading = get_poses(env.world.robots).T
        heading_error = np.angle(-(x + 1j * y) / np.exp(1j * heading))
        env.step(dict(zip(env.agents, np.clip(1 + np.outer(heading_error, [-2, 2]), -1, 1), strict=True)))
        max_penetration = max(max_penetration, -env.world.robots["clearance"].min())
    print(
        f"{physics}, {robot_count} robots in a corner of {degrees}°: penetration up to {max_penetration * 1000:.1f} mm",
        flush=True,
    )


if __name__ == "__main__":
    benchmark_neighbor_sensing("Simulation only", create_simulation_runner)
    benchmark_neighbor_sensing("Adaptation study", create_adaptation_runner)
    for task in ARGOS_COSTS:
        compare_speed_with_argos(task)
    benchmark_vector_env("Foraging", 256, 10)
    benchmark_vector_env("Aggregation", 256, 10)
    benchmark_vector_env("Aggregation", 256, 10, observation="raw", action="reversible")
    for physics in ("planar", "pybullet"):
        for degrees, robot_count in ((90, 25), (90, 100), (10, 10)):
            measure_corner_penetration(physics, degrees, robot_count)

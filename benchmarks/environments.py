"""Benchmark environment steps: PyBullet against an unoptimized loop, and `gym:` tasks against direct calls."""

from typing import Any, NamedTuple
from unittest import mock

import gymnasium as gym
import numpy as np
from measure import measure_reference_update, measure_seconds, measure_study_seconds

import brinkbot
from brinkbot.robots.physics.bullet.robot_body import MOTORS, compute_motor_velocities

STEP_COUNT = 400
# (population size, generation count) of studies that each take about one second.
GYM_STUDIES = {"Pendulum-v1": (30, 4), "CartPole-v1": (50, 8), "Acrobot-v1": (5, 1), "FrozenLake-v1": (100, 20)}


class _RecordedEnvCall(NamedTuple):
    """A recorded call: `env.step(action)` if `seed` is None, otherwise `env.reset(seed=seed)`."""

    env: gym.Env
    seed: int | None = None
    action: Any = None


def measure_swarm_step(physics: str, robot_count: int) -> float:
    """Return the seconds per robot-step of a PettingZoo environment with `physics` and `robot_count` robots."""
    env = brinkbot.parallel_env("foraging", physics=physics, robots=robot_count)
    actions = [dict(zip(env.possible_agents, commands, strict=True)) for commands in _sample_commands(robot_count)]

    def measure_epoch() -> float:
        env.reset(seed=0)
        return measure_seconds(lambda: any(env.step(action) is None for action in actions))

    measure_epoch()  # Warm-up, which includes compilation
    return measure_epoch() / STEP_COUNT / robot_count


def measure_unoptimized_pybullet_step(robot_count: int) -> float:
    """Return the seconds per robot-step for `robot_count` robots with 10 substeps, the default solver and 24 rays."""
    env = brinkbot.parallel_env("foraging", robots=robot_count)
    env.reset(seed=0)
    client, bodies = env.world.simulation.physics.client, env.world.simulation.physics.bodies
    client.setPhysicsEngineParameter(
        fixedTimeStep=0.01,
        numSubSteps=0,
        numSolverIterations=50,
        solverResidualThreshold=1e-7,
        contactBreakingThreshold=0.02,
    )
    angles = np.radians(np.arange(7.5, 360, 15))

    def step_robots(commands: np.ndarray) -> None:
        starts, ends = [], []
        for body, command in zip(bodies, commands, strict=True):
            velocities = compute_motor_velocities(env.world.settings.robot_model, *0.25 * command[:2])
            client.setJointMotorControlArray(body, MOTORS, client.VELOCITY_CONTROL, targetVelocities=velocities)
            (x, y, _), orientation = client.getBasePositionAndOrientation(body)
            headings = client.getEulerFromQuaternion(orientation)[2] + angles
            directions = np.column_stack([np.cos(headings), np.sin(headings), 0 * angles])
            starts += ([x, y, 0.06] + 0.08 * directions).tolist()
            ends += ([x, y, 0.06] + 0.185 * directions).tolist()
        client.rayTestBatch(starts, ends)
        for _ in range(10):
            client.stepSimulation()

    return (
        measure_seconds(lambda: [step_robots(commands) for commands in _sample_commands(robot_count)])
        / STEP_COUNT
        / robot_count
    )


def measure_gymnasium_step(env: gym.Env | gym.vector.VectorEnv, actions: np.ndarray) -> float:
    """Return the seconds per step of `env` under `actions`."""
    env.reset(seed=0)
    env.step(actions[0])
    return measure_seconds(lambda: any(env.step(action) is None for action in actions), repeats=2) / STEP_COUNT


def measure_gym_task_step(name: str, controller: str, trials: int = 3) -> tuple[float, float]:
    """Return the seconds per step of a study of `controller` on the environment `name`, and of direct calls."""
    population_size, generations = GYM_STUDIES[name]
    study = {"kind": "evolution", "task": f"gym:{name}", "controller": controller, "trials": trials, "replicates": 1}
    study |= {"founders": population_size, "population": population_size, "generations": generations, "fresh_exams": 2}
    calls = _record_env_calls(study)
    envs = {env: gym.make(name, disable_env_checker=True) for env in {call.env for call in calls}}

    def replay_calls() -> None:
        for env, seed, action in calls:
            if seed is None:
                envs[env].step(action)
            else:
                envs[env].reset(seed=seed)

    step_count = sum(call.seed is None for call in calls)
    study_time, direct_time = (
        np.min([(measure_study_seconds(study), measure_seconds(replay_calls)) for _ in range(3)], axis=0) / step_count
    )
    return study_time, direct_time


def _record_env_calls(study: dict[str, Any]) -> list[_RecordedEnvCall]:
    """Run `study`, and return all its calls of `reset` and `step` on Gymnasium environments."""
    calls = []
    original_reset, original_step = gym.wrappers.TimeLimit.reset, gym.wrappers.TimeLimit.step

    def record_reset(env: gym.Env, seed: int) -> Any:
        calls.append(_RecordedEnvCall(env, seed=seed))
        return original_reset(env, seed=seed)

    def record_step(env: gym.Env, action: Any) -> Any:
        calls.append(_RecordedEnvCall(env, action=action))
        return original_step(env, action)

    with mock.patch.multiple(gym.wrappers.TimeLimit, reset=record_reset, step=record_step):
        measure_study_seconds(study)
    return calls


def _sample_commands(robot_count: int) -> np.ndarray:
    return (np.random.default_rng(0).random((STEP_COUNT, robot_count, 3)) < 0.8).astype(np.int8)


def main() -> None:
    print(f"Foraging, per robot-step (the reference update takes {measure_reference_update() * 1e6:.2f} µs)")
    for robot_count in (1, 10):
        baseline_time = measure_unoptimized_pybullet_step(robot_count)
        step_time = measure_swarm_step("pybullet", robot_count)
        print(
            f"PettingZoo, PyBullet, {robot_count} robots: {step_time * 1e6:.0f} µs; "
            f"unoptimized loop {baseline_time * 1e6:.0f} µs"
        )
    for robot_count in (1, 10, 100):
        print(f"PettingZoo, planar, {robot_count} robots: {measure_swarm_step('planar', robot_count) * 1e6:.1f} µs")
    for physics in ("pybullet", "planar"):
        step_time = measure_gymnasium_step(gym.make("brinkbot/Foraging-v0", physics=physics), _sample_commands(1)[:, 0])
        print(f"Gymnasium, {physics}: {step_time * 1e6:.0f} µs")
    for env_count in (16, 64, 1024, 16_384):
        step_time = measure_gymnasium_step(gym.make_vec("brinkbot/Foraging-v0", env_count), _sample_commands(env_count))
        print(f"Vector of {env_count}: {env_count / step_time / 1e6:.1f} million steps per second")
    network = brinkbot.BooleanNetwork.random(sensors=18, actuators=3, seed=0)
    bits = np.ones(18, np.int8)
    print(
        f"act, 1000 nodes: {measure_seconds(lambda: [network.act(bits) for _ in range(1000)], repeats=3) * 1e3:.1f} µs"
    )
    for name in GYM_STUDIES:
        for controller in ("boolean-network", "markov-brain", "neural-network"):
            study_time, direct_time = measure_gym_task_step(name, controller)
            print(
                f"gym:{name}, {controller}: {study_time * 1e6:.1f} µs per step, "
                f"{study_time / direct_time:.2f} times the time of direct calls"
            )


if __name__ == "__main__":
    main()

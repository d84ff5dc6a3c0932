"""Compare the two physics engines, and measure PyBullet's stability in a dense swarm. Takes about 7 minutes."""

import copy
import itertools
import tempfile
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from pettingzoo import ParallelEnv

import brinkbot
from brinkbot.envs.policies import REFERENCE, ScriptedPolicies
from brinkbot.evaluation.evaluator import Evaluator
from brinkbot.robots.arena.model import Arena

RADIUS = brinkbot.load_robot_model("foot-bot").radius
PHYSICS = ("planar", "pybullet")
RANDOM_NETWORKS = {"mechanism": "none", "nodes": 100, "epochs": 1}


def print_scores(title: str, planar: ArrayLike, pybullet: ArrayLike) -> None:
    """Print `title`, the means of the paired scores `planar` and `pybullet`, and their difference's standard error."""
    differences = np.subtract(pybullet, planar)
    standard_error = differences.std(ddof=1) / np.sqrt(len(differences))
    means = f"planar {np.mean(planar):.1f}, PyBullet {np.mean(pybullet):.1f}"
    print(
        f"{title}: {means} ({differences.mean() / np.mean(planar):+.0%}, difference ± {standard_error:.1f})", flush=True
    )


def evaluate_swarm(env: ParallelEnv, swarm: list[brinkbot.Controller], seed: int) -> float:
    """Return the mean score of the controllers in `swarm` in one epoch of `env` with `seed`."""
    controllers = dict(zip(env.possible_agents, copy.deepcopy(swarm), strict=True))
    observations, infos = env.reset(seed=seed)
    while env.agents:
        actions = {agent: controller.act(observations[agent]) for agent, controller in controllers.items()}
        observations, *_, infos = env.step(actions)
    return float(np.mean([info["score"] for info in infos.values()]))


def compare_networks(title: str, swarm_count: int, **settings: Any) -> None:
    """Evaluate `swarm_count` swarms of a planar study with `settings` in both engines, from the same initial poses."""
    with tempfile.TemporaryDirectory() as directory:
        study = settings | {"replicates": swarm_count, "seed": 1}
        results = brinkbot.run(study, out=directory, workers=1, progress=False)
        swarms = [
            [results.controller(index) for index in rows.index] for _, rows in results.champions.groupby("replicate")
        ]
        envs = [results.cell(0).make_env(physics=physics) for physics in PHYSICS]
    print_scores(title, *([evaluate_swarm(env, swarm, seed) for seed, swarm in enumerate(swarms)] for env in envs))


def compare_reference_policy(task: str, epoch_count: int) -> None:
    scores = []
    for physics in PHYSICS:
        runtime = brinkbot.Problem(
            {"task": task, "robots": 10, "physics": physics}
        ).cell.components.task.create_runtime()
        evaluator = Evaluator(runtime)
        policies = ScriptedPolicies.create(runtime, np.zeros((0, 0)))
        members = range(REFERENCE, REFERENCE + 1)
        scores.append(
            [
                evaluator.run_episodes(policies, None, runtime.create_episode_batch(seed), seed, members)[0][0, 0]
                for seed in range(epoch_count)
            ]
        )
    print_scores(f"{task}, reference policy", *scores)


def simulate_straight_drive(
    physics: str, heading_degrees: float, step_count: int, boxes: list[dict[str, Any]]
) -> np.ndarray:
    """Drive from the origin at `heading_degrees` among `boxes`, for `step_count` full-speed steps of `physics`.

    Return x, y and the heading change in degrees.
    """
    arena = Arena(start={"x": 0, "y": 0, "heading": heading_degrees}, boxes=boxes)
    env = brinkbot.parallel_env("obstacle-avoidance", arena=arena, robots=1, physics=physics)
    env.reset(seed=0)
    for _ in range(step_count):
        x, y, heading = env.step({"robot_0": (1, 1)})[4]["robot_0"]["pose"]
    return np.array([x, y, (np.degrees(heading) - heading_degrees + 180) % 360 - 180])


def measure_heading_drift() -> None:
    drift = max(abs(simulate_straight_drive("pybullet", heading, 800, [])[2]) for heading in range(0, 360, 25))
    print(f"Straight for an epoch: the heading drifts by up to {drift:.2f}°")


def measure_wall_slide(wall_degrees: float, incidence_degrees: float) -> None:
    """Drive for 10 s at a wall whose normal is at `wall_degrees` from x. An `incidence_degrees` of 0 is head-on."""
    normal = np.array([np.cos(np.radians(wall_degrees)), np.sin(np.radians(wall_degrees))])
    wall = {"center": ((RADIUS + 0.051) * normal).tolist(), "size": (0.1, 6), "rotation": wall_degrees}
    summaries = []
    for physics in PHYSICS:
        x, y, heading_change = simulate_straight_drive(physics, wall_degrees + incidence_degrees, 100, [wall])
        summaries.append(f"{physics} slides {y * normal[0] - x * normal[1]:.2f} m and turns {heading_change:+.0f}°")
    print(f"Wall at {wall_degrees}°, incidence {incidence_degrees}°: {', '.join(summaries)}")


def measure_dense_swarm_stability(step_count: int = 100_000) -> None:
    """Simulate 10 robots in a walled area of 1 m² for `step_count` steps, with random commands of about 1 s each."""
    walls = [
        {"center": [0.55 * x, 0.55 * y], "size": [1.2, 0.1], "rotation": 90 * x}
        for x, y in ((1, 0), (-1, 0), (0, 1), (0, -1))
    ]
    env = brinkbot.parallel_env(
        "obstacle-avoidance", arena=Arena(start={"x": [-0.5, 0.5], "y": [-0.5, 0.5]}, boxes=walls)
    )
    rng = np.random.default_rng(0)
    commands = np.ones((10, 2))
    max_tilt = max_lift = max_wall_penetration = max_robot_penetration = 0.0
    env.reset(seed=0)
    for _ in range(step_count):
        if not env.agents:
            env.reset(options={"keep_poses": True})
        commands = np.where(rng.random((10, 1)) < 0.1, rng.random((10, 2)) < 0.75, commands)
        env.step(dict(zip(env.agents, commands, strict=True)))
        physics = env.world.simulation.physics
        x, y, z, qx, qy, _, _ = np.transpose(
            [sum(physics.client.getBasePositionAndOrientation(body), ()) for body in physics.bodies]
        )
        pair_distances = np.hypot(x - x[:, None], y - y[:, None]) + np.eye(10)
        max_tilt = np.maximum(max_tilt, 2 * np.hypot(qx, qy).max())
        max_lift = np.maximum(max_lift, z.max())
        max_wall_penetration = np.maximum(max_wall_penetration, np.abs([x, y]).max() + RADIUS - 0.5)
        max_robot_penetration = np.maximum(max_robot_penetration, 2 * RADIUS - pair_distances.min())
    print(
        f"Dense swarm, maxima: tilt {1000 * max_tilt:.0f} mrad, lift {1000 * max_lift:.1f} mm, "
        f"wall penetration {1000 * max_wall_penetration:.1f} mm, "
        f"robot penetration {1000 * max_robot_penetration:.1f} mm"
    )


if __name__ == "__main__":
    measure_heading_drift()
    for wall_degrees, incidence_degrees in itertools.product((0, 20, 45), (10, 25, 45, 70)):
        measure_wall_slide(wall_degrees, incidence_degrees)
    for bias in (0.5, 0.21):
        compare_networks(f"obstacle-avoidance, random networks, bias {bias}", 24, **RANDOM_NETWORKS, bias=bias)
    for task, swarm_count in (("obstacle-avoidance", 12), ("two-regions", 24), ("foraging", 24)):
        compare_networks(f"{task}, champions", swarm_count, task=task)
    compare_networks("obstacle-avoidance, neural champions", 12, controller="neural-network", epochs=100)
    for task in ("obstacle-avoidance", "two-regions", "foraging", "phototaxis", "aggregation", "homing"):
        compare_reference_policy(task, 4)
    measure_dense_swarm_stability()

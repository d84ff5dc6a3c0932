"""The measurements of docs/how-to/robustness.md. Run `python benchmarks/robustness.py OUTPUT_DIRECTORY`."""

import sys
import time
from pathlib import Path

import numpy as np
from scipy import stats

import brinkbot

BASE = {"kind": "evolution", "task": "obstacle-avoidance", "controller": "neural-network"}
SEARCH = BASE | {"steps": 400, "founders": 50, "population": 50, "fresh_exams": 5, "replicates": 10}
RANDOMIZE = {"arena": ["square", "pillars", "room"], "robots": [5, 10, 15]}
# With generation 0 and the 10 validation evaluations, each candidate slot runs 164 episodes of 10 robots on average.
TREATMENTS = {
    "randomized": {"episodes": 4, "generations": 30, "randomize": RANDOMIZE},
    "fixed, 4 episodes": {"episodes": 4, "generations": 30},
    "fixed, 1 episode": {"episodes": 1, "generations": 153},
}
TEST_CONDITIONS = {"held-out": {"arena": "barriers", "robots": 25}, "default": {"arena": "square", "robots": 10}}
TEST_SEED_COUNT = 20
NOISE_SEED_COUNT = 200


def measure_noise(controller: brinkbot.Controller) -> None:
    """Print the standard deviation of `controller`'s score across seeds, and the CPU time, for 1 and 16 episodes."""
    for name, settings in {"fixed": {}, "randomized": {"randomize": RANDOMIZE}}.items():
        problems = [brinkbot.Problem(BASE | settings | {"episodes": count}, workers=1) for count in (1, 16)]
        scores, seconds = np.zeros((2, NOISE_SEED_COUNT, 2))
        for problem in problems:
            problem.evaluate(controller)
        for seed, index in np.ndindex(scores.shape):
            start_time = time.process_time()
            scores[seed, index] = problems[index].evaluate(controller, 1000 * seed)["score"].item()
            seconds[seed, index] = time.process_time() - start_time
        deviations, milliseconds = scores.std(axis=0, ddof=1), 1000 * seconds.mean(axis=0)
        print(f"{name}: standard deviations {deviations}, ratio {deviations[1] / deviations[0]:.3f}")
        print(f"{name}: milliseconds {milliseconds}, ratio {milliseconds[1] / milliseconds[0]:.1f}")


def measure_population_cost() -> None:
    """Print the minimum CPU time of evaluating 50 random controllers, for 1 and 16 episodes."""
    problems = [brinkbot.Problem(BASE | {"episodes": count}, workers=1) for count in (1, 16)]
    parameters = np.random.default_rng(0).normal(0, 1, (50, problems[0].size))
    seconds = np.zeros((3, 2))
    for repeat, index in np.ndindex(seconds.shape):
        start_time = time.process_time()
        for seed in range(16 if index == 0 else 1):
            problems[index].evaluate(parameters, 1000 * seed)
        seconds[repeat, index] = time.process_time() - start_time
    single, multiple = seconds.min(axis=0) / (16, 1)
    print(f"50 controllers: {single:.3f} s and {multiple:.3f} s, ratio {multiple / single:.1f}")


def count_robot_steps(results: brinkbot.Results) -> float:
    """Return the mean number of robot-steps that a replicate of `results` simulated in its generations."""
    problem = brinkbot.Problem(results.cell(0), workers=1)
    robot_count = 0
    for replicate, generation in np.ndindex(SEARCH["replicates"], results.settings["generations"] + 1):
        episodes = problem.list_episodes(problem.exam_seed("generation", generation, replicate=replicate))
        robot_count += episodes["robots"].sum() if "robots" in episodes else len(episodes) * results.settings["robots"]
    return robot_count * SEARCH["population"] * SEARCH["steps"] / SEARCH["replicates"]


def measure_transfer(output_directory: Path) -> brinkbot.Controller:
    """Print each treatment's scores under `TEST_CONDITIONS`. Return a champion of the last treatment."""
    champions = {}
    for index, (name, settings) in enumerate(TREATMENTS.items()):
        results = brinkbot.run(SEARCH | settings, out=output_directory / str(index), workers=1, progress=False)
        champions[name] = [results.controller(row) for row in results.champions.index]
        print(f"{name}: {count_robot_steps(results):,.0f} robot-steps per replicate before validation", flush=True)
    for condition, settings in TEST_CONDITIONS.items():
        problem = brinkbot.Problem(SEARCH | settings | {"episodes": TEST_SEED_COUNT}, workers=1)
        scores = {name: problem.evaluate(controllers)["score"] for name, controllers in champions.items()}
        for name, values in scores.items():
            p_value = stats.mannwhitneyu(values, scores["randomized"]).pvalue
            summary = f"mean {values.mean():.1f} ± {values.sem():.1f}, median {values.median():.1f}"
            print(f"{condition}, {name}: {summary}, p = {p_value:.2g}")
    return results.controller(0)


if __name__ == "__main__":
    measure_noise(measure_transfer(Path(sys.argv[1])))
    measure_population_cost()
    print(f"{time.process_time():.0f} s of CPU time")

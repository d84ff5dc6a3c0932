"""Benchmark how the cost of a step grows with the number of objects."""

import time

import numpy as np

import brinkbot
from brinkbot.evaluation.baselines import BaselineEvaluator

ROOM = brinkbot.load_arena("nest")
AREA = {"x": (-1.9, 1.9), "y": (-1.9, 1.1)}
# The task, and the arena's entry for its objects
CASES = {
    "items": ("collection", {"radius": 0.02}),
    "movable_cylinders": ("transport", {"radius": 0.02, "mass": 0.1}),
}


def measure_step_seconds(field: str, count: int) -> float:
    """Return the CPU time of a step of 10 robots in 4 m × 4 m, with `count` objects in the arena's `field`."""
    task, group = CASES[field]
    start = {"x": (-2, 2), "y": (1.2, 2)}
    arena = brinkbot.Arena(
        **dict(ROOM) | {"start": start, "items": (), field: [group | {"count": count, "area": AREA}]}
    )
    task_config = brinkbot.read_study({"task": task, "steps": 400}).cells[0].components.task
    evaluator = BaselineEvaluator(task_config.model_copy(update={"arena": arena}).create_runtime(), 0)
    durations = []
    for seed in range(4):
        start_time = time.process_time()
        policy_count = len(evaluator.evaluate(100 * seed))  # The reference, random and constant policies
        durations.append((time.process_time() - start_time) / (policy_count * task_config.steps))
    return float(np.mean(durations[1:]))  # The first includes compilation.


if __name__ == "__main__":
    for field in CASES:
        for count in (10, 100, 1000):
            print(f"{count:5} {field}: {1e6 * measure_step_seconds(field, count):.1f} µs per step")

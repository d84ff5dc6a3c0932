"""Benchmark the scaling of time and memory with study size. Each size runs in a separate process."""

import math
import resource
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from measure import measure_study_seconds

ADAPTATION = {"task": "foraging", "mechanism": "hybrid", "epochs": 100, "fresh_epochs": 1, "replicates": 1}
EVOLUTION = {"kind": "evolution", "task": "berry-world", "founders": 100, "generations": 20, "replicates": 1}


def create_open_arena_study(robots: int, obstacles: int = 0) -> dict:
    """Return a study of `robots` in a walled square of 1 m² per robot, with a lamp and `obstacles` random pillars."""
    half_width = math.sqrt(robots) / 2
    walls = [
        f"{{center = [{x * half_width}, {y * half_width}], size = [{2 * half_width}, 0.1], rotation = {90 * x}}}"
        for x, y in ((1, 0), (-1, 0), (0, 1), (0, -1))
    ]
    centers = np.random.default_rng(0).uniform(-half_width, half_width, (obstacles, 2)).tolist()
    path = Path(tempfile.gettempdir(), "brinkbot-open-floor.toml")
    path.write_text(f"""
        start = {{x = {[-half_width, half_width]}, y = {[-half_width, half_width]}}}
        lamps = [{{position = [0, {half_width - 0.1}, 0.9]}}]
        zones.green = {{x = {[-half_width, half_width]}, y = {[half_width / 2, half_width]}}}
        zones.blue = {{x = {[-half_width, half_width]}, y = {[-half_width, -half_width / 2]}}}
        boxes = [{", ".join(walls)}]
        cylinders = [{", ".join(f"{{center = {center}, radius = 0.05}}" for center in centers)}]
    """)
    return ADAPTATION | {"arena": str(path), "robots": robots, "epochs": max(20, 2000 // robots)}


# For each parameter, a function from its value to a study, and the values to measure
CASES: dict[str, tuple[Callable[[int], dict], list[int]]] = {
    "nodes, bias 0.21": (lambda size: ADAPTATION | {"nodes": size}, [50, 2000, 20_000]),
    "nodes, bias 0.5": (lambda size: ADAPTATION | {"nodes": size, "bias": 0.5}, [50, 2000, 20_000]),
    "k": (lambda size: ADAPTATION | {"k": size}, [1, 2, 4, 8]),
    "robots": (create_open_arena_study, [1, 20, 200, 2000]),
    "obstacles, for 200 robots": (lambda size: create_open_arena_study(200, size), [50, 500]),
    "epochs": (lambda size: ADAPTATION | {"epochs": size}, [300, 3000]),
    "population": (lambda size: EVOLUTION | {"population": size}, [1000, 10_000]),
    "gates": (lambda size: EVOLUTION | {"seeded_codons": size, "encoding": "direct", "generations": 100}, [20, 200]),
}


def measure_study(study: dict) -> str:
    """Return the wall time of `study` after a warm-up run and the peak memory of this process, as text."""
    measure_study_seconds(
        study | {"generations": 1, "population": 100} if "kind" in study else ADAPTATION | {"epochs": 1}
    )
    elapsed = measure_study_seconds(study)
    return f"{elapsed:.2f} s, {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB"


def main() -> None:
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for name, (create_study, sizes) in CASES.items():
            results = [f"{size:,}: {pool.submit(measure_study, create_study(size)).result()}" for size in sizes]
            print(f"{name}: {'; '.join(results)}", flush=True)


if __name__ == "__main__":
    main()

"""Results are bit-identical when NumPy, glibc, OpenBLAS and numba use none of the CPU's optional features."""

import hashlib
import json
import os
import platform
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest

import brinkbot
from brinkbot._simd import lookups
from brinkbot.core.rng import sample_normal
from brinkbot.envs.episodic.tasks import EPISODIC_TASKS
from brinkbot.evaluation import information
from brinkbot.robots import state
from brinkbot.robots.collision.geometry import compute_unit_vectors
from brinkbot.robots.sensors.registry import create_robots

BASELINE_CPU_ENVIRONMENT = {
    "NPY_DISABLE_CPU_FEATURES": " ".join(np.show_config(mode="dicts")["SIMD Extensions"].get("found", [])),
    "GLIBC_TUNABLES": "glibc.cpu.hwcaps=-FMA,-AVX2,-FMA4",
    "OPENBLAS_CORETYPE": "Nehalem",
    "NUMBA_CPU_NAME": "generic",
}
STUDIES = {
    "adaptation": {
        "task": ["two-regions", "foraging"],
        "method": ["hill-climbing", "racing"],
        "mechanism": "hybrid",
        "wheel_noise": 0.2,
        "bias": [0.21, 0.5],
        "nodes": 300,
        "epochs": 10,
        "fresh_epochs": 2,
        "replicates": 2,
    },
    "evolution": {
        "kind": "evolution",
        "task": "symbolic-regression",
        "controller": "neural-network",
        "population": 20,
        "generations": 5,
        "fresh_exams": 2,
        "replicates": 2,
    },
}
SAMPLE_COUNT = 200_000  # libm's variants disagree on about one argument in a thousand, or fewer.


@numba.njit
def sample_normals(rng_state, count):
    return np.array([sample_normal(rng_state) for _ in range(count)])


def compute_results(output_directory):
    """Yield the name and values of each result to compare. Studies write to `output_directory`."""
    for name, study in STUDIES.items():
        results = brinkbot.run(study, out=output_directory / name, workers=1, progress=False)
        for table in ("scores", "champions"):
            for column, values in getattr(results, table).select_dtypes("number").items():
                yield f"{name} {table} {column}", values.to_numpy(float)
        yield f"{name} controllers", [results.controller(index).to_json() for index in results.champions.index]
    rng = np.random.default_rng(0)
    robots = create_robots(brinkbot.load_robot_model("foot-bot"), 1, SAMPLE_COUNT)[0]
    state.set_poses(robots, rng.uniform(-7, 7, (SAMPLE_COUNT, 3)))
    yield "directions", [robots["cos"], robots["sin"]]
    yield "poses", state.get_poses(robots)
    yield "rays", compute_unit_vectors(tuple(rng.uniform(-360, 360, 64)))
    yield "normals", sample_normals(np.zeros(1, np.uint64), SAMPLE_COUNT)
    yield (
        "entropies",
        np.concatenate([information.compute_entropy(np.tri(count, dtype=int)) for count in range(2, 200)]),
    )
    for name, task in EPISODIC_TASKS.items():
        yield f"{name} log_weights", task.log_weights(rng.random(SAMPLE_COUNT))


def compute_digests(output_directory):
    results = compute_results(Path(output_directory))
    return {name: hashlib.sha256(np.asarray(values).tobytes()).hexdigest() for name, values in results}


@pytest.mark.skipif(platform.machine() != "x86_64", reason="The environment variables name x86-64 features")
@pytest.mark.slow
def test_results_are_identical_on_a_baseline_cpu():
    subprocess.run([sys.executable, __file__, "digests.json"], env=os.environ | BASELINE_CPU_ENVIRONMENT, check=True)
    assert json.loads(Path("digests.json").read_text()) == compute_digests("native")


if __name__ == "__main__":
    assert "+avx2" not in lookups.FEATURES
    Path(sys.argv[1]).write_text(json.dumps(compute_digests("baseline")))

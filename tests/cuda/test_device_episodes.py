"""Several episodes and random conditions on a GPU."""

import pandas as pd
import pytest

import brinkbot
from brinkbot.evaluation import cuda

from support.emulated_gpu import evaluate_random_controllers
from support.helpers import assert_results_equal, needs_pybullet

EPISODES = {"task": "foraging", "episodes": 6, "randomize": {"arena": ["barriers", "pillars"]}}


@pytest.mark.parametrize("controller", ["boolean-network", "markov-brain", "neural-network"])
def test_each_condition_takes_one_launch(controller, gpu, monkeypatch):
    settings = EPISODES | {"controller": controller}
    expected = evaluate_random_controllers(settings, "cpu")
    evaluate_random_controllers(settings, "cuda", count=1)  # Runs the self-checks.
    launches, launch_kernel = [], gpu.launch_kernel
    monkeypatch.setattr(gpu, "launch_kernel", lambda *arguments: launches.append(launch_kernel(*arguments)))
    pd.testing.assert_frame_equal(evaluate_random_controllers(settings, "cuda"), expected, check_exact=True)
    assert len(launches) == 2
    monkeypatch.setattr(cuda, "MAX_LAUNCH_ROBOTS", 10)
    pd.testing.assert_frame_equal(evaluate_random_controllers(settings, "cuda"), expected, check_exact=True)


def test_study_results_equal_cpu_results(gpu):
    study = EPISODES | {"kind": "evolution", "selection": "lexicase", "randomize": {"robots": [2, 3]}, "steps": 10}
    study |= {"founders": 5, "population": 4, "generations": 2, "fresh_exams": 2, "replicates": 2}
    actual, expected = (
        brinkbot.run(study, out=name, device=name, workers=1, progress=False) for name in ("cuda", "cpu")
    )
    assert_results_equal(actual, expected)
    for table in ("conditions", "gates"):
        pd.testing.assert_frame_equal(actual.table(table), expected.table(table), check_exact=True)


@needs_pybullet
def test_unsupported_condition_is_refused_before_the_run(emulated_gpu):
    study = {"kind": "evolution", "task": "foraging", "randomize": {"physics": ["planar", "pybullet"]}}
    for start in (brinkbot.Problem, brinkbot.run):
        with pytest.raises(brinkbot.InputError, match="needs physics = 'planar'"):
            start(study, device="cuda")

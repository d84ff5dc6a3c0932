"""Tests that results are independent of threading, even if user code samples from the global random generators."""

import pickle
import random
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import distributed
import gymnasium as gym
import numpy as np
import pytest

import brinkbot
from brinkbot.analysis import scoring
from brinkbot.core.global_rng import seed_global_rngs
from brinkbot.execution.executors import start_executor
from brinkbot.execution.progress import ProgressReporter
from brinkbot.plugins.compilation import validate_plugin

from support.helpers import assert_results_equal

TIMEOUT_SECONDS = 120


class TrackingEnv(gym.Env):
    observation_space = action_space = gym.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {}

    def step(self, action):
        target = np.random.uniform(-0.5, 0.5) + random.uniform(-0.5, 0.5)  # noqa: NPY002
        return np.array([target], np.float32), -abs(float(action[0]) - target), False, False, {}


class RandomSearch(brinkbot.Method):
    def ask(self, search):
        rows = [np.random.normal(random.random(), size=search.kind.size) for _ in range(100)]  # noqa: NPY002
        return search.kind.with_parameters(np.array(rows))

    def tell(self, search, candidates, evaluation):
        pass

    def best(self, search):
        return self.ask(search)[:2]


gym.register("ThreadedTracking-v0", TrackingEnv, max_episode_steps=50)
GYM_SETTINGS = {"task": "gym:ThreadedTracking-v0", "controller": "neural-network"}
STUDY = {"kind": "evolution", "task": "xor", "controller": "neural-network", "method": RandomSearch}
STUDY |= {"generations": 10, "replicates": 4}


@pytest.fixture(autouse=True)
def short_switch_interval():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-4)
    yield
    sys.setswitchinterval(interval)


def get_global_states():
    return pickle.dumps((random.getstate(), np.random.get_state()))  # noqa: NPY002


@pytest.mark.parametrize(
    "settings", [GYM_SETTINGS, {"task": "foraging", "controller": "neural-network", "robots": 2, "steps": 50}]
)
def test_threads_that_share_a_problem_get_the_serial_scores(settings):
    states = get_global_states()
    problem = brinkbot.Problem(settings, workers=1)
    candidates = np.random.default_rng(0).normal(size=(3, problem.size))
    batch = problem.cell.components.controller_factory.controller_type.with_parameters(candidates)

    def evaluate(seed):
        return problem.evaluate(batch, seed).to_numpy().tolist(), problem.replay(candidates[0], seed)["reward"].sum()

    expected = list(map(evaluate, range(8)))
    with ThreadPoolExecutor(4) as executor:
        assert list(executor.map(evaluate, range(8))) == expected
    assert get_global_states() == states


@pytest.mark.usefixtures("in_process")
def test_studies_in_threads_get_the_serial_results():
    def run_study(output_directory):
        return brinkbot.run(STUDY, out=output_directory, progress=False)

    states = get_global_states()
    expected = run_study("serial")
    with ThreadPoolExecutor(3) as executor:
        for results in executor.map(run_study, "abc"):
            assert_results_equal(results, expected)
    assert get_global_states() == states


def test_a_multithreaded_dask_worker_gets_the_serial_results(request):
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    cluster = distributed.LocalCluster(n_workers=1, threads_per_worker=3, **options)
    with cluster, cluster.get_client() as client:
        results = brinkbot.run(STUDY, out="cluster", scheduler=client, progress=False)
    request.getfixturevalue("in_process")
    assert_results_equal(results, brinkbot.run(STUDY, out="serial", progress=False))


def test_built_in_evaluations_run_concurrently(monkeypatch):
    barrier = threading.Barrier(2, timeout=TIMEOUT_SECONDS)
    evaluate = scoring.Evaluator.evaluate_on_seeds

    def evaluate_after_barrier(*arguments):
        barrier.wait()
        return evaluate(*arguments)

    monkeypatch.setattr(scoring.Evaluator, "evaluate_on_seeds", evaluate_after_barrier)
    problem = brinkbot.Problem({"task": "xor", "controller": "neural-network"}, workers=1)
    with ThreadPoolExecutor(2) as executor:
        first, second = executor.map(problem.evaluate, np.zeros((2, 1, problem.size)))
    assert first.equals(second)


def test_user_code_that_calls_a_problem_does_not_wait_for_other_threads(monkeypatch):
    problem = brinkbot.Problem({"task": "foraging", "controller": "neural-network", "robots": 20}, workers=2)
    monkeypatch.delattr(scoring, "ThreadPoolExecutor")
    with seed_global_rngs(0):
        assert len(problem.evaluate(np.zeros((2, problem.size)))) == 2


def test_threads_that_validate_a_plugin_concurrently_get_the_same_subclass():
    class RatePlugin(NamedTuple):
        rate: float = 0.1

    barrier = threading.Barrier(2, timeout=TIMEOUT_SECONDS)
    first_validated = threading.Event()

    def delay_second_thread(cls):
        if barrier.wait():
            assert first_validated.wait(TIMEOUT_SECONDS)

    def get_subclass(plugin):
        subclass = type(validate_plugin(plugin, "plugin", methods=()))
        first_validated.set()
        return subclass

    RatePlugin.__init_subclass__ = classmethod(delay_second_thread)
    with ThreadPoolExecutor(2) as executor:
        first, second = executor.map(get_subclass, [RatePlugin(), RatePlugin()])
    assert first is second


def test_stopping_one_pool_leaves_a_concurrent_pool_running():
    progress = ProgressReporter("", 0, enabled=False)
    with start_executor(1, None, progress, has_user_code=True) as first:
        future = first.submit(abs, -1)
        with start_executor(1, None, progress, has_user_code=True):
            pass
        assert future.result(TIMEOUT_SECONDS) == 1

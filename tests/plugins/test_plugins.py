"""Tests of user-defined code: change detection, error messages, and in-memory objects as plugins."""

import contextlib
import json
import os
import runpy
import signal
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import brinkbot

from support.helpers import (
    EXAMPLES,
    assert_results_equal,
    evaluate_controllers,
    extract_controller,
    read_first_cell,
    restore_sigint_handler,
)

SMALL_STUDY = {"robots": 2, "epochs": 3, "fresh_epochs": 1, "nodes": 100, "replicates": 1}
SETTINGS_BY_EXAMPLE = {
    "recall.py": {"task": "recall.py:RECALL"},
    "rewiring.py": {"mechanism": "rewiring.py:Rewire"},
    "phototaxis.py": {"task": "phototaxis.py:PHOTOTAXIS"},
    "annealing.py": {"method": "annealing.py:Annealing"},
    "state_machine.py": {"controller": "state_machine.py:Machines"},
}
in_process = pytest.mark.usefixtures("in_process")


def run_study(out=None, workers=1, **overrides):
    return brinkbot.run(SMALL_STUDY | overrides, out=out, workers=workers, progress=False)


def write_edited_example(name, *replacements):
    """Copy example `name`, applying the alternating old and new strings `replacements`. Return its settings."""
    text = (EXAMPLES / name).read_text()
    for old, new in zip(replacements[::2], replacements[1::2], strict=True):
        assert old in text
        text = text.replace(old, new)
    Path(name).write_text(text)
    return SETTINGS_BY_EXAMPLE[name]


@in_process
@pytest.mark.parametrize(
    ("file", "text", "expression"),
    [
        (None, "", "{}"),
        ("rewards.py", "REWARD = {}", "rewards.REWARD"),
        ("rewards.py", "def reward():\n    return {}", "rewards.reward()"),
        ("reward.txt", "{}", "REWARD"),
    ],
)
def test_edited_code_takes_effect_and_prevents_resuming(file, text, expression):
    imports = {
        "rewards.py": "import rewards",
        "reward.txt": "import numpy\nREWARD = float(numpy.loadtxt('reward.txt'))",
    }
    scores = []
    for reward in ("1.0", "7.0"):
        task = write_edited_example(
            "recall.py",
            "return 1.0",
            f"return {expression.format(reward)}",
            "import brinkbot",
            f"import brinkbot\n{imports.get(file, '')}",
        )
        if file:
            Path(file).write_text(text.format(reward))
        scores.append(run_study(reward, **task).scores.score)
        assert len(run_study(reward, **task, replicates=2).champions) == 4
    assert scores[1].tolist() == (7 * scores[0]).tolist() != scores[0].tolist()
    with pytest.raises(brinkbot.InputError, match="that has changed"):
        run_study("1.0", **task, replicates=3)


@in_process
def test_results_of_another_python_release_load_but_do_not_resume(monkeypatch):
    task = runpy.run_path(str(EXAMPLES / "recall.py"))["RECALL"]
    monkeypatch.setattr(sys.modules["__main__"], "RECALL", task, raising=False)
    champion = run_study("out", task=task).controller(0)
    path = Path("out/study.json")
    manifest = json.loads(path.read_text()) | {"fingerprints": {"python:RECALL": "mismatched"}}
    path.write_text(json.dumps(manifest))
    with pytest.raises(brinkbot.InputError, match="has changed since"):
        brinkbot.load("out").controller(0, trust=True)
    path.write_text(json.dumps(manifest | {"versions": manifest["versions"] | {"python": "3.11.2"}}))
    assert brinkbot.load("out").controller(0, trust=True).to_json() == champion.to_json()
    with pytest.raises(brinkbot.InputError, match="another release of Python"):
        run_study("out", task=task)


@pytest.mark.slow
def test_unchanged_file_is_not_recompiled():
    script = """if True:
        import brinkbot, numba
        with numba.core.event.install_recorder("numba:run_pass") as passes:
            study = {"task": "recall.py:RECALL", "robots": 2, "epochs": 1, "fresh_epochs": 1, "nodes": 100}
            replicate = brinkbot.read_study(study).cells[0].create_replicate(0)
            replicate.advance()
        print(len(passes.buffer), replicate.get_state_dict()["series.score"].sum())
    """
    runs = []
    for reward in (1, 1, 2):  # Embedding the directory's path guarantees a cold compile cache.
        write_edited_example("recall.py", "return 1.0", f"_ = {str(Path.cwd())!r}\n        return {reward}.0")
        runs.append([*map(float, subprocess.check_output([sys.executable, "-c", script]).split())])
    (cold_pass_count, score), cached_run, (edited_pass_count, doubled_score) = runs
    assert cached_run == [0, score]
    assert min(cold_pass_count, edited_pass_count, score) > 0
    assert doubled_score == 2 * score


@pytest.mark.slow
def test_global_modified_before_compilation_is_not_cached_under_old_fingerprint():
    script = """if True:
        import brinkbot, recall, sys
        problem = brinkbot.Problem({"task": recall.RECALL, "controller": "neural-network"}, workers=1)
        recall.REWARD = float(sys.argv[1])
        print(problem.evaluate([[0.0] * problem.size])["score"][0])
    """
    module_code = f"import brinkbot\nREWARD, DIRECTORY = 1.0, {str(Path.cwd())!r}"
    write_edited_example(
        "recall.py", "return 1.0", "_ = DIRECTORY\n        return REWARD", "import brinkbot", module_code
    )
    doubled_score, score = (float(subprocess.check_output([sys.executable, "-c", script, reward])) for reward in "21")
    assert doubled_score == 2 * score > 0


def test_cell_key_depends_on_data_read_by_task_factory():
    lamp_position = "(0.0, float(__import__('numpy').loadtxt('y')))"
    task = write_edited_example("phototaxis.py", "arena.lamps[0].position[:2]", lamp_position)
    keys = set()
    for y in "112":
        Path("y").write_text(y)
        keys.add(read_first_cell(**task).key)
    assert len(keys) == 2


@in_process
@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("recall.py", "delay: int = 5", "delay: int = = 5", "line 11: SyntaxError"),
        ("recall.py", "import brinkbot", "import brinkbots", "line 5: ModuleNotFoundError"),
        ("recall.py", "RECALL =", "RECALLS =", "defines no 'RECALL'"),
        ("recall.py", "def sense", "def look", "should have a method 'sense'"),
        ("recall.py", "trial.bit == 1", "trial.bits == 1", "line 17 can't be compiled: there is no field 'bits'"),
        ("recall.py", "== self.delay", "== self.wait", "line 21 can't be compiled: .*'wait'"),
        ("recall.py", "RECALL = ", "RECALL = Recall\n_ = ", "should be a brinkbot.FootbotTask or a brinkbot.TrialTask"),
        ("recall.py", "trials=32", "trials=32, input_bounds=1.0", r"line 30: input_bounds = 1.0: .* \(1.0, 1.0\)"),
        ("recall.py", "inputs[1] = trial.tick == 0 and", "inputs[1] = 0.5 or", "other than 0 or 1; .* input_bounds"),
        ("recall.py", 'if __name__ == "__main__":', "if True:", "line 34: .* under `if __name__"),
        ("recall.py", "trial.bit = brink", "__import__('numpy'); trial.bit = brink", "line 14 can't be compiled"),
        ("phototaxis.py", "/ 8, 0.0", "/ 8", "line 20: reward should return two numbers"),
        (
            "phototaxis.py",
            "robot.proximity_bits | robot.light_bits << 8",
            "[1, 0]",
            "line 1.* should return an integer",
        ),
        (
            "phototaxis.py",
            "def observe(self, robot)",
            "def observe(self)",
            r"line 17: should be observe\(self, robot\)",
        ),
        ("rewiring.py", "def accepts", "def accept", "line 19: 'accept' is never called; it should be named 'accepts'"),
        ("rewiring.py", "brinkbot.below(stream, k)", "random.randrange(k)", "line 16: .* brinkbot.uniform"),
        ("rewiring.py", "brinkbot.below(stream, k)", "np.array([0, 1])[0]", "line 16 .* may not allocate arrays"),
        ("annealing.py", "return search.varied(search.current)", "return search.current[0]", "line 19: .* per robot"),
        (
            "annealing.py",
            "        temperature =",
            "        search.heat = temperature =",
            "line 23: search.heat should first be set",
        ),
        ("annealing.py", "(brinkbot.Method)", "", "should be a subclass of brinkbot.Method"),
        ("state_machine.py", "class Mutation", "class Mutant", "should have a nested class Mutation"),
    ],
)
def test_invalid_user_code_raises_concise_error_before_any_output(name, old, new, message):
    imports = ["import math\n", "import math, random, numpy as np\n"] if name == "rewiring.py" else []
    with pytest.raises(brinkbot.InputError, match=message) as raised:
        run_study(**write_edited_example(name, old, new, *imports))
    assert len(str(raised.value)) < 300
    assert name in str(raised.value) or "line" not in message
    assert not Path("runs").exists()


@in_process
def test_nan_log_weights_are_rejected():
    task = write_edited_example("recall.py", "trials=32", "trials=32, log_weights=lambda scores: scores * float('nan')")
    with pytest.raises(brinkbot.InputError, match=r"recall\.py, line 30: log_weights should give a number"):
        brinkbot.run({"kind": "evolution", **task})


def test_act_rejects_reset_tuple_with_caller_location():
    with pytest.raises(brinkbot.InputError, match=r"test_plugins\.py, line \d+: .* pass its first item"):
        brinkbot.BooleanNetwork.random(sensors=2, actuators=1, seed=0).act(brinkbot.TrialEnv("xor").reset())


OUT_OF_BOUNDS_HELPER = "import numba\n@numba.njit\ndef write_element(values):\n    values[10**9] = 1\n\nimport brinkbot"


@in_process
@pytest.mark.parametrize(
    ("name", "edits", "message"),
    [
        ("recall.py", ["inputs[1] =", "inputs[2] ="], "IndexError"),
        (
            "recall.py",
            ["inputs[1] =", "write_element(inputs); inputs[1] =", "import brinkbot", OUT_OF_BOUNDS_HELPER],
            "IndexError",
        ),
        ("recall.py", ["else 0.0", "else float('nan')"], "score of nan"),
        ("rewiring.py", ["slot] = brinkbot.below(stream, nodes)", "slot] = nodes"], "nodes that exist"),
    ],
)
def test_runtime_error_in_user_code_raises_run_error(name, edits, message):
    with pytest.raises(brinkbot.RunError, match=message):
        run_study(**write_edited_example(name, *edits))


def test_sigint_interrupts_infinite_loop_with_one_worker():
    infinite_loop = "print('looping')\n        while trial.stream[0]:\n            trial.bit = brinkbot"
    write_edited_example("recall.py", "trial.bit = brinkbot", infinite_loop)
    arguments = ["run", "demo", "--set", "task=recall.py:RECALL", "--workers", "1"]
    command = [sys.executable, "-u", "-m", "brinkbot", *arguments]
    options = {
        "env": os.environ | {"PYTHONUNBUFFERED": "1"},
        "preexec_fn": restore_sigint_handler,
        "start_new_session": True,
    }
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            assert process.stdout.readline() == "looping\n"
            os.killpg(process.pid, signal.SIGINT)
            assert process.wait(60) == 130
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


@in_process
def test_global_numpy_rng_is_seeded_for_user_code():
    method = write_edited_example("annealing.py", "search.rng.exponential", "np.random.exponential", "5.0", "500.0")
    assert_results_equal(run_study("first", **method, epochs=20), run_study("second", **method, epochs=20))


class ScaledIdentityRules(NamedTuple):
    """A task that rewards an output close to its input. Both are scaled by `unit`."""

    unit: float
    inputs: int = 1
    outputs: int = 1

    def set_up(self, trial, seed):
        trial.value = 2 * brinkbot.uniform(trial.stream) - 1

    def sense(self, trial, inputs):
        inputs[0] = self.unit * trial.value

    def respond(self, trial, outputs):
        return -abs(outputs[0] / self.unit - trial.value)

    def measure(self, trial, values):
        values[0] = trial.tick


@pytest.mark.parametrize("controller", ["markov-brain", "boolean-network", "neural-network"])
def test_user_task_scores_are_scale_invariant_and_match_env(controller):
    evaluations = []
    for unit in (0.5, 4096.0):
        bounds = {"input_bounds": [unit], "output_bound": unit, "measures": ("ticks",)}
        task = brinkbot.TrialTask(ScaledIdentityRules(unit), [("value", "float32")], steps=2, **bounds)
        cell = read_first_cell("evolution", task=task, controller=controller, nodes=30)
        controllers = cell.components.controller_factory.create(0, 0, range(20))
        evaluation = evaluate_controllers(cell, controllers, 5)
        evaluations.append(evaluation)
        env = brinkbot.TrialEnv(task)
        best = extract_controller(controllers, evaluation.scores.argmax())
        observation, _ = env.reset(seed=5)
        best.reset(5)
        assert sum(env.step(best.act(observation))[1] for _ in range(2)) == evaluation.scores.max()
    np.testing.assert_equal(*evaluations)
    assert set(evaluations[0].measures["ticks"]) == {2}


SCRIPT = """
import distributed, gymnasium as gym, brinkbot

class Bandit(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(2)
    def reset(self, *, seed=None, options=None):
        return 0, {}
    def step(self, action):
        return 0, float(action), True, False, {}

gym.register("Bandit-v3", entry_point="__main__:Bandit")
study = {"task": [RECALL, "gym:Bandit"], "controller": Machines(states=3), "method": Annealing}
study |= {"epochs": 4, "replicates": 2}
results = brinkbot.run(study, out="pool", workers=2)
print(results.controller(0).act([1, 0]).shape, results.settings["states"], results.settings["method"])
addresses = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
with distributed.LocalCluster(n_workers=1, threads_per_worker=1, **addresses) as cluster:
    brinkbot.run(study | {"task": RECALL}, out="dask", scheduler=cluster.scheduler_address)
"""


@in_process
@pytest.mark.slow
def test_interactively_defined_objects_match_their_files_on_workers():
    files = ["recall.py", "state_machine.py", "annealing.py"]
    definitions = "".join((EXAMPLES / name).read_text().partition("if __name__")[0] for name in files)
    assert (
        subprocess.check_output([sys.executable, "-c", definitions + SCRIPT], text=True) == "(1,) 3 python:Annealing\n"
    )
    study = {name: value for file in files for name, value in write_edited_example(file).items()}
    expected = brinkbot.run(study | {"states": 3, "epochs": 4, "replicates": 2}, out="files").scores.score.tolist()
    pool_results = brinkbot.load("pool")
    assert (
        pool_results.scores.score[: len(expected)].tolist() == brinkbot.load("dask").scores.score.tolist() == expected
    )
    assert json.loads(pool_results.read_controller_texts([0])[0])["settings"] == {"states": 3}
    with pytest.raises(brinkbot.InputError, match="trust"):
        pool_results.controller(0)

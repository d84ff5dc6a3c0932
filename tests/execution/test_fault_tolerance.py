"""Tests of interruption, crashes, extension, sharding and file corruption of studies, with real processes."""

import contextlib
import errno
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import distributed
import gymnasium as gym
import numpy as np
import psutil
import pytest

import brinkbot
from brinkbot.algorithms.genetic import GeneticAlgorithm
from brinkbot.algorithms.hill_climbing import HillClimbing
from brinkbot.envs.swarm.tasks import SWARM_TASKS
from brinkbot.envs.swarm.tasks.automode import MISSIONS
from brinkbot.execution import jobs, runner, scheduler
from brinkbot.robots.sensors.registry import create_robots
from brinkbot.storage import parquet
from brinkbot.storage.checkpoints import Checkpoint

from support.helpers import FOOT_BOT, assert_results_equal, restore_sigint_handler

STUDIES = {
    "adaptation": {
        "task": ["two-regions", "foraging"],
        "mechanism": "hybrid",
        "nodes": 200,
        "epochs": 40,
        "replicates": 4,
        "rescore_every": 7,
        "flip_rate": 0.001,
    },
    "evolution": {
        "kind": "evolution",
        "task": ["maze", "xor"],
        "founders": 300,
        "generations": 40,
        "replicates": 3,
        "fresh_exams": 5,
    },
}
LENGTH_SETTINGS = {"adaptation": "epochs", "evolution": "generations"}
FAST_CHECKPOINT_SCRIPT = (
    "from brinkbot import cli; from brinkbot.execution import scheduler, jobs;"
    "jobs._SLICE_SECONDS = 0.01; scheduler._CHECKPOINT_INTERVAL_SECONDS = 0; cli.main()"
)
LONG_STUDY = {"epochs": 100_000, "nodes": 100, "replicates": 2}


def run_study(study, out="out", workers=1, **options):
    return brinkbot.run(study, out=out, workers=workers, progress=False, **options)


@contextlib.contextmanager
def start_cli_process(study, *arguments, **options):
    """Run `study` with the CLI `arguments` in a subprocess, and yield the process after its "running" status line."""
    Path("study.toml").write_text("".join(f"{name} = {json.dumps(value)}\n" for name, value in study.items()))
    command = [sys.executable, "-c", FAST_CHECKPOINT_SCRIPT, "run", "study.toml", "--out", "out", *arguments]
    with psutil.Popen(
        command, stderr=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True, start_new_session=True, **options
    ) as process:
        try:
            next((line for line in process.stderr if "running" in line), None)
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def has_exited(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


@pytest.fixture(scope="module", params=STUDIES)
def baseline(request, tmp_path_factory):
    """Return a study's settings, and its results from an uninterrupted serial run."""
    return STUDIES[request.param], run_study(STUDIES[request.param], tmp_path_factory.mktemp("expected"))


def restrict_to_experiment_type(experiment_type):
    """Parametrize `baseline` with one `experiment_type`, for slow tests of code that both types share."""
    return pytest.mark.parametrize("baseline", [experiment_type], indirect=True)


@pytest.fixture
def count_steps(monkeypatch):
    """Return a function that returns the number of epochs and generations computed so far."""
    robot_counts = []  # Replicates in lockstep share a call. An evolution has no robots.
    monkeypatch.setattr(runner, "precompile_cells", lambda *_: None)
    for method_class, first_counted_step in ((HillClimbing, 0), (GeneticAlgorithm, 1)):

        def ask(method, search, original=method_class.ask, first_counted_step=first_counted_step):
            if search.step >= first_counted_step:
                robot_counts.append(len(search.robots) or 1)
            return original(method, search)

        monkeypatch.setattr(method_class, "ask", ask)
    return lambda: sum(robot_counts) // min(robot_counts, default=1)


@restrict_to_experiment_type("adaptation")
def test_process_pool_and_concurrent_shards_match_serial_run(baseline):
    study, expected = baseline
    assert_results_equal(run_study(study, "pool", workers=3), expected)
    with (
        start_cli_process(study, "--shard", "3/3", "--workers", "1") as first,
        start_cli_process(study, "--shard", "1/3") as second,
    ):
        assert (first.wait(), second.wait()) == (0, 0)
    with pytest.warns(UserWarning, match="incomplete"):
        assert brinkbot.load("out").missing == 2
    assert_results_equal(run_study(study, shard="2/3"), expected)


@restrict_to_experiment_type("evolution")
def test_concurrent_runs_in_one_directory_match_serial_run(baseline):
    study, expected = baseline
    with start_cli_process(study, "--workers", "1") as other:
        assert_results_equal(run_study(study), expected)
        assert other.wait() == 0
    assert_results_equal(brinkbot.load("out"), expected)


@pytest.mark.parametrize("kind", STUDIES)
@pytest.mark.slow
def test_checkpoint_after_every_step_preserves_results(kind, monkeypatch):
    study = STUDIES[kind] | {"replicates": 1, LENGTH_SETTINGS[kind]: 15}
    expected = run_study(study, "expected")
    monkeypatch.setattr(jobs, "_SLICE_SECONDS", 0)
    monkeypatch.setattr(jobs, "_BYTES_PER_SECOND", float("inf"))
    assert_results_equal(run_study(study), expected)


@pytest.mark.parametrize("task", SWARM_TASKS)
def test_swarm_task_resumes_from_checkpoint(task, monkeypatch):
    study = {"task": task, "nodes": 50, "epochs": 3, "steps": 50, "replicates": 1}
    study |= {"controller": "state-machine"} if task in MISSIONS else {}
    expected = run_study(study, "expected")
    monkeypatch.setattr(jobs, "_SLICE_SECONDS", 0)
    monkeypatch.setattr(jobs, "_BYTES_PER_SECOND", float("inf"))
    assert_results_equal(run_study(study), expected)


def test_checkpoint_preserves_structured_arrays():
    robots = create_robots(FOOT_BOT, 1, 3)[0]
    robots["message"] = 7
    restored = Checkpoint.from_state_dict(0, 0, 0, {"robots": robots}).get_state_dict()["robots"]
    assert (restored["message"].tolist(), restored["number"].tolist()) == ([[7] * 10] * 3, [0, 1, 2])


@pytest.mark.slow
def test_resume_after_random_sigkill_preserves_results(baseline):
    """Each SIGKILL is sent just after a new file is stored, while the study is still running."""
    study, expected = baseline
    rng = random.Random(0)
    for _ in range(int(os.environ.get("KILLS", 3))):
        stored = set(Path("out").glob("*/*.parquet"))
        with start_cli_process(study, "--workers", "1") as process:
            wait_until(lambda stored=stored: set(Path("out").glob("*/*.parquet")) - stored)
            time.sleep(rng.uniform(0, 0.01))
        assert process.returncode == -signal.SIGKILL
    with pytest.warns(UserWarning, match="incomplete"):
        brinkbot.load("out")
    assert_results_equal(run_study(study), expected)


def test_interrupted_replicate_resumes_from_checkpoint(baseline, monkeypatch, count_steps):
    study, expected = baseline

    def run_job_until_interrupt(job, original=jobs.run_job):
        if count_steps() >= 30:
            raise KeyboardInterrupt
        return original(job)

    with monkeypatch.context() as patch:
        patch.setattr(jobs, "_SLICE_SECONDS", 0)
        patch.setattr(jobs, "_BYTES_PER_SECOND", float("inf"))
        patch.setattr(scheduler, "run_job", run_job_until_interrupt)
        with pytest.raises(KeyboardInterrupt):
            run_study(study)
    running_count = study["replicates"] if expected.kind == "adaptation" else 1  # Adaptation runs them in lockstep.
    assert len(list(Path("out/checkpoints").iterdir())) == running_count
    assert_results_equal(run_study(study), expected)
    assert (count_steps(), list(Path("out/checkpoints").iterdir())) == (2 * study["replicates"] * 40, [])


def test_extended_study_reuses_completed_steps(baseline, count_steps):
    study, expected = baseline
    length = LENGTH_SETTINGS[expected.kind]
    small_study = study | {"task": study["task"][1], "replicates": 2}
    short_results = run_study(small_study | {length: 25})
    assert_results_equal(run_study(study), expected)
    assert count_steps() == 2 * study["replicates"] * 40
    with pytest.warns(UserWarning, match="incomplete"):
        loaded = brinkbot.load("out", length=25)
    # The extended study has a second task, and so a label column for each setting in which the tasks differ.
    added_labels = list(set(loaded.label_columns) - set(short_results.label_columns))
    loaded.scores = loaded.scores.drop(columns=added_labels)
    loaded.champions = loaded.champions.drop(columns=added_labels)
    assert_results_equal(loaded, short_results)
    for change in ({"task": [study["task"][0], "berry-world"]}, {"seed": 1}):
        with pytest.raises(brinkbot.InputError, match=f"holds results for {next(iter(change))} = "):
            run_study(study | change)
    assert_results_equal(run_study(small_study | {length: 25}), short_results)
    assert count_steps() == 2 * study["replicates"] * 40
    assert_results_equal(brinkbot.load("out"), expected)


@pytest.mark.parametrize("overrides", [{"epochs": 150_000}, {"replicates": 50_000}, {"bias": [0.21, 0.3]}])
def test_finished_results_load_after_interrupted_extension(cli, monkeypatch, count_steps, overrides):
    study = {"epochs": 3, "replicates": 2, "nodes": 50, "robots": 2}
    first = run_study(study)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(scheduler, "run_job", lambda job: signal.default_int_handler(0, None))
        run_study(study | overrides)
    with pytest.warns(UserWarning, match="opened at 3|incomplete"):
        assert brinkbot.load("out").scores.score.equals(first.scores.score)
    with pytest.warns(UserWarning, match="opened at 3|incomplete"):
        assert cli("watch", "out", "--video", "a.gif", "--seconds", "0.1")[0] == 0
    assert_results_equal(run_study(study), first)
    assert_results_equal(brinkbot.load("out"), first)
    assert count_steps() == 6


def test_load_with_length_labels_the_length_axis():
    run_study({"epochs": [2, 4], "replicates": 1, "nodes": 50, "robots": 1})
    assert brinkbot.load("out", length=2).scores[["epochs", "epoch"]].values.tolist() == [[2, 1], [2, 2]]


def corrupt_state_dict(state_dict, corruption):
    """Return `state_dict` with the defect `corruption`, which the file's checksum can't detect."""
    for name, array in list(state_dict.items()):
        if corruption == "out_of_range" and name.endswith(("wiring", "length", "robots.x")):
            state_dict[name] = np.full_like(array, np.nan if array.dtype.kind == "f" else 2**31 - 1)
        elif corruption == "missing_field" and name == "search.chance":
            del state_dict[name]
        elif corruption == "wrong_shape" and name.endswith(("tables", "sites")):
            state_dict[name] = array[1:]
        elif corruption == "wrong_seed" and name == "seed":
            state_dict[name] = array + 1
    return state_dict


@pytest.mark.parametrize("corruption", ["out_of_range", "missing_field", "wrong_shape", "wrong_seed"])
def test_invalid_checkpoint_is_recomputed(baseline, monkeypatch, count_steps, corruption):
    study, expected = baseline
    with monkeypatch.context() as patch:
        patch.setattr(
            jobs.Checkpoint,
            "from_state_dict",
            lambda *args, original=jobs.Checkpoint.from_state_dict: original(
                *args[:3], corrupt_state_dict(args[3], corruption)
            ),
        )
        patch.setattr(jobs, "_SLICE_SECONDS", 1e6)
        run_study(study | {LENGTH_SETTINGS[expected.kind]: 5, "replicates": 1})
    initial_step_count = count_steps()
    assert_results_equal(run_study(study), expected)
    assert count_steps() - initial_step_count >= 2 * study["replicates"] * 40


@pytest.mark.parametrize(
    "corrupt", [lambda data: data[:-9], lambda data: data[:99] + bytes([data[99] ^ 1]) + data[100:]]
)
def test_corrupt_files_are_detected_and_recomputed(baseline, corrupt):
    study, expected = baseline
    shutil.copytree(expected.folder, "out")
    for path in [next(Path("out/parts").iterdir()), *Path("out/states").iterdir()]:
        path.write_bytes(corrupt(path.read_bytes()))
    with pytest.warns(UserWarning, match="missing or damaged"):
        brinkbot.load("out")
    assert_results_equal(run_study(study), expected)


@pytest.mark.parametrize("allowed_write_count", [0, 2])
def test_full_disk_raises_run_error_and_allows_resume(baseline, monkeypatch, allowed_write_count):
    study, expected = baseline
    writes = iter(range(allowed_write_count))

    def sync_until_disk_full(file):
        if next(writes, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", sync_until_disk_full)
        with pytest.raises(brinkbot.RunError, match="No space left"):
            run_study(study)
    assert not list(Path("out").rglob("*.draft"))
    assert_results_equal(run_study(study), expected)


@pytest.mark.parametrize(
    ("failure_mode", "message"), [("raises", "ZeroDivisionError: broken"), ("crashes", "its worker crashed")]
)
@pytest.mark.slow
def test_failing_replicate_is_reported_and_others_finish(cli, monkeypatch, failure_mode, message):
    def create_env():
        if os.getpid() != parent_pid:
            if failure_mode == "crashes":
                os.kill(os.getpid(), signal.SIGKILL)
            raise ZeroDivisionError("broken")
        return gym.make("CartPole-v1").unwrapped

    parent_pid = os.getpid()
    monkeypatch.setitem(gym.registry, "Failing-v0", gym.envs.registration.EnvSpec("Failing-v0", create_env))
    Path("study.toml").write_text("task = ['obstacle-avoidance', 'gym:Failing-v0']\nepochs = 2\nreplicates = 1")
    status, _, stderr = cli("run", "study.toml", "--out", "out", "--workers", "2")
    assert status == 1
    assert f"gym:Failing-v0, steps 1000000, replicate 0: {message}" in stderr
    with pytest.warns(UserWarning, match="1 of its 2"):
        assert set(brinkbot.load("out").champions.task) == {"obstacle-avoidance"}


@restrict_to_experiment_type("evolution")
@pytest.mark.slow
def test_killed_worker_does_not_change_results(baseline):
    study, expected = baseline
    with start_cli_process(study, "--workers", "2") as process:
        next(child for child in process.children() if "popen_loky" in " ".join(child.cmdline())).kill()
        assert process.wait() == 0
    assert_results_equal(brinkbot.load("out"), expected)


@pytest.mark.parametrize("stop_signal", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.slow
def test_stopped_run_leaves_no_child_processes(stop_signal):
    with start_cli_process(LONG_STUDY, "--workers", "2", preexec_fn=restore_sigint_handler) as process:
        wait_until(lambda: list(Path("out").glob("checkpoints/*.parquet")))
        children = process.children(recursive=True)
        if stop_signal == signal.SIGINT:
            os.killpg(process.pid, stop_signal)
        else:
            process.kill()
        wait_until(lambda: all(map(has_exited, children)))
        if stop_signal == signal.SIGINT:
            assert process.wait() == 130
            assert process.stderr.read().endswith("To resume: brinkbot run study.toml --out out --workers 2\n")


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning")
@restrict_to_experiment_type("adaptation")
@pytest.mark.slow
def test_dask_matches_serial_run_despite_killed_worker(baseline, monkeypatch):
    study, expected = baseline
    network_options = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **network_options) as cluster,
        cluster.get_client() as client,
    ):
        assert_results_equal(run_study(study, "by-address", scheduler=cluster.scheduler_address), expected)
        pids_to_kill = list(client.run(os.getpid).values())[:1]

        def kill_worker_and_write(*args, original=parquet.write_file):
            while pids_to_kill:
                os.kill(pids_to_kill.pop(), signal.SIGKILL)
            return original(*args)

        monkeypatch.setattr(parquet, "write_file", kill_worker_and_write)
        assert_results_equal(run_study(study, scheduler=client), expected)


def test_worker_rejects_job_with_another_source_digest():
    with pytest.raises(jobs.VersionMismatchError):
        jobs.run_job(jobs.ReplicateJob(brinkbot.read_study({}).cells[0], [0], {}, source_digest="other"))

"""Tests of adaptive Dask clusters, and of clusters whose scheduler or workers lack brinkbot, on loopback only."""

import pickle
import pickletools
import sys

import distributed
import pytest

import brinkbot
from brinkbot.execution.executors import start_executor
from brinkbot.execution.progress import ProgressReporter

STUDY = {"nodes": 30, "epochs": 2, "robots": 2, "replicates": 2}


@pytest.fixture
def cluster():
    network_options = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with distributed.LocalCluster(
        n_workers=0, threads_per_worker=1, processes=False, protocol="tcp", **network_options
    ) as cluster:
        yield cluster


def test_run_waits_for_adaptive_cluster_and_scheduler_never_imports_brinkbot(cluster, capsys, monkeypatch):
    names = set()

    def deserialize_and_log_names(header, frames, original=distributed.scheduler.deserialize):
        names.update(value for _, value, _ in pickletools.genops(bytes(frames[0])) if isinstance(value, str))
        return original(header, frames)

    monkeypatch.setattr(distributed.scheduler, "deserialize", deserialize_and_log_names)
    cluster.adapt(minimum=0, maximum=1, interval="50ms", wait_count=1000)
    with cluster.get_client() as client:
        assert not brinkbot.run(STUDY, scheduler=client).missing
    assert [line.split()[1] for line in capsys.readouterr().err.splitlines()[:3]] == ["waiting", "loading", "running,"]
    assert "loads" in names
    assert not [name for name in names if name.startswith("brinkbot")]


def test_full_queue_scales_up_adaptive_cluster(cluster):
    cluster.scale(1)
    with cluster.get_client() as client, start_executor(1, client, ProgressReporter("", 1, enabled=False)) as executor:
        release_event = distributed.Event("release", client)
        futures = [executor.submit(distributed.Event.wait, release_event) for _ in range(executor.capacity)]
        while len(cluster.scheduler.tasks) < len(futures):
            client.nthreads()
        target_worker_count = client.sync(client.scheduler.adaptive_target)
        release_event.set()
        assert all(future.result() for future in futures)
    assert target_worker_count > 1


def test_worker_without_brinkbot_raises_input_error(cluster, monkeypatch):
    def serialize_and_hide_brinkbot(call):
        """The worker shares this process, and the client needs brinkbot until `call` is serialized."""
        payload = pickle.dumps(call)
        monkeypatch.setitem(sys.modules, "brinkbot", None)
        return payload

    def submit_import(executor):
        monkeypatch.setattr(executor, "_serialize", serialize_and_hide_brinkbot)
        executor.submit(__import__, "brinkbot").result()

    cluster.scale(1)
    with (
        cluster.get_client() as client,
        pytest.raises(brinkbot.InputError, match="a worker of the cluster lacks the module 'brinkbot'"),
        start_executor(1, client, ProgressReporter("", 1, enabled=False)) as executor,
    ):
        submit_import(executor)

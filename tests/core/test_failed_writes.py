"""A failed write leaves the previous file intact, and a corrupt file in the compile cache is replaced."""

import contextlib
import os
import resource
import stat
from pathlib import Path

import numba
import numpy as np
import pytest

import brinkbot
from brinkbot._jit import cache
from brinkbot.core.atomic_files import write_atomic, write_files
from brinkbot.export import write_export


@contextlib.contextmanager
def limit_file_size(byte_count):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (byte_count, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def read_directory(directory="."):
    return {path.name: path.read_bytes() for path in Path(directory).iterdir()}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    study = {"nodes": 100, "robots": 2, "epochs": 1, "fresh_epochs": 1, "replicates": 1}
    return brinkbot.run(study, out=tmp_path_factory.mktemp("results"), workers=1, progress=False)


def test_write_files_replaces_all_files_or_none():
    write_files({Path("first"): b"old", Path("last"): b"old"})
    with pytest.raises(OSError, match="'last'"), limit_file_size(100):
        write_files({Path("first"): b"new", Path("added"): b"new", Path("last"): bytes(101)})
    assert read_directory() == {"first": b"old", "last": b"old"}


def test_write_atomic_preserves_symlinks_permissions_and_pipes():
    Path("target").touch(0o600)
    Path("link").symlink_to("target")
    write_atomic(Path("link"), b"new")
    assert (Path("target").read_bytes(), stat.S_IMODE(Path("target").stat().st_mode)) == (b"new", 0o600)
    os.mkfifo("pipe")
    with os.fdopen(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
        write_atomic(Path("pipe"), b"new")
        assert pipe.read() == b"new"


def test_failed_export_preserves_previous_export(results):
    sizes = [path.stat().st_size for path in write_export(results, 1, "reference").files]
    write_export(results, 0, "export")
    expected = read_directory("export")
    for byte_count in (min(sizes) - 1, max(sizes) - 1):
        for directory in ("export", "empty"):
            with pytest.raises(OSError, match=directory), limit_file_size(byte_count):
                write_export(results, 1, directory, replace=True)
        assert (read_directory("export"), read_directory("empty")) == (expected, {})


@pytest.mark.parametrize("name", ["video.mp4", "video.gif", "arena.png"])
def test_failed_command_preserves_previous_file(cli, results, name):
    watch_arguments = ["watch", str(results.folder), "--seconds", "0.2", "--set", "physics=planar", "--video", name]
    arguments = ["arena", "square", "--out", name] if name == "arena.png" else watch_arguments
    assert cli(*arguments)[0] == 0
    expected = read_directory()
    with limit_file_size(len(expected[name]) - 10):
        status, _, error_output = cli(*arguments)
    assert status != 0
    assert name in error_output
    assert read_directory() == expected


def test_failed_bnet_write_preserves_previous_file():
    network = brinkbot.BooleanNetwork.random(sensors=2, actuators=1, seed=0)
    Path("model.bnet").write_bytes(b"old")
    with pytest.raises(OSError, match=r"model\.bnet"), limit_file_size(10):
        network.to_bnet("model.bnet")
    assert read_directory() == {"model.bnet": b"old"}


def increment_value(value):
    return value + 1


def flip_middle_byte(contents):
    corrupt = np.frombuffer(contents, np.uint8).copy()
    corrupt[len(corrupt) // 2] ^= 1
    return corrupt.tobytes()


@pytest.mark.parametrize("corrupt", [lambda contents: b"", lambda contents: contents[:-20], flip_middle_byte])
def test_corrupt_cache_file_is_a_cache_miss_and_is_replaced(monkeypatch, tmp_path, corrupt):
    def count_cache_hits():
        dispatcher = cache.attach_cache(numba.njit(increment_value), "brinkbot.robots.physics.base")
        assert dispatcher(1) == 2
        return len(dispatcher.stats.cache_hits)

    monkeypatch.setattr(cache, "_create_cache_directory", lambda packages: tmp_path)
    assert [count_cache_hits(), count_cache_hits()] == [0, 1]
    [path] = tmp_path.rglob("*.nbc")
    path.write_bytes(corrupt(path.read_bytes()))
    assert [count_cache_hits(), count_cache_hits()] == [0, 1]

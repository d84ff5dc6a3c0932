"""Tests of the command line's output, exit statuses and error messages."""

from pathlib import Path

import pytest

import brinkbot


def test_list_prints_built_in_studies(cli):
    status, stdout, _ = cli("list")
    assert status == 0
    assert {"demo", "criticality", "criticality-quick"} <= {line.split()[0] for line in stdout.splitlines()}


def test_run_shows_progress_and_ranks_critical_above_chaotic(cli):
    status, stdout, stderr = cli(
        "run", "demo", "--set", "bias=0.5,0.21", "--set", "replicates=3", "--set", "epochs=150"
    )
    assert status == 0
    assert "100%" in stderr
    assert "left" in stderr
    assert [line.split()[1:3] for line in stdout.splitlines()[2:4]] == [["1", "0.21"], ["2", "0.50"]]
    assert str(Path("runs/demo").resolve()) in stdout


@pytest.mark.parametrize("value", ['["foraging", "two-regions"]', "[foraging,two-regions]", "Foraging, TWO-REGIONS"])
def test_set_parses_lists_with_or_without_quotes(cli, value):
    overrides = ["--set", f"task={value}", "--set", "epochs=1e0", "--set", "replicates=1"]
    assert cli("run", "demo", *overrides, "--workers", "1")[0] == 0
    assert brinkbot.load("runs/demo").settings["task"] == ["foraging", "two-regions"]


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"epoch = 5", "'epoch' is not a setting; did you mean 'epochs'?"),
        (b"task = 'forraging'", "task = 'forraging': unknown value; did you mean 'foraging'?"),
        (b"arena = 'pilars'", "did you mean 'pillars'?"),
        (b"arena = 3", "arena = 3"),
        (b"bias = [0.1, 1.5]", "bias = 1.5: should be a number from 0 to 1"),
        (b"bias = nan", "bias = nan"),
        (b"bias = true", "bias = True: should be a number"),
        (b"bias = [[0.1]]", "bias = [0.1]"),
        (b"bias = {low = 0.1}", "bias"),
        (b"bias = []", "at least one value"),
        (b"bias = [0.1, 0.10]", "each value once"),
        (b"epochs = 2.5", "epochs = 2.5: should be an integer"),
        (b"nodes = 11", "nodes = 11: should be at least 13, for 8 sensors"),
        (b"k = 10\nnodes = 10\nmechanism = 'mutation'", "k = 10: should be less than nodes"),
        (b"moved_sensors = 9", "at most the robot's 8 sensors"),
        (b"robots = 500", "robots = 500: at most 120 fit"),
        (b"task = 'foraging'\narena = 'square'", "zones 'green' and 'blue'"),
        (b"epochs = 1e7", "their product"),
        (b"nodes = 1e5\nrobots = 100\nk = 10", "at most 500 MB"),
        (b"replicates = 1e6\nbias = [0.1, 0.2]", "at most 1,000,000"),
        (f"seed = {list(range(200))}\nnodes = {list(range(100, 300))}".encode(), "40,000 cells"),
        (b"bias = 0.1\ntask = foraging", "line 2"),
        (b"\xff\xfe\x00", "UTF-8"),
        (b"", "contains no settings"),
        pytest.param(b"a = " + b"[" * 9999, "can't read", id="deeply-nested"),
    ],
)
def test_invalid_study_prints_one_error_and_writes_no_files(cli, contents, message):
    Path("bad.toml").write_bytes(contents)
    status, stdout, stderr = cli("run", "bad.toml")
    assert (status, stdout, stderr.count("\n")) == (2, "", 1)
    assert message in stderr
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["dem"], "did you mean 'demo'?"),
        (["demo", "--set", "bias"], "KEY=VALUE"),
        (["demo", "--workers", "0"], "workers = 0"),
        (["demo", "--out", "/dev/null/x"], "can't write"),
    ],
)
def test_invalid_arguments_print_an_error(cli, arguments, message):
    status, _, stderr = cli("run", *arguments)
    assert status == 2
    assert message in stderr
    assert not list(Path().iterdir())


def test_study_file_may_have_bom_and_crlf():
    Path("windows.toml").write_bytes(b"\xef\xbb\xbf# comment\r\n\r\ntask = 'Foraging'\r\nepochs = 1e3\r\n")
    assert brinkbot.read_study("windows.toml").cells == brinkbot.read_study({"task": "foraging", "epochs": 1000}).cells


def test_run_help_describes_command_not_python_api(cli):
    status, stdout, _ = cli("run", "--help")
    assert status == 0
    assert "rank its cells" in " ".join(stdout.split())
    assert "brinkbot.run(" not in stdout


def test_version_prints_the_installed_version(cli):
    assert cli("--version")[:2] == (0, f"brinkbot {brinkbot.__version__}\n")

"""The Hypothesis profile, and the fixtures that all test modules share."""

import sys

import hypothesis
import pytest

from brinkbot.cli import main
from brinkbot.execution import runner

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def isolate_working_directory(tmp_path, monkeypatch):
    """Run each test in its own temporary working directory."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def in_process(monkeypatch):
    """Run studies in the test process, even with user code, to avoid the cost of starting a worker."""
    start_executor = runner.start_executor

    def start_serial_executor(worker_count, scheduler, progress, **options):
        return start_executor(1, None, progress)

    monkeypatch.setattr(runner, "start_executor", start_serial_executor)


@pytest.fixture
def cli(monkeypatch, capsys):
    """Return a function that runs the command line and returns its exit status, stdout and stderr."""

    def run_command(*arguments):
        monkeypatch.setattr(sys, "argv", ["brinkbot", *arguments])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return exit_info.value.code, *capsys.readouterr()

    return run_command

"""Progress and remaining time on standard error: a bar in a terminal, or a log line every 10% otherwise."""

import datetime
import time
from pathlib import Path
from typing import Self

import rich.progress
from rich.console import Console


class ProgressReporter:
    """A progress display for `total` units of work in the study `name`."""

    def __init__(self, name: str, total: int, *, enabled: bool) -> None:
        self._name = name
        self._total = total
        self._completed = 0
        self._start_time = time.monotonic()
        self._console = Console(stderr=True, quiet=not enabled, markup=False, highlight=False)
        self._bar = rich.progress.Progress(
            rich.progress.BarColumn(),
            rich.progress.TextColumn("{task.description}", markup=False),
            console=self._console,
            disable=not (enabled and self._console.is_terminal),
        )
        self._task = self._bar.add_task("", total=total)

    def __enter__(self) -> Self:
        if not self._bar.disable:
            self._bar.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._bar.live.stop()

    def show_waiting_status(self) -> None:
        self._show_status("waiting for the cluster's first worker", log=True)

    def show_loading_status(self) -> None:
        self._show_status("loading compiled code (the first run compiles it, which can take minutes)", log=True)

    def start_timer(self, directory: Path) -> None:
        self._start_time = time.monotonic()
        self._show_status(f"running, into {directory}", log=True)

    def skip_work(self, work: int) -> None:
        """Remove `work`, which an earlier run completed, from the total."""
        self._total = max(1, self._total - work)

    def advance(self, work: int) -> None:
        """Add `work` to the completed work, and update the display."""
        previous_decile = 10 * self._completed // self._total
        is_first_update = self._completed == 0 and work > 0
        self._completed += work
        elapsed = time.monotonic() - self._start_time
        fraction = min(1, max(1, self._completed) / self._total)
        remaining = elapsed / fraction - elapsed
        status = f"{int(100 * fraction)}% in {_format_duration(elapsed)}, {_format_duration(remaining)} left"
        self._show_status(status, log=is_first_update or 10 * self._completed // self._total > previous_decile)

    def _show_status(self, status: str, *, log: bool) -> None:
        self._bar.update(
            self._task, completed=self._completed, total=self._total, description=f"{self._name}: {status}"
        )
        if log and self._bar.disable:
            self._console.print(f"{self._name}: {status}", soft_wrap=True)


def _format_duration(seconds: float) -> str:
    return str(datetime.timedelta(seconds=round(seconds)))

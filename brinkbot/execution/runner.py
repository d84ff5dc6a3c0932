"""The entry point that runs or resumes a study."""

import re
from concurrent.futures import CancelledError
from pathlib import Path
from typing import Any

import loky
import numpy as np

from brinkbot._cuda.device import resolve_device
from brinkbot.core.errors import InputError
from brinkbot.evaluation.cuda import validate_device_task
from brinkbot.execution.executors import start_executor
from brinkbot.execution.jobs import VersionMismatchError
from brinkbot.execution.progress import ProgressReporter
from brinkbot.execution.scheduler import PendingReplicates, ReplicateFailure, Scheduler
from brinkbot.execution.warmup import precompile_cells
from brinkbot.experiments.cell import Cell
from brinkbot.storage import parquet
from brinkbot.storage.manifest import acquire_directory, create_manifest, select_output_directory
from brinkbot.storage.results import Results
from brinkbot.storage.run_locks import hold_run_lock
from brinkbot.storage.stored_study import StoredStudy
from brinkbot.study.loader import Study, StudySource, read_study

_MAX_FAILURES_SHOWN = 10
_DEVICE_THREAD_COUNT = 64  # A thread waits for its kernel most of the time.


class RunError(RuntimeError):
    """An error raised if part of a study could not be run or stored.

    Args:
        message: a description of the failure.
        folder: the results directory, which contains every finished replicate.

    Example:
        try:
            results = brinkbot.run("study.toml")
        except brinkbot.RunError as error:
            results = brinkbot.load(error.folder)
    """

    def __init__(self, message: str, folder: Path | None = None) -> None:
        super().__init__(message)
        self.folder = folder


def run(
    study: StudySource | Study,
    *,
    out: str | Path | None = None,
    workers: int | None = None,
    scheduler: Any = None,
    shard: str | None = None,
    progress: bool = True,
    device: str = "cpu",
) -> Results:
    """Run `study`, or resume it if the directory `out` is incomplete. No other argument affects the results.

    Args:
        study: a built-in name, a TOML file, a dict of settings or a `Study`.
        out: the results directory; by default, a subdirectory of runs/.
        workers: the number of worker processes; by default, one per available core.
        scheduler: a Dask client or a scheduler's address, to run `study` on a cluster.
        shard: "I/N", to run only shard I of N.
        progress: whether to show a progress bar.
        device: "cuda" to simulate on a GPU. `workers` is then the number of threads that share it; by default, 64.

    Example:
        results = brinkbot.run({"task": "foraging", "bias": [0.1, 0.21, 0.5], "replicates": 10})
    """
    study = study if isinstance(study, Study) else read_study(study)
    if workers is not None and (not isinstance(workers, int) or not 1 <= workers <= 4096):
        raise InputError(f"workers = {workers!r}: should be an integer from 1 to 4096")
    gpu = resolve_device(device)
    if gpu:
        _validate_device_run(study, scheduler)
    shard_index, shard_count = _parse_shard(shard)
    manifest = create_manifest(study.name, study.description, study.settings, study.cells)
    directory = select_output_directory(manifest, None if out is None else Path(out).expanduser())
    pending = _find_pending_replicates(study, directory, shard_index, shard_count)
    default_worker_count = _DEVICE_THREAD_COUNT if gpu else loky.cpu_count()
    worker_count = min(workers or default_worker_count, max(1, sum(len(replicates) for _, replicates in pending)))
    total_work = sum(cell.estimated_cost * len(replicates) for cell, replicates in pending)
    user_cells = [
        cell for cell, _ in pending if cell.components.has_user_code or (cell.sources.plugins and worker_count > 1)
    ]
    for cell in user_cells:
        _ = cell.pickled  # Raises InputError before any worker starts if the user code can't be pickled.
    try:
        with (
            ProgressReporter(study.name, total_work, enabled=progress and bool(pending)) as progress_bar,
            start_executor(
                worker_count, scheduler, progress_bar, has_user_code=bool(user_cells), device=gpu
            ) as executor,
        ):
            precompile_cells([cell for cell, _ in pending], executor, gpu)
            acquire_directory(manifest, directory)
            progress_bar.start_timer(directory)
            job_scheduler = Scheduler(directory, executor, progress_bar, gpu)
            with hold_run_lock(directory):
                job_scheduler.run_replicates(pending)
    except (OSError, CancelledError, VersionMismatchError) as error:
        cause = "the connection to the scheduler was lost" if isinstance(error, CancelledError) else error
        raise RunError(
            f"{cause}. Finished replicates are in {directory}: run the study again to resume", directory
        ) from None
    if job_scheduler.failures:
        raise RunError(_format_failures(job_scheduler.failures, directory), directory)
    return Results([StoredStudy(directory.resolve(), manifest)])


def _validate_device_run(study: Study, scheduler: Any) -> None:
    if scheduler is not None:
        raise InputError("device = 'cuda': uses this machine's GPU, so it can't have a scheduler; use shard instead")
    for cell in study.cells:
        for phase in cell.components.phases:
            for task in phase.sampler.create_validation_tasks():
                validate_device_task(task)


def _parse_shard(shard: str | None) -> tuple[int, int]:
    """Return the zero-based shard index and the shard count of `shard`, which has the form "I/N"."""
    match = re.fullmatch(r"\s*(\d{1,9})\s*/\s*([1-9]\d{0,8})\s*", "0/1" if shard is None else str(shard))
    if not match or int(match[1]) > int(match[2]):
        raise InputError(f"shard = {shard!r}: should be I/N, with I counting from 1 to N, or from 0 to N − 1")
    return int(match[1]) % int(match[2]), int(match[2])


def _find_pending_replicates(study: Study, directory: Path, shard_index: int, shard_count: int) -> PendingReplicates:
    """Return the replicates of `study` in shard `shard_index` that `directory` lacks, deduplicated by cell key."""
    cells: dict[tuple[str, int], Cell] = {}
    for cell in sorted(study.cells, key=lambda cell: cell.replicates):
        cells[cell.key, cell.length] = cell
    is_pending = {}
    offset = 0
    for cell_id, cell in sorted(cells.items()):
        is_pending[cell_id] = (offset + np.arange(cell.replicates)) % shard_count == shard_index
        offset += cell.replicates
    for key, length, path in parquet.list_files(directory / parquet.PARTS):
        if (key, length) in cells:
            finished = parquet.read_replicate_indices(path)
            is_pending[key, length][finished[finished < len(is_pending[key, length])]] = False
    return [(cell, np.flatnonzero(is_pending[cell_id])) for cell_id, cell in cells.items() if is_pending[cell_id].any()]


def _format_failures(failures: list[ReplicateFailure], directory: Path) -> str:
    """Return the message of the `RunError` for `failures`."""
    lines = [
        f"{len(failures):,} replicate(s) failed. The others are in {directory}, whose study.json has all settings."
    ]
    for cell, replicate, message in failures[:_MAX_FAILURES_SHOWN]:
        lines.append(f"  {cell.title}, replicate {replicate}: {message}")
    if len(failures) > _MAX_FAILURES_SHOWN:
        lines.append(f"  and {len(failures) - _MAX_FAILURES_SHOWN:,} more")
    return "\n".join(lines)

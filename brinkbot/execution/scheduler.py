"""The scheduler, which submits jobs to an executor, retries them after crashes and stores their results."""

import collections
import contextlib
import dataclasses
import itertools
import time
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from pathlib import Path
from typing import NamedTuple

import numpy as np

from brinkbot._cuda.device import Device
from brinkbot.execution.executors import JobExecutor
from brinkbot.execution.jobs import JobResult, ReplicateJob, run_job
from brinkbot.execution.progress import ProgressReporter
from brinkbot.experiments.cell import Cell
from brinkbot.storage import parquet
from brinkbot.storage.checkpoints import Checkpoint, CheckpointIndex, encode_checkpoints, load_first_valid_checkpoint
from brinkbot.storage.curves import CurveWriter

_MAX_JOB_WORK = 4_000_000  # Short replicates are batched up to this many robot-steps, and share a Parquet file.
_REPLICATE_OVERHEAD = 5000  # The cost of initializing and storing a replicate, in robot-steps
_CHECKPOINT_INTERVAL_SECONDS = 30.0
_MAX_ATTEMPTS = 3  # After its second crash, a job runs with no other job in flight.

PendingReplicates = list[tuple[Cell, np.ndarray]]  # Each cell, with the indices of its replicates to run


class ReplicateFailure(NamedTuple):
    """A replicate that raised an exception or crashed its worker."""

    cell: Cell
    replicate: int
    message: str


@dataclasses.dataclass
class _ScheduledJob:
    """A job with the scheduler's checkpoint and retry state."""

    job: ReplicateJob
    last_save_time: float = dataclasses.field(default_factory=time.monotonic)
    unsaved_checkpoints: dict[int, Checkpoint] = dataclasses.field(default_factory=dict)  # By replicate
    crash_count: int = 0  # Consecutive worker crashes while the job was in flight


class Scheduler:
    """A job scheduler that keeps `executor` at capacity and writes results, checkpoints and curves to `directory`."""

    def __init__(
        self, directory: Path, executor: JobExecutor, progress: ProgressReporter, device: Device | None
    ) -> None:
        self._device = device
        self._directory = directory
        self._executor = executor
        self._progress = progress
        self._checkpoint_index = CheckpointIndex(directory)
        self._curve_writer = CurveWriter(directory)
        self._running: dict[Future, _ScheduledJob] = {}
        self._ready_queue: collections.deque[_ScheduledJob] = collections.deque()
        self._isolation_queue: collections.deque[_ScheduledJob] = collections.deque()
        self.failures: list[ReplicateFailure] = []

    def run_replicates(self, pending: PendingReplicates) -> None:
        """Run the `pending` replicates. On any exception, including Ctrl-C, save the unsaved checkpoints first."""
        total_work = sum((cell.estimated_cost + _REPLICATE_OVERHEAD) * len(replicates) for cell, replicates in pending)
        needs_balancing = self._executor.capacity > 1 and not self._device  # With several jobs per worker process
        max_job_work = total_work // (4 * self._executor.capacity) if needs_balancing else total_work
        jobs_by_cell = [self._create_jobs(cell, replicates, max_job_work) for cell, replicates in pending]
        # Round-robin order over cells stabilizes the time estimate, and keeps an interrupted study balanced.
        interleaved_jobs = filter(None, itertools.chain.from_iterable(itertools.zip_longest(*jobs_by_cell)))
        new_jobs = map(_ScheduledJob, interleaved_jobs)
        try:
            while self._submit_jobs(new_jobs):
                for future in wait(self._running, timeout=5, return_when=FIRST_COMPLETED).done:
                    self._collect_result(future)
                self._curve_writer.write_curves_if_due()
        except BaseException:
            with contextlib.suppress(OSError):
                for scheduled in (*self._running.values(), *self._ready_queue, *self._isolation_queue):
                    self._save_checkpoints(scheduled)
            raise
        finally:
            self._curve_writer.write_curves()

    def _create_jobs(self, cell: Cell, replicates: np.ndarray, max_job_work: int) -> Iterator[ReplicateJob]:
        """Yield jobs for the `replicates` of `cell`, each of up to `max_job_work` robot-steps, with checkpoints."""
        replicate_work = cell.estimated_cost + _REPLICATE_OVERHEAD
        lockstep_count = cell.experiment.count_lockstep_replicates(cell.components, self._device)
        batch_size = max(1, min(max(_MAX_JOB_WORK // replicate_work, lockstep_count), max_job_work // replicate_work))
        locations = self._checkpoint_index.find_locations(cell.key, cell.length)
        for start in range(0, len(replicates), batch_size):
            batch = replicates[start : start + batch_size].tolist()
            checkpoints = {}
            for replicate in batch:
                if checkpoint := load_first_valid_checkpoint(locations.pop(replicate, [])):
                    checkpoints[replicate] = checkpoint
            self._progress.skip_work(sum(checkpoint.completed_work for checkpoint in checkpoints.values()))
            yield ReplicateJob(cell, batch, checkpoints, set(checkpoints), self._device)

    def _submit_jobs(self, new_jobs: Iterator[_ScheduledJob]) -> bool:
        """Submit queued jobs and then `new_jobs`, up to the executor's capacity. Return whether any job is running."""
        while len(self._running) < self._executor.capacity:
            is_isolating = self._isolation_queue or any(job.crash_count > 1 for job in self._running.values())
            if is_isolating and self._running:
                break
            queue = self._isolation_queue or self._ready_queue
            if not queue:
                queue.extend(itertools.islice(new_jobs, 1))
            if not queue:
                break
            future = self._executor.submit(run_job, queue[0].job)
            self._running[future] = queue.popleft()
        return bool(self._running)

    def _collect_result(self, future: Future) -> None:
        """Store the result of the completed `future`, and requeue the job if replicates remain."""
        scheduled = self._running[future]
        try:
            self._store_result(scheduled, future.result())
        except self._executor.crash_errors:
            self._handle_crash(self._running.pop(future))
            return
        del self._running[future]
        if scheduled.job.replicates:
            self._ready_queue.append(scheduled)

    def _store_result(self, scheduled: _ScheduledJob, result: JobResult) -> None:
        """Write the finished replicates in `result`, and update `scheduled` for its next time slice."""
        job = scheduled.job
        cell = job.cell
        if result.result_file and result.state_file:
            parquet.write_file(self._directory / parquet.PARTS, cell.key, cell.length, result.result_file)
            parquet.write_file(self._directory / parquet.STATES, cell.key, cell.length, result.state_file)
        for replicate in result.finished_replicates:
            self._delete_checkpoints(cell, replicate)
            self._curve_writer.delete_curves(cell, replicate)
        for replicate, curves in result.paused_curves.items():
            self._curve_writer.update_curves(cell, replicate, curves)
        self.failures += [
            ReplicateFailure(cell, replicate, message) for replicate, message in result.error_messages.items()
        ]
        done = {*result.finished_replicates, *result.error_messages}
        job.replicates = [replicate for replicate in job.replicates if replicate not in done]
        for replicate in done:
            job.checkpoints.pop(replicate, None)
            scheduled.unsaved_checkpoints.pop(replicate, None)
        scheduled.crash_count = 0
        for checkpoint in result.paused_checkpoints:
            job.checkpoints[checkpoint.replicate] = scheduled.unsaved_checkpoints[checkpoint.replicate] = checkpoint
            job.resumed_replicates.discard(checkpoint.replicate)
        if time.monotonic() > scheduled.last_save_time + _CHECKPOINT_INTERVAL_SECONDS:
            self._save_checkpoints(scheduled)
        self._progress.advance(result.completed_work)

    def _handle_crash(self, scheduled: _ScheduledJob) -> None:
        """Retry `scheduled` after a worker crash, which any job in flight may have caused.

        A job that also crashes in isolation is bisected, so that only the replicate that causes the crash fails.
        """
        job = scheduled.job
        scheduled.crash_count += 1
        if scheduled.crash_count == 1:
            self._ready_queue.append(scheduled)
        elif scheduled.crash_count < _MAX_ATTEMPTS:
            self._isolation_queue.append(scheduled)
        elif len(job.replicates) == 1:
            message = "its worker crashed or ran out of memory on every attempt"
            self.failures.append(ReplicateFailure(job.cell, job.replicates[0], message))
        else:
            for half in (job.replicates[::2], job.replicates[1::2]):
                checkpoints = {index: job.checkpoints[index] for index in half if index in job.checkpoints}
                half_job = ReplicateJob(job.cell, half, checkpoints, job.resumed_replicates & set(half), job.device)
                self._isolation_queue.append(_ScheduledJob(half_job, crash_count=_MAX_ATTEMPTS - 1))

    def _save_checkpoints(self, scheduled: _ScheduledJob) -> None:
        """Write `scheduled.unsaved_checkpoints`, one per file, and delete the superseded checkpoint files."""
        cell = scheduled.job.cell
        for replicate, checkpoint in list(scheduled.unsaved_checkpoints.items()):
            contents = encode_checkpoints([checkpoint])
            path = parquet.write_file(self._directory / parquet.CHECKPOINTS, cell.key, cell.length, contents)
            self._delete_checkpoints(cell, replicate, excluded_path=path)
            self._checkpoint_index.intermediate_paths[cell.key, cell.length, replicate] = {path}
            scheduled.last_save_time = time.monotonic()
            del scheduled.unsaved_checkpoints[replicate]

    def _delete_checkpoints(self, cell: Cell, replicate: int, excluded_path: Path | None = None) -> None:
        paths = self._checkpoint_index.intermediate_paths.pop((cell.key, cell.length, replicate), set())
        for path in paths - {excluded_path}:
            path.unlink(missing_ok=True)

"""Jobs: replicates of one cell, which a worker advances in time slices of a few seconds."""

import contextlib
import dataclasses
import itertools
import time
import traceback
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from brinkbot._cuda.device import Device
from brinkbot._cuda.errors import DeviceLimitError
from brinkbot._jit.cache import compute_source_digest
from brinkbot.core.errors import InputError, is_user_file
from brinkbot.experiments.base import ReplicateRunner
from brinkbot.experiments.cell import Cell
from brinkbot.experiments.rules import list_phase_settings
from brinkbot.recording.champions import FAILURE_COLUMN, RECORDING_COLUMN, record_champions, should_record_replicate
from brinkbot.storage import parquet
from brinkbot.storage.checkpoints import Checkpoint, encode_checkpoints
from brinkbot.storage.columns import validate_outcome_names
from brinkbot.storage.curves import Curves
from brinkbot.storage.versions import find_version_conflict, get_installed_versions

_SLICE_SECONDS = 2.0
_MAX_SLICE_FACTOR = 4  # A slice is multiplied by the number of replicates in lockstep, up to this factor.
_BYTES_PER_SECOND = 10_000_000  # A slice is extended in proportion to its checkpoints, to amortize their transfer.
_MAX_SLICE_SECONDS = 20.0


@dataclasses.dataclass
class ReplicateJob:
    """Unfinished replicates of `cell`, and the code versions that a worker must have to run them."""

    cell: Cell
    replicates: list[int]
    checkpoints: dict[int, Checkpoint]  # By replicate index, for the started replicates
    resumed_replicates: set[int] = dataclasses.field(default_factory=set)  # Their checkpoints were read from disk.
    device: Device | None = None
    source_digest: str = dataclasses.field(default_factory=compute_source_digest)
    versions: dict[str, str] = dataclasses.field(default_factory=get_installed_versions)


class JobResult(NamedTuple):
    """The result of one time slice of a job."""

    finished_replicates: list[int]
    result_file: bytes | None  # Parquet: the results of `finished_replicates`
    state_file: bytes | None  # Parquet: the final checkpoints of `finished_replicates`
    paused_checkpoints: list[Checkpoint]  # The states of the replicates that were running at the deadline
    paused_curves: dict[int, Curves]  # The curves of the same replicates, by replicate
    error_messages: dict[int, str]  # By replicate
    completed_work: int  # In robot-steps


class _ReplicateResult(NamedTuple):
    """The result of advancing one replicate until it finishes or the deadline passes."""

    checkpoint: Checkpoint
    result_table: pa.Table | None  # None if the replicate is unfinished
    curves: Curves  # Empty if the replicate is finished
    completed_work: int  # In this slice only


class VersionMismatchError(RuntimeError):
    """Raised if a worker's version of brinkbot or of a library differs from the job's."""


def run_job(job: ReplicateJob) -> JobResult:
    """Advance the replicates of `job` in order, for one time slice."""
    _validate_versions(job)
    byte_count = sum(len(buffer) for checkpoint in job.checkpoints.values() for buffer in checkpoint.buffers)
    group_size = min(
        job.cell.experiment.count_lockstep_replicates(job.cell.components, job.device), len(job.replicates)
    )
    min_seconds = _SLICE_SECONDS * min(group_size, _MAX_SLICE_FACTOR)
    deadline = time.monotonic() + max(min_seconds, min(byte_count / _BYTES_PER_SECOND, _MAX_SLICE_SECONDS))
    tables = []
    final_checkpoints = []
    paused_checkpoints = []
    paused_curves = {}
    error_messages = {}
    completed_work = 0
    for group in itertools.batched(job.replicates, group_size, strict=False):
        for replicate, result in _run_group(job, group, deadline).items():
            if isinstance(result, Exception):
                error_messages[replicate] = _format_error(result)
                continue
            completed_work += result.completed_work
            if result.result_table is None:
                paused_checkpoints.append(result.checkpoint)
                paused_curves[replicate] = result.curves
            else:
                tables.append(result.result_table)
                final_checkpoints.append(result.checkpoint)
        if paused_checkpoints or time.monotonic() > deadline:
            break
    result_file = state_file = None
    if final_checkpoints:
        result_file = parquet.encode_table(pa.concat_tables(tables, promote_options="permissive"))
        state_file = encode_checkpoints(final_checkpoints)
    finished_replicates = [checkpoint.replicate for checkpoint in final_checkpoints]
    return JobResult(
        finished_replicates, result_file, state_file, paused_checkpoints, paused_curves, error_messages, completed_work
    )


def _validate_versions(job: ReplicateJob) -> None:
    if job.source_digest != compute_source_digest():
        raise VersionMismatchError("a worker has another version of brinkbot; install the same one everywhere")
    phases = list_phase_settings(job.cell.settings)
    if conflict := find_version_conflict(job.versions, get_installed_versions(), phases):
        raise VersionMismatchError(f"every worker should have {conflict}")


def _run_group(
    job: ReplicateJob, replicates: Sequence[int], deadline: float
) -> Mapping[int, _ReplicateResult | Exception]:
    """Run `replicates` of `job` together until `deadline`. After an error, run each alone to find those that fail."""
    if len(replicates) > 1:
        with contextlib.suppress(Exception):
            return _run_replicates(job, {index: job.checkpoints.get(index) for index in replicates}, deadline)
    results: dict[int, _ReplicateResult | Exception] = {}
    for replicate in replicates:
        try:
            results |= _resume_replicate(job, replicate, deadline)
        except DeviceLimitError:
            raise
        except Exception as error:
            results[replicate] = error
    return results


def _resume_replicate(job: ReplicateJob, replicate: int, deadline: float) -> dict[int, _ReplicateResult]:
    """Run `replicate` until `deadline`, from its checkpoint in `job` if valid, or else from the initial state."""
    checkpoint = job.checkpoints.get(replicate)
    if replicate in job.resumed_replicates:
        try:
            return _run_replicates(job, {replicate: checkpoint}, deadline)
        except DeviceLimitError:
            raise
        except Exception:  # An incompatible stored checkpoint can raise any exception. The replicate is recomputed.
            checkpoint = None
    return _run_replicates(job, {replicate: checkpoint}, deadline)


def _run_replicates(
    job: ReplicateJob, checkpoints: Mapping[int, Checkpoint | None], deadline: float
) -> dict[int, _ReplicateResult]:
    """Advance the replicates of `job` in `checkpoints` from their checkpoints, if any, to the end or `deadline`."""
    cell = job.cell
    if cell.components.compute_task_fingerprint() != cell.task_fingerprint:
        raise InputError("the task's fingerprint differs from that at the study's start; a data file may have changed")

    def is_expired() -> bool:
        return time.monotonic() > deadline

    with contextlib.ExitStack() as stack:
        runs = {}
        for replicate, checkpoint in checkpoints.items():
            runs[replicate] = stack.enter_context(contextlib.closing(cell.create_replicate(replicate, job.device)))
            if checkpoint:
                runs[replicate].load_state_dict(checkpoint.get_state_dict())
        initial_work = {replicate: run.work_done for replicate, run in runs.items()}
        while unfinished := [run for run in runs.values() if not run.finished]:
            cell.experiment.advance_replicates(unfinished, is_expired)
            if is_expired():
                break
        started = {index: run for index, run in runs.items() if run.has_started}
        return {index: _create_result(cell, run, index, initial_work[index]) for index, run in started.items()}


def _create_result(cell: Cell, run: ReplicateRunner, replicate: int, initial_work: int) -> _ReplicateResult:
    checkpoint = Checkpoint.from_state_dict(replicate, run.min_length, run.work_done, run.get_state_dict())
    table = _create_result_table(_collect_columns(cell, run, replicate), replicate, run.seed) if run.finished else None
    curves = {} if run.finished else run.get_curve_columns()
    return _ReplicateResult(checkpoint, table, curves, run.work_done - initial_work)


def _collect_columns(cell: Cell, run: ReplicateRunner, replicate: int) -> dict[str, Any]:
    """Return the result columns of the finished `run`, with a recording if `should_record_replicate(cell, replicate)`.

    An error during recording, such as in a task's `picture`, is stored as a column so that the results are kept.
    """
    columns = run.get_outcome()
    validate_outcome_names(cell, columns)
    if should_record_replicate(cell, replicate):
        padding = [None] * (len(columns["champion"]) - 1)
        try:
            packed = record_champions(cell, replicate, columns["champion"], columns["fresh_score"])
            columns[RECORDING_COLUMN] = [packed, *padding]
        except Exception as error:
            columns[FAILURE_COLUMN] = [_format_error(error), *padding]
    return columns


def _create_result_table(columns: dict[str, Any], replicate: int, seed: int) -> pa.Table:
    row_count = len(columns["champion"])
    return pa.table(
        {"replicate": np.full(row_count, replicate, np.int32), **columns, "replicate_seed": np.full(row_count, seed)}
    )


def _format_error(error: Exception) -> str:
    """Return `error` as one line, with the source location of its innermost frame in user code, or else in any code."""
    if isinstance(error, InputError):
        return str(error)
    frames = traceback.extract_tb(error.__traceback__)
    user_frames = [frame for frame in frames if is_user_file(frame.filename)]
    frame = (user_frames or frames)[-1]
    return f"{type(error).__name__}: {error} ({frame.filename}, line {frame.lineno})"

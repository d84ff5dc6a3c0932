"""Executors for jobs: serial, a local process pool, or a Dask cluster."""

import contextlib
import dataclasses
import importlib
import math
import os
import pickle
import random
import signal
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, Protocol

import loky

from brinkbot._cuda.device import Device
from brinkbot._jit.debugging import IS_JIT_DISABLED
from brinkbot.core.errors import InputError
from brinkbot.core.garbage_collection import freeze_gc
from brinkbot.execution.progress import ProgressReporter

_CONNECT_TIMEOUT_SECONDS = 10
_DASK_MODULES_USING_RANDOM = ("dask.sizeof", "distributed.comm.core", "distributed.utils_comm")
_POLL_INTERVAL_SECONDS = 2  # The interval between queries of a cluster's size
_IDLE_TIMEOUT_SECONDS = 10  # An idle worker process exits after this timeout, and is replaced on demand.


class JobExecutor(Protocol):
    """The interface through which the scheduler submits jobs."""

    crash_errors: tuple[type[BaseException], ...]  # Raised by a future whose worker has crashed

    @property
    def capacity(self) -> int:
        """The maximum number of jobs to have in flight."""

    def submit(self, function: Callable[[Any], Any], argument: Any) -> Future: ...


class _SerialExecutor:
    """An executor that runs each job synchronously in the calling process."""

    crash_errors: tuple[type[BaseException], ...] = ()
    capacity = 1

    def submit(self, function: Callable[[Any], Any], argument: Any) -> Future:
        future: Future = Future()
        future.set_result(function(argument))
        return future


class _DeviceExecutor:
    """An executor whose `thread_count` threads share `device`. Kernels from separate processes couldn't overlap."""

    crash_errors: tuple[type[BaseException], ...] = ()

    def __init__(self, device: Device, thread_count: int) -> None:
        self.capacity = thread_count
        self.executor = ThreadPoolExecutor(thread_count, initializer=device.start_thread)

    def submit(self, function: Callable[[Any], Any], argument: Any) -> Future:
        return self.executor.submit(function, argument)


class _ProcessPool:
    """A pool of `size` processes with a single owner, so that termination never affects another thread's study."""

    crash_errors: tuple[type[BaseException], ...] = (BrokenExecutor,)

    def __init__(self, size: int) -> None:
        self.size = size
        self.capacity = 2 * size
        self.directory = Path.cwd()
        self.executor = self._create_executor()

    def _create_executor(self) -> Any:
        """Return a loky executor. Unlike multiprocessing, loky doesn't import the user's main script again."""
        arguments = os.getpid(), self.directory
        return loky.ProcessPoolExecutor(
            self.size, timeout=_IDLE_TIMEOUT_SECONDS, initializer=_initialize_worker, initargs=arguments
        )

    def submit(self, function: Callable[[Any], Any], argument: Any) -> Future:
        while True:
            try:
                return self.executor.submit(function, argument)
            except BrokenExecutor:
                self.executor.shutdown()
                self.executor = self._create_executor()


_idle_pools: list[_ProcessPool] = []


def _acquire_pool(size: int) -> _ProcessPool:
    """Return an idle pool of `size` processes in the working directory, or create a pool if none matches."""
    with contextlib.suppress(IndexError):  # Checking for emptiness first would race with other threads.
        while True:
            pool = _idle_pools.pop()
            if (pool.size, pool.directory) == (size, Path.cwd()):
                return pool
            pool.executor.shutdown(kill_workers=True)
    return _ProcessPool(size)


def _initialize_worker(parent_pid: int, directory: Path) -> None:
    """Ignore SIGINT in this worker, change to `directory`, and exit when the process `parent_pid` exits."""

    def exit_with_parent() -> None:
        while os.getppid() == parent_pid:
            time.sleep(0.3)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.chdir(directory)
    freeze_gc()
    threading.Thread(target=exit_with_parent, daemon=True).start()


class _DaskExecutor:
    """An executor that submits jobs through the Dask `client`."""

    def __init__(self, dask: Any, client: Any, progress: ProgressReporter) -> None:
        self._client = client
        self._progress = progress
        self.executor = client.get_executor(pure=False)
        self._serialize = dask.protocol.pickle.dumps
        self.crash_errors: tuple[type[BaseException], ...] = (dask.KilledWorker,)
        self._thread_count = 0
        self._last_poll_time = -math.inf
        self._is_started = False

    @property
    def capacity(self) -> int:
        """The maximum number of jobs in flight, which scales with the cluster's thread count.

        An adaptive cluster scales up only while every worker has over 5 s of work queued.
        """
        if time.monotonic() > self._last_poll_time + _POLL_INTERVAL_SECONDS:
            self._last_poll_time = time.monotonic()
            self._thread_count = max(1, sum(self._client.nthreads().values()))
        return min(32 * self._thread_count, 2000 + 4 * self._thread_count)

    def submit(self, function: Callable[[Any], Any], argument: Any) -> Future:
        """Submit `function(argument)` as opaque bytes, so that the Dask scheduler needn't import brinkbot."""
        if not self._is_started:
            self._wait_for_first_worker()
        name = getattr(function, "func", function).__name__  # Of a `functools.partial` too
        key = f"{name}-{uuid.uuid4().hex}"  # Dask estimates a task's duration by its key prefix.
        return self.executor.submit(pickle.loads, self._serialize(_DeferredCall(function, argument)), key=key)

    def _wait_for_first_worker(self) -> None:
        if not self._client.nthreads():
            self._progress.show_waiting_status()
            self.executor.submit(int).result()  # An adaptive cluster starts no worker until it has a task.
        self._progress.show_loading_status()
        self._is_started = True


@dataclasses.dataclass
class _DeferredCall:
    """The call `function(argument)`, which is executed when a Dask worker unpickles this object."""

    function: Callable[[Any], Any]
    argument: Any

    def __reduce__(self) -> tuple[Any, ...]:
        return _call_on_dask_worker, (self.function, self.argument)


def _call_on_dask_worker(function: Callable[[Any], Any], argument: Any) -> Any:
    """Return `function(argument)`, after giving Dask's modules a random generator of their own.

    The worker's event loop draws from `random` for every large message and reconnection, which would shift the seeded
    draws of the user code that runs beside it.
    """
    for module_name in _DASK_MODULES_USING_RANDOM:
        vars(importlib.import_module(module_name))["random"] = random.Random()
    return function(argument)


@contextlib.contextmanager
def start_executor(
    worker_count: int,
    scheduler: Any,
    progress: ProgressReporter,
    *,
    has_user_code: bool = False,
    device: Device | None = None,
) -> Iterator[JobExecutor]:
    """Yield an executor with `worker_count` local workers, or a Dask executor for `scheduler` (address or client).

    With `has_user_code`, the processes are always new, so that Ctrl-C can stop an infinite loop and no imported module
    is stale. With `device`, the workers are threads.
    """
    if scheduler is not None:
        with _connect_to_cluster(scheduler, progress) as cluster:
            yield cluster
        return
    progress.show_loading_status()
    if device:
        threads = _DeviceExecutor(device, worker_count)
        with threads.executor:
            yield threads
        return
    if worker_count == 1 and (IS_JIT_DISABLED or not has_user_code):  # A debugger needs this process.
        yield _SerialExecutor()
        return
    pool = _ProcessPool(worker_count) if has_user_code else _acquire_pool(worker_count)
    finished = False
    try:
        yield pool
        finished = True
    finally:
        if has_user_code or not finished:
            pool.executor.shutdown(kill_workers=True)
        else:
            _idle_pools.append(pool)


@contextlib.contextmanager
def _connect_to_cluster(scheduler: Any, progress: ProgressReporter) -> Iterator[_DaskExecutor]:
    try:
        import distributed
    except ImportError:
        raise InputError("a scheduler needs Dask: pip install 'brinkbot[cluster]'") from None
    with contextlib.ExitStack() as stack:
        if not isinstance(scheduler, distributed.Client):
            try:
                client = distributed.Client(scheduler, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
            except (OSError, ValueError, TypeError) as error:
                raise InputError(f"scheduler = {scheduler!r}: can't connect ({error})") from None
            scheduler = stack.enter_context(client)
        cluster = _DaskExecutor(distributed, scheduler, progress)
        stack.callback(cluster.executor.shutdown, wait=False)
        try:
            yield cluster
        except ModuleNotFoundError as error:
            raise InputError(
                f"a worker of the cluster lacks the module {error.name!r}. Each needs this version of brinkbot, "
                "and every module that the study imports"
            ) from None

"""Parallel evaluation of many controllers: in threads if the task is compiled, and otherwise in worker processes."""

import contextlib
import pickle
import queue
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from brinkbot._cuda.device import Device
from brinkbot.controllers.batch import Controllers, select_rows
from brinkbot.core.global_rng import holds_global_rng_lock
from brinkbot.envs.episode_sampler import EpisodeSampler
from brinkbot.evaluation.cuda import create_evaluator, validate_device_task
from brinkbot.evaluation.evaluator import Evaluator
from brinkbot.execution.executors import start_executor
from brinkbot.execution.progress import ProgressReporter
from brinkbot.plugins.pickling import serialize_with_user_code

# Bounds on the cost of a chunk, in robot-steps of the planar physics
_MIN_CHUNK_COST = 10_000  # Below this cost, a thread's overhead dominates.
_MAX_CHUNK_COST = 2_000_000  # Ctrl-C waits for the running chunks.

_process_pool_lock = threading.Lock()  # One call keeps all workers busy, so concurrent calls are serialized.


class ParallelEvaluator:
    """A thread-safe evaluator on the episodes of `sampler`, with a pool of one `Evaluator` per concurrent thread."""

    def __init__(self, sampler: EpisodeSampler, worker_count: int, device: Device | None = None) -> None:
        tasks = sampler.create_validation_tasks()
        for task in tasks if device else ():
            validate_device_task(task)
        self._device = device
        self.runtime = sampler.create_runtime()
        self._is_compiled = self.runtime.compiled and all(task.create_runtime().compiled for task in tasks[1:])
        self._sampler = sampler
        self._worker_count = worker_count
        self._idle_evaluators: queue.SimpleQueue[Evaluator] = queue.SimpleQueue()
        self._idle_evaluators.put(create_evaluator(device, self.runtime))
        self._compiled_types: set[type] = set()  # The controller types that have run, and so are compiled

    def evaluate_batches(self, batches: Sequence[Controllers], seeds: Sequence[int]) -> np.ndarray:
        """Return the scores and measures of the controllers in `batches` on `seeds`, as [controller, seed, column]."""
        if not any(batches):
            return np.zeros((0, len(seeds), 1 + len(self.runtime.measures)))
        if self._device:
            return np.concatenate([self._evaluate_chunk(batch, seeds) for batch in batches if batch])
        controller_cost = self._sampler.estimated_cost * len(seeds)
        controllers_per_worker = -(-sum(map(len, batches)) // self._worker_count)  # Ceiling division
        min_size, max_size = _MIN_CHUNK_COST // controller_cost, _MAX_CHUNK_COST // controller_cost
        chunk_size = max(1, min(max(controllers_per_worker, min_size), max_size))
        chunks = [
            Controllers(batch.kind, select_rows(batch.arrays, slice(offset, offset + chunk_size)))
            for batch in batches
            for offset in range(0, len(batch), chunk_size)
        ]
        concurrency = 1 if holds_global_rng_lock() else min(self._worker_count, len(chunks))
        evaluate = self._evaluate_chunks_in_threads if self._is_compiled else self._evaluate_chunks_in_processes
        return np.concatenate(evaluate(chunks, seeds, concurrency))

    def _evaluate_chunks_in_threads(
        self, chunks: list[Controllers], seeds: Sequence[int], concurrency: int
    ) -> list[np.ndarray]:
        if concurrency == 1:
            return [self._evaluate_chunk(chunk, seeds) for chunk in chunks]
        for chunk in chunks:
            if type(chunk.kind) not in self._compiled_types:
                self._evaluate_chunk(chunk[0], seeds[:1])  # Compile before the threads start.
        with ThreadPoolExecutor(concurrency) as executor:
            return list(executor.map(lambda chunk: self._evaluate_chunk(chunk, seeds), chunks))

    def _evaluate_chunk(self, chunk: Controllers, seeds: Sequence[int]) -> np.ndarray:
        try:
            evaluator = self._idle_evaluators.get_nowait()
        except queue.Empty:
            evaluator = create_evaluator(self._device, self._sampler.create_runtime())
        try:
            results = evaluator.evaluate_on_seeds(chunk, seeds)
        finally:
            self._idle_evaluators.put(evaluator)
        self._compiled_types.add(type(chunk.kind))
        return results

    def _evaluate_chunks_in_processes(
        self, chunks: list[Controllers], seeds: Sequence[int], concurrency: int
    ) -> list[np.ndarray]:
        if concurrency == 1:
            return [_evaluate_chunk_in_new_runtime(self._sampler, chunk, seeds) for chunk in chunks]
        with (
            _process_pool_lock,
            ProgressReporter("", 0, enabled=False) as progress,
            start_executor(self._worker_count, None, progress) as executor,
        ):
            futures = [
                executor.submit(_evaluate_pickled_chunk, serialize_with_user_code((self._sampler, chunk, seeds)))
                for chunk in chunks
            ]
            return [future.result() for future in futures]


def _evaluate_chunk_in_new_runtime(
    sampler: EpisodeSampler, controllers: Controllers, seeds: Sequence[int]
) -> np.ndarray:
    with contextlib.closing(sampler.create_runtime()) as runtime:
        return create_evaluator(None, runtime).evaluate_on_seeds(controllers, seeds)


def _evaluate_pickled_chunk(pickled_arguments: bytes) -> np.ndarray:
    return _evaluate_chunk_in_new_runtime(*pickle.loads(pickled_arguments))

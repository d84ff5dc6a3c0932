"""Evaluation on a GPU: one arena per controller or per replicate, and a whole epoch per launch."""

import functools
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from brinkbot._cuda.device import Device
from brinkbot._cuda.errors import DeviceLimitError
from brinkbot._cuda.kernel import Stage
from brinkbot._jit.decorators import jit_inline
from brinkbot.controllers.batch import Controllers, select_rows
from brinkbot.core.channels import scale_inputs
from brinkbot.core.errors import InputError
from brinkbot.envs.base import EpisodeBatch, TaskConfig, TaskRuntime
from brinkbot.envs.swarm.arena import SimulatedArena
from brinkbot.envs.swarm.cuda import SELF_CHECK_ARENAS, SELF_CHECK_STEPS, DeviceSimulation, validate_device_settings
from brinkbot.envs.swarm.simulation import SwarmSimulation
from brinkbot.envs.swarm.state import SwarmState
from brinkbot.envs.swarm.task_config import SwarmTaskConfig
from brinkbot.evaluation.episodes import MultiEpisodeEvaluator
from brinkbot.evaluation.evaluator import Evaluator, compile_policy, derive_robot_seeds, is_test_epoch_seed
from brinkbot.robots.phases import Chunk, Phase, get_flat_bounds

MAX_LAUNCH_ROBOTS = 2**18
_ALL_STAGES = Stage.RESET | Stage.STEP | Stage.MEASURE
_verified_configurations: set[tuple[Any, ...]] = set()
_verification_lock = threading.Lock()


class _PolicyContext(NamedTuple):
    policy: Any  # A swarm policy, with one column per robot of `state`
    state: SwarmState
    scaling: np.ndarray  # Empty if the inputs aren't scaled
    update_count: int


@jit_inline
def _run_policy(context: _PolicyContext, chunk: Chunk) -> None:
    """Compute the actions from the observations. This is a per-robot phase."""
    policy, state = context.policy, context.state
    observations, actions = state.observations, state.actions
    start, stop = get_flat_bounds(chunk, state.robots.shape[1])
    for column in range(start, stop):
        inputs, outputs = policy.inputs[:, column], policy.outputs[:, column]
        for channel in range(len(inputs)):
            inputs[channel] = observations.flat[column * observations.shape[2] + channel]
        if len(context.scaling):
            scale_inputs(context.scaling, policy.inputs[:, column : column + 1], policy.inputs[:, column : column + 1])
        policy.forward_column(column, state.step_counts[chunk.first_arena], context.update_count)
        for channel in range(len(outputs)):
            actions.flat[column * len(outputs) + channel] = outputs[channel]


def validate_device_task(task: TaskConfig) -> SwarmTaskConfig:
    """Return `task`, or raise `InputError` if a GPU can't run it."""
    if not isinstance(task, SwarmTaskConfig):
        raise InputError(f"device = 'cuda': runs only robots in an arena, which task = {task.name!r} doesn't have")
    validate_device_settings(task)
    return task


class DeviceEvaluator(Evaluator):
    """An `Evaluator` that runs on `device`, with the same results. An adaptation's test epochs run on the CPU.

    For `evaluate_swarm`, `runtime` must come from `create_batched_runtime` and allow concurrent chunks.
    """

    def __init__(self, device: Device, runtime: TaskRuntime, *arguments: Any, **options: Any) -> None:
        super().__init__(runtime, *arguments, **options)
        self._device = device
        self._simulation = cast(SimulatedArena, runtime.world).simulation
        self._task = validate_device_task(self._simulation.settings)
        self._device_simulation: DeviceSimulation | None = None
        self._needs_self_check = True

    def evaluate_population(self, controllers: Controllers, seed: int, indices: range | None = None) -> np.ndarray:
        if is_test_epoch_seed(seed):
            return super().evaluate_population(controllers, seed, indices)
        return self.evaluate_in_groups(controllers, seed, indices or range(len(controllers)), len(controllers), 0)

    def evaluate_in_groups(
        self, controllers: Controllers, seed: int, indices: range, group_size: int, index_offset: int
    ) -> np.ndarray:
        seeds = [[seed + (index_offset + index) // group_size * self._task.robots] for index in indices]
        return self._evaluate_in_launches(controllers, indices, np.array(seeds))[:, 0]

    def evaluate_on_seeds(
        self, controllers: Controllers, seeds: Sequence[int], indices: range | None = None
    ) -> np.ndarray:
        if any(map(is_test_epoch_seed, seeds)):
            return super().evaluate_on_seeds(controllers, seeds, indices)
        indices = indices or range(len(controllers))
        return self._evaluate_in_launches(controllers, indices, np.tile(seeds, (len(indices), 1)))

    def _evaluate_in_launches(self, controllers: Controllers, indices: range, seeds: np.ndarray) -> np.ndarray:
        """Return the results [controller, seed, column] of the `controllers` at `indices` on their rows of `seeds`."""
        self._run_self_check(controllers, _evaluate_sample_independently)
        max_arena_count = max(1, MAX_LAUNCH_ROBOTS // self._task.robots)
        launch_size = max(1, max_arena_count // seeds.shape[1])  # In controllers
        results = np.empty((*seeds.shape, self.column_count))
        for start in range(0, len(indices), launch_size):
            rows = slice(start, start + launch_size)
            batch = controllers.with_arrays(select_rows(controllers.arrays, slice(indices[start], indices[rows].stop)))
            for first_seed in range(0, seeds.shape[1], max_arena_count):
                block = rows, slice(first_seed, first_seed + max_arena_count)
                table = self._evaluate_arenas(batch, seeds[block].ravel().tolist())
                results[block] = table.reshape(len(batch), -1, self.column_count)
        return results

    def _evaluate_arenas(self, controllers: Controllers, seeds: list[int]) -> np.ndarray:
        """Return a row for the episode of each of `seeds`, which `controllers` divide equally among them."""
        arena_count, robot_count = len(seeds), self._task.robots
        if self._device_simulation is None or len(self._device_simulation.simulation.state.robots) < arena_count:
            self._device_simulation = None  # Frees its memory first.
            simulation = SwarmSimulation(self._task, arena_count, is_concurrent=True)
            self._device_simulation = DeviceSimulation(self._device, simulation)
        simulation, mirror = self._device_simulation.simulation, self._device_simulation.mirror
        # Each distinct episode is initialized once on the host, and then copied on the device.
        distinct_seeds, episode_indices = np.unique(seeds, return_inverse=True)
        simulation.reset_episodes(distinct_seeds.tolist())
        for array in (simulation.state.robots, simulation.state.task_memory):
            mirror.upload_array(array[: len(distinct_seeds)])
            copy = mirror.get_copy(array)
            copy[:arena_count] = copy[self._device.arrays.asarray(episode_indices)]
        policy = controllers.kind.create_swarm_policy(controllers, 0, derive_robot_seeds(seeds, robot_count))
        results = self._run_epoch(controllers, policy, arena_count)[0]
        table = np.empty((arena_count, self.column_count))
        measure_count = results.shape[2]
        table[:, :measure_count] = results.cumsum(axis=1)[:, -1] / robot_count  # Sums in the CPU's order.
        traits = _count_traits(controllers, len(self._trait_names))
        table[:, measure_count : len(self.column_names)] = traits.repeat(arena_count // len(controllers), axis=0)
        table[:, len(self.column_names) :] = results[:, : self.column_count - len(self.column_names), 0]
        return table

    def evaluate_swarm(
        self, controllers: Controllers, episodes: EpisodeBatch, arena_seeds: Sequence[int], *_: Any
    ) -> np.ndarray:
        self._run_self_check(controllers, _evaluate_sample_jointly)
        if self._device_simulation is None:
            self._device_simulation = DeviceSimulation(self._device, self._simulation)
        state, mirror = self._simulation.state, self._device_simulation.mirror
        for array in (state.robots, state.task_memory):
            mirror.upload_array(array)
        seeds = derive_robot_seeds(arena_seeds, self._task.robots)
        policy = controllers.kind.create_swarm_policy(controllers, self.runtime.steps, seeds)
        results, policy_mirror = self._run_epoch(controllers, policy, len(arena_seeds))
        for array in (state.robots, state.task_memory, *controllers.kind.list_modified_arrays(controllers)):
            policy_mirror.download_array(array)
        return results.reshape(len(controllers), -1)

    def _run_epoch(self, controllers: Controllers, policy: Any, arena_count: int) -> tuple[np.ndarray, Any]:
        """Run `policy` in `arena_count` arenas. Return scores and measures [arena, robot, column], and its mirror."""
        assert self._device_simulation
        state, channels = self._device_simulation.simulation.state, controllers.kind.channels
        compiled_policy = compile_policy(policy)
        for initialize in compiled_policy.calls[:2]:  # `load_controller` and `reset_state`
            initialize(0)
        scaling = channels.scaling if channels.scaled or channels.muted else np.zeros((0, 2))
        phase = Phase(_run_policy, _PolicyContext(policy, state, scaling, channels.updates))
        program = self._device_simulation.create_program(before_step=[phase])
        self._device_simulation.run_program(program, _ALL_STAGES, self._task.steps, arena_count)
        score_offset = cast(Any, state.robots.dtype.fields)["score"][1]
        scores = program.mirror.get_copy(state.robots).view(np.float64)[:arena_count, :, score_offset // 8, None]
        measures = program.mirror.get_copy(state.measures)[:arena_count]
        results = self._device.download_array(self._device.arrays.concatenate([scores, measures], axis=2))
        if not np.isfinite(results[..., 0]).all():
            raise ArithmeticError(f"the task gave a score of {results[..., 0].sum()}, expected a finite number")
        return results, program.mirror

    def _run_self_check(self, controllers: Controllers, evaluate_sample: Callable[..., np.ndarray]) -> None:
        """Raise `DeviceLimitError` unless `evaluate_sample` gives the CPU's results, once per configuration."""
        if not self._needs_self_check:
            return
        task, kind = self._task, controllers.kind
        settings_hash = hash((str(task.get_settings()), kind.model_dump_json()))  # Each condition adds a key.
        key = self._device, evaluate_sample, task.name, type(kind), settings_hash
        with _verification_lock:
            if key not in _verified_configurations:
                short_task = task.model_copy(update={"steps": min(task.steps, SELF_CHECK_STEPS)})
                expected = evaluate_sample(short_task, controllers, Evaluator)
                actual = evaluate_sample(short_task, controllers, self._create_unchecked_evaluator)
                if not np.array_equal(actual, expected, equal_nan=True):
                    raise DeviceLimitError(
                        f"device = 'cuda': the GPU's results for {task.name} and {kind.name} differ from the CPU's by "
                        f"up to {np.nanmax(abs(actual - expected)):.3g}. A controller's `act` may modify its arrays "
                        "only in an adaptation, where each robot has a copy"
                    )
                _verified_configurations.add(key)
        self._needs_self_check = False

    def _create_unchecked_evaluator(self, runtime: TaskRuntime) -> DeviceEvaluator:
        evaluator = DeviceEvaluator(self._device, runtime)
        evaluator._needs_self_check = False
        return evaluator


def create_evaluator(
    device: Device | None, runtime: TaskRuntime, trait_names: tuple[str, ...] = (), include_cases: bool = False
) -> Evaluator:
    """Return an evaluator of `runtime` on `device`, or on the CPU for None; see `Evaluator`."""
    evaluator_class = Evaluator if device is None else functools.partial(DeviceEvaluator, device)
    if runtime.sampler:
        return MultiEpisodeEvaluator(evaluator_class, runtime, trait_names, include_cases=include_cases)
    return evaluator_class(runtime, trait_names, include_cases=include_cases)


def _copy_sample(controllers: Controllers, count: int) -> Controllers:
    """Return copies of the first `count` of `controllers`, repeated if necessary, that share no buffer with them."""
    return Controllers(controllers.kind, select_rows(controllers.arrays, np.arange(count) % len(controllers)))


def _evaluate_sample_independently(task: SwarmTaskConfig, controllers: Controllers, evaluator_class: Any) -> np.ndarray:
    sample = _copy_sample(controllers, SELF_CHECK_ARENAS)
    table = evaluator_class(task.create_runtime()).evaluate_in_groups(sample, 0, range(len(sample)), 1, 0)
    # The GPU doesn't return the changes that `act` makes to the arrays, which would affect later evaluations.
    initial_arrays = _copy_sample(controllers, SELF_CHECK_ARENAS).arrays
    is_modified = any(new.tobytes() != old.tobytes() for new, old in zip(sample.arrays, initial_arrays, strict=True))
    return np.append(table, is_modified)


def _evaluate_sample_jointly(task: SwarmTaskConfig, controllers: Controllers, evaluator_class: Any) -> np.ndarray:
    seeds = list(range(SELF_CHECK_ARENAS))
    runtime, _ = task.create_batched_runtime(len(seeds), is_concurrent=evaluator_class is not Evaluator)
    simulation = cast(SimulatedArena, runtime.world).simulation
    simulation.reset_episodes(seeds)
    sample = _copy_sample(controllers, runtime.trials)
    return evaluator_class(runtime).evaluate_swarm(sample, simulation.create_episode_batch(), seeds)


def _count_traits(controllers: Controllers, trait_count: int) -> np.ndarray:
    """Return the first `trait_count` traits of each of `controllers`."""
    traits = np.zeros((len(controllers), trait_count))
    if trait_count:
        policy = controllers.kind.create_policy(controllers, 1)
        compiled_policy = compile_policy(policy)
        for member, row in enumerate(traits):
            compiled_policy.calls[0](member)
            row[:] = policy.traits[:trait_count]
    return traits

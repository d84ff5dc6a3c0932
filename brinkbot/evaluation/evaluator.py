"""Evaluation of any controller type on any task, giving scores and measures."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from brinkbot._jit.function_pointers import BoundFunctionPointer, CompiledObject
from brinkbot.controllers.batch import BatchedPolicy, Controllers
from brinkbot.core.channels import Channels
from brinkbot.core.rng import derive_seed
from brinkbot.envs.base import EpisodeBatch, TaskRuntime
from brinkbot.envs.policies import FIRST_CONSTANT, ScriptedPolicies
from brinkbot.envs.rollout import BitmaskRollout, Rollout
from brinkbot.evaluation.loop import (
    EvaluationCallbacks,
    EvaluationLoopParameters,
    run_compiled_evaluation_loop,
    run_evaluation_loop,
)

_MAX_STEPS_PER_CALL = 2_000_000  # Summed over the episodes. Ctrl-C takes effect only when compiled code returns.
_SEED_BITS = 63  # Higher bits mark the seed of a test epoch; see `encode_test_epoch_seed`.
_ROLLOUT_METHODS = ("reset", "run_steps", "aggregate_results")
_NO_TRAJECTORY = np.zeros((0, 0, 0), np.float32)

StepCallback = Callable[[BatchedPolicy, Rollout], bool]


class Evaluation(NamedTuple):
    """The results that `Method.tell` receives. Each array has one row per candidate.

    Attributes:
        scores: the fitness; higher is better.
        measures: the task's behavioural metrics by name, averaged over the episodes.
        traits: the controller type's structural counts by name, such as a Markov brain's gates.
        cases: the score of each episode, in columns, if the method sets `uses_cases`.

    Example:
        def tell(self, search, candidates, evaluation):
            search.champion = candidates[evaluation.scores.argmax()]
    """

    scores: np.ndarray
    measures: dict[str, np.ndarray]
    traits: dict[str, np.ndarray]
    cases: np.ndarray


def derive_evaluation_seed(replicate_seed: int, seed_label: str, index: int) -> int:
    """Derive from `replicate_seed` the first episode seed of evaluation `index` in the series `seed_label`."""
    return derive_seed(replicate_seed, seed_label, index) >> 1


def encode_test_epoch_seed(replicate_seed: int, index: int) -> int:
    """Return the seed of test epoch `index` of an adaptation in an arena, for `Evaluator.create_episodes`.

    The seed encodes both arguments, since the robots' faults depend on `replicate_seed` alone.
    """
    return (index + 1) << _SEED_BITS | replicate_seed


def is_test_epoch_seed(seed: int) -> bool:
    return seed >= 1 << _SEED_BITS


def derive_robot_seeds(arena_seeds: Sequence[int], robot_count: int) -> np.ndarray:
    """Return the controllers' seeds: `robot_count` consecutive ones from each of `arena_seeds`."""
    return (np.array(arena_seeds)[:, None] + np.arange(robot_count)).ravel()


def compile_policy(policy: BatchedPolicy, forward_method: str = "forward") -> CompiledObject:
    """Return function pointers to `policy`'s `load_controller`, `reset_state` and `forward_method`."""
    return CompiledObject(policy, "load_controller", "reset_state", forward_method)


def compile_episode_batch(runtime: TaskRuntime) -> None:
    """Compile the rollout code of `runtime`, which is independent of the controller type."""
    if runtime.compiled:
        placeholder_policy = ScriptedPolicies.create(runtime, np.zeros((0, 0)))
        null_pointer = BoundFunctionPointer(0, 0)
        rollout = Rollout.create(
            runtime.create_episode_batch(0), runtime, placeholder_policy, null_pointer, None, _NO_TRAJECTORY
        )
        CompiledObject(rollout, *_ROLLOUT_METHODS)


class _CachedRollout(NamedTuple):
    """A compiled rollout, which is reused while its policy's function pointers and its arguments stay the same."""

    policy_pointers: tuple[BoundFunctionPointer, ...]
    arguments: tuple[Any, ...]  # Compared by identity
    rollout: Rollout
    callbacks: EvaluationCallbacks
    compiled_object: CompiledObject  # Owns the memory that `callbacks` point to


class Evaluator:
    """An evaluator of controllers on one task runtime. Its methods return tables with one row per controller.

    A table's columns are the score, the task's measures, the traits in `trait_names` and, with `include_cases`, each
    episode's score. `on_step` is called before each step, and returns whether to continue.
    """

    def __init__(
        self,
        runtime: TaskRuntime,
        trait_names: tuple[str, ...] = (),
        *,
        include_cases: bool = False,
        on_step: StepCallback | None = None,
    ) -> None:
        self.runtime = runtime
        self.column_names = ("score", *runtime.measures, *trait_names)  # The columns of the cases have no names.
        self.column_count = len(self.column_names) + (runtime.trials if include_cases else 0)
        self._trait_names = trait_names
        self._on_step = on_step
        self._compiled_policies: dict[bool, CompiledObject] = {}  # The key is whether the policy uses `forward_bits`.
        self._cached_rollout: _CachedRollout | None = None

    def to_evaluation(self, table: np.ndarray) -> Evaluation:
        """Split `table` into its named columns."""
        measure_names, columns = self.runtime.measures, table.T
        return Evaluation(
            table[:, 0],
            dict(zip(measure_names, columns[1:], strict=False)),
            dict(zip(self._trait_names, columns[1 + len(measure_names) :], strict=False)),
            table[:, len(self.column_names) :],
        )

    def create_episodes(self, seed: int) -> tuple[EpisodeBatch, int]:
        """Return the episode batch and the controller seed of the evaluation with `seed`."""
        epoch_number, replicate_seed = divmod(int(seed), 1 << _SEED_BITS)
        if not (epoch_number and self.runtime.world):
            return self.runtime.create_episode_batch(seed), seed
        episode_seed = derive_seed(replicate_seed, "fresh", epoch_number - 1)
        return self.runtime.world.create_test_epoch(episode_seed, replicate_seed), episode_seed >> 1

    def evaluate_population(self, controllers: Controllers, seed: int, indices: range | None = None) -> np.ndarray:
        """Evaluate `controllers`, or the subset at `indices`, independently on the episodes of `seed`."""
        policy = controllers.kind.create_policy(controllers, self.runtime.trials)
        episodes, controller_seed = self.create_episodes(seed)
        indices = indices or range(len(controllers))
        return self._run_controllers(controllers, policy, episodes, controller_seed, indices)

    def evaluate_on_seeds(
        self, controllers: Controllers, seeds: Sequence[int], indices: range | None = None
    ) -> np.ndarray:
        """Return the tables of `evaluate_population` for each of `seeds`, as an array [controller, seed, column]."""
        return np.stack([self.evaluate_population(controllers, seed, indices) for seed in seeds], axis=1)

    def evaluate_scripted_policies(self, constant_actions: np.ndarray, seed: int, first_policy: int) -> np.ndarray:
        """Return the scores on `seed` of the scripted policies with indices of at least `first_policy`.

        Policy 0 is the reference, policy 1 is random, and the rest output the rows of `constant_actions`. A task
        without a reference policy has its `target_score` instead.
        """
        # The batch is created first, since the reference policy may depend on it.
        episodes = self.runtime.create_episode_batch(seed)
        target_scores = [self.runtime.target_score] if first_policy == 0 and self.runtime.get_policy() is None else []
        policies = ScriptedPolicies.create(self.runtime, constant_actions)
        indices = range(first_policy + len(target_scores), FIRST_CONSTANT + len(constant_actions))
        table, _ = self.run_episodes(policies, None, episodes, seed, indices)
        return np.concatenate([target_scores, table[:, 0]])

    def evaluate_in_groups(
        self, controllers: Controllers, seed: int, indices: range, group_size: int, index_offset: int
    ) -> np.ndarray:
        """Evaluate the `controllers` at `indices` independently, on different episodes for each group.

        Controller i belongs to group (`index_offset` + i) // `group_size`. The groups' episodes have consecutive
        seeds, starting at `seed` for group 0.
        """
        episode_count = self.runtime.trials
        policy = controllers.kind.create_policy(controllers, episode_count)
        tables = []
        while indices:
            group, group_offset = divmod(index_offset + indices.start, group_size)
            group_seed = seed + group * episode_count
            episodes = self.runtime.create_episode_batch(group_seed)
            # A batch that can skip episodes serves all groups in one call.
            chunk = indices if self.runtime.is_seekable else indices[: group_size - group_offset]
            table = self._run_controllers(
                controllers, policy, episodes, group_seed, chunk, group_size=group_size, group_offset=group_offset
            )
            tables.append(table)
            indices = indices[len(chunk) :]
        return tables[0] if len(tables) == 1 else np.concatenate(tables)

    def _run_controllers(
        self,
        controllers: Controllers,
        policy: BatchedPolicy,
        episodes: EpisodeBatch,
        seed: int,
        indices: range,
        **group_options: Any,
    ) -> np.ndarray:
        """Return the table of `run_episodes`. If possible, the task computes only the inputs that a controller uses."""
        run = functools.partial(self.run_episodes, policy, controllers.kind.channels, episodes, seed, **group_options)
        if self._on_step or not (select_inputs := self.runtime.select_inputs):
            return run(indices=indices)[0]
        tables = []
        try:
            for index in indices:
                select_inputs(controllers.kind.get_used_inputs(controllers, index))
                tables.append(run(indices=range(index, index + 1))[0])
        finally:
            select_inputs(-1)
        return np.concatenate(tables)

    def evaluate_swarm(
        self,
        controllers: Controllers,
        episodes: EpisodeBatch,
        arena_seeds: Sequence[int],
        trajectory: np.ndarray = _NO_TRAJECTORY,
    ) -> np.ndarray:
        """Run `controllers` together in `episodes`, one per robot, and return a row for each robot.

        The controllers of an arena get consecutive seeds, from its entry of `arena_seeds`.
        """
        seeds = derive_robot_seeds(arena_seeds, len(controllers) // len(arena_seeds))
        policy = controllers.kind.create_swarm_policy(controllers, self.runtime.steps, seeds)
        _, rollout = self.run_episodes(policy, controllers.kind.channels, episodes, 0, range(1), trajectory)
        table = np.zeros((len(controllers), self.column_count))
        table[:, 0] = rollout.scores
        table[:, 1 : 1 + len(self.runtime.measures)] = rollout.measures
        table[:, len(self.column_names) :] = rollout.scores[:, None]
        return table

    def allocate_trajectory(self, step_count: int) -> np.ndarray:
        """Return a buffer [step, channel, episode] for `step_count` steps. The input channels precede the outputs."""
        channels = self.runtime.channels
        return np.zeros((step_count, channels.inputs + channels.outputs, self.runtime.trials), np.float32)

    def run_episodes(
        self,
        policy: BatchedPolicy,
        channels: Channels | None,
        episodes: EpisodeBatch,
        seed: int,
        indices: range,
        trajectory: np.ndarray = _NO_TRAJECTORY,
        *,
        group_size: int | None = None,
        group_offset: int = 0,
    ) -> tuple[np.ndarray, Rollout]:
        """Run the controllers at `indices` of `policy` on `episodes`. Return the result table and the last rollout.

        Inputs are scaled as the controllers' `channels` specify, or not at all for None. If `episodes` can skip
        episodes, it does so after every `group_size` controllers, of which `group_offset` have already run.
        """
        rollout, callbacks = self._get_or_create_rollout(policy, channels, episodes, trajectory)
        steps_per_call = max(1, _MAX_STEPS_PER_CALL // self.runtime.trials)
        is_compiled = self.runtime.compiled and self.runtime.steps <= steps_per_call and not self._on_step
        if on_step := self._on_step:
            run_steps = callbacks.run_steps
            callbacks = callbacks._replace(run_steps=lambda _: on_step(policy, rollout) and run_steps(1))

        parameters = EvaluationLoopParameters(
            seed, indices.start, steps_per_call, group_size or len(indices), group_offset
        )
        traits = policy.traits[: len(self._trait_names)]
        table = np.empty((len(indices), self.column_count))
        fitness_cache = np.zeros((4 * len(indices), 2), np.int64)
        run_loop = run_compiled_evaluation_loop if is_compiled else run_evaluation_loop
        if not run_loop(callbacks, parameters, traits, rollout.result, rollout.scores, table, fitness_cache):
            raise ArithmeticError(f"the task gave a score of {rollout.result[0]}, expected a finite number")
        return table, rollout

    def _get_or_create_rollout(
        self, policy: BatchedPolicy, channels: Channels | None, episodes: EpisodeBatch, trajectory: np.ndarray
    ) -> tuple[Rollout, EvaluationCallbacks]:
        """Return a rollout of `policy` on `episodes`, and its callbacks. Reuse the cached rollout if possible."""
        uses_bits = (
            policy.supports_bitmasks
            and self.runtime.supports_bitmasks
            and not (self._on_step or len(trajectory) or (channels and (channels.scaled or channels.muted)))
        )
        compiled_policy = self._compiled_policies.get(uses_bits)
        if compiled_policy is None:
            compiled_policy = compile_policy(policy, "forward_bits" if uses_bits else "forward")
            self._compiled_policies[uses_bits] = compiled_policy
        elif compiled_policy.value is not policy:
            compiled_policy.replace(policy)

        pointers = compiled_policy.calls
        arguments = policy.inputs, policy.outputs, channels, episodes, trajectory
        cached = self._cached_rollout
        if (
            cached
            and cached.policy_pointers == pointers
            and all(map(operator.is_, arguments, cached.arguments, strict=True))
        ):
            return cached.rollout, cached.callbacks

        load_controller, reset_policy, forward = pointers
        rollout = (BitmaskRollout if uses_bits else Rollout).create(
            episodes, self.runtime, policy, forward, channels, trajectory
        )
        if not self.runtime.compiled:
            methods = [getattr(rollout, name) for name in _ROLLOUT_METHODS]
            return rollout, EvaluationCallbacks(load_controller, reset_policy, *methods)
        compiled_rollout = CompiledObject(rollout, *_ROLLOUT_METHODS)
        callbacks = EvaluationCallbacks(load_controller, reset_policy, *compiled_rollout.calls)
        self._cached_rollout = _CachedRollout(pointers, arguments, rollout, callbacks, compiled_rollout)
        return rollout, callbacks

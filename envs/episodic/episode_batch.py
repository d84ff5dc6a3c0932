"""The `EpisodeBatch` of episodic tasks: episodes that run in lockstep, with the same seeds for every controller."""

from typing import Any, NamedTuple

import numpy as np

from brinkbot._jit.decorators import Record, jit_inline
from brinkbot._jit.function_pointers import BoundFunctionPointer, call_indirect
from brinkbot._simd.vectors import allocate_aligned, copy_array, load_vector, store_vector, to_floats
from brinkbot.envs.base import TaskRuntime, get_reference_policy
from brinkbot.envs.episodic.tasks.base import TrialTask, initialize_episode, step_episode, unpack_bits
from brinkbot.envs.episodic.user_rules import get_episode_dtype, wrap_user_rules

_MAX_BITMASK_INPUTS = 8
_NO_SEED = -1


class IndependentEpisodeBatch(NamedTuple):
    """An `EpisodeBatch` with one state record per episode.

    The initial state and the steps that do not depend on actions are computed once per seed, and then reused.
    """

    rules: Any  # An `EpisodicTaskProtocol`, optionally also a `SupportsMeasures` and a `SupportsInputBitmask`
    initial_episodes: np.ndarray  # [episode]: the state after the action-independent steps
    initial_inputs: np.ndarray  # [step, channel, episode]: the inputs up to that state
    episodes: np.ndarray  # [episode]: the current state
    max_steps: int
    step_index: np.ndarray  # [1]
    first_seed: np.ndarray  # [1]: episode i has the seed `first_seed[0] + i`
    cached_seed: np.ndarray  # [1]: the `first_seed` from which `initial_episodes` was computed
    zero_episode: np.ndarray  # [1]: a state record of zeros
    zero_outputs: np.ndarray | None  # The outputs for action-independent steps, if the task has any
    input_bitmasks: np.ndarray | None  # [episode]: input bitmasks, if `rules` implements `SupportsInputBitmask`

    def skip_episodes(self, episode_count: int) -> None:
        self.first_seed[0] += episode_count

    def reset(self, inputs: np.ndarray) -> None:
        if self.cached_seed[0] != self.first_seed[0]:
            self.cached_seed[0] = _NO_SEED  # Leaves the cache invalid if the rules raise an exception.
            _compute_initial_state(self, self.zero_outputs)
            self.cached_seed[0] = self.first_seed[0]
        copy_array(self.initial_episodes, self.episodes)
        self.step_index[0] = 0
        _copy_inputs(self.initial_inputs[0], inputs)

    def step(self, outputs: np.ndarray, inputs: np.ndarray) -> bool:
        self.step_index[0] = step_index = self.step_index[0] + 1
        if step_index < len(self.initial_inputs):
            _copy_inputs(self.initial_inputs[step_index], inputs)
            return True
        is_any_active = False
        is_last_step = step_index == self.max_steps
        for index in range(len(self.episodes)):
            episode = self.episodes[index]
            if not episode.done:
                step_episode(self.rules, episode, outputs.T[index])
                episode.done = done = episode.done | is_last_step
                _write_observation(self.rules, episode, index, inputs, self.input_bitmasks)
                is_any_active |= not done
        _unpack_input_bitmasks(self.input_bitmasks, inputs)
        return is_any_active

    def run_bitmask_steps(self, forward_bits: BoundFunctionPointer, step_count: int) -> bool:
        episode = self.episodes[0]
        for _ in range(step_count):
            output_bits = call_indirect(forward_bits, self.rules.get_input_bitmask(episode))
            outputs = output_bits & 1, output_bits & 2, output_bits & 4
            step_episode(self.rules, episode, outputs)  # type: ignore[arg-type]
            if episode.done or episode.tick == self.max_steps:
                return False
        return True

    def write_results(self, scores: np.ndarray, measures: np.ndarray) -> None:
        for index, episode in enumerate(self.episodes):
            scores[index] = episode.score
            self.rules.measure(episode, measures[index])


@jit_inline
def _compute_initial_state(batch: IndependentEpisodeBatch, zero_outputs: np.ndarray | None) -> None:
    """Fill `batch.initial_episodes` and `batch.initial_inputs` for the seeds from `batch.first_seed`."""
    for index, episode in enumerate(batch.initial_episodes):
        copy_array(batch.zero_episode, batch.initial_episodes[index:])
        initialize_episode(batch.rules, episode, batch.first_seed[0] + index)
        for step_index in range(len(batch.initial_inputs)):
            if zero_outputs is not None and step_index:
                step_episode(batch.rules, episode, zero_outputs)
            batch.rules.sense(episode, batch.initial_inputs[step_index].T[index])


@jit_inline
def _write_observation(
    rules: Any, episode: Record, index: int, inputs: np.ndarray, bitmasks: np.ndarray | None
) -> None:
    """Write the observation of `episode` to `bitmasks[index]` or, without `bitmasks`, to column `index` of `inputs`."""
    if bitmasks is None:
        rules.sense(episode, inputs.T[index])
    else:
        bitmasks[index] = rules.get_input_bitmask(episode)


@jit_inline
def _unpack_input_bitmasks(bitmasks: np.ndarray | None, inputs: np.ndarray) -> None:
    """Expand each of `bitmasks` into a column of `inputs`, in SIMD blocks of 8 columns with a scalar remainder."""
    if bitmasks is None:
        return
    channel_count, width = inputs.shape
    start = 0
    while start < len(bitmasks) and start + 8 <= width:
        words = load_vector(bitmasks, start)
        for channel in range(_MAX_BITMASK_INPUTS):
            if channel < channel_count:
                store_vector(inputs, channel * width + start, to_floats(words >> channel & 1))
        start += 8
    for index in range(start, min(len(bitmasks), width)):
        unpack_bits(bitmasks[index], inputs.T[index])


@jit_inline
def _copy_inputs(source: np.ndarray, inputs: np.ndarray) -> None:
    """Copy `source` to `inputs` row by row, since `inputs` may have padding columns."""
    for channel in range(len(source)):
        copy_array(source[channel], inputs[channel])


def _allocate_episode_batch(task: TrialTask, episode_count: int) -> IndependentEpisodeBatch:
    rules = wrap_user_rules(task)
    dtype = get_episode_dtype(task, rules)
    action_independent_steps = getattr(rules, "action_independent_steps", 0)
    bitmasks = None
    if hasattr(rules, "get_input_bitmask"):
        padded_count = -(-episode_count // 8) * 8
        bitmasks = allocate_aligned((padded_count,), np.uint32)[:episode_count]
    return IndependentEpisodeBatch(
        rules,
        np.zeros(episode_count, dtype),
        np.zeros((1 + action_independent_steps, task.channels.inputs, episode_count), np.float32),
        np.zeros(episode_count, dtype),
        max_steps=task.steps,
        step_index=np.zeros(1, int),
        first_seed=np.full(1, _NO_SEED),
        cached_seed=np.full(1, _NO_SEED),
        zero_episode=np.zeros(1, dtype),
        zero_outputs=np.zeros(task.channels.outputs, np.float32) if action_independent_steps else None,
        input_bitmasks=bitmasks,
    )


def create_episodic_runtime(task: TrialTask, episode_count: int) -> TaskRuntime:
    """Return the runtime that evaluates controllers on `episode_count` episodes of `task`."""
    batch = _allocate_episode_batch(task, episode_count)

    def set_batch_seed(seed: int) -> IndependentEpisodeBatch:
        batch.first_seed[0] = seed
        return batch

    output_scale = (task.output_bound or 1) / (task.channels.bound or 1)
    return TaskRuntime(
        task.channels,
        episode_count,
        task.steps,
        set_batch_seed,
        score_scale=task.summed,
        subsampling_factor=max(task.trials / episode_count, 1),
        measures=task.measure_names,
        log_weights=task.log_weights,
        is_seekable=True,
        supports_bitmasks=hasattr(batch.rules, "get_input_bitmask"),
        get_policy=lambda: get_reference_policy(task.rules) and get_reference_policy(batch.rules),
        baseline_outputs=task.floors and tuple(output / output_scale for output in task.floors),
        fresh_exams=100 * min(max(task.trials // episode_count, 1), 10),
    )

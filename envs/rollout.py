"""The rollout loop, which connects an episode batch to a policy."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from brinkbot._jit.decorators import jit_inline, jit_noinline, jit_protocol, mark_optional
from brinkbot._jit.function_pointers import BoundFunctionPointer, call_indirect
from brinkbot.core.channels import Channels, scale_inputs
from brinkbot.core.errors import InputError
from brinkbot.envs.base import EpisodeBatch, TaskRuntime

_NO_SCALING = np.zeros((0, 2))


@jit_protocol
class SeekableEpisodeBatch(Protocol):
    """An episode batch whose seeds can be advanced in place, so that one compiled call can run successive batches."""

    @mark_optional
    def skip_episodes(self, episode_count: int) -> None:
        """Add `episode_count` to the seed of every episode, with effect from the next `reset`."""


@jit_protocol
class BitmaskEpisodeBatch(Protocol):
    """An episode batch whose first episode can exchange inputs and outputs with a policy as integer bitmasks."""

    def run_bitmask_steps(self, forward_bits: BoundFunctionPointer, max_steps: int) -> bool:
        """Run up to `max_steps` steps of the policy `forward_bits`. Return whether the episode is still active."""


class Rollout(NamedTuple):
    """An episode batch, the policy that controls the episodes, and their shared buffers.

    The methods are called through function pointers if the batch is compiled, and otherwise as Python.
    """

    episode_batch: Any  # An `EpisodeBatch`, optionally also a `SeekableEpisodeBatch` and a `BitmaskEpisodeBatch`
    forward: BoundFunctionPointer  # Computes `outputs` from `inputs`
    updates_per_step: int
    raw_inputs: np.ndarray  # The inputs before scaling
    scaling: np.ndarray  # Empty if the inputs aren't scaled
    inputs: np.ndarray
    outputs: np.ndarray
    trajectory_buffer: np.ndarray  # [step, channel, episode]: the inputs and outputs of the first steps
    step_count: np.ndarray  # [1]
    score_scale: int
    scores: np.ndarray  # [episode]
    measures: np.ndarray  # [episode, measure]
    result: np.ndarray  # The score and then the measures, aggregated over the episodes

    @classmethod
    def create(
        cls,
        episode_batch: EpisodeBatch,
        runtime: TaskRuntime,
        policy: Any,
        forward: BoundFunctionPointer,
        controller_channels: Channels | None,
        trajectory_buffer: np.ndarray,
    ) -> Rollout:
        """Return a rollout of the batched `policy`, which `forward` runs, in `episode_batch`.

        `controller_channels` specifies the input scaling, and is `None` for a policy that takes unscaled inputs.
        """
        scaling = _NO_SCALING
        if controller_channels and (controller_channels.scaled or controller_channels.muted or runtime.channels.scaled):
            scaling = controller_channels.scaling
        raw_inputs = policy.inputs
        if len(scaling):
            raw_inputs = np.zeros(policy.inputs.shape, np.float32 if runtime.compiled else float)
        measure_count = len(runtime.measures)
        return cls(
            episode_batch,
            forward,
            (controller_channels or runtime.channels).updates,
            raw_inputs,
            scaling,
            policy.inputs,
            policy.outputs,
            trajectory_buffer,
            np.zeros(1, np.int64),
            runtime.score_scale,
            np.zeros(runtime.trials),
            np.zeros((runtime.trials, measure_count)),
            np.zeros(1 + measure_count),
        )

    def reset(self, seed_offset: int) -> None:
        """Reset the episodes, after adding `seed_offset` to their seeds."""
        self.step_count[0] = 0
        if seed_offset:
            self.episode_batch.skip_episodes(seed_offset)
        self.episode_batch.reset(self.raw_inputs)

    def run_steps(self, max_steps: int) -> bool:
        """Run up to `max_steps` steps. Return whether any episode is still active."""
        for step_index in range(self.step_count[0], self.step_count[0] + max_steps):
            _apply_input_scaling(self)
            call_indirect(self.forward, self.updates_per_step)
            if step_index < len(self.trajectory_buffer):
                _record_step(self.inputs, self.outputs, self.trajectory_buffer[step_index])
            if not self.episode_batch.step(self.outputs, self.raw_inputs):
                return False
        self.step_count[0] += max_steps
        return True

    def aggregate_results(self, _: int) -> None:
        """Write the per-episode `scores` and `measures`, and their means to `result`."""
        self.episode_batch.write_results(self.scores, self.measures)
        for column in range(len(self.result)):
            total = 0.0
            for episode in range(len(self.scores)):
                total += self.measures[episode, column - 1] if column else self.scores[episode]
            self.result[column] = total * (1 if column else self.score_scale) / len(self.scores)


class BitmaskRollout(Rollout):
    """A rollout of one episode of a `BitmaskEpisodeBatch` through `forward_bits`, without scaling or recording."""

    def run_steps(self, max_steps: int) -> bool:
        return self.episode_batch.run_bitmask_steps(self.forward, max_steps)


@jit_inline
def _apply_input_scaling(rollout: Rollout) -> None:
    if len(rollout.scaling) and not scale_inputs(rollout.scaling, rollout.raw_inputs, rollout.inputs):
        raise InputError("the task returned an observation that is NaN or infinite; expected finite values")


@jit_noinline
def _record_step(inputs: np.ndarray, outputs: np.ndarray, frame: np.ndarray) -> None:
    """Copy `inputs` and then `outputs` to `frame[channel, episode]`."""
    for channel in range(len(frame)):
        values = inputs[channel] if channel < len(inputs) else outputs[channel - len(inputs)]
        for episode in range(frame.shape[1]):
            frame[channel, episode] = values[episode]

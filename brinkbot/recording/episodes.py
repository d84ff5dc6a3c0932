"""Recording of an evaluation at every step, through the same code path as scoring."""

import contextlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from brinkbot.controllers.batch import BatchedPolicy
from brinkbot.core.global_rng import seed_global_rngs
from brinkbot.envs.base import TaskConfig
from brinkbot.envs.rollout import Rollout
from brinkbot.envs.state_recorder import Arrays, StateRecorder
from brinkbot.evaluation.evaluator import Evaluator


class EpisodeTrace(NamedTuple):
    """A recorded evaluation. Arrays are [frame, trial, ...], with a frame before each step and one after the last."""

    inputs: np.ndarray  # Observations, unscaled
    outputs: np.ndarray  # The actions for `inputs`, in the environment's action space
    scores: np.ndarray  # Cumulative
    active: np.ndarray  # Whether a step follows
    states: Arrays  # The values that `capture_state` returned
    state_recorder: StateRecorder


class _StepRecord(NamedTuple):
    """One frame of an `EpisodeTrace`. Arrays are [trial, ...]."""

    inputs: np.ndarray
    outputs: np.ndarray
    scores: np.ndarray
    active: np.ndarray
    captured: Arrays


def record_episode(
    task: TaskConfig,
    evaluate: Callable[[Evaluator], Any],
    capture_state: Callable[[StateRecorder, BatchedPolicy], Arrays],
    *,
    max_trials: int | None = None,
    max_steps: float = np.inf,
) -> EpisodeTrace:
    """Record the first `max_trials` trials and `max_steps` steps of the evaluation of `task` that `evaluate` runs.

    `capture_state` returns the additional arrays to record in each frame.
    """
    channels = task.channels
    frames: list[_StepRecord] = []
    first_call: tuple[BatchedPolicy, Rollout, StateRecorder] | None = None

    def record_frame(policy: BatchedPolicy, rollout: Rollout) -> bool:
        """Append the current state of `policy` and `rollout` to `frames`. Return whether to continue recording."""
        nonlocal first_call
        if first_call is None:
            first_call = policy, rollout, task.create_state_recorder(runtime, rollout.episode_batch)
        _, _, recorder = first_call
        rows = slice(min(max_trials or runtime.trials, runtime.trials))
        frames.append(
            _StepRecord(
                rollout.raw_inputs.T[rows].copy(),
                channels.convert_to_action(rollout.outputs.T)[rows].copy(),
                recorder.get_scores()[rows].copy(),
                recorder.get_active_mask()[rows].copy(),
                {name: values[rows].copy() for name, values in capture_state(recorder, policy).items()},
            )
        )
        return len(frames) <= max_steps

    with seed_global_rngs(0), contextlib.closing(task.create_runtime()) as runtime:
        evaluate(Evaluator(runtime, on_step=record_frame))
        assert first_call is not None
        policy, rollout, recorder = first_call
        if len(frames) <= max_steps:
            record_frame(policy, rollout)
    *columns, captured = zip(*frames, strict=True)
    inputs, outputs, scores, active = map(np.stack, columns)
    active[-1] = False
    states = {name: np.stack([arrays[name] for arrays in captured]) for name in captured[0]}
    return EpisodeTrace(inputs, np.roll(outputs, -1, axis=0), scores, active, states, recorder)

"""A wrapper that enforces the declared inputs and outputs of user-defined rules, identically in every interface."""

from typing import Any, NamedTuple

import numpy as np

from brinkbot._jit.decorators import Record, jit_inline, relocate_arrays
from brinkbot._simd.vectors import copy_array
from brinkbot.core.errors import InputError
from brinkbot.envs.episodic.tasks.base import EpisodicTaskProtocol, TrialTask
from brinkbot.envs.task_state import TaskState, map_arrays
from brinkbot.plugins.compilation import validate_plugin

MAX_WRITEABLE_BYTES = 2**16  # Each episode has a copy of a writeable array. Larger arrays are shared, and read-only.


class _UserRulesWrapper(NamedTuple):
    """An `EpisodicTaskProtocol` that validates the inputs and scales the outputs of user-defined rules.

    The wrapper's continuous outputs are fractions of `output_bound`.
    """

    rules: Any  # Its writeable arrays are views of `buffer`
    buffer: np.ndarray
    initial_buffer: np.ndarray  # The initial value of each episode's `rules_state`
    has_continuous_inputs: bool
    output_bound: float  # 0 if the outputs are binary
    scaled_outputs: np.ndarray  # The argument of `rules.respond`
    has_measures: bool  # If false, the default measures are computed

    def set_up(self, trial: Record, seed: int) -> None:
        copy_array(self.initial_buffer, trial.rules_state)
        _bind_rules_to_episode(self, trial).set_up(trial, seed)

    def sense(self, trial: Record, inputs: np.ndarray) -> None:
        _bind_rules_to_episode(self, trial).sense(trial, inputs)
        for value in inputs:
            if not np.isfinite(value):
                raise InputError("the task's `sense` wrote an input that is NaN or infinite")
            if not (self.has_continuous_inputs or value == 0 or value == 1):
                raise InputError(
                    "the task's `sense` wrote an input other than 0 or 1; for continuous inputs, set input_bounds"
                )

    def respond(self, trial: Record, outputs: np.ndarray) -> float:
        bound = self.output_bound
        for channel, value in enumerate(outputs):
            self.scaled_outputs[channel] = bound * min(max(value, -1), 1) if bound else value > 0
            if channel < 2:
                trial.output_sums[channel] += self.scaled_outputs[channel]
        return _bind_rules_to_episode(self, trial).respond(trial, self.scaled_outputs)

    def measure(self, trial: Record, values: np.ndarray) -> None:
        if self.has_measures:
            _bind_rules_to_episode(self, trial).measure(trial, values)
        else:
            for channel in range(len(values) - 1):
                values[channel] = trial.output_sums[channel] / trial.tick
            values[len(values) - 1] = trial.tick

    def reference(self, memory: np.ndarray, inputs: np.ndarray, outputs: np.ndarray) -> None:
        for channel in range(len(outputs)):
            outputs[channel] *= self.output_bound or 1
        copy_array(self.initial_buffer, self.buffer)
        self.rules.reference(memory, inputs, outputs)
        for channel in range(len(outputs)):
            outputs[channel] /= self.output_bound or 1


@jit_inline
def _bind_rules_to_episode(wrapper: _UserRulesWrapper, episode: Record) -> Any:
    """Return `wrapper.rules` with its writeable arrays replaced by the copies in `episode.rules_state`."""
    return relocate_arrays(wrapper.rules, wrapper.buffer, episode.rules_state)


def get_episode_dtype(task: TrialTask, rules: EpisodicTaskProtocol) -> np.dtype:
    """Return `task.dtype`, with an additional `rules_state` field if `rules` is a `_UserRulesWrapper`."""
    if not isinstance(rules, _UserRulesWrapper):
        return task.dtype
    fields = [(name, task.dtype[name]) for name in task.dtype.names or ()]
    return np.dtype([*fields, ("rules_state", rules.initial_buffer.dtype, rules.initial_buffer.shape)], align=True)


def _freeze_large_array(path: str, array: np.ndarray) -> np.ndarray:
    """Return a view of `array`, which is read-only if `array.nbytes` exceeds `MAX_WRITEABLE_BYTES`."""
    view = array.view()
    view.flags.writeable &= array.nbytes <= MAX_WRITEABLE_BYTES
    return view


def wrap_user_rules(task: TrialTask) -> EpisodicTaskProtocol:
    """Return the rules of `task` for use in compiled code. User-defined rules are validated and wrapped."""
    if not task.is_user_defined:
        return task.rules
    required_methods = ["set_up", "sense", "respond"]
    optional_methods = ["reference"]
    if task.measures:
        required_methods.append("measure")
    else:
        optional_methods.append("measure")
    rules = validate_plugin(task.rules, "a TrialTask's rules", required_methods, optional_methods, caller=task)
    if hasattr(rules, "measure") and not task.measures:
        raise InputError(
            "a TrialTask's rules: 'measure' is never called, since measures = (); list the names of its values there"
        )
    state = TaskState(map_arrays(rules, _freeze_large_array))
    return _UserRulesWrapper(  # type: ignore[return-value]
        state.bind_task(),
        state.buffer,
        state.initial,
        has_continuous_inputs=bool(task.channels.spans),
        output_bound=float(task.output_bound or 0),
        scaled_outputs=np.zeros(task.channels.outputs, np.float32),
        has_measures=bool(task.measures),
    )

"""The phases that connect the signals, and a task's real inputs and outputs, to their fields in the robot records."""

from typing import NamedTuple

import numpy as np

from brinkbot._jit.decorators import jit_inline
from brinkbot.core.errors import InputError
from brinkbot.envs.swarm.state import SwarmState
from brinkbot.envs.swarm.task_phases import convert_to_unsigned_command
from brinkbot.robots.phases import Chunk, Phase, get_flat_bounds
from brinkbot.robots.state import view_fields


class _ExtraOutputs(NamedTuple):
    robot_count: int
    actions: np.ndarray  # [flat robot index, output]
    commands: np.ndarray  # The same shape; a view of the robots' fields
    action_mode: int


class _RealInputs(NamedTuple):
    robot_count: int
    sensed_values: np.ndarray  # [flat robot index, input]: a view of the sensed robots' fields
    values: np.ndarray  # The same fields of the robots


def create_output_phase(state: SwarmState, first_field: str, first_action: int, action_mode: int) -> Phase:
    """Return the phase that converts the actions from `first_action` to the robots' fields from `first_field`."""
    actions = state.actions.reshape(state.robots.size, -1)[:, first_action:]
    commands = view_fields(state.robots, first_field, actions.shape[1])
    return Phase(_write_commands, _ExtraOutputs(state.robots.shape[1], actions, commands, action_mode))


def create_input_phase(state: SwarmState, field_names: tuple[str, ...]) -> Phase:
    """Return the phase that validates the task's real inputs, which are the contiguous fields `field_names`."""
    views = (view_fields(robots, field_names[0], len(field_names)) for robots in (state.sensed_robots, state.robots))
    return Phase(_accept_inputs, _RealInputs(state.robots.shape[1], *views))


@jit_inline
def _write_commands(outputs: _ExtraOutputs, chunk: Chunk) -> None:
    """Set `outputs.commands`. This is a per-robot phase."""
    start, stop = get_flat_bounds(chunk, outputs.robot_count)
    for row in range(start, stop):
        for column, action in enumerate(outputs.actions[row]):
            outputs.commands[row, column] = convert_to_unsigned_command(outputs.action_mode, action)


@jit_inline
def _accept_inputs(inputs: _RealInputs, chunk: Chunk) -> None:
    """Validate the sensed robots' inputs, and keep them for the next step. This is a per-robot phase."""
    start, stop = get_flat_bounds(chunk, inputs.robot_count)
    for row in range(start, stop):
        for column, value in enumerate(inputs.sensed_values[row]):
            if not abs(value) <= 1:
                raise InputError("the task set one of its `real_inputs` to NaN or outside its range, from -1 to 1")
            inputs.values[row, column] = value

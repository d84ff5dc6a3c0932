"""Resets and steps for environments, on the CPU or a GPU, with results in contiguous arrays."""

from typing import Any, NamedTuple

import numpy as np

from brinkbot._cuda.device import Device
from brinkbot._cuda.kernel import Stage
from brinkbot._jit.decorators import jit_inline
from brinkbot.core.portable_math import atan2
from brinkbot.core.validation import to_float_array
from brinkbot.envs.base import validate_actions
from brinkbot.envs.swarm.cuda import DeviceSimulation
from brinkbot.envs.swarm.simulation import SwarmSimulation
from brinkbot.envs.swarm.state import SwarmState
from brinkbot.envs.swarm.step import run_phases
from brinkbot.robots.phases import Chunk, Phase

# The columns of a robot's info row are the movement reward, the bonus, the score and the pose.
POSE_COLUMNS = slice(3, 6)


class _EnvResults(NamedTuple):
    """The results of the last reset or step of `state`."""

    state: SwarmState
    observations: np.ndarray  # [arena, robot, channel], with the observation space's dtype
    info_rows: np.ndarray  # [arena, robot, column]


@jit_inline
def _write_results(results: _EnvResults, chunk: Chunk) -> None:
    """Update `results` from its state. This is a per-robot phase."""
    for arena in range(chunk.first_arena, chunk.stop_arena):
        for robot_index in range(chunk.first_robot, chunk.stop_robot):
            index = np.uint64(arena), np.uint64(robot_index)
            robot, source, target = (
                results.state.robots[index],
                results.state.observations[index],
                results.observations[index],
            )
            for channel in range(len(target)):
                target[channel] = source[channel]
            row = results.info_rows[index]
            row[0], row[1], row[2] = robot.movement_reward, robot.bonus, robot.score
            row[3], row[4], row[5] = robot.x, robot.y, atan2(robot.sin, robot.cos)


def _create_result_phase(simulation: SwarmSimulation, dtype: type) -> Phase:
    shape = simulation.state.robots.shape
    observations: np.ndarray = np.zeros((*shape, simulation.channel_count), dtype)
    return Phase(_write_results, _EnvResults(simulation.state, observations, np.zeros((*shape, POSE_COLUMNS.stop))))


class EnvStepper:
    """A runner of `simulation` on the CPU, with observations of `dtype`. It is valid for `simulation.state` only."""

    def __init__(self, simulation: SwarmSimulation, dtype: type) -> None:
        self.state = simulation.state
        phases, result_phase = simulation.phases, _create_result_phase(simulation, dtype)
        self._results = result_phase.context
        self._binder = simulation.binder
        self._reset_calls = self._binder.bind_phases([*phases.reset, result_phase])
        self._step_calls = self._binder.bind_phases([*phases.step, result_phase])
        self._measure_calls = self._binder.bind_phases(phases.measure)

    def set_actions(self, raw_actions: Any, name: str, shape: tuple[int, ...], is_binary: bool, low: int) -> None:
        """Validate `raw_actions`, the parameter `name`, as `validate_actions` does, and store them for a step."""
        actions = to_float_array(raw_actions, name)
        validate_actions(actions, shape, is_binary, low)
        self.state.actions[:] = actions.reshape(self.state.actions.shape)

    def run_tick(self, *, is_reset: bool, is_last_step: bool) -> tuple[Any, Any]:
        """Reset or step all arenas. Return copies of the observations and the info rows, with measures at the end."""
        run_phases(self._reset_calls if is_reset else self._step_calls, *self.state.robots.shape)
        observations, info_rows = self._results.observations.copy(), self._results.info_rows.copy()
        if is_last_step:
            run_phases(self._measure_calls, *self.state.robots.shape)
            info_rows = np.concatenate([info_rows, self.state.measures], axis=-1)
        return observations, info_rows

    def synchronize_state(self) -> None:
        """Make the robots and the task memory in `state` current."""


class DeviceEnvStepper(EnvStepper):
    """An `EnvStepper` on `device`, which takes and returns device arrays. A reset uploads the host's state."""

    def __init__(self, simulation: SwarmSimulation, dtype: type, device: Device) -> None:
        self.state = simulation.state
        result_phase = _create_result_phase(simulation, dtype)
        self._results = result_phase.context
        self._device = device
        self._simulation = DeviceSimulation(device, simulation)
        self._program = self._simulation.create_program(after_tick=[result_phase])

    def set_actions(self, raw_actions: Any, name: str, shape: tuple[int, ...], is_binary: bool, low: int) -> None:
        is_device_array = hasattr(raw_actions, "__cuda_array_interface__")
        actions = self._device.arrays.asarray(raw_actions if is_device_array else to_float_array(raw_actions, name))
        is_valid = (actions == 0) | (actions == 1) if is_binary else (actions >= low) & (actions <= 1)
        if actions.shape != shape or not is_valid.all():
            validate_actions(self._device.download_array(actions).astype(float), shape, is_binary, low)
        self._program.mirror.get_copy(self.state.actions)[:] = actions.reshape(self.state.actions.shape)

    def run_tick(self, *, is_reset: bool, is_last_step: bool) -> tuple[Any, Any]:
        mirror, stages = self._program.mirror, Stage.STEP | Stage.MEASURE if is_last_step else Stage.STEP
        if is_reset:
            mirror.upload_array(self.state.robots)
            mirror.upload_array(self.state.task_memory)
            stages = Stage.RESET
        self._simulation.run_program(self._program, stages, 1, len(self.state.robots))
        info_arrays = [self._results.info_rows, *[self.state.measures] * is_last_step]
        info_rows = self._device.arrays.concatenate(list(map(mirror.get_copy, info_arrays)), axis=-1)
        return mirror.get_copy(self._results.observations).copy(), info_rows

    def synchronize_state(self) -> None:
        self._program.mirror.download_array(self.state.robots)
        self._program.mirror.download_array(self.state.task_memory)

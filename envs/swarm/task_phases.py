"""The phases that call a task's methods. All are per-arena, so a task sees its robots one at a time, in index order."""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload

from brinkbot._jit.decorators import jit_inline, relocate_arrays, to_int
from brinkbot.core.errors import InputError
from brinkbot.core.rng import hash_combine, next_uint64, splitmix64
from brinkbot.envs.swarm.state import COMMON_MEASURES, SwarmState
from brinkbot.envs.swarm.tasks.base import SwarmTask
from brinkbot.plugins.compilation import get_source_location
from brinkbot.robots.actuators import get_wheel_gains
from brinkbot.robots.phases import Chunk
from brinkbot.robots.sensors.range_and_bearing import RangeAndBearing, deliver_packets, update_grids
from brinkbot.robots.state import CONTACT_DISTANCE, MESSAGE_BYTES

_COMMON_MEASURE_COUNT = len(COMMON_MEASURES)
_TASK_STREAM_LABEL = 1  # Derives the task's random stream from the robot's noise stream

# Action modes, which map actions to commands
BINARY = 0  # 1 if the action is positive, otherwise 0
CONTINUOUS = 1  # From [-1, 1] to [0, 1]
REVERSIBLE = 2  # Wheels as `DIRECT`, and other outputs as `CONTINUOUS`
DIRECT = 3  # Clipped to [-1, 1]


class TaskContext(NamedTuple):
    """A task, and the state and the settings that its phases use."""

    task: SwarmTask  # Its writeable arrays view `template_memory`, and are relocated to each arena's task memory.
    template_memory: np.ndarray
    state: SwarmState
    blank_robot: np.ndarray  # [1]: a zeroed record
    swarm_rewards: np.ndarray  # [arena, robot]: the argument of `reward_swarm` and `reward_epoch`; zero between calls
    range_and_bearing: RangeAndBearing | None  # Set if the task implements `hear`
    epoch_steps: int
    action_mode: int
    dead_wheels: int
    slow_wheels: int
    has_sensor_faults: bool
    task_bit_count: int
    actuator_count: int  # 3 with the hook, and otherwise 2


@jit_inline
def begin_epoch(context: TaskContext, chunk: Chunk) -> None:
    """Zero all but the robots' poses and random state, and call the task's `begin` for each robot."""
    state = context.state
    for arena in range(chunk.first_arena, chunk.stop_arena):
        task = relocate_arrays(context.task, context.template_memory, state.task_memory[arena])
        state.step_counts[arena] = 0
        robots = state.robots[arena]
        for robot_index, robot in enumerate(robots):
            pose, is_placed = (robot.x, robot.y, robot.cos, robot.sin), robot.placed
            rng_state, fault_seed = robot.rng_state[0], robot.fault_seed
            robots[robot_index] = context.blank_robot[0]
            robot.x, robot.y, robot.cos, robot.sin = pose
            robot.number, robot.rng_state[0], robot.fault_seed = robot_index, rng_state, fault_seed
            robot.left_gain, robot.right_gain = get_wheel_gains(context.dead_wheels, context.slow_wheels, robot)
            robot.stream[0] = splitmix64(hash_combine(robot.rng_state[0], _TASK_STREAM_LABEL))
            task.begin(robot, is_placed)
            robot.step_noise_key = next_uint64(robot.rng_state)


@jit_inline
def apply_actions(context: TaskContext, chunk: Chunk) -> None:
    """Convert the actions to commands, and call the task's `reward` for each robot."""
    state, mode = context.state, context.action_mode
    for arena in range(chunk.first_arena, chunk.stop_arena):
        task = relocate_arrays(context.task, context.template_memory, state.task_memory[arena])
        state.step_counts[arena] += 1
        actions = state.actions[arena]
        for robot_index, robot in enumerate(state.robots[arena]):
            action = actions[robot_index]
            robot.left, robot.right = _convert_to_command(mode, action[0]), _convert_to_command(mode, action[1])
            if context.actuator_count > 2:
                robot.hook = convert_to_unsigned_command(mode, action[2])
            robot.movement_reward, robot.bonus = task.reward(robot)


@jit_inline
def _convert_to_command(action_mode: int, action: float) -> float:
    if action_mode == BINARY:
        return 1.0 if action > 0 else 0.0
    clipped = min(1.0, max(-1.0, action))
    return (clipped + 1) / 2 if action_mode == CONTINUOUS else clipped


@jit_inline
def convert_to_unsigned_command(action_mode: int, action: float) -> float:
    """Return the command, from 0 to 1, for an `action` other than a wheel's."""
    return _convert_to_command(CONTINUOUS if action_mode == REVERSIBLE else action_mode, action)


@jit_inline
def hear_packets(context: Any, chunk: Chunk) -> None:
    """Call the task's `hear` for every packet that a robot receives."""
    update_grids(context.range_and_bearing, chunk)
    for arena in range(chunk.first_arena, chunk.stop_arena):
        task = relocate_arrays(context.task, context.template_memory, context.state.task_memory[arena])
        deliver_packets(context.range_and_bearing, arena, task)


@jit_inline
def accumulate_scores(context: TaskContext, chunk: Chunk) -> None:
    """Add the collective and end-of-epoch rewards to the bonuses, and update the scores and the measures."""
    state = context.state
    for arena in range(chunk.first_arena, chunk.stop_arena):
        task = relocate_arrays(context.task, context.template_memory, state.task_memory[arena])
        robots, rewards = state.robots[arena], context.swarm_rewards[arena]
        task.reward_swarm(robots, rewards)
        if state.step_counts[arena] == context.epoch_steps:
            for robot_index, robot in enumerate(robots):
                robot.bonus += rewards[robot_index]
                rewards[robot_index] = 0.0
            task.reward_epoch(robots, rewards)
        for robot_index, robot in enumerate(robots):
            robot.bonus += rewards[robot_index]
            rewards[robot_index] = 0.0
            robot.score += robot.movement_reward + robot.bonus
            robot.distance_covered += robot.step_distance
            robot.contacts += robot.clearance < CONTACT_DISTANCE


@jit_inline
def observe_task_inputs(context: TaskContext, chunk: Chunk) -> None:
    """Set `task_bits` of each sensed robot to the result of the task's `observe`, and call `update_inputs`."""
    state = context.state
    for arena in range(chunk.first_arena, chunk.stop_arena):
        task = relocate_arrays(context.task, context.template_memory, state.task_memory[arena])
        for robot in state.sensed_robots[arena]:
            robot.task_bits = to_int(task.observe(robot))
            if robot.task_bits >> context.task_bit_count:
                _raise_bit_count_error(task)
            task.update_inputs(robot)
            if context.has_sensor_faults:  # The task may have written a message or drawn a number on the copy.
                original = state.robots[arena, robot.number]
                original.stream[0] = robot.stream[0]
                for byte in range(MESSAGE_BYTES):
                    original.message[byte] = robot.message[byte]


@jit_inline
def write_measures(context: TaskContext, chunk: Chunk) -> None:
    """Write `COMMON_MEASURES` and then the task's measures to the state's `measures`."""
    state = context.state
    for arena in range(chunk.first_arena, chunk.stop_arena):
        task = relocate_arrays(context.task, context.template_memory, state.task_memory[arena])
        values = state.measures[arena]
        values[:] = 0.0
        for robot_index, robot in enumerate(state.robots[arena]):
            values[robot_index, 0] = robot.distance_covered
            values[robot_index, 1] = robot.contacts
            values[robot_index, 2] = robot.x
            values[robot_index, 3] = robot.y
        task.measure(state.robots[arena], values[:, _COMMON_MEASURE_COUNT:])


def _raise_bit_count_error(task: SwarmTask) -> None:
    """Raise an `InputError` with the source location of `task.observe`. Implemented only for compiled code."""
    raise NotImplementedError


@overload(_raise_bit_count_error, jit_options={"_nrt": False})
def _compile_bit_count_error(task: Any) -> Any:
    """Return the implementation for the numba type `task`. The error message must be a compile-time constant."""
    observe = getattr(task.instance_class, "observe", SwarmTask.observe)
    message = (
        f"{get_source_location(observe)}: observe returned more bits than the task's field `sensors` declares, "
        "or a negative number; set `sensors` to the number of bits"
    )

    def raise_error(task: Any) -> None:
        raise InputError(message)

    return raise_error

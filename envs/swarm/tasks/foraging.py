"""The foraging task (Braccini et al., 2022, section 2.2)."""

from typing import Annotated, Any, NamedTuple

import numpy as np

from brinkbot._jit.decorators import Record
from brinkbot.envs.base import TaskConfig
from brinkbot.envs.swarm.tasks.avoidance import MIN_ACCEPTED_SCORE, compute_movement_factor
from brinkbot.envs.swarm.tasks.base import MAX_EPOCH_SCORE, FootbotTask, require_option
from brinkbot.envs.swarm.tasks.steering import LEFT, RIGHT, STRAIGHT, avoid_obstacles
from brinkbot.envs.swarm.tasks.zones import Bounds, get_zone_bounds, is_in_zone
from brinkbot.robots.arena.model import Arena

_PICK_UP, _DELIVERY, _DROP = range(3)  # Events
_EVENT_BONUSES = (50.0, 50.0, -100.0)
_DETOUR_STEPS = 10


class ForagingOptions(TaskConfig):
    """The settings specific to foraging."""

    carrying_input: Annotated[bool, require_option("carrying_input")] = False
    """In foraging: adds a last input, which is 1 while the robot carries a load."""


class Foraging(NamedTuple):
    """The task of transporting loads from the blue zone to the green zone."""

    best: float  # Maximum movement reward per step
    carrying: np.ndarray  # [robot]
    counts: np.ndarray  # [robot, event]
    green: Bounds
    blue: Bounds
    sensors: int  # 3 with `carrying_input`, otherwise 2
    actuators: int = 3

    def begin(self, robot: Record, placed: bool) -> None:
        self.carrying[robot.number] = False
        self.counts[robot.number, :] = 0

    def observe(self, robot: Record) -> int:
        carrying_bit = self.carrying[robot.number] & (self.sensors == 3)
        return is_in_zone(self.green, robot) | is_in_zone(self.blue, robot) << 1 | carrying_bit << 2

    def reward(self, robot: Record) -> tuple[float, float]:
        is_carrying = self.carrying[robot.number]
        is_hook_closed = robot.hook > 0.5
        bonus = 0.0
        if (is_hook_closed != is_carrying) & (is_carrying | is_in_zone(self.blue, robot)):
            event = _PICK_UP if is_hook_closed else _DELIVERY if is_in_zone(self.green, robot) else _DROP
            self.carrying[robot.number] = is_hook_closed
            self.counts[robot.number, event] += 1
            bonus = _EVENT_BONUSES[event]
        return self.best * compute_movement_factor(robot) * (1 - 2 * robot.theta), bonus

    def measure(self, robots: np.ndarray, values: np.ndarray) -> None:
        for index in np.ndindex(self.counts.shape):
            values[index] = self.counts[index]

    def reference(self, memory: np.ndarray, inputs: np.ndarray, outputs: np.ndarray) -> None:
        """Write commands to `outputs` that approach the lamp if loaded and retreat otherwise, except on a detour.

        `inputs[8:16]` are the light sectors, and `inputs[16:18]` the green and blue zone bits. `memory[1]` is the hook
        command, and `memory[2]` the number of remaining detour steps.
        """
        outputs[2] = memory[1] = not inputs[16] and (memory[1] or inputs[17]) > 0
        memory[2] = _DETOUR_STEPS if memory[0] else max(0, memory[2] - 1)
        target_left, target_right = (inputs[9], inputs[14]) if memory[1] else (inputs[13], inputs[10])
        target_behind = inputs[11] + inputs[12] if memory[1] else inputs[8] + inputs[15]
        direction = STRAIGHT
        if target_behind and not memory[2]:
            direction = RIGHT if target_right > target_left else LEFT
        avoid_obstacles(memory, inputs, outputs, direction)

    def leds(self) -> list[str]:
        return ["gold" if is_carrying else "white" for is_carrying in self.carrying]


def _create_task(arena: Arena, robot_count: int, settings: Any) -> Foraging:
    green, blue = get_zone_bounds("foraging", arena, ("green", "blue"), "barriers")
    return Foraging(
        best=MAX_EPOCH_SCORE / settings.steps,
        carrying=np.zeros(robot_count, np.bool_),
        counts=np.zeros((robot_count, len(_EVENT_BONUSES)), np.int32),
        green=green,
        blue=blue,
        sensors=3 if settings.carrying_input else 2,
    )


TASK = FootbotTask(
    _create_task,
    arena="barriers",
    least_score=MIN_ACCEPTED_SCORE,
    options=("carrying_input",),
    sensors="proximity+light",
    measures=("pick_ups", "deliveries", "drops"),
    inputs=("in_green", "in_blue", "carrying"),
    reads="proximity",
)

"""The obstacle-avoidance and two-regions tasks (Braccini et al., 2022, section 2.2)."""

import math
from typing import Annotated, Any, NamedTuple

import numpy as np

from brinkbot._jit.decorators import Record, jit_inline
from brinkbot.core.validation import Fraction, require_choice
from brinkbot.envs.base import TaskConfig
from brinkbot.envs.swarm.tasks.base import MAX_EPOCH_SCORE, FootbotTask, require_option
from brinkbot.envs.swarm.tasks.steering import LEFT, STRAIGHT, avoid_obstacles
from brinkbot.robots.arena.model import Arena

MIN_ACCEPTED_SCORE = -1.0  # The value in the authors' experiments
_U_TURN_STEPS = 17
_RETURN_STEPS = 10


class ObstacleAvoidanceOptions(TaskConfig):
    """The settings specific to obstacle-avoidance."""

    saturation: Annotated[Fraction, require_option("saturation")] = 1.0
    """In obstacle-avoidance: the reward treats a proximity reading above this value as 1."""


class TwoRegionsOptions(TaskConfig):
    """The settings specific to two-regions."""

    region: Annotated[str, require_choice(("epoch", "start")), require_option("region")] = "epoch"
    """In two-regions: assigns a robot's region by its position at the start of each epoch, or by its initial one."""


@jit_inline
def compute_movement_factor(robot: Record) -> float:
    """Return the factor in equations 1, 2 and 4: 1 if `robot` drives straight at full speed, and 0 in reverse.

    A slow wheel contributes its effective speed.
    """
    left, right = robot.left * robot.left_gain, robot.right * robot.right_gain
    return max(0.0, 1 - math.sqrt(abs(left - right))) * max(0.0, left + right) / 2


class ObstacleAvoidance(NamedTuple):
    """The task of driving straight while avoiding obstacles and other robots."""

    best: float  # Maximum reward per step
    saturation: float  # A proximity reading above this value counts as 1

    def reward(self, robot: Record) -> tuple[float, float]:
        return self.best * compute_movement_factor(robot) * (1 - robot.theta) * (robot.theta <= self.saturation), 0.0

    def reference(self, memory: np.ndarray, inputs: np.ndarray, outputs: np.ndarray) -> None:
        avoid_obstacles(memory, inputs, outputs, STRAIGHT)


class TwoRegions(NamedTuple):
    """Obstacle avoidance within an assigned half of the arena. The reward is negated in the other half."""

    best: float  # Maximum reward per step
    middle: float  # The x coordinate of the boundary between the regions
    home_is_east: np.ndarray  # [robot]
    rehomes: bool  # Whether regions are reassigned at the start of each epoch
    sensors: int = 1

    def begin(self, robot: Record, placed: bool) -> None:
        if placed or self.rehomes:
            self.home_is_east[robot.number] = robot.x > self.middle

    def observe(self, robot: Record) -> int:
        return _is_in_assigned_region(self, robot)

    def reward(self, robot: Record) -> tuple[float, float]:
        weight = self.best if _is_in_assigned_region(self, robot) else -self.best
        return weight * compute_movement_factor(robot) * (1 - robot.theta), 0.0

    def reference(self, memory: np.ndarray, inputs: np.ndarray, outputs: np.ndarray) -> None:
        """Write wheel commands to `outputs` that alternate a U-turn with driving straight while `inputs[8]` is 0.

        `inputs[8]` is the in-region bit, and `memory[1]` counts down the steps of the manoeuvre.
        """
        if inputs[8]:
            memory[1] = 0
        else:
            memory[1] = max(0, memory[1] - 1) or _U_TURN_STEPS + _RETURN_STEPS
        avoid_obstacles(memory, inputs, outputs, LEFT if memory[1] > _RETURN_STEPS else STRAIGHT)

    def leds(self) -> list[str]:
        return ["orange" if is_east else "purple" for is_east in self.home_is_east]

    def tints(self) -> dict[str, tuple[float, float, float, float]]:
        return {
            "purple": (-math.inf, self.middle, -math.inf, math.inf),
            "orange": (self.middle, math.inf, -math.inf, math.inf),
        }


@jit_inline
def _is_in_assigned_region(task: TwoRegions, robot: Record) -> bool:
    return (robot.x > task.middle) == task.home_is_east[robot.number]


def _create_obstacle_avoidance(arena: Arena, robot_count: int, settings: Any) -> ObstacleAvoidance:
    return ObstacleAvoidance(MAX_EPOCH_SCORE / settings.steps, settings.saturation)


def _create_two_regions(arena: Arena, robot_count: int, settings: Any) -> TwoRegions:
    return TwoRegions(
        best=MAX_EPOCH_SCORE / settings.steps,
        middle=float(np.mean(arena.bounds(), axis=0)[0]),
        home_is_east=np.zeros(robot_count, np.bool_),
        rehomes=settings.region == "epoch",
    )


OBSTACLE_AVOIDANCE = FootbotTask(
    _create_obstacle_avoidance,
    arena="square",
    least_score=MIN_ACCEPTED_SCORE,
    options=("saturation",),
    sensors="proximity",
    reads="proximity",
)
TWO_REGIONS = FootbotTask(
    _create_two_regions,
    arena="square",
    least_score=MIN_ACCEPTED_SCORE,
    options=("region",),
    sensors="proximity",
    inputs=("in_region",),
    reads="proximity",
)

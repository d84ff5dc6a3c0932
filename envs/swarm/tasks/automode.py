"""The six missions on which AutoMoDe is benchmarked (Francesca et al., 2014 and 2015; Hasselmann et al., 2021).

Their scores are totals over the swarm. A controller's score is the mean over the robots, so a robot's own reward is
multiplied by the number of robots. Positions are scored before each step's motion, as in ARGoS.
"""

from typing import Any, NamedTuple

import numpy as np

from brinkbot._jit.decorators import Record, jit_inline
from brinkbot.envs.swarm.tasks.base import FootbotTask
from brinkbot.envs.swarm.tasks.zones import Bounds, get_zone_bounds
from brinkbot.robots.arena.model import Arena
from brinkbot.robots.sensors.ground import Floor, create_floor, get_floor_grey

_BLACK, _WHITE = 0.0, 1.0
_SENSORS = "proximity+light+ground+neighbors"  # For other values of `observation`
_DEFAULTS = {"robot_model": "e-puck", "robots": 20, "observation": "rm1.2", "action": "reversible"}


@jit_inline
def _is_on_color(floor: Floor, grey: float, robot: Record) -> bool:
    return get_floor_grey(floor, robot.x, robot.y) == grey


class Occupancy(NamedTuple):
    """Earns 1 per step for each robot on floor of one colour."""

    floor: Floor
    grey: float
    robot_count: int

    def reward(self, robot: Record) -> tuple[float, float]:
        return float(self.robot_count * _is_on_color(self.floor, self.grey, robot)), 0.0


class ExclusiveOccupancy(NamedTuple):
    """Earns 1 per step for each robot on black floor in the half of the arena that has more of them."""

    floor: Floor
    counts: np.ndarray  # [2]: for negative and for positive x

    def reward(self, robot: Record) -> tuple[float, float]:
        self.counts[int(robot.x > 0)] += _is_on_color(self.floor, _BLACK, robot)
        return 0.0, 0.0

    def reward_swarm(self, robots: np.ndarray, rewards: np.ndarray) -> None:
        rewards[:] = max(self.counts[0], self.counts[1])
        self.counts[:] = 0


class FinalOccupancy(NamedTuple):
    """Earns the fraction of the robots that are on black floor at the end."""

    floor: Floor

    def reward_epoch(self, robots: np.ndarray, rewards: np.ndarray) -> None:
        for robot in robots:
            rewards[robot.number] = _is_on_color(self.floor, _BLACK, robot)


class Retrieval(NamedTuple):
    """Earns 1 whenever a robot that has been on black floor reaches white floor."""

    floor: Floor
    is_loaded: np.ndarray  # [robot]

    def begin(self, robot: Record, placed: bool) -> None:
        self.is_loaded[robot.number] = False

    def reward(self, robot: Record) -> tuple[float, float]:
        grey = get_floor_grey(self.floor, robot.x, robot.y)
        is_delivery = self.is_loaded[robot.number] & (grey == _WHITE)
        self.is_loaded[robot.number] = (grey == _BLACK) | (self.is_loaded[robot.number] & (grey != _WHITE))
        return 0.0, float(len(self.is_loaded) * is_delivery)

    def leds(self) -> list[str]:
        return ["gold" if is_loaded else "white" for is_loaded in self.is_loaded]


class DirectionalGate(NamedTuple):
    """Earns 1 for each crossing of the zone `gate` towards negative y, and −1 in reverse, but at least 0 in total."""

    gate: Bounds
    was_above: np.ndarray  # [robot]: the side of the gate's centre line in the previous step

    def begin(self, robot: Record, placed: bool) -> None:
        self.was_above[robot.number] = _is_above(self.gate, robot)

    def reward(self, robot: Record) -> tuple[float, float]:
        direction = int(self.was_above[robot.number]) - int(_is_above(self.gate, robot))
        self.was_above[robot.number] = _is_above(self.gate, robot)
        return 0.0, float(len(self.was_above) * direction * (self.gate[0] < robot.x < self.gate[1]))

    def reward_epoch(self, robots: np.ndarray, rewards: np.ndarray) -> None:
        total = 0.0
        for robot in robots:
            total += robot.score + robot.bonus
        rewards[:] = max(0.0, -total / len(robots))


@jit_inline
def _is_above(gate: Bounds, robot: Record) -> bool:
    return robot.y >= (gate[2] + gate[3]) / 2


def _create_xor(arena: Arena, robot_count: int, settings: Any) -> ExclusiveOccupancy:
    return ExclusiveOccupancy(create_floor(arena), np.zeros(2, np.int64))


def _create_homing(arena: Arena, robot_count: int, settings: Any) -> FinalOccupancy:
    return FinalOccupancy(create_floor(arena))


def _create_foraging(arena: Arena, robot_count: int, settings: Any) -> Retrieval:
    return Retrieval(create_floor(arena), np.zeros(robot_count, np.bool_))


def _create_shelter(arena: Arena, robot_count: int, settings: Any) -> Occupancy:
    return Occupancy(create_floor(arena), _WHITE, robot_count)


def _create_gate(arena: Arena, robot_count: int, settings: Any) -> DirectionalGate:
    (gate,) = get_zone_bounds("automode-gate", arena, ("gate",), "automode-gate")
    return DirectionalGate(gate, np.zeros(robot_count, np.bool_))


def _create_aac(arena: Arena, robot_count: int, settings: Any) -> Occupancy:
    return Occupancy(create_floor(arena), _BLACK, robot_count)


# Each mission's arena has the mission's name.
MISSIONS = {
    name: FootbotTask(make, name, options=(), sensors=_SENSORS, reads="", defaults=_DEFAULTS | {"steps": steps})
    for name, make, steps in (
        ("automode-xor", _create_xor, 1800),
        ("automode-homing", _create_homing, 1200),
        ("automode-foraging", _create_foraging, 1800),
        ("automode-shelter", _create_shelter, 1800),
        ("automode-gate", _create_gate, 1200),
        ("automode-aac", _create_aac, 1200),
    )
}

"""The site-selection task, a best-of-n problem with two options (Valentini, Ferrante and Dorigo, 2017)."""

from typing import Any, NamedTuple

import numpy as np

from brinkbot._jit.decorators import Record, jit_inline
from brinkbot.core.rng import below, uniform
from brinkbot.envs.swarm.tasks.base import MAX_EPOCH_SCORE, FootbotTask
from brinkbot.envs.swarm.tasks.steering import STRAIGHT, avoid_obstacles
from brinkbot.envs.swarm.tasks.zones import Bounds, get_zone_bounds, is_in_zone
from brinkbot.robots.arena.model import Arena

_SITE_NAMES = ("green", "blue")
_QUALITY = 0.5  # The mean reading on the better site. The other site has its negative.
_QUALITY_NOISE = 0.5  # The amplitude of uniform noise


class SiteSelection(NamedTuple):
    """The task of agreeing on the better of two sites, whose quality a robot senses only while it is on the site.

    The better site is drawn for each epoch. The reward is proportional to the fraction of robots whose output `opinion`
    is correct: up to 0.5 for the green site, and above 0.5 for the blue one.
    """

    best: float  # Maximum reward per step
    sites: tuple[Bounds, ...]
    better_site: np.ndarray  # [1]
    has_visited: np.ndarray  # [robot]: whether the robot has been on a site

    def begin(self, robot: Record, placed: bool) -> None:
        self.has_visited[robot.number] = False
        if robot.number == 0:
            self.better_site[0] = below(robot.stream, 2)

    def update_inputs(self, robot: Record) -> None:
        robot.green_quality = _sample_quality(self, 0, robot)
        robot.blue_quality = _sample_quality(self, 1, robot)

    def reward_swarm(self, robots: np.ndarray, rewards: np.ndarray) -> None:
        rewards[:] = self.best * _compute_accuracy(self, robots)

    def measure(self, robots: np.ndarray, values: np.ndarray) -> None:
        values[:, 0] = _compute_accuracy(self, robots)
        for robot_index, has_visited in enumerate(self.has_visited):
            values[robot_index, 1] = has_visited

    def reference(self, memory: np.ndarray, inputs: np.ndarray, outputs: np.ndarray) -> None:
        """Write to `outputs` commands that explore, and that report and signal the better site once it is known.

        `inputs[8:10]` are the signals for the two sites, and `inputs[10:12]` their qualities. `memory[1]` is the
        evidence for the blue site.
        """
        memory[1] += inputs[9] - inputs[8] + inputs[11] - inputs[10]
        avoid_obstacles(memory, inputs, outputs, STRAIGHT)
        outputs[2], outputs[3], outputs[4] = memory[1] > 0, memory[1] < 0, memory[1] > 0


@jit_inline
def _sample_quality(task: SiteSelection, site: int, robot: Record) -> float:
    """Return a noisy reading of the quality of `site`, or 0 if `robot` isn't on it."""
    if not is_in_zone(task.sites[site], robot):
        return 0.0
    task.has_visited[robot.number] = True
    quality = _QUALITY if site == task.better_site[0] else -_QUALITY
    return quality + _QUALITY_NOISE * (2 * uniform(robot.stream) - 1)


@jit_inline
def _compute_accuracy(task: SiteSelection, robots: np.ndarray) -> float:
    correct_count = 0
    for robot in robots:
        correct_count += (robot.opinion > 0.5) == task.better_site[0]
    return correct_count / len(robots)


def _create_task(arena: Arena, robot_count: int, settings: Any) -> SiteSelection:
    sites = get_zone_bounds("site-selection", arena, _SITE_NAMES, "sites")
    return SiteSelection(
        MAX_EPOCH_SCORE / settings.steps, sites, np.zeros(1, np.int64), np.zeros(robot_count, np.bool_)
    )


TASK = FootbotTask(
    _create_task,
    arena="sites",
    options=(),
    sensors="proximity",
    measures=("final_accuracy", "visited_site"),
    reads="",
    real_inputs=("green_quality", "blue_quality"),
    real_outputs=("opinion",),
    defaults={"signal_outputs": 2},
)

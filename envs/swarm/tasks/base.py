"""The interface of foot-bot tasks.

The field names of a task's named tuple are stored. Array fields are checkpoint keys, and the numeric fields of
built-in tasks are keys of the exported `settings.lua`.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from brinkbot._jit.decorators import Record, jit_protocol, mark_optional
from brinkbot.core.config import ActiveIf
from brinkbot.robots.arena.model import Arena

EPOCH_STEPS = 800
MAX_EPOCH_SCORE = 100.0  # Approximate score of an optimal epoch, excluding bonuses
MAX_TASK_BITS = 62
TASK_METHODS = (
    "begin",
    "observe",
    "update_inputs",
    "reward",
    "hear",
    "reward_swarm",
    "reward_epoch",
    "measure",
    "reference",
    "leds",
    "tints",
)


@jit_protocol
class SwarmTask(Protocol):
    """A named tuple with compiled methods, whose arrays hold a task's state.

    The field `sensors` is the number of bits that `observe` returns (default 0), and `actuators` is 2 (default), or 3
    with the hook. A task may implement `hear` and `ReferencePolicy` and, for rendering, `leds()`, which
    returns a colour name per robot, and `tints()`, which returns floor bounds by colour name. The arrays are reset
    whenever the robots are placed, and otherwise persist between epochs.
    """

    @mark_optional
    def begin(self, robot: Record, placed: bool) -> None:
        """Start an epoch for `robot`. `placed` is false if `robot` kept its pose from the previous epoch."""

    @mark_optional
    def observe(self, robot: Record) -> int:
        """Return the task's input bits for `robot`, whose readings include sensor faults."""
        return 0

    @mark_optional
    def update_inputs(self, robot: Record) -> None:
        """Write the fields of `robot` that the task's `real_inputs` name. The readings include sensor faults."""

    @mark_optional
    def reward(self, robot: Record) -> tuple[float, float]:
        """Apply the command of `robot` to the task's state, and return its movement reward and its bonus."""
        return 0.0, 0.0

    @mark_optional
    def reward_swarm(self, robots: np.ndarray, rewards: np.ndarray) -> None:
        """Write per-robot rewards to the zeroed array `rewards`, after all `robots` have moved and sensed."""

    @mark_optional
    def reward_epoch(self, robots: np.ndarray, rewards: np.ndarray) -> None:
        """Write per-robot rewards for `robots` to the zeroed array `rewards`, after the last step of an epoch."""

    @mark_optional
    def measure(self, robots: np.ndarray, values: np.ndarray) -> None:
        """Write the task's measures for `robots` to `values[robot, measure]`, at the end of an epoch."""


class FootbotTask(NamedTuple):
    """The definition of a foot-bot task, for a study's or an environment's `task` setting.

    Args:
        make: A function of the arena, the robot count and the settings that returns a named tuple with the task's
            methods. If `make` uses `random` or `numpy.random`, both are seeded and `make` is called per episode.
        arena: The default arena.
        least_score: The minimum score at which adaptation accepts a candidate.
        options: The task-specific settings that `make` reads, from `region` and `carrying_input`.
        sensors: The controller's default sensors, joined by +.
        measures: The names of the columns that `measure` writes.
        inputs: The names of the bits that `observe` returns.
        reads: The sensors that the task's methods read, joined by +, independently of the controller's sensors.
        real_inputs: The names of further controller inputs. Each is a field of the robot, which the task's methods set
            to a value from −1 to 1.
        real_outputs: The names of further controller outputs. Each is a field of the robot, with a value from 0 to 1.
        defaults: The task's defaults of other settings, such as `{"robots": 20, "signal_outputs": 1}`.

    Example:
        FootbotTask(make, arena="room", sensors="proximity+neighbors", measures=("spread",))
    """

    make: Callable[[Arena, int, Any], Any]
    arena: str = "square"
    least_score: float = -math.inf
    options: tuple[str, ...] = ("region", "carrying_input")
    sensors: str = ""
    measures: tuple[str, ...] = ()
    inputs: tuple[str, ...] = ()
    reads: str = "proximity+light+ground"
    real_inputs: tuple[str, ...] = ()
    real_outputs: tuple[str, ...] = ()
    defaults: dict[str, Any] = {}  # noqa: RUF012


def require_option(setting: str) -> ActiveIf:
    """Return a marker that activates a field only for tasks whose `options` include `setting`."""
    return ActiveIf(lambda settings: setting in settings.definition.options)

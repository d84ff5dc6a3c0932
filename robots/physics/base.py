"""The interface that both physics engines implement."""

from typing import NamedTuple, Protocol

import numpy as np

from brinkbot.robots.arena.model import Arena
from brinkbot.robots.model import RobotModel
from brinkbot.robots.phases import Phase


class PhysicsSetup(NamedTuple):
    """The arguments from which an engine is constructed."""

    model: RobotModel
    arena: Arena
    robots: np.ndarray  # [arena, robot]
    casts_proximity_rays: bool
    lamps: np.ndarray  # The lamps whose visibility is needed
    is_concurrent: bool  # Whether chunks may run concurrently, and so need separate scratch memory


class PhysicsEngine(Protocol):
    """An engine that moves robots and casts their rays, as phases. It keeps no state from one epoch to the next."""

    def list_reset_phases(self) -> list[Phase]:
        """Return the phases that reset the engine to the robots' poses. The first speeds then apply without delay."""

    def list_motion_phases(self, cylinders: np.ndarray) -> list[Phase]:
        """Return the phases that advance the robots, at their wheel speeds, and `cylinders` by one control step."""

    def list_ray_phases(self) -> list[Phase]:
        """Return the phases that set `clearance`, `visible_lamp_mask` and `distances`, without the cylinders."""

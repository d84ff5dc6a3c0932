"""The state of a batch of arenas."""

from typing import NamedTuple

import numpy as np

from brinkbot.robots.objects import OBJECT

# The leading columns of `SwarmState.measures`
COMMON_MEASURES = ("distance_covered", "contacts", "final_x", "final_y")


class SwarmState(NamedTuple):
    """The robots, the objects and the task state of independent arenas. Each array has a leading arena axis."""

    robots: np.ndarray  # [arena, robot]
    sensed_robots: np.ndarray  # Copies of `robots` with sensor faults applied, or `robots` itself without faults
    actions: np.ndarray  # [arena, robot, actuator]
    observations: np.ndarray  # [arena, robot, channel], with trailing padding channels
    measures: np.ndarray  # [arena, robot, measure]
    step_counts: np.ndarray  # [arena]: steps taken in the current epoch
    task_memory: np.ndarray  # [arena, word]: the objects, then the task's writeable arrays; see `TaskState`
    object_count: int

    @property
    def objects(self) -> np.ndarray:
        """The `OBJECT` records [arena, object]. They view `task_memory`, so a copy of that array includes them."""
        memory = self.task_memory
        shape, strides = (len(memory), self.object_count), (memory.strides[0], OBJECT.itemsize)
        return np.ndarray(shape, OBJECT, memory, strides=strides)

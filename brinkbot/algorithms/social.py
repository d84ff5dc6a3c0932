"""Social learning: robots in communication range exchange their candidates and scores."""

from typing import Any, ClassVar

import numpy as np

from brinkbot.algorithms.racing import Racing
from brinkbot.algorithms.search import Search
from brinkbot.controllers.base import ControllerKind
from brinkbot.core.errors import InputError
from brinkbot.core.validation import Fraction


class SocialRacing(Racing):
    """Racing in which each robot also receives its neighbours' evaluations. The settings are those of `Racing`.

    At the end of an epoch, each robot broadcasts the candidate that it ran, that candidate's statistics, and the new
    score. Delivery depends on the task's `reach` and `packet_loss`, and needs a clear line of sight.

    Example:
        brinkbot.run({"method": "social", "task": "foraging", "reach": [0.5, 3]})
    """

    retest_rate: Fraction = 0.45
    """Probability that an epoch re-evaluates the champion or the candidate with the highest mean."""

    uses_communication: ClassVar[bool] = True

    def validate_compatibility(self, controller_type: ControllerKind, task: Any) -> None:
        if not task.in_arena:
            raise InputError(f"method = 'social': task = {task.name!r} has no arena to communicate in; use 'racing'")

    def get_communication_links(self, search: Search) -> np.ndarray:
        """Return a row (receiver, sender) for each broadcast delivered in `search.task`, and a self-link per robot."""
        adjacency = search.task.world.hearing()
        np.fill_diagonal(adjacency, True)
        return np.column_stack(adjacency.nonzero())

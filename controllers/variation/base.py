"""The base class of variation operators, which online adaptation and evolution both use."""

from typing import Any

import numpy as np

from brinkbot.controllers.batch import Arrays, Controllers, select_rows
from brinkbot.core.config import Config, create_context_field
from brinkbot.core.errors import InputError
from brinkbot.core.rng import create_numpy_generator


class Variation(Config):
    """A variation operator. Subclass it as the `Mutation` of a user-defined `ControllerKind`, and define `change`.

    Example:
        class Mutation(brinkbot.Variation):
            rate: float = 0.1

            def change(self, controller, rng):
                controller.table[:] ^= rng.random(controller.table.shape) < self.rate
    """

    kind: Any = create_context_field()  # The `ControllerKind`

    def change(self, controller: Arrays, rng: np.random.Generator) -> None:
        """Mutate `controller` in place.

        Args:
            controller: one controller's named tuple of arrays.
            rng: a seeded NumPy `Generator`.
        """
        raise InputError(f"the Mutation of {self.kind.name}: should have a method 'change'")

    def vary(self, controllers: Controllers, rng_states: np.ndarray) -> None:
        """Modify each of `controllers` in place, using the corresponding row of `rng_states`."""
        for member, rng_state in enumerate(rng_states):
            self.change(select_rows(controllers.arrays, member), create_numpy_generator(rng_state))
        self.kind.validate_batch(controllers.arrays, controllers.arrays)

    def validate_compatibility(self, sample: Controllers) -> None:
        """Raise `InputError` if the operator cannot be applied to controllers with the type and shapes of `sample`."""

    def accepts(self, scores: np.ndarray, incumbent_scores: np.ndarray, rng_states: np.ndarray) -> np.ndarray | None:
        """Return a mask of the `scores` accepted over `incumbent_scores`, or `None` to use the method's rule."""
        return None

"""Creation of a cell's initial controllers."""

import dataclasses
from collections.abc import Sequence

from brinkbot.controllers.base import ControllerKind
from brinkbot.controllers.batch import Controllers
from brinkbot.controllers.start import InitialControllerSource
from brinkbot.controllers.variation.base import Variation


@dataclasses.dataclass(frozen=True)
class ControllerFactory:
    """A cell's controller type, its variation operators, and the source of its initial controllers."""

    controller_type: ControllerKind
    variations: tuple[Variation, ...] = ()
    start: InitialControllerSource | None = None  # None for random controllers

    def create(self, seed: int, replicate_index: int, indices: Sequence[int]) -> Controllers:
        """Return the initial controllers at `indices`, as a deterministic function of `seed` and `replicate_index`."""
        if self.start is None:
            return self.controller_type.create_controllers(seed, indices)
        return self.start.create_controllers(self.controller_type, seed, replicate_index, indices)


@dataclasses.dataclass(frozen=True)
class LazyInitialPopulation:
    """The first `count` controllers of `Search.create`. They are created in batches on evaluation, to bound memory."""

    count: int

    def __len__(self) -> int:
        return self.count

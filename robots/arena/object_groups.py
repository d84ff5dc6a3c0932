"""The entries of arena files that create objects: movable cylinders and items."""

from typing import Annotated, Self

from pydantic import model_validator

from brinkbot.core.validation import FrozenModel, require_integer, require_range
from brinkbot.robots.arena.areas import Coordinate, Height, Length, SamplingArea

MAX_OBJECT_COUNT = 10_000


class ObjectGroup(FrozenModel):
    """One round object at `center`, or `count` objects whose centres are sampled in `area` for each episode."""

    radius: Length
    center: tuple[Coordinate, Coordinate] | None = None
    area: SamplingArea | None = None
    count: Annotated[int, require_integer(1, MAX_OBJECT_COUNT)] = 1

    @model_validator(mode="after")
    def _validate_position(self) -> Self:
        if (self.center is None) == (self.area is None):
            raise ValueError("should have either a center or an area, and not both")
        if self.center and self.count > 1:
            raise ValueError(f"count = {self.count} needs an area instead of a center")
        return self

    @property
    def bounds(self) -> tuple[float, float, float, float]:
        """The tuple (left, right, bottom, top) of the initial centres."""
        if self.area:
            return self.area.bounds
        assert self.center
        x, y = self.center
        return x, x, y, y


class MovableCylinder(ObjectGroup):
    """Solid cylinders that slide when pushed with more than `friction` times their weight."""

    height: Height = 0.2
    mass: Annotated[float, require_range(0.001, 10_000)] = 1.0  # Kilograms
    friction: Annotated[float, require_range(0, 1000)] = 0.5  # The coefficient of Coulomb friction with the floor


class Item(ObjectGroup):
    """Massless discs that nothing collides with. A task collects, carries, drops and respawns them."""

    radius: Length = 0.05

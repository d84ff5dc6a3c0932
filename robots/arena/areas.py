"""The coordinate types and the rectangular areas of arena files."""

import math
import operator
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Field, TypeAdapter, model_validator

from brinkbot.core.validation import FrozenModel, require_range

MAX_COORDINATE = 500.0  # Metres. Up to this magnitude, single precision resolves 0.1 mm.
MAX_START_AREAS = 1000


def _validate_increasing_interval(interval: tuple[float, float]) -> tuple[float, float]:
    if interval[0] >= interval[1]:
        raise ValueError("should be [minimum, maximum], in increasing order")
    return interval


def _validate_non_decreasing_interval(interval: tuple[float, float]) -> tuple[float, float]:
    return interval if interval[0] == interval[1] else _validate_increasing_interval(interval)


def _to_interval(value: object) -> object:
    """Expand a scalar `value` to the interval (`value`, `value`)."""
    return value if isinstance(value, list | tuple) else (value, value)


Coordinate = Annotated[float, require_range(-MAX_COORDINATE, MAX_COORDINATE)]
Length = Annotated[float, require_range(0.001, 2 * MAX_COORDINATE)]
Height = Annotated[float, require_range(0.01, MAX_COORDINATE)]
CoordinateRange = Annotated[tuple[Coordinate, Coordinate], AfterValidator(_validate_increasing_interval)]
Angle = Annotated[float, require_range(-360, 360)]  # Degrees, counter-clockwise.
_SCALAR_OR_INTERVAL = BeforeValidator(_to_interval), AfterValidator(_validate_non_decreasing_interval)


class Area(FrozenModel):
    """An axis-aligned rectangle."""

    x: CoordinateRange
    y: CoordinateRange

    @property
    def bounds(self) -> tuple[float, float, float, float]:
        """The tuple (left, right, bottom, top)."""
        return (*self.x, *self.y)


class SamplingArea(Area):
    """A distribution of positions. Each of `x` and `y` is a uniform interval or a constant."""

    x: Annotated[tuple[Coordinate, Coordinate], *_SCALAR_OR_INTERVAL]
    y: Annotated[tuple[Coordinate, Coordinate], *_SCALAR_OR_INTERVAL]


class Start(SamplingArea):
    """The distribution of initial poses. Each of `x`, `y` and `heading` is a uniform interval or a constant."""

    heading: Annotated[tuple[Angle, Angle], *_SCALAR_OR_INTERVAL] = (-180.0, 180.0)
    # If not empty, robots start only in the connected regions that contain these points. Cell keys include the
    # serialized arena, so serialization omits the empty default.
    reachable_from: tuple[tuple[Coordinate, Coordinate], ...] = Field((), exclude_if=operator.not_)
    # If set, robots start only within this distance of the origin.
    max_distance: Length | None = Field(None, exclude_if=operator.not_)
    # Among several start areas, this area's relative number of robots. None is equivalent to 1.
    weight: Annotated[float, require_range(0.001, 1_000_000)] | None = Field(None, exclude_if=operator.not_)

    @property
    def nearest_point(self) -> tuple[float, float]:
        """The point (x, y) of the rectangle that is nearest to the origin."""
        x, y = (min(max(low, 0.0), high) for low, high in (self.x, self.y))
        return x, y

    @model_validator(mode="after")
    def _validate_max_distance(self) -> Self:
        x, y = self.nearest_point
        if self.max_distance and self.max_distance < (min_distance := math.sqrt(x * x + y * y)):
            raise ValueError(
                f"max_distance = {self.max_distance} is measured from the origin, and should be at least "
                f"{min_distance:g} to include a point of x and y"
            )
        return self


def _validate_start_areas(value: object) -> Start | tuple[Start, ...]:
    """Return the start area `value`, or a tuple if it lists several."""
    if not isinstance(value, list | tuple):
        return Start.model_validate(value)
    if not 1 <= len(value) <= MAX_START_AREAS:
        raise ValueError(f"should list from 1 to {MAX_START_AREAS:,} areas")
    areas = TypeAdapter(tuple[Start, ...]).validate_python(value)
    return areas if len(areas) > 1 else areas[0]


# The validator of a union would insert the name of a member type into the field path of each error.
StartAreas = Annotated[Start | tuple[Start, ...], BeforeValidator(_validate_start_areas)]

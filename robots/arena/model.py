"""The schema of arena files, and the conversion of arenas to arrays for compiled code."""

import math
import operator
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from brinkbot.core.portable_math import sincos
from brinkbot.core.validation import Fraction, FrozenModel, require_range
from brinkbot.robots.arena.areas import MAX_COORDINATE as MAX_COORDINATE
from brinkbot.robots.arena.areas import Angle, Area, Coordinate, Height, Length, Start, StartAreas
from brinkbot.robots.arena.floor_image import FloorImage
from brinkbot.robots.arena.object_groups import MAX_OBJECT_COUNT, Item, MovableCylinder, ObjectGroup
from brinkbot.robots.collision.geometry import OBSTACLE

DEFAULT_FLOOR_GREY = 0.5  # From 0 for black to 1 for white
_MAX_LAMP_COORDINATE = 1e6
PATCH = np.dtype([*OBSTACLE.descr[:-1], ("grey", np.float64)], align=True)
LAMP = np.dtype([(name, np.float64) for name in ("x", "y", "z", "intensity")], align=True)
_LampCoordinate = Annotated[float, require_range(-_MAX_LAMP_COORDINATE, _MAX_LAMP_COORDINATE)]


class Box(FrozenModel):
    """A rectangular obstacle."""

    center: tuple[Coordinate, Coordinate]
    size: tuple[Length, Length]
    rotation: Angle = 0.0
    height: Height = 0.2


class Cylinder(FrozenModel):
    """A circular obstacle."""

    center: tuple[Coordinate, Coordinate]
    radius: Length
    height: Height = 0.2


class Lamp(FrozenModel):
    """A point light source."""

    position: tuple[_LampCoordinate, _LampCoordinate, Annotated[float, require_range(0.1, _MAX_LAMP_COORDINATE)]]
    intensity: Annotated[float, require_range(0.001, 10 * _MAX_LAMP_COORDINATE)] = 10.0


class Patch(FrozenModel):
    """A disc or a rectangle that is painted on the floor."""

    center: tuple[Coordinate, Coordinate]
    grey: Fraction  # From 0 for black to 1 for white
    radius: Length | None = None
    size: tuple[Length, Length] | None = None
    rotation: Angle = 0.0

    @model_validator(mode="after")
    def _validate_shape(self) -> Self:
        if (self.radius is None) == (self.size is None):
            raise ValueError("should have either a radius or a size, and not both")
        return self


class Arena(FrozenModel):
    """A flat floor with its markings, obstacles, objects, lamps, named zones, and the areas in which robots start.

    The fields are the keys of an arena file; see docs/how-to/arena.md. Lengths are in metres.

    Args:
        start: the intervals of `x`, `y` and `heading` in which robots start. If `reachable_from` lists points (x, y),
            robots start only at positions that are reachable from at least one of them. With `max_distance`, they
            start only within that distance of the origin. A list of such areas divides the robots in proportion to
            each area's `weight`.
        boxes: obstacles, each with a `center`, `size`, `rotation` and `height`.
        cylinders: obstacles, each with a `center`, `radius` and `height`.
        lamps: light sources, each with a `position` and an `intensity`.
        zones: named rectangles that tasks read, each with intervals of `x` and `y`.
        floor: the floor's grey level, from 0 for black to 1 for white.
        patches: discs or rectangles, each with a `center`, a `grey`, and a `radius` or a `size`.
        movable_cylinders: objects that robots push, each with a `radius`, `height`, `mass` and floor `friction`, and
            either a `center`, or a `count` and the `area` in which they are scattered in each episode.
        items: objects that aren't solid, each with a `radius`, and a `center`, or a `count` and an `area`.
        floor_image: an image `file` that covers the intervals `x` and `y`, under the patches.

    Example:
        arena = brinkbot.Arena(start={"x": (-1, 1), "y": (-1, 1)}, cylinders=[{"center": (2, 0), "radius": 0.3}])
        minimum, maximum = arena.bounds()
    """

    start: StartAreas
    boxes: tuple[Box, ...] = Field((), max_length=5000)
    cylinders: tuple[Cylinder, ...] = Field((), max_length=5000)
    lamps: tuple[Lamp, ...] = Field((), max_length=32)
    zones: dict[str, Area] = Field(default_factory=dict)
    floor: Fraction = DEFAULT_FLOOR_GREY
    patches: tuple[Patch, ...] = Field((), max_length=5000)  # Later patches cover earlier ones.
    # Cell keys include the serialized arena, so serialization omits the defaults of the following fields.
    movable_cylinders: tuple[MovableCylinder, ...] = Field((), exclude_if=operator.not_)
    items: tuple[Item, ...] = Field((), exclude_if=operator.not_)
    floor_image: FloorImage | None = Field(None, exclude_if=operator.not_)

    @model_validator(mode="after")
    def _validate_objects(self) -> Self:
        if self.object_count > MAX_OBJECT_COUNT:
            raise ValueError(
                f"movable_cylinders and items total {self.object_count:,} objects; the maximum is {MAX_OBJECT_COUNT:,}"
            )
        return self

    @property
    def start_areas(self) -> tuple[Start, ...]:
        """The areas of `start`, which is either one area or a tuple of several."""
        return self.start if isinstance(self.start, tuple) else (self.start,)

    @property
    def object_groups(self) -> tuple[ObjectGroup, ...]:
        """The entries of `movable_cylinders`, then those of `items`."""
        return self.movable_cylinders + self.items

    @property
    def object_count(self) -> int:
        """The total number of movable cylinders and items."""
        return sum(group.count for group in self.object_groups)

    def __hash__(self) -> int:
        return hash((self.start, self.boxes, self.cylinders))

    def to_obstacle_array(self) -> np.ndarray:
        """Return the cylinders, then the boxes, as `OBSTACLE` records."""
        cylinders = [
            (*_to_shape_fields(cylinder.center, radius=cylinder.radius), cylinder.height) for cylinder in self.cylinders
        ]
        boxes = [(*_to_shape_fields(box.center, box.size, box.rotation), box.height) for box in self.boxes]
        return np.array(cylinders + boxes, OBSTACLE)

    def to_patch_array(self) -> np.ndarray:
        """Return the patches as `PATCH` records."""
        rows = [
            (*_to_shape_fields(patch.center, patch.size, patch.rotation, patch.radius), patch.grey)
            for patch in self.patches
        ]
        return np.array(rows, PATCH)

    def to_lamp_array(self) -> np.ndarray:
        """Return the lamps as `LAMP` records."""
        return np.array([(*lamp.position, lamp.intensity) for lamp in self.lamps], LAMP)

    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the minimum and maximum (x, y) of the bounding box of the obstacles, objects and start areas."""
        obstacles = self.to_obstacle_array()
        cos, sin = abs(obstacles["cos"]), abs(obstacles["sin"])
        half_extents = (
            obstacles["half_length"] * [cos, sin] + obstacles["half_width"] * [sin, cos] + obstacles["radius"]
        )
        centers = np.array([obstacles["x"], obstacles["y"]])
        areas = [
            np.add(np.reshape(group.bounds, (2, 2)), [-group.radius, group.radius]) for group in self.object_groups
        ]
        areas += [np.reshape(start.bounds, (2, 2)) for start in self.start_areas]
        corners = np.hstack([centers - half_extents, centers + half_extents, *areas])
        return corners.min(axis=1), corners.max(axis=1)


def _to_shape_fields(
    center: tuple[float, float],
    size: tuple[float, float] | None = None,
    rotation: float = 0.0,
    radius: float | None = None,
) -> tuple[float, ...]:
    """Convert `center`, `size`, `rotation` (degrees) and `radius` to the fields that `OBSTACLE` and `PATCH` share."""
    sin, cos = sincos(math.radians(rotation))
    length, width = size or (0.0, 0.0)
    return *center, cos, sin, length / 2, width / 2, radius or 0.0

"""Conversion of the foot-bots of an ARGoS 3 arena to start areas."""

import collections
import dataclasses
from itertools import islice
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np

from brinkbot.core.errors import InputError
from brinkbot.robots.arena.argos_distribution import ARGOS_ROBOT_MODEL, ArgosRng, Vector3
from brinkbot.robots.arena.argos_entities import (
    ZERO_VECTOR,
    generate_vectors,
    get_entity_count,
    get_entity_element,
    read_fixed_entity,
)
from brinkbot.robots.arena.argos_xml import parse_bounds, parse_floats, require_child
from brinkbot.robots.model import load_robot_model

_FULL_HEADING_RANGE = (-180.0, 180.0)


@dataclasses.dataclass
class _RobotGroup:
    """The foot-bots of one uniform rectangle, or all that have fixed positions."""

    count: int = 0
    heading_ranges: set[tuple[float, float]] = dataclasses.field(default_factory=set)
    points: list[Vector3] = dataclasses.field(default_factory=list)  # The fixed positions


def read_start_areas(arena: Element) -> list[dict[str, Any]]:
    """Return a start area for each uniform rectangle of foot-bots in `arena`, and one for all fixed positions."""
    groups: dict[tuple[Vector3, Vector3] | None, _RobotGroup] = collections.defaultdict(_RobotGroup)
    for element in arena:
        if get_entity_element(element).tag != "foot-bot":
            continue
        rectangle, points = None, []
        if element.tag != "distribute":
            robot = read_fixed_entity(element)
            points = [robot.position]
            heading_range = _normalize_heading_range(robot.orientation[0], robot.orientation[0])
        else:
            heading_range = _read_heading_range(require_child(element, "orientation"))
            position = require_child(element, "position")
            if position.get("method") == "uniform":
                rectangle = parse_bounds(position)
            elif position.get("method") == "gaussian":
                raise InputError(
                    "the foot-bots' <position> has method='gaussian'; choose from: uniform, constant, grid"
                )
            else:
                points = list(islice(generate_vectors(position, ArgosRng(0)), get_entity_count(element)))
        if rectangle or points:
            groups[rectangle].count += get_entity_count(element)
            groups[rectangle].heading_ranges.add(heading_range)
            groups[rectangle].points += points
    if not groups:
        raise InputError("<arena> contains no foot-bots, so it has no start area; add a uniform <distribute> of them")
    groups = {rectangle: group for rectangle, group in groups.items() if group.count} or groups
    return [
        _to_start_fields(rectangle, group) | ({"weight": group.count or 1} if len(groups) > 1 else {})
        for rectangle, group in groups.items()
    ]


def _to_start_fields(rectangle: tuple[Vector3, Vector3] | None, group: _RobotGroup) -> dict[str, Any]:
    """Return the start area of `group`: its `rectangle`, or the reachable part of its points' padded bounding box."""
    points = group.points
    corners = np.array(rectangle or points)
    margin = 2 * load_robot_model(ARGOS_ROBOT_MODEL).radius if len(points) > 1 else 0.0
    x_range, y_range, _ = np.column_stack([corners.min(axis=0) - margin, corners.max(axis=0) + margin]).tolist()
    heading_range = min(group.heading_ranges) if len(group.heading_ranges) == 1 else _FULL_HEADING_RANGE
    return {"x": x_range, "y": y_range, "heading": heading_range, "reachable_from": [point[:2] for point in points]}


def _read_heading_range(orientation: Element) -> tuple[float, float]:
    """Return the interval, in degrees, of the uniform distribution that is equivalent to `orientation`."""
    if orientation.get("method") == "uniform":
        minimum, maximum = parse_bounds(orientation)
        return _normalize_heading_range(minimum[0], maximum[0])
    if orientation.get("method") == "gaussian":
        std_dev = abs(parse_floats(orientation, "std_dev")[0])
        if std_dev >= 180:  # The wrapped normal distribution is then within 2% of uniform.
            return _FULL_HEADING_RANGE
        if std_dev > 0:
            raise InputError(
                f"the foot-bots' <orientation> has std_dev={orientation.get('std_dev')!r}; initial headings are "
                "uniform, so method='gaussian' requires a std_dev of 180 or more"
            )
    heading = next(generate_vectors(orientation, ArgosRng(0)), ZERO_VECTOR)[0]
    return _normalize_heading_range(heading, heading)


def _normalize_heading_range(low: float, high: float) -> tuple[float, float]:
    """Return the interval within ±360° that is equivalent to [`low`, `high`]."""
    if high - low >= 360:
        return _FULL_HEADING_RANGE
    revolutions = 0 if -360 <= low <= high <= 360 else low // 360 + 1
    return low - 360 * revolutions, high - 360 * revolutions

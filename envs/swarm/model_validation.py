"""Validation of a `SwarmConfig` against its robot model."""

from typing import Any

import numpy as np

from brinkbot.envs.swarm.sensor_names import RING_NAMES, parse_sensor_names
from brinkbot.envs.swarm.tasks import FootbotTask
from brinkbot.robots.arena.model import Box, Cylinder
from brinkbot.robots.model import MAX_SENSOR_COUNT
from brinkbot.robots.sensors.reference_model import SOURCE_SENSOR_COUNTS
from brinkbot.robots.sensors.registry import count_readings


def validate_model_limits(settings: Any) -> None:
    """Raise `ValueError` unless the robot model has the devices and the speed that `settings` need."""
    model = settings.robot_model
    for name in parse_sensor_names(settings.sensors):
        if not count_readings(model).get(name, 1):
            raise ValueError(f"sensors = {settings.sensors!r}: the robot model has no {name} sensors")
    if settings.definition.reads != FootbotTask._field_defaults["reads"]:  # The default only lists possibilities.
        for name in parse_sensor_names(settings.definition.reads):
            if not count_readings(model).get(name, 1):
                raise ValueError(f"robot_model: has no {name} sensors, which task = {settings.name!r} reads")
    if settings.needs_connectivity and not model.range_and_bearing:
        raise ValueError("robot_model: has no [range_and_bearing], which the method needs to communicate")
    if settings.signal_outputs and not model.range_and_bearing:
        raise ValueError(f"signal_outputs = {settings.signal_outputs}: the robot model has no [range_and_bearing]")
    has_reference_sensors = model.range_and_bearing and count_readings(model).items() >= SOURCE_SENSOR_COUNTS.items()
    if settings.has_reference_model and not has_reference_sensors:
        raise ValueError(
            f"observation = {settings.observation!r}: needs a robot_model with the e-puck's 8 proximity, 8 light and 3 "
            "ground sensors and [range_and_bearing]; for another robot, use 'raw'"
        )
    if settings.speed > model.max_speed:
        raise ValueError(f"speed = {settings.speed}: should be at most the robot model's max_speed = {model.max_speed}")
    obstacles: list[Box | Cylinder] = [*settings.arena.boxes, *settings.arena.cylinders]
    min_height = min((obstacle.height for obstacle in obstacles), default=np.inf)
    if "proximity" in settings.active_sensors and min_height <= model.ray_height:
        raise ValueError(
            f"arena: has an obstacle with height = {min_height}, expected more than the robot model's "
            f"proximity.height = {model.ray_height}, since the rays would pass over it"
        )


def validate_rings(settings: Any) -> None:
    """Raise `ValueError` unless `sectors` and the fault counts of `settings` fit the rings in use."""
    counts = {name: n for name, n in count_readings(settings.robot_model).items() if n and name in RING_NAMES}
    for sensor_count in [counts[name] for name in parse_sensor_names(settings.sensors) if name in counts]:
        if settings.sectors and sensor_count % settings.sectors:
            choices = ", ".join(str(count) for count in range(1, sensor_count + 1) if sensor_count % count == 0)
            raise ValueError(
                f"sectors = {settings.sectors}: should divide the {sensor_count} sensors of a ring; "
                f"choose from: {choices}"
            )
    sensor_count = min((counts[name] for name in settings.active_sensors if name in counts), default=MAX_SENSOR_COUNT)
    if sum(settings.fault_counts) > sensor_count:
        faults = [f"{name}_sensors = {count}" for name, count in settings.fault_counts._asdict().items() if count]
        raise ValueError(f"{', '.join(faults)}: a ring has only {sensor_count} sensors")

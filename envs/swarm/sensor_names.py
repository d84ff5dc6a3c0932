"""The names of sensors in settings, which are keys of `SENSOR_TYPES` or references to user code, joined by "+"."""

from pydantic.alias_generators import to_snake

from brinkbot.core.errors import InputError, format_suggestion
from brinkbot.plugins.registry import is_plugin_reference, split_joined_names
from brinkbot.robots.model import RobotModel
from brinkbot.robots.sensors.registry import SENSOR_TYPES, count_readings

RING_NAMES = [name for name, sensor_type in SENSOR_TYPES.items() if sensor_type.is_ring]


def parse_sensor_names(joined_names: object) -> list[str]:
    """Split `joined_names` at "+", and return the sensor names in input channel order, with users' sensors last."""
    parts = split_joined_names(joined_names)
    references = dict.fromkeys(filter(is_plugin_reference, parts))
    names = {name.lower() for name in parts if name not in references} - {"", "none"}
    if unknown_names := names - SENSOR_TYPES.keys():
        name = min(unknown_names)
        suggestion = format_suggestion(name, SENSOR_TYPES)
        raise InputError(f"{name!r} is not a sensor or FILE.py:Name; {suggestion}; join several with +")
    return [*(name for name in SENSOR_TYPES if name in names), *references]


def normalize_sensor_names(value: object) -> str:
    """Return the canonical form of `value`, the setting `sensors`."""
    if not isinstance(value, str):
        raise ValueError(f"should be names joined by +, from: {', '.join(SENSOR_TYPES)}")
    return "+".join(parse_sensor_names(value)) or "none"


def select_available_sensors(joined_names: str, model: RobotModel) -> list[str]:
    """Return the names in `joined_names`, except those of built-in sensor types that `model` lacks."""
    return [name for name in parse_sensor_names(joined_names) if count_readings(model).get(name, 1)]


def get_sensor_field_name(sensor_name: str) -> str:
    """Return the robot's field for `sensor_name`, such as "range_finder" for "sensors.py:RangeFinder"."""
    return to_snake(sensor_name.rpartition(":")[2].partition("#")[0].replace("-", "_"))

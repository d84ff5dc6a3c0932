"""Validation of a swarm task's definition and methods, independently of the settings."""

from typing import Any

from brinkbot.core.errors import InputError, format_suggestion
from brinkbot.envs.swarm.state import COMMON_MEASURES
from brinkbot.envs.swarm.tasks.base import MAX_TASK_BITS, TASK_METHODS, FootbotTask, SwarmTask
from brinkbot.plugins.compilation import validate_plugin

_INFO_KEYS = ("movement", "bonus", "score", "pose")  # An environment's `info` holds these and the measures.


def validate_definition(name: str, definition: FootbotTask) -> None:
    """Raise `InputError` if `definition`, the task `name`, has invalid names for its measures, inputs or outputs."""
    reserved_names = [*COMMON_MEASURES, *_INFO_KEYS]
    info_keys = [*definition.measures, *reserved_names]
    if isinstance(definition.measures, str) or len(set(info_keys)) < len(info_keys):
        raise InputError(
            f"{name}: `measures` should be a tuple of different names, other than {', '.join(reserved_names)}; "
            f"got {definition.measures!r}"
        )
    for field in ("real_inputs", "real_outputs"):
        names = getattr(definition, field)
        if not (isinstance(names, tuple | list) and all(isinstance(item, str) for item in names)):
            raise InputError(f"{name}: `{field}` should be a tuple of names; got {names!r}")


def validate_defaults(name: str, definition: FootbotTask, setting_names: list[str]) -> dict[str, Any]:
    """Return the `defaults` of `definition`, the task `name`. Raise `InputError` unless all are in `setting_names`."""
    defaults = definition.defaults
    if not isinstance(defaults, dict):
        raise InputError(f"{name}: `defaults` should be a dict, such as {{'robots': 20}}; got {defaults!r}")
    if unknown_names := defaults.keys() - set(setting_names):
        unknown_name = min(unknown_names, key=str)
        suggestion = format_suggestion(unknown_name, setting_names)
        raise InputError(f"{name}: {unknown_name!r} in `defaults` is not a task setting; {suggestion}")
    return defaults


def validate_task(task: Any, name: str, definition: FootbotTask) -> SwarmTask:
    """Validate `task`, which `make` of `definition`, the task `name`, returned. Return its form for compiled code."""
    description = f"the result of `make` in {name}"
    task = validate_plugin(task, description, (), TASK_METHODS, caller=definition)
    bit_count = getattr(task, "sensors", 0)
    actuator_count = getattr(task, "actuators", 2)
    if bit_count not in range(MAX_TASK_BITS + 1) or actuator_count not in (2, 3):
        raise InputError(
            f"{description}: should have at most {MAX_TASK_BITS} `sensors`, and 2 or 3 `actuators`; "
            f"got sensors = {bit_count!r}, actuators = {actuator_count!r}"
        )
    if not any(hasattr(task, method) for method in ("reward", "reward_swarm", "reward_epoch")):
        raise InputError(f"{description}: should have a method 'reward', 'reward_swarm' or 'reward_epoch'")
    if bool(bit_count) != hasattr(task, "observe"):
        raise InputError(
            f"{description}: should have both a method 'observe' and a positive number of `sensors`, or neither; "
            f"got sensors = {bit_count!r}"
        )
    if bool(definition.measures) != hasattr(task, "measure"):
        raise InputError(
            f"{name}: should have both `measures` and a method 'measure', or neither; "
            f"got measures = {definition.measures!r}"
        )
    if hasattr(task, "update_inputs") and not definition.real_inputs:
        raise InputError(f"{name}: has a method 'update_inputs', but no `real_inputs`; list their names there")
    return task

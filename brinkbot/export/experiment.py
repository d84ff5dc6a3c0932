"""Generation of an ARGoS experiment for a built-in foot-bot task. The scripts are Lua, and need no compilation."""

import json
import math
from collections.abc import Mapping
from importlib import resources
from typing import Any, cast
from xml.sax import saxutils

import jinja2
import numpy as np

from brinkbot.assets import ROBOT_MODELS
from brinkbot.controllers.export.lua import quote_string
from brinkbot.core.rng import create_rng_states
from brinkbot.envs.swarm.config import SwarmConfig
from brinkbot.envs.swarm.sensor_names import parse_sensor_names
from brinkbot.envs.swarm.tasks import SWARM_TASKS, aggregation, homing
from brinkbot.robots.arena.argos_distribution import ARGOS_ROBOT_MODEL
from brinkbot.robots.arena.model import Arena
from brinkbot.robots.arena.placement import sample_layouts
from brinkbot.robots.model import CONTROL_TIMESTEP, RobotModel, load_robot_model
from brinkbot.robots.objects import create_objects

FILE_NAMES = ("experiment.argos", "robot.lua", "tasks.lua", "settings.lua")
_UNSUPPORTED_SETTINGS = (
    "blind_sensors",
    "stuck_sensors",
    "random_sensors",
    "slow_wheels",
    "dead_wheels",
    "signal_outputs",
    "flip_rate",
)
_LUA_TASKS = ("obstacle-avoidance", "two-regions", "foraging", "phototaxis", "aggregation", "homing")
_LUA_SENSORS = ("proximity", "light", "ground", "neighbors", "none")
_LUA_SETTINGS = ("robots", "steps", "observation", "sectors", "threshold", "reach", "action", "speed")
# ARGoS has one friction force for all cylinders, and no items. The Lua scripts can't read an image.
_UNSUPPORTED_ARENA_KEYS = ("movable_cylinders", "items", "floor_image")
_MAX_GRID_SIZE = 64  # Cells per axis in the spatial index of ARGoS's range-and-bearing medium


def get_unsupported_reason(settings: Mapping[str, Any]) -> str:
    """Return the reason why a cell with `settings` can't be exported to ARGoS, or "" if export is supported."""
    if settings["task"] not in SWARM_TASKS:
        return f"task = {settings['task']!r} is not a built-in foot-bot task"
    unsupported = [f"{name} = {settings[name]}" for name in _UNSUPPORTED_SETTINGS if settings.get(name)]
    if settings["task"] not in _LUA_TASKS:
        unsupported = [f"task = {settings['task']!r}"]
    elif not set(settings.get("sensors", "none").split("+")) <= set(_LUA_SENSORS):
        unsupported.append(f"sensors = {settings['sensors']!r}")
    return f"{', '.join(unsupported)} can't be exported" if unsupported else ""


def get_unsupported_arena_reason(arena: Arena) -> str:
    """Return the reason why `arena` can't be exported to ARGoS, or "" if export is supported."""
    keys = [key for key in _UNSUPPORTED_ARENA_KEYS if getattr(arena, key)]
    return f"the arena's {' and '.join(keys)} can't be exported" if keys else ""


def get_unsupported_model_reason(model: RobotModel, label: object) -> str:
    """Return the reason why `model` can't be exported to ARGoS, or "" if it is the foot-bot.

    The message gives a built-in model's name, or else `label` if it is a string, or else the model's radius.
    """
    if model == load_robot_model(ARGOS_ROBOT_MODEL):
        return ""
    name = next((name for name in ROBOT_MODELS if load_robot_model(name) == model), label)
    subject = f"robot_model = {name!r}" if isinstance(name, str) else f"the robot_model with radius = {model.radius}"
    return f"{subject} can't be exported (the experiment supports only {ARGOS_ROBOT_MODEL!r})"


def render_files(task: SwarmConfig) -> dict[str, str]:
    """Return the contents of `FILE_NAMES` for `task`. The experiment loads `controller.lua` from its directory."""
    return {
        "experiment.argos": _render_experiment(task),
        "robot.lua": _read_resource("robot.lua"),
        "tasks.lua": _read_resource("tasks.lua"),
        "settings.lua": _render_settings(task),
    }


def _read_resource(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text("utf-8")


def _compute_world_bounds(task: SwarmConfig) -> tuple[np.ndarray, np.ndarray]:
    """Return the minimum and maximum (x, y, z) of a box around all entities and reachable positions of `task`."""
    arena = task.arena
    low, high = arena.bounds()
    max_distance = task.steps * CONTROL_TIMESTEP * task.robot_model.max_speed
    max_height = arena.to_obstacle_array()["height"].max(initial=0)
    lamp_positions = [lamp.position for lamp in arena.lamps]
    points = np.array([[*low - max_distance, 0], [*high + max_distance, max_height], *lamp_positions])
    return np.floor(points.min(axis=0)) - 1, np.ceil(points.max(axis=0)) + 1


def _render_experiment(task: SwarmConfig) -> str:
    arena = task.arena
    low, high = _compute_world_bounds(task)
    extra_keys = {"zones", "floor", "patches"}
    start_poses = []
    # A <distribute> samples one whole rectangle, so the poses for any other start are sampled here.
    if isinstance(arena.start, tuple) or arena.start.reachable_from or arena.start.weight or arena.start.max_distance:
        extra_keys.add("start")
        rng_states = create_rng_states(0, "pose", range(task.robots))[None]
        poses = sample_layouts(task.robot_model, arena, [0], create_objects(arena, 1), rng_states)[0]
        start_poses = [(x, y, math.degrees(heading)) for x, y, heading in poses.tolist()]
    extra_json = json.dumps(arena.model_dump(include=extra_keys, exclude_defaults=True))
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True, keep_trailing_newline=True)
    template = environment.from_string(_read_resource("experiment.argos"))
    duration = math.floor(task.steps * CONTROL_TIMESTEP) + 1  # The last step is scored one step later.
    return template.render(
        task=task,
        arena=arena,
        start_poses=start_poses,
        sensors=task.active_sensors,
        duration_seconds=duration,
        ticks_per_second=round(1 / CONTROL_TIMESTEP),
        size=high - low,
        center=(low + high) / 2,
        grid_size=[*np.minimum(high - low, _MAX_GRID_SIZE)[:2].astype(int), 1],
        extra_json=saxutils.escape(extra_json),
    )


def _render_settings(task: SwarmConfig) -> str:
    ground_sensors = task.robot_model.ground
    assert ground_sensors  # The model is the foot-bot.
    task_fields = cast(Any, task.create_task(1))._asdict()
    task_constants = {name: value for name, value in task_fields.items() if _is_numeric_constant(value)}
    settings = {
        "task": task.name,
        "sensors": parse_sensor_names(task.sensors),
        **{name: getattr(task, name) for name in _LUA_SETTINGS},
        "ground_sensors": ground_sensors.positions,
        "rules": task_constants | {"link": aggregation.CLUSTER_LINK_DISTANCE, "black": homing.MAX_HOME_GREY},
        "arena": task.arena.model_dump(include={"floor", "patches", "lamps"}, exclude_none=True),
    }
    lines = "".join(f"    {name} = {_to_lua_literal(value)},\n" for name, value in settings.items())
    return f"-- The experiment's settings, which robot.lua and tasks.lua read.\nreturn {{\n{lines}}}\n"


def _is_numeric_constant(value: object) -> bool:
    """Return whether `value` is a number, or a plain tuple of such constants."""
    return all(map(_is_numeric_constant, value)) if type(value) is tuple else isinstance(value, int | float)


def _to_lua_literal(value: Any) -> str:
    if value is None:
        return "nil"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{name} = {_to_lua_literal(item)}" for name, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "{" + ", ".join(map(_to_lua_literal, value)) + "}"
    return quote_string(value) if isinstance(value, str) else json.dumps(value)

"""The registry that resolves a study's `task` setting to a task configuration."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator

from brinkbot.core.errors import InputError
from brinkbot.envs.base import TaskConfig
from brinkbot.envs.episodic.task_config import EpisodicTaskConfig
from brinkbot.envs.episodic.tasks import EPISODIC_TASKS
from brinkbot.envs.episodic.tasks.base import TrialTask
from brinkbot.envs.gym.task_config import GYM_PREFIX, GymTaskConfig, load_gym_task
from brinkbot.envs.parameters import resolve_parameters
from brinkbot.envs.swarm.task_config import SwarmTaskConfig
from brinkbot.envs.swarm.tasks import SWARM_TASKS, FootbotTask
from brinkbot.plugins.registry import PluginRegistry, require_choice_or_plugin

BUILT_IN_TASKS: dict[str, FootbotTask | TrialTask] = {**SWARM_TASKS, **EPISODIC_TASKS}
_CONFIG_TYPE_BY_TASK_CLASS: dict[type, type[TaskConfig]] = {FootbotTask: SwarmTaskConfig, TrialTask: EpisodicTaskConfig}
TASK_CONFIG_TYPES: tuple[type[TaskConfig], ...] = (*_CONFIG_TYPE_BY_TASK_CLASS.values(), GymTaskConfig)
_validate_built_in_or_plugin: Any = require_choice_or_plugin(BUILT_IN_TASKS).func


def _normalize_task_name(value: object) -> str:
    name = str(value).strip()
    if name.lower().startswith(GYM_PREFIX):
        return GYM_PREFIX + name[len(GYM_PREFIX) :]  # Gymnasium ids are case-sensitive.
    return _validate_built_in_or_plugin(value)


TaskName = Annotated[str, BeforeValidator(_normalize_task_name)]


def create_task_config(
    name: str, raw_settings: Mapping[str, Any], sources: PluginRegistry, **context: Any
) -> TaskConfig:
    """Return the configuration of task `name`, from the entries of `raw_settings` that the task declares.

    `sources` resolves user-defined tasks, and `context` holds the values of context fields.
    """
    if name.startswith(GYM_PREFIX):
        return GymTaskConfig.from_settings(
            raw_settings, name=name, definition=sources.get_or_create_plugin(name, load_gym_task), **context
        )
    context |= resolve_parameters(BUILT_IN_TASKS.get(name) or sources[name], raw_settings)
    task_class = type(context["definition"])
    if task_class not in _CONFIG_TYPE_BY_TASK_CLASS:
        subject = "its create_task should return" if "parameters" in context else "should be"
        raise InputError(
            f"task = {name!r}: {subject} a brinkbot.FootbotTask or a brinkbot.TrialTask, got {task_class.__name__}"
        )
    plugins = sources.get_joined_plugins(raw_settings.get("sensors"))
    return _CONFIG_TYPE_BY_TASK_CLASS[task_class].from_settings(raw_settings, name=name, plugins=plugins, **context)

"""Migration of manifests from earlier formats."""

import functools
from typing import Any

from brinkbot.controllers.registry import CONTROLLER_TYPES
from brinkbot.envs.registry import BUILT_IN_TASKS, create_task_config
from brinkbot.plugins.registry import PluginRegistry, is_plugin_reference, split_joined_names


def migrate_manifest(fields: dict[str, Any]) -> dict[str, Any]:
    """Return the parsed study.json `fields` in the current format, of which format 2 is a subset."""
    return _migrate_format_1(fields) if fields["format_version"] == 1 else fields


def _migrate_format_1(fields: dict[str, Any]) -> dict[str, Any]:
    """Convert `fields` from format 1, which had one table of settings for all cells and a `least_score` of −1."""
    cells, references = [], []
    for cell in fields["cells"]:
        settings = _get_task_defaults(cell["labels"]["task"]) | fields["settings"] | cell["labels"]
        other_controller_settings = [
            name
            for controller_type in CONTROLLER_TYPES.values()
            if controller_type is not CONTROLLER_TYPES[settings["controller"]]
            for name in controller_type.get_setting_names()
        ]
        inactive_names = {"arena", "files", *(["action"] if cell["arena"] is not None else [])}
        inactive_names |= set(other_controller_settings) - set(
            CONTROLLER_TYPES[settings["controller"]].get_setting_names()
        )
        references += [
            part
            for value in settings.values()
            for part in (value, *split_joined_names(value))
            if is_plugin_reference(part)
        ]
        cells.append(
            cell
            | {"settings": {name: settings[name] for name in settings if name not in inactive_names}, "least_score": -1}
        )
    stored_references = [reference for reference in references if reference.rpartition(":")[0] in fields["files"]]
    return fields | {"cells": cells, "fingerprints": dict.fromkeys(stored_references, "")}


@functools.cache
def _get_task_defaults(task: str) -> dict[str, Any]:
    """Return the default settings of `task` that format 1 did not store."""
    settings = create_task_config(task, {}, PluginRegistry()).get_settings() if task in BUILT_IN_TASKS else {}
    return {name: settings[name] for name in ("sensors", "trials") if name in settings}

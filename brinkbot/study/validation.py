"""Validation of the settings that no cell consumes: unknown names, and the values of inactive settings."""

import contextlib
import difflib
import functools
from collections.abc import Mapping
from typing import Any

from pydantic import create_model
from pydantic.fields import FieldInfo

from brinkbot.core.errors import InputError, format_suggestion
from brinkbot.core.validation import validate_model
from brinkbot.experiments.base import ExperimentConfig
from brinkbot.experiments.cell import Cell
from brinkbot.experiments.cell_builder import EXPERIMENT_TYPES, list_built_in_configs
from brinkbot.study.changes import ChangeSchedule
from brinkbot.study.grid import create_grid
from brinkbot.study.values import RESOURCE_SETTINGS, ResourceResolver


def validate_setting_names(
    settings: Mapping[str, Any],
    experiment_type: type[ExperimentConfig],
    schedule: ChangeSchedule,
    resolver: ResourceResolver,
) -> None:
    """Raise `InputError` for the first name in `settings` that no component of `experiment_type` or plugin declares."""
    declared_names = ["kind", "changes", *_get_built_in_fields(experiment_type), *resolver.list_plugin_settings()]
    choices = list(dict.fromkeys(declared_names))
    unknown_names = [name for name in settings if name not in choices]
    if not unknown_names:
        return
    unknown_name = unknown_names[0]
    for type_name, other_type in EXPERIMENT_TYPES.items():
        if unknown_name in _get_built_in_fields(other_type):
            raise InputError(f"{unknown_name!r} is a setting only for kind = {type_name!r}")
    # Suggest only the settings that apply to these cells, unless the misspelling makes the cells invalid.
    with contextlib.suppress(InputError):
        grid = create_grid({name: value for name, value in settings.items() if name in choices}, schedule, resolver)
        active_names = {"changes"}.union(*map(_get_active_names, grid.values()))
        choices = [name for name in choices if name in active_names]
    suggestion = format_suggestion(_find_nearest_setting(unknown_name, choices), choices)
    raise InputError(f"{unknown_name!r} is not a setting; {suggestion}")


def validate_inactive_setting(name: str, value: Any, experiment_type: type[ExperimentConfig]) -> None:
    """Raise `InputError` if `value` is invalid for the inactive built-in setting `name` of `experiment_type`."""
    field = _get_built_in_fields(experiment_type).get(name)
    if field is not None and name not in RESOURCE_SETTINGS:
        definitions: dict[str, Any] = {name: (field.annotation, field)}
        validate_model(create_model("InactiveSetting", **definitions), {name: value})


@functools.cache
def _get_built_in_fields(experiment_type: type[ExperimentConfig]) -> dict[str, FieldInfo]:
    """Return the field of each built-in setting of `experiment_type`, from the first class that declares it."""
    fields: dict[str, FieldInfo] = {}
    for config_class in list_built_in_configs(experiment_type):
        for name in config_class.get_setting_names():
            fields.setdefault(name, config_class.model_fields[name])
    return fields


def _get_active_names(cell: Cell) -> set[str]:
    """Return the names of the settings that apply to `cell`, including settings whose value is None."""
    components = cell.components
    configs = (
        cell.experiment,
        components.method,
        components.sampler.config,
        *(phase.task for phase in components.phases),
    )
    return set(cell.settings).union(*(config.get_settings() for config in configs))


def _find_nearest_setting(name: object, candidates: list[str]) -> str:
    """Return the closest match to `name` in `candidates`. Fall back to an equal suffix ("_rate"), then to `name`."""
    name = str(name).lower()
    same_suffix = [candidate for candidate in candidates if candidate.endswith("_" + name.rpartition("_")[2])]
    matches = difflib.get_close_matches(name, candidates) or difflib.get_close_matches(name, same_suffix, cutoff=0)
    return matches[0] if matches else name

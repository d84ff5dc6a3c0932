"""Parsing of a study's `[[changes]]` tables, whose list values are grid axes."""

import collections
import itertools
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from brinkbot.core.errors import InputError
from brinkbot.storage.manifest import MAX_CELLS
from brinkbot.study.values import ResourceResolver, normalize_value

Change = dict[str, Any]

_STEP_SETTINGS = ("epoch", "generation")


class _ChangeSettingKey(NamedTuple):
    """The position of a setting in a list of changes."""

    change_index: int
    name: str


class ChangeSchedule:
    """A study's scheduled changes, and the grid axes that they define.

    `raw_changes` is a list of tables, in which each list value is an axis. Alternatively, `raw_changes` is a list of
    such lists, which together form the single axis `changes`.

    Attributes:
        axes: the values of each axis, by name. An axis has the name of its setting, with the one-based number of the
            change as a suffix if that name is ambiguous or is in `reserved_names`.
        serialized_changes: the changes in the form that the study's stored settings have.
    """

    def __init__(self, raw_changes: Any, reserved_names: list[str], resolver: ResourceResolver) -> None:
        raw_changes = [raw_changes] if isinstance(raw_changes, Mapping) else raw_changes or []
        has_alternatives = (
            isinstance(raw_changes, list | tuple)
            and raw_changes
            and all(isinstance(item, list | tuple) for item in raw_changes)
        )
        self._resolver = resolver
        self._alternatives = list(map(self._parse_changes, raw_changes if has_alternatives else [raw_changes]))
        serialized = [list(map(resolver.serialize_change, changes)) for changes in self._alternatives]
        self.serialized_changes: list[Any] = serialized if has_alternatives else serialized[0]
        self._changes_by_label: dict[str, list[Change]] = {}
        self._axis_names: dict[_ChangeSettingKey, str] = {}
        self.axes = self._create_alternatives_axis() if has_alternatives else self._create_setting_axes(reserved_names)

    def get_changes(self, coordinates: Mapping[str, Any]) -> list[Change]:
        """Return the resolved changes of the cell whose value on each axis is in `coordinates`."""
        if self._changes_by_label:
            changes = self._changes_by_label[coordinates["changes"]]
        else:
            values = {key: coordinates[axis] for key, axis in self._axis_names.items()}
            changes = _substitute_values(self._alternatives[0], values)
        return list(map(self._resolver.resolve_settings, changes))

    def _parse_changes(self, changes: Any) -> list[Change]:
        """Validate that `changes` is a list of tables, and load the resources that their values reference."""
        if not (isinstance(changes, list | tuple) and all(isinstance(change, Mapping) for change in changes)):
            raise InputError(
                f"changes = {changes!r:.80}: should be tables, as in [[changes]] with epoch = 201 below it"
            )
        return [
            {
                name: self._resolver.load_values(name, normalize_value(name, value), parent_name="changes")
                for name, value in change.items()
            }
            for change in changes
        ]

    def _create_setting_axes(self, reserved_names: list[str]) -> dict[str, list[Any]]:
        """Return one axis per list-valued setting of the changes, with names that avoid `reserved_names`."""
        list_values = _find_list_values(self._alternatives[0])
        name_counts = collections.Counter(
            [*reserved_names, "task", *_STEP_SETTINGS, *(key.name for key in list_values)]
        )
        self._axis_names = {
            key: key.name if name_counts[key.name] == 1 else f"{key.name}_{key.change_index + 1}" for key in list_values
        }
        return {self._axis_names[key]: values for key, values in list_values.items()}

    def _create_alternatives_axis(self) -> dict[str, list[Any]]:
        """Return the axis `changes`, with one label per alternative and combination of its list values."""
        schedules: list[list[Change]] = []
        for changes in self._alternatives:
            list_values = _find_list_values(changes)
            for key, values in list_values.items():
                if not values:
                    raise InputError(f"changes: {key.name} = []: should list at least one value")
            cell_count = len(schedules) + math.prod(map(len, list_values.values()))
            if cell_count > MAX_CELLS:
                raise InputError(
                    f"changes: its lists give at least {cell_count:,} cells; expected at most {MAX_CELLS:,}"
                )
            for combination in itertools.product(*list_values.values()):
                schedules.append(_substitute_values(changes, dict(zip(list_values, combination, strict=True))))
        steps = {change.get("epoch", change.get("generation")) for changes in schedules for change in changes}
        labels = [_format_label(changes, include_steps=len(steps) > 1) for changes in schedules]
        self._changes_by_label = dict(zip(labels, schedules, strict=True))
        return {"changes": labels}


def _find_list_values(changes: list[Change]) -> dict[_ChangeSettingKey, list[Any]]:
    """Return the list-valued settings of `changes`."""
    return {
        _ChangeSettingKey(index, name): value
        for index, change in enumerate(changes)
        for name, value in change.items()
        if isinstance(value, list)
    }


def _substitute_values(changes: list[Change], values: Mapping[_ChangeSettingKey, Any]) -> list[Change]:
    """Return a copy of `changes` in which the settings in `values` are replaced."""
    return [
        {name: values.get(_ChangeSettingKey(index, name), value) for name, value in change.items()}
        for index, change in enumerate(changes)
    ]


def _format_label(changes: list[Change], *, include_steps: bool) -> str:
    """Return the axis label of `changes`. Include epochs or generations only if `include_steps` is set."""
    items = [
        f"{name} {value}"
        for change in changes
        for name, value in change.items()
        if include_steps or name not in _STEP_SETTINGS
    ]
    return ", ".join(items) or "no change"

"""The conditions of a `[randomize]` table. A condition selects one value of each randomized setting."""

import dataclasses
import itertools
import math
from collections.abc import Mapping
from typing import Any

from brinkbot.core.rng import derive_seed

MAX_ENUMERATED_CONDITIONS = 64  # A larger product of the lists is sampled.

Condition = tuple[int, ...]  # An index into the values of each setting


def create_named_asset(name: str, fields: Mapping[str, Any]) -> dict[str, Any]:
    """Return the JSON form of a user's arena or robot model with `name` and `fields`, which needs no file."""
    return {"name": name, "fields": dict(fields)}


def is_named_asset(value: Any) -> bool:
    """Return whether `value` has the form that `create_named_asset` returns."""
    return isinstance(value, Mapping) and value.keys() == {"name", "fields"}


def get_setting_value(value: Any) -> Any:
    """Return the entry `value` of a `[randomize]` list in the form that a task's configuration accepts."""
    return value["fields"] if is_named_asset(value) else value


def get_value_label(value: Any) -> str | int | float:
    """Return the scalar that represents the entry `value` of a `[randomize]` list in tables and messages."""
    if is_named_asset(value):
        return str(value["name"])
    return value if isinstance(value, str | int | float) else str(value)


def format_condition_labels(labels: Mapping[str, Any]) -> str:
    """Return `labels`, the values of some settings by name, as one line."""
    return ", ".join(f"{name} = {label}" for name, label in labels.items())


@dataclasses.dataclass(frozen=True)
class ConditionSpace:
    """The Cartesian product of the lists in `values`. No method's cost is proportional to a large product's size."""

    values: Mapping[str, list[Any]]

    @property
    def first_condition(self) -> Condition:
        return (0,) * len(self.values)

    def get_settings(self, condition: Condition) -> dict[str, Any]:
        """Return the value of each setting in `condition`."""
        return {name: get_setting_value(value) for name, value in self._select_values(condition).items()}

    def get_labels(self, condition: Condition) -> dict[str, Any]:
        """Return the label of each setting's value in `condition`."""
        return {name: get_value_label(value) for name, value in self._select_values(condition).items()}

    def format_condition(self, condition: Condition) -> str:
        return format_condition_labels(self.get_labels(condition))

    def draw_condition(self, seed: int) -> Condition:
        """Return the condition of the episode with `seed`. The settings are uniform and independent."""
        return tuple(derive_seed(seed, "randomize", name) % len(values) for name, values in self.values.items())

    def list_test_conditions(self) -> list[Condition]:
        """Return all conditions or, of more than `MAX_ENUMERATED_CONDITIONS`, a fixed Latin hypercube sample."""
        value_counts = [len(values) for values in self.values.values()]
        if math.prod(value_counts) <= MAX_ENUMERATED_CONDITIONS:
            return list(itertools.product(*map(range, value_counts)))
        rows = range(max(MAX_ENUMERATED_CONDITIONS, *value_counts))
        columns = [
            [row % len(values) for _, row in sorted((derive_seed(name, row), row) for row in rows)]
            for name, values in self.values.items()
        ]
        return sorted(set(zip(*columns, strict=True)))

    def list_validation_conditions(self) -> list[Condition]:
        """Return the conditions to validate before a run, by increasing distance from `first_condition`.

        They are the test conditions, and each value with the other settings at their first and at their maximum values.
        The maxima expose the limits that involve several settings, such as the number of robots that fit an arena.
        """
        max_condition = tuple(
            values.index(max(values)) if all(isinstance(value, int | float) for value in values) else 0
            for values in self.values.values()
        )
        conditions = {
            (*base[:position], index, *base[position + 1 :])
            for base in (self.first_condition, max_condition)
            for position, values in enumerate(self.values.values())
            for index in range(len(values))
        }
        conditions.update(self.list_test_conditions())
        return sorted(conditions, key=lambda condition: (len(condition) - condition.count(0), condition))

    def _select_values(self, condition: Condition) -> dict[str, Any]:
        return {name: values[index] for (name, values), index in zip(self.values.items(), condition, strict=True)}

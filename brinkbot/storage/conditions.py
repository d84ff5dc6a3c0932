"""Comparison of the `[randomize]` tables of two studies."""

from collections.abc import Mapping
from typing import Any

from brinkbot.envs.conditions import get_value_label


def describe_randomize_difference(old_settings: Mapping[str, Any], new_settings: Mapping[str, Any]) -> str | None:
    """Describe the first randomized setting that differs between `old_settings` and `new_settings`, if any."""
    tables = old_settings.get("randomize", {}), new_settings.get("randomize", {})
    for name in tables[0] | tables[1]:
        if tables[0].get(name) != tables[1].get(name):
            old_labels, new_labels = (list(map(get_value_label, table.get(name, ()))) for table in tables)
            if old_labels == new_labels:
                return f"a file in randomize.{name} that has changed since"
            return f"randomize.{name} = {old_labels}, not {new_labels}"
    return None

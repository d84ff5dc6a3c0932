"""The version of the simulation rules, and the cells whose results each version changed."""

import itertools
import operator
from collections.abc import Callable, Mapping
from typing import Any

from brinkbot.plugins.registry import is_plugin_reference

Settings = Mapping[str, Any]


def list_phase_settings(cell_settings: Settings) -> list[Settings]:
    """Return the settings of each phase: `cell_settings`, then the result of applying each of its `changes`.

    They are followed by a copy of each phase for each value in `randomize`.
    """
    phases = list(itertools.accumulate(cell_settings.get("changes", ()), operator.or_, initial=cell_settings))
    randomized = cell_settings.get("randomize", {})
    return phases + [{**phase, name: value} for phase in phases for name in randomized for value in randomized[name]]


def _is_changed_by_version_4(settings: Settings) -> bool:
    changed_names = {name for change in settings.get("changes", ()) for name in change}
    method = settings["method"]
    return (
        "physics" in settings  # A foot-bot task
        or settings["task"] == "noisy-foraging"
        or is_plugin_reference(settings["task"])  # Its state no longer persists between evaluations.
        or settings["controller"] == "neural-network"
        or method == "cma-es"
        or (method in ("racing", "social") and settings["half_life"] != 70)
        or (method == "map-elites" and bool(changed_names))
        or (settings.get("selection") == "roulette" and bool(changed_names & {"task", "trials"}))
    )


# For each version: whether its results differ from the previous version's, given the settings of one phase of a cell.
RESULT_CHANGES: dict[int, Callable[[Settings], bool]] = {
    2: lambda settings: True,
    3: lambda settings: settings.get("physics") == "pybullet",
    4: _is_changed_by_version_4,
}
RULES_VERSION = max(RESULT_CHANGES)


def have_results_changed(phase_settings: Settings, stored_version: int) -> bool:
    """Return whether the current rules may give different results for `phase_settings` than `stored_version`."""
    later_changes = (is_changed for version, is_changed in RESULT_CHANGES.items() if version > stored_version)
    return stored_version > RULES_VERSION or any(is_changed(phase_settings) for is_changed in later_changes)

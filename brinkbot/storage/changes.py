"""Scheduled changes of stored cells: the scoring window after the last change, and each cell's no-fault control."""

import collections
import json
from collections.abc import Sequence
from typing import Any

from brinkbot.storage.columns import STEP_COLUMNS
from brinkbot.storage.manifest import StoredCell


def get_reached_changes(cell: StoredCell) -> dict[int, dict[str, Any]]:
    """Return the settings that each change of `cell` modifies, by its first step, for the changes within its length."""
    reached = {}
    for change in cell.settings.get("changes", ()):
        settings = dict(change)
        if (first_step := settings.pop(STEP_COLUMNS[cell.settings["kind"]])) <= cell.length:
            reached[first_step] = settings
    return reached


def compute_window_starts(cells: Sequence[StoredCell]) -> dict[int, int]:
    """Map the index of each of `cells` to the epoch of the last change among the cells with its task and length.

    The window is shared, so that faulty cells and their controls are scored over the same epochs. A cell is omitted if
    no such cell reaches a change.
    """
    groups = [(cell.labels["task"], cell.length) for cell in cells]
    change_steps: dict[tuple[Any, int], list[int]] = collections.defaultdict(list)
    for group, cell in zip(groups, cells, strict=True):
        change_steps[group] += get_reached_changes(cell)
    return {index: max(change_steps[group]) for index, group in enumerate(groups) if change_steps[group]}


def find_control_indices(cells: Sequence[StoredCell], matched_axes: Sequence[str]) -> dict[int, int]:
    """Map the index of each cell that has a no-fault control to the control's index. A control maps to itself.

    Among cells that agree on `matched_axes` and differ in their changes, a control has only the common changes.
    """
    schedules = [get_reached_changes(cell) for cell in cells]
    modifications = [
        {json.dumps([step, *setting]) for step, settings in schedule.items() for setting in settings.items()}
        for schedule in schedules
    ]
    groups = collections.defaultdict(list)
    for index, cell in enumerate(cells):
        groups[tuple(cell.labels[axis] for axis in matched_axes)].append(index)
    controls: dict[int, int] = {}
    for indices in groups.values():
        shared = set.intersection(*(modifications[index] for index in indices))
        candidates = [index for index in indices if modifications[index] == shared]
        if 0 < len(candidates) < len(indices):
            # With `restart`, even a change that modifies nothing has an effect, so equal steps are preferred.
            by_steps = {tuple(schedules[index]): index for index in reversed(candidates)}
            controls |= {index: by_steps.get(tuple(schedules[index]), candidates[0]) for index in indices}
            controls |= {index: index for index in candidates}
    return controls

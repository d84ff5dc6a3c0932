"""Validation that each axis of a study's grid affects the simulation."""

import collections
import json
from collections.abc import Mapping
from typing import Any

from pydantic_core import to_jsonable_python

from brinkbot.core.errors import InputError
from brinkbot.experiments.cell import Cell
from brinkbot.storage.columns import FIRST_STEPS

Grid = Mapping[tuple[int, ...], Cell]  # The cells, by their index on each axis


def validate_axes(grid: Grid, axes: Mapping[str, list[Any]], study_axes: set[str], *, has_start: bool) -> None:
    """Raise `InputError` for an axis of `grid` that has no effect, or that varies a change that the cells never reach.

    `study_axes` names the entries of `axes` that are not inside a change. `has_start` is whether `start` is set.
    """
    signatures = {indices: _compute_signature(cell) for indices, cell in grid.items()}
    for axis_index, (axis, values) in enumerate(axes.items()):
        # A slice holds the cells that differ only on this axis, grouped by signature.
        slices: dict[Any, dict[str, list[Cell]]] = collections.defaultdict(lambda: collections.defaultdict(list))
        for indices, cell in grid.items():
            other_indices = indices[:axis_index] + indices[axis_index + 1 :]
            slices[other_indices][signatures[indices]].append(cell)
        for identical_cells in (cells for groups in slices.values() for cells in groups.values()):
            unreached_changes = {describe_unreached_change(cell) for cell in identical_cells} - {""}
            if unreached_changes and len({cell.key for cell in identical_cells}) > 1:
                raise InputError(
                    f"{axis} = {values}: gives identical cells, since {min(unreached_changes)}; "
                    "schedule the change earlier, or run for longer"
                )
        is_active = axis not in study_axes or values == [None] or any(has_setting(cell, axis) for cell in grid.values())
        has_effect = any(len(groups) > 1 for groups in slices.values())
        if not has_effect and (len(values) > 1 or not is_active):
            reason = ", since `start` determines it or it doesn't apply" if has_start else ""
            raise InputError(f"{axis} = {values}: changes nothing in any cell{reason}")


def has_setting(cell: Cell, name: str) -> bool:
    """Return whether the setting `name` applies to `cell`, initially or after a change."""
    return name in cell.settings or any(name in change for change in cell.settings.get("changes", ()))


def describe_unreached_change(cell: Cell) -> str:
    """Describe the first change that is scheduled after the end of `cell`, or return "" if no change is."""
    step_name = cell.experiment.step_name
    steps = [phase.first_step for phase in cell.components.phases if phase.first_step > cell.length]
    return f"the change at {step_name} {steps[0]} comes after {step_name}s = {cell.length}" if steps else ""


def _compute_signature(cell: Cell) -> str:
    """Return a string that is equal for `cell` and any other cell with the same conditions in every step."""
    first_step = FIRST_STEPS[cell.settings["kind"]]
    restarts = cell.settings.get("restart")
    settings_by_step = {
        max(phase.first_step, first_step): phase.get_settings()
        for phase in cell.components.phases
        if phase.first_step <= cell.length
    }
    phases: list[tuple[int, dict[str, Any]]] = []
    for step, settings in settings_by_step.items():
        if not phases or restarts or settings != phases[-1][1]:
            phases.append((step, settings))
    phase_settings = {"changes", "restart", *cell.components.phases[0].get_settings()}
    other_settings = {name: value for name, value in cell.settings.items() if name not in phase_settings}
    restart_steps = list(settings_by_step)[1:] if restarts else []
    return json.dumps([other_settings, phases, restart_steps], sort_keys=True, default=to_jsonable_python)

"""Expansion of a study's list-valued settings into the Cartesian product of labelled cells."""

import itertools
import math
from collections.abc import Mapping
from typing import Any

from brinkbot.core.errors import InputError
from brinkbot.experiments.base import MAX_REPLICATES
from brinkbot.experiments.cell import Cell
from brinkbot.experiments.cell_builder import create_cell
from brinkbot.storage.manifest import MAX_CELLS
from brinkbot.study.axes import Grid, validate_axes
from brinkbot.study.changes import ChangeSchedule
from brinkbot.study.values import RESOURCE_SETTINGS, ResourceResolver


def expand_grid(settings: dict[str, Any], schedule: ChangeSchedule, resolver: ResourceResolver) -> list[Cell]:
    """Return one labelled cell per combination of the axes of `settings` and `schedule`, and validate those axes."""
    axes = _get_axes(settings, schedule)
    grid = create_grid(settings, schedule, resolver)
    for axis_index, (axis, values) in enumerate(axes.items()):
        validated_values = {
            indices[axis_index]: cell.settings[axis]
            for indices, cell in grid.items()
            if axis in cell.settings and axis not in schedule.axes
        }
        labels = _create_axis_labels(axis, values, validated_values)
        for indices, cell in grid.items():
            cell.labels[axis] = labels[indices[axis_index]]
        if len(set(labels)) < len(labels):
            raise InputError(f"{axis} = {values}: should list each value once")
    validate_axes(grid, axes, axes.keys() - schedule.axes.keys(), has_start=bool(settings.get("start")))
    return list(grid.values())


def create_grid(settings: dict[str, Any], schedule: ChangeSchedule, resolver: ResourceResolver) -> Grid:
    """Return the cells of `settings` and `schedule` by their axis indices, without axis labels."""
    axes = _get_axes(settings, schedule)
    for axis, values in axes.items():
        if not values:
            raise InputError(f"{axis} = []: should list at least one value")
    cell_count = math.prod(map(len, axes.values()))
    if cell_count > MAX_CELLS:
        raise InputError(f"the axes {', '.join(axes)} give {cell_count:,} cells; expected at most {MAX_CELLS:,}")
    grid = {}
    replicate_count = 0
    for indices in itertools.product(*(range(len(values)) for values in axes.values())):
        coordinates = {axis: axes[axis][index] for axis, index in zip(axes, indices, strict=True)}
        cell_settings = settings | {axis: value for axis, value in coordinates.items() if axis not in schedule.axes}
        resolved_settings = resolver.resolve_settings(cell_settings) | {"changes": schedule.get_changes(coordinates)}
        grid[indices] = create_cell(resolved_settings, resolver.registry)
        replicate_count += grid[indices].replicates
        if replicate_count > MAX_REPLICATES:
            raise InputError(
                f"replicates: the first {len(grid):,} cells have {replicate_count:,} in total; expected at most "
                f"{MAX_REPLICATES:,} for all cells"
            )
    return grid


def _get_axes(settings: Mapping[str, Any], schedule: ChangeSchedule) -> dict[str, list[Any]]:
    """Return the values of each axis: the lists in `settings`, followed by the axes of `schedule`."""
    return {name: value for name, value in settings.items() if isinstance(value, list)} | schedule.axes


def _create_axis_labels(axis: str, values: list[Any], validated_values: Mapping[int, Any]) -> list[Any]:
    """Return a scalar label for each of `values` on `axis`.

    `validated_values` holds the canonical form of each value by index, such as "foraging" for "Foraging". Resources
    keep their names.
    """
    labels = [
        value if value is None or axis in RESOURCE_SETTINGS else validated_values.get(index, value)
        for index, value in enumerate(values)
    ]
    return [label if isinstance(label, str | int | float | None) else str(label) for label in labels]

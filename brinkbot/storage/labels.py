"""Filtering of cells by label, and dependent labels: settings that aren't grid axes, but differ between cells."""

import collections
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any

from pandas.api.types import is_list_like
from pydantic_core import to_jsonable_python

from brinkbot.core.errors import InputError, format_suggestion
from brinkbot.envs.conditions import get_value_label, is_named_asset
from brinkbot.storage.assets import Asset, get_asset_name
from brinkbot.storage.columns import get_reserved_label_names, get_unique_name
from brinkbot.storage.manifest import Manifest

# The grid labels already identify these settings. In combined results, the label `study` does.
_UNLABELLED_SETTINGS = ("task", "changes", "start", "replicates", "description")


def compute_dependent_labels(
    cell_settings: Sequence[Mapping[str, Any]],
    grid_labels: Sequence[Mapping[str, Any]],
    study_settings: Mapping[str, Any],
) -> list[dict[str, Any]]:
    """Return each cell's values of the `cell_settings` that differ between cells and are not in `grid_labels`.

    A cell to which such a setting does not apply has no label for it. If an axis has the setting's name, because it
    is within a change or has the value None, the dependent label gets the suffix "_default".
    """
    rows = []
    for settings, labels in zip(cell_settings, grid_labels, strict=True):
        labelled_axes = [
            axis for axis in labels if labels[axis] is not None and isinstance(study_settings.get(axis), list)
        ]
        excluded = {*_UNLABELLED_SETTINGS, *labelled_axes}
        rows.append(
            {
                name: convert_to_label(value)
                for name, value in settings.items()
                if name not in excluded and value is not None
            }
        )
    names = {name: get_unique_name(name, "_default", grid_labels[0]) for name in sorted(find_varying_names(rows))}
    return [{label: row[name] for name, label in names.items() if name in row} for row in rows]


def add_dependent_labels(manifest: Manifest, experiment_type: str) -> Manifest:
    """Return `manifest` with each cell's dependent labels appended to its axis labels.

    Earlier versions accepted an axis with the name of a result column. Such a label gets the suffix "_setting".
    """
    cell_settings = [cell.settings | manifest.get_assets(cell) for cell in manifest.cells]
    dependent_labels = compute_dependent_labels(
        cell_settings, [cell.labels for cell in manifest.cells], manifest.settings
    )
    reserved = get_reserved_label_names(experiment_type, has_changes="changes" in manifest.settings)
    cells = []
    for cell, labels in zip(manifest.cells, dependent_labels, strict=True):
        labels = {get_unique_name(name, "_setting", reserved): value for name, value in (cell.labels | labels).items()}
        cells.append(cell.model_copy(update={"labels": labels}))
    return manifest.model_copy(update={"cells": cells})


def filter_cells[Item](
    cells: list[Item],
    get_labels: Callable[[Item], Mapping[str, Any]],
    filters: Mapping[str, Any],
    axes: Collection[str],
    parameter_name: str,
    *,
    strict: bool = False,
) -> list[Item]:
    """Return the `cells` that match `filters`, which maps some of `axes` to a value or a list of values.

    Raise `InputError` for `parameter_name` if no cell matches or, with `strict`, if any value matches no cell.
    """
    for axis, selection in filters.items():
        if axis not in axes:
            raise InputError(f"{parameter_name}: {axis!r} is not an axis; {format_suggestion(axis, axes)}")
        values = list(selection) if is_list_like(selection) else [selection]
        cell_values = [get_labels(cell).get(axis) for cell in cells]
        cells = [cell for cell, value in zip(cells, cell_values, strict=True) if value in values]
        if not cells or (strict and any(value not in cell_values for value in values)):
            choices = ", ".join(dict.fromkeys(map(str, cell_values)))
            raise InputError(f"{parameter_name}: {axis} = {selection!r}: no such cell; choose from: {choices}")
    return cells


def find_varying_names(rows: Iterable[Mapping[str, Any]]) -> set[str]:
    """Return the keys that have more than one value among the `rows` that contain them."""
    values = collections.defaultdict(set)
    for row in rows:
        for name, value in row.items():
            values[name].add(value)
    return {name for name, distinct_values in values.items() if len(distinct_values) > 1}


def convert_to_label(value: Any) -> Any:
    """Return the setting `value` as a string or a number."""
    if isinstance(value, Asset):
        return get_asset_name(value)
    value = value if isinstance(value, str | int | float) else _abbreviate_assets(to_jsonable_python(value))
    return value if isinstance(value, str | int | float) else str(value)


def _abbreviate_assets(value: Any) -> Any:
    """Return the JSON `value`, such as a `[randomize]` table, with each arena or robot model replaced by its name."""
    if is_named_asset(value):
        return get_value_label(value)
    if isinstance(value, dict):
        return {name: _abbreviate_assets(item) for name, item in value.items()}
    return list(map(_abbreviate_assets, value)) if isinstance(value, list) else value

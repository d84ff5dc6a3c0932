"""Grouping, filtering and ranking of a study's finished cells, for any set of axes."""

import collections
import dataclasses
import functools
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

import brinkbot
from brinkbot.experiments.cell import format_labels
from brinkbot.storage.changes import get_reached_changes
from brinkbot.storage.columns import FIRST_STEPS, STUDY
from brinkbot.storage.labels import filter_cells, find_varying_names
from brinkbot.storage.manifest import StoredCell

CellFilters = Mapping[str, Any]  # The value or values to keep, by axis

_MAX_CURVE_POINTS = 80  # Per curve


@dataclasses.dataclass(frozen=True, eq=False)
class CellResults:
    """The labels and champions of a cell with at least one finished replicate."""

    results: brinkbot.Results
    labels: dict[str, Any]  # See `select_shown_labels`
    champions: pd.DataFrame

    @property
    def task(self) -> str:
        return str(self.labels["task"])

    @property
    def settings(self) -> dict[str, Any]:
        return self.manifest_entry.settings

    @property
    def manifest_entry(self) -> StoredCell:
        return self.results.get_stored_cell(self.champions.index[0])

    @property
    def least_score(self) -> float:
        return -math.inf if self.manifest_entry.least_score is None else self.manifest_entry.least_score

    @property
    def first_step(self) -> int:
        """The index of the first step: 1 for epochs, and 0 for generations."""
        return FIRST_STEPS[self.results.kind]

    @property
    def change_steps(self) -> list[int]:
        """The first epoch or generation of each change within the cell's length."""
        return list(get_reached_changes(self.manifest_entry))

    @property
    def table_labels(self) -> dict[str, Any]:
        """A value for each label column, with None for a setting that does not apply."""
        labels = self.manifest_entry.labels
        return {name: labels.get(name) for name in self.results.label_columns}

    @property
    def name(self) -> str:
        """The labels that distinguish this cell from the other cells of its task."""
        return format_labels({axis: value for axis, value in self.labels.items() if axis != "task"}) or "the only cell"

    def compute_replicate_means(self, column: str) -> np.ndarray:
        """Return each replicate's mean of `column`. A replicate's robots aren't independent samples."""
        return self.average_by_replicate(self.champions[column].to_numpy())

    def average_by_replicate(self, rows: np.ndarray) -> np.ndarray:
        """Return each replicate's mean of `rows`, an array with one row per champion."""
        return rows.reshape(self.champions["replicate"].nunique(), -1, *rows.shape[1:]).mean(axis=1)

    def compute_curves(
        self, name: str, transform: Callable[[np.ndarray], np.ndarray] = np.asarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the zero-based steps of the series `name`, and each replicate's mean of `transform(series)`.

        A long series is averaged in bins of increasing width. The last step is a separate bin.
        """
        steps, means = compute_binned_means(transform(self.results.series(name, self.champions.index)))
        return steps, self.average_by_replicate(means)


def compute_binned_means(series: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the zero-based centres of bins of increasing width, and the means of `series` [row, step] in them."""
    length = series.shape[1]
    bin_starts = np.unique((np.linspace(0, 1, _MAX_CURVE_POINTS) ** 2 * (length - 1)).astype(int))
    bin_starts = np.arange(length) if length <= _MAX_CURVE_POINTS else bin_starts
    widths = np.diff(bin_starts, append=length)
    return bin_starts + (widths - 1) / 2, np.add.reduceat(series, bin_starts, axis=1, dtype=float) / widths


@functools.lru_cache(maxsize=1)
def list_cells(results: brinkbot.Results) -> list[CellResults]:
    """Return the cells of `results` that have a finished replicate, in grid order."""
    if results.champions.empty:
        raise brinkbot.InputError(f"{results.source_name} contains no finished replicate yet")
    groups = results.champions.groupby(results.axes, observed=True, sort=False, dropna=False)
    labels_by_id = select_shown_labels(results)
    return [CellResults(results, labels_by_id[id(results.get_stored_cell(rows.index[0]))], rows) for _, rows in groups]


def select_shown_labels(results: brinkbot.Results) -> dict[int, dict[str, Any]]:
    """Return the labels that figures show for each cell in the manifest of `results`, by the cell's `id`.

    They are the axes, and the other labels that the task, the robot model and the study don't determine. In a
    combination of studies, an axis that doesn't apply to a cell is omitted.
    """
    is_combined = len(results.studies) > 1
    label_groups = collections.defaultdict(list)
    for cell in results.manifest.cells:
        label_groups[cell.labels["task"], cell.robot_model, is_combined and cell.labels[STUDY]].append(cell.labels)
    shown_names = {task: set(results.axes) for task in results.values("task")}
    for (task, *_), label_rows in label_groups.items():
        shown_names[task] |= find_varying_names(label_rows)
    return {
        id(cell): {
            name: value
            for name, value in cell.labels.items()
            if name in shown_names[cell.labels["task"]] and not (is_combined and value is None)
        }
        for cell in results.manifest.cells
    }


def get_control_cells(results: brinkbot.Results) -> dict[CellResults, CellResults]:
    """Map each finished cell of `results` to its finished no-fault control cell, if any. A control maps to itself."""
    cells_by_id = {id(cell.manifest_entry): cell for cell in list_cells(results)}
    stored_cells = results.manifest.cells
    pairs = ((id(stored_cells[index]), id(stored_cells[control])) for index, control in results.control_indices.items())
    return {cells_by_id[cell]: cells_by_id[control] for cell, control in pairs if {cell, control} <= cells_by_id.keys()}


def filter_results(results: brinkbot.Results, filters: CellFilters | None) -> brinkbot.Results:
    """Return a copy of `results` with only the cells that match `filters`. Each cell keeps its colour."""
    if filters is None:
        return results
    if not isinstance(filters, Mapping):
        raise brinkbot.InputError(f"cells = {filters!r}: should be a dict, such as {{'task': ['foraging']}}")
    stored_cells = results.manifest.cells
    cell_indices = filter_cells(
        results.list_started_cells(),
        lambda index: stored_cells[index].labels,
        filters,
        results.label_columns,
        "cells",
        strict=True,
    )
    return results.select_cells(cell_indices)


def group_cells(cells: Iterable[CellResults], axes: Iterable[str]) -> dict[str, list[CellResults]]:
    """Group `cells` by their values on `axes`. The keys are the formatted values."""
    axes = list(axes)
    groups = collections.defaultdict(list)
    for cell in cells:
        groups[format_labels({axis: cell.labels.get(axis) for axis in axes})].append(cell)
    return groups


def rank_cells_by_task(results: brinkbot.Results) -> dict[str, list[CellResults]]:
    """Return the cells of `results` by task, in descending order of the ranking metric `results.leading`."""
    return {
        task: sorted(cells, key=lambda cell: -cell.champions[results.leading].mean())
        for task, cells in group_cells(list_cells(results), ["task"]).items()
    }

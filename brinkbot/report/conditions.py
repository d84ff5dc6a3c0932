"""The champions' test scores under each condition of `[randomize]`."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

import brinkbot
from brinkbot.envs.conditions import get_value_label
from brinkbot.experiments.cell import format_labels
from brinkbot.report import layout, style
from brinkbot.report.cells import CellResults, list_cells
from brinkbot.report.layout import PanelGrid
from brinkbot.report.options import wrap_figure, wrap_table
from brinkbot.report.statistics import compute_confidence_interval

_SCORE_SERIES = "conditions.fresh_score"


@wrap_figure
def draw_condition_figure(results: brinkbot.Results) -> PanelGrid | None:
    """Champions' test scores for each value of each randomized setting, averaged over the tested conditions with it.

    Dots and lines are means and 95% intervals; ticks are single replicates.
    """
    if not (cells := _list_randomized_cells(results)):
        return None
    panels = [(cell, _compute_marginal_scores(cell)) for cell in cells[: layout.MAX_PANELS]]
    titles = [format_labels(cell.labels) for cell in cells]
    panel_grid = layout.create_panels(titles, columns=2, rows=[min(len(rows), style.MAX_ROWS) for _, rows in panels])
    first_axes_by_task: dict[str, Axes] = {}
    for axes, (cell, scores_by_value) in zip(panel_grid.axes, panels, strict=True):
        names, color = list(scores_by_value)[: style.MAX_ROWS], style.get_cell_color(cell)
        for row, name in enumerate(names):
            scores = scores_by_value[name]
            axes.plot(scores, np.full(len(scores), row), "|", color=color, alpha=0.5)
            style.draw_interval(axes, row, compute_confidence_interval(scores), color)
        if cell.task in first_axes_by_task:
            axes.sharex(first_axes_by_task[cell.task])
        first_axes_by_task.setdefault(cell.task, axes)
        panel_grid.set_row_labels(axes, names)
        axes.set_xlabel("test score")
        if len(names) < len(scores_by_value):
            axes.set_ylabel(f"the first {len(names)} of {len(scores_by_value):,} values")
        axes.grid(axis="x", alpha=0.3)
    return panel_grid


@wrap_table
def create_condition_table(results: brinkbot.Results) -> pd.DataFrame | None:
    """Champions' mean test scores under each tested condition, with 95% intervals over replicates."""
    tables = []
    for cell in _list_randomized_cells(results):
        mean, low, high = compute_confidence_interval(_read_replicate_scores(cell))
        columns = {"fresh_score": mean, "fresh_score_low": low, "fresh_score_high": high}
        tables.append(pd.DataFrame(cell.table_labels | {"condition": _read_labels(cell, "condition")} | columns))
    return pd.concat(tables, ignore_index=True).dropna(axis="columns", how="all") if tables else None


def _list_randomized_cells(results: brinkbot.Results) -> list[CellResults]:
    return [cell for cell in list_cells(results) if results.has_series(_SCORE_SERIES, cell.champions.index[0])]


def _read_replicate_scores(cell: CellResults) -> np.ndarray:
    """Return the test scores [replicate, condition] of `cell`."""
    return cell.average_by_replicate(cell.results.series(_SCORE_SERIES, cell.champions.index))


def _read_labels(cell: CellResults, column: str) -> list[object]:
    """Return `column` of the table "conditions" for one champion of `cell`. All champions have the same conditions."""
    return list(cell.results.read_stored_value(f"conditions.{column}", cell.champions.index[0]))


def _compute_marginal_scores(cell: CellResults) -> dict[str, np.ndarray]:
    """Return each replicate's mean score over the conditions of `cell` that have one value, by "setting = value"."""
    scores = _read_replicate_scores(cell)
    marginal_scores = {}
    for name, values in cell.settings["randomize"].items():
        if not cell.results.has_series(f"conditions.{name}", cell.champions.index[0]):
            continue  # The task of the final phase lacks this setting.
        condition_labels = np.array(_read_labels(cell, name))
        for label in map(get_value_label, values):
            marginal_scores[f"{name} = {label}"] = scores[:, condition_labels == label].mean(axis=1)
    return marginal_scores

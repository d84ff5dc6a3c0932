"""Figures and tables of the score loss after a scheduled change, and of the recovery from it."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

import brinkbot
from brinkbot.report import style
from brinkbot.report.cells import CellResults, get_control_cells, list_cells
from brinkbot.report.layout import PanelGrid
from brinkbot.report.options import require_experiment_type, wrap_figure, wrap_table
from brinkbot.report.statistics import compute_confidence_interval
from brinkbot.storage.columns import STEP_COLUMNS

_BIN_COUNT = 48  # Per curve
_WINDOWS_PER_PHASE = 10  # A window is a tenth of the steps between two changes.
_CONTROL_LINE: dict[str, Any] = {"linestyle": ":", "linewidth": 0.9}
_ONLINE_SCORE_SERIES = {"adaptation": "scores.score", "evolution": "scores.mean_score"}


@wrap_figure
def earned_figure(results: brinkbot.Results) -> PanelGrid | None:
    """The mean online score over time, with 95% intervals. Dashed lines mark the changes."""
    return _draw_change_curves(results, _ONLINE_SCORE_SERIES[results.kind], "online score")


@wrap_figure
@require_experiment_type("adaptation")
def incumbent_figure(results: brinkbot.Results) -> PanelGrid | None:
    """The mean of the incumbents' stored scores. It falls after a change only if the method updates old scores."""
    return _draw_change_curves(results, "scores.incumbent", "incumbent's score")


@wrap_table
def recovery_table(results: brinkbot.Results) -> pd.DataFrame | None:
    """The mean online score in the last 10% of a phase before each change, and the first and last 10% of the next.

    The loss is `before` − `after`, and the recovery is `end` − `after`, with 95% intervals.
    """
    rows = []
    for cell in list_cells(results):
        if not (change_steps := cell.change_steps):
            continue
        scores = cell.average_by_replicate(results.series(_ONLINE_SCORE_SERIES[results.kind], cell.champions.index))
        phases = np.split(scores, np.array(change_steps) - cell.first_step, axis=1)
        for change_step, previous_phase, next_phase in zip(change_steps, phases, phases[1:], strict=False):
            before = _compute_window_means(previous_phase, last=True)
            after = _compute_window_means(next_phase, last=False)
            end = _compute_window_means(next_phase, last=True)
            row = cell.table_labels | {
                "change_at": change_step,
                "before": before.mean(),
                "after": after.mean(),
                "end": end.mean(),
            }
            for name, values in (("loss", before - after), ("recovery", end - after)):
                row |= zip((name, f"{name}_low", f"{name}_high"), compute_confidence_interval(values), strict=True)
            rows.append(row)
    return pd.DataFrame(rows).dropna(axis="columns", how="all") if rows else None


def _compute_window_means(scores: np.ndarray, *, last: bool) -> np.ndarray:
    """Return each replicate's mean over the first or `last` window of `scores` [replicate, step]."""
    width = max(1, scores.shape[1] // _WINDOWS_PER_PHASE)
    window = scores[:, -width:] if last else scores[:, :width]
    return window.mean(axis=1) if window.size else np.full(len(scores), np.nan)


def _draw_change_curves(results: brinkbot.Results, series: str, label: str) -> PanelGrid | None:
    """Plot `series` of `results` with the y `label`, overlaying each cell's `restart` variant and no-fault control."""
    cells = [cell for cell in list_cells(results) if results.has_series(series, cell.champions.index[0])]
    if not any(cell.change_steps for cell in cells):
        return None
    has_restart_axis = "restart" in results.axes
    overlay_axis = "restart" if has_restart_axis else style.get_hue_axis(results)
    panel_axes = [axis for axis in results.axes if axis != overlay_axis]
    drawn_cells = set(cells)
    controls = {
        cell: control
        for cell, control in get_control_cells(results).items()
        if control in drawn_cells and any(cell.labels.get(axis) != control.labels.get(axis) for axis in panel_axes)
    }

    def draw_cell(axes: Axes, cell: CellResults) -> None:
        restart_color = style.GREY if cell.labels.get("restart") else style.BLUE
        color = restart_color if has_restart_axis else style.get_cell_color(cell)
        style.draw_curve(axes, cell, *_compute_binned_curves(cell, series), color)
        if cell in controls:
            steps, curves = _compute_binned_curves(controls[cell], series)
            axes.plot(steps, curves.mean(axis=0), color=color, **_CONTROL_LINE)

    panel_grid = style.draw_facets(cells, [overlay_axis], (STEP_COLUMNS[results.kind], label), draw_cell)
    restart_legend = {"no restart": {"color": style.BLUE}, "restart": {"color": style.GREY}}
    legend = restart_legend if has_restart_axis else style.create_hue_legend(results)
    return panel_grid.add_legend(
        legend | ({"no-fault control": _CONTROL_LINE} if controls else {}) | {"change": style.CHANGE_LINE}
    )


def _compute_binned_curves(cell: CellResults, series: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the bin centres, and the mean of `series` per replicate of `cell` and bin. No bin spans a change."""
    values = cell.results.series(series, cell.champions.index)
    scores = cell.average_by_replicate(np.where(np.isfinite(values), values, np.nan))
    length = values.shape[1]
    change_offsets = np.array(cell.change_steps, int) - cell.first_step
    starts = np.union1d(np.linspace(0, length, _BIN_COUNT, endpoint=False).astype(int), change_offsets)
    widths = np.diff(starts, append=length)
    return cell.first_step + starts + (widths - 1) / 2, np.add.reduceat(scores, starts, axis=1) / widths

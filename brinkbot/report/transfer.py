"""The champions' test scores under the study's settings and under those of `[transfer]`."""

import numpy as np
import pandas as pd

import brinkbot
from brinkbot.report import layout, style
from brinkbot.report.cells import CellResults, list_cells
from brinkbot.report.layout import PanelGrid
from brinkbot.report.options import wrap_figure, wrap_table
from brinkbot.report.statistics import compute_confidence_interval


@wrap_figure
def draw_transfer_figure(results: brinkbot.Results) -> PanelGrid | None:
    """Each champion's test score under the study's settings (dot) and under those of `transfer` (cross)."""
    if not (cells := _list_transfer_cells(results)):
        return None
    tasks = list(dict.fromkeys(cell.task for cell in cells))[: layout.MAX_PANELS]
    panels = [[cell for cell in cells if cell.task == task][: style.MAX_ROWS] for task in tasks]
    panel_grid = layout.create_panels(tasks, columns=2, rows=list(map(len, panels)))
    for axes, panel_cells in zip(panel_grid.axes, panels, strict=True):
        for row, cell in enumerate(panel_cells):
            scores, transfer_scores = _read_scores(cell)
            heights, color = row + np.linspace(-0.35, 0.35, len(scores) + 2)[1:-1], style.get_cell_color(cell)
            axes.hlines(heights, scores, transfer_scores, color, linewidth=1)
            axes.plot(scores, heights, "o", transfer_scores, heights, "x", color=color, markersize=4)
        panel_grid.set_row_labels(axes, [cell.name for cell in panel_cells])
        axes.axvline(0, color="grey", linewidth=0.5)  # A scale that includes 0 shows the relative drop.
        axes.set_xlabel("test score")
        axes.grid(axis="x", alpha=0.3)
    return panel_grid


@wrap_table
def create_transfer_table(results: brinkbot.Results) -> pd.DataFrame | None:
    """Mean test scores under the study's settings and under `transfer`, and the drop with its 95% interval."""
    rows = []
    for cell in _list_transfer_cells(results):
        scores, transfer_scores = _read_scores(cell)
        drop, low, high = compute_confidence_interval(scores - transfer_scores)
        means = {"fresh_score": scores.mean(), "transfer_score": transfer_scores.mean()}
        rows.append(cell.table_labels | means | {"drop": float(drop), "drop_low": float(low), "drop_high": float(high)})
    return pd.DataFrame(rows).dropna(axis="columns", how="all") if rows else None


def _list_transfer_cells(results: brinkbot.Results) -> list[CellResults]:
    return [cell for cell in list_cells(results) if "transfer" in cell.settings]


def _read_scores(cell: CellResults) -> np.ndarray:
    """Return the test scores and the transfer scores of the champions of `cell`, as two rows."""
    return cell.champions[["fresh_score", "transfer_score"]].to_numpy().T

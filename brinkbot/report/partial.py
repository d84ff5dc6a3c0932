"""The figure of unfinished replicates, which is the only part of a report that uses them."""

import collections
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

import brinkbot
from brinkbot.experiments.adaptation import compute_running_max_scores
from brinkbot.experiments.cell import format_labels
from brinkbot.report import layout, style
from brinkbot.report.cells import compute_binned_means, list_cells, select_shown_labels
from brinkbot.report.layout import PanelGrid
from brinkbot.report.options import wrap_figure
from brinkbot.report.tables import format_count
from brinkbot.storage.columns import FIRST_STEPS, STEP_COLUMNS
from brinkbot.storage.manifest import StoredCell

# By experiment type: the series, and the label of its axis
_SERIES = {"adaptation": ("scores.score", "best-so-far score"), "evolution": ("scores.max_score", "maximum score")}
_PARTIAL_LINE: dict[str, Any] = {"color": style.VERMILION, "linewidth": 0.7, "marker": "o", "markersize": 2.5}
_FINISHED_LINE: dict[str, Any] = {"color": style.GREY, "linewidth": 1.4}


@wrap_figure
def draw_partial_figure(results: brinkbot.Results) -> PanelGrid | None:
    """The partial curve of each unfinished replicate, up to the dot. No other figure, table or test includes them.

    In adaptation, a curve is the mean over the replicate's robots. Later steps are averaged in bins.
    """
    series_name, score_label = _SERIES[results.kind]
    curves_by_cell = collections.defaultdict(list)
    for curve in results.read_partial_curves(series_name):
        curves_by_cell[id(curve.cell)].append(curve)
    if not curves_by_cell:
        return None
    finished_cells = {} if results.champions.empty else {id(cell.manifest_entry): cell for cell in list_cells(results)}
    labels_by_id = select_shown_labels(results)
    titles = [
        f"{format_labels(labels_by_id[cell_id])}: {format_count(len(curves), 'partial curve')}"
        for cell_id, curves in curves_by_cell.items()
    ]
    panel_grid = layout.create_panels(titles)
    first_step = FIRST_STEPS[results.kind]
    for axes, (cell_id, curves) in zip(panel_grid.axes, curves_by_cell.items(), strict=False):
        transform = _get_transform(results.kind, curves[0].cell)
        if cell_id in finished_cells:
            steps, means = finished_cells[cell_id].compute_curves(series_name, transform)
            axes.plot(first_step + steps, means.mean(axis=0), **_FINISHED_LINE)
        for curve in curves:
            steps, means = compute_binned_means(transform(curve.values))
            axes.plot(first_step + steps, means.mean(axis=0), markevery=[-1], **_PARTIAL_LINE)
        axes.set(xlabel=f"{STEP_COLUMNS[results.kind]}, of {curves[0].cell.length:,}", ylabel=score_label)
        axes.locator_params("x", integer=True, nbins=5)
    has_finished = not finished_cells.keys().isdisjoint(curves_by_cell)
    legend = {"unfinished replicate": _PARTIAL_LINE}
    return panel_grid.add_legend(legend | ({"mean of finished replicates": _FINISHED_LINE} if has_finished else {}))


def _get_transform(experiment_type: str, cell: StoredCell) -> Callable[[np.ndarray], np.ndarray]:
    """Return the function from the stored series of `cell` to the plotted curves, for `experiment_type`."""
    if experiment_type == "evolution":
        return np.asarray
    least_score = -math.inf if cell.least_score is None else cell.least_score
    return functools.partial(compute_running_max_scores, least_score=least_score)

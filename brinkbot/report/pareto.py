"""Pareto fronts and their hypervolumes."""

import pandas as pd
from matplotlib.axes import Axes

import brinkbot
from brinkbot.algorithms.objectives import parse_objectives
from brinkbot.experiments.cell import format_labels
from brinkbot.report import layout, style
from brinkbot.report.cells import CellResults, list_cells
from brinkbot.report.layout import PanelGrid
from brinkbot.report.options import wrap_figure, wrap_table
from brinkbot.storage.evolution_results import FRONT_CONTROLLERS, get_objective_values


@wrap_figure
def draw_pareto_figure(results: brinkbot.Results) -> PanelGrid | None:
    """The final Pareto fronts, from the validation evaluations. Blue marks the replicate with the median hypervolume.

    With more than two objectives, the fronts are projected onto the first two. Cells with the same task and objectives
    have the same scales.
    """
    if not (cells := _select_cells_with_fronts(results)):
        return None
    hypervolumes = results.compute_hypervolumes()["hypervolume"]
    medians = [
        hypervolumes[cell.champions.index].sort_values(kind="stable").index[len(cell.champions) // 2] for cell in cells
    ]
    titles = [
        f"{format_labels(cell.labels)}: hypervolume {hypervolumes[median]:.4g}"
        for cell, median in zip(cells, medians, strict=True)
    ]
    panel_grid = layout.create_panels(titles, aspect=0.7)
    first_axes_by_group: dict[tuple[str, str], Axes] = {}
    for axes, cell, median in zip(panel_grid.axes, cells, medians, strict=False):
        objectives = list(parse_objectives(cell.settings["objectives"]).items())[:2]
        first_axes = first_axes_by_group.setdefault((cell.task, cell.settings["objectives"]), axes)
        if first_axes is not axes:
            axes.sharex(first_axes)
            axes.sharey(first_axes)
        fronts = results.pareto_front[results.pareto_front["champion"].isin(cell.champions.index)]
        for rows, color in ((fronts, style.GREY), (fronts[fronts["champion"] == median], style.BLUE)):
            points = get_objective_values(results, rows, [name for name, _ in objectives])
            axes.plot(*points.T, "o", color=color, markersize=3, markeredgewidth=0)
        labels = [f"{layout.truncate_text(name, 24)} ({'max' if sign > 0 else 'min'})" for name, sign in objectives]
        axes.set(xlabel=labels[0], ylabel=labels[1])
    return panel_grid


@wrap_table
def create_hypervolume_table(results: brinkbot.Results) -> pd.DataFrame | None:
    """The mean hypervolume of the final Pareto fronts, its standard error, and the reference point.

    Only cells with the same task and objectives share a reference point, and are comparable.
    """
    if not (cells := _select_cells_with_fronts(results)):
        return None
    table = results.compute_hypervolumes().drop(columns=[*results.label_columns, "replicate"])
    rows = []
    for cell in cells:
        replicates = table.loc[cell.champions.index]
        hypervolumes = replicates.pop("hypervolume")
        statistics = {"hypervolume": hypervolumes.mean(), "hypervolume_error": hypervolumes.sem()}
        rows.append(cell.table_labels | statistics | replicates.iloc[0].to_dict())
    return pd.DataFrame(rows)


def _select_cells_with_fronts(results: brinkbot.Results) -> list[CellResults]:
    return [cell for cell in list_cells(results) if results.has_series(FRONT_CONTROLLERS, cell.champions.index[0])]

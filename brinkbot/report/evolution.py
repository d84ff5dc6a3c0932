"""Figures of evolution studies, based on the figures of Hintze, Schossau and Bohm, 2019."""

import functools
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy.cluster import hierarchy

import brinkbot
from brinkbot.report import layout, style
from brinkbot.report.cells import CellResults, list_cells
from brinkbot.report.layout import PanelGrid
from brinkbot.report.options import require_experiment_type, wrap_figure, wrap_table
from brinkbot.report.statistics import compute_confidence_interval
from brinkbot.report.style import GATE_COLORS

_REFERENCE_LINE: dict[str, Any] = {"color": style.GREY, "linestyle": ":", "linewidth": 0.9}


@wrap_figure
@require_experiment_type("evolution")
def generation_figure(results: brinkbot.Results) -> PanelGrid:
    """The maximum score in each generation: the mean over replicates, with 95% intervals.

    Later generations are averaged in bins.
    """

    def draw_cell(axes: Axes, cell: CellResults) -> None:
        style.draw_curve(axes, cell, *cell.compute_curves("scores.max_score"))
        axes.axhline(cell.champions["reference_score"].mean(), **_REFERENCE_LINE)

    overlay_axes = _list_overlay_axes(results)
    panel_grid = style.draw_facets(list_cells(results), overlay_axes, ("generation", "maximum score"), draw_cell)
    reference_legend = (
        {"reference policy": _REFERENCE_LINE} if results.champions["reference_score"].notna().any() else {}
    )
    return panel_grid.add_legend(style.create_hue_legend(results, dashes=True) | reference_legend)


@wrap_figure
@require_experiment_type("evolution")
def final_figure(results: brinkbot.Results) -> PanelGrid:
    """Champions' test scores, normalized so that 0 is the best open-loop policy and 1 the reference policy.

    Dots and lines are means and 95% intervals; ticks are single replicates.
    """
    panel_grid, rows = style.create_ranking_panels(results, "normalized score")
    for axes, row, cell in rows:
        values = cell.compute_replicate_means("normalized")
        if np.isnan(values).any():
            values = cell.compute_replicate_means("fresh_score")
            axes.set_xlabel("test score (no reference)")
        elif row == 0:
            axes.axvline(0, **_REFERENCE_LINE)
            axes.axvline(1, **_REFERENCE_LINE)
        axes.plot(values, np.full(len(values), row), "|", color=style.get_cell_color(cell), alpha=0.5)
        style.draw_interval(axes, row, compute_confidence_interval(values), style.get_cell_color(cell))
    return panel_grid


@wrap_figure
def draw_genotypic_diversity_figure(results: brinkbot.Results) -> PanelGrid | None:
    """The fraction of genes that differ between two candidates of a generation: the mean, with 95% intervals."""
    return _draw_diversity(results, "diversity.genotypic_diversity", "genotypic diversity")


@wrap_figure
def draw_behavioral_diversity_figure(results: brinkbot.Results) -> PanelGrid | None:
    """The RMS distance of a generation's measures from their centroid: the mean over replicates, with 95% intervals."""
    return _draw_diversity(results, "diversity.behavioral_diversity", "behavioural diversity")


def _draw_diversity(results: brinkbot.Results, series_name: str, label: str) -> PanelGrid | None:
    """Plot `series_name`, with the axis `label`, for the cells of `results` in which every replicate has it."""

    def draw_cell(axes: Axes, cell: CellResults) -> None:
        style.draw_curve(axes, cell, *cell.compute_curves(series_name))

    cells = [
        cell
        for cell in list_cells(results)
        if all(results.has_series(series_name, champion) for champion in cell.champions.index)
    ]
    if not cells:
        return None
    panel_grid = style.draw_facets(cells, _list_overlay_axes(results), ("generation", label), draw_cell)
    return panel_grid.add_legend(style.create_hue_legend(results, dashes=True))


def _list_overlay_axes(results: brinkbot.Results) -> list[str | None]:
    """Return the axes of `results` whose cells share a panel of curves."""
    hue = style.get_hue_axis(results)
    return ["encoding", None if hue == "gates" and len(results.values(hue)) <= 5 else hue]


def _select_markov_brain_cells(results: brinkbot.Results) -> list[CellResults]:
    """Return the Markov Brain cells of `results` that mix gate families, falling back to all Markov Brain cells."""
    cells = [cell for cell in list_cells(results) if results.has_series("gates.ann", cell.champions.index[0])]
    return [cell for cell in cells if (gates := cell.settings.get("gates", "")) == "buffet" or "+" in gates] or cells


@wrap_figure
@require_experiment_type("evolution")
def gate_figure(results: brinkbot.Results) -> PanelGrid | None:
    """The mean count of live gates (those that can affect an output), stacked by type, and the count of all gates.

    If some cells mix gate families, only those are shown.
    """

    def draw_cell(axes: Axes, cell: CellResults) -> None:
        steps, gate_counts = _compute_gate_counts(cell)
        axes.stackplot(
            steps,
            *(gate_counts[f"{gate_type}_live"] for gate_type in GATE_COLORS),
            colors=list(GATE_COLORS.values()),
            lw=0,
        )
        axes.plot(steps, sum(gate_counts[gate_type] for gate_type in GATE_COLORS), color=style.BLACK, linewidth=0.8)

    if not (cells := _select_markov_brain_cells(results)):
        return None
    panel_grid = style.draw_facets(cells, [], ("generation", "gates"), draw_cell)
    return panel_grid.add_legend(_create_gate_legend(results) | {"all gates": {"linewidth": 0.8}})


@wrap_table
@require_experiment_type("evolution")
def gate_table(results: brinkbot.Results) -> pd.DataFrame | None:
    """The mean gate count by type in the last generation: in total, and live (able to affect an output).

    If some cells mix gate families, only those are listed.
    """
    rows = [
        cell.table_labels | {name: means[-1] for name, means in _compute_gate_counts(cell)[1].items()}
        for cell in _select_markov_brain_cells(results)
    ]
    if not rows:
        return None
    table = pd.DataFrame(rows)
    return table if table["custom"].any() else table.drop(columns=["custom", "custom_live"])


def compute_gate_fractions(results: brinkbot.Results) -> pd.DataFrame:
    """Return each gate type's fraction of the last generation's live gates, with one row per task of `results`."""
    table = gate_table(results)
    if table is None:
        return pd.DataFrame()
    live = (
        table.set_index("task")
        .filter([f"{gate_type}_live" for gate_type in GATE_COLORS])
        .groupby("task", sort=False)
        .mean()
    )
    return live.div(live.sum(axis=1), axis=0).fillna(0).rename(columns=lambda name: name.removesuffix("_live"))


@wrap_figure
def cluster_figure(results: brinkbot.Results) -> PanelGrid | None:
    """Up to 100 tasks clustered by their final fractions of live gate types (average linkage, Euclidean distance)."""
    fractions = compute_gate_fractions(results).head(style.MAX_ROWS)
    if len(fractions) < 2:
        return None
    dendrogram = hierarchy.dendrogram(hierarchy.linkage(fractions.to_numpy(), "average"), no_plot=True)
    fractions = fractions.iloc[dendrogram["leaves"]]
    rows = np.arange(len(fractions))
    panel_grid = layout.create_panels(["fraction of live gates", "distance"], columns=4, rows=[len(fractions) + 1] * 2)
    bar_axes, dendrogram_axes = panel_grid.axes
    for gate_type, starts in (fractions.cumsum(axis=1) - fractions).items():
        bar_axes.barh(rows, fractions[gate_type], left=starts, color=GATE_COLORS[str(gate_type)])
    panel_grid.set_row_labels(bar_axes, list(fractions.index))
    dendrogram_axes.plot(
        np.transpose(dendrogram["dcoord"]),
        (np.transpose(dendrogram["icoord"]) - 5) / 10,
        color=style.BLACK,
        linewidth=1,
    )
    dendrogram_axes.set(ylim=bar_axes.get_ylim(), yticks=[], xlim=(0, None))
    return panel_grid.add_legend(_create_gate_legend(results))


def _create_gate_legend(results: brinkbot.Results) -> dict[str, dict]:
    return {
        str(gate_type): {"color": GATE_COLORS[str(gate_type)], "linewidth": 5}
        for gate_type in compute_gate_fractions(results)
    }


@functools.lru_cache(maxsize=200)
def _compute_gate_counts(cell: CellResults) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Return the binned generations of `cell`, and the mean total and live count of each gate type per bin."""
    curves = {
        name: cell.compute_curves(f"gates.{name}")
        for gate_type in GATE_COLORS
        for name in (gate_type, f"{gate_type}_live")
    }
    return curves["ann"][0], {name: values.mean(axis=0) for name, (_, values) in curves.items()}

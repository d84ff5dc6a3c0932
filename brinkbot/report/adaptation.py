"""Figures of adaptation studies, based on the figures of Braccini et al., 2022."""

import numpy as np
from matplotlib.axes import Axes

import brinkbot
from brinkbot.evaluation import information
from brinkbot.experiments.adaptation import compute_running_max_scores
from brinkbot.report import layout, style
from brinkbot.report.cells import CellResults, group_cells, list_cells
from brinkbot.report.layout import PanelGrid
from brinkbot.report.options import require_experiment_type, wrap_figure
from brinkbot.report.regimes import CRITICAL_RANGE, REGIMES, classify_regimes
from brinkbot.report.statistics import compute_confidence_interval

_REGIME_STYLES = dict(zip(REGIMES, [("s", style.GREY), ("o", style.BLACK), ("^", "#C4C8CE")], strict=True))


@wrap_figure
@require_experiment_type("adaptation")
def curve_figure(results: brinkbot.Results) -> PanelGrid:
    """The mean best-so-far score of the robots (at least 0 in the paper's tasks). Bands are 95% intervals."""

    def draw_cell(axes: Axes, cell: CellResults) -> None:
        steps, curves = cell.compute_curves(
            "scores.score", lambda scores: compute_running_max_scores(scores, cell.least_score)
        )
        style.draw_curve(axes, cell, steps + 1, curves)

    panel_grid = style.draw_facets(
        list_cells(results), [style.get_hue_axis(results), "encoding"], ("epoch", "best-so-far score"), draw_cell
    )
    return panel_grid.add_legend(style.create_hue_legend(results, dashes=True))


@wrap_figure
@require_experiment_type("adaptation")
def area_figure(results: brinkbot.Results) -> PanelGrid:
    """The ranking metric, with 95% intervals: the area under the curve, or the mean score after the last change."""
    label = "area under the curve" if results.leading == "area" else results.leading.replace("_", " ")
    panel_grid, rows = style.create_ranking_panels(results, label)
    for axes, row, cell in rows:
        style.draw_interval(
            axes,
            row,
            compute_confidence_interval(cell.compute_replicate_means(results.leading)),
            style.get_cell_color(cell),
        )
    return panel_grid


@wrap_figure
@require_experiment_type("adaptation")
def best_figure(results: brinkbot.Results) -> PanelGrid:
    """Each robot's best online score, beside its controller's test score. Their difference is selection bias.

    Boxes span the quartiles, and whiskers the 5th to the 95th percentile.
    """
    panel_grid, rows = style.create_ranking_panels(results, "score")
    for axes, row, cell in rows:
        color = style.get_cell_color(cell)
        for offset, column, fill in ((-0.2, "best_score", color), (0.2, "fresh_score", "white")):
            whisker_low, lower_quartile, median, upper_quartile, whisker_high = np.percentile(
                cell.champions[column], [5, 25, 50, 75, 95]
            )
            axes.plot([whisker_low, whisker_high], [row + offset] * 2, color=color, linewidth=0.6, zorder=1)
            axes.barh(
                row + offset,
                upper_quartile - lower_quartile,
                0.32,
                lower_quartile,
                color=fill,
                edgecolor=color,
                linewidth=0.6,
                zorder=2,
            )
            axes.plot(median, row + offset, "|", color="black", markersize=3.5)
        axes.use_sticky_edges = False
    for axes in panel_grid.axes:
        style.apply_symlog_scale(axes, "x")
    box_style = {"marker": "s", "markersize": 6, "linestyle": "", "color": style.GREY}
    return panel_grid.add_legend({"best score": box_style, "test score": box_style | {"markerfacecolor": "white"}})


@wrap_figure
@require_experiment_type("adaptation")
def derrida_figure(results: brinkbot.Results) -> PanelGrid | None:
    """Each robot's best score against its Derrida coefficient in that epoch. The critical regime is shaded."""
    cells = [cell for cell in list_cells(results) if cell.champions["derrida"].notna().any()]
    if not cells:
        return None
    panel_grid = style.draw_facets(
        cells,
        [style.get_hue_axis(results)],
        ("Derrida coefficient", "best score"),
        lambda axes, cell: _draw_scatter_plot(axes, cell, "derrida", "best_score"),
    )
    for axes in panel_grid.axes:
        axes.axvspan(*CRITICAL_RANGE, color=style.GREY, alpha=0.12, linewidth=0, zorder=0)
    return panel_grid.add_legend(style.create_hue_legend(results))


@wrap_figure
@require_experiment_type("adaptation")
def information_figure(results: brinkbot.Results) -> PanelGrid | None:
    """Each champion's test score against the information in its sensor and motor bits over one test epoch.

    Large markers are the means of the actual regimes.
    """
    tasks = group_cells(
        (cell for cell in list_cells(results) if cell.champions["sensor_entropy"].notna().any()), ["task"]
    )
    if not tasks:
        return None
    panel_data = [(task, cells, measure) for task, cells in tasks.items() for measure in information.METRIC_NAMES]
    panel_grid = layout.create_panels([task for task, *_ in panel_data])
    for axes, (task, cells, measure) in zip(panel_grid.axes, panel_data, strict=False):
        for cell in cells:
            _draw_scatter_plot(axes, cell, measure, "fresh_score")
        champions = results.champions[results.champions["task"] == task]
        for regime, rows in champions.groupby(classify_regimes(champions["derrida"]), observed=True):
            axes.plot(*rows[[measure, "fresh_score"]].mean(), **_get_marker_style(str(regime)))
        axes.set_xlabel(f"{measure.replace('_', ' ')} (bits)")
        axes.set_ylabel("test score")
        style.apply_symlog_scale(axes, "y")
    regimes = REGIMES if results.champions["derrida"].notna().any() else ()
    return panel_grid.add_legend(
        style.create_hue_legend(results) | {regime: _get_marker_style(regime) for regime in regimes}
    )


def _get_marker_style(regime: str) -> dict:
    marker, color = _REGIME_STYLES[regime]
    return {"marker": marker, "color": color, "markeredgecolor": "black", "markersize": 6, "linestyle": ""}


def _draw_scatter_plot(axes: Axes, cell: CellResults, x_column: str, y_column: str) -> None:
    rows = cell.champions
    size, alpha = (1.8, 0.45) if len(cell.results.champions) > 300 else (3.5, 0.8)
    axes.plot(
        rows[x_column],
        rows[y_column],
        "o",
        color=style.get_cell_color(cell),
        ms=size,
        mew=0,
        alpha=alpha,
        rasterized=True,
    )

"""Colours, legends and plot types that the report's figures share."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal

import matplotlib
import numpy as np
from matplotlib.axes import Axes

import brinkbot
from brinkbot.experiments.cell import format_labels
from brinkbot.report import layout
from brinkbot.report.cells import CellResults, group_cells, list_cells, rank_cells_by_task
from brinkbot.report.layout import PanelGrid
from brinkbot.report.statistics import compute_confidence_interval
from brinkbot.storage.columns import STUDY
from brinkbot.storage.labels import find_varying_names

# Okabe and Ito's colours, which are distinguishable under all common colour vision deficiencies.
BLUE, ORANGE, GREEN, VERMILION, PURPLE, SKY, YELLOW, BLACK = PALETTE = (
    "#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#F0E442", "#222222",
)  # fmt: skip
GREY = "#8A8F98"
GATE_COLORS = {
    "deterministic": ORANGE,
    "probabilistic": VERMILION,
    "gp": GREEN,
    "neat": BLUE,
    "ann": PURPLE,
    "custom": SKY,
}
_CONDITION_COLORS = GATE_COLORS | {"cmb": ORANGE, "buffet": BLACK}
CHANGE_LINE: dict[str, Any] = {"color": BLACK, "linestyle": "--", "linewidth": 0.6}
_ENCODING_LINE_STYLES = {"direct": "--"}

MAX_ROWS = 100  # Per panel
_MAX_LEGEND_ENTRIES = 12


def get_hue_axis(results: brinkbot.Results) -> str | None:
    """Return the grid axis of `results` that is mapped to colour, or None if no axis qualifies."""
    if len(results.studies) > 1:
        return STUDY
    axes = [axis for axis in results.axes[1:] if axis != "encoding"]
    preferred_axes = [axis for axis in ("controller", "gates", "bias") if axis in axes]
    return max(preferred_axes or axes, key=lambda axis: len(results.values(axis)), default=None)


def get_hue_colors(results: brinkbot.Results) -> dict[Any, Any]:
    """Return the colour of each value of the hue axis of `results`."""
    values: list[Any] = results.values(axis) if (axis := get_hue_axis(results)) else [None]
    if axis == "gates" and len({_CONDITION_COLORS.get(value) for value in values} - {None}) == len(values):
        return {value: _CONDITION_COLORS[value] for value in values}
    if len(values) > len(PALETTE) - 2:
        return dict(zip(values, matplotlib.colormaps["viridis"](np.linspace(0, 0.9, len(values))), strict=True))
    return dict(zip(values, PALETTE, strict=False))


def get_cell_color(cell: CellResults) -> Any:
    return get_hue_colors(cell.results)[cell.labels.get(get_hue_axis(cell.results) or "")]


def draw_facets(
    cells: list[CellResults],
    overlay_axes: Sequence[str | None],
    labels: tuple[str, str],
    draw: Callable[[Axes, CellResults], object],
) -> PanelGrid:
    """Call `draw` for each of `cells`, in one panel for each group that differs only on `overlay_axes`.

    `labels` are the x and y axis labels. The panels of one task share their scales.
    """
    results = cells[0].results
    facet_axes = [axis for axis in results.axes if axis not in overlay_axes]
    column_count = len({cell.labels.get(facet_axes[-1]) for cell in cells})
    groups = group_cells(cells, facet_axes)
    first_axes_by_task: dict[str, Axes] = {}
    legend_names = _get_legend_label_names(results) if get_hue_axis(results) in overlay_axes else []
    title_names = [name for name in results.label_columns if name not in (*overlay_axes, *legend_names)]
    titles = [_format_group_title(group, title_names) for group in groups.values()]
    panel_grid = layout.create_panels(
        titles, columns=column_count if len(facet_axes) > 1 and 2 <= column_count <= 5 else 3
    )
    for axes, group in zip(panel_grid.axes, groups.values(), strict=False):
        first_axes = first_axes_by_task.setdefault(group[0].task, axes)
        if first_axes is not axes:
            axes.sharex(first_axes)
            axes.sharey(first_axes)
        for cell in group:
            draw(axes, cell)
        axes.set_xlabel(labels[0])
        subplot_spec = axes.get_subplotspec()
        if axes is panel_grid.axes[0] or (subplot_spec and subplot_spec.is_first_col()):
            axes.set_ylabel(labels[1])
    return panel_grid


def create_ranking_panels(
    results: brinkbot.Results, label: str
) -> tuple[PanelGrid, Iterator[tuple[Axes, int, CellResults]]]:
    """Create a panel per task of `results` with a row per cell, in rank order, and the x axis `label`.

    Return the grid, and an iterator over the (axes, row index, cell) of every row.
    """
    tasks = {task: cells[:MAX_ROWS] for task, cells in rank_cells_by_task(results).items()}
    max_name_length = max(len(cell.name) for cells in tasks.values() for cell in cells)
    columns = 3 if max_name_length <= 20 else 2 if max_name_length <= 34 else 1
    panel_grid = layout.create_panels(list(tasks), columns=columns, rows=[len(cells) for cells in tasks.values()])
    for axes, cells, all_cells in zip(
        panel_grid.axes, tasks.values(), rank_cells_by_task(results).values(), strict=False
    ):
        panel_grid.set_row_labels(axes, [cell.name for cell in cells])
        axes.set_xlabel(label)
        if len(cells) < len(all_cells):
            axes.set_ylabel(f"the top {len(cells)} of {len(all_cells):,} cells")
        axes.grid(axis="x", alpha=0.3)
    rows = zip(panel_grid.axes, tasks.values(), strict=False)
    return panel_grid, ((axes, row, cell) for axes, cells in rows for row, cell in enumerate(cells))


def draw_interval(axes: Axes, row: float, estimate: np.ndarray, color: Any) -> None:
    """Draw `estimate`, a mean with its lower and upper bounds, in `axes` as a horizontal error bar at `row`."""
    mean, low, high = estimate
    axes.plot([low, high], [row, row], color=color, linewidth=1.2)
    axes.plot(mean, row, "o", color=color, markersize=3.5)


def draw_curve(axes: Axes, cell: CellResults, steps: np.ndarray, curves: np.ndarray, color: Any = None) -> None:
    """Plot the mean and 95% interval of `curves` [replicate, step] against `steps`, and mark the changes of `cell`."""
    mean, low, high = compute_confidence_interval(curves)
    if color is None:
        color = get_cell_color(cell)
    for change_step in cell.change_steps:
        axes.axvline(change_step - 0.5, **CHANGE_LINE)
    line_style = _ENCODING_LINE_STYLES.get(cell.labels.get("encoding", ""), "-")
    marker = "o" if len(steps) == 1 else ""
    axes.fill_between(steps, low, high, color=color, alpha=0.18, linewidth=0)
    axes.plot(steps, mean, line_style, color=color, linewidth=1, marker=marker)


def apply_symlog_scale(axes: Axes, axis_name: Literal["x", "y"]) -> None:
    """Switch `axis_name` of `axes` to a symlog scale if negative values, such as penalties, dominate the range."""
    low, high = getattr(axes.dataLim, f"interval{axis_name}")
    if 0 < 5 * high < -low:
        step = 10 ** np.floor(np.log10(high))
        ticks = [-step * 10**power for power in range(1, int(np.log10(-low / step)) + 1)] + [0, step * (high // step)]
        getattr(axes, f"set_{axis_name}scale")("symlog", linthresh=high, linscale=2)
        getattr(axes, f"set_{axis_name}ticks")(ticks, [f"{tick:g}".replace("-", "−") for tick in ticks])
        getattr(axes, f"set_{axis_name}label")(f"{getattr(axes, f'get_{axis_name}label')()} (log below {-high:.0f})")


def create_hue_legend(results: brinkbot.Results, *, dashes: bool = False) -> dict[str, dict[str, Any]]:
    """Return legend entries for a subsample of the hue values of `results`, and with `dashes`, for the encodings."""
    axis = get_hue_axis(results)
    groups = list(group_cells(list_cells(results), [axis]).values()) if axis else []
    label_names = _get_legend_label_names(results)
    indices = np.unique(np.linspace(0, len(groups) - 1, _MAX_LEGEND_ENTRIES).round().astype(int)) if groups else ()
    legend = {
        _format_group_title(groups[index], label_names): {"color": get_cell_color(groups[index][0])}
        for index in indices
    }
    for encoding in results.champions["encoding"].dropna().unique() if dashes and "encoding" in results.axes else ():
        legend[f"{encoding} encoding"] = {
            "linestyle": _ENCODING_LINE_STYLES.get(encoding, "-"),
            "linewidth": 1,
            "color": GREY,
        }
    return legend


def _get_legend_label_names(results: brinkbot.Results) -> list[str]:
    """Return the hue axis of `results`, and the dependent labels that are constant for each hue value."""
    if (axis := get_hue_axis(results)) is None:
        return []
    groups = group_cells(list_cells(results), [axis]).values()
    varying_names = {name for cells in groups for name in find_varying_names(cell.labels for cell in cells)}
    return [axis, *(name for name in results.label_columns[len(results.axes) :] if name not in varying_names)]


def _format_group_title(cells: list[CellResults], label_names: list[str]) -> str:
    """Return a title with the labels `label_names` of `cells`. Several values of one label are joined by slashes."""
    return ", ".join(
        " / ".join(dict.fromkeys(titles))
        for name in label_names
        if (titles := [format_labels({name: cell.labels[name]}) for cell in cells if name in cell.labels])
    )

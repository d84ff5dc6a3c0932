"""Figures of a champion's behaviour in a test evaluation, and of its ablations."""

import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import brinkbot
from brinkbot.report import layout, style
from brinkbot.report.layout import PanelGrid
from brinkbot.report.options import wrap_figure
from brinkbot.report.recordings import load_top_ranked_recordings
from brinkbot.report.tables import format_count

_MAX_ABLATION_ROWS = 24  # Per panel
_FRAME_COUNT = 4  # Per panel of `picture_figure`
_MAX_ROW_LABELS = 250  # Per trace panel. With more rows, the labels are subsampled.
_MAX_ROWS_PER_LINE = 12  # In a trace panel, so that each row is at least one pixel high at 100 dpi.
_DIVERGING_STYLE: dict[str, Any] = {
    "cmap": "RdBu",
    "vmin": -1.2,
    "vmax": 1.2,
    "aspect": "auto",
    "interpolation": "nearest",
}


@wrap_figure
def trace_figure(results: brinkbot.Results) -> PanelGrid | None:
    """The inputs and outputs of the selected champion of each task's top-ranked cell, in its first test evaluation.

    Blue is positive, and red negative. Each row is scaled separately, and trials are concatenated. A recording has at
    most 1,000 steps in an arena, and 400 elsewhere.
    """
    if not (recordings := load_top_ranked_recordings(results)):
        return None
    panel_data = [recording.unpack_data() for recording in recordings]
    row_counts = [data["inputs"].shape[2] + data["outputs"].shape[2] for data in panel_data]
    line_counts = [1 + max(min(count, _MAX_ROW_LABELS), count // _MAX_ROWS_PER_LINE) for count in row_counts]
    panel_grid = layout.create_panels([recording.title for recording in recordings], columns=2, rows=line_counts)
    for axes, recording, data in zip(panel_grid.axes, recordings, panel_data, strict=False):
        inputs, outputs = (_get_channel_rows(data, series, recording.robot_index) for series in ("inputs", "outputs"))
        values, names = np.vstack([inputs, outputs]), data["input_names"][: len(inputs)] + data["output_names"]
        axes.imshow(values / np.abs(values).max(axis=1, keepdims=True).clip(min=1e-9), **_DIVERGING_STYLE)
        axes.axhline(len(inputs) - 0.5, color=style.BLACK, linewidth=0.8)
        panel_grid.set_row_labels(axes, names[: len(values)], stride=math.ceil(len(values) / _MAX_ROW_LABELS))
        notes = [
            f"the stored recording has the first {len(rows)} of {count:,} {side}s"
            for side, rows in (("input", inputs), ("output", outputs))
            if len(rows) < (count := len(data[f"{side}_names"]))
        ]
        axes.set_xlabel("\n".join([f"step{recording.describe_truncation(values.shape[1])}", *notes]))
    return panel_grid


def _get_channel_rows(data: dict[str, Any], series: str, column: int) -> np.ndarray:
    """Return `data[series]` for the robot at index `column` as [channel, step], without trials' terminal frames."""
    return np.transpose(data[series][data["going"][:, 0] > 0, column])


@wrap_figure
def picture_figure(results: brinkbot.Results) -> PanelGrid | None:
    """Four frames of the selected champion's first recorded trial, for each task that defines a picture."""
    data_by_title = {recording.title: recording.unpack_data() for recording in load_top_ranked_recordings(results)}
    data_by_title = {title: data for title, data in data_by_title.items() if "picture" in data}
    if not data_by_title:
        return None
    panel_grid = layout.create_panels(list(data_by_title), columns=2, aspect=0.22)
    for axes, data in zip(panel_grid.axes, data_by_title.values(), strict=False):
        steps = np.linspace(0, np.count_nonzero(data["trial"] == 0) - 1, _FRAME_COUNT).astype(int)
        pictures = np.array(data["palette"], np.uint8)[data["picture"][steps]]
        width = pictures.shape[2]
        padding = 1 + width // 16
        axes.imshow(
            np.hstack([np.pad(picture, [(0, 0), (0, padding), (0, 0)], constant_values=255) for picture in pictures])
        )
        for left in (width + padding) * np.arange(_FRAME_COUNT) - 0.5:
            corners = [left, left + width, left + width, left], np.repeat([0, pictures.shape[1]], 2) - 0.5
            axes.fill(*corners, fill=False, color=style.GREY, linewidth=0.5, clip_on=False)
        axes.set_xticks((width + padding) * np.arange(_FRAME_COUNT) + width / 2, [f"step {step}" for step in steps])
        axes.set_yticks([])
        axes.spines[:].set_visible(False)
    return panel_grid


@wrap_figure
def activity_figure(results: brinkbot.Results) -> PanelGrid | None:
    """The activations of the selected champion's hidden nodes in the same steps, as in the player."""
    panels = {}
    for recording in load_top_ranked_recordings(results):
        data = recording.unpack_data()
        column = recording.node_robots.index(recording.robot_index)
        diagram = data["diagrams"][0 if data["shared"] else column]
        if diagram["nodes"]:
            panels[recording.title] = (
                recording,
                diagram,
                _get_channel_rows(data, "nodes", column)[: len(diagram["nodes"])],
            )
    if not panels:
        return None
    panel_grid = layout.create_panels(list(panels))
    for axes, (recording, diagram, values) in zip(panel_grid.axes, panels.values(), strict=False):
        axes.imshow(values, **_DIVERGING_STYLE)
        summary = layout.wrap_text(diagram["title"], max(20, panel_grid.character_count - 6))
        axes.set_xlabel(f"step{recording.describe_truncation(values.shape[1])}\n{summary}")
        axes.set(ylabel=format_count(len(values), "node"), yticks=[])
    return panel_grid


def knock_out_figure(table: pd.DataFrame, *, width: layout.Width | None = None, ax: Axes | None = None) -> Figure:
    """Plot the change in test score, with its standard error, for the 24 largest ablations of each type in `table`.

    Args:
        table: the result of `Problem.knock_outs`.
        width: "one-column", "two-column" (the default), or a number of inches.
        ax: matplotlib axes to draw in, one for each type of ablation (the column `piece`).

    Example:
        >>> knock_out_figure(problem.knock_outs(champion)).savefig("knock-outs.pdf")  # doctest: +SKIP
    """
    if not (isinstance(table, pd.DataFrame) and {"piece", "name", "change", "error"} <= set(table)):
        raise brinkbot.InputError(f"table = {table!r:.60}: should be a DataFrame from Problem.knock_outs")
    rows_by_title = {}
    for ablation_type, rows in table[table["piece"] != "nothing"].groupby("piece"):
        title = f"{ablation_type} ablations"
        if len(rows) > _MAX_ABLATION_ROWS:
            title += f" ({_MAX_ABLATION_ROWS} of {len(rows):,})"
        rows_by_title[title] = rows.loc[rows["change"].abs().nlargest(_MAX_ABLATION_ROWS).index].sort_values(
            "change", kind="stable"
        )
    if not rows_by_title:
        raise brinkbot.InputError("table has no ablations: expected a row whose piece is not 'nothing'")
    with layout.set_figure_target(width, ax):
        panel_grid = layout.create_panels(list(rows_by_title), columns=2, rows=list(map(len, rows_by_title.values())))
        for axes, rows in zip(panel_grid.axes, rows_by_title.values(), strict=True):
            colors = [style.VERMILION if change < 0 else style.BLUE for change in rows["change"]]
            error_bar_options: dict[str, Any] = {"xerr": rows["error"].fillna(0), "error_kw": {"linewidth": 0.7}}
            axes.barh(range(len(rows)), rows["change"], color=colors, **error_bar_options)
            if axes is not panel_grid.axes[0]:
                axes.sharex(panel_grid.axes[0])
            axes.axvline(0, color=style.BLACK, linewidth=0.6)
            panel_grid.set_row_labels(axes, list(rows["name"]))
            axes.set_xlabel("change in test score")
        panel_grid.axes[0].autoscale(axis="x")
        return panel_grid.figure

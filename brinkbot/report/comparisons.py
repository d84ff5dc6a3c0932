"""Rankings of cells, significance tests between them, and the headlines that summarize both."""

import functools
import itertools
import math

import numpy as np
import pandas as pd
from matplotlib.colors import BoundaryNorm, ListedColormap

import brinkbot
from brinkbot.report import layout
from brinkbot.report.cells import CellResults, get_control_cells, rank_cells_by_task
from brinkbot.report.layout import PanelGrid
from brinkbot.report.options import wrap_figure, wrap_table
from brinkbot.report.statistics import (
    MIN_REPLICATES,
    SIGNIFICANCE_LEVEL,
    apply_holm_correction,
    compute_confidence_interval,
    compute_wilcoxon_p_value,
)
from brinkbot.report.tables import format_count, format_number
from brinkbot.storage.columns import CONTROL_DIFFERENCE, SCORE_AFTER_CHANGE, SUMMARY_METRICS

_MAX_COMPARED_CELLS = 100  # Per task
_MAX_DRAWN_CELLS = 30  # Per task
_MAX_HEADLINES = 12
_TABLE_METRICS = SUMMARY_METRICS | {"evolution": ("fresh_score", "normalized")}
_SIGNIFICANCE_COLORS = {
    "p < 0.001": "#08306B",
    "p < 0.01": "#2171B5",
    "p < 0.05": "#9ECAE1",
    "not significant": "#EEEEEE",
}


@wrap_table
def cell_table(results: brinkbot.Results) -> pd.DataFrame:
    """Cells ranked within each task: means and 95% intervals. The test score is the column `fresh_score`."""
    controls = get_control_cells(results)
    rows = []
    for cells in rank_cells_by_task(results).values():
        for rank, cell in enumerate(cells, 1):
            row = {**cell.table_labels, "rank": rank, "finished": cell.champions["replicate"].nunique()}
            for metric in dict.fromkeys([results.leading, *_TABLE_METRICS[results.kind]]):
                names = metric, f"{metric}_low", f"{metric}_high"
                row |= zip(names, compute_confidence_interval(cell.compute_replicate_means(metric)), strict=True)
            if cell in controls:
                row[CONTROL_DIFFERENCE] = _compute_control_difference(cell, controls[cell])
            rows.append(row)
    return pd.DataFrame(rows).dropna(axis="columns", how="all")


@wrap_table
def wilcoxon_table(results: brinkbot.Results) -> pd.DataFrame | None:
    """Wilcoxon rank-sum tests between all pairs of each task's 100 top-ranked cells.

    The sampling unit is the replicate. Holm's correction is over the pairs of one task and metric. `fresh_score` is the
    test score.
    """
    tables = [_compute_pairwise_tests(results, metric) for metric in _get_tested_metrics(results)]
    return None if tables[0].empty else pd.concat(tables, ignore_index=True)


@wrap_figure
def wilcoxon_figure(results: brinkbot.Results) -> PanelGrid | None:
    """Significance of the differences in the ranking metric between each task's 30 top-ranked cells.

    The p-values are from Wilcoxon rank-sum tests on replicates, with Holm's correction. Columns are numbered like the
    rows.
    """
    tests = _compute_pairwise_tests(results, results.leading)
    tasks = {task: cells[:_MAX_DRAWN_CELLS] for task, cells in rank_cells_by_task(results).items() if len(cells) > 1}
    if not tasks:
        return None
    has_long_labels = max(len(cell.name) + 1.5 * len(cells) for cells in tasks.values() for cell in cells) > 60
    panel_grid = layout.create_panels(
        list(tasks), columns=1 if has_long_labels else 2, rows=[len(cells) for cells in tasks.values()]
    )
    for axes, (task, cells) in zip(panel_grid.axes, tasks.items(), strict=False):
        indices = range(len(cells))
        names = [cell.name for cell in cells]
        matrix = tests[tests["task"] == task].pivot(index="first", columns="second", values="p_corrected")
        upper_triangle = matrix.reindex(index=names, columns=names).to_numpy()
        colormap = ListedColormap(list(_SIGNIFICANCE_COLORS.values()))
        norm = BoundaryNorm([0, 0.001, 0.01, SIGNIFICANCE_LEVEL, 1.1], 4)
        axes.pcolormesh(
            indices,
            indices,
            np.fmin(upper_triangle, upper_triangle.T),
            cmap=colormap,
            norm=norm,
            edgecolors="white",
            lw=0.4,
        )
        panel_grid.set_row_labels(axes, [f"{name}  {index + 1}" for index, name in enumerate(names)])
        tick_indices = indices[:: 1 + 6 * len(cells) // max(30, panel_grid.character_count)]
        axes.set_xticks(tick_indices, [str(index + 1) for index in tick_indices])
    return panel_grid.add_legend(
        {label: {"color": color, "linewidth": 5} for label, color in _SIGNIFICANCE_COLORS.items()}
    )


def headlines(results: brinkbot.Results) -> list[str]:
    """Return a summary of each task in `results`: the top-ranked cell, and the significance of its difference.

    Args:
        results: a study's results.

    Example:
        >>> print(*report.headlines(results), sep="\\n")  # doctest: +SKIP
    """
    tasks = list(rank_cells_by_task(results).values())
    summaries = [
        _describe_ranking(results, cells) + _describe_control_difference(results, cells) + _describe_test_ranking(cells)
        for cells in tasks[:_MAX_HEADLINES]
    ]
    if len(tasks) > _MAX_HEADLINES:
        summaries.append(f"The tables list the other {len(tasks) - _MAX_HEADLINES} tasks.")
    return summaries


def _get_tested_metrics(results: brinkbot.Results) -> list[str]:
    if results.leading == SCORE_AFTER_CHANGE:  # The best score may date from before the change.
        return [results.leading, "fresh_score"]
    return [results.leading, "best_score", "fresh_score"] if results.kind == "adaptation" else ["fresh_score"]


@functools.lru_cache(maxsize=3)
def _compute_pairwise_tests(results: brinkbot.Results, metric: str) -> pd.DataFrame:
    """Return the difference in `metric` and its p-value for each same-task pair of cells of `results`, by rank."""
    rows = []
    for task, cells in rank_cells_by_task(results).items():
        samples = [(cell.name, cell.compute_replicate_means(metric)) for cell in cells[:_MAX_COMPARED_CELLS]]
        rows += [
            (
                task,
                metric,
                "replicate",
                first,
                second,
                first_values.mean() - second_values.mean(),
                compute_wilcoxon_p_value(first_values, second_values),
            )
            for (first, first_values), (second, second_values) in itertools.combinations(samples, 2)
        ]
    table = pd.DataFrame(rows, columns=["task", "measure", "unit", "first", "second", "difference", "p"])
    return table.assign(p_corrected=table.groupby("task")["p"].transform(lambda p: apply_holm_correction(p.to_numpy())))


def _describe_ranking(results: brinkbot.Results, cells: list[CellResults]) -> str:
    """Return a text that compares the top-ranked cell of `cells`, one task's ranking, with the remaining cells."""
    leader = cells[0]
    estimate = _describe_estimate(leader)
    if len(cells) == 1:
        return f"On {leader.task}, the only cell has {estimate}."
    tests = _compute_pairwise_tests(results, results.leading)
    leader_tests = tests[(tests["task"] == leader.task) & (tests["first"] == leader.name)]
    difference, p = leader_tests.iloc[0][["difference", "p_corrected"]]
    comparison = f"That is {format_number(difference)} more than" if difference else "That ties with"
    text = f"On {leader.task}, “{leader.name}” leads with {estimate}. {comparison} “{cells[1].name}”"
    significant_count = (leader_tests["p_corrected"] < SIGNIFICANCE_LEVEL).sum()
    if not significant_count and not _can_be_significant(tests, leader, cells[1]):
        return f"{text}; there are too few replicates for a significance test."
    text += f", {_format_significance(p)}."
    if len(leader_tests) > 1:
        text += f" It differs significantly from {significant_count} of the other {len(leader_tests)}."
    return text


def _describe_estimate(cell: CellResults) -> str:
    """Return a phrase with the mean and confidence interval of the ranking metric of `cell`."""
    metric = cell.results.leading
    values = cell.compute_replicate_means(metric)
    mean, low, high = compute_confidence_interval(values)
    metric_name = "test score" if metric == "fresh_score" else metric.replace("_", " ")
    article = "an" if metric_name.startswith("a") else "a"
    text = f"{article} {metric_name} of {format_number(mean)}"
    if len(values) < MIN_REPLICATES:
        text += f" in {format_count(len(values), 'replicate')} (too few for an interval)"
    else:
        text += (
            " in every replicate" if np.isnan(low) else f" (95% interval {format_number(low)} to {format_number(high)})"
        )
    if cell.results.kind == "evolution" and cell.champions["normalized"].notna().all():
        text += f", or {cell.champions['normalized'].mean():.2f} normalized"
    return text


def _can_be_significant(tests: pd.DataFrame, first: CellResults, second: CellResults) -> bool:
    """Return whether the smallest p-value possible for `first` and `second` passes Holm's first step among `tests`."""
    first_count, second_count = (cell.champions["replicate"].nunique() for cell in (first, second))
    test_count = (tests["task"] == first.task).sum()
    return bool(2 * test_count / SIGNIFICANCE_LEVEL < math.comb(first_count + second_count, second_count))


def _describe_control_difference(results: brinkbot.Results, cells: list[CellResults]) -> str:
    """Return a sentence comparing `cells[0]` with its no-fault control, or a control with its worst faulty cell."""
    controls = get_control_cells(results)
    control = controls.get(cells[0])
    faulty_cells = [cell for cell in cells if cell in controls and controls[cell] is control and cell is not control]
    if control is None or not faulty_cells:
        return ""
    cell = faulty_cells[-1 if control is cells[0] else 0]
    if {cell, control} == set(cells[:2]):  # `_describe_ranking` has compared this pair.
        return f" The no-fault control is “{control.name}”."
    first, second = (ranked for ranked in cells if ranked in (cell, control))
    significance = _describe_significance(first, second, results.leading)
    difference = _compute_control_difference(cell, control)
    text = f" “{cell.name}” scores {format_number(abs(difference))} {'more' if difference > 0 else 'less'}"
    return f"{text} than the no-fault control “{control.name}”{significance}."


def _compute_control_difference(cell: CellResults, control: CellResults) -> float:
    metric = cell.results.leading
    return float(cell.compute_replicate_means(metric).mean() - control.compute_replicate_means(metric).mean())


def _describe_test_ranking(cells: list[CellResults]) -> str:
    """Return a sentence if `cells[0]` doesn't have the highest test score of `cells`, or else an empty string."""
    test_scores = {cell: cell.compute_replicate_means("fresh_score").mean() for cell in cells}
    leader = cells[0]
    best = max(cells, key=test_scores.__getitem__)
    if np.isclose(test_scores[best], test_scores[leader], rtol=1e-12, atol=0):
        return ""
    significance = _describe_significance(leader, best, "fresh_score")
    return (
        f" Its test score is not the highest: {format_number(test_scores[leader])}, "
        f"against {format_number(test_scores[best])} for “{best.name}”{significance}."
    )


def _describe_significance(first: CellResults, second: CellResults, metric: str) -> str:
    """Return a clause with the test of `metric` between `first` and the lower-ranked `second`.

    The clause is empty if the pair was not tested, or has too few replicates for any result to be significant.
    """
    tests = _compute_pairwise_tests(first.results, metric)
    p = tests.set_index(["task", "first", "second"])["p_corrected"].get((first.task, first.name, second.name))
    if p is None or (p >= SIGNIFICANCE_LEVEL and not _can_be_significant(tests, first, second)):
        return ""
    return f", {_format_significance(p)}"


def _format_significance(p: float) -> str:
    return f"which is {'significant' if p < SIGNIFICANCE_LEVEL else 'not significant'} (Holm-corrected p = {p:.2g})"

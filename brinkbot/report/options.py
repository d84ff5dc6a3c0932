"""Decorators that add the common options `cells`, `width` and `ax` to figure and table functions."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import brinkbot
from brinkbot.report.cells import CellFilters, filter_results
from brinkbot.report.layout import PanelGrid, Width, set_figure_target

_ARGUMENTS = """
Args:
    results: a study's results. The function returns None if it doesn't apply to the study.
    cells: the value or values to keep, by axis. Tests and ranks then use only the matching cells.
"""
_FIGURE_ARGUMENTS = """\
    width: "one-column" (3.4 inches), "two-column" (7 inches, the default), or a number of inches.
    ax: matplotlib axes to draw in, one for each panel. A single subplot is subdivided into the panels.
"""
_EXAMPLE = """
Example:
    >>> report.{}(results, cells={{"task": "foraging"}}{})  # doctest: +SKIP
"""


class FigureFunction(Protocol):
    """The signature of a public figure function."""

    __name__: str

    def __call__(
        self,
        results: brinkbot.Results,
        *,
        cells: CellFilters | None = None,
        width: Width | None = None,
        ax: Axes | Sequence[Axes] | None = None,
    ) -> Figure | None: ...


class TableFunction[Table](Protocol):
    """The signature of a public table function."""

    __name__: str

    def __call__(self, results: brinkbot.Results, *, cells: CellFilters | None = None) -> Table: ...


def wrap_figure(draw: Callable[[brinkbot.Results], PanelGrid | None]) -> FigureFunction:
    """Return a public figure function that calls `draw`, whose docstring is the caption, to create the panels."""

    def create_figure(
        results: brinkbot.Results,
        *,
        cells: CellFilters | None = None,
        width: Width | None = None,
        ax: Axes | Sequence[Axes] | None = None,
    ) -> Figure | None:
        with set_figure_target(width, ax):
            panel_grid = draw(filter_results(results, cells))
        return panel_grid.figure if panel_grid else None

    _copy_metadata(create_figure, draw, _FIGURE_ARGUMENTS + _EXAMPLE.format(draw.__name__, ', width="one-column"'))
    return create_figure


def wrap_table[Table: pd.DataFrame | None](create_table: Callable[[brinkbot.Results], Table]) -> TableFunction[Table]:
    """Return a public table function that calls `create_table`, whose docstring is the caption."""

    def create_filtered_table(results: brinkbot.Results, *, cells: CellFilters | None = None) -> Table:
        return create_table(filter_results(results, cells))

    _copy_metadata(create_filtered_table, create_table, _EXAMPLE.format(create_table.__name__, ""))
    return create_filtered_table


def require_experiment_type[Result](
    experiment_type: str,
) -> Callable[[Callable[[brinkbot.Results], Result]], Callable[[brinkbot.Results], Result | None]]:
    """Return a decorator that makes a figure or table return None unless the study has `experiment_type`."""
    return lambda function: functools.wraps(function)(
        lambda results: function(results) if results.kind == experiment_type else None
    )


def get_caption(function: Callable[..., Any]) -> str:
    """Return the part of the docstring of `function` before its arguments, as one line of plain text."""
    return " ".join((function.__doc__ or "").partition(_ARGUMENTS)[0].replace("`", "").split())


def _copy_metadata(wrapper: Callable[..., Any], wrapped: Callable[..., Any], doc_suffix: str) -> None:
    """Give `wrapper` the name and docstring of `wrapped`, followed by the common arguments and `doc_suffix`."""
    functools.update_wrapper(wrapper, wrapped, ("__module__", "__name__", "__qualname__"), ())
    del wrapper.__wrapped__  # type: ignore[attr-defined]  # Otherwise `help` shows the signature of `wrapped`.
    wrapper.__doc__ = f"{inspect.getdoc(wrapped)}\n{_ARGUMENTS}{doc_suffix}"

"""Panel layout, in a new figure with a journal's column width or in axes that the user supplies."""

import contextlib
import contextvars
import dataclasses
import io
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D

import brinkbot

Width = str | float
WIDTHS = {"one-column": 3.4, "two-column": 7.0}  # Inches
MAX_PANELS = 60

_MIN_WIDTH, _MAX_WIDTH = 2.5, 40.0  # Inches
_FONT_SIZE = 7  # Points
_LINE_HEIGHT = 0.12  # Inches per line of a title
_MAX_TITLE_LINES = 16
_CHARACTER_WIDTH = 0.056  # Inches, on average
_RC_PARAMS: dict[Any, Any] = {
    "font.size": _FONT_SIZE,
    "axes.titlesize": "medium",
    "axes.linewidth": 0.6,
    "figure.labelsize": "medium",
    "legend.columnspacing": 1.2,
    "legend.handlelength": 1.6,
}


class _FigureTarget(NamedTuple):
    """The figure width and the user-supplied axes that `create_panels` draws in."""

    width: float  # Inches
    user_axes: list[Axes]  # Empty for a new figure


_target: contextvars.ContextVar[_FigureTarget] = contextvars.ContextVar("target")


class TrueTypeFigure(Figure):
    """A figure that embeds TrueType fonts. Publishers reject the Type 3 fonts that matplotlib embeds by default."""

    def savefig(self, fname: Any, **options: Any) -> None:
        # PdfPages embeds its fonts on closing, which requires the same font type as for its pages.
        with matplotlib.rc_context({} if isinstance(fname, PdfPages) else {"pdf.fonttype": 42, "ps.fonttype": 42}):
            super().savefig(fname, **options)

    def _repr_png_(self) -> bytes:
        """Return a PNG, so that a notebook displays the figure even if pyplot was never imported."""
        self.savefig(file := io.BytesIO(), format="png", dpi=120)
        return file.getvalue()


@dataclasses.dataclass
class PanelGrid:
    """The panels of one plot. With user-supplied axes, `figure` may have other axes, which are not modified."""

    figure: Figure
    axes: list[Axes]
    titles: Sequence[str]
    character_count: int  # The width of a panel, in characters

    def set_row_labels(self, axes: Axes, names: Sequence[str], *, stride: int = 1) -> None:
        """Set every `stride`-th element of `names` as a y tick label of `axes`, from the top."""
        label_length = min(max(map(len, names)), max(26, 3 * self.character_count // 5))
        axes.set_title(wrap_text(self.titles[self.axes.index(axes)], max(20, self.character_count - label_length - 4)))
        axes.set_yticks(range(0, len(names), stride), [truncate_text(name, label_length) for name in names[::stride]])
        axes.set_ylim(len(names) - 0.4, -0.6)
        axes.locator_params("x", nbins=max(3, (self.character_count - label_length) // 9))

    def add_legend(self, entries: Mapping[str, Mapping[str, Any]]) -> PanelGrid:
        """Add a legend from `entries`, which maps labels to line properties, and return `self`.

        The legend is placed above the panels, or inside the first panel if the user supplied the axes.
        """
        labels = [truncate_text(label, 36) for label in entries]
        handles = [Line2D([], [], **{"linewidth": 2, "color": "black", **entry}) for entry in entries.values()]
        if entries and _target.get().user_axes:
            self.axes[0].legend(handles, labels, edgecolor="none", fontsize="small")
        elif entries:
            columns = max(1, int(self.figure.get_figwidth() / (0.37 + _CHARACTER_WIDTH * max(map(len, labels)))))
            self.figure.legend(handles, labels, loc="outside upper center", ncols=columns, frameon=False)
            self.figure.set_figheight(self.figure.get_figheight() + 0.1 + 0.15 * -(-len(labels) // columns))
        return self


@contextlib.contextmanager
def set_figure_target(width: Width | None, ax: Axes | Sequence[Axes] | None) -> Iterator[None]:
    """Make `create_panels` draw in `ax`, with the user's font sizes, or else in a new figure of `width`."""
    user_axes = [] if ax is None else list(np.ravel(np.array(ax, object)))
    if ax is not None and not (user_axes and all(isinstance(axes, Axes) for axes in user_axes)):
        raise brinkbot.InputError(f"ax = {ax!r}: should be a matplotlib Axes, or one for each panel")
    if user_axes and width is not None:
        raise brinkbot.InputError(f"width = {width!r}: should be None when ax is given")
    target_width = user_axes[0].bbox.width / user_axes[0].figure.dpi if user_axes else parse_width(width)
    token = _target.set(_FigureTarget(target_width, user_axes))
    try:
        with matplotlib.rc_context({} if user_axes else _RC_PARAMS):
            yield
    finally:
        _target.reset(token)


def parse_width(width: Width | None) -> float:
    """Return `width` in inches. Raise `InputError` unless `width` is None, a key of `WIDTHS` or a number in range."""
    try:
        value = float(WIDTHS.get(str(width)) or (WIDTHS["two-column"] if width is None else width))
    except TypeError, ValueError:
        value = 0
    if not _MIN_WIDTH <= value <= _MAX_WIDTH:
        raise brinkbot.InputError(
            f"width = {width!r}: should be {' or '.join(WIDTHS)}, or inches from {_MIN_WIDTH} to {_MAX_WIDTH:.0f}"
        )
    return value


def create_panels(
    titles: Sequence[str], *, columns: int = 3, rows: Sequence[int] = (), aspect: float = 0.55
) -> PanelGrid:
    """Create a panel for each of the first `MAX_PANELS` `titles`, with `columns` panels per two-column page width.

    A panel's height is computed from its text line count in `rows`, if given, or else from the panel width and
    `aspect`.
    """
    width, user_axes = _target.get()
    count = min(len(titles), MAX_PANELS)
    columns = 1 if len(user_axes) > 1 else min(count, max(1, round(columns * width / WIDTHS["two-column"])))
    panel_heights = [0.65 + 0.135 * lines for lines in rows[:count]] or [
        aspect * min(width / columns, 4.5) + 0.6
    ] * count
    character_count = int(width / columns / _CHARACTER_WIDTH * _FONT_SIZE / matplotlib.rcParams["font.size"])
    wrapped_titles = [wrap_text(title, max(20, character_count - 4)) for title in titles[:count]]
    panel_heights = [
        height + _LINE_HEIGHT * title.count("\n") for height, title in zip(panel_heights, wrapped_titles, strict=True)
    ]
    heights = [max(panel_heights[start : start + columns]) for start in range(0, count, columns)]
    if user_axes:
        figure = user_axes[0].figure
        all_axes = user_axes if len(user_axes) == count else _subdivide_axes(user_axes, count, columns, heights)
    else:
        figure = TrueTypeFigure((width, sum(heights)), layout=ConstrainedLayoutEngine(h_pad=0.05))
        grid = figure.add_gridspec(len(heights), columns, height_ratios=heights)
        all_axes = [figure.add_subplot(grid[divmod(index, columns)]) for index in range(count)]
    for axes, title in zip(all_axes, wrapped_titles, strict=True):
        axes.set_title(title)
        axes.spines[["top", "right"]].set_visible(False)
        if not user_axes:
            axes.tick_params(labelsize=_FONT_SIZE, length=2.5, width=0.6, pad=2)
    if count < len(titles):
        figure.supxlabel(f"The first {count} of {len(titles)} panels")
    return PanelGrid(figure.figure, all_axes, titles, character_count)


def _subdivide_axes(user_axes: list[Axes], count: int, columns: int, heights: list[float]) -> list[Axes]:
    """Replace the single subplot in `user_axes` with a grid of `count` panels."""
    figure = user_axes[0].figure
    subplot_spec = user_axes[0].get_subplotspec()
    if len(user_axes) > 1 or subplot_spec is None:
        raise brinkbot.InputError(
            f"ax has {len(user_axes)} axes: should be one subplot, or {count}, one for each panel"
        )
    user_axes[0].remove()
    grid = subplot_spec.subgridspec(len(heights), columns, height_ratios=heights)
    return [figure.add_subplot(grid[divmod(index, columns)]) for index in range(count)]


def wrap_text(text: object, width: int = 44) -> str:
    """Return `text` wrapped at `width` characters, with dollar signs escaped so that matplotlib renders no mathtext."""
    lines = textwrap.wrap(str(text), width, max_lines=_MAX_TITLE_LINES, break_on_hyphens=False, placeholder="…")
    return "\n".join(lines).replace("$", r"\$")


def truncate_text(text: str, width: int = 56) -> str:
    """Return `text` escaped on one line, and elided in the middle if longer than `width` characters."""
    return wrap_text(text if len(text) <= width else f"{text[: width // 2 - 1]}…{text[-width // 2 :]}", 2 * width)

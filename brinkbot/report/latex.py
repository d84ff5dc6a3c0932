"""Tables as LaTeX that fits a page of the `article` class, at any font size, and needs only `booktabs`.

Widths are in points of 10-point Computer Modern, whose metrics come with matplotlib.
"""

import functools
import itertools
import re
import textwrap
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
import pandas as pd
from matplotlib.ft2font import FT2Font, LoadFlags

from brinkbot.report.tables import format_headings, format_value, get_text_column_mask


class _PageLimits(NamedTuple):
    """The width and column padding in points, and the number of lines, that a table on one page may use."""

    width: float
    column_padding: float
    line_count: int


# The smallest text block of the three font sizes, less a paragraph indent (normal) or a caption (compact).
_NORMAL, _COMPACT = _PageLimits(310, 12, 33), _PageLimits(380, 7, 40)
_MAX_LINE_LENGTH = 18  # Characters of text in a compact table's column. The widest glyphs are 10.3 points.
_RULE_LINE_COUNT = 2  # The height, in lines, of a tabular's rules and trailing space
_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    # At the start of a row, these characters would be parsed as arguments of the preceding `\\`.
    | {character: f"{{{character}}}" for character in "[]*"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        "−": "$-$",
    }
)


class _LatexColumn(NamedTuple):
    """A formatted table column, with its `tabular` alignment and its width in points."""

    alignment: str
    entries: list[list[str]]  # The lines of LaTeX of the heading, and then of each row
    width: float


def to_latex(table: pd.DataFrame) -> str:
    r"""Return `table` as LaTeX that fits a page of the `article` class, with text escaped and numbers rounded.

    A small table is one `tabular`. A larger table is set in `\footnotesize` with wrapped text, and is partitioned:
    by columns, repeating the key columns, and by rows, repeating the heading. The output needs
    `\usepackage{booktabs}`, and for names outside the Latin alphabet, LuaLaTeX or XeLaTeX.

    Args:
        table: any table, such as `cell_table(results)` or some of its columns. The index is omitted.

    Example:
        >>> print(to_latex(pd.DataFrame({"arena": ["50%_full"], "score": [-1.234]})), end="")
        \begin{tabular}{lr}
        \toprule
        arena & score \\
        \midrule
        50\%\_full & $-1.23$ \\
        \bottomrule
        \end{tabular}
    """
    rows = range(1, len(table) + 1)
    if len(table) < _NORMAL.line_count and _is_within_width(columns := _format_columns(table, wrap=False), _NORMAL):
        return _format_tabular(columns, rows) + "\n"
    blocks = _split_columns(table)
    return "\\par\n".join(_format_page(blocks, page_rows) for page_rows in _split_rows(blocks, rows))


def _format_columns(table: pd.DataFrame, *, wrap: bool) -> list[_LatexColumn]:
    columns = []
    for heading, is_text, values in zip(
        format_headings(table), get_text_column_mask(table), table.to_numpy(object).T, strict=True
    ):
        entries = [_format_table_entry(value, _MAX_LINE_LENGTH if wrap else None) for value in values]
        heading_length = max((len(word) for word in heading.split()), default=1)
        entries.insert(0, _format_table_entry(heading, min(heading_length, _MAX_LINE_LENGTH) if wrap else None))
        width = max(line_width for entry in entries for _, line_width in entry)
        columns.append(_LatexColumn("l" if is_text else "r", [[line for line, _ in entry] for entry in entries], width))
    return columns


def _format_table_entry(value: Any, max_length: int | None) -> list[tuple[str, float]]:
    """Return the LaTeX and width of each line of `value`. Only text is wrapped, at `max_length` characters."""
    text = " ".join(format_value(value).split())
    if text and pd.api.types.is_number(value) and not isinstance(value, bool):
        width = _measure_text_width(
            text.replace("e", "+++").replace("-", "+")
        )  # A minus sign is as wide as a plus sign.
        text = re.sub(r"e-0*(\d+)", r" \\times 10^{-\1}", text)
        return [("$" + text.replace(",", "{,}").replace("inf", r"\infty") + "$", width)]
    lines = textwrap.wrap(text, max_length) if text and max_length else [text]
    return [(re.sub("-(?=-)", "-{}", line.translate(_ESCAPES)), _measure_text_width(line)) for line in lines]


def _measure_text_width(text: str) -> float:
    return sum(map(_measure_character_width, text))


@functools.cache
def _measure_character_width(character: str) -> float:
    """Return the width of `character` in points, or the upper bound 1 em if its font encoding differs from ASCII."""
    if not (character.isascii() and (character.isalnum() or character in " +,-./:()=")):
        return 10
    font = FT2Font(str(Path(matplotlib.get_data_path(), "fonts", "ttf", "cmr10.ttf")))
    return 10 * font.load_char(ord(character), LoadFlags.NO_SCALE).horiAdvance / font.units_per_EM


def _is_within_width(columns: list[_LatexColumn], limits: _PageLimits, fraction: float = 1) -> bool:
    return sum(column.width + limits.column_padding for column in columns) <= fraction * limits.width


def _split_columns(table: pd.DataFrame) -> list[list[_LatexColumn]]:
    """Split `table` into blocks of columns that each fit a page, keeping each estimate with its interval bounds."""
    columns = _format_columns(table, wrap=True)
    if _is_within_width(columns, _COMPACT):
        return [columns]
    key_columns = _find_key_columns(columns)
    blocks: list[list[_LatexColumn]] = [[]]
    if not _is_within_width(key_columns, _COMPACT, 0.45):
        key_columns = _format_columns(pd.DataFrame({"row": range(1, len(table) + 1)}), wrap=True)
        blocks = [key_columns.copy()]
    is_interval_end = [heading.rpartition(" ")[2] in ("low", "high") for heading in format_headings(table)]
    for index, column in enumerate(columns):
        end_count = len(list(itertools.takewhile(bool, is_interval_end[index + 1 : index + 3])))
        group = [column] if is_interval_end[index] else columns[index : index + 1 + end_count]
        if blocks[-1] and not _is_within_width(blocks[-1] + group, _COMPACT):
            blocks.append(key_columns.copy())
        blocks[-1].append(column)
    return blocks


def _find_key_columns(columns: list[_LatexColumn]) -> list[_LatexColumn]:
    """Return the leftmost non-redundant subset of `columns` whose values identify the rows."""
    key_columns: list[_LatexColumn] = []
    row_keys: list[tuple[str, ...]] = [()] * (len(columns[0].entries) - 1)
    for column in columns:
        extended_keys = [(*key, "\n".join(entry)) for key, entry in zip(row_keys, column.entries[1:], strict=True)]
        if len(set(extended_keys)) > len(set(row_keys)):
            key_columns.append(column)
            row_keys = extended_keys
    return key_columns


def _split_rows(blocks: list[list[_LatexColumn]], rows: range) -> list[list[int]]:
    """Partition the indices `rows` into pages, on each of which all `blocks` are stacked. Row 0 is the heading."""

    def count_lines(row: int) -> int:
        return sum(max((len(column.entries[row]) for column in block), default=0) for block in blocks)

    capacity = _COMPACT.line_count - count_lines(0) - _RULE_LINE_COUNT * len(blocks)
    pages: list[list[int]] = [[]]
    used_lines = 0
    for row in rows:
        if pages[-1] and used_lines + count_lines(row) > capacity:
            pages.append([])
            used_lines = 0
        pages[-1].append(row)
        used_lines += count_lines(row)
    return pages


def _format_page(blocks: list[list[_LatexColumn]], rows: list[int]) -> str:
    """Return LaTeX for `rows` of all `blocks`, stacked in an outer `tabular` to form a single box."""
    body = "\\\\\\addlinespace\n".join(_format_tabular(block, rows) + "%\n" for block in blocks)
    preamble = r"\noindent{\footnotesize\setlength{\tabcolsep}{0.33em}%"
    return f"{preamble}\n\\begin{{tabular}}{{@{{}}l@{{}}}}\n{body}\\end{{tabular}}}}\n"


def _format_tabular(columns: list[_LatexColumn], rows: range | list[int]) -> str:
    def format_row(row: int) -> list[str]:
        lines = itertools.zip_longest(*(column.entries[row] for column in columns), fillvalue="")
        return [" & ".join(line) + r" \\" for line in lines]

    alignments = "".join(column.alignment for column in columns)
    body = [r"\toprule", *format_row(0), r"\midrule", *itertools.chain(*map(format_row, rows)), r"\bottomrule"]
    return "\n".join([rf"\begin{{tabular}}{{{alignments}}}", *body, r"\end{tabular}"])

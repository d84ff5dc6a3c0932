"""Formatting of tables for HTML and CSV."""

import re
from typing import Any

import pandas as pd

_FORMULA_PREFIXES = ("=", "+", "-", "@")


def encode_csv(table: pd.DataFrame) -> bytes:
    """Return `table` as CSV. A value or heading that a spreadsheet would run as a formula gets a leading apostrophe."""
    return table.map(_escape_formula).rename(columns=_escape_formula).to_csv(index=False).encode("utf-8-sig")


def _escape_formula(value: Any) -> Any:
    is_formula = isinstance(value, str) and (
        value.startswith(("\t", "\r")) or value.lstrip().startswith(_FORMULA_PREFIXES)
    )
    return f"'{value}" if is_formula else value


def format_headings(table: pd.DataFrame) -> list[str]:
    """Return the column names of `table` as words. The column `fresh_score` is the test score."""
    return [re.sub("^fresh_score", "test_score", str(name)).replace("_", " ") for name in table.columns]


def get_text_column_mask(table: pd.DataFrame) -> list[bool]:
    """Return whether each column of `table` is non-numeric."""
    return [not pd.api.types.is_numeric_dtype(dtype) for dtype in table.dtypes]


def format_value(value: Any) -> str:
    """Return `value` as the text of a table entry, which is empty for a missing value."""
    if pd.isna(value) is True:
        return ""
    return format_number(value) if isinstance(value, float) else str(value)


def format_count(count: int, noun: str) -> str:
    """Return `count` followed by the singular or plural of `noun`."""
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def format_number(value: float) -> str:
    """Return `value` with three significant digits, or as an integer if `abs(value)` is at least 100."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"

"""HTML summaries of results, studies and controllers for Jupyter notebooks."""

import html
from collections.abc import Mapping
from typing import Any

import pandas as pd

_MAX_TABLE_ROWS = 30
_MAX_TEXT_LENGTH = 300  # In characters


def render_summary_html(title: str, properties: Mapping[str, Any], table: pd.DataFrame | None = None) -> str:
    """Return HTML with `title`, one row per non-empty value of `properties`, and `table`. All text is escaped."""
    rows = "".join(
        f"<tr><th>{_escape_text(name)}</th><td style='text-align: left'>{_escape_text(value)}</td></tr>"
        for name, value in properties.items()
        if str(value)
    )
    body = f"<b>{_escape_text(title)}</b><table>{rows}</table>"
    if table is not None:
        body += table.to_html(max_rows=_MAX_TABLE_ROWS, float_format="{:.4g}".format, border=0)
    # These classes stop MathJax from typesetting text between dollar signs.
    return f"<div class='tex2jax_ignore mathjax_ignore'>{body}</div>"


def _escape_text(value: object) -> str:
    """Return `value` as HTML-escaped text, truncated to `_MAX_TEXT_LENGTH`."""
    text = str(value)
    if len(text) > _MAX_TEXT_LENGTH:
        text = text[:_MAX_TEXT_LENGTH] + "…"
    return html.escape(text)

"""Tests that LaTeX tables preserve every value and fit a page of the `article` class."""

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from brinkbot import report


def create_cell_table(row_count, **labels):
    rng = np.random.default_rng(0)
    columns = {"task": "obstacle-avoidance", **labels, "bias": np.arange(row_count) / 100, "rank": 1, "finished": 16}
    for measure, scale in {"area": 1e5, "best_score": 50, "fresh_score": 50, "derrida": 1e-3}.items():
        columns |= {f"{measure}{suffix}": rng.normal(0, scale, row_count) for suffix in ("", "_low", "_high")}
    return pd.DataFrame(columns)


TABLES = {
    "few_cells": create_cell_table(3),
    "many_cells": create_cell_table(100, mechanism=["in-out", "mutation"] * 50),
    "many_settings": create_cell_table(8, **{f"long_setting_{index}": [*"abcdefgh"] for index in range(20)}),
    "wide_keys": create_cell_table(
        8, **{f"key_{bit}": [f"{'W' * 40}{row >> bit & 1}" for row in range(8)] for bit in range(3)}
    ),
    "prose": pd.DataFrame({"finding": [1, 2], "paper": ["a <long> claim_50% " * 12] * 2, "p": [1.5e-17, np.nan]}),
    "narrow_and_long": pd.DataFrame({"index": range(150)}),
    "widest_plain": pd.DataFrame({f"c{index}": [-12345.0] * 32 for index in range(6)}),
    "empty": create_cell_table(0),
}


def test_split_table_preserves_values_and_keeps_interval_bounds_together():
    table = create_cell_table(100)
    rows = {}
    for block in re.findall(r"\\toprule\n(.*?)\\midrule\n(.*?)\\bottomrule", report.to_latex(table), re.DOTALL):
        heading_lines, lines = (
            [line.removesuffix(r" \\").split(" & ") for line in part.splitlines()] for part in block
        )
        names = ["_".join(filter(None, words)).replace(" ", "_") for words in zip(*heading_lines, strict=True)]
        assert all(f"{name.removesuffix('_low')}_high" in names for name in names if name.endswith("_low"))
        for line in lines:
            values = dict(zip(names, line, strict=True))
            rows.setdefault(values["bias"], {}).update(values)
    actual = pd.DataFrame(rows.values()).drop(columns="task")
    actual = actual.map(lambda text: float(text.strip("$").replace("{,}", "").replace(r" \times 10^{", "e").strip("}")))
    np.testing.assert_allclose(actual, table.drop(columns="task"), rtol=0.006)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex isn't installed")
@pytest.mark.parametrize("font_size", [10, 11, 12])
def test_tables_fit_an_article_page(font_size):
    body = "\n\\clearpage\n".join(map(report.to_latex, TABLES.values()))
    preamble = rf"\documentclass[{font_size}pt]{{article}}\usepackage{{booktabs}}"
    Path("tables.tex").write_text(f"{preamble}\n\\begin{{document}}\n{body}\\end{{document}}\n")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-draftmode", "tables.tex"]
    process = subprocess.run(command, capture_output=True, text=True, check=False)
    assert process.returncode == 0, process.stdout
    assert re.findall("Overfull.*", Path("tables.log").read_text()) == []

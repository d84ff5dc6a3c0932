"""Tests of the figures, tables, headlines and HTML page of reports."""

import html.parser
import json
import runpy
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats

import brinkbot
from brinkbot import report
from brinkbot.assets import ARENAS
from brinkbot.report import statistics

from support.helpers import EXAMPLES, STORED

UNSAFE_NAMES = ["<script>x", "=1+1", "$x^$", "_é漢"]


def run_study(out="out", **study):
    return brinkbot.run(study, out=out, workers=1, progress=False)


def parse_report(results):
    """Write the report of `results`, and return its start tags and its text."""
    tags, texts = [], []
    parser = html.parser.HTMLParser()
    parser.handle_starttag = lambda *tag: tags.append(tag)
    parser.handle_data = texts.append
    parser.feed(report.write_report(results).read_text(encoding="utf-8"))
    return tags, "".join(texts)


def test_statistics_use_the_replicate_as_sampling_unit():
    results = run_study(bias=[0.21, 0.5], nodes=100, epochs=150, replicates=6)
    means = results.champions.groupby(["bias", "replicate"]).best_score.mean()
    (test,) = report.wilcoxon_table(results).query("measure == 'best_score'").itertuples()
    assert (test.unit, test.p) == ("replicate", pytest.approx(stats.mannwhitneyu(means[0.21], means[0.5]).pvalue))
    row = report.cell_table(results).set_index("bias").loc[0.21]
    assert row[["best_score", "best_score_low", "best_score_high"]].tolist() == pytest.approx(
        statistics.compute_confidence_interval(means[0.21].to_numpy())
    )
    assert (
        f"“bias {results.summary.bias[0]}” leads with an area of {results.summary.area[0]:,.0f}"
        in report.headlines(results)[0]
    )
    assert report.rank_table(results).query("basis == 'nominal'").eval("robots * mean_rank").sum() == pytest.approx(
        120 * 121 / 2
    )
    assert report.published_area_table(results) is None


def test_headline_matches_figure_and_reports_cell_with_higher_test_score():
    results = run_study(bias=[0.21, 0.5], nodes=30, epochs=2, robots=1, replicates=6)
    is_leader = results.champions.bias == 0.5
    noise = results.champions.replicate
    results.champions = results.champions.assign(
        area=100.0 * is_leader + noise, best_score=1.0 * noise, fresh_score=np.where(is_leader, -110.0, 12.0)
    )
    (headline,) = report.headlines(results)
    assert "more than “bias 0.21”, which is significant (Holm-corrected p = 0.0022)" in headline
    assert "Its test score is not the highest: -110, against 12 for “bias 0.21”" in headline
    assert report.wilcoxon_figure(results).axes[0].collections[0].get_array().min() == pytest.approx(2 / 924)


def test_headline_omits_p_values_if_there_are_too_few_replicates():
    changes = [{"epoch": 2, "slow_wheels": [0, 1, 2]}]
    results = run_study(changes=changes, nodes=30, epochs=2, robots=1, replicates=2)
    fault_count = results.champions.slow_wheels
    results.champions = results.champions.assign(score_after_change=-1.0 * fault_count, fresh_score=1.0 * fault_count)
    (headline,) = report.headlines(results)
    assert "too few replicates for a significance test" in headline
    assert "2 less than the no-fault control “slow_wheels 0”." in headline
    assert headline.endswith("not the highest: 0, against 2 for “slow_wheels 2”.")
    assert "p =" not in headline


def test_none_axis_value_is_reported_and_reproduced():
    sizes = {"founders": 2, "population": 2, "generations": 1, "fresh_exams": 1, "replicates": 1}
    results = run_study(kind="evolution", task="xor", trials=[None, 5], **sizes)
    text = parse_report(results)[1]
    assert "“trials None”" in text
    assert "“trials 5”" in text
    assert "not the highest" not in text
    runpy.run_path("out/report/study.py")
    assert brinkbot.load("repeat").scores.equals(results.scores)


def test_report_includes_published_values_and_a_reproduction_command(cli, monkeypatch):
    results = run_study(mechanism="hybrid", bias=0.1, replicates=1)
    assert report.published_area_table(results)[["published", "area"]].values.tolist() == [
        [26079.86, results.summary.area[0]]
    ]
    tags, text = parse_report(results)
    assert "test score" in text
    assert "fresh score" not in text.lower()
    assert all(
        value.startswith(("data:", "#")) for _, pairs in tags for name, value in pairs if name in ("src", "href")
    )
    assert sum(tag == "img" for tag, _ in tags) == len(list(Path("out/report").glob("*.pdf"))) == 10
    monkeypatch.chdir("out")
    assert cli(*shlex.split(text.strip().splitlines()[-1])[1:])[0] == 0
    assert brinkbot.load("repeat").scores.equals(results.scores)


@pytest.fixture(scope="module")
def grid_results(tmp_path_factory):
    study = {"mechanism": ["in-out", "hybrid"], "bias": [0.1, 0.21, 0.5], "nodes": 30, "epochs": 2, "replicates": 2}
    return run_study(tmp_path_factory.mktemp("grid"), robots=2, **study)


FIGURES = sorted({name for name in report.__all__ if name.endswith("_figure")} - {"arena_figure", "knock_out_figure"})


@pytest.mark.parametrize("name", FIGURES)
def test_figure_supports_column_width_and_user_axes(grid_results, name):
    draw = getattr(report, name)
    cells = {"mechanism": "hybrid", "bias": [0.1, 0.5]}
    if name in ("earned_figure", "incumbent_figure"):
        grid_results = run_study(**grid_results.settings | {"changes": [{"epoch": 2, "slow_wheels": 1}]})
    if (figure := draw(grid_results, cells=cells, width="one-column")) is None:
        assert name.removeprefix("draw_").partition("_")[0] in (
            "circuit",
            "cluster",
            "final",
            "gate",
            "generation",
            "picture",
            "archive",
            "partial",
            *("behavioral", "condition", "genotypic", "machine", "pareto", "transfer"),
        )
        return
    figure.savefig("figure.pdf")
    document = Path("figure.pdf").read_bytes()
    box = figure.get_tightbbox()
    assert (b"/Type3" in document, b"/FontFile2" in document, b"/MediaBox [ 0 0 244.8 " in document) == (0, 1, 1)
    assert 0 <= box.x0 < box.x1 <= 3.4
    user_figure = Figure()
    left, right = user_figure.subplots(1, 2)
    assert draw(grid_results, cells=cells, ax=right) is user_figure
    assert [len(axes.get_children()) > len(left.get_children()) for axes in user_figure.axes[1:]] == [True] * len(
        figure.axes
    )
    assert (left.has_data(), left.get_xscale(), user_figure.legends) == (False, "linear", [])


def test_filtered_cells_keep_their_colors_and_values(grid_results):
    unfiltered_figure = report.curve_figure(grid_results)
    first, second = Figure().subplots(2)
    report.curve_figure(grid_results, cells={"bias": 0.5}, ax=[first, second])
    (line,) = second.lines
    expected_line = unfiltered_figure.axes[1].lines[2]
    assert (line.get_color(), line.get_ydata().tolist()) == (
        expected_line.get_color(),
        expected_line.get_ydata().tolist(),
    )
    assert [text.get_text() for text in first.get_legend().texts] == ["bias 0.5"]
    assert report.cell_table(grid_results, cells={"bias": 0.5}).area.tolist() == pytest.approx(
        grid_results.summary.query("bias == 0.5").area.tolist()
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cells": {"bias": 0.3}}, "choose from: 0.1, 0.21, 0.5"),
        ({"cells": {"nodes": 30}}, "not an axis"),
        ({"cells": "hybrid"}, "should be a dict"),
        ({"width": "wide"}, "one-column or two-column"),
        ({"width": 85}, "inches from"),
        ({"ax": Figure().subplots(3)}, "or 2, one for each panel"),
        ({"ax": Figure()}, "should be a matplotlib Axes"),
    ],
)
def test_invalid_figure_option_raises_input_error(grid_results, options, message):
    with pytest.raises(brinkbot.InputError, match=message):
        report.curve_figure(grid_results, **options)


def test_latex_escapes_special_characters():
    table = pd.DataFrame({"my_arena": [r"[\input{x}&$", "a--b\n~^#%<"], "p": [1.5e-7, np.nan], "area": [-12345.6, 2]})
    assert report.to_latex(table).splitlines()[2:6] == [
        r"my arena & p & area \\",
        r"\midrule",
        r"{[}\textbackslash{}input\{x\}\&\$ & $1.5 \times 10^{-7}$ & $-12{,}346$ \\",
        r"a-{}-b \textasciitilde{}\textasciicircum{}\#\%\textless{} &  & $2$ \\",
    ]


def test_user_supplied_names_are_escaped_in_html_latex_and_csv():
    for index, name in enumerate(UNSAFE_NAMES):
        Path(name).write_text(ARENAS["square"].read_text().replace("1.25", f"1.{index}"))
    _, text = parse_report(run_study(arena=UNSAFE_NAMES, nodes=50, epochs=2, robots=2, replicates=2))
    assert all(name in text for name in UNSAFE_NAMES)
    assert Path("out/report.html").read_text(encoding="utf-8").count("<script") == 1  # The player's script
    assert r"\$x\textasciicircum{}\$" in Path("out/report/cell.tex").read_text(encoding="utf-8")
    assert set(pd.read_csv("out/report/cell.csv").arena) == {*UNSAFE_NAMES, "'=1+1"} - {"=1+1"}


def test_report_supports_incomplete_evolution_study():
    study = {
        "kind": "evolution",
        "task": ["xor", "maze"],
        "gates": ["cmb", "buffet"],
        "generations": 2,
        "replicates": 3,
    }
    results = brinkbot.run(study, out="out", shard="1/2", workers=1, progress=False)
    assert "6 of its 12 replicates are missing" in parse_report(results)[1]
    assert isinstance(report.circuit_figure(results), Figure)
    assert [report.curve_figure(results), report.rank_figure(results), report.drift_table(results)] == [None] * 3
    assert set(report.findings_table(results).finding) == {1, 2, 4}
    assert {"generation", "final", "gate", "cluster", "circuit"} <= {
        path.stem for path in Path("out/report").glob("*.png")
    }


@pytest.mark.parametrize("kind", ["adaptation", "evolution"])
def test_report_supports_mixed_controllers_and_tasks(kind):
    sizes = (
        {"epochs": 1} if kind == "adaptation" else {"founders": 2, "population": 2, "generations": 1, "fresh_exams": 1}
    )
    mixed_axes = {
        "task": ["obstacle-avoidance", "xor"],
        "controller": ["boolean-network", "markov-brain"],
        "mechanism": "hybrid",
    }
    assert "On xor" in parse_report(run_study(kind=kind, **mixed_axes, **sizes, robots=1, nodes=30, replicates=1))[1]


@pytest.mark.parametrize("setting", ["task", "mechanism", "gates", "gym"])
def test_untrusted_directory_executes_no_stored_code(cli, setting):
    shutil.copytree(STORED / "adaptation", "untrusted")
    manifest = json.loads(Path("untrusted/study.json").read_text())
    source = "open('executed', 'w').close()\n" + (EXAMPLES / "phototaxis.py").read_text()
    Path("plugin.py").write_text(source)
    name, value = ("task", "gym:plugin:Plugin-v0") if setting == "gym" else (setting, "plugin.py:PHOTOTAXIS")
    manifest |= {"files": {"plugin.py": source}}
    for cell in manifest["cells"]:
        cell["labels"][name] = value
    manifest["settings"] |= {name: [value], "controller": "markov-brain", "files": manifest["files"]}
    Path("untrusted/study.json").write_text(json.dumps(manifest))
    assert cli("report", "untrusted")[0] == 0
    status, _, stderr = cli("watch", "untrusted", "--video", "a.gif")
    assert (status, "--trust" in stderr, Path("executed").exists()) == (2, True, False)

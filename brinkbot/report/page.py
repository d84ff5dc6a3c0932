"""The report: a self-contained HTML page, and a directory with each figure and table as a file."""

import base64
import hashlib
import importlib.resources
import io
import re
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd
from matplotlib.figure import Figure

import brinkbot
from brinkbot.core.atomic_files import write_atomic
from brinkbot.report import (
    adaptation,
    archives,
    arenas,
    behaviour,
    brains,
    changes,
    comparisons,
    conditions,
    evolution,
    latex,
    machines,
    pareto,
    partial,
    published,
    regimes,
    replicates,
    tables,
    transfer,
)
from brinkbot.report.cells import list_cells
from brinkbot.report.layout import Width, parse_width
from brinkbot.report.options import get_caption
from brinkbot.report.recordings import create_playlist, get_recording_failures
from brinkbot.report.reproduction import write_reproductions
from brinkbot.storage.combination import describe_rule_differences
from brinkbot.storage.manifest import MANIFEST_FILENAME

_MAX_TABLE_ROWS = 200
_MAX_EXPANDED_ROWS = 30  # Longer tables are initially collapsed.

ReportFunction = Callable[..., Figure | pd.DataFrame | None]
_DIFFERENCES: list[ReportFunction] = [comparisons.wilcoxon_figure, comparisons.wilcoxon_table]
_CONDITIONS: list[ReportFunction] = [conditions.draw_condition_figure, conditions.create_condition_table]
_BEHAVIOUR: list[ReportFunction] = [
    arenas.path_figure,
    behaviour.trace_figure,
    behaviour.picture_figure,
    behaviour.activity_figure,
]
_PARTIAL_SECTION: dict[str, list[ReportFunction]] = {"Unfinished replicates": [partial.draw_partial_figure]}
_SECTIONS: dict[str, dict[str, list[ReportFunction]]] = {
    "adaptation": {
        "Scores": [adaptation.curve_figure, adaptation.area_figure, adaptation.best_figure, comparisons.cell_table],
        "Conditions": _CONDITIONS,
        "Changes": [changes.earned_figure, changes.incumbent_figure, changes.recovery_table],
        "Comparison with the paper": [published.published_area_table, published.published_rank_table],
        "Differences": _DIFFERENCES,
        "Regimes": [adaptation.derrida_figure, regimes.rank_figure, regimes.rank_table],
        "Drift": [regimes.drift_figure, regimes.drift_table],
        "State machines": [machines.draw_machine_figure],
        "Behaviour": _BEHAVIOUR,
        "Information": [adaptation.information_figure, regimes.information_table],
    },
    "evolution": {
        "Scores": [evolution.generation_figure, evolution.final_figure, comparisons.cell_table],
        "Conditions": _CONDITIONS,
        "Changes": [changes.earned_figure, changes.recovery_table],
        "Comparison with the paper": [published.findings_table],
        "Differences": _DIFFERENCES,
        "Transfer": [transfer.draw_transfer_figure, transfer.create_transfer_table],
        "Pareto fronts": [pareto.draw_pareto_figure, pareto.create_hypervolume_table],
        "Diversity": [evolution.draw_genotypic_diversity_figure, evolution.draw_behavioral_diversity_figure],
        "Archives": [archives.archive_figure],
        "Gates": [evolution.gate_figure, evolution.cluster_figure, evolution.gate_table, brains.circuit_figure],
        "State machines": [machines.draw_machine_figure],
        "Behaviour": _BEHAVIOUR,
    },
}


def write_report(
    results: brinkbot.Results | str | Path | Iterable[str | Path],
    *,
    width: Width | None = None,
    out: str | Path | None = None,
) -> Path:
    """Write report.html to the directory `out`, and each figure and table to its subdirectory report/.

    Args:
        results: the results of one or several studies, finished or not, or their directories.
        width: the figure width: "one-column", "two-column" (the default), or a number of inches.
        out: the output directory. By default it is the study's own, or A-vs-B beside the first of the studies A and B.

    Example:
        >>> report.write_report(brinkbot.load("runs/demo"))  # doctest: +SKIP
    """
    width = parse_width(width)
    results = results if isinstance(results, brinkbot.Results) else brinkbot.load(results)
    if not results.list_started_cells():
        raise brinkbot.InputError(f"{results.source_name} contains no finished replicate or partial curve yet")
    directory = _create_output_directory(results, results.folder if out is None else Path(out).expanduser())
    for stale_path in directory.glob("partial.p[dn][fg]"):
        stale_path.unlink()
    cells = [] if results.champions.empty else list_cells(results)
    functions_by_title = _PARTIAL_SECTION | (_SECTIONS[results.kind] if cells else {})
    sections = {
        title: [
            entry for function in functions if (entry := _create_section_entry(function, results, directory, width))
        ]
        for title, functions in functions_by_title.items()
    }
    replicate_table = replicates.create_replicate_table(results)
    write_atomic(directory / "replicates.csv", tables.encode_csv(replicate_table))
    environment = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True, trim_blocks=True)
    script = importlib.resources.files(__package__).joinpath("player.js").read_text("utf-8")
    page = environment.get_template("page.html").render(
        results=results,
        rule_differences=describe_rule_differences(results.studies),
        headlines=comparisons.headlines(results) if cells else [],
        sections={title: entries for title, entries in sections.items() if entries},
        playlist=create_playlist(results) if cells else {},
        failures=get_recording_failures(results) if cells else {},
        cell_count=len(cells),
        replicate_count=len(replicate_table),
        has_bias=any("bias" in cell.settings for cell in cells),
        has_derrida="derrida" in results.champions and results.champions["derrida"].notna().any(),
        critical_range=regimes.CRITICAL_RANGE,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        reproductions=write_reproductions(results.studies, directory),
    )
    path = directory.parent / "report.html"
    write_atomic(path, page.encode())
    return path


def _create_output_directory(results: brinkbot.Results, output_directory: Path) -> Path:
    """Create and return the subdirectory report/ of `output_directory`, unless that holds other results."""
    is_own_directory = [output_directory.resolve()] == [study.directory for study in results.studies]
    if (output_directory / MANIFEST_FILENAME).exists() and not is_own_directory:
        raise brinkbot.InputError(
            f"out = {str(output_directory)!r}: is a results directory, whose own report would be replaced; "
            "choose another directory"
        )
    try:
        (output_directory / "report").mkdir(parents=True, exist_ok=True)
    except FileExistsError, NotADirectoryError:
        raise brinkbot.InputError(
            f"out = {str(output_directory)!r}: it and its entry report should be directories, not files"
        ) from None
    return output_directory / "report"


def _create_section_entry(
    function: ReportFunction, results: brinkbot.Results, directory: Path, width: Width | None
) -> dict[str, Any] | None:
    """Save the output of `function(results)` to `directory`. Return its template data, or None if not applicable."""
    name, _, suffix = re.sub("^(draw|create)_", "", function.__name__).rpartition("_")
    output = function(results, width=width) if suffix == "figure" else function(results)
    if output is None:
        return None
    entry = {"name": name, "caption": get_caption(function)}
    if isinstance(output, Figure):
        image = base64.b64encode(_save_figure(output, directory / name)).decode()
        return entry | {"image": image, "width": output.get_figwidth()}
    write_atomic(directory / f"{name}.csv", tables.encode_csv(output))
    write_atomic(directory / f"{name}.tex", latex.to_latex(output).encode())
    text_mask = tables.get_text_column_mask(output)
    rows = [
        list(zip(map(tables.format_value, row), text_mask, strict=True))
        for row in output.head(_MAX_TABLE_ROWS).to_numpy(object)
    ]
    columns = list(zip(tables.format_headings(output), text_mask, strict=True))
    return entry | {"columns": columns, "rows": rows, "length": len(output), "open": len(output) <= _MAX_EXPANDED_ROWS}


def _save_figure(figure: Figure, stem: Path) -> bytes:
    """Save `figure` as PDF and PNG at the path `stem`, and return the PNG's bytes."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure.set_dpi(200)
        # Compute the layout once. Otherwise each save would draw the figure twice.
        if engine := figure.get_layout_engine():
            engine.execute(figure)
        figure.set_layout_engine(None)
        figure.savefig(image := io.BytesIO(), format="png", dpi=200)
        figure.savefig(document := io.BytesIO(), format="pdf", dpi=300)
    write_atomic(stem.with_suffix(".pdf"), document.getvalue())
    write_atomic(stem.with_suffix(".png"), image.getvalue())
    return image.getvalue()

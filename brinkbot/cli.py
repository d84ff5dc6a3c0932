"""The command-line interface."""

import io
import shlex
import sys
import tomllib
import warnings
from pathlib import Path
from typing import Annotated, Any

import typer

import brinkbot
from brinkbot.core.atomic_files import write_atomic
from brinkbot.viewer.playback import find_playbacks
from brinkbot.viewer.window import record_video, run_viewer

app = typer.Typer(
    help=brinkbot.__doc__,
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

_COLUMN_DESCRIPTIONS = {
    "score_after_change": "after_change: the mean score in the epochs from the last change on",
    "difference_from_control": "vs_control: the first metric, minus that of the same cell without the fault",
    "area_per_epoch": "area_per_epoch: the area, divided by the number of epochs",
    "area": "area: the area under the best-so-far curve",
    "best_score": "best: the mean of the highest scores in any epoch or generation",
    "fresh_score": "fresh: the champions' mean test score, on held-out seeds",
    "derrida": "derrida: the Derrida coefficient; below 0.7 is ordered, above 1.3 chaotic, otherwise critical",
    "normalized": "normalized: the test score, where 0 is the best input-independent policy and 1 the reference policy",
}
_COLUMN_HEADINGS = {"score_after_change": "after_change", "difference_from_control": "vs_control"}

Overrides = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="KEY=VALUE",
        help="Override a setting. Several values, as in bias=0.1,0.5, define a grid axis.",
    ),
]
Length = Annotated[
    int | None, typer.Option(help="For a study that was run at several lengths: the epochs or generations to load.")
]
Trust = Annotated[bool, typer.Option("--trust", help="Execute the user-defined code that the results reference.")]


def _print_version(requested: bool) -> None:
    if requested:
        print(f"brinkbot {brinkbot.__version__}")
        raise typer.Exit


@app.callback()
def _parse_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Declare the options that precede the command."""


@app.command("list")
def list_studies() -> None:
    """List the built-in studies."""
    for name, description in brinkbot.built_in_studies().items():
        print(f"{name:<20}{description}")


@app.command("run")
def run_study(
    study: Annotated[str, typer.Argument(help="A TOML file, or a name from `brinkbot list`.")],
    overrides: Overrides = None,
    out: Annotated[Path | None, typer.Option(help="The results directory. [default: runs/STUDY]")] = None,
    workers: Annotated[int | None, typer.Option(help="The number of worker processes. [default: all cores]")] = None,
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on a Dask scheduler's workers.")] = None,
    shard: Annotated[str | None, typer.Option(metavar="I/N", help="Run shard I of N, for a job array.")] = None,
    device: Annotated[str, typer.Option(help="cpu, or cuda for an NVIDIA GPU. The results are the same.")] = "cpu",
    with_report: Annotated[bool, typer.Option("--report", help="Write the report afterwards.")] = False,
) -> None:
    """Run a study, or resume one that was interrupted or extended, and rank its cells."""
    try:
        loaded_study = brinkbot.read_study(study, _parse_assignments(overrides))
        results = brinkbot.run(loaded_study, out=out, workers=workers, scheduler=scheduler, shard=shard, device=device)
    except KeyboardInterrupt:
        command = shlex.join(["brinkbot", *sys.argv[1:]])
        print(f"Interrupted. Progress is saved. To resume: {command}", file=sys.stderr)
        raise typer.Exit(130) from None
    if results.missing:
        print(f"This shard is complete. {results.missing:,} replicates of other shards are pending.")
    else:
        print(f"\n{_format_ranking(results)}\n")
    print(f"Results are in {results.folder}")
    if with_report:
        _write_report(results)


@app.command("report")
def create_report(
    directories: Annotated[list[Path], typer.Argument(help="A results directory, or several to compare.")],
    width: Annotated[str, typer.Option(help="Figure width: one-column, two-column, or inches.")] = "two-column",
    length: Length = None,
    out: Annotated[
        Path | None, typer.Option(help="The output directory. [default: the results directory, or A-vs-B beside A]")
    ] = None,
) -> None:
    """Write report.html, and its figures and tables to report/, for finished or running studies."""
    _write_report(brinkbot.load(directories if len(directories) > 1 else directories[0], length=length), width, out)


def _write_report(results: brinkbot.Results, width: str = "two-column", out: Path | None = None) -> None:
    from brinkbot.report import write_report  # Matplotlib and SciPy are slow to import.

    print(f"The report is {write_report(results, width=width, out=out)}")


@app.command("arena")
def draw_arena(
    name: Annotated[str, typer.Argument(help="An arena's .toml or .argos file, or a built-in name.")],
    out: Annotated[Path | None, typer.Option(help="A .png, .pdf or .svg file. [default: NAME.png]")] = None,
) -> None:
    """Validate an arena, and draw it to an image file."""
    from brinkbot.report import arena_figure

    figure = arena_figure(brinkbot.load_arena(name))
    out = out or Path(f"{Path(name).stem}.png")
    if out.suffix.lower() not in (".png", ".pdf", ".svg") or not out.parent.is_dir():
        raise brinkbot.InputError(f"--out {out}: should end in .png, .pdf or .svg, in an existing directory")
    image = io.BytesIO()
    figure.savefig(image, format=out.suffix[1:].lower(), dpi=150)
    write_atomic(out, image.getvalue())
    print(f"Drew {name} to {out}")


@app.command("export")
def export_champion(
    directory: Annotated[Path, typer.Argument(help="A results directory.")],
    out: Annotated[Path, typer.Option(help="The output directory.")],
    champion: Annotated[
        int | None, typer.Option(help="An index in results.champions. [default: the highest test score]")
    ] = None,
    cell: Annotated[list[str] | None, typer.Option(metavar="KEY=VALUE", help="Select among matching cells.")] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Replace the files of an earlier export.")] = False,
    trust: Trust = False,
    length: Length = None,
) -> None:
    """Export a champion as C and Lua, with an ARGoS experiment that runs it."""
    from brinkbot.export import best_champion, write_export

    if cell and champion is not None:
        raise brinkbot.InputError("--champion and --cell are mutually exclusive; pass only one")
    results = brinkbot.load(directory, length=length)
    champion = best_champion(results, _parse_assignments(cell)) if champion is None else champion
    files, omission_reason = write_export(results, champion, out, replace=replace, trust=trust)
    labels = ", ".join(f"{axis} = {value}" for axis, value in results.get_stored_cell(champion).labels.items())
    print(f"Champion {champion} ({labels}) has a test score of {results.champions['fresh_score'][champion]:.1f}.")
    print(f"Wrote {', '.join(file.name for file in files)} to {out}")
    if omission_reason:
        print(f"There is no ARGoS experiment, since {omission_reason}.")
    else:
        print(f"To run it: cd {shlex.quote(str(out))} && argos3 -c experiment.argos")


@app.command("watch")
def show_controllers(
    source: Annotated[
        str, typer.Argument(help="A results directory, to replay its champions, or a study, to view its adaptation.")
    ],
    video: Annotated[Path | None, typer.Option(help="Write a .gif or .mp4 instead of opening a window.")] = None,
    cell: Annotated[list[str] | None, typer.Option(metavar="KEY=VALUE", help="Show only matching cells.")] = None,
    overrides: Overrides = None,
    speed: Annotated[int, typer.Option(min=1, max=1000, help="Simulated seconds per second.")] = 3,
    seconds: Annotated[float, typer.Option(min=0.1, max=120, help="The video's duration.")] = 10,
    trust: Trust = False,
    length: Length = None,
) -> None:
    """Show controllers in a window, or record them to a video."""
    playbacks = find_playbacks(source, _parse_assignments(cell), _parse_assignments(overrides), trust, length)
    if video:
        record_video(playbacks[0], video, speed, seconds)
        print(f"Recorded {playbacks[0].title} to {video}")
    else:
        run_viewer(playbacks, speed)


def _parse_assignments(assignments: list[str] | None) -> dict[str, Any]:
    """Parse the KEY=VALUE strings `assignments` into a dict."""
    return dict(map(_parse_assignment, assignments or []))


def _parse_assignment(text: str) -> tuple[str, Any]:
    """Parse `text` as KEY=VALUE. VALUE is TOML, whose quotes and brackets are optional since shells strip them."""
    name, separator, value = (part.strip() for part in text.partition("="))
    if not separator:
        raise brinkbot.InputError(f"{text!r} should be KEY=VALUE, as in bias=0.5")
    parsed = _parse_value(value)
    if parsed == value and ("," in value or value.startswith("[")):
        return name, [_parse_value(item.strip()) for item in value.strip("[]").split(",")]
    return name, parsed


def _parse_value(text: str) -> Any:
    """Parse `text` as a TOML value, or return `text` unchanged if it is not valid TOML."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text


def _get_decimal_count(column: str) -> int:
    """Return the number of decimals with which the summary column `column` is printed."""
    if column in ("area", "area_error"):
        return 0
    return 1 if "score" in column or column in _COLUMN_HEADINGS else 2


def _format_ranking(results: brinkbot.Results) -> str:
    """Return the summary of `results` as a text table of ranked cells, followed by a legend."""
    summary = results.summary
    table = summary[["task", "rank", *results.label_columns[1:]]].copy()
    metrics = summary.columns[len(results.label_columns) + 1 : -1]
    for column in metrics:
        decimal_count = _get_decimal_count(column)
        heading = "±" if column.endswith("_error") else _COLUMN_HEADINGS.get(column, column.removesuffix("_score"))
        values = summary[column].map(f"{{:,.{decimal_count}f}}".format, na_action="ignore")
        table.insert(len(table.columns), heading, values, allow_duplicates=True)
    legend = [_COLUMN_DESCRIPTIONS[column] for column in metrics if column in _COLUMN_DESCRIPTIONS]
    legend[0] += ", ± its standard error over replicates"
    return "\n".join([table.to_string(index=False, na_rep=""), "", *legend])


def main() -> None:
    """Run the command in `sys.argv`. The exit status is 2 for invalid input, and 1 for a failed run or I/O error."""
    warnings.formatwarning = lambda message, *_, **__: f"brinkbot: {message}\n"
    try:
        app()
    except (brinkbot.InputError, brinkbot.RunError, OSError) as error:
        print(f"brinkbot: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, brinkbot.InputError) else 1)

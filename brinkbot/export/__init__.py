"""Export of a champion as C and Lua source code, and of its task as an ARGoS experiment."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, cast

import pandas as pd

from brinkbot.core.atomic_files import write_files
from brinkbot.core.errors import InputError
from brinkbot.envs.swarm.config import SwarmConfig
from brinkbot.export import experiment
from brinkbot.storage.labels import filter_cells
from brinkbot.storage.results import Results

__all__ = ["Export", "best_champion", "write_export"]


class Export(NamedTuple):
    """The result of `write_export`.

    Args:
        files: the paths of the written files.
        left_out: the reason why the ARGoS experiment was omitted, or "" if it was written.

    Example:
        files, left_out = write_export(results, 0, "champion")
    """

    files: list[Path]
    left_out: str


def best_champion(results: Results, cell: Mapping[str, Any] | None = None) -> int:
    """Return the index in `results.champions` with the highest test score, among the first task's rows in `cell`.

    Args:
        results: the results of a study.
        cell: a filter that maps axis names to a value or a list of values.

    Example:
        best_champion(results, {"task": "foraging", "bias": 0.21})
    """
    champions = results.champions
    if champions.empty:
        raise InputError(f"{results.folder} contains no finished replicate yet")
    if cell:
        tables = [rows for _, rows in champions.groupby(results.axes, observed=True, dropna=False)]
        tables = filter_cells(
            tables, lambda rows: results.get_stored_cell(rows.index[0]).labels, cell, results.label_columns, "cell"
        )
        champions = pd.concat(tables).sort_index()
    is_first_task = champions["task"] == champions["task"].iloc[0]
    return int(champions["fresh_score"][is_first_task].idxmax())


def write_export(
    results: Results, champion: int, out: str | Path, *, replace: bool = False, trust: bool = False
) -> Export:
    """Write `champion` to `out` as controller.c, .lua and .json. For foot-bots in a built-in task, add ARGoS files.

    Args:
        results: the results of a study.
        champion: an index in `results.champions`.
        out: the output directory, which is created if it doesn't exist.
        replace: whether to overwrite or delete the files of an earlier export.
        trust: whether to execute the user-defined code that `results` requires.

    Example:
        write_export(results, best_champion(results), "champion")
    """
    if champion not in results.champions.index:
        raise InputError(f"champion = {champion!r}: should be from 0 to {len(results.champions) - 1}")
    controller = results.controller(champion, trust=trust)
    directory = Path(out).expanduser()
    texts = {
        "controller.c": controller.to_c(),
        "controller.lua": controller.to_lua(),
        "controller.json": controller.to_json(),
    }
    experiment_texts, unsupported_reason = _try_render_experiment(results, champion, trust)
    texts |= experiment_texts
    # The files of an earlier experiment would run the new controller.
    stale_names = [name for name in experiment.FILE_NAMES if name not in texts]
    _write_export_files(directory, texts, stale_names, replace)
    return Export([directory / name for name in texts], unsupported_reason)


def _try_render_experiment(results: Results, champion: int, trust: bool) -> tuple[dict[str, str], str]:
    """Return (file contents by name, "") for the ARGoS experiment, or ({}, reason) if the task is unsupported.

    The experiment runs the task of `champion` in `results`, after the last of the cell's `changes`.
    """
    settings = results.get_stored_cell(champion).settings
    # Without changes the stored settings suffice, so an unsupported task is detected without executing user code.
    if "changes" not in settings and (reason := experiment.get_unsupported_reason(settings)):
        return {}, reason
    task = results.cell(champion, trust=trust).components.task
    if reason := experiment.get_unsupported_reason(settings | task.get_settings() | {"task": task.name}):
        return {}, reason
    swarm_task = cast(SwarmConfig, task)
    if reason := experiment.get_unsupported_model_reason(swarm_task.robot_model, _get_model_label(results, champion)):
        return {}, reason
    if reason := experiment.get_unsupported_arena_reason(swarm_task.arena):
        return {}, reason
    return experiment.render_files(swarm_task), ""


def _get_model_label(results: Results, champion: int) -> object:
    """Return the study's value of `robot_model` for `champion` in `results`, or None if a change replaces it."""
    cell = results.get_stored_cell(champion)
    if any("robot_model" in change for change in cell.settings.get("changes", ())):
        return None
    return (results.manifest.settings | cell.labels).get("robot_model")


def _write_export_files(directory: Path, texts: Mapping[str, str], stale_names: list[str], replace: bool) -> None:
    """Write `texts` by file name to `directory`, and delete `stale_names`. Changing a file requires `replace`."""
    if any(path.exists() and not path.is_dir() for path in (directory, *directory.parents)):
        raise InputError(f"out = {str(directory)!r}: should be a directory")
    contents = {directory / name: text.encode() for name, text in texts.items()}
    stale_paths = [directory / name for name in stale_names]
    conflicts = [
        path.name
        for path in (*contents, *stale_paths)
        if path.exists() and path.read_bytes() != contents.get(path, b"")
    ]
    if conflicts and not replace:
        raise InputError(
            f"{directory} already contains a different {', '.join(conflicts)}; "
            "choose another directory, or pass --replace (replace=True)"
        )
    directory.mkdir(parents=True, exist_ok=True)
    write_files(contents)
    for path in stale_paths:
        path.unlink(missing_ok=True)

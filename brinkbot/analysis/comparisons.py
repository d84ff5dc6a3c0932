"""Paired comparisons of test scores on common seeds, such as those of one controller under other task settings."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from brinkbot.analysis.candidates import to_controller_batches
from brinkbot.analysis.scoring import ParallelEvaluator
from brinkbot.controllers.controller import Controller
from brinkbot.core.errors import InputError
from brinkbot.envs.conditions import format_condition_labels
from brinkbot.experiments.cell import Cell
from brinkbot.storage.assets import Asset, get_asset_name


def compute_paired_differences(scores: np.ndarray) -> dict[str, np.ndarray]:
    """Return the row means of `scores` [row, seed], and the mean and standard error of their differences from row 0."""
    differences = pd.DataFrame(scores - scores[0])
    return {
        "score": scores.mean(axis=1),
        "change": differences.mean(axis=1).to_numpy(),
        "error": differences.sem(axis=1).to_numpy(),
    }


def create_transfer_table(
    cell: Cell,
    controller: Controller,
    conditions: Iterable[Mapping[str, Any]] | None,
    seeds: list[int],
    worker_count: int,
) -> pd.DataFrame:
    """Return the table of `Problem.transfer` for `controller` in `cell`, under `conditions` and on `seeds`."""
    task = cell.components.task
    overrides = [{}, *(task.get_transfer_conditions() if conditions is None else conditions)]
    if len(overrides) == 1 or not all(isinstance(override, Mapping) for override in overrides):
        reason = "only foot-bot tasks have default conditions, so it " if conditions is None else ""
        raise InputError(
            f"conditions = {conditions!r}: {reason}should be a list of dicts that change some of: "
            f"{', '.join(task.get_setting_names())}"
        )
    scores = np.full((len(overrides), len(seeds)), np.nan)
    notes = [""] * len(overrides)
    for row, override in enumerate(overrides):
        try:
            modified_cell = _create_modified_cell(cell, override)
            evaluator = ParallelEvaluator(modified_cell.components.sampler, worker_count)
            scores[row] = evaluator.evaluate_batches(to_controller_batches(modified_cell, controller), seeds)[0, :, 0]
        except InputError as error:
            if conditions is not None or not override:
                raise
            notes[row] = str(error)
    columns = {"condition": list(map(_format_condition, overrides))} | compute_paired_differences(scores)
    return pd.DataFrame(columns | ({"note": notes} if any(notes) else {}))


def _create_modified_cell(cell: Cell, override: Mapping[str, Any]) -> Cell:
    """Return a copy of `cell` whose task has the settings in `override`, which may reference further user code."""
    plugins = dataclasses.replace(cell.sources, texts=dict(cell.sources.texts), plugins=dict(cell.sources.plugins))
    if "sensors" in override:
        override = {**override, "sensors": plugins.load_plugins(override["sensors"])}
    sampler = cell.components.sampler.with_overrides(override, plugins)
    return dataclasses.replace(cell, components=dataclasses.replace(cell.components, sampler=sampler))


def _format_condition(override: Mapping[str, Any]) -> str:
    """Return the title of the transfer condition `override`, with a short name for each arena or robot model."""
    labels = {name: get_asset_name(value) if isinstance(value, Asset) else value for name, value in override.items()}
    return format_condition_labels(labels) or "unchanged"

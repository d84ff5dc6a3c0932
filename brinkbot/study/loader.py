"""The `Study` class, and functions that load a study from a built-in name, a TOML file or a dict."""

import collections
import dataclasses
import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic_core import to_jsonable_python

from brinkbot.assets import STUDIES
from brinkbot.core.file_io import read_toml
from brinkbot.core.notebook import render_summary_html
from brinkbot.experiments.cell import Cell
from brinkbot.experiments.cell_builder import get_experiment_type
from brinkbot.plugins.registry import validate_not_loading
from brinkbot.storage.columns import validate_column_names
from brinkbot.storage.labels import compute_dependent_labels, find_varying_names
from brinkbot.study.axes import describe_unreached_change, has_setting
from brinkbot.study.changes import ChangeSchedule
from brinkbot.study.grid import expand_grid
from brinkbot.study.randomization import (
    collect_randomized_values,
    extract_randomize_table,
    extract_transfer_table,
    remove_randomized_settings,
)
from brinkbot.study.validation import validate_inactive_setting, validate_setting_names
from brinkbot.study.values import RESOURCE_SETTINGS, ResourceResolver, normalize_value

StudySource = str | Path | Mapping[str, Any]

_PACKAGE_PREFIX = f"{Path(__file__).parents[1]}{os.sep}"


@dataclasses.dataclass(frozen=True)
class Study:
    """A validated experiment configuration, which `brinkbot.run` accepts.

    Attributes:
        name: the stem of the study's file name, which also names the default output directory under runs/.
        description: free text.
        settings: the active settings, with a list for each axis. A default that differs between cells is omitted.
        cells: the points of the parameter grid.
        idle: the names of the specified settings that apply to no cell.

    Example:
        study = brinkbot.read_study("demo", {"epochs": 50})
        results = brinkbot.run(study)
    """

    name: str
    description: str
    settings: dict[str, Any]
    cells: list[Cell]
    idle: list[str]

    def __repr__(self) -> str:
        replicates = sum(cell.replicates for cell in self.cells)
        return f"<Study {self.name!r}: {self.settings['kind']}, {len(self.cells):,} cells, {replicates:,} replicates>"

    def _repr_html_(self) -> str:
        table = pd.DataFrame([cell.labels | {"replicates": cell.replicates} for cell in self.cells])
        displayed_names = {name for cell in self.cells for name in cell.non_default_settings} | {
            "kind",
            "controller",
            "method",
        }
        settings = {
            name: value for name, value in self.settings.items() if name in displayed_names and name not in table
        }
        return render_summary_html(f"Study {self.name}", {"description": self.description} | settings, table)


def built_in_studies() -> dict[str, str]:
    """Return the description of each built-in study, by name.

    Example:
        print(brinkbot.built_in_studies()["demo"])
    """
    return {name: read_toml(name, STUDIES, "study")["description"] for name in STUDIES}


def read_study(source: StudySource, overrides: Mapping[str, Any] | None = None) -> Study:
    """Load and validate a study, with a warning for each setting and change that has no effect.

    Args:
        source: a built-in name, a TOML file or a dict. Paths in a file are relative to its directory.
        overrides: settings that replace those in `source`. Their paths are relative to the working directory.

    Example:
        cells = brinkbot.read_study("criticality", {"task": "foraging"}).cells
    """
    validate_not_loading()
    if isinstance(source, Mapping):
        study_name = "study"
        study_directory = Path()
        raw_settings = dict(source)
    else:
        study_name = Path(source).stem
        study_directory = Path(source).parent
        raw_settings = read_toml(source, STUDIES, "study")
    overrides = overrides or {}
    raw_settings |= overrides
    description = str(raw_settings.pop("description", ""))
    raw_changes = raw_settings.pop("changes", None)
    experiment_type = get_experiment_type(raw_settings.get("kind", "adaptation"))

    resolver = ResourceResolver(lambda name: Path() if name in overrides else study_directory)
    randomized = extract_randomize_table(raw_settings, overrides, resolver)
    if transfer := extract_transfer_table(raw_settings, resolver):
        raw_settings["transfer"] = transfer
    specified = {name: resolver.load_values(name, normalize_value(name, value)) for name, value in raw_settings.items()}
    axis_names = [name for name, value in specified.items() if isinstance(value, list)]
    schedule = ChangeSchedule(raw_changes, axis_names, resolver)
    validate_setting_names(specified, experiment_type, schedule, resolver)

    replaced_names = remove_randomized_settings(specified, randomized)
    cells = expand_grid(specified | {"randomize": randomized}, schedule, resolver)
    settings = _collect_study_settings(specified, cells, resolver)
    if randomized:
        settings["randomize"] = collect_randomized_values(randomized, cells)
    if schedule.serialized_changes:
        settings["changes"] = schedule.serialized_changes
    _add_dependent_labels(cells, settings)

    inactive_names = [name for name, value in specified.items() if name not in settings and value is not None]
    for name in inactive_names:
        validate_inactive_setting(name, specified[name], experiment_type)
    warn_about_ignored_settings(inactive_names, cells)
    for name in replaced_names:
        warnings.warn(
            f"{name} is in randomize, so its other value has no effect", skip_file_prefixes=(_PACKAGE_PREFIX,)
        )
    return Study(study_name, description, settings, cells, inactive_names)


def warn_about_ignored_settings(inactive_names: list[str], cells: list[Cell]) -> None:
    """Warn about the settings `inactive_names`, and about each change that comes after the end of one of `cells`."""
    reasons = [describe_unreached_change(cell) for cell in cells]
    if inactive_names:
        reasons.insert(0, f"no cell has the setting {', '.join(inactive_names)}")
    for reason in filter(None, dict.fromkeys(reasons)):
        warnings.warn(f"{reason}, so it has no effect", skip_file_prefixes=(_PACKAGE_PREFIX,))


def _add_dependent_labels(cells: list[Cell], settings: Mapping[str, Any]) -> None:
    """Label `cells` with the non-axis settings that differ between cells, given the study's `settings`.

    Validate all labels as column names.
    """
    dependent_labels = compute_dependent_labels(
        [cell.settings for cell in cells], [cell.labels for cell in cells], settings
    )
    for cell, labels in zip(cells, dependent_labels, strict=True):
        cell.grid_labels.update(cell.labels)
        cell.labels.update(labels)
    label_names = dict.fromkeys(name for cell in cells for name in cell.labels)
    for cell in cells:
        validate_column_names(cell, label_names)


def _collect_study_settings(
    specified: Mapping[str, Any], cells: list[Cell], resolver: ResourceResolver
) -> dict[str, Any]:
    """Return the settings that reproduce `cells`: `kind` and `task`, the `specified` settings, then common defaults."""
    distinct_values: dict[str, list[Any]] = collections.defaultdict(list)
    for cell in cells:
        for name, value in cell.settings.items():
            # Two values suffice to show that a setting varies, and keep the search linear in the cell count.
            if name not in (*RESOURCE_SETTINGS, "changes") and value not in distinct_values[name][:2]:
                distinct_values[name].append(value)
    settings = {name: to_jsonable_python(values[0]) for name, values in distinct_values.items() if len(values) == 1}
    for name in _find_varying_defaults(cells):
        if specified.get(name) is None:
            settings.pop(name, None)
    for name, value in specified.items():
        if isinstance(value, list):
            settings[name] = list(dict.fromkeys(cell.labels[name] for cell in cells))
        elif name not in settings and resolver.is_used_reference(name, value, cells):
            settings[name] = value
        elif name not in distinct_values and value is not None and any(has_setting(cell, name) for cell in cells):
            settings[name] = value  # The setting applies only after a change.
    leading_names = ("kind", "task", *(name for name in specified if name in settings))
    return dict.fromkeys(leading_names) | settings


def _find_varying_defaults(cells: list[Cell]) -> set[str]:
    """Return the task settings whose default, which may be None, differs between `cells`, phases or conditions."""
    samplers = [phase.sampler for cell in cells for phase in cell.components.phases]
    defaults = (
        {
            name: value
            for name, value in sampler.settings.items()
            if name not in sampler.task.model_fields_set or name in sampler.task.preset_names
        }
        for sampler in samplers
    )
    return find_varying_names(defaults).union(*(sampler.varying_names for sampler in samplers))

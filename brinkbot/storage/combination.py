"""Combination of several results directories into one grid, with the additional axis `study`."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from brinkbot.core.errors import InputError
from brinkbot.experiments.rules import have_results_changed, list_phase_settings
from brinkbot.storage.assets import create_digest_name
from brinkbot.storage.changes import find_control_indices
from brinkbot.storage.columns import STUDY, get_unique_name
from brinkbot.storage.labels import convert_to_label
from brinkbot.storage.manifest import MAX_CELLS, Manifest, StoredCell
from brinkbot.storage.stored_study import StoredStudy

_MAX_DIRECTORY_NAME_BYTES = 120


def validate_studies(studies: Sequence[StoredStudy]) -> None:
    """Raise `InputError` if the results of `studies` can't be compared with each other."""
    if (cell_count := sum(len(study.manifest.cells) for study in studies)) > MAX_CELLS:
        raise InputError(f"the directories have {cell_count:,} cells, expected at most {MAX_CELLS:,} in total")
    for first, second in itertools.combinations(studies, 2):
        if first.directory == second.directory:
            raise InputError(f"{first.directory} is listed more than once; expected distinct directories")
        if difference := _find_incompatibility(first, second):
            raise InputError(f"{first.directory} and {second.directory} can't be combined: {difference}")


def _find_incompatibility(first: StoredStudy, second: StoredStudy) -> str | None:
    if first.kind != second.kind:
        return (
            f"they have kind = {first.kind!r} and kind = {second.kind!r}, whose results have different columns; "
            "expected the same kind in all directories"
        )
    # A fingerprint also depends on the rules and on the release of Python.
    if _get_fingerprint_scope(first.manifest) != _get_fingerprint_scope(second.manifest):
        return None
    for task in sorted(_list_tasks(first.manifest) & _list_tasks(second.manifest)):
        if first.manifest.fingerprints.get(task) != second.manifest.fingerprints.get(task):
            return (
                f"they have different code for task = {task!r}, so its scores can't be ranked together; "
                "expected the same code, or a different name for each version"
            )
    return None


def _get_fingerprint_scope(manifest: Manifest) -> tuple[int, list[str]]:
    return manifest.rules_version, manifest.versions.get("python", "").split(".")[:2]


def _list_tasks(manifest: Manifest) -> set[str]:
    return {phase["task"] for cell in manifest.cells for phase in list_phase_settings(cell.settings)}


def describe_rule_differences(studies: Sequence[StoredStudy]) -> str | None:
    """Return a warning if some of `studies` were run under rules that were changed before the others were run."""
    latest_version = max(study.manifest.rules_version for study in studies)
    outdated = [
        f"{label} has rules_version = {study.manifest.rules_version}"
        for label, study in zip(create_study_labels(studies), studies, strict=True)
        if study.manifest.rules_version < latest_version
        and any(
            have_results_changed(phase, study.manifest.rules_version)
            for cell in study.manifest.cells
            for phase in list_phase_settings(cell.settings)
        )
    ]
    if not outdated:
        return None
    return (
        f"{' and '.join(outdated)}, not {latest_version}. The same settings can give other scores under other rules, "
        "so a difference between the studies may be due to the version of brinkbot."
    )


def create_study_labels(studies: Sequence[StoredStudy]) -> list[str]:
    """Return the name of each directory of `studies`, with as many parent directories as make the names distinct."""
    for depth in itertools.count(1):
        labels = [Path(*study.directory.parts[-depth:]).as_posix() for study in studies]
        if len(set(labels)) == len(labels):
            break
    return labels


def get_report_directory(studies: Sequence[StoredStudy]) -> Path:
    """Return the default directory for the report of `studies`: A-vs-B beside the first, or a single study's own."""
    name = "-vs-".join(create_study_labels(studies)).replace("/", "-")
    if len(name.encode()) > _MAX_DIRECTORY_NAME_BYTES:
        name = create_digest_name("comparison", name).replace(" ", "-")
    return studies[0].directory.parent / name if len(studies) > 1 else studies[0].directory


def combine_manifests(studies: Sequence[StoredStudy]) -> Manifest:
    """Return a manifest with the cells and assets of all `studies`, in order. It has no user code."""
    manifests = [study.manifest for study in studies]
    study_labels = create_study_labels(studies)
    axes = list(dict.fromkeys(axis for manifest in manifests for axis in manifest.cells[0].labels))
    # The other axes are within changes, so a cell's initial setting of that name is not its value on the axis.
    setting_axes = {axis for manifest in manifests for axis in _list_setting_axes(manifest)}
    cells: list[StoredCell] = []
    arenas: list[Any] = []
    robot_models: list[Any] = []
    for study_label, manifest in zip(study_labels, manifests, strict=True):
        for cell in manifest.cells:
            labels: dict[str, Any] = {"task": None, STUDY: study_label}
            for axis in axes:
                label = _get_setting_label(manifest, cell, axis) if axis in setting_axes else None
                labels[get_unique_name(axis, "_setting", [STUDY])] = cell.labels.get(axis, label)
            updates = {
                "labels": labels,
                "arena": None if cell.arena is None else cell.arena + len(arenas),
                "robot_model": None if cell.robot_model is None else cell.robot_model + len(robot_models),
            }
            cells.append(cell.model_copy(update=updates))
        arenas += manifest.arenas
        robot_models += manifest.robot_models
    return manifests[0].model_copy(
        update={
            "name": " vs ".join(study_labels),
            "description": manifests[0].description if len(manifests) == 1 else "",
            "settings": _combine_settings(manifests),
            "files": {},
            "fingerprints": {},
            "arenas": arenas,
            "robot_models": robot_models,
            "cells": cells,
        }
    )


def combine_versions(studies: Sequence[StoredStudy]) -> dict[str, str]:
    """Return the versions of `studies` by library. Different versions of one library are joined by commas."""
    names = dict.fromkeys(name for study in studies for name in study.versions)
    return {
        name: ", ".join(dict.fromkeys(study.versions[name] for study in studies if name in study.versions))
        for name in names
    }


def find_controls_by_study(studies: Sequence[StoredStudy]) -> dict[int, int]:
    """Return `find_control_indices` for the concatenated cells of `studies`. A control is in its cell's own study."""
    controls: dict[int, int] = {}
    offset = 0
    for study in studies:
        indices = find_control_indices(study.manifest.cells, _list_setting_axes(study.manifest))
        controls |= {offset + cell: offset + control for cell, control in indices.items()}
        offset += len(study.manifest.cells)
    return controls


def _list_setting_axes(manifest: Manifest) -> list[str]:
    """Return the task and the axes of `manifest` that are lists at the top level of its settings, unlike a change's."""
    return [
        axis
        for axis in manifest.cells[0].labels
        if axis == "task" or (axis != "changes" and isinstance(manifest.settings.get(axis), list))
    ]


def _get_setting_label(manifest: Manifest, cell: StoredCell, name: str) -> Any:
    """Return the value of the setting `name` in `cell` of `manifest` as a label, or None if it doesn't apply."""
    value = (cell.settings | manifest.get_assets(cell)).get(name)
    # The study's settings have the file names that label the same asset, or the same start, on an axis.
    file_name = manifest.settings.get(name)
    return None if value is None else file_name if isinstance(file_name, str) else convert_to_label(value)


def _combine_settings(manifests: Sequence[Manifest]) -> dict[str, Any]:
    """Return the settings of `manifests`, with a list of the distinct values of each that differs between them."""
    settings = {}
    for name in dict.fromkeys(name for manifest in manifests for name in manifest.settings):
        values = [manifest.settings[name] for manifest in manifests if name in manifest.settings]
        items = [item for value in values for item in (value if isinstance(value, list) else [value])]
        is_constant = all(value == values[0] for value in values)
        settings[name] = (
            values[0] if is_constant else [item for index, item in enumerate(items) if item not in items[:index]]
        )
    return settings

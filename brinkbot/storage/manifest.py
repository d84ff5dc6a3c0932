"""The manifest (study.json) of a results directory, and the compatibility check for resuming in that directory."""

import contextlib
import importlib.metadata
import itertools
import json
import math
import operator
import os
import platform
import time
from pathlib import Path
from typing import Annotated, Any

import filelock
from pydantic import BaseModel, Field, ValidationError
from pydantic_core import to_jsonable_python

from brinkbot.core.atomic_files import TEMPORARY_FILE_PATTERN, write_atomic
from brinkbot.core.errors import InputError
from brinkbot.experiments.base import MAX_REPLICATES
from brinkbot.experiments.cell import EXTENSIBLE_SETTINGS, Cell
from brinkbot.experiments.rules import RULES_VERSION, have_results_changed, list_phase_settings
from brinkbot.plugins.registry import get_reference_path
from brinkbot.robots.arena.model import Arena
from brinkbot.robots.model import DEFAULT_ROBOT_MODEL, RobotModel, load_robot_model
from brinkbot.storage import parquet
from brinkbot.storage.assets import ASSET_TYPES, Asset
from brinkbot.storage.conditions import describe_randomize_difference
from brinkbot.storage.migrations import migrate_manifest
from brinkbot.storage.versions import find_version_conflict, get_installed_versions

FORMAT_VERSION = 3
MAX_CELLS = 10_000
VERSION = importlib.metadata.version("brinkbot")
MANIFEST_FILENAME = "study.json"
_LOCK_FILENAME = ".lock"
_STALE_SECONDS = 3600


class StoredCell(BaseModel):
    """A cell's entry in the manifest. The field names are keys of study.json."""

    key: str
    length: int
    replicates: Annotated[int, Field(ge=1, le=MAX_REPLICATES)]
    labels: dict[str, str | bool | int | float | None]
    arena: int | None  # Index into `Manifest.arenas`
    # Index into `Manifest.robot_models`. A cell with an arena and without an index has the default model.
    robot_model: int | None = Field(default=None, exclude_if=lambda index: index is None)
    settings: dict[str, Any]  # Every other setting that applies to the cell
    least_score: float | None  # The task's lower bound for the best-so-far score


class Manifest(BaseModel):
    """The contents of study.json: a study's settings, cells, user code and versions."""

    format_version: int
    rules_version: int
    brinkbot_version: str
    versions: dict[str, str]  # Python and library versions
    name: str
    description: str
    settings: dict[str, Any]
    files: dict[str, str]
    fingerprints: dict[str, str]  # Hashes of user-defined components, by reference
    arenas: list[Arena]
    robot_models: list[RobotModel] = Field(default_factory=list, exclude_if=operator.not_)
    cells: Annotated[list[StoredCell], Field(min_length=1, max_length=MAX_CELLS)]

    @property
    def has_current_python_version(self) -> bool:
        """Whether the running Python has the manifest's minor version. Fingerprints hash version-specific bytecode."""
        return tuple(self.versions.get("python", "").split(".")[:2]) == platform.python_version_tuple()[:2]

    def get_assets(self, cell: StoredCell) -> dict[str, Asset]:
        """Return the settings `arena` and `robot_model` of `cell`, if they apply to it."""
        if cell.arena is None:
            return {}
        index = cell.robot_model
        model = load_robot_model(DEFAULT_ROBOT_MODEL) if index is None else self.robot_models[index]
        return {"arena": self.arenas[cell.arena], "robot_model": model}


def create_manifest(name: str, description: str, settings: dict[str, Any], cells: list[Cell]) -> Manifest:
    """Return the manifest of the study `name`, including the source of the user code that `cells` need."""
    arena_indices = _index_distinct_values([cell.settings for cell in cells], "arena")
    model_indices = _index_distinct_values([cell.non_default_settings for cell in cells], "robot_model")
    plugins = {reference: plugin for cell in cells for reference, plugin in cell.sources.plugins.items()}
    imported_files = {
        Path(get_reference_path(reference)).parent.joinpath(module).as_posix(): text
        for reference, plugin in plugins.items()
        for module, text in plugin.helper_texts.items()
    }
    return Manifest(
        format_version=FORMAT_VERSION,
        rules_version=RULES_VERSION,
        brinkbot_version=VERSION,
        versions=get_installed_versions(),
        name=name,
        description=description,
        settings=settings,
        files=imported_files | {file: text for cell in cells for file, text in cell.sources.texts.items()},
        fingerprints={reference: plugin.fingerprint for reference, plugin in plugins.items()},
        arenas=list(arena_indices),
        robot_models=list(model_indices),
        cells=[
            StoredCell(
                key=cell.key,
                length=cell.length,
                replicates=cell.replicates,
                labels=cell.grid_labels,
                arena=arena_indices.get(cell.settings.get("arena")),
                robot_model=model_indices.get(cell.settings.get("robot_model")),
                settings=to_jsonable_python(cell.settings, exclude=set(ASSET_TYPES)),
                least_score=cell.components.least_score if math.isfinite(cell.components.least_score) else None,
            )
            for cell in cells
        ],
    )


def _index_distinct_values(rows: list[dict[str, Any]], name: str) -> dict[Any, int]:
    """Map each distinct value of the key `name` in `rows` to its index in the order of first occurrence."""
    return {value: index for index, value in enumerate(dict.fromkeys(row[name] for row in rows if name in row))}


def read_manifest(directory: Path) -> Manifest:
    """Return the manifest of `directory`, migrated to the current format. Raise `InputError` if reading fails."""
    try:
        fields = json.loads((directory / MANIFEST_FILENAME).read_bytes())
        if (version := fields["format_version"]) <= FORMAT_VERSION:
            return Manifest.model_validate(migrate_manifest(fields))
    except (OSError, ValueError, LookupError, TypeError, RecursionError) as error:
        cause = "{loc}: {msg}".format_map(error.errors()[0]) if isinstance(error, ValidationError) else error
        raise InputError(
            f"{directory} holds no brinkbot results: can't read its {MANIFEST_FILENAME} ({cause})"
        ) from None
    raise InputError(f"{directory} has format_version = {version}, expected at most {FORMAT_VERSION}: upgrade brinkbot")


def select_output_directory(manifest: Manifest, out: Path | None) -> Path:
    """Return `out`, or by default the first of runs/NAME, runs/NAME-2, ... that is compatible with `manifest`.

    Raise `InputError` if the directory is incompatible or not writable.
    """
    try:
        if out is None:
            names = itertools.chain([manifest.name], (f"{manifest.name}-{suffix}" for suffix in itertools.count(2)))
            candidates = (Path("runs", name) for name in names)
            out = next(directory for directory in candidates if not _find_directory_conflict(directory, manifest))
        elif conflict := _find_directory_conflict(out, manifest):
            raise InputError(f"{conflict}. Nothing was changed; choose another directory")
        existing_ancestor = next(path for path in (out, *out.absolute().parents) if path.exists())
    except OSError as error:
        raise InputError(f"can't write results to {out or 'runs'}: {error.strerror}") from None
    if not (existing_ancestor.is_dir() and os.access(existing_ancestor, os.W_OK)):
        raise InputError(f"can't write results to {out}: {existing_ancestor} is not a writable directory")
    return out


def acquire_directory(manifest: Manifest, directory: Path) -> None:
    """Write `manifest` to `directory` under a file lock, and delete stale temporary files.

    Compatibility is checked again, since a concurrent run may have acquired `directory` after it was selected.
    """
    directory.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(directory / _LOCK_FILENAME):
        select_output_directory(manifest, directory)
        old = read_manifest(directory) if (directory / MANIFEST_FILENAME).exists() else None
        if old is None or (old.cells != manifest.cells and _covers_finished_replicates(manifest, directory)):
            write_atomic(directory / MANIFEST_FILENAME, manifest.model_dump_json(indent=1).encode())
    for temporary_file in directory.rglob(TEMPORARY_FILE_PATTERN):
        with contextlib.suppress(FileNotFoundError):
            if time.time() - temporary_file.stat().st_mtime > _STALE_SECONDS:
                temporary_file.unlink()


def _find_directory_conflict(directory: Path, new: Manifest) -> str | None:
    """Return the reason why `directory` can't store the study with manifest `new`, or None if compatible."""
    if directory.is_file():
        return f"{directory} is a file"
    if not directory.exists() or all(
        path.name == _LOCK_FILENAME or path.match(TEMPORARY_FILE_PATTERN) for path in directory.iterdir()
    ):
        return None
    try:
        old = read_manifest(directory)
    except InputError as error:
        return f"{directory} is not empty, and {error}"
    difference = _find_incompatibility(old, new, {key for key, _, _ in parquet.list_files(directory / parquet.PARTS)})
    return difference and f"{directory} holds results for {difference}"


def _covers_finished_replicates(new: Manifest, directory: Path) -> bool:
    """Return whether the manifest `new` includes every finished replicate in `directory`."""
    sizes: dict[str, tuple[int, int]] = {}
    for cell in new.cells:
        length, replicates = sizes.get(cell.key, (0, 0))
        sizes[cell.key] = max(length, cell.length), max(replicates, cell.replicates)
    for key, length, path in parquet.list_files(directory / parquet.PARTS):
        if key not in sizes or length > sizes[key][0] or (parquet.read_replicate_indices(path) >= sizes[key][1]).any():
            return False
    return True


def _find_incompatibility(old: Manifest, new: Manifest, finished_keys: set[str]) -> str | None:
    """Describe the first incompatibility between the manifests `old` and `new`, or return None.

    The cells of `new` must be a subset of the cells of `old`, or include all of `finished_keys`.
    """
    phases = [phase for cell in old.cells for phase in list_phase_settings(cell.settings)]
    if any(have_results_changed(phase, old.rules_version) for phase in phases):
        mismatch = f"rules_version = {old.rules_version}, not {new.rules_version}"
        return f"the rules of brinkbot {old.brinkbot_version} ({mismatch})"
    if conflict := find_version_conflict(old.versions, new.versions, phases):
        return conflict
    for name, text in old.files.items():
        if new.files.get(name, text) != text:
            return f"a version of {name} that has changed since"
    for name, digest in old.fingerprints.items():
        if new.fingerprints.get(name, digest) != digest:
            if not old.has_current_python_version:
                return f"{name} under another release of Python, so its fingerprint can't be compared"
            return f"a version of {name} that has changed since, in its source or in a dependency"
    old_keys = {cell.key for cell in old.cells}
    new_keys = {cell.key for cell in new.cells}
    if new_keys <= old_keys or (finished_keys & old_keys <= new_keys and old_keys & new_keys):
        return None
    if difference := describe_randomize_difference(old.settings, new.settings):
        return difference
    if difference := _describe_model_difference(old, new):  # It precedes the settings that default from the model.
        return difference
    for name, old_value in old.settings.items():
        if (
            name not in (*EXTENSIBLE_SETTINGS, *ASSET_TYPES)
            and name in new.settings
            and not _contains_values(new.settings[name], old_value)
        ):
            return f"{name} = {old_value!r}, not {new.settings[name]!r}"
    for name in sorted(old.settings.keys() ^ new.settings.keys() | {"arena"}, key=lambda name: name != "start"):
        old_value, new_value = old.settings.get(name), new.settings.get(name)
        if old_value != new_value:
            return _format_difference(name, old_value, new_value)
    return "an arena file that has changed since" if old.arenas != new.arenas else "a task whose data has changed since"


def _describe_model_difference(old: Manifest, new: Manifest) -> str | None:
    """Describe why the manifest `new` lacks a robot model of `old`. Return None if it has all of them, or no robots."""
    old_models, new_models = (
        {assets["robot_model"] for assets in map(manifest.get_assets, manifest.cells) if assets}
        for manifest in (old, new)
    )
    if not new_models or old_models <= new_models:
        return None
    old_names, new_names = old.settings.get("robot_model"), new.settings.get("robot_model")
    if _contains_values(new_names, old_names):
        return "a robot model file that has changed since"
    return _format_difference("robot_model", old_names, new_names)


def _format_difference(name: str, old_value: Any, new_value: Any) -> str:
    return f"{name} = {old_value or 'the default'!r}, not {new_value or 'the default'!r}"


def _contains_values(new: Any, old: Any) -> bool:
    """Return whether the setting `new` contains every value of `old`. Both arguments may be scalars or lists."""
    return all(
        value in (new if isinstance(new, list) else [new]) for value in (old if isinstance(old, list) else [old])
    )

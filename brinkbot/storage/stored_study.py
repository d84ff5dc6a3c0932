"""One results directory at one run length, and the registry of its user code."""

import dataclasses
import functools
import warnings
from pathlib import Path

from brinkbot.experiments.rules import RULES_VERSION
from brinkbot.plugins.registry import PluginRegistry
from brinkbot.storage import parquet
from brinkbot.storage.manifest import Manifest, read_manifest


@dataclasses.dataclass(frozen=True, eq=False)
class StoredStudy:
    """A results directory and its manifest."""

    directory: Path
    manifest: Manifest

    @property
    def kind(self) -> str:
        return "evolution" if self.manifest.settings.get("kind") == "evolution" else "adaptation"

    @property
    def versions(self) -> dict[str, str]:
        return {"brinkbot": self.manifest.brinkbot_version, **self.manifest.versions}

    def get_registry(self, *, trust: bool) -> PluginRegistry:
        """Return a registry of the study's user code. Stored code runs only if `trust` is true, and only once."""
        return self._trusted_registry if trust else self._create_registry(trust=False)

    @functools.cached_property
    def _trusted_registry(self) -> PluginRegistry:
        return self._create_registry(trust=True)

    def _create_registry(self, *, trust: bool) -> PluginRegistry:
        registry = PluginRegistry(dict(self.manifest.files), trusted=trust)
        registry.load_stored_plugins(
            self.manifest.fingerprints,
            same_python=self.manifest.has_current_python_version,
            same_rules=self.manifest.rules_version == RULES_VERSION,
        )
        return registry


def open_study(directory: str | Path, length: int | None) -> StoredStudy:
    """Return the study in `directory` at `length`, or for None at its latest length with any results."""
    path = Path(directory).expanduser().resolve()
    manifest = read_manifest(path)
    if length is None:
        stored_ids = {(key, part_length) for key, part_length, _ in parquet.list_files(path / parquet.PARTS)}
        if not stored_ids or not stored_ids.isdisjoint((cell.key, cell.length) for cell in manifest.cells):
            return StoredStudy(path, manifest)
        length = max(part_length for _, part_length in stored_ids)
        latest_length = max(cell.length for cell in manifest.cells)
        warnings.warn(
            f"{directory} has no results at its latest length, so it is opened at {length}. "
            f"Its partial curves open with --length {latest_length}, or load(folder, length={latest_length}).",
            stacklevel=3,
        )
    return StoredStudy(path, _override_manifest_length(manifest, length))


def _override_manifest_length(manifest: Manifest, length: int) -> Manifest:
    """Return `manifest` with `length` epochs or generations. Cells that differ only in length are merged."""
    setting = "epochs" if "epochs" in manifest.settings else "generations"
    cells = {}
    for cell in manifest.cells:
        labels = {name: length if name == setting else value for name, value in cell.labels.items()}
        updates = {"length": length, "labels": labels, "settings": cell.settings | {setting: length}}
        cells[tuple(labels.items())] = cell.model_copy(update=updates)
    settings = manifest.settings | {setting: [length] if setting in labels else length}
    return manifest.model_copy(update={"settings": settings, "cells": list(cells.values())})

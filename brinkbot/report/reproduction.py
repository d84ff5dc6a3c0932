"""Export of a study's settings, code and assets, so that one command reproduces the study."""

import pprint
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import tomli_w

from brinkbot.core.atomic_files import write_atomic
from brinkbot.plugins.registry import SCRIPT_PREFIX, get_reference_path, split_joined_names
from brinkbot.storage.assets import ASSET_TYPES, Asset
from brinkbot.storage.manifest import Manifest
from brinkbot.storage.stored_study import StoredStudy


class ReproductionScript(NamedTuple):
    """An exported study file, and the shell command that runs the study from the directory of report.html."""

    study: StoredStudy
    path: str  # Relative to that directory
    text: str
    command: str | None  # None if the study contains Python objects, which only the original script can create


def write_reproductions(studies: Sequence[StoredStudy], directory: Path) -> list[ReproductionScript]:
    """Write a single one of `studies` to `directory`, or each of several to the subdirectory study-NUMBER."""
    suffixes = [f"-{number}" for number in range(1, len(studies) + 1)] if len(studies) > 1 else [""]
    return [
        _write_reproduction(study, directory.parent, directory.name + (suffix and f"/study{suffix}"), f"repeat{suffix}")
        for study, suffix in zip(studies, suffixes, strict=True)
    ]


def _write_reproduction(study: StoredStudy, root: Path, subdirectory: str, output_name: str) -> ReproductionScript:
    """Write `study`, with its files in files/, to `subdirectory` of `root`. Its command writes to `output_name`."""
    manifest = study.manifest
    directory = root / subdirectory
    directory.mkdir(exist_ok=True)
    # TOML can't represent None in a list.
    as_script = any(isinstance(value, list) and None in value for value in manifest.settings.values())
    prefix = f"{subdirectory}/files/" if as_script else "files/"
    asset_texts = {name: _format_toml(asset.model_dump(mode="json")) for name, asset in _find_assets(manifest).items()}
    relative_paths = {name: _sanitize_path(name) for name in manifest.files}
    relative_paths |= {name: _sanitize_path(name).removesuffix(".toml") + ".toml" for name in asset_texts}
    for name, text in (manifest.files | asset_texts).items():
        path = directory / "files" / relative_paths[name]
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomic(path, text.encode())

    new_names = {name: prefix + path for name, path in relative_paths.items()}
    for reference in manifest.fingerprints:
        if (filename := get_reference_path(reference)) in relative_paths:
            new_names[reference] = new_names[filename] + reference.removeprefix(filename)

    def replace_paths(value: Any) -> Any:
        """Return the setting `value` with every file reference replaced by the path of its exported copy."""
        if isinstance(value, dict):
            return {name: replace_paths(item) for name, item in value.items()}
        if not isinstance(value, str):
            return list(map(replace_paths, value)) if isinstance(value, list) else value
        if value in new_names:
            return new_names[value]
        names = split_joined_names(value)
        return "+".join(new_names.get(name, name) for name in names) if new_names.keys() & names else value

    settings = {name: replace_paths(value) for name, value in manifest.settings.items()}
    if as_script:
        literal = pprint.pformat(settings, sort_dicts=False)
        text = f'import brinkbot\n\nstudy = {literal}\nbrinkbot.run(study, out="{output_name}")\n'
        filename = "study.py"
        command = f"python {subdirectory}/study.py"
    else:
        text = _format_toml(settings)
        filename = "study.toml"
        command = f"brinkbot run {subdirectory}/study.toml --out {output_name}"
    write_atomic(directory / filename, text.encode())
    needs_script = SCRIPT_PREFIX in map(get_reference_path, manifest.fingerprints)
    return ReproductionScript(study, f"{subdirectory}/{filename}", text, None if needs_script else command)


def _find_assets(manifest: Manifest) -> dict[str, Asset]:
    """Return the user-defined assets that the top-level settings of `manifest` reference, by name."""
    assets = {}
    for cell in manifest.cells:
        for setting, asset in manifest.get_assets(cell).items():
            value = manifest.settings.get(setting)
            name = cell.labels[setting] if isinstance(value, list) else value
            if isinstance(name, str) and name not in ASSET_TYPES[setting].built_in_paths:
                assets[name] = asset
    return assets


def _sanitize_path(name: str) -> str:
    """Return the path `name` as a relative path without directory traversal. Sibling files remain siblings."""
    return "/".join(
        re.sub(r"^\.+$|[^\w.-]", "_", part)[-100:] for part in re.split(r"[/\\]", name) if part not in ("", ".")
    )


def _format_toml(table: dict[str, Any]) -> str:
    return tomli_w.dumps(_drop_none_values(table))


def _drop_none_values(value: Any) -> Any:
    """Return `value` without the dict entries, at any depth, that are None. TOML has no null."""
    if isinstance(value, dict):
        return {name: _drop_none_values(item) for name, item in value.items() if item is not None}
    return list(map(_drop_none_values, value)) if isinstance(value, list) else value

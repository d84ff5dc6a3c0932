"""Resolution of the setting values that reference resources: assets, initial controllers and user code."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from brinkbot.controllers.controller import Controller
from brinkbot.controllers.start import serialize_start_controllers
from brinkbot.core.config import Config
from brinkbot.core.errors import InputError
from brinkbot.core.validation import validate_model
from brinkbot.envs.conditions import create_named_asset, get_setting_value, is_named_asset
from brinkbot.experiments.cell import Cell
from brinkbot.plugins.registry import PluginRegistry, is_plugin_object, read_file
from brinkbot.robots.arena.floor_image import resolve_image_path
from brinkbot.storage.assets import ASSET_TYPES, Asset, create_digest_name, get_asset_name
from brinkbot.storage.manifest import MAX_CELLS
from brinkbot.storage.results import Results, load

RESOURCE_SETTINGS = (*ASSET_TYPES, "start")  # Labels and stored settings refer to these resources by name.


def normalize_value(name: str, value: Any) -> Any:
    """Return the `value` of setting `name` in built-in types: sequences as lists, and paths as strings."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if not isinstance(value, list | tuple | range) or is_plugin_object(value):
        return str(value) if isinstance(value, Path) else value
    if len(value) > MAX_CELLS:
        raise InputError(f"{name} lists {len(value):,} values; expected at most {MAX_CELLS:,}")
    if len(value) and all(isinstance(item, Controller) for item in value):
        return tuple(value)  # This is one controller per robot, not an axis.
    return [str(item) if isinstance(item, Path) else item for item in value]


class ResourceResolver:
    """A loader that replaces each resource in a study's settings with a name, and resolves those names for each cell.

    `get_base_directory` returns, for the name of a setting, the directory to which its paths are relative.

    Attributes:
        registry: the plugins and controller files that have been loaded.
    """

    def __init__(self, get_base_directory: Callable[[str], Path]) -> None:
        self.registry = PluginRegistry()
        self._get_base_directory = get_base_directory
        self._assets: dict[tuple[str, str], Asset] = {}  # By the setting's name and the asset's name
        self._start_results: dict[str, Results] = {}

    def load_values(self, name: str, value: Any, parent_name: str | None = None) -> Any:
        """Load the resources in `value`, which may be an axis. Return `value` with resources replaced by names.

        `name` is the setting, and `parent_name` the enclosing setting, if any.
        """
        directory = self._get_base_directory(parent_name or name)
        if isinstance(value, list):
            return [self._load_value(name, item, directory) for item in value]
        return self._load_value(name, value, directory)

    def load_inline_value(self, name: str, value: Any, parent_name: str) -> Any:
        """Load one `value` of setting `name` in `parent_name`. Return a user's asset with its name and its fields."""
        directory = self._get_base_directory(parent_name)
        if name not in ASSET_TYPES:
            return self.registry.load_plugins(value, directory)
        asset_name = self._load_asset(name, get_setting_value(value), directory)
        if asset_name in ASSET_TYPES[name].built_in_paths and not is_named_asset(value):
            return asset_name
        fields = self._assets[name, asset_name].model_dump(mode="json", exclude_defaults=True)
        return create_named_asset(str(value["name"]) if is_named_asset(value) else asset_name, fields)

    def resolve_settings(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """Return one cell's `settings` with assets as objects, and `start` as a key of `registry.texts`."""
        resolved = dict(settings)
        for name in ASSET_TYPES:
            if settings.get(name):
                resolved[name] = self._assets[name, settings[name]]
        if (start_name := settings.get("start")) in self._start_results:
            resolved["start"] = self._load_champions(start_name, settings)
        return resolved

    def serialize_change(self, change: Mapping[str, Any]) -> dict[str, Any]:
        """Return `change` with user-defined assets inlined, since the results directory stores no asset files."""
        return {
            name: self._serialize_asset(name, value) if name in ASSET_TYPES else value for name, value in change.items()
        }

    def list_plugin_settings(self) -> list[str]:
        """Return the names of the settings that the loaded plugins and their `Mutation` classes declare."""
        names = []
        for plugin in self.registry.plugins.values():
            definition = type(plugin.value) if isinstance(plugin.value, Config) else plugin.value
            for config_class in (definition, getattr(definition, "Mutation", None)):
                if isinstance(config_class, type) and issubclass(config_class, Config):
                    names += config_class.get_setting_names()
        return names

    def is_used_reference(self, name: str, value: Any, cells: list[Cell]) -> bool:
        """Return whether the `value` of setting `name` references a plugin, or a resource that one of `cells` uses."""
        if name in RESOURCE_SETTINGS:
            return value is not None and any(name in cell.settings for cell in cells)
        return bool(self.registry.select_referenced_resources([value]).plugins)

    def _serialize_asset(self, name: str, asset_name: Any) -> Any:
        """Return the fields of the asset `asset_name` of setting `name`, or a built-in name. Convert lists by item."""
        if isinstance(asset_name, list):
            return [self._serialize_asset(name, item) for item in asset_name]
        if asset_name is None or asset_name in ASSET_TYPES[name].built_in_paths:
            return asset_name
        return self._assets[name, asset_name].model_dump(mode="json")

    def _load_value(self, name: str, value: Any, directory: Path) -> Any:
        if value is None or name not in RESOURCE_SETTINGS:
            return self.registry.load_plugins(value, directory)
        return self._load_asset(name, value, directory) if name in ASSET_TYPES else self._load_start(value, directory)

    def _load_asset(self, name: str, value: Any, directory: Path) -> str:
        """Load the `value` of setting `name`, and return the asset's name.

        `value` is a built-in name, a path in `directory`, an asset or its fields.
        """
        schema, built_in_paths, load_asset = ASSET_TYPES[name]
        if isinstance(value, str):
            asset_name = value.lower() if value.lower() in built_in_paths else value
            asset = load_asset(asset_name if asset_name in built_in_paths else directory / value)
        elif isinstance(value, schema | Mapping):
            try:
                asset = (
                    validate_model(schema, resolve_image_path(value, directory))
                    if isinstance(value, Mapping)
                    else value
                )
            except InputError as error:
                raise InputError(f"in {name}: {error}") from None
            asset_name = get_asset_name(asset)
        else:
            raise InputError(
                f"{name} = {value!r:.80}: should be a file, a brinkbot.{schema.__name__} or one of "
                f"{', '.join(built_in_paths)}"
            )
        self._assets[name, asset_name] = asset
        return asset_name

    def _load_start(self, value: Any, directory: Path) -> str:
        """Load the `start` setting `value`: a path in `directory`, results or controllers. Return its name."""
        if isinstance(value, str):
            if os.path.isdir(directory / value):  # noqa: PTH112
                self._start_results[value] = load(directory / value)
            else:
                self.registry.texts[value] = read_file(directory / value)
            return str(value)
        if isinstance(value, Results):
            name = str(value.folder)
            self._start_results[name] = value
            return name
        items = value if isinstance(value, list | tuple) else [value]
        if not items:
            raise InputError("start = [[]]: should list at least one controller")
        text = serialize_start_controllers([[_read_controller_text(item, directory) for item in items]])
        name = create_digest_name("controllers" if len(items) > 1 else "controller", text)
        self.registry.texts[name] = text
        return name

    def _load_champions(self, start_name: str, settings: Mapping[str, Any]) -> str:
        """Register the champions of the cell of results `start_name` that matches `settings`. Return their name."""
        results = self._start_results[start_name]
        rows = results.champions
        for axis in results.axes:
            if axis in settings and rows[axis].nunique(dropna=False) > 1:
                rows = rows[[_is_matching_label(label, settings[axis]) for label in rows[axis]]]
        if results.missing:
            raise InputError(f"start = {start_name!r}: {results.shortfall}")
        cell_count = len(rows[results.axes].drop_duplicates())
        if cell_count != 1:
            raise InputError(
                f"start = {start_name!r}: {cell_count} of its cells match this study's settings, expected 1; set each "
                f"of {', '.join(results.axes)} to one of its values there"
            )
        name = start_name if len(rows) == len(results.champions) else f"{start_name}#{rows.index[0]}"
        if name not in self.registry.texts:
            texts = dict(zip(rows.index, results.read_controller_texts(rows.index), strict=True))
            replicate_rows = rows.groupby("replicate").groups.values()
            self.registry.texts[name] = serialize_start_controllers(
                [[(".json", texts[index]) for index in indices] for indices in replicate_rows]
            )
        return name


def _read_controller_text(value: Any, directory: Path) -> tuple[str, str]:
    """Return the file name or suffix, and the text, of `value`: a controller, or a path relative to `directory`."""
    if isinstance(value, Controller):
        return value.to_text()
    if not isinstance(value, str | Path):
        raise InputError(
            f"start = {value!r:.80}: should be a file, a controller, a list of those, or a study's results"
        )
    return str(value), read_file(directory / value)


def _is_matching_label(label: Any, value: Any) -> bool:
    """Return whether the stored `label` equals the setting value `value`, ignoring case."""
    return bool(label == value or str(label).lower() == str(value).lower())

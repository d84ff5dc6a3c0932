"""The registry of the user code and files that settings reference.

A plugin reference is "FILE.py:Name", or "python:Name" for an object of the running script. Each cell holds a registry,
so every worker runs the code that the study started with, and needs no shared file system.
"""

import dataclasses
import os
import re
import sys
import threading
import traceback
import types
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from pydantic import BeforeValidator

from brinkbot.core.config import Config
from brinkbot.core.errors import InputError, format_suggestion
from brinkbot.core.file_io import read_text
from brinkbot.core.rng import derive_seed
from brinkbot.core.validation import require_choice
from brinkbot.plugins.fingerprints import compute_fingerprint, track_opened_files
from brinkbot.plugins.importer import MAX_FILE_BYTES, HelperImporter

SCRIPT_PREFIX = "python"  # Replaces the file name in the reference to an in-memory object, as in "python:Name".
_ANONYMOUS_REFERENCE = "own"  # Seeds derive from this string, so it must not change.
_REFERENCE_PATTERN = re.compile(rf"(.+\.py|{SCRIPT_PREFIX}):(\w+(?:#\d+)?)")
_JOINED_NAME_PATTERN = re.compile(r"(?:^|\+)([^+]*[/\\].*?\.py:\w+|[^+]*)")
_loading_state = threading.local()
# The objects passed to studies in this process, by fingerprint, so that their results can be reopened
_session_plugins: dict[str, Plugin] = {}


def is_plugin_reference(value: object) -> bool:
    """Return whether `value` has the form "FILE.py:Name" or "python:Name"."""
    return bool(_REFERENCE_PATTERN.fullmatch(str(value).strip()))


def is_plugin_object(value: Any) -> bool:
    """Return whether the setting value `value` is a class, config, named tuple or dataclass, and not plain data."""
    return isinstance(value, type | Config) or hasattr(value, "_fields") or dataclasses.is_dataclass(value)


def split_joined_names(joined_names: object) -> list[str]:
    """Split `joined_names` at each "+". After a path separator, a "+" is part of the file's path."""
    return [name.strip() for name in _JOINED_NAME_PATTERN.findall(str(joined_names))]


def get_reference_path(reference: str) -> str:
    """Return the part of `reference` before the colon: a file path, or `SCRIPT_PREFIX`."""
    return reference.rpartition(":")[0]


def _get_reference_name(reference: str) -> str:
    """Return the part of `reference` after the colon."""
    return reference.rpartition(":")[2]


def require_choice_or_plugin(choices: Iterable[str]) -> BeforeValidator:
    """Return a validator that accepts one of `choices` or a plugin reference."""
    validate_choice: Any = require_choice(choices).func

    def validate_choice_or_plugin(value: object) -> str:
        if str(value).endswith(".py"):
            raise ValueError(f"should name a definition in the file, as in '{value}:Name'")
        return str(value).strip() if is_plugin_reference(value) else validate_choice(value)

    validate_choice_or_plugin.__doc__ = f"{validate_choice.__doc__}, or user-defined"
    return BeforeValidator(validate_choice_or_plugin)


def read_file(path: str | Path) -> str:
    """Return the text of the source or controller file `path`, whose size may not exceed `MAX_FILE_BYTES`."""
    return read_text(Path(path), MAX_FILE_BYTES)


def validate_not_loading() -> None:
    """Raise `InputError` if this thread is executing a plugin file, which a study would load again recursively."""
    if getattr(_loading_state, "active", False):
        raise InputError('this runs a study whenever the file is loaded; put it under `if __name__ == "__main__":`')


@dataclasses.dataclass(frozen=True)
class Plugin:
    """A user-defined object and its fingerprint, by which plugins are compared.

    Attributes:
        helper_texts: the source of each helper module, by its path relative to the directory of the plugin's file.
        unstored_inputs: the dependencies that results don't store, so that only the fingerprint can detect a change.
    """

    value: Any = dataclasses.field(compare=False)
    fingerprint: str
    helper_texts: dict[str, str] = dataclasses.field(default_factory=dict, compare=False)
    unstored_inputs: tuple[str, ...] = dataclasses.field(default=(), compare=False)


@dataclasses.dataclass
class PluginRegistry:
    """The files and plugins that the settings of a study or a cell reference.

    Attributes:
        texts: the contents of each file, by its name in the settings.
        plugins: the loaded plugins, by reference.
        trusted: whether user code may be executed.
        stored_fingerprints: the fingerprints in stored results, by reference, which `get_or_create_plugin` verifies.
    """

    texts: dict[str, str] = dataclasses.field(default_factory=dict)
    plugins: dict[str, Plugin] = dataclasses.field(default_factory=dict)
    trusted: bool = dataclasses.field(default=True, compare=False)
    stored_fingerprints: dict[str, str] = dataclasses.field(default_factory=dict, compare=False)

    def __hash__(self) -> int:
        return hash(tuple(self.plugins))

    def __getitem__(self, reference: str) -> Any:
        """Return the object that `reference` names, or else the only loaded object of the same name.

        The fallback is for saved controllers, whose references hold the file's path at the time of saving.
        """
        if reference in self.plugins:
            return self.plugins[reference].value
        matches = [loaded for loaded in self.plugins if _get_reference_name(loaded) == _get_reference_name(reference)]
        if len(matches) == 1:
            return self.plugins[matches[0]].value
        if get_reference_path(reference) == SCRIPT_PREFIX:
            raise _create_undefined_error(reference)
        raise InputError(
            f"the code of {reference} is not loaded: reference it in the study, or allow it with trust=True or --trust"
        )

    def load_plugins(self, value: Any, directory: Path = Path()) -> Any:
        """Load the plugins that the setting value `value` references, with paths relative to `directory`.

        Return `value`, or a new reference to `value` if `value` is a plugin object.
        """
        if is_plugin_object(value):
            return self._register_object(value)
        if self.trusted:
            for reference in self._find_references(value, directory):
                if reference not in self.plugins:
                    self.plugins[reference] = self._load_reference(reference, directory, is_replay=False)
        return value

    def get_joined_plugins(self, value: object) -> dict[str, Any]:
        """Return the objects of the "+"-separated plugin references in the setting value `value`, by reference."""
        return {reference: self[reference] for reference in self._find_references(value)}

    def get_or_create_plugin(self, name: str, create_plugin: Callable[[str], Plugin]) -> Any:
        """Return the object registered as `name`, calling `create_plugin(name)` on first use.

        `create_plugin` may import code, such as a Gymnasium environment, so it is called only if `trusted` is set.
        """
        if name not in self.plugins:
            if not self.trusted:
                raise InputError(f"{name} may import code, which requires trust=True or --trust")
            plugin = create_plugin(name)
            if plugin.unstored_inputs:
                _validate_fingerprint(name, plugin, self.stored_fingerprints.get(name, plugin.fingerprint))
            self.plugins[name] = plugin
        return self.plugins[name].value

    def load_stored_plugins(self, fingerprints: Mapping[str, str], *, same_python: bool, same_rules: bool) -> None:
        """Load the plugins of stored results. An object that was passed to a study in this process needs no trust.

        Args:
            fingerprints: the stored fingerprints, by reference.
            same_python: whether `fingerprints` were computed by this release of Python, and so can be compared.
            same_rules: whether `fingerprints` were computed under this rules version, and so must be reproducible.
        """
        self.stored_fingerprints = dict(fingerprints) if same_python else {}
        for reference, stored_fingerprint in fingerprints.items():
            if stored_fingerprint in _session_plugins:
                self.plugins[reference] = _session_plugins[stored_fingerprint]
            elif self.trusted and is_plugin_reference(reference):
                plugin = self._load_reference(reference, Path(), is_replay=True)
                # The study's script may have modified a helper in memory, which its stored source doesn't show.
                needs_verification = (
                    get_reference_path(reference) == SCRIPT_PREFIX
                    or plugin.unstored_inputs
                    or (same_rules and plugin.helper_texts)
                )
                if same_python and needs_verification:
                    _validate_fingerprint(reference, plugin, stored_fingerprint)
                elif plugin.unstored_inputs:
                    raise InputError(
                        f"{reference} uses {', '.join(plugin.unstored_inputs)}, which these results don't store; "
                        "only the release of Python that wrote them can verify that nothing has changed"
                    )
                self.plugins[reference] = plugin

    def select_referenced_resources(self, values: Iterable[Any]) -> PluginRegistry:
        """Return a registry with only the files and plugins that the setting values `values` reference."""
        names = [value for value in values if isinstance(value, str)]
        plugins = {
            reference: self.plugins[reference]
            for name in names
            for reference in (name, *self._find_references(name))
            if reference in self.plugins
        }
        files = [*names, *map(get_reference_path, plugins)]
        texts = {file: self.texts[file] for file in files if file in self.texts}
        return PluginRegistry(texts, plugins, self.trusted)

    def anonymize_references(self, value: Any) -> Any:
        """Replace each plugin reference in `value` with a fixed string, so that no seed depends on a name or path."""
        for reference in self._find_references(value):
            value = value.replace(reference, _ANONYMOUS_REFERENCE)
        return value

    def _load_reference(self, reference: str, directory: Path, *, is_replay: bool) -> Plugin:
        """Load the plugin `reference`, relative to `directory`. If `is_replay`, read its helpers from `texts`."""
        file, _, name = reference.rpartition(":")
        if file == SCRIPT_PREFIX:
            namespace = vars(sys.modules["__main__"])
            if name not in namespace:
                raise _create_undefined_error(reference)
            return _create_session_plugin(namespace[name])
        path = directory / file
        text = self.texts[file] = self.texts.get(file) or read_file(path)
        importer = HelperImporter(path.absolute().parent, self._get_helper_texts(path) if is_replay else {}, is_replay)
        with track_opened_files() as data_digests:
            namespace = _execute_file(file, text, path, importer)
        if name not in namespace:
            choices = [choice for choice in namespace if choice[0].isupper()]
            raise InputError(f"{file} defines no {name!r}; {format_suggestion(name, choices)}")
        unstored_inputs = tuple(sorted(importer.unstored_modules))
        if data_digests:
            unstored_inputs += ("a data file",)
        return Plugin(namespace[name], compute_fingerprint(namespace[name]), dict(importer.texts), unstored_inputs)

    def _get_helper_texts(self, path: Path) -> dict[str, str]:
        """Return the stored modules in or below the directory of `path`, by their relative paths."""
        return {
            helper.relative_to(path.parent).as_posix(): text
            for file, text in self.texts.items()
            if (helper := Path(file)).suffix == ".py" and helper != path and helper.is_relative_to(path.parent)
        }

    def _find_references(self, value: object, directory: Path = Path()) -> list[str]:
        """Return the "+"-separated plugin references in `value`, or `value` whole if its file is in `directory`."""
        if not isinstance(value, str):
            return []
        references = list(filter(is_plugin_reference, split_joined_names(value)))
        file = get_reference_path(value.strip())
        if is_plugin_reference(value) and references and (file in self.texts or os.path.isfile(directory / file)):  # noqa: PTH113
            return [value.strip()]
        return references

    def _register_object(self, value: Any) -> str:
        """Register the in-memory object `value`, and return its reference: "python:Name", or "python:Name#2" etc."""
        main_globals = vars(sys.modules["__main__"])
        global_names = [name for name, candidate in main_globals.items() if candidate is value and name[0] != "_"]
        is_configurable = isinstance(value, type | Config)
        definition = value if is_configurable else getattr(value, "rules", getattr(value, "make", value))
        name = global_names[0] if global_names else getattr(definition, "__name__", type(definition).__name__)
        reference = base_reference = f"{SCRIPT_PREFIX}:{re.sub(r'\W', '', name)}"
        plugin = _create_session_plugin(value)
        suffix = 1
        while self.plugins.setdefault(reference, plugin) != plugin:
            suffix += 1
            reference = f"{base_reference}#{suffix}"
        return reference


def _create_session_plugin(value: Any) -> Plugin:
    """Return a plugin for the in-memory object `value`, and add the plugin to `_session_plugins`."""
    plugin = Plugin(value, compute_fingerprint(value))
    _session_plugins[plugin.fingerprint] = plugin
    return plugin


def _create_undefined_error(reference: str) -> InputError:
    """Return the error for a "python:Name" `reference` that this process doesn't define."""
    name = _get_reference_name(reference).partition("#")[0]
    return InputError(
        f"{reference} comes from a script or notebook, whose code isn't stored with results. Define {name} in a Python "
        "session, and open the results there with trust=True. For the command line, put it in a file, and run the "
        f'study with "FILE.py:{name}" instead of the object'
    )


def _validate_fingerprint(reference: str, plugin: Plugin, expected: str) -> None:
    """Raise an `InputError` that names `reference` unless `plugin` has the fingerprint `expected`."""
    if plugin.fingerprint != expected:
        message = f"{reference} has changed since these results were written"
        if plugin.unstored_inputs:
            message += f"; it uses {', '.join(plugin.unstored_inputs)}, which they don't store"
        raise InputError(message)


def _execute_file(file: str, text: str, path: Path, importer: HelperImporter) -> dict[str, Any]:
    """Execute the source `text` with `importer`, and return its globals.

    `file` is the name in the settings, from which the module name derives. `path` is the location in tracebacks.
    """
    module = types.ModuleType(f"brinkbot_own_{derive_seed(file, text):x}")
    module.__file__ = filename = str(path)
    _loading_state.active = True
    try:
        importer.load_file(module, text)
    except (Exception, SystemExit) as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == filename]
        line_number = frames[-1].lineno if frames else getattr(error, "lineno", 1)
        cause = error if isinstance(error, InputError) else f"{type(error).__name__}: {getattr(error, 'msg', error)}"
        raise InputError(f"{filename}, line {line_number}: {cause}") from None
    finally:
        _loading_state.active = False
    return vars(module)

"""An importer that loads the helper modules of a user's file from their recorded source, in isolation."""

import ast
import builtins
import contextlib
import importlib.util
import linecache
import sys
import types
from collections.abc import Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path, PurePosixPath
from typing import Any

from brinkbot.core.errors import InputError, is_user_file
from brinkbot.core.file_io import read_text
from brinkbot.core.global_rng import holds_global_rng_lock, seed_global_rngs
from brinkbot.plugins.fingerprints import is_user_module

MAX_FILE_BYTES = 50_000_000


class MissingModuleError(InputError, ModuleNotFoundError):
    """Stored code imports a module that is neither stored nor installed."""


class HelperImporter:
    """A finder and loader for the modules under `directory`.

    The modules are in `sys.modules` only during an import, so a later study reloads an edited file and workers
    receive the modules by value. Their code has its own `__import__`, so lazy imports also use this importer.

    Attributes:
        texts: the source of each helper, by its POSIX path relative to `directory`.
        is_replay: whether `texts` come from stored results, in which case no other user module may be relied on.
        unstored_modules: in a replay, the user modules outside `texts` that were imported at load time.
    """

    def __init__(self, directory: Path, texts: dict[str, str], is_replay: bool, is_loaded: bool = False) -> None:
        self.directory = directory
        self.texts = texts
        self.is_replay = is_replay
        self.unstored_modules: set[str] = set()
        self.builtins = vars(builtins) | {"__import__": self._import_module}
        self._is_loaded = is_loaded
        self._is_active = False
        self._shadows_modules = is_replay or is_loaded  # A new study shares the modules that its script has imported.
        self._modules: dict[str, types.ModuleType] = {}
        self._resolved_names: set[str] = set()

    def __reduce__(self) -> tuple[Any, ...]:
        return HelperImporter, (self.directory, self.texts, self.is_replay, True)

    def load_file(self, module: types.ModuleType, text: str) -> None:
        """Execute the source `text` as `module`, and record the source of every helper that `text` can import."""
        importlib.invalidate_caches()
        with self._install_importer():
            sys.modules[module.__name__] = module
            try:
                self._execute_source(module, text)
            finally:
                del sys.modules[module.__name__]
        self._is_loaded = True
        if not self.is_replay:
            self._record_imports(text)

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        """Find module `name` in `path` like `PathFinder`, with `texts` instead of the files under `directory`."""
        portions = []  # The directories of a namespace package
        for entry in sys.path if path is None else path:
            base = Path(entry, name.rpartition(".")[2]).absolute()
            for file in (base / "__init__.py", base.with_suffix(".py")):
                if self._read_source(file) is not None:
                    return self._create_spec(name, file, [str(base)] if file.parent == base else None)
            if (spec := PathFinder.find_spec(name, [entry])) and spec.loader:
                if str(spec.origin).endswith(".py") and is_user_file(spec.origin):
                    self._record_unstored_module(name)
                return None
            if spec or any((self.directory / file).is_relative_to(base) for file in self.texts):
                portions.append(str(base))
        if any(Path(portion).is_relative_to(self.directory) and is_user_file(portion) for portion in portions):
            return self._create_spec(name, None, portions)
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        """Return None, so that the import system creates a default module for `spec`."""

    def exec_module(self, module: types.ModuleType) -> None:
        """Execute the recorded source of `module`, unless `module` is a namespace package."""
        if file := getattr(module, "__file__", None):
            self._execute_source(module, self.texts[Path(file).relative_to(self.directory).as_posix()])

    def _create_spec(self, name: str, file: Path | None, search_paths: list[str] | None) -> ModuleSpec:
        spec = ModuleSpec(name, self, origin=str(file) if file else None)  # type: ignore[arg-type]
        spec.has_location, spec.submodule_search_locations = bool(file), search_paths
        self._resolved_names.add(name)
        return spec

    def _execute_source(self, module: types.ModuleType, text: str) -> None:
        file = str(module.__file__)
        linecache.cache[file] = len(text), None, text.splitlines(keepends=True), file
        code = compile(text, file, "exec")
        vars(module)["__builtins__"] = self.builtins
        if self.is_replay:
            _validate_dynamic_imports(text, file)
        exec(code, vars(module))

    def _read_source(self, file: Path) -> str | None:
        """Return the source of `file`, read from disk at most once, or None if `file` isn't a helper module."""
        if not file.is_relative_to(self.directory):
            return None
        key = file.relative_to(self.directory).as_posix()
        if key not in self.texts and file.is_file() and is_user_file(str(file)):
            self._record_unstored_module(key)
            self.texts[key] = read_text(file, MAX_FILE_BYTES)
        return self.texts.get(key)

    def _record_unstored_module(self, name: str) -> None:
        """In a replay, record the unstored module `name`, or raise `InputError` if the file is already loaded.

        A fingerprint can verify a module that is imported at load time, but not a module that a function imports later.
        """
        if self.is_replay and self._is_loaded:
            raise InputError(f"the stored code imports {name!r} inside a function, and that module isn't stored")
        if self.is_replay:
            self.unstored_modules.add(name)

    def _import_module(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> types.ModuleType:
        is_cached = not level and name in sys.modules and name.partition(".")[0] not in self._get_helper_names()
        try:
            with contextlib.nullcontext() if is_cached else self._install_importer():
                module = builtins.__import__(name, globals, locals, fromlist, level)
        except ModuleNotFoundError as error:
            if self.is_replay:
                raise MissingModuleError(f"module {error.name!r} is neither stored nor installed") from None
            raise
        if is_user_module(module) and module.__loader__ is not self:
            self._record_unstored_module(name)
        return module

    def _get_helper_names(self) -> set[str]:
        """Return the top-level names under which helpers can be imported. User code may extend `sys.path`."""
        return {part for file in list(self.texts) for part in file.removesuffix(".py").split("/")}

    def _find_shadowed_names(self) -> list[str]:
        """Return the keys of `sys.modules` that would be imported instead of a helper."""
        helper_names = self._get_helper_names() if self._shadows_modules else set()
        packages = {
            name
            for name in helper_names & sys.modules.keys() - {"__main__"}
            if {f"{name}.py", f"{name}/__init__.py"} & self.texts.keys() or _is_user_package(sys.modules[name])
        }
        return [name for name in list(sys.modules) if name.partition(".")[0] in packages or name in self._modules]

    @contextlib.contextmanager
    def _install_importer(self) -> Iterator[None]:
        """Install this importer. The lock of `seed_global_rngs` also excludes other threads' importers."""
        with contextlib.ExitStack() as stack:
            if not (self._is_active and holds_global_rng_lock()):
                stack.enter_context(seed_global_rngs(0))
                shadowed = {name: sys.modules.pop(name) for name in self._find_shadowed_names()}
                stack.callback(self._uninstall_importer, shadowed)
                sys.modules.update(self._modules)
                sys.path.insert(0, str(self.directory))
                sys.meta_path.insert(sys.meta_path.index(PathFinder), self)
                self._is_active = True
            yield

    def _uninstall_importer(self, shadowed: dict[str, types.ModuleType]) -> None:
        self._is_active = False
        sys.meta_path.remove(self)
        sys.path.remove(str(self.directory))
        self._modules = {name: sys.modules.pop(name) for name in self._resolved_names & sys.modules.keys()}
        sys.modules.update(shadowed)

    def _record_imports(self, text: str) -> None:
        """Record the helpers that `text` imports but loading didn't execute: lazy imports and cached modules."""
        pending = [("", text), *self.texts.items()]
        visited = set(self.texts)
        while pending:
            for module_path in _find_imports(*pending.pop()):
                package = sys.modules.get(module_path.parts[0])
                if package and not _is_in_directory(package, self.directory):
                    continue
                for key in {f"{module_path}.py", f"{module_path}/__init__.py"} - visited:
                    visited.add(key)
                    if (source := self._read_source(self.directory / key)) is not None:
                        pending.append((key, source))


def _is_user_package(module: types.ModuleType) -> bool:
    return is_user_module(module) or any(map(is_user_file, getattr(module, "__path__", ())))


def _is_in_directory(module: types.ModuleType, directory: Path) -> bool:
    locations = [*getattr(module, "__path__", ()), getattr(module, "__file__", None)]
    return any(Path(location).resolve().is_relative_to(directory.resolve()) for location in filter(None, locations))


def _walk_syntax_tree(node: ast.AST) -> Iterator[ast.AST]:
    """Yield the nodes of the syntax tree `node`, except for those under `if __name__ == "__main__"`."""
    yield node
    is_main_guard = isinstance(node, ast.If) and ast.unparse(node.test) == "__name__ == '__main__'"
    for child in node.orelse if isinstance(node, ast.If) and is_main_guard else ast.iter_child_nodes(node):
        yield from _walk_syntax_tree(child)


def _find_imports(file: str, text: str) -> Iterator[PurePosixPath]:
    """Yield the suffix-less relative path of each module and package that `text`, the source of `file`, may import."""
    with contextlib.suppress(SyntaxError):  # The error is raised if the module is imported.
        for node in _walk_syntax_tree(ast.parse(text)):
            if isinstance(node, ast.Import | ast.ImportFrom):
                level = getattr(node, "level", 0)
                package = getattr(node, "module", None)
                prefix = [*(file.split("/")[:-level] if level else ()), *(package.split(".") if package else ())]
                for alias in node.names:
                    module_path = PurePosixPath(*prefix, *alias.name.split("."))
                    yield from (module_path, *module_path.parents[:-1])


def _validate_dynamic_imports(text: str, file: str) -> None:
    """Raise `InputError` if a function in `text`, the source of `file`, calls `import_module` on a non-library.

    `importlib.import_module` bypasses `__import__`, so it can't be redirected to the stored source after load time.
    """
    functions = [node for node in _walk_syntax_tree(ast.parse(text)) if isinstance(node, ast.FunctionDef | ast.Lambda)]
    for call in (node for function in functions for node in ast.walk(function) if isinstance(node, ast.Call)):
        if ast.unparse(call.func) in ("import_module", "importlib.import_module"):
            name = str(getattr(call.args[0], "value", "")).partition(".")[0] if call.args else ""
            spec = importlib.util.find_spec(name) if name.isidentifier() else None
            if not (spec and spec.origin) or (spec.has_location and is_user_file(spec.origin)):
                raise InputError(
                    f"{ast.unparse(call)} ({file}, line {call.lineno}) may import a module that isn't stored; "
                    "expected an `import` statement"
                )

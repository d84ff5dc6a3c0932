"""Tests of the wheel's contents, the source layout and the import graph."""

import ast
import graphlib
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
RELOCATED_PACKAGES = ["assets", "controllers", "envs", "robots"]


def copy_sources():
    for directory in ["brinkbot", *RELOCATED_PACKAGES]:
        shutil.copytree(ROOT / directory, directory, symlinks=True, ignore=shutil.ignore_patterns("__pycache__"))


def run_python(code, **environment):
    """Run `code` in a new interpreter with the additional variables `environment`, and return its output."""
    return subprocess.check_output([sys.executable, "-c", code], text=True, env=os.environ | environment)


def find_module_paths():
    """Return the path of every source file by module name."""
    paths = {}
    for directory in ["brinkbot", *RELOCATED_PACKAGES]:
        for path in (ROOT / directory).rglob("*.py"):
            name = ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
            paths[name if directory == "brinkbot" else f"brinkbot.{name}"] = path
    return paths


def iter_imported_modules(path, module_names):
    """Yield every module that `path` imports, in any scope. `module_names` distinguishes submodules from members."""
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            for alias in node.names:
                submodule = f"{node.module}.{alias.name}"
                yield submodule if submodule in module_names else node.module


def test_import_graph_is_acyclic():
    paths = find_module_paths()
    graph = {name: set(iter_imported_modules(path, paths)) for name, path in paths.items()}
    assert "brinkbot.core.errors" in graph["brinkbot"]
    graphlib.TopologicalSorter(graph).prepare()  # Raises `CycleError` with the modules of one cycle.


def test_wheel_contains_every_module_and_asset_in_one_package():
    copy_sources()
    expected = {path.as_posix() for name in RELOCATED_PACKAGES for path in Path("brinkbot", name).rglob("*.*")}
    expected |= {path.as_posix() for path in Path("brinkbot").rglob("*.*")}
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, name)
    run_python("from setuptools import build_meta; build_meta.build_wheel('dist')")
    with zipfile.ZipFile(next(Path("dist").glob("*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == expected


@pytest.mark.slow
def test_editing_a_callee_invalidates_the_cache():
    copy_sources()
    callee = Path("robots/callee.py")
    callee.write_text("from brinkbot._jit.decorators import jit_inline\n@jit_inline\ndef get_value(): return 120\n")
    Path("robots/caller.py").write_text(
        "from brinkbot._jit.decorators import jit\nfrom brinkbot.robots.callee import get_value\n"
        "@jit\ndef call(): return get_value()\n"
    )
    code = "from brinkbot.robots.caller import call; print(call(), len(call.stats.cache_hits))"
    assert [run_python(code, NUMBA_CACHE_DIR="cache") for _ in range(2)] == ["120 0\n", "120 1\n"]
    callee.write_text(callee.read_text().replace("120", "120 + 66"))
    assert run_python(code, NUMBA_CACHE_DIR="cache") == "186 0\n"


def test_clone_without_symlinks_invalidates_the_cache_and_identifies_user_files():
    copy_sources()
    for name in RELOCATED_PACKAGES:  # This is how git checks them out with core.symlinks=false.
        Path("brinkbot", name).unlink()
        Path("brinkbot", name).write_text(f"../{name}")
    code = f"""if True:
        import importlib.util, os, sys
        class EditableFinder:
            def find_spec(name, path, target=None):
                if name.startswith("brinkbot.") and name[9:] in {RELOCATED_PACKAGES}:
                    return importlib.util.spec_from_file_location(name, os.path.abspath(name[9:] + "/__init__.py"))
        sys.meta_path.insert(0, EditableFinder)
        from brinkbot._jit.cache import compute_source_digest
        from brinkbot.core.errors import is_user_file
        digests = {{compute_source_digest()}}
        for name in ("controllers", "envs", "robots"):
            assert not is_user_file(sys.modules["brinkbot." + name].__file__)
            with open(name + "/__init__.py", "a") as file:
                file.write("# edited")
            digests.add(compute_source_digest.__wrapped__())
        print(len(digests), is_user_file("study.py"))
    """
    assert run_python(code, NUMBA_CACHE_DIR="cache") == "4 True\n"


def test_builtin_env_runs_with_jit_disabled():
    code = "import brinkbot; env = brinkbot.TrialEnv('xor'); env.reset(seed=0); print(env.step([0])[1] in (0, 1))"
    assert run_python(code, NUMBA_DISABLE_JIT="1", NUMBA_CACHE_DIR="cache") == "True\n"

"""`trust=True` runs the helper modules stored with the results, or raises `InputError`."""

import importlib
import json
import pickle
import shutil
import sys
import types
from pathlib import Path

import pytest

import brinkbot
from brinkbot.core.errors import format_suggestion
from brinkbot.plugins.pickling import serialize_with_user_code

pytestmark = pytest.mark.usefixtures("in_process")

METHOD = """
import brinkbot
{module_code}
class Constant(brinkbot.Method):
    def get_value(self):
        {body}
    def ask(self, search):
        return search.create(range(2))
    def tell(self, search, candidates, evaluation):
        pass
    def best(self, search):
        return search.create([0])
"""
HELPERS = {
    "helper.py": "VALUE = {}",
    "outer.py": "from helper import VALUE\ndef get_value():\n    import package.leaf\n    return package.leaf.VALUE",
    "package/__init__.py": "from .leaf import VALUE",
    "package/leaf.py": "VALUE = {}",
    "package/lazy.py": "def get_value():\n    from . import leaf\n    return leaf.VALUE",
    "namespace/part.py": "VALUE = {}",
}
STUDY = {"kind": "evolution", "task": "xor", "controller": "neural-network", "generations": 1, "replicates": 1}


@pytest.fixture(autouse=True)
def restore_imports(monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield
    sys.modules.pop("helper", None)


def write_helpers(value):
    for name, text in HELPERS.items():
        (path := Path("lab", name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text.format(value))
    Path("lab/value.txt").write_text(str(value))


def import_helper():
    sys.path.insert(0, str(Path("lab").absolute()))
    return importlib.import_module("helper")


def run_study(module_code, body):
    write_helpers(1)
    Path("lab/method.py").write_text(METHOD.format(module_code=module_code, body=body))
    brinkbot.run(STUDY | {"method": "lab/method.py:Constant"}, out="results", progress=False)


def load_method():
    return brinkbot.load("results").cell(0, trust=True).components.method


@pytest.mark.parametrize(
    ("module_code", "body"),
    [
        ("from helper import VALUE", "return VALUE"),
        ("import helper", "return helper.VALUE"),
        ("import outer", "return outer.VALUE * outer.get_value()"),
        ("import package.lazy", "return package.VALUE * package.lazy.get_value()"),
        ("from namespace import part", "return part.VALUE"),
        ("import importlib; helper = importlib.import_module('helper')", "return helper.VALUE"),
        ("import sys; sys.path.append(__file__[:-9] + 'namespace'); import part", "return part.VALUE"),
        ("", "import helper; return helper.VALUE"),
        ("", "from package.lazy import get_value; return get_value()"),
        ("", "def get_inner():\n            import outer\n            return outer.VALUE\n        return get_inner()"),
    ],
)
def test_stored_helpers_run_after_edit_deletion_or_name_collision(module_code, body):
    run_study(module_code, body)
    write_helpers(25)
    assert load_method().get_value() == 1
    edited_helper = import_helper()
    assert load_method().get_value() == 1
    shutil.rmtree("lab")
    assert load_method().get_value() == 1
    assert sys.modules["helper"] is edited_helper
    assert not {"outer", "package", "namespace", "part"} & sys.modules.keys()


@pytest.mark.parametrize(("module_code", "statement"), [("import helper", "pass"), ("", "import helper")])
def test_stored_helpers_are_pickled_for_workers(module_code, statement):
    run_study(module_code, f"{statement}; return helper.VALUE")
    write_helpers(25)
    import_helper()
    get_value = pickle.loads(serialize_with_user_code(type(load_method()).get_value))
    assert get_value(None) == 1


def test_a_helper_that_the_script_imported_first_is_stored():
    write_helpers(1)
    import_helper()
    run_study("import helper", "return helper.VALUE")
    write_helpers(25)
    sys.modules["helper"].VALUE = 25
    assert load_method().get_value() == 1


def test_a_helper_that_the_script_modified_in_memory_is_rejected():
    write_helpers(1)
    import_helper().VALUE = 3
    run_study("import helper", "return helper.VALUE")
    with pytest.raises(brinkbot.InputError, match="has changed since"):
        load_method()


def remove_stored_helpers():
    path = Path("results/study.json")
    manifest = json.loads(path.read_text())
    path.write_text(json.dumps(manifest | {"files": {"lab/method.py": manifest["files"]["lab/method.py"]}}))


@pytest.mark.parametrize(
    "module_code", ["from helper import VALUE", "import numpy; VALUE = numpy.loadtxt('lab/value.txt')"]
)
def test_an_unstored_input_is_accepted_only_while_it_is_unchanged(module_code):
    run_study(module_code, "return VALUE")
    remove_stored_helpers()
    assert load_method().get_value() == 1
    write_helpers(25)
    with pytest.raises(brinkbot.InputError, match=r"has changed since .* don't store"):
        load_method()


@pytest.mark.parametrize("body", ["import helper", "import importlib; importlib.import_module('helper')"])
def test_an_unstored_import_inside_a_function_is_rejected(body):
    run_study("", body)
    remove_stored_helpers()
    for change_environment in (lambda: None, import_helper, lambda: (sys.modules.pop("helper"), shutil.rmtree("lab"))):
        change_environment()
        with pytest.raises(brinkbot.InputError, match="stored"):
            load_method().get_value()


def test_resume_rejects_modified_lazily_imported_helper():
    run_study("", "import helper")
    write_helpers(25)
    with pytest.raises(brinkbot.InputError, match=r"lab/helper\.py that has changed"):
        brinkbot.run(STUDY | {"method": "lab/method.py:Constant", "replicates": 2}, out="results", progress=False)


@pytest.mark.parametrize("flags", [[], ["--trust"]])
def test_watch_error_explains_how_to_supply_notebook_object(cli, monkeypatch, flags):
    notebook = types.ModuleType("__main__")
    exec(METHOD.format(module_code="", body="pass"), vars(notebook))
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "__main__", notebook)
        patch.setattr("brinkbot.plugins.registry._session_plugins", {})
        brinkbot.run(STUDY | {"method": notebook.Constant}, out="results", progress=False)
    status, _, error_output = cli("watch", "results", "--video", "video.gif", *flags)
    assert status == 2
    assert "Define Constant in a Python session" in error_output
    assert "FILE.py:Constant" in error_output


def test_format_suggestion_reports_empty_choices():
    assert format_suggestion("TASK", []) == "there are none to choose from"

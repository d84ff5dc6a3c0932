import ast
import doctest
import functools
import inspect
import json
import re
import runpy
import textwrap
import types
from pathlib import Path

import pytest

import brinkbot
from brinkbot import report
from brinkbot.experiments.cell_builder import EXPERIMENT_TYPES, list_built_in_configs

ROOT = Path(__file__).parents[1]
reference = types.SimpleNamespace(**runpy.run_path(str(ROOT / "docs/generate_reference.py")))


def test_settings_page_is_complete_and_current():
    config_classes = {cls for experiment in EXPERIMENT_TYPES.values() for cls in list_built_in_configs(experiment)}
    assert config_classes == {cls for classes in reference.get_setting_sections().values() for cls in classes}
    fields = [(cls, name) for cls in config_classes for name in cls.get_setting_names()]
    assert [field for field in fields if not reference.get_setting_docstring(*field)] == []
    assert reference.SETTINGS_PATH.read_text("utf-8") == reference.render_settings_page(), (
        "run: python docs/generate_reference.py"
    )


def test_settings_page_gives_validated_range():
    row = re.search(r"\| `k` \| 3 \| (\d+) to (\d+) \|", reference.render_settings_page())
    with pytest.raises(brinkbot.InputError, match=f"from {row[1]} to {row[2]}$"):
        brinkbot.read_study({"k": int(row[2]) + 1})


def get_docstring_section(obj, title):
    match = re.search(rf"^{title}:\n((?:    .*\n|\n)+)", inspect.cleandoc(obj.__doc__ or "") + "\n", re.MULTILINE)
    return textwrap.dedent(match[1]) if match else ""


def get_parameter_names(obj):
    """Return the parameters that a user passes to `obj`: none for a class that only brinkbot instantiates."""
    if isinstance(obj, type):
        returned_only = obj.__name__ in ("Cell", "Controllers", "Evaluation", "Results", "Search", "Study")
        subclassed = issubclass(obj, (brinkbot.Method, brinkbot.ControllerKind, brinkbot.Variation))
        if returned_only or subclassed or obj is brinkbot.InputError or brinkbot.Controller in obj.__bases__:
            return set()
    return set(inspect.signature(getattr(obj, "py_func", obj)).parameters) - {"self", "cls"}


@pytest.mark.parametrize("name", reference.get_public_objects())
def test_public_names_have_their_arguments_and_an_example(name):
    """Check the docstrings of the public object `name`. A method's example may be in its class's docstring."""
    obj = reference.get_public_objects()[name]
    assert get_docstring_section(obj, "Example")
    documented = {name: obj}
    for attribute, member in reference.get_public_members(obj).items():
        assert member.__doc__, attribute
        if not isinstance(member, property | functools.cached_property):
            documented[attribute] = method = getattr(obj, attribute)
            assert f"{attribute}(" in get_docstring_section(method, "Example") + get_docstring_section(
                obj, "Example"
            ), attribute
    for attribute, target in documented.items():
        assert set(
            re.findall(r"^\**(\w+):", get_docstring_section(target, "Args"), re.MULTILINE)
        ) == get_parameter_names(target), attribute
        example = get_docstring_section(target, "Example")
        ast.parse("".join(line.source for line in doctest.DocTestParser().get_examples(example)) or example)


def test_internal_members_exist():
    for owner, names in reference.INTERNAL.items():
        assert set(names.split()) <= set(vars(getattr(brinkbot, owner)))


def test_html_representations_escape_user_text():
    markup = "<img src=x onerror=alert(1)>"
    Path(arena := f"{markup}.toml").write_text("start = { x = [-1, 1], y = [-1, 1] }")
    study = brinkbot.read_study({"description": markup, "arena": [arena, "square"], "epochs": 2, "replicates": 1})
    results = brinkbot.run(study, out=markup, workers=1)
    saved = results.controller(0).to_json().replace("proximity_0", markup)
    for obj, expected_count in ((study, 2), (results, 3), (brinkbot.BooleanNetwork.from_json(saved), 1)):
        assert "<img" not in obj._repr_html_()
        assert obj._repr_html_().count("&lt;img src=x onerror=alert(1)&gt;") == expected_count
    assert report.curve_figure(results)._repr_png_().startswith(b"\x89PNG")
    assert repr(study) == "<Study 'study': adaptation, 2 cells, 2 replicates>"
    assert re.match(r"<BooleanNetwork: .*nodes = 1000.*8 binary inputs", repr(results.controller(0)))


def test_network_without_sensors_has_representations():
    Path("model.bnet").write_text("a, !b\nb, a\n")
    network = brinkbot.BooleanNetwork.from_bnet("model.bnet")
    assert "no sensors" in repr(network)
    assert "no sensors" in network._repr_html_()


def test_results_and_report_snippets_run_on_demo():
    settings = brinkbot.read_study("demo").settings | {"epochs": 2, "steps": 20, "replicates": 5}
    brinkbot.run(settings, out="runs/demo", workers=1, progress=False)
    for page in ("docs/reference/results.md", "docs/how-to/report.md"):
        exec("".join(re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)), {})
    assert Path("curves.pdf").exists()


@pytest.mark.slow
def test_tutorial_results_match_its_text(in_process):
    cells = json.loads((ROOT / "docs/tutorial.ipynb").read_bytes())["cells"]
    namespace = {"__name__": "__main__"}
    for cell in (cell for cell in cells if cell["cell_type"] == "code"):
        assert not cell["outputs"]
        exec("".join(cell["source"]), namespace)
    assert brinkbot.load("runs/tutorial/bias").summary["bias"][0] == 0.21
    test_scores = namespace["test_scores"]
    assert (test_scores["upstream"] > test_scores["in-out"]).all()
    for mechanism in ("in-out", "upstream"):
        assert list(test_scores[mechanism].sort_values().index) == ["hill-climbing", "racing", "social"]
    hill_climbing = namespace["results"].summary.query("method == 'hill-climbing'")
    assert (hill_climbing["fresh_score"] < 0.7 * hill_climbing["best_score"]).all()
    assert 'id="player"' in Path("runs/tutorial/walls/report.html").read_text("utf-8")
    assert "controller_act" in Path("runs/tutorial/champion.c").read_text()

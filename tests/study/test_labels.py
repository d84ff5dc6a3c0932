"""Cell labels include every setting that differs between cells, and settings without effect are reported."""

import itertools
import shutil
import warnings
from pathlib import Path

import pytest

import brinkbot
from brinkbot import report
from brinkbot.export import best_champion
from brinkbot.storage.run_locks import hold_run_lock
from brinkbot.viewer.playback import find_playbacks

from support.helpers import STORED

TINY = {"robots": 2, "nodes": 50, "epochs": 2, "steps": 10, "fresh_epochs": 1, "replicates": 1}


def run_study(study, out="out", **options):
    return brinkbot.run(TINY | study, out=out, workers=1, progress=False, **options)


@pytest.mark.parametrize(
    "study",
    [
        {"method": ["hill-climbing", "racing", "social"], "controller": ["boolean-network", "neural-network"]},
        {"task": ["obstacle-avoidance", "foraging", "xor", "inverted-pendulum"]},
        {"kind": "evolution", "task": ["xor", "maze"], "controller": ["markov-brain", "neural-network"]},
    ],
)
def test_a_setting_is_a_label_if_and_only_if_two_cells_have_different_values(study):
    cells = brinkbot.read_study(study).cells
    differing_names = set()
    for first, second in itertools.combinations(cells, 2):
        shared_names = first.settings.keys() & second.settings.keys()
        differing_names |= {name for name in shared_names if first.settings[name] != second.settings[name]}
    for cell in cells:
        assert cell.labels.keys() == differing_names & cell.settings.keys() | {"task"}


def test_default_mechanism_appears_in_tables_legends_and_filters(cli):
    study = {"method": ["hill-climbing", "racing", "social"]}
    results = run_study(study)
    assert (results.axes, results.label_columns[2:]) == (["task", "method"], ["mechanism", "retest_rate"])
    for table in (results.summary, results.champions, results.scores, report.cell_table(results)):
        rows = table.drop_duplicates("method").set_index("method").loc[study["method"]]
        assert rows.mechanism.tolist() == ["in-out", "upstream", "upstream"]
        assert rows.retest_rate.fillna(-1).tolist() == [-1, 0.3, 0.45]
    names = ["hill-climbing, in-out", "racing, upstream, retest_rate 0.3", "social, upstream, retest_rate 0.45"]
    figure = report.curve_figure(results)
    assert ([text.get_text() for text in figure.legends[0].get_texts()], len(figure.axes)) == (names, 1)
    assert sum(name in report.headlines(results)[0] for name in names) >= 2
    assert len(report.cell_table(results, cells={"mechanism": "upstream"})) == 2
    assert [playback.labels["method"] for playback in find_playbacks("out", {"retest_rate": 0.3}, {})] == ["racing"]
    assert results.champions.method[best_champion(results, {"mechanism": "in-out"})] == "hill-climbing"
    assert results.cell(2) == brinkbot.read_study(TINY | study).cells[1]
    options = [argument for name, value in TINY.items() for argument in ("--set", f"{name}={value}")]
    Path("study.toml").write_text(f"method = {study['method']}")
    assert "upstream" in cli("run", "study.toml", "--out", "out", *options)[1]


def test_an_axis_value_of_none_is_labelled_by_the_default_that_it_selects():
    cells = brinkbot.read_study({"method": ["hill-climbing", "racing"], "mechanism": [None, "hybrid"]}).cells
    assert [cell.labels.get("mechanism_default") for cell in cells] == ["in-out", None, "upstream", None]


def test_stored_directories_get_dependent_labels():
    summary = brinkbot.load(STORED / "format-2" / "adaptation").summary.set_index("controller")
    assert summary.mechanism[["boolean-network", "neural-network"]].tolist() == ["in-out", "mutation"]
    assert "nodes" not in summary
    assert brinkbot.load(STORED / "evolution").label_columns == ["task", "trials"]


@pytest.mark.parametrize(
    "study",
    [
        {"changes": [{"epoch": 11, "blind_sensors": [0, 24]}]},
        {"changes": [{"epoch": [5, 11, 12], "blind_sensors": 24}]},
        {"changes": [[], [{"epoch": 5, "blind_sensors": 6}], [{"epoch": 11, "blind_sensors": 24}]]},
        {"changes": [{"epoch": 11, "blind_sensors": 24}], "restart": [False, True]},
        {"changes": [{"epoch": 11, "blind_sensors": [0, 24]}], "epochs": [10, 20]},
        {"changes": [{"generation": 11, "trials": [3, 4]}], "kind": "evolution", "generations": 10},
    ],
)
def test_axis_over_unreached_change_is_rejected(study):
    with pytest.raises(brinkbot.InputError, match=r"identical cells, since the change at \w+ 11 comes after \w+ = 10"):
        brinkbot.read_study(({} if "kind" in study else {"epochs": 10}) | study)


@pytest.mark.parametrize(
    "study",
    [
        {"changes": [{"epoch": [3, 5], "blind_sensors": 0}]},
        {"changes": [{"epoch": 3, "blind_sensors": [0, 6]}, {"epoch": 3, "blind_sensors": 2}]},
        {"changes": [{"epoch": 1, "blind_sensors": 2}], "blind_sensors": [0, 6]},
    ],
)
def test_axis_overridden_by_changes_is_rejected(study):
    with pytest.raises(brinkbot.InputError, match="changes nothing in any cell"):
        brinkbot.read_study(study)


def test_every_interface_warns_about_ignored_settings():
    Path("study.toml").write_text("trials = 10")
    for call in (
        lambda: brinkbot.Problem({"task": "obstacle-avoidance", "trials": 10}),
        lambda: run_study({"trials": 10}),
        lambda: find_playbacks("study.toml", {}, {}),
        lambda: next(find_playbacks("out", {}, {"region": "start"})[0].iter_steps()),
    ):
        with pytest.warns(UserWarning, match="no cell has the setting (trials|region)") as caught:
            call()
        assert [warning.filename for warning in caught] == [__file__]
    with pytest.warns(UserWarning, match="the change at epoch 11 comes after epochs = 10, so it has no effect"):
        brinkbot.read_study({"epochs": 10, "changes": [{"epoch": 11, "blind_sensors": 24}]})


def test_settings_with_an_effect_cause_no_warning():
    with warnings.catch_warnings(action="error"):
        study = brinkbot.read_study({"noise": False, "proximity_noise": 0.2, "changes": [{"epoch": 3, "noise": True}]})
        for name in brinkbot.built_in_studies():
            brinkbot.read_study(name)
    assert study.settings["proximity_noise"] == 0.2


@pytest.mark.parametrize(
    ("controller", "expected", "excluded"),
    [("neural-network", "weight_rate", "table_rate"), ("boolean-network", "table_rate", "weight_rate")],
)
def test_only_applicable_settings_are_suggested(controller, expected, excluded):
    with pytest.raises(brinkbot.InputError, match=f"did you mean '{expected}'") as caught:
        brinkbot.read_study({"kind": "evolution", "controller": controller, "mutation_rate": [0.1, 0.2]})
    assert excluded not in str(caught.value)


def test_load_distinguishes_running_interrupted_and_corrupt_studies():
    run_study({"replicates": 2}, shard="1/2")
    with hold_run_lock(Path("out")), pytest.warns(UserWarning, match="missing. The study is still running"):
        brinkbot.load("out")
    Path("out/.running-killed").touch()
    with pytest.warns(UserWarning, match="1 of its 2 replicates are missing. Run the study again"):
        brinkbot.load("out")
    shutil.copy("out/study.json", next(Path("out/parts").iterdir()))
    with pytest.warns(UserWarning, match="2 of its 2 replicates are missing or damaged"):
        brinkbot.load("out")

"""Tests of the setting `robot_model` in studies, stored results, reports and problems."""

import json
import re
import shutil
import tomllib
from pathlib import Path

import pytest

import brinkbot
from brinkbot import report
from brinkbot.report.cells import list_cells
from brinkbot.report.published import _find_matching_cells
from brinkbot.report.reproduction import write_reproductions
from brinkbot.storage.manifest import create_manifest
from brinkbot.viewer.playback import find_playbacks

from support.helpers import EXAMPLES, STORED, assert_results_equal, read_first_cell

THYMIO_TEXT = (EXAMPLES / "thymio.toml").read_text("utf-8")
THYMIO = brinkbot.load_robot_model(EXAMPLES / "thymio.toml")
E_PUCK = brinkbot.load_robot_model("e-puck")
FOOT_BOT_PATH = brinkbot.assets.ROBOT_MODELS["foot-bot"]
ADAPTATION = {"nodes": 20, "robots": 2, "steps": 10, "epochs": 2, "fresh_epochs": 1, "replicates": 1}
EVOLUTION = {
    "kind": "evolution",
    "task": "obstacle-avoidance",
    "controller": "boolean-network",
    "nodes": 20,
    "robots": 2,
    "steps": 10,
    "population": 6,
    "generations": 3,
    "fresh_exams": 1,
    "replicates": 2,
}

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture(autouse=True)
def write_thymio_file(isolate_working_directory):
    Path("thymio.toml").write_text(THYMIO_TEXT)


def run_study(study, out="out"):
    return brinkbot.run(study, out=out, workers=1, progress=False)


def list_keys(study):
    return [cell.key for cell in brinkbot.read_study(study).cells]


def read_reproduced_keys(results):
    """Return the cell keys of the study file that a report of `results` exports."""
    Path("report").mkdir()
    return list_keys(write_reproductions(results.studies, Path("report"))[0].path)


def test_key_and_seed_depend_only_on_the_models_contents():
    Path("nested").mkdir()
    Path("nested/renamed.toml").write_text(THYMIO_TEXT + "noise = 0  # The default\n")
    Path("nested/study.toml").write_text('robot_model = "renamed.toml"')
    values = ("thymio.toml", Path("thymio.toml"), THYMIO, tomllib.loads(THYMIO_TEXT), THYMIO.model_dump())
    cells = [*(read_first_cell(robot_model=value) for value in values), *brinkbot.read_study("nested/study.toml").cells]
    assert {cell.settings["robot_model"] for cell in cells} == {THYMIO}
    assert len({(cell.key, cell.seed(0)) for cell in cells}) == 1
    heavier = read_first_cell(robot_model=THYMIO.model_dump() | {"mass": 0.3})
    assert heavier.key != cells[0].key
    assert heavier.seed(0) != cells[0].seed(0)


def test_new_schema_field_changes_no_key_or_seed():
    class ExtendedModel(brinkbot.RobotModel):
        battery_capacity: float = 1.0

    cells = [read_first_cell(robot_model=model) for model in (THYMIO, ExtendedModel(**THYMIO.model_dump()))]
    assert (cells[0].key, cells[0].seed(0)) == (cells[1].key, cells[1].seed(0))


@pytest.mark.parametrize("value", [None, "Foot-Bot", FOOT_BOT_PATH, brinkbot.load_robot_model("foot-bot")])
def test_foot_bot_keeps_its_key_and_format_2(value):
    study = brinkbot.read_study("demo", {"robot_model": value})
    assert study.cells[0].key == "6408d939931b82e7"
    fields = create_manifest(study.name, "", study.settings, study.cells).model_dump()
    assert fields["format_version"] == 3
    assert "robot_models" not in fields
    assert all("robot_model" not in cell | cell["settings"] for cell in fields["cells"])


def test_axis_labels_are_short_names():
    values = ["Foot-Bot", E_PUCK, "thymio.toml", THYMIO.model_dump() | {"mass": 0.3}]
    cells = brinkbot.read_study({"robot_model": values}).cells
    labels = [cell.labels["robot_model"] for cell in cells]
    assert labels[:3] == ["foot-bot", "e-puck", "thymio.toml"]
    assert re.fullmatch("robot [0-9a-f]{6}", labels[3])
    assert [cell.settings["speed"] for cell in cells] == [0.25, 0.12, 0.15, 0.15]
    assert [cell.components.task.channels.inputs for cell in cells] == [8, 8, 7, 7]


def test_model_without_effect_is_reported():
    with pytest.warns(UserWarning, match="no cell has the setting robot_model"):
        brinkbot.read_study({"task": "xor", "robot_model": "e-puck"})
    with pytest.raises(brinkbot.InputError, match="changes nothing in any cell"):
        brinkbot.read_study({"robot_model": ["foot-bot", FOOT_BOT_PATH]})


def test_grid_is_stored_reported_and_reproduced_without_the_files(cli):
    shutil.copy(FOOT_BOT_PATH, "copy.toml")
    overrides = [f"--set={name}={value}" for name, value in ADAPTATION.items()]
    Path("study.toml").write_text('task = "obstacle-avoidance"')
    status, stdout, stderr = cli(
        "run", "study.toml", *overrides, "--set=robot_model=copy.toml,E-Puck,thymio.toml", "--out=out", "--workers=1"
    )
    assert status == 0, stderr
    assert "thymio.toml" in stdout
    Path("copy.toml").unlink()
    Path("thymio.toml").unlink()

    results = brinkbot.load("out")
    assert results.manifest.format_version == 3
    assert results.axes == ["task", "robot_model"]
    assert [cell.name for cell in list_cells(results)] == ["copy.toml", "e-puck", "thymio.toml"]
    expected_keys = [cell.key for cell in results.manifest.cells]
    assert [results.cell(champion).key for champion in (0, 2, 4)] == expected_keys
    assert results.cell(4).make_env().world.settings.robot_model == THYMIO
    assert [playback.labels["speed"] for playback in find_playbacks("out", {"robot_model": "e-puck"}, {})] == [0.12]
    assert "thymio.toml" in report.write_report(results).read_text("utf-8")
    assert list_keys("out/report/study.toml") == expected_keys
    assert run_study("out/report/study.toml", "repeat").scores["score"].tolist() == results.scores["score"].tolist()


def test_resume_detects_another_model():
    study = ADAPTATION | {"robot_model": "thymio.toml"}
    run_study(study)
    with pytest.raises(brinkbot.InputError, match=r"robot_model = 'thymio\.toml', not 'the default'"):
        run_study(ADAPTATION)
    with pytest.raises(brinkbot.InputError, match="nodes = 20, not 30"):
        run_study(study | {"robot_model": THYMIO, "nodes": 30})
    Path("thymio.toml").write_text(THYMIO_TEXT.replace("speed = 0.15", "speed = 0.1"))
    with pytest.raises(brinkbot.InputError, match="a robot model file that has changed since"):
        run_study(study)
    extended = study | {"robot_model": THYMIO, "epochs": 4}
    assert_results_equal(run_study(extended), run_study(extended, "new"))


def test_format_2_directory_accepts_a_model_axis():
    expected = run_study(ADAPTATION).champions
    results = run_study(ADAPTATION | {"robot_model": ["foot-bot", "e-puck"]})
    assert results.manifest.format_version == 3
    assert results.champions.query("robot_model == 'foot-bot'")["area"].tolist() == expected["area"].tolist()


def test_format_3_sample_opens_and_resumes():
    stored = brinkbot.load(STORED / "format-3/adaptation")
    assert stored.cell(0).settings["robot_model"].proximity.angles == (40, 20, 0, -20, -40, 145, -145)
    assert stored.cell(0).key == stored.get_stored_cell(0).key
    assert stored.cell(0).seed(0) == 7520769222003764064
    study = stored.settings | {"robot_model": stored.cell(0).settings["robot_model"], "replicates": 2}
    shutil.copytree(stored.folder, "extended")
    # Resuming requires the current rules and library versions.
    current_versions = run_study(study).manifest.model_dump(include={"rules_version", "versions"})
    path = Path("extended/study.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | current_versions))
    extended = run_study(study, "extended")
    assert extended.champions["replicate"].tolist() == [0, 0, 1, 1]
    assert extended.champions["area"][:2].tolist() == stored.champions["area"].tolist()


def test_other_model_matches_no_published_cell():
    heavier = brinkbot.load_robot_model("foot-bot").model_dump() | {"mass": 2}
    study = brinkbot.read_study("criticality", {"robot_model": ["foot-bot", heavier], "task": "obstacle-avoidance"})
    results = run_study(ADAPTATION | {"robot_model": ["foot-bot", heavier]})
    for stored in results.manifest.cells:  # Substitutes the paper's settings, which would take minutes to run.
        stored.settings |= {name: value for name, value in study.cells[0].settings.items() if name in stored.settings}
    assert [cell.labels["robot_model"] for cell in _find_matching_cells(results, "criticality")] == ["foot-bot"]


def test_overriding_the_model_replaces_only_default_settings():
    results = run_study(ADAPTATION | {"proximity_noise": 0.2})
    viewed_env, _ = next(find_playbacks("out", {}, {"robot_model": "e-puck"})[0].iter_steps())
    for env in (results.cell(0).make_env(robot_model="E-Puck"), viewed_env):
        settings = env.world.settings
        assert (settings.robot_model, settings.physics, settings.robots) == (E_PUCK, "planar", 2)
        assert (settings.speed, settings.wheel_noise, settings.proximity_noise) == (0.12, 0.05, 0.2)
    env = read_first_cell(task="foraging").make_env(robot_model=THYMIO)
    assert (env.world.settings.sensors, env.world.settings.sectors) == ("proximity", None)


def test_transfer_uses_the_other_models_defaults():
    problem = brinkbot.Problem(EVOLUTION | {"controller": "neural-network", "nodes": None}, workers=1)
    parameters = [0.5] * problem.size
    explicit_defaults = {"speed": 0.12, "wheel_noise": 0.05, "proximity_noise": 0.05}
    conditions = [{"robot_model": E_PUCK}, {"robot_model": "e-puck"} | explicit_defaults]
    table = problem.transfer(parameters, [*conditions, {"robot_model": "e-puck", "wheel_noise": 0}])
    assert table["condition"][1] == "robot_model = e-puck"
    assert table["score"][1] == table["score"][2] != table["score"][3]
    with pytest.raises(brinkbot.InputError, match="7 binary inputs"):
        problem.transfer(parameters, [{"robot_model": "thymio.toml"}])


def test_default_transfer_conditions_add_noise_to_a_noiseless_model():
    fields = tomllib.loads(THYMIO_TEXT.replace("noise = 0.02", ""))
    conditions = read_first_cell(robot_model=fields).components.task.get_transfer_conditions()
    assert conditions[:2] == [{"proximity_noise": 0.06}, {"proximity_noise": 0.12}]


def test_start_selects_the_champions_of_the_same_model():
    study = ADAPTATION | {"robot_model": ["foot-bot", "thymio.toml"]}
    run_study(study)
    cells = brinkbot.read_study(study | {"start": "out", "nodes": None}).cells
    assert [cell.settings["start"] for cell in cells] == ["out#0", "out#2"]
    assert [cell.settings["speed"] for cell in cells] == [0.25, 0.15]


def test_change_of_model_is_rejected_in_adaptation_or_with_other_channels():
    with pytest.raises(brinkbot.InputError, match="'robot_model' isn't a setting that can change between epochs"):
        brinkbot.read_study({"changes": [{"epoch": 2, "robot_model": "e-puck"}]})
    with pytest.raises(brinkbot.InputError, match="would have 7 binary inputs"):
        brinkbot.read_study(EVOLUTION | {"changes": [{"generation": 2, "robot_model": "thymio.toml"}]})


def test_change_of_model_in_evolution_is_stored_and_reproduced():
    shutil.copy(brinkbot.assets.ROBOT_MODELS["e-puck"], "copy.toml")
    results = run_study(EVOLUTION | {"changes": [{"generation": 2, "robot_model": "copy.toml"}]})
    Path("copy.toml").unlink()
    assert results.manifest.format_version == 3
    cell = results.cell(0)
    assert [phase.task.speed for phase in cell.components.phases] == [0.25, 0.12]
    assert cell.make_env().world.settings.robot_model == E_PUCK
    assert [cell.key] == read_reproduced_keys(results) == [results.get_stored_cell(0).key]
    test_scores = brinkbot.Problem(cell, workers=1).fresh(results.controller(0))
    assert test_scores["score"][0] == pytest.approx(results.champions["fresh_score"][0])


def test_change_from_a_task_without_robots_omits_the_default_model():
    study = {"kind": "evolution", "task": "maze", "changes": [{"generation": 2, "task": "obstacle-avoidance"}]}
    study["sectors"] = read_first_cell("evolution", task="maze").components.task.channels.inputs
    assert "robot_model" not in brinkbot.read_study(study).cells[0].settings["changes"][0]

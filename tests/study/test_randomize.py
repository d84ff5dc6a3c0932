"""Studies with `episodes` and `[randomize]`: their results, storage, resuming and validation."""

import json
import math
import shutil
import tomllib
from pathlib import Path

import pandas as pd
import pytest

import brinkbot
from brinkbot import report
from brinkbot.assets import ARENAS
from brinkbot.execution import jobs
from brinkbot.experiments.evolution import METHODS
from brinkbot.report.reproduction import write_reproductions

from support.helpers import assert_results_equal, read_first_cell

SWARM = {"kind": "evolution", "task": "obstacle-avoidance", "controller": "neural-network", "steps": 10}
EVOLUTION = SWARM | {"population": 6, "generations": 3, "fresh_exams": 2, "replicates": 2, "episodes": 3}
RANDOMIZE = {"arena": ["square", "pillars"], "robots": [2, 4]}
GENETIC = EVOLUTION | {"founders": 6, "randomize": RANDOMIZE}
LEXICASE = {"selection": "lexicase", "founders": 3, "population": 2, "generations": 2}
ADAPTATION = {"task": "xor", "controller": "markov-brain", "robots": 2, "epochs": 4, "fresh_epochs": 2, "replicates": 2}
ADAPTATION |= {"episodes": 2, "randomize": {"trials": [1, 5]}}
TARGET_TASK = """
from typing import NamedTuple
import brinkbot

class Rules(NamedTuple):
    reward: float
    inputs: int = 1
    outputs: int = 1

    def set_up(self, trial, seed):
        pass

    def sense(self, trial, inputs):
        inputs[0] = 1

    def respond(self, trial, outputs):
        return self.reward

class Target(brinkbot.ParameterizedTask):
    reward: float = 0.0
    bonus: float = 0.0

    def create_task(self):
        return brinkbot.TrialTask(Rules(self.reward + self.bonus), state=[("bit", "int8")], steps=1, trials=2)
"""


def run_study(study, out="results"):
    return brinkbot.run(study, out=out, workers=1, progress=False)


@pytest.mark.filterwarnings("ignore:no cell has the setting founders")
@pytest.mark.parametrize("method", METHODS)
def test_stored_scores_equal_new_evaluations(method):
    results = run_study(GENETIC | {"method": method})
    problem, champion = brinkbot.Problem(results.cell(1), workers=1), results.controller(1)
    assert problem.fresh(champion, replicate=1)["score"].item() == pytest.approx(results.champions["fresh_score"][1])
    rows = results.table("conditions").query("replicate == 1")
    assert len(rows.groupby(["arena", "robots"])) == 4
    seeds = [problem.exam_seed("fresh", index, replicate=1) for index in range(2)]
    for row in rows.itertuples():
        fixed = brinkbot.Problem(SWARM | {"arena": row.arena, "robots": row.robots}, workers=1)
        assert row.condition == f"arena = {row.arena}, robots = {row.robots}"
        assert row.fresh_score == sum(fixed.evaluate(champion, seed)["score"].item() for seed in seeds) / 2


@pytest.mark.parametrize("study", [GENETIC, GENETIC | {"task": "xor", "steps": None, "trials": 1, "randomize": None}])
def test_all_candidates_of_a_generation_share_one_seed(study):
    results = run_study(study)
    problem = brinkbot.Problem(results.cell(0), workers=1)
    founders = problem.cell.components.controller_factory.create(problem.cell.seed(0), 0, range(6))
    scores = problem.evaluate(founders, problem.exam_seed("generation", 0, candidate=5))["score"]
    assert results.scores.loc[0, ["mean_score", "max_score"]].tolist() == pytest.approx([scores.mean(), scores.max()])


@pytest.mark.parametrize(
    "study",
    [GENETIC | LEXICASE | {"changes": [{"generation": 2, "wheel_noise": 0.3}]}, ADAPTATION],
    ids=["evolution", "adaptation"],
)
def test_results_are_equal_after_pauses_and_extension(study, monkeypatch):
    expected = run_study(study, "uninterrupted")
    monkeypatch.setattr(jobs, "_SLICE_SECONDS", 0)
    monkeypatch.setattr(jobs, "_BYTES_PER_SECOND", math.inf)
    run_study(study | ({"generations": 1} if "generations" in study else {"epochs": 2}))
    actual = run_study(study)
    assert_results_equal(actual, expected)
    pd.testing.assert_frame_equal(actual.table("conditions"), expected.table("conditions"), check_exact=True)
    problem = brinkbot.Problem(actual.cell(0), workers=1)
    assert problem.fresh(actual.controller(0))["score"].item() == pytest.approx(actual.champions["fresh_score"][0])


def test_results_are_self_contained():
    Path("study").mkdir()
    Path("study/large.toml").write_text(ARENAS["square"].read_text().replace("1.25", "0.5"))
    Path("study/robust.toml").write_text(
        'kind = "evolution"\ntask = "obstacle-avoidance"\ncontroller = "neural-network"\nproximity_noise = 0.4\n'
        '[randomize]\narena = ["large.toml", "Pillars"]\nnoise = [false, true]\nrobot_model = ["foot-bot", "e-puck"]\n'
    )
    overrides = EVOLUTION | {"founders": 6, "sectors": 8}
    expected = run_study(brinkbot.read_study("study/robust.toml", overrides))
    shutil.copy(ARENAS["square"], "study/large.toml")
    with pytest.raises(brinkbot.InputError, match=r"a file in randomize\.arena that has changed"):
        run_study(brinkbot.read_study("study/robust.toml", overrides))
    shutil.rmtree("study")
    results = brinkbot.load("results")
    assert json.loads(Path("results/study.json").read_text())["format_version"] == 3
    assert results.table("conditions")["arena"].unique().tolist() == ["large.toml", "pillars"]
    assert results.cell(0).key == results.get_stored_cell(0).key
    score = brinkbot.Problem(results.cell(0), workers=1).fresh(results.controller(0))["score"].item()
    assert score == pytest.approx(results.champions["fresh_score"][0])
    (script,) = write_reproductions(results.studies, Path("report"))
    assert not {"speed", "arena", "noise"} & tomllib.loads(script.text).keys()
    repeated = run_study(script.path, "repeat")
    assert_results_equal(repeated, expected)
    pd.testing.assert_frame_equal(repeated.table("conditions"), expected.table("conditions"))


def test_task_parameters_are_randomized_and_restored(in_process):
    Path("target.py").write_text(TARGET_TASK)
    study = GENETIC | {"task": "target.py:Target", "steps": None, "bonus": 0.5, "randomize": {"reward": [1, 3]}}
    run_study(study)
    Path("target.py").unlink()
    results = brinkbot.load("results")
    assert results.table("conditions")["fresh_score"].tolist() == [1.5, 3.5] * 2
    problem = brinkbot.Problem(results.cell(0, trust=True), workers=1)
    rewards = [problem.list_episodes(problem.exam_seed("fresh", index))["reward"] for index in range(2)]
    expected = pd.concat(rewards).mean() + 0.5
    assert results.champions.loc[0, ["fresh_score", "floor_score"]].tolist() == pytest.approx([expected] * 2)
    assert problem.fresh(results.controller(0))["score"].item() == pytest.approx(expected)


def test_seeds_depend_on_values_but_not_on_their_spelling():
    for name in ("a.toml", "b.toml"):
        shutil.copy(ARENAS["room"], name)
    first, second, third = (
        read_first_cell(**SWARM, randomize=randomize).seed(0)
        for randomize in (
            {"arena": ["a.toml", "square"], "wheel_noise": [0, 0.5]},
            {"wheel_noise": (0.0, 0.5), "arena": [Path("b.toml"), "SQUARE"]},
            {"arena": ["a.toml", "square"], "wheel_noise": [0, 0.4]},
        )
    )
    assert first == second != third


def test_report_shows_each_condition_of_a_sampled_product():
    randomize = {name: range(6) for name in ("blind_sensors", "stuck_sensors", "random_sensors")}
    randomize |= {name: [index / 100 for index in range(1, 21)] for name in ("wheel_noise", "threshold", "speed")}
    results = run_study(GENETIC | {"robots": 2, "fresh_exams": 1, "randomize": randomize})
    rows, table = results.table("conditions"), report.create_condition_table(results)
    assert len(table) == 64
    assert table["fresh_score"].tolist() == pytest.approx(rows.groupby("condition", sort=False)["fresh_score"].mean())
    (axes,) = report.draw_condition_figure(results).axes
    assert axes.get_yticklabels()[1].get_text() == "blind_sensors = 1"
    means = [line.get_xdata()[0] for line in axes.lines if line.get_marker() == "o"]
    assert means[:6] == pytest.approx(rows.groupby("blind_sensors")["fresh_score"].mean().tolist())


def test_overrides_replace_single_lists():
    def read_lists(overrides):
        return brinkbot.read_study(GENETIC, overrides).settings.get("randomize")

    assert read_lists({"randomize.robots": [1, 3]}) == RANDOMIZE | {"robots": [1, 3]}
    assert read_lists({"robots": [7, 8]}) == {"arena": RANDOMIZE["arena"]}
    assert read_lists({"randomize": {}}) is None
    with pytest.warns(UserWarning, match="robots is in randomize"):
        assert "robots" not in brinkbot.read_study(GENETIC | {"robots": 3}).settings


def test_setting_is_randomized_only_for_the_tasks_that_have_it():
    cells = brinkbot.read_study(GENETIC | {"task": ["two-regions", "xor"]}).cells
    assert [cell.settings.get("randomize") for cell in cells] == [RANDOMIZE, None]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"randomize": {"sectors": [8, 4]}}, "sectors = 4 gives 4 .*inputs.* but sectors = 8 gives 8 .*inputs"),
        ({"randomize": {"sensors": ["proximity", "light"]}}, "sensors = light gives the inputs light_0"),
        ({"randomize": {"action": ["binary", "continuous"]}}, "action = continuous gives .*outputs"),
        ({"randomize": {"robot": [1, 2]}}, "'robot' isn't an active setting of the task; did you mean 'robots'"),
        ({"randomize": {"hidden": [1, 2]}}, "'hidden' isn't an active setting"),
        ({"randomize": {"reach": [1, 2]}}, "'reach' isn't an active setting"),
        ({"randomize": {"task": ["foraging"]}}, "'task' isn't an active setting"),
        ({"randomize": {"robots": 5}}, "robots = 5: should be a list"),
        ({"randomize": {"robots": []}}, r"robots = \[\]: should be a list"),
        ({"randomize": {"robots": [5, 0]}}, "with robots = 0: robots = 0: should be an integer from 1"),
        ({"randomize": {"robots": [5, 5.0]}}, "should list each value once"),
        ({"randomize": {"arena": ["square", "missing.toml"]}}, "in randomize: .*missing.toml"),
        ({"randomize": {"robots": range(1, 3000)}}, "2,999 values, expected at most 2,000"),
        ({"randomize": {"blind_sensors": range(14), "stuck_sensors": range(13)}}, "a ring has only 24 sensors"),
        ({"randomize": {"robots": [1, 4], "arena": ["square", "corridor"]}}, "with arena = corridor, robots = 4: "),
        ({"randomize": None, "randomise": RANDOMIZE}, "did you mean 'randomize'"),
        ({"randomize": [RANDOMIZE]}, "should be one table"),
        ({"robots": [1, 2]}, "is a grid axis and is also in randomize"),
        ({"changes": [{"generation": 2, "robots": 3}]}, "'robots' is in randomize"),
        ({"episodes": 0}, "episodes = 0: should be an integer from 1 to 1,000"),
        ({"aggregate": "max"}, "aggregate = 'max': unknown value"),
        ({"selection": "lexicase", "founders": 10**5, "episodes": 1000}, "episodes = 1000: the method needs"),
    ],
)
def test_invalid_settings_are_refused(settings, message):
    with pytest.raises(brinkbot.InputError, match=message):
        brinkbot.read_study(GENETIC | settings)


@pytest.mark.parametrize("assignment", ["episodes=2", "randomize.wheel_noise=0,0.1"])
def test_adaptation_in_an_arena_is_refused(assignment, cli):
    status, _, error = cli("run", "demo", "--set", assignment)
    assert status == 2
    assert "in an arena, needs kind = 'evolution'" in error

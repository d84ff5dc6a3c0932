"""Tests of scheduled changes, and of the protocols of the papers on plasticity and on fault recovery."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest

import brinkbot
from brinkbot import report
from brinkbot.execution import jobs

from support.helpers import EXAMPLES, assert_results_equal, read_first_cell
from support.hill_climbing import HillClimbingDriver

STUDIES = {
    "epoch": {"task": "two-regions", "robots": 3, "nodes": 100, "epochs": 10, "fresh_epochs": 2, "rescore_every": 2},
    "generation": {"kind": "evolution", "task": "two-regions", "robots": 2, "founders": 6, "population": 6}
    | {"generations": 10, "fresh_exams": 1, "steps": 100},
}


def run_study(study, out=None):
    return brinkbot.run({"replicates": 2} | study, out=out, workers=1, progress=False)


@pytest.mark.parametrize("step_name", STUDIES)
def test_cells_match_before_change_and_resume_exactly(step_name, monkeypatch):
    second_change = {step_name: 8, "arena": str(EXAMPLES / "two_rooms.toml"), "steps": 50}
    study = STUDIES[step_name] | {"changes": [{step_name: 5, "slow_wheels": [0, 2]}, second_change]}
    results, unchanged = run_study(study), run_study(STUDIES[step_name])
    column = "score" if step_name == "epoch" else "mean_score"
    control, faulty = (rows.reset_index()[column] for _, rows in results.scores.groupby("slow_wheels"))
    steps = unchanged.scores[step_name]
    assert faulty[steps < 5].equals(control[steps < 5])
    assert not faulty[steps == 5].equals(control[steps == 5])
    assert control[steps < 8].equals(unchanged.scores[column][steps < 8])
    assert results.cell(0) == brinkbot.read_study({"replicates": 2} | study).cells[0]
    assert results.cell(0).make_env().world.settings.steps == 50
    monkeypatch.setattr(jobs, "_SLICE_SECONDS", 0)
    for length in (5, 7, 10):
        extended = run_study(study | {f"{step_name}s": length}, "extended")
    assert_results_equal(extended, results)


def test_report_shows_loss_and_recovery(cli, monkeypatch):
    change_axis = [[{"epoch": 41, "speed": 0.25}], [{"epoch": 41, "slow_wheels": [2]}]]
    study = {"nodes": 60, "epochs": 80, "rescore_every": 2, "forgetting": 0.5, "replicates": 5, "steps": 200}
    results = run_study(study | {"changes": change_axis, "restart": [False, True]}, "out")
    table = report.recovery_table(results).set_index(["changes", "restart"])
    assert table.before.nunique() == 1
    assert abs(table.loss["speed 0.25", False]) < table.loss["speed 0.25", True] / 2
    assert table.recovery_low["speed 0.25", True] > 0
    command = report.write_report(results).read_text(encoding="utf-8").rpartition("<pre>")[2].partition("</pre>")[0]
    assert {"earned", "incumbent"} <= {path.stem for path in Path("out/report").glob("*.png")}
    monkeypatch.chdir("out")
    assert cli(*shlex.split(command)[1:], "--workers", "1")[0] == 0
    assert_results_equal(brinkbot.load("repeat"), results)


def test_change_can_replace_task():
    change = {"epoch": 3, "task": "phototaxis", "sensors": "proximity"}
    results = run_study({"epochs": 4, "robots": 2, "nodes": 50, "changes": [change]})
    assert results.cell(0).components.task.name == "phototaxis"
    assert set(results.cell(0).components.task.measures) <= set(results.champions)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("epoch = 2\ntask = 'foraging'", "the task would have 18 binary inputs and 3 binary outputs"),
        ("epoch = 2\naction = 'reversible'", "2 real outputs"),
        ("epoch = 2\nblind_sensors = [3, 25]", "blind_sensors = 25"),
        ("epoch = 2\nbias = 0.5", "'bias' isn't a setting of obstacle-avoidance that can change"),
        ("epoch = 2\nrobots = 5", "'robots' isn't a setting"),
        ("generation = 2\nnoise = false", "epoch is missing"),
        ("epoch = 0", "epoch = 0"),
        ("epoch = 2\nblind_sensors = []", "at least one value"),
    ],
)
def test_invalid_change_exits_with_message(cli, change, message):
    Path("study.toml").write_text(f"[[changes]]\n{change}")
    status, _, stderr = cli("run", "study.toml")
    assert (status, message in stderr, Path("runs").exists()) == (2, True, False)


def test_forgetting_bounds_weight_of_latest_score():
    driver = HillClimbingDriver(rescore_every=2, forgetting=0.5)
    incumbent_scores = []
    for score in (80.0, 40.0, 0.0, 20.0, 0.0, 0.0):
        driver.run_epoch(score)
        incumbent_scores.append(driver.search.scores[0])
    assert incumbent_scores == [80, 60, 60, 40, 40, 20]


def test_plasticity_study_follows_published_protocol():
    settings = brinkbot.read_study("plasticity").cells[2].settings
    driver = HillClimbingDriver(**{name: settings[name] for name in settings.keys() - {"robots", "seed", "arena"}})
    initial = driver.candidates.arrays
    assert not initial.state.any()
    assert (initial.tables[0, initial.actuators[0]] == initial.actuator_tables[0]).all()
    driver.run_epoch(5.0)
    assert not driver.count_differences()
    moved_sensor_counts = []
    for step in range(300):
        driver.candidates.arrays.state[:] = step % 2
        driver.run_epoch(5.0)
        assert (driver.candidates.arrays.state == step % 2).all()
        assert driver.count_differences().keys() <= {"sensors", "state"}
        moved_sensor_counts += (driver.candidates.arrays.sensors != initial.sensors).sum(axis=1).tolist()
    # A sensor may be sampled twice, or be reassigned to its current node.
    assert np.mean(moved_sensor_counts) == pytest.approx(
        0.99 * np.mean(24 * (1 - (23 / 24) ** np.arange(1, 7))), abs=0.15
    )
    assert max(moved_sensor_counts) == 6
    assert read_first_cell(**settings).components.task.channels.inputs == 24


@pytest.mark.parametrize(
    "changes", [[{"epoch": 61, "blind_sensors": [24, 0]}], [[{"epoch": 61, "blind_sensors": 24}], []]]
)
def test_cells_are_ranked_by_score_after_change_relative_to_control(changes):
    study = {"robots": 3, "nodes": 100, "epochs": 120, "steps": 200, "replicates": 8}
    results = run_study(study | {"changes": changes})
    axis = results.axes[1]
    means = results.scores.query("epoch >= 61").groupby(axis, observed=True).score.mean()
    faulty_mean, control_mean = means[results.values(axis)]
    assert results.leading == "score_after_change"
    for table in (results.summary, report.cell_table(results)):
        assert table[axis].tolist() == results.values(axis)[::-1]
        assert table.score_after_change.tolist() == pytest.approx([control_mean, faulty_mean])
        assert table.difference_from_control.tolist() == pytest.approx([0, faulty_mean - control_mean])
    assert report.wilcoxon_table(results).measure.tolist() == ["score_after_change", "fresh_score"]
    assert re.search(
        "leads with a score after change .* The no-fault control is “(no change|blind_sensors 0)”",
        report.headlines(results)[0],
    )


def test_control_matches_shared_changes_and_other_settings():
    changes = [{"generation": 2, "steps": 50}, {"generation": 5, "blind_sensors": [0, 24]}]
    summary = run_study(STUDIES["generation"] | {"elite": [0, 1], "changes": changes}).summary
    table = summary.set_index(["blind_sensors", "elite"]).sort_index()
    assert table.difference_from_control.tolist() == pytest.approx(
        [0, 0, *(table.fresh_score[24] - table.fresh_score[0])]
    )


def test_summary_is_available_without_finished_control():
    study = brinkbot.read_study(STUDIES["epoch"] | {"replicates": 1, "changes": [{"epoch": 5, "slow_wheels": [0, 2]}]})
    brinkbot.run(study, out="out", workers=1, progress=False)
    for cell, row_count in zip(study.cells, (1, 0), strict=True):
        next(Path("out/parts").glob(f"{cell.key}-*")).unlink()
        with pytest.warns(UserWarning, match="incomplete"):
            summary = brinkbot.load("out").summary
        assert summary.difference_from_control.isna().tolist() == [True] * row_count


def test_filtered_figure_does_not_affect_control_lookup():
    results = run_study(STUDIES["epoch"] | {"changes": [{"epoch": 5, "slow_wheels": [0, 2]}]})
    expected = report.cell_table(results)
    report.area_figure(results, cells={"slow_wheels": 2})
    assert "difference_from_control" in expected
    assert report.cell_table(results).equals(expected)

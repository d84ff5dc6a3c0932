"""State machines in problems, studies and reports."""

from pathlib import Path

import numpy as np
import pytest

import brinkbot
from brinkbot import report
from brinkbot.report.recordings import load_top_ranked_recordings

from support.helpers import ROOT

pytestmark = pytest.mark.usefixtures("in_process")
TASK = f"{ROOT}/tests/support/beacon_task.py:BEACON"
STUDY = {"kind": "evolution", "task": TASK, "founders": 12, "population": 12, "selection": "tournament", "elite": 1}
STUDY |= {"fresh_exams": 2}
REST_ON_WHITE = "--nstates 2 --s0 2 --n0 1 --n0x0 0 --c0x0 2 --p0x0 1 --s1 1 --n1 1 --n1x0 0 --c1x0 1 --p1x0 0.5"


def run_study(**settings):
    return brinkbot.run(STUDY | settings, out="out", workers=1, progress=False)


def test_replay_gives_the_state_that_computed_the_outputs():
    problem, machine = brinkbot.Problem({"task": TASK}, workers=1), brinkbot.StateMachine.from_automode(REST_ON_WHITE)
    table = problem.replay(machine)
    assert set(table["state"]) == {0, 1}
    assert (table["state"] == (table[["left", "right"]] == 0).all(axis=1)).all()
    assert problem.evaluate(machine)["score"][0] == table["reward"].sum() / 4 > 55
    scores = problem.knock_outs(machine, exams=1).set_index("name")["score"]
    assert scores["0: phototaxis"] == 0
    assert scores["0x0: white floor"] == scores["floor_0"] < scores[""] == scores["neighbor_density"]


def test_evolution_from_a_text_file_learns_to_rest_under_the_lamp():
    Path("start.txt").write_text("--fsm-config --nstates 1 --s0 3\n")  # Anti-phototaxis, which scores 0
    results = run_study(start="start.txt", generations=16, population=100, replicates=1, crossover=True)
    assert results.champions["fresh_score"].min() > 50
    assert results.controller(0, trust=True).to_automode().startswith("--nstates")


def test_report_shows_the_diagram_and_the_active_state():
    results = run_study(start=brinkbot.StateMachine.from_automode(REST_ON_WHITE), generations=1, replicates=1)
    (recording,) = load_top_ranked_recordings(results)
    data = recording.unpack_data()
    assert data["diagrams"][0]["nodes"] == ["0: phototaxis", "1: stop"]
    is_stopped = ~data["outputs"][:100, 0].any(axis=1)
    np.testing.assert_allclose(data["nodes"][:100, 0], np.c_[~is_stopped, is_stopped])
    assert [text.get_text() for text in report.draw_machine_figure(results).axes[0].texts] == [
        "0: phototaxis",
        "→ 1: white floor, p = 1",
        "1: stop",
        "→ 0: grey floor, p = 0.5",
    ]


def test_nsga_ii_under_randomized_conditions_resumes_exactly_and_recreates_ancestors():
    study = {"kind": "evolution", "task": "automode-foraging", "controller": "state-machine", "method": "nsga-ii"}
    study |= {"objectives": "score+-distance_covered+novelty", "founders": 11, "population": 2, "generations": 2}
    study |= {"episodes": 2, "randomize": {"robots": [1, 2]}, "transfer": {"wheel_noise": 0.15}, "snapshot_every": 2}
    results = brinkbot.run(study | {"fresh_exams": 2, "replicates": 1}, workers=1, progress=False)
    cell = results.cell(0)
    uninterrupted, resumed = cell.create_replicate(0), cell.create_replicate(0)
    while not uninterrupted.finished:
        uninterrupted.advance()
    while not resumed.finished:
        resumed._chunk_size = 3
        resumed.advance()
        state, resumed = resumed.get_state_dict(), cell.create_replicate(0)
        resumed.load_state_dict(state)
    np.testing.assert_equal(resumed.get_outcome(), uninterrupted.get_outcome())

    problem = brinkbot.Problem(cell, workers=1)
    for row in results.ancestry.itertuples():
        seed = problem.exam_seed("generation", row.generation, candidate=row.candidate)
        assert problem.evaluate(results.get_ancestor(0, row.generation), seed)["score"][0] == row.score
    assert len(results.get_population(0, 0)) == 11
    assert not report.generation_figure(results).legends  # The mission has no reference policy.

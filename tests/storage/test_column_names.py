"""Tests that user-defined measures, settings and series keep their names and values, or are rejected before a run."""

import dataclasses
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import brinkbot
from brinkbot import report
from brinkbot.algorithms.genetic import GeneticAlgorithm
from brinkbot.algorithms.hill_climbing import HillClimbing
from brinkbot.execution import jobs, warmup
from brinkbot.storage.columns import get_reserved_label_names
from brinkbot.study import loader

from support.helpers import STORED

pytestmark = pytest.mark.usefixtures("in_process")


class ConstantScoreTask(NamedTuple):
    inputs: int = 1
    outputs: int = 1

    def set_up(self, trial, seed):
        trial.position = 7

    def sense(self, trial, inputs):
        inputs[0] = 1

    def respond(self, trial, outputs):
        return 1.0

    def measure(self, trial, values):
        values[:] = trial.position


TASK = brinkbot.TrialTask(ConstantScoreTask(), state=[("position", "int8")], steps=2, measures=("first",))
STUDIES = {
    "adaptation": {"robots": 2, "epochs": 2, "fresh_epochs": 1},
    "evolution": {"kind": "evolution", "founders": 4, "population": 4, "generations": 1, "fresh_exams": 1},
}


def create_study(experiment_type, measures=("first", "second"), **settings):
    task = dataclasses.replace(TASK, measures=measures)
    return {"task": task, "controller": "neural-network", "replicates": 1} | STUDIES[experiment_type] | settings


def run_study(study):
    return brinkbot.run(study, out="out", workers=1, progress=False)


@pytest.mark.parametrize("kind", STUDIES)
def test_every_built_in_column_is_reserved(kind):
    results = brinkbot.load(STORED / "format-2" / kind)
    measures = set(results.cell(0).components.task.measures)
    built_in = measures | set(results.label_columns[1:])
    for name in {*results.champions, *(results.scores if kind == "evolution" else ())} - built_in:
        with pytest.raises(brinkbot.InputError, match=f"the measure '{name}' has the name of"):
            brinkbot.read_study(create_study(kind, (name,)))
    reserved = get_reserved_label_names(kind, has_changes=True) | built_in | {"task"}
    functions = report.cell_table, report.recovery_table, report.drift_table
    for table in (results.champions, results.scores, results.summary, *(function(results) for function in functions)):
        assert table is None or set(table) <= reserved


@pytest.mark.parametrize(
    ("measures", "settings"),
    [
        (("mean.speed",), {}),
        (("twice", "twice"), {}),
        (("hidden",), {"hidden": [1, 2]}),
        (("ann_live",), {"controller": "markov-brain"}),
        (("exams", "second"), {"method": "map-elites"}),
        (("first_to", "first"), {"method": "map-elites"}),
    ],
)
def test_colliding_measure_name_is_rejected(measures, settings):
    with pytest.raises(brinkbot.InputError, match=f"the measure '{measures[0]}'"):
        brinkbot.read_study(create_study("evolution", measures, **settings))


def test_measures_may_have_the_names_of_internal_indices():
    measures = ("row", "cell", "part", "rank", "area")
    results = run_study(create_study("evolution", measures, hidden=[1, 2]))
    for table in (results.champions, results.scores):
        assert (table[list(measures)] == 7).all(axis=None)
    assert results.summary["rank"].tolist() == [1, 1]


class HillClimbingWithRank(HillClimbing):
    rank: int = 0
    series_name: str = "extra"

    def tell(self, search, candidates, evaluation):
        return super().tell(search, candidates, evaluation) | {self.series_name: np.zeros(2)}


class GeneticAlgorithmWithTables(GeneticAlgorithm):
    series_name: str = "extra.value"

    def tables(self, search, champion):
        return {self.series_name: np.zeros(2)}


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("adaptation", {"rank": [1, 2]}),
        *(("adaptation", {"series_name": name}) for name in ("score", "epoch", "robot", "hidden")),
        *(("evolution", {"series_name": name}) for name in ("fresh_score", "scores.max_score", "extra.replicate")),
    ],
)
def test_colliding_method_setting_or_series_name_is_rejected(kind, settings):
    method = HillClimbingWithRank if kind == "adaptation" else GeneticAlgorithmWithTables
    with pytest.raises(brinkbot.InputError, match=r"rename it|built-in column"):
        run_study(create_study(kind, method=method, hidden=[1, 2], **settings))
    assert not Path("out").exists()


def test_stored_name_collisions_load_with_suffixes(monkeypatch):
    for module, name in ((loader, "column"), (jobs, "outcome"), (warmup, "outcome")):
        monkeypatch.setattr(module, f"validate_{name}_names", lambda *_: None)
    run_study(
        create_study("adaptation", ("hidden", "mean.speed"), method=HillClimbingWithRank, hidden=[1, 2], rank=[5, 6])
    )
    results = brinkbot.load("out")
    assert results.axes == ["task", "hidden", "rank_setting"]
    assert (results.champions[["hidden_result", "mean.speed"]] == 7).all(axis=None)
    assert sorted(results.summary.rank_setting) == [5, 5, 6, 6]


def test_archive_is_readable_with_an_elite_axis():
    results = run_study(create_study("evolution", method=["genetic", "map-elites"], elite=[1, 2]))
    assert (results.archive.elite.tolist(), results.archive.elite_result.tolist()) == ([1, 2], [0, 0])
    assert results.elite(1).to_json() == results.controller(3).to_json()

"""Tests of results that combine several directories, against the same directories loaded separately."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from scipy import stats

import brinkbot
from brinkbot import report
from brinkbot.envs.conditions import create_named_asset
from brinkbot.report import tables
from brinkbot.storage.labels import convert_to_label

from support.helpers import EXAMPLES, STORED

STUDY = {"task": "xor", "nodes": 20, "robots": 2, "epochs": 4, "fresh_epochs": 2, "replicates": 5}
EVOLUTION = {"kind": "evolution", "founders": 5, "population": 5, "generations": 2, "fresh_exams": 1, "replicates": 1}


def run_study(out, study=STUDY, **settings):
    return brinkbot.run(study | settings, out=out, workers=1, progress=False)


def assert_rows_equal(actual, expected):
    """Assert that `actual` has the values of `expected` in all of its columns."""
    assert_frame_equal(actual[list(expected)].reset_index(drop=True).astype(object), expected.astype(object))


@pytest.mark.parametrize("kind", ["adaptation", "evolution"])
def test_all_formats_combine(kind):
    directories = [STORED / kind, *sorted(STORED.glob(f"format-*/{kind}"))]
    with pytest.warns(UserWarning, match=f"stored.{kind} has rules_version = 1"):
        combined = brinkbot.load(directories)
    assert combined.values("study") == [f"{path.parent.name}/{kind}" for path in directories]
    assert combined.axes[:2] == ["task", "study"]
    for label, separate in zip(combined.values("study"), map(brinkbot.load, directories), strict=True):
        for name in ("champions", "scores"):
            assert_rows_equal(getattr(combined, name).query("study == @label"), getattr(separate, name))
        for index, champion in enumerate(combined.champions.index[combined.champions["study"] == label]):
            assert combined.controller(champion).to_json() == separate.controller(index).to_json()
            assert combined.cell(champion).settings == separate.cell(index).settings
            assert combined.cell(champion).seed(1) == separate.cell(index).seed(1)
        if kind == "evolution" and label.startswith("format-2"):
            elites = combined.archive.query("study == @label")
            assert combined.elite(elites.index[-1]).to_json() == separate.elite(len(elites) - 1).to_json()


def test_label_of_a_table_has_the_names_of_its_arenas():
    arena = create_named_asset("cave.toml", {"size": [2, 2]})
    assert convert_to_label({"arena": ["room", arena]}) == "{'arena': ['room', 'cave.toml']}"
    assert convert_to_label({"arena": arena, "robots": 3}) == "{'arena': 'cave.toml', 'robots': 3}"


def test_cells_are_labelled_and_compared_across_studies(cli):
    first = run_study("runs/a", bias=[0.2, 0.5])
    second = run_study("runs/b", bias=0.5, epochs=8, replicates=6)
    results = brinkbot.load(["runs/a", Path("runs/b")])
    assert results.label_columns == ["task", "study", "bias", "epochs"]
    assert results.leading == "area_per_epoch"
    assert sorted(results.summary["finished"]) == [5, 5, 6]
    champion = results.champions.index[-1]
    steps = brinkbot.Problem(results.cell(champion)).replay(results.controller(champion))
    assert_frame_equal(steps, brinkbot.Problem(second.cell(11)).replay(second.controller(11)))

    assert cli("report", "runs/a", "runs/b")[0] == 0
    assert not list(Path("runs").glob("[ab]/report*"))
    directory = Path("runs/a-vs-b/report")
    replicates = pd.read_csv(directory / "replicates.csv")
    separate_tables = [first.champions.groupby(["bias", "replicate"]), second.champions.groupby("replicate")]
    for column in ("fresh_score", "area"):
        expected = np.concatenate([groups[column].mean() for groups in separate_tables])
        np.testing.assert_allclose(replicates[column], expected)
    assert replicates["replicate_seed"].tolist()[-6:] == [second.cell(0).seed(index) for index in range(6)]
    tests = pd.read_csv(directory / "wilcoxon.csv").query("measure == 'area_per_epoch'")
    samples = {
        f"{study}, bias {bias}": rows["area_per_epoch"] for (study, bias), rows in replicates.groupby(["study", "bias"])
    }
    assert len(tests) == 3
    for row in tests.itertuples():
        expected = stats.mannwhitneyu(samples[row.first], samples[row.second], method=stats.PermutationMethod())
        assert row.p == pytest.approx(expected.pvalue)
    assert_frame_equal(brinkbot.run(directory / "study-2/study.toml", workers=1, progress=False).scores, second.scores)


def test_each_study_keeps_its_own_user_code(in_process):
    source = (EXAMPLES / "state_machine.py").read_text()
    for name, state_count in (("a", 2), ("b", 3)):
        Path("machine.py").write_text(source.replace("states: int = 4", f"states: int = {state_count}"))
        run_study(name, EVOLUTION, controller="machine.py:Machines")
    results = brinkbot.load(["a", "b"])
    with pytest.raises(brinkbot.InputError, match="trust"):
        results.controller(1)
    assert [type(results.controller(index, trust=True).kind)().states for index in range(2)] == [2, 3]


def test_controls_are_within_their_own_study():
    study = {"nodes": 20, "robots": 1, "steps": 5, "epochs": 4, "fresh_epochs": 1, "replicates": 1}
    run_study("plain", study)
    run_study("faults", study, changes=[{"epoch": 3, "blind_sensors": [0, 4]}])
    results = brinkbot.load(["plain", "faults"])
    assert results.control_indices == {1: 1, 2: 1}
    expected = results.scores.query("epoch >= 3")["score"].to_numpy().reshape(3, 2).mean(axis=1)
    np.testing.assert_allclose(results.champions["score_after_change"], expected)
    assert report.earned_figure(results)


def test_incompatible_directories_are_refused(cli):
    adaptation, evolution = (str(STORED / "format-2" / kind) for kind in ("adaptation", "evolution"))
    shutil.copytree(adaptation, "copy")
    Path("file").touch()
    for arguments, message in [
        ((adaptation, evolution), "can't be combined: they have kind = 'adaptation' and kind = 'evolution'"),
        (("copy", "./copy/"), "is listed more than once"),
        ((adaptation, "absent"), "absent holds no brinkbot results"),
        ((adaptation, "copy", "--out", "copy"), "is a results directory"),
        ((adaptation, "copy", "--out", "file"), "should be directories"),
    ]:
        status, _, error_output = cli("report", *arguments)
        assert (status, message in error_output) == (2, True), error_output
    for directories in ([], None, [1], b"copy"):
        with pytest.raises(brinkbot.InputError, match="should be a results directory, or a non-empty list"):
            brinkbot.load(directories)


def test_different_code_for_one_task_name_is_refused():
    manifest = brinkbot.load(STORED / "format-2/evolution").manifest
    cell = manifest.cells[0]
    cell = cell.model_copy(update={"settings": cell.settings | {"task": "task.py:Recall"}})
    for name in "ab":
        Path(name).mkdir()
        updates = {"cells": [cell], "fingerprints": {"task.py:Recall": name}}
        Path(name, "study.json").write_text(manifest.model_copy(update=updates).model_dump_json())
    with pytest.raises(brinkbot.InputError, match=r"different code for task = 'task\.py:Recall'"):
        brinkbot.load(["a", "b"])


def test_user_text_in_the_replicate_table_is_not_a_formula():
    shutil.copytree(STORED / "format-2/evolution", "=1+1")
    table = report.create_replicate_table(brinkbot.load(["=1+1"])).assign(**{"@measure": -1.5, "note": " +2"})
    Path("table.csv").write_bytes(tables.encode_csv(table))
    assert pd.read_csv("table.csv").loc[0, ["study", "'@measure", "note"]].tolist() == ["'=1+1", -1.5, "' +2"]

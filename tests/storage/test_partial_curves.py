"""Tests that unfinished replicates' curves are prefixes of the final ones, and are in no statistic."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import brinkbot
from brinkbot import report
from brinkbot.execution import jobs, scheduler
from brinkbot.storage import curves, parquet

from support.helpers import EXAMPLES

STUDIES = {
    "adaptation": {"task": "xor", "nodes": 20, "robots": 2, "epochs": 6, "fresh_epochs": 1, "replicates": 2},
    "evolution": {"kind": "evolution", "founders": 5, "population": 5, "generations": 5, "fresh_exams": 1}
    | {"replicates": 2},
}
STEP_COLUMNS = {"adaptation": "epoch", "evolution": "generation"}


def run_study(study, out="out"):
    return brinkbot.run(study, out=out, workers=1, progress=False)


def load_incomplete(directory="out", match="incomplete", **options):
    with pytest.warns(UserWarning, match=match):
        return brinkbot.load(directory, **options)


@pytest.fixture
def run_with_callback(monkeypatch, in_process):
    """Return a function that runs a study in minimal time slices, and calls `callback()` before each slice."""

    def run_in_slices(study, callback, out="out"):
        def run_job(job):
            callback()
            return jobs.run_job(job)

        with monkeypatch.context() as patch:
            patch.setattr(jobs, "_SLICE_SECONDS", 0)
            patch.setattr(jobs, "_BYTES_PER_SECOND", float("inf"))
            patch.setattr(curves, "_MAX_INTERVAL_SECONDS", 0)
            patch.setattr(scheduler, "run_job", run_job)
            return run_study(study, out)

    return run_in_slices


@pytest.fixture
def interrupt_study(run_with_callback):
    """Return a function that runs a study into out/, and interrupts it once it has written a curve three times."""

    def run_until_interrupt(study):
        contents = set()

        def interrupt():
            contents.update(path.read_bytes() for path in Path("out").glob("curves/*.parquet"))
            if len(contents) >= 3:
                raise KeyboardInterrupt

        with pytest.raises(KeyboardInterrupt):
            run_with_callback(study, interrupt)

    return run_until_interrupt


@pytest.mark.parametrize("kind", STUDIES)
def test_running_study_has_prefixes_of_the_final_curves(kind, run_with_callback):
    snapshots = {}  # By the contents of the directory

    def load_if_changed():
        contents = frozenset(path.read_bytes() for path in Path("out").glob("*/*.parquet"))
        if contents not in snapshots:
            snapshots[contents] = load_incomplete(match="still running")

    final = run_with_callback(STUDIES[kind], load_if_changed)
    keys = [name for name in ("replicate", "robot", STEP_COLUMNS[kind]) if name in final.scores]
    finished_counts, row_counts = set(), []
    # The snapshots are read after their curve files were deleted.
    for results in filter(brinkbot.Results.list_started_cells, snapshots.values()):
        table = results.curves
        assert_frame_equal(table.drop(columns="partial"), table[keys].merge(final.scores)[list(final.scores)])
        assert not table.duplicated(keys).any()
        assert set(table["replicate"][~table["partial"]]) == set(results.champions["replicate"])
        if results.champions.empty:
            with pytest.raises(brinkbot.InputError, match=r"holds no scores.* results\.curves"):
                _ = results.scores
        else:
            assert_frame_equal(results.scores, final.scores[final.scores["replicate"] == 0])
            assert results.summary["finished"].tolist() == [1]
        if table["partial"].any():
            finished_counts.add(2 - results.missing)
            assert kind == "adaptation" or len(results.table("gates", include_partial=True)) == len(table)
        row_counts.append(len(table))
    assert finished_counts == {0, 1}
    assert row_counts == sorted(row_counts)
    assert len(set(row_counts)) > 4
    assert_frame_equal(final.curves, final.scores.assign(partial=False))
    assert not list(Path("out/curves").iterdir())


@pytest.mark.parametrize("kind", STUDIES)
def test_report_has_partial_curves_before_any_replicate_finishes(kind, interrupt_study, cli):
    interrupt_study(STUDIES[kind])
    results = load_incomplete(match="Run the study again.* partial curves of 1 ")
    (line,) = report.draw_partial_figure(results).axes[0].lines
    if kind == "adaptation":
        expected = results.curves.pivot(index="epoch", columns="robot", values="score").cummax().mean(axis=1)
    else:
        expected = results.curves.set_index("generation")["max_score"]
    assert report.draw_partial_figure(results, width="one-column").get_figwidth() == 3.4
    assert line.get_xydata().tolist() == [list(point) for point in expected.items()]
    with pytest.warns(UserWarning, match="incomplete"):
        assert cli("report", "out")[0] == 0
    assert "Unfinished replicates" in Path("out/report.html").read_text("utf-8")
    assert pd.read_csv("out/report/replicates.csv").empty


def test_partial_curves_change_no_statistic_and_obey_filters(interrupt_study):
    study = STUDIES["adaptation"] | {"bias": [0.2, 0.5]}
    expected = report.cell_table(run_study(study | {"bias": [0.2]}))
    interrupt_study(study)
    results = load_incomplete()
    assert_frame_equal(report.cell_table(results), expected)
    assert report.draw_partial_figure(results, cells={"bias": 0.2}) is None
    assert "bias 0.5" in report.draw_partial_figure(results, cells={"bias": 0.5}).axes[0].get_title()
    run_study(study | {"bias": 0.3}, "other")
    partial_rows = load_incomplete(["other", "out"]).curves.query("partial")
    assert partial_rows[["study", "bias"]].drop_duplicates().to_numpy().tolist() == [["out", 0.5]]


def test_loading_partial_curves_runs_no_user_code(interrupt_study):
    source = (EXAMPLES / "state_machine.py").read_text() + "\nopen('imported', 'w').close()\n"
    Path("machine.py").write_text(source)
    interrupt_study(STUDIES["evolution"] | {"controller": "machine.py:Machines"})
    Path("imported").unlink()
    assert report.draw_partial_figure(load_incomplete())
    assert not Path("imported").exists()


def test_replicate_that_finishes_during_loading_is_not_lost(interrupt_study, monkeypatch):
    study = STUDIES["evolution"]
    interrupt_study(study)
    finished = run_study(study, "finished")

    def list_files_then_finish(subdirectory, original=parquet.list_files):
        files = list(original(subdirectory))
        if subdirectory.name == "curves":
            shutil.copytree("finished/parts", "out/parts")
            shutil.rmtree("out/curves")
        return files

    monkeypatch.setattr(parquet, "list_files", list_files_then_finish)
    assert_frame_equal(brinkbot.load("out").curves, finished.curves)


def test_stale_and_damaged_curves_are_ignored(interrupt_study):
    study = STUDIES["evolution"]
    interrupt_study(study)
    (path,) = Path("out/curves").iterdir()
    contents, expected = path.read_bytes(), load_incomplete().curves
    for damaged in (b"", contents[:-9], contents[:40] + bytes([contents[40] ^ 1]) + contents[41:]):
        path.write_bytes(damaged)
        results = load_incomplete()
        assert not results.list_started_cells() or results.curves.equals(expected)
    finished = run_study(study)
    path.write_bytes(contents)
    assert_frame_equal(brinkbot.load("out").curves, finished.curves)


def test_unwritable_curves_do_not_fail_the_run(run_with_callback):
    assert not run_with_callback(STUDIES["evolution"], Path("out/curves").touch).missing

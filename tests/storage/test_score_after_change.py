"""Tests of which cells define the column `score_after_change`, and of the file reads that the column adds to `load`."""

import pyarrow.parquet as pq
import pytest

import brinkbot
from brinkbot import report

STUDY = {"robots": 2, "nodes": 30, "bias": 0.5, "steps": 40, "fresh_epochs": 1, "replicates": 2}
STUDY |= {"changes": [{"epoch": 7, "slow_wheels": 1}]}


def run_study(**settings):
    return brinkbot.run(STUDY | settings, out="out", workers=1, progress=False)


def test_cell_that_ends_before_the_change_has_no_score_after_change():
    results = run_study(epochs=[4, 10])
    scores = results.champions.set_index("epochs")["score_after_change"]
    expected = results.scores.query("epoch >= 7").groupby(["replicate", "robot"])["score"].mean()
    assert scores[4].isna().all()
    assert scores[10].tolist() == pytest.approx(expected.tolist())
    assert results.leading == "area_per_epoch"
    assert "leads with an area per epoch" in report.headlines(results)[0]
    assert results.summary["area_per_epoch"].notna().all()


def test_load_opens_each_part_once_and_decodes_only_the_score_series(monkeypatch):
    results = run_study(epochs=[8, 10])
    decoded_columns = {}

    def read_and_log_columns(file, columns, original=pq.ParquetFile.read, **options):
        decoded_columns.setdefault(file, []).extend(columns)
        return original(file, columns, **options)

    monkeypatch.setattr(pq.ParquetFile, "read", read_and_log_columns)
    assert brinkbot.load("out").leading == "score_after_change"
    series_by_file = [[name for name in names if "." in name] for names in decoded_columns.values()]
    assert series_by_file == [["scores.score"]] * len(list((results.folder / "parts").iterdir()))

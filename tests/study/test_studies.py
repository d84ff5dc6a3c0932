"""Tests of `brinkbot.run`: result tables, reproducibility and the output directory."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import brinkbot
from brinkbot.assets import ARENAS

from support.helpers import assert_results_equal

STUDY = {
    "task": ["two-regions", "foraging"],
    "mechanism": "hybrid",
    "bias": [0.21, 0.5],
    "nodes": 300,
    "robots": 3,
    "epochs": 6,
    "replicates": 3,
}


def run_study(out=None, workers=1, **overrides):
    return brinkbot.run(STUDY | overrides, out=out, workers=workers, progress=False)


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return run_study(tmp_path_factory.mktemp("results"))


def test_result_tables_have_documented_columns_and_are_consistent(results):
    robot_columns = ["task", "bias", "replicate", "robot"]
    labels = ["task", "bias", "arena", "sensors"]
    assert list(results.scores) == [*labels, "replicate", "robot", "epoch", "score", "incumbent"]
    assert results.scores.epoch.tolist() == [1, 2, 3, 4, 5, 6] * 36
    scores_by_robot = results.scores.groupby(robot_columns, observed=True).score
    champions = results.champions.set_index(robot_columns)
    assert champions.best_score.equals(scores_by_robot.max())
    curves = results.scores.assign(best=scores_by_robot.cummax().clip(lower=0))
    areas = (
        curves.groupby(["task", "bias", "epoch"], observed=True)
        .best.mean()
        .groupby(["task", "bias"], observed=True)
        .sum()
    )
    assert results.summary.set_index(["task", "bias"]).area.sort_index().tolist() == pytest.approx(areas.tolist())
    assert results.summary["rank"].tolist() == [1, 2, 1, 2]
    assert champions[["fresh_score", "derrida"]].notna().all(axis=None)


def test_manifest_records_versions_and_all_settings(results):
    manifest = json.loads((results.folder / "study.json").read_text())
    assert (manifest["format_version"], manifest["brinkbot_version"]) == (3, brinkbot.__version__)
    assert manifest["settings"].items() >= (STUDY | {"k": 3, "table_rate": 0.01, "seed": 0}).items()
    assert {path.suffix for path in results.folder.rglob("[!.]*.*")} == {".json", ".parquet"}
    assert results.cell(35) == brinkbot.read_study(STUDY).cells[3]


def test_results_are_identical_without_avx2(results):
    assertion = "assert '+avx2' not in brinkbot._simd.lookups.FEATURES"
    script = f"import brinkbot; {assertion}; brinkbot.run({STUDY}, out='generic', workers=1)"
    subprocess.run([sys.executable, "-c", script], env=os.environ | {"NUMBA_CPU_NAME": "generic"}, check=True)
    assert_results_equal(brinkbot.load("generic"), results)


def test_cell_scores_are_independent_of_grid_and_run_length(results):
    scores = run_study(task="foraging", bias=[0.9, 0.5], k=3, arena="Barriers", epochs=8, replicates=4).scores
    subset = scores.query("bias == 0.5 and epoch <= 6 and replicate < 3")
    assert subset.score.tolist() == results.scores.query("task == 'foraging' and bias == 0.5").score.tolist()


def test_study_seeds_and_replicates_give_distinct_results(results):
    assert results.champions.replicate_seed.nunique() == 12
    assert not set(run_study(seed=1).champions.derrida) & set(results.champions.derrida)


def test_any_setting_can_be_an_axis():
    axes = {
        "arena": ["square", "pillars"],
        "epochs": range(1, 3),
        "noise": (True, False),
        "replicates": np.array([1, 2]),
    }
    results = run_study(task="two-regions", bias=0.5, **axes)
    assert list(results.summary)[:5] == ["task", "epochs", "replicates", "arena", "noise"]
    assert len(results.scores) == 2 * (1 + 2) * 2 * (1 + 2) * 3


def test_conflicting_output_directory_is_rejected_unmodified(results):
    original_contents = {path: path.read_bytes() for path in results.folder.rglob("*.*")}
    with pytest.raises(brinkbot.InputError, match="nodes = 300, not 301"):
        run_study(results.folder, nodes=301)
    assert original_contents == {path: path.read_bytes() for path in results.folder.rglob("*.*")}
    Path("thesis.tex").touch()
    with pytest.raises(brinkbot.InputError, match="not empty"):
        run_study(".")
    assert [path.name for path in Path().iterdir()] == ["thesis.tex"]


def test_different_studies_get_distinct_default_directories():
    assert [run_study(seed=seed, epochs=1).folder.name for seed in (0, 1, 0)] == ["study", "study-2", "study"]


def test_arena_path_is_relative_to_study_and_resume_rejects_modified_arena():
    Path("lab").mkdir()
    Path("lab/arena.toml").write_text(ARENAS["square"].read_text())
    Path("lab/study.toml").write_text("arena = 'arena.toml'\nepochs = 1\nreplicates = 1")
    brinkbot.run("lab/study.toml", out="out", progress=False)
    Path("lab/arena.toml").write_text(ARENAS["pillars"].read_text())
    with pytest.raises(brinkbot.InputError, match="arena file that has changed"):
        brinkbot.run("lab/study.toml", out="out")


def test_parallel_script_runs_without_main_guard():
    Path("script.py").write_text(f"import brinkbot\nprint(len(brinkbot.run({STUDY}, workers=2).champions))")
    assert subprocess.check_output([sys.executable, "script.py"], text=True) == "36\n"


def test_built_in_studies_are_valid_and_criticality_contains_default_cell():
    studies = {name: brinkbot.read_study(name) for name in brinkbot.built_in_studies()}
    cells = studies["criticality"].cells
    assert len(cells) == 45
    assert brinkbot.read_study({}).cells[0].settings in [cell.settings for cell in cells]
    assert pd.Series([cell.key for cell in cells]).is_unique


def test_small_replicates_are_batched_into_shared_files():
    study = {"robots": 1, "nodes": 20, "steps": 5, "epochs": 1, "fresh_epochs": 1, "replicates": 100}
    results = brinkbot.run(study, workers=1, progress=False)
    assert len(results.champions) == 100
    assert len(list((results.folder / "parts").iterdir())) < 20

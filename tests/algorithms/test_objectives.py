"""Tests of NSGA-II and novelty search, against naive implementations and the analytic front of ZDT1."""

import itertools
import json
import math
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import brinkbot
from brinkbot import report
from brinkbot.algorithms.novelty import compute_novelty
from brinkbot.algorithms.objectives import compute_hypervolume, find_pareto_front, sort_by_crowded_comparison
from brinkbot.evaluation.evaluator import derive_evaluation_seed

from support.helpers import EXAMPLES, read_first_cell

STUDY = {"kind": "evolution", "task": "block-catching", "encoding": "direct", "founders": 40, "population": 20}
STUDY |= {"generations": 10, "fresh_exams": 1, "replicates": 2}


def create_point_arrays(max_value):
    """Return a strategy for arrays [row, column] of small integers, so that ties and duplicates are common."""
    return st.integers(1, 4).flatmap(
        lambda width: st.lists(
            st.lists(st.integers(0, max_value), min_size=width, max_size=width), min_size=1, max_size=30
        ).map(lambda rows: np.array(rows, float))
    )


def list_reference_fronts(points):
    remaining = list(range(len(points)))
    while remaining:
        others = points[remaining]
        front = [row for row in remaining if not ((others >= points[row]).all(1) & (others > points[row]).any(1)).any()]
        yield front
        remaining = [row for row in remaining if row not in front]


def sort_reference_front(points, front):
    distances = dict.fromkeys(front, 0.0)
    for column in points.T:
        rows = sorted(front, key=lambda row: column[row])
        if value_range := column[rows[-1]] - column[rows[0]]:
            distances[rows[0]] = distances[rows[-1]] = math.inf
            for previous, row, following in zip(rows, rows[1:], rows[2:], strict=False):
                distances[row] += (column[following] - column[previous]) / value_range
    return sorted(front, key=lambda row: -distances[row])


def run_study(**settings):
    return brinkbot.run(STUDY | settings, workers=1, progress=False)


@given(create_point_arrays(4))
def test_crowded_comparison_and_front_match_naive_sort(points):
    fronts = list(list_reference_fronts(points))
    expected = [row for front in fronts for row in sort_reference_front(points, front)]
    assert sort_by_crowded_comparison(points).tolist() == expected
    assert sorted(map(tuple, points[find_pareto_front(points)])) == sorted(set(map(tuple, points[fronts[0]])))


@given(create_point_arrays(3))
def test_hypervolume_counts_dominated_unit_cells(points):
    corners = itertools.product(range(2, 4), repeat=points.shape[1])
    expected = sum((points >= corner).all(axis=1).any() for corner in corners)
    assert compute_hypervolume(points, np.ones(points.shape[1])) == expected


@given(create_point_arrays(2), st.integers(1, 30), st.integers(1, 8))
def test_novelty_matches_brute_force(points, row_count, neighbor_count):
    points = points * np.arange(1, points.shape[1] + 1)
    scaled = points / np.maximum(np.ptp(points, axis=0), 1)
    expected = []
    for row in range(min(row_count, len(points))):
        distances = sorted(abs(scaled[row] - other).sum() for other in np.delete(scaled, row, axis=0))
        expected.append(np.mean(distances[:neighbor_count] or [0]))
    assert compute_novelty(points[:row_count], points[row_count:], neighbor_count) == pytest.approx(expected)


@pytest.mark.slow
def test_zdt1_front_approaches_analytic_front(in_process):
    study = runpy.run_path(str(EXAMPLES / "zdt1.py"))["STUDY"] | {"founders": 30, "population": 30, "replicates": 1}
    results = brinkbot.run(study | {"generations": 400}, workers=1, progress=False)
    hypervolume = results.compute_hypervolumes({"f1": 1.1, "f2": 1.1})["hypervolume"][0]
    assert 0.92 < hypervolume / (0.21 + 2 / 3) < 1  # Random search dominates none of this region.
    variables = results.get_pareto_controller(5, trust=True).arrays.parameters
    assert variables[0] == pytest.approx(results.pareto_front["f1"][5], abs=1e-6)


def test_stored_front_holds_validation_results_of_its_controllers():
    results = run_study(method=["genetic", "nsga-ii"], objectives=["score+-paddle_shift", "caught+dodged+novelty"])
    front = results.pareto_front
    assert results.champions["method"][front["champion"]].unique().tolist() == ["nsga-ii"]
    assert front["novelty"].notna().tolist() == front["objectives"].str.contains("novelty").tolist()
    for row in front.groupby("champion").tail(1).itertuples():
        problem = brinkbot.Problem(results.cell(row.champion), workers=1)
        seeds = [derive_evaluation_seed(problem.cell.seed(row.replicate), "final", index) for index in range(10)]
        means = sum(problem.evaluate(results.get_pareto_controller(row.Index), seed) for seed in seeds) / 10
        assert means.iloc[0].tolist() == pytest.approx([row.score, row.caught, row.dodged, row.paddle_shift])
    for _, rows in front[front["novelty"].isna()].groupby("champion"):
        assert rows["score"].is_monotonic_decreasing
        assert rows["paddle_shift"].is_monotonic_decreasing
    hypervolumes = results.compute_hypervolumes()
    assert hypervolumes.index.tolist() == front["champion"].unique().tolist()
    assert (hypervolumes["hypervolume"] > 0).all()
    assert report.create_hypervolume_table(results)["hypervolume"][0] == hypervolumes["hypervolume"][:2].mean()
    axes = report.draw_pareto_figure(results, cells={"objectives": "score+-paddle_shift"}).axes[0]
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("score (max)", "paddle_shift (min)")
    assert report.draw_pareto_figure(results, cells={"method": "genetic"}) is None
    with pytest.raises(brinkbot.InputError, match="finite number for each of: paddle_shift, score"):
        results.compute_hypervolumes({"score": 0})


def test_combined_fronts_use_the_measure_and_not_a_setting_of_the_same_name():
    hypervolumes, reference_point = [], {"score": 0, "paddle_shift": 20}
    for seed in (1, 2):
        settings = {"method": "nsga-ii", "objectives": "score+-paddle_shift", "generations": 2, "seed": seed}
        results = brinkbot.run(STUDY | settings, out=f"seed-{seed}", workers=1, progress=False)
        hypervolumes += results.compute_hypervolumes(reference_point)["hypervolume"].tolist()
        path = Path(results.folder, "study.json")
        manifest = json.loads(path.read_text())
        manifest["cells"][0]["settings"]["paddle_shift"] = 100 * seed  # As if a user's controller had this setting
        path.write_text(json.dumps(manifest))
    combined = brinkbot.load(["seed-1", "seed-2"])
    assert combined.compute_hypervolumes(reference_point)["hypervolume"].tolist() == hypervolumes
    first_axes, second_axes = report.draw_pareto_figure(combined).axes
    assert (first_axes.get_xlim(), first_axes.get_ylim()) == (second_axes.get_xlim(), second_axes.get_ylim())
    assert first_axes.get_ylim()[1] < 100


def test_novelty_search_spreads_behaviors_more_than_selection_on_score():
    results = run_study(method="novelty-search", objectives=["novelty", "score"], generations=40, snapshot_every=40)
    problem = brinkbot.Problem(results.cell(0), workers=1)
    tables = [problem.evaluate(results.get_population(index, 40)) for index in range(4)]
    spreads = [math.hypot(table["caught"].std(), table["dodged"].std()) for table in tables]
    assert np.mean(spreads[:2]) > 0.1 > np.mean(spreads[2:])


def test_novelty_search_retains_top_score_of_deterministic_task():
    champions = run_study(method="novelty-search", gates="deterministic", population=3, generations=40).champions
    assert champions["fresh_score"].tolist() == champions["best_score"].tolist()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"objectives": "score+-cought"}, "objectives = 'score.-cought': .* did you mean 'caught'.* novelty"),
        ({"objectives": "score+"}, "no measure ''"),
        ({"objectives": "score+-score"}, "objectives = .* 1 to 6 different names"),
        ({"objectives": "a+b+c+d+e+f+g"}, "1 to 6 different names"),
        ({"objectives": 3}, "objectives = 3: should be"),
        ({"descriptors": "novelty"}, "descriptors = 'novelty': the task has no measure"),
        ({"objectives": "caught", "changes": [{"generation": 2, "task": "xor"}]}, "generation 2"),
    ],
)
def test_invalid_objectives_raise_input_error(settings, message):
    with pytest.raises(brinkbot.InputError, match=message):
        read_first_cell(**STUDY | settings, method="nsga-ii")


def test_libraries_are_not_imported_at_start():
    code = "import sys, brinkbot.storage.results; assert not {'moocore', 'scipy.spatial'} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", code], check=True)

"""Tests of CMA-ES, MAP-Elites, lexicase selection, and the measures that serve as descriptors."""

import contextlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import brinkbot
from brinkbot import report
from brinkbot.algorithms.archive import MapElitesArchive
from brinkbot.envs.episodic.tasks import EPISODIC_TASKS
from brinkbot.evaluation.evaluator import derive_evaluation_seed
from brinkbot.storage.checkpoints import Checkpoint

from support.helpers import EXAMPLES, evaluate_controllers, extract_controller, read_first_cell

SMALL_SETTINGS = {"task": "block-catching", "founders": 50, "population": 20, "generations": 6, "fresh_exams": 2}
CMA_ES = {"method": "cma-es", "controller": "neural-network"}
SWARM_MAP_ELITES = {
    "task": "phototaxis",
    "sensors": "proximity",
    "robots": 2,
    "steps": 20,
    "controller": "neural-network",
}
SWARM_MAP_ELITES |= {"method": "map-elites", "niches": 9}


def run_study(**settings):
    return brinkbot.run({"kind": "evolution", "replicates": 3} | settings, workers=1, progress=False)


def run_replicate(cell, *, resume=False):
    replicate = cell.create_replicate(0)
    while not replicate.finished:
        replicate.advance()
        if resume:
            checkpoint = Checkpoint.from_state_dict(0, 0, 0, replicate.get_state_dict())
            replicate = cell.create_replicate(0)
            replicate.load_state_dict(checkpoint.get_state_dict())
            replicate._chunk_size = 13  # Smaller than a generation, so that checkpoints also fall within one
    return replicate.get_outcome()


@pytest.mark.parametrize(
    "settings",
    [
        CMA_ES,
        CMA_ES | {"hidden": 20},
        {"method": "map-elites", "niches": 9},
        {"method": "map-elites", "niches": 9, "controller": "boolean-network", "nodes": 30},
        {"selection": "lexicase"},
        {"method": "nsga-ii", "crossover": True, "snapshot_every": 2},
        {"method": "novelty-search", "reevaluate": False, "changes": [{"generation": 3, "trials": 20}]},
        SWARM_MAP_ELITES | {"method": "nsga-ii", "changes": [{"generation": 3, "task": "aggregation"}]},
        {"trials": 20},
        {"changes": [{"generation": 3, "trials": 20}]},
        SWARM_MAP_ELITES
        | {"changes": [{"generation": 3, "task": "obstacle-avoidance"}, {"generation": 6, "task": "aggregation"}]},
    ],
    ids=str,
)
def test_resume_after_every_chunk_gives_identical_results(settings):
    cell = read_first_cell("evolution", **SMALL_SETTINGS | settings)
    np.testing.assert_equal(run_replicate(cell, resume=True), run_replicate(cell))


@pytest.mark.parametrize(
    "settings",
    [CMA_ES | {"task": "symbolic-regression"}, {"method": "map-elites", "niches": 16}, {"selection": "lexicase"}],
)
@pytest.mark.slow
def test_method_outperforms_random_search_with_equal_budget(settings):
    study = {"task": "block-catching", "encoding": "direct", "founders": 100, "fresh_exams": 3} | settings
    optimized = run_study(**study, generations=150).champions.normalized
    base_settings = {name: study[name] for name in study.keys() - {"method", "selection"}}
    random_search = run_study(**base_settings | {"founders": 15_100}, generations=1).champions.normalized
    assert optimized.median() > random_search.median() + 0.1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"method": "cma-es"}, "'cma-es' can't search controller = 'markov-brain': has no vector"),
        ({"method": "map-elites", "descriptors": "cought"}, "no measure 'cought'; did you mean 'caught'"),
        ({"method": "map-elites", "descriptors": "caught+caught"}, "different measures"),
        ({"method": "map-elites", "descriptors": "caught+dodged+paddle_shift", "niches": 7}, "at least 8"),
        ({"selection": "lexicase", "founders": 10**6}, "80,000,000 scores"),
        (
            {"selection": "lexicase", "founders": 10**6, "trials": 10, "changes": [{"generation": 2, "trials": 80}]},
            "in the change at generation 2: .* 80,000,000 scores",
        ),
        (
            SWARM_MAP_ELITES | {"descriptors": "final_distance", "changes": [{"generation": 2, "task": "aggregation"}]},
            "in the change at generation 2: .* no measure 'final_distance'",
        ),
        (
            SWARM_MAP_ELITES
            | {"descriptors": "centroid_distance", "changes": [{"generation": 2, "task": "aggregation"}]},
            "no measure 'centroid_distance'",
        ),
        (CMA_ES | {"hidden": 1000, "recurrent": True}, "population = 20 with .* MB including checkpoints"),
    ],
)
def test_invalid_settings_raise_input_error(settings, message):
    with pytest.raises(brinkbot.InputError, match=message):
        read_first_cell("evolution", **SMALL_SETTINGS | settings)


@given(st.integers(0, 999))
def test_noiseless_archive_keeps_maximum_score_per_niche(seed):
    rng, archive = np.random.default_rng(seed), MapElitesArchive(16, ("x", "y"), [0, 1])
    results = np.vstack([[0, 0, 0], [0, 1, 1], rng.random((58, 3))])
    for batch in np.split(results, 6):
        slots = archive.occupied_slots[:3]
        archive.record_reevaluations(slots, archive.mean_results[slots])
        archive.add_candidates(batch)
    expected = {(min(int(4 * x), 3) / 4, min(int(4 * y), 3) / 4): score for score, x, y in sorted(results.tolist())}
    table = archive.to_columns()
    assert dict(zip(zip(table["x_from"], table["y_from"], strict=True), table["score"], strict=True)) == expected


@pytest.mark.parametrize("seed", range(3))
def test_reevaluation_reduces_selection_bias_of_elites(seed):
    def run_noisy_search(reevaluation_count):
        """Return the elites' true and estimated mean scores, with `reevaluation_count` re-evaluations per batch."""
        rng = np.random.default_rng(seed)
        archive = MapElitesArchive(10, ("x",), [0])
        true_results = np.zeros((20, 2))
        candidate_count = 20 - reevaluation_count
        for _ in range(400):
            slots = archive.select_reevaluation_slots(reevaluation_count, rng)
            archive.record_reevaluations(slots, true_results[slots] + rng.normal(size=(len(slots), 2)) * [2, 0])
            candidates = np.column_stack([rng.normal(size=candidate_count), rng.random(candidate_count)])
            accepted_rows, slots = archive.add_candidates(candidates + rng.normal(size=candidates.shape) * [2, 0])
            true_results[slots] = candidates[accepted_rows]
        return true_results[archive.find_elite_slots(), 0].mean(), archive.to_columns()["score"].mean()

    baseline_score, baseline_estimate = run_noisy_search(0)
    score, estimate = run_noisy_search(5)
    assert score > baseline_score
    assert estimate - score < 1.5 < 4 < baseline_estimate - baseline_score


def test_stored_archive_matches_elites_and_is_plotted():
    results = run_study(
        **SMALL_SETTINGS, method=["genetic", "map-elites"], descriptors=["caught+dodged", "paddle_shift"]
    )
    archive = results.archive
    assert results.champions.method[archive.champion].unique().tolist() == ["map-elites"]
    assert (results.champions.replicate[archive.champion].to_numpy() == archive.replicate).all()
    assert not archive.duplicated(["champion", "caught_from", "dodged_from", "paddle_shift_from"]).any()
    for row in archive.query("descriptors == 'paddle_shift'").index[::9]:
        elite = archive.loc[row]
        assert elite.paddle_shift_from - 1e-9 <= elite.paddle_shift <= elite.paddle_shift_to + 1e-9
        assert elite.score == pytest.approx(80 * (elite.caught + elite.dodged), abs=12)
    for champion, elites in archive.groupby("champion"):
        assert results.elite(elites.score.idxmax()).to_json() == results.controller(champion).to_json()
    assert [axes.get_xlabel() for axes in report.archive_figure(results).axes[:2]] == ["caught", "paddle_shift"]
    assert report.archive_figure(results, cells={"method": "genetic"}) is None


@pytest.mark.parametrize("change", [{"speed": 0.05}, {"task": "obstacle-avoidance"}, {"task": "aggregation"}], ids=str)
def test_task_change_reevaluates_all_archive_members(change):
    cell = read_first_cell("evolution", **SMALL_SETTINGS | SWARM_MAP_ELITES, changes=[{"generation": 6} | change])
    replicate = cell.create_replicate(0)
    while replicate.search.step < 6:
        replicate.advance()
    previous_members = {replicate.search.members.to_json(slot) for slot in replicate.search.archive.occupied_slots}
    while not replicate.finished:
        replicate.advance()
    columns = replicate.get_outcome()
    elites = cell.components.method.best(replicate.search)
    expected = evaluate_controllers(cell, elites, derive_evaluation_seed(cell.seed(0), "generation", 6)).measures
    assert previous_members & set(columns["elites.controller"][0])
    assert {name for name in columns if name.startswith("archive.") and not name.endswith(("_from", "_to"))} == {
        f"archive.{name}" for name in ("elite", "exams", "score", *expected)
    }
    for name, values in expected.items():
        np.testing.assert_array_equal(columns[f"archive.{name}"][0], values)
    if "speed" in change:
        assert columns["archive.distance_covered_to"][0].max() <= 1.1 * 0.05 * 2  # In 2 s, with slack for contacts


def test_change_to_equal_settings_leaves_archive_intact():
    unchanged = read_first_cell(
        "evolution", **SMALL_SETTINGS | SWARM_MAP_ELITES, changes=[{"generation": 3, "slow_wheels": 0}]
    )
    np.testing.assert_equal(
        run_replicate(unchanged), run_replicate(read_first_cell("evolution", **SMALL_SETTINGS | SWARM_MAP_ELITES))
    )


def test_roulette_uses_weights_of_task_that_produced_scores():
    def select_parents(**settings):
        replicate = read_first_cell("evolution", **SMALL_SETTINGS | settings).create_replicate(0)
        while replicate.search.step < 4:
            replicate.advance()
        return replicate.search.parents.tolist()

    assert select_parents(changes=[{"generation": 3, "trials": 10}]) == select_parents()


@pytest.mark.parametrize("task", EPISODIC_TASKS)
def test_default_descriptors_vary_across_random_brains(task):
    cell = read_first_cell("evolution", task=task)
    evaluation = evaluate_controllers(
        cell, cell.components.controller_factory.create(0, 0, range(1000 if "foraging" not in task else 100)), 0
    )
    first, second, *_ = evaluation.measures.values()
    assert len(np.unique(first)) > 1 < len(np.unique(second))
    if task in ("xor", "value-judgment", "block-catching"):
        assert evaluation.scores == pytest.approx((first + second) * cell.settings["trials"])
    if task == "berry-world":
        assert evaluation.scores == pytest.approx(first - 1.4 * second)


@pytest.mark.parametrize("task", ["gym:Pendulum-v1", f"{EXAMPLES}/recall.py:RECALL"])
def test_default_measures_are_mean_outputs_and_duration(task):
    cell = read_first_cell("evolution", task=task, trials=1, controller="neural-network")
    controllers = cell.components.controller_factory.create(0, 0, range(6))
    measures = evaluate_controllers(cell, controllers, 7).measures
    with contextlib.closing(cell.make_env()) as env:
        for index in range(6):
            controller = extract_controller(controllers, index)
            actions, done = [], False
            observation, _ = env.reset(seed=7)
            while not done:
                actions.append(controller.act(observation))
                observation, _, terminated, truncated, _ = env.step(actions[-1])
                done = terminated or truncated
            assert measures["duration"][index] == len(actions)
            assert measures["mean_output_0"][index] == pytest.approx(np.mean(actions, axis=0)[0], abs=1e-5)


def test_restart_uses_least_score_of_new_task():
    change = {"epoch": 2, "task": "phototaxis", "sensors": "proximity"}
    replicate = read_first_cell(robots=2, nodes=50, steps=20, restart=True, changes=[change]).create_replicate(0)
    least_scores = []
    for _ in range(2):
        replicate.advance()
        least_scores.append(replicate.search.least_score)
    assert least_scores == [-1, -np.inf]

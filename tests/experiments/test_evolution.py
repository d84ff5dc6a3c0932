"""Tests of the evolution run loop with the genetic algorithm."""

import numpy as np
import pytest

import brinkbot
from brinkbot.evaluation.evaluator import Evaluator
from brinkbot.experiments import evolution

from support.helpers import evaluate_controllers, read_first_cell

STUDY = {"kind": "evolution", "task": "block-catching", "founders": 300, "generations": 60, "replicates": 3}


def run_study(**overrides):
    return brinkbot.run(STUDY | overrides, workers=1, progress=False)


def test_generation_with_one_episode_covers_both_cue_mappings():
    """If all candidates shared one seed, each generation would eliminate the brains that assume the other mapping."""
    results = run_study(task="associative-memory", gates="cmb", trials=1, founders=100, generations=600, fresh_exams=60)
    final_generations = results.scores.query("generation > 500")
    assert (final_generations.max_score > 300).mean() > 0.7
    assert results.champions.normalized.median() > 0.3


@pytest.mark.parametrize("encoding", ["genetic", "direct"])
def test_fitness_cache_does_not_change_scores(encoding):
    cell = read_first_cell(**STUDY, encoding=encoding)
    replicate = cell.create_replicate(0)
    while replicate.search.step < 30:
        replicate.advance()
    cached = evaluate_controllers(cell, replicate.search.members, 5).scores
    uncached = [evaluate_controllers(cell, replicate.search.members[index], 5).scores[0] for index in range(100)]
    np.testing.assert_array_equal(cached, uncached)
    assert len(np.unique(cached)) > 3


@pytest.mark.parametrize(("task", "trials"), [("maze", 1), ("value-judgment", 3), ("gym:CartPole-v1", 2)])
def test_grouped_evaluation_matches_individual_evaluation(task, trials):
    """Duplicate controllers occur both within a group and across groups."""
    cell = read_first_cell("evolution", task=task, trials=trials, gates="cmb")
    population = cell.components.controller_factory.create(0, 0, [index % 3 for index in range(20)])
    evaluator = Evaluator(cell.components.task.create_runtime())
    table = evaluator.evaluate_in_groups(population, 50, range(1, 20), group_size=5, index_offset=7)
    expected = [
        evaluate_controllers(cell, population[index], 50 + (7 + index) // 5 * trials).scores[0]
        for index in range(1, 20)
    ]
    assert table[:, 0].tolist() == expected
    assert expected[3:] != expected[:-3]


def test_evolution_improves_scores_and_writes_consistent_tables():
    results = run_study(encoding=["genetic", "direct"])
    keys = ["task", "encoding", "replicate", "generation"]
    assert list(results.scores) == [*keys, "mean_score", "max_score", "caught", "dodged", "paddle_shift"]
    assert results.scores.generation.tolist() == list(range(61)) * 6
    assert results.gates[keys].equals(results.scores[keys])
    assert (results.gates.ann_live <= results.gates.ann).all()
    assert (results.lineage.score <= results.scores.max_score).all()
    champions = results.champions
    assert champions.normalized.median() > 0.5
    assert champions.normalized.equals((champions.fresh_score - champions.floor_score) / (80 - champions.floor_score))
    live_gate_counts = results.lineage.query("generation == 60").filter(like="_live").sum(axis=1)
    assert live_gate_counts.tolist() == [len(results.controller(index).circuit()) for index in range(6)]


def test_chunk_size_does_not_change_scores(monkeypatch):
    expected = run_study(generations=5, crossover=True).scores
    monkeypatch.setattr(evolution, "_MAX_CHUNK_SIZE", 7)
    assert brinkbot.run(STUDY | {"generations": 5, "crossover": True}, out="other", workers=1).scores.equals(expected)


@pytest.mark.parametrize("controller", ["markov-brain", "boolean-network"])
def test_elitism_makes_max_score_non_decreasing(controller):
    high_mutation = {
        "gates": "deterministic",
        "point_rate": 0.2,
        "table_rate": 0.3,
        "nodes": 50,
        "population": 10,
        "generations": 30,
    }
    results = run_study(**high_mutation, controller=controller, selection="tournament", crossover=True, elite=[0, 1])
    scores = results.scores
    min_change_by_elite = scores.groupby(["elite", "replicate"]).max_score.diff().groupby(scores.elite).min()
    assert min_change_by_elite[0] < 0 <= min_change_by_elite[1]


def test_logic_gates_balance_pendulum_only_with_binary_action():
    """Logic gates output 0 or 1, so a continuous action is never negative."""
    summary = run_study(task="inverted-pendulum", gates="cmb", action=["continuous", "binary"], founders=2000).summary
    assert summary.action.tolist() == ["binary", "continuous"]
    assert summary.normalized[0] > 0.9 > 0.4 > summary.normalized[1]

"""Evaluation over several episodes and random conditions, compared with single evaluations under fixed settings."""

import collections

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import brinkbot
from brinkbot.envs.conditions import ConditionSpace
from brinkbot.evaluation.baselines import BaselineEvaluator
from brinkbot.evaluation.cuda import create_evaluator

from support.helpers import extract_controller, needs_pybullet

SWARM = {"task": "obstacle-avoidance", "controller": "neural-network", "steps": 15}
RANDOMIZE = {"arena": ["square", "pillars"], "robots": [2, 5], "wheel_noise": [0, 0.2]}


def create_population(problem, count=4):
    return problem.cell.components.controller_factory.create(0, 0, range(count))


def create_fixed_problems(settings, problem, seed):
    """Yield a problem without `episodes` or `randomize`, and its seed, for each episode of `problem` with `seed`."""
    for row in problem.list_episodes(seed).to_dict("records"):
        episode_seed = row.pop("seed")
        yield brinkbot.Problem(settings | row, workers=1), episode_seed


@pytest.mark.parametrize(
    ("settings", "randomize", "aggregate"),
    [
        (SWARM, {}, "mean"),
        (SWARM, RANDOMIZE, "median"),
        (SWARM | {"controller": "markov-brain"}, {"robots": [1, 3], "blind_sensors": [0, 9]}, "min"),
        (SWARM | {"proximity_noise": 0.5}, {"noise": [False, True]}, "mean"),
        (SWARM | {"sectors": 8}, {"robot_model": ["foot-bot", "e-puck"]}, "mean"),
        ({"task": "xor"}, {"trials": [1, 7]}, "min"),
        ({"task": "gym:CartPole-v1", "controller": "neural-network"}, {"steps": [3, 30]}, "mean"),
        pytest.param(SWARM | {"robots": 2}, {"physics": ["planar", "pybullet"]}, "mean", marks=needs_pybullet),
    ],
)
def test_evaluation_aggregates_single_evaluations(settings, randomize, aggregate):
    problem = brinkbot.Problem(settings | {"episodes": 6, "aggregate": aggregate, "randomize": randomize}, workers=1)
    population = create_population(problem)
    assert (problem.list_episodes(1).nunique() > 1).all()
    tables = [fixed.evaluate(population, seed) for fixed, seed in create_fixed_problems(settings, problem, 1)]
    by_candidate = pd.concat(tables).groupby(level=0)
    expected = by_candidate.mean().assign(score=by_candidate["score"].agg(aggregate))
    actual = problem.evaluate(population, 1)
    pd.testing.assert_frame_equal(actual, expected, rtol=1e-12, check_index_type=False)
    assert problem.evaluate(population[2], 1).iloc[0].equals(actual.iloc[2])


@pytest.mark.parametrize("episode_count", [1, 3])
def test_cases_are_scores_of_episodes_or_of_robots(episode_count):
    problem = brinkbot.Problem(SWARM | {"episodes": episode_count, "randomize": {"robots": [5, 2]}})
    population = create_population(problem)

    def evaluate_with_cases(problem, seed):
        evaluator = create_evaluator(None, problem.cell.components.sampler.create_runtime(), include_cases=True)
        return evaluator.to_evaluation(evaluator.evaluate_population(population, seed))

    for seed in range(4):
        episodes = [evaluate_with_cases(*arguments) for arguments in create_fixed_problems(SWARM, problem, seed)]
        episode_scores = np.column_stack([episode.scores for episode in episodes])
        expected = episodes[0].cases[:, :2] if episode_count == 1 else episode_scores
        np.testing.assert_array_equal(evaluate_with_cases(problem, seed).cases, expected)


def test_baselines_use_the_same_episodes():
    problem = brinkbot.Problem(SWARM | {"episodes": 4, "aggregate": "min", "randomize": RANDOMIZE})
    expected = [
        BaselineEvaluator(fixed.cell.components.task.create_runtime(), 0).evaluate(seed)
        for fixed, seed in create_fixed_problems(SWARM, problem, 3)
    ]
    actual = BaselineEvaluator(problem.cell.components.sampler.create_runtime(), 0).evaluate(3)
    np.testing.assert_array_equal(actual, np.min(expected, axis=0))


def test_replay_contains_every_episode():
    problem = brinkbot.Problem(SWARM | {"episodes": 4, "randomize": RANDOMIZE})
    controller = extract_controller(create_population(problem), 1)
    by_episode = problem.replay(controller, 5).groupby("episode")
    robot_counts = by_episode["robot"].nunique()
    assert robot_counts.tolist() == problem.list_episodes(5)["robots"].tolist()
    score = problem.evaluate(controller, 5)["score"].item()
    assert (by_episode["reward"].sum() / robot_counts).mean() == pytest.approx(score)


def test_transfer_fixes_only_the_overridden_settings():
    problem = brinkbot.Problem(SWARM | {"episodes": 3, "randomize": RANDOMIZE})
    controller = extract_controller(create_population(problem), 1)
    randomize = {name: values for name, values in RANDOMIZE.items() if name != "arena"}
    held_out = brinkbot.Problem(SWARM | {"episodes": 3, "arena": "barriers", "randomize": randomize})
    expected = held_out.evaluate(controller, problem.exam_seed("fresh", 0))["score"].item()
    assert problem.transfer(controller, [{"arena": "barriers"}], exams=1)["score"][1] == expected


def test_draws_are_uniform_and_independent():
    space = ConditionSpace({"a": [0, 1, 2], "b": [0, 1, 2], "c": [0, 1]})
    counts = collections.Counter(map(space.draw_condition, range(5000)))
    assert len(counts) == 18
    assert stats.chisquare(list(counts.values())).pvalue > 0.001


@given(st.lists(st.integers(1, 80), min_size=1, max_size=5))
def test_test_conditions_are_few_and_cover_every_value(value_counts):
    space = ConditionSpace({f"setting_{index}": list(range(count)) for index, count in enumerate(value_counts)})
    conditions = space.list_test_conditions()
    assert len(set(conditions)) == len(conditions) <= max(64, *value_counts)
    assert [len(set(column)) for column in zip(*conditions, strict=True)] == value_counts
    product = np.prod(value_counts, dtype=float)
    assert product > 64 or len(conditions) == product
    assert len(space.list_validation_conditions()) <= len(conditions) + 2 * sum(value_counts)

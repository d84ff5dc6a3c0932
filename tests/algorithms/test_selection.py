"""Tests of the parent selection schemes and of `LineageTable`."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from brinkbot.algorithms.lineage import COPY, LineageTable
from brinkbot.algorithms.selection import select_lexicase, select_roulette, select_tournament
from brinkbot.core.rng import create_rng_states, split_rng


def create_rng_state(seed):
    return create_rng_states(seed, "", [0])[0]


def test_roulette_is_proportional_to_weights_without_overflow():
    selected = select_roulette(np.log([1, 2, 5, 1e-300]) + 1e6, 80_000, create_rng_state(0))
    assert np.bincount(selected) / 80_000 == pytest.approx([1 / 8, 2 / 8, 5 / 8], abs=0.006)


@given(st.integers(0, 999), st.integers(1, 40))
def test_roulette_matches_inverse_transform_sampling(seed, population_size):
    rng = np.random.default_rng(seed)
    weights = rng.choice([0, 1], population_size) | (np.arange(population_size) == rng.integers(population_size))
    targets = (split_rng(create_rng_state(seed), 50)[:, 0] >> np.uint64(11)) * 2.0**-53 * weights.sum()
    expected = weights.cumsum().searchsorted(targets, side="right")
    assert select_roulette(np.where(weights, 0, -np.inf), 50, create_rng_state(seed)).tolist() == expected.tolist()


def test_tournament_follows_distribution_of_sample_maximum():
    selected = select_tournament(np.arange(4.0), 3, 80_000, create_rng_state(0))
    assert np.bincount(selected) / 80_000 == pytest.approx(np.diff(np.arange(5) ** 3) / 64, abs=0.006)


@given(st.integers(0, 999), st.integers(1, 7), st.integers(1, 4))
def test_lexicase_matches_probabilities_over_all_case_orders(seed, population_size, case_count):
    cases = np.random.default_rng(seed).integers(5, size=(population_size, case_count)) ** 2.0
    epsilons = np.median(abs(cases - np.median(cases, axis=0)), axis=0)
    weights = np.zeros(population_size)
    for order in itertools.permutations(range(case_count)):
        pool = np.arange(population_size)
        for case in order:
            pool = pool[cases[pool, case] >= cases[pool, case].max() - epsilons[case]]
        weights[pool] += 1 / len(pool)
    selected = select_lexicase(cases, 20_000, create_rng_state(seed))
    frequencies = np.bincount(selected, minlength=population_size) / 20_000
    assert frequencies == pytest.approx(weights / weights.sum(), abs=0.015)


@given(st.integers(0, 99), st.integers(1, 20))
def test_pruned_lineage_matches_full_ancestry_with_bounded_size(seed, population_size):
    rng = np.random.default_rng(seed)
    lineage = LineageTable(1)
    expected_lines = [[]]
    for generation in range(300):
        parents = rng.integers(len(expected_lines), size=population_size)
        records = rng.random((population_size, 1))
        if generation:
            lineage.record_births(parents, parents, np.zeros((population_size, 1)), COPY)
        lineage.add_generation(generation, records)
        expected_lines = [
            [*expected_lines[parent], record] for parent, record in zip(parents, records.tolist(), strict=True)
        ]
    assert lineage.records[lineage.find_ancestor_rows(population_size - 1)].tolist() == expected_lines[-1]
    assert len(lineage.records) < 600 + 60 * population_size

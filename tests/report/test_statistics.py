"""Tests of information measures, confidence intervals, p-values and the drift formula against reference values."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from brinkbot.evaluation import information
from brinkbot.report import regimes, statistics


def compute_entropy(*probabilities):
    return stats.entropy(probabilities, base=2)


def test_information_estimates_match_known_processes():
    rng = np.random.default_rng(0)
    shape = 1, 200_000
    symbols = rng.integers(8, size=shape) << 59
    random_bits = rng.integers(2, size=shape)
    flips = rng.random(shape) < 0.1
    markov_chain = flips.cumsum(axis=1) % 2
    assert information.compute_information_metrics(symbols, random_bits)[:, 0] == pytest.approx([3, 0, 0], abs=0.005)
    assert information.compute_information_metrics(markov_chain, markov_chain)[:, 0] == pytest.approx(
        [1, 1 - compute_entropy(0.1, 0.9), compute_entropy(0.1, 0.9)], abs=0.01
    )
    assert information.compute_transfer_entropy(random_bits, random_bits ^ flips) == pytest.approx(
        1 - compute_entropy(0.1, 0.9), abs=0.01
    )
    assert information.compute_entropy(np.array([[5, 5, 5, 5], [5, 7, 5, 7]])).tolist() == [0, 1]


@pytest.mark.parametrize("count", [5, 6, 16, 200])
def test_interval_matches_student_t_for_skewed_scores(count):
    values = np.random.default_rng(1).exponential(size=(count, 50)) ** 3
    expected = stats.t.interval(0.95, count - 1, values.mean(axis=0), stats.sem(values))
    np.testing.assert_allclose(statistics.compute_confidence_interval(values)[1:], expected)


def test_weighted_intervals_use_the_jackknife_standard_error():
    values, weights = np.random.default_rng(1).exponential(size=12), np.arange(1.0, 13)
    means = np.array([np.average(np.delete(values, index), weights=np.delete(weights, index)) for index in range(12)])
    standard_error, effective_count = np.sqrt(11 * means.var()), weights.sum() ** 2 / (weights**2).sum()
    expected = stats.t.interval(0.95, effective_count - 1, np.average(values, weights=weights), standard_error)
    np.testing.assert_allclose(statistics.compute_confidence_interval(values, weights)[1:], expected)


@pytest.mark.parametrize("count", [5, 7, 10, 30, 200])
@pytest.mark.parametrize(("distribution", "true_mean"), [("normal", 0), ("uniform", 0.5)])
def test_interval_has_nominal_coverage(count, distribution, true_mean):
    _, low, high = statistics.compute_confidence_interval(
        getattr(np.random.default_rng(1), distribution)(size=(count, 10_000))
    )
    assert 0.93 <= ((low < true_mean) & (high > true_mean)).mean() < 0.98


def test_interval_supports_weights_and_is_nan_for_small_or_constant_samples():
    _, low, high = statistics.compute_confidence_interval(
        np.random.default_rng(1).normal(size=(20, 10_000)), np.arange(1.0, 21) ** 2
    )
    assert 0.93 <= ((low < 0) & (high > 0)).mean() < 0.98
    values = np.arange(6.0)
    assert statistics.compute_confidence_interval(values)[1:] == pytest.approx(
        stats.ttest_1samp(values, 0).confidence_interval()
    )
    for values in (np.arange(1.0), np.arange(4.0), np.full(9, 0.1)):
        assert np.isnan(statistics.compute_confidence_interval(values)).tolist() == [False, True, True]


@given(*[st.lists(st.integers(0, 6), min_size=1, max_size=7)] * 2)
def test_wilcoxon_p_value_matches_exhaustive_permutation_test(first, second):
    ranks = stats.rankdata(first + second)
    sums = np.sum(list(itertools.combinations(ranks, len(first))), axis=1)
    observed_sum = ranks[: len(first)].sum()
    expected = min(1, 2 * (sums <= observed_sum).mean(), 2 * (sums >= observed_sum).mean())
    assert statistics.compute_wilcoxon_p_value(np.array(first), np.array(second)) == pytest.approx(expected)


@pytest.mark.parametrize("tied", [False, True])
def test_p_value_of_separated_samples_decreases_with_sample_size(tied):
    counts = [*range(2, 14), 50, 99, 100, 101, 102, 300]
    p_values = [
        statistics.compute_wilcoxon_p_value(-np.linspace(1, 2 - tied, count), np.arange(count)) for count in counts
    ]
    assert p_values == sorted(p_values, reverse=True)
    assert p_values[:-3] == pytest.approx([2 / math.comb(2 * count, count) for count in counts[:-3]], rel=1e-9, abs=0)


@pytest.mark.parametrize("shift", [0, 0.3, 0.7, -1.2])
@pytest.mark.parametrize("resolution", [1e-9, 0.3, 2])
def test_saddlepoint_p_value_approximates_exact_p_value(shift, resolution, monkeypatch):
    rng = np.random.default_rng(0)
    first, second = np.round(rng.normal(shift, size=80) / resolution), np.round(rng.normal(size=130) / resolution)
    approximate = statistics.compute_wilcoxon_p_value(first, second)
    monkeypatch.setattr(statistics, "_MAX_EXACT_PAIRS", math.inf)
    assert approximate == pytest.approx(
        statistics.compute_wilcoxon_p_value(first, second), rel=0.3 if resolution > 1 else 0.01, abs=0
    )


def test_holm_and_wilcoxon_match_reference_values():
    assert statistics.apply_holm_correction(np.array([0.01, 0.04, 0.03, 0.005])) == pytest.approx(
        [0.03, 0.06, 0.06, 0.02]
    )
    assert statistics.compute_wilcoxon_p_value(np.arange(4.0), np.arange(4.0, 8)) == pytest.approx(2 / 70)


@pytest.mark.parametrize(("k", "bias", "rate"), [(3, 0.1, 0.01), (2, 0.9, 0.002), (4, 0.3, 0.2)])
def test_simulated_drift_matches_analytic_formula(k, bias, rate):
    expected = regimes.compute_expected_derrida(k, bias, rate, np.array(regimes._SIMULATED_ROUNDS))
    assert regimes.simulate_derrida(4000, k, bias, rate) == pytest.approx(expected, abs=0.04)

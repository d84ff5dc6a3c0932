"""Tests of the Derrida curve, against enumeration and the annealed approximation."""

import itertools
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from brinkbot import BooleanNetwork, InputError


def enumerate_derrida_curve(network, states):
    """Return the mean distance between the successors of each of `states` and of every state, by their distance."""
    all_states = np.array(list(itertools.product((0, 1), repeat=len(network.names))))
    successors = np.array([network.next_state(state) for state in all_states])
    distances = np.concatenate([(all_states != state).sum(axis=1) for state in states])
    next_distances = np.concatenate([(successors != network.next_state(state)).sum(axis=1) for state in states])
    return np.bincount(distances, next_distances) / np.bincount(distances)


@given(st.integers(0, 2**32), st.integers(1, 5), st.sampled_from([0.21, 0.5]), st.booleans())
def test_curve_equals_enumeration(seed, k, bias, has_repeated_sources):
    network = BooleanNetwork.random(sensors=1, actuators=1, seed=seed, nodes=6, k=k, bias=bias)
    rng = np.random.default_rng(seed)
    if has_repeated_sources:
        network.arrays.wiring[:] = rng.integers(6, size=(6, k))
    curve = network.compute_derrida_curve()
    assert curve["distance"].tolist() == list(range(7))
    expected = enumerate_derrida_curve(network, list(itertools.product((0, 1), repeat=6)))
    np.testing.assert_allclose(curve["next_distance"], expected, atol=1e-12)
    states = rng.integers(2, size=(3, 6))
    actual = network.compute_derrida_curve(states)["next_distance"]
    np.testing.assert_allclose(actual, enumerate_derrida_curve(network, states), atol=1e-12)
    assert has_repeated_sources or actual[1] == pytest.approx(network.derrida(states))


@pytest.mark.parametrize(("k", "bias"), [(2, 0.5), (3, 0.1), (3, 0.21), (3, 0.5), (6, 0.21)])
def test_large_network_follows_annealed_approximation(k, bias):
    node_count = 20_000
    network = BooleanNetwork.random(sensors=1, actuators=1, seed=0, nodes=node_count, k=k, bias=bias)
    fractions = network.compute_derrida_curve() / node_count
    expected = 2 * bias * (1 - bias) * (1 - (1 - fractions["distance"]) ** k)  # Derrida and Pomeau, 1986
    np.testing.assert_allclose(fractions["next_distance"], expected, rtol=0.03)


def test_boolnet_model_has_a_curve_without_sensors():
    Path("model.bnet").write_text("a, !b\nb, a & c\nc, a | b\nd, d\n")
    network = BooleanNetwork.from_bnet("model.bnet")
    expected = enumerate_derrida_curve(network, list(itertools.product((0, 1), repeat=4)))
    np.testing.assert_allclose(network.compute_derrida_curve()["next_distance"], expected)
    with pytest.raises(InputError, match="should be rows of 4 bits"):
        network.compute_derrida_curve([0, 1])

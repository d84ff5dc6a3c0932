"""Boolean networks, compared with the reference implementation."""

import json

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from brinkbot import BooleanNetwork, InputError

from support import reference_simulation as reference
from support.helpers import compute_swarm_actions


@st.composite
def draw_network(draw, max_nodes=2300):
    sensor_count, actuator_count = draw(st.integers(0, 62)), draw(st.integers(1, 32))
    return BooleanNetwork.random(
        sensors=sensor_count,
        actuators=actuator_count,
        nodes=draw(st.integers(max(11, sensor_count + actuator_count), max_nodes)),
        k=draw(st.integers(1, 10) | st.just(3)),
        bias=draw(st.sampled_from([0, 0.03, 0.1, 0.21, 0.5, 0.9, 1])),
        seed=draw(st.integers(0, 99)),
    )


def sample_observations(network, step_count):
    return np.random.default_rng(0).integers(2 ** len(network.arrays.sensors), size=step_count)


def create_paper_network(nodes=1000, bias=0.5, seed=0, k=3):
    """Return a random network with the 18 sensors and 3 actuators of Braccini et al. (2022)."""
    return BooleanNetwork.random(sensors=18, actuators=3, nodes=nodes, k=k, bias=bias, seed=seed)


@given(draw_network())
def test_act_matches_reference(network):
    observations = sample_observations(network, 10)
    expected_actions, _, final_state = reference.run_network(network.arrays, observations)
    for observation, action in zip(observations, expected_actions, strict=True):
        bits = network.act(observation >> np.arange(len(network.arrays.sensors)) & 1)
        assert bits @ 2 ** np.arange(len(bits)) == action
    assert (network.arrays.state == final_state).all()


@given(draw_network(), st.sampled_from([0, 3, 30]))
@example(create_paper_network(50), 30)
@example(create_paper_network(150), 30)
@example(create_paper_network(400), 30)
@example(create_paper_network(1000), 30)
@example(create_paper_network(1900), 30)
@example(create_paper_network(5000), 30)
@example(create_paper_network(20_000, bias=0.21), 30)
@example(create_paper_network(100_000, k=9), 0)
@example(create_paper_network(2100, k=16), 0)
@example(create_paper_network(bias=0.21), 30)
def test_pruned_layouts_match_reference(network, warmup_steps):
    network.arrays.state[:] = reference.run_network(network.arrays, sample_observations(network, warmup_steps))[2]
    observations = sample_observations(network, 60)
    expected_actions, _, final_state = reference.run_network(network.arrays, observations)
    swarm = network.as_batch()[[0, 0]]
    assert compute_swarm_actions(swarm, observations) == expected_actions
    assert (swarm.arrays.state == network.arrays.state).all()
    assert (swarm[1].arrays.state == final_state).all()


@given(draw_network(max_nodes=100))
def test_derrida_coefficient_matches_reference(network):
    observations = sample_observations(network, 3)
    expected = reference.compute_derrida(network.arrays, reference.run_network(network.arrays, observations)[1])
    swarm = network.as_batch()
    compute_swarm_actions(swarm, observations)
    assert network.kind.compute_measures(swarm[:], 0)["derrida"] == pytest.approx([expected])


@given(draw_network())
def test_random_network_has_distinct_arcs_and_couplings_and_balanced_actuator_tables(network):
    wiring, _, _, sensors, actuators, actuator_tables = network.arrays
    assert all(len({node, *sources}) == wiring.shape[1] + 1 for node, sources in enumerate(wiring.tolist()))
    assert len({*sensors, *actuators}) == len(sensors) + len(actuators)
    assert (reference.unpack_tables(actuator_tables).sum(axis=1) == 2 ** wiring.shape[1] / 2).all()


@pytest.mark.parametrize("bias", [0.1, 0.21, 0.5, 0.9])
def test_bias_determines_table_density_and_derrida_coefficient(bias):
    controller = create_paper_network(nodes=20_000, bias=bias)
    network = controller.arrays
    assert reference.unpack_tables(network.tables).mean() == pytest.approx(bias, abs=0.005)
    assert network.state.mean() == pytest.approx(0.5, abs=0.015)
    derrida = controller.derrida(network.state)
    assert derrida == pytest.approx(6 * bias * (1 - bias), abs=0.025)


@given(draw_network(max_nodes=200))
def test_json_round_trip_preserves_arrays(network):
    for expected, actual in zip(network.arrays, BooleanNetwork.from_json(network.to_json()).arrays, strict=True):
        np.testing.assert_array_equal(actual, expected, strict=True)


@pytest.mark.parametrize(
    "invalid_fields",
    [
        {"k": 4},
        {"wiring": [30] * 90},
        {"sensors": [-1]},
        {"sensors": [1, 1]},
        {"actuators": []},
        {"state": "2" * 30},
        {"tables": "00"},
        {"state": None},
    ],
)
def test_from_json_rejects_invalid_fields(invalid_fields):
    with pytest.raises(InputError, match="not a Boolean network"):
        BooleanNetwork.from_json(json.dumps(json.loads(create_paper_network(30).to_json()) | invalid_fields))


@pytest.mark.parametrize("observation", [[0] * 17, [0.5] * 18, [np.nan] * 18, [[0] * 18], None])
def test_act_rejects_invalid_observation(observation):
    with pytest.raises(InputError, match="18 values, each 0 or 1"):
        create_paper_network(30).act(observation)

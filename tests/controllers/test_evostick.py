"""The settings of `neural-network` and `genetic` that reproduce EvoStick."""

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import brinkbot
from brinkbot._jit.function_pointers import CompiledObject
from brinkbot.controllers.neural_network.config import NeuralNetworkConfig
from brinkbot.controllers.state_machine.policy import CHANNELS
from brinkbot.core.rng import create_rng_states

from support.exported_code import run_in_c, run_in_lua, run_in_python
from support.helpers import extract_controller, read_first_cell

EVOSTICK = {"hidden": 0, "unit_biases": False, "normalize_inputs": False, "input_gain": 2.4621365}
EVOSTICK |= {"weight_distribution": "uniform", "weight_limit": 5}
INPUTS = np.random.default_rng(0).random((16, 15), np.float32) ** 4


def create_networks(seed, count=1, **settings):
    controller_type = NeuralNetworkConfig.from_settings(EVOSTICK | settings, channels=CHANNELS)
    return controller_type.create_controllers(seed, range(count))


@given(st.integers(0, 99))
def test_perceptron_computes_the_steepened_sigmoid_of_15_weights_per_wheel(seed):
    network = extract_controller(create_networks(seed), 0)
    weights = np.reshape(json.loads(network.to_json())["parameters"], (15, 2))
    expected = 2 / (1 + np.exp(-4.924273 * INPUTS @ weights)) - 1
    assert run_in_python(network, 0, INPUTS) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("settings", [{}, {"hidden": 3, "recurrent": True}])
def test_network_without_biases_matches_its_exports_and_its_vectorized_policy(settings):
    networks = create_networks(0, **settings)
    network = extract_controller(networks, 0)
    expected = run_in_python(network, 0, INPUTS)
    np.testing.assert_array_equal(run_in_c(network, 0, INPUTS), expected)
    np.testing.assert_array_equal(run_in_lua(network, 0, INPUTS), expected)
    policy = networks.kind.create_policy(networks, 16)
    compiled_policy = CompiledObject(policy, "load_controller", "reset_state", "forward")
    _, reset_state, forward = compiled_policy.calls
    reset_state(0)
    for inputs, outputs in zip(INPUTS, expected, strict=True):
        policy.inputs[:] = inputs[:, None]
        forward(1)
        np.testing.assert_array_equal(policy.outputs[:, 5], outputs)
    assert not run_in_python(network, 0, 0 * INPUTS).any()


def test_diagram_without_biases_has_each_weight_at_its_input():
    controller_type = create_networks(0).kind
    network = extract_controller(controller_type.with_parameters(np.eye(30)[[1]]), 0)
    assert controller_type.create_diagram(network.arrays).arcs == [(0, 16, 1)]


def test_uniform_mutation_adds_redraws_and_clips():
    networks = create_networks(0, 1000)
    parameters = networks.arrays.parameters[:, :30]
    assert np.quantile(parameters, [0, 0.25, 0.75, 1]) == pytest.approx([-1, -0.5, 0.5, 1], abs=0.02)
    parameters[:] = 4.5
    mutation = networks.kind.Mutation(kind=networks.kind, sigma=1, weight_rate=0.9, redraw_fraction=0.2)
    mutation.vary(networks, create_rng_states(0, "mutation", range(1000)))
    masks = parameters == 4.5, abs(parameters) <= 1, parameters >= 3.5, parameters == 5
    assert [mask.mean() for mask in masks] == pytest.approx([0.1, 0.18, 0.82, 0.72 / 4], abs=0.01)
    assert parameters.max() == 5


def test_weight_limit_clips_parameter_vectors_and_refuses_saved_weights():
    networks = create_networks(0).kind.with_parameters(np.full((1, 30), -7.0))
    assert json.loads(networks.to_json(0))["parameters"] == [-5] * 30
    Path("network.json").write_text(networks.to_json(0).replace("-5.0", "-5.5"))
    with pytest.raises(brinkbot.InputError, match=r"should be within ±5$"):
        brinkbot.load_controller("network.json")


def test_json_omits_default_settings():
    networks = NeuralNetworkConfig(channels=CHANNELS).create_controllers(0, [0])
    assert list(json.loads(networks.to_json(0))) == ["controller", "channels", "hidden", "recurrent", "parameters"]


def test_truncation_selection_draws_uniformly_from_the_best():
    cell = read_first_cell("evolution", selection="truncation", parent_count=4, population=4000)
    search = cell.create_replicate(0).search
    search.scores = np.array([5, 0, 9, 1, 7, 8, 2.0])
    frequencies = np.bincount(cell.components.method._select_parents(search), minlength=7) / 4000
    assert frequencies == pytest.approx([0.25, 0, 0.25, 0, 0.25, 0.25, 0], abs=0.025)

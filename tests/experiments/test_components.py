"""Tests of settings routing, initialization from saved controllers, and the neural network controller."""

import copy
import json
import runpy
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import brinkbot
from brinkbot import report
from brinkbot.execution import jobs

from support.helpers import EXAMPLES, assert_results_equal, evaluate_controllers, extract_controller, read_first_cell

pytestmark = pytest.mark.usefixtures("in_process")
SMALL_SETTINGS = {"robots": 2, "epochs": 2, "fresh_epochs": 1, "nodes": 50, "replicates": 2}
BRAIN_SETTINGS = {"kind": "evolution", "task": "block-catching"}
CONTROLLER_NAMES = ["boolean-network", "markov-brain", "neural-network"]


def run_study(out=None, **overrides):
    return brinkbot.run(SMALL_SETTINGS | overrides, out=out, workers=1, progress=False)


def create_initial_controller(cell, index=0):
    return extract_controller(cell.components.controller_factory.create(0, 0, [index]), 0)


@pytest.mark.parametrize(
    ("study", "inactive_settings"),
    [
        ({}, {"arc_rate": 0.5, "levels": 3, "hidden": 3, "sigma": 2, "trials": 4, "region": "start"}),
        ({"task": "foraging", "mechanism": "mutation"}, {"region": "start", "moved_sensors": 1, "point_rate": 0.1}),
        (
            BRAIN_SETTINGS | {"selection": "tournament"},
            {"pressure": 2, "wire_rate": 0.5, "robots": 3, "action": "binary"},
        ),
        (
            BRAIN_SETTINGS | {"encoding": "direct"},
            {"tournament_size": 2, "point_rate": 0.5, "bias": 0.5, "noise": False},
        ),
    ],
)
def test_inactive_setting_does_not_affect_seed_and_is_rejected_as_axis(study, inactive_settings):
    expected = read_first_cell(**study)
    for name, value in inactive_settings.items():
        parsed = brinkbot.read_study(study | {name: value})
        assert (parsed.cells[0].key, parsed.cells[0].seed(0), parsed.idle) == (expected.key, expected.seed(0), [name])
        with pytest.raises(brinkbot.InputError, match=f"{name} = .*changes nothing in any cell"):
            brinkbot.read_study(study | {name: [value]})


def test_explicit_default_does_not_change_key_or_seed():
    for study in (
        cell.settings for name in ("controllers", "buffet-quick") for cell in brinkbot.read_study(name).cells
    ):
        assert (
            read_first_cell(**study).key
            == read_first_cell(kind=study["kind"], **read_first_cell(**study).non_default_settings).key
        )
    assert read_first_cell("evolution", trials=100).seed(0) == read_first_cell("evolution").seed(0)


def test_axis_can_apply_to_subset_of_cells():
    results = run_study(controller=["boolean-network", "neural-network"], bias=[0.1, 0.5])
    assert results.summary.groupby("controller", observed=True).area.nunique().tolist() == [2, 1]
    assert [results.cell(index).settings["mechanism"] for index in (0, 15)] == ["in-out", "mutation"]
    assert_results_equal(brinkbot.run(results.settings, out="again", workers=1), results)


def test_bnet_start_uses_levels_of_each_cell():
    brinkbot.BooleanNetwork.random(sensors=0, actuators=1, seed=0, nodes=60).to_bnet("model.bnet")
    results = run_study(task="symbolic-regression", start="model.bnet", levels=[2, 12], robots=1, replicates=1)
    assert [len(results.controller(index).arrays.actuators) for index in (0, 1)] == [2, 12]


@pytest.mark.parametrize("axis", [{"hidden": [8, 12]}, {"gates": ["gp", "ann"]}, {"encoding": ["genetic", "direct"]}])
def test_setting_determined_by_start_is_rejected_as_axis(axis):
    with pytest.raises(brinkbot.InputError, match="changes nothing in any cell, since `start`"):
        brinkbot.read_study(
            BRAIN_SETTINGS | {"start": create_initial_controller(read_first_cell(**BRAIN_SETTINGS))} | axis
        )


@pytest.mark.parametrize("controller", CONTROLLER_NAMES)
def test_start_accepts_controller_per_robot_or_another_study(controller):
    source = run_study("first", controller=controller, mechanism="mutation", noise=[True, False])
    derived = run_study("again", start=source, noise=[False, True], mechanism="none")
    assert derived.settings["controller"] == controller
    assert [
        cell.components.controller_factory.create(0, 1, [1]).to_json(0) for cell in map(derived.cell, (0, 4))
    ] == source.read_controller_texts([7, 3])
    swarm_cell = read_first_cell(start=[source.controller(2), source.controller(5)], robots=2)
    assert [create_initial_controller(swarm_cell, robot).to_json() for robot in (0, 1)] == source.read_controller_texts(
        [2, 5]
    )
    with pytest.raises(brinkbot.InputError, match="has 2 controllers, for robots = 10"):
        read_first_cell(start="first", noise=True)
    with pytest.raises(brinkbot.InputError, match="2 of its cells match"):
        read_first_cell(start="first", robots=2)


def test_study_with_user_files_is_viewable_and_reproducible_after_their_deletion(cli, monkeypatch):
    for name in ("threshold_gate.py", "two_rooms.toml"):
        shutil.copy(EXAMPLES / name, name)
    user_settings = {"controller": "markov-brain", "gates": "cmb+threshold_gate.py:Unit", "arena": "two_rooms.toml"}
    Path("brain.json").write_text(create_initial_controller(read_first_cell(**user_settings)).to_json())
    results = run_study("out", **user_settings, start="brain.json")
    for name in ("threshold_gate.py", "two_rooms.toml", "brain.json"):
        Path(name).unlink()
    assert cli("watch", "out", "--trust", "--video", "a.gif", "--seconds", "0.1")[0] == 0
    command = report.write_report(results).read_text(encoding="utf-8").rpartition("<pre>")[2].partition("</pre>")[0]
    monkeypatch.chdir("out")
    assert cli(*shlex.split(command)[1:])[0] == 0
    assert brinkbot.load("repeat").scores.equals(results.scores)


@pytest.mark.parametrize("controller", CONTROLLER_NAMES)
def test_serialized_controller_preserves_state_and_reset_behaviour(controller):
    original = create_initial_controller(
        read_first_cell(task="maze", controller=controller, bias=0.5, recurrent=True, seeded_codons=40)
    )
    observations = np.random.default_rng(0).integers(2, size=(20, 6))
    original.reset(3)
    states = [(original.act(observation), original.state) for observation in observations]
    Path("saved.json").write_text(original.to_json())
    copies = [original, brinkbot.load_controller("saved.json"), copy.deepcopy(original)]
    continuations = [
        [(instance.act(observation), instance.state) for observation in observations] for instance in copies
    ]
    np.testing.assert_equal(continuations[1:], continuations[:1] * 2)
    copies[1].reset(3)
    np.testing.assert_equal([(copies[1].act(observation), copies[1].state) for observation in observations], states)


@pytest.mark.parametrize(
    ("name", "axis", "better_value"), [("state_machine", "states", 4), ("annealing", "temperature", 1)]
)
def test_user_defined_controller_and_method_respond_to_their_settings(name, axis, better_value):
    results = runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")["results"]
    test_scores = results.champions.groupby(results.champions[axis] == better_value).fresh_score.mean()
    assert test_scores[True] > 2 * test_scores[False]


def test_user_defined_components_resume_exactly_and_serialize_champions(monkeypatch):
    user_settings = {
        "controller": f"{EXAMPLES}/state_machine.py:Machines",
        "method": f"{EXAMPLES}/annealing.py:Annealing",
    }
    expected = run_study("uninterrupted", **user_settings, epochs=6)
    monkeypatch.setattr(jobs, "_SLICE_SECONDS", 0)
    run_study("extended", **user_settings, epochs=3)
    assert run_study("extended", **user_settings, epochs=6).scores.equals(expected.scores)
    Path("machine.json").write_text(expected.controller(0, trust=True).to_json())
    assert brinkbot.load_controller("machine.json", trust=True).to_json() == expected.read_controller_texts([0])[0]
    with pytest.raises(brinkbot.InputError, match="trust"):
        brinkbot.load_controller("machine.json")


@given(st.sampled_from([0, 1, 8, 19]), st.booleans(), st.integers(0, 99))
def test_neural_network_output_matches_serialized_parameters(hidden, recurrent, seed):
    cell = read_first_cell(task="inverted-pendulum", controller="neural-network", hidden=hidden, recurrent=recurrent)
    network = create_initial_controller(cell, seed)
    unit_count = hidden or 1
    hidden_weights, output_weights = np.split(
        json.loads(network.to_json())["parameters"], [(5 + unit_count * recurrent) * unit_count]
    )
    state = np.zeros(unit_count)
    input_scales = np.array(network.channels.spans)[:, 1]
    for observation in np.random.default_rng(seed).normal(size=(2, 4)):
        for _ in range(8):
            state = np.tanh(
                np.hstack([1, observation / input_scales, state[: unit_count * recurrent]])
                @ hidden_weights.reshape(-1, unit_count)
            )
        assert network.act(observation) == pytest.approx(
            np.tanh(np.hstack([1, state]) @ output_weights) if hidden else state, abs=0.02 if recurrent else 1e-5
        )
        state = network.state[4 : 4 + unit_count]


@given(st.sampled_from([0, 1, 8, 19]), st.booleans(), st.integers(8, 40), st.integers(0, 99))
def test_batched_neural_network_episodes_match_single_episodes(hidden, recurrent, trials, seed):
    settings = {"task": "inverted-pendulum", "controller": "neural-network", "hidden": hidden, "recurrent": recurrent}
    batched_cell, single_cell = read_first_cell(**settings, trials=trials), read_first_cell(**settings, trials=1)
    network = batched_cell.components.controller_factory.controller_type.create_controllers(seed, [0])
    episode_scores = [evaluate_controllers(single_cell, network, trial).scores[0] for trial in range(trials)]
    assert evaluate_controllers(batched_cell, network, 0).scores[0] == sum(episode_scores) / trials


def test_gaussian_mutation_matches_rate_and_sigma():
    search = (
        read_first_cell("evolution", controller="neural-network", sigma=0.3, weight_rate=0.2).create_replicate(0).search
    )
    parents = search.create([0] * 2000)
    deltas = (search.varied(parents).arrays.parameters - parents.arrays.parameters)[:, : search.kind.size]
    assert [(deltas != 0).mean(), deltas[deltas != 0].std(), deltas.mean()] == pytest.approx([0.2, 0.3, 0], abs=0.006)


def test_networks_with_extreme_dimensions_complete():
    assert run_study(task="inverted-pendulum", levels=16, moved_sensors=25, nodes=1000).missing == 0
    assert run_study(k=16, nodes=17, mechanism="mutation").champions.derrida.gt(1).all()

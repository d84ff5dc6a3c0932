"""Tests of the adaptation run loop with hill climbing."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import brinkbot
from brinkbot.controllers.batch import select_rows
from brinkbot.controllers.boolean_network.epoch_log import EpochLog, replay_epoch

from support import reference_simulation as reference
from support.helpers import DATA, compute_swarm_actions, read_first_cell
from support.hill_climbing import HillClimbingDriver


@given(st.sampled_from(["in-out", "mutation", "hybrid"]), st.integers(0, 99))
def test_mechanism_change_counts_match_paper(mechanism, seed):
    driver = HillClimbingDriver(seed, mechanism=mechanism)
    driver.run_epoch()
    differences = driver.count_differences()
    if mechanism != "in-out":
        assert differences.pop("tables") == {80}
        assert differences.pop("wiring") <= {28, 29, 30}  # A resampled arc may keep its source.
    assert differences == ({} if mechanism == "mutation" else {"sensors": {2}, "actuators": {1}})


@given(st.integers(0, 99))
def test_minimal_network_stays_valid_at_maximum_rates(seed):
    driver = HillClimbingDriver(
        seed, nodes=20, mechanism="hybrid", moved_sensors=8, moved_actuators=2, table_rate=1, arc_rate=1
    )
    for _ in range(5):
        driver.run_epoch()
        assert driver.count_differences()["tables"] == {160}
        old, new = driver.search.incumbents.arrays, driver.candidates.arrays
        assert len({*old.sensors[0], *old.actuators[0], *new.sensors[0], *new.actuators[0]}) == 20
        assert all(len({node, *sources}) == 4 for node, sources in enumerate(new.wiring[0].tolist()))


def test_candidate_with_equal_or_higher_score_is_accepted_with_its_state():
    driver = HillClimbingDriver(mechanism="hybrid")
    driver.run_epoch([5.0, 5.0, -1.5])
    assert driver.search.scores.tolist() == [5, 5, -1]
    driver.candidates.arrays.state[:] ^= 1
    incumbents, candidates = pickle.loads(pickle.dumps((driver.search.incumbents.arrays, driver.candidates.arrays)))
    driver.run_epoch([5.0, 4.9, -1.0])
    for actual, old, new in zip(driver.search.incumbents.arrays, incumbents, candidates, strict=True):
        np.testing.assert_array_equal(actual, [new[0], old[1], new[2]])
    np.testing.assert_array_equal(driver.candidates.arrays.state, driver.search.incumbents.arrays.state)


def test_champion_is_incumbent_and_derrida_uses_its_best_epoch():
    replicate = read_first_cell(mechanism="hybrid", nodes=16, robots=2, epochs=12, fresh_epochs=1).create_replicate(3)
    incumbent_history = []
    while not replicate.finished:
        incumbent_history.append(replicate.search.incumbents[:].arrays)
        replicate.advance()
    outcome = replicate.get_outcome()
    champion = brinkbot.BooleanNetwork.from_json(outcome["champion"][1]).arrays
    for saved, incumbent in zip(champion, replicate.search.incumbents.arrays, strict=True):
        np.testing.assert_array_equal(saved, incumbent[1])
    initial_network = champion._replace(state=incumbent_history[outcome["best_epoch"][1] - 1].state[1])
    _, states, final_state = reference.run_network(initial_network, replicate.search.champions.notes["met"][1])
    assert (final_state == champion.state).all()
    assert outcome["derrida"][1] == pytest.approx(reference.compute_derrida(champion, states))


@pytest.mark.parametrize(
    ("task", "mechanism", "bias"),
    [
        ("obstacle-avoidance", "in-out", 0.79),
        ("obstacle-avoidance", "mutation", 0.5),
        ("two-regions", "hybrid", 0.1),
        ("two-regions", "in-out", 0.5),
        ("foraging", "hybrid", 0.79),
        ("foraging", "mutation", 0.1),
    ],
)
def test_scores_match_published_argos_results(task, mechanism, bias):
    condition = {"task": task, "mechanism": mechanism, "bias": bias}
    published = pd.read_csv(DATA / "barbieri-100-nodes.csv").set_index(list(condition))
    study = condition | {"nodes": 100, "epochs": 50, "replicates": 30, "carrying_input": True, "fresh_epochs": 1}
    scores = brinkbot.run(study, workers=1, progress=False).scores
    for epoch in (10, 50):
        best_scores = scores[scores.epoch <= epoch].groupby(["replicate", "robot"]).score.max().clip(lower=0)
        means = best_scores.groupby("replicate").mean()
        # By Student's t, a bound of 3.7 standard errors gives these 12 comparisons a family-wise error rate of 1%.
        assert abs(means.mean() - published.loc[(task, mechanism, bias), f"best_at_{epoch}"]) < 3.7 * means.sem()


def test_reevaluation_runs_unchanged_incumbent_and_averages_scores():
    driver = HillClimbingDriver(mechanism="hybrid", rescore_every=2)
    history = []
    for score in (90.0, 10.0, 40.0, 20.0, 41.0, 43.0):
        driver.run_epoch(score)
        history.append((driver.search.scores[0], bool(driver.count_differences())))
    assert history == [(90, False), (50, True), (50, False), (40, True), (41, False), (42, True)]


@pytest.mark.parametrize("rate", [0.001, 0.2, 1])
def test_node_noise_matches_flip_rate_and_is_reproducible(rate):
    networks = read_first_cell(nodes=200, bias=0.1, flip_rate=rate).components.controller_factory.create(0, 0, range(2))
    observations = np.random.default_rng(0).integers(256, size=800)
    network = select_rows(networks.arrays, 1)
    states = replay_epoch(networks, 1, EpochLog(network.state, observations, seed=8), 800)
    input_states = np.vstack([network.state, states[:-1]])
    input_states[:, network.sensors] = observations[:, None] >> np.arange(8) & 1
    noiseless_states = [reference.compute_next_state(network, state) for state in input_states]
    assert np.mean(noiseless_states != states) == pytest.approx(rate, rel=0.2)
    expected = [
        reference.run_network(network._replace(state=state), [observation])[0][0]
        for state, observation in zip(input_states, observations, strict=True)
    ]
    assert compute_swarm_actions(networks, observations, 7) == expected

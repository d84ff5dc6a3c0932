"""Tests of racing and social learning."""

import collections
import types
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import brinkbot
from brinkbot.algorithms.racing import Racing
from brinkbot.evaluation.evaluator import Evaluation

from support.helpers import read_first_cell

ROBOT_COUNT = 4
SMALL_SETTINGS = {"robots": ROBOT_COUNT, "nodes": 200}


class EpochRecord(NamedTuple):
    candidate_keys: list[bytes]
    scores: np.ndarray
    incumbent_scores: np.ndarray


def compute_network_keys(controllers):
    """Return bytes that identify each Boolean network in `controllers`."""
    arrays = controllers.arrays
    return [row.tobytes() for row in np.hstack([arrays.wiring[:, 0], arrays.sensors, arrays.actuators])]


def run_search(compute_scores, epoch_count, get_adjacency=None, **overrides):
    """Run `epoch_count` epochs on `compute_scores`, and return the search and its history.

    The method is social learning if `get_adjacency` is given, and otherwise racing.
    """
    cell = read_first_cell(method="social" if get_adjacency else "racing", **SMALL_SETTINGS | overrides)
    method = cell.components.method
    search = cell.experiment.create_replicate(cell.components, 1, 0, None).search
    search.task = types.SimpleNamespace(world=types.SimpleNamespace(hearing=get_adjacency))
    history = []
    for epoch in range(epoch_count):
        search.step = epoch
        with search.seed_rngs("ask", include_global=False):
            candidates = method.ask(search)
        scores = compute_scores(epoch, candidates)
        columns = method.tell(search, candidates, Evaluation(scores, {}, {}, None))
        history.append(EpochRecord(compute_network_keys(candidates), scores, columns["incumbent"]))
    return search, history


def create_random_scorer(seed, scale=1.0, offset=0.0):
    return lambda epoch, candidates: scale * np.random.default_rng([seed, epoch]).normal(size=ROBOT_COUNT) + offset


def finish_replicate(replicate):
    while not replicate.finished:
        replicate.advance()
    return replicate.get_outcome()


@settings(max_examples=10)
@given(st.integers(0, 999), st.sampled_from([0.0, 0.4, 1.0]))
def test_pool_statistics_are_decayed_means_of_received_scores_without_duplicates(seed, link_probability):
    """The reference implementation stores every score, and `pool_size` is large enough to prevent evictions."""
    links = np.random.default_rng(seed).random((12, ROBOT_COUNT, ROBOT_COUNT)) < link_probability
    adjacencies = iter(links.copy())
    search, history = run_search(
        create_random_scorer(seed),
        12,
        lambda: next(adjacencies),
        pool_size=48,
        half_life=5,
        retest_rate=0.6,
        nodes=1000,
    )
    expected_pools = [{} for _ in range(ROBOT_COUNT)]
    for epoch, (keys, scores, _) in enumerate(history):
        messages = [list(pool.get(key, [])) for pool, key in zip(expected_pools, keys, strict=True)]
        for receiver, sender in np.argwhere(links[epoch] | np.eye(ROBOT_COUNT, dtype=bool)):
            expected_pools[receiver].setdefault(keys[sender], list(messages[sender])).append((epoch, scores[sender]))
    actual_keys = np.reshape(np.array(compute_network_keys(search.pools), object), (ROBOT_COUNT, -1))
    for robot, pool in enumerate(expected_pools):
        slots = np.flatnonzero(search.candidate_ids[robot] >= 0)
        assert collections.Counter(actual_keys[robot, slots]) == dict.fromkeys(pool, 1)
        for slot in slots:
            epochs, scores = np.array(pool[actual_keys[robot, slot]]).T
            weights = 0.5 ** ((11 - epochs) / 5)
            assert search.score_weights[robot, slot] == pytest.approx(weights.sum())
            assert search.mean_scores[robot, slot] == pytest.approx(np.average(scores, weights=weights))


@pytest.mark.parametrize("get_adjacency", [None, lambda: np.tri(ROBOT_COUNT, dtype=bool)])
def test_search_is_invariant_to_score_offset_and_scale(get_adjacency):
    _, expected = run_search(create_random_scorer(0), 80, get_adjacency)
    for scale, offset in ((1e-3, -7), (50, 1e4)):
        _, actual = run_search(create_random_scorer(0, scale, offset), 80, get_adjacency)
        assert [record.candidate_keys for record in actual] == [record.candidate_keys for record in expected]


def test_racing_ignores_outlier_and_tracks_changed_scores():
    def compute_scores(epoch, candidates):
        true_scores = (candidates.arrays.actuators[:, 0] % 2 == (epoch < 200)) - 10.0 * (epoch >= 200)
        return true_scores + 100 * (epoch == 50) * (1 - true_scores)

    for epoch_count, expected_parity, expected_score in ((200, 1, 1), (400, 0, -9)):
        search, history = run_search(compute_scores, epoch_count, half_life=10)
        assert (Racing(half_life=10).best(search).arrays.actuators[:, 0] % 2 == expected_parity).all()
        assert history[-1].incumbent_scores == pytest.approx(expected_score, abs=0.1)


@pytest.mark.parametrize("isolation", [{"reach": 0.01}, {"packet_loss": 1}])
def test_social_learning_without_communication_equals_racing(isolation):
    def run_adaptation(**overrides):
        cell = read_first_cell(epochs=20, steps=50, fresh_epochs=1, retest_rate=0.3, **SMALL_SETTINGS | overrides)
        columns = finish_replicate(cell.experiment.create_replicate(cell.components, 1, 0, None))
        return np.array(columns["scores.score"]).tolist()

    racing_scores = run_adaptation(method="racing")
    assert run_adaptation(method="social", **isolation) == racing_scores != run_adaptation(method="social")
    assert not isolation.keys() & read_first_cell(method="racing", **isolation).settings.keys()


@pytest.mark.parametrize(
    "overrides",
    [
        {"method": "social", "task": "foraging", "packet_loss": 0.3},
        {"method": "social", "restart": True, "changes": [{"epoch": 12, "reach": 1, "blind_sensors": 6}]},
        {"method": "social", "controller": "markov-brain"},
        {"method": "racing", "controller": "neural-network", "task": "xor"},
        {"method": "racing", "task": "xor", "mechanism": "hybrid", "robots": 1},
    ],
)
def test_resume_after_every_epoch_gives_identical_results(overrides):
    cell = read_first_cell(epochs=24, steps=50, fresh_epochs=1, **SMALL_SETTINGS | overrides)
    expected = finish_replicate(cell.create_replicate(0))
    replicate = cell.create_replicate(0)
    for _ in range(24):
        replicate.advance()
        state = {name: array.copy() for name, array in replicate.get_state_dict().items()}
        replicate = cell.create_replicate(0)
        replicate.load_state_dict(state)
    np.testing.assert_equal(finish_replicate(replicate), expected)


@pytest.mark.parametrize(("method", "epoch_count", "threshold"), [("racing", 150, 30), ("social", 50, 40)])
def test_robots_learn_obstacle_avoidance(method, epoch_count, threshold):
    def compute_test_scores(**overrides):
        cell = read_first_cell(method=method, epochs=epoch_count, fresh_epochs=2, **overrides)
        return [finish_replicate(cell.create_replicate(replicate))["fresh_score"].mean() for replicate in range(4)]

    assert min(compute_test_scores()) > threshold > np.mean(compute_test_scores(mechanism="none"))


@settings(max_examples=10)
@given(st.integers(0, 999), st.sampled_from([10, 30, 1000]))
def test_upstream_mechanism_changes_only_couplings_upstream_of_one_actuator(seed, node_count):
    search = read_first_cell(method="racing", nodes=node_count, seed=seed).create_replicate(0).search
    parents = search.create(range(20))
    before, after = parents.arrays, search.varied(parents).arrays
    search.kind.validate_batch(after, before)
    for name in ("wiring", "tables", "state", "actuator_tables"):
        assert (getattr(after, name) == getattr(before, name)).all()
    assert ((after.actuators != before.actuators).sum(axis=1) <= 1 + (node_count < 1000)).all()
    assert (after.sensors != before.sensors).any()
    for wiring, old_sensors, new_sensors, actuators in zip(
        before.wiring, before.sensors, after.sensors, after.actuators, strict=True
    ):
        upstream_sets = [{node} for node in actuators.tolist()]
        for _ in range(4):
            upstream_sets = [nodes | set(wiring[list(nodes)].flat) for nodes in upstream_sets]
        assert any({*new_sensors} - {*old_sensors} <= nodes for nodes in upstream_sets)


def test_default_mechanism_depends_on_controller_type():
    expected = {"boolean-network": "upstream", "markov-brain": "in-out", "neural-network": "mutation"}
    assert {
        name: read_first_cell(method="social", controller=name).settings["mechanism"] for name in expected
    } == expected
    assert read_first_cell().settings["mechanism"] == "in-out"


@pytest.mark.parametrize(
    ("invalid_settings", "message"),
    [
        ({"method": "social", "task": "xor"}, "'xor' has no arena"),
        ({"mechanism": "upstream", "controller": "markov-brain"}, "needs controller = 'boolean-network'"),
        ({"method": "racing", "pool_size": 1}, "pool_size = 1"),
        ({"method": "racing", "pool_size": 100, "nodes": 100_000}, "1,000 such controllers"),
    ],
)
def test_invalid_settings_raise_input_error(invalid_settings, message):
    with pytest.raises(brinkbot.InputError, match=message):
        read_first_cell(**invalid_settings)

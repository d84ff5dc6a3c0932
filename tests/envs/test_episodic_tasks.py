"""The nine episodic tasks: their dynamics, their reference policies and their Gymnasium environments."""

import functools

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.classic_control import CartPoleEnv
from gymnasium.utils.env_checker import check_env
from hypothesis import given, settings
from hypothesis import strategies as st

import brinkbot
from brinkbot._jit.decorators import jit
from brinkbot.envs.episodic.tasks import EPISODIC_TASKS
from brinkbot.envs.registration import get_env_id
from brinkbot.evaluation.baselines import BaselineEvaluator

from support import reference_tasks
from support.helpers import evaluate_controllers, extract_controller, read_first_cell

parametrize_tasks = pytest.mark.parametrize("task", EPISODIC_TASKS)


@functools.cache
def compile_method(method):
    """Compile `method` as a function that takes `self`. Compiled test code cannot call a named tuple's methods."""
    return jit(method)


def run_open_loop(batch, outputs, inputs):
    """Run `batch` to termination with `outputs`, and record `inputs`. Both have shape [step, channel, episode]."""
    reset_batch = compile_method(type(batch).reset)
    step_batch = compile_method(type(batch).step)
    reset_batch(batch, inputs[0])
    step_index = 0
    while step_batch(batch, outputs[step_index], inputs[step_index + 1]):
        step_index += 1


def get_state_record(env):
    return env.unwrapped._backend.episodes[0]


def iter_episode_rewards(env, controller, seed):
    """Run `controller` for the episode of `env` with `seed`, and yield each reward."""
    observation, _ = env.reset(seed=seed)
    controller.reset(seed)
    terminated = truncated = False
    while not (terminated or truncated):
        observation, reward, terminated, truncated, _ = env.step(controller.act(observation))
        yield reward


@pytest.mark.parametrize("task", [task for task in EPISODIC_TASKS if task != "inverted-pendulum"])
@settings(max_examples=6)
@given(seed=st.integers(0, 2**40), random_action_probability=st.sampled_from([0, 0.02, 0.3, 1]))
def test_task_matches_reference_implementation(task, seed, random_action_probability):
    definition = EPISODIC_TASKS[task]
    rng = np.random.default_rng(seed)
    env = brinkbot.TrialEnv(task)
    observation, _ = env.reset(seed=seed)
    env.action_space.seed(seed)
    simulator = reference_tasks.SIMULATORS[task](get_state_record(env))
    expected_observation, _ = next(simulator)
    call_reference_policy = compile_method(type(definition.rules).reference)
    policy_memory = np.zeros(128)
    rewards, expected_rewards = [], []
    done = False
    while not done:
        assert observation.tolist() == list(expected_observation)
        outputs = np.zeros(env.action_space.shape, np.float32)
        call_reference_policy(definition.rules, policy_memory, observation.astype(np.float32), outputs)
        is_random = rng.random() < random_action_probability
        action = env.action_space.sample() if is_random else definition.channels.convert_to_action(outputs)
        observation, reward, terminated, truncated, _ = env.step(action)
        expected_observation, expected_reward = simulator.send(tuple(action.tolist()))
        rewards.append(reward)
        expected_rewards.append(float(expected_reward))
        done = terminated or truncated
        assert done == (expected_observation is None)
    np.testing.assert_allclose(rewards, expected_rewards, rtol=1e-5, atol=1e-5)


@given(st.integers(0, 999), st.sampled_from(["continuous", "binary"]))
def test_inverted_pendulum_matches_cartpole(seed, action_type):
    rng = np.random.default_rng(seed)
    env = gym.make("brinkbot/InvertedPendulum-v0", action=action_type)
    observation, _ = env.reset(seed=seed)
    assert abs(observation).max() <= 0.05
    cartpole = CartPoleEnv()
    cartpole.reset()
    cartpole.state = get_state_record(env)["state"].copy()
    terminated = truncated = False
    while not (terminated or truncated):
        push_right = int(observation[2] + 0.2 * observation[3] + rng.normal(scale=0.1) > 0)
        action = [1 - push_right, push_right] if action_type == "binary" else [2 * push_right - 1]
        observation, reward, terminated, truncated, _ = env.step(action)
        expected_observation, expected_reward, expected_terminated, _, _ = cartpole.step(push_right)
        np.testing.assert_allclose(observation, expected_observation, atol=1e-6)
        assert (reward, terminated) == (expected_reward, expected_terminated)


def test_associative_memory_paths_have_distinct_cells_and_specified_turn_spacing():
    env = brinkbot.TrialEnv("associative-memory")
    turn_spacings = set()
    for seed in range(200):
        env.reset(seed=seed)
        state = get_state_record(env)
        assert len(set(state["path"])) == np.count_nonzero(state["marks"]) == 80
        turn_spacings |= set(np.diff(np.flatnonzero(state["marks"][state["path"]] > 1)))
    assert turn_spacings == {2, 3, 4}


def test_value_judgment_favoured_light_has_specified_frequency():
    env = brinkbot.TrialEnv("value-judgment")
    is_favoured = []
    for seed in range(200):
        env.reset(seed=seed)
        state = get_state_record(env)
        is_favoured.append(state["lights"] == state["favoured"])
    assert np.mean(is_favoured) == pytest.approx(0.55, abs=0.01)


@pytest.mark.parametrize(
    ("task", "min_score", "max_score"),
    [
        ("xor", 100, 100),
        ("symbolic-regression", -1e-6, 0),
        ("inverted-pendulum", 1000, 1000),
        ("value-judgment", 83.3, 84.9),
        ("block-catching", 80, 80),
        ("associative-memory", 3100, 3160),
        ("noisy-foraging", 4000, 5000),
        ("maze", 100 - 1e-9, 100 + 1e-9),
        ("berry-world", 56, 59),
        ("obstacle-avoidance", 55, 100),
        ("two-regions", 30, 100),
        ("foraging", 50, 500),
    ],
)
def test_reference_policy_scores_in_expected_range_above_baselines(task, min_score, max_score):
    baselines = BaselineEvaluator(read_first_cell("evolution", task=task).components.task.create_runtime(), 0)
    seed_count = 100 if task in EPISODIC_TASKS else 10
    reference_score, *baseline_scores = np.mean([baselines.evaluate(1000 * seed) for seed in range(seed_count)], axis=0)
    assert max(baseline_scores) < min_score <= reference_score <= max_score


@parametrize_tasks
def test_env_passes_gymnasium_checker(task, monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    env = gym.make(get_env_id(task), render_mode="rgb_array")
    check_env(env.unwrapped)
    assert isinstance(env.action_space, gym.spaces.Box) == (task in ("symbolic-regression", "inverted-pendulum"))


@parametrize_tasks
def test_vector_env_matches_sync_vector_env_across_autoresets(task):
    native_env = gym.make_vec(get_env_id(task), 3, vectorization_mode="vector_entry_point")
    sync_env = gym.make_vec(get_env_id(task), 3, vectorization_mode="sync")
    np.testing.assert_array_equal(native_env.reset(seed=5)[0], sync_env.reset(seed=5)[0])
    native_env.action_space.seed(0)
    for _ in range(320):
        actions = native_env.action_space.sample()
        *results, info = native_env.step(actions)
        *expected_results, expected_info = sync_env.step(actions)
        np.testing.assert_equal([*results, info["score"]], [*expected_results, expected_info["score"]])


@parametrize_tasks
@pytest.mark.parametrize("controller", ["markov-brain", "boolean-network", "neural-network"])
def test_evaluation_score_matches_env_rollout(task, controller):
    episode_count = 3 if controller == "boolean-network" else 17
    if task == "noisy-foraging":
        episode_count = 1
    cell = read_first_cell(
        "evolution", task=task, controller=controller, trials=episode_count, nodes=100, bias=0.4, seeded_codons=30
    )
    population = cell.components.controller_factory.create(0, 0, range(20))
    scores = evaluate_controllers(cell, population, 70).scores
    best_controller = extract_controller(population, scores.argmax())
    env = gym.make(get_env_id(task))
    total_reward = sum(sum(iter_episode_rewards(env, best_controller, seed)) for seed in range(70, 70 + episode_count))
    assert total_reward * EPISODIC_TASKS[task].summed / episode_count == pytest.approx(scores.max(), rel=1e-6)


@pytest.mark.parametrize("task", ["block-catching", "associative-memory", "maze", "berry-world"])
@pytest.mark.parametrize(("codon_count", "hidden"), [(4, 0), (12, 8), (40, 62)])
def test_bitmask_evaluation_score_matches_env_rollout(task, codon_count, hidden):
    """With `hidden = 62`, the nodes do not fit one packed word."""
    cell = read_first_cell("evolution", task=task, gates="cmb", trials=1, seeded_codons=codon_count, hidden=hidden)
    population = cell.components.controller_factory.create(0, 0, range(25))
    env = brinkbot.TrialEnv(task)
    returns = np.zeros(25)
    for member in range(25):
        for reward in iter_episode_rewards(env, extract_controller(population, member), 7):
            returns[member] += reward  # Unlike the compensated `sum`, this rounds as the evaluation does.
    assert evaluate_controllers(cell, population, 7).scores.tolist() == (returns * EPISODIC_TASKS[task].summed).tolist()
    assert len(set(returns)) > 1


@given(st.integers(0, 2**40), st.floats(0, 1))
def test_cached_action_independent_steps_match_reference_implementation(seed, output_probability):
    runtime = read_first_cell("evolution", task="value-judgment", trials=3).components.task.create_runtime()
    batch = runtime.create_episode_batch(seed)
    outputs = (np.random.default_rng(seed).random((100, 2, 3)) < output_probability).astype(np.float32)
    for _ in range(2):  # The second run uses the cached initial state.
        inputs = np.zeros((101, 2, 3), np.float32)
        run_open_loop(batch, outputs, inputs)
        for index, episode in enumerate(batch.episodes):
            simulator = reference_tasks.simulate_value_judgment(episode)
            expected_inputs, _ = next(simulator)
            expected_score = 0
            for step_index in range(episode["tick"]):
                assert inputs[step_index, :, index].tolist() == list(expected_inputs)
                expected_inputs, reward = simulator.send(tuple(outputs[step_index, :, index].astype(int).tolist()))
                expected_score += reward
            assert expected_inputs is None
            assert episode["score"] == expected_score


def test_env_rejects_invalid_actions_and_steps_without_reset():
    env = brinkbot.TrialEnv("xor")
    with pytest.raises(gym.error.ResetNeeded):
        env.step([1])
    env.reset()
    for action in ([0.5], [np.nan], [1, 0], "left"):
        with pytest.raises(brinkbot.InputError, match="action"):
            env.step(action)
    env.step([1])
    with pytest.raises(gym.error.ResetNeeded):
        env.step([1])
    with pytest.raises(brinkbot.InputError, match="actions are binary"):
        brinkbot.TrialEnv("maze", action="continuous")

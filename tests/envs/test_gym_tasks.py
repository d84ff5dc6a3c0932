"""Gymnasium environments as tasks."""

import itertools
import pickle
import runpy
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec

import brinkbot

from support.helpers import EXAMPLES, evaluate_controllers, extract_controller, read_first_cell

CONTROLLERS = ["markov-brain", "boolean-network", "neural-network"]
MINIMAL_STUDY = {
    "kind": "evolution",
    "founders": 4,
    "population": 3,
    "generations": 1,
    "fresh_exams": 1,
    "replicates": 1,
}


def run_minimal_study(output_directory=None, **overrides):
    return brinkbot.run(MINIMAL_STUDY | overrides, out=output_directory, workers=1, progress=False)


@pytest.fixture
def register_env(monkeypatch):
    """Return a function that registers an environment class as "Custom-v0" and returns its task name."""

    def register_class(env_class, max_episode_steps=4, **arguments):
        spec = EnvSpec("Custom-v0", env_class, max_episode_steps=max_episode_steps, kwargs=arguments)
        monkeypatch.setitem(gym.registry, "Custom-v0", spec)
        return "gym:Custom"

    return register_class


class ActionRecordingEnv(gym.Env):
    """An environment that validates each action against `space`, and records the action in `actions`."""

    def __init__(self, space):
        self.observation_space = self.action_space = space
        self.actions = []

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        assert action in self.action_space
        self.actions.append(action)
        return self.observation_space.sample(), float(np.sum(action)), False, False, {}


LEAF_SPACES = [
    spaces.Discrete(3, start=-1),
    spaces.Discrete(1),
    spaces.MultiDiscrete([[2, 5]], start=[[1, 1]]),
    spaces.MultiBinary([2, 2]),
    spaces.Box(-2, 5, (2, 1)),
    spaces.Box(-np.inf, np.inf, ()),
    spaces.Box(0, 3, (1,), np.uint8),
]


@pytest.mark.parametrize("space", LEAF_SPACES, ids=str)
def test_leaf_space_is_supported_and_outputs_cover_all_actions(space, monkeypatch):
    spec = EnvSpec("Recording-v0", lambda: ActionRecordingEnv(space), max_episode_steps=4)
    monkeypatch.setitem(gym.registry, "Recording-v0", spec)
    results = run_minimal_study(task="gym:Recording-v0", controller=["markov-brain", "boolean-network"])
    assert results.champions.fresh_score.notna().all()
    view = brinkbot.ControllerView(ActionRecordingEnv(space))
    for outputs in itertools.product([-1, 1] if view.channels.bound else [0, 1], repeat=view.channels.outputs):
        view.step(np.array(outputs))
    distinct_actions = np.unique(np.reshape(view.env.actions, (len(view.env.actions), -1)), axis=0)
    if isinstance(space, spaces.Box):
        assert distinct_actions.min() == max(space.low.min(), -3)
        assert distinct_actions.max() == (3 if np.isinf(space.high).any() else space.high.max())
    elif isinstance(space, spaces.MultiBinary):
        assert len(distinct_actions) == 16
    else:
        assert len(distinct_actions) == np.prod(space.nvec if isinstance(space, spaces.MultiDiscrete) else space.n)


class ClassificationEnv(gym.Env):
    """An environment whose observation is one of two `values`, sampled with `RandomState`. The index is the label."""

    action_space = spaces.Discrete(2)

    def __init__(self, values=(1.0, 4.0), bounds=(0.0, 5.0), reward_offset=0.0, episode_length=None):
        self.observation_space = spaces.Box(*bounds, (1,), np.float64)
        self.values = values
        self.reward_offset = reward_offset
        self.episode_length = episode_length

    def reset(self, *, seed=None, options=None):
        self.rng = np.random.RandomState(seed)
        self.step_count = 0
        return self.sample_observation(), {}

    def sample_observation(self):
        self.label = self.rng.randint(2)
        return np.array([self.values[self.label]])

    def step(self, action):
        reward = self.reward_offset + (action == self.label)
        self.step_count += 1
        return self.sample_observation(), reward, self.step_count == self.episode_length, False, {}


@pytest.mark.parametrize("controller", CONTROLLERS)
def test_scores_are_invariant_to_observation_scale_and_match_env_rollout(register_env, controller):
    scores_by_case = []
    for scale, bounds in itertools.product([1e-3, 1e3], [(0, 5), (-np.inf, np.inf)]):
        task = register_env(ClassificationEnv, 20, values=(scale, 4 * scale), bounds=np.multiply(bounds, scale))
        cell = read_first_cell("evolution", task=task, controller=controller, nodes=12, bias=0.5, trials=1)
        population = cell.components.controller_factory.create(0, 0, range(150))
        scores = evaluate_controllers(cell, population, 2**40 + 7).scores
        scores_by_case.append(scores)
        best_controller = extract_controller(population, scores.argmax())
        best_controller.reset(2**40 + 7)
        env = brinkbot.ControllerView(gym.make("Custom-v0"))
        observation, _ = env.reset(seed=7)
        total_reward = 0
        for _ in range(20):
            observation, reward, *_ = env.step(best_controller.act(observation))
            total_reward += reward
        assert total_reward == scores.max() >= 19
    np.testing.assert_array_equal(scores_by_case[:2], scores_by_case[2:])


def test_reward_offset_preserves_champions_and_ranks(register_env):
    def run_with_reward_offset(reward_offset):
        task = register_env(ClassificationEnv, reward_offset=reward_offset)
        study = {"task": task, "nodes": 20, "bias": [0.1, 0.5], "epochs": [4, 9], "robots": 3}
        return brinkbot.run(study | {"replicates": 2, "fresh_epochs": 1}, out=str(reward_offset), workers=1)

    baseline, shifted = run_with_reward_offset(0.0), run_with_reward_offset(-100.0)
    assert baseline.read_controller_texts(baseline.champions.index) == shifted.read_controller_texts(
        shifted.champions.index
    )
    assert baseline.summary[["bias", "epochs", "rank"]].equals(shifted.summary[["bias", "epochs", "rank"]])
    assert (baseline.champions.area - shifted.champions.area).tolist() == pytest.approx(400 * baseline.champions.epochs)


def test_terminating_env_is_not_truncated(register_env):
    task = register_env(ClassificationEnv, None, reward_offset=10.0, episode_length=1500)
    assert run_minimal_study(task=task, trials=1).champions.fresh_score[0] >= 15_000


def test_non_terminating_env_has_default_step_limit(register_env):
    task = register_env(ClassificationEnv, None)
    assert read_first_cell(task=task).settings["steps"] == 1000
    assert read_first_cell(task=task, steps=7).settings["steps"] == 7


@pytest.mark.parametrize(
    ("sample_observation", "message"),
    [
        (lambda env: np.array([np.nan]), "NaN or infinite"),
        (lambda env: np.random.default_rng().random(1), "two different episodes"),
    ],
)
def test_non_finite_or_nondeterministic_env_is_rejected(register_env, sample_observation, message):
    env_class = type("InvalidEnv", (ClassificationEnv,), {"sample_observation": sample_observation, "label": 0})
    with pytest.raises(brinkbot.InputError, match=message):
        run_minimal_study(task=register_env(env_class))


def test_nan_observation_after_probe_fails_run(register_env):
    def reset(env, *, seed=None, options=None):
        env.values = (1.0, 4.0) if seed < 100 else (np.nan, np.nan)  # The probe uses only small seeds.
        return ClassificationEnv.reset(env, seed=seed)

    with pytest.raises(brinkbot.RunError, match="NaN or infinite"):
        run_minimal_study(task=register_env(type("DelayedNanEnv", (ClassificationEnv,), {"reset": reset})))


class LinearRewardEnv(gym.Env):
    """A one-step environment whose reward is the alternating sum of the action, times a gain read from "gains.txt"."""

    observation_space = spaces.Discrete(2)
    open_instances = set()  # noqa: RUF012

    def __init__(self, action_size, scale=1.0):
        self.action_space = spaces.Box(-1, 1, (action_size,))
        self.weights = scale * (-1) ** np.arange(action_size)
        self.open_instances.add(self)

    def reset(self, *, seed=None, options=None):
        self.gain = float(Path("gains.txt").read_text().split()[seed > 100])  # The probe uses only the first gain.
        return 0, {}

    def step(self, action):
        return 0, self.gain * float(self.weights @ action), True, False, {}

    def close(self):
        self.open_instances.discard(self)


@pytest.mark.parametrize("action_size", [2, 7])
def test_floor_score_is_best_constant_action_and_envs_are_closed(register_env, action_size):
    Path("gains.txt").write_text("1 1")
    results = run_minimal_study(task=register_env(LinearRewardEnv, action_size=action_size))
    assert results.champions.floor_score[0] == action_size
    assert not LinearRewardEnv.open_instances


@pytest.mark.parametrize("modified_input", ["argument", "file"])
def test_resume_rejects_modified_env(register_env, modified_input):
    Path("gains.txt").write_text("1 1")
    task = register_env(LinearRewardEnv, action_size=1)
    run_minimal_study("out", task=task)
    assert len(run_minimal_study("out", task=task, replicates=2).champions) == 2
    if modified_input == "argument":
        register_env(LinearRewardEnv, action_size=1, scale=2.0)
    else:
        Path("gains.txt").write_text("1 70")
    with pytest.raises(brinkbot.InputError, match="gym:Custom that has changed"):
        run_minimal_study("out", task=task, replicates=3)


BUILT_IN_ENV_IDS = [
    spec.id
    for spec in gym.registry.values()
    if any(f".{package}." in str(spec.entry_point) for package in ("classic_control", "toy_text"))
]


@pytest.mark.filterwarnings("ignore:.*out of date")
@pytest.mark.parametrize("env_id", BUILT_IN_ENV_IDS)
def test_built_in_env_runs_with_every_controller_type(env_id):
    for cell in brinkbot.read_study({"task": f"gym:{env_id}", "controller": CONTROLLERS, "trials": 1}).cells:
        assert np.isfinite(
            evaluate_controllers(cell, cell.components.controller_factory.create(0, 0, [0]), 0).scores
        ).all()


def test_discrete_observations_use_one_hot_or_binary_encoding():
    blackjack = brinkbot.ControllerView(gym.make("Blackjack-v1"))
    assert blackjack.channels.describe_interface() == "45 binary inputs and 1 binary outputs"
    frozen_lake = brinkbot.ControllerView(gym.make("FrozenLake8x8-v1"))
    assert frozen_lake.flatten(37).tolist() == [1, 0, 1, 0, 0, 1]


NESTED_SPACE = spaces.Tuple(
    [spaces.Discrete(4, start=2), spaces.Dict(b=spaces.Box(0, 1, (2, 2)), a=spaces.MultiBinary(3))]
)


@pytest.mark.parametrize("space", [*LEAF_SPACES, NESTED_SPACE], ids=str)
def test_flatten_matches_gymnasium_and_returns_copy(space):
    env = ActionRecordingEnv(space)
    env.action_space = spaces.Discrete(2)
    view = pickle.loads(pickle.dumps(brinkbot.ControllerView(env)))
    space.seed(0)
    for _ in range(20):
        observation = space.sample()
        view.flatten(observation)[:] = 7
        assert view.flatten(observation).tolist() == spaces.flatten(space, observation).tolist()


@pytest.mark.parametrize(
    ("space", "outputs", "expected_action"),
    [
        (spaces.Box(-2, 6, (3,)), [0.5, -9, 9], [4, -2, 6]),
        (spaces.Box(0, 3, (2,), np.uint8), [-0.6, 0.1], [1, 2]),
        (spaces.MultiDiscrete([3, 5], start=[1, -1]), [1, 1, 0, 0, 1], [1, 3]),
    ],
)
def test_step_decodes_outputs_and_validates_their_count(space, outputs, expected_action):
    view = brinkbot.ControllerView(ActionRecordingEnv(space))
    view.step(outputs)
    assert view.env.actions[0].tolist() == expected_action
    with pytest.raises(brinkbot.InputError, match=f"should be {len(outputs)} numbers"):
        view.step(outputs[1:])


@pytest.mark.slow
def test_cartpole_example_reaches_mean_episode_length_of_150():
    """The champion must reach 150 steps. A random initial controller's mean episode length is about 10 steps."""
    assert runpy.run_path(str(EXAMPLES / "cartpole.py"), run_name="__main__")["steps"] / 100 >= 150

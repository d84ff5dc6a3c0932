"""Tests of user-defined tasks: isolated state, seeded randomness, and errors for methods that would be ignored."""

import copy
import random
from pathlib import Path
from typing import NamedTuple

import gymnasium as gym
import numba
import numpy as np
import pytest

import brinkbot
from brinkbot.envs.episodic.user_rules import MAX_WRITEABLE_BYTES
from brinkbot.envs.task_state import TaskState

pytestmark = pytest.mark.usefixtures("in_process")
STEPS = 4
SHARED_STOCK = np.array([6.0, 0.0])
STUDY = {"controller": "neural-network", "robots": 1, "steps": STEPS, "replicates": 2}


class ItemInventory(NamedTuple):
    stock: np.ndarray
    reward: float = 1.0  # A field with the name of a protocol method


class HarvestTask(NamedTuple):
    """A task that consumes one item of `store.stock` per step, until the count is 0."""

    store: ItemInventory
    random: float
    layout: np.ndarray
    sensors: int = 1

    def observe(self, robot):
        self.layout[2] = brinkbot.uniform(robot.stream)
        return 0

    def consume_item(self):
        is_available = self.store.stock[0] > 0
        self.store.stock[0] -= is_available
        return self.store.reward * np.float64(is_available)

    def reward(self, robot):
        return self.consume_item(), 0.0

    def measure(self, robots, values):
        values[0, 0], values[0, 1], values[0, 2] = self.random, self.layout[0], self.layout[2]

    def reference(self, memory, inputs, outputs):
        outputs[0] = outputs[1] = self.random > 0.5


def store(arena, robots, settings):
    """Create a random `HarvestTask`. This function's name deliberately collides with the field `HarvestTask.store`."""
    return HarvestTask(ItemInventory(SHARED_STOCK), random.random(), np.random.random(3))  # noqa: NPY002


def create_fixed_harvest(arena, robots, settings):
    return HarvestTask(ItemInventory(SHARED_STOCK), 0.0, np.zeros(3))


FIXED_TASK, RANDOM_TASK = (
    brinkbot.FootbotTask(factory, sensors="proximity", measures=("scalar", "element", "draw"))
    for factory in (create_fixed_harvest, store)
)


def create_env(task, **settings):
    return gym.make("brinkbot/Foraging-v0", task=task, physics="planar", steps=STEPS, **settings).unwrapped


def run_episode(env, **reset_arguments):
    env.reset(**reset_arguments)
    return [env.step(np.zeros(env.action_space.shape)) for _ in range(STEPS)][-1][-1]


def run_study(task, out=None, **settings):
    return brinkbot.run(STUDY | {"task": task} | settings, out=out, workers=1, progress=False)


@pytest.mark.parametrize("task", [FIXED_TASK, RANDOM_TASK])
def test_candidates_and_resets_start_from_the_initial_state(task):
    problem = brinkbot.Problem(STUDY | {"task": task}, workers=1)
    parameters = np.random.default_rng(0).normal(size=(3, problem.size))
    for seed in (0, 0, 1):
        assert problem.evaluate(parameters, seed=seed)["score"].tolist() == [STEPS] * 3
    env = create_env(task)
    options = [{}, {"keep_poses": True}, {"poses": [1.0, 1.0, 0.0]}, {}]
    assert [run_episode(env, options=option)["score"] for option in options] == [4, 2, 4, 4]
    env = copy.deepcopy(env)
    assert [run_episode(env, options=option)["score"] for option in options] == [4, 2, 4, 4]
    assert SHARED_STOCK[0] == 6


class ConstantRewardTask(NamedTuple):
    table: np.ndarray

    def reward(self, robot):
        return self.table[0], 0.0


def create_read_only_task(arena, robots, settings):
    table = np.array([7.0])
    table.flags.writeable = False
    return ConstantRewardTask(table)


def test_deep_copy_of_env_keeps_read_only_arrays_of_task():
    env = create_env(brinkbot.FootbotTask(create_read_only_task, sensors="proximity"))
    assert run_episode(env)["score"] == 7 * STEPS
    assert run_episode(copy.deepcopy(env))["score"] == 7 * STEPS


@pytest.mark.parametrize("task", [FIXED_TASK, RANDOM_TASK])
def test_vector_envs_match_single_envs(task):
    envs = gym.make_vec("brinkbot/Foraging-v0", 2, task=task, steps=STEPS)
    for seed in (5, 8):
        info = run_episode(envs, seed=seed)
        for index in range(2):
            expected = run_episode(create_env(task), seed=seed + index)
            assert all(info[name][index] == expected[name] for name in ("score", *task.measures))


def test_task_factory_and_rng_state_depend_on_episode_seed():
    env = create_env(RANDOM_TASK)
    problem = brinkbot.Problem(STUDY | {"task": RANDOM_TASK}, workers=1)
    first, second, repeated = (run_episode(env, seed=seed) for seed in (1, 2, 1))
    evaluation = problem.evaluate(np.zeros((1, problem.size)), seed=1)
    for name in RANDOM_TASK.measures:
        assert first[name] == repeated[name] == evaluation[name][0] != second[name]


def test_task_rng_state_is_independent_of_sensor_settings():
    settings = [{}, {"noise": False}, {"random_sensors": 3}]
    assert len({run_episode(create_env(FIXED_TASK, **setting), seed=0)["draw"] for setting in settings}) == 1


def test_reference_policy_uses_task_of_latest_episode_batch():
    runtime = brinkbot.read_study(STUDY | {"task": RANDOM_TASK}).cells[0].components.task.create_runtime()
    for seed in (1, 2):
        runtime.create_episode_batch(seed)
        assert runtime.world.simulation.phases.reset[0].context.task.random == runtime.get_policy().policy.random


def test_state_persists_within_a_replicate_but_not_between_test_epochs():
    settings = {"fresh_epochs": 3, "changes": [{"epoch": 2, "speed": 0.1}]}
    results = run_study(RANDOM_TASK, epochs=3, **settings)
    assert results.scores["score"].tolist() == [4, 2, 0] * 2
    assert results.champions["fresh_score"].tolist() == [4, 4]
    assert results.champions["scalar"].nunique() == 2


def test_a_checkpoint_restores_a_random_task():
    cell = brinkbot.read_study(STUDY | {"task": RANDOM_TASK, "epochs": 3}).cells[0]
    original, resumed = cell.create_replicate(0), cell.create_replicate(0)
    original.advance()
    resumed.load_state_dict(original.get_state_dict())
    for replicate in (original, resumed):
        replicate.advance()
    np.testing.assert_equal(resumed.get_state_dict(), original.get_state_dict())
    assert len({replicate.search.task.world.task.random for replicate in (original, resumed)}) == 1


def test_task_state_preserves_overlapping_and_strided_arrays():
    grid = np.arange(12.0).reshape(3, 4)
    source = (grid[::-1, 1], (np.ones(3, np.int8), grid), np.asfortranarray(grid), np.zeros(0))
    state = TaskState(source)
    column, (_, copied_grid), *_ = task = state.bind_task()
    np.testing.assert_equal(task, source)
    column[0] = -1
    assert (copied_grid[2, 1], grid[2, 1]) == (-1, 9)
    np.testing.assert_equal(state.bind_task(state.initial), source)


class CountdownRules(NamedTuple):
    store: ItemInventory
    table: np.ndarray
    inputs: int = 1
    outputs: int = 1

    def set_up(self, trial, seed):
        pass

    def sense(self, trial, inputs):
        inputs[0] = self.table[-1]

    def respond(self, trial, outputs):
        self.store.stock[0] -= 1
        return self.store.stock[0]


def create_countdown(stock):
    rules = CountdownRules(ItemInventory(stock), np.ones(MAX_WRITEABLE_BYTES))
    return brinkbot.TrialTask(rules, state=[], steps=STEPS, trials=3)


def test_rules_arrays_are_copied_per_episode():
    task = create_countdown(SHARED_STOCK)
    expected = 5 + 4 + 3 + 2
    problem = brinkbot.Problem({"task": task, "controller": "neural-network"}, workers=1)
    parameters = np.random.default_rng(0).normal(size=(2, problem.size))
    for seed in (0, 1):
        assert problem.evaluate(parameters, seed=seed)["score"].tolist() == [expected] * 2
    envs = gym.make_vec("brinkbot/Maze-v0", 2, task=task)
    for env in (envs, envs, copy.deepcopy(envs)):
        assert run_episode(env)["score"].tolist() == [expected] * 2
    assert SHARED_STOCK[0] == 6


def test_writing_to_a_large_array_of_the_rules_is_an_error():
    env = brinkbot.TrialEnv(create_countdown(np.ones(MAX_WRITEABLE_BYTES)))
    with pytest.raises(brinkbot.InputError, match=r"line \d+ can't be compiled: .*read-only.*`state`"):
        run_episode(env)


def write_task_file(member):
    header = "from typing import NamedTuple\nimport brinkbot\nclass Rules(NamedTuple):\n    total: int = 0\n"
    footer = (
        "    def reward(self, robot): return 0.0, 0.0\nTASK = brinkbot.FootbotTask(lambda *_: Rules(), sensors='light')"
    )
    Path("lab.py").write_text(f"{header}    {member}\n{footer}")
    return "lab.py:TASK"


@pytest.mark.parametrize(
    ("member", "message"),
    [
        ("def swarm_reward(self, robots, rewards): pass", "line 5: 'swarm_reward' is never called"),
        ("def rewards(self, robot): pass", "line 5: 'rewards' is never called"),
        ("def on_begin(self, robot, placed): pass", "line 5: 'on_begin' is never called"),
        ("def Observe(self, robot): return 0", "line 5: .* should be named 'observe'"),
        ("def reset(self): pass", "line 5: 'reset' is never called"),
        ("begin: float = 0.0", "'begin' is reserved"),
        ("def reward_swarm(self, robots, rewards): return 1.0", "line 5: reward_swarm should return nothing"),
        ("def begin(self, robot, placed): self.total += 1", r"line 5 can't be compiled: .*self.total\[0\]"),
    ],
)
def test_an_invalid_member_is_reported_before_any_output(member, message):
    with pytest.raises(brinkbot.InputError, match=message):
        run_study(write_task_file(member), "output")
    assert not Path("output").exists()


def test_a_helper_that_python_code_calls_is_accepted():
    task = write_task_file("def describe(self): return 'rules'")
    Path("lab.py").write_text(Path("lab.py").read_text() + "\nTITLE = Rules().describe()")
    assert brinkbot.read_study({"task": task}).cells


def test_a_task_that_a_late_change_introduces_is_compiled_before_any_output():
    task = write_task_file("def begin(self, robot, placed): self.total += 1")
    with pytest.raises(brinkbot.InputError, match="line 5"):
        run_study("phototaxis", "output", epochs=9, changes=[{"epoch": 8, "task": task}])
    assert not Path("output").exists()


@pytest.mark.parametrize(("slow_wheels", "expected"), [(0, 1), (1, (1 - 0.5**0.5) * 0.75), (2, 0.5)])
def test_movement_reward_uses_effective_speed_of_slow_wheel(slow_wheels, expected):
    env = create_env("obstacle-avoidance", arena="room", noise=False, slow_wheels=slow_wheels)
    env.reset(seed=0, options={"poses": [0.0, 0.0, 0.0]})
    assert env.step([1, 1])[1] == pytest.approx(100 / STEPS * expected)


@pytest.mark.parametrize("env_id", ["brinkbot/Foraging-v0", "brinkbot/Maze-v0"])
@pytest.mark.parametrize("seed", [3, [3, 9], np.array([3, 9])])
def test_vector_envs_seed_np_random(env_id, seed):
    envs = gym.make_vec(env_id, 2)
    envs.reset(seed=seed)
    assert (envs.np_random_seed, envs.np_random.random()) == (3, np.random.default_rng(3).random())


def test_unrelated_numba_code_is_unaffected():
    assert numba.njit(lambda value: 2 * value.reward)(ItemInventory(SHARED_STOCK)) == 2
    assert not numba.njit(lambda value: hasattr(value, "measure"))(ItemInventory(SHARED_STOCK))

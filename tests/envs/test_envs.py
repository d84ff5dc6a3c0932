"""The foot-bot environments' conformance to the Gymnasium and PettingZoo APIs."""

import copy
import gc
import pickle
import resource
import runpy
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence
from pettingzoo.test import parallel_api_test

import brinkbot
from brinkbot.envs.registration import get_env_id
from brinkbot.envs.swarm.tasks import SWARM_TASKS

from support.helpers import EXAMPLES, PHYSICS, needs_pybullet

FORAGING = "brinkbot/Foraging-v0"
SPACE_SETTINGS = [{}, {"observation": "raw", "action": "continuous"}]
SWARM_SETTINGS = {"robots": 4, "observation": "raw", "action": "reversible", "steps": 30, "packet_loss": 0.2}
parametrize_physics = pytest.mark.parametrize("physics", PHYSICS)


def run_random_steps(env, seed, steps=800):
    """Reset `env` with `seed` and take `steps` random actions. Return the results of all calls."""
    env.action_space.seed(seed)
    return [env.reset(seed=seed)] + [env.step(env.action_space.sample()) for _ in range(steps)]


@needs_pybullet
@parametrize_physics
@pytest.mark.parametrize(
    ("task", "settings"),
    [*((task, {}) for task in SWARM_TASKS), ("foraging", SPACE_SETTINGS[1]), ("homing", SWARM_SETTINGS)],
)
def test_env_passes_gymnasium_checker(task, settings, physics, monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    check_env(gym.make(get_env_id(task), physics=physics, **settings).unwrapped)


@parametrize_physics
@pytest.mark.parametrize("settings", SPACE_SETTINGS)
def test_parallel_env_passes_pettingzoo_api_test(settings, physics):
    env = brinkbot.parallel_env("foraging", robots=3, physics=physics, **settings)
    parallel_api_test(env, num_cycles=801)
    assert all(observation in env.observation_space(agent) for agent, observation in env.reset()[0].items())
    assert env.state() in env.state_space
    assert env.state()[:-1].reshape(3, -1)[:, 0] == pytest.approx(env.world.robots["x"])


@parametrize_physics
def test_seeded_episode_is_identical_in_new_reused_and_concurrent_envs(physics):
    first, second = (gym.make(FORAGING, physics=physics, observation="raw") for _ in range(2))
    expected = run_random_steps(first, seed=1)
    assert [step[3] for step in expected[1:]] == [False] * 799 + [True]
    assert sum(step[1] for step in expected[1:]) == expected[-1][4]["score"]
    assert not data_equivalence(run_random_steps(second, seed=2), expected)
    first.close()
    third = gym.make(FORAGING, physics=physics, observation="raw")
    third.reset()
    first.close()
    for env in (second, third):
        assert data_equivalence(run_random_steps(env, seed=1), expected, exact=True)


@needs_pybullet
@pytest.mark.slow
def test_reset_does_not_leak_memory():
    def get_resident_bytes():
        return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()

    env = gym.make(FORAGING)
    resident_sizes = []
    for reset_count in (50, 350, 350, 350):
        for _ in range(reset_count):
            env.reset()
        gc.collect()
        resident_sizes.append(get_resident_bytes())
    assert min(np.diff(resident_sizes)) < 1e6  # A leak grows every sample, and allocator overhead only some samples.


@pytest.mark.parametrize(
    ("task", "settings"),
    [("two-regions", {}), ("foraging", SPACE_SETTINGS[1]), ("foraging", SWARM_SETTINGS | {"robots": 30})],
)
def test_vector_env_matches_sync_vector_env_across_episodes(task, settings):
    vector_env = gym.make_vec(get_env_id(task), 3, **settings)
    sync_env = gym.make_vec(get_env_id(task), 3, vectorization_mode="sync", physics="planar", **settings)
    assert vector_env.observation_space == sync_env.observation_space
    assert data_equivalence(
        run_random_steps(vector_env, 5, steps=850), run_random_steps(sync_env, 5, steps=850), exact=True
    )


def test_single_robot_vector_envs_do_not_interact():
    walls = [
        {"center": [x, y], "size": [0.9, 0.1], "rotation": 300 * x}
        for x, y in [(0.3, 0), (-0.3, 0), (0, 0.3), (0, -0.3)]
    ]
    arena = brinkbot.Arena(start={"x": [-0.2, 0.2], "y": [-0.2, 0.2]}, boxes=walls, lamps=[{"position": [0, 0, 0.2]}])
    settings = {"arena": arena, "sensors": "proximity+light+neighbors", "observation": "raw", "action": "continuous"}
    settings |= {"speed": 0.5, "random_sensors": 3, "wheel_noise": 0.1, "steps": 150}
    vector_env = gym.make_vec(get_env_id("aggregation"), 21, **settings)
    sync_env = gym.make_vec(get_env_id("aggregation"), 21, vectorization_mode="sync", physics="planar", **settings)
    assert data_equivalence(
        run_random_steps(vector_env, 5, steps=160), run_random_steps(sync_env, 5, steps=160), exact=True
    )


@parametrize_physics
@pytest.mark.parametrize(("limit", "steps", "expected_length"), [(-1, 5, 5), (3, 5, 3), (None, 810, 810)])
def test_vector_env_truncates_at_smaller_step_limit(limit, steps, expected_length, physics):
    envs = gym.make_vec(get_env_id("two-regions"), 1, physics=physics, max_episode_steps=limit, steps=steps)
    assert [step[3][0] for step in run_random_steps(envs, 0, expected_length)[1:]] == [False] * (
        expected_length - 1
    ) + [True]


@pytest.mark.parametrize("copy_env", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
@pytest.mark.parametrize("physics", [*PHYSICS, "vector"])
def test_copied_env_continues_like_original(physics, copy_env):
    settings = {"robots": 30, "observation": "raw", "action": "reversible", "render_mode": "rgb_array"}
    env = (
        gym.make_vec(FORAGING, 2, **settings)
        if physics == "vector"
        else gym.make(FORAGING, physics=physics, **settings)
    )
    env.reset(seed=0)
    forward_action = np.ones(env.action_space.shape)
    for _ in range(20):
        env.step(forward_action)
    env.render()
    duplicate = copy_env(env)
    if physics == "pybullet":
        assert duplicate.step(-forward_action)[4]["pose"][:, :2] == pytest.approx(
            env.step(-forward_action)[4]["pose"][:, :2], abs=0.005
        )
    else:
        assert data_equivalence(
            *([instance.step(forward_action) for _ in range(20)] for instance in (duplicate, env)), exact=True
        )
        assert np.array_equal(duplicate.render(), env.render())


@needs_pybullet
def test_make_vec_preserves_pybullet_physics():
    envs = gym.make_vec(FORAGING, 2, physics="pybullet")
    assert [world.settings.physics for world in envs.get_attr("world")] == ["pybullet"] * 2


@parametrize_physics
@pytest.mark.parametrize(
    ("task", "settings"),
    [
        ("obstacle-avoidance", {}),
        ("two-regions", {"sectors": 24, "stuck_sensors": 3, "slow_wheels": 1, "wheel_noise": 0.1, "steps": 200}),
        ("foraging", {"observation": "raw", "action": "continuous", "levels": 2, "steps": 200}),
        ("aggregation", SWARM_SETTINGS | {"controller": "neural-network", "mechanism": "mutation"}),
    ],
)
def test_env_loop_reproduces_study_scores(task, settings, physics):
    study = {"task": task, "physics": physics, "mechanism": "hybrid", "bias": 0.3, "robots": 2, "epochs": 5}
    results = brinkbot.run(study | settings | {"replicates": 1, "fresh_epochs": 1}, progress=False)
    cell = results.cell(0)
    env = cell.make_env()
    learners = cell.learners(0)
    scores = []
    observations, _ = env.reset(seed=results.champions.replicate_seed[0])
    for _ in range(5):
        while env.agents:
            actions = {
                agent: controller.act(observations[agent])
                for agent, (controller, _) in zip(env.agents, learners, strict=True)
            }
            observations, *_, infos = env.step(actions)
        scores.append([info["score"] for info in infos.values()])
        learners = pickle.loads(pickle.dumps(learners))
        for (_, adapter), score in zip(learners, scores[-1], strict=True):
            adapter.adapt(score)
        observations, _ = env.reset(options={"keep_poses": True})
    assert np.any(scores)
    assert np.ravel(scores, "F").tolist() == results.scores.score.tolist()


@parametrize_physics
def test_reset_options_set_and_keep_poses(physics):
    env = gym.make("brinkbot/ObstacleAvoidance-v0", physics=physics, observation="raw", noise=False)
    observation, info = env.reset(options={"poses": [[1.3, 0, np.radians(-97.5)]]})
    assert info["pose"] == pytest.approx([1.3, 0, np.radians(-97.5)])
    assert observation["proximity"].argmax() == 6
    assert observation["bits"].tolist() == [0, 1, 1, 0, 0, 0, 0, 0]
    pose = env.step([1, 1])[4]["pose"]
    assert env.reset(options={"keep_poses": True})[1]["pose"] == pytest.approx(pose)
    assert env.reset()[1]["pose"] != pytest.approx(pose)


@pytest.mark.parametrize("settings", SPACE_SETTINGS)
@pytest.mark.parametrize("action", [[1, 1], [[1, 1, 1]], 1, [1, np.nan, 0], [2, 0, 0], [-0.5, 0, 0], "go", None])
def test_invalid_action_raises_without_changing_state(action, settings):
    env, duplicate = (gym.make(FORAGING, physics="planar", **settings).unwrapped for _ in range(2))
    env.reset(seed=0)
    duplicate.reset(seed=0)
    with pytest.raises(ValueError, match="action"):
        env.step(action)
    assert data_equivalence(env.step([1, 0, 1]), duplicate.step([1, 0, 1]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"poses": [[0, 0, 0]]}, "inside an obstacle"),
        ({"poses": [[0, 1]]}, "rows of"),
        ({"poses": [[0, np.nan, 0]]}, "finite"),
        ({"keep_pose": True}, "did you mean 'keep_poses'"),
    ],
)
def test_invalid_reset_options_raise(options, message):
    with pytest.raises(ValueError, match=message):
        gym.make(FORAGING, physics="planar").reset(options=options)


@pytest.mark.parametrize("create_env", [gym.make, gym.make_vec])
def test_misspelled_setting_suggests_only_settings_of_task(create_env):
    with pytest.raises(brinkbot.InputError, match="'regoin' is not a setting; did you mean 'region'"):
        create_env(get_env_id("two-regions"), regoin="start")
    with pytest.raises(brinkbot.InputError, match=r"'regoin' is not a setting.*carrying_input") as error_info:
        create_env(FORAGING, regoin="start")
    assert "region" not in str(error_info.value)
    assert "saturation" not in str(error_info.value)


def test_step_requires_reset_and_action_for_every_agent():
    parallel_env = brinkbot.parallel_env("foraging", physics="planar")
    for env in (gym.make(FORAGING, physics="planar").unwrapped, gym.make_vec(FORAGING, 1), parallel_env):
        with pytest.raises(gym.error.ResetNeeded):
            env.step([[1, 1, 1]])
    parallel_env.reset()
    with pytest.raises(ValueError, match="robot_0 to robot_9"):
        parallel_env.step({"robot_0": [1, 1, 1]})


def test_planar_env_works_without_explicit_import_or_pybullet():
    script = (
        "import sys, gymnasium as gym; sys.modules['pybullet'] = None\n"
        f"gym.make('brinkbot:{FORAGING}', physics='planar').reset(); print('planar'); gym.make('{FORAGING}')"
    )
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert process.stdout == "planar\n"
    assert "PyBullet isn't installed" in process.stderr


@pytest.mark.slow
def test_online_adaptation_example_reaches_minimum_score():
    assert runpy.run_path(str(EXAMPLES / "adapt_online.py"))["adapter"].best_score > 30

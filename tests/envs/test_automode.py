"""AutoMoDe's missions and the e-puck's reference models."""

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

import brinkbot
from brinkbot.envs.swarm.tasks import SWARM_TASKS
from brinkbot.robots.state import get_poses

from support.helpers import DATA, PHYSICS, read_first_cell
from support.worlds import begin_epoch, create_world, step_world

REFERENCE_SCORES = pd.read_csv(DATA / "automode-scores.csv")
NOMINAL_DIRECTIONS = np.exp(1j * np.radians([17, 50, 90, 150, 210, 270, 310, 343]))
STOP = brinkbot.StateMachine.from_automode("--nstates 1 --s0 1")
EPUCK = {"robot_model": "e-puck", "controller": "neural-network"}


def create_problem(mission, **settings):
    return brinkbot.Problem({"task": f"automode-{mission}", "controller": "state-machine"} | settings, workers=1)


def project(vectors):
    """Return the positive parts of the complex `vectors` along the four diagonals."""
    return (vectors[:, None] / np.exp(1j * np.radians([45, 135, 225, 315]))).real.clip(0)


@pytest.mark.parametrize("mission", REFERENCE_SCORES["mission"].unique())
def test_scores_agree_with_argos(mission):
    rows, problem = REFERENCE_SCORES.query("mission == @mission"), create_problem(mission)
    machines = list(map(brinkbot.StateMachine.from_automode, rows["fsm"]))
    scores = np.array([problem.evaluate(machines, seed)["score"] for seed in range(12)])
    errors = np.sqrt(scores.var(axis=0, ddof=1) / len(scores) + rows["score_sd"] ** 2 / rows["run_count"])
    assert (abs(scores.mean(axis=0) - rows["score_mean"]) < 4 * errors).all()


@pytest.mark.parametrize(("observation", "robots"), [("rm1.1", 20), ("rm1.2", 20), ("rm1.2", 70)])
def test_reference_model_matches_naive_implementation(observation, robots):
    world = create_world("automode-shelter", observation=observation, robots=robots, packet_loss=0.5, random_sensors=1)
    world.reset_episode(0)
    inputs, rng, ground_history, vector_history, colors = begin_epoch(world), np.random.default_rng(0), [], [], set()
    for _ in range(40):
        sensed, (x, y, heading) = world.simulation.state.sensed_robots[0], get_poses(world.robots).T
        offsets = ((x + 1j * y)[None] - (x + 1j * y)[:, None]) / np.exp(1j * heading)[:, None] + np.eye(robots)
        is_received = world.hearing()
        weights = 1 / (1 + (100 * abs(offsets) - 7).clip(0))
        vector_history.append((is_received * weights * offsets / abs(offsets)).sum(axis=1))
        ground_history.append(sensed["ground"].copy())
        vector, samples = sum(vector_history[-11:]), np.hstack(ground_history[-5:])
        if observation == "rm1.1":
            rings = [sensed["proximity"], sensed["light"]]
            vector = np.exp(1j * np.angle(vector)) * np.tanh(abs(vector) / 2)
        else:
            proximity, light = sensed["proximity"] @ NOMINAL_DIRECTIONS, sensed["light"] @ NOMINAL_DIRECTIONS
            is_bright = sensed["light"].max(axis=1) > 0.2
            rings = [project(proximity / abs(proximity).clip(1)), project(is_bright * np.exp(1j * np.angle(light)))]
        rings, floors = np.hstack(rings), inputs[:, 2 * rings[0].shape[1] : -6]
        assert inputs[:, : rings.shape[1]] == pytest.approx(rings, abs=1e-4)
        assert (((samples < 0.03).sum(axis=1) > 10) == (floors == 0).T).all()
        assert (((samples > 0.85).sum(axis=1) > 10) == (floors == 1).T).all()
        expected = np.column_stack([np.tanh(is_received.sum(axis=1) / 2), project(vector), np.ones(robots)])
        assert inputs[:, -6:] == pytest.approx(expected, abs=1e-3)
        colors.update(np.where(floors % 1, 0.5, floors).flat)
        inputs = step_world(world, rng.uniform(0, 1, (robots, 2)))
    assert colors >= {0, 0.5}
    assert inputs.shape[1] == {"rm1.1": 25, "rm1.2": 15}[observation]


def test_grey_inputs_have_the_measured_distribution():
    env = gym.make_vec("brinkbot/AutomodeXor-v0", 200, observation="rm1.1")
    greys = env.reset(seed=0)[0][..., 16:19].reshape(-1, 3)
    expected = [[0.24, 0.22, 0.25], [0.37, 0.34, 0.38], [0.46, 0.38, 0.44]]
    assert np.quantile(greys, [0.1, 0.5, 0.7], axis=0) == pytest.approx(np.array(expected), abs=0.025)


@pytest.mark.parametrize("mission", ["foraging", "shelter"])
def test_skipping_unread_sensors_changes_no_score(mission):
    problem = create_problem(mission, steps=150, wheel_noise=0.2)
    machines = list(map(brinkbot.StateMachine.from_automode, REFERENCE_SCORES["fsm"][::3]))
    final_xs = problem.evaluate(machines, seed=1)["final_x"]
    for machine, final_x in zip(machines, final_xs, strict=True):
        longer = create_problem(mission, steps=151, wheel_noise=0.2).replay(machine, seed=1)  # Computes all inputs
        assert longer.query("step == 150")["x"].mean() == pytest.approx(final_x, abs=1e-12)


def test_stationary_robots_score_their_initial_positions():
    for mission, score_positions in {
        "aac": lambda z: 10 * (abs(z - 0.6j) < 0.3).sum(),
        "xor": lambda z: 10 * max((abs(z - 0.5) < 0.3).sum(), (abs(z + 0.5) < 0.3).sum()),
        "homing": lambda z: (abs(z + 0.7j) < 0.3).mean(),
    }.items():
        problem = create_problem(mission, steps=10, robots=60)
        start = problem.replay(STOP).query("step == 0")
        positions = start["x"] + 1j * start["y"]
        assert abs(positions).max() <= 1.2
        assert (positions.to_numpy().imag.min() >= 0.6) == (mission == "homing")
        assert problem.evaluate(STOP)["score"][0] == pytest.approx(score_positions(positions))


@pytest.mark.parametrize(
    ("poses", "expected"),
    [
        ([(0, 0.05, -np.pi / 2), (0.1, 0.05, -np.pi / 2), (-0.1, -0.05, np.pi / 2)], 1),
        ([(0, -0.05, np.pi / 2), (0.1, -0.05, np.pi / 2), (0.6, 0.05, -np.pi / 2)], 0),
    ],
)
@pytest.mark.parametrize("physics", PHYSICS)
def test_gate_counts_net_crossings_but_no_less_than_zero(poses, expected, physics):
    env = gym.make("brinkbot/AutomodeGate-v0", robots=3, steps=10, physics=physics)
    env.reset(seed=0, options={"poses": poses})
    assert sum(env.step(np.ones((3, 2)))[1] for _ in range(10)) == pytest.approx(expected)


def test_task_defaults_apply_in_every_interface_unless_overridden():
    assert gym.make("brinkbot/AutomodeAac-v0", physics="planar").observation_space.shape == (20, 15)
    overrides = {"robots": 10, "robot_model": "foot-bot", "observation": "raw", "steps": 5}
    study = {"kind": "evolution", "task": "automode-aac", "controller": "neural-network", "founders": 2}
    study |= {"population": 2, "generations": 1, "fresh_exams": 1, "replicates": 1}
    for name, settings, shape in (("default", {"steps": 5}, (20, 15)), ("overridden", overrides, (10, 60))):
        brinkbot.run(study | settings, out=name, workers=1)
        env = brinkbot.load(name).cell(0).make_env()
        assert (len(env.possible_agents), *env.observation_space("robot_0").shape) == shape


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"observation": "rm1.2"}, "observation = 'rm1.2': needs a robot_model with the e-puck's 8 proximity"),
        ({"task": "automode-xor", "action": "continuous"}, "command signed wheel speeds; set action = 'reversible'"),
        ({"task": "automode-gate", "arena": "room"}, "needs an arena with the zone 'gate'"),
        ({"task": brinkbot.FootbotTask(print, defaults={"robot": 2})}, "'robot' in `defaults` is not a task setting"),
    ],
)
def test_invalid_settings_are_rejected(settings, message):
    with pytest.raises(brinkbot.InputError, match=message):
        brinkbot.read_study(settings)


def test_reference_policy_thresholds_the_raw_readings_of_a_reference_model():
    task = read_first_cell("evolution", **EPUCK, task="obstacle-avoidance", observation="rm1.1").components.task
    assert task.create_runtime().get_policy().threshold == task.threshold


def test_sensors_that_a_user_task_lists_are_never_skipped():
    task = SWARM_TASKS["obstacle-avoidance"]._replace(sensors="proximity", reads="")
    interface = read_first_cell("evolution", **EPUCK, task=task, observation="rm1.2").components.task.create_interface()
    assert interface.find_unread_sensors(interface.compute_input_layout(), 0) & {"proximity", "light"} == {"light"}


@pytest.mark.parametrize(("light_noise", "expected"), [(None, {}), (0.3, {"light_noise": 0.3})])
def test_change_that_activates_the_default_light_noise_omits_it(light_noise, expected):
    cell = read_first_cell(task="foraging", noise=False, light_noise=light_noise, changes=[{"epoch": 3, "noise": True}])
    assert cell.settings["changes"] == [{"epoch": 3, "noise": True, "proximity_noise": 0.03} | expected]
    assert (cell.key == "29cdc18b8ee5e0d1") == (not expected)  # The key in release 0.2

"""Tests of evaluation, replay and ablation with `Problem`, against studies and stepped environments."""

import importlib.util
import runpy
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import brinkbot
from brinkbot import InputError, Problem, report

from support.helpers import EXAMPLES, extract_controller

CONTROLLER_SETTINGS = {
    "boolean-network": {"nodes": 40, "bias": 0.5},
    "markov-brain": {"gates": "deterministic+ann+gp"},
    "neural-network": {"hidden": 3, "recurrent": True},
}
PENDULUM = {"task": "inverted-pendulum", "controller": "neural-network", "hidden": 2}


def create_problem(task, controller_name, **settings):
    return Problem(
        {"task": task, "controller": controller_name, **CONTROLLER_SETTINGS[controller_name], **settings}, workers=1
    )


def create_initial_controllers(problem, count, seed=0):
    batch = problem.cell.components.controller_factory.create(seed, 0, range(count))
    return [extract_controller(batch, index) for index in range(count)]


def find_max_variance_controller(problem):
    """Return the controller whose outputs vary most on `problem`, among 12 random controllers."""
    return max(
        create_initial_controllers(problem, 12),
        key=lambda candidate: problem.replay(candidate)[["left", "right"]].std().sum(),
    )


def run_episode(problem, controller, seed, ablated_input=None):
    """Run `controller` in the environment of `problem` with `seed`. Return inputs, outputs and reward per step."""
    env = problem.cell.make_env()
    rows, done = [], False
    observation, _ = env.reset(seed=seed)
    controller.reset(seed)
    while not done:
        action = controller.act(np.where(np.arange(len(observation)) == ablated_input, 0, observation))
        next_observation, reward, terminated, truncated, _ = env.step(action)
        rows.append([*observation, *action, reward])
        observation = next_observation
        done = terminated or truncated
    return np.array(rows)


@pytest.mark.parametrize("controller_name", CONTROLLER_SETTINGS)
def test_problem_reproduces_study_scores_exactly(controller_name):
    settings = {
        "task": "berry-world",
        "controller": controller_name,
        **CONTROLLER_SETTINGS[controller_name],
        "population": 20,
        "founders": 20,
    }
    settings |= {"generations": 1}
    results = brinkbot.run(settings | {"kind": "evolution", "replicates": 2, "fresh_exams": 9}, workers=1)
    problem = Problem(results.cell(1), workers=2)
    assert problem.fresh(results.controller(1), replicate=1)["score"][0] == results.champions["fresh_score"][1]

    replicate = problem.cell.create_replicate(1)
    problem = Problem(settings)
    while replicate.search.step == 0:
        replicate.advance()
    candidates = problem.cell.components.method.ask(replicate.search)
    seed = problem.exam_seed("generation", 1, replicate=1)
    scores = problem.evaluate([extract_controller(candidates, index) for index in range(20)], seed)["score"]
    assert scores.max() == results.scores.query("replicate == 1 and generation == 1")["max_score"].item()


def test_fresh_reproduces_swarm_test_scores_and_measures():
    settings = {"task": "foraging", "nodes": 60, "flip_rate": 0.01, "blind_sensors": 3, "robots": 3, "epochs": 4}
    results = brinkbot.run(settings | {"replicates": 1, "fresh_epochs": 2}, workers=1)
    problem = Problem(results.cell(0))
    swarm = [results.controller(robot) for robot in range(3)]
    table = problem.fresh(swarm).rename(columns={"score": "fresh_score"})
    assert_frame_equal(table, results.champions[table.columns], check_exact=True)
    with pytest.raises(InputError, match="one for each of the 3 robots"):
        problem.fresh(swarm[:2])


@pytest.mark.parametrize("robot_count", [1, 3])
@pytest.mark.parametrize(
    "controller_settings",
    [{"nodes": 60, "bias": 0.5, "flip_rate": 0.01}, {"controller": "markov-brain", "gates": "probabilistic"}],
    ids=str,
)
def test_seed_reproduces_test_epoch_with_faults(controller_settings, robot_count):
    settings = {"robots": robot_count, "steps": 200, "epochs": 30, "fresh_epochs": 2, "replicates": 2}
    settings |= {"random_sensors": 6, "changes": [{"epoch": 3, "slow_wheels": 1}]}
    results = brinkbot.run(settings | controller_settings, workers=1)
    problem = Problem(results.cell(0))
    champions = results.champions.query("replicate == 1")
    swarm = list(map(results.controller, champions.index))
    expected = champions["fresh_score"].tolist()
    seeds = [problem.exam_seed("fresh", index, replicate=1) for index in range(2)]
    rewards = [problem.replay(swarm, seed).groupby("robot")["reward"].sum() for seed in seeds]
    assert any(expected)
    assert np.mean(rewards, axis=0).tolist() == pytest.approx(expected)
    if robot_count == 1:
        assert [np.mean([problem.evaluate(swarm, seed)["score"][0] for seed in seeds])] == expected
        assert [problem.transfer(swarm[0], [{"steps": 10}], replicate=1)["score"][0]] == expected


def test_seed_reproduces_each_group_of_split_generation():
    problem = Problem({"task": "block-catching", "trials": 20, "founders": 30, "population": 10}, workers=1)
    replicate = problem.cell.create_replicate(0)
    for generation in range(2):
        while replicate.search.step == generation:
            replicate.advance()
        candidates = replicate.search.members if generation else replicate.search.create(range(30))
        for index, expected in enumerate(replicate.search.scores):
            seed = problem.exam_seed("generation", generation, candidate=index)
            assert problem.evaluate(extract_controller(candidates, index), seed)["score"][0] == expected


def test_default_seed_of_split_generation_is_first_group_seed():
    problem = Problem({"task": "block-catching", "trials": 20}, workers=1)
    seeds = [problem.exam_seed("generation", 3, candidate=index) for index in range(0, 100, 25)]
    assert seeds == [problem.exam_seed("generation", 3) + group * 20 for group in range(4)]
    with pytest.raises(InputError, match="candidate = 100"):
        problem.exam_seed("generation", 3, candidate=100)


@pytest.mark.parametrize(
    ("settings", "purpose", "index", "message"),
    [
        ({"kind": "adaptation"}, "epoch", 3, "in an arena"),
        ({"kind": "adaptation"}, "generation", 3, "not known for kind = 'adaptation'"),
        ({}, "epoch", 3, "not known for kind = 'evolution'"),
        ({"changes": [{"generation": 4, "trials": 7}]}, "generation", 3, "generation 3 other task settings"),
        ({"kind": "adaptation", "task": "xor", "changes": [{"epoch": 4, "trials": 7}]}, "epoch", 2, "epoch 3 other"),
    ],
)
def test_irreproducible_evaluation_seed_is_rejected(settings, purpose, index, message):
    with pytest.raises(InputError, match=message):
        Problem(settings).exam_seed(purpose, index)


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_array_likes_are_converted_to_arrays():
    problem = Problem(PENDULUM | {"trials": 2, "fresh_exams": 2}, workers=1)
    rows = np.random.default_rng(0).normal(size=(problem.size, problem.size))
    frame = pd.DataFrame(rows).add_prefix("weight_")
    controllers = pd.Series(map(problem.controller, rows))
    for candidates in frame, frame.convert_dtypes(), np.matrix(rows), pd.Series(list(rows)), controllers:
        assert_frame_equal(problem.evaluate(candidates), problem.evaluate(rows), check_exact=True)
    assert_frame_equal(problem.fresh(frame), problem.fresh(rows))
    assert problem.controller(frame.iloc[3]).to_json() == controllers[3].to_json()
    assert_frame_equal(problem.knock_outs(frame.iloc[3]), problem.knock_outs(rows[3]))
    for candidate in frame.iloc[3], controllers[3:4]:
        assert_frame_equal(problem.replay(candidate), problem.replay(rows[3]))


@pytest.mark.parametrize("task", [{"task": "obstacle-avoidance", "robots": 3}, {"task": "gym:CartPole-v1"}])
def test_scores_are_independent_of_worker_count_and_candidate_format(task):
    settings = task | {"controller": "neural-network", "hidden": 2}
    serial, parallel = Problem(settings, workers=1), Problem(settings, workers=2)
    rows = np.random.default_rng(0).normal(size=(12, serial.size))
    global_rng_state = np.random.get_state()[1]  # noqa: NPY002
    table = serial.evaluate(rows, seed=5)
    assert table["score"].nunique() > 3
    assert (np.random.get_state()[1] == global_rng_state).all()  # noqa: NPY002
    assert_frame_equal(parallel.evaluate(list(rows), seed=5), table, check_exact=True)
    assert_frame_equal(serial.evaluate(map(serial.controller, rows), seed=5), table, check_exact=True)
    steps = serial.replay(rows[3], seed=5)
    assert steps["reward"].sum() / 3 == pytest.approx(table["score"][3])


def test_mixed_controller_types_are_reset_before_evaluation():
    controllers = [
        find_max_variance_controller(create_problem("maze", controller_name)) for controller_name in CONTROLLER_SETTINGS
    ]
    problem = Problem({"task": "maze", "trials": 1})
    expected = [run_episode(problem, candidate, 7)[:, -1].sum() for candidate in controllers]
    assert problem.evaluate(controllers * 2, seed=7)["score"].tolist() == pytest.approx(expected * 2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda problem: problem.evaluate([[0.0] * 13, [0.0] * 12]), r"candidate 1 has the shape \(12,\).* 13 numbers"),
        (lambda problem: problem.evaluate(np.zeros(13)), r"a single row as \[row\]"),
        (lambda problem: problem.evaluate([[0] * 13, [0, np.nan] + [0] * 11]), "candidate 1 has nan as parameter 1"),
        (lambda problem: problem.controller([1e300] * 13), "should be finite"),
        (lambda problem: problem.evaluate([[1e9] * 13]), "within ±1,000,000"),
        (lambda problem: problem.evaluate("best.json"), "should be rows of 13 numbers"),
        (lambda problem: problem.evaluate(np.zeros((1, 13)), seed=-1), "seed = -1"),
        (
            lambda problem: problem.evaluate(create_initial_controllers(Problem({}), 1)),
            "the controller has 2 binary inputs",
        ),
        (lambda problem: problem.transfer(np.zeros(13)), "should be a list of dicts"),
        (lambda problem: problem.transfer(np.zeros(13), [{"trails": 2}]), "trials"),
        (lambda _: Problem({"task": "maze"}).size, "no vector of parameters"),
        (lambda _: Problem({"hidden": [1, 2]}), "one value for hidden"),
    ],
)
def test_invalid_arguments_raise_input_error(call, message):
    with pytest.raises(InputError, match=message):
        call(Problem(PENDULUM))


def test_empty_candidate_list_gives_empty_table():
    assert Problem(PENDULUM).evaluate([])["score"].empty


@pytest.mark.parametrize("task", ["berry-world", "inverted-pendulum"])
@pytest.mark.parametrize("controller_name", CONTROLLER_SETTINGS)
def test_replay_matches_environment_trajectory(task, controller_name):
    problem = create_problem(
        task, controller_name, trials=3, **{"levels": 3} if controller_name == "boolean-network" else {}
    )
    controller = create_initial_controllers(problem, 1)[0]
    steps = problem.replay(controller, seed=4)
    inputs, outputs = controller.channels.names
    for trial, rows in steps.groupby("trial"):
        assert rows["step"].tolist() == list(range(len(rows)))
        assert np.allclose(rows[[*inputs, *outputs, "reward"]], run_episode(problem, controller, 4 + trial))


def test_swarm_replay_matches_environment_poses():
    problem = create_problem("obstacle-avoidance", "neural-network", robots=2, steps=60)
    swarm = create_initial_controllers(problem, 2)
    env = problem.cell.make_env()
    steps = problem.replay(swarm, seed=3)
    observations, infos = env.reset(seed=3)
    for _, rows in steps.groupby("step"):
        assert np.allclose(rows[["x", "y", "heading"]], [info["pose"] for info in infos.values()])
        actions = {
            agent: candidate.act(observations[agent]) for agent, candidate in zip(env.agents, swarm, strict=True)
        }
        observations, rewards, *_, infos = env.step(actions)
        assert np.allclose(rows["reward"], list(rewards.values()))
    assert not env.agents


@pytest.mark.parametrize("controller_name", CONTROLLER_SETTINGS)
def test_ablated_sensor_reads_zero(controller_name):
    problem = create_problem("berry-world", controller_name, trials=1)
    controller = max(
        create_initial_controllers(problem, 30),
        key=lambda candidate: problem.knock_outs(candidate, exams=2)["change"][:6].std(),
    )
    table = problem.knock_outs(controller, exams=2)
    seeds = [problem.exam_seed("fresh", index) for index in range(2)]
    sensors = table.query("piece == 'sensor'").set_index("name")
    assert sensors["change"].any()
    for ablated_input, name in enumerate(controller.channels.input_names):
        scores = [run_episode(problem, controller, seed, ablated_input)[:, -1].sum() for seed in seeds]
        assert sensors["score"][name] == pytest.approx(np.mean(scores))
    assert table["change"].tolist() == pytest.approx((table["score"] - table["score"][0]).tolist())
    axes = report.knock_out_figure(table).axes[-1]
    assert sorted(bar.get_width() for bar in axes.patches) == pytest.approx(sorted(sensors["change"]))


@pytest.mark.parametrize(("controller_name", "state_offset"), [("boolean-network", 0), ("neural-network", 6)])
def test_ablated_node_stays_at_zero(controller_name, state_offset):
    controller = find_max_variance_controller(create_problem("maze", controller_name))
    rng = np.random.default_rng(0)
    nodes = [
        (int(name.lstrip("hiden_")), ablated) for piece, name, ablated in controller.knock_outs() if piece == "node"
    ]
    assert len(nodes) > 2
    for node, ablated in nodes:
        for observation in rng.integers(2, size=(10, 6)):
            ablated.act(observation)
            assert ablated.state[state_offset + node] == 0
        assert ablated.state.any()


def test_gate_ablation_removes_only_gate_and_its_dependencies():
    brain = max(
        create_initial_controllers(create_problem("maze", "markov-brain"), 5),
        key=lambda candidate: len(candidate.circuit()),
    )
    circuit = [(gate["kind"], gate["reads"]) for gate in brain.circuit()]
    gates = [ablated for piece, _, ablated in brain.knock_outs() if piece == "gate"]
    assert len(gates) == len(circuit) > 3
    for index, ablated in enumerate(gates):
        others = iter(circuit[:index] + circuit[index + 1 :])
        assert all((gate["kind"], gate["reads"]) in others for gate in ablated.circuit())
    assert max(len(ablated.circuit()) for ablated in gates) == len(circuit) - 1


class LinearGains(NamedTuple):
    parameters: np.ndarray

    def act(self, memory, inputs, outputs, rng_state):
        outputs[0] = self.parameters[0] * inputs[2] + self.parameters[1] * inputs[3]


class LinearController(brinkbot.ControllerKind):
    def random(self, rng):
        return LinearGains(rng.normal(size=2))

    class Mutation(brinkbot.Variation):
        def change(self, gains, rng):
            gains.parameters[:] += rng.normal(size=2)


def test_user_defined_controller_supports_evaluation_and_sensor_ablation():
    problem = Problem({"task": "inverted-pendulum", "controller": LinearController}, workers=2)
    scores = problem.evaluate([[5, 1], [-5, -1]] * 100)["score"]
    assert (scores[::2] == 1000).all()
    assert (scores[1::2] < 500).all()
    changes = problem.knock_outs([5, 0.2], exams=3).set_index("name")["change"]
    assert changes["position"] == changes["speed"] == 0 > changes["angle"]


def test_transfer_evaluates_modified_task():
    settings = {"task": "obstacle-avoidance", "controller": "neural-network", "robots": 4, "steps": 30}
    problem = Problem(settings, workers=1)
    controller = find_max_variance_controller(problem)
    table = problem.transfer(controller, exams=1)
    seed = problem.exam_seed("fresh", 0)
    scores = table.set_index("condition")["score"]
    for name, value in ("robots", 8), ("wheel_noise", 0.3):
        expected = Problem(settings | {name: value}).evaluate(controller, seed)["score"][0]
        assert scores[f"{name} = {value}"] == expected != scores["unchanged"]
    assert np.isnan(scores["physics = pybullet"]) == (not importlib.util.find_spec("pybullet"))


@pytest.mark.parametrize("library", ["cma", "ribs"])
@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.slow
def test_external_optimiser_examples_outperform_random_search(library):
    namespace = runpy.run_path(str(EXAMPLES / f"optimise_{library}.py"))
    problem = namespace["problem"]
    best = namespace["champion"] if library == "cma" else namespace["archive"].best_elite["solution"]
    random_baseline = problem.evaluate(np.random.default_rng(0).normal(size=(50, problem.size)))["score"].quantile(0.9)
    assert problem.replay(best).groupby("robot")["reward"].sum().mean() > random_baseline

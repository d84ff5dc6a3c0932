"""Tests of combinations of controller types, tasks and experiment types, both built-in and user-defined."""

import itertools
import json
import runpy
import shutil
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from scipy import stats

import brinkbot
from brinkbot.envs.episodic.tasks import EPISODIC_TASKS
from brinkbot.envs.swarm.tasks import SWARM_TASKS
from brinkbot.envs.swarm.tasks.automode import MISSIONS

from support.helpers import EXAMPLES, PHYSICS, evaluate_controllers

pytestmark = pytest.mark.usefixtures("in_process")
SMALL_SETTINGS = {
    "adaptation": {"robots": 2, "epochs": 3, "fresh_epochs": 1},
    "evolution": {"robots": 2, "founders": 4, "population": 3, "generations": 2, "fresh_exams": 2},
}


def run_study(kind="adaptation", out=None, workers=1, **overrides):
    study = {"kind": kind, "nodes": 100, "replicates": 1, **SMALL_SETTINGS[kind], **overrides}
    return brinkbot.run(study, out=out, workers=workers, progress=False)


def run_example(name):
    return runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")


@pytest.mark.parametrize("task", [*SWARM_TASKS, *EPISODIC_TASKS, "gym:CartPole-v1"])
def test_every_controller_type_runs_on_every_task_in_both_experiment_types(task):
    node_based_grid = {"controller": ["boolean-network", "markov-brain"], "mechanism": ["in-out", "mutation", "hybrid"]}
    # At the default `levels`, a mission's 15 real inputs would exceed the 62 input bits of a Boolean network.
    settings = {"levels": 4, "steps": 50} if task in MISSIONS else {}
    for kind, grid in itertools.product(
        SMALL_SETTINGS, [node_based_grid, {"controller": "neural-network", "recurrent": [False, True]}]
    ):
        results = run_study(kind, task=task, **grid, **settings)
        assert np.isfinite(results.champions[["best_score", "fresh_score"]]).all(axis=None)
        assert len(results.scores) == len(results.champions) * 3
        for champion in results.champions.index[[0, -1]]:
            env = results.cell(champion, trust=True).make_env()
            space = env.action_space if isinstance(env, gym.Env) else env.action_space("robot_0")
            observation = env.reset(seed=0)[0]
            action = results.controller(champion).act(
                observation if isinstance(env, gym.Env) else observation["robot_0"]
            )
            assert action in space


@pytest.mark.parametrize("controller", ["boolean-network", "markov-brain", "neural-network"])
@pytest.mark.parametrize("task", ["obstacle-avoidance", "symbolic-regression", "block-catching"])
@pytest.mark.parametrize("kind", SMALL_SETTINGS)
@pytest.mark.slow
def test_mutation_scores_significantly_higher_than_no_variation(kind, task, controller):
    """Use a rank test instead of a ratio, since all scores in symbolic regression are negative."""
    sizes = {"epochs": 120, "robots": 4, "fresh_epochs": 3}
    if kind == "evolution":
        sizes = {
            "founders": 1,
            "population": 16,
            "generations": 25 if task == "obstacle-avoidance" else 150,
            "selection": "tournament",
            "fresh_exams": 3,
        }
    study = {
        "task": task,
        "controller": controller,
        "replicates": 10,
        "steps": 300,
        "nodes": 40,
        "bias": 0.4,
        "seeded_codons": 30,
    }
    rates = {"table_rate": 0.03, "point_rate": 0.02}
    results = run_study(kind, **study, **sizes, **rates, mechanism=["none", "mutation"])
    unmutated, mutated = (
        rows.groupby("replicate").fresh_score.mean() for _, rows in results.champions.groupby("mechanism")
    )
    assert stats.mannwhitneyu(mutated, unmutated, alternative="greater").pvalue < 0.01


@pytest.mark.parametrize("physics", PHYSICS)
def test_swarm_evaluation_matches_pettingzoo_env(physics):
    cell = brinkbot.read_study({"kind": "evolution", "task": "foraging", "robots": 3, "physics": physics}).cells[0]
    controllers = cell.components.controller_factory.create(3, 0, range(3))
    scores = evaluate_controllers(cell, controllers, 11).scores
    env = cell.make_env()
    brains = [brinkbot.MarkovBrain.from_json(controllers.to_json(abs(scores).argmax())) for _ in range(3)]
    observations, _ = env.reset(seed=11)
    for robot, brain in enumerate(brains):
        brain.reset(11 + robot)
    *_, (_, infos) = brinkbot.viewer.playback.run_epoch(env, brains, observations)
    assert np.mean([info["score"] for info in infos.values()]) == pytest.approx(scores[abs(scores).argmax()]) != 0


@pytest.mark.parametrize("encoding", ["genetic", "direct"])
def test_markov_brain_adapter_matches_study(encoding):
    results = run_study(
        controller="markov-brain", gates="deterministic+ann", encoding=encoding, mechanism="hybrid", epochs=6, robots=4
    )
    cell = results.cell(0)
    env = cell.make_env()
    brains, adapters = zip(*cell.learners(0), strict=True)
    scores = []
    observations, _ = env.reset(seed=cell.seed(0))
    for _ in range(6):
        *_, (_, infos) = brinkbot.viewer.playback.run_epoch(env, brains, observations)
        scores.append([info["score"] for info in infos.values()])
        for adapter, score in zip(adapters, scores[-1], strict=True):
            adapter.adapt(score)
        observations, _ = env.reset(options={"keep_poses": True})
    assert np.transpose(scores).ravel().tolist() == results.scores.score.tolist()
    assert results.scores.score.max() > 0
    assert adapters[0].incumbent.to_json() == results.controller(0).to_json()


def test_boolean_network_thermometer_codes_real_inputs_and_outputs():
    results = run_study("evolution", task="symbolic-regression", controller="boolean-network", levels=4, bias=0.5)
    network = results.controller(0)
    arrays = network.arrays
    arrays.wiring[:], arrays.tables[:], arrays.actuator_tables[:] = 0, 0, 0b10101010
    arrays.wiring[arrays.actuators, 0] = arrays.sensors[[0, 1, 2, 4]]
    actions = []
    for observation in ([-1.5, -2], [-0.5, -2], [0.5, -2], [1.5, -0.1], [1.5, 0.1]):
        actions += network.act(observation).tolist()
    assert actions == [-1, -0.5, 0, 0.5, 1]


@pytest.mark.slow
def test_user_defined_mechanism_outperforms_no_adaptation():
    adapted, unchanged = run_example("rewiring")["results"].summary.sort_values("mechanism").fresh_score
    assert adapted > 2 * unchanged


@pytest.mark.parametrize(
    ("name", "column", "minimum"),
    [("phototaxis", "fresh_score", 60), ("recall", "normalized", 1), ("threshold_gate", "fresh_score", 100)],
)
@pytest.mark.slow
def test_user_defined_task_and_gate_examples_reach_minimum_score(name, column, minimum):
    assert run_example(name)["results"].champions[column].median() >= minimum


def test_bnet_file_initializes_a_study():
    namespace = run_example("gene_network")
    assert namespace["results"].controller(0).names == namespace["network"].names
    assert namespace["results"].champions.best_score.mean() > 10


@pytest.mark.parametrize("physics", PHYSICS)
def test_user_defined_arena_and_task_run_on_both_physics_engines(physics):
    env = brinkbot.parallel_env(
        f"{EXAMPLES}/phototaxis.py:PHOTOTAXIS", arena=EXAMPLES / "two_rooms.toml", physics=physics, robots=1
    )
    observations, _ = env.reset(options={"poses": [0.7, 0, 0]})
    assert observations["robot_0"].tolist() == [0] * 8 + [1, 1, 0, 0, 0, 0, 1, 1]
    assert env.step({"robot_0": [0, 0]})[1]["robot_0"] == pytest.approx(0.5 / 8)


def test_arena_command_writes_image_and_rejects_unknown_format(cli):
    assert cli("arena", str(EXAMPLES / "two_rooms.toml"))[0] == 0
    assert Path("two_rooms.png").stat().st_size > 10_000
    assert cli("arena", "square", "--out", "a.bmp")[0] == 2


@pytest.mark.parametrize("controller", ["boolean-network", "markov-brain"])
def test_saved_champion_initializes_study_with_compatible_channels(controller):
    champion = run_study(controller=controller).controller(0)
    Path("champion.json").write_text(champion.to_json())
    results = run_study(
        "evolution",
        task="obstacle-avoidance",
        controller=controller,
        start="champion.json",
        arena="pillars",
        mechanism="none",
    )
    assert results.controller(0).to_json() == champion.to_json() == brinkbot.load_controller("champion.json").to_json()
    with pytest.raises(brinkbot.InputError, match="has 8 binary inputs and 2 binary outputs, and the task has 9"):
        run_study(controller=controller, start="champion.json", task="two-regions")


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"task": "gym:CartPol-v1"}, "CartPole"),
        ({"task": "recall.py"}, "recall.py:Name"),
        ({"task": "absent.py:X"}, "absent.py is not a file"),
        ({"gates": "cmb+nat"}, "did you mean 'neat'"),
        ({"generations": 5}, "only for kind = 'evolution'"),
        ({"controller": "markov-brain", "hidden": 1}, "hidden = 1: should be at least 3"),
        ({"controller": "neural-network", "mechanism": "hybrid"}, "no couplings for in-out mapping"),
        ({"task": "inverted-pendulum", "levels": 32, "nodes": 500}, "fewer `levels`"),
        ({"start": "study.json"}, "neither a .bnet file nor a controller"),
    ],
)
def test_invalid_setting_combinations_raise_input_error(overrides, message):
    Path("study.json").write_text(json.dumps([1]))
    with pytest.raises(brinkbot.InputError, match=message):
        run_study(**overrides)


def test_plugin_paths_are_relative_to_study_file():
    Path("lab").mkdir()
    shutil.copy(EXAMPLES / "recall.py", "lab")
    Path("lab/study.toml").write_text("task = 'recall.py:RECALL'")
    assert brinkbot.read_study("lab/study.toml").cells[0].components.task.channels.inputs == 2


@pytest.mark.parametrize(
    ("setting", "value", "source"),
    [
        ("task", "{}:RECALL", EXAMPLES / "recall.py"),
        ("mechanism", "{}:Rewire", EXAMPLES / "rewiring.py"),
        ("gates", "gp+{}:Unit+neat", EXAMPLES / "threshold_gate.py"),
        ("arena", "{}", EXAMPLES / "two_rooms.toml"),
        ("start", "{}", Path("champion.json")),
    ],
)
def test_seed_is_independent_of_file_name_and_path(setting, value, source):
    base = {"controller": "markov-brain"}
    Path("champion.json").write_text(brinkbot.read_study(base).cells[0].learners(0)[0][0].to_json())
    Path("c++ lab").mkdir()
    paths = [shutil.copy(source, name + source.suffix) for name in ("original", "./c++ lab/other")]
    paths += [Path(path).absolute() for path in paths]
    seeds = {brinkbot.read_study(base | {setting: value.format(path)}).cells[0].seed(0) for path in paths}
    assert len(seeds) == 1
    assert brinkbot.read_study(base).cells[0].seed(0) not in seeds

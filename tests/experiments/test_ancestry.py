"""Tests of ancestors, population snapshots and diversity."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

import brinkbot
from brinkbot import report
from brinkbot.controllers.distance import count_site_differences
from brinkbot.controllers.neural_network.config import NeuralNetworkConfig
from brinkbot.experiments import ancestors, evolution
from brinkbot.report import published
from brinkbot.storage import evolution_results

from support.helpers import EXAMPLES, STORED, read_first_cell

STUDY = {"kind": "evolution", "task": "block-catching", "trials": 20, "founders": 30, "population": 10}
STUDY |= {"generations": 25, "fresh_exams": 1, "replicates": 1}


def run_study(out=None, **settings):
    return brinkbot.run(STUDY | settings, out=out, workers=1, progress=False)


def assert_ancestors_give_recorded_scores(results, index):
    problem = brinkbot.Problem(results.cell(index, trust=True), workers=1)
    rows = results.ancestry.query("champion == @index and id >= 0")
    for row in rows.itertuples():
        seed = problem.exam_seed("generation", row.generation, replicate=row.replicate, candidate=row.candidate)
        assert problem.evaluate(results.get_ancestor(index, row.generation, trust=True), seed)["score"][0] == row.score
    assert rows["parent_id"].tolist()[1:] == rows["id"].tolist()[:-1]
    last_ancestor = results.get_ancestor(index, problem.cell.length, trust=True)
    assert last_ancestor.to_json() == results.controller(index, trust=True).to_json()


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"encoding": "direct", "elite": 3},
        {"controller": "boolean-network", "nodes": 30, "mechanism": "hybrid"},
        {"method": "map-elites", "niches": 9},
        {"method": "nsga-ii", "controller": "neural-network", "reevaluate": False},
        {"method": "novelty-search", "controller": "boolean-network", "nodes": 30},
    ],
    ids=str,
)
def test_mutation_replay_gives_ancestors_with_recorded_scores(settings, monkeypatch):
    monkeypatch.setattr(ancestors, "_repeat_search", None)
    monkeypatch.setattr(evolution_results, "MAX_CONTROLLER_BYTES", 200_000)  # Several blocks per line of descent
    assert_ancestors_give_recorded_scores(run_study(**settings, replicates=2), 1)


@pytest.mark.parametrize("method", ["genetic", "nsga-ii"])
def test_crossover_ancestors_have_mates_and_recorded_scores(method):
    results = run_study(method=method, crossover=True)
    mated = results.ancestry.query("mate_id >= 0")
    assert len(mated)
    assert (mated["mate_id"] // 1_000_000 < mated["generation"]).all()
    assert_ancestors_give_recorded_scores(results, 0)


@pytest.mark.parametrize("method", ["map-elites", "nsga-ii"])
def test_line_of_descent_spans_start_and_task_change(method, monkeypatch):
    monkeypatch.setattr(ancestors, "_repeat_search", None)
    Path("start.json").write_text(run_study(generations=1).controller(0).to_json())
    results = run_study(method=method, start="start.json", changes=[{"generation": 9, "trials": 30}])
    assert results.get_ancestor(0, 0).to_json() == Path("start.json").read_text()
    assert results.get_ancestor(0, 25).to_json() == results.controller(0).to_json()


def test_user_mutation_with_global_rng_has_ancestors(in_process):
    source = (EXAMPLES / "state_machine.py").read_text().replace("rng.random(old.shape)", "np.random.rand(*old.shape)")
    Path("machines.py").write_text(source)
    results = run_study(controller="machines.py:Machines")
    assert_ancestors_give_recorded_scores(results, 0)
    with pytest.raises(brinkbot.InputError, match="trust"):
        results.get_ancestor(0, 0)


def test_line_that_does_not_end_in_champion_raises_input_error(monkeypatch):
    results = run_study()
    monkeypatch.setattr(brinkbot.Search, "vary", lambda *arguments: None)
    with pytest.raises(brinkbot.InputError, match="doesn't reproduce its stored champion"):
        results.get_ancestor(0, 3)


def test_repeated_search_stops_at_the_first_different_score(monkeypatch):
    run_study("out", crossover=True)
    path = Path("out/study.json")
    manifest = json.loads(path.read_text())
    manifest["versions"]["numpy"] = "1.0"
    path.write_text(json.dumps(manifest))
    generations, run_generation = [], evolution._EvolutionRunner.run_generation

    def run_generation_under_other_rules(runner):
        generations.append(runner.search.step)
        candidates, scores = run_generation(runner)
        return candidates, scores + (runner.search.step > 2)

    monkeypatch.setattr(evolution._EvolutionRunner, "run_generation", run_generation_under_other_rules)
    with pytest.raises(brinkbot.InputError, match=rf"needs numpy 1\.0 \(now {np.__version__}\)$"):
        brinkbot.load("out").get_ancestor(0, 0)
    assert generations == [0, 1, 2]


def test_ancestors_and_founders_open_after_the_json_gains_a_field(monkeypatch):
    results = run_study(controller="neural-network", generations=3, snapshot_every=3)
    to_json_fields = NeuralNetworkConfig.to_json_fields
    monkeypatch.setattr(
        NeuralNetworkConfig, "to_json_fields", lambda *arguments: to_json_fields(*arguments) | {"input_gain": 1.0}
    )
    founders = results.get_population(0, 0)
    assert len(founders) == 30
    assert results.get_ancestor(0, 0).to_json() == founders[results.ancestry["candidate"][0]].to_json()


def test_founders_that_differ_from_the_stored_ones_raise_input_error(monkeypatch):
    results = run_study(controller="neural-network", generations=1, snapshot_every=1)
    create_noise = NeuralNetworkConfig.create_noise
    monkeypatch.setattr(NeuralNetworkConfig, "create_noise", lambda config, scale: create_noise(config, scale / 2))
    with pytest.raises(brinkbot.InputError, match="index = 0: the recreated founders differ from the stored ones"):
        results.get_population(0, 0)
    assert len(results.get_population(0, 1)) == 10


def test_snapshots_do_not_affect_the_comparison_with_the_paper(monkeypatch):
    settings = {"gates": "buffet", "encoding": "direct", "generations": 1}
    monkeypatch.setattr(published, "_load_published_cells", lambda study: [read_first_cell(**STUDY | settings)])
    assert report.findings_table(run_study(**settings, snapshot_every=1)) is not None


def test_checkpoints_of_version_0_2_resume_without_earlier_ancestors():
    stored = brinkbot.load(STORED / "format-2/evolution")
    with pytest.raises(brinkbot.InputError, match="index = 0: has no ancestry"):
        stored.get_ancestor(0, 0)
    assert report.draw_genotypic_diversity_figure(stored) is None
    settings = stored.settings | {"generations": 30}
    expected = brinkbot.run(settings, out="new", workers=1, progress=False)
    path = shutil.copytree(stored.folder, Path("extended")) / "study.json"
    versions = expected.manifest.model_dump(include={"rules_version", "versions"})
    path.write_text(json.dumps(json.loads(path.read_text()) | versions))
    resumed = brinkbot.run(settings, out="extended", workers=1, progress=False)
    assert_frame_equal(resumed.lineage, expected.lineage)
    assert_frame_equal(resumed.diversity.dropna(), expected.diversity.query("generation > 3"))
    for index in resumed.champions.index:
        with pytest.raises(brinkbot.InputError, match=r"generation = 3: .* checkpoint of brinkbot 0\.2"):
            resumed.get_ancestor(index, 3)
    for row in resumed.ancestry.query("id >= 0").itertuples():
        actual, reference = (study.get_ancestor(row.champion, row.generation) for study in (resumed, expected))
        assert actual.to_json() == reference.to_json()


@pytest.mark.parametrize("method", ["genetic", "map-elites"])
def test_checkpoint_of_version_0_2_resumes_within_a_generation(method):
    cell = read_first_cell(**STUDY, method=method)
    original, resumed = cell.create_replicate(0), cell.create_replicate(0)
    while original.search.step < 5:
        original.run_generation()
    original._chunk_size = 3
    original.advance()
    new_keys = ("births", "member_rows", "diversity", "final_measures", *(["lineage"] * (method == "map-elites")))
    state = original.get_state_dict()
    resumed.load_state_dict({key: state[key].copy() for key in state if not any(name in key for name in new_keys)})
    outcomes = []
    for runner in (original, resumed):
        while not runner.finished:
            runner.advance()
        columns = runner.get_outcome().items()
        outcomes.append({name: value for name, value in columns if not name.startswith(("ancestry", "births", "div"))})
    np.testing.assert_equal(*outcomes)


def test_snapshots_and_diversity_match_reevaluated_populations():
    settings = {"controller": "neural-network", "trials": 80, "founders": 10, "generations": 5}
    results = run_study(**settings, snapshot_every=2)
    assert_frame_equal(results.scores, run_study(**settings).scores)
    problem = brinkbot.Problem(results.cell(0), workers=1)
    for generation in (0, 2, 4):
        population = results.get_population(0, generation)
        table = problem.evaluate(population, problem.exam_seed("generation", generation))
        assert table.pop("score").mean() == pytest.approx(results.scores["mean_score"][generation])
        ancestor = population[results.ancestry["candidate"][generation]]
        assert ancestor.to_json() == results.get_ancestor(0, generation).to_json()
        genomes = np.array([controller.arrays.parameters[: problem.size] for controller in population])
        diversity = results.diversity.iloc[generation]
        assert diversity["genotypic_diversity"] == pytest.approx((genomes[:5] != genomes[5:]).mean())
        assert diversity["behavioral_diversity"] == pytest.approx(np.sqrt(table.var(ddof=0).sum()))
    (curve,) = report.draw_behavioral_diversity_figure(results).axes[0].lines
    assert curve.get_ydata() == pytest.approx(results.diversity["behavioral_diversity"])


def test_snapshots_hold_survivors_and_elites_of_each_controller_type():
    methods, controllers = ["nsga-ii", "map-elites"], ["markov-brain", "neural-network"]
    results = run_study(method=methods, controller=controllers, niches=9, generations=4, snapshot_every=4)
    for index, method in results.champions["method"].items():
        expected_count = 10 if method == "nsga-ii" else (results.archive["champion"] == index).sum()
        assert len(results.get_population(index, 4)) == expected_count


def test_clones_have_no_genotypic_diversity():
    diversity = run_study(mechanism="none", founders=1, generations=2).diversity
    assert diversity["genotypic_diversity"].tolist() == [0, 0, 0]


@given(st.lists(st.binary(max_size=300).map(lambda sites: bytes(site % 2 for site in sites)), min_size=2, max_size=2))
def test_site_differences_ignore_padding(genomes):
    sites = np.array([list(genome.ljust(300, b"\1")) for genome in genomes], np.uint8)
    lengths = np.array([[len(genome)] for genome in genomes])
    match_count = sum(first == second for first, second in zip(*genomes, strict=False))
    assert count_site_differences(sites, lengths, np.array([[0], [1]])) == (lengths.max() - match_count, lengths.max())


def test_study_without_a_finished_replicate_has_no_ancestors():
    shutil.rmtree(run_study("out", generations=1).folder / "parts")
    with (
        pytest.warns(UserWarning, match="incomplete"),
        pytest.raises(brinkbot.InputError, match="no finished replicate"),
    ):
        brinkbot.load("out").get_ancestor(0, 0)


def test_invalid_arguments_raise_input_error():
    results = run_study(controller="neural-network", method=["genetic", "cma-es"], generations=4, snapshot_every=[0, 2])
    indices = results.champions.reset_index().set_index(["method", "snapshot_every"])["index"]
    for function, arguments, message in [
        (results.get_ancestor, (0, 5), "generation = 5: should be an integer from 0 to 4"),
        (results.get_ancestor, (0, 1.5), "generation = 1.5"),
        (results.get_ancestor, (-1, 0), "index = -1: should be an integer from 0 to 3"),
        (results.get_ancestor, (indices["cma-es", 0], 0), "its method is 'cma-es'"),
        (results.get_population, (indices["genetic", 0], 0), "has no snapshots"),
        (results.get_population, (indices["cma-es", 2], 3), "multiple of snapshot_every = 2"),
        (results.get_pareto_controller, (0,), "holds no pareto_front"),
    ]:
        with pytest.raises(brinkbot.InputError, match=message):
            function(*arguments)
    with pytest.raises(brinkbot.InputError, match=r"snapshot_every = 9: 555 snapshots .* 0 or at least 10$"):
        read_first_cell("evolution", snapshot_every=9)
    read_first_cell("evolution", snapshot_every=10)

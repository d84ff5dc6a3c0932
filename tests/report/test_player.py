"""Tests of recordings against individually stepped controllers, and of the report's player in a headless browser."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

import brinkbot
from brinkbot import report
from brinkbot.envs.state_recorder import TimeSeries
from brinkbot.recording import champions
from brinkbot.recording.packing import pack_recording, unpack_recording
from brinkbot.report import page
from brinkbot.report.recordings import create_playlist, get_recording_failures, load_top_ranked_recordings

from support.helpers import EXAMPLES, STORED, assert_results_equal
from support.object_arena import CYLINDER_COLOR, OBJECT_ARENA_COLORS, create_object_arena

SWARM = {"task": "foraging", "robots": 3, "steps": 120, "epochs": 6, "fresh_epochs": 1, "replicates": 2}
EVOLUTION = {"kind": "evolution", "population": 20, "founders": 20, "generations": 3, "fresh_exams": 1, "replicates": 1}
MARKUP = "</script><img src=x onerror=alert(1)>"


def run_study(settings, out="out", **options):
    return brinkbot.run(settings, out=out, workers=1, progress=False, **options)


def load_single_recording(results):
    (recording,) = load_top_ranked_recordings(results)
    return recording, recording.unpack_data()


@given(arrays(float, array_shapes(), elements=st.floats(-1e12, 1e12)), st.sampled_from([1, 0.01]), st.booleans())
def test_packing_round_trip_error_is_within_half_a_unit(values, unit, smooth):
    unpacked = unpack_recording(
        pack_recording({"name": "é\n"}, {"a": TimeSeries(values > 0), "b": TimeSeries(values, unit, smooth)})
    )
    assert unpacked["name"] == "é\n"
    assert np.array_equal(unpacked["a"], values > 0)
    assert abs(unpacked["b"] - values).max() <= 0.501 * max(unit, abs(values).max() / 2**28)


@pytest.mark.parametrize("controller", ["boolean-network", "markov-brain", "neural-network"])
@pytest.mark.parametrize("study", [SWARM, EVOLUTION | {"task": "berry-world"}], ids=["swarm", "episodic"])
def test_recording_matches_controller_outputs_and_node_states(study, controller):
    controller_settings = {
        "boolean-network": {"nodes": 80, "bias": 0.5},
        "markov-brain": {"gates": "deterministic+ann"},
    }
    results = run_study(study | {"controller": controller} | controller_settings.get(controller, {}))
    recording, data = load_single_recording(results)
    if "scene" in data:
        assert np.allclose(data["scores"][-1], results.champions["fresh_score"][recording.champion_indices], atol=0.051)
    for robot, diagram in enumerate(data["diagrams"]):
        champion = results.controller(recording.champion_indices[robot])
        champion.reset()
        names = getattr(champion, "names", None)
        nodes = champion.kind.create_diagram(champion.arrays).nodes
        node_indices = [names.index(name) if names else index for name, index in nodes.items()]
        assert len(node_indices) == len(diagram["nodes"])
        for step in range(100):
            assert np.array_equal(champion.act(data["inputs"][step, robot].round()), data["outputs"][step, robot])
            assert np.allclose(
                champion.state[node_indices], data["nodes"][step, robot, : len(node_indices)], atol=0.006
            )
    assert data["nodes"].any()


def test_stored_recordings_preserve_results_across_shards(monkeypatch):
    unrecorded = run_study(SWARM, "plain")
    monkeypatch.setattr(champions, "_MIN_CELL_WORK", 0)
    run_study(SWARM | {"epochs": 2}, "stored")
    run_study(SWARM, "stored", shard="1/2")
    recorded = run_study(SWARM, "stored")
    assert_results_equal(unrecorded, recorded)
    assert [bool(recorded.read_stored_value(champions.RECORDING_COLUMN, row)) for row in range(6)] == [True] + [
        False
    ] * 5
    assert not unrecorded.read_stored_value(champions.RECORDING_COLUMN, 0)
    assert create_playlist(recorded) == create_playlist(unrecorded) != {}


@pytest.mark.parametrize("task", [f"{EXAMPLES}/recall.py:RECALL", "gym:CartPole-v1"])
def test_user_defined_task_is_shown_without_running_its_code(task):
    run_study(EVOLUTION | {"task": task})
    results = brinkbot.load("out")
    assert report.trace_figure(results)
    assert list(create_playlist(results)) == [task]


def create_recall_study(overrides, filename):
    """Write the recall example to `filename` with the task fields `overrides`, and return the study's settings."""
    source = (EXAMPLES / "recall.py").read_text().partition("if __name__")[0]
    Path(filename).write_text(f"{source}import dataclasses\nRECALL = dataclasses.replace(RECALL, {overrides})\n")
    return EVOLUTION | {"task": f"{filename}:RECALL"}


def test_exception_in_picture_is_reported_and_preserves_results():
    results = run_study(create_recall_study("picture=lambda trial: 1 / 0", "lab.py"))
    assert not results.missing
    assert "ZeroDivisionError" in get_recording_failures(results)["lab.py:RECALL"]


@pytest.mark.parametrize("sample", ["adaptation", "evolution"])
def test_format_1_results_have_a_playlist(sample):
    assert create_playlist(brinkbot.load(STORED / sample))


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    webdriver = pytest.importorskip("selenium.webdriver")
    browser_path, driver_path = shutil.which("chromium"), shutil.which("chromedriver")
    if not (browser_path and driver_path):
        pytest.skip("Chromium and its driver aren't installed")
    options = webdriver.ChromeOptions()
    options.binary_location = browser_path
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
    flags += " disable-sync window-size=1300,1000"
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags += " no-sandbox"
    for flag in [*flags.split(), f"user-data-dir={tmp_path_factory.mktemp('browser')}"]:
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(driver_path)) as session:
        yield session


class PlayerPage:
    """A page object for the player in the report of `results`."""

    def __init__(self, browser, results):
        self.browser = browser
        browser.get(report.write_report(results).as_uri())
        self.wait_until(lambda: "step 0" in self["status"].text)

    def __getitem__(self, name):
        return self.browser.find_element("id", f"player-{name}")

    def wait_until(self, condition):
        from selenium.webdriver.support.wait import WebDriverWait

        WebDriverWait(self.browser, 30, 0.05).until(lambda _: condition())

    def set_value(self, name, value):
        events = "for (const type of ['input', 'change']) arguments[0].dispatchEvent(new Event(type))"
        self.browser.execute_script(f"arguments[0].value = arguments[1]; {events}", self[name], value)

    def capture_canvas(self, name):
        return self.browser.execute_script("return arguments[0].toDataURL()", self[name])


@pytest.fixture
def open_player(browser, monkeypatch):
    monkeypatch.setattr(
        page, "_SECTIONS", {"adaptation": {}, "evolution": {}}
    )  # Figures are slow, and tested separately.
    yield lambda results: PlayerPage(browser, results)
    assert browser.get_log("browser") == []


def test_player_decodes_and_animates_swarm_recording(open_player, browser):
    from selenium.webdriver import ActionChains

    results = run_study(SWARM | {"controller": "neural-network"})
    _, data = load_single_recording(results)
    player = open_player(results)
    for name in ("x", "heading", "scores", "rays", "links", "nodes"):
        series = f"recording.{name}"
        rows = f"range({series}.steps).map((step) => {series}(step, 2, {series}.shape.length - 1))"
        assert np.allclose(browser.execute_script(f"return {rows}"), data[name][:, 2, *[1] * (data[name].ndim - 2)])

    player.set_value("time", 70)
    left, right, bottom, top = data["scene"]["bounds"]
    robot = data["scores"][-1].argmin()
    scale = player["world"].size["width"] / (max(right - left, top - bottom) + 0.2)
    x, y = data["x"][70, robot] - (left + right) / 2, (bottom + top) / 2 - data["y"][70, robot]
    controller_image = player.capture_canvas("controller")
    browser.execute_script("arguments[0].scrollIntoView()", player["world"])
    ActionChains(browser).move_to_element_with_offset(player["world"], scale * x, scale * y).click().perform()
    assert player["status"].text == f"Robot {robot}, step 70, score {round(data['scores'][70, robot], 2):g}"
    assert player.capture_canvas("controller") != controller_image

    player.set_value("time", int(data["links"].sum(axis=(1, 2)).argmax()))
    image_without_links = player.capture_canvas("world")
    player["links"].click()
    assert player.capture_canvas("world") != image_without_links
    initial_status = player["status"].text
    player["play"].click()
    player.wait_until(lambda: player["status"].text != initial_status)


def test_player_draws_the_floor_image_and_objects(open_player, browser):
    results = run_study(SWARM | {"task": "homing", "arena": create_object_arena(), "steps": 40, "replicates": 1})
    _, data = load_single_recording(results)
    open_player(results).set_value("time", 40)
    script = """
        const [x, y] = arguments, origin = toArenaPoint(0, 0), unit = toArenaPoint(1, 1);
        const pixel = [(x - origin.x) / (unit.x - origin.x), (y - origin.y) / (unit.y - origin.y)];
        const context = new OffscreenCanvas(1, 1).getContext("2d");
        context.drawImage(getElement("world"), ...pixel.map(Math.floor), 1, 1, 0, 0, 1, 1);
        return [...context.getImageData(0, 0, 1, 1).data];
    """
    expected_colors = OBJECT_ARENA_COLORS | {(data["object_x"][40, 0], data["object_y"][40, 0]): CYLINDER_COLOR}
    assert {point: tuple(browser.execute_script(script, *point)[:3]) for point in expected_colors} == expected_colors


def test_the_player_opens_on_the_selected_champion_and_identifies_each_robot(open_player, browser):
    results = run_study(SWARM | {"controller": "neural-network", "robots": 24, "steps": 30, "epochs": 2})
    results.champions.loc[24:, "fresh_score"] = 1000.0 + np.arange(24)
    player = open_player(results)
    assert player["caption"].text == "foraging, replicate 1, robot 23: test score 1,023 (row 47 of results.champions)"
    expected_nodes = load_single_recording(results)[1]["nodes"][5, -1, :8]
    assert np.allclose(
        browser.execute_script("return graph.hiddenNodes.map((node) => node.getValue(5))"), expected_nodes
    )
    player.set_value("robot", 0)
    assert player["caption"].text.startswith("foraging, replicate 1, robot 0: test score 1,000")
    assert "weren't recorded" in browser.execute_script("return graph.title")


def test_the_page_describes_the_study_and_defines_its_terms(open_player, browser):
    open_player(run_study(SWARM | {"description": MARKUP}))
    assert browser.find_element("id", "description").text == MARKUP
    assert {"Bias", "Derrida coefficient"} <= {term.text for term in browser.find_elements("tag name", "dt")}


def test_player_switches_between_arena_picture_and_trace_views(open_player, browser):
    results = run_study(EVOLUTION | {"task": ["obstacle-avoidance", "maze", "xor"], "robots": 1, "steps": 50})
    player = open_player(results)
    pictures = set()
    for task, status in ("maze", "Trial 0, step 9"), ("xor", "Trial 4, step 1"), ("obstacle-avoidance", "Robot 0"):
        player.set_value("cell", task)
        player.wait_until(lambda: "step 0," in player["status"].text)
        player.set_value("time", 9)
        assert player["status"].text.startswith(status)
        pictures.add(player.capture_canvas("world"))
    assert len(pictures) == 3


def test_scene_bounds_include_robots_outside_an_open_arena():
    _, data = load_single_recording(run_study(SWARM | {"task": "phototaxis", "steps": 400, "bias": 0.5, "epochs": 20}))
    left, right, bottom, top = data["scene"]["bounds"]
    assert np.abs([data["x"], data["y"]]).max() > 3
    assert ((left < data["x"]) & (data["x"] < right) & (bottom < data["y"]) & (data["y"] < top)).all()
    assert not data["rays"].any()


@pytest.mark.parametrize("width", [850, 1300])
def test_controller_and_arena_canvases_share_a_row(open_player, browser, width):
    browser.set_window_size(width, 1000)
    player = open_player(run_study(SWARM))
    assert player["world"].location["y"] == player["controller"].location["y"]


def test_player_escapes_user_supplied_names(open_player, browser):
    player = open_player(run_study(create_recall_study(f"output_names=({MARKUP!r},)", "<b>.py")))
    assert browser.execute_script("return recording.output_names") == [MARKUP]
    assert player["cell"].text.strip() == "<b>.py:RECALL"
    assert not browser.find_elements("css selector", "img, b")

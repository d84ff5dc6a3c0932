"""Tests that the single-champion figures and the player show and label the same champion, with all its channels."""

import functools
import shutil
from pathlib import Path

import numpy as np
import pytest

import brinkbot
from brinkbot import report
from brinkbot.recording import champions, packing
from brinkbot.recording.selection import is_sensor_dependent, select_champion
from brinkbot.report import behaviour, layout, recordings

from support.helpers import EXAMPLES

SWARM = {"robots": 26, "nodes": 60, "bias": 0.5, "steps": 60, "epochs": 4, "fresh_epochs": 1, "replicates": 2}
EVOLUTION = {"kind": "evolution", "population": 10, "founders": 30, "generations": 2, "fresh_exams": 2, "replicates": 3}


def run_study(settings):
    return brinkbot.run(settings, out="out", workers=1, progress=False)


def get_title(axes):
    return axes.get_title().replace("\n", " ")


def get_player_selection(results):
    ((entry,),) = recordings.create_playlist(results).values()
    return entry["selection"]


def create_neural_network(*, connected):
    cell = brinkbot.read_study({"controller": "neural-network", "hidden": 0}).cells[0]
    controller_type = cell.components.controller_factory.controller_type
    arrays = controller_type.create_controllers(0, [0]).arrays
    controller = brinkbot.Controller(controller_type, type(arrays)(*(array[0] for array in arrays)))
    controller.arrays.parameters[controller_type.channels.outputs :] *= connected
    controller.refresh()
    return controller


def assert_figures_show_champion(results, champion_index):
    """Assert that the figures of `results` show the outputs and node states of the champion at `champion_index`."""
    replicate, robot = results.champions.loc[champion_index, ["replicate", "robot"]]
    path, trace, activity = (
        draw(results).axes[0] for draw in (report.path_figure, report.trace_figure, report.activity_figure)
    )
    expected_title = f"obstacle-avoidance, replicate {replicate}, robot {robot}"
    assert [get_title(axes) for axes in (path, trace, activity)] == [expected_title] * 3
    controller = results.controller(champion_index)
    controller.reset()
    node_indices = [controller.names.index(name) for name in controller.kind.create_diagram(controller.arrays).nodes]
    inputs, outputs = np.split(trace.images[0].get_array().T, [controller.channels.inputs], axis=1)
    for observation, action, nodes in zip(inputs, outputs, activity.images[0].get_array().T, strict=True):
        assert np.array_equal(controller.act(observation), action)
        assert np.array_equal(controller.state[node_indices], nodes)
    (recording,) = recordings.load_top_ranked_recordings(results)
    assert np.array_equal(path.lines[-1].get_xdata(), recording.unpack_data()["x"][:, robot])
    selection = get_player_selection(results)
    assert selection["robot"] == robot
    assert selection["captions"][robot].startswith(f"{expected_title}: ")


def test_selection_skips_champions_that_read_no_sensor():
    disconnected_network, connected_network = (
        create_neural_network(connected=connected) for connected in (False, True)
    )
    assert (is_sensor_dependent(disconnected_network), is_sensor_dependent(connected_network)) == (False, True)
    assert (
        select_champion(
            [1, 9, 5, 7], [connected_network, disconnected_network, connected_network, disconnected_network].__getitem__
        )
        == 2
    )
    assert select_champion([1, 9, 5], lambda _: disconnected_network) == 1


def test_figures_and_player_show_champion_with_robot_index_above_node_limit():
    results = run_study(SWARM)
    champion_index = next(index for index in range(51, 45, -1) if is_sensor_dependent(results.controller(index)))
    results.champions.loc[champion_index, "fresh_score"] = 1e6
    assert_figures_show_champion(results, champion_index)


def test_legacy_recording_selects_a_robot_with_recorded_nodes(monkeypatch):
    def pack_without_selection(metadata, series):
        return packing.pack_recording({name: value for name, value in metadata.items() if name != "selection"}, series)

    monkeypatch.setattr(champions, "_MIN_CELL_WORK", 0)
    monkeypatch.setattr(champions, "_select_robots_for_node_recording", lambda *_: list(range(20)))
    monkeypatch.setattr(champions, "pack_recording", pack_without_selection)
    monkeypatch.setattr(recordings, "RULES_VERSION", recordings.RULES_VERSION + 1)
    results = run_study(SWARM)
    champion_index = next(index for index in range(7, 20) if is_sensor_dependent(results.controller(index)))
    results.champions.loc[[champion_index, 24, 30], "fresh_score"] = [1e5, 1e6, 1e7]
    assert_figures_show_champion(results, champion_index)


@pytest.mark.parametrize(("task", "expected_replicate"), [("xor", 2), (f"{EXAMPLES}/recall.py:RECALL", 0)])
def test_circuit_figure_and_player_show_the_same_brain(task, expected_replicate, monkeypatch):
    monkeypatch.setattr("brinkbot.plugins.registry._session_plugins", {})  # An object from another test needs no trust.
    run_study(EVOLUTION | {"task": task, "gates": "deterministic", "founders": 300})
    results = brinkbot.load("out")
    results.champions["fresh_score"] = [1.0, 2.0, 3.0]
    (axes,) = report.circuit_figure(results).axes
    (recording,) = recordings.load_top_ranked_recordings(results)
    assert get_title(axes).replace(" ", "") == f"{task},replicate{expected_replicate}"
    assert get_player_selection(results)["captions"][0].startswith(f"{task}, replicate {expected_replicate}: ")
    brain = results.controller(expected_replicate)
    (diagram,) = recording.unpack_data()["diagrams"]
    assert [text.get_text() for text in axes.texts if ":" in text.get_text()] == diagram["gates"]
    assert list(map(tuple, diagram["arcs"])) == brain.kind.create_diagram(brain.arrays).arcs


def get_drawn_circuit(figure):
    (axes,) = figure.axes
    wires = [{tuple(segment.flat) for segment in lines.get_segments()} for lines in axes.collections]
    return [(text.get_text(), text.get_position()) for text in axes.texts], wires


def test_report_draws_user_defined_gates_without_running_stored_code():
    Path("gate.py").write_text("open('executed', 'w').close()\n" + (EXAMPLES / "threshold_gate.py").read_text())
    run_study(EVOLUTION | {"task": "xor", "gates": "gp+gate.py:Unit", "founders": 300, "replicates": 1})
    Path("executed").unlink()
    results = brinkbot.load("out")
    report.write_report(results)
    labels, wires = get_drawn_circuit(report.circuit_figure(results))
    assert not Path("executed").exists()
    assert Path("out/report/circuit.png").exists()
    assert any(label.endswith(": custom") for label, _ in labels)

    results.controller = functools.partial(results.controller, trust=True)
    assert get_drawn_circuit(report.circuit_figure(results)) == (labels, wires)


def test_cloned_champion_is_shown_by_highest_scoring_robot():
    results = run_study(EVOLUTION | {"task": "obstacle-avoidance", "robots": 30, "steps": 40, "founders": 10})
    (recording,) = recordings.load_top_ranked_recordings(results)
    robot = recording.unpack_data()["scores"][-1].argmax()
    assert recording.title.endswith(f", copy on robot {robot}")
    assert robot in recording.node_robots


def test_trace_figure_has_a_row_for_every_input_and_output(monkeypatch):
    shutil.copy(EXAMPLES / "recall.py", "wide.py")
    source = Path("wide.py").read_text().replace("inputs: int = 2", "inputs: int = 130")
    source = source.replace("outputs: int = 1", "outputs: int = 30").replace("inputs[1] =", "inputs[129] =")
    Path("wide.py").write_text(source)
    results = run_study(EVOLUTION | {"task": "wide.py:RECALL", "controller": "neural-network", "replicates": 1})
    (axes,) = report.trace_figure(results).axes
    expected_names = [f"input_{index}" for index in range(130)] + [f"output_{index}" for index in range(30)]
    assert [label.get_text() for label in axes.get_yticklabels()] == expected_names
    assert np.flatnonzero(axes.images[0].get_array()[:130].any(axis=1)).tolist() == [0, 129]

    monkeypatch.setattr(behaviour, "_MAX_ROW_LABELS", 40)
    (axes,) = report.trace_figure(results).axes
    assert (len(axes.images[0].get_array()), axes.get_yticks().tolist()) == (160, list(range(0, 160, 4)))


def test_figures_state_that_a_recording_is_shorter_than_the_epoch():
    results = run_study(SWARM | {"robots": 2, "steps": 1200, "replicates": 1})
    for draw in (report.path_figure, report.trace_figure, report.activity_figure):
        assert "the first 1,000 of 1,200 steps" in draw(results).axes[0].get_xlabel()


def test_long_title_is_not_truncated():
    title = ", ".join(f"setting_{index} 0.25" for index in range(15)) + ", replicate 3, robot 21"
    with layout.set_figure_target(None, None):
        assert get_title(layout.create_panels([title] * 3).axes[0]) == title

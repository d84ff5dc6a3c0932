"""Tests of `brinkbot export`. A Lua mock of ARGoS replays planar sensor readings to the exported scripts."""

import json
import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given, settings

import brinkbot
from brinkbot.assets import ARENAS
from brinkbot.envs.swarm.arena import SimulatedArena
from brinkbot.envs.swarm.simulation import SwarmSimulation
from brinkbot.export import best_champion, experiment, write_export
from brinkbot.robots.state import get_poses

from support.exported_code import run_in_c, run_in_lua, run_in_python, run_lua
from support.helpers import EXAMPLES, STORED
from support.worlds import arenas, begin_epoch, step_world

ARGOS_MOCK = """
local script, logs = dofile("script.lua"), {inputs = io.open("inputs.txt", "w"), wheels = io.open("wheels.txt", "w")}
local ticks, robots, controller = script.ticks, {}, {}
function controller:act(inputs)
    logs.inputs:write(table.concat(inputs, " "), "\\n")
    return table.remove(script.outputs, 1)
end
package.loaded.controller = {new = function() return controller end}
for index = 1, #ticks[1] do
    local robot = {id = "robot" .. index - 1, random = {uniform_int = function() return 0.0 end}}
    robot.wheels = {set_velocity = function(left, right) logs.wheels:write(left, " ", right, "\\n") end}
    robots[index] = setmetatable({robot = robot}, {__index = _G})
    loadfile("robot.lua", "t", robots[index])()
    robots[index].init()
end
for _, tick in ipairs(ticks) do
    for index, scope in ipairs(robots) do
        for name, readings in pairs(tick[index]) do scope.robot[name] = readings end
        scope.step()
    end
end
"""
ARENA_WITH_PATCHES = {
    "start": {"x": [-0.5, 0.5], "y": [-0.5, 0.5]},
    "lamps": [{"position": [1, 0.3, 0.5]}, {"position": [-1, 0, 0.5], "intensity": 1}],
    "zones": {"green": {"x": [-9, 9], "y": [0.05, 9]}, "blue": {"x": [-9, 9], "y": [-9, -0.05]}},
    "patches": [
        {"center": [0, 0], "size": [1.5, 0.4], "rotation": 30, "grey": 0},
        {"center": [0.3, 0.2], "radius": 0.25, "grey": 0.9},
    ],
}


def read_task_config(**task_settings):
    return brinkbot.read_study({"controller": "neural-network"} | task_settings).cells[0].components.task


def write_text_files(files):
    for name, text in files.items():
        Path(name).write_text(text)


def create_argos_robot_tables(world):
    """Return, for each robot of `world`, the Lua table `robot` that ARGoS would provide."""
    poses = get_poses(world.robots)
    tables = []
    for robot, (x, y, heading), sender_mask in zip(world.robots, poses, world.hearing(), strict=True):
        offsets = (poses[sender_mask, :2] @ [1, 1j] - complex(x, y)) / np.exp(1j * heading)
        quaternion = {"w": np.cos(heading / 2), "z": np.sin(heading / 2)}
        tables.append(
            {
                "positioning": {"position": {"x": x, "y": y}, "orientation": quaternion},
                "range_and_bearing": [{"range": 100 * abs(z), "horizontal_bearing": np.angle(z)} for z in offsets],
                **{ring: [{"value": value} for value in robot[ring].tolist()] for ring in ("proximity", "light")},
            }
        )
    return tables


@pytest.mark.parametrize(
    "task_settings",
    [
        {"task": "obstacle-avoidance", "action": "continuous", "sectors": 24, "threshold": 0.2, "saturation": 0.5},
        {"task": "two-regions", "sensors": "proximity+ground"},
        {"task": "foraging", "carrying_input": True, "sectors": 4},
        {"task": "foraging", "observation": "raw", "action": "reversible"},
        {"task": "phototaxis", "action": "reversible"},
        {"task": "phototaxis", "sectors": None},
        {"task": "aggregation", "reach": 0.7, "speed": 0.1},
        {"task": "homing", "observation": "raw", "action": "reversible"},
    ],
    ids=lambda task_settings: task_settings["task"],
)
def test_lua_scripts_match_study_inputs_commands_and_score(task_settings):
    export_and_import_arena(brinkbot.Arena(**ARENA_WITH_PATCHES))
    task = read_task_config(arena="experiment.argos", robots=6, steps=100, **task_settings)
    world = SimulatedArena(SwarmSimulation(task))
    ticks, inputs, speeds = [], [], []
    outputs = np.random.default_rng(0).uniform(-0.4, 1, (20, 6, task.channels.outputs)).repeat(5, axis=0)
    outputs = outputs if task.channels.bound else (outputs > 0) * 1.0
    world.reset_episode(0)
    observation = begin_epoch(world)
    for row in outputs:
        ticks.append(create_argos_robot_tables(world))
        inputs += observation.tolist()
        observation = step_world(world, row)
        speeds += world.robots[["left_speed", "right_speed"]].tolist()
    script = {"ticks": [*ticks, create_argos_robot_tables(world)], "outputs": np.concatenate(outputs).tolist()}
    write_text_files(experiment.render_files(task))
    write_text_files({"run.lua": ARGOS_MOCK, "script.lua": f"return {experiment._to_lua_literal(script)}"})
    score = run_lua("run.lua").decode().removeprefix("score: ")
    np.testing.assert_allclose(np.loadtxt("inputs.txt"), inputs, atol=1e-5)
    np.testing.assert_allclose(np.loadtxt("wheels.txt") / 100, speeds + [(0, 0)] * 6, atol=1e-6)
    assert float(score) == pytest.approx(world.robots["score"].mean(), abs=1e-3)
    assert abs(float(score)) > 0.1


def export_and_import_arena(arena):
    task = read_task_config(robots=1).model_copy(update={"arena": arena})
    write_text_files(experiment.render_files(task))
    return brinkbot.load_arena("experiment.argos")


@pytest.mark.parametrize("name", [name for name in ARENAS if not brinkbot.load_arena(name).object_count])
def test_built_in_arena_round_trips(name):
    assert export_and_import_arena(brinkbot.load_arena(name)) == brinkbot.load_arena(name)


def test_restricted_start_area_is_exported_as_fixed_poses():
    square = brinkbot.load_arena("square")
    arena = brinkbot.Arena(start={"x": (-9, 9), "y": (-9, 9), "reachable_from": [(1, 1)]}, boxes=square.boxes)
    assert export_and_import_arena(arena) == arena
    (position,) = re.findall(r'<foot-bot.*\s+<body position="(.*?)"', Path("experiment.argos").read_text())
    assert abs(np.array(position.split(","), float)).max() < 1.45


def test_several_start_areas_round_trip():
    arena = brinkbot.Arena(start=[{"x": 2, "y": 0}, {"x": (-1, 1), "y": (-1, 1), "weight": 3}])
    assert export_and_import_arena(arena) == arena


def test_max_distance_round_trips_and_limits_the_exported_poses():
    arena = brinkbot.Arena(start={"x": (-9, 9), "y": (-9, 9), "max_distance": 1})
    assert export_and_import_arena(arena) == arena
    positions = re.findall(r'<foot-bot.*\s+<body position="(.*?)"', Path("experiment.argos").read_text())
    assert max(np.linalg.norm(np.array(position.split(","), float)) for position in positions) <= 1


@pytest.mark.parametrize(
    ("name", "value"),
    [("task", "site-selection"), ("sensors", "proximity+compass"), ("signal_outputs", 1), ("dead_wheels", 1)],
)
def test_features_without_a_lua_implementation_are_refused_by_name(name, value):
    task = read_task_config(**{name: value})
    reason = experiment.get_unsupported_reason(task.get_settings() | {"task": task.name})
    assert reason == f"{name} = {value!r} can't be exported"


def test_objects_are_refused_by_name():
    arena = brinkbot.Arena(start={"x": 2, "y": 0}, items=[{"center": (0, 0)}])
    assert experiment.get_unsupported_arena_reason(arena) == "the arena's items can't be exported"


@settings(max_examples=10)
@given(arenas())
def test_random_arena_round_trips_with_escaped_zone_names(arena):
    zone = arena.zones["green"]
    arena = arena.model_copy(
        update={"zones": dict.fromkeys(["</brinkbot>", "<!-- \"'&amp;", "]]>\0é", "<!DOCTYPE"], zone)}
    )
    assert export_and_import_arena(arena) == arena


def test_experiment_includes_noise_and_communication_settings():
    task_settings = {
        "task": "homing",
        "sensors": "proximity+light+neighbors",
        "proximity_noise": 0.05,
        "light_noise": 0.07,
        "wheel_noise": 0.2,
        "packet_loss": 0.3,
        "reach": 1.5,
        "steps": 70,
    }
    root = ElementTree.fromstring(experiment.render_files(read_task_config(**task_settings))["experiment.argos"])
    expected_attributes = {
        "sensors/footbot_proximity": ("noise_level", 0.05),
        "sensors/footbot_light": ("noise_level", 0.07),
        "sensors/range_and_bearing": ("packet_drop_prob", 0.3),
        "differential_steering": ("factor_stddev", 0.2),
        "foot-bot": ("rab_range", 1.5),
        "experiment": ("length", 8),
    }
    for path, (attribute, value) in expected_attributes.items():
        assert float(root.find(f".//{path}").get(attribute)) == value


SMALL_STUDY = {"epochs": 2, "replicates": 1, "robots": 3, "nodes": 30, "steps": 50, "fresh_epochs": 1, "bias": 0.5}


def test_cli_exports_best_or_selected_champion(cli):
    results = brinkbot.run(SMALL_STUDY | {"slow_wheels": [0, 1]}, out="study", workers=1)
    best_index = results.champions.query("slow_wheels == 0")["fresh_score"].idxmax()
    status, output, _ = cli("export", "study", "--out", "out", "--cell", "slow_wheels=0")
    assert status == 0
    assert output.split()[:2] == ["Champion", str(best_index)]
    assert Path("out/controller.c").read_text() == results.controller(best_index).to_c()
    assert brinkbot.load_arena("out/experiment.argos") == brinkbot.load_arena("square")

    for arguments, message in [
        (["--champion", "4"], "already contains a different controller.c"),
        (["--champion", "6"], "should be from 0 to 5"),
        (["--cell", "slow_wheels=2"], "choose from: 0, 1"),
        (["--out", "out/controller.c"], "should be a directory"),
    ]:
        status, _, error = cli("export", "study", "--out", "out", *arguments)
        assert status == 2
        assert message in error
    assert Path("out/controller.c").read_text() == results.controller(best_index).to_c()

    _, output, _ = cli("export", "study", "--out", "out", "--champion", "4", "--replace")
    assert "slow_wheels = 1 can't be exported" in output
    assert {path.name for path in Path("out").iterdir()} == {"controller.c", "controller.lua", "controller.json"}
    assert json.loads(Path("out/controller.json").read_text()) == json.loads(results.read_controller_texts([4])[0])


def test_experiment_uses_task_after_last_change():
    changes = [[{"epoch": 2, "arena": "room"}], [{"epoch": 2, "blind_sensors": 3}]]
    results = brinkbot.run(SMALL_STUDY | {"changes": changes}, out="study", workers=1)
    assert not write_export(results, 0, "moved").left_out
    assert brinkbot.load_arena("moved/experiment.argos") == brinkbot.load_arena("room")
    assert write_export(results, 3, "blinded").left_out == "blind_sensors = 3 can't be exported"


@pytest.mark.parametrize("robot_model", ["e-puck", str(EXAMPLES / "thymio.toml")], ids=["e-puck", "thymio"])
@pytest.mark.parametrize(
    "controller_settings",
    [
        {"controller": "boolean-network", "nodes": 60, "bias": 0.5},
        {"controller": "markov-brain"},
        {"controller": "neural-network", "observation": "raw", "action": "reversible"},
    ],
    ids=lambda controller_settings: controller_settings["controller"],
)
@pytest.mark.slow
def test_other_models_export_controller_without_experiment(cli, robot_model, controller_settings):
    study = {"task": "homing", "robot_model": robot_model, "epochs": 1, "replicates": 1, "robots": 2, "steps": 5}
    results = brinkbot.run(study | controller_settings | {"fresh_epochs": 1}, out="study", workers=1)
    files, reason = write_export(results, 0, "out")
    assert [path.name for path in files] == ["controller.c", "controller.lua", "controller.json"]
    assert reason == f"robot_model = {robot_model!r} can't be exported (the experiment supports only 'foot-bot')"
    status, output, _ = cli("export", "study", "--out", "out", "--champion", "0")
    assert status == 0
    assert reason in output

    controller = results.controller(0)
    assert controller.channels.inputs == (27 if robot_model == "e-puck" else 9)
    inputs = np.random.default_rng(0).random((50, controller.channels.inputs), np.float32)
    inputs = inputs if controller.channels.spans else inputs.round()
    expected = run_in_python(controller, 1, inputs)
    np.testing.assert_array_equal(run_in_c(controller, 1, inputs), expected)
    np.testing.assert_array_equal(run_in_lua(controller, 1, inputs), expected)


def test_modified_footbot_without_label_is_identified_by_radius():
    model = brinkbot.load_robot_model("foot-bot").model_copy(update={"radius": 0.1})
    assert experiment.get_unsupported_model_reason(model, None).startswith("the robot_model with radius = 0.1 can't")


@pytest.mark.parametrize(("kind", "file_count"), [("adaptation", 7), ("evolution", 3)])
def test_stored_results_are_exportable(kind, file_count):
    results = brinkbot.load(STORED / kind)
    assert len(write_export(results, best_champion(results), "out").files) == file_count

"""The `watch` command, the viewer, and the rendering of swarms."""

import itertools
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import imageio.v2 as imageio
import numpy as np
import pytest

import brinkbot
from brinkbot.envs.rendering import scene
from brinkbot.envs.rendering.bullet_scene import BulletScene
from brinkbot.envs.rendering.state_recorder import SwarmStateRecorder
from brinkbot.robots.physics.bullet.client import BulletClient
from brinkbot.viewer.playback import find_playbacks
from brinkbot.viewer.window import PlaybackControls

from support.helpers import EXAMPLES, needs_pybullet

STUDY = {"task": "foraging", "bias": [0.21, 0.5], "robots": 4, "epochs": 3, "replicates": 2}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return brinkbot.run(STUDY, out=tmp_path_factory.mktemp("results"), workers=1, progress=False)


@pytest.fixture(autouse=True)
def no_display(monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)


@pytest.mark.filterwarnings("ignore::ResourceWarning")  # imageio leaves its pipes to ffmpeg to the garbage collector.
@pytest.mark.parametrize("name", ["robots.gif", "-robots.MP4"])
def test_video_is_recorded_without_display(cli, results, name):
    assert cli("watch", str(results.folder), f"--video={name}", "--seconds", "0.5", "--cell", "bias=0.5")[0] == 0
    frames = imageio.mimread(os.path.abspath(name))  # noqa: PTH100
    assert len(frames) == 5
    assert (frames[0][100:, :, :3] != frames[-1][100:, :, :3]).any()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "--video"),
        (["--video", "a.avi"], ".gif or .mp4"),
        (["--cell", "bias=0.3"], "choose from"),
        (["--cell", "nodes=3"], "not an axis"),
        (["--video", "a.gif", "--set", "physic=planar"], "did you mean 'physics'"),
    ],
)
def test_watch_reports_invalid_arguments(cli, results, arguments, message):
    status, _, error_output = cli("watch", str(results.folder), *arguments)
    assert status == 2
    assert message in error_output


def test_live_playback_matches_first_replicate(results):
    playback = find_playbacks("demo", {"bias": 0.5}, STUDY)[0]
    env, _ = next(itertools.islice(playback.iter_steps(), 3 * 800 - 1, None))
    assert (
        env.world.robots["score"].tolist()
        == results.scores.query("bias == 0.5 and replicate == 0 and epoch == 3").score.tolist()
    )


def test_rgb_array_shows_zones_rays_and_load():
    def count_pixels(image, color):
        return (abs(image.astype(int) - color).max(axis=2) < 45).sum()

    env = gym.make("brinkbot/Foraging-v0", physics="planar", render_mode="rgb_array")
    env.reset(options={"poses": [0, -1.5, 0]})
    initial_image = env.render()
    env.step([0, 0, 1])
    assert count_pixels(env.render(), (255, 215, 0)) > count_pixels(initial_image, (255, 215, 0))
    assert count_pixels(initial_image[350:], (178, 178, 255)) > 20_000
    env.reset(options={"poses": [1.8, 0.4, 0]})
    assert count_pixels(env.render(), (255, 0, 0)) > count_pixels(initial_image, (255, 0, 0)) == 0


def test_rays_end_on_obstacle_and_scene_is_json_serializable():
    Path("post.toml").write_text(
        "start = {x = [-1, 1], y = [-1, 1]}\ncylinders = [{center = [0.3, 0.4], radius = 0.2}]"
    )
    env = gym.make("brinkbot/ObstacleAvoidance-v0", physics="planar", arena="post.toml").unwrapped
    env.reset(options={"poses": [0.1, 0.15, 2.0]})
    endpoints = [
        ray._replace(x=ray.length / 2 - 0.02, y=0).transform_to_world_frame(ray.x, ray.y, ray.angle)
        for ray in scene.capture_frame(env.world).overlays
    ]
    assert len(endpoints) > 2
    assert [np.hypot(point.x - 0.3, point.y - 0.4) for point in endpoints] == pytest.approx(
        [0.2] * len(endpoints), abs=1e-4
    )
    scene_dict = scene.create_world_scene(env.world).to_dict(env.world.settings.robot_model)
    scene_data = json.loads(json.dumps(scene_dict, allow_nan=False))
    assert scene_data["bounds"] == [-1, 1, -1, 1]
    assert [(shape["name"], shape["length"]) for shape in scene_data["shapes"]] == [("floor", 2), ("obstacle", 0.4)]


def test_frame_has_no_rays_without_proximity_sensors():
    env = brinkbot.parallel_env("phototaxis", physics="planar")
    env.reset(seed=0)
    assert scene.capture_frame(env.world).overlays == []


def create_world_facing_wall(robot_model):
    """Return a world in which one robot of `robot_model` faces a wall, 1 cm from its rim."""
    model = brinkbot.load_robot_model(robot_model)
    wall = {"center": (model.radius + 0.06, 0), "size": (0.1, 1)}
    arena = brinkbot.Arena(start={"x": (-0.5, 0.5), "y": (-0.5, 0.5)}, boxes=[wall])
    env = brinkbot.parallel_env("obstacle-avoidance", robot_model=model, arena=arena, robots=1, physics="planar")
    env.reset(options={"poses": [[0, 0, 0]]})
    return env.world


parametrize_models = pytest.mark.parametrize(
    "robot_model", ["foot-bot", "e-puck", EXAMPLES / "thymio.toml"], ids=["foot-bot", "e-puck", "thymio"]
)


@parametrize_models
def test_camera_and_player_show_body_size_and_rays_of_model(robot_model):
    world = create_world_facing_wall(robot_model)
    model = world.settings.robot_model
    _, columns = np.nonzero((brinkbot.Camera(1200).show(world) == 0x22).all(axis=2))
    assert np.ptp(columns) / (0.96 * 1100) == pytest.approx(2 * model.radius, abs=0.003)

    recorder = SwarmStateRecorder(world)
    data, series = recorder.create_playback_data({name: row[None] for name, row in recorder.capture_state().items()})
    assert data["scene"]["robot"][0]["length"] == 2 * data["scene"]["radius"] == 2 * model.radius
    cosines = np.cos(data["scene"]["rays"])
    is_hit = cosines * model.ray_end > model.radius + 0.01
    expected_lengths = (model.radius + 0.01) / cosines - model.radius + scene.compute_ray_overshoot(model)
    np.testing.assert_allclose(series["rays"].values[0, 0], is_hit * expected_lengths, atol=1e-5)
    assert [ray.length for ray in scene.capture_frame(world).overlays] == pytest.approx(
        expected_lengths[is_hit], abs=1e-5
    )


@needs_pybullet
@parametrize_models
def test_bullet_scene_shows_body_size_and_led_color_of_model(robot_model):
    world = create_world_facing_wall(robot_model)
    model, client = world.settings.robot_model, BulletClient()
    bullet_scene = BulletScene(client, scene.create_world_scene(world), model, 1)
    bullet_scene.update(scene.SceneFrame(model, [scene.RobotSnapshot((0, 0, 0), "#00ff00", 0)], []))
    view_matrix = np.eye(4)
    view_matrix[3, 2] = -20  # Column-major. From 20 m above, the perspective is negligible.
    projection_matrix = np.diag([100.0, 100, -2, 0])  # 0.4 m across, at depths from 10 m to 30 m
    projection_matrix[2, 3], projection_matrix[3, 2] = -1, -30
    *_, pixels, _, body_ids = client.getCameraImage(200, 200, view_matrix.ravel(), projection_matrix.ravel())
    is_robot = np.reshape(body_ids, (200, 200)) == bullet_scene.robot_bodies[0]
    assert 0.002 * is_robot.any(axis=1).sum() == pytest.approx(2 * model.radius, abs=0.004)
    red, green, *_ = np.reshape(pixels, (200, 200, 4))[is_robot].T
    assert ((red == 0) & (green > 100)).mean() > 0.3


def test_camera_follows_robot_outside_arena_bounds():
    Path("open.toml").write_text("start = {x = [-0.5, 0.5], y = [-0.5, 0.5]}")
    env = gym.make("brinkbot/ObstacleAvoidance-v0", physics="planar", arena="open.toml", render_mode="rgb_array")
    env.reset(options={"poses": [0, 0, 0]})
    env.render()
    for _ in range(60):
        env.step([1, 1])
    rows, columns = np.nonzero((env.render() == 0x22).all(axis=2))
    assert len(rows) > 50
    assert columns.mean() > 350


def test_keys_select_cell_and_speed():
    controls = PlaybackControls(cell_count=12, speed=3)
    for key in ["LEFT_ARROW", "PAGE_UP", "RIGHT_ARROW", "UP_ARROW", "UP_ARROW", "DOWN_ARROW"]:
        controls.handle_key(key)
    assert controls.status == "cell 3 of 12, speed 5"
    controls.handle_key("SPACE")
    assert controls.status == "cell 3 of 12, paused"


def test_human_render_mode_raises_without_display():
    env = gym.make("brinkbot/Foraging-v0", physics="planar", render_mode="human")
    env.reset()
    with pytest.raises(ValueError, match="rgb_array"):
        env.step(np.ones(3))


@needs_pybullet
@pytest.mark.skipif(not shutil.which("xvfb-run"), reason="needs xvfb-run for a display")
def test_viewer_runs_until_window_is_closed(results):
    script = f"""
import brinkbot
from brinkbot.viewer import window
from brinkbot.viewer import playback
original_show = brinkbot.Window.show
def show_and_close(window, world, caption):
    original_show(window, world, caption)
    if caption.endswith("step 7"):
        print("shown:", caption, window.client.getNumBodies() > 15)
        window.client.close()
brinkbot.Window.show = show_and_close
window.run_viewer(playback.find_playbacks({str(results.folder)!r}, {{"bias": [0.21]}}, {{}}), speed=3)
"""
    output = subprocess.check_output(["xvfb-run", "-a", sys.executable, "-c", script], text=True, timeout=120)
    assert "shown: [speed 3] foraging, bias 0.21: champions, step 7 True" in output


@needs_pybullet
@pytest.mark.skipif(not shutil.which("xvfb-run"), reason="needs xvfb-run for a display")
def test_window_follows_robot_outside_arena_bounds():
    script = """
import brinkbot
env, window = brinkbot.parallel_env("phototaxis", robots=1, physics="planar"), brinkbot.Window()
env.reset(options={"poses": [[0, 0, 0]]})
window.show(env.world)
for _ in range(400):
    env.step({"robot_0": [1, 1]})
window.show(env.world, "10 m to the east")
*_, distance, (x, _, _) = window.client.getDebugVisualizerCamera()
print("in view:", 10 - x < distance / 2)
window.close()
"""
    output = subprocess.check_output(["xvfb-run", "-a", sys.executable, "-c", script], text=True, timeout=120)
    assert "in view: True" in output


def test_pybullet_import_error_is_distinguished_from_missing_package():
    Path("pybullet.py").write_text("raise ImportError('numpy.core.multiarray failed to import')")
    script = "import gymnasium as gym; gym.make('brinkbot:brinkbot/Foraging-v0', physics='pybullet')"
    error = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    assert "PyBullet is installed, but can't be imported (numpy.core.multiarray failed to import)" in error

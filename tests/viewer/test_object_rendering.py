"""Tests of objects and floor images in images, the 3-D scene, figures and replay tables."""

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from PIL import Image

import brinkbot
from brinkbot import report
from brinkbot.envs.rendering import scene
from brinkbot.envs.rendering.bullet_scene import BulletScene
from brinkbot.robots.physics.bullet.client import BulletClient

from support.helpers import FOOT_BOT, needs_pybullet
from support.object_arena import CYLINDER_COLOR, OBJECT_ARENA_COLORS, create_object_arena
from support.worlds import create_world_at, drive_robots

STUDY = {"task": "homing", "robots": 1, "steps": 30, "epochs": 2, "fresh_epochs": 1, "replicates": 1}


@pytest.fixture
def world():
    """A world whose robot has pushed the cylinder more than its radius along the x axis."""
    world = create_world_at([(-0.4, 0, 0)], create_object_arena(), task="homing")
    drive_robots(world, [(1, 1)], 30)
    assert world.objects["x"][0] > 0.4
    return world


def test_camera_shows_the_floor_image_and_present_objects(world):
    camera = brinkbot.Camera(400)

    def get_color(x, y):
        image = camera.show(world)
        column, row = camera._convert_to_pixels(np.array([x, y])).astype(int)
        return tuple(image[row, column])

    expected_colors = OBJECT_ARENA_COLORS | {(world.objects["x"][0], 0): CYLINDER_COLOR, (0.05, -0.2): (255, 80, 80)}
    assert {point: get_color(*point) for point in expected_colors} == expected_colors
    world.objects["is_present"][1] = False
    assert get_color(-1.8, -1.8) == (255, 255, 255)
    world.objects["is_present"][1], world.objects["carrier"][1] = True, 0
    ((x, y, _),) = drive_robots(world, [(0, 0)])
    assert get_color(x, y) == OBJECT_ARENA_COLORS[-1.8, -1.8]


@needs_pybullet
def test_bullet_scene_shows_the_floor_image_and_objects(world):
    client = BulletClient()
    bullet_scene = BulletScene(client, scene.create_world_scene(world), world.settings.robot_model, 1)
    bullet_scene.update(scene.capture_frame(world))
    body_count = client.getNumBodies()
    bullet_scene.update(scene.capture_frame(world))
    assert client.getNumBodies() == body_count
    view_matrix = np.eye(4)
    view_matrix[3, 2] = -20  # Column-major
    projection_matrix = np.diag([10.0, 10, -2, 0])  # 4 m across, at depths from 10 m to 30 m
    projection_matrix[2, 3], projection_matrix[3, 2] = -1, -30
    pixels = np.reshape(client.getCameraImage(80, 80, view_matrix.ravel(), projection_matrix.ravel())[2], (80, 80, 4))
    for (x, y), color in (OBJECT_ARENA_COLORS | {(world.objects["x"][0], 0): CYLINDER_COLOR}).items():
        shaded_color = pixels[int(20 * (2 - y)), int(20 * (2 + x)), :3]
        np.testing.assert_allclose(shaded_color / shaded_color.sum(), np.divide(color, sum(color)), atol=0.02)


def test_figures_show_the_floor_image_and_objects():
    arena = create_object_arena()
    results = brinkbot.run(STUDY | {"arena": arena}, out="out", workers=1, progress=False)
    for figure in (report.arena_figure(arena), report.path_figure(results)):
        canvas = FigureCanvasAgg(figure)
        canvas.draw()
        pixels = np.asarray(canvas.buffer_rgba())[::-1]
        for point, color in OBJECT_ARENA_COLORS.items():
            column, row = figure.axes[0].transData.transform(point).astype(int)
            assert tuple(pixels[row, column, :3]) == color


def test_recorded_floor_image_keeps_its_grey_levels():
    Image.linear_gradient("L").save("gradient.png")
    floor_image = {"file": "gradient.png", "x": (0, 1), "y": (0, 1)}
    original = scene.create_scene(brinkbot.Arena(start={"x": 0, "y": 0}, floor_image=floor_image))
    restored = scene.ArenaScene.from_dict(original.to_dict(FOOT_BOT))
    np.testing.assert_array_equal(restored.floor_image, original.floor_image)


def test_arena_figure_clips_the_start_area_to_max_distance():
    arena = brinkbot.Arena(start={"x": (-2, 0.5), "y": (0.6, 2), "max_distance": 1})
    (outline,) = (patch.get_xy() for patch in report.arena_figure(arena).axes[0].patches)
    assert np.hypot(*outline.T).max() == pytest.approx(1)
    np.testing.assert_allclose([outline.min(axis=0), outline.max(axis=0)], [(-0.8, 0.6), (0.5, 1)], atol=1e-3)


def test_replayed_objects_match_the_environment():
    settings = {"task": "homing", "arena": create_object_arena(), "robots": 1, "steps": 30, "action": "reversible"}
    settings["controller"] = "neural-network"
    problem = brinkbot.Problem(settings, workers=1)
    candidate = np.ones(problem.size)  # Both wheels turn forwards.
    robot, objects = problem.replay(candidate), problem.replay(candidate, objects=True)
    assert objects[["step", "object"]].to_numpy().tolist() == [[step, index] for step in range(31) for index in (0, 1)]
    assert objects["is_item"].tolist() == [False, True] * 31

    world = create_world_at([(-0.4, 0, 0)], settings["arena"], task="homing")
    positions = [world.objects[["x", "y"]].tolist()]
    for commands in robot[["left", "right"]].to_numpy(float):
        drive_robots(world, [commands])
        positions.append(world.objects[["x", "y"]].tolist())
    np.testing.assert_allclose(objects[["x", "y"]], np.concatenate(positions), atol=1e-6)
    assert positions[-1][0][0] > 0.1

    with pytest.raises(brinkbot.InputError, match="needs an arena with movable_cylinders or items"):
        brinkbot.Problem(settings | {"arena": "home"}).replay(candidate, objects=True)

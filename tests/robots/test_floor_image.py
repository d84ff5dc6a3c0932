"""Tests of floor images: their orientation, grey levels, validation and storage."""

import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import brinkbot
from brinkbot import InputError
from brinkbot.export import write_export
from brinkbot.robots.arena.floor_image import create_floor_raster
from brinkbot.robots.state import get_poses

from support.helpers import FOOT_BOT, PHYSICS, assert_results_equal
from support.worlds import create_world_at

ARENA_TOML = """
start = { x = [-1, 1], y = [-1, 1] }
floor_image = { file = "floor.png", x = [-2, 2], y = [-1, 1] }
"""
STUDY = {"task": "homing", "sensors": "ground", "nodes": 20, "robots": 4, "steps": 5, "epochs": 2, "replicates": 1}


def write_arena(image, directory="."):
    """Write `image` and an arena file that refers to it to `directory`. Return the arena file's path."""
    Path(directory).mkdir(exist_ok=True)
    image.save(f"{directory}/floor.png")
    Path(f"{directory}/arena.toml").write_text(ARENA_TOML)
    return f"{directory}/arena.toml"


def compute_argos_grey(image, x, y):
    """Return ARGoS's reading at (`x`, `y`) for `image` in an arena of 4 m by 2 m. Its row 0 is at the bottom."""
    column, row = int((x + 2) * image.width / 4), int((y + 1) * image.height / 2)
    red, green, blue = image.getpixel((column, image.height - 1 - row))
    return (0.299 * red + 0.587 * green + 0.114 * blue) / 255


@pytest.mark.parametrize("physics", PHYSICS)
def test_ground_sensors_read_the_image_between_the_floor_and_the_patches(physics):
    rng = np.random.default_rng(0)
    image = Image.fromarray(rng.integers(0, 256, (31, 47, 3), np.uint8))
    fields = brinkbot.load_arena(write_arena(image, "arenas")).model_dump()
    arena = brinkbot.Arena(**fields | {"floor": 0.25, "patches": [{"center": (1, 0), "radius": 0.5, "grey": 0}]})
    poses = [(x, y, rng.uniform(-3, 3)) for x in np.linspace(-2, 2, 5) for y in np.linspace(-1, 1, 3)]
    world = create_world_at(poses, arena, task="homing", physics=physics)
    for (x, y, heading), readings in zip(get_poses(world.robots), world.robots["ground"], strict=True):
        points = complex(x, y) + np.exp(1j * heading) * (np.array(FOOT_BOT.ground.positions) @ [1, 1j])
        for point, reading in zip(points, readings, strict=True):
            is_on_image = abs(point.real) < 2 and abs(point.imag) < 1
            expected = compute_argos_grey(image, point.real, point.imag) if is_on_image else 0.25
            assert reading == pytest.approx(0 if abs(point - 1) < 0.5 else expected, abs=1e-6)


@pytest.mark.parametrize(
    ("mode", "color", "expected"),
    [("1", 1, 1), ("L", 51, 0.2), ("I;16", 51 * 257, 0.2), ("P", (255, 0, 0), 0.299), ("RGBA", (0, 0, 255, 0), 0.114)],
)
def test_pixel_formats_give_the_same_grey_scale(mode, color, expected):
    arena = brinkbot.load_arena(write_arena(Image.new(mode, (2, 2), color)))
    assert create_floor_raster(arena.floor_image).grey_levels == pytest.approx(expected)


@pytest.mark.parametrize(
    ("write_file", "message"),
    [
        (Path.unlink, "should be the path of an existing image file"),
        (lambda path: path.write_text("text"), "should be an undamaged image in one of the formats PNG"),
        (lambda path: path.write_bytes(path.read_bytes()[:200]), "should be an undamaged image"),
        (lambda path: path.write_bytes(bytes(4_000_001)), "has 4,000,001 bytes; the maximum is 4,000,000"),
        (lambda path: Image.new("1", (5000, 4000)).save(path), "has 5,000 × 4,000 pixels; the maximum is 16,777,216"),
    ],
)
def test_invalid_image_is_refused_by_name(write_file, message):
    path = write_arena(Image.effect_noise((50, 50), 50))
    write_file(Path("floor.png"))
    with pytest.raises(InputError, match=re.escape(f"arena.toml: floor_image.file = 'floor.png': {message}")):
        brinkbot.load_arena(path)


def test_results_embed_the_image_and_resume_only_with_the_same_contents():
    def run_study(out, **settings):
        return brinkbot.run(STUDY | {"arena": "a/arena.toml"} | settings, out=out, workers=1, progress=False)

    image = Image.linear_gradient("L").point(lambda level: 255 * (level > 128))
    write_arena(image, "a")
    run_study("out")
    expected = run_study("expected", epochs=4)
    assert expected.champions["fresh_score"].max() > 0
    Path("a/floor.png").rename("moved.png")
    results = brinkbot.load("out")
    assert results.manifest.format_version == 3
    assert results.cell(0).components.task.arena.floor_image.decode_image() == image.convert("RGB")
    assert write_export(results, 0, "export").left_out == "the arena's floor_image can't be exported"

    write_arena(image.rotate(90), "a")
    with pytest.raises(InputError, match="an arena file that has changed since"):
        run_study("out", epochs=4)
    Path("a/arena.toml").write_text(ARENA_TOML.replace("floor.png", "../moved.png"))
    assert_results_equal(run_study("out", epochs=4), expected)


def test_image_path_in_a_study_file_is_relative_to_that_file():
    expected = brinkbot.load_arena(write_arena(Image.new("L", (2, 2)), "a"))
    Path("a/study.toml").write_text(f"[arena]{ARENA_TOML}")
    assert brinkbot.read_study("a/study.toml").cells[0].components.task.arena == expected

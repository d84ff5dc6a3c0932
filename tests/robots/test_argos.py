"""Tests of ARGoS arena import. The expected positions are the output of ARGoS 3 (421bd763) for the same files."""

import re
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from matplotlib.path import Path as Polygon
from PIL import Image

import brinkbot
from brinkbot import InputError, load_arena
from brinkbot.core.rng import create_rng_states
from brinkbot.robots.arena.placement import compute_robot_capacity, find_invalid_poses, sample_poses

from support.helpers import EXAMPLES, FOOT_BOT

SAMPLE_XML = (EXAMPLES / "cluttered.argos").read_text()
ROBOTS_XML = re.search("<distribute>.*?</distribute>", SAMPLE_XML, re.DOTALL)[0]
POST_POSITION_XML = '<position method="gaussian" mean="0, 0, 0" std_dev="0.5, 0.4, 0" />'


def load_modified_sample(*replacements):
    """Load the sample file after applying each (old, new) pair in `replacements` once."""
    text = SAMPLE_XML
    for old, new in replacements:
        assert old in text
        text = text.replace(old, new, 1)
    Path("room.argos").write_bytes(text.encode())
    return load_arena("room.argos")


def create_entity_insertion(entity):
    """Return the replacement that appends the XML `entity` to the arena."""
    return "</arena>", f"{entity}</arena>"


def test_seeded_obstacle_poses_match_argos():
    arena = load_modified_sample()
    box_poses = [(*box.center, (box.rotation + 180) % 360 - 180) for box in arena.boxes[4:]]
    np.testing.assert_allclose(
        box_poses, [(-0.14583, -0.350696, -36.106), (-0.694961, -0.181557, -128.454), (-0.187404, 0.64033, -174.739)]
    )
    posts = [post.center for post in arena.cylinders]
    assert posts == [(0.469318, -0.251905), (0.412854, 0.163126), (0.0313224, 0.290543)]
    assert arena.boxes[2].model_dump() == {"center": (1.5, 0), "size": (3.1, 0.1), "rotation": 90, "height": 0.2}
    assert [(lamp.position, lamp.intensity) for lamp in arena.lamps] == [((0, 1, 0.9), 3)]
    assert arena.start.bounds == (-1.4, 1.4, -1.4, 0)
    assert load_modified_sample(('random_seed="7"', 'random_seed="8"')).cylinders != arena.cylinders


def test_grid_distribution_matches_argos_order():
    grid = '<position method="grid" center="0,0.6,0" distances="0.3,0.5,0" layout="2,2,1"/>'
    arena = load_modified_sample((POST_POSITION_XML, grid), ('quantity="3"', 'quantity="0"'))
    assert [post.center for post in arena.cylinders] == [(0.15, 0.85), (-0.15, 0.85), (0.15, 0.35)]


def test_fixed_robot_positions_yield_padded_bounding_box():
    robots = "".join(f'<foot-bot id="r"><body position="{x}, 1, 0"/></foot-bot>' for x in (-1, 0.5))
    np.testing.assert_allclose(
        load_modified_sample((ROBOTS_XML, robots)).start.bounds, (-1.17, 0.67, 0.83, 1.17), atol=1e-4
    )


@pytest.mark.parametrize(
    ("orientation", "heading"),
    [
        ('"uniform" min="0,0,0" max="360,0,0"', (-180, 180)),
        ('"uniform" min="350,0,0" max="380,0,0"', (-10, 20)),
        ('"constant" values="45,0,0"', (45, 45)),
    ],
)
def test_heading_range_is_imported(orientation, heading):
    assert load_modified_sample(('"gaussian" mean="0, 0, 0" std_dev="360, 0, 0"', orientation)).start.heading == heading


def test_single_robot_keeps_pose_and_default_floor_is_white():
    robot = '<foot-bot id="r"><body position="-1.25, 0, 0" orientation="-90, 0, 0"/></foot-bot>'
    arena = load_modified_sample(
        (ROBOTS_XML, robot), create_entity_insertion('<floor id="f" source="loop_functions"/>')
    )
    assert (arena.start, arena.floor) == (load_arena("corridor").start, 1)


@pytest.mark.parametrize(
    "replacement",
    [
        ("<?xml", "\ufeff\r\n  <?xml"),
        create_entity_insertion('<!-- ---- old ---- <box id="b" size="1,1,1" movable="true"/> -->'),
        ('"3.1, .1, .2"', '" +3.1,1E-1 ,\n0.20"'),
        create_entity_insertion('<light id="off" position="0,0,1" intensity="0"/>'),
    ],
)
def test_equivalent_xml_yields_equal_arena(replacement):
    assert load_modified_sample(replacement) == load_modified_sample()


@pytest.mark.parametrize(
    ("replacements", "message"),
    [
        ([('movable="false"', 'movable="true"')], "<box id='north'> is movable"),
        ([('0.3" movable="false"', '0.3" movable="true"')], "<cylinder id='post'> lacks the attribute 'mass'"),
        ([create_entity_insertion('<floor id="f" source="image" path="f.png"/>')], "path='f.png', which should be"),
        ([create_entity_insertion('<floor id="f"/>')], "<floor id='f'> lacks source=\"image\""),
        (
            [
                create_entity_insertion('<floor source="loop_functions"/>'),
                ("<media>", '<loop_functions label="nest"/><media>'),
            ],
            "painted by compiled code, in <loop_functions label='nest'>",
        ),
        ([create_entity_insertion('<e-puck id="e"/>')], "<e-puck id='e'> is not a box"),
        ([('"0, 1.5, 0"', '"0, 1.5, 0.3"')], "<box id='north'> is raised or tilted"),
        ([('orientation="90, 0, 0"', 'orientation="0, 90, 0"')], "<box id='east'> is raised or tilted"),
        ([('"0, 1.5, 0"', '"0, 1,5, 0"')], "<box id='north'>, <body> has position='0, 1,5, 0', which should be 3"),
        ([('radius="0.1"', 'radius="nan"')], "radius='nan', which should be a number"),
        ([('height="0.3"', 'height="0.005"')], "cylinders[1].height = 0.005"),
        ([('std_dev="360', 'std_dev="20')], "a std_dev of 180 or more"),
        ([(ROBOTS_XML, "")], "contains no foot-bots"),
        ([('quantity="3"', 'quantity="999999999"')], "<box> entities; the maximum is 5,000"),
        (
            [(POST_POSITION_XML, '<position method="constant" values="0, 1.5, 0"/>')],
            "no collision-free poses for 3 of <cylinder id='post'>",
        ),
        ([(POST_POSITION_XML, '<position method="poisson"/>')], "choose from: uniform"),
        ([("</argos-configuration>", "")], "invalid XML: no element found: line 4"),
        ([('length="10"', "length=${LENGTH}")], "substitute each"),
        ([("<argos-c", '<!DOCTYPE a [<!ENTITY b "c">]><argos-c')], "<!DOCTYPE> is not allowed"),
        ([create_entity_insertion(" " * 2_000_000)], "larger than 2,000,000 bytes"),
        ([("<media>", "<brinkbot>[1]</brinkbot><media>")], "<brinkbot> should contain a JSON object"),
    ],
)
def test_error_identifies_unsupported_input(replacements, message):
    with pytest.raises(InputError, match=f"room.argos.*{re.escape(message)}"):
        load_modified_sample(*replacements)


def test_several_start_areas_keep_their_robot_counts_and_headings():
    second_group = ROBOTS_XML.replace('"-1.4, -1.4, 0"', '"-1.4, 1, 0"').replace('"1.4, 0, 0"', '"1.4, 1.4, 0"')
    leader = '<foot-bot id="leader"><body position="-1.2, 0.7, 0" orientation="45, 0, 0"/></foot-bot>'
    arena = load_modified_sample(create_entity_insertion(second_group.replace('"10"', '"4"') + leader))
    x, y, headings = sample_poses(FOOT_BOT, arena, create_rng_states(0, "pose", range(15))[None])[0].T
    assert [(y <= 0).sum(), (y >= 1).sum()] == [10, 4]
    assert (x[y == 0.7].tolist(), headings[y == 0.7].tolist()) == ([-1.2], [np.pi / 4])


def test_movable_cylinders_keep_the_obstacle_sequence_and_the_friction_force_of_argos():
    scattered = ROBOTS_XML.replace("foot-bot", "cylinder").replace(
        'id="robot"', 'id="c" radius="0.05" height="0.1" mass="0.2" movable="true"'
    )
    posts = '0.3" movable="false"', '0.3" movable="true" mass="2"'
    static_arena, arena = load_modified_sample(), load_modified_sample(posts, create_entity_insertion(scattered))
    *fixed_groups, scattered_group = arena.movable_cylinders
    assert (arena.boxes, arena.cylinders) == (static_arena.boxes, ())
    assert [group.center for group in fixed_groups] == [post.center for post in static_arena.cylinders]
    assert (scattered_group.count, scattered_group.bounds) == (10, (-1.4, 1.4, -1.4, 0))
    assert [group.friction * group.mass * 9.81 for group in arena.movable_cylinders] == pytest.approx([1.49] * 4)

    engine = '<dynamics2d id="plane"><friction cylinder_linear_friction="19.62"/></dynamics2d>'
    assert load_modified_sample(posts, ('<dynamics2d id="plane" />', engine)).movable_cylinders[0].friction == 1

    # Obstacles that are distributed later avoid the cylinders, whether those are movable or not.
    movable_first, static_first = (
        load_modified_sample((ROBOTS_XML, xml + ROBOTS_XML)) for xml in (scattered, scattered.replace("true", "false"))
    )
    assert movable_first.boxes == static_first.boxes != static_arena.boxes
    assert [group.count for group in movable_first.movable_cylinders] == [10]


def test_floor_image_spans_the_arena_size_around_the_origin():
    Image.new("L", (4, 4)).save("f.png")
    floor = create_entity_insertion('<floor id="f" source="image" path="f.png"/>')
    arena = load_modified_sample(floor, ('size="4, 4, 2"', 'size="4, 5, 2"'))
    assert arena.floor_image.bounds == (-2, 2, -2.5, 2.5)
    with pytest.warns(UserWarning, match="centred on the origin"):
        assert load_modified_sample(floor, ('center="0, 0', 'center="1, 0')).floor_image.bounds == (-2, 2, -2, 2)


def test_loop_functions_emit_warning():
    with pytest.warns(UserWarning, match="label='score'> is compiled code"):
        arena = load_modified_sample(("<media>", '<loop_functions label="score"/><media>'))
    assert arena == load_modified_sample()


def test_study_validates_capacity_of_argos_arena():
    load_modified_sample((ROBOTS_XML, '<foot-bot id="r"><body position="0, 0, 0"/></foot-bot>'))
    Path("study.toml").write_text('arena = "room.argos"\nrobots = 10')
    with pytest.raises(InputError, match="fit in the arena's start area"):
        brinkbot.read_study("study.toml")


def create_walls_xml(*corners):
    """Return the XML of walls, 0.02 m thick, along the closed polygon with `corners`."""
    points = [complex(*corner) for corner in corners]
    return "".join(
        f'<box id="w" size="{abs(end - start)}, 0.02, 0.2" movable="false"><body position='
        f'"{(start + end).real / 2}, {(start + end).imag / 2}, 0" orientation="{np.angle(end - start, deg=True)},0,0"/>'
        "</box>"
        for start, end in pairwise([*points, points[0]])
    )


def create_circle_points(radius, point_count):
    angles = np.linspace(0, 2 * np.pi, point_count, endpoint=False)
    return np.column_stack([radius * np.cos(angles), radius * np.sin(angles)]).tolist()


def create_square_corners(x, y, half_size):
    return [(x + half_size * dx, y + half_size * dy) for dx, dy in ((-1, -1), (1, -1), (1, 1), (-1, 1))]


def load_arena_with_robots(obstacles, positions):
    """Load an arena with the XML `obstacles` and one fixed foot-bot at each of `positions`."""
    robots = "".join(f'<foot-bot id="r"><body position="{x}, {y}, 0"/></foot-bot>' for x, y in positions)
    Path("room.argos").write_text(f"<argos-configuration><arena>{obstacles}{robots}</arena></argos-configuration>")
    return load_arena("room.argos")


def sample_start_positions(arena):
    return sample_poses(FOOT_BOT, arena, create_rng_states(0, "pose", range(2000)).reshape(-1, 4, 1)).reshape(-1, 3)[
        :, :2
    ]


L_SHAPE = [(0, 0), (4, 0), (4, 1), (1, 1), (1, 4), (0, 4)]


@pytest.mark.parametrize(
    ("enclosures", "holes", "positions"),
    [
        pytest.param([create_circle_points(2, 12)], [], create_circle_points(1.7, 8), id="round"),
        pytest.param([L_SHAPE], [], [(3.5, 0.5), (0.5, 3.5)], id="L-shaped"),
        pytest.param([[(0, 0), (4, 0), (0, 4)]], [], [(3, 0.3), (0.3, 3)], id="triangular"),
        pytest.param([[(0, 0), (400, 0), (0, 400)]], [], [(300, 30), (30, 300)], id="large"),
        pytest.param(
            [create_square_corners(x, 0, 1) for x in (-3, 3)],
            [create_square_corners(0, 0, 1)],
            [(-3, -0.5), (3, 0.5)],
            id="disconnected",
        ),
        pytest.param(
            [create_square_corners(0, 0, 2)],
            [create_square_corners(0, 0, 0.7)],
            create_circle_points(1.5, 4),
            id="hollow obstacle",
        ),
    ],
)
def test_starts_are_restricted_to_regions_of_fixed_robots(enclosures, holes, positions):
    starts = sample_start_positions(
        load_arena_with_robots("".join(create_walls_xml(*corners) for corners in enclosures + holes), positions)
    )
    is_enclosed = np.array([Polygon(corners).contains_points(starts) for corners in enclosures])
    assert is_enclosed.any(axis=0).all()
    assert is_enclosed.mean(axis=1) == pytest.approx(1 / len(enclosures), abs=0.05)
    assert not any(Polygon(corners).contains_points(starts).any() for corners in holes)


@pytest.mark.parametrize("size", [310, 400, 490])
def test_positions_near_walls_of_large_arena_are_reachable(size):
    walls = create_walls_xml((0, 0), (size, 0), (0, size))
    arena = load_arena_with_robots(walls, [(0.9 * size, 0.1), (0.1, 0.9 * size)])
    assert arena.start.reachable_from
    assert compute_robot_capacity(FOOT_BOT, arena) > 0
    assert sample_start_positions(arena).sum(axis=1).max() < size
    offset = 0.1 / np.sqrt(2)  # Per axis, for 0.1 m from the middle of the diagonal wall
    diagonal_poses = np.array([(x, size - x, 0) for x in np.linspace(10, 20, 37)])
    assert not find_invalid_poses(FOOT_BOT, arena, diagonal_poses - (offset, offset, 0)).any()
    assert find_invalid_poses(FOOT_BOT, arena, np.add(diagonal_poses, (offset, offset, 0))).all()
    for x, y in (diagonal_poses[:3, :2] - offset).tolist():
        start = {"x": x, "y": y, "reachable_from": [(x, y)]}
        assert compute_robot_capacity(FOOT_BOT, brinkbot.Arena(start=start, boxes=arena.boxes)) == 1


def test_gaps_narrower_than_robot_do_not_connect_regions():
    posts = "".join(
        f'<cylinder id="p" radius="0.05" height="0.2" movable="false"><body position="{x}, {y}, 0"/></cylinder>'
        for x, y in create_circle_points(2, 54)  # The gaps are 0.13 m wide.
    )
    assert np.hypot(*sample_start_positions(load_arena_with_robots(posts, create_circle_points(1.7, 8))).T).max() < 2


def test_redundant_reachable_from_is_not_serialized():
    arena = load_arena_with_robots(create_walls_xml(*create_square_corners(0, 0, 2)), create_square_corners(0, 0, 1.88))
    assert arena.model_dump()["start"].keys() == {"x", "y", "heading"}


def test_capacity_and_pose_validation_exclude_unreachable_regions():
    arena = load_arena_with_robots(create_walls_xml(*L_SHAPE), [(3.9, 0.1), (0.1, 3.9)])
    free_area = 2 * 3.81 * 0.81 - 0.81**2  # For a robot's centre, which stays 0.095 m from the middle of each wall
    assert compute_robot_capacity(FOOT_BOT, arena) == pytest.approx(0.5 * free_area / (np.pi * 0.085**2), rel=0.03)
    poses = np.array([(0.5, 0.5, 0), (3, 3, 0), (9, 9, 0), (2, 0.093, 0)])
    assert find_invalid_poses(FOOT_BOT, arena, poses).tolist() == [False, True, True, False]

"""Tests of the validation of robot models."""

import re
import tomllib
from pathlib import Path

import pydantic
import pytest
import tomli_w

import brinkbot

from support.helpers import EXAMPLES

THYMIO_TEXT = (EXAMPLES / "thymio.toml").read_text("utf-8")
THYMIO = tomllib.loads(THYMIO_TEXT)


def override_proximity(**fields):
    return {"proximity": THYMIO["proximity"] | fields}


INVALID_FIELDS = [
    ({"radius": -0.06}, "radius = -0.06: should be a number from 0.01 to 1"),
    ({"radius": float("nan")}, "radius = nan: should be a number from 0.01 to 1"),
    ({"mass": "270 g"}, "mass = '270 g': should be a number from 0.005 to 1,000"),
    ({"radus": 0.06}, "'radus' is not a setting; did you mean 'radius'?"),
    (
        {"max_speed": 0.5},
        "max_speed = 0.5: robots of radius = 0.06 could tunnel through each other within a step; expected at most 0.36",
    ),
    ({"speed": 0.3}, "speed = 0.3: should be at most max_speed = 0.2"),
    ({"wheel_track": 0.2}, "wheel_track = 0.2: should be from 0.5 to 2 times radius = 0.06"),
    (override_proximity(range=0), "proximity.range = 0: should be a number from 0.001 to 10"),
    (override_proximity(rang=0.1), "proximity: 'rang' is not a setting; did you mean 'range'?"),
    (override_proximity(offset=0.01, range=0.02), "the rays should end outside radius = 0.06"),
    (override_proximity(angles=[]), "proximity.angles = []: should list 1 to 64 sensors, not 0"),
    (override_proximity(angles=[0, 400]), "proximity.angles[2] = 400: should be a number from -360 to 360"),
    (
        override_proximity(angles=list(range(65))),
        "proximity.angles = [0, 1, 2, 3, 4, 5, ...]: should list 1 to 64 sensors, not 65",
    ),
    ({"light": {"angles": [0] * 65}}, "light.angles = [0, 0, 0, 0, 0, 0, ...]: should list 1 to 64 sensors, not 65"),
    ({"ground": {"positions": [[0, 0]] * 65}}, "should list 1 to 64 sensors, not 65"),
    (
        override_proximity(response={"table": [[0.1, 0], [0, 1]]}),
        "proximity.response.table = [[0.1, 0], [0, 1]]: should be sorted by increasing distance, but 0.0 follows 0.1",
    ),
    (
        override_proximity(response={"table": [[0, 1]]}),
        "proximity.response.table = [[0, 1]]: should list 2 to 256 rows, not 1",
    ),
    (
        override_proximity(response={"table": [[0, 4500], [0.1, 0]]}),
        "proximity.response.table[1][2] = 4500: should be a number from 0 to 1",
    ),
    (
        override_proximity(response={}),
        "proximity.response: should have exactly one of table, polynomial and reciprocal",
    ),
]


@pytest.mark.parametrize(("fields", "message"), INVALID_FIELDS)
def test_invalid_model_is_rejected_in_every_interface(cli, fields, message):
    fields = THYMIO | fields
    Path("robot.toml").write_text(tomli_w.dumps(fields))
    status, _, stderr = cli("run", "demo", "--set", "robot_model=robot.toml")
    assert status == 2
    assert stderr.startswith("brinkbot: in robot.toml: ")
    assert message in stderr
    assert not Path("runs").exists()
    with pytest.raises(brinkbot.InputError, match=f"^in robot_model: .*{re.escape(message)}"):
        brinkbot.read_study({"robot_model": fields})
    with pytest.raises(brinkbot.InputError, match=f"^robot_model.*{re.escape(message)}"):
        brinkbot.parallel_env("obstacle-avoidance", robot_model=fields, physics="planar")
    with pytest.raises(pydantic.ValidationError):
        brinkbot.RobotModel(**fields)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("absent.toml", "robot_model 'absent.toml' is neither a file nor built in; choose from: e-puck, foot-bot"),
        ("epuck", "did you mean 'e-puck'?"),
        ("3", "robot_model = 3: should be a file, a brinkbot.RobotModel or one of e-puck, foot-bot"),
        ("{radius = 0.05}", "in robot_model: height is missing"),
    ],
)
def test_invalid_reference_exits_with_status_2(cli, value, message):
    status, _, stderr = cli("run", "demo", "--set", f"robot_model={value}")
    assert status == 2
    assert message in stderr


def test_error_names_the_invalid_model_instead_of_its_dependent_defaults():
    with pytest.raises(brinkbot.InputError, match=r"^robot_model = 'absent\.toml': .* neither a file nor built in"):
        brinkbot.parallel_env("obstacle-avoidance", robot_model="absent.toml", physics="planar")
    with pytest.raises(brinkbot.InputError, match=r"^robots = 0: should be an integer"):
        brinkbot.read_study({"robot_model": "e-puck", "robots": 0})


def test_file_with_byte_order_mark_and_crlf_gives_the_same_model():
    Path("robot.toml").write_text(THYMIO_TEXT, encoding="utf-8-sig", newline="\r\n")
    assert brinkbot.load_robot_model("robot.toml") == brinkbot.RobotModel(**THYMIO)

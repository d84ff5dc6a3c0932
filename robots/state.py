"""The state record of one robot. Units are metres, seconds and radians."""

import functools
from typing import Any, cast

import numpy as np

from brinkbot.core.portable_math import atan2_array, sincos_array

CONTACT_DISTANCE = 0.002  # A smaller clearance counts as a contact.
MESSAGE_BYTES = 10

_FIELDS = [
    # Outputs of the physics engine.
    ("x", np.float64),
    ("y", np.float64),
    ("cos", np.float64),  # The heading, as a unit vector
    ("sin", np.float64),
    ("vx", np.float64),  # Only the planar engine uses the three velocities.
    ("vy", np.float64),
    ("angular_velocity", np.float64),
    ("step_distance", np.float64),  # The distance moved in the last step
    ("clearance", np.float64),  # From the rim to the nearest obstacle or robot, limited by the interaction range
    ("visible_lamp_mask", np.int64),  # One bit per lamp
    # Summaries of the sensor readings, and the task's input bits.
    ("proximity_bits", np.int64),  # One bit per 45° sector
    ("light_bits", np.int64),
    ("theta", np.float64),  # The maximum proximity reading
    ("task_bits", np.int64),
    # Commands, in [0, 1], or in [-1, 1] for reversible wheels.
    ("left", np.float64),
    ("right", np.float64),
    ("hook", np.float64),
    # Outputs of the motor model.
    ("left_speed", np.float64),
    ("right_speed", np.float64),
    ("left_gain", np.float32),  # The fraction of its commanded speed that a wheel reaches, before noise
    ("right_gain", np.float32),
    # The rewards of the last step, and totals for the current epoch.
    ("movement_reward", np.float64),
    ("bonus", np.float64),
    ("score", np.float64),
    ("distance_covered", np.float64),
    ("contacts", np.int64),
    # Identity, random state and flags.
    ("number", np.int64),  # The robot's index in its swarm
    ("rng_state", np.uint64, (1,)),  # The generator state for sensor and wheel noise
    ("stream", np.uint64, (1,)),  # The generator state for the task
    ("fault_seed", np.uint64),  # Selects the faulty sensors and wheels
    ("step_noise_key", np.uint64),  # Drawn once per step; all sensor noise is a hash of it
    ("message", np.uint8, MESSAGE_BYTES),
    ("placed", np.bool_),  # True if the pose was set since the last epoch
    ("has_velocity", np.bool_),  # False until the first step of an epoch
]
STATE_FIELD_NAMES = [str(field[0]) for field in _FIELDS]  # The fields that every record type has in the same form

RecordFields = tuple[tuple[str, tuple[int, ...]], ...]  # The name and the shape of each float32 field


@functools.cache
def create_robot_dtype(reading_counts: tuple[tuple[str, int], ...], extra_fields: RecordFields = ()) -> np.dtype:
    """Return the record type of a robot that has an array field for each (sensor name, count) in `reading_counts`.

    The counts are part of the type, so they are constants in compiled code. An absent sensor has one reading, of 0.
    The field `distances` holds the distance from the centre to each proximity ray's hit, or infinity. `extra_fields`
    are contiguous.
    """
    counts = {name: max(count, 1) for name, count in reading_counts}
    shapes = [(name, (count,)) for name, count in {"distances": counts["proximity"], **counts}.items()]
    fields = [(name, np.float32, shape) for name, shape in (*shapes, *extra_fields)] + _FIELDS
    return np.dtype(fields, align=True)


def get_word_offset(robots: np.ndarray, field_name: str) -> int:
    """Return the offset of the field `field_name` in a record of `robots`, in float32 words."""
    return int(cast(Any, robots.dtype.fields)[field_name][1]) // 4


def view_fields(robots: np.ndarray, first_field: str, word_count: int) -> np.ndarray:
    """Return `word_count` float32 words of `robots` from the field `first_field`, as [flat robot index, word]."""
    offset = get_word_offset(robots, first_field)
    return robots.view(np.float32).reshape(robots.size, -1)[:, offset : offset + word_count]


def get_poses(robots: np.ndarray) -> np.ndarray:
    """Return the poses (x, y, heading) of `robots`, with shape `(*robots.shape, 3)`."""
    headings = atan2_array(robots["sin"].flatten(), robots["cos"].flatten()).reshape(robots.shape)
    return np.stack([robots["x"], robots["y"], headings], axis=-1)


def set_poses(robots: np.ndarray, poses: np.ndarray) -> None:
    """Move `robots` to `poses`, whose last axis is (x, y, heading), and set their `placed` flags."""
    robots["x"], robots["y"], headings = np.moveaxis(poses, -1, 0)
    robots["sin"], robots["cos"] = sincos_array(headings.flatten()).reshape(2, *headings.shape)
    robots["placed"] = True

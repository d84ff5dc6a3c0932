"""The trajectories of an arena's objects in an evaluation, as a DataFrame."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
import pandas as pd

from brinkbot.core.errors import InputError
from brinkbot.envs.base import TaskConfig
from brinkbot.envs.rendering.state_recorder import SwarmStateRecorder
from brinkbot.envs.swarm.config import SwarmConfig
from brinkbot.evaluation.evaluator import Evaluator
from brinkbot.recording.episodes import record_episode

_RECORDED_FIELDS = ("is_item", "group", "x", "y", "vx", "vy", "radius", "is_present", "carrier")
_MAX_ROW_COUNT = 10_000_000


def record_object_table(task: TaskConfig, evaluate: Callable[[Evaluator], Any]) -> pd.DataFrame:
    """Return a row per object before each step, and after the last, of the evaluation of `task` in `evaluate`."""
    swarm_task = cast(SwarmConfig, task)
    if not (task.in_arena and swarm_task.arena.object_count):
        raise InputError(f"objects = True: task = {task.name!r} needs an arena with movable_cylinders or items")
    if (row_count := (swarm_task.steps + 1) * swarm_task.arena.object_count) > _MAX_ROW_COUNT:
        raise InputError(
            f"objects = True: steps = {swarm_task.steps} would give {row_count:,} rows; "
            f"the maximum is {_MAX_ROW_COUNT:,}"
        )
    episode = record_episode(
        task, evaluate, lambda recorder, _: {"objects": cast(SwarmStateRecorder, recorder).capture_objects()}
    )
    objects = episode.states["objects"][:, 0]
    steps, object_indices = np.indices(objects.shape).reshape(2, -1)
    columns = {field: objects[field].ravel() for field in _RECORDED_FIELDS}
    return pd.DataFrame({"step": steps, "object": object_indices} | columns)

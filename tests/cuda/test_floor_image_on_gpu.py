"""Floor images on a GPU."""

import pandas as pd

from support.emulated_gpu import evaluate_random_controllers
from support.object_arena import create_object_arena


def create_settings():
    arena = create_object_arena().model_copy(update={"movable_cylinders": (), "items": ()})
    return {"task": "homing", "arena": arena, "controller": "neural-network", "observation": "raw", "steps": 60}


def test_scores_equal_cpu_scores(gpu):
    actual, expected = (evaluate_random_controllers(create_settings(), device) for device in ("cuda", "cpu"))
    pd.testing.assert_frame_equal(actual, expected, check_exact=True)
    assert expected["score"].nunique() > 1

"""Signals, users' sensors, real inputs and outputs, and the reference models on a GPU."""

import re

import pandas as pd
import pytest

from support.emulated_gpu import compile_last_kernel, evaluate_random_controllers
from support.helpers import EXAMPLES

SIGNALLING = {
    "task": "site-selection",
    "controller": "neural-network",
    "sensors": f"proximity+compass+{EXAMPLES}/range_finder.py:RangeFinder",
    "observation": "raw",
    "action": "reversible",
    "signal_sectors": 4,
    "packet_loss": 0.3,
    "stuck_sensors": 4,
    "dead_wheels": 1,
    "wheel_noise": 0.1,
    "robots": 9,
}
MISSION = {"task": "automode-foraging", "controller": "state-machine", "robots": 20, "steps": 40}


@pytest.mark.parametrize("settings", [SIGNALLING, MISSION], ids=["signals", "mission"])
def test_scores_equal_cpu_scores(settings, gpu):
    actual, expected = (evaluate_random_controllers(settings, device) for device in ("cuda", "cpu"))
    pd.testing.assert_frame_equal(actual, expected, check_exact=True)
    assert expected["distance_covered"].nunique() > 1


def test_user_sensor_compiles_to_correctly_rounded_ptx(emulated_gpu):
    evaluate_random_controllers(SIGNALLING, "cuda", count=1)
    ptx = compile_last_kernel(emulated_gpu)
    assert not re.findall(r"\b(?:add|sub|mul)\.f\d+|\.approx|\.ftz|div\.full|fma\.rn\.f32", ptx)

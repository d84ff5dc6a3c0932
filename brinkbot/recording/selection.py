"""Selection of the champion that a report shows."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from brinkbot.controllers.controller import Controller

_PROBE_STEP_COUNT = 50
_PROBE_DENSITIES = (0.1, 0.3, 0.6, 0.9)  # The probability that an input is active, in each probe sequence


def select_champion(test_scores: ArrayLike, load_controller: Callable[[int], Controller]) -> int:
    """Return the index of the sensor-dependent controller with the highest of `test_scores`, or else the argmax."""
    ranking = np.argsort(np.negative(test_scores), kind="stable").tolist()
    if len(ranking) == 1:
        return int(ranking[0])
    return int(next((index for index in ranking if is_sensor_dependent(load_controller(index))), ranking[0]))


def is_sensor_dependent(controller: Controller) -> bool:
    """Return whether the outputs of `controller` differ between seeded random inputs and constant inputs.

    This black-box test applies to every controller type. Connectivity alone would also count a truth table that
    ignores the input, or a signal that never reaches an output.
    """
    channels = controller.channels
    rng = np.random.default_rng(0)
    spans = channels.spans or [None] * channels.inputs
    low, high = np.reshape([span or (0, 1) for span in spans], (-1, 2)).T
    is_binary = np.array([span is None for span in spans], bool)
    shape = _PROBE_STEP_COUNT, channels.inputs

    def compute_actions(density: float) -> np.ndarray:
        levels = (rng.random(shape) < density) * np.where(is_binary, 1, rng.random(shape))
        controller.reset(seed=0)
        return np.array([controller.act(observation) for observation in low + levels * (high - low)])

    baseline_actions = compute_actions(0)
    return any(not np.array_equal(compute_actions(density), baseline_actions) for density in _PROBE_DENSITIES)

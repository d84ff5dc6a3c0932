"""Read-only access to the state of a running episode batch, for replay tables and the report's player."""

from typing import Any, NamedTuple

import numpy as np

Arrays = dict[str, np.ndarray]


class TimeSeries(NamedTuple):
    """An array with one row per step, and its compression parameters."""

    values: np.ndarray
    resolution: float = 1  # Quantization step
    smooth: bool = False  # Whether consecutive rows are similar, which favours delta encoding


class StateRecorder:
    """A read-only observer of an episode batch between steps. Each task family has a subclass."""

    def __init__(self, episode_batch: Any, trials: int) -> None:
        self.episode_batch = episode_batch
        self.trials = trials

    def get_scores(self) -> np.ndarray:
        """Return the cumulative score of each episode."""
        raise NotImplementedError

    def get_active_mask(self) -> np.ndarray:
        """Return a boolean per episode, which is false for episodes that terminated before the rest of the batch."""
        return np.ones(self.trials, np.bool_)

    def get_state_columns(self) -> Arrays:
        """Return the scalar state variables, such as a robot's pose, as arrays of shape [episode] keyed by name."""
        return {}

    def capture_state(self) -> Arrays:
        """Return copies of the current state that `create_playback_data` needs, with one row per episode."""
        return {}

    def create_playback_data(self, states: Arrays) -> tuple[dict[str, Any], dict[str, TimeSeries]]:
        """Return the player's static JSON data and its time series, from captured `states` of shape [step, episode]."""
        return {}, {}

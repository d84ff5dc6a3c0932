"""Recording of episodic tasks' state, for replay tables and the report's player."""

from typing import Any

import numpy as np
from PIL import Image, ImageOps

from brinkbot.envs.episodic.episode_batch import IndependentEpisodeBatch
from brinkbot.envs.episodic.rendering import render_task_image
from brinkbot.envs.episodic.tasks.base import TrialTask
from brinkbot.envs.state_recorder import Arrays, StateRecorder, TimeSeries

# Limits for all frames of a recording together.
_MAX_PIXELS = 4_000_000
_MAX_COLORS = 16


class EpisodicStateRecorder(StateRecorder):
    """A `StateRecorder` that reads the state records of an `IndependentEpisodeBatch`."""

    def __init__(self, batch: IndependentEpisodeBatch, task: TrialTask) -> None:
        super().__init__(batch, len(batch.episodes))
        self._task = task

    def get_scores(self) -> np.ndarray:
        return self.episode_batch.episodes["score"]

    def get_active_mask(self) -> np.ndarray:
        return ~self.episode_batch.episodes["done"]

    def get_state_columns(self) -> Arrays:
        """Return a copy of each scalar field of the task's `state`, with one value per episode."""
        episodes = self.episode_batch.episodes
        return {name: episodes[name].copy() for name, *_ in self._task.state if episodes[name].ndim == 1}

    def capture_state(self) -> Arrays:
        return {"trial": self.episode_batch.episodes.copy()} if self._task.picture else {}

    def create_playback_data(self, states: Arrays) -> tuple[dict[str, Any], dict[str, TimeSeries]]:
        """Return a palette, and the frames of the first episode in `states` as palette indices [step, y, x]."""
        rendered = (render_task_image(self._task, episodes[0]) for episodes in states.get("trial", ()))
        images = [image for image in rendered if image]
        if not images:
            return {}, {}
        max_size = np.max([image.size for image in images], axis=0)
        scale = min(1, (_MAX_PIXELS / len(images) / max_size.prod()) ** 0.5)
        width, height = np.ceil(max_size * scale).astype(int)
        frames = [
            np.asarray(ImageOps.pad(image.convert("RGB"), (width, height), Image.Resampling.NEAREST, "white"))
            for image in images
        ]
        # Quantising the frames as one image gives them a common palette.
        quantized = Image.fromarray(np.concatenate(frames)).quantize(_MAX_COLORS, Image.Quantize.FASTOCTREE)
        palette = np.reshape(quantized.getpalette() or (), (-1, 3)).tolist()
        return {"palette": palette}, {"picture": TimeSeries(np.asarray(quantized).reshape(len(frames), height, width))}

"""Rendering of an episode: the task's optional image, above a text panel with the inputs, outputs and score."""

import textwrap
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from brinkbot.envs.episodic.tasks.base import TrialTask

_FRAME_SIZE = 480  # Pixels
_PANEL_HEIGHT = 100  # Pixels
_LINE_LENGTH = 62  # Characters
_COLORS = {
    "w": (255, 255, 255),
    "s": (190, 196, 204),
    "k": (0, 0, 0),
    "y": (230, 159, 0),
    "r": (213, 94, 0),
    "g": (0, 158, 115),
    "b": (0, 114, 178),
}
_PALETTE = np.array([_COLORS.get(chr(code), _COLORS["k"]) for code in range(128)], np.uint8)


def render_task_image(task: TrialTask, episode: np.void) -> Image.Image | None:
    """Return `task.picture(episode)` as an image, with one pixel per grid cell, or `None` without `task.picture`."""
    picture = task.picture and task.picture(episode)
    if isinstance(picture, np.ndarray):
        return Image.fromarray(_PALETTE[np.ascontiguousarray(picture).view(np.uint32)])
    return picture


def render_frame(task: TrialTask, episode: np.void, inputs: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    """Return an RGB array [y, x, 3] that shows `episode` of `task`, the current `inputs` and the last `outputs`."""
    image_height = _FRAME_SIZE - _PANEL_HEIGHT if task.picture else 0
    frame = Image.new("RGB", (_FRAME_SIZE, image_height + _PANEL_HEIGHT), "whitesmoke")
    if image := render_task_image(task, episode):
        frame.paste(ImageOps.pad(image, (_FRAME_SIZE, image_height), Image.Resampling.NEAREST, "whitesmoke"))
    input_names, output_names = task.channels.names
    lines = [
        f"step {episode['tick']}, score {episode['score']:.2f}",
        *_format_channels("inputs", input_names, inputs, is_continuous=bool(task.input_bounds)),
        *_format_channels("last outputs", output_names, outputs, is_continuous=bool(task.output_bound)),
    ]
    ImageDraw.Draw(frame).text((10, image_height + 5), "\n".join(lines), "black", ImageFont.load_default(15), spacing=3)
    return np.array(frame)


def _format_channels(label: str, names: Sequence[str], values: np.ndarray, *, is_continuous: bool) -> list[str]:
    """Return at most two lines with `label`, `names` and `values`. Unless `is_continuous`, list only active names."""
    channels = zip(names, values, strict=True)
    if is_continuous:
        entries = [f"{name} {value:+.2f}" for name, value in channels]
    else:
        entries = [name for name, value in channels if value > 0]
        label += " on"
    return textwrap.wrap(f"{label}: {', '.join(entries) or 'none'}", _LINE_LENGTH, max_lines=2)

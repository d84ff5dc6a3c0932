"""The viewer's output loops: an interactive PyBullet window, and video recording."""

import contextlib
import dataclasses
import itertools
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

import brinkbot
from brinkbot.core.atomic_files import write_atomic
from brinkbot.viewer.playback import CellPlayback
from brinkbot.viewer.video import ENCODERS, FRAMES_PER_SECOND

_MAX_FRAME_SECONDS = 0.25  # Keeps the keyboard responsive when the simulation is slower than the requested speed
_SPEEDS = (1, 2, 5, 10, 20, 50, 100, 200, 500, 1000)
_CELL_OFFSETS = {"LEFT_ARROW": -1, "RIGHT_ARROW": 1, "PAGE_UP": -10, "PAGE_DOWN": 10}
_KEYS = ("SPACE", "UP_ARROW", "DOWN_ARROW", *_CELL_OFFSETS)


def run_viewer(playbacks: list[CellPlayback], speed: int) -> None:
    """Display `playbacks`, initially at `speed` steps per frame, until the window is closed."""
    if not brinkbot.has_display():
        raise brinkbot.InputError("a window needs a display, and none is available; use --video FILE.gif instead")
    controls = PlaybackControls(len(playbacks), speed)
    steps = playbacks[0].iter_steps()
    env, caption = next(steps)
    with contextlib.closing(brinkbot.Window(hint=controls.hint)) as window, contextlib.suppress(window.client.error):
        while True:
            previous_cell_index = controls.cell_index
            for key in _get_released_keys(window.client):
                controls.handle_key(key)
            playback = playbacks[controls.cell_index]
            if controls.cell_index != previous_cell_index:
                steps = playback.iter_steps()
                env, caption = next(steps)
            deadline = time.monotonic() + _MAX_FRAME_SECONDS
            for env, caption in itertools.islice(steps, 0 if controls.paused else controls.speed):  # noqa: B007
                if time.monotonic() > deadline:
                    break
            window.show(_get_render_subject(env), f"[{controls.status}] {playback.title}: {caption}")


def _get_render_subject(env: Any) -> Any:
    """Return a rendered image of a Gymnasium `env`, or the `world` of a swarm `env`."""
    try:
        return env.render() if isinstance(env, gym.Env) else env.world
    except gym.error.DependencyNotInstalled as error:
        raise brinkbot.InputError(str(error)) from None


@dataclasses.dataclass
class PlaybackControls:
    """The keyboard-controlled viewer state. PyBullet has buttons and sliders only in its example browser's panels."""

    cell_count: int
    speed: int  # Steps per frame
    cell_index: int = 0
    paused: bool = False

    @property
    def hint(self) -> str:
        text = "space: pause     up, down: speed"
        return f"{text}     left, right: cell" if self.cell_count > 1 else text

    @property
    def status(self) -> str:
        speed_text = "paused" if self.paused else f"speed {self.speed}"
        return f"cell {self.cell_index + 1} of {self.cell_count}, {speed_text}" if self.cell_count > 1 else speed_text

    def handle_key(self, key: str) -> None:
        """Update the state for `key`, a PyBullet key name without the `B3G_` prefix."""
        if key == "SPACE":
            self.paused = not self.paused
        elif key == "UP_ARROW":
            self.speed = min((speed for speed in _SPEEDS if speed > self.speed), default=self.speed)
        elif key == "DOWN_ARROW":
            self.speed = max((speed for speed in _SPEEDS if speed < self.speed), default=self.speed)
        elif key in _CELL_OFFSETS:
            self.cell_index = (self.cell_index + _CELL_OFFSETS[key]) % self.cell_count


def _get_released_keys(client: Any) -> list[str]:
    """Return the keys released since the last call. `client` reports a keystroke within a frame only as a release."""
    key_states = client.getKeyboardEvents()
    return [key for key in _KEYS if key_states.get(getattr(client, f"B3G_{key}"), 0) & client.KEY_WAS_RELEASED]


def record_video(playback: CellPlayback, path: Path, speed: int, seconds: float) -> None:
    """Write a video of `playback` to `path`, with a duration of `seconds` and `speed` steps per frame."""
    if path.suffix.lower() not in ENCODERS or not path.parent.is_dir() or path.is_dir():
        raise brinkbot.InputError(f"--video {path}: should be a .gif or .mp4 file in an existing directory")
    frames = itertools.islice(_render_frames(playback, speed), round(seconds * FRAMES_PER_SECOND))
    try:
        write_atomic(path, ENCODERS[path.suffix.lower()](frames))
    except OSError as error:
        raise brinkbot.InputError(f"can't write {path}: {error.strerror or error}") from None


def _render_frames(playback: CellPlayback, speed: int) -> Iterator[np.ndarray]:
    with contextlib.closing(brinkbot.Camera()) as camera:
        for env, caption in itertools.islice(playback.iter_steps(), 0, None, speed):
            yield camera.show(_get_render_subject(env), f"{playback.title}\n{caption}")

"""Rendering to PyBullet's GUI window, with its panels disabled."""

import time
import weakref
from typing import NamedTuple

import numpy as np

from brinkbot.core.errors import InputError
from brinkbot.envs.rendering.bullet_scene import BulletScene, ImageQuad
from brinkbot.envs.rendering.camera import MAX_SCORE_LABELS
from brinkbot.envs.rendering.scene import Bounds, capture_frame, create_world_scene, expand_bounds
from brinkbot.envs.swarm.arena import SimulatedArena
from brinkbot.robots.model import CONTROL_TIMESTEP
from brinkbot.robots.physics.bullet.client import BulletClient, has_display

_CAMERA_PITCH = -64  # Degrees
_LABEL_CLEARANCE_IN_RADII = 0.9  # Above a robot
_CAPTION_KEY, _HINT_KEY = -1, -2  # Label keys. A robot's label has its body id as the key
_open_windows: weakref.WeakSet[Window] = weakref.WeakSet()

Position = tuple[float, float, float]


class _TextLabel(NamedTuple):
    """A PyBullet debug text item."""

    item_id: int
    text: str
    position: Position


class Window:
    """A PyBullet window that displays an image, or a swarm env's `world` with a score label above each robot.

    Args:
        frame_seconds: The minimum time between frames.
        hint: A line of text below the scene.

    Example:
        >>> window = brinkbot.Window()  # doctest: +SKIP
        >>> window.show(env.world, "the start")  # doctest: +SKIP
    """

    def __init__(self, *, frame_seconds: float = CONTROL_TIMESTEP, hint: str = "") -> None:
        if not has_display():
            raise InputError("a window needs a display, and none is available; use render_mode='rgb_array'")
        if _open_windows:
            raise InputError("PyBullet allows one window per process; close the open window or its env first")
        color_options = " ".join(f"--background_color_{name}=1" for name in ("red", "green", "blue"))
        self.client = client = BulletClient(window_options=f"--width=1280 --height=900 {color_options}")
        _open_windows.add(self)
        for name in ("GUI", "KEYBOARD_SHORTCUTS", "MOUSE_PICKING", "SHADOWS"):
            client.configureDebugVisualizer(getattr(client, f"COV_ENABLE_{name}"), False)
        self._frame_seconds = frame_seconds
        self._hint = hint
        self._last_frame_time = 0.0
        self._labelled_robot_index = 0
        self._labels: dict[int, _TextLabel] = {}
        self._world: SimulatedArena | None = None
        self._image_quad: ImageQuad | None = None

    def show(self, subject: SimulatedArena | np.ndarray, caption: str = "") -> None:
        """Display `subject` below `caption`.

        Args:
            subject: An environment's `world`, or an RGB array.
            caption: A line of text.

        Example:
            window.show(env.unwrapped.world, "epoch 1")
        """
        if isinstance(subject, SimulatedArena):
            self._show_world(subject)
        else:
            self._show_image(subject)
        self._set_label(_CAPTION_KEY, caption, self._caption_position)
        time.sleep(max(0.0, self._last_frame_time + self._frame_seconds - time.monotonic()))
        self._last_frame_time = time.monotonic()

    def close(self) -> None:
        """Close the window. PyBullet allows one open window per process.

        Example:
            window.close()
        """
        _open_windows.discard(self)
        self.client.close()

    def _show_image(self, image: np.ndarray) -> None:
        if self._image_quad is None:
            self._clear_scene()
            self._image_quad = ImageQuad(self.client)
            self._caption_position = (-1.0, 1.08, ImageQuad.ELEVATION)
            self.client.resetDebugVisualizerCamera(1.4, 0, -89.99, (0, 0, ImageQuad.ELEVATION))
            self._set_label(_HINT_KEY, self._hint, (-1, -1.12, ImageQuad.ELEVATION))
        self._image_quad.update(image)

    def _show_world(self, world: SimulatedArena) -> None:
        frame = capture_frame(world)
        if self._world is not world or self._arena is not world.settings.arena:
            self._build_scene(world)
        positions = np.array([robot.pose[:2] for robot in frame.robots])
        if (bounds := expand_bounds(self._bounds, positions)) != self._bounds:
            self._set_viewport(bounds)
        self._bullet_scene.update(frame)
        # A label update blocks until the window's next frame, so labels are updated round-robin, one per call.
        robot_index = (self._labelled_robot_index + 1) % min(len(frame.robots), MAX_SCORE_LABELS)
        self._labelled_robot_index = robot_index
        text = f"{frame.robots[robot_index].score:z.0f}"
        label_z = frame.model.height + _LABEL_CLEARANCE_IN_RADII * frame.model.radius
        self._set_label(self._bullet_scene.robot_bodies[robot_index], text, (0, 0, label_z))

    def _build_scene(self, world: SimulatedArena) -> None:
        client = self.client
        scene = create_world_scene(world)
        client.configureDebugVisualizer(client.COV_ENABLE_RENDERING, False)
        self._clear_scene()
        self._bullet_scene = BulletScene(client, scene, world.settings.robot_model, len(world.robots))
        self._world = world
        self._arena = world.settings.arena
        client.configureDebugVisualizer(client.COV_ENABLE_RENDERING, True)
        self._set_viewport(scene.bounds)

    def _set_viewport(self, bounds: Bounds) -> None:
        """Fit the camera to `bounds`, and reposition the caption and the hint."""
        left, right, bottom, top = self._bounds = bounds
        x, y = (left + right) / 2, (bottom + top) / 2
        extent = max(right - left, top - bottom)
        self.client.resetDebugVisualizerCamera(0.78 * extent, 0, _CAMERA_PITCH, (x, y - 0.08 * extent, 0))
        self._caption_position = x - 0.8 * extent, y + 1.05 * extent, 0.0
        self._set_label(_HINT_KEY, self._hint, (x - extent / 2, y - 0.56 * extent, 0))

    def _clear_scene(self) -> None:
        self.client.removeAllUserDebugItems()
        self._labels.clear()
        self._world = self._image_quad = None

    def _set_label(self, key: int, text: str, position: Position) -> None:
        """Display `text` at `position`, which is relative to the body with id `key` unless `key` is negative."""
        label = self._labels.get(key, _TextLabel(-1, "", position))
        if (text, position) != (label.text, label.position):
            item_id = self.client.addUserDebugText(
                text, position, (0, 0, 0.4), 1.2, parentObjectUniqueId=max(-1, key), replaceItemUniqueId=label.item_id
            )
            self._labels[key] = _TextLabel(item_id, text, position)

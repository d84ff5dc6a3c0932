"""Top-down image rendering, which needs neither a display nor PyBullet."""

from collections.abc import Iterable

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from brinkbot.envs.rendering.scene import Bounds, SceneShape, capture_frame, create_world_scene, expand_bounds
from brinkbot.envs.swarm.arena import SimulatedArena
from brinkbot.robots.arena.model import Arena

MAX_SCORE_LABELS = 50
_SUPERSAMPLING_FACTOR = 2  # For anti-aliasing


class Camera:
    """A headless renderer of square RGB images of a swarm env's `world`, with a score label above each robot.

    Args:
        size: The image's width and height, in pixels.

    Example:
        >>> env = brinkbot.parallel_env("foraging", physics="planar")
        >>> _ = env.reset(seed=0)
        >>> brinkbot.Camera(1024).show(env.world, "the start").shape
        (1024, 1024, 3)
    """

    def __init__(self, size: int = 512) -> None:
        self._size = size
        self._caption_height = size // 12
        self._font = ImageFont.load_default(max(1, size // 40))
        self._world: SimulatedArena | None = None
        self._arena: Arena | None = None

    def show(self, subject: SimulatedArena | np.ndarray, caption: str = "") -> np.ndarray:
        """Render `subject` below `caption`, and return the RGB array.

        Args:
            subject: An environment's `world`, or an RGB array.
            caption: A line of text.

        Example:
            image = camera.show(env.unwrapped.world, "epoch 1")
        """
        if isinstance(subject, SimulatedArena):
            image = self._render_world(subject)
        else:
            image = Image.new("RGB", (self._size, self._size), "white")
            content_size = (self._size, self._size - self._caption_height)
            image.paste(ImageOps.pad(Image.fromarray(subject), content_size, color="white"), (0, self._caption_height))
        ImageDraw.Draw(image).text((6, 4), caption, "black", self._font)
        return np.array(image)

    def close(self) -> None:
        """Release the reference to the last rendered world.

        Example:
            camera.close()
        """
        self._world = None

    def _render_world(self, world: SimulatedArena) -> Image.Image:
        frame = capture_frame(world)
        positions = np.array([robot.pose[:2] for robot in frame.robots])
        if self._world is not world or self._arena is not world.settings.arena:
            self._world = world
            self._arena = world.settings.arena
            self._scene = create_world_scene(world)
            self._set_viewport(self._scene.bounds)
        if (bounds := expand_bounds(self._bounds, positions)) != self._bounds:
            self._set_viewport(bounds)
        image = self._draw_shapes(self._background.copy(), frame.list_shapes()).reduce(_SUPERSAMPLING_FACTOR)
        draw = ImageDraw.Draw(image)
        label_positions = self._convert_to_pixels(np.add(positions, (0, frame.model.radius)))
        for robot, (x, y) in zip(frame.robots[:MAX_SCORE_LABELS], label_positions, strict=False):
            draw.text((x, y - 1), f"{robot.score:z.0f}", "black", self._font, anchor="mb")
        return image

    def _set_viewport(self, bounds: Bounds) -> None:
        """Fit the view to `bounds`, and redraw the static background."""
        left, right, bottom, top = self._bounds = bounds
        self._center = (left + right) / 2, (bottom + top) / 2
        self._extent = max(right - left, top - bottom)
        blank_image = Image.new("RGB", (_SUPERSAMPLING_FACTOR * self._size,) * 2, "white")
        self._background: Image.Image = self._draw_shapes(blank_image, self._scene.shapes)

    def _convert_to_pixels(self, points: np.ndarray) -> np.ndarray:
        """Convert `points[point, 2]` from metres to pixel coordinates in the final image."""
        scale = 0.96 * (self._size - self._caption_height) / self._extent
        return (points - self._center) * (scale, -scale) + (self._size / 2, (self._size + self._caption_height) / 2)

    def _draw_shapes(self, image: Image.Image, shapes: Iterable[SceneShape]) -> Image.Image:
        draw = ImageDraw.Draw(image)
        for shape in shapes:
            vertices = _SUPERSAMPLING_FACTOR * self._convert_to_pixels(shape.compute_outline())
            if shape.kind == "image" and self._scene.floor_image:
                (left, top), (right, bottom) = (
                    np.rint([vertices.min(axis=0), vertices.max(axis=0)]).astype(int).tolist()
                )
                size = max(right - left, 1), max(bottom - top, 1)
                image.paste(self._scene.floor_image.resize(size, Image.Resampling.BOX), (left, top))
            else:
                draw.polygon(vertices.ravel().tolist(), shape.color)
        return image

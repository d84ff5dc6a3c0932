"""Visual-only PyBullet bodies for scenes and images, independent of the physics engine that runs the simulation."""

import collections
import tempfile

import numpy as np
from PIL import Image, ImageColor, ImageOps

from brinkbot.envs.rendering.scene import (
    ArenaScene,
    Bounds,
    SceneFrame,
    SceneShape,
    compute_ray_overshoot,
    create_robot_shapes,
)
from brinkbot.robots.model import RobotModel
from brinkbot.robots.physics.bullet import bodies, robot_body
from brinkbot.robots.physics.bullet.client import BulletClient
from brinkbot.robots.physics.bullet.robot_body import IDENTITY_QUATERNION, Vector3

_TEXTURE_SIZE = (480, 480)
_FLOOR_TEXTURE_SIZE = (1024, 1024)
_HIDDEN_POSITION = (0.0, 0.0, -1000.0)


class BulletScene:
    """A 3D view of `scene`, with `robot_count` robots of `model`."""

    def __init__(self, client: BulletClient, scene: ArenaScene, model: RobotModel, robot_count: int) -> None:
        self._client = client
        client.resetSimulation()
        floor_shapes = [shape for shape in scene.shapes if not shape.height]
        # Each floor layer is slightly above the previous one, to avoid z-fighting.
        floor_shapes = [
            shape._replace(z=-0.01 - 0.003 * (1 - layer / len(floor_shapes)), height=0.01)
            for layer, shape in enumerate(floor_shapes)
        ]
        for shape in floor_shapes + [shape for shape in scene.shapes if shape.height]:
            if shape.kind == "image" and scene.floor_image:
                # Enlarging first keeps the edges of a small image's pixels sharp under the texture's linear filter.
                texture = scene.floor_image.resize(_FLOOR_TEXTURE_SIZE, Image.Resampling.BOX)
                _create_textured_quad(client, shape.bounds, shape.z + shape.height, texture)
            else:
                self._set_body_pose(self._create_body(shape), shape)
        if robot_body.has_footbot_body(model):
            self.robot_bodies = [robot_body.load_footbot(client) for _ in range(robot_count)]
            self._led_link = robot_body.LED_RING
        else:
            base_shape, *link_shapes = create_robot_shapes(model)
            self.robot_bodies = [self._create_linked_body(base_shape, link_shapes) for _ in range(robot_count)]
            self._led_link = [shape.name for shape in link_shapes].index("leds")
        self._overlay_length_step = compute_ray_overshoot(model)
        self._led_colors = [""] * robot_count
        self._visible_bodies: list[tuple[SceneShape, int]] = []  # (template, body id) per overlay and object
        self._body_pool: dict[SceneShape, list[int]] = collections.defaultdict(list)  # Unused body ids by template

    def update(self, frame: SceneFrame) -> None:
        """Update the robots' poses, their LED colours, the objects and the overlays from `frame`."""
        for robot_index, (body, robot) in enumerate(zip(self.robot_bodies, frame.robots, strict=True)):
            bodies.set_body_pose(self._client, body, *robot.pose)
            if robot.led_color != self._led_colors[robot_index]:
                self._client.changeVisualShape(body, self._led_link, rgbaColor=_convert_to_rgba(robot.led_color))
                self._led_colors[robot_index] = robot.led_color
        step = self._overlay_length_step
        overlays = [overlay._replace(length=step * max(1, round(overlay.length / step))) for overlay in frame.overlays]
        self._show_pooled_shapes([*frame.objects, *overlays])

    def _show_pooled_shapes(self, shapes: list[SceneShape]) -> None:
        """Display `shapes`. Bodies are slow to create and can't be resized, so they are pooled by size and colour."""
        previous_bodies = self._visible_bodies
        self._visible_bodies = []
        for template, body in reversed(previous_bodies):  # In this order, an unchanged shape keeps its body.
            self._body_pool[template].append(body)
        for shape in shapes:
            template = shape._replace(x=0, y=0, z=0, angle=0)
            body = self._body_pool[template].pop() if self._body_pool[template] else self._create_body(template)
            self._set_body_pose(body, shape)
            self._visible_bodies.append((template, body))
        for _, body in set(previous_bodies) - set(self._visible_bodies):
            self._client.resetBasePositionAndOrientation(body, _HIDDEN_POSITION, IDENTITY_QUATERNION)

    def _create_body(self, shape: SceneShape) -> int:
        visual_shape = self._create_visual_shape(shape)
        return int(self._client.createMultiBody(baseVisualShapeIndex=visual_shape, basePosition=_HIDDEN_POSITION))

    def _create_linked_body(self, base_shape: SceneShape, link_shapes: list[SceneShape]) -> int:
        """Return a body of `base_shape` with a fixed link for each of `link_shapes`, since a link has one colour."""
        count = len(link_shapes)
        body = self._client.createMultiBody(
            baseVisualShapeIndex=self._create_visual_shape(base_shape, _compute_center(base_shape)),
            linkMasses=[0] * count,
            linkCollisionShapeIndices=[-1] * count,
            linkVisualShapeIndices=[self._create_visual_shape(shape) for shape in link_shapes],
            linkPositions=[_compute_center(shape) for shape in link_shapes],
            linkOrientations=[bodies.compute_yaw_quaternion(shape.angle) for shape in link_shapes],
            linkInertialFramePositions=[(0, 0, 0)] * count,
            linkInertialFrameOrientations=[IDENTITY_QUATERNION] * count,
            linkParentIndices=[0] * count,
            linkJointTypes=[self._client.JOINT_FIXED] * count,
            linkJointAxis=[(0, 0, 1)] * count,
        )
        return int(body)

    def _create_visual_shape(self, shape: SceneShape, offset: Vector3 = (0, 0, 0)) -> int:
        client = self._client
        visual_shape = client.createVisualShape(
            client.GEOM_CYLINDER if shape.kind == "disc" else client.GEOM_BOX,
            radius=shape.length / 2,
            length=shape.height,
            halfExtents=(shape.length / 2, shape.width / 2, shape.height / 2),
            visualFramePosition=offset,
            rgbaColor=_convert_to_rgba(shape.color),
            specularColor=(0, 0, 0),
        )
        return int(visual_shape)

    def _set_body_pose(self, body: int, shape: SceneShape) -> None:
        orientation = bodies.compute_yaw_quaternion(shape.angle)
        self._client.resetBasePositionAndOrientation(body, _compute_center(shape), orientation)


def _compute_center(shape: SceneShape) -> Vector3:
    return shape.x, shape.y, shape.z + shape.height / 2


def _convert_to_rgba(color: str) -> tuple[float, ...]:
    return (*(value / 255 for value in ImageColor.getrgb(color)), 1.0)


def _create_textured_quad(client: BulletClient, bounds: Bounds, z: float, image: Image.Image) -> int:
    """Create a horizontal rectangle that shows `image` over `bounds` at elevation `z`. Return the texture's id."""
    corners = [(0, 0), (1, 0), (1, 1), (0, 1)]
    visual_shape = client.createVisualShape(
        client.GEOM_MESH,
        vertices=[(bounds[u], bounds[2 + v], z) for u, v in corners],
        indices=[0, 1, 2, 0, 2, 3],
        uvs=corners,
        normals=[(0, 0, 1)] * 4,
        specularColor=(0, 0, 0),
    )
    with tempfile.TemporaryDirectory() as directory:  # PyBullet loads textures only from files.
        path = f"{directory}/texture.png"
        image.save(path)
        texture = client.loadTexture(path)
    body = client.createMultiBody(baseVisualShapeIndex=visual_shape)
    client.changeVisualShape(body, -1, textureUniqueId=texture)
    return int(texture)


class ImageQuad:
    """A textured horizontal square of side 2, centred above the origin, that displays an image."""

    ELEVATION = 1.1  # Above the window's grid and axes

    def __init__(self, client: BulletClient) -> None:
        self._client = client
        client.resetSimulation()
        self._texture = _create_textured_quad(client, (-1, 1, -1, 1), self.ELEVATION, Image.new("RGB", _TEXTURE_SIZE))

    def update(self, image: np.ndarray) -> None:
        """Replace the texture with the RGB array `image`, padded to a square."""
        pixels = ImageOps.pad(Image.fromarray(image), _TEXTURE_SIZE, color="white").tobytes()
        self._client.changeTexture(self._texture, list(pixels), *_TEXTURE_SIZE)

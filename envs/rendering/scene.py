"""A renderer-independent description of an arena, its objects and its robots as boxes and discs.

Units are metres and radians. Lists of shapes are in drawing order, from the floor upwards.
"""

import base64
import io
import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from PIL import Image, ImageColor

from brinkbot.envs.swarm.arena import SimulatedArena
from brinkbot.robots.arena.floor_image import FloorImage
from brinkbot.robots.arena.model import DEFAULT_FLOOR_GREY, MAX_COORDINATE, Arena
from brinkbot.robots.model import RobotModel
from brinkbot.robots.objects import NO_CARRIER
from brinkbot.robots.state import get_poses

Bounds = tuple[float, float, float, float]  # Left, right, bottom and top

_BLACK_FLOOR_COLOR = "#505050"  # Lightened, so that robots and labels are visible on it
_MAX_IMAGE_SIZE = 1024  # Pixels per axis
_MAX_RECORDED_IMAGE_SIZE = 512
_FALLBACK_COLORS = ("teal", "tomato", "goldenrod", "orchid")  # For zones whose names aren't colour names
_MOVABLE_CYLINDER_COLOR = "#b5733c"
_ITEM_COLORS = ("#009e73", "#cc79a7", "#0072b2", "#e69f00")
_UNIT_CIRCLE = np.exp(1j * np.linspace(0, math.tau, 48, endpoint=False)) / 2
_UNIT_SQUARE = np.array([1 + 1j, -1 + 1j, -1 - 1j, 1 - 1j]) / 2
_LED_LEVELS = 4  # Per signal, so that a recording has few distinct colours
_SIGNAL_ABSORPTIONS = 255 * np.eye(3)  # Cyan, magenta and yellow, which mix subtractively


class SceneShape(NamedTuple):
    """An upright box or disc centred on (`x`, `y`), rotated by `angle`. The field names are keys in recordings."""

    kind: Literal["box", "disc", "image"]  # An "image" is an axis-aligned box that shows the scene's `floor_image`.
    name: str  # A label, such as "obstacle", "lamp", "ray" or "zone nest"
    color: str  # "#rrggbb"
    x: float
    y: float
    length: float
    width: float
    angle: float = 0.0
    z: float = 0.0  # Elevation of the base
    height: float = 0.0  # 0 for a floor marking

    def compute_outline(self) -> np.ndarray:
        """Return the vertices of the top view, with shape [vertex, 2]."""
        unit_polygon = _UNIT_CIRCLE if self.kind == "disc" else _UNIT_SQUARE
        vertices = (unit_polygon.real * self.length + 1j * unit_polygon.imag * self.width) * np.exp(1j * self.angle)
        return np.column_stack([self.x + vertices.real, self.y + vertices.imag])

    @property
    def bounds(self) -> Bounds:
        """The bounds of the top view, for `angle` = 0."""
        return self.x - self.length / 2, self.x + self.length / 2, self.y - self.width / 2, self.y + self.width / 2

    def transform_to_world_frame(self, x: float, y: float, heading: float) -> SceneShape:
        """Transform the shape from the local frame with pose (`x`, `y`, `heading`) to the enclosing frame."""
        center = complex(x, y) + complex(self.x, self.y) * complex(math.cos(heading), math.sin(heading))
        return self._replace(x=center.real, y=center.imag, angle=self.angle + heading)


class ArenaScene(NamedTuple):
    """The static geometry of an arena: the floor, its markings, obstacles and lamps."""

    bounds: Bounds
    shapes: list[SceneShape]
    floor_image: Image.Image | None = None

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> ArenaScene:
        """Return the scene whose `to_dict` result is `data`."""
        image = None
        if "image" in data:
            image = Image.open(io.BytesIO(base64.b64decode(data["image"])), formats=["PNG"]).convert("RGB")
        return cls(data["bounds"], [SceneShape(**shape) for shape in data["shapes"]], image)

    def to_dict(self, model: RobotModel) -> dict[str, Any]:
        """Return JSON data with the keys `bounds`, `shapes` and `robot`, and any floor `image` as a base64 PNG.

        The player recolours the robot's "leds".
        """
        data: dict[str, Any] = {
            "bounds": self.bounds,
            "shapes": [shape._asdict() for shape in self.shapes],
            "robot": [shape._asdict() for shape in create_robot_shapes(model)],
        }
        if self.floor_image:
            stream = io.BytesIO()
            image = _limit_image_size(self.floor_image, _MAX_RECORDED_IMAGE_SIZE)
            image.quantize(method=Image.Quantize.MEDIANCUT).save(stream, "PNG")  # This method keeps all grey levels.
            data["image"] = base64.b64encode(stream.getvalue()).decode()
        return data


class RobotSnapshot(NamedTuple):
    """The displayed state of one robot."""

    pose: tuple[float, float, float]
    led_color: str  # "#rrggbb"
    score: float


class SceneFrame(NamedTuple):
    """The dynamic geometry at one step."""

    model: RobotModel
    robots: list[RobotSnapshot]
    overlays: list[SceneShape]  # Annotations such as proximity rays
    objects: Sequence[SceneShape] = ()

    def list_shapes(self) -> list[SceneShape]:
        """Return the shapes of the objects, overlays and robots, in world coordinates."""
        robot_shapes = [
            shape.transform_to_world_frame(*robot.pose)
            for robot in self.robots
            for shape in create_robot_shapes(self.model, robot.led_color)
        ]
        floor_objects, carried_objects = (
            [body for body in self.objects if bool(body.z) == is_raised] for is_raised in (False, True)
        )
        return floor_objects + self.overlays + robot_shapes + carried_objects


def create_scene(arena: Arena, tints: Mapping[str, Bounds] | None = None) -> ArenaScene:
    """Return the scene of `arena`. `tints` maps colour names to the bounds of additional floor regions."""
    low, high = arena.bounds()
    if arena.floor_image:
        image_low, image_high = np.transpose([arena.floor_image.x, arena.floor_image.y])
        low, high = np.minimum(low, image_low), np.maximum(high, image_high)
    fallback_colors = itertools.cycle(_FALLBACK_COLORS)

    def create_clipped_rectangle(name: str, color: str, bounds: Bounds) -> SceneShape:
        clipped_bounds = np.clip(np.reshape(bounds, (2, 2)), low[:, None], high[:, None])
        return create_floor_rectangle(name, color, clipped_bounds.ravel())

    arena_bounds = float(low[0]), float(high[0]), float(low[1]), float(high[1])
    has_default_floor = not (arena.patches or arena.floor_image) and arena.floor == DEFAULT_FLOOR_GREY
    floor_color = format_hex_color("whitesmoke") if has_default_floor else _compute_floor_color(arena.floor)
    shapes = [create_floor_rectangle("floor", floor_color, arena_bounds)]
    floor_image = None
    if arena.floor_image:
        floor_image = _create_display_image(arena.floor_image)
        shapes.append(create_floor_rectangle("floor", floor_color, arena.floor_image.bounds)._replace(kind="image"))
    for patch in arena.patches:
        length, width = patch.size or (2 * (patch.radius or 0),) * 2
        geometry = *patch.center, length, width, math.radians(patch.rotation)
        shapes.append(SceneShape("box" if patch.size else "disc", "patch", _compute_floor_color(patch.grey), *geometry))
    for color, region_bounds in (tints or {}).items():
        shapes.append(create_clipped_rectangle(f"region {color}", format_hex_color(color, 0.75), region_bounds))
    for name, zone in arena.zones.items():
        color = name if name in ImageColor.colormap else next(fallback_colors)
        shapes.append(create_clipped_rectangle(f"zone {name}", format_hex_color(color, 0.7), zone.bounds))
    obstacle_color = format_hex_color("slategray", 0.2)
    for box in arena.boxes:
        angle = math.radians(box.rotation)
        shapes.append(SceneShape("box", "obstacle", obstacle_color, *box.center, *box.size, angle, height=box.height))
    for cylinder in arena.cylinders:
        size = 2 * cylinder.radius, 2 * cylinder.radius
        shapes.append(SceneShape("disc", "obstacle", obstacle_color, *cylinder.center, *size, height=cylinder.height))
    for lamp in arena.lamps:
        x, y, z = lamp.position
        if math.hypot(x, y) < 2 * MAX_COORDINATE:  # A more distant lamp would dominate the plot's scale.
            shapes.append(
                SceneShape("disc", "lamp", format_hex_color("gold"), x, y, 0.14, 0.14, z=z - 0.03, height=0.06)
            )
    return ArenaScene(arena_bounds, shapes, floor_image)


def _create_display_image(floor_image: FloorImage) -> Image.Image:
    """Return the pixels of `floor_image`, lightened like the floor's other colours."""
    levels = [ImageColor.getrgb(_compute_floor_color(level / 255))[0] for level in range(256)]
    return _limit_image_size(floor_image.decode_image(), _MAX_IMAGE_SIZE).point(levels * 3)


def _limit_image_size(image: Image.Image, max_size: int) -> Image.Image:
    return image.resize((min(image.width, max_size), min(image.height, max_size)), Image.Resampling.BOX)


def create_object_shapes(objects: np.ndarray, carried_z: float = 0.0) -> list[SceneShape]:
    """Return a disc for each of `objects` that is present, items first. A carried one is at elevation `carried_z`."""
    objects = objects[objects["is_present"]][::-1]
    fields = objects[["is_item", "x", "y", "radius", "height", "carrier"]].tolist()
    return [
        SceneShape(
            "disc",
            "item" if is_item else "movable cylinder",
            color,
            x,
            y,
            2 * radius,
            2 * radius,
            z=carried_z * (carrier != NO_CARRIER),
            height=height,
        )
        for color, (is_item, x, y, radius, height, carrier) in zip(get_object_colors(objects), fields, strict=True)
    ]


def get_object_colors(objects: np.ndarray) -> list[str]:
    """Return the colour of each of `objects`. Each group of items has its own, and all movable cylinders share one."""
    return [
        _ITEM_COLORS[group % len(_ITEM_COLORS)] if is_item else _MOVABLE_CYLINDER_COLOR
        for is_item, group in objects[["is_item", "group"]].tolist()
    ]


def expand_bounds(bounds: Bounds, positions: np.ndarray) -> Bounds:
    """Return `bounds` if all `positions[point, 2]` are inside, and otherwise a padded bounding box of both."""
    corners = np.reshape(bounds, (2, 2)).T
    if ((corners[0] <= positions) & (positions <= corners[1])).all():
        return bounds
    points = np.vstack([corners, positions])
    left, bottom = points.min(axis=0).tolist()
    right, top = points.max(axis=0).tolist()
    padding = 0.15 * max(right - left, top - bottom)
    return left - padding, right + padding, bottom - padding, top + padding


def create_world_scene(world: SimulatedArena) -> ArenaScene:
    """Return the scene of the arena of `world`, including the task's tinted regions."""
    task = world.task
    return create_scene(world.settings.arena, task.tints() if hasattr(task, "tints") else None)


def get_led_colors(world: SimulatedArena) -> list[str]:
    """Return the CSS colour of each robot in `world`: the task's, or else white, tinted by the first three signals."""
    task = world.task
    if hasattr(task, "leds"):
        return task.leds()
    if not world.settings.signal_outputs:
        return ["white"] * len(world.robots)
    levels = np.round(world.robots["signals"][:, :3] * _LED_LEVELS) / _LED_LEVELS
    colors = 255 - levels @ _SIGNAL_ABSORPTIONS[: levels.shape[1]]
    return ["#" + bytes(color).hex() for color in colors.astype(np.uint8)]


def capture_frame(world: SimulatedArena) -> SceneFrame:
    """Return the current robots and objects of `world`, with an overlay for each proximity ray that has a hit."""
    model, poses = world.settings.robot_model, get_poses(world.robots).tolist()
    robots = [
        RobotSnapshot(pose, format_hex_color(led_color), score)
        for pose, led_color, score in zip(poses, get_led_colors(world), world.robots["score"].tolist(), strict=True)
    ]
    rays = [
        ray.transform_to_world_frame(*pose)
        for pose, distances in zip(poses, world.robots["distances"], strict=True)
        for ray in _create_rays(model, distances)
    ]
    return SceneFrame(model, robots, rays, create_object_shapes(world.objects, model.height))


def create_robot_shapes(model: RobotModel, led_color: str = "#ffffff") -> list[SceneShape]:
    """Return the shapes of a robot of `model` with `led_color`, at the origin and facing along the x axis."""
    radius, height = model.radius, model.height
    return [
        SceneShape("disc", "body", "#222222", 0, 0, 2 * radius, 2 * radius, height=0.8 * height),
        SceneShape("disc", "leds", led_color, 0, 0, 1.7 * radius, 1.7 * radius, height=0.9 * height),
        SceneShape("box", "heading", "#222222", radius / 2, 0, 0.95 * radius, 0.28 * radius, height=height),
    ]


def compute_ray_overshoot(model: RobotModel) -> float:
    """Return the length drawn past the hit point of a ray of `model`, so that the ray is visible at contact."""
    return 0.235 * model.radius


def create_floor_rectangle(name: str, color: str, bounds: Iterable[float]) -> SceneShape:
    """Return a flat box with `name` and `color` that covers `bounds`, given as left, right, bottom and top."""
    left, right, bottom, top = map(float, bounds)
    return SceneShape("box", name, color, (left + right) / 2, (bottom + top) / 2, right - left, top - bottom)


def format_hex_color(color: str, white_fraction: float = 0) -> str:
    """Return the CSS `color`, blended with `white_fraction` of white, as "#rrggbb"."""
    return "#" + bytes(round(value + (255 - value) * white_fraction) for value in ImageColor.getrgb(color)[:3]).hex()


def _compute_floor_color(grey: float) -> str:
    """Return the colour of the grey level `grey`."""
    return format_hex_color(_BLACK_FLOOR_COLOR, grey)


def _create_rays(model: RobotModel, distances: np.ndarray) -> list[SceneShape]:
    """Return a thin box in the robot's frame for each of the ray `distances` that is within the range of `model`."""
    rays = []
    for distance, degrees in zip(distances.tolist(), model.proximity.angles if model.proximity else (), strict=False):
        if distance < model.ray_end:
            length = max(distance - model.radius, 0) + compute_ray_overshoot(model)
            geometry = (
                model.radius + length / 2,
                0,
                length,
                0.1 * model.radius,
                0,
                model.ray_height,
                0.05 * model.radius,
            )
            rays.append(
                SceneShape("box", "ray", "#ff0000", *geometry).transform_to_world_frame(0, 0, math.radians(degrees))
            )
    return rays

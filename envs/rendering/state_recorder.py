"""The `StateRecorder` of swarm tasks."""

from typing import Any

import numpy as np

from brinkbot.envs.rendering.scene import (
    compute_ray_overshoot,
    create_world_scene,
    expand_bounds,
    format_hex_color,
    get_led_colors,
    get_object_colors,
)
from brinkbot.envs.state_recorder import Arrays, StateRecorder, TimeSeries
from brinkbot.envs.swarm.arena import SimulatedArena
from brinkbot.robots.objects import NO_CARRIER
from brinkbot.robots.state import get_poses

_MAX_ROBOTS_WITH_LINKS = 100  # The connectivity matrix grows quadratically with the robot count.
_POSITION_UNIT_IN_RADII = 0.0235  # The resolution of recorded positions: 2 mm for the foot-bot


class SwarmStateRecorder(StateRecorder):
    """A recorder of the poses, proximity rays, LED colours, communication links and objects in `world`."""

    def __init__(self, world: SimulatedArena) -> None:
        super().__init__(None, len(world.robots))
        self._world = world

    def get_scores(self) -> np.ndarray:
        return self._world.robots["score"]

    def get_state_columns(self) -> Arrays:
        return dict(zip(("x", "y", "heading"), get_poses(self._world.robots).T, strict=True))

    def capture_objects(self) -> np.ndarray:
        """Return a copy of the objects' records, as the single row of an array [1, object]."""
        return self._world.objects[None].copy()

    def capture_state(self) -> Arrays:
        world = self._world
        state = self.get_state_columns()
        state["distances"] = world.robots["distances"].copy()
        state["leds"] = np.array(get_led_colors(world))
        if world.settings.robot_model.range_and_bearing and len(world.robots) <= _MAX_ROBOTS_WITH_LINKS:
            state["links"] = world.hearing()
        if len(world.objects):
            state["objects"] = self.capture_objects()
        return state

    def create_playback_data(self, states: Arrays) -> tuple[dict[str, Any], dict[str, TimeSeries]]:
        """Return the player's data for `states`.

        "rays" holds lengths from the robot's perimeter, or 0 for no hit. "object_radius" is 0 for an absent object.
        """
        colors, color_indices = np.unique(states["leds"], return_inverse=True)
        scene = create_world_scene(self._world)
        positions = np.column_stack([states["x"].ravel(), states["y"].ravel()])
        scene = scene._replace(bounds=expand_bounds(scene.bounds, positions))
        model = self._world.settings.robot_model
        ray_angles = np.radians(model.proximity.angles if model.proximity else [0])
        static_data = {
            "scene": scene.to_dict(model) | {"radius": model.radius, "rays": ray_angles.tolist()},
            "colors": list(map(format_hex_color, colors.tolist())),
            "listens": "neighbors" in self._world.settings.active_sensors,
        }
        is_hit = states["distances"] < np.float32(model.ray_end)
        overshoot, position_unit = compute_ray_overshoot(model), _POSITION_UNIT_IN_RADII * model.radius
        ray_lengths = states["distances"].clip(model.radius, model.ray_end) - model.radius + overshoot
        series = {
            "x": TimeSeries(states["x"], position_unit, smooth=True),
            "y": TimeSeries(states["y"], position_unit, smooth=True),
            "heading": TimeSeries(np.unwrap(states["heading"], axis=0), 0.02, smooth=True),
            "rays": TimeSeries(is_hit * ray_lengths, overshoot),
            "leds": TimeSeries(color_indices.reshape(states["leds"].shape)),
        }
        if "links" in states:
            series["links"] = TimeSeries(states["links"])
        if "objects" in states:
            objects = states["objects"][:, 0]
            static_data["object_colors"] = get_object_colors(objects[0])
            series |= {
                "object_x": TimeSeries(objects["x"], position_unit, smooth=True),
                "object_y": TimeSeries(objects["y"], position_unit, smooth=True),
                "object_radius": TimeSeries(objects["radius"] * objects["is_present"], position_unit / 4, smooth=True),
                "object_is_carried": TimeSeries(objects["carrier"] != NO_CARRIER),
                "object_is_item": TimeSeries(objects["is_item"][:1]),
            }
        return static_data, series

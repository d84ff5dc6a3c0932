"""Top-down figures of arenas and of robot trajectories."""

import itertools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure

import brinkbot
from brinkbot.envs.rendering.scene import (
    ArenaScene,
    Bounds,
    SceneShape,
    create_floor_rectangle,
    create_object_shapes,
    create_scene,
)
from brinkbot.report import layout, style
from brinkbot.report.layout import PanelGrid
from brinkbot.report.options import wrap_figure
from brinkbot.report.recordings import load_top_ranked_recordings
from brinkbot.robots.arena.areas import Start
from brinkbot.robots.arena.object_placement import place_objects
from brinkbot.robots.objects import create_objects

_OUTLINE_SAMPLE_COUNT = 200
_START_STYLE: dict[str, Any] = {"linestyle": "--", "linewidth": 1, "color": style.VERMILION}
_OBJECT_AREA_STYLE: dict[str, Any] = {"linestyle": ":", "linewidth": 1, "color": style.BLACK}


def arena_figure(arena: brinkbot.Arena, *, width: layout.Width | None = None, ax: Axes | None = None) -> Figure:
    """Draw the floor, obstacles, lamps, zones and start areas of `arena`, and one sample of its objects, in metres.

    Args:
        arena: the arena to draw.
        width: "one-column", "two-column" (the default), or a number of inches.
        ax: the matplotlib axes to draw in.

    Example:
        >>> figure = arena_figure(brinkbot.load_arena("barriers"), width="one-column")
    """
    scene = create_scene(arena)
    objects = create_objects(arena, 1)
    place_objects(arena, [0], objects)
    scene = scene._replace(shapes=scene.shapes + create_object_shapes(objects[0]))
    object_areas = [group.bounds for group in arena.object_groups if group.area]
    legend = {"start area": _START_STYLE} | ({"object area": _OBJECT_AREA_STYLE} if object_areas else {})
    legend |= {shape.name: {"color": shape.color, "linewidth": 5} for shape in scene.shapes if shape.name != "floor"}
    with layout.set_figure_target(width, ax):
        panel_grid = layout.create_panels([""], aspect=0.85)
        axes = panel_grid.axes[0]
        _draw_scene(axes, scene)
        for bounds in object_areas:
            _draw_area(axes, _compute_rectangle_outline(bounds), _OBJECT_AREA_STYLE)
        for start in arena.start_areas:
            _draw_area(axes, _compute_start_outline(start), _START_STYLE)
        return panel_grid.add_legend(legend).figure


@wrap_figure
def path_figure(results: brinkbot.Results) -> PanelGrid | None:
    """The trajectory of the selected champion of each task's top-ranked cell, in its first test epoch.

    Dots mark the initial positions. Objects are drawn at their final positions.
    """
    panels = [
        (recording, data)
        for recording in load_top_ranked_recordings(results)
        if "scene" in (data := recording.unpack_data())
    ]
    if not panels:
        return None
    panel_grid = layout.create_panels([recording.title for recording, _ in panels], aspect=0.85)
    for axes, (recording, data) in zip(panel_grid.axes, panels, strict=False):
        x, y, robot = data["x"], data["y"], recording.robot_index
        scene = ArenaScene.from_dict(data["scene"])
        _draw_scene(axes, scene._replace(shapes=scene.shapes + _create_final_object_shapes(data)))
        if "object_colors" in data:
            _draw_cylinder_paths(axes, data)
        axes.plot(x, y, color=style.GREY, linewidth=0.4, alpha=0.6)
        axes.plot(x[0], y[0], ".", color=style.GREY)
        axes.plot(x[:, robot], y[:, robot], "o-", color=style.BLACK, linewidth=1, markevery=[0], markersize=4)
        axes.set_xlabel(f"{axes.get_xlabel()}\n{recording.describe_truncation(len(x) - 1)}".strip())
    if all(data["x"].shape[1] == 1 for _, data in panels):
        return panel_grid
    return panel_grid.add_legend(
        {"selected robot": {"linewidth": 1}, "other robots": {"linewidth": 0.7, "color": style.GREY}}
    )


def _create_final_object_shapes(data: Mapping[str, Any]) -> list[SceneShape]:
    """Return a disc for each object in the last frame of the recording `data`, items first."""
    if "object_colors" not in data:
        return []
    rows = zip(data["object_colors"], *(data[f"object_{name}"][-1] for name in ("x", "y", "radius")), strict=True)
    return [SceneShape("disc", "object", color, x, y, 2 * radius, 2 * radius) for color, x, y, radius in rows][::-1]


def _draw_cylinder_paths(axes: Axes, data: Mapping[str, Any]) -> None:
    """Draw the path of each movable cylinder in the recording `data`."""
    is_cylinder = data["object_is_item"][0] == 0
    if is_cylinder.any():
        x, y = (data[name][:, is_cylinder] for name in ("object_x", "object_y"))
        axes.plot(x, y, color=data["object_colors"][0], linewidth=1.5)


def _compute_rectangle_outline(bounds: Bounds) -> np.ndarray:
    return create_floor_rectangle("area", "", bounds).compute_outline()


def _compute_start_outline(start: Start) -> np.ndarray:
    """Return the vertices [vertex, 2] of the part of the rectangle of `start` that is within its `max_distance`."""
    if not start.max_distance:
        return _compute_rectangle_outline(start.bounds)
    squared_radius = start.max_distance**2
    max_x = math.sqrt(max(squared_radius - start.nearest_point[1] ** 2, 0))
    left, right = np.clip([-max_x, max_x], *start.x)
    xs = np.linspace(left, right, _OUTLINE_SAMPLE_COUNT)
    max_ys = np.sqrt(np.maximum(squared_radius - xs**2, 0))
    return np.column_stack([np.r_[xs, xs[::-1]], np.clip(np.r_[max_ys, -max_ys[::-1]], *start.y)])


def _draw_area(axes: Axes, outline: np.ndarray, line_style: Mapping[str, Any]) -> None:
    """Draw the polygon `outline` in `line_style`, or mark it with a cross if it is a point."""
    axes.fill(*outline.T, fill=False, **line_style)
    if not np.ptp(outline, axis=0).any():
        axes.plot(*outline[0], "+", color=line_style["color"])


def _draw_scene(axes: Axes, scene: ArenaScene) -> None:
    for is_image, group in itertools.groupby(scene.shapes, lambda shape: shape.kind == "image"):
        shapes = list(group)
        if is_image:
            image = axes.imshow(np.asarray(scene.floor_image), extent=shapes[0].bounds, zorder=1)
            image.sticky_edges.x.clear()  # Keeps the axes' margins
            image.sticky_edges.y.clear()
            axes.set_autoscale_on(True)
        else:
            outlines, colors = [shape.compute_outline() for shape in shapes], [shape.color for shape in shapes]
            axes.add_collection(PolyCollection(outlines, facecolors=colors, linewidths=0))
    axes.autoscale_view()
    axes.set_aspect("equal")
    axes.set_xlabel("x (m)")
    axes.set_ylabel("y (m)")

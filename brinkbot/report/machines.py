"""State diagrams of state machines."""

import contextlib

from matplotlib.axes import Axes
from matplotlib.patches import FancyArrowPatch, Rectangle
from matplotlib.path import Path

import brinkbot
from brinkbot.controllers.state_machine.encoding import decode_machine
from brinkbot.controllers.state_machine.machine import Machine, find_reachable_states
from brinkbot.report import layout, style
from brinkbot.report.cells import rank_cells_by_task
from brinkbot.report.layout import PanelGrid
from brinkbot.report.options import wrap_figure
from brinkbot.report.recordings import format_champion_title, get_shown_champion_index

# In data coordinates, x runs from 0 to 1, and y counts lines of text from the top.
_BOX_LEFT, _BOX_RIGHT = 0.2, 0.98
_BOX_GAP = 0.7


@wrap_figure
def draw_machine_figure(results: brinkbot.Results) -> PanelGrid | None:
    """The reachable states in the selected champion of each task's top-ranked state-machine cell.

    Robots start in state 0. Each box lists a state's behaviour and its transitions, with AutoMoDe's parameter names.
    """
    machines: dict[str, Machine] = {}
    for cells in rank_cells_by_task(results).values():
        for cell in [cell for cell in cells if cell.settings["controller"] == "state-machine"][:1]:
            index = get_shown_champion_index(cell)
            with contextlib.suppress(brinkbot.InputError):  # The results need user code, which a report doesn't run.
                machines[format_champion_title(cell, index)] = decode_machine(results.controller(index).arrays.genes)
    if not machines:
        return None
    line_count = max(
        sum(len(machine[index].transitions) + 2 for index in find_reachable_states(machine))
        for machine in machines.values()
    )
    panel_grid = layout.create_panels(list(machines), columns=2, rows=[line_count] * len(machines))
    for axes, machine in zip(panel_grid.axes, machines.values(), strict=False):
        _draw_machine(axes, machine)
        axes.set(xlim=(0, 1), ylim=(line_count, -0.2))
        axes.axis("off")
    return panel_grid


def _draw_machine(axes: Axes, machine: Machine) -> None:
    """Draw a column of boxes, one per reachable state of `machine`, with arrows to their left."""
    centers, top = {}, 0.0
    for index in find_reachable_states(machine):
        state = machine[index]
        lines = [", ".join(filter(None, [f"{index}: {state.name}", state.format_parameters()]))]
        lines += [f"→ {item.target}: {item.name}, {item.format_parameters()}" for item in state.transitions]
        height = len(lines) + 1 - _BOX_GAP
        color = style.PALETTE[index]
        axes.add_patch(Rectangle((_BOX_LEFT, top), _BOX_RIGHT - _BOX_LEFT, height, fill=False, edgecolor=color))
        for row, line in enumerate(lines):
            axes.text(_BOX_LEFT + 0.02, top + row + 0.7, line, va="center", weight="normal" if row else "bold")
        centers[index] = top + height / 2
        top += height + _BOX_GAP
    for source in centers:
        for target in sorted({item.target for item in machine[source].transitions if item.can_fire}):
            _draw_arrow(axes, centers[source], centers[target], abs(target - source), style.PALETTE[source])


def _draw_arrow(axes: Axes, source_y: float, target_y: float, index_distance: int, color: str) -> None:
    """Draw an arc between two boxes. Arcs with a greater `index_distance` enclose the others."""
    is_downward = target_y > source_y
    level = 2 * index_distance - is_downward  # From 1 to 6
    inset = (1.05 - 0.16 * level) * (1 if is_downward else -1)
    start, end, control_x = source_y + inset, target_y - inset, _BOX_LEFT - 0.035 - 0.036 * level
    path = Path(
        [(_BOX_LEFT, start), (control_x, start), (control_x, end), (_BOX_LEFT, end)], [Path.MOVETO, *[Path.CURVE4] * 3]
    )
    axes.add_patch(FancyArrowPatch(path=path, arrowstyle="-|>", mutation_scale=6, color=color, linewidth=0.8))

"""Berry world: eat red and blue berries on a small walled grid. An empty cell regrows when the agent leaves it.

Inputs: red here, blue here, red ahead, blue ahead, wall ahead.
Outputs: the third eats. Otherwise 00 stays, 10 turns left, 01 turns right, and 11 moves forward.
Reward: 1 per berry, minus 1.4 if its colour differs from that of the previous berry.
"""

from typing import NamedTuple

import numpy as np

from brinkbot._jit.decorators import Record, jit_inline
from brinkbot._simd.vectors import where
from brinkbot.core.rng import below
from brinkbot.envs.episodic.tasks.base import (
    FORWARD,
    HEADING_DX,
    HEADING_DY,
    LEFT,
    TrialTask,
    create_exponential_weighting,
    decode_action,
    encode_action,
    render_grid_with_agent,
    rotate_heading,
    unpack_bits,
)

_GRID_SIZE = 8  # Including the walls.
_EMPTY, _RED, _BLUE, _WALL = range(4)
_SWITCH_COST = 1.4


class BerryWorld(NamedTuple):
    inputs: int = 5
    outputs: int = 3

    def set_up(self, trial: Record, seed: int) -> None:
        for y in range(_GRID_SIZE):
            for x in range(_GRID_SIZE):
                is_interior = 0 < x < _GRID_SIZE - 1 and 0 < y < _GRID_SIZE - 1
                trial.field[y * _GRID_SIZE + x] = _RED + below(trial.stream, 2) if is_interior else _WALL
        start_y = 1 + below(trial.stream, _GRID_SIZE - 2)
        start_x = 1 + below(trial.stream, _GRID_SIZE - 2)
        trial.cell = start_y * _GRID_SIZE + start_x
        trial.heading = below(trial.stream, 8)

    def sense(self, trial: Record, inputs: np.ndarray) -> None:
        unpack_bits(self.get_input_bitmask(trial), inputs)

    def get_input_bitmask(self, trial: Record) -> int:
        content = trial.field[trial.cell]
        content_ahead = trial.field[_get_cell_ahead(trial)]
        return 1 << content >> _RED | 1 << content_ahead >> _RED << 2

    def respond(self, trial: Record, outputs: np.ndarray) -> float:
        content = trial.field[trial.cell]
        is_eating = outputs[2] > 0
        action = decode_action(outputs) * (not is_eating)
        has_eaten = is_eating & (content != _EMPTY)
        has_switched = has_eaten & (trial.last != _EMPTY) & (trial.last != content)
        is_moving = (action == FORWARD) & (trial.field[_get_cell_ahead(trial)] != _WALL)
        trial.field[trial.cell] = content * (not has_eaten)
        if is_moving & (content == _EMPTY):
            trial.field[trial.cell] = _RED + below(trial.stream, 2)
        trial.cell = where(is_moving, _get_cell_ahead(trial), trial.cell)
        trial.last = where(has_eaten, content, trial.last)
        trial.heading = rotate_heading(trial.heading, action)
        trial.berries += has_eaten
        return has_eaten - _SWITCH_COST * has_switched

    def measure(self, trial: Record, values: np.ndarray) -> None:
        """Write the number of berries eaten and the number of colour switches in `trial` to `values`."""
        values[0] = trial.berries
        values[1] = round((trial.berries - trial.score) / _SWITCH_COST)

    def reference(self, memory: np.ndarray, inputs: np.ndarray, outputs: np.ndarray) -> None:
        """Write to `outputs` an action that searches for and consumes berries of the target colour in `memory[0]`.

        The target switches if `inputs` has the other colour both in the current cell and in the cell ahead.
        """
        color = int(memory[0]) or _RED + (inputs[1] > 0)
        has_turned = memory[1] > 0
        is_target_here = inputs[color - _RED] > 0
        is_target_ahead = inputs[2 + color - _RED] > 0
        should_switch = inputs[_BLUE - color] > 0 and inputs[2 + _BLUE - color] > 0 and not has_turned
        should_eat = should_switch or (is_target_here and (is_target_ahead or has_turned))
        should_turn = not should_eat and (inputs[4] > 0 or not (is_target_ahead or has_turned))
        memory[0] = _RED + _BLUE - color if should_switch else color
        memory[1] = should_turn
        encode_action(outputs, LEFT if should_turn else FORWARD)
        outputs[2] = should_eat


@jit_inline
def _get_cell_ahead(trial: Record) -> np.uint8:
    return np.uint8(trial.cell + _GRID_SIZE * HEADING_DY[trial.heading] + HEADING_DX[trial.heading])


def _render_state(trial: np.void) -> np.ndarray:
    y, x = divmod(int(trial["cell"]), _GRID_SIZE)
    cells = np.array(list("wrbs"))[trial["field"]].reshape(_GRID_SIZE, _GRID_SIZE)
    return render_grid_with_agent(cells, x, y, trial["heading"])


_STATE_FIELDS = [
    ("cell", np.uint8),
    ("heading", np.uint8),
    ("last", np.uint8),  # The colour of the previous berry, or `_EMPTY`
    ("berries", np.uint8),  # The number eaten
    ("field", np.uint8, (_GRID_SIZE * _GRID_SIZE,)),  # [cell]: its content
]
TASK = TrialTask(
    BerryWorld(),
    _STATE_FIELDS,
    steps=200,
    trials=8,
    measures=("berries", "switches"),
    log_weights=create_exponential_weighting(0.75),
    picture=_render_state,
    input_names=("red_here", "blue_here", "red_ahead", "blue_ahead", "wall_ahead"),
    output_names=("left", "right", "eat"),
)

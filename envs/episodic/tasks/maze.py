"""Maze: pass a sequence of walls, each with one door. Inside a door, a cue is set if the next door is to the right.

The last door is the exit, and leads back to the start.
Inputs: walls ahead left, ahead and ahead right; the cue; the left edge; the right edge.
Outputs: 10 moves left, 01 moves right, and 00 or 11 moves forward.
Reward: at each step, the number of exits passed plus the completed fraction of the path to the next exit. Rewards are
scaled so that a policy that follows the cues scores 100.
"""

from typing import NamedTuple

import numpy as np

from brinkbot._jit.decorators import Record, jit_inline, to_int
from brinkbot._simd.vectors import where
from brinkbot.core.portable_math import log1p_array
from brinkbot.core.rng import below
from brinkbot.envs.episodic.tasks.base import FORWARD, LEFT, RIGHT, TrialTask, encode_action, unpack_bits

_COLUMN_COUNT = 18
_ROW_COUNT = 50
_EXIT_ROW = _ROW_COUNT - 1
_STEP_COUNT = 300
_NO_WALL = -1
_INPUT_COUNT = 6
# Bit indices in a cell's entry of `views`, whose lowest bits are the inputs.
_WALL_AHEAD_BIT = 1
_CUE_BIT = 3
_LEFT_EDGE_BIT = 4
_CAN_MOVE_LEFT_BIT = 6
_CAN_MOVE_RIGHT_BIT = 7


class Maze(NamedTuple):
    inputs: int = _INPUT_COUNT
    outputs: int = 2

    def set_up(self, trial: Record, seed: int) -> None:
        _generate_walls(trial)
        _compute_cell_bitmasks(trial)
        trial.row = _EXIT_ROW
        trial.column = trial.doors[_EXIT_ROW]
        lap_length = _compute_exit_distance(trial, trial.row, trial.column)
        trial.longest = max(
            lap_length, _compute_exit_distance(trial, 0, 0), _compute_exit_distance(trial, 0, _COLUMN_COUNT - 1)
        )
        optimal_total = 0
        for exit_count, lap_start in enumerate(range(0, _STEP_COUNT + 1, lap_length)):
            for step_index in range(max(lap_start, 1), min(lap_start + lap_length, _STEP_COUNT + 1)):
                optimal_total += _compute_maze_progress(trial, lap_length - (step_index - lap_start), exit_count)
        trial.scale = 100 / optimal_total

    def sense(self, trial: Record, inputs: np.ndarray) -> None:
        unpack_bits(self.get_input_bitmask(trial), inputs)

    def get_input_bitmask(self, trial: Record) -> int:
        return trial.views[trial.row, trial.column] & (1 << _INPUT_COUNT) - 1

    def respond(self, trial: Record, outputs: np.ndarray) -> float:
        view = trial.views[trial.row, trial.column]
        left, right = outputs[0] > 0, outputs[1] > 0
        moves_forward = (left == right) & (view >> _WALL_AHEAD_BIT & 1 == 0)
        trial.column += ((right > left) & view >> _CAN_MOVE_RIGHT_BIT) - ((left > right) & view >> _CAN_MOVE_LEFT_BIT)
        trial.exits += moves_forward & (trial.row == _EXIT_ROW - 1)
        trial.row = where(moves_forward, _get_next_row(trial.row), trial.row)
        exit_distance = _compute_exit_distance(trial, trial.row, trial.column)
        return trial.scale * _compute_maze_progress(trial, exit_distance, trial.exits)

    def measure(self, trial: Record, values: np.ndarray) -> None:
        """Write the total number of rows advanced and the final column of `trial` to `values`."""
        values[0] = trial.exits * _ROW_COUNT + _get_next_row(trial.row)
        values[1] = trial.column

    def reference(self, memory: np.ndarray, inputs: np.ndarray, outputs: np.ndarray) -> None:
        """Write a forward move to `outputs` or, at a wall, a lateral move by the last door's cue in `memory[0]`."""
        is_blocked = inputs[_WALL_AHEAD_BIT] > 0
        if inputs[_CUE_BIT]:
            memory[0] = 1
        elif not is_blocked and (inputs[0] or inputs[2]):  # The next move enters a door.
            memory[0] = 0
        encode_action(outputs, (RIGHT if memory[0] else LEFT) if is_blocked else FORWARD)


@jit_inline
def _get_next_row(row: int) -> np.uint8:
    """Return the row after `row`, wrapping from the exit row to row 0."""
    return np.uint8((row + 1) * (row < _EXIT_ROW))


@jit_inline
def _generate_walls(trial: Record) -> None:
    """Fill `doors`, `next_doors` and `moves` of `trial`, from the exit backwards. Row 0 never has a wall."""
    door = below(trial.stream, _COLUMN_COUNT)
    rows_until_wall = below(trial.stream, 4)
    exit_distance = 0
    trial.doors[_EXIT_ROW] = door
    for row in range(_EXIT_ROW - 1, -1, -1):
        exit_distance += 1
        trial.doors[row] = _NO_WALL
        trial.next_doors[row] = door
        trial.moves[row] = exit_distance
        if rows_until_wall == 0 and row > 0:
            # The doors of adjacent walls must be aligned.
            trial.doors[row] = door if trial.doors[row + 1] != _NO_WALL else below(trial.stream, _COLUMN_COUNT)
            exit_distance += abs(trial.doors[row] - door)
            door = trial.doors[row]
            rows_until_wall = 1 + below(trial.stream, 4)
        rows_until_wall -= 1
    trial.next_doors[_EXIT_ROW] = door
    trial.moves[_EXIT_ROW] = exit_distance + 1


@jit_inline
def _compute_cell_bitmasks(trial: Record) -> None:
    """Fill `trial.views` with a bitmask per cell, which holds the cell's inputs and its permitted lateral moves."""
    for row in range(_ROW_COUNT):
        door_ahead = trial.doors[_get_next_row(row)]
        is_wall_row = trial.doors[row] != _NO_WALL
        wall_mask = (door_ahead != _NO_WALL) * ~(1 << door_ahead + 1)  # Bit i is column i − 1 of the next row.
        cue_mask = is_wall_row * ((1 << trial.next_doors[row]) - 1)
        for column in range(_COLUMN_COUNT):
            edge_bits = (column == 0) | (column == _COLUMN_COUNT - 1) << 1
            move_bits = (edge_bits ^ 0b11) * (not is_wall_row)
            trial.views[row, column] = (
                wall_mask >> column & 0b111
                | (cue_mask >> column & 1) << _CUE_BIT
                | edge_bits << _LEFT_EDGE_BIT
                | move_bits << _CAN_MOVE_LEFT_BIT
            )


@jit_inline
def _compute_exit_distance(trial: Record, row: int, column: int) -> int:
    """Return the number of moves on the shortest path from (`row`, `column`) to the next exit in `trial`."""
    return trial.moves[row] + abs(to_int(column) - trial.next_doors[row])


@jit_inline
def _compute_maze_progress(trial: Record, exit_distance: int, exit_count: int) -> int:
    """Return the progress in moves at `exit_distance`, where each of `exit_count` laps counts as `trial.longest`."""
    return trial.longest * (exit_count + 1) - exit_distance


def _render_state(trial: np.void) -> np.ndarray:
    doors = trial["doors"][:, None]
    cells = np.where((doors == _NO_WALL) | (doors == np.arange(_COLUMN_COUNT)), "w", "s")
    cells[trial["row"], trial["column"]] = "r"
    return np.roll(cells, 1, axis=0).T


_STATE_FIELDS = [
    ("scale", np.float64),  # Reward per unit of progress
    ("row", np.uint8),
    ("column", np.uint8),
    ("exits", np.int16),  # The number of completed laps
    ("longest", np.int16),  # The maximum distance to the exit, in moves
    ("doors", np.int16, (_ROW_COUNT,)),  # [row]: the column of its door, or `_NO_WALL`
    ("next_doors", np.int16, (_ROW_COUNT,)),  # [row]: the column of the next wall's door
    ("moves", np.int16, (_ROW_COUNT,)),  # [row]: the distance to the exit from that column
    ("views", np.uint8, (_ROW_COUNT, _COLUMN_COUNT)),  # See `_compute_cell_bitmasks`
]
TASK = TrialTask(
    Maze(),
    _STATE_FIELDS,
    steps=_STEP_COUNT,
    trials=8,
    measures=("rows", "final_column"),
    log_weights=lambda scores: 16 * log1p_array(scores),
    picture=_render_state,
    input_names=("wall_left", "wall_ahead", "wall_right", "cue", "left_edge", "right_edge"),
    output_names=("left", "right"),
)

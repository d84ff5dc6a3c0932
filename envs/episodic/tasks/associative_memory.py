"""Associative memory: follow a path whose turns are marked by two signs. The seed's parity selects which means left.

Inputs: off the path, on a straight section, on sign A, on sign B.
Outputs: 00 stays, 10 turns left, 01 turns right, 11 moves forward.
Reward: k for reaching the path's k-th cell in order, and −1 for a step that ends off the path. The score is the running
total, clipped below at 0.
"""

from typing import NamedTuple

import numpy as np

from brinkbot._jit.decorators import Record, jit_inline, to_int
from brinkbot._simd.vectors import where
from brinkbot.core.portable_math import log1p_array
from brinkbot.core.rng import below
from brinkbot.envs.episodic.tasks.base import (
    FORWARD,
    HEADING_DX,
    HEADING_DY,
    LEFT,
    RIGHT,
    TrialTask,
    decode_action,
    encode_action,
    render_grid_with_agent,
    rotate_heading,
    unpack_bits,
)

_GRID_SIZE = 32  # The grid is a torus.
_PATH_LENGTH = 80
_OFF_PATH, _STRAIGHT, _SIGN_A, _SIGN_B = range(4)  # Cell markings, which are also input indices.
# The reference policy's actions after a wrong turn, as base-4 digits with the first action least significant: turn by
# 180°, move back, and turn onto the path.
_RECOVERY_PLAN = int("".join(map(str, [FORWARD, LEFT, LEFT, FORWARD, LEFT, LEFT, LEFT, LEFT])), 4)


class AssociativeMemory(NamedTuple):
    inputs: int = 4
    outputs: int = 2

    def set_up(self, trial: Record, seed: int) -> None:
        trial.heading = below(trial.stream, 8)
        trial.goal = 1
        trial.left_sign = seed & 1
        while not _try_generate_path(trial, seed & 1):
            pass
        trial.cell = trial.path[0]

    def sense(self, trial: Record, inputs: np.ndarray) -> None:
        unpack_bits(self.get_input_bitmask(trial), inputs)

    def get_input_bitmask(self, trial: Record) -> int:
        return 1 << trial.marks[trial.cell]

    def respond(self, trial: Record, outputs: np.ndarray) -> float:
        action = decode_action(outputs)
        trial.heading = rotate_heading(trial.heading, action)
        trial.cell = where(action == FORWARD, _get_adjacent_cell(trial.cell, trial.heading), to_int(trial.cell))
        has_reached_goal = trial.cell == trial.path[trial.goal]
        trial.total += has_reached_goal * trial.goal - (trial.marks[trial.cell] == _OFF_PATH)
        trial.goal += has_reached_goal
        trial.done = trial.goal == _PATH_LENGTH
        return max(trial.total, 0) - trial.score

    def measure(self, trial: Record, values: np.ndarray) -> None:
        """Write three measures of `trial` to `values`.

        The measures are the number of path cells reached if sign A means left, the same count if sign B means left,
        and the number of steps off the path.
        """
        reached_count = to_int(trial.goal) - 1
        values[0] = reached_count * (trial.left_sign == 0)
        values[1] = reached_count * (trial.left_sign == 1)
        values[2] = reached_count * (reached_count + 1) // 2 - trial.total

    def reference(self, memory: np.ndarray, inputs: np.ndarray, outputs: np.ndarray) -> None:
        """Write the action for `inputs` to `outputs`, assuming that the first sign means left.

        After leaving the path, backtrack and swap the signs' meanings. `memory` holds the plan and the left sign.
        """
        plan = int(memory[0])  # Pending actions, encoded like `_RECOVERY_PLAN`
        left_sign = int(memory[1])  # 0 before the first sign
        if plan == 0 and inputs[_OFF_PATH]:
            plan = _RECOVERY_PLAN
            left_sign = _SIGN_A + _SIGN_B - left_sign
        elif plan == 0 and not inputs[_STRAIGHT]:
            sign = _SIGN_A + (inputs[_SIGN_A] == 0)
            left_sign = left_sign or sign
            plan = FORWARD << 2 | (LEFT if sign == left_sign else RIGHT)
        encode_action(outputs, plan & 3 or FORWARD)
        memory[0] = plan >> 2
        memory[1] = left_sign


@jit_inline
def _get_adjacent_cell(cell: int, heading: int) -> int:
    """Return the neighbour of `cell` in the direction `heading`. A cell's index is `y << 5 | x`."""
    return ((cell >> 5) + HEADING_DY[heading] & 31) << 5 | cell + HEADING_DX[heading] & 31


@jit_inline
def _try_generate_path(trial: Record, left_sign: int) -> bool:
    """Write a random path to `trial`, on which `left_sign` marks left turns. Return False if a cell repeats."""
    for cell in range(_GRID_SIZE * _GRID_SIZE):
        trial.marks[cell] = _OFF_PATH
    cell = (_GRID_SIZE + 1) * _GRID_SIZE // 2
    heading = to_int(trial.heading)
    cells_until_turn = 2 + below(trial.stream, 3)
    for index in range(_PATH_LENGTH):
        if trial.marks[cell] != _OFF_PATH:
            return False
        trial.path[index] = cell
        trial.marks[cell] = _STRAIGHT
        if cells_until_turn == 0:
            sign = below(trial.stream, 2)
            cells_until_turn = 2 + below(trial.stream, 3)
            trial.marks[cell] = _SIGN_A + sign
            heading = rotate_heading(heading, LEFT if sign == left_sign else RIGHT)
        cell = _get_adjacent_cell(cell, heading)
        cells_until_turn -= 1
    return True


def _render_state(trial: np.void) -> np.ndarray:
    y, x = divmod(int(trial["cell"]), _GRID_SIZE)
    cells = np.array(list("swgb"))[trial["marks"]].reshape(_GRID_SIZE, _GRID_SIZE)
    return render_grid_with_agent(cells, x, y, trial["heading"])


_STATE_FIELDS = [
    ("cell", np.uint16),
    ("heading", np.uint16),
    ("goal", np.uint16),  # Index in `path` of the next cell to reach
    ("left_sign", np.uint16),  # 0 if sign A means left, 1 if sign B does
    ("total", np.int32),  # The score before clipping
    ("path", np.uint16, (_PATH_LENGTH,)),
    ("marks", np.uint8, (_GRID_SIZE * _GRID_SIZE,)),  # [cell]: its marking
]
TASK = TrialTask(
    AssociativeMemory(),
    _STATE_FIELDS,
    steps=150,
    trials=8,
    measures=("cells_if_a_left", "cells_if_b_left", "steps_off_path"),
    log_weights=lambda scores: 100 * log1p_array(scores),
    picture=_render_state,
    input_names=("off_path", "straight", "sign_a", "sign_b"),
    output_names=("left", "right"),
)

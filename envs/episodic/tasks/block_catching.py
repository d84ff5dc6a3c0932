"""Block catching: catch narrow blocks and avoid wide blocks, which fall diagonally on a horizontally periodic grid.

Inputs: one bit for each of the cells 0, 1, 4 and 5 of the 6-cell paddle, set if the block is above that cell.
Outputs: 10 moves the paddle left, and 01 right.
Reward: 1 at the last step for catching a narrow block or avoiding a wide one.
Any 80 consecutive seeds cover all combinations of width, direction and start column.
"""

from typing import NamedTuple

import numpy as np

from brinkbot._jit.decorators import Record, jit_inline
from brinkbot.envs.episodic.tasks.base import TrialTask, create_exponential_weighting, unpack_bits

_GRID_SIZE = 20
_PADDLE_WIDTH = 6
_NARROW_WIDTH = 2
_WIDE_WIDTH = 4
_SENSOR_CELLS = (0, 1, 4, 5)
_CASE_COUNT = 4 * _GRID_SIZE
_STEP_COUNT = _GRID_SIZE - 1


class BlockCatching(NamedTuple):
    inputs: int = 4
    outputs: int = 2

    def set_up(self, trial: Record, seed: int) -> None:
        trial.width, trial.drift, trial.offset = _decode_block_case(seed % _CASE_COUNT)

    def sense(self, trial: Record, inputs: np.ndarray) -> None:
        unpack_bits(self.get_input_bitmask(trial), inputs)

    def get_input_bitmask(self, trial: Record) -> int:
        block_mask = _compute_block_mask(trial.offset, trial.width)
        input_bits = 0
        for sensor, cell in enumerate(_SENSOR_CELLS):
            input_bits |= (block_mask >> cell & 1) << sensor
        return input_bits

    def respond(self, trial: Record, outputs: np.ndarray) -> float:
        move = 1 * (outputs[1] > 0) - (outputs[0] > 0)
        trial.paddle += move
        offset = trial.offset + trial.drift - move
        trial.offset = offset + _GRID_SIZE * (offset < 0) - _GRID_SIZE * (offset >= _GRID_SIZE)
        trial.done = trial.tick == _STEP_COUNT - 1
        return 1.0 if trial.done and _is_successful_landing(trial.offset, trial.width) else 0.0

    def measure(self, trial: Record, values: np.ndarray) -> None:
        """Write the narrow-block score, the wide-block score and the paddle displacement of `trial` to `values`."""
        values[0] = trial.score * (trial.width == _NARROW_WIDTH)
        values[1] = trial.score * (trial.width == _WIDE_WIDTH)
        values[2] = trial.paddle

    def reference(self, memory: np.ndarray, inputs: np.ndarray, outputs: np.ndarray) -> None:
        """Eliminate the cases that contradict `inputs`. With one case left, move to the nearest successful position.

        `memory` holds a mismatch count per case, then the step index and the paddle's displacement.
        """
        step_index = int(memory[_CASE_COUNT])
        paddle = int(memory[_CASE_COUNT + 1])
        consistent_count = 0
        consistent_case = 0
        for case in range(_CASE_COUNT):
            width, drift, start = _decode_block_case(case)
            block_mask = _compute_block_mask((start + drift * step_index - paddle) % _GRID_SIZE, width)
            for sensor, cell in enumerate(_SENSOR_CELLS):
                memory[case] += inputs[sensor] != block_mask >> cell & 1
            if memory[case] == 0:
                consistent_count += 1
                consistent_case = case
        width, drift, start = _decode_block_case(consistent_case)
        move = 0
        for distance in range(_GRID_SIZE * (consistent_count == 1) - 1, -1, -1):
            for shift in (distance, -distance):
                if _is_successful_landing((start + drift * _STEP_COUNT - paddle - shift) % _GRID_SIZE, width):
                    move = (shift > 0) - (shift < 0)
        memory[_CASE_COUNT] = step_index + 1
        memory[_CASE_COUNT + 1] = paddle + move
        outputs[0], outputs[1] = move < 0, move > 0


@jit_inline
def _decode_block_case(case: int) -> tuple[int, int, int]:
    """Return the block's width, direction (−1 or 1) and start column for the index `case`."""
    return _WIDE_WIDTH if case & 1 else _NARROW_WIDTH, (case & 2) - 1, case >> 2


@jit_inline
def _compute_block_mask(offset: int, width: int) -> int:
    """Return a bitmask of the columns, relative to the paddle, that a block of `width` at `offset` covers."""
    mask = ((1 << width) - 1) << offset
    return mask | mask >> _GRID_SIZE


@jit_inline
def _is_successful_landing(offset: int, width: int) -> bool:
    """Return True if a block of `width` that lands at `offset` is narrow and caught, or wide and avoided."""
    is_caught = _compute_block_mask(offset, width) & ((1 << _PADDLE_WIDTH) - 1) != 0
    return is_caught == (width == _NARROW_WIDTH)


def _render_state(trial: np.void) -> np.ndarray:
    cells = np.full((_GRID_SIZE + 1, _GRID_SIZE), "w")
    paddle_columns = trial["paddle"] + (_GRID_SIZE - _PADDLE_WIDTH) // 2 + np.arange(_PADDLE_WIDTH)
    cells[-1, paddle_columns % _GRID_SIZE] = "k"
    cells[-1, paddle_columns[list(_SENSOR_CELLS)] % _GRID_SIZE] = "y"
    block_columns = (paddle_columns[0] + trial["offset"] + np.arange(trial["width"])) % _GRID_SIZE
    cells[trial["tick"], block_columns] = "b" if trial["width"] == _NARROW_WIDTH else "r"
    return cells


_STATE_FIELDS = [
    ("width", np.int32),  # The block's width in cells
    ("drift", np.int32),  # The block's horizontal velocity in cells per step
    ("offset", np.int32),  # The block's first column relative to the paddle's
    ("paddle", np.int32),  # The paddle's displacement to the right
]
TASK = TrialTask(
    BlockCatching(),
    _STATE_FIELDS,
    steps=_STEP_COUNT,
    trials=_CASE_COUNT,
    summed=_CASE_COUNT,
    measures=("caught", "dodged", "paddle_shift"),
    log_weights=create_exponential_weighting(0.5),
    picture=_render_state,
    input_names=tuple(f"above_{cell}" for cell in _SENSOR_CELLS),
    output_names=("left", "right"),
)

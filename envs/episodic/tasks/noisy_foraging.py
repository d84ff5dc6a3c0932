"""Noisy foraging: repeatedly carry food home on an unbounded grid. Each delivery increases the food's distance by 1.

Inputs: the food's sector (8 bits, one-hot), home's sector (8 bits, one-hot), at the food, and at home. Sector i covers
bearings from 45i° to 45(i + 1)°, counter-clockwise from the heading.
Outputs: 00 stays, 10 turns left, 01 turns right, 11 moves forward.
Reward: 1.05^(d²/t) on arrival at the current target, where d is the Chebyshev distance from home to the food, and t is
the number of steps since leaving the other location.
"""

from typing import NamedTuple

import numpy as np

from brinkbot._jit.decorators import Record, jit_inline
from brinkbot.core.portable_math import exp, log, log1p_array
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
)

_MIN_EPISODE_STEPS = 9900
_EPISODE_STEP_RANGE = 256
_INITIAL_FOOD_DISTANCE = 3
_AT_FOOD_INPUT = 16
_AT_HOME_INPUT = 17
_LOG_REWARD_BASE = log(1.05)
_IMAGE_RADIUS = 12  # Cells


class NoisyForaging(NamedTuple):
    inputs: int = 18
    outputs: int = 2

    def set_up(self, trial: Record, seed: int) -> None:
        trial.life = _MIN_EPISODE_STEPS + below(trial.stream, _EPISODE_STEP_RANGE)
        trial.heading = below(trial.stream, 8)
        trial.distance = _INITIAL_FOOD_DISTANCE
        _sample_food_position(trial)

    def sense(self, trial: Record, inputs: np.ndarray) -> None:
        for sector in range(16):
            inputs[sector] = 0
        for target, (dx, dy) in enumerate(((trial.food_x - trial.x, trial.food_y - trial.y), (-trial.x, -trial.y))):
            is_at_target = (dx == 0) & (dy == 0)
            inputs[8 * target + (_compute_octant(dx, dy) - trial.heading & 7)] = not is_at_target
            inputs[_AT_FOOD_INPUT + target] = is_at_target

    def respond(self, trial: Record, outputs: np.ndarray) -> float:
        action = decode_action(outputs)
        trial.heading = rotate_heading(trial.heading, action)
        trial.x += HEADING_DX[trial.heading] * (action == FORWARD)
        trial.y += HEADING_DY[trial.heading] * (action == FORWARD)
        trial.away += 1
        trial.done = trial.tick + 1 == trial.life
        is_at_home = (trial.x == 0) & (trial.y == 0)
        is_at_food = (trial.x == trial.food_x) & (trial.y == trial.food_y)
        reward = 0.0
        if is_at_home if trial.carrying else is_at_food:
            reward = exp(_LOG_REWARD_BASE * trial.distance**2 / trial.away)
            trial.carrying = is_at_food
            if is_at_home:
                trial.distance += 1
                _sample_food_position(trial)
        if is_at_home | is_at_food:
            trial.away = 0
        return reward

    def measure(self, trial: Record, values: np.ndarray) -> None:
        """Write the number of deliveries and the final Chebyshev distance from home in `trial` to `values`."""
        values[0] = trial.distance - _INITIAL_FOOD_DISTANCE
        values[1] = max(abs(trial.x), abs(trial.y))

    def reference(self, memory: np.ndarray, inputs: np.ndarray, outputs: np.ndarray) -> None:
        """Write to `outputs` a forward move if `inputs` has the target in sector 0 or 7, and otherwise a turn.

        The target is home if `memory[0]` is 1, and otherwise the food.
        """
        if inputs[_AT_FOOD_INPUT] or inputs[_AT_HOME_INPUT]:
            memory[0] = inputs[_AT_FOOD_INPUT]
        sectors = inputs[8 * int(memory[0]) :]
        is_ahead = sectors[0] or (sectors[7] and not (inputs[_AT_FOOD_INPUT] or inputs[_AT_HOME_INPUT]))
        encode_action(outputs, FORWARD if is_ahead else LEFT if sectors[1] or sectors[2] or sectors[3] else RIGHT)


@jit_inline
def _compute_octant(x: int, y: int) -> int:
    """Return the angle of the vector (`x`, `y`) in units of 45°, rounded down to an integer from 0 to 7."""
    is_lower_half = (y < 0) | ((y == 0) & (x < 0))
    x, y = (-x, -y) if is_lower_half else (x, y)
    return 4 * is_lower_half + (y >= x) + (x <= 0) + (y <= -x)


@jit_inline
def _sample_food_position(trial: Record) -> None:
    """Move the food to a uniformly random cell at Chebyshev distance `trial.distance` from home."""
    direction = 2 * below(trial.stream, 4)
    lateral_offset = below(trial.stream, 2 * trial.distance) - trial.distance
    trial.food_x = HEADING_DX[direction] * trial.distance - HEADING_DY[direction] * lateral_offset
    trial.food_y = HEADING_DY[direction] * trial.distance + HEADING_DX[direction] * lateral_offset


def _render_state(trial: np.void) -> np.ndarray:
    """Return a grid centred on home, downsampled until the agent and the food of `trial` fit."""
    scale = -(-max(trial["distance"], abs(trial["x"]), abs(trial["y"])) // _IMAGE_RADIUS)
    x, y, food_x, food_y = (_IMAGE_RADIUS + int(trial[name] / scale) for name in ("x", "y", "food_x", "food_y"))
    cells = np.full((2 * _IMAGE_RADIUS + 1, 2 * _IMAGE_RADIUS + 1), "w")
    cells[_IMAGE_RADIUS, _IMAGE_RADIUS] = "b"
    cells[food_y, food_x] = "s" if trial["carrying"] else "g"
    return render_grid_with_agent(cells, x, y, trial["heading"])


_STATE_FIELDS = [
    ("x", np.int64),
    ("y", np.int64),
    ("heading", np.int64),
    ("food_x", np.int64),
    ("food_y", np.int64),
    ("distance", np.int64),  # Chebyshev distance from home to the food
    ("away", np.int64),  # Steps since the agent was at home or at the food
    ("life", np.int64),  # The episode's length in steps
    ("carrying", np.bool_),
]
TASK = TrialTask(
    NoisyForaging(),
    _STATE_FIELDS,
    steps=_MIN_EPISODE_STEPS + _EPISODE_STEP_RANGE,
    measures=("deliveries", "final_distance"),
    log_weights=lambda scores: 6 * log1p_array(scores),
    picture=_render_state,
    input_names=(*(f"{target}_{sector}" for target in ("food", "home") for sector in range(8)), "at_food", "at_home"),
    output_names=("left", "right"),
)

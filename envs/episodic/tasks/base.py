"""The definition of an episodic task, and functions that the built-in tasks share."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from brinkbot._jit.cache import is_user_class
from brinkbot._jit.decorators import Record, jit_inline, jit_protocol, mark_optional
from brinkbot.core.channels import Channels
from brinkbot.core.errors import InputError
from brinkbot.core.portable_math import LN2
from brinkbot.core.rng import splitmix64
from brinkbot.core.validation import validate_model
from brinkbot.envs.base import compute_standardized_log_weights, get_default_measure_names

# The displacement of one move on a grid, for each of 8 headings, counter-clockwise from the +x axis.
HEADING_DX = np.array([1, 1, 0, -1, -1, -1, 0, 1], np.int8)
HEADING_DY = np.roll(HEADING_DX, 2)
STAY, LEFT, RIGHT, FORWARD = range(4)  # The actions for the outputs 00, 10, 01 and 11: the first is the lowest bit.


@jit_protocol
class EpisodicTaskProtocol(Protocol):
    """The dynamics of a task, as a named tuple with compiled methods.

    The tuple may also implement `ReferencePolicy` and `SupportsMeasures`.

    `trial` is the state record of one episode, with the fields in the task's `state`, the RNG state `stream`,
    the cumulative `score`, the step count `tick` and the flag `done`.

    Built-in rules may define `action_independent_steps`: the number of initial steps that ignore the outputs, give no
    reward and cannot end an episode.
    """

    @property
    def inputs(self) -> int: ...

    @property
    def outputs(self) -> int: ...

    def set_up(self, trial: Record, seed: int) -> None:
        """Initialise `trial`, whose `state` fields are all zero, for the episode with `seed`."""

    def sense(self, trial: Record, inputs: np.ndarray) -> None:
        """Write the observation of `trial` to `inputs`."""

    def respond(self, trial: Record, outputs: np.ndarray) -> float:
        """Apply the controller's `outputs` to `trial`, and return the reward. A positive binary output counts as 1."""


@jit_protocol
class SupportsMeasures(Protocol):
    """The protocol of task rules that compute behavioural metrics."""

    @mark_optional
    def measure(self, trial: Record, values: np.ndarray) -> None:
        """Write the task's `measures` for the finished `trial` to `values`."""


@jit_protocol
class SupportsInputBitmask(Protocol):
    """The protocol of built-in rules with ≤ 8 binary inputs, ≤ 3 binary outputs and no `action_independent_steps`."""

    def get_input_bitmask(self, trial: Record) -> int:
        """Return the observation of `trial` as a bitmask, with the first input as the least significant bit."""


@dataclasses.dataclass(frozen=True)
class TrialTask:
    """An episodic task without an arena; see docs/how-to/discrete-task.md.

    Args:
        rules: a named tuple with the counts `inputs` and `outputs`, and the methods `set_up`, `sense` and `respond`.
        state: the fields of an episode's state record, as entries of a NumPy structured dtype.
        steps: the maximum number of steps per episode.
        log_weights: a function that maps scores to the logarithms of their weights in roulette selection.
        updates: the number of controller updates per step.
        trials: the default number of episodes per evaluation.
        summed: the factor by which the mean episode score is multiplied to give the evaluation's score.
        input_bounds: the maximum magnitude of each input. With `None`, inputs are binary.
        input_spans: the typical magnitude of each input, if smaller than `input_bounds`.
        output_bound: the magnitude to which outputs are clipped. With `None`, outputs are binary.
        floors: the constant outputs whose best score is the baseline of `normalized`. By default, the baseline is the
            best of the random policy and all constant policies.
        binary: a variant of the task with binary outputs.
        picture: a function that renders a state record as an array of one-letter colour codes, or as an image.
        measures: the names of the values that `rules.measure` writes. The first two are behaviour descriptors.
        input_names: the name of each input.
        output_names: the name of each output.

    Example:
        RECALL = brinkbot.TrialTask(Recall(), state=[("bit", "int8")], steps=6, trials=32)
    """

    rules: EpisodicTaskProtocol
    state: Sequence[tuple[Any, ...]]
    steps: int
    log_weights: Callable[[np.ndarray], np.ndarray] = compute_standardized_log_weights
    updates: int = 1
    trials: int = 1
    summed: int = 1
    input_bounds: tuple[float, ...] | None = None
    input_spans: tuple[float, ...] | None = None
    output_bound: float | None = None
    floors: tuple[float, ...] | None = None
    binary: TrialTask | None = None
    picture: Callable[[np.void], Any] | None = None
    measures: tuple[str, ...] = ()
    input_names: tuple[str, ...] = ()
    output_names: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        input_count = getattr(self.rules, "inputs", 0)
        for name in ("input_bounds", "input_spans"):
            bounds = getattr(self, name)
            if bounds is None:
                continue
            if np.shape(bounds) != (input_count,) or not all(bound > 0 for bound in bounds):
                raise InputError(
                    f"{name} = {bounds!r}: expected a positive number for each of the {input_count} inputs, such as "
                    f"{(1.0,) * input_count}"
                )
            object.__setattr__(self, name, tuple(map(float, bounds)))

    @property
    def is_user_defined(self) -> bool:
        """Whether `rules` is user-defined. Such rules have normalised inputs and outputs, unlike built-in rules."""
        return is_user_class(self.rules if isinstance(self.rules, type) else type(self.rules))

    @functools.cached_property
    def dtype(self) -> np.dtype:
        """The dtype of an episode's state record."""
        common_fields = [("stream", np.uint64, (1,)), ("score", np.float64), ("tick", np.int32), ("done", np.bool_)]
        measure_fields = [("output_sums", np.float64, (2,))] if self.is_user_defined else []
        return np.dtype([*common_fields, *measure_fields, *self.state], align=True)

    @property
    def measure_names(self) -> tuple[str, ...]:
        """The names in `measures`, or the default measure names if `measures` is empty."""
        return tuple(self.measures) or get_default_measure_names(self.channels.outputs)

    @functools.cached_property
    def channels(self) -> Channels:
        spans = [(-span, span) for span in self.input_spans or self.input_bounds or ()] or None
        fields = {
            "inputs": self.rules.inputs,
            "outputs": self.rules.outputs,
            "updates": self.updates,
            "input_names": self.input_names,
            "output_names": self.output_names,
            "spans": spans,
            "scaled": bool(self.is_user_defined and spans),
            "bound": self.output_bound and (1.0 if self.is_user_defined else self.output_bound),
        }
        return validate_model(Channels, fields)

    def select_variant(self, action: str | None) -> TrialTask:
        """Return `self.binary` if `action` is "binary" and `self.binary` is set, and otherwise `self`."""
        return self.binary if action == "binary" and self.binary else self


def create_exponential_weighting(doubling_interval: float) -> Callable[[np.ndarray], np.ndarray]:
    """Return a `log_weights` function whose roulette weights double with every `doubling_interval` of score."""
    return lambda scores: scores * (LN2 / doubling_interval)


@jit_inline
def initialize_episode(rules: EpisodicTaskProtocol, episode: Record, seed: int) -> None:
    """Seed the RNG of the zeroed record `episode` with `seed`, and call `rules.set_up`."""
    episode.stream[0] = splitmix64(splitmix64(seed))
    rules.set_up(episode, seed)


@jit_inline
def step_episode(rules: EpisodicTaskProtocol, episode: Record, outputs: np.ndarray) -> float:
    """Apply `outputs` to `episode` under `rules`, update the score and the step count, and return the reward."""
    reward = rules.respond(episode, outputs)
    episode.score += reward
    episode.tick += 1
    return reward


@jit_inline
def unpack_bits(bitmask: int, inputs: np.ndarray) -> None:
    """Write bit i of `bitmask` to `inputs[i]`."""
    for channel in range(len(inputs)):
        inputs[channel] = bitmask >> channel & 1


@jit_inline
def decode_action(outputs: np.ndarray) -> int:
    """Return the first two `outputs` as `STAY`, `LEFT`, `RIGHT` or `FORWARD`."""
    return (outputs[0] > 0) + 2 * (outputs[1] > 0)


@jit_inline
def encode_action(outputs: np.ndarray, action: int) -> None:
    """Write the two bits of `action` to the first two `outputs`."""
    outputs[0], outputs[1] = action & 1, action >> 1


@jit_inline
def rotate_heading(heading: int, action: int) -> int:
    """Return `heading` rotated by 45° if `action` is `LEFT` or `RIGHT`, and otherwise unchanged."""
    return (heading + (action == LEFT) - (action == RIGHT)) & 7


def render_grid_with_agent(cells: np.ndarray, x: int, y: int, heading: int) -> np.ndarray:
    """Return the colour codes `cells` [y, x], enlarged threefold, with an agent at (`x`, `y`) facing `heading`."""
    pixels = cells.repeat(3, axis=0).repeat(3, axis=1)
    pixels[3 * y + 1, 3 * x + 1] = "k"
    pixels[3 * y + 1 + int(HEADING_DY[heading]), 3 * x + 1 + int(HEADING_DX[heading])] = "y"
    return pixels[::-1]

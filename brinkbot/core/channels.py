"""The input and output specification that a controller and its task share."""

import functools
from typing import Annotated, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import model_validator

from brinkbot._jit.decorators import jit_noinline
from brinkbot.core.errors import InputError
from brinkbot.core.validation import FrozenModel, require_integer, require_range, to_float_array

MAX_INPUT_MAGNITUDE = 1000.0  # Scaled controller inputs are clipped to ± this value.
Real = Annotated[float, require_range(-1e30, 1e30)]
Interval = tuple[Real, Real]


class Channels(FrozenModel):
    """The specification of a task's inputs and outputs.

    A controller stores a copy, so it scales observations identically wherever it runs. The field names are keys of
    saved controllers.

    Attributes:
        inputs: the number of inputs.
        outputs: the number of outputs.
        updates: the number of controller updates per step.
        spans: the nominal range of each input, or None for a binary input. `spans` is None if all inputs are binary.
        scaled: whether each range in `spans` is mapped to [−1, 1].
        bound: the magnitude to which outputs are clipped, or None for binary outputs.
        input_names: one name per input, or empty.
        output_names: one name per output, or empty.
        muted: the indices of the inputs that are clamped to 0.
    """

    inputs: Annotated[int, require_integer(0, 10**9)]
    outputs: Annotated[int, require_integer(1, 10**9)]
    updates: Annotated[int, require_integer(1, 1000)] = 1
    spans: tuple[Interval | None, ...] | None = None
    scaled: bool = False
    bound: Annotated[float, require_range(1e-30, 1e30)] | None = None
    input_names: tuple[str, ...] = ()
    output_names: tuple[str, ...] = ()
    muted: tuple[int, ...] = ()

    @model_validator(mode="after")
    def _validate_spans_and_names(self) -> Self:
        if self.spans is not None and len(self.spans) != self.inputs:
            raise ValueError(f"spans has {len(self.spans)} items; expected one for each of the {self.inputs} inputs")
        for index, span in enumerate(self.spans or ()):
            if self.scaled and span and span[0] >= span[1]:
                raise ValueError(f"input {index} has the range {span}; expected a lower bound below the upper bound")
        for direction, names, count in (
            ("input", self.input_names, self.inputs),
            ("output", self.output_names, self.outputs),
        ):
            if names and not len(names) == len(set(names)) == count:
                raise ValueError(
                    f"{direction}_names = {names!r:.80}: should be a unique name for each of the {count} "
                    f"{direction}s, or empty"
                )
        return self

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Channels) and self.model_dump() == other.model_dump()

    def __hash__(self) -> int:
        return hash((self.inputs, self.outputs))

    @property
    def names(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The input names and the output names. They default to `input_0`, `output_0` and so on."""
        return (
            self.input_names or tuple(f"input_{index}" for index in range(self.inputs)),
            self.output_names or tuple(f"output_{index}" for index in range(self.outputs)),
        )

    @property
    def scaled_spans(self) -> list[Interval | None]:
        """The nominal range of each input after scaling, or None for a binary input."""
        return [(-1.0, 1.0) if span and self.scaled else span for span in self.spans or [None] * self.inputs]

    @functools.cached_property
    def scaling(self) -> np.ndarray:
        """The offset and divisor of each input, with shape [input, 2]. A muted input has an infinite divisor."""
        rows = []
        for index, span in enumerate(self.spans or [None] * self.inputs):
            if index in self.muted:
                rows.append((0.0, np.inf))
            elif span and self.scaled:
                rows.append((sum(span) / 2, (span[1] - span[0]) / 2))
            else:
                rows.append((0.0, 1.0))
        return np.array(rows, float)

    def scale_observation(self, observation: ArrayLike) -> np.ndarray:
        """Return `observation` as scaled float32 controller inputs."""
        values = to_float_array(observation, "observation")
        inputs = np.empty(self.inputs, np.float32)
        if values.shape != inputs.shape or not scale_inputs(
            self.scaling.reshape(-1, 2), values[:, None], inputs[:, None]
        ):
            raise InputError(f"observation = {values}: should be {self.inputs} finite numbers")
        return inputs

    def convert_to_action(self, outputs: np.ndarray) -> np.ndarray:
        """Convert controller `outputs` to an environment action: bits, or fractions of `bound` in [−1, 1]."""
        if self.bound is None:
            return (outputs > 0).astype(np.int8)
        return np.minimum(np.maximum(outputs / np.float32(self.bound), -1), 1)

    def describe_interface(self) -> str:
        """Return the channel counts and types as text. Tasks with equal descriptions can exchange controllers."""
        input_type = "real" if self.spans else "binary"
        output_type = "real" if self.bound else "binary"
        limit = f" up to ±{self.bound:g}" if self.bound not in (None, 1) else ""
        return f"{self.inputs} {input_type} inputs and {self.outputs} {output_type} outputs{limit}"


@jit_noinline
def scale_inputs(scaling: np.ndarray, values: np.ndarray, inputs: np.ndarray) -> bool:
    """Apply `scaling` to `values` [channel, episode] and clip into `inputs`. Return whether `values` are all finite."""
    all_finite = True
    for channel in range(len(scaling)):
        for episode in range(values.shape[1]):
            all_finite &= np.isfinite(values[channel, episode])
            value = (values[channel, episode] - scaling[channel, 0]) / scaling[channel, 1]
            inputs[channel, episode] = min(max(value, -MAX_INPUT_MAGNITUDE), MAX_INPUT_MAGNITUDE)
    return all_finite

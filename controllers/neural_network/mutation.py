"""Initialization and mutation of a neural network's parameters."""

from typing import Annotated, NamedTuple

import numpy as np

from brinkbot._jit.decorators import jit
from brinkbot.controllers.batch import Controllers
from brinkbot.controllers.variation.base import Variation
from brinkbot.core.portable_math import log1p
from brinkbot.core.rng import sample_geometric_from_log, sample_normal, uniform
from brinkbot.core.validation import Fraction, require_range

MAX_WEIGHT = 1e6  # Prevents overflow in the float32 sums.


class Noise(NamedTuple):
    """The distribution U(−`scale`, `scale`) or N(0, `scale`²), and the magnitude to which results are clipped."""

    scale: float
    is_uniform: bool
    weight_limit: float


class WeightMutation(Variation):
    """Mutation that adds noise to a random subset of the parameters."""

    sigma: Annotated[float, require_range(0, 1000)] = 0.5
    """Scale of the mutation noise, which has the distribution of the initial parameters times `sigma`."""
    weight_rate: Fraction = 0.1
    """Mutation probability per parameter."""
    redraw_fraction: Fraction = 0.0
    """Probability that a mutation replaces the parameter with the noise, instead of adding the noise to it."""

    def vary(self, controllers: Controllers, rng_states: np.ndarray) -> None:
        mutate_parameters(
            controllers.arrays.parameters,
            self.kind.size,
            rng_states,
            self.kind.create_noise(self.sigma),
            self.weight_rate,
            self.redraw_fraction,
        )


@jit
def mutate_parameters(
    parameters: np.ndarray,
    parameter_count: int,
    rng_states: np.ndarray,
    noise: Noise,
    probability: float,
    redraw_fraction: float,
) -> None:
    """Add `noise`, with `probability`, to each of the first `parameter_count` columns of `parameters`.

    With probability `redraw_fraction`, a mutated parameter is replaced by the noise instead.
    """
    log_failure_probability = log1p(-probability)
    for member, rng_state in enumerate(rng_states):
        index = sample_geometric_from_log(rng_state, log_failure_probability)
        while index < parameter_count:
            value = noise.scale * (2 * uniform(rng_state) - 1 if noise.is_uniform else sample_normal(rng_state))
            if redraw_fraction == 0 or uniform(rng_state) >= redraw_fraction:
                value += parameters[member, index]
            parameters[member, index] = min(max(value, -noise.weight_limit), noise.weight_limit)
            index += 1 + sample_geometric_from_log(rng_state, log_failure_probability)

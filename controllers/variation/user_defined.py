"""User-defined mechanisms: named tuples whose `vary` and `accepts` methods are compiled."""

import functools
from typing import Any, Protocol, runtime_checkable

import numpy as np

from brinkbot._jit.decorators import get_row, jit, jit_protocol
from brinkbot.controllers.batch import Arrays, Controllers
from brinkbot.controllers.variation.base import Variation
from brinkbot.core.config import create_context_field
from brinkbot.core.rng import RngState
from brinkbot.plugins.compilation import validate_plugin


@jit_protocol
class UserMechanism(Protocol):
    """The methods of a user-defined mechanism."""

    def vary(self, controller: Arrays, stream: RngState) -> None:
        """Modify the arrays of `controller` in place."""

    def accepts(self, score: float, incumbent: float, stream: RngState) -> bool:
        """Return whether a candidate with `score` replaces the controller with score `incumbent`.

        This method is optional.
        """


@runtime_checkable
class SupportsResizing(Protocol):
    """A controller type with variable-length genomes."""

    def reserve_capacity(self, arrays: Arrays) -> Arrays:
        """Return the batch `arrays`, padded so that a user-defined mechanism can extend the genomes in place."""


class UserVariation(Variation):
    """The operator that applies the `UserMechanism` registered under `name`."""

    name: str = create_context_field()

    @functools.cached_property
    def _mechanism(self) -> Any:
        return validate_plugin(self.kind.sources[self.name], self.name, ["vary"], ["accepts"])

    def validate_compatibility(self, sample: Controllers) -> None:
        _ = self._mechanism  # The first access validates it.

    def vary(self, controllers: Controllers, rng_states: np.ndarray) -> None:
        if isinstance(self.kind, SupportsResizing):
            controllers.arrays = self.kind.reserve_capacity(controllers.arrays)
        _call_vary_method(self._mechanism, controllers.arrays, rng_states)
        self.kind.validate_batch(controllers.arrays, controllers.arrays)

    def accepts(self, scores: np.ndarray, incumbent_scores: np.ndarray, rng_states: np.ndarray) -> np.ndarray | None:
        if not hasattr(self._mechanism, "accepts"):
            return None
        rows = zip(scores, incumbent_scores, rng_states, strict=True)
        return np.array([_call_accepts_method(self._mechanism, *row) for row in rows], bool)


@jit
def _call_vary_method(mechanism: UserMechanism, arrays: Arrays, rng_states: np.ndarray) -> None:
    for member, rng_state in enumerate(rng_states):
        mechanism.vary(get_row(arrays, member), rng_state)


@jit
def _call_accepts_method(mechanism: UserMechanism, score: float, incumbent_score: float, rng_state: RngState) -> bool:
    return mechanism.accepts(score, incumbent_score, rng_state)

"""The policy for any controller type whose arrays have an `act` method."""

from typing import NamedTuple, Protocol

import numpy as np

from brinkbot._jit.decorators import get_row, jit_protocol
from brinkbot.controllers.batch import Arrays
from brinkbot.core.rng import RngState, splitmix64


@jit_protocol
class SupportsAct(Protocol):
    """One controller's arrays, as a named tuple whose `act` method is compiled."""

    def act(self, memory: np.ndarray, inputs: np.ndarray, outputs: np.ndarray, stream: RngState) -> None:
        """Compute every element of `outputs` from `inputs`. `memory` is zeroed at the start of each episode."""


class GenericPolicy(NamedTuple):
    """A `BatchedPolicy` that calls `SupportsAct.act` for each episode in turn."""

    arrays: Arrays
    members: np.ndarray  # [episode]: the index of the controller that runs it
    is_swarm: bool
    seed_offsets: np.ndarray  # [episode]
    memory: np.ndarray  # [episode, index]
    rng_states: np.ndarray  # [episode, 1]
    inputs: np.ndarray
    outputs: np.ndarray
    traits: np.ndarray
    supports_bitmasks: bool = False

    def load_controller(self, member: int) -> int:
        if not self.is_swarm:
            self.members[:] = member
        return member

    def reset_state(self, seed: int) -> None:
        for episode in range(len(self.members)):
            self.rng_states[episode, 0] = splitmix64(seed + self.seed_offsets[episode])
            for index in range(self.memory.shape[1]):
                self.memory[episode, index] = 0
            for channel in range(len(self.outputs)):
                self.outputs[channel, episode] = 0

    def forward(self, update_count: int) -> None:
        for episode in range(len(self.members)):
            self.forward_column(episode, 0, update_count)

    def forward_column(self, column: int, step_index: int, update_count: int) -> None:
        controller = get_row(self.arrays, self.members[column])
        for _ in range(update_count):
            controller.act(
                self.memory[column], self.inputs[:, column], self.outputs[:, column], self.rng_states[column]
            )

"""Baseline policies that run like controllers: a task's reference policy, a random policy, and constant policies."""

from typing import NamedTuple

import numpy as np

from brinkbot.core.rng import splitmix64, uniform
from brinkbot.envs.base import REFERENCE_MEMORY_SIZE, ReferencePolicy, TaskRuntime

REFERENCE, RANDOM, FIRST_CONSTANT = range(3)  # Policy indices


class _NullPolicy(NamedTuple):
    """The no-op `ReferencePolicy` for a task without a reference policy."""

    output: float = 0.0

    def reference(self, memory: np.ndarray, inputs: np.ndarray, outputs: np.ndarray) -> None:
        pass


class ScriptedPolicies(NamedTuple):
    """A `BatchedPolicy` over the reference policy, the random policy, and one policy per row of `constant_outputs`."""

    reference_policy: ReferencePolicy
    constant_outputs: np.ndarray  # [policy, channel]
    random_bound: float  # Maximum magnitude of the random policy's outputs
    selected_index: np.ndarray  # [1]
    rng_state: np.ndarray
    memory: np.ndarray  # [episode, value]: the reference policy's state
    inputs: np.ndarray
    outputs: np.ndarray
    traits: np.ndarray
    supports_bitmasks: bool = False

    @classmethod
    def create(cls, runtime: TaskRuntime, constant_outputs: np.ndarray) -> ScriptedPolicies:
        """Return the policies for the latest episode batch of `runtime`, with one per row of `constant_outputs`."""
        channels = runtime.channels
        return cls(
            reference_policy=runtime.get_policy() or _NullPolicy(),
            constant_outputs=constant_outputs,
            random_bound=channels.bound or 1.0,
            selected_index=np.zeros(1, np.int64),
            rng_state=np.zeros(1, np.uint64),
            memory=np.zeros((runtime.trials, REFERENCE_MEMORY_SIZE)),
            inputs=np.zeros((channels.inputs, runtime.trials), np.float32),
            outputs=np.zeros((channels.outputs, runtime.trials), np.float32),
            traits=np.zeros(0),
        )

    def load_controller(self, policy_index: int) -> int:
        """Select the policy at `policy_index`, and return `policy_index` as the policy's digest."""
        self.selected_index[0] = policy_index
        return policy_index

    def reset_state(self, seed: int) -> None:
        """Seed the random policy with `seed`, and zero the reference policy's memory."""
        self.rng_state[0] = splitmix64(seed)
        for index in np.ndindex(self.memory.shape):
            self.memory[index] = 0

    def forward(self, updates: int) -> None:
        """Write the selected policy's `outputs` for every episode. Scripted policies ignore `updates`."""
        policy_index = self.selected_index[0]
        for episode in range(len(self.memory)):
            outputs = self.outputs[:, episode]
            if policy_index == REFERENCE:
                self.reference_policy.reference(self.memory[episode], self.inputs[:, episode], outputs)
                continue
            for channel in range(len(outputs)):
                if policy_index == RANDOM:
                    outputs[channel] = self.random_bound * (2 * uniform(self.rng_state) - 1)
                else:
                    outputs[channel] = self.constant_outputs[policy_index - FIRST_CONSTANT, channel]

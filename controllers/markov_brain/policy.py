"""The `BatchedPolicy` implementations of Markov Brains."""

from typing import NamedTuple

import numpy as np

from brinkbot._jit.decorators import get_row
from brinkbot._simd.vectors import create_zero_vector
from brinkbot.controllers.markov_brain import packed, transition_cache, update
from brinkbot.controllers.markov_brain.decoding import DecoderConfig, DecoderScratch, decode_genome
from brinkbot.controllers.markov_brain.gates import RealValuedGates
from brinkbot.controllers.markov_brain.genes import Genome
from brinkbot.controllers.markov_brain.packed import PackedBrainState
from brinkbot.controllers.markov_brain.transition_cache import TransitionCache
from brinkbot.controllers.markov_brain.update import BrainState


class BrainPolicy(NamedTuple):
    """A `BatchedPolicy` that runs one of `genomes` at a time, in blocks of 16 episodes."""

    config: DecoderConfig
    genomes: Genome
    scratch: DecoderScratch
    brain: BrainState
    packed_state: PackedBrainState | None  # Present if only logic gates are enabled, and execution is not serial
    cache: TransitionCache | None  # Otherwise present for one episode and at most `MAX_CACHED_NODES` nodes
    real_gates: RealValuedGates | None
    inputs: np.ndarray  # A view of `brain.nodes`
    outputs: np.ndarray  # A view of `brain.nodes`
    traits: np.ndarray  # See `GATE_COUNT_NAMES`
    supports_bitmasks: bool

    def load_controller(self, member: int) -> int:
        return decode_genome(self.config, get_row(self.genomes, member), self.scratch, self.brain, self.traits)

    def reset_state(self, seed: int) -> None:
        update.reset_brain(self.brain, seed)
        packed.pack_brain(self.brain, self.packed_state, self.config.input_count, self.config.output_count)
        transition_cache.reset_transition_cache(self.brain, self.cache)

    def forward(self, update_count: int) -> None:
        width = self.brain.nodes.shape[1]
        if not packed.try_update_packed_brain(
            self.brain, self.packed_state, width, 16, create_zero_vector(16), update_count
        ):
            update.update_many_episodes(self.brain, self.real_gates, update_count)


class _SingleEpisodePolicy(BrainPolicy):
    """A `BrainPolicy` specialised for one episode."""

    def forward(self, update_count: int) -> None:
        if not (
            packed.try_update_packed_brain(self.brain, self.packed_state, 1, 1, create_zero_vector(1), update_count)
            or transition_cache.try_apply_transition(self.brain, self.cache)
        ):
            update.update_one_episode(self.brain, self.real_gates, update_count)
            transition_cache.store_transition(self.brain, self.cache)

    def forward_bits(self, input_bits: int) -> int:
        """Run one update with the bitmask `input_bits`, and return the outputs as a bitmask."""
        if self.brain.status[0].is_packed:
            return packed.update_from_bitmask(self.brain, self.packed_state, input_bits)  # type: ignore[arg-type]
        for channel in range(len(self.inputs)):
            self.inputs[channel, 0] = input_bits >> channel & 1
        update.update_one_episode(self.brain, self.real_gates, 1)
        output_bits = 0
        for channel in range(len(self.outputs)):
            output_bits |= (self.outputs[channel, 0] > 0) << channel
        return output_bits


class _EightEpisodePolicy(BrainPolicy):
    """A `BrainPolicy` specialised for 2 to 8 episodes."""

    def forward(self, update_count: int) -> None:
        if not packed.try_update_packed_brain(self.brain, self.packed_state, 8, 8, create_zero_vector(8), update_count):
            update.update_eight_episodes(self.brain, self.real_gates, update_count)


def select_policy_class(width: int) -> type[BrainPolicy]:
    """Return the fastest policy class for a brain whose node array has `width` columns."""
    return {1: _SingleEpisodePolicy, 8: _EightEpisodePolicy}.get(width, BrainPolicy)


class SwarmBrainPolicy(NamedTuple):
    """A `BatchedPolicy` in which each robot has a brain. `genomes` divide the robots equally among them."""

    config: DecoderConfig
    genomes: Genome
    scratch: DecoderScratch
    brains: BrainState
    seed_offsets: np.ndarray  # [robot]
    real_gates: RealValuedGates | None
    inputs: np.ndarray
    outputs: np.ndarray
    traits: np.ndarray
    supports_bitmasks: bool = False

    def load_controller(self, member: int) -> int:
        robot_count = len(self.seed_offsets)
        for robot in range(robot_count):
            genome = get_row(self.genomes, robot * len(self.genomes.sites) // robot_count)
            decode_genome(self.config, genome, self.scratch, get_row(self.brains, robot), self.traits)
        return member

    def reset_state(self, seed: int) -> None:
        for robot, seed_offset in enumerate(self.seed_offsets):
            update.reset_brain(get_row(self.brains, robot), seed + seed_offset)

    def forward(self, update_count: int) -> None:
        for robot in range(len(self.seed_offsets)):
            self.forward_column(robot, 0, update_count)

    def forward_column(self, column: int, step_index: int, update_count: int) -> None:
        brain, input_count = get_row(self.brains, column), len(self.inputs)
        for channel in range(input_count):
            brain.nodes[channel, 0] = self.inputs[channel, column]
        update.update_one_episode(brain, self.real_gates, update_count)
        for channel in range(len(self.outputs)):
            self.outputs[channel, column] = brain.nodes[input_count + channel, 0]

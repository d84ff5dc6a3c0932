"""The Markov Brain controller type and its settings."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import BeforeValidator

from brinkbot._jit.decorators import jit
from brinkbot.controllers.base import ControllerKind
from brinkbot.controllers.batch import BatchedPolicy, Controllers, pad_columns, select_rows
from brinkbot.controllers.diagram import ControllerGraph
from brinkbot.controllers.distance import count_site_differences
from brinkbot.controllers.markov_brain import encodings, genes, introspection, packed, transition_cache, update
from brinkbot.controllers.markov_brain.controller import MarkovBrain
from brinkbot.controllers.markov_brain.decoding import (
    GATE_COUNT_NAMES,
    MAX_HIDDEN,
    DecoderConfig,
    DecoderScratch,
    allocate_decoder_scratch,
    create_address_table,
)
from brinkbot.controllers.markov_brain.gates import RealValuedGates
from brinkbot.controllers.markov_brain.genes import GATE_FAMILIES, GATE_TYPES, GENE_LENGTH, Genome
from brinkbot.controllers.markov_brain.mutation import BrainMutation
from brinkbot.controllers.markov_brain.policy import BrainPolicy, SwarmBrainPolicy, select_policy_class
from brinkbot.controllers.markov_brain.update import BrainState
from brinkbot.controllers.variation.in_out import validate_couplings
from brinkbot.core.config import create_context_field
from brinkbot.core.errors import InputError, format_suggestion
from brinkbot.core.rng import create_rng_states
from brinkbot.core.validation import require_choice, require_integer, validate_model
from brinkbot.plugins.compilation import validate_plugin
from brinkbot.plugins.registry import is_plugin_reference, split_joined_names

MAX_CHANNELS = 190  # With `MAX_HIDDEN` hidden nodes, every node index must fit one byte.
_GATE_TYPES_BY_NAME = GATE_FAMILIES | {name: (name,) for name in GATE_TYPES[: genes.CUSTOM]}
_SERIALIZED_SETTINGS = ("gates", "encoding", "hidden", "readable_outputs", "serial")


def _normalize_gate_names(value: object) -> str:
    # Validators' docstrings become the accepted values in the settings reference, so this one has none.
    names = split_joined_names(value)
    plugin_references = list(filter(is_plugin_reference, names))
    built_in_names = [name.lower() for name in names if name not in plugin_references]
    for name in built_in_names:
        if name not in _GATE_TYPES_BY_NAME:
            suggestion = format_suggestion(name, _GATE_TYPES_BY_NAME)
            raise ValueError(f"unknown gate type {name!r}; {suggestion}, or several joined by +")
    if len(plugin_references) > 1:
        raise ValueError(f"has {len(plugin_references)} user-defined gate types, expected at most 1")
    return "+".join(built_in_names + plugin_references)


class MarkovBrainConfig(ControllerKind):
    """The Markov Brain controller type. All nodes are reset to 0 at the start of every epoch and episode."""

    gates: Annotated[str, BeforeValidator(_normalize_gate_names)] = "buffet"
    """Gate types, joined by `+`: `buffet`, `cmb`, `deterministic`, `probabilistic`, `gp`, `neat`, `ann` or a user's."""
    encoding: Annotated[str, require_choice(("genetic", "direct"))] = "genetic"
    """Genome encoding: `genetic` decodes gates from a mutated byte string, and `direct` mutates the gates."""
    hidden: Annotated[int, require_integer(0, MAX_HIDDEN)] = 8
    """Number of hidden nodes."""
    readable_outputs: bool = False
    """If true, gates may read output nodes."""
    serial: bool = False
    """If true, a gate reads the values that earlier gates wrote in the same update."""
    seeded_codons: Annotated[int, require_integer(0, encodings.MAX_DIRECT_GATES)] = 12
    """Number of start codons inserted into each initial genome."""

    name: str = create_context_field(default="markov-brain")

    display_name: ClassVar[str] = "a Markov Brain"
    Mutation = BrainMutation
    controller_class = MarkovBrain
    traits = GATE_COUNT_NAMES
    node_count_setting = "hidden"

    @functools.cached_property
    def decoder_config(self) -> DecoderConfig:
        input_count, output_count = self.channels.inputs, self.channels.outputs
        if not (input_count >= 1 and input_count + output_count <= MAX_CHANNELS):
            raise InputError(
                f"{input_count} inputs and {output_count} outputs: a Markov Brain needs at least 1 of each, and "
                f"supports at most {MAX_CHANNELS} in total"
            )
        gate_types = tuple(
            gate_type
            for name in split_joined_names(self.gates)
            for gate_type in _GATE_TYPES_BY_NAME.get(name, ["custom"])
        )
        return DecoderConfig(
            input_count=input_count,
            output_count=output_count,
            is_serial=self.serial,
            is_direct=self.encoding == "direct",
            updates_per_step=self.channels.updates,
            codon_table=genes.create_codon_table(gate_types),
            address_table=create_address_table(input_count, output_count, self.hidden, self.readable_outputs),
        )

    @functools.cached_property
    def real_gates(self) -> RealValuedGates | None:
        """The gate types with real outputs, or `None` if `gates` enables only logic gates."""
        if self.decoder_config.codon_table.max() <= genes.PROBABILISTIC:
            return None
        last_name = split_joined_names(self.gates)[-1]  # Normalisation puts a user-defined gate type last.
        if last_name in _GATE_TYPES_BY_NAME:
            return RealValuedGates(None)
        return RealValuedGates(validate_plugin(self.sources[last_name], last_name, ["fire"]))

    def create_controllers(self, seed: int, members: Sequence[int]) -> Controllers:
        rng_states = create_rng_states(seed, "genome", members)
        return Controllers(self, encodings.create_random_genomes(self.decoder_config, self.seeded_codons, rng_states))

    def create_offspring(
        self, controllers: Controllers, parents: np.ndarray, mates: np.ndarray, rng_states: np.ndarray
    ) -> Genome:
        return encodings.recombine_genomes(self.decoder_config, controllers.arrays, parents, mates, rng_states)

    def count_gene_differences(self, arrays: Genome, pairs: np.ndarray) -> tuple[int, int]:
        return count_site_differences(arrays.sites, arrays.length, pairs)

    def reserve_capacity(self, arrays: Genome) -> Genome:
        capacity = encodings.get_max_genome_length(self.decoder_config) + GENE_LENGTH
        return arrays._replace(sites=pad_columns(arrays.sites, capacity))

    def get_max_bytes(self, sample: Controllers) -> int:
        return encodings.MAX_GENETIC_LENGTH

    def validate_batch(self, arrays: Genome, template: Genome) -> None:
        # The width of `sites` varies, so it is excluded from the comparison of shapes.
        super().validate_batch(
            arrays._replace(sites=arrays.sites[:, :0]), template._replace(sites=template.sites[:, :0])
        )
        validate_couplings(arrays, self.get_node_count(arrays))
        config = self.decoder_config
        sensor_count, actuator_count = arrays.sensors.shape[1], arrays.actuators.shape[1]
        if (sensor_count, actuator_count) != (config.input_count, config.output_count):
            raise ValueError(
                f"sensors and actuators have {sensor_count} and {actuator_count} entries, "
                f"expected {config.input_count} and {config.output_count}"
            )
        lengths = arrays.length
        max_length = arrays.sites.shape[1] - GENE_LENGTH
        out_of_range = lengths[(lengths < 0) | (lengths > max_length)]
        if out_of_range.size:
            raise ValueError(f"genome length is {out_of_range[0]}, expected 0 to {max_length}")
        misaligned = lengths[lengths % GENE_LENGTH != 0]
        if config.is_direct and misaligned.size:
            raise ValueError(
                f"genome length is {misaligned[0]}, expected a multiple of {GENE_LENGTH} for encoding = 'direct'"
            )

    def validate_controller(self, arrays: Genome) -> None:
        batch = select_rows(arrays, None)
        self.validate_batch(batch, batch)

    def get_node_count(self, arrays: Genome) -> int:
        return self.decoder_config.input_count + self.decoder_config.output_count + self.hidden

    def create_policy(self, controllers: Controllers, episode_count: int) -> BatchedPolicy:
        policy = controllers.memory.get(episode_count)
        if policy is not None and policy.genomes is controllers.arrays:
            return policy
        scratch, brains = self._reserve_decoder_buffers(controllers, 1, episode_count)
        if policy is None or policy.scratch is not scratch or policy.brain.gates.shape != brains.gates.shape[1:]:
            policy = self._build_policy(controllers.arrays, scratch, select_rows(brains, 0), episode_count)
        policy = controllers.memory[episode_count] = policy._replace(genomes=controllers.arrays)
        return policy

    def create_swarm_policy(self, controllers: Controllers, step_count: int, seeds: np.ndarray) -> BatchedPolicy:
        scratch, brains = self._reserve_decoder_buffers(controllers, len(seeds), 1)
        inputs, outputs = self.allocate_io_buffers(len(seeds))
        traits = np.zeros(len(GATE_COUNT_NAMES))
        return SwarmBrainPolicy(
            self.decoder_config, controllers.arrays, scratch, brains, seeds, self.real_gates, inputs, outputs, traits
        )

    def list_modified_arrays(self, controllers: Controllers) -> list[np.ndarray]:
        return []

    def knock_outs(self, arrays: Genome) -> Iterator[tuple[str, str, MarkovBrain]]:
        return introspection.iter_gate_ablations(self, arrays)

    def create_diagram(self, arrays: Genome) -> ControllerGraph:
        return introspection.create_circuit_diagram(self, arrays)

    def prepare_state_recording(self, arrays: Genome) -> tuple[Self, dict[str, int]]:
        first_hidden = self.get_node_count(arrays) - self.hidden
        return self, {f"hidden_{index}": first_hidden + index for index in range(self.hidden)}

    def get_node_values(self, policy: Any, node_indices: np.ndarray) -> np.ndarray:
        if isinstance(policy, BrainPolicy) and policy.packed_state:
            first_hidden = self.decoder_config.input_count + self.decoder_config.output_count
            packed.unpack_hidden_nodes(policy.brain, policy.packed_state, first_hidden)
        nodes = policy.brains.nodes[..., 0] if isinstance(policy, SwarmBrainPolicy) else policy.brain.nodes.T
        return np.take_along_axis(nodes[: len(node_indices)], node_indices, axis=1)

    def to_json_fields(self, arrays: Genome) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _SERIALIZED_SETTINGS} | {
            "sensors": arrays.sensors.tolist(),
            "actuators": arrays.actuators.tolist(),
            "genome": arrays.sites[: arrays.length[0]].tobytes().hex(),
        }

    @classmethod
    def parse_json_fields(cls, fields: Mapping[str, Any], **context: Any) -> tuple[Self, Genome]:
        settings = {name: fields[name] for name in _SERIALIZED_SETTINGS if name in fields}
        controller_type = validate_model(cls, context | settings)
        genome = genes.create_genome(bytes.fromhex(fields["genome"]), fields["sensors"], fields["actuators"])
        return controller_type, genome

    def _build_policy(
        self, genomes: Genome, scratch: DecoderScratch, brain: BrainState, episode_count: int
    ) -> BrainPolicy:
        """Return a policy that decodes `genomes` into `brain`, with the fast path that suits these settings."""
        config = self.decoder_config
        can_pack = not (self.real_gates or self.serial)
        can_cache = not can_pack and episode_count == 1 and len(brain.node_usage) <= transition_cache.MAX_CACHED_NODES
        fits_bitmasks = (
            config.input_count <= packed.MAX_BITMASK_INPUTS and config.output_count <= packed.MAX_BITMASK_OUTPUTS
        )
        width = brain.nodes.shape[1]
        return select_policy_class(width)(
            config=config,
            genomes=genomes,
            scratch=scratch,
            brain=brain,
            packed_state=packed.allocate_packed_state(brain) if can_pack else None,
            cache=transition_cache.allocate_transition_cache() if can_cache else None,
            real_gates=self.real_gates,
            inputs=brain.nodes[: config.input_count],
            outputs=brain.nodes[config.input_count : config.input_count + config.output_count],
            traits=np.zeros(len(GATE_COUNT_NAMES)),
            supports_bitmasks=bool(can_pack and fits_bitmasks and width == config.updates_per_step == 1),
        )

    def _reserve_decoder_buffers(
        self, controllers: Controllers, brain_count: int, episode_count: int
    ) -> tuple[DecoderScratch, BrainState]:
        """Return buffers for decoding `controllers` into `brain_count` brains. Reuse cached buffers if possible."""
        sites, lengths = controllers.arrays.sites, controllers.arrays.length
        node_count = self.get_node_count(controllers.arrays)
        scratch, brains = controllers.memory.get((brain_count, episode_count), (None, None))
        if scratch is None or len(scratch.gene_starts) <= sites.shape[1]:
            scratch = allocate_decoder_scratch(node_count, 2 * sites.shape[1])
        if brain_count == 1:  # Allocate for the upper bound, since untouched pages use no memory.
            max_gene_count = sites.shape[1] // 2
        else:
            max_gene_count = _compute_max_gene_count(self.decoder_config, sites, lengths, scratch.gene_starts)
        if brains is None or brains.gates.shape[1] < max_gene_count:
            brains = update.allocate_brains(brain_count, node_count, 2 * max_gene_count, episode_count)
        controllers.memory[brain_count, episode_count] = scratch, brains
        return scratch, brains


MarkovBrain.kind_class = MarkovBrainConfig


@jit
def _compute_max_gene_count(
    config: DecoderConfig, sites: np.ndarray, lengths: np.ndarray, gene_starts: np.ndarray
) -> int:
    """Return the maximum number of genes in any row of `sites`. `gene_starts` is scratch space."""
    max_count = 0
    for index in range(len(sites)):
        gene_count = genes.find_genes(
            sites[index], lengths[index, 0], config.codon_table, config.is_direct, gene_starts
        )
        max_count = max(max_count, gene_count)
    return max_count

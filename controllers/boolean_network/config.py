"""The controller type `boolean-network`."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import model_validator

from brinkbot.controllers.base import ControllerKind
from brinkbot.controllers.batch import BatchedPolicy, Controllers, select_rows, stack_rows
from brinkbot.controllers.boolean_network import bnet, codegen, epoch_log, introspection, packed, pruning
from brinkbot.controllers.boolean_network.controller import BooleanNetwork
from brinkbot.controllers.boolean_network.mutation import NetworkMutation
from brinkbot.controllers.boolean_network.networks import (
    MAX_K,
    MAX_NODES,
    NetworkArrays,
    create_random_network,
    get_table_size,
    validate_coupling_counts,
)
from brinkbot.controllers.boolean_network.policy import BooleanNetworkPolicy
from brinkbot.controllers.boolean_network.thermometer_code import (
    EPISODE_LANES,
    ThermometerCode,
    create_thermometer_code,
    infer_level_count,
)
from brinkbot.controllers.boolean_network.upstream import UpstreamMapping
from brinkbot.controllers.diagram import ControllerGraph
from brinkbot.controllers.export.description import Description
from brinkbot.controllers.variation.in_out import validate_couplings
from brinkbot.core.config import ActiveIf, create_context_field
from brinkbot.core.rng import RngState, create_numpy_generator, create_rng_states
from brinkbot.core.validation import Fraction, require_choice, require_integer, validate_model

# Above this expected Derrida coefficient, too few nodes are frozen to offset the cost of finding them.
_MAX_DERRIDA_FOR_FROZEN_PRUNING = 1.4
_NO_LOG = np.zeros((0, 0), np.int64)


class BooleanNetworkConfig(ControllerKind):
    """The Boolean network controller type. In a swarm, a network retains its state between epochs; see `epoch_log`."""

    nodes: Annotated[int, require_integer(2, MAX_NODES)] = 1000
    """Number of nodes."""
    k: Annotated[int, require_integer(1, MAX_K)] = 3
    """Number of inputs per node."""
    bias: Fraction = 0.21
    """Probability that a truth-table entry is 1."""
    levels: Annotated[
        int, require_integer(2, 32), ActiveIf(lambda config: config.channels.spans or config.channels.bound)
    ] = 8
    """Number of equal quantization levels per real input, and of bits per real output."""
    flip_rate: Fraction = 0.0
    """Probability that a node flips after an update, also in test epochs."""
    first_state: Annotated[str, require_choice(("random", "zeros"))] = "random"
    """Initial node values of a new network."""
    actuator_tables: Annotated[str, require_choice(("own", "node"))] = "own"
    """With `node`, an actuator copies the truth table of its initial node, which is then drawn without bias."""
    shared_nodes: bool = False
    """Allow in-out mapping to put several sensors or actuators on one node."""
    restore_state: bool = True
    """In hill climbing, start a candidate from the incumbent's node values instead of the previous candidate's."""

    name: str = create_context_field(default="boolean-network")
    node_names: tuple[str, ...] = create_context_field(default=())

    display_name: ClassVar[str] = "a Boolean network"
    Mutation = NetworkMutation
    upstream_mapping_class = UpstreamMapping
    controller_class = BooleanNetwork
    node_count_setting = "nodes"
    overridable_settings = ("flip_rate", "restore_state")

    @model_validator(mode="after")
    def _validate_in_degree(self) -> Self:
        if self.k >= self.nodes:
            raise ValueError(f"k = {self.k}: should be less than nodes = {self.nodes}")
        return self

    @functools.cached_property
    def thermometer_code(self) -> ThermometerCode:
        return create_thermometer_code(self.channels, self.levels)

    @functools.cached_property
    def pruning_mode(self) -> int:
        """The `PRUNE_*` constant with which the networks run."""
        if self.flip_rate:  # A random flip can change any node.
            return pruning.PRUNE_NONE
        expected_derrida = 2 * self.k * self.bias * (1 - self.bias)
        if expected_derrida > _MAX_DERRIDA_FOR_FROZEN_PRUNING:
            return pruning.PRUNE_IRRELEVANT
        return pruning.PRUNE_FROZEN_AND_IRRELEVANT

    @property
    def sensor_count(self) -> int:
        return len(self.thermometer_code.input_channels)

    @property
    def actuator_count(self) -> int:
        return self.channels.outputs * (len(self.thermometer_code.output_values) - 1)

    @property
    def allows_shared_nodes(self) -> bool:
        return self.shared_nodes

    @property
    def inherits_state(self) -> bool:
        return not self.restore_state

    def get_node_count(self, arrays: NetworkArrays) -> int:
        return self.nodes

    def create_controllers(self, seed: int, members: Sequence[int]) -> Controllers:
        validate_coupling_counts(self.nodes, self.sensor_count, self.actuator_count)
        rng_states = create_rng_states(seed, "network", members)
        return Controllers(self, stack_rows([self._create_network(rng_state) for rng_state in rng_states]))

    def create_offspring(
        self, controllers: Controllers, parents: np.ndarray, mates: np.ndarray, rng_states: np.ndarray
    ) -> NetworkArrays:
        """Apply one-point crossover to the nodes of `parents` and `mates`. Offspring keep the parent's couplings."""
        offspring = select_rows(controllers.arrays, parents)
        for child in np.flatnonzero(mates != parents):
            tail = slice(int(rng_states[child, 0]) % self.nodes, None)
            for field in ("wiring", "tables", "state"):
                getattr(offspring, field)[child, tail] = getattr(controllers.arrays, field)[mates[child], tail]
        return offspring

    def validate_batch(self, arrays: NetworkArrays, template: NetworkArrays) -> None:
        super().validate_batch(arrays, template)
        validate_couplings(arrays, self.nodes, allow_shared=self.shared_nodes)
        sensor_count, actuator_count = arrays.sensors.shape[1], arrays.actuators.shape[1]
        if (sensor_count, actuator_count) != (self.sensor_count, self.actuator_count):
            raise ValueError(
                f"found {sensor_count} sensors and {actuator_count} actuators, "
                f"expected {self.sensor_count} and {self.actuator_count} for these inputs and outputs"
            )
        if arrays.state.max(initial=0) > 1:
            raise ValueError(f"state contains {arrays.state.max()}, expected 0 or 1")
        if arrays.wiring.max(initial=0) >= self.nodes:
            raise ValueError(
                f"wiring should refer to nodes that exist: found node {arrays.wiring.max()}, of {self.nodes} nodes"
            )

    def validate_controller(self, arrays: NetworkArrays) -> None:
        batch = select_rows(arrays, None)
        self.validate_batch(batch, batch)

    def create_policy(self, controllers: Controllers, episode_count: int) -> BatchedPolicy:
        return self._create_packed_policy(controllers, 1, np.arange(episode_count), _NO_LOG)

    def create_swarm_policy(self, controllers: Controllers, step_count: int, seeds: np.ndarray) -> BatchedPolicy:
        observation_log = epoch_log.create_epoch_log(controllers, step_count, seeds) if step_count else _NO_LOG
        return self._create_packed_policy(controllers, len(controllers), seeds, observation_log)

    def list_modified_arrays(self, controllers: Controllers) -> list[np.ndarray]:
        return [epoch_log.get_observation_log(controllers)]

    def sync_state(self, controllers: Controllers) -> None:
        epoch_log.update_stale_states(controllers)

    def transfer_state(self, source: Controllers, target: Controllers) -> None:
        self.sync_state(source)
        target.arrays.state[:] = source.arrays.state

    def compute_measures(self, controllers: Controllers, seed: int) -> dict[str, np.ndarray]:
        return {"derrida": introspection.measure_derrida_coefficients(controllers, seed)}

    def describe(self, arrays: NetworkArrays) -> Description:
        names = BooleanNetwork(self, arrays).names
        return codegen.build_network_description(arrays, self.channels, self.thermometer_code, names)

    def knock_outs(self, arrays: NetworkArrays) -> Iterator[tuple[str, str, BooleanNetwork]]:
        return introspection.generate_ablations(self, arrays)

    def create_diagram(self, arrays: NetworkArrays) -> ControllerGraph:
        return introspection.create_diagram(self, arrays)

    def prepare_state_recording(self, arrays: NetworkArrays) -> tuple[Self, dict[str, int]]:
        names = BooleanNetwork(self, arrays).names
        unpruned_type = self.model_copy(update={"pruning_mode": pruning.PRUNE_NONE})
        return unpruned_type, {name: node for node, name in enumerate(names)}

    def get_node_values(self, policy: BooleanNetworkPolicy, node_indices: np.ndarray) -> np.ndarray:
        return packed.get_unit_values(policy.layouts, node_indices + self.actuator_count)

    def to_json_fields(self, arrays: NetworkArrays) -> dict[str, Any]:
        fields = {
            "k": self.k,
            "wiring": arrays.wiring.ravel().tolist(),
            "tables": arrays.tables.tobytes().hex(),
            "state": (arrays.state + ord("0")).tobytes().decode(),
            "sensors": arrays.sensors.tolist(),
            "actuators": arrays.actuators.tolist(),
            "actuator_tables": arrays.actuator_tables.tobytes().hex(),
        }
        if self.node_names:
            fields["names"] = self.node_names
        if self.shared_nodes:
            fields["shared_nodes"] = True
        return fields

    @classmethod
    def parse_json_fields(cls, fields: Mapping[str, Any], **context: Any) -> tuple[Self, NetworkArrays]:
        state = np.frombuffer(fields["state"].encode(), np.uint8) - ord("0")
        names = tuple(fields.get("names", ()))
        wiring, sensors, actuators = (
            np.array(fields[key], np.uint32).ravel() for key in ("wiring", "sensors", "actuators")
        )
        validate_coupling_counts(len(state), len(sensors), len(actuators))
        settings = {"nodes": len(state), "k": fields["k"], "shared_nodes": fields.get("shared_nodes", False)}
        if level_count := infer_level_count(context["channels"], len(sensors), len(actuators)):
            settings["levels"] = level_count
        config = validate_model(cls, context | settings | {"node_names": names})
        tables, actuator_tables = (
            np.frombuffer(bytearray.fromhex(fields[key]), np.uint8).reshape(table_count, get_table_size(config.k))
            for key, table_count in (("tables", config.nodes), ("actuator_tables", len(actuators)))
        )
        if names and not (len(set(names)) == len(names) == config.nodes and all(map(bnet.is_valid_node_name, names))):
            raise ValueError(f"names should be {config.nodes} distinct BoolNet identifiers")
        wiring_matrix = wiring.reshape(config.nodes, config.k)
        return config, NetworkArrays(wiring_matrix, tables, state, sensors, actuators, actuator_tables)

    def _create_network(self, rng_state: RngState) -> NetworkArrays:
        network = create_random_network(
            self.nodes, self.k, self.bias, self.sensor_count, self.actuator_count, rng_state
        )
        if self.first_state == "zeros":
            network.state[:] = 0
        if self.actuator_tables == "node":  # Each actuator and its node get the same unbiased table.
            shape = self.actuator_count, 2**self.k
            entries = create_numpy_generator(rng_state).integers(2, size=shape, dtype=np.uint8)
            tables = np.packbits(entries, axis=1, bitorder="little")
            network.actuator_tables[:] = network.tables[network.actuators] = tables
        return network

    def _create_packed_policy(
        self, controllers: Controllers, layout_count: int, seeds: np.ndarray, observation_log: np.ndarray
    ) -> BatchedPolicy:
        """Return a policy for `controllers` with `layout_count` layouts and an instance for each of `seeds`."""
        instance_count = len(seeds)
        cache_key = "packed_policy", layout_count, instance_count
        if cache_key not in controllers.memory:
            column_count = -(-instance_count // EPISODE_LANES) * EPISODE_LANES
            layouts = packed.allocate_layouts(
                controllers.arrays, layout_count, instance_count, self.pruning_mode, self.flip_rate
            )
            inputs, outputs = self.allocate_io_buffers(column_count)
            controllers.memory[cache_key] = BooleanNetworkPolicy(
                networks=controllers.arrays,
                layouts=layouts,
                seed_offsets=seeds,
                code=self.thermometer_code,
                io_words=np.zeros((3, column_count), np.uint32),
                observation_log=observation_log,
                step_index=np.zeros(1, np.int64),
                inputs=inputs,
                outputs=outputs,
                traits=np.zeros(0),
            )
        return controllers.memory[cache_key]._replace(
            networks=controllers.arrays, seed_offsets=seeds, observation_log=observation_log
        )


BooleanNetwork.kind_class = BooleanNetworkConfig

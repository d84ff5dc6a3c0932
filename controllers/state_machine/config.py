"""The controller type `state-machine`."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import model_validator

from brinkbot.controllers.base import ControllerKind
from brinkbot.controllers.batch import Controllers, select_rows
from brinkbot.controllers.controller import Controller
from brinkbot.controllers.diagram import ControllerGraph
from brinkbot.controllers.export.description import Description
from brinkbot.controllers.state_machine import codegen, introspection
from brinkbot.controllers.state_machine.automode import format_machine, parse_machine
from brinkbot.controllers.state_machine.controller import StateMachine, validate_channels
from brinkbot.controllers.state_machine.encoding import decode_machine, encode_machine, write_machine
from brinkbot.controllers.state_machine.machine import MAX_STATES
from brinkbot.controllers.state_machine.mutation import MachineMutation, recombine_machines
from brinkbot.controllers.state_machine.policy import CHANNELS, MEMORY_SIZE, STATE, MachineArrays
from brinkbot.controllers.state_machine.sampling import sample_machine
from brinkbot.core.channels import Channels
from brinkbot.core.config import create_context_field
from brinkbot.core.errors import InputError
from brinkbot.core.rng import create_numpy_generator
from brinkbot.core.validation import require_integer

_STATE_INDEX_NODE = MAX_STATES  # Its value is the active state's index. A lower node is 1 while that state is active.


class StateMachineConfig(ControllerKind):
    """The state machines of AutoMoDe-Chocolate. A machine starts each episode in state 0."""

    max_states: Annotated[int, require_integer(1, MAX_STATES)] = MAX_STATES
    """Maximum number of states that random machines have, and that mutation adds up to."""

    name: str = create_context_field(default="state-machine")
    channels: Channels = create_context_field(default=CHANNELS)

    display_name: ClassVar[str] = "a state machine"
    overridable_settings: ClassVar[tuple[str, ...]] = ("max_states",)
    controller_class = StateMachine
    Mutation = MachineMutation

    @model_validator(mode="after")
    def _validate_channels(self) -> Self:
        try:
            validate_channels(self.channels)
        except InputError as error:
            raise ValueError(f"controller = {self.name!r}: {error}") from None
        return self

    @property
    def memory_size(self) -> int:
        return MEMORY_SIZE

    def random(self, rng: np.random.Generator) -> MachineArrays:
        return encode_machine(sample_machine(self.max_states, rng))

    def create_offspring(
        self, controllers: Controllers, parents: np.ndarray, mates: np.ndarray, rng_states: np.ndarray
    ) -> MachineArrays:
        offspring: MachineArrays = select_rows(controllers.arrays, parents)
        for child in np.flatnonzero(mates != parents):
            parent, mate = map(decode_machine, controllers.arrays.genes[[parents[child], mates[child]]])
            machine = recombine_machines(parent, mate, create_numpy_generator(rng_states[child]))
            write_machine(machine, select_rows(offspring, child))
        return offspring

    def count_gene_differences(self, arrays: MachineArrays, pairs: np.ndarray) -> tuple[int, int]:
        first, second = arrays.genes[pairs]
        return int(np.count_nonzero(first != second)), int(np.count_nonzero((first >= 0) | (second >= 0)))

    def validate_batch(self, arrays: MachineArrays, template: MachineArrays) -> None:
        super().validate_batch(arrays, template)
        for member, genes in enumerate(arrays.genes):
            try:
                expected = encode_machine(parse_machine(format_machine(decode_machine(genes))))
            except (InputError, LookupError) as error:
                raise ValueError(f"genes describe no valid machine: {error}") from None
            if not all(map(np.array_equal, select_rows(arrays, member), expected, strict=True)):
                raise ValueError("the arrays don't match their genes; after changing genes, call refresh()")

    def get_used_inputs(self, controllers: Controllers, index: int) -> int:
        machine = decode_machine(controllers.arrays.genes[index])
        return sum(1 << channel for channel in introspection.list_used_inputs(machine))

    def knock_outs(self, arrays: MachineArrays) -> Iterator[tuple[str, str, Controller]]:
        for component_type, name, machine in introspection.generate_ablations(decode_machine(arrays.genes)):
            yield component_type, name, StateMachine(self, encode_machine(machine))

    def create_diagram(self, arrays: MachineArrays) -> ControllerGraph:
        return introspection.create_diagram(decode_machine(arrays.genes))

    def prepare_state_recording(self, arrays: MachineArrays) -> tuple[Self, dict[str, int]]:
        return self, {"state": _STATE_INDEX_NODE}

    def get_node_values(self, policy: Any, node_indices: np.ndarray) -> np.ndarray:
        states = policy.memory[: len(node_indices), STATE, None].astype(np.int8)
        return np.where(node_indices == _STATE_INDEX_NODE, states, node_indices == states)

    def describe(self, arrays: MachineArrays) -> Description:
        return codegen.build_machine_description(arrays, self.channels)

    def to_json_fields(self, arrays: MachineArrays) -> dict[str, Any]:
        return {**self.get_settings(), "automode": format_machine(decode_machine(arrays.genes))}

    @classmethod
    def parse_json_fields(cls, fields: Mapping[str, Any], **context: Any) -> tuple[Self, MachineArrays]:
        return cls.from_settings(fields, **context), encode_machine(parse_machine(fields["automode"]))


StateMachine.kind_class = StateMachineConfig

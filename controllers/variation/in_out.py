"""In-out mapping: move sensors and actuators to other nodes (Braccini et al., 2022, section 2.3)."""

from typing import Annotated, NamedTuple

import numpy as np

from brinkbot._jit.decorators import jit_allocating
from brinkbot.controllers.batch import Arrays, Controllers
from brinkbot.controllers.couplings import supports_shared_nodes
from brinkbot.controllers.variation.base import Variation
from brinkbot.core.errors import InputError
from brinkbot.core.rng import RngState, below, sample_without_replacement
from brinkbot.core.validation import require_choice, require_integer


class _RemappingOptions(NamedTuple):
    has_random_count: bool  # The number of moves is uniform from 1 to the configured count.
    allows_shared_nodes: bool


class InOutMapping(Variation):
    """In-out mapping, for any controller type that implements `SupportsCouplings`."""

    moved_sensors: Annotated[int, require_integer(0, 1000)] = 2
    """Number of sensors moved to uncoupled nodes. In a Markov Brain, those are hidden nodes."""
    moved_actuators: Annotated[int, require_integer(0, 1000)] = 1
    """Number of actuators moved to uncoupled nodes."""
    moves: Annotated[str, require_choice(("exactly", "up-to"))] = "exactly"
    """With `up-to`, each number of moves is uniform from 1 to `moved_sensors` or `moved_actuators`."""

    def vary(self, controllers: Controllers, rng_states: np.ndarray) -> None:
        arrays = controllers.arrays
        _remap_couplings(
            arrays.sensors,
            arrays.actuators,
            self.kind.get_node_count(arrays),
            self.moved_sensors,
            self.moved_actuators,
            _RemappingOptions(self.moves == "up-to", supports_shared_nodes(self.kind)),
            rng_states,
        )

    def validate_compatibility(self, sample: Controllers) -> None:
        setting = self.kind.node_count_setting
        if not setting:
            raise InputError(
                f"controller = {self.kind.name!r}: has no couplings for in-out mapping; use mechanism = 'mutation'"
            )
        sensor_count, actuator_count = sample.arrays.sensors.shape[1], sample.arrays.actuators.shape[1]
        for name, count in (("sensors", sensor_count), ("actuators", actuator_count)):
            move_count = getattr(self, f"moved_{name}")
            if move_count > count:
                raise InputError(f"moved_{name} = {move_count}: should be at most the robot's {count} {name}")
        uncoupled_count = 0 if supports_shared_nodes(self.kind) else self.moved_sensors + self.moved_actuators
        missing_count = sensor_count + actuator_count + uncoupled_count - self.kind.get_node_count(sample.arrays)
        if missing_count > 0:
            value = getattr(self.kind, setting)
            raise InputError(
                f"{setting} = {value}: should be at least {value + missing_count}, for {sensor_count} sensors, "
                f"{actuator_count} actuators and {uncoupled_count} uncoupled nodes to move them to"
            )


def validate_couplings(arrays: Arrays, node_count: int, *, allow_shared: bool = False) -> None:
    """Raise `ValueError` unless the couplings in `arrays` are below `node_count`, and distinct or `allow_shared`."""
    nodes = np.sort(np.hstack([arrays.sensors, arrays.actuators]))
    if (nodes >= node_count).any():
        raise ValueError(
            f"sensors and actuators should be on nodes that exist: found node {nodes.max()}, of {node_count} nodes"
        )
    if not allow_shared and (nodes[:, 1:] == nodes[:, :-1]).any():
        raise ValueError("sensors and actuators contain a duplicate node, and should be on distinct nodes")


@jit_allocating
def _remap_couplings(
    sensors: np.ndarray,
    actuators: np.ndarray,
    node_count: int,
    sensor_move_count: int,
    actuator_move_count: int,
    options: _RemappingOptions,
    rng_states: np.ndarray,
) -> None:
    """Apply in-out mapping to `sensors` and `actuators` [controller, coupling] in place."""
    for member, rng_state in enumerate(rng_states):
        is_coupled = np.zeros(node_count, np.bool_)
        for couplings in (sensors[member], actuators[member]):
            for node in couplings:
                is_coupled[node] = True
        _move_couplings(sensors[member], sensor_move_count, options, is_coupled, rng_state)
        _move_couplings(actuators[member], actuator_move_count, options, is_coupled, rng_state)


@jit_allocating
def _move_couplings(
    couplings: np.ndarray, move_count: int, options: _RemappingOptions, is_coupled: np.ndarray, rng_state: RngState
) -> None:
    """Move `move_count` distinct `couplings` to nodes that are false in `is_coupled`.

    If shared nodes are allowed, the couplings and their targets are instead sampled with replacement, from all nodes.
    """
    if options.has_random_count and move_count:
        move_count = 1 + below(rng_state, move_count)
    if options.allows_shared_nodes:
        for _ in range(move_count):
            node = below(rng_state, len(is_coupled))
            couplings[below(rng_state, len(couplings))] = node
        return
    indices, targets = np.empty(move_count, np.uint32), np.empty(move_count, np.uint32)
    sample_without_replacement(rng_state, np.zeros(len(couplings), np.bool_), indices)
    sample_without_replacement(rng_state, is_coupled, targets)
    for move in range(move_count):
        couplings[indices[move]] = targets[move]

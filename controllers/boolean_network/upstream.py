"""Upstream mapping: in-out mapping that moves sensors to nodes with a short path to an actuator."""

import numpy as np

from brinkbot._jit.decorators import jit, jit_inline
from brinkbot.controllers.batch import Controllers
from brinkbot.controllers.variation.base import Variation
from brinkbot.core.rng import below, uniform

_ACTUATOR_MOVE_PROBABILITY = 0.7
_MIN_PATH_LENGTH, _MAX_PATH_LENGTH = 2, 4  # In arcs


class UpstreamMapping(Variation):
    """An operator that optionally moves a random actuator, then moves random sensors upstream of that actuator.

    Most nodes of a large network cannot affect an actuator, so most moves of uniform in-out mapping have no effect.
    """

    def vary(self, controllers: Controllers, rng_states: np.ndarray) -> None:
        networks = controllers.arrays
        _remap_upstream(networks.wiring, networks.sensors, networks.actuators, rng_states)


@jit
def _remap_upstream(
    batch_wiring: np.ndarray, batch_sensors: np.ndarray, batch_actuators: np.ndarray, rng_states: np.ndarray
) -> None:
    """Apply upstream mapping to `batch_sensors` and `batch_actuators` in place.

    Each sensor's target is the end of a backward random walk along `batch_wiring` from the selected actuator.
    """
    for member, rng_state in enumerate(rng_states):
        wiring, sensors, actuators = batch_wiring[member], batch_sensors[member], batch_actuators[member]
        actuator = below(rng_state, len(actuators))
        if uniform(rng_state) < _ACTUATOR_MOVE_PROBABILITY:
            _move_coupling(actuators, actuator, below(rng_state, len(wiring)), sensors)
        for _ in range(min(len(sensors), 1 + below(rng_state, len(sensors)))):
            node = actuators[actuator]
            for _ in range(_MIN_PATH_LENGTH + below(rng_state, _MAX_PATH_LENGTH - _MIN_PATH_LENGTH + 1)):
                node = wiring[node, below(rng_state, wiring.shape[1])]
            _move_coupling(sensors, below(rng_state, len(sensors)), node, actuators)


@jit_inline
def _move_coupling(couplings: np.ndarray, index: int, target_node: int, blocked_nodes: np.ndarray) -> None:
    """Move `couplings[index]` to `target_node`, swapping with any coupling there. Skip a target in `blocked_nodes`."""
    for node in blocked_nodes:
        if node == target_node:
            return
    for other_index, node in enumerate(couplings):
        if node == target_node:
            couplings[other_index] = couplings[index]
    couplings[index] = target_node

"""The log from which the full state of a Boolean network is reconstructed after a swarm epoch.

An epoch computes only the relevant nodes, and logs the sensor bits. The other nodes are computed later by a replay, and
only for the networks that a method copies. The log is stored in `Controllers.notes`.
"""

from typing import NamedTuple

import numpy as np

from brinkbot.controllers.batch import Controllers, select_rows
from brinkbot.controllers.boolean_network import packed

# The values are checkpoint keys.
_OBSERVATIONS_KEY = "met"  # [network, step]
_LENGTH_AND_SEED_KEY = "epoch_run"  # [network, 2]
_INITIAL_STATE_KEY = "first_state"  # [network, node]
_IS_STALE_KEY = "behind"  # [network]: `arrays.state` precedes the logged epoch


class EpochLog(NamedTuple):
    """The data that determine the trajectory of one network."""

    initial_state: np.ndarray  # [node]
    observations: np.ndarray  # [step]: bitmasks of the sensors
    seed: int  # For the random flips


def create_epoch_log(controllers: Controllers, step_count: int, seeds: np.ndarray) -> np.ndarray:
    """Create the epoch log of `controllers` for `step_count` and `seeds`. Return the sensor buffer [network, step]."""
    network_count = len(controllers)
    lengths_and_seeds = np.empty((network_count, 2), np.int64)
    lengths_and_seeds[:, 0], lengths_and_seeds[:, 1] = step_count, seeds
    controllers.notes |= {
        _OBSERVATIONS_KEY: np.zeros((network_count, step_count), np.int64),
        _LENGTH_AND_SEED_KEY: lengths_and_seeds,
        _INITIAL_STATE_KEY: controllers.arrays.state.copy(),
        _IS_STALE_KEY: np.ones(network_count, np.bool_),
    }
    return get_observation_log(controllers)


def get_observation_log(controllers: Controllers) -> np.ndarray:
    """Return the sensor buffer [network, step] that `create_epoch_log` created for `controllers`."""
    return controllers.notes[_OBSERVATIONS_KEY]


def has_epoch_log(controllers: Controllers, member: int) -> bool:
    """Return whether the network at index `member` of `controllers` has run an epoch."""
    return _LENGTH_AND_SEED_KEY in controllers.notes and bool(controllers.notes[_LENGTH_AND_SEED_KEY][member, 0])


def get_epoch_log(controllers: Controllers, member: int) -> EpochLog:
    """Return the log of the last epoch of the network at index `member` of `controllers`."""
    step_count, seed = controllers.notes[_LENGTH_AND_SEED_KEY][member]
    # Notes may come from a checkpoint, and compiled code does not check the state's shape or values.
    initial_state = controllers.notes[_INITIAL_STATE_KEY][member].reshape(controllers.kind.nodes) & 1
    return EpochLog(initial_state, controllers.notes[_OBSERVATIONS_KEY][member][:step_count], int(seed))


def update_stale_states(controllers: Controllers) -> None:
    """Advance each state in `controllers` that precedes its logged epoch to the end of that epoch."""
    if _IS_STALE_KEY not in controllers.notes:
        return
    is_stale = controllers.notes[_IS_STALE_KEY]
    for member in is_stale.nonzero()[0].tolist():
        controllers.arrays.state[member] = replay_epoch(controllers, member, get_epoch_log(controllers, member), 1)[0]
        is_stale[member] = False


def replay_epoch(controllers: Controllers, member: int, log: EpochLog, state_count: int) -> np.ndarray:
    """Replay `log` on `controllers[member]`, and return the last `state_count` states, with shape [step, node]."""
    config = controllers.kind
    if "replay" not in controllers.memory:
        controllers.memory["replay"] = packed.allocate_layouts(
            controllers.arrays,
            layout_count=1,
            instance_count=1,
            pruning_mode=config.pruning_mode,
            flip_rate=config.flip_rate,
        )
    network = select_rows(controllers.arrays, member)._replace(state=log.initial_state)
    states = np.empty((state_count, config.nodes), np.uint8)
    packed.compute_trajectory(network, controllers.memory["replay"], log.seed, log.observations, states)
    return states

"""The Python interface to a single Boolean network."""

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from brinkbot.controllers.batch import ControllerType, select_rows
from brinkbot.controllers.boolean_network import bnet, networks
from brinkbot.controllers.boolean_network.attractors import sample_attractors
from brinkbot.controllers.boolean_network.derrida import compute_derrida_coefficient, compute_expected_distances
from brinkbot.controllers.boolean_network.networks import NetworkArrays, validate_coupling_counts
from brinkbot.controllers.boolean_network.thermometer_code import EPISODE_LANES, decode_outputs, encode_inputs
from brinkbot.controllers.controller import Controller, ResolvedControllerType
from brinkbot.core.atomic_files import write_atomic
from brinkbot.core.channels import Channels
from brinkbot.core.errors import InputError
from brinkbot.core.file_io import parse_json
from brinkbot.core.rng import create_rng_states
from brinkbot.core.validation import to_bitmask, to_float_array, validate_model
from brinkbot.plugins.registry import PluginRegistry, read_file

_BNET_OVERRIDABLE_SETTINGS = ("levels", "flip_rate", "shared_nodes", "restore_state")


def _create_binary_channels(sensor_count: int, actuator_count: int) -> Channels:
    validate_coupling_counts(sensor_count + actuator_count, sensor_count, actuator_count)
    return Channels(inputs=sensor_count, outputs=actuator_count)


class BooleanNetwork(Controller):
    """A Boolean network whose nodes are coupled to sensors and actuators.

    `arrays` holds the wiring, truth tables, state and couplings. See `random`, `from_json` and `from_bnet`.

    Example:
        network = brinkbot.BooleanNetwork.random(sensors=8, actuators=2, seed=0)
        wheels = network.act([0, 0, 1, 0, 0, 0, 0, 0])
    """

    kind_class: ClassVar[Any]  # `BooleanNetworkConfig`. Assigned in `config`, to avoid a circular import.

    @classmethod
    def random(cls, *, sensors: int, actuators: int, seed: int, robot: int = 0, **settings: float) -> BooleanNetwork:
        """Return the random network with which a replicate with `seed` initializes the robot at index `robot`.

        Args:
            sensors: the number of input bits.
            actuators: the number of output bits.
            seed: the replicate's seed.
            robot: the robot's index.
            settings: settings of the controller type, such as `nodes`, `k` and `bias`.
        """
        channels = _create_binary_channels(sensors, actuators)
        controller_type = validate_model(cls.kind_class, settings | {"channels": channels})
        return cls(controller_type, select_rows(controller_type.create_controllers(seed, [robot]).arrays, 0))

    @functools.cached_property
    def names(self) -> list[str]:
        """The names of the nodes."""
        return list(self.kind.node_names or (f"n{node}" for node in range(self.kind.nodes)))

    @property
    def state(self) -> np.ndarray:
        return self.arrays.state.copy()

    def refresh(self) -> None:
        self._initial_state = self.arrays.state.copy()

    def reset(self, seed: int = 0) -> None:
        """Restore the initial state for a new episode. `seed` is unused."""
        self.arrays.state[:] = self._initial_state

    def act(self, observation: ArrayLike) -> np.ndarray:
        """Clamp the sensor nodes to `observation`, update the network, and return the action."""
        channels = self.kind.channels
        if not (channels.spans or channels.bound or channels.muted) and channels.updates == 1:
            action = networks.step_network(self.arrays, to_bitmask(observation, channels.inputs, "observation"))
            return np.array([action >> bit & 1 for bit in range(channels.outputs)], np.int8)
        io_words = np.empty((3, EPISODE_LANES), np.uint32)
        outputs = np.empty((channels.outputs, EPISODE_LANES), np.float32)
        inputs = channels.scale_observation(observation)[:, None].repeat(EPISODE_LANES, axis=1)
        encode_inputs(self.kind.thermometer_code, inputs, io_words)
        low_word, high_word = io_words[:2, 0].tolist()
        for _ in range(channels.updates):
            io_words[2] = networks.step_network(self.arrays, high_word << 32 | low_word)
        decode_outputs(self.kind.thermometer_code, io_words, outputs)
        return channels.convert_to_action(outputs[:, 0])

    def get_initial_arrays(self) -> NetworkArrays:
        return self.arrays._replace(state=self._initial_state.copy())

    def next_state(self, bits: ArrayLike) -> np.ndarray:
        """Return the successor of the state `bits`, without clamping any sensor node.

        Args:
            bits: each node's value, in the order of `names`.

        Example:
            network.next_state([0] * len(network.names))
        """
        state = to_float_array(bits, "bits")
        if state.shape != (len(self.names),) or ((state != 0) & (state != 1)).any():
            raise InputError(f"bits = {state}: should be {len(self.names)} values, each 0 or 1")
        return self._compute_next_state(state.astype(np.uint8))

    def derrida(self, states: ArrayLike) -> float:
        """Return the mean Hamming distance one update after flipping one node, over all nodes and all `states`.

        Args:
            states: node values, with shape [state, node].

        Example:
            network.derrida([network.state])  # Near 1 for a critical network
        """
        return compute_derrida_coefficient(*self._get_wiring_and_tables(), self._validate_states(states))

    def compute_derrida_curve(self, states: ArrayLike | None = None) -> pd.DataFrame:
        """Return the mean Hamming distance one update after flipping `distance` nodes, as the column `next_distance`.

        There is a row for each `distance` from 0 to the node count. The mean is exact, over all sets of nodes of that
        size. No sensor node is clamped.

        Args:
            states: the node values to average over, with shape [state, node]; by default, all possible states.

        Example:
            network.compute_derrida_curve().plot("distance", "next_distance")
        """
        rows = None if states is None else self._validate_states(states)
        next_distances = compute_expected_distances(*self._get_wiring_and_tables(), rows)
        return pd.DataFrame({"distance": np.arange(len(next_distances)), "next_distance": next_distances})

    def attractors(self, samples: int = 100, *, max_steps: int = 10_000, seed: int = 0) -> pd.DataFrame:
        """Return the cycles reached from `samples` random states, with the columns `period`, `share` and `states`.

        `share` is the fraction of the samples, and sums to 1. Samples that reach no cycle within `max_steps` form a
        last row, whose `period` is `pd.NA` and whose `states` are empty.

        Args:
            samples: the number of initial states.
            max_steps: the maximum number of updates per sample.
            seed: the seed of the initial states.

        Example:
            network.attractors(samples=1000)["period"]
        """
        return sample_attractors(self._compute_next_state, len(self.names), samples, max_steps, seed)

    @staticmethod
    def from_json(text: str) -> BooleanNetwork:
        """Return the network that `to_json` serialized as `text`.

        Args:
            text: the JSON.

        Example:
            copy = brinkbot.BooleanNetwork.from_json(network.to_json())
        """
        return BooleanNetwork.kind_class.deserialize_controller(parse_json(text), "boolean-network", PluginRegistry())

    def to_bnet(self, path: str | Path) -> None:
        """Write the nodes' rules to the BoolNet file `path`. Only `to_json` stores the sensors, actuators and state.

        Args:
            path: the file's path.

        Example:
            network.to_bnet("model.bnet")
        """
        write_atomic(Path(path), bnet.format_rules(self.names, self._get_rules()).encode())

    @staticmethod
    def from_bnet(path: str | Path) -> BoolNetModel:
        """Load the BoolNet file `path`. Call `attach` on the result to add the sensors and actuators that `act` needs.

        Args:
            path: the file's path.

        Example:
            robot = brinkbot.BooleanNetwork.from_bnet("model.bnet").attach(sensors=8, actuators=2, seed=0)
        """
        return BoolNetModel(read_file(path), str(path))

    def _get_state_arrays(self) -> list[np.ndarray]:
        return [self.arrays.state]

    def _validate_states(self, states: ArrayLike) -> np.ndarray:
        """Return `states` as bits, with shape [state, node]."""
        rows = np.atleast_2d(to_float_array(states, "states"))
        if rows.shape[1:] != (len(self.names),) or not rows.size:
            raise InputError(f"states has shape {rows.shape}: should be rows of {len(self.names)} bits")
        return (rows > 0).astype(np.uint8)

    def _get_wiring_and_tables(self) -> tuple[np.ndarray, np.ndarray]:
        return self.arrays.wiring, self.arrays.tables

    def _compute_next_state(self, state: np.ndarray) -> np.ndarray:
        next_state = np.empty_like(state)
        networks.update_nodes(self.arrays.wiring, self.arrays.tables, state, next_state)
        return next_state

    def _get_rules(self) -> list[bnet.Rule]:
        return bnet.convert_tables_to_rules(self.arrays.wiring, self.arrays.tables)


class BoolNetModel(BooleanNetwork):
    """A network parsed from a BoolNet file, with rules of any in-degree and without couplings or state."""

    def __init__(self, text: str, file_name: str) -> None:
        self.names, self._rules = bnet.parse_rules(text, file_name)

    def __getattr__(self, name: str) -> Any:
        if name in ("arrays", "kind"):
            raise InputError("this network has no sensors or actuators yet; use attach(sensors=, actuators=, seed=)")
        raise AttributeError(name)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)

    def attach(self, *, sensors: int, actuators: int, seed: int, robot: int = 0) -> BooleanNetwork:
        """Return this network in a random state, with `sensors` inputs and `actuators` outputs on random nodes."""
        validate_coupling_counts(len(self.names), sensors, actuators)
        controller_type, _ = self.resolve_type({}, _create_binary_channels(sensors, actuators), PluginRegistry())
        return BooleanNetwork(controller_type, self.create_member_arrays(controller_type, seed, robot))

    def resolve_type(
        self, settings: Mapping[str, Any], channels: Channels, sources: PluginRegistry
    ) -> ResolvedControllerType:
        wiring, _ = self._wiring_and_tables
        node_count, k = wiring.shape
        overrides = {name: settings[name] for name in _BNET_OVERRIDABLE_SETTINGS if name in settings}
        controller_type = self.kind_class.from_settings(
            overrides | {"nodes": node_count, "k": k}, channels=channels, sources=sources, node_names=tuple(self.names)
        )
        return ResolvedControllerType(controller_type, _BNET_OVERRIDABLE_SETTINGS)

    def create_member_arrays(self, controller_type: ControllerType, seed: int, member: int) -> NetworkArrays:
        sensor_count, actuator_count = controller_type.sensor_count, controller_type.actuator_count
        validate_coupling_counts(controller_type.nodes, sensor_count, actuator_count)
        rng_state = create_rng_states(seed, "network", [member])[0]
        state = np.random.default_rng(rng_state).integers(2, size=controller_type.nodes, dtype=np.uint8)
        wiring, tables = map(np.copy, self._wiring_and_tables)
        return networks.create_coupled_network(wiring, tables, state, sensor_count, actuator_count, rng_state)

    def to_text(self) -> tuple[str, str]:
        return ".bnet", bnet.format_rules(self.names, self._rules)

    @functools.cached_property
    def _wiring_and_tables(self) -> tuple[np.ndarray, np.ndarray]:
        return bnet.convert_rules_to_tables(self.names, self._rules)

    def _get_wiring_and_tables(self) -> tuple[np.ndarray, np.ndarray]:
        return self._wiring_and_tables

    def _compute_next_state(self, state: np.ndarray) -> np.ndarray:
        node_values = state.tolist()
        return np.array([bnet.evaluate_rule(rule, node_values) & 1 for rule in self._rules], np.uint8)

    def _get_rules(self) -> list[bnet.Rule]:
        return self._rules

"""The controller type `neural-network`."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, ClassVar, Self

import numpy as np

from brinkbot._simd.vectors import allocate_aligned
from brinkbot.controllers.base import ControllerKind
from brinkbot.controllers.batch import BatchedPolicy, Controllers
from brinkbot.controllers.controller import Controller
from brinkbot.controllers.diagram import ControllerGraph
from brinkbot.controllers.export.description import Description
from brinkbot.controllers.neural_network import codegen, introspection
from brinkbot.controllers.neural_network.mutation import MAX_WEIGHT, Noise, WeightMutation, mutate_parameters
from brinkbot.controllers.neural_network.policy import (
    EPISODE_LANES,
    NO_BIASES,
    RECURRENT,
    UNIT_LANES,
    NeuralNetwork,
    NeuralNetworkPolicy,
)
from brinkbot.core.config import create_context_field
from brinkbot.core.errors import InputError
from brinkbot.core.rng import create_rng_states
from brinkbot.core.validation import require_choice, require_integer, require_range

_MAX_PARAMETERS = 10**7


class NeuralNetworkConfig(ControllerKind):
    """The neural network controller type, with at most one hidden layer. All units are reset to 0 in every episode."""

    hidden: Annotated[int, require_integer(0, 1000)] = 8
    """Number of tanh units in the hidden layer. With 0, the network is a perceptron."""
    recurrent: bool = False
    """Feed the first layer's previous values back into it."""
    unit_biases: bool = True
    """Give each unit a bias parameter. A task with a constant input needs none."""
    normalize_inputs: bool = True
    """Map each real input from its range to −1 to 1."""
    input_gain: Annotated[float, require_range(0.001, 1000)] = 1.0
    """Factor of every input, after any normalisation. In a perceptron without biases, it is the slope of tanh."""
    weight_distribution: Annotated[str, require_choice(("normal", "uniform"))] = "normal"
    """Distribution of the initial parameters: standard normal, or uniform from −1 to 1."""
    weight_limit: Annotated[float, require_range(0.001, MAX_WEIGHT)] = MAX_WEIGHT
    """Magnitude to which the parameters are clipped."""

    name: str = create_context_field(default="neural-network")

    display_name: ClassVar[str] = "a neural network"
    Mutation = WeightMutation

    @property
    def layer_shapes(self) -> list[tuple[int, int]]:
        """The shape of each layer's weight matrix: rows, including any bias row, by units."""
        unit_count = self.hidden or self.channels.outputs
        feedback_count = unit_count if self.recurrent else 0
        shapes = [(self.unit_biases + self.channels.inputs + feedback_count, unit_count)]
        if self.hidden:
            shapes.append((self.unit_biases + self.hidden, self.channels.outputs))
        return shapes

    @property
    def size(self) -> int:
        return sum(row_count * unit_count for row_count, unit_count in self.layer_shapes)

    @property
    def memory_size(self) -> int:
        return self.channels.inputs + self.hidden + max(self.hidden, self.channels.outputs) * 2 + UNIT_LANES

    def get_layer_weights(self, arrays: NeuralNetwork) -> list[np.ndarray]:
        """Return each layer's weight matrix, as a view of `arrays.parameters`."""
        offsets = np.cumsum([row_count * unit_count for row_count, unit_count in self.layer_shapes])
        *layers, _padding = np.split(arrays.parameters, offsets)
        return [layer.reshape(shape) for layer, shape in zip(layers, self.layer_shapes, strict=True)]

    def create_noise(self, scale: float) -> Noise:
        """Return the distribution of the initial parameters, multiplied by `scale`."""
        return Noise(scale, self.weight_distribution == "uniform", self.weight_limit)

    def with_parameters(self, rows: np.ndarray) -> Controllers:
        has_limit = self.weight_limit < MAX_WEIGHT  # Otherwise, `validate_batch` refuses larger parameters.
        return super().with_parameters(np.clip(rows, -self.weight_limit, self.weight_limit) if has_limit else rows)

    def create_controllers(self, seed: int, members: Sequence[int]) -> Controllers:
        """Return a network with random parameters for each index in `members`."""
        if self.size > _MAX_PARAMETERS:
            raise InputError(
                f"hidden = {self.hidden}: gives {self.size:,} parameters, and should give at most {_MAX_PARAMETERS:,}"
            )
        parameters = np.zeros((len(members), self.size + UNIT_LANES), np.float32)
        rng_states = create_rng_states(seed, "weights", members)
        mutate_parameters(parameters, self.size, rng_states, self.create_noise(1.0), 1.0, 0.0)
        constants = (np.stack([array] * len(members)) for array in self._constant_arrays)
        return Controllers(self, NeuralNetwork(parameters, *constants))

    def validate_batch(self, arrays: NeuralNetwork, template: NeuralNetwork) -> None:
        super().validate_batch(arrays, template)
        for name, array, expected in zip(arrays._fields[1:], arrays[1:], self._constant_arrays, strict=True):
            if (array != expected).any():
                raise ValueError(f"{name} was modified, but only the parameters may change")
        if (abs(arrays.parameters) > np.float32(self.weight_limit)).any():
            raise ValueError(
                f"parameters have magnitudes up to {abs(arrays.parameters).max():g}, "
                f"and should be within ±{self.weight_limit:,.10g}"
            )

    def create_policy(self, controllers: Controllers, episode_count: int) -> BatchedPolicy:
        if episode_count < EPISODE_LANES // 2 or type(controllers.arrays) is not NeuralNetwork:
            return super().create_policy(controllers, episode_count)
        column_count = episode_count + -episode_count % EPISODE_LANES
        if column_count not in controllers.memory:
            member = np.zeros(1, np.int64)
            memory = allocate_aligned((self.memory_size, column_count), np.float32)
            inputs, outputs = self.allocate_io_buffers(column_count)
            traits = np.zeros(0)
            controllers.memory[column_count] = member, memory, inputs, outputs, traits
        return NeuralNetworkPolicy(controllers.arrays, *controllers.memory[column_count])

    def prepare_state_recording(self, arrays: NeuralNetwork) -> tuple[Self, dict[str, int]]:
        if type(arrays).act is not NeuralNetwork.act:  # A user-defined subclass has its own memory layout.
            return super().prepare_state_recording(arrays)
        return self, {f"hidden_{unit}": self.channels.inputs + unit for unit in range(self.hidden)}

    def get_node_values(self, policy: Any, node_indices: np.ndarray) -> np.ndarray:
        if isinstance(policy, NeuralNetworkPolicy):
            policy = policy._replace(memory=policy.memory.T)
        return super().get_node_values(policy, node_indices)

    def describe(self, arrays: NeuralNetwork) -> Description:
        if type(arrays).act is not NeuralNetwork.act:  # A user-defined subclass overrides it.
            return super().describe(arrays)
        missing_bias_rows = 0 if self.unit_biases else 1
        layers = [np.pad(layer, ((missing_bias_rows, 0), (0, 0))) for layer in self.get_layer_weights(arrays)]
        return codegen.build_network_description(layers, arrays.scaling, self.channels)

    def knock_outs(self, arrays: NeuralNetwork) -> Iterator[tuple[str, str, Controller]]:
        return introspection.generate_ablations(self, arrays)

    def create_diagram(self, arrays: NeuralNetwork) -> ControllerGraph:
        return introspection.create_diagram(self, arrays)

    def to_json_fields(self, arrays: NeuralNetwork) -> dict[str, Any]:
        optional_names = set(NeuralNetworkConfig.get_setting_names()) - {"hidden", "recurrent"}
        omitted_names = optional_names - self.get_non_default_settings().keys()
        settings = {name: value for name, value in self.get_settings().items() if name not in omitted_names}
        return {**settings, "parameters": arrays.parameters[: self.size].tolist()}

    @classmethod
    def parse_json_fields(cls, fields: Mapping[str, Any], **context: Any) -> tuple[Self, NeuralNetwork]:
        config = cls.from_settings(fields, **context)
        parameters = np.array(fields["parameters"], np.float32).reshape(config.size)
        return config, NeuralNetwork(np.pad(parameters, (0, UNIT_LANES)), *map(np.copy, config._constant_arrays))

    @functools.cached_property
    def _constant_arrays(self) -> tuple[np.ndarray, ...]:
        """The fields `scaling`, `shape` and `bound` of a `NeuralNetwork`, which the settings determine."""
        spans = self.channels.scaled_spans if self.normalize_inputs else [None] * self.channels.inputs
        scaling = [(sum(span) / 2, 2 / (span[1] - span[0] or 2)) if span else (0, 1) for span in spans]
        return (
            (np.reshape(scaling, (-1, 2)) * (1, self.input_gain)).astype(np.float32),
            np.array([self.hidden, RECURRENT * self.recurrent | NO_BIASES * (not self.unit_biases)], np.int64),
            np.array([self.channels.bound or 1], np.float32),
        )

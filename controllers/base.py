"""The base class of controller types, which create, recombine, validate and run controllers.

Optional features are in their own modules. `serialization`, `introspection` and `persistent_state` define mixins with
defaults that serve any type. `couplings` and `parameter_vector` apply only to types whose arrays have those fields.
"""

import functools
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, Self

import numpy as np

from brinkbot._simd.vectors import allocate_aligned
from brinkbot.controllers.batch import Arrays, BatchedPolicy, Controllers, select_rows, stack_rows
from brinkbot.controllers.controller import Controller
from brinkbot.controllers.export.description import Description
from brinkbot.controllers.introspection import IntrospectionMixin
from brinkbot.controllers.parameter_vector import create_from_parameters, get_parameter_count
from brinkbot.controllers.persistent_state import PersistentStateMixin
from brinkbot.controllers.policy import GenericPolicy
from brinkbot.controllers.serialization import SerializationMixin
from brinkbot.controllers.variation.base import Variation
from brinkbot.core.channels import Channels
from brinkbot.core.config import Config, create_context_field
from brinkbot.core.errors import InputError
from brinkbot.core.global_rng import seed_global_rngs
from brinkbot.core.rng import create_numpy_generator, create_rng_states, derive_seed
from brinkbot.core.validation import validate_model
from brinkbot.plugins.compilation import get_source_location, validate_plugin
from brinkbot.plugins.registry import PluginRegistry


class ControllerKind(SerializationMixin, IntrospectionMixin, PersistentStateMixin, Config):
    """A controller type. The fields of a subclass are its settings, and can be grid axes of a study.

    A subclass defines `random` and a nested class `Mutation`; see docs/how-to/controller.md. `self.channels` holds the
    task's numbers of `inputs` and `outputs`.

    Example:
        class Tables(brinkbot.ControllerKind):
            def random(self, rng):
                return Table(rng.random((2**self.channels.inputs, self.channels.outputs)) < 0.5)
    """

    name: str = create_context_field(default="")  # The value of the setting `controller`
    channels: Channels = create_context_field(default=Channels(inputs=1, outputs=1))
    sources: PluginRegistry = create_context_field(default_factory=PluginRegistry)

    Mutation: ClassVar[type[Variation]]
    controller_class: ClassVar[type[Controller]] = Controller  # Wraps one controller for use from Python
    traits: ClassVar[tuple[str, ...]] = ()  # The names of the values in `BatchedPolicy.traits`
    node_count_setting: ClassVar[str | None] = None  # Set only by types that implement `SupportsCouplings`
    upstream_mapping_class: ClassVar[type[Variation] | None] = None  # The operator for mechanism = "upstream"

    def random(self, rng: np.random.Generator) -> Arrays:
        """Return a random controller: a named tuple of arrays with the method `act(memory, inputs, outputs, stream)`.

        Args:
            rng: a seeded NumPy `Generator`.
        """
        raise InputError(f"{self.name}: should have a method 'random'")

    @property
    def memory_size(self) -> int:
        """The length of the `memory` array, which a controller retains between steps."""
        return 16

    @property
    def size(self) -> int:
        """The length of the parameter vector, which is the controller's array named `parameters`."""
        return get_parameter_count(self._template)

    def with_parameters(self, rows: np.ndarray) -> Controllers:
        """Return one controller per row of `rows`, each of which holds `size` parameters.

        Args:
            rows: the parameter vectors, with shape [controller, parameter].

        Example:
            search.kind.with_parameters(search.rng.normal(size=(100, search.kind.size)))
        """
        return create_from_parameters(self._template, rows)

    def knock_outs(self, arrays: Arrays) -> Iterator[tuple[str, str, Controller]]:
        """Yield the component type (such as "node"), component name and ablated copy for each ablation of `arrays`.

        Args:
            arrays: one controller's named tuple of arrays.

        Example:
            def knock_outs(self, arrays):
                yield "table", "all", brinkbot.Controller(self, Table(arrays.table & False))
        """
        return iter(())

    def describe(self, arrays: Arrays) -> Description:
        """Return the intermediate representation of `arrays` for `to_c` and `to_lua`; see docs/how-to/export.md.

        Args:
            arrays: one controller's named tuple of arrays.

        Example:
            def describe(self, arrays):
                return Description("My controller", self.channels, sense, update, respond)
        """
        raise InputError(f"controller = {self.name!r}: has no method 'describe', so it can't be exported as C or Lua")

    def replace(self, **changes: Any) -> Self:
        """Return a validated copy of this type with the field values in `changes`."""
        return validate_model(type(self), {name: getattr(self, name) for name in type(self).model_fields} | changes)

    def create_controllers(self, seed: int, members: Sequence[int]) -> Controllers:
        """Return a random controller per index in `members`. Each controller depends only on `seed` and its index."""
        rows = []
        for rng_state in create_rng_states(seed, "controller", members):
            with seed_global_rngs(int(rng_state[0])):
                rows.append(self.random(create_numpy_generator(rng_state)))
        if not (isinstance(rows[0], tuple) and all(isinstance(field, np.ndarray) and field.ndim for field in rows[0])):
            raise InputError(
                f"{get_source_location(self.random)}: random should return a NamedTuple whose fields are arrays"
            )
        return Controllers(self, validate_plugin(stack_rows(rows), f"the controller class of {self.name}", ["act"]))

    def create_offspring(
        self, controllers: Controllers, parents: np.ndarray, mates: np.ndarray, rng_states: np.ndarray
    ) -> Arrays:
        """Return one offspring per pair of indices in `parents` and `mates`, by one-point crossover.

        All arrays are cut at the same fraction of their length. A parent that is its own mate is copied.
        """
        offspring = select_rows(controllers.arrays, parents)
        for child in np.flatnonzero(mates != parents):
            fraction = create_numpy_generator(rng_states[child]).random()
            for target, source in zip(offspring, controllers.arrays, strict=True):
                cut_point = int(fraction * source.shape[1])
                target[child, cut_point:] = source[mates[child], cut_point:]
        return offspring

    def count_gene_differences(self, arrays: Arrays, pairs: np.ndarray) -> tuple[int, int]:
        """Return the numbers of differing genes and of all genes in the `pairs` [2, pair] of rows of `arrays`.

        The genes are the elements of the parameter vector if there is one, and otherwise of all arrays.
        """
        gene_arrays = [arrays.parameters[:, : self.size]] if "parameters" in arrays._fields else arrays
        masks = [array[pairs[0]] != array[pairs[1]] for array in gene_arrays]
        return sum(map(np.count_nonzero, masks)), sum(mask.size for mask in masks)

    def validate_batch(self, arrays: Arrays, template: Arrays) -> None:
        """Raise `ValueError` if the batch `arrays` is unsafe for compiled code. `template` is a valid batch."""
        for name, array, expected in zip(arrays._fields, arrays, template, strict=True):
            if (array.dtype, array.shape[1:]) != (expected.dtype, expected.shape[1:]):
                raise ValueError(
                    f"{name} has dtype {array.dtype} and shape {array.shape[1:]}, "
                    f"expected {expected.dtype} and {expected.shape[1:]}"
                )
            if not np.isfinite(array).all():
                raise ValueError(f"{name} contains NaN or infinity, and should hold finite numbers")

    def validate_controller(self, arrays: Arrays) -> None:
        """Raise `ValueError` if the `arrays` of one controller are unsafe for compiled code."""
        self.validate_batch(select_rows(arrays, None), self._template.arrays)

    def get_max_bytes(self, sample: Controllers) -> int:
        """Return an upper bound on the size in bytes of one controller with the array shapes of `sample`."""
        return sum(array[0].nbytes for array in sample.arrays)

    def get_used_inputs(self, controllers: Controllers, index: int) -> int:
        """Return a bitmask of the inputs that can affect the controller at `index` of `controllers`."""
        return (1 << self.channels.inputs) - 1

    def create_policy(self, controllers: Controllers, episode_count: int) -> BatchedPolicy:
        """Return a policy that runs one of `controllers` at a time, in `episode_count` parallel episodes."""
        return self._create_generic_policy(controllers, np.arange(episode_count), is_swarm=False)

    def create_swarm_policy(self, controllers: Controllers, step_count: int, seeds: np.ndarray) -> BatchedPolicy:
        """Return a `ColumnPolicy` with a robot for each of `seeds`, which `controllers` divide equally among them.

        `step_count` is the length of an epoch that modifies `controllers`, or 0 if they stay as they are.
        """
        return self._create_generic_policy(controllers, seeds, is_swarm=True)

    def list_modified_arrays(self, controllers: Controllers) -> list[np.ndarray]:
        """Return the arrays of `controllers` that an epoch of their swarm policy may write."""
        return list(controllers.arrays)

    def allocate_io_buffers(self, column_count: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the `inputs` and `outputs` arrays of a `BatchedPolicy`, with shape [channel, `column_count`]."""
        inputs = allocate_aligned((self.channels.inputs, column_count), np.float32)
        outputs = allocate_aligned((self.channels.outputs, column_count), np.float32)
        return inputs, outputs

    @functools.cached_property
    def _template(self) -> Controllers:
        """A batch of one valid controller, which defines the arrays' dtypes and shapes."""
        return self.create_controllers(derive_seed("sample"), [0])

    def _create_generic_policy(self, controllers: Controllers, seeds: np.ndarray, *, is_swarm: bool) -> BatchedPolicy:
        episode_count = len(seeds)
        cache_key = "generic_policy", episode_count
        if cache_key not in controllers.memory:
            memory = np.zeros((episode_count, self.memory_size), np.float32)
            rng_states = np.zeros((episode_count, 1), np.uint64)
            inputs, outputs = self.allocate_io_buffers(episode_count)
            traits = np.zeros(0)
            controllers.memory[cache_key] = memory, rng_states, inputs, outputs, traits
        members = np.arange(episode_count) * len(controllers) // episode_count
        return GenericPolicy(controllers.arrays, members, is_swarm, seeds, *controllers.memory[cache_key])

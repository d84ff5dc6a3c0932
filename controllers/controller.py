"""The Python interface to a single controller."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from brinkbot._jit.function_pointers import CompiledObject
from brinkbot.controllers.batch import Arrays, Controllers, ControllerType, select_rows
from brinkbot.controllers.export.c import to_c
from brinkbot.controllers.export.description import Description
from brinkbot.controllers.export.lua import to_lua
from brinkbot.core.channels import Channels
from brinkbot.core.errors import InputError
from brinkbot.core.notebook import render_summary_html
from brinkbot.core.validation import validate_model
from brinkbot.plugins.registry import PluginRegistry


class ResolvedControllerType(NamedTuple):
    """The controller type of a study that starts from a saved controller, and the settings that the study may set."""

    controller_type: ControllerType
    overridable_settings: Sequence[str]


class Controller:
    """A controller of any type, as returned by `results.controller` and `brinkbot.load_controller`.

    Args:
        kind: the controller type, a `ControllerKind`, which holds the settings.
        arrays: the named tuple of arrays that defines the controller.

    Example:
        controller.reset(seed=0)
        observation, reward, *_ = env.step(controller.act(observation))
    """

    def __init__(self, kind: ControllerType, arrays: Arrays) -> None:
        self.kind = kind
        self.arrays = arrays
        self.refresh()

    def __repr__(self) -> str:
        summary = self._get_summary()
        details = "; ".join(summary[name] for name in ("kind", "channels") if name in summary)
        return f"<{type(self).__name__}: {details}>"

    def _repr_html_(self) -> str:
        return render_summary_html(type(self).__name__, self._get_summary())

    def __getstate__(self) -> dict[str, Any]:
        memory = [array.copy() for array in self._get_state_arrays()]
        return {"kind": self.kind, "arrays": self.get_initial_arrays(), "memory": memory}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__init__(state["kind"], state["arrays"])  # type: ignore[misc]
        for array, values in zip(self._get_state_arrays(), state["memory"], strict=True):
            array[...] = values

    @property
    def channels(self) -> Channels:
        """The task's numbers of `inputs` and `outputs`, and their `names`."""
        return self.kind.channels

    @property
    def state(self) -> np.ndarray:
        """A copy of the values that the controller retains between steps."""
        return self._policy.memory[0].copy()

    def refresh(self) -> None:
        """Apply changes made to `arrays`, and reset the state.

        Example:
            controller.arrays.parameters[0] = 1.5
            controller.refresh()
        """
        self._policy = self.kind.create_policy(self.as_batch(), 1)
        self._compiled_policy: CompiledObject | None = None

    def reset(self, seed: int = 0) -> None:
        """Reset the state for a new episode with `seed`.

        Args:
            seed: the episode's seed, with which a stochastic controller draws the same numbers as in a study.
        """
        reset_state, _ = self._get_compiled_methods()
        reset_state(seed % 2**63)

    def act(self, observation: ArrayLike) -> np.ndarray:
        """Return the action for `observation`: bits or, for real outputs, numbers from −1 to 1.

        Args:
            observation: one number per input.
        """
        _, forward = self._get_compiled_methods()
        self._policy.inputs[:, 0] = self.channels.scale_observation(observation)
        forward(self.channels.updates)
        return self.channels.convert_to_action(self._policy.outputs[:, 0])

    def to_json(self) -> str:
        """Return the JSON that `brinkbot.load_controller` reads, with the state if it differs from the initial state.

        Example:
            Path("champion.json").write_text(controller.to_json())
        """
        text = self.kind.to_json(self.get_initial_arrays())
        memory = self._serialize_memory()
        if memory == self.with_arrays(self.get_initial_arrays())._serialize_memory():
            return str(text)
        return json.dumps(json.loads(text) | {"memory": memory}, separators=(",", ":"))

    def to_c(self) -> str:
        """Return C99 source that reproduces the controller's actions after a `reset`; see docs/how-to/export.md.

        Example:
            Path("controller.c").write_text(controller.to_c())
        """
        return to_c(self._create_description())

    def to_lua(self) -> str:
        """Return a Lua 5.3 module that reproduces the controller's actions after a `reset`; see docs/how-to/export.md.

        Example:
            Path("controller.lua").write_text(controller.to_lua())
        """
        return to_lua(self._create_description())

    def knock_outs(self) -> Iterator[tuple[str, str, Controller]]:
        """Yield the ablation of each sensor, node or gate: the component's type, its name, and the ablated copy.

        An ablated sensor always reads 0.

        Example:
            ablated = {name: copy for _, name, copy in controller.knock_outs()}["proximity_0"]
        """
        input_names, _ = self.channels.names
        for channel, name in enumerate(input_names):
            channels = validate_model(Channels, self.channels.model_dump() | {"muted": (*self.channels.muted, channel)})
            yield "sensor", name, type(self)(self.kind.replace(channels=channels), self.get_initial_arrays())
        yield from self.kind.knock_outs(self.get_initial_arrays())

    def to_text(self) -> tuple[str, str]:
        """Return the suffix and the contents of a file that stores the controller."""
        return ".json", self.to_json()

    def restore_memory(self, memory: Sequence[str]) -> None:
        """Set the state from `memory`, the hexadecimal strings that `to_json` wrote."""
        for array, text in zip(self._get_state_arrays(), memory, strict=True):
            array[...] = np.frombuffer(bytes.fromhex(text), array.dtype).reshape(array.shape)
        self.kind.validate_controller(self.arrays)

    def resolve_type(
        self, settings: Mapping[str, Any], channels: Channels, sources: PluginRegistry
    ) -> ResolvedControllerType:
        """Return the type for a study with `settings` that starts from this controller, on a task with `channels`."""
        actual, expected = self.channels.describe_interface(), channels.describe_interface()
        if actual != expected:
            raise InputError(f"has {actual}, and the task has {expected}")
        overrides = {name: settings[name] for name in self.kind.overridable_settings if name in settings}
        return ResolvedControllerType(self.kind.replace(sources=sources, **overrides), self.kind.overridable_settings)

    def create_member_arrays(self, controller_type: ControllerType, seed: int, member: int) -> Arrays:
        """Return the initial arrays of the controller at index `member`, in a replicate with `seed`."""
        return self.arrays

    def as_batch(self) -> Controllers:
        """Return a batch of one controller, whose arrays are views of `arrays`."""
        return Controllers(self.kind, select_rows(self.arrays, None))

    def with_arrays(self, arrays: Arrays) -> Self:
        """Return a controller of the same type that wraps `arrays`."""
        return type(self)(self.kind, arrays)

    def get_initial_arrays(self) -> Arrays:
        """Return `arrays` with the initial state that `reset` restores."""
        return self.arrays

    def _get_summary(self) -> dict[str, str]:
        if "kind" not in vars(self):
            return {"channels": "no sensors or actuators yet"}
        input_names, output_names = self.channels.names
        settings = (f"{name} = {value}" for name, value in self.kind.get_settings().items())
        return {
            "kind": ", ".join([self.kind.name, *settings]),
            "channels": self.channels.describe_interface(),
            "inputs": ", ".join(input_names),
            "outputs": ", ".join(output_names),
        }

    def _create_description(self) -> Description:
        return self.kind.describe(self.get_initial_arrays())

    def _get_state_arrays(self) -> list[np.ndarray]:
        """Return the arrays that `act` modifies."""
        return [self._policy.memory, self._policy.rng_states, self._policy.outputs]

    def _serialize_memory(self) -> list[str]:
        return [array.tobytes().hex() for array in self._get_state_arrays()]

    def _get_compiled_methods(self) -> tuple[Any, ...]:
        """Return the policy's `reset_state` and `forward`, which are compiled on first use."""
        if self._compiled_policy is None:
            self._compiled_policy = CompiledObject(self._policy, "reset_state", "forward")
        return self._compiled_policy.calls

"""The Python interface to a single state machine."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

from brinkbot.controllers.controller import Controller, ResolvedControllerType
from brinkbot.controllers.state_machine.automode import format_machine, parse_machine
from brinkbot.controllers.state_machine.encoding import decode_machine, encode_machine, write_machine
from brinkbot.controllers.state_machine.policy import CHANNELS
from brinkbot.core.channels import Channels
from brinkbot.core.errors import InputError
from brinkbot.plugins.registry import PluginRegistry


def validate_channels(channels: Channels) -> None:
    """Raise `InputError` unless `channels` are exactly those of the reference model RM1.2."""
    input_names, _ = channels.names
    is_same_interface = channels.describe_interface() == CHANNELS.describe_interface()
    is_unscaled = tuple(channels.scaled_spans) == channels.spans
    if not (is_same_interface and is_unscaled and input_names == CHANNELS.input_names and channels.updates == 1):
        raise InputError(
            'needs the inputs of observation = "rm1.2" and the two wheel outputs of action = "reversible", with no '
            f"further inputs, outputs or updates, but the task has {channels.describe_interface()}; "
            'set observation = "rm1.2" and action = "reversible"'
        )


class StateMachine(Controller):
    """A state machine of AutoMoDe-Chocolate, for tasks with `observation = "rm1.2"`; see docs/reference/controllers.md.

    Example:
        machine = brinkbot.StateMachine.from_automode("--nstates 1 --s0 0 --rwm0 20")
        brinkbot.Problem({"task": "automode-foraging"}).evaluate(machine)
    """

    kind_class: ClassVar[Any]  # `StateMachineConfig`. Assigned in `config`, to avoid a circular import.

    @classmethod
    def from_automode(cls, text: str) -> Self:
        """Return the machine that `text` describes. Raise an `InputError` that names any invalid or missing flag.

        Args:
            text: AutoMoDe's flags. Quotes, line breaks and a command line up to `--fsm-config` are ignored.

        Example:
            brinkbot.StateMachine.from_automode("--fsm-config --nstates 1 --s0 4 --att0 2.5")
        """
        return cls(cls.kind_class(), encode_machine(parse_machine(text)))

    def to_automode(self) -> str:
        """Return the flags that run this machine in AutoMoDe, after its option `--fsm-config`.

        Example:
            Path("champion.txt").write_text(results.controller(0).to_automode())
        """
        return format_machine(decode_machine(self.arrays.genes))

    def refresh(self) -> None:
        """Apply changes made to `arrays.genes`, and reset the state.

        Example:
            machine.arrays.genes[0, 1] = 30  # The parameter of state 0
            machine.refresh()
        """
        write_machine(parse_machine(self.to_automode()), self.arrays)
        super().refresh()

    def resolve_type(
        self, settings: Mapping[str, Any], channels: Channels, sources: PluginRegistry
    ) -> ResolvedControllerType:
        validate_channels(channels)
        return super().resolve_type(settings, channels, sources)

    def _get_summary(self) -> dict[str, str]:
        return super()._get_summary() | {"AutoMoDe": self.to_automode()}

"""The built-in controller types by name, and the loading of saved controllers."""

import json
from pathlib import Path
from typing import Annotated, Any

from brinkbot.controllers.base import ControllerKind
from brinkbot.controllers.boolean_network.config import BooleanNetworkConfig
from brinkbot.controllers.boolean_network.controller import BoolNetModel
from brinkbot.controllers.controller import Controller
from brinkbot.controllers.markov_brain.config import MarkovBrainConfig
from brinkbot.controllers.neural_network.config import NeuralNetworkConfig
from brinkbot.controllers.state_machine.automode import is_automode_text
from brinkbot.controllers.state_machine.config import StateMachineConfig
from brinkbot.controllers.state_machine.controller import StateMachine
from brinkbot.core.config import resolve_config_class
from brinkbot.core.errors import InputError
from brinkbot.plugins.registry import PluginRegistry, is_plugin_reference, read_file, require_choice_or_plugin

CONTROLLER_TYPES: dict[str, type[ControllerKind]] = {
    "boolean-network": BooleanNetworkConfig,
    "markov-brain": MarkovBrainConfig,
    "neural-network": NeuralNetworkConfig,
    "state-machine": StateMachineConfig,
}
ControllerTypeName = Annotated[str, require_choice_or_plugin(CONTROLLER_TYPES)]


def load_controller(path: str | Path, *, trust: bool = False) -> Controller:
    """Load a controller from the file `path`, which holds JSON, a BoolNet model or AutoMoDe's flags.

    Args:
        path: the file's path.
        trust: whether to execute the file that defines a user-defined controller type or gate.

    Example:
        Path("best.json").write_text(results.controller(0).to_json())
        controller = brinkbot.load_controller("best.json")
    """
    return parse_controller(read_file(path), str(path), PluginRegistry(), trust=trust)


def parse_controller(text: str, file_name: str, sources: PluginRegistry, *, trust: bool = False) -> Controller:
    """Return the controller in `text`, which is BoolNet if `file_name` ends with .bnet, and else AutoMoDe or JSON."""
    if file_name.lower().endswith(".bnet"):
        return BoolNetModel(text, file_name)
    if is_automode_text(text):
        try:
            return StateMachine.from_automode(text)
        except InputError as error:
            raise InputError(f"{file_name}: {error}") from None
    try:
        fields: dict[str, Any] = json.loads(text)
        type_name = fields["controller"]
        if not (type_name in CONTROLLER_TYPES or is_plugin_reference(type_name)):
            raise ValueError(f"controller = {type_name!r}: should be one of {list(CONTROLLER_TYPES)} or 'file.py:Name'")
    except (ValueError, TypeError, LookupError, RecursionError) as error:
        raise InputError(f"{file_name} is neither a .bnet file nor a controller's JSON: {error}") from None
    if trust:
        for value in fields.values():
            sources.load_plugins(value)
    config_class, _ = resolve_config_class(type_name, CONTROLLER_TYPES, sources, ControllerKind)
    try:
        return config_class.deserialize_controller(fields, type_name, sources)
    except InputError as error:
        raise InputError(f"{file_name} is {error}") from None

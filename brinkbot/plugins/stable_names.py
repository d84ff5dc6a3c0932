"""The fixed strings that represent brinkbot's own classes and functions in the fingerprints of user code.

Fingerprints are stored and are part of cell keys, so they must not depend on the module that defines a name. Names that
user code could refer to in results format 2 are hashed with the module paths that this format recorded.
"""

from collections.abc import Iterable
from typing import Any

_FORMAT_2_MODULES = {
    "brinkbot.adapters.adapter": ("Adapter",),
    "brinkbot.adapters.evaluation": ("Evaluation",),
    "brinkbot.adapters.method": ("Method", "Search"),
    "brinkbot.controllers": ("Controllers",),
    "brinkbot.controllers.brain.controller": ("MarkovBrain",),
    "brinkbot.controllers.catalog": ("load_controller",),
    "brinkbot.controllers.controller": ("Controller",),
    "brinkbot.controllers.kind": ("ControllerKind",),
    "brinkbot.controllers.network.controller": ("BooleanNetwork",),
    "brinkbot.controllers.variation": ("Variation",),
    "brinkbot.core.channels": ("Channels",),
    "brinkbot.core.inputs": ("InputError",),
    "brinkbot.core.streams": ("below", "uniform"),
    "brinkbot.envs.footbot.env": ("FootbotEnv",),
    "brinkbot.envs.footbot.tasks.protocol": ("FootbotTask",),
    "brinkbot.envs.gym.view": ("ControllerView",),
    "brinkbot.envs.trials.env": ("TrialEnv",),
    "brinkbot.envs.trials.task": ("TrialTask",),
    "brinkbot.robots.arena": ("Area", "Arena", "Box", "Cylinder", "Lamp", "Patch", "Start", "load_arena"),
}
_STABLE_NAMES = {name: [module, name] for module, names in _FORMAT_2_MODULES.items() for name in names}
_STABLE_NAMES["compute_standardized_log_weights"] = ["brinkbot.envs", "standardized"]  # A `TrialTask` default
_STABLE_NAMES["Plugin"] = ["brinkbot.core.own.sources", "Own"]
_STABLE_NAMES["PluginRegistry"] = ["brinkbot.core.own.sources", "Sources"]  # A field of `ControllerKind` instances
# Fields that brinkbot's classes have gained since format 2. They are hashed only if they are non-empty.
_ADDED_FIELDS = (
    *("reachable_from", "stored_fingerprints", "unstored_inputs"),
    *("real_inputs", "real_outputs", "defaults"),
    *("movable_cylinders", "items", "floor_image", "weight", "max_distance"),
)
_PUBLIC_PACKAGE = "brinkbot.controllers.export."  # Users import its modules by name, so they never move.


def get_stable_name(definition: Any) -> list[str]:
    """Return the module and qualified name under which the library class or function `definition` is hashed."""
    module, name = definition.__module__, definition.__qualname__
    if str(module).startswith("brinkbot.") and not module.startswith(_PUBLIC_PACKAGE):
        return _STABLE_NAMES.get(name, ["brinkbot", name])
    return [module, name]


def get_stable_field_values(instance: Any, field_names: Iterable[str]) -> list[Any]:
    """Return the values of the fields `field_names` of `instance`, except empty fields in `_ADDED_FIELDS`."""
    added_fields = _ADDED_FIELDS if type(instance).__module__.startswith("brinkbot.") else ()
    return [getattr(instance, name) for name in field_names if name not in added_fields or getattr(instance, name)]

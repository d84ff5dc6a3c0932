"""Conversion of controllers to and from JSON."""

import json
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from brinkbot.controllers.batch import Arrays, ControllerType
from brinkbot.core.channels import Channels
from brinkbot.core.errors import InputError
from brinkbot.core.validation import validate_model
from brinkbot.plugins.registry import PluginRegistry


class SerializationMixin:
    """The JSON format of a `ControllerKind`. Override `to_json_fields` and `parse_json_fields` to change it."""

    display_name: ClassVar[str] = "a valid controller of its type"  # For error messages
    overridable_settings: ClassVar[tuple[str, ...]] = ()  # A study that starts from a saved controller may set these.

    def to_json(self: ControllerType, arrays: Arrays) -> str:
        """Return the JSON of the controller defined by `arrays`."""
        header = {"controller": self.name, "channels": self.channels.model_dump(exclude_defaults=True)}
        return json.dumps(header | self.to_json_fields(arrays), separators=(",", ":"))

    def to_json_fields(self: ControllerType, arrays: Arrays) -> dict[str, Any]:
        """Return the type-specific JSON fields of the controller defined by `arrays`."""
        return {"settings": self.get_settings(), **{name: array.tolist() for name, array in arrays._asdict().items()}}

    @classmethod
    def parse_json_fields(cls: Any, fields: Mapping[str, Any], **context: Any) -> tuple[ControllerType, Arrays]:
        """Return the controller type and unvalidated arrays in `fields`. `context` holds the type's context fields."""
        controller_type = validate_model(cls, fields["settings"] | context)
        template = controller_type._template.arrays
        arrays = (np.array(fields[name], array.dtype) for name, array in template._asdict().items())
        return controller_type, type(template)(*arrays)

    @classmethod
    def deserialize_controller(cls, fields: Mapping[str, Any], name: str, sources: PluginRegistry) -> Any:
        """Return the validated `Controller` in the JSON object `fields`, with `name` as its type's name."""
        try:
            channels = validate_model(Channels, fields["channels"])
            controller_type, arrays = cls.parse_json_fields(fields, name=name, channels=channels, sources=sources)
            controller_type.validate_controller(arrays)
            controller = controller_type.controller_class(controller_type, arrays)
            if "memory" in fields:
                controller.restore_memory(fields["memory"])
        except (ValueError, TypeError, LookupError, OverflowError, AttributeError, RecursionError) as error:
            raise InputError(f"not {cls.display_name}: {type(error).__name__}: {error}") from None
        return controller

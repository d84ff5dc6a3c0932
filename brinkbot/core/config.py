"""The base class of a study's configurable components, each of which declares its settings as fields."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self

from pydantic import ConfigDict, Field

from brinkbot.core.errors import InputError
from brinkbot.core.validation import FrozenModel, validate_model


@dataclasses.dataclass(frozen=True)
class ActiveIf:
    """An annotation that makes a setting conditional, as in `Annotated[int, ActiveIf(lambda config: config.fast)]`."""

    predicate: Callable[[Any], object]


def create_context_field(**options: Any) -> Any:
    """Return a pydantic field, with `options`, for a value that the cell supplies, rather than a setting."""
    return Field(repr=False, exclude=True, **options)


class Config(FrozenModel):
    """An immutable component of a cell. Its fields, except context fields, are its settings."""

    model_config = ConfigDict(arbitrary_types_allowed=True, protected_namespaces=())

    # Overrides that minimise the run time but need the same compiled code, for warming the compile cache
    warmup_settings: ClassVar[dict[str, Any]] = {}

    @classmethod
    def get_setting_names(cls) -> list[str]:
        """Return the names of all settings, active or not."""
        return [name for name, field in cls.model_fields.items() if field.repr]

    @classmethod
    def from_settings(cls, raw_settings: Mapping[str, Any], **context: Any) -> Self:
        """Create an instance from the entries of `raw_settings` that `cls` declares, and the context fields `context`.

        Inactive settings are validated, and then reset to their defaults.
        """
        declared = {name: raw_settings[name] for name in cls.get_setting_names() if name in raw_settings}
        config = validate_model(cls, context | declared)
        active_names = declared.keys() & config.get_settings().keys()
        if active_names == declared.keys():
            return config
        return validate_model(cls, context | {name: declared[name] for name in active_names})

    def get_settings(self) -> dict[str, Any]:
        """Return the values of the active settings, by name."""
        return {
            name: getattr(self, name)
            for name, field in type(self).model_fields.items()
            if field.repr and all(item.predicate(self) for item in field.metadata if isinstance(item, ActiveIf))
        }

    def get_non_default_settings(self) -> dict[str, Any]:
        """Return the active settings that differ from their defaults.

        Seeds derive only from non-default settings, so adding a setting to a class changes no seed.
        """
        fields = type(self).model_fields
        return {
            name: value
            for name, value in self.get_settings().items()
            if name in fields
            and value != fields[name].get_default(call_default_factory=True, validated_data=vars(self))
        }


def resolve_config_class[ConfigType: Config](
    name: str, built_in_classes: Mapping[str, type[ConfigType]], plugins: Any, base_class: type[ConfigType]
) -> tuple[type[ConfigType], dict[str, Any]]:
    """Look up `name` in `built_in_classes`, or else in the registry `plugins`, and return its class and presets.

    The presets are the non-default settings of an instance of `base_class`, and are empty for a subclass.
    """
    definition = built_in_classes[name] if name in built_in_classes else plugins[name]
    if isinstance(definition, base_class):
        return type(definition), definition.get_non_default_settings()
    if not (isinstance(definition, type) and issubclass(definition, base_class)):
        raise InputError(f"{name}: should be a subclass of brinkbot.{base_class.__name__}")
    return definition, {}

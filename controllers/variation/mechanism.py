"""The setting `mechanism`, which selects the sequence of variation operators that a study applies."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any

from pydantic import Field

from brinkbot.controllers.base import ControllerKind
from brinkbot.controllers.variation.base import Variation
from brinkbot.controllers.variation.in_out import InOutMapping
from brinkbot.controllers.variation.user_defined import UserVariation
from brinkbot.core.config import Config, create_context_field
from brinkbot.core.errors import InputError
from brinkbot.plugins.registry import require_choice_or_plugin


def _get_mutation_class(controller_type: ControllerKind) -> type[Variation]:
    mutation_class = getattr(controller_type, "Mutation", None)
    if not (isinstance(mutation_class, type) and issubclass(mutation_class, Variation)):
        raise InputError(f"{controller_type.name}: should have a nested class Mutation, which is a brinkbot.Variation")
    return mutation_class


def _get_upstream_mapping_class(controller_type: ControllerKind) -> type[Variation]:
    if controller_type.upstream_mapping_class is None:
        raise InputError(f"mechanism = 'upstream': needs controller = 'boolean-network', not {controller_type.name!r}")
    return controller_type.upstream_mapping_class


MECHANISMS: dict[str, Callable[[ControllerKind], list[type[Variation]]]] = {
    "in-out": lambda _: [InOutMapping],
    "mutation": lambda controller_type: [_get_mutation_class(controller_type)],
    "hybrid": lambda controller_type: [InOutMapping, _get_mutation_class(controller_type)],
    "upstream": lambda controller_type: [_get_upstream_mapping_class(controller_type)],
    "none": lambda _: [],
}


class MechanismConfig(Config):
    """The choice of variation operators. Its default depends on the experiment, the method and the controller type."""

    default_mechanism: str = create_context_field(default="mutation")
    mechanism: Annotated[str, require_choice_or_plugin(MECHANISMS)] = Field(
        default_factory=lambda validated_fields: validated_fields["default_mechanism"]
    )
    """Variation operator. `hybrid` applies `in-out` and then `mutation`."""

    def create_variations(self, settings: Mapping[str, Any], controller_type: ControllerKind) -> tuple[Variation, ...]:
        """Return the operators for `controller_type` in order of application, configured from `settings`."""
        if self.mechanism not in MECHANISMS:
            return (UserVariation(kind=controller_type, name=self.mechanism),)
        variation_classes = MECHANISMS[self.mechanism](controller_type)
        return tuple(
            variation_class.from_settings(settings, kind=controller_type) for variation_class in variation_classes
        )

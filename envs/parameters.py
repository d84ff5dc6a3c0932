"""Tasks with settings of their own."""

from collections.abc import Mapping
from typing import Any

from brinkbot.core.config import Config
from brinkbot.core.errors import InputError


class ParameterizedTask(Config):
    """The base class of tasks with parameters. A subclass's fields are settings, and can be axes or change in mid-run.

    Example:
        class Recall(brinkbot.ParameterizedTask):
            delay: int = pydantic.Field(5, ge=1, le=100)

            def create_task(self):
                return brinkbot.TrialTask(Rules(self.delay), state=[("bit", "int8")], steps=self.delay + 1)
    """

    def create_task(self) -> Any:
        """Return the `FootbotTask` or the `TrialTask` for these parameters."""
        raise InputError(f"{type(self).__name__}: should have a method 'create_task'")


def resolve_parameters(definition: Any, raw_settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the context fields of a `TaskConfig` for the task object `definition`, with parameters in `raw_settings`.

    An instance of a `ParameterizedTask` supplies the values that `raw_settings` lacks.
    """
    presets: dict[str, Any] = {}
    if isinstance(definition, ParameterizedTask):
        definition, presets = type(definition), definition.get_non_default_settings()
    if not (isinstance(definition, type) and issubclass(definition, ParameterizedTask)):
        return {"definition": definition}
    parameters = definition.from_settings({**presets, **raw_settings})
    return {"definition": parameters.create_task(), "parameters": parameters, "preset_names": tuple(presets)}

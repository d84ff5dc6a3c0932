"""The setting `start`: saved controllers that initialize a study's robots or population."""

import functools
import json
from collections.abc import Mapping, Sequence
from typing import Any

from brinkbot.controllers.base import ControllerKind
from brinkbot.controllers.batch import Controllers, stack_rows
from brinkbot.controllers.controller import Controller, ResolvedControllerType
from brinkbot.controllers.registry import parse_controller
from brinkbot.core.channels import Channels
from brinkbot.core.errors import InputError
from brinkbot.plugins.registry import PluginRegistry

_HEADER = "brinkbot starts\n"


def serialize_start_controllers(replicates: Sequence[Sequence[tuple[str, str]]]) -> str:
    """Return a header and one JSON line per item of `replicates`, which lists its controllers as (suffix, text)."""
    return _HEADER + "\n".join(map(json.dumps, replicates))


class InitialControllerSource:
    """A controller file, or the output of `serialize_start_controllers`, stored in `sources` under `name`.

    The stored lines are assigned to replicates, and a line's controllers to members, in round-robin order.
    """

    def __init__(self, name: str, sources: PluginRegistry) -> None:
        self.name = name
        self._sources = sources

    def __eq__(self, other: object) -> bool:
        return isinstance(other, InitialControllerSource) and self._lines == other._lines

    def __reduce__(self) -> tuple[Any, ...]:
        return InitialControllerSource, (self.name, self._sources)

    @property
    def controller_count(self) -> int:
        """The number of saved controllers per replicate."""
        return len(self._get_controllers(0))

    def resolve_type(self, settings: Mapping[str, Any], channels: Channels) -> ResolvedControllerType:
        """Return the saved controllers' common type, for a study with `settings` on a task with `channels`."""
        first, *others = self._get_controllers(0)
        try:
            resolved = first.resolve_type(settings, channels, self._sources)
            for other in others:
                if other.resolve_type(settings, channels, self._sources).controller_type != resolved.controller_type:
                    raise InputError("should hold controllers of one type, with the same settings")
        except InputError as error:
            raise InputError(f"start = {self.name!r}: {error}") from None
        return resolved

    def create_controllers(
        self, controller_type: ControllerKind, seed: int, replicate: int, members: Sequence[int]
    ) -> Controllers:
        """Return the initial controllers at the indices `members` of `replicate`, whose seed is `seed`."""
        saved = self._get_controllers(replicate)
        rows = [saved[member % len(saved)].create_member_arrays(controller_type, seed, member) for member in members]
        return Controllers(controller_type, stack_rows(rows))

    @functools.cached_property
    def _lines(self) -> list[str]:
        if self.name not in self._sources.texts:
            raise InputError(f"start = {self.name!r}: the file's contents are not stored with these results")
        text = self._sources.texts[self.name]
        return text.splitlines()[1:] if text.startswith(_HEADER) else [json.dumps([[self.name, text]])]

    def _get_controllers(self, replicate: int) -> list[Controller]:
        return _parse_controller_line(self._lines[replicate % len(self._lines)], self._sources)


@functools.lru_cache(maxsize=8)
def _parse_controller_line(line: str, sources: PluginRegistry) -> list[Controller]:
    return [parse_controller(text, file_name, sources) for file_name, text in json.loads(line)]

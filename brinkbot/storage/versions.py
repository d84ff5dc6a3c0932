"""The versions of the libraries that can change results, so that one directory never mixes two versions."""

import contextlib
import functools
import importlib.metadata
import platform
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from brinkbot.envs.gym.task_config import GYM_PREFIX

# For each library, a predicate on a task phase's settings: whether the library can affect the phase's results.
_AFFECTS_RESULTS: dict[str, Callable[[Mapping[str, Any]], bool]] = {
    "numba": lambda settings: True,
    "numpy": lambda settings: True,
    "gymnasium": lambda settings: settings["task"].startswith(GYM_PREFIX),
    "pybullet": lambda settings: settings.get("physics") == "pybullet",
}


@functools.cache
def get_installed_versions() -> dict[str, str]:
    """Return the versions of Python and of each installed library in `_AFFECTS_RESULTS`."""
    versions = {"python": platform.python_version()}
    for name in _AFFECTS_RESULTS:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):  # PyBullet is optional outside Linux.
            versions[name] = importlib.metadata.version(name)
    return versions


def find_version_conflict(
    expected: Mapping[str, str], actual: Mapping[str, str], phases: Iterable[Mapping[str, Any]]
) -> str | None:
    """Describe the first library that differs between `expected` and `actual` and affects one of `phases`."""
    phases = list(phases)
    for name, affects_results in _AFFECTS_RESULTS.items():
        if expected.get(name) != actual.get(name) and any(map(affects_results, phases)):
            return f"{name} {expected.get(name, 'of an unrecorded version')}, not {actual.get(name)}"
    return None

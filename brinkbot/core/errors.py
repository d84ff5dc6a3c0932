"""The exception for invalid input, and helpers for its messages."""

import difflib
import functools
import sysconfig
from collections.abc import Iterable
from pathlib import Path

from brinkbot.core.packages import RELOCATED_PACKAGES, find_package_directory


class InputError(ValueError):
    """A setting, argument, file or user-defined component is invalid.

    Example:
        try:
            brinkbot.run({"bias": 2})
        except brinkbot.InputError as error:
            print(error)  # The message names the setting, its value and the accepted values.
    """


def format_suggestion(value: object, choices: Iterable[str]) -> str:
    """Return the part of an error message that lists `choices` and suggests the closest match to `value`."""
    choices = list(choices)
    if not choices:
        return "there are none to choose from"
    matches = difflib.get_close_matches(str(value).lower(), choices, n=1)
    prefix = f"did you mean {matches[0]!r}? Choose" if matches else "choose"
    return f"{prefix} from: {', '.join(choices)}"


@functools.cache
def is_user_file(file: str) -> bool:
    """Return whether `file` is outside brinkbot, the standard library and all installed packages."""
    path = Path(file).absolute()
    if {"site-packages", "dist-packages"} & set(path.parts) or file.startswith("<frozen"):
        return False
    subpackages = [find_package_directory(name) for name in RELOCATED_PACKAGES]
    library_directories = [
        Path(sysconfig.get_path("stdlib")),
        Path(__file__).parents[1],
        *subpackages,
        *map(Path.resolve, subpackages),
    ]
    return not any(path.is_relative_to(directory) for directory in library_directories)

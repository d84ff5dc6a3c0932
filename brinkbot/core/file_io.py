"""Readers for user-supplied text, JSON and TOML, which raise `InputError` on failure."""

import json
import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from brinkbot.core.errors import InputError, format_suggestion

MAX_TOML_BYTES = 2_000_000


def read_text(path: Path, max_bytes: int) -> str:
    """Return the contents of the UTF-8 file `path`, whose size may not exceed `max_bytes`."""
    try:
        if not path.is_file():
            raise InputError(f"{path} is not a file")
        if path.stat().st_size > max_bytes:
            raise InputError(f"{path} is larger than {max_bytes:,} bytes, the limit for this file type")
        return path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise InputError(f"can't read {path} as UTF-8 text: {error}") from None


def parse_json(text: str) -> Any:
    """Return the value that the JSON document `text` encodes."""
    try:
        return json.loads(text)
    except (ValueError, TypeError, RecursionError) as error:
        raise InputError(f"not JSON: {error}") from None


def read_toml(name: str | Path, built_in_paths: Mapping[str, Path], file_type: str) -> dict[str, Any]:
    """Parse the TOML file `name`, which is a key of `built_in_paths` or a path. `file_type` labels error messages."""
    path = built_in_paths.get(name.lower(), Path(name)) if isinstance(name, str) else name
    if not os.path.isfile(path):  # noqa: PTH113 (`Path.is_file` raises for a name that is too long)
        raise InputError(
            f"{file_type} {str(name)!r} is neither a file nor built in; {format_suggestion(name, built_in_paths)}"
        )
    text = read_text(path, MAX_TOML_BYTES)
    try:
        contents = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"can't read {path} as TOML: {error}") from None
    if not contents:
        raise InputError(f"{path} contains no settings")
    return contents

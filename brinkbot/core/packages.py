"""The directories of brinkbot's subpackages. In a clone, some are outside the directory of `brinkbot` itself."""

import importlib.util
from pathlib import Path
from typing import Any

RELOCATED_PACKAGES = ("assets", "controllers", "envs", "robots")


def find_package_directory(package: str) -> Path:
    """Return the directory from which `brinkbot.<package>` is imported, without importing `package`."""
    spec: Any = importlib.util.find_spec(f"brinkbot.{package}")
    return Path(spec.origin).parent

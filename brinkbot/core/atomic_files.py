"""Atomic file writes. Every file that brinkbot creates or replaces is written by this module."""

import os
import shutil
import uuid
from collections.abc import Mapping
from pathlib import Path

TEMPORARY_FILE_PATTERN = ".*.draft"  # The glob pattern of temporary files


def write_atomic(path: Path, contents: bytes) -> None:
    """Write `contents` to `path`. On failure, `path` keeps its previous contents."""
    write_files({path: contents})


def write_files(contents_by_path: Mapping[Path, bytes]) -> None:
    """Write each entry of `contents_by_path`. No file is replaced until all contents are on disk."""
    targets: dict[Path, Path] = {}  # Maps each temporary path to its destination
    try:
        for path, contents in contents_by_path.items():
            if path.exists() and not path.is_file():  # Renaming would replace the device or pipe itself.
                path.write_bytes(contents)
                continue
            target = path.resolve()
            temporary_path = target.with_name(TEMPORARY_FILE_PATTERN.replace("*", uuid.uuid4().hex))
            with temporary_path.open("wb") as file:
                targets[temporary_path] = target
                file.write(contents)
                file.flush()
                os.fsync(file.fileno())
            if target.exists() and target.stat().st_mode != temporary_path.stat().st_mode:
                shutil.copymode(target, temporary_path)
        for temporary_path, path in targets.items():
            temporary_path.replace(path)
    except OSError as error:
        error.filename = str(path)
        raise
    finally:
        for temporary_path in targets:
            temporary_path.unlink(missing_ok=True)

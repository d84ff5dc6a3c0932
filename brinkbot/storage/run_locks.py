"""Detection of running studies: each run locks a separate file in the results directory.

The operating system releases the lock of a process that is killed.
"""

import contextlib
import uuid
from collections.abc import Iterator
from pathlib import Path

import filelock

_LOCK_PATTERN = ".running-*"


@contextlib.contextmanager
def hold_run_lock(directory: Path) -> Iterator[None]:
    """Make `is_running(directory)` true within the context."""
    path = directory / _LOCK_PATTERN.replace("*", uuid.uuid4().hex)
    try:
        with filelock.FileLock(path):
            yield
    finally:
        path.unlink(missing_ok=True)


def is_running(directory: Path) -> bool:
    """Return whether any process is running the study in `directory`."""
    for path in directory.glob(_LOCK_PATTERN):
        try:
            with filelock.FileLock(path, blocking=False):
                path.unlink(missing_ok=True)  # The lock file is stale: its process was killed.
        except filelock.Timeout:
            return True
        except OSError:  # Locking needs write access, but loading results doesn't.
            continue
    return False

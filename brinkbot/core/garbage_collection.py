"""Garbage collector controls that avoid traversing modules and compiled code, which live until the process exits."""

import atexit
import contextlib
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def disable_gc() -> Iterator[None]:
    """Disable the cyclic garbage collector, and restore its previous state on exit."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def freeze_gc() -> None:
    """Exclude all existing objects from collection, now and at exit. Only for processes that brinkbot starts."""
    gc.freeze()
    atexit.register(gc.freeze)

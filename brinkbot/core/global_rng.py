"""Seeding of the process-wide generators of `random` and `numpy.random` around calls to user code."""

import contextlib
import random
import threading
from collections.abc import Iterator

import numpy as np

_lock = threading.RLock()


@contextlib.contextmanager
def seed_global_rngs(seed: int) -> Iterator[None]:
    """Seed `random` and `numpy.random` with `seed` for user code, and restore their states on exit.

    All threads share these generators, so the context holds a lock. Enter and exit the context in the same thread,
    and don't hold the lock during long compiled calls.
    """
    with _lock:
        python_state = random.getstate()
        numpy_state = np.random.get_state()  # noqa: NPY002
        random.seed(seed)
        np.random.seed(seed % 2**32)  # noqa: NPY002
        try:
            yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)  # noqa: NPY002


def holds_global_rng_lock() -> bool:
    """Return whether this thread is inside `seed_global_rngs`, where waiting for another thread could deadlock."""
    return bool(_lock._is_owned())  # type: ignore[attr-defined]

"""Connections to PyBullet simulations. No other module imports PyBullet."""

import contextlib
import ctypes
import functools
import os
import sys
import threading
import weakref
from collections.abc import Iterator
from typing import Any

from brinkbot.core.errors import InputError

_STDERR_DESCRIPTOR = 2
_stderr_lock = threading.Lock()


@functools.cache
def require_pybullet() -> Any:
    """Import and return the `pybullet` module. On failure, raise `InputError` with installation instructions."""
    try:
        with _suppress_native_stderr():  # The import prints a banner from C, which bypasses `sys.stderr`.
            import pybullet
    except Exception as error:  # A build for another NumPy version may raise other types than ImportError.
        is_missing = isinstance(error, ModuleNotFoundError) and error.name == "pybullet"
        problem = "isn't installed" if is_missing else f"is installed, but can't be imported ({error})"
        raise InputError(
            f"PyBullet {problem}. On Linux it is a dependency, so reinstall brinkbot. On other systems it is an extra: "
            "run `pip install '.[pybullet]'` in brinkbot's repository. Building it requires a C++ compiler, which "
            "`conda env create --file environment.yml` provides. "
            "With physics='planar', only the window requires PyBullet"
        ) from None
    return pybullet


@contextlib.contextmanager
def _suppress_native_stderr() -> Iterator[None]:
    """Redirect the standard error descriptor to the null device.

    All threads share the descriptor. The lock prevents a thread from saving and restoring another thread's redirection.
    """
    with _stderr_lock:
        saved_descriptor = os.dup(_STDERR_DESCRIPTOR)
        null_descriptor = os.open(os.devnull, os.O_WRONLY)
        try:
            os.dup2(null_descriptor, _STDERR_DESCRIPTOR)
            yield
        finally:
            os.dup2(saved_descriptor, _STDERR_DESCRIPTOR)
            os.close(saved_descriptor)
            os.close(null_descriptor)


def has_display() -> bool:
    """Return whether a display is available. PyBullet terminates the process if it fails to open a window.

    Example:
        viewer = brinkbot.Window() if brinkbot.has_display() else brinkbot.Camera()
    """
    if sys.platform != "linux":
        return True
    try:
        x11 = ctypes.CDLL("libX11.so.6")
    except OSError:
        return False
    x11.XOpenDisplay.restype = ctypes.c_void_p
    if display := x11.XOpenDisplay(None):
        x11.XCloseDisplay(ctypes.c_void_p(display))
    return bool(display)


class BulletClient:
    """A proxy for the `pybullet` module, bound to one simulation until `close` or garbage collection."""

    def __init__(self, window_options: str | None = None) -> None:
        """Connect to a new simulation: headless if `window_options` is None, otherwise a GUI with those options."""
        pybullet = require_pybullet()
        if window_options is None:
            self._id = pybullet.connect(pybullet.DIRECT)
        else:
            self._id = pybullet.connect(pybullet.GUI, options=window_options)
        # PyBullet reuses IDs, so disconnecting twice could end another simulation. A finalizer runs at most once.
        self.close = weakref.finalize(self, _disconnect_client, pybullet, self._id)

    def __getattr__(self, name: str) -> Any:
        attribute = getattr(require_pybullet(), name)
        if callable(attribute) and not isinstance(attribute, type):
            attribute = functools.partial(attribute, physicsClientId=self._id)
        setattr(self, name, attribute)
        return attribute


def _disconnect_client(pybullet: Any, client_id: int) -> None:
    with contextlib.suppress(pybullet.error):  # The user may have closed the window.
        pybullet.disconnect(client_id)

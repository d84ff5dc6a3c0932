"""The exception for a configuration that a GPU can't run."""

from brinkbot.core.errors import InputError


class DeviceLimitError(InputError):
    """Raised if a configuration exceeds a limit of the GPU. It stops a study, instead of failing one replicate."""

"""Errors, validation, configuration, random numbers and file I/O. Nothing here depends on robots or controllers."""

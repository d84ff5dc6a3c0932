"""Compilation with numba: decorators, the disk cache and calls through function pointers."""

"""Compilation of phases for CUDA, and the device that runs them."""

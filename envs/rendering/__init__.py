"""Rendering of tasks, to images and to a window."""

"""Arenas, their file formats, and the placement of robots in them."""

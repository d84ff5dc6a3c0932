"""Geometric queries and broad-phase collision detection."""

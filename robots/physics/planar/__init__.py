"""The planar physics engine: compiled code that simulates robots as discs."""

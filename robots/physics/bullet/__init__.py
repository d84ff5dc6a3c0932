"""The PyBullet physics engine."""

"""The planar and PyBullet physics engines."""

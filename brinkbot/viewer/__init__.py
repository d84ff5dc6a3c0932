"""Playback of controllers in a window or to a video file."""

"""Test helpers and reference implementations."""

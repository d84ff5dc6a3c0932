"""Evaluation of controllers on tasks."""

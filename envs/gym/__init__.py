"""Adapters from Gymnasium environments to tasks."""

"""Execution of a study on local or distributed workers."""

"""Tasks that are scored over independent episodes."""

"""Controller types, their variation operators and their export. The package is independent of robots and tasks."""

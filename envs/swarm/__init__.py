"""Swarm tasks: foot-bots that share an arena."""

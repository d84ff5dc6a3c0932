"""Markov Brains (Hintze, Schossau and Bohm, 2019)."""

"""Variation operators, and the `mechanism` setting that selects them."""

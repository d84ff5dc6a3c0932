"""Random Boolean networks (Braccini et al., 2022)."""

"""The probabilistic finite-state machines of AutoMoDe-Chocolate (Francesca et al., 2015)."""

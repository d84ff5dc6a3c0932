"""Cells, their seeds, and the run loops of adaptation and evolution."""

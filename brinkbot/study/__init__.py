"""Study loading: validation of settings, and their expansion into a grid of cells."""

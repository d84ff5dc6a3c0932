"""Results directories: their file formats, and an interface that reads results as pandas tables."""

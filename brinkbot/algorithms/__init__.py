"""Search algorithms with an ask-and-tell interface."""

"""Step-by-step recording of episodes, and the packed format in which a study stores recordings for reports."""

"""Tasks, their Gymnasium and PettingZoo environments, and the episode batches that evaluate controllers."""

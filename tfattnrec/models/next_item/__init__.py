"""Models that predict the next click from the order of the earlier ones."""

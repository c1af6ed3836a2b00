"""Models that attend over a user's friends."""

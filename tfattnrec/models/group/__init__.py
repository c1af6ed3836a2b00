"""Models that recommend to a group, from its members."""

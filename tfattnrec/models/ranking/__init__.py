"""Ranking models, one paper a file."""

"""Comparing models, and searching for good options."""

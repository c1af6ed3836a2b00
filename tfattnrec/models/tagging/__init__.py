"""Labels for posts."""

"""Models that learn lasting tastes from which users clicked which items."""

"""Self-contained HTML reports, from plain results."""

"""The parts of `speed.py`. Many of them run in a peer's environment, which lacks tfattnrec."""

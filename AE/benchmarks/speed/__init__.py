"""Real programs that are tuned for speed, on top of PGO and LTO."""

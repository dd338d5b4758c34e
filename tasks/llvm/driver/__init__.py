"""Asks a compiler's driver what a command means."""

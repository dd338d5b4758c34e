"""Tunes the units of a compilation database."""

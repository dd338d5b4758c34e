"""Measurements of SuperSonic. docs/results.md gives the command and the figures of each."""

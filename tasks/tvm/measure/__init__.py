"""Runs compiled code, compares its outputs and times it."""

"""Runs and times code on the processor."""

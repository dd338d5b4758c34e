"""Timing a candidate against its baseline, in pairs of runs."""

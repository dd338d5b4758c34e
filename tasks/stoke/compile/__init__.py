"""Runs the compilers, and reads what a source depends on."""

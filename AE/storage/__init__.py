"""Reads and writes what was measured, with the machine that it was measured on."""

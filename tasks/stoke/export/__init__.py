"""Turns a rewrite into checked artifacts."""

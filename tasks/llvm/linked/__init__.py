"""Tunes the files that a user's --build links."""

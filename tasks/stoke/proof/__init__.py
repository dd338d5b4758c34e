"""Asks an SMT solver whether two graphs can differ."""

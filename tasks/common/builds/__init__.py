"""Compilers, their command lines, and builds of a copy of the user's tree."""

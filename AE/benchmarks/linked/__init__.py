"""The benchmark of linked files."""

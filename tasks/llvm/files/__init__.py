"""Single source files that are linked and run: for --check, or for speed."""

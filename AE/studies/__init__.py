"""The case studies: every method on every program, at one budget."""

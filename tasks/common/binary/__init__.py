"""Reading and checking machine code."""

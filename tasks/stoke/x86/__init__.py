"""Models x86-64 code: its instructions, its text, and its dataflow graph."""

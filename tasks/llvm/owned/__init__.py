"""Compiles a whole LTO program for size by a pipeline of our own, from its units' unoptimised bitcode."""

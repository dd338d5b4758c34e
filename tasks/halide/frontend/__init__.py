"""Turns a user's file into a serialised pipeline. Halide runs only in the loader process."""

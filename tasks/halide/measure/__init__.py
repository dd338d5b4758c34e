"""Builds, checks, times and exports schedules. Halide runs only in the worker process."""

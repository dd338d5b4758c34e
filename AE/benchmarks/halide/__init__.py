"""The benchmarks of the halide task."""

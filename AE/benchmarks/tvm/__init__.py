"""The benchmarks of the tvm task."""

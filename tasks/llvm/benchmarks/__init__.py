"""The built-in benchmarks that are more than a source file."""

"""The built-in benchmarks, and the source file of a program."""

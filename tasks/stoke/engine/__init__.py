"""The stochastic search engine, which is written in C, and its test cases."""

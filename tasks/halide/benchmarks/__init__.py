"""Pipelines to test on, written from their algorithms, and a generator of others to train on."""

"""Starts or joins Ray, carries files to its nodes, and cleans up after it."""

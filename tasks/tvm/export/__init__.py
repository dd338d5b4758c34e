"""Builds and checks a library, and writes the files that go with it."""

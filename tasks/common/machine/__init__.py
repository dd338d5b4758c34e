"""This machine: its processor, and what is downloaded to it."""

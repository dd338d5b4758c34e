"""The state of a search, its checks, and what a client sees of it."""

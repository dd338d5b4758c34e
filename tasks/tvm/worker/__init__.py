"""The processes that keep TVM loaded, and their jobs."""

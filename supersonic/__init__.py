"""SuperSonic."""

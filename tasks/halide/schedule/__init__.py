"""A schedule as scheduling calls: read from a file, specialised, and printed as source."""

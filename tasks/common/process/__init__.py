"""Running other processes: under limits, kept loaded, or as workers."""

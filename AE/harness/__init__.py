"""What studies and benchmarks measure with: one search, one deploy, and the programs' sources."""

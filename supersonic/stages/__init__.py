"""Search, tune and deploy."""

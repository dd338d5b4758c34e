"""A task as episodes: keep-or-revert, budgets, observations and the Gymnasium environment."""

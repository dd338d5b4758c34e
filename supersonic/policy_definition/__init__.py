"""The search space, and the states, rewards and algorithms that it combines."""

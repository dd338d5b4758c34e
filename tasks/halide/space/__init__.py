"""The search space: plans, the actions on them, and how a plan becomes a schedule with an estimated cost."""

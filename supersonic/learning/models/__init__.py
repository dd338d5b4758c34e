"""What a client holds and deploy runs, on NumPy: the policy, and the tables of what each action did in training."""

"""What a client holds and deploy runs, on NumPy: the scorer, the effect model and tree search."""

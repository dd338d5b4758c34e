"""What is stored: the run folder, the evaluation store, saved clients and results."""

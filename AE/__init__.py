"""The artifact evaluation: the shipped clients beside other tuners, at equal budgets."""
